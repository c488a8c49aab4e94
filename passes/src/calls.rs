//! Uses what is known of callees: code after a call that never returns goes, and so does the landing pad of a call
//! that never throws.

use sotrim_cfg::{CallGraph, Handler, Program, Summaries};

use crate::Context;
use crate::edit::{cut_block, is_ordinary, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let summaries = Summaries::new(program, &CallGraph::new(program));
    let only_calls_throw = !may_throw_from_signals(program);
    rewrite_blocks(program, context, |program, _, block, allow| {
        for index in 0..block.insts.len() {
            if !block.insts[index].op.flow.is_call() || !is_ordinary(&block.insts, index) {
                continue;
            }
            let call = &mut block.insts[index];
            let callee = summaries.callee(program, call);
            if only_calls_throw && !callee.throws && call.handler != Handler::Never && allow() {
                call.handler = Handler::Never;
            }
            if !callee.returns && (index + 1 < block.insts.len() || block.next.is_some()) && allow() {
                return cut_block(block, index + 1, None);
            }
        }
    });
}

/// Code built to throw from faulting instructions stays opaque, with its exception tables. Where there is such
/// code, any callee might fault and throw.
fn may_throw_from_signals(program: &Program) -> bool {
    let opaque = program.data_order.iter().filter_map(|&data| program.data[data].opaque.as_ref());
    opaque.flat_map(|opaque| &opaque.frames).any(|frame| frame.lsda.is_some())
}
