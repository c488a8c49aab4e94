//! Turns the edges between blocks into jumps, where the order of the blocks does not make them
//! needless.

use rayon::prelude::*;
use sotrim_cfg::{Block, BlockId, FunctionId, IdVec, Inst, Marks, Program, Reached, Ref, Unwind};
use sotrim_isa::Flow;

use super::{BlockEnding, Item, LayoutUnit, LoweredBlock, UnitBody, inline_tables};
use crate::sections::SectionRole;

/// The units of all functions, in order.
pub fn functions(program: &Program) -> Vec<LayoutUnit<'_>> {
    let endings = endings(program);
    let order = program.function_order.par_iter().with_min_len(256);
    order
        .filter(|&&id| !program.functions[id].blocks.is_empty())
        .map(|&id| lower(program, id, &endings))
        .collect()
}

/// Decides what each block needs at its end. It works backwards, because a block falls through any
/// empty ones that follow it.
fn endings(program: &Program) -> IdVec<BlockId, BlockEnding> {
    let mut endings = program.blocks.side_table(BlockEnding::Plain);
    // Blocks with the same number start at the same address. `here` is the number for the end of
    // the current block.
    let mut numbers = program.blocks.side_table(0u32);
    let mut here = 1;
    let mut following_set = None;
    let entries = program.entries();
    // The number of the last address that the program can see.
    let mut seen = 0;
    for function in program
        .function_order
        .iter()
        .rev()
        .map(|&id| &program.functions[id])
    {
        if following_set.replace(function.set) != Some(function.set) {
            here += 1;
        }
        let mut empty = true;
        for (index, &id) in function.blocks.iter().enumerate().rev() {
            let block = &program.blocks[id];
            let follows = |block: BlockId| numbers[block] == here;
            // Two labels that the program can compare stay apart, and so do two functions.
            let is_seen = entries[id].reached.intersects(Reached::UNSEEN);
            let needs_bytes = block.insts.is_empty()
                && ((empty && index == 0) || (is_seen && seen == here) || block.align > 1);
            endings[id] = match block.next {
                None if needs_bytes => BlockEnding::Trap,
                None => BlockEnding::Plain,
                Some(next) if follows(next) && !needs_bytes => BlockEnding::Plain,
                Some(_) if inverse(block).is_some_and(|(taken, _)| follows(taken)) => {
                    BlockEnding::Inverted
                }
                Some(_) => BlockEnding::Jump,
            };
            if !block.insts.is_empty() || endings[id] != BlockEnding::Plain {
                here += 1;
                empty = false;
            }
            numbers[id] = here;
            if is_seen {
                seen = here;
            }
            if block.align > 1 {
                here += 1;
            }
        }
        let has_aligned_label = function
            .blocks
            .iter()
            .any(|&id| program.blocks[id].align > 1);
        if has_aligned_label || function.align > function.set.isa().alignment().into() {
            here += 1;
        }
    }
    endings
}

/// The block that the final branch takes, and the branch to `next` that could replace it.
fn inverse(block: &Block) -> Option<(BlockId, Inst)> {
    let (branch, before) = block
        .insts
        .split_last()
        .filter(|(branch, _)| branch.op.flow == Flow::Branch)?;
    let taken = branch
        .destination()
        .filter(|&taken| branch.operand() == Some(Ref::branch(taken)))?;
    if before
        .last()
        .is_some_and(|inst| inst.marks.contains(Marks::GLUED))
    {
        return None;
    }
    let op = branch.op.isa().invert(&branch.op)?;
    Some((
        taken,
        Inst { op, ..*branch }.with_operand(Some(Ref::branch(block.next?))),
    ))
}

fn lower<'a>(
    program: &'a Program,
    id: FunctionId,
    endings: &IdVec<BlockId, BlockEnding>,
) -> LayoutUnit<'a> {
    let function = &program.functions[id];
    let isa = function.set.isa();
    let mut unit = LayoutUnit::new(
        UnitBody::Function(id),
        SectionRole::Text,
        function.set,
        function.align.max(isa.alignment().into()),
    );
    // Room that a vector has to spare would add up over a large program.
    let adds_item = |id: BlockId| matches!(endings[id], BlockEnding::Jump | BlockEnding::Trap);
    let count = |&id: &BlockId| program.blocks[id].insts.len() + usize::from(adds_item(id));
    unit.items
        .reserve_exact(function.blocks.iter().map(count).sum());
    unit.blocks.reserve_exact(function.blocks.len());
    for &id in &function.blocks {
        let (block, ending) = (&program.blocks[id], endings[id]);
        // A barrier stays right after what it guards.
        let follows_gap = !unit.open_ended
            && unit
                .items
                .last()
                .is_some_and(|last| !last.inst().marks.contains(Marks::FENCED));
        unit.blocks.push(LoweredBlock {
            id,
            first_item: unit.items.len() as u32,
            offset: 0,
            ending,
            follows_gap,
        });
        let first = unit.items.len();
        unit.items.extend(block.insts.iter().map(Item::of));
        let added = match ending {
            BlockEnding::Plain => None,
            BlockEnding::Inverted => {
                unit.items.pop();
                inverse(block).map(|(_, branch)| branch)
            }
            BlockEnding::Jump => block.next.map(|next| {
                Inst::new(isa.jump(), program.unwind_at(next)).with_operand(Some(Ref::branch(next)))
            }),
            BlockEnding::Trap => Some(Inst::new(isa.trap(), Unwind::DontCare)),
        };
        unit.items.extend(added.map(Item::made));
        if block.align > 1 {
            unit.items[first].constraints_mut().align = block.align;
            unit.align = unit.align.max(block.align.into());
        }
        unit.items
            .extend(inline_tables::items(program, block, function.set));
        // Control that runs into an empty block with no way on runs into whatever follows.
        let is_transparent = unit.items.len() == first && block.next.is_none();
        if !block.is_dispatcher() && !is_transparent {
            unit.open_ended = block.next.is_some() && ending != BlockEnding::Jump;
        }
    }
    unit.own_items = unit.items.len();
    unit
}
