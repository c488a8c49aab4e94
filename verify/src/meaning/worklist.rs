//! The order in which a data-flow problem visits the nodes of the graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::NodeId;

/// Goes through a list in sweeps. A node that is pushed gets its turn in this sweep if that is still
/// to come, and otherwise in the next.
pub struct Worklist {
    order: Vec<NodeId>,
    /// Of each node in `order`.
    places: Vec<Option<u32>>,
    is_pending: Vec<bool>,
    /// The first sweep takes every place, so it needs no queue.
    first_sweep: std::ops::Range<u32>,
    sweep: BinaryHeap<Reverse<u32>>,
    next_sweep: Vec<Reverse<u32>>,
    latest: u32,
}

impl Worklist {
    /// `count` is that of all nodes. Those that `order` leaves out are never visited.
    pub fn new(count: usize, order: impl Iterator<Item = NodeId>) -> Worklist {
        let (order, mut places) = (order.collect::<Vec<_>>(), vec![None; count]);
        for (place, &id) in (0..).zip(&order) {
            places[id as usize] = Some(place);
        }
        Worklist {
            places,
            is_pending: vec![true; order.len()],
            first_sweep: 0..order.len() as u32,
            sweep: BinaryHeap::new(),
            next_sweep: Vec::new(),
            latest: 0,
            order,
        }
    }

    pub fn push(&mut self, id: NodeId) {
        let Some(place) = self.places[id as usize] else {
            return;
        };
        if std::mem::replace(&mut self.is_pending[place as usize], true) {
            return;
        }
        if place > self.latest {
            self.sweep.push(Reverse(place));
        } else {
            self.next_sweep.push(Reverse(place));
        }
    }

    pub fn pop(&mut self) -> Option<NodeId> {
        if self.first_sweep.is_empty() && self.sweep.is_empty() {
            self.sweep = std::mem::take(&mut self.next_sweep).into();
        }
        self.latest = self
            .first_sweep
            .next()
            .or_else(|| Some(self.sweep.pop()?.0))?;
        self.is_pending[self.latest as usize] = false;
        Some(self.order[self.latest as usize])
    }
}
