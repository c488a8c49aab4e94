//! The [meaning](crate::meaning) of each instruction.

use super::immediate;
use super::memory::{Addressing, Transfer, TransferKind};
use super::shape::{RD, RM, RN};
use super::{A64, Field, classes, is_flag_branch, reg_or_sp, reg_or_zero, width, word_of};
use crate::bits::{bit, bits};
use crate::meaning::{Arithmetic, Meaning, MeaningBuilder, Node, NodeId, OperandPart};
use crate::{Address, Condition, Extend, Flow, Index, Isa, Memory, Mobility, Op, Reg, Step, nzcv};

struct Translator<'a> {
    op: &'a Op,
    word: u32,
    out: MeaningBuilder,
}

pub(super) fn meaning(op: &Op) -> Meaning {
    let mut translator = Translator {
        op,
        word: word_of(op),
        out: MeaningBuilder::default(),
    };
    if translator.interpret().is_none() {
        translator.out = MeaningBuilder::default();
        translator.uninterpreted();
    }
    translator.out.finish()
}

impl Translator<'_> {
    /// `None` for an instruction that is not spelled out.
    fn interpret(&mut self) -> Option<()> {
        let (op, word) = (self.op, self.word);
        match op.flow {
            Flow::Call | Flow::Jump => return Some(()),
            Flow::Branch => return self.condition(),
            Flow::Next if op.is_landing_marker() => return Some(()),
            _ if op.effects.mobility != Mobility::Free => return None,
            Flow::Next => {}
            _ if op.fixup.is_some() => return None,
            _ => {
                self.out.control = Some(self.or_zero(RN));
                return Some(());
            }
        }
        if let Some(transfer) = Transfer::of(word) {
            return self.transfer(transfer);
        }
        if op.fixup.is_some() {
            return self.symbolic();
        }
        match word {
            _ if word & 0x1f80_0000 == 0x1100_0000 => {
                let magnitude = immediate::addend(word)?.unsigned_abs();
                let operands = [
                    self.out.get(reg_or_sp(word, RN)),
                    self.out.number(magnitude),
                ];
                self.arithmetic(operands, true);
            }
            _ if word & 0x1fe0_0000 == 0x0b00_0000 => {
                let right = self.or_zero(RM);
                let operands = [
                    self.or_zero(RN),
                    self.out.scale(right, 1 << bits(word, 10, 6)),
                ];
                self.arithmetic(operands, false);
            }
            // The form with `uxtx`, which allocates a large frame.
            _ if word & 0x9fe0_e000 == 0x8b20_6000 => {
                let right = self.or_zero(RM);
                let operands = [
                    self.out.get(reg_or_sp(word, RN)),
                    self.out.scale(right, 1 << bits(word, 10, 3)),
                ];
                self.arithmetic(operands, true);
            }
            _ if word & 0x1f80_0000 == 0x1200_0000 => {
                let mask = self.out.number(immediate::bitmask(word)?);
                self.logic(mask, true);
            }
            _ if word & 0x1fe0_fc00 == 0x0a00_0000 => {
                let right = self.or_zero(RM);
                self.logic(right, false);
            }
            // movk.
            _ if word & 0x7f80_0000 == 0x7280_0000 => {
                let shift = 16 * bits(word, 21, 2);
                let old = self.or_zero(RD);
                let rest = self.out.mask(old, !(0xffff << shift));
                let new = self.out.offset(rest, i64::from(bits(word, 5, 16)) << shift);
                self.set_result(new, false);
            }
            _ => return self.only_step(),
        }
        Some(())
    }

    /// The register in a field where 31 is the zero register.
    fn or_zero(&mut self, field: u32) -> NodeId {
        match reg_or_zero(self.word, field) {
            Some(reg) => self.out.get(reg),
            None => self.out.number(0),
        }
    }

    fn set_result(&mut self, value: NodeId, may_be_sp: bool) {
        let dst = match may_be_sp {
            true => Some(reg_or_sp(self.word, RD)),
            false => reg_or_zero(self.word, RD),
        };
        if let Some(dst) = dst {
            let value = self.out.low_bits(value, width(self.word));
            self.out.set(dst, value);
        }
    }

    fn arithmetic(&mut self, [left, right]: [NodeId; 2], allows_sp: bool) {
        let (subtracts, sets_flags) = (bit(self.word, 30), bit(self.word, 29));
        let (operation, result) = match subtracts {
            true => (Arithmetic::Difference, self.out.subtract(left, right)),
            false => (Arithmetic::Sum, self.out.add(left, right)),
        };
        if sets_flags {
            nzcv::set_flags(&mut self.out, operation, [left, right], width(self.word));
        }
        self.set_result(result, allows_sp && !sets_flags);
    }

    fn logic(&mut self, right: NodeId, is_immediate: bool) {
        let (left, opcode) = (self.or_zero(RN), bits(self.word, 29, 2));
        let [left, right] = [left, right].map(|value| self.out.low_bits(value, width(self.word)));
        let result = self.out.add_node(match opcode {
            1 => Node::Or(left, right),
            2 => Node::Xor(left, right),
            _ => Node::And(left, right),
        });
        let sets_flags = opcode == 3;
        if sets_flags {
            nzcv::set_flags(
                &mut self.out,
                Arithmetic::Logic,
                [result; 2],
                width(self.word),
            );
        }
        self.set_result(result, is_immediate && !sets_flags);
    }

    /// Constants, extensions and left shifts.
    fn only_step(&mut self) -> Option<()> {
        let (&[step], 1) = (self.op.steps(), self.op.effects.writes.len()) else {
            return None;
        };
        let (dst, value) = match step {
            Step::Set { dst, value } => (dst, self.out.number(value)),
            Step::Mask { dst, src, mask } => {
                let value = self.out.get(src);
                (dst, self.out.mask(value, mask))
            }
            Step::Compute { dst, address, bits } => {
                let sum = self.sum(address);
                (dst, self.out.low_bits(sum, bits))
            }
            _ => return None,
        };
        self.out.set(dst, value);
        Some(())
    }

    fn sum(&mut self, address: Address) -> NodeId {
        let mut sum = match address.base {
            Some(base) => self.out.get(base),
            None => self.out.number(0),
        };
        if let Some(Index { reg, extend, shift }) = address.index {
            let index = self.out.get(reg);
            let index = match extend {
                Extend::None => index,
                Extend::Zero(bits) => self.out.low_bits(index, bits),
                Extend::Sign(bits) => self.out.add_node(Node::SignExtend(index, bits)),
            };
            let index = self.out.scale(index, 1 << shift);
            sum = self.out.add(sum, index);
        }
        self.out.offset(sum, address.offset)
    }

    fn field(&self) -> Option<Field> {
        match self.op.fixup?.field {
            crate::Field::A64(field) => Some(field),
            _ => None,
        }
    }

    fn symbolic(&mut self) -> Option<()> {
        let dst = reg_or_zero(self.word, RD)?;
        let value = match self.field()? {
            Field::Page => self.out.operand(OperandPart::Page),
            Field::Adr => self.out.operand(OperandPart::Address),
            Field::InPage(_) if bits(self.word, 29, 3) == 4 => {
                let page = self.out.get(reg_or_sp(self.word, RN));
                self.out.add_node(Node::InPage(page))
            }
            _ => return None,
        };
        self.out.set(dst, value);
        Some(())
    }

    fn transfer(&mut self, transfer: Transfer) -> Option<()> {
        let base = transfer.base;
        let (address, moved_by) = match (transfer.mode, self.op.fixup) {
            (Addressing::Literal, _) => (self.out.operand(OperandPart::Address), None),
            (Addressing::Offset(0), Some(fixup)) => {
                let base = self.out.get(base);
                let address = match self.field()? {
                    Field::InPage(_) => self.out.add_node(Node::InPage(base)),
                    _ => {
                        let field = self.out.operand(OperandPart::Field);
                        self.out.apply(fixup, &[base, field])
                    }
                };
                (address, None)
            }
            (_, Some(_)) => return None,
            (Addressing::Offset(offset), _) => (self.sum(Address::at(base, offset)), None),
            (Addressing::PreIndex(by), _) => (self.sum(Address::at(base, by)), Some(by)),
            (Addressing::PostIndex(by), _) => (self.out.get(base), Some(by)),
            (Addressing::Indexed(index), _) => {
                let address = Address {
                    index,
                    ..Address::at(base, 0)
                };
                (self.sum(address), None)
            }
        };
        let size = 1 << transfer.scale;
        for (place, number) in (0..).zip([transfer.first].into_iter().chain(transfer.second)) {
            let address = self.out.offset(address, place * i64::from(size));
            if transfer.kind == TransferKind::Store {
                let value = self.stored(number, transfer.vector);
                self.out.store(address, size, value);
                continue;
            }
            let is_signed = matches!(transfer.kind, TransferKind::Signed(_));
            let mut value = self
                .out
                .load(address, size, is_signed, self.op.fixup.is_some());
            if let TransferKind::Signed(bits) = transfer.kind {
                value = self.out.low_bits(value, bits);
            }
            self.set_loaded(number, transfer.vector, value);
        }
        if let Some(by) = moved_by {
            let moved = self.sum(Address::at(base, by));
            self.out.set(base, moved);
        }
        Some(())
    }

    fn stored(&mut self, number: u32, is_vector: bool) -> NodeId {
        match (is_vector, number as u8) {
            (false, 31) => self.out.number(0),
            (false, number) => self.out.get(Reg::general(number)),
            (true, number @ 0..16) => self.out.get(Reg::vector(number)),
            (true, number) => {
                let whole = self.out.get(Reg::HIGH_VECTORS);
                self.out.add_node(Node::Lane(whole, number))
            }
        }
    }

    fn set_loaded(&mut self, number: u32, is_vector: bool, value: NodeId) {
        match (is_vector, number as u8) {
            (false, 31) => {}
            (false, number) => self.out.set(Reg::general(number), value),
            (true, number @ 0..16) => self.out.set(Reg::vector(number), value),
            (true, lane) => {
                let whole = self.out.get(Reg::HIGH_VECTORS);
                let new = self.out.add_node(Node::WithLane { whole, lane, value });
                self.out.set(Reg::HIGH_VECTORS, new);
            }
        }
    }

    fn condition(&mut self) -> Option<()> {
        self.out.control = Some(if is_flag_branch(self.word) {
            nzcv::holds(&mut self.out, bits(self.word, 0, 4))
        } else {
            let Condition::Bits { reg, mask, zero } = A64.condition(self.op)? else {
                return None;
            };
            let value = self.out.get(reg);
            let is_clear = self.out.is_clear(value, mask);
            if zero {
                is_clear
            } else {
                self.out.not(is_clear)
            }
        });
        Some(())
    }

    fn uninterpreted(&mut self) {
        let (op, out) = (self.op, &mut self.out);
        let shape = classes::shape(self.word).expect("it was decoded when it was made");
        let mut inputs = out.get_all(shape.inputs());
        if op.fixup.is_some() && !op.flow.is_direct() {
            inputs.push(out.operand(OperandPart::Field));
        }
        let mut operation = out.apply((shape.without_registers(), op.fixup), &inputs);
        if op.effects.mobility != Mobility::Free || op.effects.memory != Memory::None {
            operation = out.add_node(Node::Effect(operation));
        }
        match op.flow {
            Flow::Next | Flow::Trap => {}
            Flow::Branch => out.control = Some(out.add_node(Node::IsZero(operation))),
            _ => out.control = Some(operation),
        }
        if !op.flow.is_call() {
            out.set_outputs(operation, shape.outputs());
        }
    }
}
