//! What a pass may touch, and the small edits that several passes make.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    Block, BlockId, Cases, Function, FunctionId, IdVec, Identity, Inst, Marks, Program, Ref, Row,
    Unwind,
};
use sotrim_isa::{Flow, InstSet, Mobility, Op};

use crate::context::{Allow, Context};

/// An instruction with one of these may be shared as it is, but not removed or changed.
pub const UNEXPLAINED: Marks = Marks::HANDWRITTEN.union(Marks::DELIBERATE);

/// Whether the instruction at `index` may be moved, shared or replaced on its own.
#[inline]
pub fn is_movable(insts: &[Inst], index: usize) -> bool {
    let inst = &insts[index];
    inst.op.effects.mobility != Mobility::Pinned
        && !inst
            .marks
            .intersects(Marks::GLUED | Marks::KEEP | Marks::OBSERVED)
        && !index
            .checked_sub(1)
            .is_some_and(|before| insts[before].marks.contains(Marks::GLUED))
}

/// Whether it may also be changed or removed: a compiler wrote it, and the input shows what it is
/// for. So nothing but its declared effects can matter.
#[inline]
pub fn is_ordinary(insts: &[Inst], index: usize) -> bool {
    is_movable(insts, index) && !insts[index].marks.intersects(UNEXPLAINED)
}

/// Whether the block's function is to be left as it is.
pub fn is_kept(block: &Block) -> bool {
    block
        .insts
        .iter()
        .any(|inst| inst.marks.contains(Marks::KEEP))
}

/// Which functions need an exception table.
pub fn functions_with_handlers(program: &Program) -> IdVec<FunctionId, bool> {
    let mut found = program.functions.side_table(false);
    if program.actions.all().is_empty() {
        return found;
    }
    for function in program
        .par_functions()
        .filter(|&function| program.has_handlers(function))
        .collect::<Vec<_>>()
    {
        found[function] = true;
    }
    found
}

/// A new instruction that takes the place of `like`, with its unwind row, handler, origin and
/// marks.
pub fn replacing(like: &Inst, op: Op, operand: Option<Ref>) -> Inst {
    Inst { op, ..*like }.with_operand(operand)
}

/// For instructions that run with the frame of a function's entry.
pub fn entry_row(program: &mut Program) -> Unwind {
    Unwind::Row(program.rows.intern(Row::entry(program.convention())))
}

/// The row of a new routine without a frame. It needs none if unwinding would stop at each of its
/// callers.
pub fn callee_row(program: &mut Program, callers: &[Unwind]) -> Unwind {
    if callers.iter().all(|&unwind| unwind == Unwind::Absent) {
        Unwind::Absent
    } else {
        entry_row(program)
    }
}

pub fn set_of(program: &Program, block: BlockId) -> InstSet {
    program.functions[program.blocks[block].function].set
}

/// An empty function at the end of the layout.
pub fn add_function(program: &mut Program, purpose: &str, set: InstSet) -> FunctionId {
    let function = program.functions.push(Function {
        name: format!("sotrim.{purpose}.{}", program.functions.len())
            .as_str()
            .into(),
        input: None,
        set,
        blocks: Vec::new(),
        align: set.isa().alignment().into(),
        identity: Identity::Insignificant,
        retained: false,
    });
    program.function_order.push(function);
    function
}

pub fn add_block(
    program: &mut Program,
    function: FunctionId,
    insts: Vec<Inst>,
    next: Option<BlockId>,
) -> BlockId {
    let block = program.blocks.push(Block::new(function, insts, next));
    program.functions[function].blocks.push(block);
    block
}

/// Blocks that go into the layout right after others. They are listed all at once, in one pass over
/// each function.
#[derive(Default)]
#[must_use]
pub struct Insertions(FxHashMap<BlockId, Vec<BlockId>>);

impl Insertions {
    /// Adds `block` to the function of `after`.
    pub fn insert(&mut self, program: &mut Program, after: BlockId, block: Block) -> BlockId {
        let id = program.blocks.push(Block {
            function: program.blocks[after].function,
            ..block
        });
        self.0.entry(after).or_default().push(id);
        id
    }

    /// Moves the instructions from `index` on into a new block that follows, and returns it.
    pub fn split(&mut self, program: &mut Program, id: BlockId, index: usize) -> BlockId {
        let block = &mut program.blocks[id];
        let (insts, cases) = (
            block.insts.split_off(index),
            std::mem::take(&mut block.cases),
        );
        let rest = Block {
            cases,
            ..Block::new(block.function, insts, block.next)
        };
        let rest = self.insert(program, id, rest);
        program.blocks[id].next = Some(rest);
        rest
    }

    pub fn finish(mut self, program: &mut Program) {
        let functions: FxHashSet<FunctionId> = self
            .0
            .keys()
            .map(|&block| program.blocks[block].function)
            .collect();
        for function in functions {
            let order = &mut program.functions[function].blocks;
            let mut pending: Vec<BlockId> = order.drain(..).rev().collect();
            while let Some(block) = pending.pop() {
                order.push(block);
                pending.extend(self.0.remove(&block).into_iter().flatten());
            }
        }
    }
}

/// Removes the instructions at `indices`, which are in any order.
pub fn remove_all(insts: &mut Vec<Inst>, indices: &[usize]) {
    if indices.is_empty() {
        return;
    }
    let mut is_removed = vec![false; insts.len()];
    for &index in indices {
        is_removed[index] = true;
    }
    let staying = insts
        .iter()
        .zip(is_removed)
        .filter(|&(_, is_removed)| !is_removed);
    *insts = staying.map(|(&inst, _)| inst).collect();
}

/// Ends a block after its first `len` instructions.
pub fn cut_block(block: &mut Block, len: usize, next: Option<BlockId>) {
    block.insts.truncate(len);
    block.next = next;
    block.cases = Cases::None;
}

/// Ends a block with `jump`. A jump to a block is spelled as `next`, where the instruction set
/// allows that.
pub fn end_with_jump(program: &mut Program, block: BlockId, jump: Inst) {
    match jump.destination() {
        Some(to) if jump.op.flow == Flow::Jump && set_of(program, to) == jump.op.set => {
            program.blocks[block].next = Some(to);
        }
        _ => {
            program.blocks[block].next = None;
            program.blocks[block].insts.push(jump);
        }
    }
}

/// Sends every edge of the control-flow graph, calls and landing pads included, to `instead` of its
/// block, where there is one. Addresses that are taken stay as they are.
pub fn redirect_edges(
    program: &mut Program,
    context: &mut Context,
    instead: &IdVec<BlockId, Option<BlockId>>,
) {
    let redirected = |block: BlockId| instead[block].unwrap_or(block);
    let mut blocks = context
        .analyses
        .blocks_leading_to(program, |block| instead[block].is_some());
    // This also sorts every list of labels, so that equal lists compare equal.
    let is_unsorted = |block: &Block| matches!(&block.cases, Cases::Labels(labels) if !labels.is_sorted_by(|a, b| a < b));
    blocks.extend(program.find_blocks(is_unsorted));
    blocks.sort_unstable();
    blocks.dedup();
    for block in blocks {
        program.blocks[block].redirect_edges(redirected);
    }
    for table in program.tables.ids() {
        if program.tables[table]
            .targets
            .iter()
            .any(|&target| instead[target].is_some())
        {
            for target in &mut program.tables[table].targets {
                *target = redirected(*target);
            }
        }
    }
}

/// Lets `rewrite` change a copy of each block. All see the program as it was, so they can run in
/// parallel.
pub fn rewrite_blocks(
    program: &mut Program,
    context: &mut Context,
    rewrite: impl Fn(&Program, BlockId, &mut Block, Allow) + Sync,
) {
    let order = context.analyses.block_order(program);
    rewrite_these_blocks(program, context, &order, rewrite);
}

pub fn rewrite_these_blocks(
    program: &mut Program,
    context: &mut Context,
    blocks: &[BlockId],
    rewrite: impl Fn(&Program, BlockId, &mut Block, Allow) + Sync,
) {
    const BLOCKS_A_TASK: usize = 256;
    let before = &*program;
    let changed = context.plan_each(
        blocks.chunks(BLOCKS_A_TASK).collect(),
        |_, blocks, allow| {
            // Most blocks stay as they are, so their copies share one buffer.
            let (mut changed, mut buffer) = (Vec::new(), Vec::new());
            for &id in blocks {
                let old = &before.blocks[id];
                buffer.clone_from(&old.insts);
                let mut block = Block {
                    insts: buffer,
                    cases: old.cases.clone(),
                    ..*old
                };
                let mut is_changed = false;
                rewrite(before, id, &mut block, &mut || {
                    let allowed = allow();
                    is_changed |= allowed;
                    allowed
                });
                if is_changed {
                    changed.push((id, block.clone()));
                }
                buffer = block.insts;
            }
            changed
        },
    );
    for (id, block) in changed.into_iter().flatten() {
        program.blocks[id] = block;
    }
}
