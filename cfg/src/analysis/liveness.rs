//! Liveness of registers and flags over the whole program.
//!
//! Calls between lifted blocks assume no calling convention. It is solved in two steps:
//!
//! 1. Backwards, each block gets a summary of the paths from it to a return: what they read before
//!    writing it, and what they leave unwritten. A call is then the callee's summary, followed by
//!    the rest of the caller.
//! 2. Forwards, what callers need after their calls flows into the callees, and on to their
//!    returns.
//!
//! So one caller's registers never look live in another.
//!
//! Code that the model does not show may read any register, since an attribute or inline assembly
//! can give it any convention. So a register is dead only where lifted code is sure to overwrite
//! it, or where the PLT may.

use std::sync::Arc;

use rayon::prelude::*;
use smallvec::SmallVec;
use sotrim_isa::{Convention, Flow, RegSet};

use super::frame::Frames;
use super::per_block::PerBlock;
use crate::{
    Analyses, Block, BlockId, Cases, Entries, Entry, FlowGraph, IdVec, Inst, Join, Marks, Program,
    Reached, Target, Unwind,
};

/// What code outside the model is taken to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// The only safe answer for a value that the program could have a use for.
    Anything,
    /// What the compilers' conventions pass, with every lifted function counted as outside too. A
    /// compiler had no reason to compute what is dead even so.
    Conventions,
    /// The arguments and results of plain C. This serves for values that only the compiler's own
    /// sequences make.
    PlainC,
}

/// What is live before each instruction of a block, and last what is live after them all.
pub type LiveSets = SmallVec<[RegSet; 16]>;

/// It stays a safe answer while instructions are removed, but not once a register is read where it
/// was not.
pub struct Liveness {
    rules: LivenessRules,
    paths: IdVec<BlockId, Paths>,
    /// What some caller may read once the function of each block has returned.
    after_return: IdVec<BlockId, RegSet>,
}

impl Liveness {
    /// For one use. A pass asks [`Analyses`] instead.
    pub fn new(program: &Program, entries: &Entries) -> Liveness {
        Liveness::assuming(
            Outside::Anything,
            program,
            entries,
            &mut Analyses::default(),
        )
    }

    /// Only the parts that do not depend on `outside` come from `analyses`.
    pub fn assuming(
        outside: Outside,
        program: &Program,
        entries: &Entries,
        analyses: &mut Analyses,
    ) -> Liveness {
        let (frames, mut steps) = (analyses.frames(program), LivenessSteps::default());
        let (graph, _) = rayon::join(
            || analyses.flow_graph(program),
            || steps.update(program, outside, &frames),
        );
        Liveness::solve(outside, program, entries, &graph, &steps, frames)
    }

    pub(super) fn solve(
        outside: Outside,
        program: &Program,
        entries: &Entries,
        graph: &FlowGraph,
        steps: &LivenessSteps,
        frames: Arc<Frames>,
    ) -> Liveness {
        let rules = LivenessRules::new(program, outside, frames);
        let summaries = graph.solve_backwards(UntilReturn::default(), |block, summaries| {
            let prepend = |after, &step| rules.prepend(step, after, summaries);
            steps.0[block].iter().fold(UntilReturn::default(), prepend)
        });

        let spread = |rules: &LivenessRules, may_be_known: bool| {
            let mut needs = program.blocks.side_table(None);
            for block in program.block_order() {
                let written = summaries[block].scratch_written;
                needs[block] =
                    Some(rules.needs_of_unseen_callers(entries[block], may_be_known, written));
            }
            graph.solve_forwards(&mut needs, |block, own, outflow| {
                let mut after = UntilReturn::default();
                for &step in &steps.0[block] {
                    match step {
                        LivenessStep::Call(callee) => {
                            let registers = after.paths.live(own.registers);
                            outflow.send(
                                callee,
                                &CallersNeeds {
                                    registers,
                                    scratch_results: RegSet::EMPTY,
                                },
                            );
                        }
                        LivenessStep::Successor(next) | LivenessStep::LandingPad(next) => {
                            outflow.send(next, &own)
                        }
                        LivenessStep::Exit(_) | LivenessStep::Run(..) => {}
                    }
                    after = rules.prepend(step, after, &summaries);
                }
            });
            needs
        };
        let mut needs = spread(&rules, false);
        let registers = |needs: &Option<CallersNeeds>| needs.unwrap_or_default().registers;
        let mut liveness = Liveness {
            rules,
            paths: summaries
                .values()
                .iter()
                .map(|summary| summary.paths)
                .collect(),
            after_return: needs.values().iter().map(registers).collect(),
        };
        if outside == Outside::Anything && liveness.counts_on_pointer_call(program) {
            needs = spread(&liveness.rules, true);
        }
        let all_of = |needs: &Option<CallersNeeds>| {
            needs.map_or(RegSet::EMPTY, |it| it.registers | it.scratch_results)
        };
        liveness.after_return = needs.values().iter().map(all_of).collect();
        liveness
    }

    /// Whether some code needs a scratch register to outlast a call through a pointer. Its compiler
    /// then knew the callee, which may be any function that code names.
    fn counts_on_pointer_call(&self, program: &Program) -> bool {
        let spared = self.rules.convention.pointer_call_spares;
        let counts_on_it = |id: BlockId| {
            let block = &program.blocks[id];
            let is_pointer_call = |inst: &Inst| inst.op.flow == Flow::CallIndirect;
            let jumps_out = block
                .terminator()
                .is_some_and(|last| last.op.flow == Flow::JumpIndirect)
                && !matches!(block.cases, Cases::Table(_));
            if jumps_out && self.after_return[id].intersects(spared) {
                return true;
            }
            block.insts.iter().any(is_pointer_call) && {
                let live = self.in_block(program, id);
                let mut calls = block.insts.iter().zip(&live[1..]);
                calls.any(|(inst, after)| is_pointer_call(inst) && after.intersects(spared))
            }
        };
        let in_function = |function| {
            program.functions[function]
                .blocks
                .iter()
                .copied()
                .any(counts_on_it)
        };
        !spared.is_empty() && program.par_functions().any(in_function)
    }

    pub(super) fn knows_rows_of(&self, frames: &Arc<Frames>) -> bool {
        Arc::ptr_eq(&self.rules.frames, frames)
    }

    pub fn live_in(&self, block: BlockId) -> RegSet {
        self.paths[block].live(self.after_return[block])
    }

    pub fn in_block(&self, program: &Program, block: BlockId) -> LiveSets {
        let (insts, after_return) = (&program.blocks[block].insts, self.after_return[block]);
        let live_before = |step: LivenessStep, live: RegSet| match step {
            LivenessStep::Successor(next) => live | self.paths[next].live(after_return),
            LivenessStep::Exit(paths) => live | paths.live(after_return),
            LivenessStep::Call(callee) => self.paths[callee].live(live),
            LivenessStep::LandingPad(pad) => {
                live | self
                    .rules
                    .unwinding()
                    .then(self.paths[pad])
                    .live(after_return)
            }
            LivenessStep::Run(paths, _) => paths.live(live),
        };
        let mut sets = LiveSets::from_elem(RegSet::EMPTY, insts.len() + 1);
        let mut live = RegSet::EMPTY;
        self.rules
            .of_block_end(program, block, |step| live = live_before(step, live));
        for (inst, live_after) in insts.iter().zip(&mut sets[1..]).rev() {
            *live_after = live;
            self.rules
                .of_inst(inst, |step| live = live_before(step, live));
        }
        sets[0] = live;
        sets
    }

    /// The registers that an unwinder reads at an instruction.
    #[inline]
    pub fn unwinder_reads(&self, unwind: Unwind) -> RegSet {
        self.rules.frames.unwinder_reads(unwind)
    }
}

/// Of the paths from some point to a return.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Paths {
    /// Read before they are written.
    read: RegSet,
    /// Still unwritten at the return.
    kept: RegSet,
}

impl Paths {
    /// Paths that never come back.
    const fn reading(read: RegSet) -> Paths {
        Paths {
            read,
            kept: RegSet::EMPTY,
        }
    }

    #[inline]
    fn or(self, other: Paths) -> Paths {
        Paths {
            read: self.read | other.read,
            kept: self.kept | other.kept,
        }
    }

    /// These paths, followed by `rest`.
    #[inline]
    fn then(self, rest: Paths) -> Paths {
        Paths {
            read: self.live(rest.read),
            kept: self.kept & rest.kept,
        }
    }

    /// What is live at their start.
    #[inline]
    fn live(self, at_end: RegSet) -> RegSet {
        self.read | (self.kept & at_end)
    }
}

/// The fact of the first step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct UntilReturn {
    paths: Paths,
    /// The scratch registers that may be written on the way, other than by callees.
    scratch_written: RegSet,
}

/// The fact of the second step: what the callers of a block's function may read once it has
/// returned.
#[derive(Clone, Copy, Default)]
struct CallersNeeds {
    registers: RegSet,
    /// The scratch registers in which it may hand a result to an unseen caller. These do not spread
    /// to its callees.
    scratch_results: RegSet,
}

impl Join for CallersNeeds {
    #[inline]
    fn join(&mut self, other: &CallersNeeds) -> bool {
        let grows = !self.registers.covers(other.registers)
            || !self.scratch_results.covers(other.scratch_results);
        self.registers |= other.registers;
        self.scratch_results |= other.scratch_results;
        grows
    }
}

/// One step on the way backwards through a block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LivenessStep {
    Successor(BlockId),
    /// Paths that lead to no block.
    Exit(Paths),
    Call(BlockId),
    LandingPad(BlockId),
    /// Instructions in a row, and the scratch registers that lifted code writes among them.
    Run(Paths, RegSet),
}

/// Each block as its steps, from its end to its start. The solver reads these, as they are far
/// fewer than the instructions.
#[derive(Default)]
pub(super) struct LivenessSteps(PerBlock<LivenessStep>);

impl LivenessSteps {
    /// Says whether any changed. `outside` must be the same each time. With `Conventions`, they
    /// also depend on where functions start, so they cannot be updated, only made anew.
    pub(super) fn update(
        &mut self,
        program: &Program,
        outside: Outside,
        frames: &Arc<Frames>,
    ) -> bool {
        let rules = LivenessRules::new(program, outside, frames.clone());
        self.0.update(program, |block, steps| {
            rules.of_block_end(program, block, |step| steps.push(step));
            for inst in program.blocks[block].insts.iter().rev() {
                rules.of_inst(inst, |step| match (step, steps.last_mut()) {
                    (LivenessStep::Run(first, writes), Some(LivenessStep::Run(rest, written))) => {
                        *rest = first.then(*rest);
                        *written |= writes;
                    }
                    _ => steps.push(step),
                });
            }
        })
    }
}

/// What each kind of instruction, and code outside the model, does to liveness.
struct LivenessRules {
    convention: &'static Convention,
    outside: Outside,
    frames: Arc<Frames>,
    /// The link register, if there is one.
    link: RegSet,
}

impl LivenessRules {
    fn new(program: &Program, outside: Outside, frames: Arc<Frames>) -> LivenessRules {
        let convention = program.convention();
        LivenessRules {
            convention,
            outside,
            frames,
            link: convention.link.into_iter().collect(),
        }
    }

    /// The summary before a step, from the one after it.
    #[inline]
    fn prepend(
        &self,
        step: LivenessStep,
        after: UntilReturn,
        at_start: &IdVec<BlockId, UntilReturn>,
    ) -> UntilReturn {
        let (paths, written) = match step {
            LivenessStep::Successor(next) => (
                after.paths.or(at_start[next].paths),
                at_start[next].scratch_written,
            ),
            LivenessStep::Exit(paths) => (after.paths.or(paths), RegSet::EMPTY),
            LivenessStep::Call(callee) => (at_start[callee].paths.then(after.paths), RegSet::EMPTY),
            LivenessStep::LandingPad(pad) => (
                after.paths.or(self.unwinding().then(at_start[pad].paths)),
                at_start[pad].scratch_written,
            ),
            LivenessStep::Run(paths, written) => (paths.then(after.paths), written),
        };
        UntilReturn {
            paths,
            scratch_written: after.scratch_written | written,
        }
    }

    /// The way from a call that throws to its landing pad.
    fn unwinding(&self) -> Paths {
        Paths {
            read: RegSet::EMPTY,
            kept: self.convention.callee_saved - self.convention.landing_pad_sets,
        }
    }

    fn needs_of_unseen_callers(
        &self,
        entry: Entry,
        may_be_known: bool,
        scratch_written: RegSet,
    ) -> CallersNeeds {
        let mut needs = CallersNeeds::default();
        if entry.reached.contains(Reached::FROM_OPAQUE) {
            needs.registers = RegSet::ALL;
        } else if entry.reached.intersects(Reached::UNSEEN) {
            match self.outside {
                Outside::Anything => {
                    // The caller cannot count on what the PLT may have changed, unless the function
                    // then set it.
                    let spoilt =
                        self.call_kills(may_be_known && entry.is_named_by_code) - RegSet::FLAGS;
                    needs.registers = !(spoilt | self.link);
                    if !entry.reached.contains(Reached::CASE) {
                        needs.scratch_results = (spoilt & scratch_written) - self.link;
                    }
                }
                Outside::Conventions => needs.registers = self.convention.return_reads,
                Outside::PlainC => needs.registers = self.convention.results,
            }
        }
        needs
    }

    #[inline]
    fn of_block_end(&self, program: &Program, id: BlockId, mut add: impl FnMut(LivenessStep)) {
        let block = &program.blocks[id];
        for next in program.successors(id) {
            add(LivenessStep::Successor(next));
            if self.outside == Outside::Conventions && is_tail_call(program, block, next) {
                add(LivenessStep::Exit(Paths::reading(
                    self.convention.call_reads,
                )));
            }
        }
        if let Some(last) = block.terminator() {
            let paths = self.leaving(block, last);
            if paths != Paths::default() {
                add(LivenessStep::Exit(paths));
            }
        }
    }

    /// In the order in which they are met going backwards.
    #[inline]
    fn of_inst(&self, inst: &Inst, mut add: impl FnMut(LivenessStep)) {
        let effects = inst.op.effects;
        let mut read = (effects.reads | self.frames.unwinder_reads(inst.unwind))
            .with(self.convention.stack_pointer);
        if inst.op.flow.is_call() {
            add(match inst.callee() {
                Some(callee) => LivenessStep::Call(callee),
                None => LivenessStep::Run(self.unseen_callee(inst), RegSet::EMPTY),
            });
            if let Some(pad) = inst.handler().pad() {
                add(LivenessStep::LandingPad(pad));
            }
            if self.outside == Outside::Conventions && !inst.is_observed() {
                read |= self.convention.call_reads;
            }
        }
        if inst.is_observed() {
            // A scratch register that the function never sets holds nothing of the program's.
            let is_set = inst.marks.contains(Marks::PRIVATE_CONVENTION);
            read |= !self.link
                - if is_set {
                    RegSet::EMPTY
                } else {
                    RegSet::of(self.convention.scratch)
                };
        }
        let scratch_written = (effects.writes & self.convention.call_kills) - RegSet::FLAGS;
        add(LivenessStep::Run(
            Paths {
                read,
                kept: !effects.writes,
            },
            scratch_written,
        ));
    }

    /// The paths through a block's last instruction that lead to no block.
    fn leaving(&self, block: &Block, last: &Inst) -> Paths {
        match last.op.flow {
            Flow::Trap => Paths::reading(self.link),
            Flow::Return if last.marks.contains(Marks::PRIVATE_CONVENTION) => {
                Paths::reading(!self.link)
            }
            Flow::Return => {
                let results = match self.outside {
                    Outside::Conventions => self.convention.return_reads,
                    Outside::Anything | Outside::PlainC => RegSet::EMPTY,
                };
                // The flags that the release of a frame leaves behind are no result.
                let flag_setter = block
                    .insts
                    .iter()
                    .rfind(|inst| inst.op.effects.writes.intersects(RegSet::FLAGS));
                let stack = self.convention.stack_pointer;
                let is_release =
                    flag_setter.is_some_and(|inst| inst.op.effects.writes.contains(stack));
                let kept = if is_release {
                    !RegSet::FLAGS
                } else {
                    RegSet::ALL
                };
                Paths {
                    read: self.convention.callee_saved | results,
                    kept,
                }
            }
            _ if last.destination().is_some() || matches!(block.cases, Cases::Table(_)) => {
                Paths::default()
            }
            _ => {
                let callee = self.unseen_callee(last);
                Paths {
                    read: callee.read | self.link,
                    ..callee
                }
            }
        }
    }

    /// The paths through a callee that is not lifted.
    fn unseen_callee(&self, inst: &Inst) -> Paths {
        let is_opaque = matches!(inst.direct_target(), Some(Target::Data(_)));
        if is_opaque || inst.marks.contains(Marks::PRIVATE_CONVENTION) {
            return Paths::reading(RegSet::ALL);
        }
        let read = match self.outside {
            Outside::Anything => !self.convention.call_kills | self.convention.call_reads,
            Outside::Conventions => self.convention.call_reads,
            Outside::PlainC => self.convention.arguments,
        };
        Paths {
            read,
            kept: !self.call_kills(inst.operand().is_none()),
        }
    }

    /// What no caller counts on after a call. A call through a pointer may go to a function that
    /// the compiler knew.
    fn call_kills(&self, may_be_known: bool) -> RegSet {
        self.convention.call_kills
            - if may_be_known {
                self.convention.pointer_call_spares
            } else {
                RegSet::EMPTY
            }
    }
}

fn is_tail_call(program: &Program, from: &Block, to: BlockId) -> bool {
    let function = program.blocks[to].function;
    function != from.function && program.functions[function].blocks.first() == Some(&to)
}
