//! Facts that are computed from a program. Only [`intent`] writes to it, to leave its marks.

mod cache;
mod constants;
mod dataflow;
mod edges;
mod entries;
pub mod frame;
mod heat;
pub mod intent;
mod liveness;
mod per_block;
mod reachability;
mod summary;
mod symbol_order;
mod worklist;

pub use cache::Analyses;
pub use constants::{Constant, Constants, KnownValues};
pub use dataflow::{FlowGraph, Join, Outflow};
pub use entries::{Entries, Entry, Reached};
pub use heat::{Count, Heat};
pub use liveness::{LiveSets, Liveness, Outside};
pub use reachability::Reachable;
pub use summary::{Summaries, Summary};
pub use symbol_order::Ranks;
