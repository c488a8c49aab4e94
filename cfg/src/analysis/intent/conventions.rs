//! Places where code outside the model may read a flag or a scratch register, which liveness
//! otherwise takes for free.

use sotrim_isa::{Flow, Memory, RegSet, Step};

use super::sequences::is_marker;
use crate::{BlockId, Cases, Entries, FunctionId, IdVec, Inst, Liveness, Marks, Program, Reached};

/// `pass_scratch` are the functions that are already known to.
pub fn mark(
    program: &mut Program,
    entries: &Entries,
    liveness: &Liveness,
    pass_scratch: &IdVec<FunctionId, bool>,
) {
    let scratch = RegSet::of(program.convention().scratch);
    // Where arguments go in it, as the static chain does on ARM, the conventions allow for that
    // already.
    let free = scratch - program.convention().call_reads;
    let everywhere = program
        .block_order()
        .any(|block| reads_after_pointer_call(program, block, free))
        || program
            .function_order
            .iter()
            .any(|&function| reads_on_entry(program, entries, liveness, function, free));
    for function in program.function_order.clone() {
        if has_only_seen_callers(program, entries, function) {
            unmark_returns(program, function);
        }
    }
    let sets_scratch: IdVec<FunctionId, bool> = (program.functions.ids())
        .map(|function| {
            program
                .insts_of(function)
                .any(|inst| inst.op.effects.writes.intersects(scratch))
        })
        .collect();
    for id in program.block_order().collect::<Vec<_>>() {
        let block = &mut program.blocks[id];
        let is_private = everywhere || pass_scratch[block.function];
        let is_dispatch = matches!(block.cases, Cases::Table(_));
        let mut set = RegSet::EMPTY;
        for inst in &mut block.insts {
            let (flow, effects) = (inst.op.flow, inst.op.effects);
            let is_indirect =
                flow == Flow::CallIndirect || (flow == Flow::JumpIndirect && !is_dispatch);
            // No PLT stands in the way of an indirect call, so a scratch register can be its
            // argument.
            let has_argument = flow == Flow::CallIndirect && !(set - effects.reads).is_empty();
            let may_read_scratch = match flow {
                _ if is_indirect => is_private || has_argument,
                Flow::Return => everywhere,
                _ if !inst.is_observed() => false,
                // A probe or a trap may have its operands anywhere. A label has none of its own.
                _ if flow == Flow::Trap || is_marker(&inst.op) => {
                    is_private || sets_scratch[block.function]
                }
                _ => is_private,
            };
            if may_read_scratch {
                inst.marks |= Marks::PRIVATE_CONVENTION;
            }
            set = if flow.is_call() {
                RegSet::EMPTY
            } else {
                set | (effects.writes & scratch)
            };
        }
    }
}

/// Whether each return of the function goes to a direct call in lifted code.
fn has_only_seen_callers(program: &Program, entries: &Entries, function: FunctionId) -> bool {
    let is_own = |&block: &BlockId| program.blocks[block].function == function;
    program.functions[function].blocks.iter().all(|&block| {
        !entries[block]
            .reached
            .intersects(Reached::UNSEEN | Reached::LANDING_PAD)
            && entries.predecessors(block).iter().all(is_own)
    })
}

/// The lifter marks the returns of a function that restores more than the ABI asks, as one that
/// reloads a spilled argument seems to. Where liveness sees all callers, it knows what they read.
fn unmark_returns(program: &mut Program, function: FunctionId) {
    for place in 0..program.functions[function].blocks.len() {
        let block = program.functions[function].blocks[place];
        let is_marked = |last: &Inst| {
            last.op.flow == Flow::Return
                && last.marks & (Marks::PRIVATE_CONVENTION | Marks::HANDWRITTEN)
                    == Marks::PRIVATE_CONVENTION
        };
        if program.blocks[block].terminator().is_some_and(is_marked)
            && let Some(last) = program.blocks[block].insts.last_mut()
        {
            last.marks -= Marks::PRIVATE_CONVENTION;
        }
    }
}

/// Whether a function that may be called through a pointer uses a scratch register that it has not
/// set. That may be a global variable, which every function in between leaves alone.
fn reads_on_entry(
    program: &Program,
    entries: &Entries,
    liveness: &Liveness,
    id: FunctionId,
    scratch: RegSet,
) -> bool {
    let start = program.functions[id].blocks[0];
    let reached = entries[start].reached;
    let inherited = liveness.live_in(start) & scratch;
    if inherited.is_empty()
        || !reached.intersects(Reached::UNSEEN)
        || reached.contains(Reached::CASE)
    {
        return false;
    }
    let first = program
        .insts_of(id)
        .find(|inst| inst.op.effects.touched().intersects(inherited));
    first.is_some_and(|first| {
        first.op.effects.reads.intersects(inherited) && uses_whole(program, first, inherited)
    })
}

/// The same for a scratch register that comes back from such a call.
fn reads_after_pointer_call(program: &Program, id: BlockId, scratch: RegSet) -> bool {
    let mut inherited = RegSet::EMPTY;
    for inst in &program.blocks[id].insts {
        if inst.op.effects.reads.intersects(inherited) && uses_whole(program, inst, inherited) {
            return true;
        }
        let is_plain_pointer =
            inst.op.flow == Flow::CallIndirect && !inst.marks.contains(Marks::PRIVATE_CONVENTION);
        inherited = match inst.op.flow {
            _ if is_plain_pointer => scratch,
            Flow::Call | Flow::CallIndirect => RegSet::EMPTY,
            _ => inherited - inst.op.effects.writes,
        };
    }
    false
}

/// Leaves out writes of part of a register, pushes that only fill a slot, and instructions that
/// read everything.
fn uses_whole(program: &Program, inst: &Inst, registers: RegSet) -> bool {
    let effects = inst.op.effects;
    let is_push = effects.memory == Memory::Write
        && effects.writes.contains(program.convention().stack_pointer);
    let is_computation = inst
        .op
        .steps()
        .iter()
        .any(|step| matches!(step, Step::Compute { .. }));
    !is_push
        && !effects.reads.covers(RegSet::GENERAL)
        && (is_computation || !effects.writes.intersects(registers))
}
