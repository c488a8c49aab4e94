//! Facts that are computed from a program. None of them changes it, apart from the marks of [`intent`].

mod call_graph;
mod entries;
pub mod frame;
mod heat;
pub mod intent;
mod liveness;
mod order;
mod references;
mod summary;
mod values;
mod worklist;

pub use call_graph::CallGraph;
pub use entries::{Entries, Entry, Reached};
pub use heat::{Count, Heat};
pub use liveness::{Liveness, Outside};
pub use order::Ranks;
pub use summary::{Summaries, Summary};
pub use values::{Known, Value, Values};
pub use worklist::Worklist;
