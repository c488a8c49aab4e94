//! The call graph, and the solver for facts that flow backwards through it.
//!
//! The nodes are blocks, not functions, since any block may be called and functions share blocks.

use bitvec::vec::BitVec;
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use crate::{BlockId, Id, Inst, Program};

/// An edge leads from each block to its successors, its landing pads and the blocks that it calls.
pub struct CallGraph {
    graph: DiGraph<(), ()>,
    /// Each block comes after those that it leads to, apart from cycles.
    post_order: Vec<BlockId>,
}

impl CallGraph {
    pub fn new(program: &Program) -> CallGraph {
        let node = |block: BlockId| NodeIndex::new(block.index());
        let mut graph = DiGraph::with_capacity(program.blocks.len(), 2 * program.blocks.len());
        for _ in program.blocks.ids() {
            graph.add_node(());
        }
        let mut targets = Vec::new();
        for id in program.block_order() {
            let block = &program.blocks[id];
            targets.extend(program.successors(id).chain(block.landing_pads()));
            targets.extend(block.insts.iter().filter_map(Inst::callee));
            targets.sort_unstable();
            targets.dedup();
            for target in targets.drain(..) {
                graph.add_edge(node(id), node(target), ());
            }
        }
        let mut post_order = Vec::new();
        let mut search = DfsPostOrder::empty(&graph);
        for root in program.block_order() {
            search.move_to(node(root));
            post_order.extend(std::iter::from_fn(|| search.next(&graph)).map(|node| BlockId::new(node.index())));
        }
        CallGraph { graph, post_order }
    }

    /// Calls `update` on every block, and again on whatever leads to a block for which it returned `true`.
    pub fn solve_backwards(&self, mut update: impl FnMut(BlockId) -> bool) {
        let mut stale: BitVec = BitVec::repeat(true, self.graph.node_count());
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.post_order {
                if stale.replace(block.index(), false) && update(block) {
                    changed = true;
                    for user in self.graph.neighbors_directed(NodeIndex::new(block.index()), Direction::Incoming) {
                        stale.set(user.index(), true);
                    }
                }
            }
        }
    }

    /// Callers before callees, and blocks before their successors, apart from cycles.
    pub fn forward_order(&self) -> impl Iterator<Item = BlockId> {
        self.post_order.iter().rev().copied()
    }
}
