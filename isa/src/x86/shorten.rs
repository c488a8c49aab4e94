//! Shorter instructions with the same result.

use iced_x86::{Mnemonic, Register};
use smallvec::SmallVec;

use super::X86;
use super::form::Operand::{Imm, Mem, Reg as Gpr};
use super::form::{Form, MemOperand, Operand};
use super::registers::{AF, AX, CF, CX, DI, DX, SF, SI, SP, STATUS, low_part_of, sized, whole};
use crate::{Code, Flow, Mobility, Op, Reg, RegSet, Rewrite};

/// The low `size` bytes of the register that `register` is the low part of.
pub(super) fn resized(register: Register, size: usize) -> Option<Operand> {
    Some(Gpr(sized(low_part_of(register)?, size)))
}

/// The vector instruction that does the same without a prefix.
pub(super) fn single_precision(mnemonic: Mnemonic) -> Option<Mnemonic> {
    use Mnemonic::*;
    Some(match mnemonic {
        Movapd | Movdqa => Movaps,
        Movupd | Movdqu => Movups,
        Xorpd | Pxor => Xorps,
        Andpd | Pand => Andps,
        Andnpd | Pandn => Andnps,
        Orpd | Por => Orps,
        _ => return None,
    })
}

impl X86 {
    pub(super) fn shortened(&self, op: &Op, dead: RegSet) -> Option<Op> {
        if op.effects.mobility == Mobility::Pinned || op.flow.is_direct() {
            return None;
        }
        // The prefix only helped one old branch predictor.
        if op.flow == Flow::Return && *op.code == [0xf3, 0xc3] {
            return Some(self.ret());
        }
        let best = self.smallest(self.shortest_encoding(op)?, dead);
        (best.code.len() < op.code.len()).then_some(best)
    }

    /// Applies the rules for as long as one saves a byte.
    pub(super) fn smallest(&self, mut op: Op, dead: RegSet) -> Op {
        while let Some(form) = self.free_form(&op)
            && let Some(best) = self
                .equivalents(&op, form, dead)
                .into_iter()
                .min_by_key(|new| new.code.len())
            && best.code.len() < op.code.len()
        {
            op = best;
        }
        op
    }

    fn equivalents(&self, op: &Op, form: &Form, dead: RegSet) -> SmallVec<[Op; 4]> {
        use Mnemonic::*;
        let mut found = SmallVec::new();
        let make = |mnemonic, operands: &[Operand]| {
            self.assemble(&Form::new(mnemonic, operands), op.fixup)
        };
        let flags_dead = dead.covers(STATUS);
        let carry_dead = dead.contains(CF);
        let carries_dead = carry_dead && dead.contains(AF);
        found.extend(
            single_precision(form.mnemonic).and_then(|mnemonic| make(mnemonic, &form.operands)),
        );
        found.extend(match (form.mnemonic, &form.operands[..]) {
            (Mov, &[Gpr(dst), Imm(value)]) if dst.size() >= 4 => {
                let value = if dst.size() == 4 {
                    u64::from(value as u32)
                } else {
                    value as u64
                };
                whole(dst).and_then(|dst| self.set(dst, value, dead))
            }
            // Only on the stack is a store sure not to mind a load before it.
            (Mov, &[slot @ Mem(place, _), Imm(value @ (0 | -1))])
                if flags_dead && whole(place.base) == Some(SP) =>
            {
                make(if value == 0 { And } else { Or }, &[slot, Imm(value)])
            }
            (Cmp, &[reg @ Gpr(_), Imm(0)]) if dead.contains(AF) => make(Test, &[reg, reg]),
            (Add, &[dst, Imm(1)]) if carry_dead => make(Inc, &[dst]),
            (Sub, &[dst, Imm(1)]) if carry_dead => make(Dec, &[dst]),
            (Add, &[dst, Imm(-1)]) if carries_dead => make(Dec, &[dst]),
            (Sub, &[dst, Imm(-1)]) if carries_dead => make(Inc, &[dst]),
            (Add, &[dst, Imm(128)]) if carries_dead => make(Sub, &[dst, Imm(-128)]),
            (Sub, &[dst, Imm(128)]) if carries_dead => make(Add, &[dst, Imm(-128)]),
            (Xor, &[dst, Imm(-1)]) if flags_dead => make(Not, &[dst]),
            (Xor | Sub, &[Gpr(dst), Gpr(src)]) if dst == src && dst.size() == 8 => {
                resized(dst, 4).and_then(|half| make(form.mnemonic, &[half, half]))
            }
            (Movzx, &[Gpr(dst), src]) if dst.size() == 8 => {
                resized(dst, 4).and_then(|half| make(Movzx, &[half, src]))
            }
            (Movsxd, &[Gpr(Register::RAX), Gpr(Register::EAX)]) => {
                self.restore_op(Code::new(&[0x48, 0x98]), None).ok()
            }
            (Movsx, &[Gpr(Register::EAX), Gpr(Register::AX)]) => {
                self.restore_op(Code::new(&[0x98]), None).ok()
            }
            (Punpcklqdq | Unpcklpd, &[dst, src @ Gpr(_)]) => make(Movlhps, &[dst, src]),
            (Lea, &[Gpr(dst), Mem(place, _)]) if op.fixup.is_none() => {
                self.without_lea(dst, place, dead)
            }
            _ => None,
        });
        // A mask with no high bits makes the high bits of the other operand irrelevant.
        if let (Test | And, &[Gpr(reg), Imm(mask @ 0..)]) = (form.mnemonic, &form.operands[..]) {
            if reg.size() == 8 {
                found.extend(
                    resized(reg, 4).and_then(|half| make(form.mnemonic, &[half, Imm(mask)])),
                );
            }
            if form.mnemonic == Test && (mask < 0x80 || (mask < 0x100 && dead.contains(SF))) {
                found.extend(
                    resized(reg, 1)
                        .and_then(|byte| make(Test, &[byte, Imm(i64::from(mask as i8))])),
                );
            }
            if form.mnemonic == And
                && flags_dead
                && reg.size() >= 4
                && matches!(mask, 0xff | 0xffff)
            {
                let operands = resized(reg, 4).zip(resized(reg, if mask == 0xff { 1 } else { 2 }));
                found.extend(operands.and_then(|(dst, src)| make(Movzx, &[dst, src])));
            }
        }
        if flags_dead {
            found.extend(self.stack_slot(form, dead));
        }
        found
    }

    fn without_lea(&self, dst: Register, place: MemOperand, dead: RegSet) -> Option<Op> {
        let part = |register| resized(register, dst.size());
        let (base, index, this) = (part(place.base), part(place.index), Some(Gpr(dst)));
        let (mnemonic, operand) = match (place.scale, place.offset) {
            (_, 0) if index.is_none() => return self.make(Mnemonic::Mov, &[Gpr(dst), base?]),
            _ if !dead.covers(STATUS) => return None,
            (_, offset) if index.is_none() && base == this && dst.size() >= 4 => {
                (Mnemonic::Add, Imm(offset))
            }
            (1, 0) if base == this => (Mnemonic::Add, index?),
            (1, 0) if index == this => (Mnemonic::Add, base?),
            (scale, 0) if index == this && place.base == Register::None => {
                (Mnemonic::Shl, Imm(scale.ilog2().into()))
            }
            _ => return None,
        };
        Some(self.smallest(self.make(mnemonic, &[Gpr(dst), operand])?, dead))
    }

    /// A dead register that no caller expects back.
    pub(super) fn spare(&self, dead: RegSet) -> Option<Reg> {
        let free: &[_] = if self.is_64() {
            &[CX, DX, SI, DI, AX]
        } else {
            &[CX, DX, AX]
        };
        free.iter().copied().find(|&reg| dead.contains(reg))
    }

    /// Frees one word of stack by popping it.
    fn stack_slot(&self, form: &Form, dead: RegSet) -> Option<Op> {
        if *form
            != Form::new(
                Mnemonic::Add,
                &[Gpr(self.full(SP)), Imm(self.word() as i64)],
            )
        {
            return None;
        }
        Some(self.pop(self.spare(dead)?))
    }
}
