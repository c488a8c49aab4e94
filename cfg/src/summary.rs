//! What may happen between entering a block and leaving its frame: a summary for each possible callee.

use sotrim_isa::{Flow, RegSet};

use crate::{BlockId, CallGraph, Cases, IdVec, Inst, Program, Scope, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub returns: bool,
    pub throws: bool,
    /// Every register that may be written, whether or not it is restored.
    pub writes: RegSet,
}

impl Summary {
    const ANYTHING: Summary = Summary { returns: true, throws: true, writes: RegSet::ALL };

    fn or(self, other: Summary) -> Summary {
        Summary {
            returns: self.returns | other.returns,
            throws: self.throws | other.throws,
            writes: self.writes | other.writes,
        }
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

/// Names that the standards forbid to throw, and that are not cancellation points.
const NEVER_THROW: &[&str] = &[
    "_ZdlPv",
    "_ZdlPvm",
    "_ZdlPvj",
    "_ZdaPv",
    "_ZdaPvm",
    "_ZdaPvj",
    "__cxa_allocate_exception",
    "__cxa_free_exception",
    "__cxa_begin_catch",
    "__cxa_guard_release",
    "__cxa_guard_abort",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "strlen",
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
        match inst.operand.filter(|_| inst.op.flow.is_direct()).map(|operand| operand.target) {
            Some(Target::Block(block)) => self.0[block],
            Some(Target::Symbol(symbol)) if program.symbols[symbol].scope == Scope::Imported => {
                let among = |names: &[&str]| names.iter().any(|name| name.as_bytes() == &*program.symbols[symbol].name);
                Summary { returns: !among(NEVER_RETURN), throws: !among(NEVER_THROW), writes: RegSet::ALL }
            }
            _ => Summary::ANYTHING,
        }
    }

    fn of_block(&self, program: &Program, id: BlockId) -> Summary {
        let block = &program.blocks[id];
        let mut summary = Summary::default();
        for inst in &block.insts {
            summary.writes |= inst.op.effects.writes;
            if let Some(pad) = inst.handler.pad() {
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
                // A system call may be a cancellation point, and a trap's handler may throw.
                Flow::Trap | Flow::Next => {
                    let pinned = inst.op.effects.mobility == sotrim_isa::Mobility::Pinned;
                    summary.throws |= inst.op.flow == Flow::Trap || (pinned && !inst.op.effects.writes.is_empty());
                }
            }
        }
        program.successors(id).fold(summary, |summary, next| summary.or(self.0[next]))
    }
}
