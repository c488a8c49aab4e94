//! Compiles, links and runs programs for any target. A missing tool fails the test.

mod interface;
mod process;
mod sandbox;
mod shorthand;
mod target;

pub use interface::Interface;
pub use process::{Outcome, execute};
pub use sandbox::{Compiler, Linker, SOTRIM, SOTRIM_LD, Sandbox};
pub use shorthand::words;
pub use target::{Target, targets};
