//! Which functions of the input can be running in the frame that a call made.

use sotrim_cfg::{Cases, FunctionId, IdVec, Inst, Program, Target};
use sotrim_isa::Flow;

#[derive(Clone, Default)]
pub struct TailCalls {
    pub functions: Vec<FunctionId>,
    /// It also jumps through a pointer, or to code that is not lifted.
    pub unknown: bool,
    pub imports: bool,
}

/// The function that a direct call or jump leads to, unless another module replaces it.
pub fn destination(program: &Program, inst: &Inst) -> Option<FunctionId> {
    if !inst.op.flow.is_direct() {
        return None;
    }
    let operand = inst.operand()?;
    let block = match operand.target {
        Target::Symbol(symbol) if program.symbols[symbol].kind != sotrim_cfg::SymbolKind::Ifunc => {
            program.symbols[symbol].definition?.block()?
        }
        _ => operand.block()?,
    };
    Some(program.blocks[block].function)
}

pub fn of(program: &Program) -> IdVec<FunctionId, TailCalls> {
    let mut all = program.functions.side_table(TailCalls::default());
    for id in program.block_order() {
        let block = &program.blocks[id];
        let calls = &mut all[block.function];
        let onward = program
            .successors(id)
            .chain(block.landing_pads())
            .map(|next| program.blocks[next].function);
        calls
            .functions
            .extend(onward.filter(|&function| function != block.function));
        match block.terminator().map(|last| (last, last.op.flow)) {
            Some((_, Flow::JumpIndirect)) => {
                calls.unknown |= !matches!(block.cases, Cases::Table(_))
            }
            Some((last, Flow::Jump)) => match (
                destination(program, last),
                last.operand().map(|to| to.target),
            ) {
                (Some(function), _) => calls.functions.push(function),
                (None, Some(Target::Symbol(symbol)))
                    if program.symbols[symbol].definition.is_none() =>
                {
                    calls.imports = true;
                }
                (None, _) => calls.unknown = true,
            },
            _ => {}
        }
    }
    for calls in all.values_mut() {
        calls.functions.sort_unstable();
        calls.functions.dedup();
    }
    all
}

/// Whether a function may enter itself again without a call, so that its caller's arguments are no
/// longer its own.
pub fn may_reenter(all: &IdVec<FunctionId, TailCalls>, function: FunctionId) -> bool {
    const MOST_FOLLOWED: usize = 64;
    let mut reached = vec![function];
    for index in 0..MOST_FOLLOWED {
        let Some(calls) = reached.get(index).map(|&next| &all[next]) else {
            return false;
        };
        if calls.unknown || calls.functions.contains(&function) {
            return true;
        }
        let new: Vec<_> = calls
            .functions
            .iter()
            .filter(|next| !reached.contains(next))
            .collect();
        reached.extend(new);
    }
    true
}
