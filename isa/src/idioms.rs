//! The sequences that compilers emit and that the lifter must recognise or rewrite.

use crate::{Fixup, Op, Reg};

/// One half of a load-linked, store-conditional pair. The store fails if too much runs between the
/// two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusive {
    Load,
    Store,
}

pub trait Idioms: Sync {
    /// The load of a jump-table entry, with [`Field::TableWidth`](crate::Field::TableWidth).
    fn scaled_load(&self, _load: &Op) -> Option<Op> {
        None
    }

    /// Sets `dst` to the case that `entry` of a scaled table names. If the result has a fixup,
    /// `base` holds the table's address and the operand is the distance from there to the base. If
    /// not, `base` holds the base.
    fn scaled_sum(&self, _dst: Reg, _base: Reg, _entry: Reg) -> Option<Op> {
        None
    }

    /// Whether `op` writes the return address without changing where it leads, and does nothing
    /// else to a value.
    fn keeps_return_address(&self, _op: &Op) -> bool {
        false
    }

    /// Whether a function may pop its own arguments, unknown to anyone but its callers.
    fn callees_may_pop(&self) -> bool {
        false
    }

    /// Such an instruction is [pinned](crate::Mobility::Pinned).
    fn exclusive(&self, _op: &Op) -> Option<Exclusive> {
        None
    }

    /// The destination and the source, if `op` copies an address and sets its
    /// [tag](crate::InstSet::address_tag).
    fn tags_address(&self, _op: &Op) -> Option<(Reg, Reg)> {
        None
    }

    /// The least alignment that a compiler pads a label to for speed.
    fn least_label_alignment(&self) -> u32 {
        8
    }

    /// For a linked instruction at `address` that forms the page of an address, as `adrp` does: its
    /// register and that page. [`Isa::decode`](crate::Isa::decode) takes such an instruction only
    /// with its relocation.
    fn page_address(&self, _code: &[u8], _address: u64) -> Option<(Reg, u64)> {
        None
    }

    /// Whether a relocation in code that cannot be decoded may be a distance from any instruction
    /// nearby.
    fn may_count_from_anchor(&self, _fixup: Fixup) -> bool {
        false
    }

    /// For a relocation in code that cannot be decoded: if the bytes `before` it look like the
    /// start of an instruction, the likeliest [`addend_bias`](crate::Decoded::addend_bias).
    fn likely_bias(&self, _before: &[u8], _fixup: Fixup) -> Option<i8> {
        None
    }
}
