//! `cfa`: counts the frame from a copy of the stack pointer while that moves again and again.
//!
//! An unwind row gives the canonical frame address (CFA) as a register and a distance. So each push
//! and pop needs a row of its own, which is longer than the instruction.
//!
//! ```text
//! push rbp      ; rsp + 8              mov  r11, rsp   ; rsp + 8
//! push r15      ; rsp + 16             push rbp
//! push r14      ; rsp + 24     =>      push r15        ; r11 + 8
//! push rbx      ; rsp + 32             push r14
//! sub  rsp, 24  ; rsp + 40             push rbx
//! call f        ; rsp + 64             sub  rsp, 24
//!                                      call f          ; rsp + 64
//! ```
//!
//! It is sound because the scratch register is dead, nothing in the run changes it, and each row
//! names the address that it did. No call lies in a run, so only an unwinder that starts from a
//! signal meets such a row, and that has every register. Compilers do the same around stack probes
//! (rule 7). Nothing comes between glued instructions, or into unexplained ones (rules 1 and 5).

use std::ops::Range;

use sotrim_cfg::frame::Frames;
use sotrim_cfg::{BlockId, Cfa, Inst, Liveness, Program, Row, Unwind};
use sotrim_isa::{Flow, Reg};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{is_ordinary, replacing};

/// With fewer, the copy costs more than it saves.
const FEWEST_MOVES: usize = 3;

pub fn run(program: &mut Program, context: &mut Context) {
    let convention = program.convention();
    // Where there is a link register, a frame is built in one or two steps.
    let (None, Some(&scratch)) = (convention.link, convention.scratch.first()) else {
        return;
    };
    let frames = context.analyses.frames(program);
    let moves_stack =
        |inst: &&Inst| frames.stack_top(inst.unwind).is_some() && is_move(program, inst);
    let blocks = context.find_blocks(program, |block| {
        program.blocks[block]
            .insts
            .iter()
            .filter(moves_stack)
            .count()
            >= FEWEST_MOVES
    });
    if blocks.is_empty() {
        return;
    }
    let liveness = context.analyses.liveness(program);
    let found: Vec<_> = blocks
        .into_iter()
        .map(|block| (block, runs(program, &frames, &liveness, block, scratch)))
        .collect();
    for (block, runs) in found {
        for run in runs.into_iter().rev() {
            restate(program, context, block, run, scratch);
        }
    }
}

fn is_move(program: &Program, inst: &Inst) -> bool {
    inst.op.flow == Flow::Next
        && inst
            .op
            .effects
            .writes
            .contains(program.convention().stack_pointer)
}

/// Each starts and ends with a move of the stack pointer, and leaves `scratch` alone.
fn runs(
    program: &Program,
    frames: &Frames,
    liveness: &Liveness,
    block: BlockId,
    scratch: Reg,
) -> Vec<Range<usize>> {
    let (insts, live) = (
        &program.blocks[block].insts,
        liveness.in_block(program, block),
    );
    let fits = |index: usize| {
        let inst = &insts[index];
        inst.op.flow == Flow::Next
            && is_ordinary(insts, index)
            && frames.stack_top(inst.unwind).is_some()
            && !(live[index] | inst.op.effects.writes).contains(scratch)
    };
    let indices: Vec<usize> = (0..insts.len()).collect();
    let mut runs = Vec::new();
    for stretch in indices.split(|&index| !fits(index)) {
        let moves: Vec<usize> = stretch
            .iter()
            .copied()
            .filter(|&it| is_move(program, &insts[it]))
            .collect();
        if moves.len() >= FEWEST_MOVES {
            runs.push(moves[0]..moves[moves.len() - 1] + 1);
        }
    }
    runs
}

fn restate(
    program: &mut Program,
    context: &mut Context,
    block: BlockId,
    run: Range<usize>,
    scratch: Reg,
) {
    let convention = program.convention();
    let old = program.blocks[block].insts[run.clone()].to_vec();
    let (Some(first), Some(base)) = (old[0].unwind.row(), convention.to_dwarf(scratch)) else {
        return;
    };
    let Cfa::Offset { offset, .. } = program.rows[first].cfa else {
        return;
    };
    let copy = old[0].op.isa().copy(scratch, convention.stack_pointer);
    let mut new = vec![replacing(&old[0], copy, None), old[0]];
    for inst in &old[1..] {
        let Some(row) = inst.unwind.row() else { return };
        let cfa = Cfa::Offset { base, offset };
        let unwind = Unwind::Row(program.rows.intern(Row {
            cfa,
            ..program.rows[row].clone()
        }));
        new.push(Inst { unwind, ..*inst });
    }
    // Going back to the stack pointer names the register as well as the distance.
    const WAY_BACK: Bytes = 1;
    let cost = Cost::new(program, context.options);
    if context.pays(cost.insts(&old) - cost.insts(&new) - WAY_BACK) && context.allow() {
        program.blocks[block].insts.splice(run, new);
    }
}
