//! The code of a linked file, cut into regions.

use std::borrow::Cow;
use std::ops::Range;

use super::{Ending, Scan};
use crate::{DwarfReg, InstSet};

/// What an FDE shows of the frame of the code that it covers.
#[derive(Clone, Copy, Debug)]
pub struct FdeShape {
    /// It has no rules of its own.
    pub is_frameless: bool,
    /// It has rules from its first instruction on, as the cold part of a function does.
    pub starts_in_frame: bool,
}

/// From the address `at` on, the canonical frame address is a register plus a constant, or is not.
#[derive(Clone, Copy, Debug)]
pub struct CfaRule {
    pub at: u64,
    pub sum: Option<(DwarfReg, i64)>,
}

/// One function, or the gap between two.
pub struct Region {
    pub range: Range<u64>,
    /// An index into [`LinkedText::sections`].
    pub section: usize,
    pub set: InstSet,
    /// Only a function has one. Where functions are traced, it is what an FDE would show.
    pub fde: Option<FdeShape>,
    /// Only on a machine that keeps the GOT's address in a register. Sorted.
    pub cfa_rules: Vec<CfaRule>,
    /// If it has an exception table: the call sites that have a landing pad, each with its pad.
    /// Sorted.
    pub landing_pads: Option<Vec<(Range<u64>, u64)>>,
    pub scan: Scan,
}

/// An index into [`LinkedText::regions`].
pub type RegionId = usize;

impl Region {
    pub fn new(range: Range<u64>, section: usize, set: InstSet) -> Region {
        Region {
            range,
            section,
            set,
            fde: None,
            cfa_rules: Vec::new(),
            landing_pads: None,
            scan: Scan::default(),
        }
    }

    pub fn size(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    pub fn is_blank(&self) -> bool {
        self.fde.is_none() && self.scan.ending == Ending::Blank
    }

    pub fn is_literal_pool(&self) -> bool {
        self.scan.ending == Ending::Literals
    }

    pub fn is_unknown(&self) -> bool {
        self.scan.ending == Ending::Unknown
    }

    /// Whether it is a function that control was followed through, and not swept.
    pub fn is_traced(&self) -> bool {
        !self.scan.mapping.is_empty()
    }

    pub fn starts_in_frame(&self) -> bool {
        self.fde.is_some_and(|fde| fde.starts_in_frame)
    }

    /// How a jump names the instruction at `address`.
    pub fn tagged(&self, address: u64) -> u64 {
        address | u64::from(self.set.address_tag())
    }

    pub fn untagged(&self, address: u64) -> u64 {
        address & !u64::from(self.set.tag_mask())
    }

    /// How a call names its first instruction.
    pub fn entry(&self) -> u64 {
        self.tagged(self.range.start)
    }

    pub fn has_instruction_at(&self, address: u64) -> bool {
        let place = self.untagged(address);
        self.range.contains(&place)
            && address == self.tagged(place)
            && self.scan.starts[(place - self.range.start) as usize]
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.fde.is_some() && address == self.entry()
    }

    /// Whether control may go on into what follows. A compiler ends a function with a call only if
    /// that does not return, and it makes a frame for the call.
    pub fn falls_through(&self) -> bool {
        match self.scan.ending {
            Ending::Blank => self.fde.is_some(),
            Ending::Closed | Ending::Literals => false,
            Ending::Call => self.fde.is_none_or(|fde| fde.is_frameless),
            Ending::FallsThrough | Ending::Unknown => true,
        }
    }
}

/// What a library has around its code that bears on the addresses in it.
pub struct Surroundings {
    /// The addresses of all executable sections, the PLT too.
    pub executable: Vec<Range<u64>>,
    /// The file header, which does not slide with the data.
    pub header: Range<u64>,
    /// `_GLOBAL_OFFSET_TABLE_`
    pub got: Option<u64>,
    /// The PLT's part of the GOT.
    pub plt_slots: Range<u64>,
    pub has_tls_descriptors: bool,
}

impl Surroundings {
    /// Whether what lies at `address` does not slide with the data.
    pub fn moves(&self, address: u64) -> bool {
        self.header.contains(&address) || self.executable.iter().any(|code| code.contains(&address))
    }
}

/// The code of a linked library, apart from its PLT.
pub struct LinkedText<'a> {
    /// The address and the bytes of each.
    pub sections: Vec<(u64, Cow<'a, [u8]>)>,
    /// They cover the sections, in order. Their ranges must not change.
    pub regions: Vec<Region>,
    pub surroundings: Surroundings,
    /// The start of each region, which is quicker to search.
    starts: Vec<u64>,
}

impl<'a> LinkedText<'a> {
    pub fn new(
        sections: Vec<(u64, Cow<'a, [u8]>)>,
        regions: Vec<Region>,
        surroundings: Surroundings,
    ) -> LinkedText<'a> {
        let starts = regions.iter().map(|region| region.range.start).collect();
        LinkedText {
            sections,
            regions,
            surroundings,
            starts,
        }
    }

    pub fn bytes(&self, region: &Region) -> &[u8] {
        self.bytes_in(region.section, region.range.clone())
    }

    pub fn bytes_in(&self, section: usize, range: Range<u64>) -> &[u8] {
        let (start, bytes) = &self.sections[section];
        &bytes[(range.start - start) as usize..(range.end - start) as usize]
    }

    /// Overwrites the instruction at `address`, if there is one.
    pub fn patch(&mut self, address: u64, code: &[u8]) {
        let Some(section) = self.at(address).map(|region| region.section) else {
            return;
        };
        let (start, bytes) = &mut self.sections[section];
        bytes.to_mut()[(address - *start) as usize..][..code.len()].copy_from_slice(code);
    }

    pub fn find(&self, address: u64) -> Option<RegionId> {
        let id = self
            .starts
            .partition_point(|&start| start <= address)
            .checked_sub(1)?;
        self.regions[id].range.contains(&address).then_some(id)
    }

    pub fn at(&self, address: u64) -> Option<&Region> {
        self.find(address).map(|id| &self.regions[id])
    }

    pub fn overlapping(&self, range: Range<u64>) -> Range<RegionId> {
        let first = self
            .regions
            .partition_point(|region| region.range.end <= range.start);
        first
            ..self
                .starts
                .partition_point(|&start| start < range.end)
                .max(first)
    }
}
