//! What a function is known by from one link to the next.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sha1::{Digest, Sha1};
use sotrim_cfg::{BlockId, Function, Inst, Marks, Program};
use sotrim_isa::Flow;

/// Two functions with one key have the same graph, so their blocks correspond by position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionKey {
    pub name: Vec<u8>,
    pub content: [u8; 8],
    pub blocks: usize,
}

/// For each function of the program's order.
pub fn keys(program: &Program) -> Vec<FunctionKey> {
    let key = |function: &Function| FunctionKey {
        name: without_numbers(&function.name),
        content: content(program, function),
        blocks: counted_blocks(program, function).len(),
    };
    program
        .function_order
        .par_iter()
        .map(|&id| key(&program.functions[id]))
        .collect()
}

/// Compilers number their copies and renamed statics (`f.12`, `f.part.0`) by what else the program
/// holds.
fn without_numbers(name: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = name
        .split(|&byte| byte == b'.')
        .filter(|part| !part.iter().all(u8::is_ascii_digit))
        .collect();
    parts.join(&b'.')
}

/// The blocks that have a count: all that can run.
pub fn counted_blocks<'a>(program: &Program, function: &'a Function) -> &'a [BlockId] {
    match function.blocks.split_last() {
        Some((&last, others)) if program.blocks[last].is_dispatcher() => others,
        _ => &function.blocks,
    }
}

/// Covers the instructions and the edges between the function's own blocks. What an operand names
/// is left out, and so is what has no bearing on the counts: a compiler's no-ops, and the way on
/// from a trap.
fn content(program: &Program, function: &Function) -> [u8; 8] {
    let positions: FxHashMap<BlockId, u32> = function.blocks.iter().copied().zip(1..).collect();
    let edge = |to: Option<BlockId>| {
        to.and_then(|to| positions.get(&to))
            .map_or([0; 4], |at| at.to_le_bytes())
    };
    let counts = |inst: &&Inst| {
        inst.marks.contains(Marks::HANDWRITTEN) || !inst.op.isa().is_padding(&inst.op)
    };
    let mut hash = Sha1::new();
    for &id in counted_blocks(program, function) {
        let block = &program.blocks[id];
        let cases = match program.cases(id) {
            &[only] if program.blocks[only].is_dispatcher() => program.cases(only),
            cases => cases,
        };
        let ends_in_trap = block
            .terminator()
            .is_some_and(|last| last.op.flow == Flow::Trap);
        let next = if ends_in_trap { None } else { block.next };
        let insts = block.insts.iter().filter(counts);
        for len in [insts.clone().count(), cases.len()] {
            hash.update((len as u32).to_le_bytes());
        }
        for inst in insts {
            hash.update(&*inst.op.code);
        }
        let edges = [next, block.taken()]
            .into_iter()
            .chain(cases.iter().copied().map(Some));
        for to in edges {
            hash.update(edge(to));
        }
    }
    let digest = hash.finalize();
    std::array::from_fn(|index| digest[index])
}
