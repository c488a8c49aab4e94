//! Removes a frame that only saves and restores registers which the function leaves alone.
//!
//! The function must call nothing, apart from a last call of a frameless leaf. That callee cannot see its return
//! address or the stack, so the call becomes a jump.

use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Entries, FunctionId, Inst, Liveness, Program, Unwind};
use sotrim_isa::{Address, Flow, Memory, Mobility, Reg, RegSet, Step};

use crate::Context;
use crate::closed::{frame_registers, is_closed, is_frameless, is_plain_return};
use crate::edit::{cut_block, entry_row};

pub fn run(program: &mut Program, context: &mut Context) {
    let (entries, entry) = (program.entries(), entry_row(program));
    let liveness = Liveness::new(program, &entries);
    let checker = Checker { program, entries: &entries, liveness: &liveness, entry };
    let functions = program.function_order.iter().copied();
    let needless: Vec<_> = functions.filter(|&function| checker.prove_needless(function).is_some()).collect();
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

/// The frame at one point, in distances from the stack pointer at the function's entry.
#[derive(Clone, Default, PartialEq, Eq)]
struct Frame {
    stack_pointer: i64,
    /// Slots that hold all of a register's value at entry.
    saved: Vec<(i64, Reg)>,
    /// What the frame's own instructions, or the last call, have changed and not put back.
    changed: RegSet,
}

/// Which registers the frame's instructions rely on, and which the others use.
#[derive(Default)]
struct Uses {
    frame: RegSet,
    work: RegSet,
}

struct Checker<'a> {
    program: &'a Program,
    entries: &'a Entries,
    liveness: &'a Liveness,
    entry: Unwind,
}

impl Checker<'_> {
    fn prove_needless(&self, function: FunctionId) -> Option<()> {
        let (program, start) = (self.program, self.program.functions[function].blocks[0]);
        let (mut frames, mut pending) = (FxHashMap::from_iter([(start, Frame::default())]), vec![start]);
        let (mut uses, mut has_frame) = (Uses::default(), false);
        while let Some(id) = pending.pop() {
            let (block, mut frame) = (&program.blocks[id], frames[&id].clone());
            for (index, inst) in block.insts.iter().enumerate() {
                match inst.op.flow {
                    Flow::Next if is_frame_work(program, inst) => {
                        self.run_frame_work(&mut frame, &mut uses, id, index)?;
                        has_frame = true;
                    }
                    Flow::Next => uses.work |= inst.op.effects.touched(),
                    Flow::Branch if block.taken().is_some() => uses.work |= inst.op.effects.touched(),
                    Flow::Call => {
                        uses.work |= self.last_call_of_leaf(&block.insts[index..])?;
                        frame.changed |= program.convention().link.into_iter().collect();
                    }
                    Flow::Return if is_plain_return(inst) && frame.stack_pointer == 0 && frame.changed.is_empty() => {}
                    _ => return None,
                }
            }
            for next in program.successors(id) {
                match frames.insert(next, frame.clone()) {
                    None if program.blocks[next].function == function => pending.push(next),
                    Some(other) if other == frame => {}
                    _ => return None,
                }
            }
        }
        let whole =
            frames.len() == program.functions[function].blocks.len() && is_closed(program, self.entries, function);
        // The entry row says that callee-saved registers keep their values.
        let apart = !uses.work.intersects(uses.frame | program.convention().callee_saved);
        (has_frame && whole && apart && program.unwind_at(start) == self.entry).then_some(())
    }

    /// Fails unless the instruction only moves the stack pointer, saves into the frame, restores, or sets what is dead.
    fn run_frame_work(&self, frame: &mut Frame, uses: &mut Uses, block: BlockId, index: usize) -> Option<()> {
        let (convention, op) = (self.program.convention(), &self.program.blocks[block].insts[index].op);
        let mut unexplained = op.effects.writes;
        let mut accesses = false;
        for step in op.steps() {
            let place = |address: Address| {
                address
                    .plain()
                    .filter(|&(base, _)| base == convention.stack_pointer)
                    .map(|(_, offset)| frame.stack_pointer + offset)
            };
            match step {
                Step::Compute { dst, address, .. } if dst == convention.stack_pointer => {
                    frame.stack_pointer = place(address)?;
                    unexplained = unexplained.without(dst);
                }
                Step::Compute { dst, .. } | Step::Copy { dst, .. } if dst == convention.frame_pointer => {
                    (frame.changed, unexplained) = (frame.changed.with(dst), unexplained.without(dst));
                }
                Step::Store { src, address, size } => {
                    let slot = place(address)
                        .filter(|&slot| size == convention.pointer_size && slot + i64::from(size) <= 0)?;
                    frame.saved.retain(|&(other, _)| other.abs_diff(slot) >= u64::from(size));
                    frame.saved.extend(
                        src.filter(|&src| src.is_general() && !frame.changed.contains(src)).map(|src| (slot, src)),
                    );
                    accesses = true;
                }
                Step::Load { dst, address, size, .. } => {
                    let slot = place(address)?;
                    let is_saved = |dst: &Reg| size == convention.pointer_size && frame.saved.contains(&(slot, *dst));
                    if let Some(dst) = dst.filter(is_saved) {
                        (frame.changed, unexplained) = (frame.changed.without(dst), unexplained.without(dst));
                        uses.frame = uses.frame.with(dst);
                    }
                    accesses = true;
                }
                _ => return None,
            }
        }
        let described = op.effects.mobility == Mobility::Free && (accesses || op.effects.memory == Memory::None);
        let live = || self.liveness.in_block(self.program, block)[index + 1];
        (described && (unexplained.is_empty() || !live().intersects(unexplained))).then_some(())
    }

    /// `insts` starts with the call. Gives the registers that the leaf uses.
    fn last_call_of_leaf(&self, insts: &[Inst]) -> Option<RegSet> {
        let program = self.program;
        let [call, between @ .., last] = insts else { return None };
        let leaf = program.blocks[call.callee()?].function;
        let is_last = is_plain_return(last) && between.iter().all(|inst| is_frame_work(program, inst));
        if !is_last || program.functions[leaf].set != call.op.set || !is_frameless(program, leaf) {
            return None;
        }
        let mut used = RegSet::EMPTY;
        for &block in &program.functions[leaf].blocks {
            for inst in program.blocks[block].insts.iter().filter(|inst| !is_plain_return(inst)) {
                (inst.op.flow == Flow::Next || inst.destination().is_some()).then_some(())?;
                used |= inst.op.effects.touched();
            }
            program.successors(block).all(|next| program.blocks[next].function == leaf).then_some(())?;
        }
        Some(used)
    }
}
