//! Passes that keep one copy of what occurs several times.

pub mod code_folding;
pub mod function_merging;
pub mod outline;
pub mod prologues;
pub mod string_merging;
pub mod tail_merging;

mod equivalence;
mod partition;
