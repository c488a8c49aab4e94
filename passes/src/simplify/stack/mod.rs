//! Moves the stack pointer less often, because each move costs an instruction and an unwind rule.
//!
//! Where arguments are pushed, compilers allocate and release stack around every call. Here the stack pointer may
//! stay lower than it was by some *slack*: a release and the next allocation then cancel, and a push can be a store.
//!
//! Every byte of the stack keeps its address and stays at or above the stack pointer, and the slack is zero at every
//! call, return and instruction that is not understood. So only the offsets from the stack pointer change, and nothing
//! need be known of what the stack holds. Blocks that an edge joins agree on the slack, and [`plan`] finds the
//! cheapest way through each block.
//!
//! Rule 3: every store stays, at its address and in its order. Rule 5: a block with a probe, a marker or a trap has no
//! slack.

mod plan;

use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Cfa, Entries, Handler, Id, Liveness, Program, Reached, Unwind};

use self::plan::{LEVELS, NEVER, Plan, Planner, Price};
use crate::Context;

/// Each sweep lets a better slack spread by one block at least.
const SWEEPS: usize = 6;

/// The ends of blocks, in sets that have one slack.
struct Joints {
    of_end: Vec<usize>,
    /// In words, for each set.
    slack: Vec<usize>,
    is_fixed: Vec<bool>,
    /// Ends that depend on each other share a group, which changes as a whole or not at all.
    groups: UnionFind<usize>,
}

fn start(block: BlockId) -> usize {
    2 * block.index()
}

fn end(block: BlockId) -> usize {
    2 * block.index() + 1
}

pub fn run(program: &mut Program, context: &mut Context) {
    if program.convention().link.is_some() {
        return;
    }
    let entries = program.entries();
    let liveness = Liveness::new(program, &entries);
    let order: Vec<BlockId> = program.block_order().collect();
    let planner = || Planner::new(program, &liveness, context.options);
    let plans: Vec<Option<Plan>> = order.par_iter().map_init(planner, |planner, &block| planner.plan(block)).collect();
    let mut joints = Joints::new(program, &entries, &order, &plans);
    joints.choose(program, &order, &plans, context.options.stress);

    let rewritten: Vec<_> = (order.par_iter().zip(&plans))
        .map_init(planner, |planner, (&block, plan)| {
            let insts = planner.apply(plan.as_ref()?, joints.at(start(block)), joints.at(end(block)));
            let is_same = insts
                .iter()
                .map(|(inst, slack)| (inst, *slack))
                .eq(program.blocks[block].insts.iter().map(|inst| (inst, 0)));
            (!is_same).then_some((block, insts))
        })
        .collect();
    let mut allowed = FxHashMap::default();
    for (block, insts) in rewritten.into_iter().flatten() {
        if *allowed.entry(joints.groups.find(start(block))).or_insert_with(|| context.allow()) {
            let lowered = insts
                .into_iter()
                .map(|(inst, slack)| sotrim_cfg::Inst { unwind: lowered(program, inst.unwind, slack), ..inst });
            program.blocks[block].insts = lowered.collect();
        }
    }
    // The unwinder pops the arguments before it enters a landing pad. It now leaves the pad's slack.
    let word = u16::from(program.convention().pointer_size);
    for inst in program.blocks.values_mut().iter_mut().flat_map(|block| &mut block.insts) {
        if let Handler::Land { pad, actions, args_size } = inst.handler()
            && allowed.get(&joints.groups.find(start(pad))) == Some(&true)
        {
            let args_size = args_size.saturating_sub(joints.at(start(pad)) as u16 * word);
            inst.set_handler(Handler::Land { pad, actions, args_size });
        }
    }
}

/// The row for a stack pointer that is `bytes` lower.
fn lowered(program: &mut Program, unwind: Unwind, bytes: i64) -> Unwind {
    let Some(row) = unwind.row().filter(|_| bytes != 0 && plan::counts_from_stack(program, unwind)) else {
        return unwind;
    };
    let mut row = program.rows[row].clone();
    if let Cfa::Offset { offset, .. } = &mut row.cfa {
        *offset += bytes;
    }
    Unwind::Row(program.rows.intern(row))
}

impl Joints {
    fn new(program: &Program, entries: &Entries, order: &[BlockId], plans: &[Option<Plan>]) -> Joints {
        let count = 2 * program.blocks.len();
        let (mut sets, mut fixed) = (UnionFind::new(count), Vec::new());
        let is_entered = |block: BlockId| entries[block].reached.intersects(!(Reached::CASE | Reached::LANDING_PAD));
        for (&block, plan) in order.iter().zip(plans) {
            match plan {
                None => fixed.extend([start(block), end(block)]),
                Some(plan) if plan.keeps_slack() => _ = sets.union(start(block), end(block)),
                Some(_) => {}
            }
            fixed.extend(is_entered(block).then_some(start(block)));
            for successor in program.successors(block) {
                if is_entered(successor) {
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
        let of_end = sets.into_labeling();
        let mut is_fixed = vec![false; count];
        fixed.into_iter().for_each(|end| is_fixed[of_end[end]] = true);
        Joints { of_end, slack: vec![0; count], is_fixed, groups }
    }

    fn at(&self, end: usize) -> usize {
        self.slack[self.of_end[end]]
    }

    /// Gives each set in turn the slack that is cheapest while the others keep theirs.
    fn choose(&mut self, program: &Program, order: &[BlockId], plans: &[Option<Plan>], stress: bool) {
        let word = u16::from(program.convention().pointer_size);
        let mut own: FxHashMap<usize, [Price; LEVELS]> = FxHashMap::default();
        let mut neighbours: Vec<Vec<(&Plan, usize, usize)>> = vec![Vec::new(); self.slack.len()];
        for (&block, plan) in order.iter().zip(plans) {
            for inst in &program.blocks[block].insts {
                let Handler::Land { pad, args_size, .. } = inst.handler() else { continue };
                let prices = own.entry(self.of_end[start(pad)]).or_default();
                for (slack, price) in (0..).zip(prices) {
                    let left = args_size.checked_sub(slack * word);
                    *price = NEVER.min(*price + left.map_or(NEVER, plan::args_size_price));
                }
            }
            let (from, to) = (self.of_end[start(block)], self.of_end[end(block)]);
            for set in std::iter::once(from).chain((to != from).then_some(to)) {
                neighbours[set].extend(plan.as_ref().map(|plan| (plan, from, to)));
            }
        }
        for _ in 0..SWEEPS {
            let mut changed = false;
            for (set, blocks) in neighbours.iter().enumerate().filter(|(set, _)| !self.is_fixed[*set]) {
                let price = |slack: usize| {
                    let at = |other| if other == set { slack } else { self.slack[other] };
                    let through = blocks.iter().map(|&(plan, from, to)| i64::from(plan.price(at(from), at(to))));
                    let total = through.sum::<i64>() + own.get(&set).map_or(0, |own| own[slack].into());
                    if stress && total < NEVER.into() { -(slack as i64) } else { total }
                };
                let best =
                    (0..if blocks.is_empty() { 1 } else { LEVELS }).min_by_key(|&slack| price(slack)).unwrap_or(0);
                changed |= std::mem::replace(&mut self.slack[set], best) != best;
            }
            if !changed {
                break;
            }
        }
    }
}
