//! Passes opacity on to the code that cannot be lifted without what is already opaque.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::anchors;
use super::disassembly::{Disassembly, JumpDestination};
use super::judge::ClusterAnalysis;
use super::padding;
use super::pieces::raw_fixup;
use super::position::SectionOffset;
use super::reason::OpaqueReason;
use super::survey::{CodeDistance, UnitSurvey};
use super::tables::is_from_got;
use super::unit::{Coverage, UnitId, UnitKind};
use super::verdicts::Verdicts;

/// For each relocated entry of a jump table: its case, and the bias of its relocation.
pub type EntryCases = FxHashMap<SectionOffset, (SectionOffset, i64)>;

/// Gives the final verdicts.
pub fn settle(
    code: &Disassembly,
    survey: &UnitSurvey,
    analyses: &[ClusterAnalysis],
    verdicts: &mut Verdicts,
) -> EntryCases {
    let input = |unit: UnitId| code.program.data[code.units[unit].section].input;
    let ids = || 0..code.units.len();
    let mut coverage: FxHashMap<_, Coverage> = FxHashMap::default();
    // A linked library mixes compilers, so its reader judges this by other signs.
    if code.recovered.is_none() {
        for unit in ids() {
            *coverage.entry(input(unit)).or_default() |= code.units[unit].coverage;
        }
    }
    let cancels_anywhere = code
        .program
        .symbols
        .values()
        .iter()
        .any(|symbol| *symbol.name == *b"pthread_setcanceltype");
    padding::refuse_aligned_branches(code, analyses, survey, verdicts);
    anchors::refuse_added_returns(code, analyses, verdicts);
    for unit in ids() {
        if !code.units[unit].actions.is_empty() {
            if coverage
                .get(&input(unit))
                .is_some_and(|coverage| coverage.may_throw_from_faults())
            {
                verdicts.refuse(unit, OpaqueReason::NonCallExceptions);
            } else if cancels_anywhere {
                verdicts.refuse(unit, OpaqueReason::Cancellation);
            }
        }
        if let Some(reason) = analyses[survey.cluster_of[unit]].walked.problem {
            verdicts.refuse(unit, reason);
        }
    }
    refuse_named_tables(survey, analyses, verdicts);
    let cases = distances(code, &survey.distances, analyses, verdicts);

    let mut handwritten_users: FxHashMap<UnitId, Vec<UnitId>> = FxHashMap::default();
    for user in ids().filter(|&unit| code.units[unit].kind == UnitKind::Handwritten) {
        for (_, inst) in code
            .points(user)
            .filter(|(_, inst)| inst.op.flow.is_direct())
        {
            if let Some(used) = inst.place().and_then(|place| code.unit_at(place)) {
                handwritten_users.entry(used).or_default().push(user);
            }
        }
    }
    let mut is_refused = vec![false; survey.clusters.len()];
    while let Some(id) = verdicts.next_refused() {
        let (unit, cluster) = (&code.units[id], survey.cluster_of[id]);
        if !std::mem::replace(&mut is_refused[cluster], true) {
            for &part in &survey.clusters[cluster] {
                verdicts.refuse(part, OpaqueReason::SharedFrame);
            }
        }
        if unit.kind != UnitKind::Compiled || verdicts.reason(id) == Some(OpaqueReason::Return) {
            // It may take what follows a call for data, or return elsewhere.
            for &user in handwritten_users.get(&id).into_iter().flatten() {
                verdicts.refuse(user, OpaqueReason::Callee);
            }
        }
        if unit.kind != UnitKind::Compiled {
            // What was decoded may not be instructions at all, so its references are not known.
            let section = &code.sections[unit.section];
            verdicts.tie(section.start..=section.end - 1, OpaqueReason::Neighbour);
        }
        keep_neighbours(code, id, verdicts);
    }
    cases
}

/// Lifting replaces a jump table, so a function stays as it is if anything else may read its table.
fn refuse_named_tables(survey: &UnitSurvey, analyses: &[ClusterAnalysis], verdicts: &mut Verdicts) {
    for (units, analysis) in survey.clusters.iter().zip(analyses) {
        for table in analysis.walked.tables.values() {
            // Without relocations, a table may end before its bound does, at the next thing that is
            // named.
            let end = table.start().plus(if table.is_relocated {
                table.size().max(1)
            } else {
                1
            });
            if survey
                .named_by_data
                .range(table.start()..end)
                .next()
                .is_some()
            {
                verdicts.refuse(units[0], OpaqueReason::NamedTable);
            }
        }
    }
}

/// Keeps with an opaque unit what it reaches in ways that no relocation can express.
fn keep_neighbours(code: &Disassembly, id: UnitId, verdicts: &mut Verdicts) {
    let unit = &code.units[id];
    let runs_on = verdicts.reason(id) == Some(OpaqueReason::RunsOn)
        || unit.insts.last().is_some_and(|last| last.falls_through());
    if let (true, JumpDestination::At(next)) = (runs_on, code.after(id)) {
        verdicts.tie(id..=next.unit, OpaqueReason::Neighbour);
    }
    for inst in &unit.insts {
        let Some(place) = inst
            .place()
            .filter(|&place| code.unit_at(place).is_some_and(|to| to != id))
        else {
            continue;
        };
        if inst.bias().is_none()
            && (code.is_dead_end(id, place) || raw_fixup(code, unit, inst).is_none())
        {
            verdicts.tie_places(
                code,
                unit.place(inst.offset),
                place,
                OpaqueReason::Neighbour,
            );
        } else if code.is_dead_end(id, place) {
            verdicts.tie_places(code, place, place, OpaqueReason::EnteredFromOpaque);
        }
    }
}

/// Explains each distance to code as an entry of a jump table, or keeps the code that it may lead
/// to opaque.
fn distances(
    code: &Disassembly,
    distances: &[CodeDistance],
    analyses: &[ClusterAnalysis],
    verdicts: &mut Verdicts,
) -> EntryCases {
    let tables = analyses
        .iter()
        .flat_map(|analysis| analysis.walked.tables.values());
    let tables: BTreeMap<SectionOffset, _> = tables.map(|table| (table.start(), table)).collect();
    let mut cases = FxHashMap::default();
    for &CodeDistance { at, to } in distances {
        let before = tables
            .range(..=at)
            .next_back()
            .map(|(_, table)| *table)
            .filter(|table| table.start().section == at.section);
        let depth = at.offset - before.map_or(0, |table| table.start().offset);
        match before.filter(|table| depth < table.size()) {
            Some(table) => {
                let case = table.targets[depth as usize / usize::from(table.shape.entries.size)];
                let bias = if is_from_got(code, &table.shape.entries) {
                    0
                } else {
                    depth
                };
                cases.insert(at, (code.units[case.unit].place(code[case].offset), bias));
            }
            // Its table, if it is in one, starts no earlier than the last one that is known.
            None => verdicts.tie_places(code, to.plus(-depth), to, OpaqueReason::Distance),
        }
    }
    cases
}
