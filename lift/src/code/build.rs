//! Makes the functions and blocks of a lifted unit.

use sotrim_cfg::{
    ActionsId, Block, BlockId, Cases, DataId, Function, FunctionId, Handler, Id, Identity, Inst, LabelKind, Links,
    Marks, Origin, Ref, RowId, TableId, Target, Unwind,
};
use sotrim_isa::{Exclusive, Flow, Via};

use super::callees::Callees;
use super::judge::Analysis;
use super::moves::Moves;
use super::outline::{Outline, continues, lifted_point};
use super::unit::{Code, Destination, Kind, Landing, Point, Unit, UnitId};
use super::uses::Survey;
use super::verdicts::Verdicts;

/// Compilers align functions up to this much for speed alone.
const SPEED_ALIGNMENT: u32 = 64;
/// Any more that a label has, it has by chance.
const MOST_LABEL_ALIGNMENT: u32 = 128;
/// The architecture promises progress only for an exclusive pair within this many instructions.
const MAX_EXCLUSIVE_RUN: usize = 32;

/// The numbers that a unit's parts have in the program.
#[derive(Clone, Debug, Default)]
pub struct Numbering {
    pub outline: Outline,
    pub first_block: usize,
    pub first_function: usize,
    pub first_inline_table: usize,
    pub first_constant: usize,
    pub rows: Vec<RowId>,
    pub actions: Vec<ActionsId>,
}

impl Numbering {
    pub fn block(&self, index: usize) -> BlockId {
        BlockId::new(self.first_block + self.outline.blocks.partition_point(|&start| start < index))
    }

    fn exit(&self, index: usize) -> BlockId {
        let exits = &self.outline.exits;
        BlockId::new(self.first_block + self.outline.blocks.len() + exits.partition_point(|&exit| exit < index))
    }

    fn dispatcher(&self) -> Option<BlockId> {
        self.outline.has_dispatcher.then(|| BlockId::new(self.first_block + self.outline.block_count() - 1))
    }

    fn function(&self, index: usize) -> FunctionId {
        FunctionId::new(self.first_function + self.outline.functions.partition_point(|&start| start <= index) - 1)
    }
}

#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub code: &'a Code<'a>,
    pub survey: &'a Survey,
    pub callees: &'a Callees,
    pub verdicts: &'a Verdicts,
    pub analyses: &'a [Analysis],
    pub moves: &'a Moves,
    pub numberings: &'a [Numbering],
    /// For each cluster.
    pub first_tables: &'a [usize],
}

impl Builder<'_> {
    pub fn block_at(&self, point: Point) -> BlockId {
        self.numberings[point.unit].block(point.index)
    }

    pub fn unit(&self, id: UnitId) -> (Vec<Function>, Vec<Block>) {
        let (unit, numbering) = (&self.code.units[id], &self.numberings[id]);
        let (outline, start) = (&numbering.outline, Point::start(id));
        let glued = glued(unit, outline);
        let ends = outline.blocks.iter().skip(1).copied().chain([unit.insts.len()]);
        let mut blocks: Vec<Block> =
            outline.blocks.iter().zip(ends).map(|(&first, end)| self.block(start.with(first), end, &glued)).collect();
        for &exit in &outline.exits {
            let from = start.with(exit.min(unit.insts.len() - 1));
            let to = self.code.destination(from).filter(|_| from.index == exit).unwrap_or(self.code.after(id));
            blocks.push(Block::new(numbering.function(exit), vec![self.exit(from, to)], None));
        }
        if outline.has_dispatcher {
            let labels = self.survey.labels(self.survey.cluster_of[id]).into_iter().map(|at| self.block_at(at));
            let empty = Block::new(numbering.function(unit.insts.len()), Vec::new(), None);
            blocks.push(Block { cases: Cases::Labels(labels.collect()), ..empty });
        }
        let mut functions: Vec<_> = outline.functions.iter().map(|&index| self.function(start.with(index))).collect();
        for (number, block) in blocks.iter().enumerate() {
            let function = &mut functions[block.function.index() - numbering.first_function];
            function.blocks.push(BlockId::new(numbering.first_block + number));
        }
        (functions, blocks)
    }

    /// The jumps of a unit that became the `next` of their blocks.
    pub fn jumps(&self, id: UnitId) -> impl Iterator<Item = (BlockId, Origin)> {
        let is_edge = move |at: Point| self.code.destination(at).is_some_and(|to| self.lifted(id, to).is_some());
        let jumps = self.code.points(id).filter(move |&(at, inst)| inst.op.flow == Flow::Jump && is_edge(at));
        let numbering = &self.numberings[id];
        jumps.map(move |(at, _)| (BlockId::new(numbering.block(at.index + 1).index() - 1), self.origin(at)))
    }

    fn origin(&self, at: Point) -> Origin {
        let opaque = self.code.program.data[self.code.units[at.unit].section].opaque.as_ref();
        opaque.map_or(Origin::NONE, |opaque| Origin(opaque.origin.0.saturating_add(self.code[at].offset)))
    }

    fn analysis(&self, point: Point) -> &Analysis {
        &self.analyses[self.survey.cluster_of[point.unit]]
    }

    fn table(&self, point: Point, number: usize) -> TableId {
        TableId::new(self.first_tables[self.survey.cluster_of[point.unit]] + number)
    }

    fn lifted(&self, from: UnitId, destination: Destination) -> Option<BlockId> {
        lifted_point(self.code, self.verdicts, from, destination).map(|point| self.block_at(point))
    }

    fn function(&self, start: Point) -> Function {
        let (code, unit) = (self.code, &self.code.units[start.unit]);
        let data = &code.program.data[unit.section];
        let labels = || code.functions_at(start);
        let name = labels().find(|label| label.size > 0).or(labels().next()).map_or(&unit.name, |label| &label.name);
        let is_insignificant =
            labels().count() > 0 && labels().all(|label| label.kind == LabelKind::Function(Identity::Insignificant));
        let set = code[start].op.set;
        let had = code.alignment_at(unit.place(code[start].offset));
        let is_taken = self.survey.uses[start.unit].taken.binary_search(&start.index).is_ok();
        // In a linked library, a function may be aligned by chance as far as any other is on purpose.
        let is_for_speed = had <= SPEED_ALIGNMENT || code.recovered.is_some();
        let align = if is_taken || !is_for_speed { had } else { 1 };
        Function {
            name: name.clone(),
            input: data.input,
            set,
            blocks: Vec::new(),
            align: align.max(set.isa().alignment().into()),
            identity: if is_insignificant { Identity::Insignificant } else { Identity::Significant },
            retained: data.retained,
        }
    }

    fn block(&self, first: Point, end: usize, glued: &[usize]) -> Block {
        let (code, analysis, numbering) = (self.code, self.analysis(first), &self.numberings[first.unit]);
        let following = if end < code.units[first.unit].insts.len() {
            numbering.block(end)
        } else {
            self.lifted(first.unit, code.after(first.unit)).unwrap_or(numbering.exit(end))
        };
        let mut block =
            Block::new(numbering.function(first.index), Vec::with_capacity(end - first.index), Some(following));
        for at in (first.index..end).map(|index| first.with(index)).filter(|&at| !analysis.padding.drops(code, at)) {
            let mut inst = self.inst(at);
            inst.marks.set(Marks::GLUED, glued.binary_search(&at.index).is_ok());
            block.next = continues(code, self.callees, at).then_some(following);
            match (inst.op.flow, code.destination(at).map(|to| (to, self.lifted(at.unit, to)))) {
                (Flow::Jump, Some((_, Some(to)))) => {
                    block.next = Some(to);
                    continue;
                }
                (Flow::Jump, Some((to, None))) => inst = self.exit(at, to),
                (Flow::Branch, Some((_, None))) => inst.set_operand(Some(Ref::branch(numbering.exit(at.index)))),
                (_, Some((_, Some(to)))) => inst.set_operand(Some(Ref::branch(to))),
                (Flow::JumpIndirect, _) => block.cases = self.cases(at),
                _ => {}
            }
            block.insts.push(inst);
        }
        let unit = &code.units[first.unit];
        let had = code.alignment_at(unit.place(code[first].offset));
        let is_label = self.survey.uses[first.unit].labels.binary_search(&first.index).is_ok();
        if is_label && had > code[first].op.isa().alignment().into() {
            block.align = had.min(MOST_LABEL_ALIGNMENT) as u8;
        }
        // Only padding followed it.
        if let Some(last) = block.insts.last_mut() {
            last.marks.remove(Marks::GLUED);
        }
        block
    }

    /// The operand of an instruction that names a table or a constant which was among the code.
    fn embedded(&self, at: Point) -> Option<Ref> {
        let (embedded, numbering) = (self.code.units[at.unit].embedded.as_ref()?, &self.numberings[at.unit]);
        if let Some(number) = embedded.table_of(at.index) {
            return Some(Ref::direct(Target::Table(TableId::new(numbering.first_inline_table + number))));
        }
        let uses = &embedded.constant_uses;
        let (_, number, offset) = uses[uses.binary_search_by_key(&at.index, |found| found.0).ok()?];
        Some(Ref::new(Target::Data(DataId::new(numbering.first_constant + number)), offset, Via::Direct))
    }

    fn cases(&self, jump: Point) -> Cases {
        if let Some(Ref { target: Target::Table(table), .. }) = self.embedded(jump) {
            return Cases::Table(table);
        }
        let walked = &self.analysis(jump).walked;
        if let Some(start) = walked.dispatches.get(&jump) {
            return Cases::Table(self.table(jump, walked.tables.range(..start).count()));
        }
        let first = self.survey.clusters[self.survey.cluster_of[jump.unit]][0];
        self.numberings[first].dispatcher().map_or(Cases::None, |dispatcher| Cases::Labels(vec![dispatcher]))
    }

    /// The instruction that takes control from `from` to where there is no block.
    fn exit(&self, from: Point, to: Destination) -> Inst {
        let like = self.inst(from);
        let operand = match to {
            Destination::At(to) => {
                let tag = self.code[to].op.set.address_tag();
                Some(self.code.units[to.unit].place(self.code[to].offset).plus(tag.into()).reference(Via::Call))
            }
            Destination::Outside(operand) => Some(operand),
            Destination::Nowhere => None,
        };
        let op = if operand.is_some() { like.op.isa().jump() } else { like.op.isa().trap() };
        let operand = operand.map(|operand| self.moves.apply(operand, 0));
        Inst { op, links: Links::new(operand, Handler::Propagate), marks: self.marks(from, op.flow, true), ..like }
    }

    /// `leaves` says that a direct call or jump goes to no block.
    fn marks(&self, at: Point, flow: Flow, leaves: bool) -> Marks {
        let analysis = self.analysis(at);
        let is_handwritten = self.code.units[at.unit].kind == Kind::Handwritten;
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
            Some((table, new)) => (new.op, new.operand.map(|target| Ref::direct(target(self.table(at, *table))))),
            None if matches!(decoded.op.flow, Flow::Jump | Flow::Branch) => (decoded.op, None),
            None => {
                (decoded.op, decoded.operand.map(|operand| self.moves.apply(operand, 0)).or_else(|| self.embedded(at)))
            }
        };
        let unwind = match decoded.row.or_else(|| code.units[at.unit].body_row(at.index)) {
            None => Unwind::Absent,
            Some(_) if analysis.walked.refuted.contains(&at) => Unwind::DontCare,
            Some(row) => Unwind::Row(numbering.rows[row as usize]),
        };
        let handler = match decoded.landing {
            Landing::Propagate => Handler::Propagate,
            Landing::Never => Handler::Never,
            Landing::Unlisted(actions) => Handler::Unlisted(numbering.actions[actions as usize]),
            Landing::Pad { index, actions } => Handler::Land {
                pad: numbering.block(index as usize),
                actions: numbering.actions[actions as usize],
                args_size: decoded.args_size,
            },
        };
        let marks = self.marks(at, op.flow, operand.and_then(|operand| operand.block()).is_none());
        Inst { op, links: Links::new(operand, handler), unwind, origin: self.origin(at), descent: None, marks }
    }
}

/// The instructions from an exclusive load up to its store, but for those that end a block.
fn glued(unit: &Unit, outline: &Outline) -> Vec<usize> {
    let half = |index: usize| unit.insts[index].op.set.idioms().exclusive(&unit.insts[index].op);
    let mut glued = Vec::new();
    for index in 0..unit.insts.len() {
        match half(index) {
            Some(Exclusive::Load) => {
                let run = (index..unit.insts.len()).take(MAX_EXCLUSIVE_RUN);
                glued.extend(run.take_while(|&at| half(at) != Some(Exclusive::Store) && unit.insts[at].runs_on()));
            }
            // Its load may be laid out after it.
            Some(Exclusive::Store) if glued.last() != Some(&index.wrapping_sub(1)) => {
                glued.extend(outline.blocks[outline.blocks.partition_point(|&start| start <= index) - 1]..index);
            }
            _ => {}
        }
    }
    glued.retain(|&index| {
        let next = unit.insts.get(index + 1).filter(|_| outline.blocks.binary_search(&(index + 1)).is_err());
        next.is_some_and(|next| next.op.flow != Flow::Jump)
    });
    glued.sort_unstable();
    glued
}
