//! One instruction for two.

use iced_x86::{Mnemonic, OpKind, Register};
use smallvec::SmallVec;

use super::form::Operand::{Imm, Mem, Reg as Gpr};
use super::form::{Form, MemOperand, Operand};
use super::registers::{AF, CF, OF, SP, STATUS, low_part_of, whole};
use super::shorten::resized;
use super::{X86, effects};
use crate::{Flow, Op, Reg, RegSet, Rewrite};

/// Two neighbours, where the first leaves a value for the second.
struct FusionPair<'a> {
    first: &'a Op,
    second: &'a Op,
    producer: &'a Form,
    consumer: &'a Form,
    dead: RegSet,
}

impl FusionPair<'_> {
    /// Whether what the first writes is lost by the end of the second.
    fn is_temporary(&self) -> bool {
        let replaced = self.second.effects.writes - self.second.effects.reads;
        let in_place = match self.consumer.operands[0] {
            Gpr(dst) if dst.size() >= 4 && self.only_writes_first_operand() => whole(dst),
            _ => None,
        };
        (self.dead | replaced | in_place.into_iter().collect()).covers(self.first.effects.writes)
    }

    fn only_writes_first_operand(&self) -> bool {
        use Mnemonic::*;
        matches!(self.consumer.mnemonic, Mov | Movzx | Movsx | Movsxd | Lea)
    }
}

/// `outer` with the value of `inner` for its uses of `reg`, if one address can say that.
fn substitute(outer: MemOperand, reg: Register, inner: MemOperand) -> Option<MemOperand> {
    let mut terms: SmallVec<[(Register, u32); 4]> = SmallVec::new();
    let mut offset = outer.offset;
    let mut add =
        |register: Register, factor| match terms.iter_mut().find(|term| term.0 == register) {
            Some(term) => term.1 += factor,
            None if register == Register::None => {}
            None => terms.push((register, factor)),
        };
    for (register, factor) in [(outer.base, 1), (outer.index, outer.scale)] {
        if register == reg {
            add(inner.base, factor);
            add(inner.index, factor * inner.scale);
            offset += inner.offset * i64::from(factor);
        } else {
            add(register, factor);
        }
    }
    terms.sort_by_key(|&(register, factor)| (factor, whole(register) != Some(SP)));
    match terms[..] {
        [(base, 1)] => Some(MemOperand::at(base, offset)),
        [(index, scale @ (4 | 8))] => Some(MemOperand {
            base: Register::None,
            index,
            scale,
            offset,
        }),
        [(index, factor @ (2 | 3 | 5 | 9))] => Some(MemOperand {
            base: index,
            index,
            scale: factor - 1,
            offset,
        }),
        [(base, 1), (index, scale @ (1 | 2 | 4 | 8))] => Some(MemOperand {
            base,
            index,
            scale,
            offset,
        }),
        _ => None,
    }
}

impl X86 {
    pub(super) fn fused(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
        let feeds = first
            .effects
            .writes
            .intersects(second.effects.reads & RegSet::GENERAL);
        if !feeds || first.fixup.is_some() || first.flow != Flow::Next {
            return None;
        }
        let pair = FusionPair {
            first,
            second,
            producer: self.free_form(first)?,
            consumer: self.free_form(second)?,
            dead,
        };
        if let Some(op) = self.without_stack(&pair) {
            return Some(op);
        }
        if (first.effects.writes & STATUS).intersects(second.effects.reads) {
            return None;
        }
        let rules = [
            Self::without_test,
            Self::summed,
            Self::with_address,
            Self::with_operand,
        ];
        let found = rules
            .iter()
            .filter_map(|rule| rule(self, &pair))
            .map(|op| self.smallest(op, dead));
        found
            .min_by_key(|op| op.code.len())
            .filter(|op| op.code.len() < first.code.len() + second.code.len())
    }

    /// A push and a pop that only move a value cost more in unwind rules than they save in code.
    fn without_stack(&self, pair: &FusionPair) -> Option<Op> {
        let (Mnemonic::Push, Mnemonic::Pop) = (pair.producer.mnemonic, pair.consumer.mnemonic)
        else {
            return None;
        };
        let Gpr(dst) = pair.consumer.operands[0] else {
            return None;
        };
        let reg = whole(dst).filter(|&reg| reg != SP && dst.size() == self.word())?;
        match pair.producer.operands[0] {
            Imm(value) => self.set(reg, value as u64, pair.dead),
            // This saves and restores a register, and moves nothing.
            source if source == Gpr(dst) => None,
            source => self.make(Mnemonic::Mov, &[Gpr(dst), source]),
        }
    }

    /// Arithmetic already sets the flags that a test of its result would.
    fn without_test(&self, pair: &FusionPair) -> Option<Op> {
        use Mnemonic::*;
        let result @ Gpr(register) = pair.producer.operands[0] else {
            return None;
        };
        // The check of meaning does not follow a value through `ah` and its like.
        low_part_of(register)?;
        let differing = match pair.producer.mnemonic {
            And | Or | Xor => RegSet::EMPTY,
            Add | Sub | Inc | Dec | Neg => RegSet::of(&[CF, OF, AF]),
            _ => return None,
        };
        (*pair.consumer == Form::new(Test, &[result, result]) && pair.dead.covers(differing))
            .then_some(*pair.first)
    }

    /// The register that `form` sets to a sum, and that sum over whole registers.
    fn sum(&self, form: &Form) -> Option<(Register, MemOperand)> {
        use Mnemonic::*;
        let Gpr(dst) = form.operands[0] else {
            return None;
        };
        let full = |register| low_part_of(register).map(|reg| self.full(reg));
        if dst.size() < 4 {
            return None;
        }
        let this = full(dst)?;
        let place = match (form.mnemonic, &form.operands[1..]) {
            (Mov, &[Gpr(src)]) => MemOperand::at(full(src)?, 0),
            (Lea, &[Mem(place, _)]) if !place.base.is_ip() => place,
            (Add, &[Gpr(src)]) => MemOperand {
                base: this,
                index: full(src)?,
                scale: 1,
                offset: 0,
            },
            (Add, &[Imm(value)]) => MemOperand::at(this, value),
            (Sub, &[Imm(value)]) => MemOperand::at(this, -value),
            (Inc, []) => MemOperand::at(this, 1),
            (Dec, []) => MemOperand::at(this, -1),
            (Shl, &[Imm(count @ 1..=3)]) => MemOperand {
                base: Register::None,
                index: this,
                scale: 1 << count,
                offset: 0,
            },
            _ => return None,
        };
        Some((dst, place))
    }

    /// Two steps of one sum.
    fn summed(&self, pair: &FusionPair) -> Option<Op> {
        let (temporary, inner) = self.sum(pair.producer)?;
        let (dst, outer) = self.sum(pair.consumer)?;
        let (reg, result) = (whole(temporary)?, whole(dst)?);
        let lost = (pair.first.effects.writes | pair.second.effects.writes).without(result);
        if pair.second.fixup.is_some() || !pair.dead.covers(lost) || temporary.size() < dst.size() {
            return None;
        }
        self.make(
            Mnemonic::Lea,
            &[Gpr(dst), Mem(substitute(outer, self.full(reg), inner)?, 0)],
        )
    }

    /// Whether the second instruction reads `reg` anywhere but in the operand at `position`.
    fn reads_elsewhere(&self, pair: &FusionPair, reg: Reg, position: usize) -> bool {
        let instruction = self.instruction(pair.second);
        let usage = self.usage(pair.second);
        let reads_in = |(number, operand): (usize, &Operand)| match *operand {
            _ if number == position => false,
            Gpr(register) if whole(register) == Some(reg) => {
                effects::needs_old_value(&instruction, register, usage.accesses[number])
            }
            Mem(place, _) => whole(place.base) == Some(reg) || whole(place.index) == Some(reg),
            _ => false,
        };
        pair.consumer.operands.iter().enumerate().any(reads_in) || usage.implied.contains(reg)
    }

    /// A sum that only serves as an address.
    fn with_address(&self, pair: &FusionPair) -> Option<Op> {
        let (temporary, inner) = self
            .sum(pair.producer)
            .filter(|(dst, _)| dst.size() == self.word())?;
        let position = self
            .instruction(pair.second)
            .op_kinds()
            .position(|kind| kind == OpKind::Memory)?;
        let Mem(outer, size) = pair.consumer.operands[position] else {
            return None;
        };
        let reg = whole(temporary)?;
        // A pop forms its address after it moves the stack pointer.
        let is_plain = pair.second.fixup.is_none() && pair.consumer.mnemonic != Mnemonic::Pop;
        if !is_plain || !pair.is_temporary() || self.reads_elsewhere(pair, reg, position) {
            return None;
        }
        let mut form = pair.consumer.clone();
        form.operands[position] = Mem(substitute(outer, temporary, inner)?, size);
        self.assemble(&form, None)
    }

    /// A constant or a load that only serves as an operand. The access keeps its address and its
    /// width.
    fn with_operand(&self, pair: &FusionPair) -> Option<Op> {
        use Mnemonic::*;
        let (Gpr(temporary), source) = (pair.producer.operands[0], *pair.producer.operands.get(1)?)
        else {
            return None;
        };
        if !pair.is_temporary() {
            return None;
        }
        let reg = low_part_of(temporary)?;
        let size = match (pair.producer.mnemonic, source) {
            (Mov, Imm(_) | Mem(..)) => temporary.size(),
            (Movzx | Movsx, Mem(_, size)) => size,
            _ => return None,
        };
        let value = resized(temporary, size)?;
        let mut form = pair.consumer.clone();
        if matches!(source, Mem(..)) && pair.second.fixup.is_some() {
            return None;
        }
        if form == Form::new(Test, &[value, value]) && matches!(source, Mem(..)) {
            return self.make(Cmp, &[source, Imm(0)]);
        }
        let position = match (form.mnemonic, &form.operands[..]) {
            (
                Mov | Movzx | Movsx | Movsxd | Add | Sub | And | Or | Xor | Cmp | Test | Imul,
                &[_, right],
            ) if right == value => 1,
            (Cmp | Test, &[left, ..]) if left == value => 0,
            // A constant has no width of its own, and would be pushed as a whole word.
            (Push, &[left]) if left == value && size == self.word() => 0,
            // Jumps and calls are left out: a compiler that goes through a register where it could
            // use memory does so for hardening.
            _ => return None,
        };
        // `xor reg, reg` does not count as reading, but would with another operand.
        if self.reads_elsewhere(pair, reg, position) || (form.operands[..] == [value, value]) {
            return None;
        }
        form.operands[position] = source;
        self.assemble(&form, pair.second.fixup)
    }
}
