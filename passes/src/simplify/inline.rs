//! Inlines a frameless function that is called once, or is no larger than its call.
//!
//! Such a function touches neither the stack nor its return address, so its instructions do the same in the caller,
//! under the row of the call. Where it ended by jumping to another function, the caller now calls that one.
//!
//! Rule 1: a function with anything deliberate in it stays, and so does a debugger's hook. Rule 7: code does not move
//! under an exception table that would not list it.

use rustc_hash::FxHashMap;
use sotrim_cfg::{Block, BlockId, Descent, FunctionId, Handler, IdVec, Inst, Marks, Program, Reached, Ref, Unwind};
use sotrim_isa::Flow;

use crate::Context;
use crate::closed::{is_closed, is_frameless, is_plain_return};
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, entry_row, is_ordinary};

/// Under `--stress`, the largest function that is copied into every caller.
const STRESS_GROWTH: Bytes = 24;

pub fn run(program: &mut Program, context: &mut Context) {
    let (entries, entry) = (program.entries(), entry_row(program));
    let mut worth_it = program.blocks.side_table(false);
    for &function in &program.function_order {
        let start = program.functions[function].blocks[0];
        if entries[start].calls == 0 || !is_closed(program, &entries, function) || !is_frameless(program, function) {
            continue;
        }
        let Some((old, new)) = sizes(program, function, entry) else { continue };
        let inside = |&from: &BlockId| program.blocks[from].function == function;
        let only_called = entries[start].reached == Reached::CALLED && entries[start].predecessors.iter().all(inside);
        let growth = new - Cost::op(&program.functions[function].set.isa().call());
        let saving = if only_called { old } else { 0 } - growth * Bytes::from(entries[start].calls);
        worth_it[start] = saving > 0 || growth <= if context.options.stress { STRESS_GROWTH } else { -1 };
    }
    // Callees make no calls, so none of them changes here.
    let mut insertions = Insertions::default();
    let has_handlers: IdVec<FunctionId, bool> = program.functions.ids().map(|id| program.has_handlers(id)).collect();
    for block in program.block_order().collect::<Vec<_>>() {
        for index in (0..program.blocks[block].insts.len()).rev() {
            let insts = &program.blocks[block].insts;
            let Some(callee) = insts[index].callee().filter(|&callee| worth_it[callee]) else { continue };
            let callee = program.blocks[callee].function;
            // A signal may throw from the callee, and an exception table lists only calls.
            let may_throw = has_handlers[program.blocks[block].function] && insts[index].handler() != Handler::Never;
            if !may_throw && is_ordinary(insts, index) && fits(program, &insts[index], callee) && context.allow() {
                inline(program, &mut insertions, block, index, callee);
            }
        }
    }
    insertions.finish(program);
}

/// The function's size as it is, and in line. `None` if it leaves in a way that has no form in line.
fn sizes(program: &Program, function: FunctionId, entry: Unwind) -> Option<(Bytes, Bytes)> {
    let (order, set) = (&program.functions[function].blocks, program.functions[function].set);
    let outside = |block: BlockId| program.blocks[block].function != function;
    let (mut old, mut new) = (0, 0);
    for (place, block) in order.iter().map(|&block| &program.blocks[block]).enumerate() {
        let size: Bytes = block.insts.iter().map(Cost::inst).sum();
        let onward = if place + 1 == order.len() { 0 } else { Cost::jump(set, true) };
        (old, new) = (old + size, new + size);
        if block.insts.iter().any(|inst| inst.unwind.merge(entry).is_none()) {
            return None;
        }
        match block.terminator().map(|last| (last, last.op.flow)) {
            Some((last, Flow::Return)) if is_plain_return(last) => new += onward - Cost::inst(last),
            Some((_, Flow::Jump)) => new += onward,
            Some((last, Flow::Branch)) if last.destination().is_some_and(|taken| !outside(taken)) => {}
            None | Some((_, Flow::Trap)) => {}
            Some(_) => return None,
        }
        if block.next.is_some_and(outside) {
            // The layout can often spare that jump by putting the function right before its target.
            (old, new) = (old + Cost::jump(set, true), new + Cost::op(&set.isa().call()) + onward);
        }
    }
    Some((old, new))
}

fn fits(program: &Program, call: &Inst, callee: FunctionId) -> bool {
    let needed = call.unwind.row().map(|row| program.rows[row].reads(program.convention())).unwrap_or_default();
    let mut insts = program.functions[callee].blocks.iter().flat_map(|&block| &program.blocks[block].insts);
    program.functions[callee].set == call.op.set
        && !call.marks.contains(Marks::PRIVATE_CONVENTION)
        && insts.all(|inst| is_plain_return(inst) || !inst.op.effects.writes.intersects(needed))
}

fn inline(program: &mut Program, insertions: &mut Insertions, block: BlockId, index: usize, callee: FunctionId) {
    let returns = index + 1 < program.blocks[block].insts.len() || program.blocks[block].next.is_some();
    let after = returns.then(|| insertions.split(program, block, index + 1));
    let call = program.blocks[block].insts.remove(index);
    let originals = program.functions[callee].blocks.clone();
    let mut copies = FxHashMap::default();
    originals.iter().fold(block, |before, &original| {
        let copy = insertions.insert(program, before, Block::new(callee, Vec::new(), None));
        copies.insert(original, copy);
        copy
    });
    program.blocks[block].next = Some(copies[&originals[0]]);
    for original in originals {
        let Block { mut insts, mut next, .. } = program.blocks[original].clone();
        for inst in &mut insts {
            inst.unwind = if inst.unwind == Unwind::DontCare { Unwind::DontCare } else { call.unwind };
            inst.set_handler(Handler::Propagate);
            inst.descent = program.lineage.record(Descent::Inlined { inst: inst.trace(), call: call.trace() });
            if let Some(&taken) =
                inst.destination().filter(|_| inst.op.flow == Flow::Branch).and_then(|to| copies.get(&to))
            {
                inst.set_operand(Some(Ref::branch(taken)));
            }
        }
        let exit = insts.pop_if(|last| matches!(last.op.flow, Flow::Return | Flow::Jump));
        let tail_callee = next.filter(|next| !copies.contains_key(next)).map(Ref::branch);
        if exit.is_none() && tail_callee.is_none() {
            next = next.map(|next| copies[&next]);
        } else {
            let tail_call = tail_callee.or(exit.and_then(|jump| jump.operand())).map(|to| call.with_operand(Some(to)));
            let trap =
                after.is_none().then(|| Inst::new(call.op.isa().trap(), call.unwind)).filter(|_| tail_call.is_none());
            let leaving = Block::new(callee, tail_call.into_iter().chain(trap).collect(), after);
            next = Some(insertions.insert(program, copies[&original], leaving));
        }
        let copy = &mut program.blocks[copies[&original]];
        (copy.insts, copy.next) = (insts, next);
    }
}
