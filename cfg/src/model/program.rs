//! A whole program: its code, its data, and all else that the output file means.

use rayon::prelude::*;
use sotrim_isa::{Arch, Convention};

use crate::{
    Actions, ActionsId, Block, BlockId, Cases, Data, DataId, Function, FunctionId, IdVec, InputId,
    Inst, Interface, Interner, JumpTable, Lineage, Marks, Name, NamedSection, Origin, Placement,
    Rigid, Row, RowId, SectionId, Symbol, SymbolId, TableId, Tracked, Unwind,
};

const FUNCTIONS_A_TASK: usize = 32;

/// What each front end yields, the passes rewrite, and `emit` writes.
///
/// An entity is never deleted from its vector, so ids stay valid. A function or an object is part
/// of the output while `function_order` or `data_order` lists it. A jump table is, while something
/// listed refers to it.
#[derive(Clone, Debug)]
pub struct Program {
    pub arch: Arch,
    pub kind: OutputKind,
    pub functions: Tracked<FunctionId, Function>,
    pub blocks: Tracked<BlockId, Block>,
    pub tables: Tracked<TableId, JumpTable>,
    pub data: Tracked<DataId, Data>,
    pub function_order: Vec<FunctionId>,
    /// The order of the input. It binds the layout only where a [`Placement`](crate::Placement)
    /// says so.
    pub data_order: Vec<DataId>,
    /// The symbols whose functions and data the user wants first, in that order.
    pub symbol_order: Vec<SymbolId>,
    pub sections: IdVec<SectionId, NamedSection>,
    pub symbols: Tracked<SymbolId, Symbol>,
    pub rows: Interner<RowId, Row>,
    pub actions: Interner<ActionsId, Actions>,
    pub interface: Interface,
    pub protections: Protections,
    pub inputs: IdVec<InputId, Input>,
    /// Sorted by `start`.
    pub origins: Vec<OriginRange>,
    pub lineage: Lineage,
    /// Present if the input was a linked file.
    pub rigid: Option<Box<Rigid>>,
}

/// What kind of file a program becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// A shared library, or a program that loads at any address.
    PositionIndependent,
    /// A program that loads at [`Rigid::base`].
    FixedAddress,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// For messages and reports. It never reaches the library.
    pub name: String,
}

/// The origins from `start` on are the bytes of this input section.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OriginRange {
    pub start: Origin,
    pub input: InputId,
    pub section: Name,
}

bitflags::bitflags! {
    /// What every input supports, and so the output declares.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Protections: u8 {
        /// Indirect branches must land on a marker: BTI or IBT.
        const BRANCH_TARGETS = 1;
        /// Return addresses are signed: PAC.
        const SIGNED_RETURNS = 1 << 1;
        /// Each return must match its call: SHSTK or GCS.
        const SHADOW_STACK = 1 << 2;
        /// The code holds no data, so it need not be readable.
        const EXECUTE_ONLY = 1 << 3;
    }
}

impl Program {
    pub fn new(arch: Arch) -> Program {
        Program {
            arch,
            kind: OutputKind::PositionIndependent,
            functions: Tracked::default(),
            blocks: Tracked::default(),
            tables: Tracked::default(),
            data: Tracked::default(),
            function_order: Vec::new(),
            data_order: Vec::new(),
            symbol_order: Vec::new(),
            sections: IdVec::default(),
            symbols: Tracked::default(),
            rows: Interner::default(),
            actions: Interner::default(),
            interface: Interface::default(),
            protections: Protections::empty(),
            inputs: IdVec::default(),
            origins: Vec::new(),
            lineage: Lineage::default(),
            rigid: None,
        }
    }

    #[inline]
    pub fn convention(&self) -> &'static Convention {
        self.arch.convention()
    }

    /// Whether the loader maps it. If not, it is there for tools that read the file.
    pub fn is_loaded(&self, data: &Data) -> bool {
        const SHF_ALLOC: u64 = 2;
        !matches!(data.placement, Placement::Named(section) if self.sections[section].flags & SHF_ALLOC == 0)
    }

    /// The blocks of the output, in layout order.
    #[inline]
    pub fn block_order(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        self.function_order
            .iter()
            .flat_map(|&function| self.functions[function].blocks.iter().copied())
    }

    /// The functions of the output, for work in parallel. Their sizes differ so much that tasks
    /// must be short.
    pub fn par_functions(&self) -> impl IndexedParallelIterator<Item = FunctionId> {
        self.function_order
            .par_iter()
            .copied()
            .with_max_len(FUNCTIONS_A_TASK)
    }

    pub fn insts_of(&self, function: FunctionId) -> impl Iterator<Item = &Inst> {
        self.functions[function]
            .blocks
            .iter()
            .flat_map(|&block| &self.blocks[block].insts)
    }

    pub fn mark_function(&mut self, function: FunctionId, marks: Marks) {
        for &block in &self.functions[function].blocks {
            for inst in &mut self.blocks[block].insts {
                inst.marks |= marks;
            }
        }
    }

    /// Whether the function needs an exception table.
    pub fn has_handlers(&self, function: FunctionId) -> bool {
        self.insts_of(function)
            .any(|inst| inst.handler().actions().is_some())
    }

    /// The blocks that a block's final indirect jump may go to.
    #[inline]
    pub fn cases(&self, block: BlockId) -> &[BlockId] {
        match &self.blocks[block].cases {
            Cases::None => &[],
            Cases::Table(table) => &self.tables[*table].targets,
            Cases::Labels(labels) => labels,
        }
    }

    /// Where control may go from the end of a block. Calls and landing pads are left out.
    #[inline]
    pub fn successors(&self, id: BlockId) -> impl Iterator<Item = BlockId> {
        let block = &self.blocks[id];
        block
            .next
            .into_iter()
            .chain(block.taken())
            .chain(self.cases(id).iter().copied())
    }

    /// The instruction that runs first from `block`, past empty blocks. `None` if there is none.
    pub fn first_inst(&self, mut block: BlockId) -> Option<&Inst> {
        // Empty blocks can form a loop. Floyd's cycle detection finds it: `slow` follows at half
        // the speed.
        let mut slow = block;
        for step in 0.. {
            if let Some(inst) = self.blocks[block].insts.first() {
                return Some(inst);
            }
            block = self.blocks[block].next?;
            if block == slow {
                break;
            }
            if step % 2 == 1 {
                slow = self.blocks[slow].next?;
            }
        }
        None
    }

    /// The frame at a jump to `block`, which is the frame at its first instruction.
    pub fn unwind_at(&self, block: BlockId) -> Unwind {
        self.first_inst(block)
            .map_or(Unwind::Absent, |inst| inst.unwind)
    }
}
