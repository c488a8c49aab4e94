//! Writes down which code took over for which, for debug information and reports.

use rustc_hash::FxHashSet;
use sotrim_cfg::{BlockId, Descent, Inst, Program};

#[derive(Clone, Copy)]
pub enum Takeover {
    /// From a function's entry on.
    Folded,
    Merged,
}

/// `kept` will run in place of `other`, which behaves the same.
#[derive(Clone, Copy)]
pub struct BlockPair {
    pub kept: BlockId,
    pub other: BlockId,
    pub how: Takeover,
}

/// Each pair of blocks needs to be written down only once in a run of a pass.
#[derive(Default)]
pub struct LineageRecorder {
    seen: FxHashSet<(BlockId, BlockId)>,
}

impl LineageRecorder {
    /// For the last `len` instructions of two equivalent blocks, and for all that they lead to.
    pub fn ends(&mut self, program: &mut Program, pair: BlockPair, len: usize) {
        let mut pending = Vec::new();
        take_over(program, pair, len, &mut pending);
        while let Some(pair) = pending.pop() {
            if pair.kept != pair.other && self.seen.insert((pair.kept, pair.other)) {
                take_over(
                    program,
                    pair,
                    program.blocks[pair.kept].insts.len(),
                    &mut pending,
                );
            }
        }
    }

    /// For two equivalent blocks, and for all that they lead to.
    pub fn blocks(&mut self, program: &mut Program, pair: BlockPair) {
        if self.seen.insert((pair.kept, pair.other)) {
            self.ends(program, pair, program.blocks[pair.kept].insts.len());
        }
    }
}

fn take_over(
    program: &mut Program,
    BlockPair { kept, other, how }: BlockPair,
    len: usize,
    pending: &mut Vec<BlockPair>,
) {
    let onward = program.successors(kept).zip(program.successors(other));
    pending.extend(onward.map(|(kept, other)| BlockPair { kept, other, how }));
    let (ours, theirs) = (
        program.blocks[kept].insts.len(),
        program.blocks[other].insts.len(),
    );
    for back in 1..=len.min(ours).min(theirs) {
        let gone = program.blocks[other].insts[theirs - back];
        let inst = &mut program.blocks[kept].insts[ours - back];
        let pair = |pick: fn(&Inst) -> Option<BlockId>, how| {
            Some(BlockPair {
                kept: pick(inst)?,
                other: pick(&gone)?,
                how,
            })
        };
        pending.extend(
            pair(Inst::callee, Takeover::Folded)
                .into_iter()
                .chain(pair(|it| it.handler().pad(), how)),
        );
        let (kept, other) = (inst.trace(), gone.trace());
        inst.descent = program.lineage.record(match how {
            Takeover::Folded => Descent::Folded { kept, other },
            Takeover::Merged => Descent::Merged { kept, other },
        });
    }
}
