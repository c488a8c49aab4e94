//! Pairs of instructions that one can replace.

use super::effects::general;
use super::insn::{
    Access, Alu, AluOp, Body, Indexing, Insn, LR, Multiple, Offset, Operand2, PC, SP,
};
use super::sequence::Sequence;
use super::{Arm, Field};
use crate::nzcv::{ALWAYS, EQ, NE, NZCV};
use crate::{Op, RegSet};

pub(super) fn fuse(arm: Arm, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
    if first.fixup.is_some() {
        return None;
    }
    let (earlier, later) = (Sequence::of(arm, first), Sequence::of(arm, second));
    if earlier.insns[0].condition != ALWAYS {
        if first.flow.is_direct() || second.fixup.is_some() {
            return None;
        }
        return join_blocks(arm, &earlier, &later);
    }
    let (Insn { body: a, .. }, Insn { condition, body: b }) = (earlier.single()?, later.single()?);
    let flags_are_dead = dead.covers((first.effects.writes | second.effects.writes) & NZCV);
    let fused = match (a, b) {
        (
            Body::Alu(Alu {
                op: AluOp::Cmp,
                rn,
                source,
                ..
            }),
            Body::Jump(_),
        ) if matches!(condition, EQ | NE) => {
            let branch = Body::IfZero {
                rn,
                zero: condition == EQ,
                distance: 0,
            };
            if source.value() != Some(0) || !flags_are_dead {
                return None;
            }
            return arm.make(branch, Some(Field::Branch));
        }
        _ if condition != ALWAYS || second.fixup.is_some() || !flags_are_dead => return None,
        _ if second.effects.reads.intersects(NZCV) => return None,
        (Body::Alu(low), Body::Top { rd, value }) if low.rd == rd => {
            return arm.constant(rd, low.constant()? & 0xffff | value << 16, dead);
        }
        (
            Body::Multiple(pop),
            Body::Through {
                link: false,
                rm: LR,
            },
        ) if pop.load && pop.is_stack() && pop.list >> LR == 1 => Body::Multiple(Multiple {
            list: pop.list ^ 1 << LR | 1 << PC,
            ..pop
        }),
        (Body::Alu(add), Body::Multiple(pop)) if pop.load => {
            with_padding(pop, stack_change(&add)?, dead)?
        }
        (Body::Multiple(push), Body::Alu(sub)) if !push.load => {
            with_padding(push, stack_change(&sub)?.checked_neg()?, RegSet::ALL)?
        }
        (Body::Access(a), Body::Access(b)) => pair(a, b)?,
        (Body::Alu(a), b) => fold(a, b)?,
        _ => return None,
    };
    // Each rule gets the values right. What it no longer writes must be of no further use.
    let fused = arm.shortest([fused], first.effects.writes | second.effects.writes, dead)?;
    (fused.code.len() < first.code.len() + second.code.len()).then_some(fused)
}

/// Two IT blocks on one condition.
fn join_blocks(arm: Arm, earlier: &Sequence, later: &Sequence) -> Option<Op> {
    let alike = earlier.insns[0].condition >> 1 == later.insns[0].condition >> 1;
    if !alike || arm != Arm::Thumb {
        return None;
    }
    arm.make_all(&[&earlier.insns[..], &later.insns[..]].concat(), None, None)
}

fn stack_change(alu: &Alu) -> Option<i32> {
    if alu.rd == SP && alu.rn == SP {
        alu.addend()
    } else {
        None
    }
}

/// A `push` or `pop` that also covers `size` bytes below its own, with registers from `spare`.
fn with_padding(multiple: Multiple, size: i32, spare: RegSet) -> Option<Body> {
    let count = usize::try_from(size)
        .ok()
        .filter(|size| size % 4 == 0 && multiple.is_stack())?
        / 4;
    let below = (0..multiple.list.trailing_zeros().min(8))
        .rev()
        .filter(|&reg| spare.contains(general(reg)));
    let extra = below.take(count).fold(0, |list, reg| list | 1 << reg);
    (u32::count_ones(extra) as usize == count).then_some(Body::Multiple(Multiple {
        list: multiple.list | extra,
        ..multiple
    }))
}

fn pair(first: Access, second: Access) -> Option<Body> {
    let (Offset::Constant(a), Offset::Constant(b)) = (first.offset, second.offset) else {
        return None;
    };
    let is_slot = |access: Access| {
        access == Access::word(first.load, access.rt, SP, access.offset)
            && !matches!(access.rt, SP | PC)
    };
    let (low, high) = if a < b {
        (first, second)
    } else {
        (second, first)
    };
    (is_slot(first) && is_slot(second) && a.abs_diff(b) == 4 && a % 4 == 0).then_some(Body::Access(
        Access {
            size: 8,
            rt2: high.rt,
            ..low
        },
    ))
}

/// `second`, doing for itself what `first` did for it.
fn fold(first: Alu, second: Body) -> Option<Body> {
    let (made, is_sp) = (first.rd, first.rd == SP);
    match second {
        Body::Alu(alu) if alu.rn == made && alu.addend().is_some() && is_sp == (alu.rd == SP) => {
            Some(Alu::sum(
                alu.rd,
                first.rn,
                first.addend()?.checked_add(alu.addend()?)?,
            ))
        }
        Body::Alu(alu)
            if alu.source == Operand2::reg(made)
                && alu.rn != made
                && !alu.op.is_test()
                && !is_sp =>
        {
            Some(Body::alu(
                alu.op,
                false,
                alu.rd,
                alu.rn,
                Operand2::constant(first.constant()?),
            ))
        }
        Body::Access(
            access @ Access {
                offset: Offset::Constant(offset),
                indexing: Indexing::None,
                ..
            },
        ) if access.rn == made
            && !is_sp
            && (access.load || access.registers().all(|reg| reg != made)) =>
        {
            let offset = Offset::Constant(first.addend()?.checked_add(offset)?);
            Some(Body::Access(Access {
                rn: first.rn,
                offset,
                ..access
            }))
        }
        _ => None,
    }
}
