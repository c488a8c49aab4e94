//! Decides from a cluster's frames whether it can be lifted, and with which marks.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::TableForm;
use sotrim_isa::{Flow, RegSet};

use super::callees::Callees;
use super::disassembly::Disassembly;
use super::padding::Padding;
use super::position::Point;
use super::reason::OpaqueReason;
use super::survey::UnitSurvey;
use super::tables::Replacement;
use super::unit::{UnitId, UnitKind};
use super::walk::{WalkResult, walk};

#[derive(Default)]
pub struct ClusterAnalysis {
    pub walked: WalkResult,
    pub padding: Padding,
    /// Of each table, in order.
    pub forms: Vec<TableForm>,
    /// With the number of the table.
    pub replacements: FxHashMap<Point, (usize, Replacement)>,
    pub uses_red_zone: bool,
    /// Whether it gives back registers that the ABI lets it change.
    pub keeps_more: bool,
}

pub fn analyse(
    code: &Disassembly,
    survey: &UnitSurvey,
    callees: &Callees,
    cluster: usize,
) -> ClusterAnalysis {
    let units = &survey.clusters[cluster];
    if units
        .iter()
        .any(|&unit| code.units[unit].kind == UnitKind::Undecoded)
    {
        return ClusterAnalysis::default();
    }
    let mut analysis = ClusterAnalysis {
        walked: walk(code, survey, callees, cluster),
        ..ClusterAnalysis::default()
    };
    if let Err(reason) = analysis.check(code, survey, callees, cluster) {
        analysis.walked.problem.get_or_insert(reason);
    }

    let convention = code.program.convention();
    let WalkResult {
        observed,
        changed,
        returns,
        ..
    } = analysis.walked;
    // Compilers use the red zone only in functions that call nothing.
    let mut insts = units.iter().flat_map(|&unit| &code.units[unit].insts);
    let may_use_red_zone = is_handwritten(code, units)
        || !insts.any(|inst| inst.op.flow.is_call() && !inst.is_descriptor_call());
    analysis.uses_red_zone = observed.below_stack
        || observed.borrows_stack_pointer
        || (observed.escapes && may_use_red_zone && convention.red_zone > 0);
    // A register that is reloaded with its value from the entry may be saved for the caller, or be
    // a spilled argument. It is taken for saved if it is unchanged on every way out, or if an
    // unwind rule describes it.
    let kept = if returns {
        !changed
    } else {
        !changed - convention.call_reads
    };
    let rules = units
        .iter()
        .flat_map(|&unit| &code.units[unit].rows)
        .flat_map(|row| &row.rules);
    let described: RegSet = rules
        .filter_map(|(column, _)| convention.from_dwarf(*column))
        .collect();
    let kept = kept | described;
    analysis.keeps_more =
        (observed.restored & kept).intersects(!(convention.callee_saved | convention.return_reads));
    // A save with an unwind rule shows a convention of its own, even for a register that carries
    // results. But on a machine with a link register it may only keep the stack aligned, as `r3`
    // does on ARM.
    let saved = observed.restored & described & convention.general;
    analysis.keeps_more |= convention.link.is_none() && !convention.callee_saved.covers(saved);
    analysis
}

fn is_handwritten(code: &Disassembly, units: &[UnitId]) -> bool {
    units
        .iter()
        .any(|&unit| code.units[unit].kind == UnitKind::Handwritten)
}

impl ClusterAnalysis {
    pub fn is_dispatch(&self, code: &Disassembly, jump: Point) -> bool {
        self.walked.dispatches.contains_key(&jump)
            || code.units[jump.unit].inline_cases(jump.index).is_some()
    }

    fn check(
        &mut self,
        code: &Disassembly,
        survey: &UnitSurvey,
        callees: &Callees,
        cluster: usize,
    ) -> Result<(), OpaqueReason> {
        let units = &survey.clusters[cluster];
        self.lift_tables(code, units)?;
        self.check_labels(code, survey, callees, cluster)?;
        if is_handwritten(code, units) && self.walked.observed.uses_return_address {
            return Err(OpaqueReason::ReturnAddress);
        }
        self.padding = Padding::new(code, callees, &self.walked, units)?;
        Ok(())
    }

    fn lift_tables(&mut self, code: &Disassembly, units: &[UnitId]) -> Result<(), OpaqueReason> {
        for (number, table) in self.walked.tables.values().enumerate() {
            let (form, replacements) = table.lifted(code).ok_or(OpaqueReason::IndirectJump)?;
            self.forms.push(form);
            for (point, replacement) in replacements {
                if !units.contains(&point.unit)
                    || self
                        .replacements
                        .insert(point, (number, replacement))
                        .is_some()
                {
                    return Err(OpaqueReason::IndirectJump);
                }
            }
        }
        Ok(())
    }

    /// A label may be named as the base of a table, or in data for a jump that takes it as it is.
    /// Any other use could depend on the distances between labels.
    fn check_labels(
        &self,
        code: &Disassembly,
        survey: &UnitSurvey,
        callees: &Callees,
        cluster: usize,
    ) -> Result<(), OpaqueReason> {
        let units = &survey.clusters[cluster];
        let insts = || units.iter().flat_map(|&unit| code.points(unit));
        let mut names_itself = false;
        for (point, inst) in insts().filter(|(point, inst)| {
            !inst.op.flow.is_direct() && !self.replacements.contains_key(point)
        }) {
            let unit = &code.units[point.unit];
            let Some(place) = inst.place().filter(|&place| unit.spans(place)) else {
                continue;
            };
            if code.function_at(place).is_none() {
                return Err(OpaqueReason::LabelTaken);
            }
            names_itself = true;
        }
        let has_labels = !survey.labels(cluster).is_empty();
        let has_label_jump = || {
            insts().any(|(point, inst)| {
                inst.op.flow == Flow::JumpIndirect && !self.is_dispatch(code, point)
            })
        };
        if has_labels && !(has_label_jump() && self.owns_lists(code, survey, callees, units)) {
            return Err(OpaqueReason::LabelTaken);
        }
        if self.walked.jumps_blindly && (has_labels || names_itself || is_handwritten(code, units))
        {
            return Err(OpaqueReason::IndirectJump);
        }
        Ok(())
    }

    /// A list of labels that the function never names is for someone else, such as a handler that
    /// looks up a fault.
    fn owns_lists(
        &self,
        code: &Disassembly,
        survey: &UnitSurvey,
        callees: &Callees,
        units: &[UnitId],
    ) -> bool {
        // A linked library may hide the name, but there a jump from inside the frame is no tail
        // call.
        if code.recovered.is_some() && self.walked.jumps_within_frame {
            return true;
        }
        let places = |unit: UnitId| code.points(unit).filter_map(|(_, inst)| inst.place());
        let reached: FxHashSet<UnitId> = units
            .iter()
            .flat_map(|&unit| places(unit))
            .filter_map(|to| code.unit_at(to))
            .collect();
        let parts = units.iter().copied().chain(
            reached
                .into_iter()
                .filter(|&unit| callees.is_outlined(unit)),
        );
        let named: FxHashSet<_> = parts.flat_map(places).map(|place| place.section).collect();
        units
            .iter()
            .flat_map(|&unit| &survey.uses[unit].label_lists)
            .all(|list| named.contains(list))
    }
}
