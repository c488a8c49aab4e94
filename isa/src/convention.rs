//! What a machine's ABI says about registers and the stack.

use crate::{Reg, RegSet};

/// A register's number in unwind tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DwarfReg(pub u16);

#[derive(Debug)]
pub struct Convention {
    pub pointer_size: u8,
    pub stack_pointer: Reg,
    pub frame_pointer: Reg,
    /// Where a call leaves its return address. `None` if it pushes it.
    pub link: Option<Reg>,
    /// Bytes below the stack pointer that signal handlers leave alone.
    pub red_zone: u16,
    /// Registers that a function gives back as it got them, the stack pointer among them.
    pub callee_saved: RegSet,
    /// Everything that a callee may read: arguments, static chains, counts of vector arguments, the
    /// platform register, control state, and `callee_saved`, which some conventions pass arguments
    /// in.
    pub call_reads: RegSet,
    /// What no convention keeps across a call through the PLT: its scratch registers, the link
    /// register, flags.
    pub call_kills: RegSet,
    /// The part of `call_kills` that gcc keeps values in across a call through a register, if it
    /// knows the callee.
    pub pointer_call_spares: RegSet,
    /// Everything that a caller may read after a return: results, control state and `callee_saved`.
    pub return_reads: RegSet,
    /// The registers that plain C passes arguments in.
    pub arguments: RegSet,
    /// The registers that plain C returns results in.
    pub results: RegSet,
    /// What the unwinder sets before it enters a landing pad.
    pub landing_pad_sets: RegSet,
    /// General registers in `call_kills` that new code may borrow where they are dead, best first.
    pub scratch: &'static [Reg],
    /// General registers that are never renamed or borrowed: stack, frame, link and platform
    /// registers.
    pub reserved: RegSet,
    /// The general registers that exist.
    pub general: RegSet,
    /// Each register that has a [`Reg`] of its own, with its number in unwind tables.
    pub dwarf: &'static [(Reg, DwarfReg)],
    pub return_column: DwarfReg,
}

impl Convention {
    /// How far a call moves the stack pointer.
    pub fn call_push(&self) -> u8 {
        if self.link.is_some() {
            0
        } else {
            self.pointer_size
        }
    }

    pub fn pointer_bits(&self) -> u8 {
        self.pointer_size * 8
    }

    pub fn to_dwarf(&self, reg: Reg) -> Option<DwarfReg> {
        self.dwarf
            .iter()
            .find(|pair| pair.0 == reg)
            .map(|pair| pair.1)
    }

    pub fn from_dwarf(&self, number: DwarfReg) -> Option<Reg> {
        self.dwarf
            .iter()
            .find(|pair| pair.1 == number)
            .map(|pair| pair.0)
    }
}
