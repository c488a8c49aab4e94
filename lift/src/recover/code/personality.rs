//! Finds Rust's personality routine in a stripped file, where it has no name.

use std::collections::BTreeSet;

use sotrim_elf::eh_frame::PointerTarget;

use super::text::ScannedCode;
use crate::recover::exports::Exports;
use crate::recover::read::InputLibrary;
use crate::recover::read::frames::LinkedFrames;

pub const RUST: &str = "rust_eh_personality";

/// Rust's standard library comes with its routine, and has landing pads that use it. So if the file
/// holds that library, and has only one routine of its own, then that is Rust's.
pub fn of_rust(
    library: &InputLibrary,
    exports: &Exports,
    frames: &LinkedFrames,
    code: &ScannedCode,
) -> Option<u64> {
    let routine = |pointer: PointerTarget| match pointer {
        PointerTarget::Null => None,
        PointerTarget::Direct(address) => Some(address),
        PointerTarget::Indirect(slot) => {
            exports.bound_target(library.relocations.iter().find(|it| it.address == slot)?)
        }
    };
    let in_tables = code
        .frames
        .iter()
        .flatten()
        .filter_map(|frame| frame.lsda.as_ref()?.routine);
    let own: BTreeSet<u64> = frames
        .cies
        .iter()
        .filter_map(|cie| routine(cie.personality))
        .chain(in_tables.filter(|&address| code.text.find(address).is_some()))
        .collect();
    let is_named = library
        .symbols
        .iter()
        .any(|entry| *entry.symbol.name == *RUST.as_bytes());
    let has_runtime =
        || library.has_constant(b"RUST_BACKTRACE") && library.has_constant(b"library/std/src/");
    (own.len() == 1 && !is_named && has_runtime()).then(|| own.first().copied())?
}
