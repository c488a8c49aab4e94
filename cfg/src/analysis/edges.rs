//! All that each block and each data object refers to.
//!
//! The analyses of the program's graph read these lists and never the instructions. The lists are a
//! tenth of the size, and most passes leave most of them as they are.

use super::per_block::PerBlock;
use crate::{ActionsId, BlockId, DataId, Id, Lists, Program, Ref, Revision, Target};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edge {
    /// A jump, a branch, or running off the end of the block.
    Jump(BlockId),
    /// One of the ways that a final indirect jump may go.
    Case(BlockId),
    Call(BlockId),
    LandingPad(BlockId),
    /// Any other operand, or a relocation.
    Address(Target),
    Anchor(BlockId),
    Catches(ActionsId),
}

impl Edge {
    /// The block that control goes to, if it takes this edge.
    #[inline]
    pub fn destination(self) -> Option<BlockId> {
        match self {
            Edge::Jump(block) | Edge::Case(block) | Edge::Call(block) | Edge::LandingPad(block) => {
                Some(block)
            }
            Edge::Address(_) | Edge::Anchor(_) | Edge::Catches(_) => None,
        }
    }

    pub fn of_reference(reference: &Ref) -> impl Iterator<Item = Edge> + use<> {
        std::iter::once(Edge::Address(reference.target)).chain(reference.anchor.map(Edge::Anchor))
    }
}

#[derive(Default)]
pub struct Edges {
    of_blocks: PerBlock<Edge>,
    of_data: Lists<Edge>,
    data_seen: Revision,
}

impl Edges {
    /// Says whether any edge of a block changed.
    pub fn update(&mut self, program: &Program) -> bool {
        self.of_data.grow_to(program.data.len());
        let mut list = Vec::new();
        for data in program.data.edited_since(self.data_seen) {
            list.clear();
            list.extend(program.data[data].references().flat_map(Edge::of_reference));
            self.of_data.replace(data.index(), &list);
        }
        self.data_seen = program.data.revision();
        self.of_blocks
            .update(program, |block, edges| list_edges(program, block, edges))
    }

    /// Those that control can take are in the order of their destinations.
    #[inline]
    pub fn of_block(&self, block: BlockId) -> &[Edge] {
        &self.of_blocks[block]
    }

    #[inline]
    pub fn of_data(&self, data: DataId) -> &[Edge] {
        &self.of_data[data.index()]
    }
}

fn list_edges(program: &Program, id: BlockId, edges: &mut Vec<Edge>) {
    let block = &program.blocks[id];
    edges.extend(block.next.map(Edge::Jump));
    edges.extend(program.cases(id).iter().copied().map(Edge::Case));
    for inst in block.insts.iter().filter(|inst| !inst.links.is_empty()) {
        match (inst.destination(), inst.operand()) {
            (Some(callee), _) if inst.op.flow.is_call() => edges.push(Edge::Call(callee)),
            (Some(taken), _) => edges.push(Edge::Jump(taken)),
            (None, Some(operand)) => edges.extend(Edge::of_reference(&operand)),
            (None, None) => {}
        }
        let handler = inst.handler();
        edges.extend(handler.actions().map(Edge::Catches));
        edges.extend(handler.pad().map(Edge::LandingPad));
    }
    // In one order, the list stays the same when a pass only moves instructions about.
    edges.sort_unstable_by_key(|&edge| (edge.destination(), edge));
}
