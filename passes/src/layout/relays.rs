//! `relays`: branch chaining. Long branches to one target share one of them, and the others take a
//! short branch to it.
//!
//! ```text
//! jne far    ; 6 bytes              jne r      ; 2 bytes
//! ...                       =>      ...
//! jne far    ; 6 bytes           r: jne far    ; 6 bytes
//! ```
//!
//! It is sound because a *relay* is a jump, or a branch on the same condition, so it goes on to the
//! same place with nothing changed. It works on the final order, and runs last. Only movable
//! branches take part, and none of the added jumps is indirect (rules 2 and 5).

use rayon::prelude::*;
use sotrim_cfg::{Block, BlockId, IdVec, Program, Ref};
use sotrim_isa::{Flow, Op};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, is_movable, set_of};
use crate::estimate::{LayoutEstimate, branch_size};
use crate::group::group_by;

/// Estimates may be a little out, and a branch that misses its relay grows back.
const MARGIN: Bytes = 4;
/// How many long branches to one target are weighed together.
const NEIGHBOURS: usize = 48;
/// How many places for a new jump are weighed, and how many of those lie before the first branch.
const GAPS: usize = 10;
const GAPS_BEFORE: usize = 2;
const TARGETS_A_TASK: usize = 32;

/// A branch or jump that the layout will encode at the end of a block, and that is longer than its
/// shortest form.
#[derive(Clone, Copy)]
struct LongBranch {
    from: BlockId,
    to: BlockId,
    op: Op,
    shortest: Bytes,
    /// What it saves by being short.
    excess: Bytes,
    /// Whether that is worth the time of one more jump.
    is_cold: bool,
}

impl LongBranch {
    /// A block has at most one branch and one jump.
    fn is(&self, other: &LongBranch) -> bool {
        (self.from, self.op.flow) == (other.from, other.op.flow)
    }
}

#[derive(Clone, Copy)]
enum Relay {
    Existing(LongBranch),
    /// A new jump after this block, which does not run on.
    After(BlockId),
}

/// A relay, and the branches that go through it.
struct Chain {
    relay: Relay,
    guests: Vec<LongBranch>,
}

impl Chain {
    fn uses(&self, branch: &LongBranch) -> bool {
        matches!(self.relay, Relay::Existing(host) if host.is(branch))
            || self.guests.iter().any(|guest| guest.is(branch))
    }
}

pub fn run(program: &mut Program, context: &mut Context) {
    let (layout, order) = (
        context.layout_estimate(program),
        context.analyses.block_order(program),
    );
    let gaps = context.find_blocks(program, |block| !layout.falls_through(program, block));
    let planner = RelayPlanner {
        program,
        context,
        layout: &layout,
        gaps,
    };
    let branches: Vec<LongBranch> = order
        .par_iter()
        .flat_map_iter(|&block| planner.long_branches(block))
        .collect();
    let by_target = group_by(branches, |branch| Some(branch.to)).groups;
    let chains = by_target
        .into_par_iter()
        .with_max_len(TARGETS_A_TASK)
        .flat_map_iter(|branches| planner.plan(branches))
        .collect();
    apply(program, context, chains);
}

struct RelayPlanner<'a> {
    program: &'a Program,
    context: &'a Context<'a>,
    layout: &'a LayoutEstimate,
    /// The blocks after which a jump can be put, in layout order.
    gaps: Vec<BlockId>,
}

impl RelayPlanner<'_> {
    fn long_branches(&self, from: BlockId) -> impl Iterator<Item = LongBranch> {
        let exits = [self.branch_of(from), self.jump_of(from)];
        exits.into_iter().flatten().filter_map(move |(op, to)| {
            let shortest = branch_size(&op, 0);
            let excess = self.layout.branch_size(&op, from, to) - shortest;
            (excess > 0).then(|| {
                let [here, there] =
                    [from, to].map(|block| self.context.jump_price_at(self.program, block));
                LongBranch {
                    from,
                    to,
                    op,
                    shortest,
                    excess,
                    is_cold: self.context.pays(excess - here.min(there)),
                }
            })
        })
    }

    /// The branch at the end of a block as the layout will encode it, if it may go through a relay.
    fn branch_of(&self, from: BlockId) -> Option<(Op, BlockId)> {
        let block = &self.program.blocks[from];
        let (branch, taken) = block.terminator().zip(block.taken())?;
        let is_plain =
            branch.op.effects.writes.is_empty() && is_movable(&block.insts, block.insts.len() - 1);
        if !is_plain || Some(taken) == block.next {
            None
        } else if self.layout.follower(from) == Some(taken) {
            branch.op.isa().invert(&branch.op).zip(block.next)
        } else {
            Some((branch.op, taken))
        }
    }

    /// The jump that the layout will add at the end of a block.
    fn jump_of(&self, from: BlockId) -> Option<(Op, BlockId)> {
        let block = &self.program.blocks[from];
        let next = block.next?;
        let is_needed =
            !self.layout.falls_through(self.program, from) && block.taken() != Some(next);
        is_needed.then(|| (set_of(self.program, from).isa().jump(), next))
    }

    /// `branches` go to one target, and are in layout order. Each in turn gets the best relay that
    /// it can have.
    fn plan(&self, mut branches: Vec<LongBranch>) -> Vec<Chain> {
        let mut chains = Vec::new();
        branches.reverse();
        while let Some(&first) = branches.last() {
            let near: Vec<LongBranch> = branches.iter().rev().take(NEIGHBOURS).copied().collect();
            let next_gap = self
                .gaps
                .partition_point(|&gap| self.layout.end(gap) < self.layout.end(first.from));
            let gaps = self.gaps[next_gap.saturating_sub(GAPS_BEFORE)..]
                .iter()
                .take(GAPS);
            let relays = near
                .iter()
                .copied()
                .map(Relay::Existing)
                .chain(gaps.copied().map(Relay::After));
            match relays
                .filter_map(|relay| self.weigh(relay, &near))
                .max_by_key(|&(saving, _)| saving)
            {
                Some((saving, chain)) if self.context.pays(saving) => {
                    let rest = branches.split_off(branches.len() - near.len());
                    branches.extend(rest.into_iter().filter(|branch| !chain.uses(branch)));
                    chains.push(chain);
                }
                _ => _ = branches.pop(),
            }
        }
        chains
    }

    /// What a relay saves among `near`. `None` unless the first of those takes part.
    fn weigh(&self, relay: Relay, near: &[LongBranch]) -> Option<(Bytes, Chain)> {
        let is_guest = |branch: &LongBranch| branch.is_cold && self.serves(relay, branch);
        let first_is_host = matches!(relay, Relay::Existing(host) if host.is(&near[0]));
        if !first_is_host && !is_guest(&near[0]) {
            return None;
        }
        let guests: Vec<LongBranch> = near.iter().copied().filter(is_guest).collect();
        if guests.is_empty() {
            return None;
        }
        let price = match relay {
            Relay::Existing(_) => 0,
            Relay::After(gap) => self.price_of_jump(gap, near[0].to),
        };
        Some((
            guests.iter().map(|guest| guest.excess).sum::<Bytes>() - price,
            Chain { relay, guests },
        ))
    }

    /// Whether a branch can go through a relay in its shortest form.
    fn serves(&self, relay: Relay, guest: &LongBranch) -> bool {
        let (Relay::After(after) | Relay::Existing(LongBranch { from: after, .. })) = relay;
        if let Relay::Existing(host) = relay {
            let row = |branch: &LongBranch| {
                self.program.blocks[branch.from]
                    .terminator()
                    .map(|last| last.unwind)
            };
            let goes_the_same_way =
                host.op.flow == Flow::Jump || (host.op == guest.op && row(&host) == row(guest));
            if host.is(guest) || !goes_the_same_way {
                return false;
            }
        }
        let distance = self.layout.end(after) - self.layout.end(guest.from);
        let furthest = if distance < 0 {
            distance - MARGIN - 2 * Cost::op(&guest.op)
        } else {
            distance + MARGIN
        };
        branch_size(&guest.op, furthest) == guest.shortest
            && set_of(self.program, after) == guest.op.set
    }

    /// Of a new jump to `target` after `gap`, with the changes of unwind row around it.
    fn price_of_jump(&self, gap: BlockId, target: BlockId) -> Bytes {
        let (program, block) = (self.program, &self.program.blocks[gap]);
        let (cost, row) = (
            Cost::new(program, self.context.options),
            program.unwind_at(target),
        );
        let before = match block.next {
            Some(next) => program.unwind_at(next),
            None => block.insts.last().map_or(row, |last| last.unwind),
        };
        let after = self
            .layout
            .follower(gap)
            .map_or(row, |follower| program.unwind_at(follower));
        let rules = cost.row_change(before, row) + cost.row_change(row, after)
            - cost.row_change(before, after);
        Cost::jump(set_of(program, gap), false) + rules.max(0)
    }
}

fn apply(program: &mut Program, context: &mut Context, chains: Vec<Chain>) {
    // Blocks are split last, so that until then each branch is still at the end of its own block.
    let (mut splits, mut insertions) = (Vec::new(), Insertions::default());
    for Chain { relay, guests } in chains {
        let mut allowed = Vec::new();
        for guest in guests {
            if context.allow() {
                allowed.push(guest);
            }
        }
        let Some(&LongBranch { to, .. }) = allowed.first() else {
            continue;
        };
        let after = match relay {
            Relay::After(gap) => gap,
            Relay::Existing(host) if host.op.flow == Flow::Branch => {
                splits.push((host.from, allowed));
                continue;
            }
            // The host's jump moves into a block of its own, right after it.
            Relay::Existing(host) => {
                allowed.push(host);
                host.from
            }
        };
        let function = program.blocks[after].function;
        let relay = insertions.insert(program, after, Block::new(function, Vec::new(), Some(to)));
        for branch in allowed {
            retarget(program, branch.from, to, relay);
        }
    }
    let mut end_of: IdVec<BlockId, BlockId> = program.blocks.ids().collect();
    for (host, guests) in splits {
        let branch = program.blocks[host].insts.len() - 1;
        end_of[host] = if branch == 0 {
            host
        } else {
            insertions.split(program, host, branch)
        };
        for guest in guests {
            retarget(program, end_of[guest.from], guest.to, end_of[host]);
        }
    }
    insertions.finish(program);
}

fn retarget(program: &mut Program, from: BlockId, old: BlockId, new: BlockId) {
    let block = &mut program.blocks[from];
    if block.next == Some(old) {
        block.next = Some(new);
    } else if let Some(branch) = block
        .insts
        .last_mut()
        .filter(|last| last.destination() == Some(old))
    {
        branch.set_operand(Some(Ref::branch(new)));
    }
}
