//! `peephole`: shorter encodings of one instruction, and one instruction for two neighbours.
//!
//! Many short forms change the flags or the upper half of a register, so a compiler's assembler
//! cannot pick them. With liveness they can be picked. The rewrites themselves are each machine's,
//! in `isa`, and are tested by execution.
//!
//! ```text
//! mov eax, 0                   xor eax, eax
//! str x19, [sp, 16]     =>     stp x19, x20, [sp, 16]
//! str x20, [sp, 24]
//! ```
//!
//! It is sound because the new form differs only in registers that are dead. Only ordinary
//! instructions change, and all is live at the library's edge (rules 1 and 5). No access to memory
//! goes or changes its order, and two are joined only on the stack, where that cannot be seen (rule
//! 3).

use sotrim_cfg::{Inst, Program};
use sotrim_isa::{Flow, RegSet};

use crate::Context;
use crate::cost::Cost;
use crate::edit::{is_ordinary, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = context.analyses.liveness(program);
    let options = context.options;
    rewrite_blocks(program, context, |program, id, block, allow| {
        let cost = Cost::new(program, options);
        let (old, live) = (&program.blocks[id].insts, liveness.in_block(program, id));
        // Backwards, so that a result can be joined with the instruction before it in turn.
        let done = &mut block.insts;
        done.clear();
        // What is dead after the last of `done`, if that may be joined.
        let mut joinable = None;
        for (index, &inst) in old.iter().enumerate().rev() {
            let (mut inst, mut dead) = (inst, !live[index + 1]);
            if !is_ordinary(old, index) {
                done.push(inst);
                joinable = None;
                continue;
            }
            if let (Some(dead_after), [earlier @ .., second]) = (joinable, &done[..])
                && let Some(fused) = fuse(&inst, second, dead_after)
                && (saving(cost, [inst, *second], earlier.last(), &fused) > 0 || options.stress)
                && allow()
            {
                done.pop();
                (inst, dead) = (fused, dead_after);
            }
            // A new read would make the liveness that other rewrites rely on stale.
            if let Some(shorter) = inst.op.isa().shorten(&inst.op, dead)
                && inst.op.effects.reads.covers(shorter.effects.reads)
                && allow()
            {
                inst.op = shorter;
            }
            done.push(inst);
            joinable = Some(dead);
        }
        done.reverse();
    });
}

fn fuse(first: &Inst, second: &Inst, dead: RegSet) -> Option<Inst> {
    if first.operand().is_some() || first.op.flow.is_call() || second.op.flow.is_call() {
        return None;
    }
    let op = first.op.isa().fuse(&first.op, &second.op, dead)?;
    let read_before = first.op.effects.reads | (second.op.effects.reads - first.op.effects.writes);
    // The checker pairs branches by where they come from.
    let source = if op.flow == Flow::Branch {
        second
    } else {
        first
    };
    let fused = Inst {
        op,
        marks: first.marks | second.marks,
        origin: source.origin,
        descent: source.descent,
        ..*first
    }
    .with_operand(second.operand());
    read_before.covers(op.effects.reads).then_some(fused)
}

/// Of putting `fused` in place of `pair`.
fn saving(cost: Cost, pair: [Inst; 2], following: Option<&Inst>, fused: &Inst) -> i64 {
    // Where the block ends, the frame after the pair is taken to be the one before it.
    let after = following.unwrap_or(&pair[0]).unwind;
    let old = cost.insts(&pair) + cost.row_change(pair[1].unwind, after);
    old - Cost::inst(fused) - cost.row_change(fused.unwind, after)
}
