//! Literal pools: constants that stand among the code, where control does not run, for loads to
//! share.
//!
//! Pools are placed once, from estimated sizes. A load that then does not reach its literal keeps
//! the form that needs no pool.

use rustc_hash::FxHashMap;
use sotrim_isa::stubs::Stubs;
use sotrim_isa::{Code as Bytes, Op};

use super::{Item, ItemId, LayoutUnit, Special, UnitBody};

/// How far a load is taken to reach, with a margin for what the estimates miss.
const REACH: u64 = 960;
const ALIGN: u32 = 4;

pub struct Pooled {
    pub load: Op,
    /// `None` if the instruction holds its own constant.
    pub literal: Option<ItemId>,
}

/// Literals that go before an item.
struct LiteralPool {
    before: ItemId,
    literals: Vec<Bytes>,
}

#[derive(Default)]
struct PoolPlanner {
    pools: Vec<LiteralPool>,
    /// Each load, with its pool and its place there.
    loads: Vec<(ItemId, Op, usize, usize)>,
    /// What the next pool will hold, and where the first load of it is.
    waiting: Vec<Bytes>,
    first_use: u64,
    /// The last copy of each literal: its pool, its place there, and its estimated address.
    placed: FxHashMap<Bytes, (usize, usize, u64)>,
    /// The last place that control does not run into.
    gap: Option<(ItemId, u64)>,
    at: u64,
}

impl PoolPlanner {
    fn size(&self) -> u64 {
        self.waiting
            .iter()
            .map(|literal| literal.len() as u64)
            .sum()
    }

    /// Puts what is waiting in the last gap.
    fn flush(&mut self) {
        if self.waiting.is_empty() {
            return;
        }
        let Some((before, address)) = self.gap.take() else {
            return;
        };
        self.at += self.size();
        let literals = std::mem::take(&mut self.waiting);
        self.placed.extend(
            literals
                .iter()
                .enumerate()
                .map(|(place, &bytes)| (bytes, (self.pools.len(), place, address))),
        );
        self.pools.push(LiteralPool { before, literals });
    }

    fn reach_gap(&mut self, before: ItemId) {
        if self.at + self.size() > self.first_use + REACH {
            self.flush();
        }
        self.gap = Some((before, self.at));
    }

    fn load(&mut self, id: ItemId, load: Op, literal: Bytes) {
        let is_vector = !load.effects.writes.intersects(sotrim_isa::RegSet::GENERAL);
        let behind = self
            .placed
            .get(&literal)
            .filter(|placed| self.at - placed.2 < if is_vector { REACH } else { 4 * REACH });
        let (pool, place) = match (
            self.waiting.iter().position(|&waiting| waiting == literal),
            behind,
        ) {
            (Some(place), _) => (self.pools.len(), place),
            (None, Some(&(pool, place, _))) => (pool, place),
            (None, None) => {
                if self.waiting.is_empty() {
                    self.first_use = self.at;
                }
                self.waiting.push(literal);
                (self.pools.len(), self.waiting.len() - 1)
            }
        };
        self.loads.push((id, load, pool, place));
    }

    fn unit(&mut self, stubs: &dyn Stubs, number: usize, unit: &LayoutUnit) {
        let mut gaps = unit
            .blocks
            .iter()
            .filter(|block| block.follows_gap)
            .map(|block| block.first_item as usize)
            .peekable();
        for (index, item) in unit.items.iter().enumerate() {
            let (id, op) = (
                ItemId {
                    unit: number,
                    index,
                },
                &item.inst().op,
            );
            while gaps.next_if_eq(&index).is_some() {
                self.reach_gap(id);
            }
            if let Some((load, literal)) = stubs.literal(op) {
                self.load(id, load, literal);
                self.at += load.code.len() as u64;
            } else {
                let is_near = op.flow != sotrim_isa::Flow::Call;
                self.at += if op.fixup.is_some() {
                    op.typical_size(is_near).into()
                } else {
                    u64::from(item.len)
                };
            }
        }
        if !unit.open_ended {
            self.reach_gap(ItemId {
                unit: number,
                index: unit.items.len(),
            });
        }
    }
}

pub(super) fn place(stubs: &dyn Stubs, units: &mut [LayoutUnit]) {
    let mut planner = PoolPlanner::default();
    for (number, unit) in units.iter().enumerate() {
        match unit.body {
            UnitBody::Function(_) => planner.unit(stubs, number, unit),
            _ => planner.at += unit.body_size,
        }
    }
    planner.flush();
    let PoolPlanner { pools, loads, .. } = planner;

    // Each pool's literals move up by those of the earlier pools in its unit.
    let mut starts = Vec::with_capacity(pools.len());
    for pools in pools.chunk_by(|left, right| left.before.unit == right.before.unit) {
        let mut added = 0;
        for pool in pools {
            starts.push(ItemId {
                index: pool.before.index + added,
                ..pool.before
            });
            added += pool.literals.len();
        }
    }
    for (id, load, pool, place) in loads {
        let item = &mut units[id.unit].items[id.index];
        let literal = starts.get(pool).map(|start| ItemId {
            index: start.index + place,
            ..*start
        });
        item.make_special(
            load.code.len() as u32,
            Special::Pooled(Pooled { load, literal }),
        );
    }
    for pool in pools.iter().rev() {
        let (unit, index) = (&mut units[pool.before.unit], pool.before.index);
        let set = unit.set;
        let literal = |&bytes: &Bytes| {
            let mut item = Item::data(set, bytes.len() as u32, Special::Literal(bytes));
            item.constraints_mut().align = ALIGN as u8;
            item
        };
        unit.items
            .splice(index..index, pool.literals.iter().map(literal));
        unit.own_items += pool.literals.len();
        unit.align = unit.align.max(ALIGN);
        for block in &mut unit.blocks {
            if block.first_item as usize >= index {
                block.first_item += pool.literals.len() as u32;
            }
        }
    }
}
