//! Drops the way on from a call that never returns. The lifter has to assume one wherever code follows a call.
//!
//! Only the edge at the end of a block goes, where the input had a label. Code that follows the call in its own block
//! was put there by someone who expected it to run, or is a trap in case it does. Rule 1.

use sotrim_cfg::{CallGraph, Program, Summaries};
use sotrim_isa::Flow;

use crate::Context;
use crate::edit::{is_ordinary, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let summaries = Summaries::new(program, &CallGraph::new(program));
    rewrite_blocks(program, context, |program, _, block, allow| {
        let ends_in_trap = block.terminator().is_some_and(|last| last.op.flow == Flow::Trap);
        let Some(index) = block.insts.len().checked_sub(1 + usize::from(ends_in_trap)) else { return };
        let call = &block.insts[index];
        let is_final = call.op.flow.is_call() && !summaries.callee(program, call).returns;
        if is_final && block.next.is_some() && is_ordinary(&block.insts, index) && allow() {
            block.next = None;
        }
    });
}
