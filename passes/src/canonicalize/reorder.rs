//! Reorders independent instructions so that sequences which differ only in order become equal.
//!
//! It works backwards from each call and each block's end. Among the places that end alike, the instruction that most
//! of them can move last is moved last, and so on. It saves nothing itself: outlining and tail merging then find more.
//!
//! Rule 3: accesses to memory keep their order. Rules 1, 2 and 5: only ordinary instructions move, and none passes one
//! that is not.

use sotrim_cfg::{BlockId, Inst, Liveness, Program, Ref};
use sotrim_isa::{Flow, Memory, Mobility, Op, RegSet, Via};

use crate::Context;
use crate::edit::is_ordinary;
use crate::share::tails::group_by;

/// How far back an instruction is looked for.
const REACH: usize = 10;
/// About the most that sharing a reordered sequence saves at one place.
const LIKELY_SAVING: i64 = 16;

/// The instructions of a block from `start` to `end` may be reordered.
#[derive(Clone, Copy)]
struct Window {
    block: BlockId,
    start: usize,
    end: usize,
    /// The flags, if nothing in the window or after it reads them.
    ignored: RegSet,
}

type Key = (Op, Option<Ref>);

fn key(inst: &Inst) -> Key {
    (inst.op, inst.operand())
}

pub fn run(program: &mut Program, context: &mut Context) {
    let liveness = Liveness::new(program, &program.entries());
    // Hot code will not be shared, so it keeps the compiler's schedule.
    let cold =
        program.block_order().filter(|&block| context.pays(LIKELY_SAVING - context.jump_price_at(program, block)));
    let windows: Vec<_> = cold.flat_map(|block| windows(program, &liveness, block)).collect();
    let ending = |window: &Window| {
        let block = &program.blocks[window.block];
        Some(block.insts.get(window.end).map(key).ok_or(block.next))
    };
    let (mut groups, _) = group_by(windows.into_iter(), ending);
    while let Some(group) = groups.pop() {
        groups.extend(agree_on_last(program, context, group));
    }
}

fn windows(program: &Program, liveness: &Liveness, block: BlockId) -> Vec<Window> {
    let (insts, live) = (&program.blocks[block].insts, liveness.in_block(program, block));
    let movable = |index: usize| {
        let inst = &insts[index];
        let frame = liveness.unwinder_reads(inst.unwind).with(program.convention().stack_pointer);
        // A row that holds before each of them and reads nothing that they write holds in any order.
        let keeps_row = insts.get(index + 1).is_none_or(|next| next.unwind.merge(inst.unwind).is_some());
        inst.op.flow == Flow::Next
            && is_ordinary(insts, index)
            && keeps_row
            && !inst.op.effects.writes.intersects(frame)
    };
    let mut windows = Vec::new();
    let mut start = 0;
    for end in 0..=insts.len() {
        if end < insts.len() && movable(end) && insts[end].unwind == insts[start].unwind {
            continue;
        }
        let flags_read = live[start..=end].iter().any(|live| live.intersects(RegSet::FLAGS));
        let ignored = if flags_read { RegSet::EMPTY } else { RegSet::FLAGS };
        windows.extend((start < end).then_some(Window { block, start, end, ignored }));
        start = end + 1;
    }
    windows
}

/// Gives as many windows as it can the same last instruction. Returns the groups that agree, without it.
fn agree_on_last(program: &mut Program, context: &mut Context, windows: Vec<Window>) -> Vec<Vec<Window>> {
    let offers = windows.iter().enumerate().flat_map(|(number, window)| {
        let insts = &program.blocks[window.block].insts;
        let indices = (window.start..window.end).rev().take(REACH);
        let sinks =
            |&index: &usize| (index + 1..window.end).all(|later| commute(&insts[index], &insts[later], window.ignored));
        indices.filter(sinks).map(move |index| (number, index, key(&insts[index]))).collect::<Vec<_>>()
    });
    let (mut by_inst, _) = group_by(offers, |offer| Some(offer.2));
    let in_place = |offers: &[(usize, usize, Key)]| {
        offers.iter().filter(|(number, index, _)| index + 1 == windows[*number].end).count()
    };
    by_inst.sort_by_cached_key(|offers| std::cmp::Reverse((offers.len(), in_place(offers))));
    let mut settled = vec![false; windows.len()];
    let mut groups = Vec::new();
    for mut offers in by_inst {
        offers.retain(|&(number, ..)| !settled[number]);
        offers.dedup_by_key(|offer| offer.0);
        if offers.len() < 2 {
            continue;
        }
        let mut group = Vec::new();
        for (number, index, _) in offers {
            let window = windows[number];
            if index + 1 == window.end || context.allow() {
                program.blocks[window.block].insts[index..window.end].rotate_left(1);
                settled[number] = true;
                group.push(Window { end: window.end - 1, ..window });
            }
        }
        groups.push(group);
    }
    groups
}

fn commute(first: &Inst, second: &Inst, ignored: RegSet) -> bool {
    let (a, b) = (first.op.effects, second.op.effects);
    let conflicts = ((a.writes & b.touched()) | (b.writes & a.touched())) - ignored;
    let is_pure = |inst: &Inst| {
        let constant = inst.operand().is_some_and(|operand| operand.via == Via::Got);
        inst.op.effects.mobility == Mobility::Free && (inst.op.effects.memory == Memory::None || constant)
    };
    // Any other access may be volatile or shared with another thread, on the stack too, and keeps its order.
    conflicts.is_empty() && (is_pure(first) || is_pure(second))
}
