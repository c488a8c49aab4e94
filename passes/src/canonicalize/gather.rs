//! Pulls apart a prologue or an epilogue and the other work that a compiler has scheduled into it, so that equal
//! frames are built and torn down by equal runs of instructions.
//!
//! Only independent neighbours swap. The other work never changes the unwind row, and takes the row of the side that it
//! moves to, none of whose registers it writes.
//!
//! Rule 3: work passes only accesses to the slots that the unwind rows name, which are private. Rules 1 and 5: only
//! ordinary instructions move, which leaves probes where they are.

use sotrim_cfg::{Cfa, Inst, Liveness, Marks, Program, Row, Rule, Unwind};
use sotrim_isa::{Address, Convention, Flow, Memory, Reg, RegSet, Step};

use crate::Context;
use crate::edit::{Allow, is_ordinary, rewrite_blocks};

/// How many instructions a save or restore may pass.
const REACH: usize = 24;

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = Liveness::new(program, &program.entries());
    rewrite_blocks(program, context, |program, id, block, allow| {
        let touches_stack = |inst: &Inst| {
            inst.op.flow == Flow::Next && inst.op.effects.reads.contains(program.convention().stack_pointer)
        };
        if !block.insts.iter().any(touches_stack) {
            return;
        }
        let mut mover = Mover {
            program,
            liveness: &liveness,
            live: liveness.in_block(program, id),
            insts: &mut block.insts,
            allow,
        };
        mover.hoist_saves();
        let leaves = program.successors(id).all(|next| program.blocks[next].function != program.blocks[id].function);
        if leaves {
            mover.sink_restores();
        }
    });
}

struct Mover<'a> {
    program: &'a Program,
    liveness: &'a Liveness,
    /// Only its flags are used, and kept up to date.
    live: Vec<RegSet>,
    insts: &'a mut Vec<Inst>,
    allow: Allow<'a>,
}

impl Mover<'_> {
    fn hoist_saves(&mut self) {
        let first_call =
            self.insts.iter().position(|inst| inst.op.flow != Flow::Next).unwrap_or(self.insts.len().saturating_sub(1));
        let mut opened = self.insts[0]
            .unwind
            .row()
            .is_some_and(|row| self.program.rows[row] == Row::entry(self.program.convention()));
        for index in 0..first_call {
            let is_save = self.is_save(index, first_call);
            if !is_save || !opened {
                opened |= is_save;
                continue;
            }
            for at in (index.saturating_sub(REACH)..index).rev() {
                let (work, save, after) = (self.insts[at], self.insts[at + 1], self.insts[at + 2].unwind);
                if self.is_save(at, first_call) || work.unwind != save.unwind || !self.may_swap(at, &work, &save, after)
                {
                    break;
                }
                (self.insts[at], self.insts[at + 1]) = (save, Inst { unwind: after, ..work });
            }
        }
    }

    fn sink_restores(&mut self) {
        let last_call = self.insts.iter().rposition(|inst| inst.op.flow.is_call()).map_or(0, |call| call + 1);
        let end = self.insts.len().saturating_sub(2);
        for index in (last_call..end).rev() {
            for at in (index..end).take(REACH) {
                let (restore, work) = (self.insts[at], self.insts[at + 1]);
                let keeps_row = work.unwind == self.insts[at + 2].unwind;
                if !self.is_restore(&restore)
                    || self.is_restore(&work)
                    || !keeps_row
                    || !self.may_swap(at, &work, &restore, restore.unwind)
                {
                    break;
                }
                (self.insts[at], self.insts[at + 1]) = (Inst { unwind: restore.unwind, ..work }, restore);
            }
        }
    }

    /// It grows the frame, or stores a register into the slot that the unwind rows then name for it.
    fn is_save(&self, index: usize, settled: usize) -> bool {
        let (convention, inst) = (self.program.convention(), &self.insts[index]);
        let has_rule = |inst: &Inst, reg| self.has_rule(inst, reg);
        all_steps(inst, |step| match *step {
            Step::Store { src: Some(src), address, .. } => {
                on_stack(convention, address) && !has_rule(inst, src) && has_rule(&self.insts[settled], src)
            }
            Step::Compute { dst, address, .. } => {
                dst == convention.stack_pointer && on_stack(convention, address) && address.offset < 0
            }
            _ => false,
        })
    }

    fn is_restore(&self, inst: &Inst) -> bool {
        let convention = self.program.convention();
        all_steps(inst, |step| match *step {
            Step::Load { dst: Some(dst), address, .. } => self.saved_slot(inst, dst) == Some(address),
            Step::Compute { dst, address, .. } => {
                dst == convention.stack_pointer && on_stack(convention, address) && address.offset > 0
            }
            _ => false,
        })
    }

    /// Where the row of `inst` says that `reg` is saved, if it says so in terms of a register.
    fn saved_slot(&self, inst: &Inst, reg: Reg) -> Option<Address> {
        let (convention, row) = (self.program.convention(), &self.program.rows[inst.unwind.row()?]);
        match (&row.cfa, row.rule(convention.to_dwarf(reg)?)?) {
            (&Cfa::Offset { base, offset }, Rule::At(slot)) => {
                Some(Address::at(convention.from_dwarf(base)?, offset + slot))
            }
            _ => None,
        }
    }

    fn has_rule(&self, inst: &Inst, reg: Reg) -> bool {
        let row = inst.unwind.row().map(|row| &self.program.rows[row]);
        row.zip(self.program.convention().to_dwarf(reg)).is_some_and(|(row, number)| row.rule(number).is_some())
    }

    /// For the instructions at `at` and after it. Asks for leave if they may.
    fn may_swap(&mut self, at: usize, work: &Inst, frame: &Inst, new_row: Unwind) -> bool {
        let convention = self.program.convention();
        let (ours, theirs) = (work.op.effects, frame.op.effects);
        let flags_matter = (self.live[at + 2] | ours.reads).intersects(RegSet::FLAGS);
        let ignored = if flags_matter { RegSet::EMPTY } else { RegSet::FLAGS };
        let conflicts = ((ours.writes & theirs.touched()) | (theirs.writes & ours.touched())) - ignored;
        // No pointer of the program's own leads to a slot that holds a saved register.
        let pointers = RegSet::of(&[convention.stack_pointer, convention.frame_pointer]);
        let may_alias = ours.memory != Memory::None && ours.reads.intersects(pointers);
        let may = work.op.flow == Flow::Next
            && conflicts.is_empty()
            && !may_alias
            && !ours.writes.intersects(self.liveness.unwinder_reads(new_row).with(convention.stack_pointer))
            && !(work.marks | frame.marks).contains(Marks::RED_ZONE)
            && is_ordinary(self.insts, at)
            && is_ordinary(self.insts, at + 1)
            && (self.allow)();
        if may {
            self.live[at + 1] = self.live[at] | self.live[at + 1] | self.live[at + 2];
        }
        may
    }
}

fn on_stack(convention: &Convention, address: Address) -> bool {
    address.plain().is_some_and(|(base, _)| base == convention.stack_pointer)
}

fn all_steps(inst: &Inst, test: impl FnMut(&Step) -> bool) -> bool {
    let steps = inst.op.steps();
    inst.op.flow == Flow::Next && !steps.is_empty() && steps.iter().all(test)
}
