//! `saves`: allocates a frame's locals apart from the slots of its saved registers.
//!
//! clang lowers the stack pointer once for both, so every save and restore names the size of the
//! locals. Apart, they take as many instructions, and `prologues` and `tails` can share them among
//! frames of any size.
//!
//! ```text
//! sub sp, sp, 80                 stp x29, x30, [sp, -32]!
//! stp x29, x30, [sp, 48]         stp x20, x19, [sp, 16]
//! stp x20, x19, [sp, 64]   =>    mov x29, sp
//! add x29, sp, 48                sub sp, sp, 48
//! ```
//!
//! It is sound because the same accesses reach the same addresses in the same order, none below the
//! stack pointer (rule 3), and the stack pointer ends where it did. Each row is restated for where
//! the stack pointer is meanwhile. Probes are not ordinary, and stay (rules 1 and 5).

use std::ops::Range;

use sotrim_cfg::frame::Frames;
use sotrim_cfg::{BlockId, Cfa, Inst, Program, Row, Unwind};
use sotrim_isa::{Flow, Memory, Op, RegSet, Step};

use crate::cost::Bytes;
use crate::edit::{is_ordinary, replacing};
use crate::{Context, Objective};

/// What sharing a prologue or an epilogue tends to save, for each jump that it adds.
const LIKELY_SAVING: Bytes = 16;
/// The stack pointer stays a multiple of this.
const ALIGNMENT: i64 = 16;

/// Saves or restores, with the move of the stack pointer before or after them.
struct Run {
    insts: Range<usize>,
    /// The bytes below the lowest slot.
    locals: i32,
    /// What the move adds to the stack pointer.
    by: i32,
}

pub fn run(program: &mut Program, context: &mut Context) {
    // Elsewhere, registers are pushed.
    if program.convention().link.is_none() || program.arch.has_exception_index() {
        return;
    }
    let frames = context.analyses.frames(program);
    let blocks = context.find_blocks(program, |block| !runs(program, &frames, block).is_empty());
    for block in blocks {
        for run in runs(program, &frames, block).into_iter().rev() {
            let old = program.blocks[block].insts[run.insts.clone()].to_vec();
            // Frames that are alike compress better, whether or not they are shared.
            let is_for_compression = context.options.objective == Objective::Compressed;
            if !is_for_compression && !context.pays(LIKELY_SAVING - context.jump_price(&old[0])) {
                continue;
            }
            let new = if run.by < 0 {
                let after = row_after(program, block, run.insts.end);
                prologue(program, &old, &run, after)
            } else {
                epilogue(program, &old, &run)
            };
            if let Some(new) = new
                && context.allow()
            {
                program.blocks[block].insts.splice(run.insts, new);
            }
        }
    }
}

fn runs(program: &Program, frames: &Frames, block: BlockId) -> Vec<Run> {
    let insts = &program.blocks[block].insts;
    let mut runs: Vec<Run> = Vec::new();
    for (at, inst) in insts.iter().enumerate() {
        let is_move = inst
            .op
            .effects
            .writes
            .contains(program.convention().stack_pointer)
            && inst.op.effects.memory == Memory::None
            && is_ordinary(insts, at);
        let Some(by) = is_move.then(|| frames.stack_move(&inst.op)).flatten() else {
            continue;
        };
        let (lowest, memory) = if by < 0 {
            (at + 1, Memory::Write)
        } else {
            (at.wrapping_sub(1), Memory::Read)
        };
        let offset = |index: usize| {
            let inst = insts.get(index).filter(|_| is_ordinary(insts, index))?;
            slot_offset(program, frames, &inst.op, memory)
        };
        let is_split = |locals: &i64| 0 < *locals && *locals < by.abs() && locals % ALIGNMENT == 0;
        let Some(locals) = offset(lowest).filter(is_split) else {
            continue;
        };
        let belongs = |index: &usize| offset(*index).is_some_and(|it| it >= locals);
        let range = if by < 0 {
            at..lowest + (lowest..).take_while(belongs).count()
        } else {
            at - (0..at).rev().take_while(belongs).count()..at + 1
        };
        if let (Ok(locals), Ok(by)) = (locals.try_into(), by.try_into())
            && runs.last().is_none_or(|last| last.insts.end <= range.start)
        {
            runs.push(Run {
                insts: range,
                locals,
                by,
            });
        }
    }
    runs
}

/// How far above the stack pointer an instruction saves or restores registers, as `memory` says, or
/// in a prologue points the frame pointer.
fn slot_offset(program: &Program, frames: &Frames, op: &Op, memory: Memory) -> Option<i64> {
    let convention = program.convention();
    let saved = convention.callee_saved | convention.link.into_iter().collect();
    let offset = |step: &Step| match *step {
        Step::Store { address, .. } | Step::Load { address, .. } if op.effects.memory == memory => {
            frames.is_on_stack(address).then_some(address.offset)
        }
        Step::Compute { dst, address, .. }
            if dst == convention.frame_pointer && memory == Memory::Write =>
        {
            frames.is_on_stack(address).then_some(address.offset)
        }
        _ => None,
    };
    let is_of_frame = op.flow == Flow::Next
        && saved.covers(op.effects.touched())
        && !op.effects.writes.contains(convention.stack_pointer);
    if !is_of_frame {
        return None;
    }
    // `None` is the least.
    op.steps().iter().map(offset).min()?
}

fn row_after(program: &Program, block: BlockId, index: usize) -> Unwind {
    let block = &program.blocks[block];
    match block.insts.get(index) {
        Some(inst) => inst.unwind,
        None => block
            .next
            .map_or(Unwind::DontCare, |next| program.unwind_at(next)),
    }
}

fn prologue(program: &mut Program, old: &[Inst], run: &Run, after: Unwind) -> Option<Vec<Inst>> {
    let isa = old[0].op.isa();
    let mut new = without_locals(program, &old[1..], run.locals)?;
    let slots = isa.move_stack(run.by + run.locals, RegSet::EMPTY)?;
    new[0] = replacing(&old[0], isa.fuse(&slots, &new[0].op, RegSet::EMPTY)?, None);
    let locals = replacing(
        &old[old.len() - 1],
        isa.move_stack(-run.locals, RegSet::EMPTY)?,
        None,
    );
    new.push(Inst {
        unwind: restated(program, after, run.locals)?,
        ..locals
    });
    Some(new)
}

fn epilogue(program: &mut Program, old: &[Inst], run: &Run) -> Option<Vec<Inst>> {
    let isa = old[0].op.isa();
    let mut new = without_locals(program, &old[..old.len() - 1], run.locals)?;
    let slots = isa.move_stack(run.by - run.locals, RegSet::EMPTY)?;
    let last = new.last_mut()?;
    last.op = isa.fuse(&last.op, &slots, RegSet::EMPTY)?;
    new.insert(
        0,
        replacing(&old[0], isa.move_stack(run.locals, RegSet::EMPTY)?, None),
    );
    Some(new)
}

/// The instructions as they are while the stack pointer is `locals` bytes higher.
fn without_locals(program: &mut Program, insts: &[Inst], locals: i32) -> Option<Vec<Inst>> {
    let shifted = |inst: &Inst| {
        let op = inst.op.isa().shift_stack(&inst.op, -locals)?;
        Some(Inst {
            op,
            unwind: restated(program, inst.unwind, locals)?,
            ..*inst
        })
    };
    insts.iter().map(shifted).collect()
}

fn restated(program: &mut Program, unwind: Unwind, locals: i32) -> Option<Unwind> {
    let Some(row) = unwind.row().map(|row| &program.rows[row]) else {
        return Some(unwind);
    };
    let Cfa::Offset { base, offset } = row.cfa else {
        return None;
    };
    let convention = program.convention();
    if convention.from_dwarf(base) != Some(convention.stack_pointer) {
        return Some(unwind);
    }
    let cfa = Cfa::Offset {
        base,
        offset: offset - i64::from(locals),
    };
    Some(Unwind::Row(program.rows.intern(Row { cfa, ..row.clone() })))
}
