//! Finds a program's functions in a profile.

use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Count, Program};

use crate::format::{Profile, Runs};
use crate::key::{counted_blocks, keys};

/// What a profile says about a program.
#[derive(Debug, Default)]
pub struct Matched {
    /// For every block of every function that matches and was counted.
    pub counts: Vec<Count>,
    pub functions: usize,
    pub all_functions: usize,
    pub instructions: usize,
    pub all_instructions: usize,
}

impl Profile {
    pub fn match_with(&self, program: &Program) -> Matched {
        let mut matched = Matched {
            all_functions: program.function_order.len(),
            ..Matched::default()
        };
        for (&function, key) in program.function_order.iter().zip(keys(program)) {
            let blocks = counted_blocks(program, &program.functions[function]);
            let instructions: usize = blocks
                .iter()
                .map(|&block| program.blocks[block].insts.len())
                .sum();
            matched.all_instructions += instructions;
            let Some(runs) = self.functions.get(&key) else {
                continue;
            };
            matched.functions += 1;
            matched.instructions += instructions;
            // A function with no counter at all is not known to be cold.
            if runs.iter().any(|runs| !runs.is_partial || runs.counted > 0) {
                let estimates = blocks.iter().zip(estimate(program, blocks, runs));
                matched
                    .counts
                    .extend(estimates.map(|(&block, runs)| Count { block, runs }));
            }
        }
        matched
    }
}

/// A block without a counter takes the count of the busiest block that is joined to it, directly or
/// through other such blocks. Erring towards hot costs bytes, where the reverse would cost time.
fn estimate(program: &Program, blocks: &[BlockId], runs: &[Runs]) -> Vec<u64> {
    let mut counts: Vec<_> = runs.iter().map(|runs| runs.counted).collect();
    if !runs.iter().any(|runs| runs.is_partial) {
        return counts;
    }
    let positions: FxHashMap<BlockId, usize> = blocks.iter().copied().zip(0..).collect();
    let mut neighbours = vec![Vec::new(); blocks.len()];
    for (from, &block) in blocks.iter().enumerate() {
        for &to in program
            .successors(block)
            .filter_map(|successor| positions.get(&successor))
        {
            neighbours[from].push(to);
            neighbours[to].push(from);
        }
    }
    let mut pending: Vec<_> = (0..blocks.len()).collect();
    pending.sort_by_key(|&position| counts[position]);
    while let Some(from) = pending.pop() {
        for &to in &neighbours[from] {
            if runs[to].is_partial && counts[to] < counts[from] {
                counts[to] = counts[from];
                pending.push(to);
            }
        }
    }
    counts
}
