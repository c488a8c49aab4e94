//! Instruction sets: decoding, effects, encoding, relocations and calling conventions.
//!
//! Everything that sotrim knows about a processor is here, in one folder for each.
//! [`Arch::machine`] leads to a machine's description, which holds its names, its ABI and its
//! hooks. [`Isa`] reads and writes the instructions of one instruction set, and [`Rewrite`] makes
//! new ones for the passes.

pub mod aarch64;
pub mod arm;
mod bits;
mod convention;
mod counting;
mod got_base;
mod hardening;
mod idioms;
pub mod linked;
mod listing;
mod machine;
pub mod meaning;
mod memo;
pub mod mixed;
pub mod nzcv;
mod object_format;
mod op;
mod pool;
mod reg;
mod reloc;
mod rewrite;
mod step;
pub mod stubs;
pub mod x86;

pub use arm::ehabi;
pub use convention::{Convention, DwarfReg};
pub use counting::Counting;
pub use got_base::{GotBase, GotRoutine};
pub use hardening::Hardening;
pub use idioms::{Exclusive, Idioms};
pub use machine::{Arch, Baseline, LlvmTarget, Machine, MachineNames};
pub use object_format::{BuildAttributes, FeatureBits, ObjectFormat, PropertyRule};
pub use op::{Code, Effects, Flow, Memory, Mobility, Op, OpInfo};
pub use pool::Pool;
pub use reg::{Reg, RegSet};
pub use reloc::{Base, Field, FieldError, Fixup, RelocKind, Relocations, Via};
pub use rewrite::{Renaming, Rewrite};
pub use step::{Address, Condition, Extend, Index, Relation, Step, Steps};

/// One way of encoding instructions. A machine may have several, which only calls and returns
/// switch between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum InstSet {
    A64,
    X86_64,
    I386,
    Thumb,
    Arm,
}

impl InstSet {
    #[inline]
    pub fn isa(self) -> &'static dyn Isa {
        match self {
            InstSet::A64 => &aarch64::A64,
            InstSet::X86_64 => &x86::X86_64,
            InstSet::I386 => &x86::I386,
            InstSet::Thumb => &arm::Arm::Thumb,
            InstSet::Arm => &arm::Arm::A32,
        }
    }

    #[inline]
    pub fn hardening(self) -> &'static dyn Hardening {
        self.isa()
    }

    #[inline]
    pub fn idioms(self) -> &'static dyn Idioms {
        self.isa()
    }

    /// What is added to the address of code in this set, so that a jump to it selects the set.
    #[inline]
    pub fn address_tag(self) -> u8 {
        u8::from(self == InstSet::Thumb)
    }

    /// The bits of a code address that hold such a tag, on the machine that has this set.
    #[inline]
    pub fn tag_mask(self) -> u8 {
        u8::from(matches!(self, InstSet::Thumb | InstSet::Arm))
    }
}

/// An instruction as it stood in the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub op: Op,
    /// How many input bytes it took. `op.code` may hold another form of the same instruction.
    pub len: u8,
    /// The distance from the instruction's first byte to what its PC-relative field names. Such an
    /// instruction always has a fixup. Meaningless when a relocation fills the field.
    pub relative: Option<i64>,
    /// What to add to a relocation's addend to get the place that the instruction really names. It
    /// is not zero where the processor counts from somewhere other than the relocated field.
    pub addend_bias: i8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("unknown instruction")]
    Unknown,
    #[error("truncated instruction")]
    Truncated,
    #[error("relocation that does not fit its instruction")]
    Relocation,
}

/// Reads and writes the instructions of one set.
pub trait Isa: Rewrite + Hardening + Idioms + Sync {
    /// Instructions start at multiples of this.
    fn alignment(&self) -> u8;

    /// Decodes the instruction at the start of `bytes`.
    ///
    /// `next_reloc` is the first relocation at or after that place, with its distance from it. It
    /// counts only if it lies inside the instruction. The field of the result's fixup is zero and
    /// branches are in their shortest form, so instructions that differ only in their operand are
    /// equal.
    fn decode(
        &self,
        bytes: &[u8],
        next_reloc: Option<(u64, &RelocKind)>,
    ) -> Result<Decoded, DecodeError>;

    /// Rebuilds an instruction from its `code` and `fixup`. This holds for every `Op`, decoded or
    /// made.
    fn restore(&self, code: Code, fixup: Option<Fixup>) -> Result<Op, DecodeError>;

    /// Encodes `op` at `place`, in the shortest form of at least `min_len` bytes that reaches
    /// `value`.
    ///
    /// `value` is the operand's address, less the GOT's or the anchor's where the fixup counts from
    /// those. A form may be several machine instructions. No form has an effect that `op` does not
    /// declare.
    fn encode(&self, op: &Op, place: u64, value: i64, min_len: usize) -> Result<Code, FieldError>;

    /// What is known exactly about the values that `op` computes and the memory that it touches.
    /// [`Op::steps`] remembers the answer.
    fn steps(&self, op: &Op) -> Steps;

    /// All that `op` does. [`Op::meaning`] remembers the answer.
    fn meaning(&self, op: &Op) -> meaning::Meaning;

    /// When a [`Flow::Branch`] is taken, if that has a simple form.
    fn condition(&self, op: &Op) -> Option<Condition>;

    /// Whether `op` is one of the no-ops that assemblers pad with.
    fn is_padding(&self, op: &Op) -> bool;

    /// Fills `bytes` with no-ops.
    fn pad(&self, bytes: &mut [u8]);

    /// The instruction in assembly syntax, for listings.
    fn listing(&self, op: &Op) -> String;
}
