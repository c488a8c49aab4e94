//! What must stay true of the code apart from what it computes.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_cfg::intent::{RETPOLINES, RETURN_THUNK};
use sotrim_cfg::{
    ActionsId, Block, BlockId, Cases, Data, FunctionId, Handler, IdVec, Identity, InputId, Inst,
    Marks, Program, Protections, Scope, Symbol, Target,
};
use sotrim_isa::Flow;

use super::exit::Entry;
use super::programs::Programs;
use super::{Failure, Verdict, wrong};

/// An address that can be seen keeps its alignment and its distinctness, and an indirect branch may
/// still land there.
pub fn compare_entry(programs: &Programs, entry: Entry) -> Verdict {
    let (before, after) = (programs.before, programs.after);
    if alignment(after, entry.after) < alignment(before, entry.before) {
        return wrong("an address has lost its alignment");
    }
    let identity = before.functions[before.blocks[entry.before].function].identity;
    if entry.before != entry.after
        && identity == Identity::Significant
        && !programs.merges_all_addresses
    {
        return wrong("two functions share an address that the program may compare");
    }
    let is_marked = |program: &Program, block: BlockId| {
        program.blocks[block]
            .insts
            .first()
            .is_some_and(|it| it.op.is_landing_marker())
    };
    if before.protections.contains(Protections::BRANCH_TARGETS)
        && is_marked(before, entry.before)
        && !is_marked(after, entry.after)
    {
        return wrong("an indirect branch no longer lands on a marker");
    }
    Ok(())
}

fn alignment(program: &Program, id: BlockId) -> u32 {
    let block = &program.blocks[id];
    let function = &program.functions[block.function];
    let of_function = if function.blocks.first() == Some(&id) {
        function.align
    } else {
        1
    };
    of_function.max(block.align.into())
}

/// Checks what the passes have added against the protections that the old code shows. Gives each
/// fault with the function that has it, unless a pass made that.
pub fn compare_code(programs: &Programs) -> Vec<(Failure, Option<FunctionId>)> {
    let (before, after) = (programs.before, programs.after);
    let has_fences = before.par_functions().any(|id| {
        before
            .insts_of(id)
            .any(|inst| inst.marks.contains(Marks::FENCED))
    });
    let shuns_jumps =
        before.protections.contains(Protections::BRANCH_TARGETS) || has_retpolines(before);
    let guarded = inputs_with_guarded_returns(before);
    let check = |id: FunctionId| -> Verdict {
        let function = &after.functions[id];
        let is_guarded = function.input.is_some_and(|input| guarded[input]);
        if after
            .insts_of(id)
            .any(|inst| inst.handler().pad().is_some())
        {
            check_pads(after, id)?;
        }
        for (place, &block) in function.blocks.iter().enumerate() {
            let Block { insts, cases, .. } = &after.blocks[block];
            if insts
                .last()
                .is_some_and(|last| last.marks.contains(Marks::FENCED))
                && !function
                    .blocks
                    .get(place + 1)
                    .is_some_and(|&next| is_barrier(&after.blocks[next]))
            {
                return wrong("a barrier against speculation is gone");
            }
            if insts
                .array_windows()
                .any(|[first, second]| meet_erratum(first, second))
            {
                return wrong("two instructions that meet an erratum have become neighbours");
            }
            if is_guarded
                && insts
                    .iter()
                    .filter_map(Inst::callee)
                    .any(|it| is_returning_routine(programs, it))
            {
                return wrong("it has gained a return that nothing guards");
            }
            let Some(last) = insts.last().filter(|_| programs.is_routine(block)) else {
                continue;
            };
            if shuns_jumps && matches!(cases, Cases::Labels(_)) {
                return wrong("it has gained an indirect jump that nothing guards");
            }
            let needs_fence =
                has_fences && matches!(last.op.flow, Flow::Return | Flow::JumpIndirect);
            if needs_fence && !last.marks.contains(Marks::FENCED) {
                return wrong("a new return or jump has no barrier against speculation");
            }
        }
        Ok(())
    };
    let fault = |id: FunctionId| Some((check(id).err()?, before.functions.get(id).map(|_| id)));
    after.par_functions().filter_map(fault).collect()
}

fn is_barrier(block: &Block) -> bool {
    let ops = block.insts.iter().map(|inst| inst.op);
    (block.insts.first()).is_some_and(|first| ops.eq(first.op.set.hardening().barrier()))
}

/// compiler-rt's personality routine for C reaches only a landing pad that comes later.
fn check_pads(program: &Program, function: FunctionId) -> Verdict {
    let is_for_c = |actions: ActionsId| {
        let name = match program.actions[actions].personality.target {
            Target::Symbol(symbol) => &program.symbols[symbol].name,
            Target::Block(block) => &program.functions[program.blocks[block].function].name,
            Target::Data(data) => &program.data[data].name,
            _ => return false,
        };
        name.ends_with(b"__gcc_personality_v0")
    };
    let mut later = FxHashSet::default();
    for &block in program.functions[function].blocks.iter().rev() {
        for inst in &program.blocks[block].insts {
            if let Handler::Land { pad, actions, .. } = inst.handler()
                && is_for_c(actions)
                && !later.contains(&pad)
            {
                return wrong("a landing pad lies where C's personality routine cannot reach it");
            }
        }
        later.insert(block);
    }
    Ok(())
}

/// Unless they were neighbours in the input, whose compiler was then not asked to mind.
fn meet_erratum(first: &Inst, second: &Inst) -> bool {
    first.origin.0.wrapping_add(first.op.code.len() as u32) != second.origin.0
        && first
            .op
            .set
            .hardening()
            .separator(&first.op, &second.op)
            .is_some()
}

fn is_returning_routine(programs: &Programs, start: BlockId) -> bool {
    let (program, function) = (programs.after, programs.after.blocks[start].function);
    programs.is_routine(start)
        && program.functions[function].blocks.first() == Some(&start)
        && program
            .insts_of(function)
            .any(|inst| inst.op.flow == Flow::Return)
}

/// The inputs that sign their return addresses or return through a thunk, and have no other return.
fn inputs_with_guarded_returns(program: &Program) -> IdVec<InputId, bool> {
    let hardening = program.arch.inst_set().hardening();
    let goes_to_thunk = |inst: &Inst| match inst.direct_target() {
        Some(Target::Symbol(symbol)) => *program.symbols[symbol].name == *RETURN_THUNK,
        Some(Target::Data(data)) => *program.data[data].name == *RETURN_THUNK,
        _ => false,
    };
    let describe = |id: FunctionId| {
        let is_guarded = program
            .insts_of(id)
            .any(|inst| hardening.signs_return(&inst.op) || goes_to_thunk(inst));
        let returns = program
            .insts_of(id)
            .any(|inst| inst.op.flow == Flow::Return);
        Some((
            program.functions[id].input?,
            is_guarded,
            returns && !is_guarded,
        ))
    };
    let functions: Vec<_> = program.par_functions().filter_map(describe).collect();
    let mut guarded = program.inputs.side_table(false);
    for &(input, is_guarded, _) in &functions {
        guarded[input] |= is_guarded;
    }
    for &(input, _, has_bare_return) in &functions {
        guarded[input] &= !has_bare_return;
    }
    guarded
}

fn has_retpolines(program: &Program) -> bool {
    let hardening = program.arch.inst_set().hardening();
    let is_thunk = |symbol: &Symbol| {
        symbol.scope == Scope::Imported && RETPOLINES.iter().any(|it| symbol.name.starts_with(it))
    };
    let holds_thunk = |data: &Data| {
        data.opaque.is_some()
            && data
                .contents
                .bytes()
                .is_some_and(|code| hardening.holds_retpoline(code))
    };
    hardening.has_retpolines()
        && (program.symbols.values().iter().any(is_thunk)
            || program
                .data_order
                .iter()
                .any(|&id| holds_thunk(&program.data[id])))
}
