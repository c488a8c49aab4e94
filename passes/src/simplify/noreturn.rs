//! `calls`: infers which functions never return, and drops the edge that follows a call of one.
//!
//! The lifter has to assume that a call returns wherever code follows it. That false edge costs a
//! jump once the blocks are parted, and keeps registers live.
//!
//! ```text
//!       call fail                   call fail
//!       jmp  next       =>
//! fail: call __assert_fail    fail: call __assert_fail
//! ```
//!
//! It is sound because no path from the callee leads to a return. Only the edge at the end of a
//! block goes, where the input had a label. Code that follows the call in its own block was put
//! there by someone who expected it to run, or is a trap in case it does, so it stays (rule 1).

use sotrim_cfg::{Block, Program, Summaries};
use sotrim_isa::Flow;

use crate::Context;
use crate::edit::is_ordinary;

pub fn run(program: &mut Program, context: &mut Context) {
    let summaries = context.analyses.summaries(program);
    for block in context.find_blocks(program, |block| {
        has_false_edge(&program.blocks[block], &summaries)
    }) {
        if context.allow() {
            program.blocks[block].next = None;
        }
    }
}

fn has_false_edge(block: &Block, summaries: &Summaries) -> bool {
    let ends_in_trap = block
        .terminator()
        .is_some_and(|last| last.op.flow == Flow::Trap);
    let Some(index) = block.insts.len().checked_sub(1 + usize::from(ends_in_trap)) else {
        return false;
    };
    let call = &block.insts[index];
    let never_returns = call.op.flow.is_call() && !summaries.callee(call).returns;
    never_returns && block.next.is_some() && is_ordinary(&block.insts, index)
}
