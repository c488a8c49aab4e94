//! The blocks that a data-flow analysis has yet to visit.
//!
//! It sweeps them in an order in which most facts flow, so few are visited twice. Sweeps after the first look only at
//! the blocks that changed: a chain of cycles takes as many sweeps as it has links.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::{BlockId, Id};

pub struct Worklist {
    order: Vec<BlockId>,
    /// Each block's place in `order`.
    places: Vec<u32>,
    is_listed: Vec<bool>,
    /// The first place that the current sweep has not passed.
    ahead: u32,
    /// `None` during the first sweep, which looks at every place.
    this_sweep: Option<BinaryHeap<Reverse<u32>>>,
    next_sweep: Vec<Reverse<u32>>,
}

impl Worklist {
    /// Starts with all of `order`, whose blocks are numbered below `count`.
    pub(crate) fn new(order: Vec<BlockId>, count: usize) -> Worklist {
        let mut places = vec![0; count];
        order.iter().zip(0..).for_each(|(block, place)| places[block.index()] = place);
        let is_listed = vec![true; order.len()];
        Worklist { order, places, is_listed, ahead: 0, this_sweep: None, next_sweep: Vec::new() }
    }

    pub fn push(&mut self, block: BlockId) {
        let place = self.places[block.index()];
        if std::mem::replace(&mut self.is_listed[place as usize], true) {
            return;
        }
        match &mut self.this_sweep {
            Some(sweep) if place >= self.ahead => sweep.push(Reverse(place)),
            _ => self.next_sweep.push(Reverse(place)),
        }
    }

    pub fn pop(&mut self) -> Option<BlockId> {
        let in_this_sweep = match &mut self.this_sweep {
            None => ((self.ahead as usize) < self.order.len()).then_some(Reverse(self.ahead)),
            Some(sweep) => sweep.pop(),
        };
        let Reverse(place) = match in_this_sweep {
            Some(place) => place,
            None => self.this_sweep.insert(std::mem::take(&mut self.next_sweep).into()).pop()?,
        };
        self.ahead = place + 1;
        self.is_listed[place as usize] = false;
        Some(self.order[place as usize])
    }
}
