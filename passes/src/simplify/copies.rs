//! Removes a copy between registers by renaming its uses, or the instruction that made its value.
//!
//! Each rewrite stays inside one block and changes only registers that are dead outside the stretch it covers.
//!
//! Rule 1: code outside the model may read any register, so dead means overwritten. Rule 2: a copy of a register onto
//! itself is a marker, and stays.

use sotrim_cfg::{Inst, Liveness, Program};
use sotrim_isa::{Flow, Op, Reg, RegSet, Renaming, Step};

use crate::Context;
use crate::cost::Cost;
use crate::edit::{is_ordinary, remove_all, rewrite_blocks};

/// How many instructions away from the copy a rewrite may reach.
const REACH: usize = 12;

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = Liveness::new(program, &program.entries());
    rewrite_blocks(program, context, |program, id, block, allow| {
        let convention = program.convention();
        let live = liveness.in_block(program, id);
        let old = &program.blocks[id].insts;
        // Rewrites in one block do not overlap, so each sees liveness as it was.
        let (mut untouched_from, mut removed) = (0, Vec::new());
        for index in 0..old.len() {
            let Some((dst, src)) = whole_copy(&old[index], convention.pointer_bits()) else { continue };
            if index < untouched_from
                || dst == src
                || convention.reserved.intersects(RegSet::of(&[dst, src]))
                || !is_ordinary(old, index)
            {
                continue;
            }
            let renamed = into_uses(old, &live, index, dst, src).or_else(|| into_source(old, &live, index, dst, src));
            let Some(renamed) = renamed.filter(|renamed| renamed.iter().all(|&(at, _)| at >= untouched_from)) else {
                continue;
            };
            let growth: i64 = renamed.iter().map(|(at, op)| Cost::op(op) - Cost::op(&old[*at].op)).sum();
            if growth < Cost::op(&old[index].op) && allow() {
                renamed.iter().for_each(|&(at, op)| block.insts[at].op = op);
                untouched_from = renamed.iter().map(|&(at, _)| at).fold(index, usize::max) + 1;
                removed.push(index);
            }
        }
        remove_all(&mut block.insts, &removed);
    });
}

fn whole_copy(inst: &Inst, pointer_bits: u8) -> Option<(Reg, Reg)> {
    let effects = inst.op.effects;
    if effects.reads.len() != 1 || effects.writes.len() != 1 || !RegSet::GENERAL.covers(effects.touched()) {
        return None;
    }
    match inst.op.steps()[..] {
        [Step::Copy { dst, src, bits }] if bits == pointer_bits => Some((dst, src)),
        _ => None,
    }
}

/// `op` with `from` replaced by `to` where it is read, where it is written, or both.
pub fn renamed(op: &Op, from: Reg, to: Reg, reads: bool, writes: bool) -> Option<Op> {
    let swap = |wanted: bool| move |reg| if wanted && reg == from { to } else { reg };
    op.isa().rename(op, &Renaming { read: &swap(reads), written: &swap(writes) })
}

/// Makes every reader of `dst` read `src`.
fn into_uses(insts: &[Inst], live: &[RegSet], copy: usize, dst: Reg, src: Reg) -> Option<Vec<(usize, Op)>> {
    let mut changes = Vec::new();
    for at in (copy + 1..insts.len()).take(REACH) {
        let (op, effects) = (&insts[at].op, insts[at].op.effects);
        if !matches!(op.flow, Flow::Next | Flow::Branch) || !is_ordinary(insts, at) {
            return None;
        }
        if effects.reads.contains(dst) {
            changes.push((at, renamed(op, dst, src, true, false).filter(|new| !new.effects.reads.contains(dst))?));
        }
        if effects.writes.contains(dst) || !live[at + 1].contains(dst) {
            return Some(changes).filter(|changes| !changes.is_empty());
        }
        if effects.writes.contains(src) {
            return None;
        }
    }
    None
}

/// Makes the instructions that compute `src` compute it in `dst`.
fn into_source(insts: &[Inst], live: &[RegSet], copy: usize, dst: Reg, src: Reg) -> Option<Vec<(usize, Op)>> {
    let mut changes = Vec::new();
    for at in (0..copy).rev().take(REACH).take_while(|_| !live[copy + 1].contains(src)) {
        let (op, effects) = (&insts[at].op, insts[at].op.effects);
        if op.flow != Flow::Next
            || !is_ordinary(insts, at)
            || effects.writes.contains(dst)
            || live[at + 1].contains(dst)
        {
            return None;
        }
        let alone = renamed(op, src, dst, false, true).filter(|new| new.effects.reads == effects.reads);
        if let Some(first) = alone.filter(|new| effects.writes.contains(src) && !new.effects.writes.contains(src)) {
            // An instruction that writes back its base register must not load into it too.
            if effects.writes.without(src).intersects(RegSet::GENERAL) {
                return None;
            }
            changes.push((at, first));
            return Some(changes);
        }
        if effects.reads.contains(dst) {
            return None;
        }
        if effects.touched().contains(src) {
            changes.push((at, renamed(op, src, dst, true, true)?));
        }
    }
    None
}
