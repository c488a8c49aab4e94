//! New and changed instructions for the passes.

use super::memory::{Addressing, Transfer, TransferKind};
use super::shape::{RD, RM, RN};
use super::{
    A64, Field, SP, build, classes, fuse, immediate, inverted, reg_or_sp, reg_or_zero, word_of,
};
use crate::bits::bit;
use crate::{Base, Flow, Op, Reg, RegSet, Renaming, Rewrite};

/// An instruction that is known to be valid. One that counts from its own address gets its fixup.
fn made(word: u32) -> Op {
    let fixup = Field::relative_in(word).map(|field| field.fixup(Base::Place));
    build(word, fixup).expect("the encoding is valid")
}

fn number(reg: Reg) -> u32 {
    debug_assert!(reg.is_general());
    reg.index() as u32
}

/// The number of a register that any field can name.
fn ordinary(reg: Reg) -> Option<u32> {
    (reg.is_general() && reg != SP).then(|| number(reg))
}

impl Rewrite for A64 {
    fn jump(&self) -> Op {
        made(0x1400_0000)
    }

    fn call(&self) -> Op {
        made(0x9400_0000)
    }

    fn ret(&self) -> Op {
        made(0xd65f_03c0)
    }

    fn trap(&self) -> Op {
        made(0xd420_0020)
    }

    fn jump_to(&self, target: Reg) -> Op {
        made(0xd61f_0000 | number(target) << RN)
    }

    fn landing_pad(&self) -> Option<Op> {
        // `bti c` admits a `br` through x16 or x17.
        Some(made(0xd503_245f))
    }

    fn typical_size(&self, op: &Op, near: bool) -> u8 {
        let tests_bit = Field::relative_in(word_of(op)) == Some(Field::Branch14);
        if tests_bit && !near { 8 } else { 4 }
    }

    fn invert(&self, branch: &Op) -> Option<Op> {
        (branch.flow == Flow::Branch).then(|| made(inverted(word_of(branch))))
    }

    fn as_jump(&self, call: &Op) -> Option<Op> {
        let word = word_of(call);
        match call.flow {
            Flow::Call => Some(self.jump()),
            Flow::CallIndirect if call.fixup.is_none() && !bit(word, 11) => {
                Some(self.jump_to(reg_or_zero(word, RN)?))
            }
            _ => None,
        }
    }

    fn address(&self, dst: Reg) -> Option<Op> {
        Some(made(0x1000_0000 | ordinary(dst)?))
    }

    fn without_page(&self, op: &Op) -> Option<Op> {
        let (word, crate::Field::A64(Field::InPage(_))) = (word_of(op), op.fixup?.field) else {
            return None;
        };
        let dst = reg_or_zero(word, RD)?;
        let Some(load) = Transfer::of(word) else {
            return if bit(word, 31) {
                self.address(dst)
            } else {
                None
            };
        };
        // A vector load has no register to build a far address in.
        let literal = match (load.kind, load.vector, load.scale) {
            (TransferKind::Load, false, 2) => 0x1800_0000,
            (TransferKind::Load, false, 3) => 0x5800_0000,
            (TransferKind::Signed(64), false, 2) => 0x9800_0000,
            _ => return None,
        };
        Some(made(literal | number(dst)))
    }

    fn set(&self, dst: Reg, value: u64, _dead: RegSet) -> Option<Op> {
        Some(made(immediate::constant_word(value)? | ordinary(dst)?))
    }

    fn copy(&self, dst: Reg, src: Reg) -> Op {
        if dst == SP || src == SP {
            made(0x9100_0000 | number(src) << RN | number(dst))
        } else {
            made(0xaa00_03e0 | number(src) << RM | number(dst))
        }
    }

    fn push(&self, src: Reg) -> Op {
        made(0xf81f_0fe0 | number(src))
    }

    fn pop(&self, dst: Reg) -> Op {
        made(0xf841_07e0 | number(dst))
    }

    fn shift_stack(&self, op: &Op, lower: i32) -> Option<Op> {
        if op.effects.writes.contains(SP) {
            return None;
        }
        if !op.effects.reads.contains(SP) {
            return Some(*op);
        }
        let word = word_of(op);
        if op.fixup.is_some() || reg_or_sp(word, RN) != SP {
            return None;
        }
        let shifted = match Transfer::of(word) {
            Some(
                transfer @ Transfer {
                    mode: Addressing::Offset(offset),
                    ..
                },
            ) => Transfer {
                mode: Addressing::Offset(offset + i64::from(lower)),
                ..transfer
            }
            .word()?,
            _ if bit(word, 29) => return None,
            _ => immediate::add_word(word, immediate::addend(word)? + i64::from(lower))?,
        };
        build(shifted, None).ok()
    }

    fn move_stack(&self, by: i32, _dead: RegSet) -> Option<Op> {
        build(
            immediate::add_word(word_of(&self.copy(SP, SP)), by.into())?,
            None,
        )
        .ok()
    }

    fn rename(&self, op: &Op, renaming: &Renaming) -> Option<Op> {
        build(classes::shape(word_of(op))?.renamed(renaming)?, op.fixup).ok()
    }

    fn shorten(&self, _op: &Op, _dead: RegSet) -> Option<Op> {
        None
    }

    fn fuse(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
        if first.fixup.is_some() || (second.fixup.is_some() && second.flow != Flow::Branch) {
            return None;
        }
        let word = fuse::fuse(word_of(first), word_of(second))?;
        let fused = build(
            word,
            Field::relative_in(word).map(|field| field.fixup(Base::Place)),
        )
        .ok()?;
        // Each rule gets the values right. What it no longer writes must be of no further use.
        let dropped = (first.effects.writes | second.effects.writes) - fused.effects.writes;
        dead.covers(dropped).then_some(fused)
    }
}
