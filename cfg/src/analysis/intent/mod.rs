//! Finds what was put into the input on purpose, and marks it so that no pass takes it for waste.
//!
//! A compiler does not emit useless instructions by accident. What nothing in the model explains is
//! therefore evidence of a reader that the model does not show: a tool, a signal handler, a private
//! convention or an attacker. This runs once, on the code as it was lifted, since afterwards the
//! passes make dead code of their own.

mod conventions;
mod policy;
mod sequences;
mod unexplained;

use rayon::prelude::*;
use sotrim_isa::Flow;

pub use self::policy::{HardeningPolicy, RETPOLINES};
use crate::{
    Analyses, Cases, Entries, FunctionId, Inst, Liveness, Marks, Outside, Program, Reached, Target,
};

/// What `-mfunction-return` jumps to in place of each return.
pub const RETURN_THUNK: &[u8] = b"__x86_return_thunk";

pub fn mark(program: &mut Program) {
    program
        .blocks
        .values_mut()
        .par_iter_mut()
        .for_each(|block| sequences::mark(program.arch, &mut block.insts));
    let mut analyses = Analyses::default();
    let entries = analyses.entries(program);
    mark_labels(program, &entries);
    let liveness = Liveness::assuming(Outside::Conventions, program, &entries, &mut analyses);
    let unexplained = unexplained::mark(program, &liveness);
    conventions::mark(program, &entries, &liveness, &unexplained.pass_scratch);

    let must_stay_whole = |&function: &FunctionId| {
        let start = program.functions[function].blocks[0];
        unexplained.wipes[function]
            || guards_speculation(program, function)
            || is_patchable(program, function)
            || (entries.has_direct_edges(start) && is_hook(program, function))
    };
    let whole: Vec<FunctionId> = program.par_functions().filter(must_stay_whole).collect();
    for function in whole {
        program.mark_function(function, Marks::KEEP);
    }
}

/// Data that holds a label's address may tell a signal handler where a fault is expected, and where
/// to go on.
fn mark_labels(program: &mut Program, entries: &Entries) {
    for id in program.blocks.ids() {
        if entries[id]
            .reached
            .contains(Reached::ADDRESS_TAKEN | Reached::CASE)
            && let Some(first) = program.blocks[id].insts.first_mut()
        {
            first.marks |= Marks::OBSERVED;
        }
    }
}

/// Hardening against speculation holds for a function as a whole, and a call or a return that we
/// add would lack it.
fn guards_speculation(program: &Program, function: FunctionId) -> bool {
    let returns = || {
        program
            .insts_of(function)
            .any(|inst| inst.op.flow == Flow::Return)
    };
    program
        .insts_of(function)
        .any(|inst| inst.op.set.hardening().guards_speculation(&inst.op))
        || (program
            .insts_of(function)
            .any(|inst| may_be_return_thunk(program, inst))
            && !returns())
}

/// In a stripped library the thunk has no name, but it is never lifted.
fn may_be_return_thunk(program: &Program, inst: &Inst) -> bool {
    if inst.op.flow != Flow::Jump || !inst.op.set.hardening().has_retpolines() {
        return false;
    }
    match inst.operand().map(|operand| operand.target) {
        Some(Target::Data(_)) => true,
        Some(Target::Symbol(symbol)) => *program.symbols[symbol].name == *RETURN_THUNK,
        _ => false,
    }
}

/// A no-op at the entry is room for a tracer or a live patch, which every call must pass.
fn is_patchable(program: &Program, function: FunctionId) -> bool {
    let start = &program.blocks[program.functions[function].blocks[0]];
    let first = start.insts.iter().find(|inst| !inst.op.is_landing_marker());
    first.is_some_and(|first| first.op.set.hardening().is_no_op(&first.op))
}

/// A function that does nothing and is called all the same is a place for a debugger to stop.
fn is_hook(program: &Program, function: FunctionId) -> bool {
    let [only] = program.functions[function].blocks[..] else {
        return false;
    };
    let block = &program.blocks[only];
    let does_nothing = |inst: &Inst| inst.op.is_landing_marker() || inst.op == inst.op.isa().ret();
    block.cases == Cases::None
        && block.terminator().is_some()
        && block.insts.iter().all(does_nothing)
}
