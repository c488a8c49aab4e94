//! Finds the addresses in code that is already linked.
//!
//! An object file has a relocation for each address in its code. A linked library has none, so
//! `sotrim shrink` must find them again before any code can move. The code is cut into
//! [`Region`]s, mostly single functions, and the machine's [`LinkedCode`] scans each for the
//! [`CodeRef`]s that it holds and for signs of indirect control flow.
//!
//! The address of Thumb code has its [tag](InstSet::address_tag) wherever something refers to it.
//! Ranges have none.

mod scan;
mod text;

use std::ops::Range;

use crate::{Code, Fixup, InstSet};
pub(crate) use scan::Derivation;
pub use scan::{CodeRef, Ending, Guess, Hold, IndirectTransfers, RefKind, Scan};
pub use text::{CfaRule, FdeShape, LinkedText, Region, RegionId, Surroundings};

/// Code may add this much to the address of a function, as gcc does for the jump of a trampoline.
pub const LARGEST_BIAS: u64 = 16;

pub trait LinkedCode: Sync {
    /// The GOT slot that the PLT entry at the start of `code` jumps through.
    fn plt_slot(&self, code: &[u8], address: u64, got: u64) -> Option<u64>;

    /// What can stand in place of the PLT entry at `address`.
    fn forwarder(&self, address: u64) -> Forwarder;

    fn discovery(&self) -> Discovery;

    /// The addresses that `code` may form, going by patterns of bytes. Few of them are false.
    fn guess_addresses(&self, code: &UnscannedCode, found: &mut dyn FnMut(u64));

    /// Where `code` may call or jump to, and any more addresses that it may form.
    fn guess_targets(&self, code: &UnscannedCode) -> Vec<Guess>;

    /// The constants that `code` may put in a register or store, going by patterns of bytes. On x86,
    /// those of eight bytes are left out, since they are plain to see.
    fn guess_constants(&self, code: &[u8], found: &mut dyn FnMut(&[u8]));

    /// The instructions to put back where the linker worked around an erratum, each with its
    /// address. The workarounds hide what the compiler wrote, and the writer applies them again.
    fn undo_erratum_fixes(&self, _text: &LinkedText) -> Vec<(u64, Code)> {
        Vec::new()
    }

    /// Whether code forms an address in two instructions, of which the first gives only its page.
    ///
    /// The second is then not always found, so a load may go unseen and a page may seem unused. And
    /// a linker that relaxes such a pair leaves a no-op in place of the first.
    fn splits_addresses(&self) -> bool {
        false
    }

    /// Adds the addresses that several instructions form together, once every region is scanned.
    fn complete_addresses(&self, _text: &mut LinkedText) {}

    /// Where the call with this reference returns to.
    fn return_address(&self, call: &CodeRef) -> u64 {
        call.field + 4
    }

    /// Whether `padding` starts with the trap that linkers put between functions, and a compiler
    /// for an empty one.
    fn is_trap_fill(&self, _padding: &[u8]) -> bool {
        false
    }
}

/// How a machine's regions are found.
pub enum Discovery {
    /// FDEs bound them, and this decodes one from its first byte to its last. It gives `None` if
    /// some bytes cannot be an instruction.
    Sweep(fn(&Region, &[u8]) -> Option<Scan>),
    /// Compiled code has data among it, so this follows control. It gives scanned regions that
    /// cover the sections.
    Trace(fn(&Clues) -> Vec<Region>),
}

/// What the rest of a file shows of where its instructions are.
pub struct Clues<'a> {
    /// The address and the bytes of each section of code, apart from the PLT. Sorted.
    pub sections: &'a [(u64, &'a [u8])],
    pub is_plt_entry: &'a (dyn Fn(u64) -> bool + Sync),
    pub got: Option<u64>,
    pub functions: &'a [u64],
    /// The other addresses that data or symbols hold.
    pub pointers: &'a [u64],
    /// Where each entry of the exception index starts.
    pub bounds: &'a [u64],
    /// The code of each entry that has an exception table, with its landing pads. Sorted.
    pub handlers: &'a [(Range<u64>, Vec<u64>)],
    /// Where each is, and the instructions that start there. `None` is data. Sorted.
    pub mapping_symbols: &'a [(u64, Option<InstSet>)],
}

/// Executable bytes of a linked file, which may have data among them.
pub struct UnscannedCode<'a> {
    pub bytes: &'a [u8],
    pub address: u64,
    /// `_GLOBAL_OFFSET_TABLE_`
    pub got: Option<u64>,
    /// Whether it may hold whole addresses.
    pub is_fixed: bool,
}

/// A jump that is no larger than an entry of the PLT, and changes no more registers.
pub struct Forwarder {
    pub code: &'static [u8],
    /// The offset of the field that holds the target.
    pub field: u32,
    pub fixup: Fixup,
    /// As [`CodeRef::bias`].
    pub bias: i32,
}
