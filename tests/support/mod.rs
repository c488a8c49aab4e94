//! Compiles, links and runs programs for any target. A missing tool fails the test.

pub mod cxx_runtime;
mod interface;
mod listing;
mod outputs;
mod process;
mod refusal;
pub mod sample;
mod sandbox;
mod shorthand;
mod target;

pub use interface::Interface;
pub use listing::{Instruction, Listing};
pub use outputs::{LIBRARY, Output, REFERENCE};
pub use process::{Outcome, execute};
pub use sandbox::{Compiler, Linker, SOTRIM, SOTRIM_LD, Sandbox};
pub use shorthand::words;
pub use target::{Target, targets};
