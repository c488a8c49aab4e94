//! Lifted code: functions, blocks, instructions and jump tables.

use sotrim_isa::{Flow, InstSet, Op};

use crate::{
    BlockId, DescentId, FunctionId, Handler, Identity, InputId, Links, Name, Ref, TableId, Target,
    Unwind,
};

/// Blocks that are laid out together under one name.
///
/// A function is not a unit of control flow: any block may be called, and may lead to a block of
/// another function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub name: Name,
    /// `None` for code that a pass made.
    pub input: Option<InputId>,
    pub set: InstSet,
    /// In layout order. Empty once the function is removed.
    pub blocks: Vec<BlockId>,
    /// The alignment of the first block that the program may rely on. What only serves speed is not
    /// kept here.
    pub align: u32,
    /// Of the first block's address. Even a function with no instructions gets an address of its
    /// own.
    pub identity: Identity,
    /// Kept even if nothing refers to it.
    pub retained: bool,
}

/// Instructions that run in order. Only the last may be one that [ends a block](Flow::ends_block).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub function: FunctionId,
    pub insts: Vec<Inst>,
    /// Where control goes if it runs off the end. Unconditional jumps to blocks, local tail calls
    /// among them, are all spelled this way: the layout decides which need an instruction. `None`
    /// after a call means that the call does not return. After a trap it is where a handler that
    /// steps over the trap resumes.
    pub next: Option<BlockId>,
    /// Where a final indirect jump may go. A block with cases and nothing else is a *dispatcher*:
    /// it takes no bytes, and stands for its cases in the lists of several jumps, which keeps the
    /// number of edges linear.
    pub cases: Cases,
    /// Above 1 only for a label whose address the program can see.
    pub align: u8,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Cases {
    /// To no block but one whose address is taken: an indirect jump is then a tail call.
    #[default]
    None,
    /// To an entry of this table, and nowhere else.
    Table(TableId),
    /// To one of these, or as a tail call.
    Labels(Vec<BlockId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub op: Op,
    /// See [`Inst::operand`] and [`Inst::handler`].
    pub links: Links,
    /// The frame before the instruction runs. For a call it also holds while the callee runs.
    pub unwind: Unwind,
    pub origin: Origin,
    /// `None` while it stands for its origin alone. See [`Lineage`](crate::Lineage).
    pub descent: Option<DescentId>,
    pub marks: Marks,
}

bitflags::bitflags! {
    /// Facts that travel with an instruction. When instructions merge, their marks add up.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Marks: u8 {
        /// Nothing may come between it and the next instruction, and neither is changed alone.
        const GLUED = 1;
        /// Memory below the stack pointer may hold a value here, or be no stack at all.
        const RED_ZONE = 1 << 1;
        /// A call, jump, return or observed place that keeps no known convention: everything is
        /// live across it.
        const PRIVATE_CONVENTION = 1 << 2;
        /// No compiler wrote it, so what looks dead or redundant may be meant.
        const HANDWRITTEN = 1 << 3;
        /// Its function is left as it is: the user asked for that, or the whole of it is hardened.
        const KEEP = 1 << 4;
        /// Nothing in the input explains it, so it is neither removed nor changed. It may be shared
        /// as it is.
        const DELIBERATE = 1 << 5;
        /// A tool or a signal handler may stop here, and read or write any register. It stays where
        /// it is.
        const OBSERVED = 1 << 6;
        /// A return or a jump that the output follows with a barrier against speculation.
        const FENCED = 1 << 7;
    }
}

/// A byte of the input's code, numbered through all inputs. See
/// [`OriginRange`](crate::OriginRange).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin(pub u32);

impl Origin {
    /// For an instruction that stands for nothing in the input.
    pub const NONE: Origin = Origin(u32::MAX);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct JumpTable {
    pub form: TableForm,
    pub targets: Vec<BlockId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TableForm {
    /// Signed 32-bit distances from the start of the table.
    FromTable,
    /// Signed 32-bit distances from the GOT.
    FromGot,
    /// Unsigned distances from [`Target::TableBase`](crate::Target::TableBase), divided by the
    /// instruction alignment. The layout picks the base and the narrowest width that fits. The
    /// instruction that loads an entry has [`Field::TableWidth`](sotrim_isa::Field::TableWidth) and
    /// the table as its operand. The one that supplies the base names `TableBase`: as an address if
    /// its fixup counts from the place, and as the distance from the table if it counts from zero.
    Scaled,
    /// Right after the jump, as bytes or halfwords that count halfwords forwards. The jump itself
    /// has `Field::TableWidth` and the table as its operand.
    Inline,
    /// A jump to each case, in a row that starts one instruction after the jump, whose operand is
    /// as for `Inline`.
    Jumps,
}

impl TableForm {
    /// Whether the table is part of the code, with a copy after each jump through it.
    pub fn follows_jump(self) -> bool {
        matches!(self, TableForm::Inline | TableForm::Jumps)
    }

    /// Whether the jump's own instructions are made to suit the table.
    pub fn is_adaptable(self) -> bool {
        self == TableForm::Scaled || self.follows_jump()
    }
}

impl Inst {
    /// An instruction with no operand, handler or origin.
    pub fn new(op: Op, unwind: Unwind) -> Inst {
        Inst {
            op,
            links: Links::EMPTY,
            unwind,
            origin: Origin::NONE,
            descent: None,
            marks: Marks::empty(),
        }
    }

    /// Present exactly when `op` has a fixup.
    #[inline]
    pub fn operand(&self) -> Option<Ref> {
        self.links.operand()
    }

    #[inline]
    pub fn handler(&self) -> Handler {
        self.links.handler()
    }

    #[inline]
    pub fn set_operand(&mut self, operand: Option<Ref>) {
        self.links = Links::new(operand, self.handler());
    }

    #[inline]
    pub fn set_handler(&mut self, handler: Handler) {
        self.links = Links::new(self.operand(), handler);
    }

    #[must_use]
    pub fn with_operand(mut self, operand: Option<Ref>) -> Inst {
        self.set_operand(operand);
        self
    }

    #[must_use]
    pub fn with_handler(mut self, handler: Handler) -> Inst {
        self.set_handler(handler);
        self
    }

    /// The operand of a direct call, jump or branch.
    #[inline]
    pub fn direct_target(&self) -> Option<Target> {
        let operand = self.operand()?;
        self.op.flow.is_direct().then_some(operand.target)
    }

    /// The block that a direct call, jump or branch goes to.
    #[inline]
    pub fn destination(&self) -> Option<BlockId> {
        let block = self.operand()?.block()?;
        self.op.flow.is_direct().then_some(block)
    }

    /// Whether something outside the program may read and write any register here.
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.marks.contains(Marks::OBSERVED) || self.op.flow == Flow::Trap
    }

    #[inline]
    pub fn callee(&self) -> Option<BlockId> {
        let block = self.operand()?.block()?;
        (self.op.flow == Flow::Call).then_some(block)
    }
}

impl Block {
    pub fn new(function: FunctionId, insts: Vec<Inst>, next: Option<BlockId>) -> Block {
        Block {
            function,
            insts,
            next,
            cases: Cases::None,
            align: 1,
        }
    }

    pub fn is_dispatcher(&self) -> bool {
        self.insts.is_empty() && self.next.is_none() && matches!(self.cases, Cases::Labels(_))
    }

    /// The last instruction, if it is one that ends a block.
    #[inline]
    pub fn terminator(&self) -> Option<&Inst> {
        self.insts.last().filter(|inst| inst.op.flow.ends_block())
    }

    /// The block that a final conditional branch goes to.
    #[inline]
    pub fn taken(&self) -> Option<BlockId> {
        self.terminator()?.destination()
    }

    #[inline]
    pub fn landing_pads(&self) -> impl Iterator<Item = BlockId> {
        self.insts.iter().filter_map(|inst| inst.handler().pad())
    }
}
