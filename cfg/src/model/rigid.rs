//! What must stay as it is in a library that was linked before.
//!
//! A linked file has no relocations that show where one variable ends and the next begins. So its
//! data is not cut into objects: it stays as one *rigid image*, whose sections keep their distances
//! from each other. Only the image as a whole may slide. All addresses here are those of the input.

use crate::{Ref, SectionId, SymbolId};

/// The one program header that has no address.
const PT_GNU_STACK: u32 = 0x6474_e551;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rigid {
    pub code: RigidCode,
    /// The address that the file header must keep, since kept code may refer to it.
    pub base: u64,
    /// Each of these sections has one object, which starts at the address.
    pub sections: Vec<(SectionId, u64)>,
    /// The `PT_LOAD` segments: sorted, no two share a page, and at most one is executable. Their
    /// offsets do not count.
    pub loads: Vec<Segment>,
    /// The other program headers that describe the image.
    pub segments: Vec<Segment>,
    /// Where the dynamic section was.
    pub dynamic: Span,
    /// Room for the GOT slots that the writer makes.
    pub free_slots: Span,
    /// The address that code counts from as the GOT's, if it has distances from that as plain
    /// numbers.
    pub got: Option<u64>,
    /// Aligned words that the loader fills with an address, and which so can serve as GOT slots.
    /// They keep nothing alive and do not follow a target that moves: a slot whose target is gone
    /// is just never used.
    pub slots: Vec<(Ref, u64)>,
    /// Dynamic relocations that are written as they are, in this order.
    pub relocations: Vec<KeptRelocation>,
    /// The same for `DT_JMPREL`, the table that a PLT indexes.
    pub call_relocations: Vec<KeptRelocation>,
    /// The entries of a kept PLT that are the addresses of their imports, in every module.
    pub canonical_entries: Vec<(SymbolId, u64)>,
    /// The dynamic tags that pass to the output.
    pub tags: Vec<(u64, TagValue)>,
    /// The bytes of `.note.gnu.property`.
    pub property_note: Vec<u8>,
    /// Nothing shows that the library is for another system than Android.
    pub may_be_in_apk: bool,
}

impl Rigid {
    /// The name of the sections for pinned code that the program cannot know by name.
    pub const PINNED: &str = ".text.pinned";

    /// Moves an image whose code is [rebuilt](RigidCode::Rebuilt) as far down as it can go.
    pub fn lower(&mut self) {
        if let (RigidCode::Rebuilt { step }, Some(first)) = (self.code, self.loads.first()) {
            let distance = first.address - first.address % step;
            // An empty span may have no address.
            self.relocate(|address| address.saturating_sub(distance));
        }
    }

    /// Moves an image whose code is [rebuilt](RigidCode::Rebuilt) upwards, as if the input had had
    /// it there.
    pub fn raise(&mut self, distance: u64) {
        self.relocate(|address| address + distance);
    }

    fn relocate(&mut self, moved: impl Fn(u64) -> u64) {
        let segments = self.loads.iter_mut().chain(&mut self.segments);
        let segments = segments.filter(|segment| segment.kind != PT_GNU_STACK);
        let relocations = self
            .relocations
            .iter_mut()
            .chain(&mut self.call_relocations);
        let tags = self.tags.iter_mut().filter_map(|(_, value)| match value {
            TagValue::Address(address) => Some(address),
            TagValue::Number(_) => None,
        });
        let addresses = tags
            .chain([&mut self.dynamic.address, &mut self.free_slots.address])
            .chain(&mut self.got)
            .chain(self.sections.iter_mut().map(|(_, address)| address))
            .chain(self.slots.iter_mut().map(|(_, address)| address))
            .chain(segments.map(|segment| &mut segment.address))
            .chain(relocations.map(|relocation| &mut relocation.address));
        for address in addresses {
            *address = moved(*address);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RigidCode {
    /// The image holds all code and its unwind tables, and keeps its very addresses.
    #[default]
    Kept,
    /// Every reference into the image is known, so it may slide by multiples of `step`, which
    /// divides the page size.
    Rebuilt { step: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeptRelocation {
    pub address: u64,
    /// The relocation's type.
    pub number: u32,
    pub symbol: Option<SymbolId>,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagValue {
    Number(u64),
    /// It slides with the image.
    Address(u64),
}

/// A program header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub kind: u32,
    pub flags: u32,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl Segment {
    pub fn end(&self) -> u64 {
        self.address + self.memory_size
    }
}

/// A range of addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub address: u64,
    pub size: u64,
}

impl Span {
    pub fn end(self) -> u64 {
        self.address + self.size
    }
}
