//! Markers and speculation barriers.

use super::insn::{Alu, AluOp, Body, Insn};
use super::{Arm, CONVENTION};
use crate::nzcv::ALWAYS;
use crate::op::Property;
use crate::{Code, Hardening, Isa, Mobility, Op};

/// Each in Thumb state, and then in ARM state.
const DSB_SY: [[u8; 4]; 2] = [[0xbf, 0xf3, 0x4f, 0x8f], [0x4f, 0xf0, 0x7f, 0xf5]];
const ISB: [[u8; 4]; 2] = [[0xbf, 0xf3, 0x6f, 0x8f], [0x6f, 0xf0, 0x7f, 0xf5]];
const CSDB: [[u8; 4]; 2] = [[0xaf, 0xf3, 0x14, 0x80], [0x14, 0xf0, 0x20, 0xe3]];

impl Arm {
    fn own(self, encodings: [[u8; 4]; 2]) -> Code {
        Code::new(&encodings[usize::from(self == Arm::A32)])
    }

    fn changes_nothing(self, op: &Op) -> bool {
        if op.effects.writes.len() != 1 || op.effects.reads != op.effects.writes {
            return self.is_padding(op);
        }
        let Some(Insn {
            condition: ALWAYS,
            body: Body::Alu(Alu {
                op, rd, rn, source, ..
            }),
        }) = self.single(op)
        else {
            return false;
        };
        source.plain() == Some(rd) && (op == AluOp::Mov || (op == AluOp::Orr && rn == rd))
    }
}

impl Hardening for Arm {
    fn is_no_op(&self, op: &Op) -> bool {
        op.has(Property::IsNoOp, || self.changes_nothing(op))
    }

    /// `svc` counts too, since semihosting uses it.
    fn is_breakpoint(&self, op: &Op) -> bool {
        op.effects.mobility == Mobility::Pinned && op.effects.reads.covers(CONVENTION.general)
    }

    fn guards_speculation(&self, op: &Op) -> bool {
        op.code == self.own(ISB) || op.code == self.own(CSDB)
    }

    fn barrier(&self) -> Vec<Op> {
        [DSB_SY, ISB]
            .map(|encodings| {
                self.restore(self.own(encodings), None)
                    .expect("it is an instruction")
            })
            .into()
    }
}
