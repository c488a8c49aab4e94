//! Chooses the slack at the start and the end of each block.

use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Entries, Handler, Id, Lists, Program, Reached};

use super::prices::{BlockPrices, LEVELS, NEVER, Price, args_size_price};

/// Each sweep lets a better slack spread by one block at least.
const SWEEPS: usize = 6;

/// The starts and ends of blocks, in sets that must have one slack since edges join them.
pub struct Boundaries {
    /// For each start and end, the one that stands for its set.
    sets: Vec<u32>,
    /// In words, for each set.
    slack: Vec<u8>,
    is_fixed: Vec<bool>,
    /// Sets that depend on each other share a group, which changes as a whole or not at all.
    groups: Vec<u32>,
}

fn start(block: BlockId) -> u32 {
    2 * block.index() as u32
}

fn end(block: BlockId) -> u32 {
    start(block) + 1
}

/// A block between two sets.
#[derive(Clone, Copy)]
struct Passage<'a> {
    prices: &'a BlockPrices,
    from: u32,
    to: u32,
}

impl Boundaries {
    /// `prices` has those of each block of `order`, or `None` for a block that must stay as it is.
    pub fn new(
        program: &Program,
        entries: &Entries,
        order: &[BlockId],
        prices: &[Option<Arc<BlockPrices>>],
    ) -> Self {
        let count = 2 * program.blocks.len();
        let (mut sets, mut fixed) = (UnionFind::<u32>::new(count), Vec::new());
        let is_entry = |block: BlockId| {
            entries[block]
                .reached
                .intersects(!(Reached::CASE | Reached::LANDING_PAD))
        };
        for (&block, prices) in order.iter().zip(prices) {
            match prices {
                None => fixed.extend([start(block), end(block)]),
                Some(prices) if prices.keeps_slack => _ = sets.union(start(block), end(block)),
                Some(_) => {}
            }
            if is_entry(block) {
                fixed.push(start(block));
            }
            for successor in program.successors(block) {
                if is_entry(successor) {
                    fixed.push(end(block));
                } else {
                    sets.union(end(block), start(successor));
                }
            }
        }
        let mut groups = sets.clone();
        for &block in order {
            groups.union(start(block), end(block));
        }
        let sets = sets.into_labeling();
        let mut is_fixed = vec![false; count];
        for boundary in fixed {
            is_fixed[sets[boundary as usize] as usize] = true;
        }
        Boundaries {
            sets,
            slack: vec![0; count],
            is_fixed,
            groups: groups.into_labeling(),
        }
    }

    pub fn slack_at_start(&self, block: BlockId) -> usize {
        self.slack[self.set_of(start(block)) as usize].into()
    }

    pub fn slack_at_end(&self, block: BlockId) -> usize {
        self.slack[self.set_of(end(block)) as usize].into()
    }

    pub fn group_of(&self, block: BlockId) -> u32 {
        self.groups[start(block) as usize]
    }

    fn set_of(&self, boundary: u32) -> u32 {
        self.sets[boundary as usize]
    }

    /// Gives each set in turn the slack that is cheapest while the others keep theirs.
    pub fn choose_slacks(
        &mut self,
        program: &Program,
        order: &[BlockId],
        prices: &[Option<Arc<BlockPrices>>],
        stress: bool,
    ) {
        let (passages, pad_prices) = rayon::join(
            || self.passages(order, prices),
            || self.pad_prices(program, order),
        );
        // A set need be weighed again only once a neighbour has changed.
        let mut is_stale: Vec<bool> = (0..self.slack.len())
            .map(|set| !passages[set].is_empty())
            .collect();
        for _ in 0..SWEEPS {
            for set in 0..self.slack.len() {
                if !is_stale[set] {
                    continue;
                }
                let price = |slack: usize| {
                    let slack_of = |other: u32| {
                        if other as usize == set {
                            slack
                        } else {
                            self.slack[other as usize].into()
                        }
                    };
                    let through = |passage: &Passage| {
                        passage
                            .prices
                            .price(slack_of(passage.from), slack_of(passage.to))
                    };
                    let at_pads = pad_prices
                        .get(&(set as u32))
                        .map_or(0, |prices| prices[slack]);
                    let total: i64 = passages[set]
                        .iter()
                        .map(through)
                        .chain([at_pads])
                        .map(i64::from)
                        .sum();
                    if stress && total < NEVER.into() {
                        -(slack as i64)
                    } else {
                        total
                    }
                };
                let best = (0..LEVELS).min_by_key(|&slack| price(slack)).unwrap_or(0) as u8;
                if self.slack[set] != best {
                    self.slack[set] = best;
                    for neighbour in passages[set]
                        .iter()
                        .flat_map(|passage| [passage.from, passage.to])
                    {
                        is_stale[neighbour as usize] = !self.is_fixed[neighbour as usize];
                    }
                }
                is_stale[set] = false;
            }
        }
    }

    /// For each set that is free to change, the blocks that start or end in it.
    fn passages<'a>(
        &self,
        order: &[BlockId],
        prices: &'a [Option<Arc<BlockPrices>>],
    ) -> Lists<Passage<'a>> {
        let mut pairs = Vec::new();
        for (&block, prices) in order.iter().zip(prices) {
            let Some(prices) = prices else { continue };
            let passage = Passage {
                prices,
                from: self.set_of(start(block)),
                to: self.set_of(end(block)),
            };
            if !self.is_fixed[passage.from as usize] {
                pairs.push((passage.from, passage));
            }
            if passage.to != passage.from && !self.is_fixed[passage.to as usize] {
                pairs.push((passage.to, passage));
            }
        }
        Lists::from_pairs(self.slack.len(), &pairs, |&(set, passage)| {
            (set as usize, passage)
        })
    }

    /// What each slack costs the calls whose landing pads start in a set. It cannot exceed their
    /// arguments.
    fn pad_prices(&self, program: &Program, order: &[BlockId]) -> FxHashMap<u32, [Price; LEVELS]> {
        let word = u16::from(program.convention().pointer_size);
        let mut by_set: FxHashMap<u32, [Price; LEVELS]> = FxHashMap::default();
        for inst in order.iter().flat_map(|&block| &program.blocks[block].insts) {
            let Handler::Land { pad, args_size, .. } = inst.handler() else {
                continue;
            };
            for (slack, price) in (0..).zip(by_set.entry(self.set_of(start(pad))).or_default()) {
                let left_to_pop = args_size.checked_sub(slack * word);
                *price = NEVER.min(*price + left_to_pop.map_or(NEVER, args_size_price));
            }
        }
        by_set
    }
}
