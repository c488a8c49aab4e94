//! Jump-table dispatch, signed return addresses and exclusive accesses.

use super::reloc::page_formed_by;
use super::shape::RD;
use super::{A64, first_word, reg_or_zero, word_of};
use crate::{Base, Code, Exclusive, Field, Fixup, Idioms, Isa, Op, Reg};

impl Idioms for A64 {
    fn scaled_load(&self, load: &Op) -> Option<Op> {
        self.restore(
            load.code,
            Some(Fixup {
                field: Field::TableWidth,
                base: Base::Zero,
            }),
        )
        .ok()
    }

    fn scaled_sum(&self, dst: Reg, base: Reg, entry: Reg) -> Option<Op> {
        const ADD_LSL_2: u32 = 0x8b00_0800;
        let [dst, base, entry] = [dst, base, entry].map(|reg| reg.index() as u32);
        self.restore(
            Code::new(&(ADD_LSL_2 | entry << 16 | base << 5 | dst).to_le_bytes()),
            None,
        )
        .ok()
    }

    /// Adding, checking or stripping its signature.
    fn keeps_return_address(&self, op: &Op) -> bool {
        const XPACLRI: u32 = 0xd503_20ff;
        // The eight hints from `paciaz` to `autibsp`.
        word_of(op) & !0xe0 == 0xd503_231f || word_of(op) == XPACLRI
    }

    fn exclusive(&self, op: &Op) -> Option<Exclusive> {
        let word = word_of(op);
        let is_compare_and_swap = word & 0x8020_0000 == 0x0020_0000;
        let half = if word & 1 << 22 == 0 {
            Exclusive::Store
        } else {
            Exclusive::Load
        };
        (word & 0x3f80_0000 == 0x0800_0000 && !is_compare_and_swap).then_some(half)
    }

    fn page_address(&self, code: &[u8], address: u64) -> Option<(Reg, u64)> {
        let word = first_word(code)?;
        Some((reg_or_zero(word, RD)?, page_formed_by(word, address)?))
    }

    fn likely_bias(&self, _before: &[u8], fixup: Fixup) -> Option<i8> {
        (!matches!(fixup.field, Field::Word(_))).then_some(0)
    }
}
