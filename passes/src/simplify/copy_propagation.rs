//! `copies`: copy propagation and coalescing, within a block.
//!
//! A copy between registers goes if its readers can read the source, or if the instruction that
//! made the value can write it to the destination.
//!
//! ```text
//! lea rax, [rbx + 8]          lea rdi, [rbx + 8]
//! mov rdi, rax          =>    xor eax, eax
//! xor eax, eax
//! ```
//!
//! It is sound because a rewrite changes only registers that are dead outside the stretch that it
//! covers. Code outside the model may read any register, so dead means overwritten (rule 1). A copy
//! of a register onto itself is a marker, and stays (rule 2).

use sotrim_cfg::{Inst, Program};
use sotrim_isa::{Flow, Op, Reg, RegSet, Renaming, Step};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{is_ordinary, remove_all, rewrite_blocks};

/// How many instructions away from the copy a rewrite may reach.
const REACH: usize = 12;

/// New instructions, each with its index in the block.
type Changes = Vec<(usize, Op)>;

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = context.analyses.liveness(program);
    rewrite_blocks(program, context, |program, id, block, allow| {
        let (convention, old) = (program.convention(), &program.blocks[id].insts);
        let mut live = None;
        // Rewrites in one block do not overlap, so each sees liveness as it was.
        let (mut untouched_from, mut removed) = (0, Vec::new());
        for index in 0..old.len() {
            let Some((dst, src)) = whole_copy(&old[index], convention.pointer_bits()) else {
                continue;
            };
            let is_reserved = convention.reserved.intersects(RegSet::of(&[dst, src]));
            if index < untouched_from || dst == src || is_reserved || !is_ordinary(old, index) {
                continue;
            }
            let live = live.get_or_insert_with(|| liveness.in_block(program, id));
            let changes = into_uses(old, live, index, dst, src)
                .or_else(|| into_source(old, live, index, dst, src));
            let Some(changes) = changes else { continue };
            let overlaps = changes.iter().any(|&(at, _)| at < untouched_from);
            let growth: Bytes = changes
                .iter()
                .map(|(at, op)| Cost::op(op) - Cost::op(&old[*at].op))
                .sum();
            if !overlaps && growth < Cost::op(&old[index].op) && allow() {
                for &(at, op) in &changes {
                    block.insts[at].op = op;
                }
                untouched_from = changes.iter().map(|&(at, _)| at).fold(index, usize::max) + 1;
                removed.push(index);
            }
        }
        remove_all(&mut block.insts, &removed);
    });
}

/// The destination and the source of an instruction that only copies all of a general register.
fn whole_copy(inst: &Inst, pointer_bits: u8) -> Option<(Reg, Reg)> {
    let effects = inst.op.effects;
    if effects.reads.len() != 1
        || effects.writes.len() != 1
        || !RegSet::GENERAL.covers(effects.touched())
    {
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
    op.isa().rename(
        op,
        &Renaming {
            read: &swap(reads),
            written: &swap(writes),
        },
    )
}

/// Makes every reader of `dst` read `src`.
fn into_uses(insts: &[Inst], live: &[RegSet], copy: usize, dst: Reg, src: Reg) -> Option<Changes> {
    let mut readers = Vec::new();
    for at in (copy + 1..insts.len()).take(REACH) {
        let effects = insts[at].op.effects;
        if !matches!(insts[at].op.flow, Flow::Next | Flow::Branch) || !is_ordinary(insts, at) {
            return None;
        }
        if effects.reads.contains(dst) {
            readers.push(at);
        }
        if effects.writes.contains(dst) || !live[at + 1].contains(dst) {
            let change = |at: usize| {
                let new = renamed(&insts[at].op, dst, src, true, false)?;
                (!new.effects.reads.contains(dst)).then_some((at, new))
            };
            return if readers.is_empty() {
                None
            } else {
                readers.into_iter().map(change).collect()
            };
        }
        if effects.writes.contains(src) {
            return None;
        }
    }
    None
}

/// Makes the instructions that compute `src` compute it in `dst`.
fn into_source(
    insts: &[Inst],
    live: &[RegSet],
    copy: usize,
    dst: Reg,
    src: Reg,
) -> Option<Changes> {
    if live[copy + 1].contains(src) {
        return None;
    }
    let mut changes = Vec::new();
    for at in (0..copy).rev().take(REACH) {
        let (op, effects) = (&insts[at].op, insts[at].op.effects);
        let dst_is_busy = effects.writes.contains(dst) || live[at + 1].contains(dst);
        if op.flow != Flow::Next || !is_ordinary(insts, at) || dst_is_busy {
            return None;
        }
        // The instruction that starts the value can write `dst` with no change in what it reads.
        if effects.writes.contains(src)
            && let Some(first) = renamed(op, src, dst, false, true)
            && first.effects.reads == effects.reads
            && !first.effects.writes.contains(src)
        {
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
