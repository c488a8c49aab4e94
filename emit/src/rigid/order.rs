//! Chooses the order of the file around a rigid image.
//!
//! Each segment of the image must start in the file at its address modulo the page size, which
//! leaves gaps. This tries the ways to deal the new tables and code into them, and takes the one
//! with the least padding among those that keep the [readers' rules](crate::readers). Tables that
//! do not go in the first segment form one more, the *annex*.

use crate::elf::{PF_W, PF_X};
use crate::sections::SectionRole;
use sotrim_cfg::Segment;

/// Tables that stay together. Exception tables must be near the frames that name them.
pub const GROUPS: [&[SectionRole]; 8] = [
    &[SectionRole::Dynsym],
    &[SectionRole::VersionNeeds, SectionRole::Versym],
    &[SectionRole::Dynstr],
    &[SectionRole::GnuHash, SectionRole::SysvHash],
    &[SectionRole::VersionDefinitions],
    &[
        SectionRole::EhFrameHeader,
        SectionRole::EhFrame,
        SectionRole::EmptyEhFrameHeader,
        SectionRole::ExceptionTables,
        SectionRole::ReadOnly,
    ],
    &[SectionRole::JumpTables],
    &[
        SectionRole::PackedRelatives,
        SectionRole::Relocations,
        SectionRole::LazyRelocations,
    ],
];
pub const GROUP_ALIGN: u64 = 8;

/// A bit for each of [`GROUPS`].
pub type Groups = u32;
/// Those that patchelf can move.
pub const MOVABLE: Groups = 0b1111;
const STRINGS: Groups = 1 << 2;
const FRAMES: Groups = 1 << 5;

/// A second segment of tables is made only to save this many bytes.
const ANNEX_PRICE: u64 = 256;
/// Outside an APK, Android's unwinder needs the code next to the header only if the file is gone.
/// That is given up to save this many bytes.
const DISTANT_CODE_PRICE: u64 = 16 << 10;
/// The pages of Android's devices.
const DEVICE_PAGES: [u64; 2] = [4 << 10, 16 << 10];

/// One order of the file. A position is the number of the image's segments that come before, less
/// the joined ones.
#[derive(Clone, Copy)]
pub struct FileOrder {
    /// What goes in a segment of its own, the annex, rather than the first.
    pub annexed: Groups,
    /// How many of the image's segments become part of the first, and so have offsets that equal
    /// their addresses.
    pub joined: usize,
    annex_position: usize,
    code_position: usize,
    /// Which of the image's other segments comes first in the file. The rest follow it in cyclic
    /// order.
    rotation: usize,
}

pub enum FilePart {
    Annex,
    Code,
    Image(usize),
}

pub struct MappedOrder {
    /// Of the loaded bytes, in the file.
    pub end: u64,
    /// The least that the image slides by. Unless segments are joined, whole pages may be added.
    pub slide: u64,
}

#[derive(Clone, Copy)]
pub struct OrderSearch<'a> {
    pub loads: &'a [Segment],
    pub page: u64,
    /// What the image may slide by.
    pub step: Option<u64>,
    /// The end of the headers and notes.
    pub start: u64,
    pub patchelf_reach: u64,
    pub groups: [u64; GROUPS.len()],
    /// Zero if the image holds the code.
    pub code_size: u64,
    pub code_align: u64,
    /// What the image's slide less the code's address must be, modulo the page.
    pub distance: Option<u64>,
    pub code_in_front: bool,
    pub may_be_in_apk: bool,
}

impl OrderSearch<'_> {
    pub fn tables(&self, wanted: Groups) -> u64 {
        self.groups
            .iter()
            .enumerate()
            .filter(|(index, _)| wanted >> index & 1 == 1)
            .map(|(_, size)| size)
            .sum()
    }

    /// Where the first segment goes on after the tables that patchelf can move.
    pub fn fixed_start(&self, order: FileOrder) -> u64 {
        let end = self.start + self.tables(MOVABLE & !order.annexed);
        // An image that stays where it is has what room its linker left.
        let image_follows =
            self.step.is_none() && order.joined > 0 && self.tables(!MOVABLE & !order.annexed) == 0;
        if image_follows {
            end
        } else {
            end.max(self.patchelf_reach.next_multiple_of(GROUP_ALIGN))
        }
    }

    /// The first place for the code from `offset` on, while the slide is still open.
    pub fn code_start(&self, offset: u64) -> u64 {
        match self.distance.zip(self.step) {
            Some((distance, step)) => {
                let step = step.max(self.code_align);
                offset + offset.wrapping_add(distance).wrapping_neg() % step
            }
            None => offset.next_multiple_of(self.code_align),
        }
    }

    /// The slide that keeps the [distance](OrderSearch::distance) from code at this offset.
    fn slide_for(&self, code: u64) -> Option<u64> {
        Some(code.wrapping_add(self.distance?) % self.page)
    }

    pub fn front_end(&self, order: FileOrder) -> u64 {
        let end = self.fixed_start(order) + self.tables(!MOVABLE & !order.annexed);
        if self.code_in_front {
            self.code_start(end) + self.code_size
        } else {
            end
        }
    }

    /// Whether something that ends at this address reaches into the image's first page.
    pub fn meets_image(&self, end: u64, slide: u64) -> bool {
        self.loads
            .first()
            .is_some_and(|first| end > (first.address + slide) / self.page * self.page)
    }

    pub fn code_load(&self) -> Option<usize> {
        self.loads.iter().position(|load| load.flags & PF_X != 0)
    }

    /// How many segments must be joined so that the image's code has its place near the header.
    fn joined_for_code(&self) -> usize {
        let count = self
            .code_load()
            .map_or(0, |index| index + usize::from(self.code_in_front));
        // An input with data below its code never kept the rule.
        if self.loads[..count]
            .iter()
            .any(|load| load.flags & PF_W != 0)
        {
            0
        } else {
            count
        }
    }

    /// Android's unwinder finds the header only if no page is left unmapped between the first segment
    /// and the code. Old tables that ended that segment may have left such a gap.
    pub fn least_first_end(&self, order: FileOrder, slide: u64) -> u64 {
        if !self.may_be_in_apk || order.joined == 0 || self.code_load() != Some(order.joined) {
            return 0;
        }
        let code_page = (self.loads[order.joined].address + slide) / self.page * self.page;
        (code_page + 1).saturating_sub(self.page)
    }

    /// Gives each part its offset. `None` if the order cannot be mapped.
    pub fn walk(
        &self,
        order: FileOrder,
        mut place: impl FnMut(FilePart, u64),
    ) -> Option<MappedOrder> {
        let (front_end, annex) = (self.front_end(order), self.tables(order.annexed));
        let (joined, others) = self.loads.split_at(order.joined);
        let (mut offset, mut slide, mut code_offset) = (front_end, None, 0);
        if let (Some(first), Some(last)) = (joined.first(), joined.last()) {
            let least = self.step.map_or(0, |step| {
                front_end
                    .saturating_sub(first.address)
                    .next_multiple_of(step)
            });
            if front_end > first.address + least || first.flags & PF_W != 0 {
                return None;
            }
            for (index, load) in joined.iter().enumerate() {
                place(FilePart::Image(index), load.address + least);
            }
            offset =
                (last.address + least + last.file_size).max(self.least_first_end(order, least));
            slide = Some(least);
        } else if self.step.is_none() && self.meets_image(front_end, 0) {
            return None;
        }
        if self.code_in_front {
            slide = slide.or(self.slide_for(front_end - self.code_size));
        }
        // eu-elflint takes zeroed data for part of a lower segment that starts at its offset.
        let mut zeroed = None;
        let past = |offset: u64, zeroed| offset + u64::from(Some(offset) == zeroed);
        for position in 0..=others.len() {
            if annex > 0 && position == order.annex_position {
                offset = past(offset, zeroed).next_multiple_of(GROUP_ALIGN);
                place(FilePart::Annex, offset);
                offset += annex;
            }
            if !self.code_in_front && self.code_size > 0 && position == order.code_position {
                offset = self.code_start(past(offset, zeroed));
                if let Some(needed) = self.slide_for(offset) {
                    offset += slide.get_or_insert(needed).wrapping_sub(needed) % self.page;
                }
                place(FilePart::Code, offset);
                offset += self.code_size;
            }
            if position == others.len() {
                break;
            }
            let index = order.joined + (position + order.rotation) % others.len();
            let load = &self.loads[index];
            if index == order.joined {
                offset = past(offset, zeroed);
            }
            let nearest =
                offset + load.address.wrapping_sub(offset) % self.step.unwrap_or(self.page);
            let address =
                load.address + *slide.get_or_insert(nearest.wrapping_sub(load.address) % self.page);
            if load.file_size == 0 {
                place(FilePart::Image(index), address % self.page);
                continue;
            }
            offset += address.wrapping_sub(offset) % self.page;
            place(FilePart::Image(index), offset);
            if load.flags & PF_X != 0 {
                code_offset = offset;
            }
            offset += load.file_size;
            zeroed = (load.memory_size > load.file_size).then_some(offset);
        }
        let slide = slide.unwrap_or(0);
        if self.may_be_in_apk && self.code_load() == Some(0) && code_offset >= DEVICE_PAGES[0] {
            // The unwinder believes no file to be shorter than from the end of the header's mapping
            // to that of the code.
            for page in DEVICE_PAGES.into_iter().filter(|&page| page <= self.page) {
                let code_end = (self.loads[0].end() + slide).next_multiple_of(page);
                offset = offset.max(code_end.saturating_sub(front_end.next_multiple_of(page)));
            }
        }
        Some(MappedOrder { end: offset, slide })
    }

    /// The ways to order what follows the first segment.
    fn orders(&self, annexed: Groups, joined: usize) -> Vec<FileOrder> {
        let others = &self.loads[joined..];
        let mut positions = vec![
            0,
            others.len().min(1),
            others.len().saturating_sub(1),
            others.len(),
        ];
        positions.sort_unstable();
        positions.dedup();
        let writable = others
            .iter()
            .position(|load| load.flags & PF_W != 0)
            .filter(|&index| index > 0);
        let mut orders = Vec::new();
        for rotation in [0].into_iter().chain(writable) {
            for &annex_position in &positions {
                for &code_position in &positions {
                    orders.push(FileOrder {
                        annexed,
                        joined,
                        annex_position,
                        code_position,
                        rotation,
                    });
                }
            }
        }
        orders
    }

    /// Among those that are allowed, with its price in bytes.
    pub fn best(&self, is_allowed: impl Fn(FileOrder) -> bool) -> Option<(u64, FileOrder)> {
        let present: Groups = (0..GROUPS.len())
            .filter(|&index| self.groups[index] > 0)
            .map(|index| 1 << index)
            .sum();
        // If the file is gone, Android's unwinder reads only the mappings of the header and the
        // code.
        let bound = if self.code_in_front || self.may_be_in_apk {
            STRINGS | FRAMES
        } else {
            STRINGS
        };
        let free = present & !bound;
        let needed = self.joined_for_code();
        let fewest = if self.may_be_in_apk || self.code_in_front {
            needed
        } else {
            0
        };
        // An image that cannot slide may share a page with the tables, and then has to share their
        // segment.
        let most = needed
            .max(usize::from(self.step.is_none()))
            .min(self.loads.len());
        let mut best: Option<(u64, FileOrder)> = None;
        for joined in fewest..=most {
            for annexed in (0..=free).filter(|annexed| annexed & !free == 0) {
                let annex_price = if annexed == 0 { 0 } else { ANNEX_PRICE };
                let distance_price = if joined < needed {
                    DISTANT_CODE_PRICE
                } else {
                    0
                };
                for order in self.orders(annexed, joined) {
                    // Tables are made executable only where they share a page with the code anyway.
                    if joined > needed && !self.meets_image(self.front_end(order), 0) {
                        continue;
                    }
                    let Some(MappedOrder { end, .. }) = self.walk(order, |_, _| {}) else {
                        continue;
                    };
                    let price = end + annex_price + distance_price;
                    if best.is_none_or(|(lowest, _)| price < lowest) && is_allowed(order) {
                        best = Some((price, order));
                    }
                }
            }
        }
        best
    }
}
