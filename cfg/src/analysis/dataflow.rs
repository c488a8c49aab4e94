//! The data-flow solver, and the graph of the whole program that it works on.
//!
//! The nodes are blocks, not functions, since any block may be called and functions share blocks.
//! An edge leads from each block to its successors, its landing pads and the blocks that it calls.
//! An analysis gives the solver a fact for each block and a transfer function, which must be
//! monotone, and gets the least fixed point.

use super::edges::Edges;
use super::worklist::Worklist;
use crate::{BlockId, Id, IdVec, Lists, Program};

pub struct FlowGraph {
    /// Each block comes after those that it leads to, apart from cycles.
    post_order: Vec<BlockId>,
    /// Where each block is in `post_order`.
    places: IdVec<BlockId, u32>,
    /// For each block, the places of those that lead to it.
    users: Lists<u32>,
}

/// A fact that flows forwards.
pub trait Join: Clone {
    /// Becomes what holds if control may also come with `other`. Says whether that changed it.
    fn join(&mut self, other: &Self) -> bool;
}

impl<F: Join> Join for Box<F> {
    fn join(&mut self, other: &Self) -> bool {
        F::join(self, other)
    }
}

/// Takes the facts that leave a block.
pub struct Outflow<'a, F> {
    graph: &'a FlowGraph,
    at_start: &'a mut IdVec<BlockId, Option<F>>,
    pending: Worklist,
}

impl<F: Join> Outflow<'_, F> {
    /// Control may get to the start of `block` with `fact`.
    #[inline]
    pub fn send(&mut self, block: BlockId, fact: &F) {
        let changed = match &mut self.at_start[block] {
            Some(known) => known.join(fact),
            unreached @ None => {
                *unreached = Some(fact.clone());
                true
            }
        };
        if changed {
            self.pending
                .push(self.graph.post_order.len() - 1 - self.graph.places[block] as usize);
        }
    }
}

impl FlowGraph {
    pub(super) fn new(program: &Program, order: &[BlockId], edges: &Edges) -> FlowGraph {
        let post_order = post_order(program, order, edges);
        let mut places = program.blocks.side_table(0);
        let mut uses = Vec::with_capacity(2 * post_order.len());
        for (place, &block) in (0..).zip(&post_order) {
            places[block] = place;
            uses.extend(
                edges
                    .of_block(block)
                    .iter()
                    .filter_map(|edge| Some((edge.destination()?, place))),
            );
        }
        let users = Lists::from_pairs(program.blocks.len(), &uses, |&(block, user)| {
            (block.index(), user)
        });
        FlowGraph {
            post_order,
            places,
            users,
        }
    }

    /// `transfer` gives the fact at the start of a block, from the facts so far of the blocks that
    /// it leads to.
    pub fn solve_backwards<F: Clone + PartialEq>(
        &self,
        bottom: F,
        transfer: impl Fn(BlockId, &IdVec<BlockId, F>) -> F,
    ) -> IdVec<BlockId, F> {
        let mut facts = self.places.side_table(bottom);
        let mut pending = Worklist::full(self.post_order.len());
        while let Some(place) = pending.pop() {
            let block = self.post_order[place];
            let fact = transfer(block, &facts);
            if fact != facts[block] {
                facts[block] = fact;
                for &user in &self.users[block.index()] {
                    pending.push(user as usize);
                }
            }
        }
        facts
    }

    /// `at_start` has a fact for each block at which control enters, and gets one for each block
    /// that it reaches. `transfer` takes the fact at the start of a block, and sends on what holds
    /// at each edge.
    pub fn solve_forwards<F: Join>(
        &self,
        at_start: &mut IdVec<BlockId, Option<F>>,
        mut transfer: impl FnMut(BlockId, F, &mut Outflow<F>),
    ) {
        let mut outflow = Outflow {
            graph: self,
            at_start,
            pending: Worklist::full(self.post_order.len()),
        };
        while let Some(from_end) = outflow.pending.pop() {
            let block = self.post_order[self.post_order.len() - 1 - from_end];
            if let Some(fact) = outflow.at_start[block].clone() {
                transfer(block, fact, &mut outflow);
            }
        }
    }
}

fn post_order(program: &Program, order: &[BlockId], edges: &Edges) -> Vec<BlockId> {
    let mut seen = program.blocks.side_table(false);
    let (mut finished, mut path) = (Vec::with_capacity(order.len()), Vec::new());
    for &root in order {
        if seen[root] {
            continue;
        }
        seen[root] = true;
        path.push((root, edges.of_block(root).iter()));
        while let Some((block, onward)) = path.last_mut() {
            if let Some(next) = onward
                .filter_map(|edge| edge.destination())
                .find(|&next| !seen[next])
            {
                seen[next] = true;
                path.push((next, edges.of_block(next).iter()));
            } else {
                finished.push(*block);
                path.pop();
            }
        }
    }
    finished
}
