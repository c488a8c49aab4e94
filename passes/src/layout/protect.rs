//! `protect`: adds what the output needs for its protections and its readers, once the order of the
//! code is final.
//!
//! Any pass may bring two instructions together, move a landing pad or add a return. So that none
//! of them has to care, three promises are kept here, for all code at once (rules 2, 6 and 7):
//!
//! - A return or an indirect jump has a barrier against speculation after it, if the input's had.
//! - No two instructions that meet an erratum are neighbours, unless they were in the input.
//! - A landing pad lies where its personality routine can reach it.
//!
//! ```text
//! ldr  x1, [x2]                   ldr  x1, [x2]
//! madd x0, x3, x4, x0     =>      nop
//!                                 madd x0, x3, x4, x0
//! ```
//!
//! It is sound because it adds only no-ops, jumps, and barriers that control never reaches.

use rustc_hash::FxHashMap;
use sotrim_cfg::intent::HardeningPolicy;
use sotrim_cfg::{Block, BlockId, FunctionId, Handler, Inst, Marks, Origin, Program, Ref, Target};
use sotrim_isa::Flow;

use crate::edit::{add_block, functions_with_handlers};

/// Returns the number of additions.
pub fn run(program: &mut Program, policy: &HardeningPolicy) -> u64 {
    let (mut added, has_handlers) = (0, functions_with_handlers(program));
    for function in program.function_order.clone() {
        if has_handlers[function] {
            added += put_pads_after_calls(program, function);
        }
        if policy.fences {
            added += fence(program, function);
        }
    }
    added + separate_neighbours(program)
}

/// Follows with a barrier each return and jump that had one, and each that a pass made.
fn fence(program: &mut Program, function: FunctionId) -> u64 {
    let is_made = program.functions[function].input.is_none();
    let (mut order, mut added) = (Vec::new(), 0);
    for id in std::mem::take(&mut program.functions[function].blocks) {
        order.push(id);
        let Some(last) = program.blocks[id].insts.last_mut() else {
            continue;
        };
        if is_made && matches!(last.op.flow, Flow::Return | Flow::JumpIndirect) {
            last.marks |= Marks::FENCED;
        }
        if last.marks.contains(Marks::FENCED) {
            let barrier = last
                .op
                .set
                .hardening()
                .barrier()
                .into_iter()
                .map(|op| Inst::new(op, last.unwind))
                .collect();
            order.push(program.blocks.push(Block::new(function, barrier, None)));
            added += 1;
        }
    }
    program.functions[function].blocks = order;
    added
}

/// Puts a no-op between instructions that meet an erratum. Those that were neighbours in the input
/// stay so: their compiler was not asked to mind.
fn separate_neighbours(program: &mut Program) -> u64 {
    let mut places = Vec::new();
    // The last instruction, if control may run from it into the next without a jump.
    let mut previous: Option<(BlockId, usize)> = None;
    for id in program.block_order() {
        let block = &program.blocks[id];
        for (index, second) in block.insts.iter().enumerate() {
            let Some((before, at)) = previous.replace((id, index)) else {
                continue;
            };
            let first = &program.blocks[before].insts[at];
            if let Some(op) = second.op.set.hardening().separator(&first.op, &second.op)
                && !were_neighbours(first, second)
            {
                let unwind = match program.blocks[before].next {
                    Some(next) if before != id => program.unwind_at(next),
                    _ => second.unwind,
                };
                places.push((before, at + 1, Inst::new(op, unwind)));
            }
        }
        if block.next.is_none() && !block.insts.is_empty() {
            previous = None;
        }
    }
    for &(block, index, separator) in places.iter().rev() {
        program.blocks[block].insts.insert(index, separator);
    }
    places.len() as u64
}

fn were_neighbours(first: &Inst, second: &Inst) -> bool {
    first.origin != Origin::NONE
        && first.origin.0.wrapping_add(first.op.code.len() as u32) == second.origin.0
}

/// compiler-rt's personality routine for C cannot reach a landing pad that lies before its frame
/// description. One that follows the call in the same function never does, so any other is reached
/// through a jump there.
fn put_pads_after_calls(program: &mut Program, function: FunctionId) -> u64 {
    let order = program.functions[function].blocks.clone();
    let places: FxHashMap<BlockId, usize> = order.iter().copied().zip(0..).collect();
    let mut jumps: FxHashMap<BlockId, BlockId> = FxHashMap::default();
    for (place, &id) in order.iter().enumerate() {
        for index in 0..program.blocks[id].insts.len() {
            let Handler::Land {
                pad,
                actions,
                args_size,
            } = program.blocks[id].insts[index].handler()
            else {
                continue;
            };
            let follows = places.get(&pad).is_some_and(|&pad_place| pad_place > place);
            if follows || reaches_backwards(program, program.actions[actions].personality) {
                continue;
            }
            let jump = *jumps.entry(pad).or_insert_with(|| {
                let marker = program
                    .first_inst(pad)
                    .filter(|first| first.op.is_landing_marker())
                    .copied();
                add_block(program, function, marker.into_iter().collect(), Some(pad))
            });
            program.blocks[id].insts[index].set_handler(Handler::Land {
                pad: jump,
                actions,
                args_size,
            });
        }
    }
    jumps.len() as u64
}

/// The routines of C++ and Rust read a whole word of distance, so it can wrap around.
fn reaches_backwards(program: &Program, personality: Ref) -> bool {
    let is_trusted = |name: &[u8]| matches!(name, b"__gxx_personality_v0" | b"rust_eh_personality");
    match personality.target {
        Target::Symbol(symbol) => is_trusted(&program.symbols[symbol].name),
        Target::Block(block) => is_trusted(&program.functions[program.blocks[block].function].name),
        Target::Data(data) => is_trusted(&program.data[data].name),
        _ => false,
    }
}
