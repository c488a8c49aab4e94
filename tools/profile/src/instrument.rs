//! Decides where in each block its counter is incremented.

use sotrim_cfg::{BlockId, Entries, FunctionId, IdVec, Inst, Liveness, Marks, Program, Reached};
use sotrim_isa::{Exclusive, Mobility, RegSet};

use crate::format::{FunctionEntry, record_start};
use crate::key::{counted_blocks, keys};
use crate::runtime::{self, Runtime};
use crate::sequence::{BlockCounter, Sequencer};

/// Makes `program` count its blocks, apart from those of the `keep` functions. `runtime` is the
/// compiled [`runtime_module`](crate::runtime_module), linked on its own.
pub fn instrument(program: &mut Program, keep: &[FunctionId], runtime: &Program) {
    let keys = keys(program);
    let entries = program.entries();
    let liveness = Liveness::new(program, &entries);
    let mut barred = inside_exclusive_pairs(program, &entries);
    for &block in keep
        .iter()
        .flat_map(|&function| &program.functions[function].blocks)
    {
        barred[block] = true;
    }
    // Liveness follows calls, so all of it is read before the first is added.
    let places: Vec<_> = (program.function_order.iter())
        .flat_map(|&function| counted_blocks(program, &program.functions[function]))
        .map(|&block| {
            if barred[block] {
                Vec::new()
            } else {
                places(program, &entries, &liveness, block)
            }
        })
        .collect();

    let runtime = Runtime::add(program, runtime, places.len());
    let sequencer = Sequencer::new(program.arch, runtime.routine);
    let mut numbered = places.into_iter().enumerate();
    let mut table = Vec::new();
    for (function, key) in program.function_order.clone().into_iter().zip(keys) {
        let mut uncounted = Vec::new();
        let blocks = counted_blocks(program, &program.functions[function]).to_vec();
        for ((position, block), (number, places)) in
            blocks.into_iter().enumerate().zip(&mut numbered)
        {
            let counter = BlockCounter {
                address: runtime.counter(number),
                distance: number as u64 * runtime::COUNTER_BYTES,
            };
            let in_line = places
                .iter()
                .find_map(|place| Some((place.index, sequencer.in_line(place, counter)?)));
            let by_call = || {
                places.iter().find_map(|place| {
                    Some((place.index, sequencer.by_call(program, place, counter)?))
                })
            };
            match in_line.or_else(by_call) {
                Some((index, insts)) => _ = program.blocks[block].insts.splice(index..index, insts),
                None => uncounted.push(position),
            }
        }
        table.push(FunctionEntry { key, uncounted });
    }
    runtime.describe(program, record_start(&table));
}

/// Where code can be added that runs exactly once each time its block is entered.
pub struct CounterSite {
    pub index: usize,
    /// The instruction that runs next.
    pub before: Inst,
    pub live: RegSet,
}

/// The first few places of a block.
fn places(
    program: &Program,
    entries: &Entries,
    liveness: &Liveness,
    block: BlockId,
) -> Vec<CounterSite> {
    const MOST_PLACES: usize = 4;
    let insts = &program.blocks[block].insts;
    let live = liveness.in_block(program, block);
    let mut places = Vec::new();
    // An empty block is counted before the instruction that it falls into.
    let first = if insts.is_empty() {
        program.first_inst(block)
    } else {
        None
    };
    for (index, inst) in insts.iter().chain(first).enumerate() {
        // A marker for indirect branches is pinned, and stays first. So does an instruction that
        // others count from.
        let is_fixed = inst.op.effects.mobility == Mobility::Pinned
            || match index.checked_sub(1) {
                Some(previous) => insts[previous].marks.contains(Marks::GLUED),
                None => entries[block].reached.contains(Reached::ANCHOR),
            };
        if !is_fixed {
            places.push(CounterSite {
                index,
                before: *inst,
                live: live[index],
            });
        }
        // A call may return twice, or never.
        if inst.op.flow.is_call() || exclusive(inst).is_some() || places.len() == MOST_PLACES {
            break;
        }
    }
    places
}

fn exclusive(inst: &Inst) -> Option<Exclusive> {
    inst.op.set.idioms().exclusive(&inst.op)
}

/// The blocks that start between an exclusive load and its store, which counting would make fail
/// for ever.
fn inside_exclusive_pairs(program: &Program, entries: &Entries) -> IdVec<BlockId, bool> {
    let first_half = |block: BlockId| program.blocks[block].insts.iter().find_map(exclusive);
    let mut inside = program.blocks.side_table(false);
    let mut pending: Vec<_> = program
        .block_order()
        .filter(|&block| first_half(block) == Some(Exclusive::Store))
        .collect();
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut inside[block], true) {
            pending.extend(
                entries
                    .predecessors(block)
                    .iter()
                    .filter(|&&from| first_half(from).is_none()),
            );
        }
    }
    inside
}
