//! The ways in which control, or anything else, reaches each block.

use rayon::prelude::*;
use smallvec::SmallVec;

use crate::{BlockId, IdVec, Program, Ref, Scope, Target};

bitflags::bitflags! {
    /// Everything that names a block, other than jumps and branches.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Reached: u8 {
        const CALLED = 1;
        /// Its address is a value in the program, so it may be called by the ABI's rules or jumped to.
        const ADDRESS_TAKEN = 1 << 1;
        const EXPORTED = 1 << 2;
        /// Opaque code names it, and may call it by any rules.
        const FROM_OPAQUE = 1 << 3;
        const LANDING_PAD = 1 << 4;
        /// By an indirect jump.
        const CASE = 1 << 5;
        /// Its first instruction reads the PC for some operand.
        const ANCHOR = 1 << 6;

        /// From code that the model does not show.
        const UNSEEN = Self::ADDRESS_TAKEN.bits() | Self::EXPORTED.bits() | Self::FROM_OPAQUE.bits();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub reached: Reached,
    /// The block of each `next` and each branch that leads here.
    pub predecessors: SmallVec<[BlockId; 2]>,
    pub calls: u32,
    /// An instruction takes its address, so a compiler may have known where a call through that leads.
    pub is_named_by_code: bool,
}

impl Entry {
    /// The block of the one edge that leads here, if nothing else names this block.
    pub fn only_predecessor(&self) -> Option<BlockId> {
        match self.predecessors[..] {
            [only] if self.reached.is_empty() => Some(only),
            _ => None,
        }
    }
}

pub type Entries = IdVec<BlockId, Entry>;

/// One way into a block.
#[derive(Clone, Copy)]
enum Way {
    Edge { from: BlockId },
    Named(Reached),
    Operand,
}

impl Program {
    pub fn entries(&self) -> Entries {
        const FUNCTIONS_A_TASK: usize = 64;
        let from_code = self.function_order.par_chunks(FUNCTIONS_A_TASK).map(|functions| {
            let mut ways = Vec::new();
            let blocks = functions.iter().flat_map(|&function| &self.functions[function].blocks);
            blocks.for_each(|&block| self.ways_from_block(block, &mut ways));
            ways
        });
        let (from_code, from_elsewhere) =
            rayon::join(|| from_code.collect::<Vec<_>>(), || self.ways_from_outside_code());
        let mut entries = self.blocks.side_table(Entry::default());
        for &(block, way) in from_code.iter().flatten().chain(&from_elsewhere) {
            let entry = &mut entries[block];
            match way {
                Way::Edge { from } => entry.predecessors.push(from),
                Way::Operand => entry.is_named_by_code = true,
                Way::Named(how) => {
                    entry.reached |= how;
                    entry.calls += u32::from(how == Reached::CALLED);
                }
            }
        }
        entries
    }

    fn ways_from_block(&self, id: BlockId, ways: &mut Vec<(BlockId, Way)>) {
        let block = &self.blocks[id];
        ways.extend(block.next.into_iter().chain(block.taken()).map(|successor| (successor, Way::Edge { from: id })));
        ways.extend(self.cases(id).iter().map(|&case| (case, Way::Named(Reached::CASE))));
        for inst in &block.insts {
            if let Some(callee) = inst.callee() {
                ways.push((callee, Way::Named(Reached::CALLED)));
            } else if let (Some(operand), None) = (&inst.operand(), inst.destination()) {
                self.ways_through(operand, Reached::ADDRESS_TAKEN, ways);
                ways.extend(operand.block().map(|block| (block, Way::Operand)));
            }
            ways.extend(inst.handler().pad().map(|pad| (pad, Way::Named(Reached::LANDING_PAD))));
        }
    }

    fn ways_from_outside_code(&self) -> Vec<(BlockId, Way)> {
        let mut ways = Vec::new();
        for data in self.data_order.iter().map(|&data| &self.data[data]) {
            let how =
                Reached::ADDRESS_TAKEN | if data.opaque.is_some() { Reached::FROM_OPAQUE } else { Reached::empty() };
            data.references().for_each(|reference| self.ways_through(reference, how, &mut ways));
        }
        let routines = self.actions.all().values().iter().map(|actions| &actions.personality);
        for reference in routines.chain(&self.interface.init).chain(&self.interface.fini) {
            self.ways_through(reference, Reached::ADDRESS_TAKEN, &mut ways);
        }
        let visible = self.symbols.values().iter().filter(|symbol| symbol.scope != Scope::Local);
        for definition in visible.flat_map(|symbol| &symbol.definition) {
            self.ways_through(definition, Reached::EXPORTED, &mut ways);
        }
        let functions = self.function_order.iter().map(|&function| &self.functions[function]);
        let retained = functions.filter(|function| function.retained).filter_map(|function| function.blocks.first());
        ways.extend(retained.map(|&first| (first, Way::Named(Reached::ADDRESS_TAKEN))));
        ways
    }

    fn ways_through(&self, reference: &Ref, how: Reached, ways: &mut Vec<(BlockId, Way)>) {
        ways.extend(reference.anchor.map(|anchor| (anchor, Way::Named(Reached::ANCHOR))));
        match reference.target {
            Target::Block(block) => ways.push((block, Way::Named(how))),
            // A call of a symbol may well reach this library's own definition.
            Target::Symbol(symbol) => {
                let own = self.symbols[symbol].definition.and_then(|definition| definition.block());
                ways.extend(own.map(|block| (block, Way::Named(Reached::ADDRESS_TAKEN))));
            }
            Target::Table(table) => {
                ways.extend(self.tables[table].targets.iter().map(|&case| (case, Way::Named(Reached::CASE))));
            }
            _ => {}
        }
    }
}
