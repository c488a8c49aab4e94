//! The ways into each block: its predecessors, its callers, and whatever holds its address.

use std::ops::{Index, IndexMut};

use super::edges::{Edge, Edges};
use crate::{Analyses, BlockId, Id, IdVec, Lists, Program, Ref, RootReason, Target};

bitflags::bitflags! {
    /// Everything that names a block, other than jumps and branches.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Reached: u8 {
        const CALLED = 1;
        /// Its address is a value in the program, so it may be called by the ABI's rules or jumped
        /// to.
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub reached: Reached,
    /// An instruction takes its address, so a compiler may have known where a call through that
    /// leads.
    pub is_named_by_code: bool,
    pub calls: u32,
}

#[derive(Clone)]
pub struct Entries {
    entries: IdVec<BlockId, Entry>,
    predecessors: Lists<BlockId>,
}

impl Program {
    /// For one use. A pass asks [`Analyses`] instead.
    pub fn entries(&self) -> Entries {
        let entries = Analyses::default().entries(self);
        std::sync::Arc::unwrap_or_clone(entries)
    }
}

impl Entries {
    /// The block of each `next` and each branch that leads here, in layout order.
    #[inline]
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block.index()]
    }

    /// The block of the one edge that leads here, if nothing else names this block.
    #[inline]
    pub fn only_predecessor(&self, block: BlockId) -> Option<BlockId> {
        match *self.predecessors(block) {
            [only] if self[block].reached.is_empty() => Some(only),
            _ => None,
        }
    }

    /// Whether a direct call, jump or branch leads here.
    pub fn has_direct_edges(&self, block: BlockId) -> bool {
        self[block].calls > 0 || !self.predecessors(block).is_empty()
    }

    pub(super) fn new(program: &Program, order: &[BlockId], edges: &Edges) -> Entries {
        let mut marker = EntryMarker {
            program,
            entries: program.blocks.side_table(Entry::default()),
        };
        let mut jumps = Vec::with_capacity(2 * order.len());
        for &block in order {
            for &edge in edges.of_block(block) {
                match edge {
                    Edge::Jump(to) => jumps.push((block, to)),
                    _ => marker.mark_from_code(edge),
                }
            }
        }
        marker.mark_from_outside_code(edges);
        let predecessors = Lists::from_pairs(program.blocks.len(), &jumps, |&(from, to)| {
            (to.index(), from)
        });
        Entries {
            entries: marker.entries,
            predecessors,
        }
    }
}

impl Index<BlockId> for Entries {
    type Output = Entry;
    #[inline]
    fn index(&self, block: BlockId) -> &Entry {
        &self.entries[block]
    }
}

impl IndexMut<BlockId> for Entries {
    fn index_mut(&mut self, block: BlockId) -> &mut Entry {
        &mut self.entries[block]
    }
}

struct EntryMarker<'a> {
    program: &'a Program,
    entries: IdVec<BlockId, Entry>,
}

impl EntryMarker<'_> {
    fn mark_from_code(&mut self, edge: Edge) {
        if let Edge::Address(Target::Block(block)) = edge {
            self.entries[block].is_named_by_code = true;
        }
        self.mark(edge, Reached::ADDRESS_TAKEN);
    }

    fn mark_from_outside_code(&mut self, edges: &Edges) {
        let program = self.program;
        for &data in &program.data_order {
            for &edge in edges.of_data(data) {
                let mut how = Reached::ADDRESS_TAKEN;
                how.set(Reached::FROM_OPAQUE, program.data[data].opaque.is_some());
                self.mark(edge, how);
            }
        }
        for actions in program.actions.all().values() {
            self.mark_reference(&actions.personality, Reached::ADDRESS_TAKEN);
        }
        for root in program.roots() {
            let is_export = matches!(root.reason, RootReason::Export(_));
            self.mark_reference(
                &root.to,
                if is_export {
                    Reached::EXPORTED
                } else {
                    Reached::ADDRESS_TAKEN
                },
            );
        }
    }

    fn mark_reference(&mut self, reference: &Ref, how: Reached) {
        for edge in Edge::of_reference(reference) {
            self.mark(edge, how);
        }
    }

    /// `how` is what the address of a block means where the edge comes from.
    #[inline]
    fn mark(&mut self, edge: Edge, how: Reached) {
        match edge {
            Edge::Call(block) => {
                self.entries[block].reached |= Reached::CALLED;
                self.entries[block].calls += 1;
            }
            Edge::Case(block) => self.entries[block].reached |= Reached::CASE,
            Edge::LandingPad(block) => self.entries[block].reached |= Reached::LANDING_PAD,
            Edge::Anchor(block) => self.entries[block].reached |= Reached::ANCHOR,
            Edge::Address(Target::Block(block)) => self.entries[block].reached |= how,
            // A call of a symbol may well reach this library's own definition.
            Edge::Address(Target::Symbol(symbol)) => {
                if let Some(own) = self.program.symbols[symbol]
                    .definition
                    .and_then(|definition| definition.block())
                {
                    self.entries[own].reached |= Reached::ADDRESS_TAKEN;
                }
            }
            Edge::Address(Target::Table(table)) => {
                for &case in &self.program.tables[table].targets {
                    self.entries[case].reached |= Reached::CASE;
                }
            }
            Edge::Address(_) | Edge::Jump(_) | Edge::Catches(_) => {}
        }
    }
}
