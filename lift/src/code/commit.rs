//! Numbers what was lifted, and puts it in the program in place of the sections.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{
    Actions, ActionsId, Block, BlockId, Contents, Data, DataId, Function, Id, Interner, JumpTable, Origin, Program,
    Ref, Row, RowId, Target,
};

use super::build::{Builder, Numbering};
use super::callees::Callees;
use super::erase::{self, Erasure};
use super::judge::Analysis;
use super::moves::Moves;
use super::outline::Outline;
use super::pieces;
use super::spread::Cases;
use super::unit::{Code, Place, UnitId};
use super::uses::Survey;
use super::verdicts::Verdicts;

pub struct Change {
    lifted: Vec<(Vec<Function>, Vec<Block>)>,
    jumps: Vec<(BlockId, Origin)>,
    tables: Vec<JumpTable>,
    rows: Interner<RowId, Row>,
    actions: Interner<ActionsId, Actions>,
    /// With the section that each comes from.
    pieces: Vec<(DataId, Data)>,
    erasures: Vec<Erasure>,
    moves: Moves,
    cases: Cases,
}

impl Change {
    pub fn new(
        code: &Code,
        survey: &Survey,
        callees: &Callees,
        analyses: &[Analysis],
        verdicts: &Verdicts,
        cases: Cases,
    ) -> Change {
        let program = code.program;
        let outline = |unit: UnitId| {
            let cluster = survey.cluster_of[unit];
            let has_dispatcher = survey.clusters[cluster][0] == unit && !survey.labels(cluster).is_empty();
            Outline { has_dispatcher, ..Outline::new(code, callees, &analyses[cluster], verdicts, unit) }
        };
        let outlines =
            (0..code.units.len()).into_par_iter().map(|unit| verdicts.is_lifted(unit).then(|| outline(unit)));
        let mut numberings = number(program, outlines.collect());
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
                moves.add(unit.place(unit.bytes.start), Target::Data(DataId::new(program.data.len() + number)));
            }
            for &index in &numbering.outline.blocks {
                moves.add_block(unit.place(unit.insts[index].offset), numbering.block(index), unit.insts[index].op.set);
            }
        }
        for Erasure { section, kept, .. } in &erasures {
            moves.add(Place { section: *section, offset: kept.start as i64 }, Target::Data(*section));
        }

        let (mut rows, mut actions) = (program.rows.clone(), program.actions.clone());
        let lifted: Vec<UnitId> = (0..code.units.len()).filter(|&unit| verdicts.is_lifted(unit)).collect();
        for &id in &lifted {
            let (unit, numbering) = (&code.units[id], &mut numberings[id]);
            numbering.rows = unit.rows.iter().map(|row| rows.intern(row.clone())).collect();
            for mut list in unit.actions.iter().cloned() {
                list.references_mut().for_each(|to| *to = moves.apply(*to, 0));
                numbering.actions.push(actions.intern(list));
            }
        }

        let (mut inline_tables, mut constants) = (Vec::new(), Vec::new());
        for (id, embedded) in lifted.iter().filter_map(|&id| Some((id, code.units[id].embedded.as_ref()?))) {
            let numbering = &mut numberings[id];
            numbering.first_inline_table = program.tables.len() + tables.len() + inline_tables.len();
            numbering.first_constant = program.data.len() + runs.len() + constants.len();
            inline_tables.extend(embedded.tables.iter().map(|(_, form, cases)| JumpTable {
                form: *form,
                targets: cases.iter().map(|&case| numbering.block(case)).collect(),
            }));
            constants.extend(embedded.constants.iter().map(|constant| (code.units[id].section, constant.clone())));
        }

        let (numberings, first_tables) = (&numberings[..], &first_tables[..]);
        let builder = Builder { code, survey, callees, verdicts, analyses, moves: &moves, numberings, first_tables };
        let tables = tables.into_iter().map(|(table, &form)| JumpTable {
            form,
            targets: table.targets.iter().map(|&case| builder.block_at(case)).collect(),
        });
        let pieces =
            runs.into_par_iter().map(|run| (code.units[run.start].section, pieces::piece(code, verdicts, &moves, run)));
        Change {
            lifted: lifted.par_iter().map(|&unit| builder.unit(unit)).collect(),
            jumps: lifted.iter().flat_map(|&unit| builder.jumps(unit)).collect(),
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
        let Change { lifted, jumps, tables, rows, actions, pieces, erasures, moves, cases } = self;
        (program.rows, program.actions) = (rows, actions);
        program.lineage.jumps.extend(jumps);
        for (functions, blocks) in lifted {
            program.function_order.extend(functions.into_iter().map(|function| program.functions.push(function)));
            for block in blocks {
                program.blocks.push(block);
            }
        }
        for table in tables {
            program.tables.push(table);
        }
        let mut pieces_of: FxHashMap<DataId, Vec<DataId>> = FxHashMap::default();
        for (section, piece) in pieces {
            pieces_of.entry(section).or_default().push(program.data.push(piece));
        }

        let erasures: FxHashMap<DataId, Erasure> =
            erasures.into_iter().map(|erasure| (erasure.section, erasure)).collect();
        for section in std::mem::take(&mut program.data_order) {
            let data = &mut program.data[section];
            if data.opaque.take().is_some() {
                (data.contents, data.fixups) = (Contents::Bytes(Vec::new()), Vec::new());
                program.data_order.extend(pieces_of.get(&section).into_iter().flatten());
                continue;
            }
            for fixup in &mut data.fixups {
                fixup.to = match cases.get(&Place { section, offset: fixup.offset.into() }) {
                    Some(&(case, depth)) => moves.apply(case.plus(depth).reference(fixup.to.via), -depth),
                    None => moves.apply(fixup.to, 0),
                };
            }
            if let Some(erasure) = erasures.get(&section) {
                erasure.apply(data);
                program.lineage.move_data(section, section, -(erasure.kept.start as i64));
            }
            program.data_order.push(section);
        }
        for symbol in program.symbols.values_mut() {
            symbol.definition = symbol.definition.and_then(|definition| moves.try_apply(definition, 0));
        }
        let interface = &mut program.interface;
        interface.init.iter_mut().chain(&mut interface.fini).for_each(|to: &mut Ref| *to = moves.apply(*to, 0));
    }
}

fn number(program: &Program, outlines: Vec<Option<Outline>>) -> Vec<Numbering> {
    let (mut blocks, mut functions) = (program.blocks.len(), program.functions.len());
    let numbering = |outline: Option<Outline>| {
        let outline = outline.unwrap_or_default();
        let (first_block, first_function) = (blocks, functions);
        blocks += outline.block_count();
        functions += outline.functions.len();
        Numbering { outline, first_block, first_function, ..Numbering::default() }
    };
    outlines.into_iter().map(numbering).collect()
}
