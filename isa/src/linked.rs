//! Finds the addresses in code that is already linked.
//!
//! An object file has a relocation for each address in its code. A linked library has none, so
//! `sotrim shrink` must find them again before any code can move. The caller cuts the code into
//! [`Region`]s at the bounds of its FDEs, and the machine's [`LinkedCode`] scans each for the
//! [`CodeRef`]s that it holds and for signs of indirect control flow.

use std::borrow::Cow;
use std::ops::Range;

use bitvec::vec::BitVec;

use crate::{Code, Fixup};

pub trait LinkedCode: Sync {
    /// The GOT slot that the PLT entry at the start of `code` jumps through.
    fn plt_slot(&self, code: &[u8], address: u64) -> Option<u64>;

    /// The instructions to put back where the linker worked around an erratum, each with its
    /// address. The workarounds hide what the compiler wrote, and the writer applies them again.
    fn undo_erratum_fixes(&self, _text: &LinkedText) -> Vec<(u64, Code)> {
        Vec::new()
    }

    /// Decodes a region from its first byte to its last. The error is the address of what cannot be
    /// an instruction.
    fn scan(&self, region: &Region, bytes: &[u8]) -> Result<Scan, u64>;

    /// Whether code forms an address in two instructions, of which the first gives only its page.
    ///
    /// The second is then not always found, so a load may go unseen and a page may seem unused. And
    /// a linker that relaxes such a pair leaves a no-op in place of the first.
    fn splits_addresses(&self) -> bool {
        false
    }

    /// Adds the addresses that several instructions form together, once every region is scanned.
    fn pair_split_addresses(&self, _text: &mut LinkedText) {}

    /// Where the call with this reference returns to.
    fn return_address(&self, call: &CodeRef) -> u64;

    /// Whether `padding` starts with the trap that linkers put between functions, and a compiler
    /// for an empty one.
    fn is_trap_fill(&self, _padding: &[u8]) -> bool {
        false
    }
}

/// An executable section of a linked file, which may have data in it too.
pub struct UnscannedCode<'a> {
    pub bytes: &'a [u8],
    pub address: u64,
    /// `DT_PLTGOT`
    pub got: Option<u64>,
    /// Whether it may hold whole addresses.
    pub is_fixed: bool,
}

/// A field of an instruction that holds an address.
#[derive(Clone, Copy, Debug)]
pub struct CodeRef {
    /// The address of the field.
    pub field: u64,
    pub to: u64,
    pub kind: RefKind,
    pub fixup: Fixup,
    /// What an assembler adds to `to`, because the processor does not count from the field.
    pub bias: i8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefKind {
    Call,
    Jump,
    /// A jump whose field is too small for its two ends to be laid out apart.
    ShortJump,
    /// The address goes to a register.
    Address,
    /// The label that the entries of a jump table count from.
    TableBase,
    /// A load or a store.
    Access,
    /// A page whose uses are not known.
    Page,

    // No scan gives the rest. They are what a call or jump becomes once the caller has followed it.
    /// Through the PLT, to the dynamic symbol with this index.
    Plt(u32),
    /// It went through the PLT or through padding, and now goes straight to its target.
    Rebound,
    /// To the end of its own function, where a compiler leads what it knows to be unreachable.
    DeadEnd,
}

impl RefKind {
    pub fn is_call_or_jump(self) -> bool {
        matches!(self, RefKind::Call | RefKind::Jump)
    }
}

/// What the last instruction of a region does, apart from padding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// The region has nothing but padding.
    #[default]
    Blank,
    /// A return, a jump or a trap.
    Closed,
    Call,
    FallsThrough,
    /// The region has no instructions, but constants that functions load.
    Literals,
}

/// What a linear sweep shows of a region's jumps and calls through registers.
#[derive(Clone, Copy, Debug, Default)]
pub struct IndirectTransfers {
    pub has_jump: bool,
    /// To the sum of an address and a signed 32-bit word from memory, as through a jump table.
    pub relative_jump: bool,
    pub relative_call: bool,
    /// To the result of any other arithmetic.
    pub computed: bool,
}

impl IndirectTransfers {
    pub(crate) fn note(&mut self, is_call: bool, target: Derivation) {
        self.computed |= target == Derivation::Computed;
        if is_call {
            self.relative_call |= target == Derivation::Relative;
        } else {
            self.has_jump = true;
            self.relative_jump |= target == Derivation::Relative;
        }
    }
}

/// Where a register's value came from, going by the instructions just before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Derivation {
    Other,
    /// A signed 32-bit word from memory.
    LoadedWord,
    /// The sum of such a word and something else.
    Relative,
    /// Any other sum or difference.
    Computed,
}

impl Derivation {
    pub fn sum(self, other: Derivation) -> Derivation {
        if [self, other].contains(&Derivation::LoadedWord) {
            Derivation::Relative
        } else {
            Derivation::Computed
        }
    }
}

/// What decoding a region shows.
#[derive(Default)]
pub struct Scan {
    /// A bit for each byte: whether an instruction starts there.
    pub starts: BitVec,
    /// Sorted. Jumps within the region are left out.
    pub refs: Vec<CodeRef>,
    /// Addresses that it may form, though no one field says so.
    pub named: Vec<u64>,
    /// Pages of code that it uses in ways that could not be followed.
    pub lost_pages: Vec<Range<u64>>,
    /// Where its calls are, if it has an exception table.
    pub calls: Vec<u64>,
    pub ending: Ending,
    pub indirect: IndirectTransfers,
    /// Whether a small number fills a 64-bit field. A compiler picks a shorter form unless a linker
    /// was to fill the field in, so this is a sign of the large code model.
    pub has_wide_distance: bool,
    /// Whether it looks like a sequence that LLVM outlined, which works on its caller's registers
    /// and frame.
    pub is_outlined: bool,
}

impl Scan {
    pub fn of_literals(size: usize) -> Scan {
        Scan {
            starts: BitVec::repeat(false, size),
            ending: Ending::Literals,
            ..Scan::default()
        }
    }
}

/// What an FDE shows of the frame of the code that it covers.
#[derive(Clone, Copy, Debug)]
pub struct FdeShape {
    /// It has no rules of its own.
    pub is_frameless: bool,
    /// It has rules from its first instruction on, as the cold part of a function does.
    pub starts_in_frame: bool,
}

/// The code that one FDE covers, or the gap between two.
pub struct Region {
    pub range: Range<u64>,
    /// An index into [`LinkedText::sections`].
    pub section: usize,
    pub fde: Option<FdeShape>,
    /// If it has an exception table: the call sites that have a landing pad, each with its pad.
    /// Sorted.
    pub landing_pads: Option<Vec<(Range<u64>, u64)>>,
    pub scan: Scan,
}

/// An index into [`LinkedText::regions`].
pub type RegionId = usize;

impl Region {
    pub fn is_blank(&self) -> bool {
        self.fde.is_none() && self.scan.ending == Ending::Blank
    }

    pub fn is_literal_pool(&self) -> bool {
        self.scan.ending == Ending::Literals
    }

    pub fn has_instruction_at(&self, address: u64) -> bool {
        self.range.contains(&address) && self.scan.starts[(address - self.range.start) as usize]
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.fde.is_some() && address == self.range.start
    }

    /// Whether control may go on into what follows. A compiler ends a function with a call only if
    /// that does not return, and it makes a frame for the call.
    pub fn falls_through(&self) -> bool {
        match self.scan.ending {
            Ending::Blank => self.fde.is_some(),
            Ending::Closed | Ending::Literals => false,
            Ending::Call => self.fde.is_none_or(|fde| fde.is_frameless),
            Ending::FallsThrough => true,
        }
    }
}

/// What a library has around its code that bears on the addresses in it.
pub struct Surroundings {
    /// The addresses of all executable sections, the PLT too.
    pub executable: Vec<Range<u64>>,
    /// The file header, which does not slide with the data.
    pub header: Range<u64>,
    pub has_tls_descriptors: bool,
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
