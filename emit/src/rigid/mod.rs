//! The layout around the image of a library that was linked before.
//!
//! The image's segments keep their distances in memory, and each must start in the file at its address modulo the
//! page size. The new tables and code are dealt into the gaps that this leaves in the file. In memory they keep the
//! order of a link.

mod order;
mod place;

use sotrim_cfg::{Ref, SectionId, SymbolId};

use crate::{Segment, Span};

/// What stays of a linked library. Addresses are the input's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rigid {
    pub code: RigidCode,
    /// Each of these has one object, which starts at the address.
    pub sections: Vec<(SectionId, u64)>,
    /// Sorted, no two share a page, and at most one is executable. Their offsets do not count.
    pub loads: Vec<Segment>,
    /// The other program headers that describe the image.
    pub segments: Vec<Segment>,
    /// Where the dynamic section was.
    pub dynamic: Span,
    /// Room for the GOT slots that the writer makes.
    pub free_slots: Span,
    /// Aligned words that the loader fills with an address, and which so can serve as GOT slots.
    pub slots: Vec<(Ref, u64)>,
    /// Written as they are, in this order.
    pub relocations: Vec<KeptRelocation>,
    /// The same for the table that a PLT indexes.
    pub call_relocations: Vec<KeptRelocation>,
    pub tags: Vec<(u64, TagValue)>,
    pub property_note: Vec<u8>,
    /// Nothing shows that it is for another system than Android.
    pub may_be_in_apk: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RigidCode {
    /// The image holds all code and its unwind tables, and keeps its very addresses.
    #[default]
    Kept,
    /// Every reference into the image is known, so it may slide by multiples of `step`, which divides the page size.
    Rebuilt { step: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeptRelocation {
    pub address: u64,
    pub number: u32,
    pub symbol: Option<SymbolId>,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagValue {
    Number(u64),
    Address(u64),
}
