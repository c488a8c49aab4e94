//! Effects that take more than a pattern to check.

use super::effects::each;
use crate::support::Listing;

/// Cortex-A53 erratum 835769: no memory access comes right before a 64-bit multiply-accumulate.
pub fn accumulates_apart(listing: &Listing) -> Result<(), String> {
    let sites = listing.find("madd x*|msub x*|smaddl *|smsubl *|umaddl *|umsubl *");
    each(listing, &sites, |index| {
        index == 0 || !listing.instructions[index - 1].is("ld*|st*|prfm *")
    })
}

/// Cortex-A53 erratum 843419: no `adrp` in the last two words of a page leads to two memory
/// accesses.
pub fn page_ends_are_safe(listing: &Listing) -> Result<(), String> {
    let is_at_page_end = |&index: &usize| listing.instructions[index].address % 4096 >= 4096 - 8;
    let sites: Vec<usize> = (0..listing.instructions.len())
        .filter(is_at_page_end)
        .collect();
    each(listing, &sites, |index| {
        !listing.has_at(index, &["adrp *", "ld*|st*", "ldr *|str *"])
    })
}

/// Intel's erratum for jumps: no direct one crosses or ends on a multiple of 32 bytes.
pub fn jumps_within_32_bytes(listing: &Listing) -> Result<(), String> {
    each(listing, &listing.find("j* 0x*"), |index| {
        let jump = &listing.instructions[index];
        jump.address / 32 == jump.end() / 32
    })
}

/// A branch to the thunk of an upper register has a prefix, which makes room to patch in
/// `lfence; call *reg`.
pub fn thunk_calls_have_prefixes(listing: &Listing) -> Result<(), String> {
    let is_thunk = |entry: usize| {
        let reached = listing.reachable(entry);
        listing.instructions[entry].is("call *")
            && reached.len() <= 6
            && reached.iter().any(|it| {
                it.is("mov qword ptr [rsp], r8|mov qword ptr [rsp], r9|mov qword ptr [rsp], r1*")
            })
    };
    let mut sites = listing.find("call 0x*|jmp 0x*");
    sites.retain(|&index| {
        listing.instructions[index]
            .target()
            .and_then(|to| listing.index_of(to))
            .is_some_and(is_thunk)
    });
    each(listing, &sites, |index| {
        let previous = &listing.instructions[index - 1];
        listing.instructions[index].bytes[0] == 0x2e || previous.bytes == [0x2e]
    })
}

/// With `pac-ret+pc`, the address of the instruction that signed is part of the signature, and is
/// passed in x16.
pub fn signers_are_named(listing: &Listing) -> Result<(), String> {
    let named = |index: usize| {
        let recent = listing.instructions[..index].iter().rev().take(4);
        let mut address = 0;
        for instruction in recent.filter(|it| it.is("adr x16, *|adrp x16, *|add x16, x16, *")) {
            address += instruction.last_number()?;
            if !instruction.is("add *") {
                return listing.index_of(address);
            }
        }
        None
    };
    each(listing, &listing.find("autiasp"), |index| {
        named(index).is_some_and(|at| listing.has_at(at, &["paciasp"]))
    })
}
