//! Machines with no PC-relative data access, whose code keeps the address of the GOT in a register.

use crate::{Op, Reg};

/// Code that sets one register to the address of the GOT and returns, with every other register and
/// flag kept.
pub struct GotRoutine {
    pub code: Vec<u8>,
    /// Where the 32-bit distance to the GOT is, and what to add to that distance.
    pub field: (u32, i64),
    /// The call-frame instructions of a CIE and an FDE with alignment factors of 1 and minus one
    /// word.
    pub frame: [Vec<u8>; 2],
}

pub trait GotBase: Sync {
    /// The register in which callers of the PLT keep the address.
    fn plt_register(&self) -> Reg;

    /// Sets `dst` to the address. It counts as one plain instruction, but is encoded as a call of
    /// its operand, which must be [`GotBase::routine`] for the same register. It overwrites memory
    /// below the stack pointer.
    fn load(&self, dst: Reg) -> Option<Op>;

    /// The register that a [`GotBase::load`] sets.
    fn loaded_by(&self, op: &Op) -> Option<Reg>;

    fn routine(&self, dst: Reg) -> GotRoutine;

    /// For the instruction that adds a PC-relative constant to a register that holds the PC: that
    /// register, and where in the instruction the constant is.
    fn anchor_sum(&self, op: &Op) -> Option<(Reg, u8)>;

    /// The register to which `op` adds a word of memory.
    fn adds_loaded(&self, op: &Op) -> Option<Reg>;

    /// Sets `dst` to the case of a scaled table: a load that names the table, and a sum that names
    /// its base.
    fn scaled_dispatch(&self, dst: Reg, got: Reg, index: Reg) -> Option<[Op; 2]>;

    /// For a load of a whole register: the instruction that sets the register to the address that
    /// it loads from.
    fn without_load(&self, load: &Op) -> Option<Op>;
}
