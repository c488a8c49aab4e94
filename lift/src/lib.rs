//! The front ends, which each yield a program, and the lifter that turns its code into blocks.

pub mod code;
mod link;
pub mod recover;

pub use link::*;
