//! Moves chains of blocks to where their branches reach with a short form, and their unwind rows
//! follow on from their neighbours'.

use rustc_hash::FxHashMap;
use sotrim_cfg::Unwind;
use sotrim_isa::Op;

use super::{Exit, Node};
use crate::cost::{Bytes, Cost};
use crate::estimate::branch_size;

const ROUNDS: usize = 2;
/// How many chains on each side of a gap may have a short branch across it, as far as a move's
/// price goes.
const NEIGHBOURS: usize = 6;
/// These two keep the time linear.
const FURTHEST_MOVE: usize = 1000;
const MOST_TRIES: usize = 8;

/// The forms of a branch.
#[derive(Clone, Copy)]
struct Reach {
    short: Bytes,
    long: Bytes,
    /// How far the short form goes.
    back: Bytes,
    forth: Bytes,
}

impl Reach {
    fn size(&self, distance: Bytes) -> Bytes {
        if (-self.back..=self.forth).contains(&distance) {
            self.short
        } else {
            self.long
        }
    }
}

#[derive(Default)]
pub struct Reaches(FxHashMap<Op, Reach>);

impl Reaches {
    fn of(&mut self, op: Op) -> Reach {
        /// A form that reaches this far is as good as any, within a function.
        const FAR: Bytes = 1 << 14;
        *self.0.entry(op).or_insert_with(|| {
            let short = branch_size(&op, 8);
            let limit = |sign: Bytes| {
                let is_short = |distance: Bytes| branch_size(&op, sign * distance) == short;
                let bits = (0..FAR.ilog2()).rev().map(|bit| 1 << bit);
                bits.fold(0, |limit, bit| {
                    if is_short(limit + bit) {
                        limit + bit
                    } else {
                        limit
                    }
                })
            };
            Reach {
                short,
                long: branch_size(&op, FAR),
                back: limit(-1),
                forth: limit(1),
            }
        })
    }
}

/// A place in a chain.
#[derive(Clone, Copy, Default)]
struct Point {
    chain: usize,
    offset: Bytes,
}

struct Branch {
    from: Point,
    to: Point,
    reach: Reach,
}

#[derive(Default)]
struct Chain {
    blocks: Vec<usize>,
    start: Bytes,
    size: Bytes,
    /// Where it is in the order.
    place: usize,
    /// The branches that leave it or enter it.
    branches: Vec<usize>,
    is_movable: bool,
}

struct Layout<'a> {
    nodes: &'a [Node],
    cost: Cost<'a>,
    chains: Vec<Chain>,
    order: Vec<usize>,
    branches: Vec<Branch>,
    /// The bytes of all but `branches`.
    rest: Bytes,
}

/// The new order of the blocks, if it is smaller than the old.
pub fn order(
    nodes: &[Node],
    chains: Vec<Vec<usize>>,
    cost: Cost,
    reaches: &mut Reaches,
) -> Option<Vec<usize>> {
    let all: Vec<usize> = (0..nodes.len()).collect();
    let falls = |&from: &usize, &to: &usize| nodes[from].followers().any(|it| it == to);
    let old = all.chunk_by(falls).map(<[usize]>::to_vec).collect();
    let before = Layout::new(nodes, old, cost, reaches).size();
    let mut layout = Layout::new(nodes, chains, cost, reaches);
    for _ in 0..ROUNDS {
        let mut has_moved = false;
        for chain in 0..layout.chains.len() {
            has_moved |= layout.improve(chain);
        }
        if !has_moved {
            break;
        }
    }
    let blocks = layout
        .order
        .iter()
        .flat_map(|&it| &layout.chains[it].blocks);
    (layout.size() < before).then(|| blocks.copied().collect())
}

/// The branches and jumps at the end of a block, given the one that it falls into.
fn exits(node: &Node, follower: Option<usize>) -> [Option<Exit>; 2] {
    match (node.taken, node.next) {
        (taken, Some(next)) if follower.is_some() && next.to == follower => [taken, None],
        (Some(taken), Some(next)) if follower.is_some() => [
            Some(Exit {
                op: taken.op,
                ..next
            }),
            None,
        ],
        (taken, next) => [taken, next],
    }
}

impl<'a> Layout<'a> {
    fn new(
        nodes: &'a [Node],
        runs: Vec<Vec<usize>>,
        cost: Cost<'a>,
        reaches: &mut Reaches,
    ) -> Self {
        let mut starts = vec![Point::default(); nodes.len()];
        let (mut chains, mut pending, mut start, mut rest) = (Vec::new(), Vec::new(), 0, 0);
        for (chain, blocks) in runs.into_iter().enumerate() {
            let mut offset = 0;
            for (index, &block) in blocks.iter().enumerate() {
                let (node, follower) = (&nodes[block], blocks.get(index + 1).copied());
                starts[block] = Point { chain, offset };
                offset += node.size;
                for exit in exits(node, follower).into_iter().flatten() {
                    let reach = reaches.of(exit.op);
                    // Most branches within a function are short.
                    offset += exit.to.map_or(reach.long, |_| reach.short);
                    match exit.to {
                        Some(to) => pending.push((Point { chain, offset }, to, reach)),
                        None => rest += reach.long,
                    }
                }
                rest +=
                    follower.map_or(0, |it| cost.row_change(node.last_row, nodes[it].first_row));
            }
            chains.push(Chain {
                is_movable: chain > 0 && blocks.iter().all(|&it| !nodes[it].is_listed),
                blocks,
                start,
                size: offset,
                place: chain,
                branches: Vec::new(),
            });
            start += offset;
        }
        let mut branches = Vec::with_capacity(pending.len());
        for (from, to, reach) in pending {
            let to = starts[to];
            if from.chain != to.chain && reach.short != reach.long {
                chains[from.chain].branches.push(branches.len());
                chains[to.chain].branches.push(branches.len());
                branches.push(Branch { from, to, reach });
            } else {
                rest += reach.size(to.offset - from.offset);
            }
        }
        let order = (0..chains.len()).collect();
        Layout {
            nodes,
            cost,
            chains,
            order,
            branches,
            rest,
        }
    }

    fn size(&self) -> Bytes {
        let branches = self
            .branches
            .iter()
            .map(|it| self.branch_size(it, |chain| self.chains[chain].start));
        let rows = (0..self.order.len()).map(|place| self.between(place, place + 1));
        self.rest + branches.chain(rows).sum::<Bytes>()
    }

    fn branch_size(&self, branch: &Branch, start: impl Fn(usize) -> Bytes) -> Bytes {
        let address = |point: Point| start(point.chain) + point.offset;
        branch.reach.size(address(branch.to) - address(branch.from))
    }

    /// The unwind rules between the chains at two places. The next function is taken to start as
    /// this one does.
    fn between(&self, before: usize, after: usize) -> Bytes {
        let blocks = |place: usize| &self.chains[self.order[place % self.order.len()]].blocks;
        let last = blocks(before)
            .last()
            .map_or(Unwind::DontCare, |&it| self.nodes[it].last_row);
        self.cost
            .row_change(last, self.nodes[blocks(after)[0]].first_row)
    }

    /// Tries the chain beside each of those to which it has a long branch.
    fn improve(&mut self, chain: usize) -> bool {
        let moved = &self.chains[chain];
        if !moved.is_movable {
            return false;
        }
        let branches = moved.branches.iter().map(|&it| &self.branches[it]);
        let long = branches
            .filter(|it| self.branch_size(it, |chain| self.chains[chain].start) != it.reach.short);
        let partners = long.map(|it| self.chains[it.from.chain + it.to.chain - chain].place);
        let is_elsewhere = |gap: &usize| *gap > 0 && *gap != moved.place && *gap != moved.place + 1;
        let gaps = partners
            .flat_map(|place| [place, place + 1])
            .filter(is_elsewhere);
        let gaps = gaps
            .filter(|gap| gap.abs_diff(moved.place) <= FURTHEST_MOVE)
            .take(MOST_TRIES);
        match gaps.map(|gap| (self.growth(chain, gap), gap)).min() {
            Some((..0, gap)) => {
                self.move_to(chain, gap);
                true
            }
            _ => false,
        }
    }

    /// How the function grows if `chain` goes before the one at `gap`.
    fn growth(&self, chain: usize, gap: usize) -> Bytes {
        let moved = &self.chains[chain];
        let before_gap = &self.chains[self.order[gap - 1]];
        let goes_on = gap > moved.place;
        let new_start = |other: usize| {
            let Chain { start, place, .. } = self.chains[other];
            if other == chain {
                before_gap.start + before_gap.size - if goes_on { moved.size } else { 0 }
            } else if moved.place < place && place < gap {
                start - moved.size
            } else if gap <= place && place < moved.place {
                start + moved.size
            } else {
                start
            }
        };
        let around = |place: usize| &self.order[place.saturating_sub(NEIGHBOURS)..place];
        let near = around(moved.place)
            .iter()
            .chain(around(gap))
            .chain([&chain]);
        let mut concerned: Vec<usize> = near
            .flat_map(|&it| self.chains[it].branches.iter().take(64))
            .copied()
            .collect();
        concerned.sort_unstable();
        concerned.dedup();
        let growth = |&branch: &usize| {
            let branch = &self.branches[branch];
            self.branch_size(branch, new_start)
                - self.branch_size(branch, |it| self.chains[it].start)
        };
        let from = moved.place;
        let old_rows = self.between(from - 1, from)
            + self.between(from, from + 1)
            + self.between(gap - 1, gap);
        let new_rows = self.between(from - 1, from + 1)
            + self.between(gap - 1, from)
            + self.between(from, gap);
        concerned.iter().map(growth).sum::<Bytes>() + new_rows - old_rows
    }

    fn move_to(&mut self, chain: usize, gap: usize) {
        let from = self.chains[chain].place;
        let places = from.min(gap)..gap.max(from + 1);
        let mut start = self.chains[self.order[places.start]].start;
        if gap > from {
            self.order[places.clone()].rotate_left(1);
        } else {
            self.order[places.clone()].rotate_right(1);
        }
        for place in places {
            let chain = &mut self.chains[self.order[place]];
            (chain.place, chain.start) = (place, start);
            start += chain.size;
        }
    }
}
