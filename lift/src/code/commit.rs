//! Numbers what was lifted, and puts it in the program in place of the sections.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{
    Actions, ActionsId, BlockId, Contents, Data, DataId, Id, Interner, JumpTable, Program, Row,
    RowId, Target,
};

use super::bounds::BlockBounds;
use super::build::{BlockBuilder, LiftedUnit, UnitNumbering};
use super::callees::Callees;
use super::disassembly::Disassembly;
use super::erase::{self, Erasure};
use super::judge::ClusterAnalysis;
use super::moves::Moves;
use super::pieces;
use super::position::SectionOffset;
use super::propagate::EntryCases;
use super::survey::UnitSurvey;
use super::unit::UnitId;
use super::verdicts::Verdicts;

/// All that lifting changes in a program. It is worked out while the decoded code still borrows
/// that program.
pub struct ProgramChange {
    lifted: Vec<LiftedUnit>,
    tables: Vec<JumpTable>,
    rows: Interner<RowId, Row>,
    actions: Interner<ActionsId, Actions>,
    /// With the section that each comes from.
    pieces: Vec<(DataId, Data)>,
    erasures: Vec<Erasure>,
    moves: Moves,
    cases: EntryCases,
}

impl ProgramChange {
    pub fn new(
        code: &Disassembly,
        survey: &UnitSurvey,
        callees: &Callees,
        analyses: &[ClusterAnalysis],
        verdicts: &Verdicts,
        cases: EntryCases,
    ) -> ProgramChange {
        let program = code.program;
        let bounds = |unit: UnitId| {
            let cluster = survey.cluster_of[unit];
            let has_dispatcher =
                survey.clusters[cluster][0] == unit && !survey.labels(cluster).is_empty();
            BlockBounds {
                has_dispatcher,
                ..BlockBounds::new(code, callees, &analyses[cluster], verdicts, unit)
            }
        };
        let all_bounds = (0..code.units.len())
            .into_par_iter()
            .map(|unit| verdicts.is_lifted(unit).then(|| bounds(unit)));
        let mut numberings = number(program, all_bounds.collect());
        let runs = pieces::runs(code, verdicts);

        let (mut tables, mut first_tables) = (Vec::new(), Vec::new());
        for (units, analysis) in survey.clusters.iter().zip(analyses) {
            first_tables.push(program.tables.len() + tables.len());
            if verdicts.is_lifted(units[0]) {
                tables.extend(analysis.walked.tables.values().zip(&analysis.forms));
            }
        }
        let erasures = erase::plan(code, survey, tables.iter().map(|(table, _)| *table));

        let mut moves = Moves::new(program);
        let mut next_runs = runs.iter().enumerate().peekable();
        for (id, (unit, numbering)) in code.units.iter().zip(&numberings).enumerate() {
            if let Some((number, _)) = next_runs.next_if(|(_, run)| run.start == id) {
                moves.add(
                    unit.place(unit.bytes.start),
                    Target::Data(DataId::new(program.data.len() + number)),
                );
            }
            for (number, &index) in (numbering.first_block..).zip(&numbering.bounds.blocks) {
                let first = &unit.insts[index];
                moves.add_block(unit.place(first.offset), BlockId::new(number), first.op.set);
            }
        }
        for Erasure { section, kept, .. } in &erasures {
            moves.add(
                SectionOffset {
                    section: *section,
                    offset: kept.start as i64,
                },
                Target::Data(*section),
            );
        }

        let (mut rows, mut actions) = (program.rows.clone(), program.actions.clone());
        let lifted: Vec<UnitId> = (0..code.units.len())
            .filter(|&unit| verdicts.is_lifted(unit))
            .collect();
        // Equal rows have one address, which is quicker to hash.
        let mut row_ids: FxHashMap<*const Row, RowId> = FxHashMap::default();
        for &id in &lifted {
            let (unit, numbering) = (&code.units[id], &mut numberings[id]);
            for &row in &unit.rows {
                numbering.rows.push(
                    *row_ids
                        .entry(row)
                        .or_insert_with(|| rows.intern(row.clone())),
                );
            }
            for mut list in unit.actions.iter().cloned() {
                for to in list.references_mut() {
                    *to = moves.apply(*to, 0);
                }
                numbering.actions.push(actions.intern(list));
            }
        }

        let (mut inline_tables, mut constants) = (Vec::new(), Vec::new());
        for (id, embedded) in lifted
            .iter()
            .filter_map(|&id| Some((id, code.units[id].embedded.as_ref()?)))
        {
            let numbering = &mut numberings[id];
            numbering.first_inline_table =
                program.tables.len() + tables.len() + inline_tables.len();
            numbering.first_constant = program.data.len() + runs.len() + constants.len();
            inline_tables.extend(embedded.tables.iter().map(|table| {
                JumpTable {
                    form: table.form,
                    targets: table
                        .cases
                        .iter()
                        .map(|&case| numbering.block(case))
                        .collect(),
                }
            }));
            constants.extend(
                embedded
                    .constants
                    .iter()
                    .map(|constant| (code.units[id].section, constant.clone())),
            );
        }

        let (numberings, first_tables) = (&numberings[..], &first_tables[..]);
        let builder = BlockBuilder {
            code,
            survey,
            callees,
            verdicts,
            analyses,
            moves: &moves,
            numberings,
            first_tables,
        };
        let tables = tables.into_iter().map(|(table, &form)| JumpTable {
            form,
            targets: table
                .targets
                .iter()
                .map(|&case| builder.block_at(case))
                .collect(),
        });
        let pieces = runs.into_par_iter().map(|run| {
            (
                code.units[run.start].section,
                pieces::piece(code, verdicts, &moves, run),
            )
        });
        ProgramChange {
            lifted: lifted.par_iter().map(|&unit| builder.unit(unit)).collect(),
            tables: tables.chain(inline_tables).collect(),
            pieces: pieces.chain(constants).collect(),
            rows,
            actions,
            erasures,
            moves,
            cases,
        }
    }

    pub fn apply(self, program: &mut Program) {
        let ProgramChange {
            lifted,
            tables,
            rows,
            actions,
            pieces,
            erasures,
            moves,
            cases,
        } = self;
        (program.rows, program.actions) = (rows, actions);
        for LiftedUnit {
            functions,
            blocks,
            jumps,
        } in lifted
        {
            program.lineage.jumps.extend(jumps);
            for function in functions {
                let id = program.functions.push(function);
                program.function_order.push(id);
            }
            for block in blocks {
                program.blocks.push(block);
            }
        }
        for table in tables {
            program.tables.push(table);
        }
        let mut pieces_of: FxHashMap<DataId, Vec<DataId>> = FxHashMap::default();
        for (section, piece) in pieces {
            pieces_of
                .entry(section)
                .or_default()
                .push(program.data.push(piece));
        }

        let erasures: FxHashMap<DataId, Erasure> = erasures
            .into_iter()
            .map(|erasure| (erasure.section, erasure))
            .collect();
        for section in std::mem::take(&mut program.data_order) {
            let data = &mut program.data[section];
            if data.opaque.take().is_some() {
                (data.contents, data.fixups) = (Contents::Bytes(Vec::new()), Vec::new());
                program
                    .data_order
                    .extend(pieces_of.get(&section).into_iter().flatten());
                continue;
            }
            for fixup in &mut data.fixups {
                fixup.to = match cases.get(&SectionOffset {
                    section,
                    offset: fixup.offset.into(),
                }) {
                    Some(&(case, depth)) => {
                        moves.apply(case.plus(depth).reference(fixup.to.via), -depth)
                    }
                    None => moves.apply(fixup.to, 0),
                };
            }
            if let Some(erasure) = erasures.get(&section) {
                erasure.apply(data);
                program
                    .lineage
                    .move_data(section, section, -(erasure.kept.start as i64));
            }
            program.data_order.push(section);
        }
        for symbol in program.symbols.values_mut() {
            symbol.definition = symbol
                .definition
                .and_then(|definition| moves.try_apply(definition, 0));
        }
        for to in program.interface.routines_mut() {
            *to = moves.apply(*to, 0);
        }
    }
}

fn number(program: &Program, all_bounds: Vec<Option<BlockBounds>>) -> Vec<UnitNumbering> {
    let (mut blocks, mut functions) = (program.blocks.len(), program.functions.len());
    let mut numberings = Vec::with_capacity(all_bounds.len());
    for bounds in all_bounds {
        let bounds = bounds.unwrap_or_default();
        let (first_block, first_function) = (blocks, functions);
        blocks += bounds.block_count();
        functions += bounds.functions.len();
        numberings.push(UnitNumbering {
            bounds,
            first_block,
            first_function,
            ..UnitNumbering::default()
        });
    }
    numberings
}
