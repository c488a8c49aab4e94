//! Tidies the control-flow graph: jumps to jumps, branches that decide nothing, blocks that belong together.
//!
//! None of it changes which instructions run or their order, apart from jumps and branches.
//!
//! Rules 2 and 5: a branch that is glued or kept stays. Rule 4: a block whose address is seen is never merged away.
//! Rule 6: a copied return keeps its barrier.

use sotrim_cfg::{BlockId, Entries, Program, Reached};
use sotrim_isa::Flow;

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{cut_block, is_kept, is_loose, set_of};
use crate::layout::placement::{Placement, branch_size};

pub fn run(program: &mut Program, context: &mut Context) {
    skip_empty_blocks(program, context);
    drop_idle_branches(program, context);
    join_blocks(program, context);
    copy_tiny_exits(program, context);
}

fn skip_empty_blocks(program: &mut Program, context: &mut Context) {
    let empty: Vec<_> = program.block_order().filter_map(|id| Some((id, past_empty_blocks(program, id)?))).collect();
    if empty.is_empty() {
        return;
    }
    let (entries, placement) = rayon::join(|| program.entries(), || Placement::new(program));
    let (mut instead, before) = (program.blocks.side_table(None), context.rewrites());
    for (id, target) in empty {
        // Branches that share one far jump may be cheaper than each going all the way.
        let saving = placement.exit_jump(program, id) - branch_growth(program, &entries, &placement, id, target);
        let named = entries[id].reached.intersects(Reached::UNSEEN);
        let has_edges = !entries[id].predecessors.is_empty() || !(entries[id].reached - Reached::UNSEEN).is_empty();
        let grows = if named { saving < placement.exit_jump(program, id) } else { saving < 0 };
        // A label whose address is taken stays among the cases of its jump.
        let settled = named && entries[id].reached.intersects(Reached::CASE | Reached::ANCHOR);
        if has_edges && !settled && (!grows || context.options.stress) && context.allow() {
            instead[id] = Some(target);
        }
    }
    if context.rewrites() > before {
        program.redirect_edges(|block| instead[block].unwrap_or(block));
    }
}

fn past_empty_blocks(program: &Program, start: BlockId) -> Option<BlockId> {
    const LONGEST_CHAIN: usize = 16;
    let onward = |&block: &BlockId| program.blocks[block].next.filter(|_| program.blocks[block].insts.is_empty());
    let mut chain = std::iter::successors(onward(&start), onward).take(LONGEST_CHAIN);
    chain.find(|&block| !program.blocks[block].insts.is_empty())
}

/// How much the edges into `block` grow if they go to `target`.
pub fn branch_growth(program: &Program, entries: &Entries, at: &Placement, block: BlockId, target: BlockId) -> Bytes {
    let growth = |&from: &BlockId| {
        let source = &program.blocks[from];
        let size = |op, to| branch_size(op, at.start(to) - at.end(from));
        let jump = set_of(program, from).isa().jump();
        match source.terminator().filter(|_| source.taken() == Some(block)) {
            _ if at.follower(from) == Some(block) => match source.terminator() {
                // The branch can be turned round if its other side comes next.
                Some(branch) if source.taken().is_some() && source.taken() == at.follower(block) => {
                    size(&branch.op, target) - size(&branch.op, block)
                }
                _ if at.follower(block) == Some(target) => 0,
                _ => size(&jump, target),
            },
            Some(branch) => size(&branch.op, target) - size(&branch.op, block),
            None => size(&jump, target) - size(&jump, block),
        }
    };
    entries[block].predecessors.iter().map(growth).sum()
}

fn drop_idle_branches(program: &mut Program, context: &mut Context) {
    for id in program.block_order().collect::<Vec<_>>() {
        let block = &mut program.blocks[id];
        let Some(branch) = block.terminator() else { continue };
        let last = block.insts.len() - 1;
        let only_branches = branch.op.flow == Flow::Branch && branch.op.effects.writes.is_empty();
        if only_branches && block.taken() == block.next && is_loose(&block.insts, last) && context.allow() {
            block.insts.pop();
        }
    }
}

fn join_blocks(program: &mut Program, context: &mut Context) {
    let entries = program.entries();
    let mut joined = program.blocks.side_table(false);
    let follower = |program: &Program, id: BlockId| {
        let block = &program.blocks[id];
        let next = block.next.filter(|&next| next != id && block.terminator().is_none())?;
        let is_joinable = entries[next].only_predecessor().is_some()
            && program.blocks[next].function == block.function
            && program.functions[block.function].blocks[0] != next
            && !is_kept(&program.blocks[next]);
        is_joinable.then_some(next)
    };
    // Each chain is joined from its head, so that no instruction is moved twice.
    let mut is_head = program.blocks.side_table(true);
    program.block_order().filter_map(|id| follower(program, id)).for_each(|next| is_head[next] = false);
    for id in program.block_order().filter(|&id| is_head[id]).collect::<Vec<_>>() {
        while let Some(next) = follower(program, id)
            && context.allow()
        {
            let follower = program.blocks[next].clone();
            let block = &mut program.blocks[id];
            block.insts.extend(follower.insts);
            (block.next, block.cases) = (follower.next, follower.cases);
            joined[next] = true;
        }
    }
    for &function in &program.function_order {
        program.functions[function].blocks.retain(|&block| !joined[block]);
    }
    for symbol in program.symbols.values_mut() {
        symbol.definition.take_if(|definition| definition.block().is_some_and(|block| joined[block]));
    }
}

/// A jump to a return, or to anything else that leaves and is no larger than the jump, becomes a copy of it.
fn copy_tiny_exits(program: &mut Program, context: &mut Context) {
    let placement = Placement::new(program);
    for id in program.block_order().collect::<Vec<_>>() {
        let block = &program.blocks[id];
        let Some(next) = block.next.filter(|_| block.terminator().is_none() && !is_kept(block)) else { continue };
        let exit = &program.blocks[next];
        let leaves = exit.terminator().is_some() && program.successors(next).next().is_none();
        let copyable = leaves && exit.insts.len() <= 4 && (0..exit.insts.len()).all(|at| is_loose(&exit.insts, at));
        if copyable
            && Cost::new(program, context.options).block(next) <= placement.exit_jump(program, id)
            && context.allow()
        {
            let insts = exit.insts.clone();
            let block = &mut program.blocks[id];
            cut_block(block, block.insts.len(), None);
            block.insts.extend(insts);
        }
    }
}
