//! How passes make and change instructions without knowing the machine.

use crate::{Op, Reg, RegSet};

/// A change of general registers, apart for the operands that are read and those that are written.
pub struct Renaming<'a> {
    pub read: &'a dyn Fn(Reg) -> Reg,
    pub written: &'a dyn Fn(Reg) -> Reg,
}

/// A method that returns `None` has no such instruction, which is always a safe answer.
///
/// `dead` is the registers and flags that nothing reads after the instruction. A result may write
/// those as well.
pub trait Rewrite {
    /// A jump to the operand.
    fn jump(&self) -> Op;

    /// A call of the operand.
    fn call(&self) -> Op;

    fn ret(&self) -> Op;

    fn trap(&self) -> Op;

    fn jump_to(&self, target: Reg) -> Op;

    /// The marker, like `bti c` or `endbr64`, that the target of a `jump_to` through a scratch
    /// register must start with while indirect branches are checked.
    fn landing_pad(&self) -> Option<Op>;

    /// The usual size of `op` in a library of a few hundred kilobytes. `near` says that the operand
    /// is a block of the same function. [`Op::typical_size`] remembers the answer.
    fn typical_size(&self, op: &Op, near: bool) -> u8;

    /// The branch that is taken exactly when `branch` is not.
    fn invert(&self, branch: &Op) -> Option<Op>;

    /// The jump to where a direct or indirect `call` goes.
    fn as_jump(&self, call: &Op) -> Option<Op>;

    /// Sets `dst` to the operand's address, however far away it is, and changes nothing else.
    fn address(&self, dst: Reg) -> Option<Op>;

    /// For an instruction that adds the low bits of its operand to a page in a register, as the one
    /// after an `adrp` does: a PC-relative instruction that does the same without that register.
    fn without_page(&self, op: &Op) -> Option<Op>;

    /// The shortest way to set all of `dst` to `value` in one instruction.
    fn set(&self, dst: Reg, value: u64, dead: RegSet) -> Option<Op>;

    /// Copies a whole general register.
    fn copy(&self, dst: Reg, src: Reg) -> Op;

    /// Pushes a general register, moving the stack pointer as little as the machine allows.
    fn push(&self, src: Reg) -> Op;

    /// Undoes [`Rewrite::push`].
    fn pop(&self, dst: Reg) -> Op;

    /// An instruction that does what `op` does, when the stack pointer is `lower` bytes lower than
    /// `op` expects. `op` must not write the stack pointer. One that does not read it is returned
    /// as it is.
    fn shift_stack(&self, op: &Op, lower: i32) -> Option<Op>;

    /// Adds `by` to the stack pointer. It may write the bytes that it allocates.
    fn move_stack(&self, _by: i32, _dead: RegSet) -> Option<Op> {
        None
    }

    /// Pushes the word that is this far above the stack pointer.
    fn push_slot(&self, _offset: i32) -> Option<Op> {
        None
    }

    /// For a push of one word, when the stack pointer is `lower` bytes lower than it expects and
    /// already below its slot: the store to that slot, after a load into a dead register if it
    /// needs one.
    fn push_as_store(&self, _push: &Op, _lower: i32, _dead: RegSet) -> Option<(Option<Op>, Op)> {
        None
    }

    /// `op` on other general registers. `None` if a register that would change is implied or cannot
    /// be encoded, or if an operand that is both read and written would get two names.
    fn rename(&self, op: &Op, renaming: &Renaming) -> Option<Op>;

    /// A strictly shorter instruction with the same result and the same operand.
    fn shorten(&self, op: &Op, dead: RegSet) -> Option<Op>;

    /// One instruction that does the work of two neighbours, and takes the second one's operand.
    /// The first has no operand. `dead` holds after the second, on every way out. Memory accesses
    /// are joined only on the stack, where none is volatile. The result may be longer if it spares
    /// a change of the stack pointer.
    fn fuse(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op>;
}
