//! An instruction without its operand's value, and what it does to the machine.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::{Condition, Fixup, InstSet, Isa, RegSet, Steps};

/// The bytes of an instruction.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Code {
    len: u8,
    bytes: [u8; Code::MAX_LEN],
}

impl Code {
    pub const MAX_LEN: usize = 16;

    /// # Panics
    /// If `bytes` is longer than [`Code::MAX_LEN`].
    pub fn new(bytes: &[u8]) -> Code {
        let mut code = Code { len: bytes.len() as u8, bytes: [0; Code::MAX_LEN] };
        code.bytes[..bytes.len()].copy_from_slice(bytes);
        code
    }
}

impl Hash for Code {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from_le_bytes(self.bytes));
    }
}

impl std::ops::Deref for Code {
    type Target = [u8];
    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl std::ops::DerefMut for Code {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..usize::from(self.len)]
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Where control goes from an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Next,
    /// To the operand, and back to the next instruction.
    Call,
    /// To an address in a register or in memory, and back. An operand names the memory, not the callee.
    CallIndirect,
    /// To the operand.
    Jump,
    /// To the operand or to the next instruction.
    Branch,
    JumpIndirect,
    Return,
    /// To a signal handler, which may step over it. A breakpoint, which always is stepped over, is `Next`.
    Trap,
}

impl Flow {
    pub fn is_call(self) -> bool {
        matches!(self, Flow::Call | Flow::CallIndirect)
    }

    pub fn ends_block(self) -> bool {
        self != Flow::Next && !self.is_call()
    }

    /// Whether the operand is where control goes.
    pub fn is_direct(self) -> bool {
        matches!(self, Flow::Call | Flow::Jump | Flow::Branch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    None,
    Read,
    /// Written, and perhaps read.
    Write,
}

/// How freely a pass may treat an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mobility {
    /// Its declared effects are all that it does.
    Free,
    /// It does more (orders memory, may trap, sets floating-point status, reads a clock). It may move along with
    /// its neighbours, but is never removed or reordered.
    Ordered,
    /// It depends on where it stands or on what runs right before and after it: landing pads for indirect
    /// branches, exclusive loads and stores, system calls. It is never shared, copied or moved to another block.
    Pinned,
}

/// What one instruction reads and writes. For a call or a return this leaves out the other side.
///
/// A register that is written in part, or only sometimes, is in both sets. So the old value of a register in
/// `writes` never matters unless it is also in `reads`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Effects {
    pub reads: RegSet,
    pub writes: RegSet,
    pub memory: Memory,
    pub mobility: Mobility,
}

impl Effects {
    pub fn touched(&self) -> RegSet {
        self.reads | self.writes
    }
}

/// An instruction that holds no address. `set`, `code` and `fixup` decide the other fields.
#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub set: InstSet,
    pub code: Code,
    /// The field that takes the symbolic operand, if there is one.
    pub fixup: Option<Fixup>,
    pub flow: Flow,
    pub effects: Effects,
}

impl Op {
    #[inline]
    pub fn isa(&self) -> &'static dyn Isa {
        self.set.isa()
    }

    pub fn steps(&self) -> Steps {
        self.isa().steps(self)
    }

    /// Whether it only says that an indirect branch may land here, like `endbr64` and `bti`.
    pub fn is_landing_marker(&self) -> bool {
        self.effects.mobility == Mobility::Pinned && self.effects.touched().is_empty()
    }

    pub fn condition(&self) -> Option<Condition> {
        self.isa().condition(self)
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Op) -> bool {
        (self.code, self.fixup, self.set) == (other.code, other.fixup, other.set)
    }
}

impl Eq for Op {}

impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.code, self.fixup, self.set).hash(state);
    }
}
