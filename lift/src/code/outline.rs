//! Where the blocks and functions of a lifted unit start.

use sotrim_isa::Flow;

use super::callees::Callees;
use super::judge::Analysis;
use super::unit::{Code, Destination, Kind, Point, UnitId};
use super::verdicts::Verdicts;

/// The numbers are indices of instructions, sorted.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub blocks: Vec<usize>,
    pub functions: Vec<usize>,
    /// The branches that lead to no block, and so get one of their own. The number of instructions stands for
    /// running off the end.
    pub exits: Vec<usize>,
}

/// Whether an instruction only served to align what follows it.
pub fn is_dropped(code: &Code, analysis: &Analysis, point: Point) -> bool {
    code[point].is_padding() && !analysis.walked.reached.contains(&point)
}

/// Whether control may come back to what follows an instruction.
pub fn continues(code: &Code, callees: &Callees, point: Point) -> bool {
    code[point].runs_on() || (code[point].op.flow.is_call() && callees.return_point(code, point).is_some())
}

/// Where an edge from `unit` can lead. Code of another instruction set takes a jump that stays an instruction.
pub fn lifted_point(code: &Code, verdicts: &Verdicts, unit: UnitId, destination: Destination) -> Option<Point> {
    match destination {
        Destination::At(point)
            if verdicts.is_lifted(point.unit) && code[point].op.set == code[Point::start(unit)].op.set =>
        {
            Some(point)
        }
        _ => None,
    }
}

impl Outline {
    pub fn new(code: &Code, callees: &Callees, analysis: &Analysis, verdicts: &Verdicts, unit: UnitId) -> Outline {
        let mut outline = Outline::default();
        let (mut is_open, mut runs_on) = (false, false);
        for (point, inst) in code.points(unit) {
            let is_leader = analysis.walked.leaders.contains(&point);
            let is_dropped = is_dropped(code, analysis, point);
            if is_leader || !(is_open || is_dropped) {
                outline.blocks.push(point.index);
                (is_open, runs_on) = (true, true);
                let is_handwritten = code.units[unit].kind == Kind::Handwritten;
                if point.index == 0 || (is_handwritten && code.functions_at(point).count() > 0) {
                    outline.functions.push(point.index);
                }
            }
            if !is_dropped {
                runs_on = continues(code, callees, point);
                is_open = runs_on && inst.op.flow != Flow::Branch;
            }
            if inst.op.flow == Flow::Branch
                && code.destination(point).and_then(|to| lifted_point(code, verdicts, unit, to)).is_none()
            {
                outline.exits.push(point.index);
            }
        }
        if runs_on && lifted_point(code, verdicts, unit, code.after(unit)).is_none() {
            outline.exits.push(code.units[unit].insts.len());
        }
        outline
    }
}
