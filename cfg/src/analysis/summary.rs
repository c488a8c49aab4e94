//! What a call of each block may do: whether it returns, and which registers it writes.
//!
//! Any callee may throw: a signal handler or an asynchronous cancellation can unwind through any instruction.

use sotrim_isa::{Flow, RegSet};

use crate::{BlockId, Cases, FlowGraph, IdVec, Inst, Program, Scope, Symbol, SymbolId, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub returns: bool,
    /// Every register that may be written, whether or not it is restored.
    pub writes: RegSet,
}

impl Summary {
    const ANYTHING: Summary = Summary { returns: true, writes: RegSet::ALL };

    fn or(self, other: Summary) -> Summary {
        Summary { returns: self.returns | other.returns, writes: self.writes | other.writes }
    }
}

/// Names that belong to the implementation, and that the C and C++ ABIs say do not return.
const NEVER_RETURN: &[&str] = &[
    "__stack_chk_fail",
    "__assert_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "__cxa_end_cleanup",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_unexpected",
    "__cxa_throw_bad_array_new_length",
    "__longjmp_chk",
    "_Unwind_Resume",
    "_ZSt9terminatev",
];

pub struct Summaries {
    of_blocks: IdVec<BlockId, Summary>,
    never_returns: IdVec<SymbolId, bool>,
}

impl Summaries {
    pub(super) fn new(program: &Program, graph: &FlowGraph) -> Summaries {
        let never_returns = program.symbols.values().iter().map(never_returns).collect();
        let of_blocks = graph.solve_backwards(Summary::default(), |block, of_blocks| {
            summarize(program, block, of_blocks, &never_returns)
        });
        Summaries { of_blocks, never_returns }
    }

    #[inline]
    pub fn of(&self, block: BlockId) -> Summary {
        self.of_blocks[block]
    }

    /// Of whatever a call, or a jump out of the graph, goes to.
    #[inline]
    pub fn callee(&self, inst: &Inst) -> Summary {
        of_destination(inst, &self.of_blocks, &self.never_returns)
    }
}

fn never_returns(symbol: &Symbol) -> bool {
    symbol.scope == Scope::Imported && NEVER_RETURN.iter().any(|known| known.as_bytes() == &*symbol.name)
}

#[inline]
fn of_destination(inst: &Inst, of_blocks: &IdVec<BlockId, Summary>, never_returns: &IdVec<SymbolId, bool>) -> Summary {
    match inst.direct_target() {
        Some(Target::Block(block)) => of_blocks[block],
        Some(Target::Symbol(symbol)) => Summary { returns: !never_returns[symbol], writes: RegSet::ALL },
        _ => Summary::ANYTHING,
    }
}

fn summarize(
    program: &Program,
    id: BlockId,
    of_blocks: &IdVec<BlockId, Summary>,
    never_returns: &IdVec<SymbolId, bool>,
) -> Summary {
    let block = &program.blocks[id];
    let mut summary = Summary::default();
    for inst in &block.insts {
        summary.writes |= if inst.is_observed() { RegSet::ALL } else { inst.op.effects.writes };
        match inst.op.flow {
            Flow::Trap | Flow::Next => {}
            Flow::Call | Flow::CallIndirect => {
                if let Some(pad) = inst.handler().pad() {
                    summary = summary.or(Summary { writes: RegSet::ALL, ..of_blocks[pad] });
                }
                let callee = of_destination(inst, of_blocks, never_returns);
                summary.writes |= callee.writes;
                if !callee.returns {
                    return summary;
                }
            }
            Flow::Return => summary.returns = true,
            Flow::JumpIndirect if matches!(block.cases, Cases::Table(_)) => {}
            Flow::Jump | Flow::Branch | Flow::JumpIndirect => {
                summary = summary.or(of_destination(inst, of_blocks, never_returns));
            }
        }
    }
    program.successors(id).fold(summary, |summary, next| summary.or(of_blocks[next]))
}
