//! How often each instruction runs: counted by a profile, or estimated from loops, the call
//! graph and what the code does.

mod flow;
mod signs;

use rayon::prelude::*;
use sotrim_isa::InstSet;

use self::flow::FunctionGraph;
use crate::{
    Analyses, BlockId, Entries, FunctionId, IdVec, Inst, Origin, Program, Reached, Summaries,
    Target,
};

/// How often a profile saw a block run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub block: BlockId,
    pub runs: u64,
}

/// It is keyed by origin, so it holds while passes move instructions about.
#[derive(Default)]
pub struct Heat {
    /// Sorted. Each figure holds up to the next origin.
    runs: Vec<(Origin, f32)>,
    /// For each `STRIDE` origins, how many of `runs` come before them.
    index: Vec<u32>,
}

const STRIDE: u32 = 16;

/// What a function in a section that the compiler's own profile calls hot starts with.
const MARKED_HOT: f32 = 256.0;
/// The least heat of code that was compiled for speed. At the default bias, a jump must then save
/// some thirty instructions, which bounds what the code can lose whichever part of it turns out to
/// be hot.
const COMPILED_FOR_SPEED: f32 = 21.0;
/// How often an export, or a function whose address is taken, is called from outside. That may well
/// be in a loop.
const FROM_OUTSIDE: f32 = 4.0;
/// Short functions are called more often: one of this many instructions counts double.
const SHORT_FUNCTION: f32 = 200.0;
/// None counts as shorter than this.
const SHORTEST_FUNCTION: f32 = 8.0;
/// The hottest instructions, one in this many, are all taken to be equally hot.
const PEAK_PART: usize = 5;
const CALL_GRAPH_ROUNDS: usize = 12;
/// What is added to the heat of a function with few calls: two bytes a jump at the default bias.
const COMPUTING: f32 = 0.34;
/// A price is in bytes, and sharing the same instructions saves about half as many in Thumb.
const THUMB_BYTES: f32 = 0.5;

impl Heat {
    /// Functions that `counts` does not cover are estimated.
    pub fn new(program: &Program, counts: &[Count], analyses: &mut Analyses) -> Heat {
        let summaries = analyses.summaries(program);
        let mut runs = estimate(program, &analyses.entries(program), &summaries);
        relative_to_mean(program, &mut runs, program.block_order());
        weigh_by_calls(program, &mut runs);
        let is_for_speed = |&block: &BlockId| {
            summaries.of(block).returns && section_hint(program, block) == SectionHint::ForSpeed
        };
        for block in analyses
            .block_order(program)
            .par_iter()
            .copied()
            .filter(is_for_speed)
            .collect::<Vec<_>>()
        {
            runs[block] = runs[block].max(COMPILED_FOR_SPEED);
        }
        for count in counts {
            runs[count.block] = count.runs as f32;
        }
        relative_to_mean(program, &mut runs, counts.iter().map(|count| count.block));
        let start =
            |block: BlockId| Some((program.blocks[block].insts.first()?.origin, runs[block]));
        let mut runs: Vec<_> = program.block_order().filter_map(start).collect();
        runs.par_sort_by_key(|&(origin, _)| origin);
        let mut index = Vec::new();
        for (before, &(origin, _)) in
            (0..).zip(runs.iter().filter(|(origin, _)| *origin != Origin::NONE))
        {
            index.resize((origin.0 / STRIDE) as usize + 1, before);
        }
        Heat { runs, index }
    }

    /// As a multiple of the mean over all instructions.
    #[inline]
    pub fn of(&self, inst: &Inst) -> f32 {
        if inst.origin == Origin::NONE {
            return 0.0;
        }
        let from = self
            .index
            .get((inst.origin.0 / STRIDE) as usize)
            .or(self.index.last())
            .map_or(0, |&from| from as usize);
        let after = from
            + self.runs[from..]
                .iter()
                .take_while(|&&(origin, _)| origin <= inst.origin)
                .count();
        after.checked_sub(1).map_or(0.0, |index| self.runs[index].1)
    }
}

/// A jump is felt most in code that only computes, where the estimate also knows least about which
/// loop is the busy one. Among many calls, one more through a link register is little felt.
fn weigh_by_calls(program: &Program, runs: &mut IdVec<BlockId, f32>) {
    let has_link_register = program.convention().link.is_some();
    let weights = |function: FunctionId| {
        let function = &program.functions[function];
        let density = signs::by_call_density(program, &function.blocks);
        let (factor, added) = if density > signs::FEW_CALLS {
            (1.0, COMPUTING)
        } else if !has_link_register {
            (1.0, 0.0)
        } else if function.set == InstSet::Thumb {
            (density * THUMB_BYTES, 0.0)
        } else {
            (density, 0.0)
        };
        (function, factor, added)
    };
    for (function, factor, added) in program.par_functions().map(weights).collect::<Vec<_>>() {
        for &block in &function.blocks {
            // What is known to be cold stays so.
            if runs[block] > 0.0 {
                runs[block] = runs[block] * factor + added;
            }
        }
    }
}

/// A few deep loops would otherwise make up the whole mean, and beside them all other code would
/// look cold.
fn level_peaks(program: &Program, runs: &mut IdVec<BlockId, f32>) {
    let mut blocks: Vec<_> = program
        .block_order()
        .map(|block| (runs[block], program.blocks[block].insts.len()))
        .collect();
    blocks.par_sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut insts_in_peak = blocks.iter().map(|&(_, len)| len).sum::<usize>() / PEAK_PART;
    for (heat, len) in blocks {
        if len <= insts_in_peak {
            insts_in_peak -= len;
            continue;
        }
        // This is the hottest block that the peak has no room for.
        if heat > 0.0 {
            for block in program.block_order() {
                runs[block] = runs[block].min(heat);
            }
        }
        return;
    }
}

fn relative_to_mean(
    program: &Program,
    runs: &mut IdVec<BlockId, f32>,
    blocks: impl Iterator<Item = BlockId>,
) {
    let blocks: Vec<_> = blocks
        .map(|block| (block, program.blocks[block].insts.len() as f64))
        .collect();
    let executed: f64 = blocks
        .iter()
        .map(|&(block, len)| f64::from(runs[block]) * len)
        .sum();
    if executed > 0.0 {
        let scale = blocks.iter().map(|&(_, len)| len).sum::<f64>() / executed;
        for (block, _) in blocks {
            runs[block] *= scale as f32;
        }
    }
}

/// What the compiler says of a function through the name of its section.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SectionHint {
    Hot,
    /// From bitcode that asks for speed, however often it runs.
    ForSpeed,
    Cold,
    Absent,
}

fn section_hint(program: &Program, block: BlockId) -> SectionHint {
    let Some(first) = program.first_inst(block) else {
        return SectionHint::Absent;
    };
    let range = program
        .origins
        .partition_point(|range| range.start <= first.origin)
        .checked_sub(1);
    let section = range.map_or(&[][..], |index| &program.origins[index].section);
    let is = |prefix: &str| {
        section
            .strip_prefix(prefix.as_bytes())
            .is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
    };
    if is(".text.hot") {
        SectionHint::Hot
    } else if is(".text.speed") {
        SectionHint::ForSpeed
    } else if [
        ".text.unlikely",
        ".text.startup",
        ".text.exit",
        ".text.split",
    ]
    .into_iter()
    .any(is)
    {
        SectionHint::Cold
    } else {
        SectionHint::Absent
    }
}

/// Only exact operations are used, so that the figures, and with them the output, are the same on
/// every host.
fn estimate(program: &Program, entries: &Entries, summaries: &Summaries) -> IdVec<BlockId, f32> {
    let mut runs = program.blocks.side_table(0.0);
    let mut factors = program.blocks.side_table(0.0);
    let in_function = |function: FunctionId| {
        let graph = FunctionGraph::new(program, function);
        let figures = graph
            .runs_per_call(summaries)
            .into_iter()
            .zip(signs::factors(program, &graph));
        graph.blocks.iter().copied().zip(figures)
    };
    for (block, figures) in program
        .par_functions()
        .flat_map_iter(in_function)
        .collect::<Vec<_>>()
    {
        (runs[block], factors[block]) = figures;
    }
    let calls = function_calls(program, entries, &runs);
    for &function in &program.function_order {
        let blocks = &program.functions[function].blocks;
        let len = blocks
            .iter()
            .map(|&block| program.blocks[block].insts.len())
            .sum::<usize>() as f32;
        let calls = calls[function] * (1.0 + SHORT_FUNCTION / len.max(SHORTEST_FUNCTION));
        for &block in blocks {
            runs[block] *= calls;
        }
    }
    level_peaks(program, &mut runs);
    for block in program.block_order() {
        runs[block] = damped(runs[block]) * factors[block];
    }
    runs
}

/// A function is as hot as the places that call it. The sum is damped, so that long chains and
/// cycles settle.
fn function_calls(
    program: &Program,
    entries: &Entries,
    per_call: &IdVec<BlockId, f32>,
) -> IdVec<FunctionId, f32> {
    let mut edges = Vec::new();
    let mut from_outside = program.functions.side_table(0.0f32);
    for id in program.block_order() {
        let block = &program.blocks[id];
        let own_definition = |inst: &Inst| match inst.direct_target()? {
            Target::Symbol(symbol) => program.symbols[symbol].definition?.block(),
            _ => inst.callee(),
        };
        let targets = block
            .insts
            .iter()
            .filter_map(own_definition)
            .chain(program.successors(id));
        let callees = targets
            .map(|target| program.blocks[target].function)
            .filter(|&callee| callee != block.function);
        edges.extend(callees.map(|callee| (block.function, callee, per_call[id])));
        if (entries[id].reached - Reached::CASE).intersects(Reached::UNSEEN) {
            from_outside[block.function] = FROM_OUTSIDE;
        }
    }
    let mut marks = program.functions.side_table(SectionHint::Absent);
    for &function in &program.function_order {
        marks[function] = section_hint(program, program.functions[function].blocks[0]);
    }
    let mut calls = from_outside.clone();
    for _ in 0..CALL_GRAPH_ROUNDS {
        let mut sums = from_outside.clone();
        for &(caller, callee, share) in &edges {
            sums[callee] += calls[caller] * share;
        }
        for (function, &sum) in sums.iter() {
            calls[function] = match marks[function] {
                SectionHint::Hot => MARKED_HOT,
                SectionHint::Cold => 0.0,
                SectionHint::ForSpeed | SectionHint::Absent => sum.min(damped(sum)),
            };
        }
    }
    calls
}

/// To the power of three quarters.
fn damped(heat: f32) -> f32 {
    (heat * heat.sqrt()).sqrt()
}
