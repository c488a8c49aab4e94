//! What loaders need of a machine, and the code that a linker adds for them.

use crate::{Code, FieldError, Fixup, InstSet, Op};

/// What a machine's ABI and its dynamic loaders expect of a shared library.
#[derive(Debug)]
pub struct LoaderAbi {
    /// The largest page in common use.
    pub page_size: u64,
    /// The largest page that an Android device may have.
    pub android_page_size: u64,
    /// Whether relocations carry their addends (RELA), or find them in place (REL).
    pub explicit_addends: bool,
    pub relocations: DynamicRelocations,
    /// Which of a TLS descriptor's two words holds an addend that is stored in place.
    pub descriptor_addend_word: u8,
    /// A program's thread-local block follows this many bytes after the thread pointer, or with
    /// `None` ends at it.
    pub thread_header: Option<u64>,
    pub android_has_tls_descriptors: bool,
    /// The dynamic tag that says that the PLT has landing pads.
    pub guarded_plt_tag: Option<u64>,
    /// The dynamic tag that says that the PLT authenticates what it finds in its slots.
    pub signed_plt_tag: Option<u64>,
    /// The dynamic tag that says that the PLT leads to a function with a calling convention of its
    /// own.
    pub variant_call_tag: Option<u64>,
    /// Whether a call of an undefined weak symbol does nothing.
    pub null_calls_fall_through: bool,
    /// Whether glibc takes an ifunc among the lazy relocations.
    pub resolves_ifuncs_late: bool,
}

/// The numbers of the relocation types that a loader applies.
#[derive(Debug)]
pub struct DynamicRelocations {
    pub relative: u32,
    pub absolute: u32,
    /// `GLOB_DAT`
    pub got: u32,
    pub jump_slot: u32,
    /// Fills a program's variable from the library that defines it.
    pub copy: u32,
    /// `IRELATIVE`
    pub ifunc: u32,
    /// `DTPMOD`
    pub tls_module: u32,
    /// `DTPOFF`, or `DTPREL`
    pub tls_block_offset: u32,
    /// `TPOFF`, or `TPREL`
    pub tls_thread_offset: u32,
    /// The same with the opposite sign, which Sun's code sequences for i386 use.
    pub negated_tls_thread_offset: Option<u32>,
    pub tls_descriptor: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct PltEntry {
    pub slot: u64,
    /// Lazy entries come first, in the order of their slots and relocations.
    pub lazy: bool,
    pub address_taken: bool,
}

#[derive(Debug)]
pub struct PltRequest<'a> {
    pub entries: &'a [PltEntry],
    /// A multiple of [`Stubs::plt_alignment`].
    pub address: u64,
    pub got: u64,
    /// The three words that the loader reserves before the lazy slots.
    pub lazy_got: u64,
    /// Indirect branches must land on a marker.
    pub guarded: bool,
    /// Use the forms that reach furthest. The size depends on this, and on no address.
    pub far: bool,
}

/// Offsets count from the start of `bytes`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plt {
    pub bytes: Vec<u8>,
    /// One for each entry. Like `unbound`, it has the bit that selects an instruction set, if there
    /// is one.
    pub stubs: Vec<u32>,
    /// What each lazy slot points at until it is bound.
    pub unbound: Vec<u32>,
    /// Each frame holds up to the next. The first is at zero.
    pub frames: Vec<(u32, PltFrame)>,
}

/// How a frame in the PLT differs from that at a function's entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PltFrame {
    /// The stack pointer is this much lower.
    Pushed(u8),
    /// This DWARF expression gives the canonical frame address.
    Expression(Vec<u8>),
}

impl Plt {
    pub(crate) fn offset(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub(crate) fn set_frame(&mut self, frame: PltFrame) {
        let offset = self.offset();
        self.frames.pop_if(|last| last.0 == offset);
        if self.frames.last().is_none_or(|last| last.1 != frame) {
            self.frames.push((offset, frame));
        }
    }
}

pub trait Stubs: Sync {
    fn plt_alignment(&self, guarded: bool) -> u8;

    fn plt(&self, request: &PltRequest) -> Result<Plt, FieldError>;

    /// Whether the fixup at `offset` in some undecoded `code` belongs to a direct call, jump or
    /// branch.
    fn is_branch(&self, fixup: Fixup, code: &[u8], offset: usize) -> bool;

    /// What the reference of such a branch adds to its destination, because the processor counts
    /// from elsewhere.
    fn branch_bias(&self, _fixup: Fixup) -> i64 {
        0
    }

    /// The instruction set of such a branch, on a machine that has several.
    fn branch_origin(&self, _fixup: Fixup) -> Option<InstSet> {
        None
    }

    /// The distance within which code forms an address in fewer bytes, on a machine where that is
    /// short enough to lay data out for.
    fn near_reach(&self) -> Option<u64> {
        None
    }

    /// For an instruction that only sets a register to a constant: a shorter load of its operand,
    /// and the bytes that it would have to find there.
    fn literal(&self, _op: &Op) -> Option<(Op, Code)> {
        None
    }

    /// Whether the fixup takes an address in a way that would change with the load address.
    fn is_absolute(&self, fixup: Fixup) -> bool;

    /// The offset in `code`, which is at `address`, of the first branch that Cortex-A8 erratum
    /// 657417 may send astray. It may also be of data that looks like one.
    fn straddling_branch(&self, _code: &[u8], _address: u64) -> Option<usize> {
        None
    }

    /// The workaround for a processor bug that depends on where instructions stand.
    fn erratum(&self, _number: ErratumNumber) -> Option<&'static dyn Erratum> {
        None
    }
}

/// The errata of the Cortex-A53 that a linker can work around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErratumNumber {
    /// A multiply-accumulate right after an access to memory.
    A53_835769,
    /// An `adrp` at the end of a page.
    A53_843419,
}

/// A sequence of instructions that some processors get wrong, and how to break it up.
pub trait Erratum: Sync {
    /// The offsets in `code`, which is at `address`, of the instructions to replace.
    fn find(&self, code: &[u8], address: u64) -> Vec<usize>;

    /// Turns the instruction at the start of `code` into a harmless equal, if it has one.
    fn replace(&self, code: &mut [u8], address: u64) -> bool;

    /// Moves the instruction at the start of `code` to `veneer`, which has room for two jumps, and
    /// links the two.
    fn divert(
        &self,
        code: &mut [u8],
        address: u64,
        veneer: &mut [u8],
        veneer_address: u64,
    ) -> Result<(), FieldError>;
}
