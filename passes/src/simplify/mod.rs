//! Passes that make code do the same with less.

pub mod addresses;
pub mod branches;
pub mod calls;
pub mod constants;
pub mod copies;
pub mod dead;
pub mod got;
pub mod inline;
pub mod peephole;
pub mod stack;
pub mod tables;
pub mod unreachable;
