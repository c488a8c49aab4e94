//! Keeps the jump tables of `-fsanitize=cfi` as they are.
//!
//! Control-flow integrity sends every pointer to a function through a row of equal jumps, and
//! checks a pointer by its distance from the start of the row. The row may have no symbol of its
//! own, so it is known by its shape.

use sotrim_isa::Flow;

use super::disassembly::Disassembly;
use super::position::Point;
use super::reason::OpaqueReason;
use super::survey::UnitSurvey;
use super::verdicts::Verdicts;

/// An entry with a landing marker on x86.
const LARGEST_ENTRY: u32 = 16;

pub fn tie(code: &Disassembly, survey: &UnitSurvey, verdicts: &mut Verdicts) {
    let taken = survey.uses.iter().enumerate().flat_map(|(unit, uses)| {
        let start = Point::start(unit);
        uses.taken.iter().map(move |&index| start.with(index))
    });
    let entries: Vec<(Point, u32)> = taken
        .filter_map(|at| Some((at, entry_end(code, at)?)))
        .collect();
    for pair in entries.windows(2) {
        let [(first, end), (second, _)] = [pair[0], pair[1]];
        let is_adjacent = code.units[first.unit].section == code.units[second.unit].section
            && end == code[second].offset;
        if is_adjacent
            && (end - code[first].offset).is_power_of_two()
            && end - code[first].offset <= LARGEST_ENTRY
        {
            verdicts.tie(first.unit..=second.unit, OpaqueReason::JumpRow);
        }
    }
}

/// Where the code at `start` ends, if it is only a jump, with a marker before it or traps after it.
fn entry_end(code: &Disassembly, start: Point) -> Option<u32> {
    let insts = &code.units[start.unit].insts[start.index..];
    let (jump, rest) = insts[usize::from(insts[0].op.is_landing_marker())..].split_first()?;
    if jump.op.flow != Flow::Jump {
        return None;
    }
    let filler = rest
        .iter()
        .take_while(|inst| inst.op.set.hardening().is_barrier(&inst.op));
    Some(filler.last().unwrap_or(jump).end())
}
