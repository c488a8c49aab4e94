//! `branches`: jump threading and other tidying of the control-flow graph.
//!
//! Compilers leave little of this, but every pass that shares or removes code makes more.
//!
//! ```text
//!    je   a                 je  b
//!    jmp  c          =>     ret
//! a: jmp  b
//! c: ret
//! ```
//!
//! It is sound because the same instructions run in the same order, apart from jumps and branches.
//! A branch that is glued or kept stays (rules 2 and 5), a block whose address is seen is never
//! merged away (rule 4), and a copied return keeps its barrier (rule 6).

use sotrim_cfg::{Block, BlockId, Entries, Program, Reached};
use sotrim_isa::Flow;

use crate::Context;
use crate::cost::Cost;
use crate::edit::{cut_block, is_kept, is_movable, redirect_edges};

/// The most empty blocks that one step threads a jump through. They may form a loop.
const LONGEST_CHAIN: usize = 16;
/// The most instructions that may be no larger than a jump.
const LONGEST_EXIT: usize = 4;

pub fn run(program: &mut Program, context: &mut Context) {
    thread_jumps(program, context);
    drop_idle_branches(program, context);
    join_blocks(program, context);
    copy_tiny_exits(program, context);
}

/// Sends the edges into an empty block, which is no more than a jump, on to where that leads.
fn thread_jumps(program: &mut Program, context: &mut Context) {
    let empty = context.find_blocks(program, |block| past_empty_blocks(program, block).is_some());
    if empty.is_empty() {
        return;
    }
    let (entries, layout) = (
        context.analyses.entries(program),
        context.layout_estimate(program),
    );
    let (mut instead, mut is_any) = (program.blocks.side_table(None), false);
    for id in empty {
        let Some(target) = past_empty_blocks(program, id) else {
            continue;
        };
        let reached = entries[id].reached;
        let has_edges =
            !entries.predecessors(id).is_empty() || !(reached - Reached::UNSEEN).is_empty();
        // A block whose address is taken stays, and stays among the cases of its jump.
        let stays = reached.intersects(Reached::UNSEEN);
        if !has_edges || (stays && reached.intersects(Reached::CASE | Reached::ANCHOR)) {
            continue;
        }
        // Branches that share one far jump may be cheaper than each going all the way.
        let jump_saved = if stays {
            0
        } else {
            layout.exit_jump(program, id)
        };
        let grows = layout.growth_on_redirect(program, &entries, id, target) > jump_saved;
        if (!grows || context.options.stress) && context.allow() {
            instead[id] = Some(target);
            if reached.contains(Reached::CALLED) {
                program.lineage.hints.note_folded(id, target);
            }
            is_any = true;
        }
    }
    if is_any {
        redirect_edges(program, context, &instead);
    }
}

/// The first block with instructions that an empty block leads to.
fn past_empty_blocks(program: &Program, start: BlockId) -> Option<BlockId> {
    if !program.blocks[start].insts.is_empty() {
        return None;
    }
    let chain = std::iter::successors(program.blocks[start].next, |&block| {
        program.blocks[block].next
    });
    chain
        .take(LONGEST_CHAIN)
        .find(|&block| !program.blocks[block].insts.is_empty())
}

/// Removes the branches that lead to the same block whether or not they are taken.
fn drop_idle_branches(program: &mut Program, context: &mut Context) {
    let entries = context.analyses.entries(program);
    let is_idle = |id: BlockId| {
        let block = &program.blocks[id];
        // This test spares most blocks a look at their instructions.
        if block
            .next
            .is_none_or(|next| entries.predecessors(next).len() < 2)
            || block.taken() != block.next
        {
            return false;
        }
        let last = block.insts.len() - 1;
        let op = block.insts[last].op;
        op.flow == Flow::Branch && op.effects.writes.is_empty() && is_movable(&block.insts, last)
    };
    for id in context.find_blocks(program, is_idle) {
        if context.allow()
            && let Some(branch) = program.blocks[id].insts.pop()
        {
            program.lineage.note_dropped(branch.trace());
        }
    }
}

/// Appends to each block the one that only it leads to.
fn join_blocks(program: &mut Program, context: &mut Context) {
    let entries = context.analyses.entries(program);
    let joining = context.find_blocks(program, |block| {
        joinable_successor(program, &entries, block).is_some()
    });
    if joining.is_empty() {
        return;
    }
    // Each chain is joined from its head, so that no instruction is moved twice.
    let mut is_head = program.blocks.side_table(true);
    for next in joining
        .iter()
        .filter_map(|&block| program.blocks[block].next)
    {
        is_head[next] = false;
    }
    let (mut is_gone, mut functions) = (program.blocks.side_table(false), Vec::new());
    for id in joining.into_iter().filter(|&block| is_head[block]) {
        while let Some(next) = joinable_successor(program, &entries, id)
            && context.allow()
        {
            let successor = &mut program.blocks[next];
            let emptied = Block::new(successor.function, Vec::new(), None);
            let successor = std::mem::replace(successor, emptied);
            let block = &mut program.blocks[id];
            block.insts.extend(successor.insts);
            (block.next, block.cases) = (successor.next, successor.cases);
            is_gone[next] = true;
            functions.push(block.function);
        }
    }
    functions.dedup();
    for function in functions {
        program.functions[function]
            .blocks
            .retain(|&block| !is_gone[block]);
    }
    for symbol in program.symbols.ids() {
        let block = program.symbols[symbol]
            .definition
            .and_then(|definition| definition.block());
        if block.is_some_and(|block| is_gone[block]) {
            program.symbols[symbol].definition = None;
        }
    }
}

fn joinable_successor(program: &Program, entries: &Entries, id: BlockId) -> Option<BlockId> {
    let block = &program.blocks[id];
    let next = block.next?;
    let is_joinable = next != id
        && entries.only_predecessor(next).is_some()
        && block.terminator().is_none()
        && program.blocks[next].function == block.function
        && program.functions[block.function].blocks[0] != next
        && !is_kept(&program.blocks[next]);
    is_joinable.then_some(next)
}

/// A jump to a return, or to anything else that leaves and is no larger than the jump, becomes a
/// copy of it.
fn copy_tiny_exits(program: &mut Program, context: &mut Context) {
    let mut layout = None;
    for &id in context.analyses.block_order(program).iter() {
        let block = &program.blocks[id];
        let Some(next) = block.next else { continue };
        if !is_tiny_exit(program, next) || block.terminator().is_some() || is_kept(block) {
            continue;
        }
        let jump = layout
            .get_or_insert_with(|| context.layout_estimate(program))
            .exit_jump(program, id);
        if Cost::new(program, context.options).block(next) <= jump && context.allow() {
            let insts = program.blocks[next].insts.clone();
            let block = &mut program.blocks[id];
            cut_block(block, block.insts.len(), None);
            block.insts.extend(insts);
        }
    }
}

fn is_tiny_exit(program: &Program, id: BlockId) -> bool {
    let block = &program.blocks[id];
    block.next.is_none()
        && block.insts.len() <= LONGEST_EXIT
        && block.terminator().is_some()
        && program.successors(id).next().is_none()
        && (0..block.insts.len()).all(|index| is_movable(&block.insts, index))
}
