//! Tells padding, which goes, from the no-ops and barriers that were put there on purpose.
//!
//! Padding is what no control reaches and no hardening asked for, or what only aligns the next
//! label.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_isa::{Flow, Step};

use super::bounds::continues;
use super::callees::Callees;
use super::disassembly::{Disassembly, JumpDestination};
use super::judge::ClusterAnalysis;
use super::position::Point;
use super::reason::OpaqueReason;
use super::survey::UnitSurvey;
use super::unit::{CodeUnit, UnitId, UnitKind};
use super::verdicts::Verdicts;
use super::walk::WalkResult;

/// What becomes of the instructions of a cluster that compute nothing.
#[derive(Default)]
pub struct Padding {
    /// The no-ops that stay.
    pub kept: FxHashSet<Point>,
    /// The returns and jumps that a barrier follows. The barrier is put back once the code is laid
    /// out.
    pub fenced: FxHashSet<Point>,
    barriers: FxHashSet<Point>,
}

impl Padding {
    /// Fails if other bytes are out of control's reach: they are data, or something that we cannot
    /// see leads to them.
    pub fn new(
        code: &Disassembly,
        callees: &Callees,
        walked: &WalkResult,
        units: &[UnitId],
    ) -> Result<Padding, OpaqueReason> {
        let mut padding = Padding::default();
        for &unit in units {
            // The walk follows an outlined sequence only as a part of its callers.
            let is_outlined = callees.is_outlined(unit);
            let mut falls_through = is_outlined;
            for (at, inst) in code.points(unit) {
                let is_walked = walked.reached.contains(at);
                if inst.is_padding() {
                    falls_through |= is_walked;
                    if falls_through && is_meant(code, walked, at) {
                        padding.kept.insert(at);
                    }
                } else if is_walked || (is_outlined && falls_through) {
                    falls_through = continues(code, callees, at);
                } else {
                    padding.add_barrier(code, at)?;
                }
            }
        }
        Ok(padding)
    }

    fn add_barrier(&mut self, code: &Disassembly, at: Point) -> Result<(), OpaqueReason> {
        let op = &code[at].op;
        let is_compiled = code.units[at.unit].kind == UnitKind::Compiled;
        if !is_compiled || at.index == 0 || !op.set.hardening().is_barrier(op) {
            return Err(OpaqueReason::Unreached);
        }
        let before = at.with(at.index - 1);
        if !self.barriers.contains(&before) {
            // A jump to a block is no instruction of the model, so it could not carry the mark.
            let leaves = matches!(code.destination(before), Some(JumpDestination::Outside(_)));
            match code[before].op.flow {
                // The table that the output puts after such a jump would part it from its barrier.
                Flow::JumpIndirect if code.units[at.unit].inline_cases(before.index).is_some() => {
                    return Err(OpaqueReason::Unreached);
                }
                Flow::Return | Flow::JumpIndirect => {}
                Flow::Jump if leaves => {}
                _ => return Err(OpaqueReason::Unreached),
            }
            self.fenced.insert(before);
        }
        self.barriers.insert(at);
        Ok(())
    }

    pub fn drops(&self, code: &Disassembly, at: Point) -> bool {
        (code[at].is_padding() && !self.kept.contains(&at)) || self.barriers.contains(&at)
    }
}

/// Whether a no-op that control reaches was put there for more than to align a label.
fn is_meant(code: &Disassembly, walked: &WalkResult, at: Point) -> bool {
    let unit = &code.units[at.unit];
    if code[at].is_spent() {
        return false;
    }
    unit.kind != UnitKind::Compiled
        || !(aligns_label(code, walked, at) || is_left_by_linker(code, at))
}

fn aligns_label(code: &Disassembly, walked: &WalkResult, at: Point) -> bool {
    /// No compiler aligns a label further.
    const MOST_NO_OPS: usize = 64;
    let unit = &code.units[at.unit];
    let is_label =
        |index: usize| index == unit.insts.len() || walked.leaders.contains(at.with(index));
    let is_inside = |index: usize| !is_label(index) && unit.insts[index].is_padding();
    let Some(end) = (at.index + 1..)
        .take(MOST_NO_OPS)
        .find(|&index| !is_inside(index))
    else {
        return false;
    };
    let mut earlier = (0..=at.index).rev().take(MOST_NO_OPS);
    let Some(start) =
        earlier.find(|&index| index == 0 || is_label(index) || !unit.insts[index - 1].is_padding())
    else {
        return false;
    };
    let label = unit.insts[end - 1].end();
    let least = code[at].op.set.idioms().least_label_alignment();
    let alignment = code.alignment_at(unit.place(label));
    is_label(end) && alignment >= least && label - unit.insts[start].offset < alignment
}

/// A linker that forms an address in one instruction leaves a no-op where the page was formed.
fn is_left_by_linker(code: &Disassembly, at: Point) -> bool {
    let forms_address =
        |step: &Step| matches!(step, Step::Compute { address, .. } if address.symbolic);
    let next = code.units[at.unit].insts.get(at.index + 1);
    code.recovered.is_some()
        && code.program.arch.machine().linked_code.splits_addresses()
        && next.is_some_and(|next| next.op.steps().iter().any(forms_address))
}

/// How a unit's branches lie to the boundaries that Intel's JCC erratum is about.
#[derive(Clone, Copy, Default)]
struct BranchCounts {
    /// Those that were pushed off a boundary.
    padded: usize,
    /// Those that cross one or end at one.
    crossing: usize,
}

/// Keeps code opaque that was assembled with `-mbranches-within-32B-boundaries`, since its padding
/// works only while the code keeps its offset from a boundary. A function that needed no padding
/// shows no sign of the option, so its object as a whole is judged too. That includes a function
/// without branches, which the assembler does not even align, since a pass could give it one.
pub fn refuse_aligned_branches(
    code: &Disassembly,
    analyses: &[ClusterAnalysis],
    survey: &UnitSurvey,
    verdicts: &mut Verdicts,
) {
    let Some(boundary) = code.program.arch.inst_set().hardening().branch_boundary() else {
        return;
    };
    let data = |unit: &CodeUnit| &code.program.data[unit.section];
    let mut objects: FxHashMap<_, BranchCounts> = FxHashMap::default();
    let mut clear = Vec::new();
    let may_have_option = |unit: &CodeUnit| {
        data(unit).align >= boundary || !unit.insts.iter().any(|inst| is_branch(inst.op.flow))
    };
    let candidates = (0..code.units.len())
        .into_par_iter()
        .filter(|&id| may_have_option(&code.units[id]));
    let counted = candidates.map(|id| {
        (
            id,
            branches(code, &analyses[survey.cluster_of[id]].padding, id, boundary),
        )
    });
    for (id, found) in counted.collect::<Vec<_>>() {
        let unit = &code.units[id];
        let total = objects.entry(data(unit).input).or_default();
        (total.padded, total.crossing) =
            (total.padded + found.padded, total.crossing + found.crossing);
        if found.crossing == 0 {
            clear.push((id, found));
        }
    }
    for (id, found) in clear {
        let total = objects[&data(&code.units[id]).input];
        if found.padded > 0 || total.padded > total.crossing {
            verdicts.refuse(id, OpaqueReason::AlignedBranches);
        }
    }
}

fn is_branch(flow: Flow) -> bool {
    matches!(flow, Flow::Branch | Flow::Jump)
}

fn branches(code: &Disassembly, padding: &Padding, id: UnitId, boundary: u32) -> BranchCounts {
    let unit = &code.units[id];
    let phase = code.program.data[unit.section].phase;
    let line = |offset: u32| phase.wrapping_add(offset) / boundary;
    let mut found = BranchCounts::default();
    for (at, inst) in code.points(id) {
        // A comparison that fuses with the branch may come between.
        let precedes_branch = || {
            unit.insts[at.index + 1..]
                .iter()
                .take(2)
                .any(|next| is_branch(next.op.flow))
        };
        let fills_line =
            || phase.wrapping_add(inst.end()).is_multiple_of(boundary) && precedes_branch();
        found.crossing +=
            usize::from(is_branch(inst.op.flow) && line(inst.offset) != line(inst.end()));
        let is_padded = inst.op.set.hardening().is_padded(&inst.op)
            || (fills_line() && padding.kept.contains(&at));
        found.padded += usize::from(is_padded);
    }
    found
}
