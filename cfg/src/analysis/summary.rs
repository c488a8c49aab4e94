//! What may happen between entering a block and leaving its frame: a summary for each possible callee.
//!
//! Any callee may throw: a signal handler or an asynchronous cancellation can unwind through any instruction.

use sotrim_isa::{Flow, RegSet};

use crate::{BlockId, CallGraph, Cases, IdVec, Inst, Program, Scope, Target};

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

pub struct Summaries(IdVec<BlockId, Summary>);

impl Summaries {
    pub fn new(program: &Program, graph: &CallGraph) -> Summaries {
        let mut summaries = Summaries(program.blocks.side_table(Summary::default()));
        graph.solve_backwards(|block| {
            let summary = summaries.of_block(program, block);
            std::mem::replace(&mut summaries.0[block], summary) != summary
        });
        summaries
    }

    pub fn of(&self, block: BlockId) -> Summary {
        self.0[block]
    }

    /// Of whatever a call, or a jump out of the graph, goes to.
    pub fn callee(&self, program: &Program, inst: &Inst) -> Summary {
        match inst.operand().filter(|_| inst.op.flow.is_direct()).map(|operand| operand.target) {
            Some(Target::Block(block)) => self.0[block],
            Some(Target::Symbol(symbol)) if program.symbols[symbol].scope == Scope::Imported => {
                let name = &*program.symbols[symbol].name;
                Summary { returns: !NEVER_RETURN.iter().any(|known| known.as_bytes() == name), writes: RegSet::ALL }
            }
            _ => Summary::ANYTHING,
        }
    }

    fn of_block(&self, program: &Program, id: BlockId) -> Summary {
        let block = &program.blocks[id];
        let mut summary = Summary::default();
        for inst in &block.insts {
            summary.writes |= if inst.is_observed() { RegSet::ALL } else { inst.op.effects.writes };
            if let Some(pad) = inst.handler().pad() {
                summary = summary.or(Summary { writes: RegSet::ALL, ..self.0[pad] });
            }
            match inst.op.flow {
                Flow::Call | Flow::CallIndirect => {
                    let callee = self.callee(program, inst);
                    summary = summary.or(Summary { returns: false, ..callee });
                    if !callee.returns {
                        return summary;
                    }
                }
                Flow::Return => summary.returns = true,
                Flow::JumpIndirect if matches!(block.cases, Cases::Table(_)) => {}
                Flow::Jump | Flow::Branch | Flow::JumpIndirect => summary = summary.or(self.callee(program, inst)),
                Flow::Trap | Flow::Next => {}
            }
        }
        program.successors(id).fold(summary, |summary, next| summary.or(self.0[next]))
    }
}
