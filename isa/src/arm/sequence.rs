//! The machine instructions of an [`Op`], and the way back from them.

use smallvec::{SmallVec, smallvec};

use super::effects::{self, general};
use super::insn::{Alu, Body, Insn, PC, SP};
use super::{Arm, Field, a32, narrow, wide, wide_encode};
use crate::nzcv::ALWAYS;
use crate::{Code, DecodeError, Effects, Fixup, Flow, Op, RegSet};

pub(super) type Insns = SmallVec<[Insn; 4]>;
pub(super) type Bytes = SmallVec<[u8; 24]>;

/// One instruction, an IT block without its `it`, a `movw` with its `movt`, or a `vldr` with its
/// literal.
pub(super) struct Sequence {
    pub insns: Insns,
    pub literal: Option<u64>,
}

/// Decodes one instruction. `block` is the condition that an IT block gives it.
pub(super) fn read_one(
    arm: Arm,
    bytes: &[u8],
    block: Option<u32>,
) -> Result<(Insn, usize), DecodeError> {
    let half = |at: usize| {
        bytes
            .get(at..)
            .and_then(<[u8]>::first_chunk)
            .map(|&half| u32::from(u16::from_le_bytes(half)))
    };
    let (first, second) = (
        half(0).ok_or(DecodeError::Truncated)?,
        half(2).ok_or(DecodeError::Truncated),
    );
    let (insn, len) = match arm {
        Arm::A32 => (a32::decode(second? << 16 | first), 4),
        Arm::Thumb if first < 0xe800 => (narrow::decode(first, block.is_some()), 2),
        Arm::Thumb => (wide::decode(first << 16 | second?), 4),
    };
    match (insn.ok_or(DecodeError::Unknown)?, block) {
        (insn, None) => Ok((insn, len)),
        (
            Insn {
                body: Body::IfThen(_) | Body::IfZero { .. },
                ..
            },
            _,
        ) => Err(DecodeError::Unknown),
        (
            Insn {
                condition: ALWAYS,
                body,
            },
            Some(condition),
        ) => Ok((Insn { condition, body }, len)),
        _ => Err(DecodeError::Unknown),
    }
}

/// The conditions of the instructions after an `it`.
pub(super) fn block_conditions(byte: u32) -> Result<impl Iterator<Item = u32>, DecodeError> {
    let conditions =
        (0..4 - byte.trailing_zeros()).map(move |n| byte >> 4 & 14 | byte >> (4 - n) & 1);
    if byte >> 4 < ALWAYS {
        Ok(conditions)
    } else {
        Err(DecodeError::Unknown)
    }
}

/// Decodes one instruction, or a whole IT block.
pub(super) fn read_block(arm: Arm, bytes: &[u8]) -> Result<(Insns, usize), DecodeError> {
    let (first, mut len) = read_one(arm, bytes, None)?;
    let Body::IfThen(byte) = first.body else {
        return Ok((smallvec![first], len));
    };
    let mut insns = Insns::new();
    for condition in block_conditions(byte)? {
        let (insn, size) = read_one(arm, &bytes[len..], Some(condition))?;
        insns.push(insn);
        len += size;
    }
    Ok((insns, len))
}

/// Whether `next` can follow `earlier` in one conditional `Op`.
///
/// Control and the stack pointer change only unconditionally in the model. And the addresses of an
/// `Op`'s steps are made from the registers as they were before it.
pub(super) fn can_follow(arm: Arm, earlier: &[Insn], next: &Insn) -> bool {
    let effects = next.body.effects();
    let changed = earlier.iter().fold(RegSet::EMPTY, |regs, insn| {
        regs | insn.body.effects().writes
    });
    next.body.flow(arm.set()) == Some(Flow::Next)
        && !effects.reads.contains(general(PC))
        && !effects.writes.contains(general(SP))
        && !changed.intersects(next.body.address_registers())
}

impl Sequence {
    pub fn of(arm: Arm, op: &Op) -> Sequence {
        Sequence::parse(arm, &op.code).expect("an instruction was checked when it was made")
    }

    pub fn parse(arm: Arm, code: &[u8]) -> Result<Sequence, DecodeError> {
        let (mut insns, len) = read_block(arm, code)?;
        let literal = match (&insns[..], &code[len..]) {
            (_, []) => None,
            (
                &[
                    Insn {
                        condition: ALWAYS,
                        body:
                            Body::Vector {
                                load: true,
                                double,
                                rn: PC,
                                offset: 0,
                                ..
                            },
                    },
                ],
                rest,
            ) if rest.len() == 4 << u32::from(double) => Some(
                rest.iter()
                    .rev()
                    .fold(0, |value, &byte| value << 8 | u64::from(byte)),
            ),
            (
                &[
                    Insn {
                        condition: ALWAYS,
                        body: Body::Alu(low),
                    },
                ],
                rest,
            ) if !low.flags && low.constant().is_some() => {
                match read_one(arm, rest, None)? {
                    (
                        top @ Insn {
                            condition: ALWAYS,
                            body: Body::Top { rd, .. },
                        },
                        4,
                    ) if rd == low.rd && rest.len() == 4 => insns.push(top),
                    _ => return Err(DecodeError::Unknown),
                }
                None
            }
            _ => return Err(DecodeError::Unknown),
        };
        Ok(Sequence { insns, literal })
    }

    pub fn single(&self) -> Option<Insn> {
        (self.insns.len() == 1 && self.literal.is_none()).then(|| self.insns[0])
    }

    /// The register and the value, if this sets one to a constant.
    pub fn constant(&self) -> Option<(u32, u32)> {
        let Insn {
            condition: ALWAYS,
            body: Body::Alu(low),
        } = self.insns[0]
        else {
            return None;
        };
        match self.insns.get(1).map(|insn| insn.body) {
            Some(Body::Top { value, .. }) => Some((low.rd, low.constant()? & 0xffff | value << 16)),
            _ => Some((low.rd, low.constant()?)),
        }
    }

    /// `None` if the model has no such instruction.
    pub fn op(&self, arm: Arm, code: Code, fixup: Option<Fixup>) -> Option<Op> {
        Op::new(arm.set(), code, fixup, || {
            self.describe(arm, fixup).ok_or(DecodeError::Unknown)
        })
        .ok()
    }

    fn describe(&self, arm: Arm, fixup: Option<Fixup>) -> Option<(Flow, Effects)> {
        let Insn { condition, body } = self.insns[0];
        let mut effects = effects::of_sequence(&self.insns);
        let flow = match body.flow(arm.set())? {
            Flow::Jump if condition != ALWAYS && self.insns.len() == 1 => Flow::Branch,
            flow if condition == ALWAYS => flow,
            _ => (0..self.insns.len())
                .all(|n| can_follow(arm, &self.insns[..n], &self.insns[n]))
                .then_some(Flow::Next)?,
        };
        let relative = body
            .without_distance()
            .filter(|&(plain, ..)| plain == body)
            .map(|(_, field, _)| field);
        let valid = match fixup.map(|fixup| fixup.field) {
            None if self.literal.is_some() => {
                effects.memory = crate::Memory::None;
                true
            }
            None => {
                !effects.reads.contains(general(PC))
                    && !flow.is_direct()
                    && !matches!(body, Body::Table { .. })
            }
            Some(_) if self.single().is_none() => false,
            Some(crate::Field::Arm(Field::Number)) => {
                matches!(body, Body::Alu(Alu { rd, .. }) if body == Body::set(rd, 0))
            }
            Some(crate::Field::Arm(field)) => relative == Some(field),
            Some(crate::Field::TableWidth) => {
                matches!(body, Body::Table { rm, .. } if rm != PC && rm != SP)
            }
            Some(_) => false,
        };
        effects.reads = effects.reads.without(general(PC));
        effects.writes = effects.writes.without(general(PC));
        valid.then_some((flow, effects))
    }
}

/// Which of Thumb's encodings to use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Width {
    Shortest,
    Wide,
}

impl Arm {
    fn encode_one(self, insn: &Insn, in_block: bool, width: Width) -> Option<Bytes> {
        if self == Arm::A32 {
            return Some(Bytes::from_slice(&a32::encode(insn)?.to_le_bytes()));
        }
        if width == Width::Shortest
            && let Some(half) = narrow::encode(&insn.body, insn.condition, in_block)
        {
            return Some(Bytes::from_slice(&half.to_le_bytes()[..2]));
        }
        Some(Bytes::from_slice(
            &wide_encode::encode(&insn.body, insn.condition)?
                .rotate_left(16)
                .to_le_bytes(),
        ))
    }

    /// An instruction that is in no IT block.
    pub(super) fn bytes(self, insn: impl Into<Insn>, width: Width) -> Option<Bytes> {
        self.encode_one(&insn.into(), false, width)
    }

    /// In Thumb, conditional instructions other than a lone branch get an `it`.
    fn assemble(self, insns: &[Insn]) -> Option<Bytes> {
        let first = insns.first()?;
        let in_block =
            self == Arm::Thumb && first.condition != ALWAYS && !matches!(first.body, Body::Jump(_));
        let mut bytes = Bytes::new();
        if in_block {
            let mask = insns[1..]
                .iter()
                .fold(0, |mask, insn| mask << 1 | insn.condition & 1)
                << 1
                | 1;
            let mask = mask << 4usize.checked_sub(insns.len())?;
            bytes = self.bytes(Body::IfThen(first.condition << 4 | mask), Width::Shortest)?;
        }
        for insn in insns {
            bytes.extend(self.encode_one(insn, in_block, Width::Shortest)?);
        }
        Some(bytes)
    }

    /// The shortest `Op` for these instructions.
    pub(super) fn make_all(
        self,
        insns: &[Insn],
        literal: Option<u64>,
        fixup: Option<Fixup>,
    ) -> Option<Op> {
        let mut bytes = self.assemble(insns)?;
        if let (Some(value), Body::Vector { double, .. }) = (literal, insns[0].body) {
            bytes.extend_from_slice(&value.to_le_bytes()[..4 << u32::from(double)]);
        }
        let code = (bytes.len() <= Code::MAX_LEN).then(|| Code::new(&bytes))?;
        Sequence::parse(self, &code).ok()?.op(self, code, fixup)
    }

    pub(super) fn make(self, insn: impl Into<Insn>, field: Option<Field>) -> Option<Op> {
        self.make_all(&[insn.into()], None, field.map(Field::fixup))
    }
}
