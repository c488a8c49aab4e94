//! Applies each machine's own shorter forms, given what is dead.

use sotrim_cfg::{Inst, Liveness, Program};
use sotrim_isa::RegSet;

use crate::Context;
use crate::cost::Cost;
use crate::edit::{is_ordinary, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = Liveness::new(program, &program.entries());
    let options = context.options;
    rewrite_blocks(program, context, |program, id, block, allow| {
        let cost = Cost::new(program, options);
        let mut live = liveness.in_block(program, id);
        let insts = &mut block.insts;
        // Backwards, so that a result can be joined with the instruction before it in turn.
        for index in (0..insts.len()).rev() {
            if !is_ordinary(insts, index) {
                continue;
            }
            if index + 1 < insts.len()
                && is_ordinary(insts, index + 1)
                && let Some(fused) = fuse(&insts[index], &insts[index + 1], !live[index + 2])
                && (saving(cost, &insts[index..], &fused) > 0 || options.stress)
                && allow()
            {
                insts.splice(index..index + 2, [fused]);
                live.remove(index + 1);
            }
            let op = &mut insts[index].op;
            // A new read would make the liveness that other rewrites rely on stale.
            if let Some(shorter) = op.isa().shorten(op, !live[index + 1])
                && op.effects.reads.covers(shorter.effects.reads)
                && allow()
            {
                *op = shorter;
            }
        }
    });
}

fn fuse(first: &Inst, second: &Inst, dead: RegSet) -> Option<Inst> {
    if first.operand.is_some() || first.op.flow.is_call() || second.op.flow.is_call() {
        return None;
    }
    let op = first.op.isa().fuse(&first.op, &second.op, dead)?;
    let read_before = first.op.effects.reads | (second.op.effects.reads - first.op.effects.writes);
    let fused = Inst { op, operand: second.operand, marks: first.marks | second.marks, ..*first };
    read_before.covers(op.effects.reads).then_some(fused)
}

/// Of putting `fused` in place of the first two of `insts`.
fn saving(cost: Cost, insts: &[Inst], fused: &Inst) -> i64 {
    // Where the block ends, the frame after the pair is taken to be the one before it.
    let after = insts.get(2).unwrap_or(&insts[0]).unwind;
    let old = cost.insts(&insts[..2]) + cost.row_change(insts[1].unwind, after);
    old - Cost::inst(fused) - cost.row_change(fused.unwind, after)
}
