//! `reorder`: schedules independent instructions alike, so that sequences which differ only in
//! order become equal.
//!
//! It saves nothing itself: `outline` and `tails` then find more. It works backwards from each call
//! and each block's end. Among the places that end alike, the instruction that most of them can
//! move last is moved last, and so on.
//!
//! ```text
//! mov  edi, 1      mov  esi, 2            mov  edi, 1      mov  edi, 1
//! mov  esi, 2      mov  edi, 1     =>     mov  esi, 2      mov  esi, 2
//! call f           call f                 call f           call f
//! ```
//!
//! It is sound because two instructions swap only if neither writes what the other touches, and one
//! unwind row holds for both. Accesses to memory keep their order (rule 3). Only ordinary
//! instructions move, and none passes one that is not (rules 1, 2 and 5).

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;
use sotrim_cfg::{BlockId, Inst, Liveness, Program, Ref};
use sotrim_isa::{Flow, Memory, Mobility, Op, RegSet, Via};

use crate::context::{Allow, Context};
use crate::cost::Bytes;
use crate::edit::is_ordinary;
use crate::group::group_by;

/// How far back an instruction is looked for.
const REACH: usize = 10;
/// About the most that sharing a reordered sequence saves at one place.
const LIKELY_SAVING: Bytes = 16;

/// Instructions of a block that may be reordered.
#[derive(Clone)]
struct SchedulingRegion {
    block: BlockId,
    indices: Range<usize>,
    /// The flags, if nothing in the region or after it reads them.
    ignored: RegSet,
}

/// What must be equal for two instructions to be shared.
type InstKey = (Op, Option<Ref>);

fn key(inst: &Inst) -> InstKey {
    (inst.op, inst.operand())
}

pub fn run(program: &mut Program, context: &mut Context) {
    let (liveness, order) = (
        context.analyses.liveness(program),
        context.analyses.block_order(program),
    );
    // Hot code will not be shared, so it keeps the compiler's schedule.
    let cold = order
        .par_iter()
        .filter(|&&block| context.pays(LIKELY_SAVING - context.jump_price_at(program, block)));
    let regions: Vec<SchedulingRegion> = cold
        .flat_map_iter(|&block| regions(program, &liveness, block))
        .collect();
    let what_follows = |region: &SchedulingRegion| {
        let block = &program.blocks[region.block];
        Some(
            block
                .insts
                .get(region.indices.end)
                .map(key)
                .ok_or(block.next),
        )
    };
    let groups = group_by(regions, what_follows).groups;
    let reordered = context.plan_each(groups, |_, regions, allow| {
        schedule_alike(program, regions, allow)
    });
    for (region, insts) in reordered.into_iter().flatten() {
        program.blocks[region.block].insts[region.indices].copy_from_slice(&insts);
    }
}

fn regions(program: &Program, liveness: &Liveness, block: BlockId) -> Vec<SchedulingRegion> {
    let (insts, live) = (
        &program.blocks[block].insts,
        liveness.in_block(program, block),
    );
    let may_move = |index: usize| {
        let inst = &insts[index];
        let frame = liveness
            .unwinder_reads(inst.unwind)
            .with(program.convention().stack_pointer);
        // A row that holds before each of them and reads nothing that they write holds in any
        // order.
        let keeps_row = insts
            .get(index + 1)
            .is_none_or(|next| next.unwind.merge(inst.unwind).is_some());
        inst.op.flow == Flow::Next
            && is_ordinary(insts, index)
            && keeps_row
            && !inst.op.effects.writes.intersects(frame)
    };
    let (mut regions, mut start) = (Vec::new(), 0);
    for end in 0..=insts.len() {
        if end < insts.len() && may_move(end) && insts[end].unwind == insts[start].unwind {
            continue;
        }
        if start < end {
            let flags_are_read = live[start..=end]
                .iter()
                .any(|live| live.intersects(RegSet::FLAGS));
            let ignored = if flags_are_read {
                RegSet::EMPTY
            } else {
                RegSet::FLAGS
            };
            regions.push(SchedulingRegion {
                block,
                indices: start..end,
                ignored,
            });
        }
        start = end + 1;
    }
    regions
}

/// Gives the regions that change, each with its instructions in their new order.
fn schedule_alike(
    program: &Program,
    regions: Vec<SchedulingRegion>,
    allow: Allow,
) -> Vec<(SchedulingRegion, Vec<Inst>)> {
    let original =
        |region: &SchedulingRegion| &program.blocks[region.block].insts[region.indices.clone()];
    // The work is done on copies, which lie one after the other.
    let (mut insts, mut copies) = (Vec::new(), Vec::new());
    for region in &regions {
        let start = insts.len();
        insts.extend_from_slice(original(region));
        copies.push(SchedulingRegion {
            indices: start..insts.len(),
            ..*region
        });
    }
    let mut pending = vec![copies.clone()];
    while let Some(group) = pending.pop() {
        pending.extend(agree_on_last(&mut insts, &group, allow));
    }
    let reordered = regions
        .into_iter()
        .zip(copies)
        .map(|(region, copy)| (region, &insts[copy.indices]));
    reordered
        .filter(|(region, new)| original(region) != *new)
        .map(|(region, new)| (region, new.to_vec()))
        .collect()
}

/// An instruction that can become the last of its region.
#[derive(Clone, Copy)]
struct Offer {
    region: usize,
    index: usize,
}

/// Gives as many regions as it can the same last instruction. Returns the groups that agree,
/// without it.
fn agree_on_last(
    insts: &mut [Inst],
    regions: &[SchedulingRegion],
    allow: Allow,
) -> Vec<Vec<SchedulingRegion>> {
    let mut offers = Vec::new();
    for (
        number,
        SchedulingRegion {
            indices, ignored, ..
        },
    ) in regions.iter().enumerate()
    {
        for index in indices.clone().rev().take(REACH) {
            if insts[index + 1..indices.end]
                .iter()
                .all(|later| commute(&insts[index], later, *ignored))
            {
                offers.push(Offer {
                    region: number,
                    index,
                });
            }
        }
    }
    let is_last = |offer: &Offer| offer.index + 1 == regions[offer.region].indices.end;
    let mut by_inst = group_by(offers, |offer| Some(key(&insts[offer.index]))).groups;
    by_inst.sort_by_cached_key(|offers| {
        Reverse((
            offers.len(),
            offers.iter().filter(|offer| is_last(offer)).count(),
        ))
    });

    let (mut is_settled, mut groups) = (vec![false; regions.len()], Vec::new());
    for mut offers in by_inst {
        offers.retain(|offer| !is_settled[offer.region]);
        offers.dedup_by_key(|offer| offer.region);
        if offers.len() < 2 {
            continue;
        }
        let mut group = Vec::new();
        for offer in offers {
            let region = &regions[offer.region];
            if is_last(&offer) || allow() {
                insts[offer.index..region.indices.end].rotate_left(1);
                is_settled[offer.region] = true;
                group.push(SchedulingRegion {
                    indices: region.indices.start..region.indices.end - 1,
                    ..*region
                });
            }
        }
        groups.push(group);
    }
    groups
}

fn commute(first: &Inst, second: &Inst, ignored: RegSet) -> bool {
    let (a, b) = (first.op.effects, second.op.effects);
    let conflicts = ((a.writes & b.touched()) | (b.writes & a.touched())) - ignored;
    let is_pure = |inst: &Inst| {
        let reads_got = || {
            inst.operand()
                .is_some_and(|operand| operand.via == Via::Got)
        };
        inst.op.effects.mobility == Mobility::Free
            && (inst.op.effects.memory == Memory::None || reads_got())
    };
    // Any other access may be volatile or shared with another thread, on the stack too, and keeps
    // its order.
    conflicts.is_empty() && (is_pure(first) || is_pure(second))
}
