//! An instruction without its operand's value, and what it does to the machine.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use rustc_hash::FxBuildHasher;

use crate::meaning::Meaning;
use crate::{Condition, DecodeError, Fixup, InstSet, Isa, Pool, RegSet, Step};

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
    #[inline]
    pub fn new(bytes: &[u8]) -> Code {
        let mut code = Code {
            len: bytes.len() as u8,
            bytes: [0; Code::MAX_LEN],
        };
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
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..usize::from(self.len)]
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for byte in self.iter() {
            write!(f, "{byte:02x}")?;
        }
        Ok(())
    }
}

/// Where control goes from an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Flow {
    Next,
    /// To the operand, and back to the next instruction.
    Call,
    /// To an address in a register or in memory, and back. An operand names the memory, not the
    /// callee.
    CallIndirect,
    /// To the operand.
    Jump,
    /// To the operand or to the next instruction.
    Branch,
    JumpIndirect,
    Return,
    /// To a signal handler, which may step over it. A breakpoint, which always is stepped over, is
    /// `Next`.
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
    /// It does more (orders memory, may trap, sets floating-point status, reads a clock). It may
    /// move along with its neighbours, but is never removed or reordered.
    Ordered,
    /// It depends on where it stands or on what runs right before and after it: landing pads for
    /// indirect branches, exclusive loads and stores, system calls. It is never shared, copied or
    /// moved to another block.
    Pinned,
}

/// What one instruction reads and writes. For a call or a return this leaves out the other side.
///
/// A register that is written in part, or only sometimes, is in both sets. So the old value of a
/// register in `writes` never matters unless it is also in `reads`.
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

/// An instruction that holds no address.
///
/// Programs repeat few instructions many times, so each is decoded and stored once. An `Op` is a
/// pointer to that.
#[derive(Clone, Copy)]
pub struct Op(&'static OpInfo);

/// What an [`Op`] points to. `set`, `code` and `fixup` decide the other fields.
pub struct OpInfo {
    pub set: InstSet,
    pub code: Code,
    /// The field that takes the symbolic operand, if there is one.
    pub fixup: Option<Fixup>,
    pub flow: Flow,
    pub effects: Effects,
    /// The hash of `set`, `code` and `fixup`. Hashing the pointer would give a map another order in
    /// each run.
    hash: u64,
    /// With a far operand, and with a near one.
    typical_sizes: OnceLock<[u8; 2]>,
    steps: OnceLock<Box<[Step]>>,
    meaning: OnceLock<Box<Meaning>>,
    /// Two bits for each [`Property`]: whether it is known yet, and whether it holds.
    properties: AtomicU8,
    /// Whatever else its machine wants to remember of it.
    detail: OnceLock<Box<dyn Any + Send + Sync>>,
}

/// What is asked of every instruction again and again, and costs a decoding to answer.
#[derive(Clone, Copy)]
pub(crate) enum Property {
    IsPadding,
    IsNoOp,
    GuardsSpeculation,
    /// It has a shorter form, at least where every register is dead.
    MayShorten,
}

static ALL_OPS: Pool<OpInfo> = Pool::new();

const RECENT_SLOTS: usize = 1 << 14;

thread_local! {
    /// Spares most instructions both the decoder and the pool's lock. It is indexed by hash.
    static RECENT_OPS: Box<[Cell<Option<Op>>]> = vec![Cell::new(None); RECENT_SLOTS].into();
}

impl Op {
    /// `describe` must depend on nothing but the other arguments, since it is not called for a
    /// recent instruction.
    pub(crate) fn new(
        set: InstSet,
        code: Code,
        fixup: Option<Fixup>,
        describe: impl FnOnce() -> Result<(Flow, Effects), DecodeError>,
    ) -> Result<Op, DecodeError> {
        let hash = FxBuildHasher.hash_one((code, fixup, set));
        let slot = hash as usize % RECENT_SLOTS;
        if let Some(op) = RECENT_OPS.with(|recent| recent[slot].get())
            && (op.code, op.fixup, op.set) == (code, fixup, set)
        {
            return Ok(op);
        }
        let (flow, effects) = describe()?;
        let (typical_sizes, steps, meaning, properties, detail) = Default::default();
        let op = Op(ALL_OPS.intern(OpInfo {
            set,
            code,
            fixup,
            flow,
            effects,
            hash,
            typical_sizes,
            steps,
            meaning,
            properties,
            detail,
        }));
        RECENT_OPS.with(|recent| recent[slot].set(Some(op)));
        Ok(op)
    }

    /// The same bytes with a description that is not theirs, for asking an analysis what would be
    /// if it were. Such an instruction must never reach an output.
    #[must_use]
    pub fn pretending(self, flow: Flow, effects: Effects) -> Op {
        let (typical_sizes, steps, meaning, properties, detail) = Default::default();
        Op(ALL_OPS.intern(OpInfo {
            flow,
            effects,
            typical_sizes,
            steps,
            meaning,
            properties,
            detail,
            ..*self
        }))
    }

    #[inline]
    pub fn isa(&self) -> &'static dyn Isa {
        self.set.isa()
    }

    #[inline]
    pub fn steps(&self) -> &'static [Step] {
        self.0
            .steps
            .get_or_init(|| self.isa().steps(self).into_boxed_slice())
    }

    #[inline]
    pub fn meaning(&self) -> &'static Meaning {
        self.0
            .meaning
            .get_or_init(|| Box::new(self.isa().meaning(self)))
    }

    /// See [`Rewrite::typical_size`](crate::Rewrite::typical_size).
    #[inline]
    pub fn typical_size(&self, near: bool) -> u8 {
        let sizes = || [false, true].map(|near| self.isa().typical_size(self, near));
        self.0.typical_sizes.get_or_init(sizes)[usize::from(near)]
    }

    /// Whether `property` holds. `compute` must depend on nothing but the instruction, since it is
    /// seldom called.
    #[inline]
    pub(crate) fn has(&self, property: Property, compute: impl FnOnce() -> bool) -> bool {
        let is_known: u8 = 1 << (2 * property as u8);
        let holds = is_known << 1;
        let mut bits = self.0.properties.load(Ordering::Relaxed);
        if bits & is_known == 0 {
            bits = if compute() {
                is_known | holds
            } else {
                is_known
            };
            self.0.properties.fetch_or(bits, Ordering::Relaxed);
        }
        bits & holds != 0
    }

    /// What `compute` gave when this was first called. Each machine has one type for it.
    #[inline]
    pub(crate) fn detail<T: Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> &'static T {
        let detail = self.0.detail.get_or_init(|| Box::new(compute()));
        detail
            .downcast_ref()
            .expect("only the instruction's own machine asks")
    }

    /// Whether it only says that an indirect branch may land here, like `endbr64` and `bti`.
    pub fn is_landing_marker(&self) -> bool {
        self.effects.mobility == Mobility::Pinned && self.effects.touched().is_empty()
    }

    #[inline]
    pub fn condition(&self) -> Option<Condition> {
        if self.flow == Flow::Branch {
            self.isa().condition(self)
        } else {
            None
        }
    }
}

impl std::ops::Deref for Op {
    type Target = OpInfo;
    #[inline]
    fn deref(&self) -> &OpInfo {
        self.0
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Op) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Op {}

impl Hash for Op {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OpInfo {
            set,
            code,
            fixup,
            flow,
            effects,
            ..
        } = self.0;
        write!(f, "{set:?} {code:?} {fixup:?} {flow:?} {effects:?}")
    }
}

impl PartialEq for OpInfo {
    fn eq(&self, other: &OpInfo) -> bool {
        let fields = |info: &OpInfo| (info.code, info.fixup, info.set, info.flow, info.effects);
        fields(self) == fields(other)
    }
}

impl Eq for OpInfo {}

impl Hash for OpInfo {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}
