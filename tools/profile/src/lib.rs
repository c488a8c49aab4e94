//! Counts how often a library's blocks run, and reads the counts back.
//!
//! Both directions work on the program as it stands right after lifting. Portable bitcode counts
//! before it is compiled, and shares only the file and the code that writes it.

mod apply;
mod format;
mod instrument;
mod key;
mod runtime;
mod sequence;

pub use apply::Matched;
pub use format::{Profile, ReadError, RecordFault};
pub use instrument::instrument;
pub use key::FunctionKey;
pub use runtime::{runtime_for_bitcode, runtime_module};
