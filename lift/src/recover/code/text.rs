//! The code as regions: one for each frame description, and one for each gap between them.

use std::borrow::Cow;
use std::ops::Range;

use bitvec::vec::BitVec;
use rayon::prelude::*;
use sotrim_cfg::SymbolId;
use sotrim_isa::{Arch, Fixup};

use super::calls::is_plt;
use super::{aarch64, pages, x86};
use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::read::Library;
use crate::recover::read::frames::{Fde, Frames};
use crate::recover::read::lsda::{self, Lsda};

pub type RegionId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Call,
    Jump,
    /// With a field too small for its two ends to be laid out apart.
    ShortJump,
    /// A call or jump that goes through the PLT.
    Stub(SymbolId),
    /// A call or jump that went through the PLT or through padding, and now goes straight to its target.
    Rebound,
    /// To the end of its own function, where a compiler leads what it knows to be unreachable.
    DeadEnd,
    Address,
    /// The label that the cases of an AArch64 jump table count from.
    TableBase,
    Access,
    /// A page whose uses are not known.
    Page,
}

/// A field of an instruction that holds an address.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub field: u64,
    pub to: u64,
    pub how: How,
    pub fixup: Fixup,
    /// What an assembler adds to `to`, because the processor does not count from the field.
    pub bias: i8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It has nothing but padding.
    #[default]
    Blank,
    Closed,
    Call,
    RunsOn,
}

/// What a linear reading shows of the jumps and calls through registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Transfers {
    pub has_jump: bool,
    /// To the sum of an address and a signed 32-bit word from memory.
    pub relative_jump: bool,
    pub relative_call: bool,
    /// To the result of any other arithmetic.
    pub computed: bool,
}

/// Where a register's value came from, going by the instructions just before.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Source {
    #[default]
    Other,
    LoadedWord,
    Relative,
    Computed,
}

impl Source {
    pub fn sum(self, other: Source) -> Source {
        if [self, other].contains(&Source::LoadedWord) { Source::Relative } else { Source::Computed }
    }
}

impl Transfers {
    pub fn note(&mut self, is_call: bool, source: Source) {
        self.has_jump |= !is_call;
        self.computed |= source == Source::Computed;
        *(if is_call { &mut self.relative_call } else { &mut self.relative_jump }) |= source == Source::Relative;
    }
}

#[derive(Default)]
pub struct Scan {
    /// A bit for each byte: whether an instruction starts there.
    pub starts: BitVec,
    /// Sorted. Jumps within the region are left out.
    pub uses: Vec<Use>,
    /// Addresses that it may form, though no one field says so.
    pub named: Vec<u64>,
    /// Pages of code that it uses in ways that could not be followed.
    pub lost_pages: Vec<u64>,
    /// Where its calls are, if it has an exception table.
    pub calls: Vec<u64>,
    pub ending: Ending,
    pub transfers: Transfers,
    /// Whether a small number fills a 64-bit field. A compiler picks a shorter form, unless a linker was to fill it in.
    pub has_wide_distance: bool,
    /// Whether it looks like a sequence that LLVM outlined, which works on its caller's registers and frame.
    pub is_helper: bool,
}

pub struct Region<'a> {
    pub range: Range<u64>,
    pub section: usize,
    pub fde: Option<&'a Fde<'a>>,
    pub lsda: Option<Lsda>,
    pub scan: Scan,
}

impl Region<'_> {
    pub fn is_blank(&self) -> bool {
        self.fde.is_none() && self.scan.ending == Ending::Blank
    }

    pub fn has_instruction_at(&self, address: u64) -> bool {
        self.range.contains(&address) && self.scan.starts[(address - self.range.start) as usize]
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.fde.is_some() && address == self.range.start
    }

    /// Whether control may go on into what follows. A compiler ends a function with a call only if that does not
    /// return, and makes a frame for it.
    pub fn runs_on(&self) -> bool {
        match self.scan.ending {
            Ending::Blank => self.fde.is_some(),
            Ending::Closed => false,
            Ending::Call => self.fde.is_none_or(Fde::is_frameless),
            Ending::RunsOn => true,
        }
    }
}

pub struct Text<'a> {
    /// The executable sections other than the PLT, with their addresses.
    pub sections: Vec<(u64, Cow<'a, [u8]>)>,
    /// They cover the sections, in order.
    pub regions: Vec<Region<'a>>,
    /// The start of each region, which is quicker to search.
    starts: Vec<u64>,
    /// Where the fix of an erratum was undone.
    pub unmended: Vec<u64>,
}

impl<'a> Text<'a> {
    pub fn new(library: &Library<'a>, frames: &'a Frames) -> Attempt<Text<'a>> {
        let mut text = Text { sections: Vec::new(), regions: Vec::new(), starts: Vec::new(), unmended: Vec::new() };
        let mut fdes = frames.fdes.iter().peekable();
        for section in library.sections.iter().filter(|section| section.is_code()) {
            let own: Vec<&Fde> =
                std::iter::from_fn(|| fdes.next_if(|fde| fde.code.start < section.range().end)).collect();
            if is_plt(section) {
                continue;
            }
            // The program may find any other by its bounds.
            let is_usual =
                matches!(section.name, b".init" | b".fini" | b".text") || section.name.starts_with(b".text.");
            require!(is_usual, "it has code in a section named {}", section.name.escape_ascii());
            let (mut covered, number) = (section.address, text.sections.len());
            let mut add = |range: Range<u64>, fde| {
                let region = Region { range, section: number, fde, lsda: None, scan: Scan::default() };
                text.regions.extend(Some(region).filter(|region| !region.range.is_empty()));
            };
            for fde in own {
                let is_apart = covered <= fde.code.start && fde.code.end <= section.range().end;
                require!(is_apart, "the function at {:#x} overlaps another, or the end of its section", fde.code.start);
                add(covered..fde.code.start, None);
                add(fde.code.clone(), Some(fde));
                covered = fde.code.end;
            }
            add(covered..section.range().end, None);
            text.sections.push((section.address, section.bytes.into()));
        }
        require!(fdes.next().is_none(), "its unwind tables describe code that it does not have");
        require!(
            text.regions.iter().any(|region| region.fde.is_some()),
            "it has no unwind tables to show its functions"
        );
        text.starts = text.regions.iter().map(|region| region.range.start).collect();
        text.read_exception_tables(library)?;
        text.scan(library)?;
        Ok(text)
    }

    fn read_exception_tables(&mut self, library: &Library) -> Attempt<()> {
        let tables = library.section(b".gcc_except_table").filter(|it| it.is_loaded() && !it.is_writable());
        for region in &mut self.regions {
            let Some(address) = region.fde.and_then(|fde| fde.lsda) else { continue };
            region.lsda = tables.and_then(|section| lsda::parse(section, address, &region.range));
            require!(region.lsda.is_some(), "the function at {:#x} has an unusual exception table", region.range.start);
        }
        Ok(())
    }

    fn scan(&mut self, library: &Library) -> Attempt<()> {
        if library.arch == Arch::AArch64 {
            let is_aligned = |region: &Region| (region.range.start | region.range.end).is_multiple_of(4);
            require!(self.regions.iter().all(is_aligned), "it has data among its code");
            aarch64::undo_erratum_fixes(self);
        }
        let scan = if library.arch == Arch::AArch64 { aarch64::scan } else { x86::scan };
        let scans: Vec<_> = self.regions.par_iter().map(|region| scan(region, self.bytes(region))).collect();
        for (region, scan) in self.regions.iter_mut().zip(scans) {
            region.scan =
                scan.map_err(|at| obstacle(format!("the code near {at:#x} does not decode, and may be data")))?;
        }
        if library.arch == Arch::AArch64 {
            pages::pair(library, self);
        }
        Ok(())
    }

    pub fn bytes(&self, region: &Region) -> &[u8] {
        self.bytes_in(region.section, region.range.clone())
    }

    pub fn bytes_in(&self, section: usize, range: Range<u64>) -> &[u8] {
        let (start, bytes) = &self.sections[section];
        &bytes[(range.start - start) as usize..(range.end - start) as usize]
    }

    pub fn find(&self, address: u64) -> Option<RegionId> {
        let id = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        self.regions[id].range.contains(&address).then_some(id)
    }

    pub fn at(&self, address: u64) -> Option<&Region<'a>> {
        self.find(address).map(|id| &self.regions[id])
    }

    pub fn overlapping(&self, range: Range<u64>) -> Range<RegionId> {
        let first = self.regions.partition_point(|region| region.range.end <= range.start);
        first..self.starts.partition_point(|&start| start < range.end).max(first)
    }
}
