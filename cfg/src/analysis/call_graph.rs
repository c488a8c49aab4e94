//! The call graph, and the solver for facts that flow backwards through it.
//!
//! The nodes are blocks, not functions, since any block may be called and functions share blocks.

use crate::{BlockId, Id, Lists, Program, Worklist};

/// An edge leads from each block to its successors, its landing pads and the blocks that it calls.
pub struct CallGraph {
    /// The blocks that lead to each.
    users: Lists<u32>,
    /// Each block comes after those that it leads to, apart from cycles.
    post_order: Vec<BlockId>,
}

impl CallGraph {
    pub fn new(program: &Program) -> CallGraph {
        let edges = Lists::of_blocks(program, |id, targets| {
            targets.extend(program.successors(id));
            for inst in &program.blocks[id].insts {
                targets.extend(inst.handler().pad().into_iter().chain(inst.callee()));
            }
            targets.sort_unstable();
            targets.dedup();
        });
        CallGraph::from_edges(program, &edges, |&target| Some(target))
    }

    /// From lists in which the edges of each block stand among other things.
    pub(crate) fn from_edges<T: Sync>(
        program: &Program,
        edges: &Lists<T>,
        target: impl Fn(&T) -> Option<BlockId> + Sync,
    ) -> Self {
        let users = || edges.inverse(|edge| target(edge).map(BlockId::index));
        let (users, post_order) = rayon::join(users, || post_order(program, edges, &target));
        CallGraph { users, post_order }
    }

    /// Calls `update` on every block, and again on whatever leads to a block for which it returned `true`.
    pub fn solve_backwards(&self, mut update: impl FnMut(BlockId) -> bool) {
        let mut pending = Worklist::new(self.post_order.clone(), self.users.count());
        while let Some(block) = pending.pop() {
            if update(block) {
                self.users[block.index()].iter().for_each(|&user| pending.push(BlockId::new(user as usize)));
            }
        }
    }

    /// Every block: callers before callees, and blocks before their successors, apart from cycles.
    pub fn forwards(&self) -> Worklist {
        Worklist::new(self.post_order.iter().rev().copied().collect(), self.users.count())
    }
}

fn post_order<T>(program: &Program, edges: &Lists<T>, target: impl Fn(&T) -> Option<BlockId>) -> Vec<BlockId> {
    let mut seen = program.blocks.side_table(false);
    let (mut order, mut path) = (Vec::new(), Vec::new());
    for root in program.block_order() {
        if !std::mem::replace(&mut seen[root], true) {
            path.push((root, edges[root.index()].iter()));
        }
        while let Some((block, onward)) = path.last_mut() {
            if let Some(next) = onward.filter_map(&target).find(|&next| !seen[next]) {
                seen[next] = true;
                path.push((next, edges[next.index()].iter()));
            } else {
                order.push(*block);
                path.pop();
            }
        }
    }
    order
}
