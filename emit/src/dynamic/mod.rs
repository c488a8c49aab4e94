//! What the loader reads: symbols, versions, hash tables, relocations, and the dynamic section that
//! lists them.

mod formats;
mod hash;
mod relocations;
mod symbols;
mod tags;
mod versions;

pub use relocations::{Encoded, RelocationPlan};
pub use symbols::DynamicSymbols;
pub use tags::dynamic_section;
