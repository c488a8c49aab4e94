//! How an instrumented library adds one to a counter: 64 bits wide, and atomically.

use crate::{Op, Reg, RegSet};

pub struct Counting {
    /// One instruction that does it all, with the counter as its operand.
    pub in_line: Option<Op>,
    /// The assembly of the routine `sotrim_count`, which needs a stack and keeps the flags.
    pub routine: &'static str,
    /// The register that takes the counter's address; or, where
    /// [`Rewrite::address`](crate::Rewrite::address) cannot make one, its distance from the symbol
    /// `sotrim_counters`. No unwinder restores it.
    pub argument: Reg,
    /// What a call of the routine changes, through a thunk too. It includes `argument`.
    pub clobbers: RegSet,
    /// How far [`Rewrite::push`](crate::Rewrite::push) moves the stack pointer.
    pub push_bytes: u8,
    /// LLVM's name for the oldest processor that has the instructions.
    pub triple: &'static str,
}
