//! An estimate of which blocks run often.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::{BlockId, Id, IdVec, Program};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Heat {
    Cold,
    /// In a loop that can go round without a call, where one added jump or call is a large share of the time.
    Hot,
}

impl Program {
    /// Calls of code that passes made do not count, since they stand for instructions that were in line.
    pub fn heat(&self) -> IdVec<BlockId, Heat> {
        let mut graph = DiGraph::<(), ()>::with_capacity(self.blocks.len(), self.blocks.len());
        for _ in self.blocks.ids() {
            graph.add_node(());
        }
        let node = |block: BlockId| NodeIndex::new(block.index());
        for block in self.block_order().filter(|&block| !self.makes_real_call(block) && !self.is_shared_prologue(block))
        {
            for successor in self.successors(block) {
                graph.add_edge(node(block), node(successor), ());
            }
        }
        let mut heat = self.blocks.side_table(Heat::Cold);
        for component in kosaraju_scc(&graph) {
            if component.len() > 1 || graph.contains_edge(component[0], component[0]) {
                component.iter().for_each(|member| heat[BlockId::new(member.index())] = Heat::Hot);
            }
        }
        heat
    }

    /// It leads to many functions, but each entry only to its own.
    fn is_shared_prologue(&self, block: BlockId) -> bool {
        self.functions[self.blocks[block].function].input.is_none() && !self.cases(block).is_empty()
    }

    fn makes_real_call(&self, block: BlockId) -> bool {
        let stays_in_line = |callee: BlockId| {
            let function = &self.functions[self.blocks[callee].function];
            let returns = |&block: &BlockId| {
                self.blocks[block].terminator().is_some_and(|last| last.op.flow == sotrim_isa::Flow::Return)
            };
            function.input.is_none() && function.blocks.iter().any(returns)
        };
        self.blocks[block].insts.iter().any(|inst| inst.op.flow.is_call() && !inst.callee().is_some_and(stays_in_line))
    }
}
