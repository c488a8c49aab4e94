//! Lets long branches to one target share one of them: the others take a short branch to it.
//!
//! A relay is a jump, or a branch on the same condition, so it goes on to the same place with nothing changed. It
//! works on the final order, and runs last.
//!
//! Rules 2 and 5: only loose branches take part, and none of the added jumps is indirect.

use sotrim_cfg::{Block, BlockId, Program};
use sotrim_isa::{Flow, Op};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, is_loose, set_of};
use crate::layout::placement::{Placement, branch_size};
use crate::share::tails::group_by;

/// What the layout will encode at the end of a block.
#[derive(Clone, Copy)]
struct Edge {
    from: BlockId,
    to: BlockId,
    op: Op,
    /// What it saves by being short.
    excess: Bytes,
}

#[derive(Clone, Copy)]
enum Relay {
    Existing(Edge),
    /// A new jump after this block, which does not run on.
    After(BlockId),
}

/// Estimates may be a little out, and a branch that misses its relay grows back.
const MARGIN: Bytes = 4;
/// How many long branches to one target are weighed together.
const NEIGHBOURS: usize = 48;

pub fn run(program: &mut Program, context: &mut Context) {
    let placement = Placement::new(program);
    let gaps: Vec<BlockId> = program.block_order().filter(|&block| !placement.falls_through(program, block)).collect();
    let edges = program.block_order().flat_map(|block| long_edges(program, &placement, block));
    let (groups, _) = group_by(edges, |edge| Some(edge.to));
    let mut plans = Vec::new();
    for mut edges in groups {
        edges.reverse();
        while let Some(&first) = edges.last() {
            let near: Vec<Edge> = edges.iter().rev().take(NEIGHBOURS).copied().collect();
            let first_gap = gaps.partition_point(|&gap| placement.end(gap) < placement.end(first.from));
            let new = gaps[first_gap.saturating_sub(2)..].iter().take(10).map(|&gap| Relay::After(gap));
            let weigh = |relay: Relay| {
                let cold = |edge: &&Edge| {
                    let [from, to] = [edge.from, edge.to].map(|block| context.jump_price_at(program, block));
                    context.pays(edge.excess - from.min(to))
                };
                let guests: Vec<Edge> =
                    near.iter().filter(cold).filter(|edge| serves(program, &placement, relay, edge)).copied().collect();
                let saving = guests.iter().map(|guest| guest.excess).sum::<Bytes>()
                    - price(program, context, &placement, relay, first.to);
                let has_first = guests.iter().chain(relay.edge()).any(|edge| edge.is(&first));
                (has_first && !guests.is_empty()).then_some((saving, relay, guests))
            };
            let best =
                near.iter().map(|&edge| Relay::Existing(edge)).chain(new).filter_map(weigh).max_by_key(|plan| plan.0);
            match best.filter(|plan| context.pays(plan.0)) {
                Some((_, relay, guests)) => {
                    let rest = edges.split_off(edges.len() - near.len());
                    edges.extend(
                        rest.into_iter().filter(|edge| !guests.iter().chain(relay.edge()).any(|used| used.is(edge))),
                    );
                    plans.push((relay, guests));
                }
                None => drop(edges.pop()),
            }
        }
    }
    apply(program, context, plans);
}

impl Edge {
    fn is(&self, other: &Edge) -> bool {
        (self.from, self.op.flow) == (other.from, other.op.flow)
    }
}

impl Relay {
    fn edge(&self) -> Option<&Edge> {
        match self {
            Relay::Existing(edge) => Some(edge),
            Relay::After(_) => None,
        }
    }
}

fn long_edges(program: &Program, placement: &Placement, from: BlockId) -> impl Iterator<Item = Edge> {
    let (block, isa) = (&program.blocks[from], set_of(program, from).isa());
    let branch = block
        .terminator()
        .filter(|last| last.op.effects.writes.is_empty() && is_loose(&block.insts, block.insts.len() - 1));
    let branch =
        branch.zip(block.taken()).filter(|&(_, taken)| Some(taken) != block.next).and_then(|(branch, taken)| {
            if placement.follower(from) == Some(taken) {
                isa.invert(&branch.op).zip(block.next)
            } else {
                Some((branch.op, taken))
            }
        });
    let jump = block.next.filter(|&next| !placement.falls_through(program, from) && block.taken() != Some(next));
    let edge = move |(op, to): (Op, BlockId)| {
        let excess = branch_size(&op, placement.start(to) - placement.end(from)) - branch_size(&op, 0);
        (excess > 0).then_some(Edge { from, to, op, excess })
    };
    branch.into_iter().chain(jump.map(|next| (isa.jump(), next))).filter_map(edge)
}

fn serves(program: &Program, placement: &Placement, relay: Relay, guest: &Edge) -> bool {
    let (after, same_way) = match relay {
        Relay::After(gap) => (gap, true),
        Relay::Existing(host) => {
            let row = |edge: &Edge| program.blocks[edge.from].terminator().map(|branch| branch.unwind);
            (
                host.from,
                !host.is(guest) && (host.op.flow == Flow::Jump || (host.op == guest.op && row(&host) == row(guest))),
            )
        }
    };
    let distance = placement.end(after) - placement.end(guest.from);
    let furthest = if distance < 0 { distance - MARGIN - 2 * Cost::op(&guest.op) } else { distance + MARGIN };
    same_way && set_of(program, after) == guest.op.set && branch_size(&guest.op, furthest) == branch_size(&guest.op, 0)
}

fn price(program: &Program, context: &Context, placement: &Placement, relay: Relay, target: BlockId) -> Bytes {
    let Relay::After(gap) = relay else { return 0 };
    let (cost, row) = (Cost::new(program, context.options), program.unwind_at(target));
    let before = program.blocks[gap].next.map_or_else(
        || program.blocks[gap].insts.last().map_or(row, |last| last.unwind),
        |next| program.unwind_at(next),
    );
    let after = placement.follower(gap).map_or(row, |follower| program.unwind_at(follower));
    let rules = cost.row_change(before, row) + cost.row_change(row, after) - cost.row_change(before, after);
    Cost::jump(set_of(program, gap), false) + rules.max(0)
}

fn apply(program: &mut Program, context: &mut Context, plans: Vec<(Relay, Vec<Edge>)>) {
    // Blocks are split last, so that until then each edge is still at the end of its own block.
    let (mut splits, mut insertions) = (Vec::new(), Insertions::default());
    for (relay, mut guests) in plans {
        guests.retain(|_| context.allow());
        let Some(&Edge { to, .. }) = guests.first() else { continue };
        let (after, joins) = match relay {
            Relay::After(gap) => (gap, None),
            Relay::Existing(host) => (host.from, Some(host)),
        };
        if joins.is_some_and(|host| host.op.flow == Flow::Branch) {
            splits.push((after, guests));
            continue;
        }
        let function = program.blocks[after].function;
        let relay = insertions.insert(program, after, Block::new(function, Vec::new(), Some(to)));
        guests.iter().chain(&joins).for_each(|edge| retarget(program, edge.from, to, relay));
    }
    let mut end_of: sotrim_cfg::IdVec<BlockId, BlockId> = program.blocks.ids().collect();
    for (host, guests) in splits {
        let branch = program.blocks[host].insts.len() - 1;
        end_of[host] = if branch == 0 { host } else { insertions.split(program, host, branch) };
        guests.iter().for_each(|edge| retarget(program, end_of[edge.from], edge.to, end_of[host]));
    }
    insertions.finish(program);
}

fn retarget(program: &mut Program, from: BlockId, old: BlockId, new: BlockId) {
    let block = &mut program.blocks[from];
    if block.next == Some(old) {
        block.next = Some(new);
    } else if let Some(branch) = block.insts.last_mut().filter(|last| last.destination() == Some(old)) {
        branch.set_operand(Some(sotrim_cfg::Ref::branch(new)));
    }
}
