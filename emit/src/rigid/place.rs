//! Gives the sections around an image their offsets and addresses, and makes the program headers.

use sotrim_cfg::{Rigid, RigidCode, Segment};

use super::order::{FileOrder, FilePart, GROUP_ALIGN, GROUPS, Groups, MOVABLE, OrderSearch};
use crate::elf::*;
use crate::sections::{FileRegion, OutputSections, SectionRole};
use crate::segments::{LARGEST_FILE, Mapping};
use crate::{CodeSegment, Error, PreviousCode, readers};

/// Places `roles` one after the other, and returns their end. `shift` leads from an offset to its
/// address.
fn lay_out(
    sections: &mut OutputSections,
    roles: &[SectionRole],
    mut offset: u64,
    shift: u64,
) -> u64 {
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

fn lay_out_groups(
    sections: &mut OutputSections,
    wanted: Groups,
    mut offset: u64,
    shift: u64,
) -> u64 {
    for (index, roles) in GROUPS.iter().enumerate() {
        if wanted >> index & 1 == 1 {
            offset = lay_out(sections, roles, offset, shift).next_multiple_of(GROUP_ALIGN);
        }
    }
    offset
}

/// The most bytes that one of [`GROUPS`] takes, wherever it starts.
fn room_for_group(sections: &mut OutputSections, index: usize) -> u64 {
    let members = GROUPS[index]
        .iter()
        .map(|&role| &sections[role])
        .filter(|section| section.size > 0);
    let widest = members
        .map(|section| section.align)
        .fold(GROUP_ALIGN, u64::max);
    lay_out_groups(sections, 1 << index, 0, 0) + (widest - GROUP_ALIGN)
}

/// The image's segments, once the one with pinned code has grown to hold the new code too.
struct PinnedHost {
    loads: Vec<Segment>,
    /// What they had to slide by to make room below.
    slide: u64,
    /// The address of the new code. `None` if that needs no place in the image.
    code: Option<u64>,
}

impl PinnedHost {
    /// The new code has `size` bytes from `start` on.
    fn new(loads: &[Segment], step: u64, start: i64, size: u64) -> PinnedHost {
        let slide = start.min(0).unsigned_abs().next_multiple_of(step);
        let address = slide.wrapping_add_signed(start);
        let mut loads = loads.to_vec();
        for load in &mut loads {
            load.address += slide;
            if load.flags & PF_X != 0 {
                let (start, end) = (load.address.min(address), load.end().max(address + size));
                (load.address, load.file_size, load.memory_size) =
                    (start, end - start, end - start);
            }
        }
        PinnedHost {
            loads,
            slide,
            code: Some(address),
        }
    }
}

impl Mapping<'_> {
    /// As [`Mapping::assign`], and also makes the program headers of the image.
    pub fn assign_around(
        &self,
        rigid: &Rigid,
        sections: &mut OutputSections,
    ) -> Result<u64, Error> {
        let (mut loads, mut others) = (rigid.loads.clone(), rigid.segments.clone());
        let dynamic = self.place_dynamic(rigid, sections, &mut loads, &mut others)?;
        // Until the last step, addresses count from the file header.
        for load in &mut loads {
            load.address -= rigid.base;
        }
        for section in &mut sections.list {
            section.address = 0;
        }

        let roles = |wanted: &dyn Fn(FileRegion, u32) -> bool| -> Vec<SectionRole> {
            sections
                .list
                .iter()
                .filter(|it| wanted(it.region, it.kind))
                .map(|section| section.role)
                .collect()
        };
        let notes = roles(&|region, kind| (region, kind) == (FileRegion::ReadOnly, SHT_NOTE));
        let front = [vec![SectionRole::Interpreter], notes].concat();
        let (code, unloaded) = (
            roles(&|region, _| region == FileRegion::Code),
            roles(&|region, _| region == FileRegion::Unloaded),
        );
        let code_size = lay_out(sections, &code, 0, 0);
        let code_align = code
            .iter()
            .map(|&role| sections[role].align)
            .fold(1, u64::max);
        let step = match rigid.code {
            RigidCode::Kept => None,
            RigidCode::Rebuilt { step } => Some(step),
        };
        let host = match step.zip(sections.start_among_pinned) {
            Some((step, start)) => PinnedHost::new(&loads, step, start, code_size),
            None => PinnedHost {
                loads: loads.clone(),
                slide: 0,
                code: None,
            },
        };
        // The first segment, the annex, and the code.
        let count = 2
            + usize::from(step.is_some())
            + loads.len()
            + others.len()
            + self.leading_segments(sections, 0).len()
            + self.table_segments(sections).len();
        let headers =
            self.class.file_header_size() + count as u64 * self.class.program_header_size();
        let start = lay_out(sections, &front, headers, 0).next_multiple_of(GROUP_ALIGN);
        let groups = std::array::from_fn(|index| room_for_group(sections, index));
        let puzzle = OrderSearch {
            loads: &host.loads,
            page: self.page,
            step,
            start,
            patchelf_reach: readers::patchelf_reach(sections, self.class, count as u64),
            groups,
            code_size: if host.code.is_some() { 0 } else { code_size },
            code_align: if host.code.is_some() { 1 } else { code_align },
            distance: None,
            code_in_front: self.options.code_segment == CodeSegment::Shared,
            may_be_in_apk: rigid.may_be_in_apk,
        };
        let (price, order) = puzzle.best(|_| true).ok_or(Error::TooLarge(
            "no room for its headers below its first section",
        ))?;
        let distance = self.previous_distance(rigid, sections);
        let at_distance = distance.and_then(|it| self.order_at_distance(puzzle, it, price));
        sections.strays_from_previous =
            distance.is_some() && at_distance.is_none() && host.code.is_none();
        let (puzzle, order, slide) =
            at_distance.unwrap_or_else(|| (puzzle, order, self.map_code(&puzzle, order).1));
        let mut image = host.loads.clone();
        let (mut annex_offset, mut code_offset) = (None, None);
        let walked = puzzle.walk(order, |part, offset| match part {
            FilePart::Annex => annex_offset = Some(offset),
            FilePart::Code => code_offset = Some(offset),
            FilePart::Image(index) => image[index].offset = offset,
        });
        let end = walked
            .expect("the order was chosen from those that can be mapped")
            .end;

        // Unless the image holds code, all that is new lies below it.
        lay_out_groups(sections, MOVABLE & !order.annexed, puzzle.start, 0);
        let tables_end = lay_out_groups(
            sections,
            !MOVABLE & !order.annexed,
            puzzle.fixed_start(order),
            0,
        );
        let is_executable = puzzle.code_in_front && puzzle.code_size > 0;
        let mut mapped = vec![self.load(
            if is_executable { PF_R | PF_X } else { PF_R },
            0,
            0,
            puzzle.front_end(order),
        )];
        match code_offset {
            Some(offset) => {
                let load = self.load(PF_R | PF_X, mapped[0].end(), offset, code_size);
                lay_out(sections, &code, offset, load.address.wrapping_sub(offset));
                mapped.push(load);
            }
            None => _ = lay_out(sections, &code, puzzle.code_start(tables_end), 0),
        }
        let annex = |floor| {
            annex_offset.map(|offset| self.load(PF_R, floor, offset, puzzle.tables(order.annexed)))
        };
        for load in image.iter_mut() {
            load.address += slide;
        }
        if let Some(address) = host.code.map(|address| address + slide) {
            let offset = offset_of(&image, address);
            lay_out(sections, &code, offset, address.wrapping_sub(offset));
        }
        let least_first_end = puzzle.least_first_end(order, slide);
        let slide = slide + host.slide;
        self.place_image(rigid, sections, &image, slide, dynamic)?;
        for other in others.iter_mut().filter(|other| other.kind != PT_GNU_STACK) {
            other.address += slide;
            other.offset = offset_of(&image, other.address.saturating_sub(rigid.base));
        }

        for load in image.drain(..order.joined) {
            let first = &mut mapped[0];
            (first.file_size, first.memory_size) = (load.address + load.file_size, load.end());
            first.flags |= load.flags;
        }
        if mapped[0].end() < least_first_end {
            (mapped[0].file_size, mapped[0].memory_size) = (least_first_end, least_first_end);
        }
        mapped.append(&mut image);
        if let Some((index, load)) = self.first_gap(&mapped, annex) {
            lay_out_groups(
                sections,
                order.annexed,
                load.offset,
                load.address.wrapping_sub(load.offset),
            );
            mapped.insert(index, load);
        }
        for load in &mut mapped {
            load.address += rigid.base;
        }
        for section in &mut sections.list {
            section.address += rigid.base;
        }
        mapped.append(&mut others);
        sections.image = Some((slide, mapped));

        let end = lay_out(sections, &unloaded, end, 0);
        for &role in unloaded.iter() {
            sections[role].address = 0;
        }
        if end < LARGEST_FILE {
            Ok(end)
        } else {
            Err(Error::TooLarge("more than 2 GiB in its file"))
        }
    }

    /// The address of the new code, and what the image slides by to lie above all that is new.
    fn map_code(&self, puzzle: &OrderSearch, order: FileOrder) -> (u64, u64) {
        let (mut floor, mut annex_offset) = (puzzle.front_end(order), None);
        let mut code = floor.saturating_sub(puzzle.code_size);
        let walked = puzzle.walk(order, |part, offset| match part {
            FilePart::Annex => annex_offset = Some(offset),
            FilePart::Code => {
                let load = self.load(PF_R | PF_X, floor, offset, puzzle.code_size);
                (code, floor) = (load.address, load.end());
            }
            FilePart::Image(_) => {}
        });
        let mut slide = walked.expect("only such orders are priced").slide;
        if let Some(offset) = annex_offset.filter(|_| puzzle.code_load().is_none()) {
            floor = self
                .load(PF_R, floor, offset, puzzle.tables(order.annexed))
                .end();
        }
        while puzzle.step.is_some() && order.joined == 0 && puzzle.meets_image(floor, slide) {
            slide += self.page;
        }
        (code, slide)
    }

    /// The best order whose slide less the code's address is `distance`, with that slide. References
    /// from code to data then keep their bytes. `None` if that costs much more than `usual_price`.
    fn order_at_distance<'a>(
        &self,
        puzzle: OrderSearch<'a>,
        distance: i64,
        usual_price: u64,
    ) -> Option<(OrderSearch<'a>, FileOrder, u64)> {
        /// What that is worth, as a part of the size of the code.
        const SHARE: u64 = 40;
        /// A tight file that overflows needs a page more, and the caller decides whether it may.
        const SMALL_PAGE: u64 = 4096;
        const MOST_ADDED_PAGES: u64 = 16;
        let step = puzzle.step?;
        if puzzle.code_size == 0 {
            return None;
        }
        let puzzle = OrderSearch {
            distance: Some(distance as u64),
            ..puzzle
        };
        let slide_of = |order: FileOrder| {
            let (code, least) = self.map_code(&puzzle, order);
            let added = code.checked_add_signed(distance)?.checked_sub(least)?;
            let most = if order.joined == 0 {
                MOST_ADDED_PAGES * self.page
            } else {
                0
            };
            let is_aligned =
                code.is_multiple_of(puzzle.code_align) && (least + added).is_multiple_of(step);
            (is_aligned && added.is_multiple_of(self.page) && added <= most)
                .then_some(least + added)
        };
        let (price, order) = puzzle.best(|order| slide_of(order).is_some())?;
        let worth = (puzzle.code_size / SHARE).max(SMALL_PAGE);
        let slide = slide_of(order).filter(|_| price <= usual_price + worth)?;
        Some((puzzle, order, slide))
    }

    /// The image's slide less the code's address, if the code is to be as far from its constants as
    /// in the previous version.
    fn previous_distance(&self, rigid: &Rigid, sections: &OutputSections) -> Option<i64> {
        let is_data = |id| *sections[SectionRole::Named(id)].name == *PreviousCode::DATA_SECTION;
        let &(_, data) = rigid.sections.iter().find(|&&(id, _)| is_data(id))?;
        let previous = self.options.previous.as_ref()?;
        let mut slide = previous.data_address?.wrapping_sub(data - rigid.base);
        // Code that names pages keeps its own place in a page, since the data cannot.
        if let RigidCode::Rebuilt { step } = rigid.code
            && self.splits_addresses
        {
            slide = slide.wrapping_add(step / 2) / step * step;
        }
        Some(slide.wrapping_sub(previous.address) as i64)
    }

    /// The dynamic section stays where it was if it fits. If not, the first writable segment grows
    /// downwards for it.
    fn place_dynamic(
        &self,
        rigid: &Rigid,
        sections: &OutputSections,
        loads: &mut [Segment],
        others: &mut [Segment],
    ) -> Result<u64, Error> {
        const NO_ROOM: Error = Error::TooLarge("no room for its dynamic section");
        let size = sections[SectionRole::Dynamic].size;
        if size <= rigid.dynamic.size {
            return Ok(rigid.dynamic.address);
        }
        // A program finds its list of libraries through `_DYNAMIC`, which would not follow.
        if sections[SectionRole::Interpreter].size > 0 {
            return Err(NO_ROOM);
        }
        let index = loads
            .iter()
            .position(|load| load.flags & PF_W != 0)
            .ok_or(NO_ROOM)?;
        let floor = loads[..index].last().map_or(rigid.base, |before| {
            before.end().next_multiple_of(self.page)
        });
        let start = loads[index].address;
        let address = start
            .checked_sub(size)
            .map(|address| address - address % self.class.word);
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
        sections: &mut OutputSections,
        loads: &[Segment],
        slide: u64,
        dynamic: u64,
    ) -> Result<(), Error> {
        let mut places: Vec<_> = rigid
            .sections
            .iter()
            .map(|&(id, address)| (SectionRole::Named(id), address))
            .collect();
        places.push((SectionRole::Dynamic, dynamic));
        let mut free = rigid.free_slots.address;
        for role in [
            SectionRole::LazyGot,
            SectionRole::Got,
            SectionRole::ZeroedGot,
        ] {
            places.push((role, free));
            free += sections[role].size;
        }
        if free > rigid.free_slots.end() {
            return Err(Error::TooLarge("no room for its GOT"));
        }
        let tls = rigid
            .segments
            .iter()
            .find(|segment| segment.kind == PT_TLS)
            .map_or(0, |tls| tls.address);
        places.extend([
            (SectionRole::TlsInitialised, tls),
            (SectionRole::TlsZeroed, tls),
        ]);
        for (role, address) in places {
            let section = &mut sections[role];
            section.address = (address + slide).saturating_sub(rigid.base);
            section.offset = if section.size == 0 {
                0
            } else {
                offset_of(loads, section.address)
            };
        }
        Ok(())
    }

    /// Maps part of the file on the first page that lies wholly above `floor`.
    fn load(&self, flags: u32, floor: u64, offset: u64, size: u64) -> Segment {
        let address = floor.next_multiple_of(self.page) + offset % self.page;
        Segment {
            kind: PT_LOAD,
            flags,
            offset,
            address,
            file_size: size,
            memory_size: size,
            align: self.page,
        }
    }

    /// The lowest place for the annex that is above the code and not among the writable segments,
    /// with its index there.
    fn first_gap(
        &self,
        loads: &[Segment],
        annex: impl Fn(u64) -> Option<Segment>,
    ) -> Option<(usize, Segment)> {
        let code = loads
            .iter()
            .position(|load| load.flags & PF_X != 0)
            .unwrap_or(0);
        for (index, before) in loads.iter().enumerate().skip(code) {
            let annex = annex(before.end())?;
            let has_room = |next: &Segment| {
                before.flags & next.flags & PF_W == 0
                    && annex.end() <= next.address - next.address % self.page
            };
            if loads.get(index + 1).is_none_or(has_room) {
                return Some((index + 1, annex));
            }
        }
        None
    }
}

fn offset_of(loads: &[Segment], address: u64) -> u64 {
    let load = loads.iter().rfind(|load| load.address <= address);
    load.map_or(0, |load| {
        load.offset + (address - load.address).min(load.file_size)
    })
}
