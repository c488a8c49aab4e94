//! Checks of an output that share no code with what made it.

mod file;
pub mod meaning;

pub use file::{Error, check};
