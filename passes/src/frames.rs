//! Removes a frame that only saves and restores registers which the function leaves alone.
//!
//! The function must call nothing, apart from a last call of a frameless leaf. That callee cannot see its return
//! address or the stack, so the call becomes a jump.

use sotrim_cfg::{BlockId, Entries, FunctionId, Inst, Liveness, Program, Rule, Unwind};
use sotrim_isa::{Flow, Memory, RegSet, Step};

use crate::Context;
use crate::closed::{frame_registers, is_closed, is_frameless, is_plain_return};
use crate::edit::{cut_block, entry_row};

pub fn run(program: &mut Program, context: &mut Context) {
    let (entries, entry) = (program.entries(), entry_row(program));
    let liveness = Liveness::new(program, &entries);
    let checker = Checker { program, entries: &entries, liveness: &liveness, entry };
    let needless: Vec<_> =
        program.function_order.iter().copied().filter(|&function| checker.is_needless(function)).collect();
    for function in needless.into_iter().filter(|_| context.allow()) {
        for id in program.functions[function].blocks.clone() {
            let mut block = program.blocks[id].clone();
            block.insts.retain(|inst| !is_frame_work(program, inst));
            if let Some(call) = block.insts.iter().position(|inst| inst.op.flow.is_call()) {
                let callee = block.insts[call].callee();
                cut_block(&mut block, call, callee);
            }
            block.insts.iter_mut().for_each(|inst| inst.unwind = entry);
            program.blocks[id] = block;
        }
    }
}

fn is_frame_work(program: &Program, inst: &Inst) -> bool {
    inst.op.flow == Flow::Next && inst.op.effects.touched().intersects(frame_registers(program))
}

struct Checker<'a> {
    program: &'a Program,
    entries: &'a Entries,
    liveness: &'a Liveness,
    entry: Unwind,
}

impl Checker<'_> {
    fn is_needless(&self, function: FunctionId) -> bool {
        let (program, blocks) = (self.program, &self.program.functions[function].blocks);
        let mut insts = blocks.iter().flat_map(|&block| &program.blocks[block].insts);
        program.unwind_at(blocks[0]) == self.entry
            && insts.any(|inst| is_frame_work(program, inst))
            && blocks.iter().all(|&block| self.needs_no_frame(block))
            && is_closed(program, self.entries, function)
    }

    fn needs_no_frame(&self, id: BlockId) -> bool {
        let (program, block) = (self.program, &self.program.blocks[id]);
        let convention = program.convention();
        let leaves = |next: BlockId| program.blocks[next].function != block.function;
        let fits = |(index, inst): (usize, &Inst)| match inst.op.flow {
            Flow::Next if is_frame_work(program, inst) => self.is_save_or_restore(id, index),
            Flow::Next | Flow::Branch => !inst.op.effects.touched().intersects(convention.callee_saved),
            Flow::Call => self.is_last_call_of_leaf(&block.insts[index..]),
            Flow::Return => is_plain_return(inst),
            _ => false,
        };
        let leaves_by_branch =
            block.terminator().is_some_and(|last| last.op.flow == Flow::Branch) && block.taken().is_none();
        !program.successors(id).any(leaves) && !leaves_by_branch && block.insts.iter().enumerate().all(fits)
    }

    /// Nothing is loaded but saved registers and dead ones, so no store to the frame matters.
    fn is_save_or_restore(&self, block: BlockId, index: usize) -> bool {
        let (convention, inst) = (self.program.convention(), &self.program.blocks[block].insts[index]);
        let (effects, steps) = (inst.op.effects, inst.op.steps());
        let on_stack =
            |address: sotrim_isa::Address| address.plain().is_some_and(|(base, _)| base == convention.stack_pointer);
        let pointers = RegSet::of(&[convention.stack_pointer, convention.frame_pointer]);
        let row = inst.unwind.row().map(|row| &self.program.rows[row]);
        let is_saved = |reg| {
            convention
                .to_dwarf(reg)
                .and_then(|number| row?.rule(number))
                .is_some_and(|rule| matches!(rule, Rule::At(_)))
        };
        let mut explained = RegSet::EMPTY;
        let plain = steps.iter().all(|step| match *step {
            Step::Store { address, .. } => on_stack(address),
            Step::Load { dst, address, .. } => {
                explained |= dst.filter(|&dst| is_saved(dst)).into_iter().collect();
                on_stack(address)
            }
            Step::Compute { dst, address, .. } => on_stack(address) && pointers.contains(dst),
            Step::Copy { dst, src, .. } => src == convention.stack_pointer && pointers.contains(dst),
            _ => false,
        });
        let others = effects.writes - explained - pointers;
        let frame_only = plain
            && !steps.is_empty()
            && (effects.memory == Memory::None
                || steps.iter().any(|step| matches!(step, Step::Load { .. } | Step::Store { .. })));
        frame_only && (others.is_empty() || !self.liveness.in_block(self.program, block)[index + 1].intersects(others))
    }

    /// `insts` starts with the call.
    fn is_last_call_of_leaf(&self, insts: &[Inst]) -> bool {
        let program = self.program;
        let [call, between @ .., last] = insts else { return false };
        let Some(callee) = call.callee() else { return false };
        let leaf = &program.functions[program.blocks[callee].function];
        let stays = |&block: &BlockId| {
            let ends_plainly = program.blocks[block]
                .terminator()
                .is_none_or(|last| is_plain_return(last) || last.destination().is_some());
            let keeps_saved = program.blocks[block].insts.iter().all(|inst| {
                is_plain_return(inst) || !inst.op.effects.touched().intersects(program.convention().callee_saved)
            });
            ends_plainly
                && keeps_saved
                && program
                    .successors(block)
                    .all(|next| program.blocks[next].function == program.blocks[callee].function)
        };
        is_plain_return(last)
            && between.iter().all(|inst| is_frame_work(program, inst))
            && leaf.set == call.op.set
            && is_frameless(program, program.blocks[callee].function)
            && leaf.blocks.iter().all(stays)
    }
}
