//! The instructions that are there for a tool, against an attack or against an erratum, and not for
//! what they compute.

use crate::Op;

pub trait Hardening: Sync {
    /// Whether `op` changes nothing, like a `nop` or the exchange of a register with itself.
    fn is_no_op(&self, op: &Op) -> bool;

    /// Whether `op` is one instruction with the next, though it is decoded alone.
    fn is_prefix(&self, _op: &Op) -> bool {
        false
    }

    /// Whether `op` hands control to a debugger, a signal handler or an emulator, and then goes on.
    fn is_breakpoint(&self, op: &Op) -> bool;

    /// Whether `op` stops speculation, or keeps track of it.
    fn guards_speculation(&self, op: &Op) -> bool;

    /// What keeps a processor from speculating past a return or an indirect jump.
    fn barrier(&self) -> Vec<Op>;

    /// Whether `op` can be part of such a barrier.
    fn is_barrier(&self, op: &Op) -> bool {
        self.barrier().contains(op)
    }

    /// Whether `op` signs the return address, so that its function's returns are checked.
    fn signs_return(&self, _op: &Op) -> bool {
        false
    }

    /// Whether compilers can replace every indirect branch with a retpoline.
    fn has_retpolines(&self) -> bool {
        false
    }

    /// Whether bytes that were not decoded hold the loop in which a retpoline catches speculation.
    fn holds_retpoline(&self, _code: &[u8]) -> bool {
        false
    }

    /// The no-op to put between two instructions that some processors get wrong as neighbours.
    fn separator(&self, _first: &Op, _second: &Op) -> Option<Op> {
        None
    }

    /// The boundary that an assembler can be told to keep branches off.
    fn branch_boundary(&self) -> Option<u32> {
        None
    }

    /// Whether `op` has a prefix that only makes it longer, which is one way to keep a branch off
    /// that boundary.
    fn is_padded(&self, _op: &Op) -> bool {
        false
    }
}
