//! The layout around the image of a library that was linked before.
//!
//! The image's segments keep their distances in memory, and each must start in the file at its address modulo the
//! page size. The new tables and code may have any address, so they are dealt into the gaps that this leaves.

use sotrim_cfg::{Ref, SectionId, SymbolId};

use crate::elf::*;
use crate::sections::{Region, Role, Sections};
use crate::segments::{LARGEST_FILE, Mapping, Segment};
use crate::{CodeSegment, Error, Span};

/// What stays of a linked library. Addresses are the input's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rigid {
    pub code: RigidCode,
    /// Each of these has one object, which starts at the address.
    pub sections: Vec<(SectionId, u64)>,
    /// Sorted, and no two share a page. Their offsets do not count.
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

/// Tables that stay together. Exception tables must be near the frames that name them.
const GROUPS: [&[Role]; 8] = [
    &[Role::Dynsym],
    &[Role::VersionNeeds, Role::VersionDefinitions, Role::Versym],
    &[Role::Dynstr],
    &[Role::GnuHash, Role::SysvHash],
    &[Role::PackedRelatives, Role::Relocations, Role::LazyRelocations],
    &[Role::EhFrameHeader],
    &[Role::EhFrame, Role::ExceptionTables, Role::ReadOnly],
    &[Role::JumpTables],
];
const GROUP_ALIGN: u64 = 8;
/// A second segment of tables is made only to save this many bytes.
const ANNEX_PRICE: u64 = 256;

/// One order of the file. A position is the number of the image's segments that come before.
#[derive(Clone, Copy)]
struct Order {
    /// A bit for each of [`GROUPS`] that goes in a segment of its own, the annex, rather than the first.
    annexed: u32,
    annex_position: usize,
    code_position: usize,
    /// The image's segment that comes first. The others follow, round and round.
    rotation: usize,
}

enum Part {
    Annex,
    Code,
    Image(usize),
}

struct Puzzle<'a> {
    loads: &'a [Segment],
    page: u64,
    /// What the image may slide by.
    step: Option<u64>,
    /// The end of the headers and notes.
    start: u64,
    groups: [u64; GROUPS.len()],
    code_size: u64,
    code_align: u64,
    code_in_front: bool,
}

impl Puzzle<'_> {
    fn tables(&self, wanted: u32) -> u64 {
        self.groups.iter().enumerate().filter(|(index, _)| wanted >> index & 1 == 1).map(|(_, size)| size).sum()
    }

    fn front_end(&self, order: Order) -> u64 {
        let end = self.start + self.tables(!order.annexed);
        if self.code_in_front { end.next_multiple_of(self.code_align) + self.code_size } else { end }
    }

    /// Whether the first segment reaches into the image's first page.
    fn meets_image(&self, front_end: u64, slide: u64) -> bool {
        self.loads.first().is_some_and(|first| front_end > (first.address + slide) / self.page * self.page)
    }

    fn must_join(&self, front_end: u64) -> bool {
        self.step.is_none() && self.meets_image(front_end, 0)
    }

    /// Gives each part its offset, and returns the end of the last and the slide within a page.
    /// `None` if the order cannot be mapped.
    fn walk(&self, order: Order, mut place: impl FnMut(Part, u64)) -> Option<(u64, u64)> {
        let (mut offset, annex) = (self.front_end(order), self.tables(order.annexed));
        let has_code = !self.code_in_front && self.code_size > 0;
        let mut slide = None;
        if self.must_join(offset) {
            // They share a page, and so have to be one segment.
            let first = &self.loads[0];
            let is_next = order.rotation == 0 && (annex == 0 || order.annex_position > 0);
            (is_next && offset <= first.address && first.flags & PF_W == 0).then_some(())?;
        }
        for position in 0..=self.loads.len() {
            if annex > 0 && position == order.annex_position {
                offset = offset.next_multiple_of(GROUP_ALIGN);
                place(Part::Annex, offset);
                offset += annex;
            }
            if has_code && position == order.code_position {
                offset = offset.next_multiple_of(self.code_align);
                place(Part::Code, offset);
                offset += self.code_size;
            }
            if position < self.loads.len() {
                let index = (position + order.rotation) % self.loads.len();
                let load = &self.loads[index];
                let nearest = offset + load.address.wrapping_sub(offset) % self.step.unwrap_or(self.page);
                let address = load.address + *slide.get_or_insert(nearest.wrapping_sub(load.address) % self.page);
                if load.file_size == 0 {
                    place(Part::Image(index), address % self.page);
                } else {
                    offset += address.wrapping_sub(offset) % self.page;
                    place(Part::Image(index), offset);
                    offset += load.file_size;
                }
            }
        }
        Some((offset, slide.unwrap_or(0)))
    }

    fn best(&self) -> Option<Order> {
        let count = self.loads.len();
        let mut positions = vec![0, count.min(1), count.saturating_sub(1), count];
        positions.sort_unstable();
        positions.dedup();
        let writable = self.loads.iter().position(|load| load.flags & PF_W != 0).filter(|&index| index > 0);
        let present: u32 = (0..GROUPS.len()).filter(|&index| self.groups[index] > 0).map(|index| 1 << index).sum();
        let mut best: Option<(u64, Order)> = None;
        for rotation in [0].into_iter().chain(writable) {
            for annexed in (0..=present).filter(|annexed| annexed & !present == 0) {
                for (&annex_position, &code_position) in
                    positions.iter().flat_map(|a| positions.iter().map(move |b| (a, b)))
                {
                    let order = Order { annexed, annex_position, code_position, rotation };
                    let Some((end, _)) = self.walk(order, |_, _| {}) else { continue };
                    let price = end + if annexed == 0 { 0 } else { ANNEX_PRICE };
                    if best.is_none_or(|(lowest, _)| price < lowest) {
                        best = Some((price, order));
                    }
                }
            }
        }
        best.map(|(_, order)| order)
    }
}

/// Places `roles` one after the other, and returns their end. `shift` leads from an offset to its address.
fn lay_out(sections: &mut Sections, roles: &[Role], mut offset: u64, shift: u64) -> u64 {
    for &role in roles {
        let section = &mut sections[role];
        if section.size > 0 {
            offset = offset.next_multiple_of(section.align);
        }
        (section.offset, section.address) = (offset, offset.wrapping_add(shift));
        offset += section.size;
    }
    offset
}

fn lay_out_groups(sections: &mut Sections, wanted: u32, offset: u64, shift: u64) -> u64 {
    let groups = GROUPS.iter().enumerate().filter(|(index, _)| wanted >> index & 1 == 1);
    groups.fold(offset, |offset, (_, roles)| lay_out(sections, roles, offset, shift).next_multiple_of(GROUP_ALIGN))
}

impl Mapping<'_> {
    /// As [`Mapping::assign`], and also makes the program headers of the image.
    pub fn assign_around(&self, rigid: &Rigid, sections: &mut Sections) -> Result<u64, Error> {
        let (mut loads, mut others) = (rigid.loads.clone(), rigid.segments.clone());
        let dynamic = self.place_dynamic(rigid, sections[Role::Dynamic].size, &mut loads, &mut others)?;

        let roles = |wanted: &dyn Fn(Region, u32) -> bool| -> Vec<Role> {
            sections.list.iter().filter(|it| wanted(it.region, it.kind)).map(|section| section.role).collect()
        };
        let notes = roles(&|region, kind| (region, kind) == (Region::ReadOnly, SHT_NOTE));
        let (code, unloaded) =
            (roles(&|region, _| region == Region::Code), roles(&|region, _| region == Region::Unloaded));
        let step = match rigid.code {
            RigidCode::Kept => None,
            RigidCode::Rebuilt { step } => Some(step),
        };
        // The first segment, the annex, and the code.
        let count = 2 + usize::from(step.is_some()) + loads.len() + others.len() + self.table_segments(sections).len();
        let headers = self.class.file_header_size() + count as u64 * self.class.program_header_size();
        let puzzle = Puzzle {
            loads: &loads,
            page: self.page,
            step,
            start: lay_out(sections, &notes, headers, 0).next_multiple_of(GROUP_ALIGN),
            groups: std::array::from_fn(|index| lay_out_groups(sections, 1 << index, 0, 0)),
            code_size: lay_out(sections, &code, 0, 0),
            code_align: code.iter().map(|&role| sections[role].align).fold(1, u64::max),
            code_in_front: self.options.code_segment == CodeSegment::Shared && step.is_some(),
        };
        let order = puzzle.best().ok_or(Error::TooLarge("no room for its headers below its first section"))?;
        let front_end = puzzle.front_end(order);
        let mut mapped = loads.clone();
        let (mut annex, mut code_offset) = (None, None);
        let end = puzzle.walk(order, |part, offset| match part {
            Part::Annex => annex = Some(offset),
            Part::Code => code_offset = Some(offset),
            Part::Image(index) => mapped[index].offset = offset,
        });
        let (end, mut slide) = end.expect("the order was chosen from those that can be mapped");
        while step.is_some() && puzzle.meets_image(front_end, slide) {
            slide += self.page;
        }
        mapped.iter_mut().for_each(|load| load.address += slide);
        self.place_image(rigid, sections, &mapped, slide, dynamic)?;
        for other in others.iter_mut().filter(|other| other.kind != PT_GNU_STACK) {
            other.address += slide;
            other.offset = offset_of(&mapped, other.address);
        }

        let tables_end = lay_out_groups(sections, !order.annexed, puzzle.start, 0);
        if puzzle.code_in_front {
            lay_out(sections, &code, tables_end.next_multiple_of(puzzle.code_align), 0);
        }
        let flags = if puzzle.code_in_front { PF_R | PF_X } else { PF_R };
        match mapped.first_mut().filter(|_| puzzle.must_join(front_end)) {
            Some(first) => {
                (first.file_size, first.memory_size) = (first.address + first.file_size, first.end());
                (first.address, first.offset) = (0, 0);
            }
            None => _ = self.add_load(&mut mapped, flags, 0, front_end),
        }
        if let Some(offset) = code_offset {
            let shift = self.add_load(&mut mapped, PF_R | PF_X, offset, puzzle.code_size);
            lay_out(sections, &code, offset, shift);
        }
        if let Some(offset) = annex {
            let shift = self.add_load(&mut mapped, PF_R, offset, puzzle.tables(order.annexed));
            lay_out_groups(sections, order.annexed, offset, shift);
        }
        mapped.append(&mut others);
        sections.image = Some((slide, mapped));

        let end = lay_out(sections, &unloaded, end, 0);
        unloaded.iter().for_each(|&role| sections[role].address = 0);
        if end < LARGEST_FILE { Ok(end) } else { Err(Error::TooLarge("more than 2 GiB in its file")) }
    }

    /// The dynamic section stays where it was if it fits. If not, the first writable segment grows downwards for it.
    fn place_dynamic(
        &self,
        rigid: &Rigid,
        size: u64,
        loads: &mut [Segment],
        others: &mut [Segment],
    ) -> Result<u64, Error> {
        const NO_ROOM: Error = Error::TooLarge("no room for its dynamic section");
        if size <= rigid.dynamic.size {
            return Ok(rigid.dynamic.address);
        }
        let index = loads.iter().position(|load| load.flags & PF_W != 0).ok_or(NO_ROOM)?;
        let floor = loads[..index].last().map_or(0, |before| before.end().next_multiple_of(self.page));
        let start = loads[index].address;
        let address = start.checked_sub(size).map(|address| address - address % self.class.word);
        let address = address.filter(|&address| address >= floor).ok_or(NO_ROOM)?;
        let relro = others.iter_mut().find(|other| other.kind == PT_GNU_RELRO);
        if relro.as_ref().is_some_and(|relro| relro.address != start) {
            return Err(NO_ROOM);
        }
        for segment in relro.into_iter().chain([&mut loads[index]]) {
            segment.address = address;
            segment.file_size += start - address;
            segment.memory_size += start - address;
        }
        Ok(address)
    }

    fn place_image(
        &self,
        rigid: &Rigid,
        sections: &mut Sections,
        loads: &[Segment],
        slide: u64,
        dynamic: u64,
    ) -> Result<(), Error> {
        let mut places: Vec<_> = rigid.sections.iter().map(|&(id, address)| (Role::Named(id), address)).collect();
        places.push((Role::Dynamic, dynamic));
        let mut free = rigid.free_slots.address;
        for role in [Role::LazyGot, Role::Got, Role::ZeroedGot] {
            places.push((role, free));
            free += sections[role].size;
        }
        if free > rigid.free_slots.end() {
            return Err(Error::TooLarge("no room for its GOT"));
        }
        let tls = rigid.segments.iter().find(|segment| segment.kind == PT_TLS).map_or(0, |tls| tls.address);
        places.extend([(Role::TlsInitialised, tls), (Role::TlsZeroed, tls)]);
        for (role, address) in places {
            let section = &mut sections[role];
            section.address = address + slide;
            section.offset = if section.size == 0 { 0 } else { offset_of(loads, section.address) };
        }
        Ok(())
    }

    /// Maps part of the file at the lowest address that is free, and returns what leads from an offset to its address.
    fn add_load(&self, loads: &mut Vec<Segment>, flags: u32, offset: u64, size: u64) -> u64 {
        let (mut address, mut index) = (offset % self.page, 0);
        while let Some(next) = loads.get(index).filter(|next| address + size > next.address - next.address % self.page)
        {
            address = next.end().next_multiple_of(self.page) + offset % self.page;
            index += 1;
        }
        let align = self.page;
        loads.insert(
            index,
            Segment { kind: PT_LOAD, flags, offset, address, file_size: size, memory_size: size, align },
        );
        address.wrapping_sub(offset)
    }
}

fn offset_of(loads: &[Segment], address: u64) -> u64 {
    let load = loads.iter().rfind(|load| load.address <= address);
    load.map_or(0, |load| load.offset + (address - load.address).min(load.file_size))
}
