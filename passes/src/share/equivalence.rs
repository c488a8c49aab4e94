//! Finds the blocks, tables and constants that cannot be told apart.
//!
//! Everything starts in one class with whatever has the same contents, and a class is split while
//! its members lead to different classes. What is left together behaves the same, through any
//! cycle. Hashes only find candidates: contents are always compared.

use std::hash::BuildHasher;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sotrim_cfg::{
    Action, ActionsId, BlockId, Cases, Contents, DataFixup, DataId, Handler, Id, IdVec, Inst,
    Links, Lists, Marks, Placement, Program, Ref, TableForm, TableId, Target, Unwind,
};
use sotrim_isa::{InstSet, Op};

use super::partition::refine;

/// Says whether all references to a target will be sent to the first of its class. Only then may
/// two different addresses count as one.
pub type Merges<'a> = &'a (dyn Fn(Target) -> bool + Sync);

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
    /// With no handler, so that a blanked one takes no room in the pool.
    operand: Links,
    unwind: Unwind,
    handler: Handler,
    marks: Marks,
}

impl InstShape {
    /// `abstracted` sees each block that control goes to, and gives what stands for it.
    #[inline]
    pub fn new(inst: &Inst, mut abstracted: impl FnMut(BlockId) -> BlockId) -> InstShape {
        let Inst {
            op,
            links,
            unwind,
            marks,
            ..
        } = *inst;
        let mut shape = InstShape {
            op,
            operand: links,
            unwind,
            handler: inst.handler(),
            marks,
        };
        if let Some(destination) = inst.destination() {
            shape.set_operand(Some(Ref::branch(abstracted(destination))));
        } else if shape.handler != Handler::Propagate {
            shape.set_operand(inst.operand());
        }
        if let Handler::Land { pad, .. } = &mut shape.handler {
            *pad = abstracted(*pad);
        }
        shape
    }

    #[inline]
    fn set_operand(&mut self, operand: Option<Ref>) {
        self.operand = Links::new(operand, Handler::Propagate);
    }
}

/// The contents of a block, with all that it leads to blanked out.
#[derive(Default, PartialEq, Eq, Hash)]
struct BlockShape {
    set: Option<InstSet>,
    insts: Vec<InstShape>,
    runs_on: bool,
    cases: Cases,
}

/// The same for anything else.
#[derive(PartialEq, Eq, Hash)]
enum DataShape<'a> {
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
enum DataNode {
    Table(TableId),
    Data(DataId),
    Actions(ActionsId),
}

/// What a blank in a shape stands for.
#[derive(Clone, Copy)]
enum ShapeEdge {
    Block(BlockId),
    Other(DataNode),
}

/// An index that nothing real has, so that a blank never equals a target which is compared as it
/// is.
const BLANK: usize = u32::MAX as usize;

struct Describer<'a> {
    program: &'a Program,
    merges: Merges<'a>,
    /// One for each blank that was made, in order.
    edges: Vec<ShapeEdge>,
}

impl<'a> Describer<'a> {
    /// Says whether it blanked the reference.
    fn blank_address(&mut self, reference: &mut Ref) -> bool {
        let (edge, blank) = match reference.target {
            target if !(self.merges)(target) => return false,
            Target::Block(block) => (ShapeEdge::Block(block), Target::Block(BlockId::new(BLANK))),
            Target::Data(data) => (
                ShapeEdge::Other(DataNode::Data(data)),
                Target::Data(DataId::new(BLANK)),
            ),
            Target::Table(table) => (
                ShapeEdge::Other(DataNode::Table(table)),
                Target::Table(TableId::new(BLANK)),
            ),
            Target::TableBase(table) => (
                ShapeEdge::Other(DataNode::Table(table)),
                Target::TableBase(TableId::new(BLANK)),
            ),
            _ => return false,
        };
        self.edges.push(edge);
        reference.target = blank;
        true
    }

    #[inline]
    fn inst(&mut self, inst: &Inst) -> InstShape {
        let mut shape = InstShape::new(inst, |block| {
            self.edges.push(ShapeEdge::Block(block));
            BlockId::new(BLANK)
        });
        if let (Some(mut operand), None) = (inst.operand(), inst.destination())
            && self.blank_address(&mut operand)
        {
            shape.set_operand(Some(operand));
        }
        if let Handler::Unlisted(actions) | Handler::Land { actions, .. } = &mut shape.handler {
            self.edges
                .push(ShapeEdge::Other(DataNode::Actions(*actions)));
            *actions = ActionsId::new(BLANK);
        }
        shape
    }

    fn block(&mut self, id: BlockId, shape: &mut BlockShape) {
        let block = &self.program.blocks[id];
        shape.set = Some(self.program.functions[block.function].set);
        shape.insts.clear();
        for inst in &block.insts {
            shape.insts.push(self.inst(inst));
        }
        shape.runs_on = block.next.is_some();
        self.edges.extend(block.next.map(ShapeEdge::Block));
        shape.cases = match block.cases {
            Cases::Table(table) if (self.merges)(Target::Table(table)) => {
                self.edges.push(ShapeEdge::Other(DataNode::Table(table)));
                Cases::Table(TableId::new(BLANK))
            }
            _ => block.cases.clone(),
        };
    }

    fn data(&mut self, node: DataNode) -> DataShape<'a> {
        let program = self.program;
        match node {
            DataNode::Table(id) => {
                let table = &program.tables[id];
                self.edges
                    .extend(table.targets.iter().copied().map(ShapeEdge::Block));
                DataShape::Table(table.form, table.targets.len())
            }
            DataNode::Data(id) => {
                let data = &program.data[id];
                let mut fixups = data.fixups.clone();
                for fixup in &mut fixups {
                    self.blank_address(&mut fixup.to);
                }
                DataShape::Data {
                    placement: data.placement,
                    contents: &data.contents,
                    phase: data.phase,
                    fixups,
                }
            }
            DataNode::Actions(id) => {
                let mut actions = program.actions[id].clone();
                for reference in actions.references_mut() {
                    self.blank_address(reference);
                }
                DataShape::Actions(actions.personality, actions.list)
            }
        }
    }
}

/// The graph whose nodes are to be partitioned. The blocks come first, in layout order.
struct ShapeGraph {
    block_numbers: IdVec<BlockId, u32>,
    block_count: usize,
    data_nodes: Vec<DataNode>,
    data_numbers: FxHashMap<DataNode, u32>,
    edges: Lists<u32>,
}

impl ShapeGraph {
    fn number(&mut self, node: DataNode) -> u32 {
        *self.data_numbers.entry(node).or_insert_with(|| {
            self.data_nodes.push(node);
            (self.block_count + self.data_nodes.len() - 1) as u32
        })
    }

    /// Adds the edges of the next node.
    fn add_edges(&mut self, edges: &[ShapeEdge]) {
        let mut lists = std::mem::take(&mut self.edges);
        lists.push(edges.iter().map(|&edge| match edge {
            ShapeEdge::Block(block) => self.block_numbers[block],
            ShapeEdge::Other(node) => self.number(node),
        }));
        self.edges = lists;
    }
}

const BLOCKS_A_TASK: usize = 1024;

impl Classes {
    /// `order` is the blocks of the output.
    pub fn new(program: &Program, order: &[BlockId], merges: Merges) -> Classes {
        let mut graph = ShapeGraph {
            block_numbers: program.blocks.side_table(0),
            block_count: order.len(),
            data_nodes: Vec::new(),
            data_numbers: FxHashMap::default(),
            edges: Lists::default(),
        };
        for (number, &block) in (0..).zip(order) {
            graph.block_numbers[block] = number;
        }
        for &data in program
            .data_order
            .iter()
            .filter(|&&data| merges(Target::Data(data)))
        {
            graph.number(DataNode::Data(data));
        }

        let parts: Vec<_> = order
            .par_chunks(BLOCKS_A_TASK)
            .map(|blocks| hash_blocks(program, merges, blocks))
            .collect();
        let add_edges = || {
            for (hashes, edges) in &parts {
                for block in 0..hashes.len() {
                    graph.add_edges(&edges[block]);
                }
            }
        };
        let hashes = parts.iter().flat_map(|(hashes, _)| hashes.iter().copied());
        let (mut first_alike, ()) = rayon::join(
            || first_equal_blocks(program, merges, order, hashes),
            add_edges,
        );
        drop(parts);

        let (mut describer, mut firsts) = (
            Describer {
                program,
                merges,
                edges: Vec::new(),
            },
            FxHashMap::default(),
        );
        // Describing one node may find more.
        while let Some(&node) = graph.data_nodes.get(first_alike.len() - order.len()) {
            describer.edges.clear();
            first_alike.push(
                *firsts
                    .entry(describer.data(node))
                    .or_insert(first_alike.len() as u32),
            );
            graph.add_edges(&describer.edges);
        }

        let firsts = refine(first_alike, &graph.edges);
        let (of_blocks, of_data) = firsts.split_at(order.len());
        let mut classes = Classes {
            blocks: program.blocks.ids().collect(),
            tables: program.tables.ids().collect(),
            data: program.data.ids().collect(),
        };
        for (&block, &first) in order.iter().zip(of_blocks) {
            classes.blocks[block] = order[first as usize];
        }
        for (&node, &first) in graph.data_nodes.iter().zip(of_data) {
            match (node, graph.data_nodes[first as usize - order.len()]) {
                (DataNode::Table(table), DataNode::Table(first)) => classes.tables[table] = first,
                (DataNode::Data(data), DataNode::Data(first)) => classes.data[data] = first,
                _ => {}
            }
        }
        classes
    }
}

/// The hash of each block's shape, and its edges. A block has no hash if it holds something that is
/// known by its address, since it is then like no other.
fn hash_blocks(
    program: &Program,
    merges: Merges,
    blocks: &[BlockId],
) -> (Vec<Option<u64>>, Lists<ShapeEdge>) {
    let (mut describer, mut shape) = (
        Describer {
            program,
            merges,
            edges: Vec::new(),
        },
        BlockShape::default(),
    );
    let (mut hashes, mut edges) = (Vec::with_capacity(blocks.len()), Lists::default());
    for &block in blocks {
        if program.blocks[block]
            .insts
            .iter()
            .any(|inst| inst.marks.intersects(Marks::KEEP | Marks::OBSERVED))
        {
            hashes.push(None);
        } else {
            describer.block(block, &mut shape);
            hashes.push(Some(FxBuildHasher.hash_one(&shape)));
        }
        edges.push(describer.edges.drain(..));
    }
    (hashes, edges)
}

/// For each block, the place in `order` of the first with its shape.
fn first_equal_blocks(
    program: &Program,
    merges: Merges,
    order: &[BlockId],
    hashes: impl Iterator<Item = Option<u64>>,
) -> Vec<u32> {
    let mut by_hash = FxHashMap::with_capacity_and_hasher(order.len(), FxBuildHasher);
    let mut firsts = Vec::with_capacity(order.len());
    for (place, hash) in (0..).zip(hashes) {
        firsts.push(hash.map_or(place, |hash| *by_hash.entry(hash).or_insert(place)));
    }
    let scratch = || {
        (
            Describer {
                program,
                merges,
                edges: Vec::new(),
            },
            BlockShape::default(),
            BlockShape::default(),
        )
    };
    let places = firsts
        .par_iter_mut()
        .enumerate()
        .with_min_len(BLOCKS_A_TASK);
    places.for_each_init(scratch, |(describer, own, other), (place, first)| {
        if *first as usize != place {
            describer.edges.clear();
            describer.block(order[place], own);
            describer.block(order[*first as usize], other);
            // It is safe to leave a block alone whose hash only happens to be another's.
            if own != other {
                *first = place as u32;
            }
        }
    });
    firsts
}
