//! `stack`: moves the stack pointer less often, because each move costs an instruction and an
//! unwind rule.
//!
//! Where arguments are pushed, compilers allocate and release stack around every call. Here the
//! stack pointer may stay lower than it was by some *slack*: a release and the next allocation then
//! cancel, and a push can be a store.
//!
//! ```text
//! call f                  call f
//! add  esp, 16            mov  [esp], eax
//! sub  esp, 12     =>     call g
//! push eax
//! call g
//! ```
//!
//! Blocks that an edge joins must agree on the slack. [`prices`] finds the cheapest way through
//! each block from each slack to each other, [`boundaries`] chooses the slack between blocks, and
//! [`plan`] writes the instructions.
//!
//! It is sound because every byte of the stack keeps its address and stays at or above the stack
//! pointer, and the slack is zero at every call, return and instruction that is not understood. So
//! only the offsets from the stack pointer change, and nothing need be known of what the stack
//! holds. Every store stays, at its address and in its order (rule 3). A block with a probe, a
//! marker or a trap has no slack (rule 5).

mod boundaries;
mod plan;
mod prices;

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::frame::Frames;
use sotrim_cfg::{BlockId, Cfa, Handler, Inst, Program, Unwind};

use self::boundaries::Boundaries;
use self::plan::BlockPlanner;
use self::prices::BlockPrices;
use crate::Context;

/// The blocks of a task share a planner, and so what it remembers. That is worth more than an even
/// load.
const TASKS_A_THREAD: usize = 2;

pub fn run(program: &mut Program, context: &mut Context) {
    if program.convention().link.is_some() {
        return;
    }
    let analyses = &mut context.analyses;
    let (liveness, frames) = (analyses.liveness(program), analyses.frames(program));
    let (entries, order) = (analyses.entries(program), analyses.block_order(program));
    let options = context.options;
    let blocks_a_task = order.len() / (TASKS_A_THREAD * rayon::current_num_threads());
    let planner = || BlockPlanner::new(program, &liveness, &frames, options);

    let blocks = order.par_iter().with_min_len(blocks_a_task);
    let prices: Vec<Option<Arc<BlockPrices>>> = blocks
        .map_init(planner, |planner, &block| planner.price(block))
        .collect();
    let mut boundaries = Boundaries::new(program, &entries, &order, &prices);
    boundaries.choose_slacks(program, &order, &prices, options.stress);

    let rewrite = |planner: &mut BlockPlanner,
                   (&block, prices): (&BlockId, &Option<Arc<BlockPrices>>)| {
        let (from, to) = (
            boundaries.slack_at_start(block),
            boundaries.slack_at_end(block),
        );
        if prices.as_ref()?.is_best_untouched && (from, to) == (0, 0) {
            return None;
        }
        let insts = planner.rewrite(block, from, to);
        let is_same = insts
            .iter()
            .copied()
            .eq(program.blocks[block].insts.iter().map(|&inst| (inst, 0)));
        (!is_same).then_some((block, insts))
    };
    let blocks = order.par_iter().zip(&prices).with_min_len(blocks_a_task);
    let rewritten: Vec<(BlockId, Vec<(Inst, i64)>)> =
        blocks.map_init(planner, rewrite).flatten_iter().collect();

    let mut allowed = FxHashMap::default();
    for (block, insts) in rewritten {
        if *allowed
            .entry(boundaries.group_of(block))
            .or_insert_with(|| context.allow())
        {
            let mut lowered_insts = Vec::with_capacity(insts.len());
            for (inst, slack) in insts {
                lowered_insts.push(Inst {
                    unwind: lowered(program, &frames, inst.unwind, slack),
                    ..inst
                });
            }
            program.blocks[block].insts = lowered_insts;
        }
    }
    let slack_of_pad = |pad: BlockId| match allowed.get(&boundaries.group_of(pad)) {
        Some(true) => boundaries.slack_at_start(pad),
        _ => 0,
    };
    leave_slack_at_pads(program, slack_of_pad);
}

/// The row for a stack pointer that is `bytes` lower.
fn lowered(program: &mut Program, frames: &Frames, unwind: Unwind, bytes: i64) -> Unwind {
    let Some(row) = unwind.row() else {
        return unwind;
    };
    if bytes == 0 || frames.stack_top(unwind).is_none() {
        return unwind;
    }
    let mut row = program.rows[row].clone();
    if let Cfa::Offset { offset, .. } = &mut row.cfa {
        *offset += bytes;
    }
    Unwind::Row(program.rows.intern(row))
}

/// The unwinder pops a call's arguments before it enters the landing pad. It must now leave the
/// pad's slack.
fn leave_slack_at_pads(program: &mut Program, slack_of_pad: impl Fn(BlockId) -> usize + Sync) {
    let word = u16::from(program.convention().pointer_size);
    for block in program.find_blocks(|block| block.landing_pads().any(|pad| slack_of_pad(pad) > 0))
    {
        for inst in &mut program.blocks[block].insts {
            if let Handler::Land {
                pad,
                actions,
                args_size,
            } = inst.handler()
            {
                let args_size = args_size.saturating_sub(slack_of_pad(pad) as u16 * word);
                inst.set_handler(Handler::Land {
                    pad,
                    actions,
                    args_size,
                });
            }
        }
    }
}
