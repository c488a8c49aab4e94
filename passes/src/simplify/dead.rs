//! Removes instructions whose results nothing reads: arguments that the callee ignores, results that no caller wants,
//! and what other passes leave behind.
//!
//! Rule 1: what was dead in the input is marked deliberate, so only what our own knowledge made useless goes. Rule 3: no
//! store goes, and no load that could be volatile.

use sotrim_cfg::{Inst, Liveness, Placement, Program, Target};
use sotrim_isa::{Flow, Memory, Mobility, RegSet, Step, Via};

use crate::Context;
use crate::edit::{is_ordinary, remove_all, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = Liveness::new(program, &program.entries());
    // Frame-pointer walkers read the frame pointer unseen.
    let always_live = RegSet::of(&[program.convention().frame_pointer, program.convention().stack_pointer]);
    rewrite_blocks(program, context, |program, id, block, allow| {
        let live = liveness.in_block(program, id);
        let (mut needed, mut removed) = (live[block.insts.len()], Vec::new());
        let last_call = block.insts.iter().rposition(|inst| inst.op.flow.is_call());
        for index in (0..block.insts.len()).rev() {
            let inst = &block.insts[index];
            let effects = inst.op.effects;
            let dead = !effects.writes.is_empty() && !effects.writes.intersects(needed | always_live);
            let may_be_wipe = || last_call.is_none_or(|call| call < index) && clears(inst);
            needed = if inst.op.flow != Flow::Next || inst.is_observed() {
                live[index]
            } else if dead && is_removable(program, &block.insts, index) && !may_be_wipe() && allow() {
                removed.push(index);
                needed
            } else {
                (needed - effects.writes) | effects.reads | liveness.unwinder_reads(inst.unwind)
            };
        }
        remove_all(&mut block.insts, &removed);
    });
}

fn is_removable(program: &Program, insts: &[Inst], index: usize) -> bool {
    let inst = &insts[index];
    let harmless = match inst.op.effects.memory {
        Memory::None => true,
        Memory::Read => reads_constant(program, inst),
        Memory::Write => false,
    };
    harmless && inst.op.effects.mobility == Mobility::Free && is_ordinary(insts, index)
}

/// Any other load may be volatile, or may be there to fault.
fn reads_constant(program: &Program, inst: &Inst) -> bool {
    let indexed = |step: &Step| matches!(step, Step::Load { address, .. } if address.index.is_some());
    let constant = inst.operand().is_some_and(|operand| match (operand.via, operand.target) {
        (Via::Got, _) => true,
        (Via::Direct, Target::Data(data)) => program.data[data].placement == Placement::ReadOnly,
        _ => false,
    });
    constant && !inst.op.steps().iter().any(indexed)
}

/// Code that clears the registers that it used before it returns may clear one that can hold a result. Nothing tells
/// that from a result that no caller wants, so a zero goes only where it was meant for a call.
fn clears(inst: &Inst) -> bool {
    match inst.op.steps()[..] {
        [Step::Set { value, .. }] => value == 0,
        [] => inst.operand().is_none() && inst.op.effects.writes.intersects(RegSet::VECTORS),
        _ => false,
    }
}
