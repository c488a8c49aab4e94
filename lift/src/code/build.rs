//! Makes the functions and blocks of a lifted unit.

use sotrim_cfg::{
    ActionsId, Block, BlockId, Cases, DataId, Function, FunctionId, Handler, Id, Identity, Inst,
    LabelKind, Links, Marks, Origin, Ref, RowId, TableId, Target, Unwind,
};
use sotrim_isa::{Exclusive, Flow, Mobility, Via};

use super::bounds::{BlockBounds, continues, lifted_point};
use super::callees::Callees;
use super::disassembly::{Disassembly, JumpDestination};
use super::inst::CallHandler;
use super::judge::ClusterAnalysis;
use super::moves::Moves;
use super::position::Point;
use super::survey::UnitSurvey;
use super::unit::{CodeUnit, UnitId, UnitKind};
use super::verdicts::Verdicts;

/// Compilers align functions up to this much for speed alone.
const SPEED_ALIGNMENT: u32 = 64;
/// A label that is aligned to more than this is so by chance.
const MOST_LABEL_ALIGNMENT: u32 = 128;
/// The architecture promises progress only for an exclusive pair within this many instructions.
const MAX_EXCLUSIVE_RUN: usize = 32;

/// The numbers that a unit's parts have in the program.
#[derive(Clone, Debug, Default)]
pub struct UnitNumbering {
    pub bounds: BlockBounds,
    pub first_block: usize,
    pub first_function: usize,
    pub first_inline_table: usize,
    pub first_constant: usize,
    pub rows: Vec<RowId>,
    pub actions: Vec<ActionsId>,
}

impl UnitNumbering {
    pub fn block(&self, index: usize) -> BlockId {
        BlockId::new(self.first_block + self.bounds.blocks.partition_point(|&start| start < index))
    }

    fn exit(&self, index: usize) -> BlockId {
        let exits = &self.bounds.exits;
        BlockId::new(
            self.first_block
                + self.bounds.blocks.len()
                + exits.partition_point(|&exit| exit < index),
        )
    }

    fn dispatcher(&self) -> Option<BlockId> {
        self.bounds
            .has_dispatcher
            .then(|| BlockId::new(self.first_block + self.bounds.block_count() - 1))
    }

    fn function(&self, index: usize) -> FunctionId {
        FunctionId::new(
            self.first_function
                + self
                    .bounds
                    .functions
                    .partition_point(|&start| start <= index)
                - 1,
        )
    }
}

/// What a unit becomes.
pub struct LiftedUnit {
    pub functions: Vec<Function>,
    pub blocks: Vec<Block>,
    /// The jumps that became the `next` of their blocks.
    pub jumps: Vec<(BlockId, Origin)>,
}

#[derive(Clone, Copy)]
pub struct BlockBuilder<'a> {
    pub code: &'a Disassembly<'a>,
    pub survey: &'a UnitSurvey,
    pub callees: &'a Callees,
    pub verdicts: &'a Verdicts,
    pub analyses: &'a [ClusterAnalysis],
    pub moves: &'a Moves,
    pub numberings: &'a [UnitNumbering],
    /// For each cluster.
    pub first_tables: &'a [usize],
}

impl BlockBuilder<'_> {
    pub fn block_at(&self, point: Point) -> BlockId {
        self.numberings[point.unit].block(point.index)
    }

    pub fn unit(&self, id: UnitId) -> LiftedUnit {
        let (unit, numbering) = (&self.code.units[id], &self.numberings[id]);
        let (bounds, start) = (&numbering.bounds, Point::start(id));
        let glued = glued(unit, bounds);
        let ends = bounds
            .blocks
            .iter()
            .skip(1)
            .copied()
            .chain([unit.insts.len()]);
        let mut blocks = Vec::with_capacity(bounds.block_count());
        for (&first, end) in bounds.blocks.iter().zip(ends) {
            blocks.push(self.block(start.with(first), end, &glued));
        }
        for &exit in &bounds.exits {
            let from = start.with(exit.min(unit.insts.len() - 1));
            let branch_target = if from.index == exit {
                self.code.destination(from)
            } else {
                None
            };
            let to = branch_target.unwrap_or(self.code.after(id));
            blocks.push(Block::new(
                numbering.function(exit),
                vec![self.exit(from, to)],
                None,
            ));
        }
        if bounds.has_dispatcher {
            let labels = self
                .survey
                .labels(self.survey.cluster_of[id])
                .into_iter()
                .map(|at| self.block_at(at));
            let empty = Block::new(numbering.function(unit.insts.len()), Vec::new(), None);
            blocks.push(Block {
                cases: Cases::Labels(labels.collect()),
                ..empty
            });
        }
        let mut functions: Vec<_> = bounds
            .functions
            .iter()
            .map(|&index| self.function(start.with(index)))
            .collect();
        for (number, block) in blocks.iter().enumerate() {
            let function = &mut functions[block.function.index() - numbering.first_function];
            function
                .blocks
                .push(BlockId::new(numbering.first_block + number));
        }
        LiftedUnit {
            functions,
            blocks,
            jumps: self.jumps(id).collect(),
        }
    }

    fn jumps(&self, id: UnitId) -> impl Iterator<Item = (BlockId, Origin)> {
        let is_edge = move |at: Point| {
            self.code
                .destination(at)
                .is_some_and(|to| self.lifted(id, to).is_some())
        };
        let jumps = self
            .code
            .points(id)
            .filter(move |&(at, inst)| inst.op.flow == Flow::Jump && is_edge(at));
        let numbering = &self.numberings[id];
        jumps.map(move |(at, _)| {
            (
                BlockId::new(numbering.block(at.index + 1).index() - 1),
                self.origin(at),
            )
        })
    }

    fn origin(&self, at: Point) -> Origin {
        let opaque = self.code.program.data[self.code.units[at.unit].section]
            .opaque
            .as_ref();
        opaque.map_or(Origin::NONE, |opaque| {
            Origin(opaque.origin.0.saturating_add(self.code[at].offset))
        })
    }

    fn analysis(&self, point: Point) -> &ClusterAnalysis {
        &self.analyses[self.survey.cluster_of[point.unit]]
    }

    fn table(&self, point: Point, number: usize) -> TableId {
        TableId::new(self.first_tables[self.survey.cluster_of[point.unit]] + number)
    }

    fn lifted(&self, from: UnitId, destination: JumpDestination) -> Option<BlockId> {
        lifted_point(self.code, self.verdicts, from, destination).map(|point| self.block_at(point))
    }

    fn function(&self, start: Point) -> Function {
        let (code, unit) = (self.code, &self.code.units[start.unit]);
        let data = &code.program.data[unit.section];
        let labels = || code.functions_at(start);
        let name = labels()
            .find(|label| label.size > 0)
            .or(labels().next())
            .map_or(&unit.name, |label| &label.name);
        let is_insignificant = labels().count() > 0
            && labels().all(|label| label.kind == LabelKind::Function(Identity::Insignificant));
        let set = code[start].op.set;
        let had = code.alignment_at(unit.place(code[start].offset));
        let is_taken = self.survey.uses[start.unit]
            .taken
            .binary_search(&start.index)
            .is_ok();
        // In a linked library, a function may be aligned by chance as far as any other is on
        // purpose.
        let is_for_speed = had <= SPEED_ALIGNMENT || code.recovered.is_some();
        let align = if is_taken || !is_for_speed { had } else { 1 };
        Function {
            name: name.clone(),
            input: data.input,
            set,
            blocks: Vec::new(),
            align: align.max(set.isa().alignment().into()),
            identity: if is_insignificant {
                Identity::Insignificant
            } else {
                Identity::Significant
            },
            retained: data.retained,
        }
    }

    fn block(&self, first: Point, end: usize, glued: &[usize]) -> Block {
        let (code, analysis, numbering) = (
            self.code,
            self.analysis(first),
            &self.numberings[first.unit],
        );
        let following = if end < code.units[first.unit].insts.len() {
            numbering.block(end)
        } else {
            self.lifted(first.unit, code.after(first.unit))
                .unwrap_or(numbering.exit(end))
        };
        let insts = Vec::with_capacity(end - first.index);
        let mut block = Block::new(numbering.function(first.index), insts, Some(following));
        for at in (first.index..end)
            .map(|index| first.with(index))
            .filter(|&at| !analysis.padding.drops(code, at))
        {
            let mut inst = self.inst(at);
            inst.marks
                .set(Marks::GLUED, glued.binary_search(&at.index).is_ok());
            block.next = continues(code, self.callees, at).then_some(following);
            match (
                inst.op.flow,
                code.destination(at)
                    .map(|to| (to, self.lifted(at.unit, to))),
            ) {
                (Flow::Jump, Some((_, Some(to)))) => {
                    block.next = Some(to);
                    continue;
                }
                (Flow::Jump, Some((to, None))) => inst = self.exit(at, to),
                (Flow::Branch, Some((_, None))) => {
                    inst.set_operand(Some(Ref::branch(numbering.exit(at.index))))
                }
                (_, Some((_, Some(to)))) => inst.set_operand(Some(Ref::branch(to))),
                (Flow::JumpIndirect, _) => block.cases = self.cases(at),
                _ => {}
            }
            block.insts.push(inst);
        }
        let unit = &code.units[first.unit];
        if self.survey.uses[first.unit]
            .labels
            .binary_search(&first.index)
            .is_ok()
        {
            let had = code.alignment_at(unit.place(code[first].offset));
            if had > code[first].op.isa().alignment().into() {
                block.align = had.min(MOST_LABEL_ALIGNMENT) as u8;
            }
        }
        // What it was glued to is in the next block, or was padding.
        if let Some(last) = block.insts.last_mut() {
            last.marks.remove(Marks::GLUED);
        }
        block
    }

    /// The operand of an instruction that names a table or a constant which was among the code.
    fn embedded(&self, at: Point) -> Option<Ref> {
        let (embedded, numbering) = (
            self.code.units[at.unit].embedded.as_ref()?,
            &self.numberings[at.unit],
        );
        if let Some(number) = embedded.table_of(at.index) {
            return Some(Ref::direct(Target::Table(TableId::new(
                numbering.first_inline_table + number,
            ))));
        }
        let uses = &embedded.constant_uses;
        let found = uses[uses
            .binary_search_by_key(&at.index, |found| found.inst)
            .ok()?];
        Some(Ref::new(
            Target::Data(DataId::new(numbering.first_constant + found.constant)),
            found.offset,
            Via::Direct,
        ))
    }

    fn cases(&self, jump: Point) -> Cases {
        if let Some(Ref {
            target: Target::Table(table),
            ..
        }) = self.embedded(jump)
        {
            return Cases::Table(table);
        }
        let walked = &self.analysis(jump).walked;
        if let Some(start) = walked.dispatches.get(&jump) {
            return Cases::Table(self.table(jump, walked.tables.range(..start).count()));
        }
        let first = self.survey.clusters[self.survey.cluster_of[jump.unit]][0];
        self.numberings[first]
            .dispatcher()
            .map_or(Cases::None, |dispatcher| Cases::Labels(vec![dispatcher]))
    }

    /// The instruction that takes control from `from` to where there is no block.
    fn exit(&self, from: Point, to: JumpDestination) -> Inst {
        let like = self.inst(from);
        let operand = match to {
            JumpDestination::At(to) => {
                let tag = self.code[to].op.set.address_tag();
                Some(
                    self.code.units[to.unit]
                        .place(self.code[to].offset)
                        .plus(tag.into())
                        .reference(Via::Call),
                )
            }
            JumpDestination::Outside(operand) => Some(operand),
            JumpDestination::Nowhere => None,
        };
        let op = if operand.is_some() {
            like.op.isa().jump()
        } else {
            like.op.isa().trap()
        };
        let operand = operand.map(|operand| self.moves.apply(operand, 0));
        Inst {
            op,
            links: Links::new(operand, Handler::Propagate),
            marks: self.marks(from, op.flow, true),
            ..like
        }
    }

    /// `leaves` says that a direct call or jump goes to no block.
    fn marks(&self, at: Point, flow: Flow, leaves: bool) -> Marks {
        let analysis = self.analysis(at);
        let is_handwritten = self.code.units[at.unit].kind == UnitKind::Handwritten;
        let is_private = match flow {
            Flow::Call => is_handwritten && leaves,
            Flow::CallIndirect => is_handwritten || self.code[at].is_descriptor_call(),
            Flow::JumpIndirect if analysis.is_dispatch(self.code, at) => false,
            Flow::Jump | Flow::JumpIndirect | Flow::Return => is_handwritten || analysis.keeps_more,
            Flow::Next | Flow::Branch | Flow::Trap => false,
        };
        let mut marks = Marks::empty();
        marks.set(Marks::HANDWRITTEN, is_handwritten);
        marks.set(Marks::RED_ZONE, analysis.uses_red_zone);
        marks.set(Marks::PRIVATE_CONVENTION, is_private);
        marks.set(Marks::FENCED, analysis.padding.fenced.contains(&at));
        marks
    }

    /// A direct jump or branch is left with no operand.
    fn inst(&self, at: Point) -> Inst {
        let (code, analysis, numbering) = (self.code, self.analysis(at), &self.numberings[at.unit]);
        let decoded = &code[at];
        let (op, operand) = match analysis.replacements.get(&at) {
            Some((table, new)) => (
                new.op,
                new.operand
                    .map(|target| Ref::direct(target(self.table(at, *table)))),
            ),
            None if matches!(decoded.op.flow, Flow::Jump | Flow::Branch) => (decoded.op, None),
            None => (
                decoded.op,
                decoded
                    .operand()
                    .map(|operand| self.moves.apply(operand, 0))
                    .or_else(|| self.embedded(at)),
            ),
        };
        let unwind = match decoded
            .row()
            .or_else(|| code.units[at.unit].body_row(at.index))
        {
            None => Unwind::Absent,
            Some(_) if analysis.walked.refuted.contains(at) => Unwind::DontCare,
            Some(row) => Unwind::Row(numbering.rows[row as usize]),
        };
        let handler = match decoded.landing() {
            CallHandler::Propagate => Handler::Propagate,
            CallHandler::Never => Handler::Never,
            CallHandler::Unlisted { actions } => {
                Handler::Unlisted(numbering.actions[actions as usize])
            }
            CallHandler::Pad { index, actions } => Handler::Land {
                pad: numbering.block(index as usize),
                actions: numbering.actions[actions as usize],
                args_size: decoded.args_size(),
            },
        };
        let marks = self.marks(
            at,
            op.flow,
            operand.and_then(|operand| operand.block()).is_none(),
        );
        Inst {
            op,
            links: Links::new(operand, handler),
            unwind,
            origin: self.origin(at),
            descent: None,
            marks,
        }
    }
}

/// The instructions from an exclusive load up to its store, but for those that end a block.
fn glued(unit: &CodeUnit, bounds: &BlockBounds) -> Vec<usize> {
    let half = |index: usize| {
        unit.insts[index]
            .op
            .set
            .idioms()
            .exclusive(&unit.insts[index].op)
    };
    let mut glued = Vec::new();
    for index in (0..unit.insts.len())
        .filter(|&index| unit.insts[index].op.effects.mobility == Mobility::Pinned)
    {
        match half(index) {
            Some(Exclusive::Load) => {
                let run = (index..unit.insts.len()).take(MAX_EXCLUSIVE_RUN);
                glued.extend(run.take_while(|&at| {
                    half(at) != Some(Exclusive::Store) && unit.insts[at].falls_through()
                }));
            }
            // Its load may be laid out after it.
            Some(Exclusive::Store) if glued.last() != Some(&index.wrapping_sub(1)) => {
                glued.extend(
                    bounds.blocks[bounds.blocks.partition_point(|&start| start <= index) - 1]
                        ..index,
                );
            }
            _ => {}
        }
    }
    glued.retain(|&index| {
        let ends_block = bounds.blocks.binary_search(&(index + 1)).is_ok();
        !ends_block
            && unit
                .insts
                .get(index + 1)
                .is_some_and(|next| next.op.flow != Flow::Jump)
    });
    glued.sort_unstable();
    glued
}
