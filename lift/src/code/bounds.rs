//! Where the blocks and functions of a lifted unit start.

use sotrim_isa::Flow;

use super::callees::Callees;
use super::disassembly::{Disassembly, JumpDestination};
use super::judge::ClusterAnalysis;
use super::position::Point;
use super::unit::{UnitId, UnitKind};
use super::verdicts::Verdicts;

/// The numbers are indices of instructions, sorted.
#[derive(Clone, Debug, Default)]
pub struct BlockBounds {
    pub blocks: Vec<usize>,
    pub functions: Vec<usize>,
    /// The branches that lead to no block, and so get one of their own. The number of instructions
    /// stands for running off the end.
    pub exits: Vec<usize>,
    /// Whether the [dispatcher](sotrim_cfg::Block::is_dispatcher) of its cluster's labels comes
    /// after those.
    pub has_dispatcher: bool,
}

impl BlockBounds {
    pub fn block_count(&self) -> usize {
        self.blocks.len() + self.exits.len() + usize::from(self.has_dispatcher)
    }
}

/// Whether control may come back to what follows an instruction.
pub fn continues(code: &Disassembly, callees: &Callees, point: Point) -> bool {
    match code[point].op.flow {
        Flow::Call | Flow::CallIndirect => callees.return_point(code, point).is_some(),
        Flow::Trap => may_resume(code, callees, point),
        _ => code[point].falls_through(),
    }
}

/// A signal handler may step over a trap, if what follows has the same frame.
fn may_resume(code: &Disassembly, callees: &Callees, trap: Point) -> bool {
    let unit = &code.units[trap.unit];
    let Some(next) =
        (trap.index + 1..unit.insts.len()).find(|&index| !unit.insts[index].is_padding())
    else {
        return false;
    };
    let cfa = |index: usize| unit.row(index).map(|row| &row.cfa);
    let follows_literals = unit.insts[trap.index..=next]
        .windows(2)
        .any(|pair| pair[0].end() != pair[1].offset);
    let is_same_frame = unit.embedded.is_some() || cfa(next) == cfa(trap.index);
    is_same_frame && !follows_literals && !callees.is_landing_pad(trap.with(next))
}

/// The lifted instruction that an edge from `unit` can lead to. There is no edge to code of another
/// instruction set: the jump there stays an instruction.
pub fn lifted_point(
    code: &Disassembly,
    verdicts: &Verdicts,
    unit: UnitId,
    destination: JumpDestination,
) -> Option<Point> {
    match destination {
        JumpDestination::At(point)
            if verdicts.is_lifted(point.unit)
                && (point.unit == unit
                    || code[point].op.set == code[Point::start(unit)].op.set) =>
        {
            Some(point)
        }
        _ => None,
    }
}

impl BlockBounds {
    pub fn new(
        code: &Disassembly,
        callees: &Callees,
        analysis: &ClusterAnalysis,
        verdicts: &Verdicts,
        unit: UnitId,
    ) -> BlockBounds {
        let mut bounds = BlockBounds::default();
        let (mut is_open, mut falls_through) = (false, false);
        for (point, inst) in code.points(unit) {
            let is_leader = analysis.walked.leaders.contains(point);
            let is_dropped = analysis.padding.drops(code, point);
            if is_leader || !(is_open || is_dropped) {
                bounds.blocks.push(point.index);
                (is_open, falls_through) = (true, true);
                let is_handwritten = code.units[unit].kind == UnitKind::Handwritten;
                if point.index == 0 || (is_handwritten && code.functions_at(point).count() > 0) {
                    bounds.functions.push(point.index);
                }
            }
            if !is_dropped {
                falls_through = continues(code, callees, point);
                is_open = falls_through && !inst.op.flow.ends_block();
            }
            if inst.op.flow == Flow::Branch
                && code
                    .destination(point)
                    .and_then(|to| lifted_point(code, verdicts, unit, to))
                    .is_none()
            {
                bounds.exits.push(point.index);
            }
        }
        if falls_through && lifted_point(code, verdicts, unit, code.after(unit)).is_none() {
            bounds.exits.push(code.units[unit].insts.len());
        }
        bounds
    }
}
