//! Shared prologues for a machine that pushes its return address and has no register to spare.
//!
//! The call puts the routine's return address where the first saved register belongs. So the routine allocates the
//! whole frame at once, copies that address to below it, and then does the prologue's work with stores for its pushes.
//! Whatever else follows the saves in the same way in many functions comes along.

use sotrim_cfg::{BlockId, Cfa, Inst, Marks, Program, Row, Rule, Unwind};
use sotrim_isa::{Flow, Op, RegSet, Step};

use crate::cost::{Bytes, Cost};
use crate::edit::{add_block, add_function, entry_row};

/// Larger frames may be probed a page at a time.
const LARGEST_FRAME: i32 = 2048;

/// How far an instruction lowers the stack pointer.
fn growth(program: &Program, op: &Op) -> Option<i32> {
    let stack = program.convention().stack_pointer;
    if !op.effects.writes.contains(stack) {
        return Some(0);
    }
    let Step::Compute { dst, address, .. } = op.steps().last().copied()? else { return None };
    let (base, offset) = address.plain()?;
    i32::try_from(-offset).ok().filter(|&growth| growth > 0 && (dst, base) == (stack, stack))
}

/// What `op` becomes once the frame is allocated, `lower` bytes beyond its own stack pointer. The allocation is gone.
fn in_routine(program: &Program, op: &Op, lower: i32) -> Option<Option<Op>> {
    if growth(program, op)? == 0 {
        op.isa().shift_stack(op, lower).map(Some)
    } else if op.effects.memory == sotrim_isa::Memory::None {
        Some(None)
    } else {
        op.isa().push_as_store(op, lower, RegSet::EMPTY).map(|(_, store)| Some(store))
    }
}

/// How many of `insts` a routine can do. `live` is what is live before each.
pub fn shareable(program: &Program, insts: &[Inst], live: &[RegSet]) -> usize {
    let mut depth = 0;
    let allocation = insts.first().and_then(|inst| inst.op.isa().move_stack(-LARGEST_FRAME, RegSet::FLAGS));
    let flags = allocation.map_or(RegSet::EMPTY, |op| op.effects.writes & RegSet::FLAGS);
    let fits = |&(index, inst): &(usize, &Inst)| {
        let is_plain = |row| program.rows[row].rules.iter().all(|(_, rule): &(_, Rule)| matches!(rule, Rule::At(_)));
        let Some(growth) = growth(program, &inst.op) else { return false };
        depth += growth.min(LARGEST_FRAME);
        // The routine's allocation sets the flags at the start, and none of the prologue's own does.
        let flags_matter = growth > 0 && (live[index] | live[index + 1]).intersects(flags);
        inst.op.flow == Flow::Next
            && depth < LARGEST_FRAME
            && !flags_matter
            && !inst.marks.contains(Marks::RED_ZONE)
            && insts.get(index + 1).and_then(|next| next.unwind.row()).is_some_and(is_plain)
            && in_routine(program, &inst.op, LARGEST_FRAME).is_some()
    };
    insts.iter().enumerate().take_while(fits).count()
}

/// What a routine costs beyond the instructions that it stands for.
pub fn overhead(program: &Program, like: &Op) -> Bytes {
    const RULES: Bytes = 14;
    let (isa, word) = (like.isa(), program.convention().pointer_size.into());
    isa.push_slot(word).iter().chain([&isa.ret()]).map(Cost::op).sum::<Bytes>() + RULES
}

/// `after` is the row that follows `insts`.
pub fn add_routine(program: &mut Program, insts: &[Inst], after: Unwind) -> BlockId {
    let (isa, word) = (insts[0].op.isa(), i32::from(program.convention().call_push()));
    let growths: Vec<i32> = insts.iter().filter_map(|inst| growth(program, &inst.op)).collect();
    let frame: i32 = growths.iter().sum();
    let entry = entry_row(program);
    let allocation = isa.move_stack(word - frame, RegSet::FLAGS).filter(|_| frame > word);
    let copy = isa.push_slot(frame - word).expect("only a machine that has one shares prologues this way");
    let mut body: Vec<Inst> = allocation.map(|op| Inst::new(op, entry)).into_iter().collect();
    body.push(Inst::new(copy, as_callee(program, entry, frame, word)));
    let mut lower = frame + word;
    for (inst, growth) in insts.iter().zip(growths) {
        if let Some(op) = in_routine(program, &inst.op, lower).expect("it was found to be shareable") {
            body.push(Inst { op, unwind: as_callee(program, inst.unwind, frame + word, frame + word), ..*inst });
        }
        lower -= growth;
    }
    body.push(Inst::new(isa.ret(), as_callee(program, after, frame + word, frame + word)));
    let function = add_function(program, "prologue", insts[0].op.set);
    add_block(program, function, body, None)
}

/// A row of the function, restated for the routine, whose frame starts one word lower. The stack pointer and the
/// routine's return address are the given distances below that start.
fn as_callee(program: &mut Program, unwind: Unwind, depth: i32, return_depth: i32) -> Unwind {
    let convention = program.convention();
    let mut row = Row::entry(convention);
    for (reg, rule) in unwind.row().into_iter().flat_map(|old| &program.rows[old].rules) {
        if let Rule::At(slot) = rule {
            row.set_rule(*reg, Some(Rule::At(slot + i64::from(convention.call_push()))));
        }
    }
    row.set_rule(convention.return_column, Some(Rule::At(-i64::from(return_depth))));
    if let Cfa::Offset { offset, .. } = &mut row.cfa {
        *offset = depth.into();
    }
    Unwind::Row(program.rows.intern(row))
}
