//! Relocation types, and the instruction fields that they fill.

use super::insn::{Body, Insn};
use super::sequence::Width;
use super::{Arm, a32, wide, wide_encode};
use crate::bits::{fit_signed, signed_bits, with_bits, write_word};
use crate::nzcv::ALWAYS;
use crate::{Base, FieldError, Fixup, InstSet, RelocKind, Relocations, Via};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// In an [`Op`](crate::Op): where any branch or call goes.
    Branch,
    /// In an `Op`: the address that a register gets.
    Address,
    /// In an `Op`: the address that is loaded from.
    Load,
    /// In an `Op`: the number that a register gets.
    Number,
    /// The low 31 bits of a word.
    Prel31,
    /// Any branch or call of 32 bits. A call changes between `bl` and `blx` to suit its target.
    LongBranch(Arm),
    /// A 16-bit Thumb branch.
    ShortBranch,
    /// `movw`.
    Low(Arm),
    /// `movt`.
    High(Arm),
}

impl Field {
    pub const ALL: &[Field] = {
        use Field::*;
        &[
            Branch,
            Address,
            Load,
            Number,
            Prel31,
            ShortBranch,
            LongBranch(Arm::Thumb),
            LongBranch(Arm::A32),
            Low(Arm::Thumb),
            Low(Arm::A32),
            High(Arm::Thumb),
            High(Arm::A32),
        ]
    };

    /// For the field of a branch: its instruction set.
    pub(super) fn branch_state(self) -> Option<Arm> {
        match self {
            Field::LongBranch(arm) => Some(arm),
            Field::ShortBranch => Some(Arm::Thumb),
            _ => None,
        }
    }
}

macro_rules! table {
    ($($number:literal $name:literal $via:ident $base:ident $field:expr;)*) => {
        &[$(RelocKind {
            number: $number,
            name: concat!("R_ARM_", $name),
            via: Via::$via,
            fixup: Fixup { field: $field, base: Base::$base },
        },)*]
    };
}

static TABLE: &[RelocKind] = {
    use crate::Field::{Arm as In, Word};
    use Arm::{A32, Thumb};
    use Field::*;
    table! {
        1 "PC24" Call Place In(LongBranch(A32));
        2 "ABS32" Direct Zero Word(4);
        3 "REL32" Direct Place Word(4);
        5 "ABS16" Direct Zero Word(2);
        8 "ABS8" Direct Zero Word(1);
        10 "THM_CALL" Call Place In(LongBranch(Thumb));
        24 "GOTOFF32" Direct Got Word(4);
        25 "BASE_PREL" Direct Place Word(4);
        26 "GOT_BREL" Got Got Word(4);
        27 "PLT32" Call Place In(LongBranch(A32));
        28 "CALL" Call Place In(LongBranch(A32));
        29 "JUMP24" Call Place In(LongBranch(A32));
        30 "THM_JUMP24" Call Place In(LongBranch(Thumb));
        38 "TARGET1" Direct Zero Word(4);
        40 "V4BX" Direct Zero crate::Field::None;
        41 "TARGET2" Got Place Word(4);
        42 "PREL31" Call Place In(Prel31);
        43 "MOVW_ABS_NC" Direct Zero In(Low(A32));
        44 "MOVT_ABS" Direct Zero In(High(A32));
        45 "MOVW_PREL_NC" Direct Place In(Low(A32));
        46 "MOVT_PREL" Direct Place In(High(A32));
        47 "THM_MOVW_ABS_NC" Direct Zero In(Low(Thumb));
        48 "THM_MOVT_ABS" Direct Zero In(High(Thumb));
        49 "THM_MOVW_PREL_NC" Direct Place In(Low(Thumb));
        50 "THM_MOVT_PREL" Direct Place In(High(Thumb));
        51 "THM_JUMP19" Call Place In(LongBranch(Thumb));
        96 "GOT_PREL" Got Place Word(4);
        102 "THM_JUMP11" Call Place In(ShortBranch);
        103 "THM_JUMP8" Call Place In(ShortBranch);
        104 "TLS_GD32" TlsGeneralDynamic Place Word(4);
        105 "TLS_LDM32" TlsLocalDynamic Place Word(4);
        106 "TLS_LDO32" TlsDtpOffset Zero Word(4);
        107 "TLS_IE32" TlsInitialExec Place Word(4);
        108 "TLS_LE32" TlsLocalExec Zero Word(4);
    }
};

/// The word of an instruction, as the decoders take it.
fn word_in(arm: Arm, bytes: &[u8]) -> Option<u32> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    Some(if arm == Arm::Thumb {
        word.rotate_left(16)
    } else {
        word
    })
}

/// The branch at the start of `bytes`, and the distance that it holds.
fn branch_in(arm: Arm, bytes: &[u8]) -> Option<(Insn, i32)> {
    let (insn, _) = super::sequence::read_one(arm, bytes, None).ok()?;
    let (_, _, distance) = insn
        .body
        .without_distance()
        .filter(|parts| parts.1 == Field::Branch)?;
    Some((insn, distance))
}

/// `value` counts from the instruction, and has its lowest bit set for a target in Thumb.
fn write_branch(arm: Arm, bytes: &mut [u8], value: i32) -> Option<()> {
    let (insn, _) = branch_in(arm, bytes)?;
    let (exchange, distance) = (
        (value & 1 != 0) != (arm == Arm::Thumb),
        (value & !1).wrapping_sub(arm.pipeline()),
    );
    let body = match insn.body {
        // Thumb's `blx` counts from the word that it is in, and its target is a whole word.
        Body::Call { .. } if exchange && arm == Arm::Thumb => Body::Call {
            distance: distance.wrapping_add(2) & !3,
            exchange,
        },
        Body::Call { .. } if !exchange || insn.condition == ALWAYS => {
            Body::Call { distance, exchange }
        }
        Body::Jump(_) if !exchange => Body::Jump(distance),
        Body::IfZero { rn, zero, .. } if !exchange => Body::IfZero { rn, zero, distance },
        _ => return None,
    };
    let width = if bytes.len() == 2 {
        Width::Shortest
    } else {
        Width::Wide
    };
    let new = arm
        .bytes(Insn { body, ..insn }, width)
        .filter(|new| new.len() == bytes.len())?;
    bytes.copy_from_slice(&new);
    Some(())
}

fn write_half(arm: Arm, bytes: &mut [u8], half: u32) -> Option<()> {
    let word = word_in(arm, bytes)?;
    let word = match arm {
        Arm::Thumb => (word & !wide_encode::sixteen_bits(0xffff) | wide_encode::sixteen_bits(half))
            .rotate_left(16),
        Arm::A32 => a32::with_sixteen_bits(word, half),
    };
    bytes.copy_from_slice(&word.to_le_bytes());
    Some(())
}

impl Field {
    /// The addend that an input keeps in the field. That of a branch counts from the instruction.
    pub(crate) fn addend(self, bytes: &[u8]) -> Option<i64> {
        if let Some(arm) = self.branch_state() {
            return Some((branch_in(arm, bytes)?.1 + arm.pipeline()).into());
        }
        match self {
            Field::Prel31 => Some(signed_bits(word_in(Arm::A32, bytes)?, 0, 31)),
            Field::Low(arm) | Field::High(arm) => {
                let sixteen_bits = if arm == Arm::Thumb {
                    wide::sixteen_bits
                } else {
                    a32::sixteen_bits
                };
                Some(signed_bits(sixteen_bits(word_in(arm, bytes)?), 0, 16))
            }
            _ => None,
        }
    }

    fn write(self, bytes: &mut [u8], value: i32) -> Option<()> {
        match self {
            Field::Prel31 => {
                let word = with_bits(
                    word_in(Arm::A32, bytes)?,
                    0,
                    31,
                    fit_signed(value.into(), 0, 31).ok()?,
                );
                write_word(bytes, word.into()).ok()
            }
            Field::Low(arm) => write_half(arm, bytes, value as u32 & 0xffff),
            Field::High(arm) => write_half(arm, bytes, value as u32 >> 16),
            _ => write_branch(self.branch_state()?, bytes, value),
        }
    }
}

impl Relocations for Arm {
    fn table(&self) -> &'static [RelocKind] {
        TABLE
    }

    fn field_size(&self, field: crate::Field) -> usize {
        match field {
            crate::Field::Word(size) => size.into(),
            crate::Field::None => 0,
            crate::Field::Arm(Field::ShortBranch) => 2,
            _ => 4,
        }
    }

    fn write_field(
        &self,
        field: crate::Field,
        bytes: &mut [u8],
        value: i64,
    ) -> Result<(), FieldError> {
        let bytes = bytes
            .get_mut(..self.field_size(field))
            .ok_or(FieldError::OutOfRange)?;
        match field {
            // Addresses wrap around at 32 bits.
            crate::Field::Word(_) => write_word(bytes, (value as i32).into()),
            crate::Field::Arm(field) => field
                .write(bytes, value as i32)
                .ok_or(FieldError::OutOfRange),
            _ => Ok(()),
        }
    }

    fn branch_set(&self, field: crate::Field, bytes: &[u8]) -> Option<InstSet> {
        let crate::Field::Arm(field) = field else {
            return None;
        };
        let arm = field.branch_state()?;
        let changes = matches!(
            branch_in(arm, bytes)?.0.body,
            Body::Call { exchange: true, .. }
        );
        Some(if changes == (arm == Arm::Thumb) {
            InstSet::Arm
        } else {
            InstSet::Thumb
        })
    }

    /// The bytes do not say which state they are in, so [`reading`](super::reading) gives these
    /// instead.
    fn raw_field(&self, _instruction: &[u8]) -> Option<(u8, Fixup, i8)> {
        None
    }
}
