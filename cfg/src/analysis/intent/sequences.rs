//! Instructions that belong together.

use sotrim_isa::{Arch, Flow, Memory, Op, Reg, RegSet, Step};

use crate::{Inst, Marks};

/// A frame this large may reach past a guard page, unless the probe that follows its allocation
/// comes first.
const PROBED_ALLOCATION: i64 = 2048;
/// Valgrind's marker follows four rotations.
const LONGEST_PREAMBLE: usize = 8;

/// `insts` are those of one block.
pub fn mark(arch: Arch, insts: &mut [Inst]) {
    let stack = arch.convention().stack_pointer;
    for index in 0..insts.len() {
        let (op, next) = (insts[index].op, insts.get(index + 1).map(|next| next.op));
        if is_marker(&op) {
            insts[index].marks |= Marks::OBSERVED;
            glue(insts, index - preamble(&insts[..index])..index + 1);
        } else if allocates_page(&op, stack) {
            insts[index].marks |= Marks::DELIBERATE;
            glue(insts, index..index + 1);
        } else if op.set.hardening().is_prefix(&op)
            || next.is_some_and(|next| is_pair(&op, &next, stack))
        {
            glue(insts, index..index + 1);
        }
    }
}

/// Whether an instruction is there only for something outside the program to act on.
pub fn is_marker(op: &Op) -> bool {
    let hardening = op.set.hardening();
    op.flow == Flow::Next && (hardening.is_no_op(op) || hardening.is_breakpoint(op))
}

/// Glues each of `indices` to the instruction after it, if the block has one.
fn glue(insts: &mut [Inst], indices: std::ops::Range<usize>) {
    let end = indices.end.min(insts.len() - 1);
    for inst in &mut insts[indices.start.min(end)..end] {
        inst.marks |= Marks::GLUED;
    }
}

/// How many of the instructions `before` a marker stay with it: its neighbour, and any run that
/// spins one register in place. Tools find their markers by such a run.
fn preamble(before: &[Inst]) -> usize {
    let Some(neighbour) = before.last() else {
        return 0;
    };
    let spun = neighbour.op.effects.writes - RegSet::FLAGS;
    let spins = |inst: &&Inst| {
        let effects = inst.op.effects;
        effects.memory == Memory::None
            && effects.writes.covers(spun)
            && effects.touched() - RegSet::FLAGS == spun
    };
    before
        .iter()
        .rev()
        .take(LONGEST_PREAMBLE)
        .take_while(spins)
        .count()
        .max(1)
}

fn allocates_page(op: &Op, stack: Reg) -> bool {
    let allocates = |step: &Step| match *step {
        Step::Compute { dst, address, .. } => dst == stack && address.offset <= -PROBED_ALLOCATION,
        _ => false,
    };
    op.effects.writes.contains(stack) && op.steps().iter().any(allocates)
}

/// `longjmp` comes back to the marker after a call. gcc probes the stack by pushing a register and
/// popping it again.
fn is_pair(first: &Op, second: &Op, stack: Reg) -> bool {
    if first.flow.is_call() {
        return second.is_landing_marker();
    }
    let popped = second.effects.writes.without(stack);
    let pushes_it =
        first.effects.memory == Memory::Write && first.effects.reads == popped.with(stack);
    popped.len() == 1
        && pushes_it
        && first.effects.writes.contains(stack)
        && second.effects.writes.contains(stack)
}
