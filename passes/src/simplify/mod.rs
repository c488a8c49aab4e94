//! Passes that make code do the same with less.

pub mod addresses;
pub mod branches;
pub mod constant_propagation;
pub mod copy_propagation;
pub mod dead_code;
pub mod frame_base;
pub mod got_base;
pub mod inline;
pub mod jump_tables;
pub mod noreturn;
pub mod peephole;
pub mod stack;
pub mod unreachable;
