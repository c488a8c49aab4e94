//! Shared prologues for a machine that pushes its return address and has no register to spare.
//!
//! The call puts the routine's return address where the first saved register belongs. So the
//! routine allocates the whole frame at once, copies that address to below it, and then does the
//! prologue's work with stores for its pushes. Whatever else follows the saves in the same way in
//! many functions comes along.

use sotrim_cfg::frame::Frames;
use sotrim_cfg::{BlockId, Cfa, Inst, Marks, Program, Row, Rule, Unwind};
use sotrim_isa::{Flow, Memory, Op, RegSet};

use super::Prologue;
use crate::cost::{Bytes, Cost};
use crate::edit::{add_block, add_function, entry_row};

/// Larger frames may be probed a page at a time.
const LARGEST_FRAME: i32 = 2048;

/// How far an instruction lowers the stack pointer. `None` if it changes that in any other way.
fn growth(program: &Program, frames: &Frames, op: &Op) -> Option<i32> {
    if !op
        .effects
        .writes
        .contains(program.convention().stack_pointer)
    {
        return Some(0);
    }
    i32::try_from(-frames.stack_move(op)?)
        .ok()
        .filter(|&growth| growth > 0)
}

/// What `op` becomes once the frame is allocated, `lower` bytes beyond its own stack pointer. A
/// plain allocation becomes `Some(None)`, and `None` says that it has no such form.
fn in_routine(op: &Op, growth: i32, lower: i32) -> Option<Option<Op>> {
    if growth == 0 {
        op.isa().shift_stack(op, lower).map(Some)
    } else if op.effects.memory == Memory::None {
        Some(None)
    } else {
        op.isa()
            .push_as_store(op, lower, RegSet::EMPTY)
            .map(|(_, store)| Some(store))
    }
}

/// How many of `insts` a routine can do. `live` is what is live before each.
pub fn shareable(program: &Program, frames: &Frames, insts: &[Inst], live: &[RegSet]) -> usize {
    let allocation = insts
        .first()
        .and_then(|inst| inst.op.isa().move_stack(-LARGEST_FRAME, RegSet::FLAGS));
    let flags = allocation.map_or(RegSet::EMPTY, |op| op.effects.writes & RegSet::FLAGS);
    let only_saves = |row| {
        program.rows[row]
            .rules
            .iter()
            .all(|(_, rule): &(_, Rule)| matches!(rule, Rule::At(_)))
    };
    let mut depth = 0;
    for (index, inst) in insts.iter().enumerate() {
        let Some(growth) = growth(program, frames, &inst.op) else {
            return index;
        };
        depth += growth.min(LARGEST_FRAME);
        // The routine's allocation sets the flags at the start, and none of the prologue's own
        // does.
        let flags_matter = growth > 0 && (live[index] | live[index + 1]).intersects(flags);
        let fits = inst.op.flow == Flow::Next
            && depth < LARGEST_FRAME
            && !flags_matter
            && !inst.marks.contains(Marks::RED_ZONE)
            && insts
                .get(index + 1)
                .and_then(|next| next.unwind.row())
                .is_some_and(only_saves)
            && in_routine(&inst.op, growth, LARGEST_FRAME).is_some();
        if !fits {
            return index;
        }
    }
    insts.len()
}

/// What a routine costs beyond the instructions that it stands for.
pub fn overhead(program: &Program, like: &Op) -> Bytes {
    const RULES: Bytes = 14;
    let (isa, word) = (like.isa(), program.convention().pointer_size.into());
    isa.push_slot(word)
        .iter()
        .chain([&isa.ret()])
        .map(Cost::op)
        .sum::<Bytes>()
        + RULES
}

pub fn add_routine(program: &mut Program, frames: &Frames, site: Prologue) -> BlockId {
    let (insts, after) = (site.insts(program).to_vec(), site.row_after(program));
    let (isa, word) = (
        insts[0].op.isa(),
        i32::from(program.convention().call_push()),
    );
    let growths: Vec<i32> = insts
        .iter()
        .filter_map(|inst| growth(program, frames, &inst.op))
        .collect();
    let frame: i32 = growths.iter().sum();
    let entry = entry_row(program);
    let allocation = if frame > word {
        isa.move_stack(word - frame, RegSet::FLAGS)
    } else {
        None
    };
    let copy = isa
        .push_slot(frame - word)
        .expect("only a machine that has one shares prologues this way");
    let mut body: Vec<Inst> = allocation
        .map(|op| Inst::new(op, entry))
        .into_iter()
        .collect();
    body.push(Inst::new(copy, as_callee(program, entry, frame, word)));
    let mut lower = frame + word;
    for (inst, growth) in insts.iter().zip(growths) {
        if let Some(op) = in_routine(&inst.op, growth, lower).expect("it was found to be shareable")
        {
            body.push(Inst {
                op,
                unwind: as_callee(program, inst.unwind, frame + word, frame + word),
                ..*inst
            });
        }
        lower -= growth;
    }
    body.push(Inst::new(
        isa.ret(),
        as_callee(program, after, frame + word, frame + word),
    ));
    let function = add_function(program, "prologue", insts[0].op.set);
    add_block(program, function, body, None)
}

/// A row of the function, restated for the routine, whose frame starts one word lower. The stack
/// pointer and the routine's return address are the given distances below that start.
fn as_callee(program: &mut Program, unwind: Unwind, depth: i32, return_depth: i32) -> Unwind {
    let convention = program.convention();
    let mut row = Row::entry(convention);
    for (reg, rule) in unwind
        .row()
        .into_iter()
        .flat_map(|old| &program.rows[old].rules)
    {
        if let Rule::At(slot) = rule {
            row.set_rule(
                *reg,
                Some(Rule::At(slot + i64::from(convention.call_push()))),
            );
        }
    }
    row.set_rule(
        convention.return_column,
        Some(Rule::At(-i64::from(return_depth))),
    );
    if let Cfa::Offset { offset, .. } = &mut row.cfa {
        *offset = depth.into();
    }
    Unwind::Row(program.rows.intern(row))
}
