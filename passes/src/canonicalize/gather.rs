//! `gather`: pulls a prologue or an epilogue together, out of the other work that a compiler has
//! scheduled into it.
//!
//! Equal frames are then built and torn down by equal runs of instructions, which `prologues` and
//! `tails` can share.
//!
//! ```text
//! push rbp                 push rbp
//! mov  ebp, esi     =>     push rbx
//! push rbx                 mov  ebp, esi
//! ```
//!
//! It is sound because only independent neighbours swap. The other work never changes the unwind
//! row, and takes the row of the side that it moves to, none of whose registers it writes. It
//! passes only accesses to the slots that the rows name, which are private (rule 3). Only ordinary
//! instructions move, which leaves probes where they are (rules 1 and 5).

use sotrim_cfg::frame::Frames;
use sotrim_cfg::{Inst, LiveSets, Marks, Program, Row, Unwind};
use sotrim_isa::{Flow, Memory, RegSet, Step};

use crate::context::{Allow, Context};
use crate::edit::{is_ordinary, rewrite_blocks};

/// How many instructions a save or restore may pass.
const REACH: usize = 24;

pub fn run(program: &mut Program, context: &mut Context) {
    let (liveness, frames) = (
        context.analyses.liveness(program),
        context.analyses.frames(program),
    );
    let entry = program
        .rows
        .find(&Row::entry(program.convention()))
        .map(Unwind::Row);
    let stack = program.convention().stack_pointer;
    rewrite_blocks(program, context, |program, id, block, allow| {
        if !block
            .insts
            .iter()
            .any(|inst| inst.op.flow == Flow::Next && inst.op.effects.reads.contains(stack))
        {
            return;
        }
        let is_at_entry = Some(block.insts[0].unwind) == entry;
        let live = liveness.in_block(program, id);
        let mut scheduler = Scheduler {
            program,
            frames: &frames,
            live,
            insts: &mut block.insts,
            allow,
        };
        scheduler.hoist_saves(is_at_entry);
        if program
            .successors(id)
            .all(|next| program.blocks[next].function != program.blocks[id].function)
        {
            scheduler.sink_restores();
        }
    });
}

struct Scheduler<'a> {
    program: &'a Program,
    frames: &'a Frames,
    /// Only its flags are used, and kept up to date.
    live: LiveSets,
    insts: &'a mut Vec<Inst>,
    allow: Allow<'a>,
}

impl Scheduler<'_> {
    /// In a block that does not start at its function's entry row, the first save stays where it
    /// is.
    fn hoist_saves(&mut self, is_at_entry: bool) {
        let last = self.insts.len() - 1;
        // Past an observer, the distance between the stack and frame pointers is not known.
        let prologue_end = self
            .insts
            .iter()
            .position(|inst| inst.op.flow != Flow::Next || inst.marks.contains(Marks::OBSERVED))
            .unwrap_or(last);
        let mut may_hoist = is_at_entry;
        for index in 0..prologue_end {
            if !self.is_save(index, prologue_end) {
                continue;
            }
            if !may_hoist {
                may_hoist = true;
                continue;
            }
            for at in (index.saturating_sub(REACH)..index).rev() {
                let (work, save, row_after) = (
                    self.insts[at],
                    self.insts[at + 1],
                    self.insts[at + 2].unwind,
                );
                let is_work = !self.is_save(at, prologue_end) && work.unwind == save.unwind;
                if !(is_work && self.may_swap(at, &work, &save, row_after) && (self.allow)()) {
                    break;
                }
                self.swap(
                    at,
                    save,
                    Inst {
                        unwind: row_after,
                        ..work
                    },
                );
            }
        }
    }

    fn sink_restores(&mut self) {
        let after_last_call = self
            .insts
            .iter()
            .rposition(|inst| inst.op.flow.is_call())
            .map_or(0, |call| call + 1);
        let end = self.insts.len().saturating_sub(2);
        for index in (after_last_call..end).rev() {
            for at in (index..end).take(REACH) {
                let (restore, work) = (self.insts[at], self.insts[at + 1]);
                let keeps_row = work.unwind == self.insts[at + 2].unwind;
                let is_mixed = self.is_restore(&restore) && !self.is_restore(&work) && keeps_row;
                if !(is_mixed
                    && self.may_swap(at, &work, &restore, restore.unwind)
                    && (self.allow)())
                {
                    break;
                }
                self.swap(
                    at,
                    Inst {
                        unwind: restore.unwind,
                        ..work
                    },
                    restore,
                );
            }
        }
    }

    /// Whether it grows the frame, or stores a register that the row at `prologue_end` has saved
    /// and its own has not. A rule that is an expression shows no slot to be private.
    fn is_save(&self, index: usize, prologue_end: usize) -> bool {
        let (frames, inst) = (self.frames, &self.insts[index]);
        let full_row = self.insts[prologue_end].unwind;
        let is_newly_saved = |reg| {
            !frames.saved(inst.unwind).contains(reg)
                && frames.save_address(self.program, full_row, reg).is_some()
        };
        all_steps(inst, |step| match *step {
            Step::Store {
                src: Some(src),
                address,
                ..
            } => frames.is_on_stack(address) && is_newly_saved(src),
            _ => self.moves_stack(step).is_some_and(|by| by < 0),
        })
    }

    /// Whether it shrinks the frame, or loads a register from where its row has that saved.
    fn is_restore(&self, inst: &Inst) -> bool {
        all_steps(inst, |step| match *step {
            Step::Load {
                dst: Some(dst),
                address,
                ..
            } => self.frames.save_address(self.program, inst.unwind, dst) == Some(address),
            _ => self.moves_stack(step).is_some_and(|by| by > 0),
        })
    }

    fn moves_stack(&self, step: &Step) -> Option<i64> {
        let Step::Compute { dst, address, .. } = *step else {
            return None;
        };
        (dst == self.program.convention().stack_pointer && self.frames.is_on_stack(address))
            .then_some(address.offset)
    }

    /// For the instructions at `at` and after it: `work`, which would get `new_row`, and a save or
    /// restore.
    fn may_swap(&self, at: usize, work: &Inst, frame: &Inst, new_row: Unwind) -> bool {
        let convention = self.program.convention();
        let (ours, theirs) = (work.op.effects, frame.op.effects);
        let flags_matter = (self.live[at + 2] | ours.reads).intersects(RegSet::FLAGS);
        let ignored = if flags_matter {
            RegSet::EMPTY
        } else {
            RegSet::FLAGS
        };
        let conflicts =
            ((ours.writes & theirs.touched()) | (theirs.writes & ours.touched())) - ignored;
        // No pointer of the program's own leads to a slot that holds a saved register.
        let pointers = RegSet::of(&[convention.stack_pointer, convention.frame_pointer]);
        let may_alias = ours.memory != Memory::None && ours.reads.intersects(pointers);
        work.op.flow == Flow::Next
            && conflicts.is_empty()
            && !may_alias
            && !ours.writes.intersects(
                self.frames
                    .unwinder_reads(new_row)
                    .with(convention.stack_pointer),
            )
            && !(work.marks | frame.marks).contains(Marks::RED_ZONE)
            && is_ordinary(self.insts, at)
            && is_ordinary(self.insts, at + 1)
    }

    fn swap(&mut self, at: usize, first: Inst, second: Inst) {
        (self.insts[at], self.insts[at + 1]) = (first, second);
        self.live[at + 1] = self.live[at] | self.live[at + 1] | self.live[at + 2];
    }
}

fn all_steps(inst: &Inst, test: impl FnMut(&Step) -> bool) -> bool {
    let steps = inst.op.steps();
    inst.op.flow == Flow::Next && !steps.is_empty() && steps.iter().all(test)
}
