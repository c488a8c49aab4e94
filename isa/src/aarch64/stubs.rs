//! The PLT, and the errata of the Cortex-A53.

use super::hardening::meets_erratum_835769;
use super::{A64, Field, first_word};
use crate::bits::{bits, signed_bits};
use crate::stubs::{Erratum, ErratumNumber, Plt, PltFrame, PltRequest, Stubs};
use crate::{Base, FieldError, Fixup};

const ADR: u32 = 0x1000_0000;
const ADRP: u32 = 0x9000_0000;
const B: u32 = 0x1400_0000;
const BTI_C: u32 = 0xd503_245f;
const X16: u32 = 16;
const ADD_X16_X16: u32 = 0x9100_0210;
const LDR_X17_LITERAL: u32 = 0x5800_0011;
const LDR_X17_AT_X16: u32 = 0xf940_0211;
const BR_X17: u32 = 0xd61f_0220;
const PUSH_X16_X30: u32 = 0xa9bf_7bf0;

struct PltAssembler<'a> {
    plt: Plt,
    request: &'a PltRequest<'a>,
}

impl PltAssembler<'_> {
    fn put(&mut self, word: u32) {
        self.plt.bytes.extend(word.to_le_bytes());
    }

    fn refer(
        &mut self,
        word: u32,
        field: Field,
        base: Base,
        target: u64,
    ) -> Result<(), FieldError> {
        let place = self.request.address + u64::from(self.plt.offset());
        self.put(field.insert(word, base.apply(target as i64, place, 0))?);
        Ok(())
    }

    fn point_x16_at(&mut self, slot: u64) -> Result<(), FieldError> {
        if !self.request.far {
            return self.refer(ADR | X16, Field::Adr, Base::Place, slot);
        }
        self.refer(ADRP | X16, Field::Page, Base::PlacePage, slot)?;
        self.refer(ADD_X16_X16, Field::InPage(0), Base::Zero, slot)
    }

    fn jump_through_x16(&mut self) {
        self.put(LDR_X17_AT_X16);
        self.put(BR_X17);
    }

    fn jump_through(&mut self, slot: u64) -> Result<(), FieldError> {
        if self.request.far {
            self.refer(ADRP | X16, Field::Page, Base::PlacePage, slot)?;
            self.refer(LDR_X17_AT_X16, Field::InPage(3), Base::Zero, slot)?;
        } else {
            self.refer(LDR_X17_LITERAL, Field::Relative19, Base::Place, slot)?;
        }
        self.put(BR_X17);
        Ok(())
    }
}

impl Stubs for A64 {
    fn plt_alignment(&self, _guarded: bool) -> u8 {
        4
    }

    /// The resolver finds a lazy slot by its address in x16, so a lazy entry only sets that and
    /// shares the rest.
    fn plt(&self, request: &PltRequest) -> Result<Plt, FieldError> {
        let mut code = PltAssembler {
            plt: Plt::default(),
            request,
        };
        code.plt.set_frame(PltFrame::Pushed(0));
        let mut shared = request.address;
        if request.entries.iter().any(|entry| entry.lazy) {
            if request.guarded {
                code.put(BTI_C);
            }
            code.put(PUSH_X16_X30);
            code.plt.set_frame(PltFrame::Pushed(16));
            code.point_x16_at(request.lazy_got + 16)?;
            code.jump_through_x16();
            code.plt.set_frame(PltFrame::Pushed(0));
            shared += u64::from(code.plt.offset());
            code.jump_through_x16();
        }
        for entry in request.entries {
            code.plt.stubs.push(code.plt.offset());
            if request.guarded && entry.address_taken {
                code.put(BTI_C);
            }
            if entry.lazy {
                code.plt.unbound.push(0);
                code.point_x16_at(entry.slot)?;
                code.refer(B, Field::Branch26, Base::Place, shared)?;
            } else {
                code.jump_through(entry.slot)?;
            }
        }
        Ok(code.plt)
    }

    fn is_branch(&self, fixup: Fixup, code: &[u8], offset: usize) -> bool {
        matches!(
            fixup.field,
            crate::Field::A64(Field::Branch26 | Field::Branch14 | Field::Relative19)
        ) && code
            .get(offset..)
            .and_then(first_word)
            .is_some_and(is_branch)
    }

    fn is_absolute(&self, fixup: Fixup) -> bool {
        fixup.base == Base::Zero
            && !matches!(
                fixup.field,
                crate::Field::A64(Field::InPage(_)) | crate::Field::None | crate::Field::TableWidth
            )
    }

    fn erratum(&self, number: ErratumNumber) -> Option<&'static dyn Erratum> {
        Some(match number {
            ErratumNumber::A53_835769 => &Erratum835769,
            ErratumNumber::A53_843419 => &Erratum843419,
        })
    }
}

fn is_branch(word: u32) -> bool {
    word & 0x7c00_0000 == B
        || word & 0x7c00_0000 == 0x3400_0000
        || word & 0xfe00_0000 == 0x5400_0000
        || word & 0xfe00_0000 == 0xd600_0000
}

/// An `adrp` in the last two words of a page, then an access to memory, then within two
/// instructions an access through the page, may use a wrong address.
struct Erratum843419;

fn page_of(adrp: u32, address: u64) -> i64 {
    (address as i64 & !0xfff)
        + (((signed_bits(adrp, 5, 19) << 2) | i64::from(bits(adrp, 29, 2))) << 12)
}

fn put(code: &mut [u8], word: u32) {
    code[..4].copy_from_slice(&word.to_le_bytes());
}

impl Erratum for Erratum843419 {
    fn find(&self, code: &[u8], address: u64) -> Vec<usize> {
        let starts_sequence = |&offset: &usize| {
            let word = |index: usize| code.get(offset + 4 * index..).and_then(first_word);
            let Some(adrp) = word(0).filter(|word| word & 0x9f00_0000 == ADRP) else {
                return false;
            };
            let uses_page = |word: u32| {
                word & 0x3b00_0000 == 0x3900_0000 && bits(word, 5, 5) == bits(adrp, 0, 5)
            };
            word(1).is_some_and(|word| word & 0x0a00_0000 == 0x0800_0000)
                && word(2).is_some_and(|third| {
                    uses_page(third) || (!is_branch(third) && word(3).is_some_and(uses_page))
                })
        };
        let pages = ((address & !0xfff)..address + code.len() as u64).step_by(0x1000);
        let places = pages.flat_map(|page| [page + 0xff8, page + 0xffc]);
        places
            .filter_map(|place| Some(place.checked_sub(address)? as usize))
            .filter(starts_sequence)
            .collect()
    }

    fn replace(&self, code: &mut [u8], address: u64) -> bool {
        let Some(adrp) = first_word(code) else {
            return false;
        };
        let distance = page_of(adrp, address) - address as i64;
        let Ok(adr) = Field::Adr.insert(ADR | bits(adrp, 0, 5), distance) else {
            return false;
        };
        put(code, adr);
        true
    }

    fn divert(
        &self,
        code: &mut [u8],
        address: u64,
        veneer: &mut [u8],
        veneer_address: u64,
    ) -> Result<(), FieldError> {
        let adrp = first_word(code).ok_or(FieldError::OutOfRange)?;
        put(
            veneer,
            Field::Page.insert(
                adrp,
                Base::PlacePage.apply(page_of(adrp, address), veneer_address, 0),
            )?,
        );
        link_with_veneer(code, veneer, veneer_address as i64 - address as i64)
    }
}

/// A multiply-accumulate right after an access to memory may give a wrong result. The fix moves it
/// to a veneer, so that a jump comes between the two.
struct Erratum835769;

impl Erratum for Erratum835769 {
    fn find(&self, code: &[u8], _address: u64) -> Vec<usize> {
        let (words, _) = code.as_chunks::<4>();
        let meet = |pair: &[[u8; 4]]| {
            meets_erratum_835769(u32::from_le_bytes(pair[0]), u32::from_le_bytes(pair[1]))
        };
        words
            .windows(2)
            .zip(1..)
            .filter(|(pair, _)| meet(pair))
            .map(|(_, second)| 4 * second)
            .collect()
    }

    fn replace(&self, _code: &mut [u8], _address: u64) -> bool {
        false
    }

    fn divert(
        &self,
        code: &mut [u8],
        address: u64,
        veneer: &mut [u8],
        veneer_address: u64,
    ) -> Result<(), FieldError> {
        put(veneer, first_word(code).ok_or(FieldError::OutOfRange)?);
        link_with_veneer(code, veneer, veneer_address as i64 - address as i64)
    }
}

fn link_with_veneer(code: &mut [u8], veneer: &mut [u8], distance: i64) -> Result<(), FieldError> {
    put(&mut veneer[4..], Field::Branch26.insert(B, -distance)?);
    put(code, Field::Branch26.insert(B, distance)?);
    Ok(())
}
