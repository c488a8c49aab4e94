//! What a call of each block may do: whether it returns, and which registers it writes.
//!
//! Any callee may throw: a signal handler or an asynchronous cancellation can unwind through any
//! instruction.

use sotrim_isa::{Flow, RegSet};

use super::per_block::PerBlock;
use crate::{BlockId, Cases, FlowGraph, IdVec, Inst, Program, Scope, Symbol, SymbolId, Target};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub returns: bool,
    /// Every register that may be written, whether or not it is restored.
    pub writes: RegSet,
}

impl Summary {
    const ANYTHING: Summary = Summary {
        returns: true,
        writes: RegSet::ALL,
    };

    fn or(self, other: Summary) -> Summary {
        Summary {
            returns: self.returns | other.returns,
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

pub struct Summaries {
    of_blocks: IdVec<BlockId, Summary>,
    never_returns: IdVec<SymbolId, bool>,
}

impl Summaries {
    pub(super) fn new(program: &Program, graph: &FlowGraph, events: &BlockEvents) -> Summaries {
        let never_returns = program.symbols.values().iter().map(never_returns).collect();
        let of_blocks = graph.solve_backwards(Summary::default(), |block, of_blocks| {
            let mut summary = Summary::default();
            for &event in &events.0[block] {
                match event {
                    BlockEvent::Writes(registers) => summary.writes |= registers,
                    BlockEvent::Returns => summary.returns = true,
                    BlockEvent::MayGoTo(to) => {
                        summary = summary.or(of_target(to, of_blocks, &never_returns))
                    }
                    BlockEvent::Calls(to) => {
                        let callee = of_target(to, of_blocks, &never_returns);
                        summary.writes |= callee.writes;
                        if !callee.returns {
                            break;
                        }
                    }
                }
            }
            summary
        });
        Summaries {
            of_blocks,
            never_returns,
        }
    }

    #[inline]
    pub fn of(&self, block: BlockId) -> Summary {
        self.of_blocks[block]
    }

    /// Of whatever a call, or a jump out of the graph, goes to.
    #[inline]
    pub fn callee(&self, inst: &Inst) -> Summary {
        of_target(inst.direct_target(), &self.of_blocks, &self.never_returns)
    }
}

fn never_returns(symbol: &Symbol) -> bool {
    symbol.scope == Scope::Imported
        && NEVER_RETURN
            .iter()
            .any(|known| known.as_bytes() == &*symbol.name)
}

/// `target` is `None` for an indirect call or jump.
#[inline]
fn of_target(
    target: Option<Target>,
    of_blocks: &IdVec<BlockId, Summary>,
    never_returns: &IdVec<SymbolId, bool>,
) -> Summary {
    match target {
        Some(Target::Block(block)) => of_blocks[block],
        Some(Target::Symbol(symbol)) => Summary {
            returns: !never_returns[symbol],
            writes: RegSet::ALL,
        },
        _ => Summary::ANYTHING,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BlockEvent {
    Writes(RegSet),
    Returns,
    /// What follows happens only if the callee returns.
    Calls(Option<Target>),
    MayGoTo(Option<Target>),
}

/// Each block as the events that matter to its summary, in the order in which they happen.
#[derive(Default)]
pub(super) struct BlockEvents(PerBlock<BlockEvent>);

impl BlockEvents {
    /// Says whether any changed.
    pub(super) fn update(&mut self, program: &Program) -> bool {
        self.0
            .update(program, |block, events| list_events(program, block, events))
    }
}

fn list_events(program: &Program, id: BlockId, events: &mut Vec<BlockEvent>) {
    let block = &program.blocks[id];
    let mut writes = RegSet::EMPTY;
    for inst in &block.insts {
        writes |= if inst.is_observed() {
            RegSet::ALL
        } else {
            inst.op.effects.writes
        };
        match inst.op.flow {
            Flow::Trap | Flow::Next => {}
            Flow::Call | Flow::CallIndirect => {
                if let Some(pad) = inst.handler().pad() {
                    // The unwinder may change any register on the way.
                    writes = RegSet::ALL;
                    events.push(BlockEvent::MayGoTo(Some(Target::Block(pad))));
                }
                events.extend([
                    BlockEvent::Writes(writes),
                    BlockEvent::Calls(inst.direct_target()),
                ]);
            }
            Flow::Return => events.push(BlockEvent::Returns),
            Flow::JumpIndirect if matches!(block.cases, Cases::Table(_)) => {}
            // A branch to a block is among the successors.
            Flow::Jump | Flow::Branch if inst.destination().is_some() => {}
            Flow::Jump | Flow::Branch | Flow::JumpIndirect => {
                events.push(BlockEvent::MayGoTo(inst.direct_target()))
            }
        }
    }
    events.push(BlockEvent::Writes(writes));
    events.extend(
        program
            .successors(id)
            .map(|next| BlockEvent::MayGoTo(Some(Target::Block(next)))),
    );
}
