//! Finds the blocks, tables and constants that cannot be told apart.
//!
//! Everything starts in one class with whatever has the same contents, and a class is split while its members lead to
//! different classes. What is left together behaves the same, through any cycle. Hashes only find candidates:
//! contents are always compared.

use rustc_hash::FxHashMap;
use sotrim_cfg::{
    Action, ActionsId, BlockId, Cases, Contents, DataFixup, DataId, Handler, Id, IdVec, Inst, Lists, Marks, Placement,
    Program, Ref, TableForm, TableId, Target, Unwind,
};
use sotrim_isa::{InstSet, Op};

use crate::share::partition::refine;

/// Says whether all references to a target will be sent to the first of its class. Only then may two different
/// addresses count as one.
pub type Merges<'a> = &'a dyn Fn(Target) -> bool;

/// Maps each thing to the first of its class, in layout order.
pub struct Classes {
    pub blocks: IdVec<BlockId, BlockId>,
    pub tables: IdVec<TableId, TableId>,
    pub data: IdVec<DataId, DataId>,
}

/// An instruction without its origin, and with the targets that are compared by class blanked out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct InstShape {
    op: Op,
    operand: Option<Ref>,
    unwind: Unwind,
    handler: Handler,
    marks: Marks,
}

impl InstShape {
    /// `abstracted` sees each block that control goes to, and gives what stands for it.
    pub fn new(inst: &Inst, mut abstracted: impl FnMut(BlockId) -> BlockId) -> InstShape {
        let Inst { op, unwind, marks, .. } = *inst;
        let (mut operand, mut handler) = (inst.operand(), inst.handler());
        if let (Some(destination), Some(operand)) = (inst.destination(), &mut operand) {
            operand.target = Target::Block(abstracted(destination));
        }
        if let Handler::Land { pad, .. } = &mut handler {
            *pad = abstracted(*pad);
        }
        InstShape { op, operand, unwind, handler, marks }
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Shape<'a> {
    Block {
        set: InstSet,
        insts: Vec<InstShape>,
        runs_on: bool,
        cases: Cases,
    },
    /// It holds something that is known by its address, so it is like no other.
    Unique(BlockId),
    Table(TableForm, usize),
    Data {
        placement: Placement,
        contents: &'a Contents,
        phase: u32,
        fixups: Vec<DataFixup>,
    },
    Actions(Ref, Vec<Action>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Block(BlockId),
    Table(TableId),
    Data(DataId),
    Actions(ActionsId),
}

struct Describer<'a> {
    program: &'a Program,
    merges: Merges<'a>,
    edges: Vec<Node>,
}

fn is_unique(inst: &Inst) -> bool {
    inst.marks.intersects(Marks::KEEP | Marks::OBSERVED)
}

impl<'a> Describer<'a> {
    fn block(&mut self, block: BlockId) -> BlockId {
        self.edges.push(Node::Block(block));
        BlockId::new(0)
    }

    fn address(&mut self, reference: &mut Ref) {
        if !(self.merges)(reference.target) {
            return;
        }
        // The blank has an index that nothing real has, so it never equals a target that is compared as it is.
        let blank = u32::MAX as usize;
        let (node, blank) = match reference.target {
            Target::Block(block) => (Node::Block(block), Target::Block(BlockId::new(blank))),
            Target::Data(data) => (Node::Data(data), Target::Data(DataId::new(blank))),
            Target::Table(table) => (Node::Table(table), Target::Table(TableId::new(blank))),
            Target::TableBase(table) => (Node::Table(table), Target::TableBase(TableId::new(blank))),
            _ => return,
        };
        self.edges.push(node);
        reference.target = blank;
    }

    fn inst(&mut self, inst: &Inst) -> InstShape {
        let mut shape = InstShape::new(inst, |block| self.block(block));
        if let (Some(operand), None) = (&mut shape.operand, inst.destination()) {
            self.address(operand);
        }
        if let Handler::Unlisted(actions) | Handler::Land { actions, .. } = &mut shape.handler {
            self.edges.push(Node::Actions(std::mem::replace(actions, ActionsId::new(0))));
        }
        shape
    }

    fn shape(&mut self, node: Node) -> Shape<'a> {
        let program = self.program;
        match node {
            Node::Block(id) if program.blocks[id].insts.iter().any(is_unique) => Shape::Unique(id),
            Node::Block(id) => {
                let block = &program.blocks[id];
                let insts = block.insts.iter().map(|inst| self.inst(inst)).collect();
                self.edges.extend(block.next.map(Node::Block));
                let cases = match block.cases {
                    Cases::Table(table) if (self.merges)(Target::Table(table)) => {
                        self.edges.push(Node::Table(table));
                        Cases::Table(TableId::new(u32::MAX as usize))
                    }
                    _ => block.cases.clone(),
                };
                Shape::Block { set: program.functions[block.function].set, insts, runs_on: block.next.is_some(), cases }
            }
            Node::Table(id) => {
                let table = &program.tables[id];
                self.edges.extend(table.targets.iter().copied().map(Node::Block));
                Shape::Table(table.form, table.targets.len())
            }
            Node::Data(id) => {
                let data = &program.data[id];
                let mut fixups = data.fixups.clone();
                fixups.iter_mut().for_each(|fixup| self.address(&mut fixup.to));
                Shape::Data { placement: data.placement, contents: &data.contents, phase: data.phase, fixups }
            }
            Node::Actions(id) => {
                let mut actions = program.actions[id].clone();
                actions.references_mut().for_each(|reference| self.address(reference));
                Shape::Actions(actions.personality, actions.list)
            }
        }
    }
}

impl Classes {
    pub fn new(program: &Program, merges: Merges) -> Classes {
        let data = program.data_order.iter().filter(|&&data| merges(Target::Data(data))).map(|&data| Node::Data(data));
        let mut nodes: Vec<Node> = program.block_order().map(Node::Block).chain(data).collect();
        let (mut numbers, mut block_numbers) = (FxHashMap::default(), program.blocks.side_table(None));
        let mut number_of = |node: Node, fresh: u32| match node {
            Node::Block(block) => *block_numbers[block].get_or_insert(fresh),
            _ => *numbers.entry(node).or_insert(fresh),
        };
        for (&node, number) in nodes.iter().zip(0..) {
            number_of(node, number);
        }
        let mut describer = Describer { program, merges, edges: Vec::new() };
        let mut shapes = FxHashMap::with_capacity_and_hasher(nodes.len(), Default::default());
        let (mut class_of, mut edges) = (Vec::new(), Lists::default());
        while let Some(&node) = nodes.get(class_of.len()) {
            let fresh = shapes.len() as u32;
            class_of.push(*shapes.entry(describer.shape(node)).or_insert(fresh));
            let number = |node| {
                let number = number_of(node, nodes.len() as u32);
                nodes.extend((number as usize == nodes.len()).then_some(node));
                number
            };
            edges.push(describer.edges.drain(..).map(number));
        }
        let firsts = refine(class_of, shapes.len(), &edges);
        let mut classes = Classes {
            blocks: program.blocks.ids().collect(),
            tables: program.tables.ids().collect(),
            data: program.data.ids().collect(),
        };
        for (&node, first) in nodes.iter().zip(firsts) {
            match (node, nodes[first as usize]) {
                (Node::Block(block), Node::Block(first)) => classes.blocks[block] = first,
                (Node::Table(table), Node::Table(first)) => classes.tables[table] = first,
                (Node::Data(data), Node::Data(first)) => classes.data[data] = first,
                _ => {}
            }
        }
        classes
    }
}
