//! Keeps a row of jumps as it is, where each has an address that the program can see.
//!
//! Control-flow integrity sends every pointer to a function through such a row, and checks a pointer by its distance
//! from the start. The row may have no symbol of its own, so it is known by its shape.

use sotrim_isa::Flow;

use super::reason::Reason;
use super::unit::{Code, Point};
use super::uses::Survey;
use super::verdicts::Verdicts;

/// An entry with a landing marker on x86.
const LARGEST_ENTRY: u32 = 16;

pub fn tie(code: &Code, survey: &Survey, verdicts: &mut Verdicts) {
    let taken = survey.uses.iter().enumerate().flat_map(|(unit, uses)| {
        let start = Point::start(unit);
        uses.taken.iter().map(move |&index| start.with(index))
    });
    let entries: Vec<(Point, u32)> = taken.filter_map(|at| Some((at, entry_end(code, at)?))).collect();
    for pair in entries.windows(2) {
        let [(first, end), (second, _)] = [pair[0], pair[1]];
        let is_adjacent =
            code.units[first.unit].section == code.units[second.unit].section && end == code[second].offset;
        if is_adjacent && (end - code[first].offset).is_power_of_two() && end - code[first].offset <= LARGEST_ENTRY {
            verdicts.tie(first.unit..=second.unit, Reason::JumpRow);
        }
    }
}

/// Where the code at `start` ends, if it is only a jump, with a marker before it or traps after it.
fn entry_end(code: &Code, start: Point) -> Option<u32> {
    let insts = &code.units[start.unit].insts[start.index..];
    let (jump, rest) = insts[usize::from(insts[0].op.is_landing_marker())..].split_first()?;
    if jump.op.flow != Flow::Jump {
        return None;
    }
    let filler = rest.iter().take_while(|inst| inst.op.set.hardening().is_barrier(&inst.op));
    Some(filler.last().unwrap_or(jump).end())
}
