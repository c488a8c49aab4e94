//! Relocation types, and the instruction fields that they fill.

use super::{A64, first_word};
use crate::bits::{bits, fit_signed, fit_unsigned, signed_bits, with_bits, write_word};
use crate::{Base, FieldError, Fixup, RelocKind, Relocations, Via};

/// Where it is given, the number is the logarithm of the unit that the field counts in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// `b` and `bl`.
    Branch26,
    /// `b.cond`, `cbz` and literal loads.
    Relative19,
    /// `tbz`.
    Branch14,
    Adr,
    /// `adrp`.
    Page,
    /// The rest of an address whose page is in a register.
    InPage(u8),
    /// The low 12 bits of an offset.
    Low12(u8),
    /// Bits 12 to 23 of an offset.
    High12,
    /// A whole offset.
    Offset12(u8),
    /// Sixteen bits for `movk`, or for a `movz` whose range is not checked.
    Move(u8),
    /// The top sixteen bits of an unsigned value.
    MoveTop(u8),
    /// The top sixteen bits of a signed value, which choose between `movz` and `movn`.
    MoveSigned(u8),
}

impl Field {
    #[rustfmt::skip]
    pub const ALL: &[Field] = {
        use Field::*;
        &[
            Branch26, Relative19, Branch14, Adr, Page, High12, InPage(0), InPage(1), InPage(2), InPage(3), InPage(4),
            Low12(0), Low12(1), Low12(2), Low12(3), Low12(4), Offset12(0), Offset12(1), Offset12(2), Offset12(3),
            Offset12(4), Move(0), Move(16), Move(32), Move(48), MoveTop(0), MoveTop(16), MoveTop(32), MoveTop(48),
            MoveSigned(0), MoveSigned(16), MoveSigned(32), MoveSigned(48),
        ]
    };

    pub(super) const fn fixup(self, base: Base) -> Fixup {
        Fixup {
            field: crate::Field::A64(self),
            base,
        }
    }

    /// The field with which `word` counts from its own address.
    pub(super) fn relative_in(word: u32) -> Option<Field> {
        Some(match word {
            _ if word & 0x7c00_0000 == 0x1400_0000 => Field::Branch26,
            _ if word & 0x7e00_0000 == 0x3600_0000 => Field::Branch14,
            _ if word & 0x7e00_0000 == 0x3400_0000 => Field::Relative19,
            _ if word & 0xff00_0000 == 0x5400_0000 => Field::Relative19,
            _ if word & 0x3b00_0000 == 0x1800_0000 => Field::Relative19,
            _ if word & 0x9f00_0000 == 0x1000_0000 => Field::Adr,
            _ if word & 0x9f00_0000 == 0x9000_0000 => Field::Page,
            _ => return None,
        })
    }

    /// The distance that a field from [`Field::relative_in`] holds. That of `adrp` depends on where
    /// it stands.
    pub(super) fn distance(self, word: u32) -> Option<i64> {
        match self {
            Field::Branch26 => Some(signed_bits(word, 0, 26) << 2),
            Field::Relative19 => Some(signed_bits(word, 5, 19) << 2),
            Field::Branch14 => Some(signed_bits(word, 5, 14) << 2),
            Field::Adr => Some((signed_bits(word, 5, 19) << 2) | i64::from(bits(word, 29, 2))),
            _ => None,
        }
    }

    /// Whether the instruction `word` has this field.
    pub(super) fn is_in(self, word: u32) -> bool {
        let adds = word & 0x7f80_0000 == 0x1100_0000;
        match self {
            Field::InPage(scale) | Field::Low12(scale) | Field::Offset12(scale) => {
                let size = bits(word, 30, 2)
                    + if word & 0x0480_0000 == 0x0480_0000 {
                        4
                    } else {
                        0
                    };
                (adds && scale == 0 && bits(word, 22, 1) == 0)
                    || (word & 0x3b00_0000 == 0x3900_0000 && size == u32::from(scale))
            }
            Field::High12 => adds,
            Field::Move(_) | Field::MoveTop(_) => word & 0x1f80_0000 == 0x1280_0000,
            Field::MoveSigned(_) => word & 0x3f80_0000 == 0x1280_0000,
            _ => Field::relative_in(word) == Some(self),
        }
    }

    pub(super) fn insert(self, word: u32, value: i64) -> Result<u32, FieldError> {
        let split = |number: u32| with_bits(with_bits(word, 29, 2, number), 5, 19, number >> 2);
        Ok(match self {
            Field::Branch26 => with_bits(word, 0, 26, fit_signed(value, 2, 26)?),
            Field::Relative19 => with_bits(word, 5, 19, fit_signed(value, 2, 19)?),
            Field::Branch14 => with_bits(word, 5, 14, fit_signed(value, 2, 14)?),
            Field::Adr => split(fit_signed(value, 0, 21)?),
            Field::Page => split(fit_signed(value, 12, 21)?),
            Field::InPage(scale) | Field::Low12(scale) => {
                with_bits(word, 10, 12, fit_unsigned(value & 0xfff, scale.into(), 12)?)
            }
            Field::High12 => with_bits(word, 10, 12, fit_unsigned(value >> 12, 0, 12)?),
            Field::Offset12(scale) => {
                with_bits(word, 10, 12, fit_unsigned(value, scale.into(), 12)?)
            }
            Field::Move(scale) => with_bits(word, 5, 16, (value >> scale) as u32),
            Field::MoveTop(scale) => with_bits(word, 5, 16, fit_unsigned(value >> scale, 0, 16)?),
            Field::MoveSigned(scale) => {
                let (opcode, magnitude) = if value < 0 { (0, !value) } else { (2, value) };
                with_bits(
                    with_bits(word, 29, 2, opcode),
                    5,
                    16,
                    fit_unsigned(magnitude >> scale, 0, 16)?,
                )
            }
        })
    }
}

/// What `word` yields at `address`, if it is an `adrp`.
pub(super) fn page_formed_by(word: u32, address: u64) -> Option<u64> {
    if word & 0x9f00_0000 != 0x9000_0000 {
        return None;
    }
    let pages = Field::Adr.distance(word)?;
    Some((address & !0xfff).wrapping_add_signed(pages << 12))
}

macro_rules! table {
    ($($number:literal $name:literal $via:ident $base:ident $field:expr;)*) => {
        &[$(RelocKind {
            number: $number,
            name: concat!("R_AARCH64_", $name),
            via: Via::$via,
            fixup: Fixup { field: $field, base: Base::$base },
        },)*]
    };
}

static TABLE: &[RelocKind] = {
    use crate::Field::{A64 as In, None as Label, Word};
    use Field::*;
    table! {
        257 "ABS64" Direct Zero Word(8);
        258 "ABS32" Direct Zero Word(4);
        259 "ABS16" Direct Zero Word(2);
        260 "PREL64" Direct Place Word(8);
        261 "PREL32" Direct Place Word(4);
        262 "PREL16" Direct Place Word(2);
        263 "MOVW_UABS_G0" Direct Zero In(MoveTop(0));
        264 "MOVW_UABS_G0_NC" Direct Zero In(Move(0));
        265 "MOVW_UABS_G1" Direct Zero In(MoveTop(16));
        266 "MOVW_UABS_G1_NC" Direct Zero In(Move(16));
        267 "MOVW_UABS_G2" Direct Zero In(MoveTop(32));
        268 "MOVW_UABS_G2_NC" Direct Zero In(Move(32));
        269 "MOVW_UABS_G3" Direct Zero In(Move(48));
        270 "MOVW_SABS_G0" Direct Zero In(MoveSigned(0));
        271 "MOVW_SABS_G1" Direct Zero In(MoveSigned(16));
        272 "MOVW_SABS_G2" Direct Zero In(MoveSigned(32));
        273 "LD_PREL_LO19" Direct Place In(Relative19);
        274 "ADR_PREL_LO21" Direct Place In(Adr);
        275 "ADR_PREL_PG_HI21" Direct PlacePage In(Page);
        276 "ADR_PREL_PG_HI21_NC" Direct PlacePage In(Page);
        277 "ADD_ABS_LO12_NC" Direct Zero In(InPage(0));
        278 "LDST8_ABS_LO12_NC" Direct Zero In(InPage(0));
        279 "TSTBR14" Call Place In(Branch14);
        280 "CONDBR19" Call Place In(Relative19);
        282 "JUMP26" Call Place In(Branch26);
        283 "CALL26" Call Place In(Branch26);
        284 "LDST16_ABS_LO12_NC" Direct Zero In(InPage(1));
        285 "LDST32_ABS_LO12_NC" Direct Zero In(InPage(2));
        286 "LDST64_ABS_LO12_NC" Direct Zero In(InPage(3));
        287 "MOVW_PREL_G0" Direct Place In(MoveSigned(0));
        288 "MOVW_PREL_G0_NC" Direct Place In(Move(0));
        289 "MOVW_PREL_G1" Direct Place In(MoveSigned(16));
        290 "MOVW_PREL_G1_NC" Direct Place In(Move(16));
        291 "MOVW_PREL_G2" Direct Place In(MoveSigned(32));
        292 "MOVW_PREL_G2_NC" Direct Place In(Move(32));
        293 "MOVW_PREL_G3" Direct Place In(MoveSigned(48));
        299 "LDST128_ABS_LO12_NC" Direct Zero In(InPage(4));
        307 "GOTREL64" Direct Got Word(8);
        308 "GOTREL32" Direct Got Word(4);
        309 "GOT_LD_PREL19" Got Place In(Relative19);
        310 "LD64_GOTOFF_LO15" Got Got In(Offset12(3));
        311 "ADR_GOT_PAGE" Got PlacePage In(Page);
        312 "LD64_GOT_LO12_NC" Got Zero In(InPage(3));
        313 "LD64_GOTPAGE_LO15" Got GotPage In(Offset12(3));
        314 "PLT32" Call Place Word(4);
        315 "GOTPCREL32" Got Place Word(4);
        512 "TLSGD_ADR_PREL21" TlsGeneralDynamic Place In(Adr);
        513 "TLSGD_ADR_PAGE21" TlsGeneralDynamic PlacePage In(Page);
        514 "TLSGD_ADD_LO12_NC" TlsGeneralDynamic Zero In(InPage(0));
        517 "TLSLD_ADR_PREL21" TlsLocalDynamic Place In(Adr);
        518 "TLSLD_ADR_PAGE21" TlsLocalDynamic PlacePage In(Page);
        519 "TLSLD_ADD_LO12_NC" TlsLocalDynamic Zero In(InPage(0));
        523 "TLSLD_MOVW_DTPREL_G2" TlsDtpOffset Zero In(MoveSigned(32));
        524 "TLSLD_MOVW_DTPREL_G1" TlsDtpOffset Zero In(MoveSigned(16));
        525 "TLSLD_MOVW_DTPREL_G1_NC" TlsDtpOffset Zero In(Move(16));
        526 "TLSLD_MOVW_DTPREL_G0" TlsDtpOffset Zero In(MoveSigned(0));
        527 "TLSLD_MOVW_DTPREL_G0_NC" TlsDtpOffset Zero In(Move(0));
        528 "TLSLD_ADD_DTPREL_HI12" TlsDtpOffset Zero In(High12);
        529 "TLSLD_ADD_DTPREL_LO12" TlsDtpOffset Zero In(Offset12(0));
        530 "TLSLD_ADD_DTPREL_LO12_NC" TlsDtpOffset Zero In(Low12(0));
        531 "TLSLD_LDST8_DTPREL_LO12" TlsDtpOffset Zero In(Offset12(0));
        532 "TLSLD_LDST8_DTPREL_LO12_NC" TlsDtpOffset Zero In(Low12(0));
        533 "TLSLD_LDST16_DTPREL_LO12" TlsDtpOffset Zero In(Offset12(1));
        534 "TLSLD_LDST16_DTPREL_LO12_NC" TlsDtpOffset Zero In(Low12(1));
        535 "TLSLD_LDST32_DTPREL_LO12" TlsDtpOffset Zero In(Offset12(2));
        536 "TLSLD_LDST32_DTPREL_LO12_NC" TlsDtpOffset Zero In(Low12(2));
        537 "TLSLD_LDST64_DTPREL_LO12" TlsDtpOffset Zero In(Offset12(3));
        538 "TLSLD_LDST64_DTPREL_LO12_NC" TlsDtpOffset Zero In(Low12(3));
        541 "TLSIE_ADR_GOTTPREL_PAGE21" TlsInitialExec PlacePage In(Page);
        542 "TLSIE_LD64_GOTTPREL_LO12_NC" TlsInitialExec Zero In(InPage(3));
        543 "TLSIE_LD_GOTTPREL_PREL19" TlsInitialExec Place In(Relative19);
        544 "TLSLE_MOVW_TPREL_G2" TlsLocalExec Zero In(MoveSigned(32));
        545 "TLSLE_MOVW_TPREL_G1" TlsLocalExec Zero In(MoveSigned(16));
        546 "TLSLE_MOVW_TPREL_G1_NC" TlsLocalExec Zero In(Move(16));
        547 "TLSLE_MOVW_TPREL_G0" TlsLocalExec Zero In(MoveSigned(0));
        548 "TLSLE_MOVW_TPREL_G0_NC" TlsLocalExec Zero In(Move(0));
        549 "TLSLE_ADD_TPREL_HI12" TlsLocalExec Zero In(High12);
        550 "TLSLE_ADD_TPREL_LO12" TlsLocalExec Zero In(Offset12(0));
        551 "TLSLE_ADD_TPREL_LO12_NC" TlsLocalExec Zero In(Low12(0));
        560 "TLSDESC_LD_PREL19" TlsDescriptor Place In(Relative19);
        561 "TLSDESC_ADR_PREL21" TlsDescriptor Place In(Adr);
        562 "TLSDESC_ADR_PAGE21" TlsDescriptor PlacePage In(Page);
        563 "TLSDESC_LD64_LO12" TlsDescriptor Zero In(InPage(3));
        564 "TLSDESC_ADD_LO12" TlsDescriptor Zero In(InPage(0));
        569 "TLSDESC_CALL" TlsDescriptor Zero Label;
        572 "TLSLD_LDST128_DTPREL_LO12" TlsDtpOffset Zero In(Offset12(4));
        573 "TLSLD_LDST128_DTPREL_LO12_NC" TlsDtpOffset Zero In(Low12(4));
        1029 "TLS_DTPREL64" TlsDtpOffset Zero Word(8);
    }
};

impl Relocations for A64 {
    fn table(&self) -> &'static [RelocKind] {
        TABLE
    }

    fn field_size(&self, field: crate::Field) -> usize {
        match field {
            crate::Field::Word(size) => size.into(),
            crate::Field::None => 0,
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
        match (field, first_word(bytes)) {
            (crate::Field::Word(_), _) => write_word(bytes, value),
            (crate::Field::A64(field), Some(word)) => {
                write_word(bytes, field.insert(word, value)?.into())
            }
            _ => Ok(()),
        }
    }

    fn raw_field(&self, instruction: &[u8]) -> Option<(u8, Fixup, i8)> {
        let field =
            Field::relative_in(first_word(instruction)?).filter(|&field| field != Field::Page)?;
        Some((0, field.fixup(Base::Place), 0))
    }
}
