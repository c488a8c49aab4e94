//! `dead`: dead code elimination, with liveness over the whole program.
//!
//! A compiler must set every argument and make every result. Here it shows which the other side
//! ignores. Other passes leave dead instructions behind as well.
//!
//! ```text
//!    mov  edi, 1              mov  edi, 1
//!    mov  esi, 2      =>      call f
//!    call f                f: mov  esi, edi
//! f: mov  esi, edi
//! ```
//!
//! It is sound because nothing reads the result, and the instruction has no other effect. What was
//! dead in the input is marked as deliberate, so only what our own knowledge made useless goes
//! (rule 1). No store goes, and no load that could be volatile (rule 3).

use sotrim_cfg::{Inst, Placement, Program, Target};
use sotrim_isa::{Flow, Memory, Mobility, RegSet, Step, Via};

use crate::Context;
use crate::edit::{is_ordinary, remove_all, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = context.analyses.liveness(program);
    // Profilers walk the chain of frame pointers, with no instruction to show for it.
    let always_live = RegSet::of(&[
        program.convention().frame_pointer,
        program.convention().stack_pointer,
    ]);
    rewrite_blocks(program, context, |program, id, block, allow| {
        let live = liveness.in_block(program, id);
        // Unlike `live`, this leaves out what only removed instructions read.
        let mut needed = live[block.insts.len()];
        let (mut removed, mut is_before_call) = (Vec::new(), false);
        for (index, inst) in block.insts.iter().enumerate().rev() {
            is_before_call |= inst.op.flow.is_call();
            if inst.op.flow != Flow::Next || inst.is_observed() {
                needed = live[index];
                continue;
            }
            let effects = inst.op.effects;
            let is_dead =
                !effects.writes.is_empty() && !effects.writes.intersects(needed | always_live);
            // Code that wipes its registers before it returns may zero one that can hold a result.
            // That looks just like a result that no caller wants, so a zero goes only where it was
            // meant for a call.
            if is_dead
                && is_removable(program, &block.insts, index)
                && (is_before_call || !zeroes(inst))
                && allow()
            {
                removed.push(index);
            } else {
                needed = (needed - effects.writes)
                    | effects.reads
                    | liveness.unwinder_reads(inst.unwind);
            }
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
    let indexed =
        |step: &Step| matches!(step, Step::Load { address, .. } if address.index.is_some());
    let constant = inst
        .operand()
        .is_some_and(|operand| match (operand.via, operand.target) {
            (Via::Got, _) => true,
            (Via::Direct, Target::Data(data)) => {
                program.data[data].placement == Placement::ReadOnly
            }
            _ => false,
        });
    constant && !inst.op.steps().iter().any(indexed)
}

/// Whether it may set a register to zero.
fn zeroes(inst: &Inst) -> bool {
    match inst.op.steps()[..] {
        [Step::Set { value, .. }] => value == 0,
        [] => inst.operand().is_none() && inst.op.effects.writes.intersects(RegSet::VECTORS),
        _ => false,
    }
}
