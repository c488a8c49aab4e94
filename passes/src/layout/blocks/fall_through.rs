//! Matches blocks with the successors that they fall into.
//!
//! It starts from the compiler's choice, and looks for augmenting paths: a block that jumps takes
//! its target from a block that ends in a branch, which falls into its other side instead.

use super::Node;
use crate::cost::Cost;

/// The most blocks that give way for one jump.
const LONGEST_PATH: usize = 4;
/// A longer chain is taken to close a cycle, to keep the search linear.
const LONGEST_WALK: usize = 200;

/// The runs of blocks that fall into each other, in the order of their earliest members.
pub fn chains(nodes: &[Node], cost: Cost) -> Vec<Vec<usize>> {
    let mut matching = Matching {
        nodes,
        cost,
        follower: vec![None; nodes.len()],
        leader: vec![None; nodes.len()],
        changes: Vec::new(),
    };
    for (place, node) in nodes.iter().enumerate() {
        if node.followers().any(|it| it == place + 1) {
            matching.set(place, Some(place + 1));
        }
    }
    for place in 0..nodes.len() {
        if matching.follower[place].is_none() {
            matching.changes.clear();
            matching.find_follower(place, None, LONGEST_PATH);
        }
    }
    let heads = (0..nodes.len()).filter(|&place| matching.leader[place].is_none());
    let chain = |head| std::iter::successors(Some(head), |&it| matching.follower[it]).collect();
    let mut chains: Vec<Vec<usize>> = heads.map(chain).collect();
    chains.sort_by_cached_key(|chain| chain.iter().copied().min());
    chains
}

struct Matching<'a> {
    nodes: &'a [Node],
    cost: Cost<'a>,
    follower: Vec<Option<usize>>,
    leader: Vec<Option<usize>>,
    /// Blocks with the followers that they had, for going back.
    changes: Vec<(usize, Option<usize>)>,
}

impl Matching<'_> {
    fn set(&mut self, block: usize, follower: Option<usize>) {
        let old = std::mem::replace(&mut self.follower[block], follower);
        if let Some(old) = old {
            self.leader[old] = None;
        }
        if let Some(new) = follower {
            self.leader[new] = Some(block);
        }
        self.changes.push((block, old));
    }

    fn go_back_to(&mut self, count: usize) {
        for (block, follower) in self.changes.split_off(count).into_iter().rev() {
            self.set(block, follower);
        }
        self.changes.truncate(count);
    }

    /// Gives `block` a follower other than `lost`, and another to each block that loses its own.
    fn find_follower(&mut self, block: usize, lost: Option<usize>, depth: usize) -> bool {
        let count = self.changes.len();
        let nodes = self.nodes;
        for wanted in nodes[block].followers() {
            if wanted == 0 || wanted == block || Some(wanted) == lost || depth == 0 {
                continue;
            }
            if self.take(block, wanted, depth) {
                return true;
            }
            self.go_back_to(count);
        }
        false
    }

    fn take(&mut self, block: usize, wanted: usize, depth: usize) -> bool {
        let displaced = self.leader[wanted];
        if let Some(displaced) = displaced {
            if !self.may_turn(displaced, wanted) {
                return false;
            }
            self.set(displaced, None);
        }
        // A loop is opened at its head, which then stands at its end and falls out of it.
        let mut opened = None;
        if self.leads_to(wanted, block) {
            opened = self.follower[wanted];
            if !opened.is_some_and(|body| self.may_turn(wanted, body)) {
                return false;
            }
            self.set(wanted, None);
        }
        self.set(block, Some(wanted));
        (opened.is_none() || self.find_follower(wanted, opened, depth - 1))
            && displaced.is_none_or(|it| self.find_follower(it, Some(wanted), depth - 1))
    }

    /// Whether `block` could fall into its other side. That must not add an unwind rule, or send
    /// the hotter way through a taken branch.
    fn may_turn(&self, block: usize, follower: usize) -> bool {
        let (node, old) = (&self.nodes[block], &self.nodes[follower]);
        let Some(new) = node.followers().find(|&it| it != follower) else {
            return false;
        };
        let new = &self.nodes[new];
        let jump = node.next.map_or(0, |exit| Cost::op(&exit.op));
        self.cost.row_change(old.first_row, new.first_row) == 0
            && (old.jump_price - new.jump_price).min(node.jump_price) <= 4 * jump
    }

    fn leads_to(&self, from: usize, to: usize) -> bool {
        let chain = std::iter::successors(Some(from), |&it| self.follower[it]);
        chain
            .zip(0..)
            .any(|(block, steps)| block == to || steps == LONGEST_WALK)
    }
}
