//! Finds Rust's personality routine in a stripped file, where it has no name.

use std::collections::BTreeSet;

use sotrim_elf::eh_frame::PointerTarget;

use crate::recover::exports::Exports;
use crate::recover::read::InputLibrary;
use crate::recover::read::frames::LinkedFrames;

pub const RUST: &str = "rust_eh_personality";

/// Rust's standard library comes with its routine, and has landing pads that use it. So if the file
/// holds that library, and has only one routine of its own, then that is Rust's.
pub fn of_rust(library: &InputLibrary, exports: &Exports, frames: &LinkedFrames) -> Option<u64> {
    let routine = |pointer: PointerTarget| match pointer {
        PointerTarget::Null => None,
        PointerTarget::Direct(address) => Some(address),
        PointerTarget::Indirect(slot) => {
            exports.bound_target(library.relocations.iter().find(|it| it.address == slot)?)
        }
    };
    let own: BTreeSet<u64> = frames
        .cies
        .iter()
        .filter_map(|cie| routine(cie.personality))
        .collect();
    let is_named = library
        .symbols
        .iter()
        .any(|entry| *entry.symbol.name == *RUST.as_bytes());
    let has_runtime =
        || library.has_constant(b"RUST_BACKTRACE") && library.has_constant(b"library/std/src/");
    (own.len() == 1 && !is_named && has_runtime()).then(|| own.first().copied())?
}
