//! Small changes to the model that several passes make.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Block, BlockId, Cases, Function, FunctionId, Identity, Inst, Marks, Program, Ref, Row, Unwind};
use sotrim_isa::{Flow, InstSet, Mobility, Op};

use crate::Context;

/// An instruction with one of these may be shared as it is, but not removed or changed.
pub const UNEXPLAINED: Marks = Marks::HANDWRITTEN.union(Marks::DELIBERATE);

/// Whether the instruction at `index` may be moved, shared or replaced on its own.
pub fn is_loose(insts: &[Inst], index: usize) -> bool {
    let inst = &insts[index];
    inst.op.effects.mobility != Mobility::Pinned
        && !inst.marks.intersects(Marks::GLUED | Marks::KEEP | Marks::OBSERVED)
        && !index.checked_sub(1).is_some_and(|before| insts[before].marks.contains(Marks::GLUED))
}

/// Whether it is also a compiler's work that the input explains, so that nothing but its effects can matter.
pub fn is_ordinary(insts: &[Inst], index: usize) -> bool {
    is_loose(insts, index) && !insts[index].marks.intersects(UNEXPLAINED)
}

pub fn is_kept(block: &Block) -> bool {
    block.insts.iter().any(|inst| inst.marks.contains(Marks::KEEP))
}

/// `like`, doing something else in the same place.
pub fn replacing(like: &Inst, op: Op, operand: Option<Ref>) -> Inst {
    Inst { op, ..*like }.with_operand(operand)
}

/// For instructions that run with the frame of a function's entry.
pub fn entry_row(program: &mut Program) -> Unwind {
    Unwind::Row(program.rows.intern(Row::entry(program.convention())))
}

/// The row of a new routine without a frame. It needs none if unwinding would stop at each of its callers.
pub fn callee_row(program: &mut Program, callers: &[Unwind]) -> Unwind {
    if callers.iter().all(|&unwind| unwind == Unwind::Absent) { Unwind::Absent } else { entry_row(program) }
}

pub fn set_of(program: &Program, block: BlockId) -> InstSet {
    program.functions[program.blocks[block].function].set
}

/// An empty function at the end of the layout.
pub fn add_function(program: &mut Program, purpose: &str, set: InstSet) -> FunctionId {
    let function = program.functions.push(Function {
        name: format!("sotrim.{purpose}.{}", program.functions.len()).as_str().into(),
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

pub fn add_block(program: &mut Program, function: FunctionId, insts: Vec<Inst>, next: Option<BlockId>) -> BlockId {
    let block = program.blocks.push(Block::new(function, insts, next));
    program.functions[function].blocks.push(block);
    block
}

/// Blocks that go into the layout right after others. They are listed all at once, in one pass over each function.
#[derive(Default)]
#[must_use]
pub struct Insertions(FxHashMap<BlockId, Vec<BlockId>>);

impl Insertions {
    /// Adds `block` to the function of `after`.
    pub fn insert(&mut self, program: &mut Program, after: BlockId, block: Block) -> BlockId {
        let id = program.blocks.push(Block { function: program.blocks[after].function, ..block });
        self.0.entry(after).or_default().push(id);
        id
    }

    /// Moves the instructions from `index` on into a new block that follows, and returns it.
    pub fn split(&mut self, program: &mut Program, id: BlockId, index: usize) -> BlockId {
        let block = &mut program.blocks[id];
        let (insts, cases) = (block.insts.split_off(index), std::mem::take(&mut block.cases));
        let rest = Block { cases, ..Block::new(block.function, insts, block.next) };
        let rest = self.insert(program, id, rest);
        program.blocks[id].next = Some(rest);
        rest
    }

    pub fn finish(mut self, program: &mut Program) {
        let functions: FxHashSet<FunctionId> = self.0.keys().map(|&block| program.blocks[block].function).collect();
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
    let mut stays = vec![true; insts.len()];
    indices.iter().for_each(|&index| stays[index] = false);
    let mut stays = stays.into_iter();
    insts.retain(|_| stays.next() == Some(true));
}

/// Ends a block after its first `len` instructions.
pub fn cut_block(block: &mut Block, len: usize, next: Option<BlockId>) {
    block.insts.truncate(len);
    block.next = next;
    block.cases = Cases::None;
}

/// Ends a block with `jump`. A jump to a block is spelled as `next`, where the instruction set allows that.
pub fn end_with_jump(program: &mut Program, block: BlockId, jump: Inst) {
    let direct = jump.destination().filter(|&to| jump.op.flow == Flow::Jump && set_of(program, to) == jump.op.set);
    let block = &mut program.blocks[block];
    block.next = direct;
    block.insts.extend(direct.is_none().then_some(jump));
}

/// Asks before each rewrite whether it may be made.
pub type Allow<'a> = &'a mut dyn FnMut() -> bool;

/// Lets `rewrite` change a copy of each block. All see the program as it was, so they can run in parallel.
pub fn rewrite_blocks(
    program: &mut Program,
    context: &mut Context,
    rewrite: impl Fn(&Program, BlockId, &mut Block, Allow) + Sync,
) {
    let order: Vec<_> = program.block_order().collect();
    let before = &*program;
    // Most blocks stay as they are, so their copies share one buffer.
    let attempt = |buffer: &mut Vec<Inst>, id: BlockId, allow: Allow| {
        let old = &before.blocks[id];
        buffer.clone_from(&old.insts);
        let (mut block, mut count) = (Block { insts: std::mem::take(buffer), cases: old.cases.clone(), ..*old }, 0);
        rewrite(before, id, &mut block, &mut || {
            let allowed = allow();
            count += u64::from(allowed);
            allowed
        });
        let changed = (count > 0).then(|| (id, block.clone(), count));
        *buffer = block.insts;
        changed
    };
    let changed: Vec<_> = if context.options.fuel.is_some() {
        order.iter().filter_map(|&id| attempt(&mut Vec::new(), id, &mut || context.allow())).collect()
    } else {
        let changed: Vec<_> = order
            .par_iter()
            .map_init(Vec::new, |buffer, &id| attempt(buffer, id, &mut || true))
            .flatten_iter()
            .collect();
        let _always = context.allow_together(changed.iter().map(|(_, _, count)| count).sum());
        changed
    };
    for (id, block, _) in changed {
        program.blocks[id] = block;
    }
}
