//! The code that linkers add: entries of the PLT, and veneers that change state or reach further.

use super::super::insn::{Access, Alu, AluOp, Body, Indexing, Offset, PC};
use super::super::sequence::read_one;
use super::super::{Arm, IP};
use super::{state_of, tagged};
use crate::nzcv::ALWAYS;

/// No stub has more instructions.
const LONGEST: usize = 6;

pub(super) enum StubTarget {
    Address(u64),
    /// It jumps to what this word holds.
    Slot(u64),
}

pub(super) struct Stub {
    pub target: StubTarget,
    pub size: u64,
}

pub(super) fn plt_slot(code: &[u8], address: u64) -> Option<u64> {
    match run(code, address)?.target {
        StubTarget::Slot(slot) => Some(slot),
        StubTarget::Address(_) => None,
    }
}

/// Runs the code at `entry`, if it does nothing but to jump by way of `ip` or of ARM state. `code`
/// starts with its first instruction.
pub(super) fn run(code: &[u8], entry: u64) -> Option<Stub> {
    let (start, mut arm) = (entry & !1, state_of(entry));
    let (mut offset, mut size, mut ip) = (0, 0, None::<u32>);
    for _ in 0..LONGEST {
        let (insn, len) = read_one(arm, code.get(offset..)?, None).ok()?;
        let pc = (start as u32)
            .wrapping_add(offset as u32)
            .wrapping_add_signed(arm.pipeline());
        offset += len;
        size = size.max(offset);
        let value = |reg| match reg {
            PC => Some(pc),
            IP => ip,
            _ => None,
        };
        let stub = |target| {
            Some(Stub {
                target,
                size: size as u64,
            })
        };
        if insn.condition != ALWAYS {
            return None;
        }
        match insn.body {
            Body::Through {
                link: false,
                rm: PC,
            } if arm == Arm::Thumb && start.is_multiple_of(4) => {
                (arm, offset) = (Arm::A32, 4);
            }
            Body::Through {
                link: false,
                rm: IP,
            } => return stub(StubTarget::Address(ip?.into())),
            Body::Jump(distance) if arm != state_of(entry) => {
                return stub(StubTarget::Address(tagged(
                    pc.wrapping_add_signed(distance).into(),
                    arm,
                )));
            }
            Body::Top { rd: IP, value } => ip = Some(ip? & 0xffff | value << 16),
            Body::Alu(Alu {
                op: AluOp::Mov,
                flags: false,
                rd: IP,
                source,
                ..
            }) => ip = Some(source.value()?),
            Body::Alu(Alu {
                op: AluOp::Add,
                flags: false,
                rd: rd @ (IP | PC),
                rn,
                source,
            }) => {
                let added = source.value().or_else(|| value(source.plain()?))?;
                let sum = value(rn)?.wrapping_add(added);
                if rd == PC {
                    return stub(StubTarget::Address(sum.into()))
                        .filter(|_| arm == Arm::A32 && ip.is_some());
                }
                ip = Some(sum);
            }
            Body::Access(Access {
                load: true,
                size: 4,
                rt: PC,
                rn: IP,
                offset: Offset::Constant(distance),
                indexing: Indexing::None | Indexing::Before,
                ..
            }) => {
                return stub(StubTarget::Slot(ip?.wrapping_add_signed(distance).into()));
            }
            Body::Access(Access {
                load: true,
                size: 4,
                rt: IP,
                rn: PC,
                offset: Offset::Constant(distance @ 0..=4),
                ..
            }) if arm == Arm::A32 => {
                let literal = offset + 4 + distance as usize;
                ip = Some(u32::from_le_bytes(*code.get(literal..)?.first_chunk()?));
                size = literal + 4;
            }
            _ => return None,
        }
    }
    None
}
