//! What reading one region shows.

use std::ops::Range;

use bitvec::vec::BitVec;

use crate::{Fixup, InstSet};

/// A field of an instruction that holds an address.
#[derive(Clone, Copy, Debug)]
pub struct CodeRef {
    /// The address of the field.
    pub field: u64,
    pub to: u64,
    pub kind: RefKind,
    pub fixup: Fixup,
    /// What an assembler adds to `to`, because the processor does not count from the field.
    pub bias: i32,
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
    /// The distance from an instruction to the GOT.
    GotBase,
    /// A number that names `to` if it counts from the GOT. It can stay as it is, since `to` is data.
    FromGot,

    // No scan gives the rest. They are what a call or jump becomes once the caller has followed it.
    /// Through the PLT, to the dynamic symbol with this index.
    Plt(u32),
    /// It went through the PLT or through padding, and now goes straight to its target.
    Rebound,
    /// To the end of its own function, where a compiler leads what it knows to be unreachable.
    DeadEnd,
    /// It keeps its bytes, since both of its ends are pinned.
    Unchanged,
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
    /// The region could not be read. It may be code, data or both.
    Unknown,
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

/// Why some code is not lifted, whatever the lifter would make of it.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    pub reason: &'static str,
    /// It must also keep its distance from the data.
    pub pins: bool,
}

/// An address that code may refer to by bytes that must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guess {
    pub to: u64,
    /// Whether data would hardly lead into the code by chance in this way.
    pub is_likely: bool,
}

impl Guess {
    pub fn likely(to: u64) -> Guess {
        Guess {
            to,
            is_likely: true,
        }
    }

    pub fn possible(to: u64) -> Guess {
        Guess {
            to,
            is_likely: false,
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
    /// Code whose address it may form in ways that could not be followed.
    pub lost: Vec<Range<u64>>,
    pub guesses: Vec<Guess>,
    pub hold: Option<Hold>,
    /// Where it jumps to, if it is only a linker's way to get there.
    pub veneer: Option<u64>,
    /// The mapping symbols that an assembler would give it, on a machine whose compiled code has
    /// data among it. `None` is data.
    pub mapping: Vec<(u64, Option<InstSet>)>,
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
    /// For a region whose bytes must all stay as they are.
    pub fn unknown(size: usize, reason: &'static str) -> Scan {
        Scan {
            starts: BitVec::repeat(false, size),
            ending: Ending::Unknown,
            hold: Some(Hold { reason, pins: true }),
            ..Scan::default()
        }
    }

    pub fn of_literals(size: usize) -> Scan {
        Scan {
            starts: BitVec::repeat(false, size),
            ending: Ending::Literals,
            ..Scan::default()
        }
    }
}
