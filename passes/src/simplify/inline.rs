//! `inline`: inlines a frameless function that is called once, or is no larger than its call.
//!
//! Without link-time optimisation, no compiler sees such a function together with its callers.
//!
//! ```text
//!      call get                       mov eax, [rdi + 8]
//! get: mov  eax, [rdi + 8]     =>
//!      ret
//! ```
//!
//! It is sound because the function touches neither the stack nor its return address, so its
//! instructions do the same in the caller, under the unwind row of the call. Where it ended by
//! jumping to another function, the caller now calls that one. A function with anything deliberate
//! in it stays, and so does a debugger's hook (rule 1). Code does not move under an exception table
//! that would not list it (rule 7).

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::frame::Frames;
use sotrim_cfg::{
    Block, BlockId, Cases, Descent, Entries, FunctionId, Handler, Inst, Marks, Program, Reached,
    Ref, Unwind,
};
use sotrim_isa::{Flow, RegSet};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, entry_row, functions_with_handlers, is_ordinary};

/// Under `--stress`, the largest function that is copied into every caller.
const STRESS_GROWTH: Bytes = 24;

pub fn run(program: &mut Program, context: &mut Context) {
    let entry = entry_row(program);
    let (entries, frames) = (
        context.analyses.entries(program),
        context.analyses.frames(program),
    );
    let stress = context.options.stress;
    let functions = program.par_functions();
    let callees: Vec<FunctionId> = functions
        .filter(|&id| is_worth_inlining(program, &entries, id, entry, stress))
        .collect();
    if callees.is_empty() {
        return;
    }
    let mut is_inlined = program.blocks.side_table(false);
    for callee in callees {
        is_inlined[program.functions[callee].blocks[0]] = true;
    }
    let inlined_callee = |inst: &Inst| inst.callee().filter(|&callee| is_inlined[callee]);
    let has_call = |block: BlockId| {
        program.blocks[block]
            .insts
            .iter()
            .any(|inst| inlined_callee(inst).is_some())
    };
    let callers = context.find_blocks(program, has_call);
    let has_handlers = functions_with_handlers(program);

    // Callees make no calls, so none of them changes here.
    let mut insertions = Insertions::default();
    for block in callers {
        for index in (0..program.blocks[block].insts.len()).rev() {
            let insts = &program.blocks[block].insts;
            let Some(callee) = inlined_callee(&insts[index]) else {
                continue;
            };
            let callee = program.blocks[callee].function;
            // A signal may throw from the callee, and an exception table lists only calls.
            let may_throw = has_handlers[program.blocks[block].function]
                && insts[index].handler() != Handler::Never;
            if !may_throw
                && is_ordinary(insts, index)
                && fits(program, &frames, &insts[index], callee)
                && context.allow()
            {
                let call = insts[index].trace();
                program.lineage.note_dropped(call);
                inline(program, &mut insertions, block, index, callee);
            }
        }
    }
    insertions.finish(program);
}

fn is_worth_inlining(
    program: &Program,
    entries: &Entries,
    function: FunctionId,
    entry: Unwind,
    stress: bool,
) -> bool {
    let start = program.functions[function].blocks[0];
    if entries[start].calls == 0
        || !is_frameless(program, function)
        || !stands_alone(program, entries, function)
    {
        return false;
    }
    // A routine from `rename` has values in other registers than the input had. The check of meaning
    // follows those past a branch only within a routine.
    let routine = &program.functions[function];
    if routine.input.is_none() && routine.blocks.len() > 1 {
        return false;
    }
    let Some((as_function, in_line)) = sizes(program, function, entry) else {
        return false;
    };
    let is_inside = |&from: &BlockId| program.blocks[from].function == function;
    let is_only_called = entries[start].reached == Reached::CALLED
        && entries.predecessors(start).iter().all(is_inside);
    let growth = in_line - Cost::op(&program.functions[function].set.isa().call());
    let freed = if is_only_called { as_function } else { 0 };
    let saving = freed - growth * Bytes::from(entries[start].calls);
    saving > 0 || growth < 0 || (stress && growth <= STRESS_GROWTH)
}

fn is_plain_return(inst: &Inst) -> bool {
    inst.op.flow == Flow::Return && inst.op == inst.op.isa().ret()
}

/// Whether the function never looks at the stack or at its return address, and calls nothing. It
/// may end by jumping.
fn is_frameless(program: &Program, function: FunctionId) -> bool {
    let convention = program.convention();
    let frame = convention
        .link
        .into_iter()
        .collect::<RegSet>()
        .with(convention.stack_pointer);
    let needs_frame =
        |inst: &Inst| inst.op.flow.is_call() || inst.op.effects.touched().intersects(frame);
    program
        .insts_of(function)
        .all(|inst| is_plain_return(inst) || !needs_frame(inst))
}

/// Whether nothing enters the function past its first block, and all its instructions are ordinary.
fn stands_alone(program: &Program, entries: &Entries, function: FunctionId) -> bool {
    let blocks = &program.functions[function].blocks;
    let is_inside = |&from: &BlockId| program.blocks[from].function == function;
    let is_private = |&block: &BlockId| {
        entries[block].reached.is_empty() && entries.predecessors(block).iter().all(is_inside)
    };
    let is_plain = |&block: &BlockId| {
        let Block { insts, cases, .. } = &program.blocks[block];
        let keeps_convention = insts
            .iter()
            .all(|inst| !inst.marks.contains(Marks::PRIVATE_CONVENTION));
        *cases == Cases::None
            && keeps_convention
            && (0..insts.len()).all(|index| is_ordinary(insts, index))
    };
    blocks[1..].iter().all(is_private) && blocks.iter().all(is_plain)
}

/// The function's size as it is, and in line. `None` if it leaves in a way that has no form in
/// line.
fn sizes(program: &Program, function: FunctionId, entry: Unwind) -> Option<(Bytes, Bytes)> {
    let (order, set) = (
        &program.functions[function].blocks,
        program.functions[function].set,
    );
    let is_outside = |block: BlockId| program.blocks[block].function != function;
    let (mut as_function, mut in_line) = (0, 0);
    for (place, block) in order
        .iter()
        .map(|&block| &program.blocks[block])
        .enumerate()
    {
        if block
            .insts
            .iter()
            .any(|inst| inst.unwind.merge(entry).is_none())
        {
            return None;
        }
        let size: Bytes = block.insts.iter().map(Cost::inst).sum();
        as_function += size;
        in_line += size;
        // In line, each way out but the last must jump over the rest.
        let jump_to_end = if place + 1 == order.len() {
            0
        } else {
            Cost::jump(set, true)
        };
        match block.terminator().map(|last| (last, last.op.flow)) {
            Some((last, Flow::Return)) if is_plain_return(last) => {
                in_line += jump_to_end - Cost::inst(last)
            }
            Some((_, Flow::Jump)) => in_line += jump_to_end,
            Some((last, Flow::Branch))
                if last.destination().is_some_and(|taken| !is_outside(taken)) => {}
            None | Some((_, Flow::Trap)) => {}
            Some(_) => return None,
        }
        if block.next.is_some_and(is_outside) {
            // The layout can often spare that jump by putting the function right before its target.
            as_function += Cost::jump(set, true);
            in_line += Cost::op(&set.isa().call()) + jump_to_end;
        }
    }
    Some((as_function, in_line))
}

/// Whether the callee's instructions can run under the row of this call.
fn fits(program: &Program, frames: &Frames, call: &Inst, callee: FunctionId) -> bool {
    let unwinder_reads = frames.unwinder_reads(call.unwind);
    let keeps_row =
        |inst: &Inst| is_plain_return(inst) || !inst.op.effects.writes.intersects(unwinder_reads);
    program.functions[callee].set == call.op.set
        && !call.marks.contains(Marks::PRIVATE_CONVENTION)
        && program.insts_of(callee).all(keeps_row)
}

fn inline(
    program: &mut Program,
    insertions: &mut Insertions,
    block: BlockId,
    index: usize,
    callee: FunctionId,
) {
    let returns =
        index + 1 < program.blocks[block].insts.len() || program.blocks[block].next.is_some();
    let after_call = if returns {
        Some(insertions.split(program, block, index + 1))
    } else {
        None
    };
    let call = program.blocks[block].insts.remove(index);
    let originals = program.functions[callee].blocks.clone();
    let (mut copies, mut previous) = (FxHashMap::default(), block);
    for &original in &originals {
        previous = insertions.insert(program, previous, Block::new(callee, Vec::new(), None));
        copies.insert(original, previous);
    }
    program.blocks[block].next = Some(copies[&originals[0]]);

    for original in originals {
        let Block {
            mut insts, next, ..
        } = program.blocks[original].clone();
        for inst in &mut insts {
            if inst.unwind != Unwind::DontCare {
                inst.unwind = call.unwind;
            }
            inst.descent = program.lineage.record(Descent::Inlined {
                inst: inst.trace(),
                call: call.trace(),
            });
            if inst.op.flow == Flow::Branch
                && let Some(&taken) = inst.destination().and_then(|taken| copies.get(&taken))
            {
                inst.set_operand(Some(Ref::branch(taken)));
            }
        }
        let exit = insts.pop_if(|last| matches!(last.op.flow, Flow::Return | Flow::Jump));
        let tail_callee = next
            .filter(|next| !copies.contains_key(next))
            .map(Ref::branch);
        let next = if exit.is_none() && tail_callee.is_none() {
            next.map(|next| copies[&next])
        } else {
            let leaving = match tail_callee.or(exit.and_then(|jump| jump.operand())) {
                Some(callee) => vec![call.with_operand(Some(callee))],
                // The call was not to return, so there is nowhere to go.
                None if after_call.is_none() => vec![Inst::new(call.op.isa().trap(), call.unwind)],
                None => Vec::new(),
            };
            Some(insertions.insert(
                program,
                copies[&original],
                Block::new(callee, leaving, after_call),
            ))
        };
        let copy = &mut program.blocks[copies[&original]];
        (copy.insts, copy.next) = (insts, next);
    }
}
