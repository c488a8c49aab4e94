//! The [meaning](crate::meaning) of each instruction.

use super::Field;
use super::effects::general;
use super::insn::{
    Access, Alu, AluOp, Body, Indexing, Insn, Multiple, Offset, Operand2, PC, Shifted, Unary,
};
use super::other::Other;
use super::sequence::Sequence;
use crate::meaning::{Arithmetic, Flag, Meaning, MeaningBuilder, Node, NodeId, OperandPart};
use crate::nzcv::{self, ALWAYS, C, N, NZCV, Z};
use crate::{Memory, Mobility, Op, RegSet};

const ALL_BITS: u64 = u32::MAX as u64;

struct Translator<'a> {
    op: &'a Op,
    out: MeaningBuilder,
}

pub(super) fn meaning(sequence: &Sequence, op: &Op) -> Meaning {
    let mut translator = Translator {
        op,
        out: MeaningBuilder::default(),
    };
    match (sequence.literal, sequence.insns[0].body) {
        (Some(literal), body) => {
            let value = translator.out.apply(("literal", literal), &[]);
            translator.load_vector(body, value);
        }
        (None, _) => sequence.insns.iter().for_each(|insn| translator.insn(insn)),
    }
    translator.out.finish()
}

impl Translator<'_> {
    fn insn(&mut self, &Insn { condition, body }: &Insn) {
        self.out.condition = None;
        if condition != ALWAYS {
            let holds = nzcv::holds(&mut self.out, condition);
            if matches!(body, Body::Jump(_)) {
                self.out.control = Some(holds);
                return;
            }
            self.out.condition = Some(holds);
        }
        match body {
            Body::Alu(alu) => self.alu(alu),
            Body::Access(access) => self.access(access),
            Body::Multiple(multiple) => self.multiple(multiple),
            Body::Unary { kind, rd, rm } => self.unary(kind, rd, rm),
            Body::Multiply { flags, rd, rn, rm } => {
                let (left, right) = (self.get(rn), self.get(rm));
                let product = self.out.add_node(Node::Multiply(left, right));
                if flags {
                    self.set_sign_and_zero(product);
                }
                self.set(rd, product);
            }
            Body::Top { rd, value } => {
                let old = self.get(rd);
                let low = self.out.mask(old, 0xffff);
                let new = self.out.offset(low, i64::from(value) << 16);
                self.set(rd, new);
            }
            Body::Vector { .. } => self.vector(body),
            Body::Jump(_) | Body::Call { .. } | Body::IfThen(_) => {}
            Body::IfZero { rn, zero, .. } => {
                let value = self.get(rn);
                let is_zero = self.out.add_node(Node::IsZero(value));
                self.out.control = Some(if zero { is_zero } else { self.out.not(is_zero) });
            }
            Body::Through { rm, .. } => self.out.control = Some(self.get(rm)),
            Body::Table { rm, .. } | Body::TableAt { rm, .. } => {
                let inputs = [self.get(rm), self.out.operand(OperandPart::Field)];
                self.out.control = Some(self.out.apply("case", &inputs));
            }
            Body::Other(other) => self.other(other),
        }
    }

    /// The PC is read only to form the address of the operand.
    fn get(&mut self, number: u32) -> NodeId {
        match number {
            PC => self.out.operand(OperandPart::Address),
            _ => self.out.get(general(number)),
        }
    }

    fn set(&mut self, number: u32, value: NodeId) {
        match number {
            PC => self.out.control = Some(value),
            _ => self.out.set(general(number), value),
        }
    }

    fn set_sign_and_zero(&mut self, result: NodeId) {
        let flags = [(N, Flag::Negative), (Z, Flag::Zero)];
        self.out
            .set_flags(Arithmetic::Logic, [result; 2], 32, flags);
    }

    fn shifted(&mut self, shifted: Shifted) -> NodeId {
        let value = self.get(shifted.rm);
        if shifted.kind == 0 {
            return self.out.scale(value, 1 << shifted.amount);
        }
        let mut inputs = vec![value];
        if shifted.reads_carry() {
            inputs.push(self.out.get(C));
        }
        self.out
            .apply(("shift", shifted.kind, shifted.amount), &inputs)
    }

    fn second_operand(&mut self, source: Operand2) -> NodeId {
        let is_named = self
            .op
            .fixup
            .is_some_and(|fixup| fixup.field == crate::Field::Arm(Field::Number));
        match source {
            _ if is_named => self.out.operand(OperandPart::Field),
            Operand2::Constant { value, .. } => self.out.number(value.into()),
            Operand2::Shifted(shifted) => self.shifted(shifted),
            Operand2::ShiftedBy { rm, kind, rs } => {
                let inputs = [self.get(rm), self.get(rs)];
                self.out.apply(("shift by", kind), &inputs)
            }
        }
    }

    fn alu(&mut self, alu: Alu) {
        use AluOp::*;
        let right = self.second_operand(alu.source);
        let left = match alu.op.is_move() {
            true => self.out.number(0),
            false => self.get(alu.rn),
        };
        let result = match alu.op {
            Add | Cmn => self.arithmetic(Arithmetic::Sum, [left, right], alu.flags),
            Sub | Cmp => self.arithmetic(Arithmetic::Difference, [left, right], alu.flags),
            Rsb => self.arithmetic(Arithmetic::Difference, [right, left], alu.flags),
            Adc => self.with_carry([left, right], false, alu.flags),
            Sbc => self.with_carry([left, right], true, alu.flags),
            Rsc => self.with_carry([right, left], true, alu.flags),
            And | Tst | Bic | Eor | Teq | Orr | Orn | Mov | Mvn => self.logic(alu, left, right),
        };
        if !alu.op.is_test() {
            self.set(alu.rd, result);
        }
    }

    fn arithmetic(&mut self, operation: Arithmetic, operands: [NodeId; 2], flags: bool) -> NodeId {
        if flags {
            nzcv::set_flags(&mut self.out, operation, operands, 32);
        }
        match operation {
            Arithmetic::Sum => self.out.add(operands[0], operands[1]),
            _ => self.out.subtract(operands[0], operands[1]),
        }
    }

    fn with_carry(
        &mut self,
        [left, mut right]: [NodeId; 2],
        subtracts: bool,
        flags: bool,
    ) -> NodeId {
        if subtracts {
            right = self.out.flip(right, ALL_BITS);
        }
        // These decide the sum and its flags, in whichever order an encoding has the operands.
        let inputs = [
            self.out.add_node(Node::Xor(left, right)),
            self.out.add_node(Node::And(left, right)),
            self.out.get(C),
        ];
        let sum = self.out.apply("sum with carry", &inputs);
        if flags {
            self.out.set_outputs(sum, NZCV.iter());
        }
        sum
    }

    fn logic(&mut self, alu: Alu, left: NodeId, mut right: NodeId) -> NodeId {
        use AluOp::*;
        if matches!(alu.op, Bic | Orn | Mvn) {
            right = self.out.flip(right, ALL_BITS);
        }
        let result = match alu.op {
            And | Tst | Bic => self.out.add_node(Node::And(left, right)),
            Eor | Teq => self.out.add_node(Node::Xor(left, right)),
            Orr | Orn => self.out.add_node(Node::Or(left, right)),
            _ => right,
        };
        if alu.flags {
            self.set_logic_flags(alu, result);
        }
        result
    }

    fn set_logic_flags(&mut self, alu: Alu, result: NodeId) {
        let carry = match alu.source {
            Operand2::Constant { value, rotated } => {
                rotated.then(|| self.out.number((value >> 31).into()))
            }
            Operand2::Shifted(shifted) if shifted.plain().is_some() => None,
            Operand2::Shifted(Shifted { rm, kind, amount }) => {
                let value = self.get(rm);
                Some(self.out.apply(("shifted out", kind, amount), &[value]))
            }
            Operand2::ShiftedBy { rm, kind, rs } => {
                let inputs = [self.get(rm), self.get(rs), self.out.get(C)];
                Some(self.out.apply(("shifted out by", kind), &inputs))
            }
        };
        // A shift gives zero if the bits that stay are clear, which is what a test of them says.
        let staying = match (alu.op, alu.source) {
            (AluOp::Mov, Operand2::Shifted(Shifted { rm, kind, amount })) if amount > 0 => {
                match kind {
                    0 => Some((rm, u32::MAX >> amount)),
                    1 => Some((rm, u32::MAX << amount)),
                    _ => None,
                }
            }
            _ => None,
        };
        match staying {
            Some((rm, mask)) => {
                let value = self.get(rm);
                let is_zero = self.out.is_clear(value, mask.into());
                let sign = [(N, Flag::Negative)];
                self.out.set_flags(Arithmetic::Logic, [result; 2], 32, sign);
                self.out.set(Z, is_zero);
            }
            None => self.set_sign_and_zero(result),
        }
        if let Some(carry) = carry {
            self.out.set(C, carry);
        }
    }

    fn unary(&mut self, kind: Unary, rd: u32, rm: u32) {
        let value = self.get(rm);
        let result = match kind {
            Unary::Uxtb => self.out.low_bits(value, 8),
            Unary::Uxth => self.out.low_bits(value, 16),
            Unary::Sxtb => self.out.add_node(Node::SignExtend(value, 8)),
            Unary::Sxth => self.out.add_node(Node::SignExtend(value, 16)),
            Unary::Rev | Unary::Rev16 | Unary::Revsh => {
                self.out.apply(("reverse", kind as u8), &[value])
            }
        };
        self.set(rd, result);
    }

    /// An access that may not happen is an effect, with its condition for an input.
    fn load(&mut self, address: NodeId, size: u8, signed: bool) -> NodeId {
        let Some(condition) = self.out.condition else {
            return self
                .out
                .load(address, size, signed, self.op.fixup.is_some());
        };
        let access = self
            .out
            .apply(("load", size, signed), &[condition, address]);
        self.out.add_node(Node::Effect(access))
    }

    fn store(&mut self, address: NodeId, size: u8, value: NodeId) {
        let Some(condition) = self.out.condition else {
            return self.out.store(address, size, value);
        };
        let access = self
            .out
            .apply(("store", size), &[condition, address, value]);
        self.out.add_node(Node::Effect(access));
    }

    /// Loads or stores `regs`, whose places follow each other from `start` on.
    fn transfer(
        &mut self,
        load: bool,
        start: NodeId,
        regs: impl Iterator<Item = u32>,
        size: u8,
        signed: bool,
    ) {
        for (place, reg) in (0..).zip(regs) {
            let address = self.out.offset(start, 4 * place);
            if load {
                let value = self.load(address, size, signed);
                self.set(reg, value);
            } else {
                let value = self.get(reg);
                self.store(address, size, value);
            }
        }
    }

    fn access(&mut self, access: Access) {
        let base = self.get(access.rn);
        let moved = match access.offset {
            Offset::Constant(offset) => self.out.offset(base, offset.into()),
            Offset::Register { index, subtract } => {
                let index = self.shifted(index);
                match subtract {
                    true => self.out.subtract(base, index),
                    false => self.out.add(base, index),
                }
            }
        };
        let address = match access.indexing {
            Indexing::After => base,
            Indexing::None | Indexing::Before => moved,
        };
        let size = access.size.min(4);
        self.transfer(
            access.load,
            address,
            access.registers(),
            size,
            access.signed,
        );
        if access.indexing != Indexing::None {
            self.set(access.rn, moved);
        }
    }

    fn multiple(&mut self, multiple: Multiple) {
        let size = 4 * i64::from(multiple.list.count_ones());
        let (lowest, moved_by) = match (multiple.up, multiple.before) {
            (true, false) => (0, size),
            (true, true) => (4, size),
            (false, true) => (-size, -size),
            (false, false) => (4 - size, -size),
        };
        let base = self.get(multiple.rn);
        let start = self.out.offset(base, lowest);
        self.transfer(multiple.load, start, multiple.registers(), 4, false);
        if multiple.write_back {
            let moved = self.out.offset(base, moved_by);
            self.set(multiple.rn, moved);
        }
    }

    fn vector(&mut self, body: Body) {
        let Body::Vector {
            load,
            double,
            reg,
            rn,
            offset,
        } = body
        else {
            return;
        };
        let (base, size) = (self.get(rn), 4 << u8::from(double));
        let address = self.out.offset(base, offset.into());
        if load {
            let value = self.load(address, size, false);
            return self.load_vector(body, value);
        }
        let whole = self
            .out
            .get_all((body.effects().reads - RegSet::GENERAL).iter());
        let value = self.out.apply(("part of vector", double, reg), &whole);
        self.store(address, size, value);
    }

    fn load_vector(&mut self, body: Body, value: NodeId) {
        let Body::Vector { double, reg, .. } = body else {
            return;
        };
        let effects = body.effects();
        let mut inputs = self.out.get_all((effects.reads - RegSet::GENERAL).iter());
        inputs.push(value);
        let whole = self.out.apply(("with part", double, reg), &inputs);
        self.out.set_outputs(whole, effects.writes.iter());
    }

    fn other(&mut self, other: Other) {
        let effects = other.effects();
        let mut inputs = self.out.get_all(other.inputs());
        inputs.extend(self.out.condition);
        let key = (other.without_registers(), self.op.set, inputs.len());
        let mut operation = self.out.apply(key, &inputs);
        let is_effect = effects.mobility != Mobility::Free || effects.memory != Memory::None;
        if is_effect && !self.op.is_landing_marker() {
            operation = self.out.add_node(Node::Effect(operation));
        }
        self.out.set_outputs(operation, other.outputs());
    }
}
