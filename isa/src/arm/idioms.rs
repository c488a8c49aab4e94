//! What the lifter needs to know beyond [`reading`](super::reading).

use super::effects::general;
use super::insn::{Alu, AluOp, Body, Insn};
use super::sequence::Sequence;
use super::{Arm, Field};
use crate::nzcv::ALWAYS;
use crate::{Base, Exclusive, Fixup, Idioms, Memory, Mobility, Op, Reg};

impl Idioms for Arm {
    fn exclusive(&self, op: &Op) -> Option<Exclusive> {
        if op.effects.mobility != Mobility::Pinned {
            return None;
        }
        Sequence::of(*self, op)
            .insns
            .iter()
            .rev()
            .find_map(|insn| match insn.body {
                Body::Other(other)
                    if other.reach.is_some() && other.effects().mobility == Mobility::Pinned =>
                {
                    Some(if other.effects().memory == Memory::Read {
                        Exclusive::Load
                    } else {
                        Exclusive::Store
                    })
                }
                _ => None,
            })
    }

    fn tags_address(&self, op: &Op) -> Option<(Reg, Reg)> {
        let Insn {
            condition: ALWAYS,
            body:
                Body::Alu(Alu {
                    op: AluOp::Orr,
                    rd,
                    rn,
                    source,
                    ..
                }),
        } = self.single(op)?
        else {
            return None;
        };
        (source.value() == Some(1)).then_some((general(rd), general(rn)))
    }

    fn least_label_alignment(&self) -> u32 {
        if *self == Arm::Thumb { 4 } else { 8 }
    }

    fn likely_bias(&self, _before: &[u8], fixup: Fixup) -> Option<i8> {
        matches!(fixup.field, crate::Field::Arm(field) if field.branch_state().is_some())
            .then_some(0)
    }

    fn may_count_from_anchor(&self, fixup: Fixup) -> bool {
        fixup.base == Base::Place
            && matches!(
                fixup.field,
                crate::Field::Word(_) | crate::Field::Arm(Field::Low(_) | Field::High(_))
            )
    }
}
