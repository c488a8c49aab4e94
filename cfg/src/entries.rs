//! The ways in which control, or anything else, reaches each block.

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

impl Program {
    pub fn entries(&self) -> Entries {
        let mut entries = self.blocks.side_table(Entry::default());
        let name = |entries: &mut Entries, reference: &Ref, how: Reached| {
            if let Some(anchor) = reference.anchor {
                entries[anchor].reached |= Reached::ANCHOR;
            }
            match reference.target {
                Target::Block(block) => entries[block].reached |= how,
                // A call of a symbol may well reach this library's own definition.
                Target::Symbol(symbol) => {
                    if let Some(block) = self.symbols[symbol].definition.and_then(|definition| definition.block()) {
                        entries[block].reached |= Reached::ADDRESS_TAKEN;
                    }
                }
                Target::Table(table) => {
                    self.tables[table].targets.iter().for_each(|&case| entries[case].reached |= Reached::CASE);
                }
                _ => {}
            }
        };
        for id in self.block_order() {
            let block = &self.blocks[id];
            for successor in block.next.into_iter().chain(block.taken()) {
                entries[successor].predecessors.push(id);
            }
            self.cases(id).iter().for_each(|&case| entries[case].reached |= Reached::CASE);
            for inst in &block.insts {
                if let Some(callee) = inst.callee() {
                    entries[callee].reached |= Reached::CALLED;
                    entries[callee].calls += 1;
                } else if let (Some(operand), None) = (&inst.operand, inst.destination()) {
                    name(&mut entries, operand, Reached::ADDRESS_TAKEN);
                }
                if let Some(pad) = inst.handler.pad() {
                    entries[pad].reached |= Reached::LANDING_PAD;
                }
            }
        }
        for data in self.data_order.iter().map(|&data| &self.data[data]) {
            let how =
                Reached::ADDRESS_TAKEN | if data.opaque.is_some() { Reached::FROM_OPAQUE } else { Reached::empty() };
            data.references().for_each(|reference| name(&mut entries, reference, how));
        }
        let routines = self.actions.all().values().iter().map(|actions| &actions.personality);
        for reference in routines.chain(&self.interface.init).chain(&self.interface.fini) {
            name(&mut entries, reference, Reached::ADDRESS_TAKEN);
        }
        for symbol in self.symbols.values().iter().filter(|symbol| symbol.scope != Scope::Local) {
            symbol.definition.iter().for_each(|definition| name(&mut entries, definition, Reached::EXPORTED));
        }
        for function in self.function_order.iter().map(|&function| &self.functions[function]) {
            if let (true, Some(&first)) = (function.retained, function.blocks.first()) {
                entries[first].reached |= Reached::ADDRESS_TAKEN;
            }
        }
        entries
    }
}
