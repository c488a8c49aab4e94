//! Accounts for every byte of a shared library, and compares two of them.
//!
//! A [`SizeReport`] comes from a library's own tables, or from the model of the link that wrote it.
//! Both ways cut the library into a graph of pieces, from which each symbol gets its bytes and its
//! reason for being there.

mod describe;
pub mod diff;
mod error;
mod load;
mod map;
mod model;
mod names;
mod origins;
mod render;
mod why;

pub use describe::LinkOutput;
pub use error::{Error, ReportFault};
pub use map::link_map;
pub use model::{
    Advice, AdviceKind, Basis, InputSize, KeepReason, LinkFacts, OpaqueSize, PassSaving,
    SectionSize, SetReport, SizeReport, Subject, SymbolCategory, SymbolSize,
};
