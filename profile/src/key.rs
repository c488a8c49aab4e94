//! What a function is known by from one link to the next.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sha1::{Digest, Sha1};
use sotrim_cfg::{BlockId, Function, Program};

/// Two functions with one key have the same graph, so their blocks correspond by position.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub name: Vec<u8>,
    pub content: [u8; 8],
    pub blocks: usize,
}

/// For each function of the program's order.
pub fn keys(program: &Program) -> Vec<Key> {
    let key = |function: &Function| Key {
        name: without_numbers(&function.name),
        content: content(program, function),
        blocks: function.blocks.len(),
    };
    program.function_order.par_iter().map(|&id| key(&program.functions[id])).collect()
}

/// Compilers number their copies and renamed statics (`f.12`, `f.part.0`) by what else the program holds.
fn without_numbers(name: &[u8]) -> Vec<u8> {
    let parts: Vec<_> = name.split(|&byte| byte == b'.').filter(|part| !part.iter().all(u8::is_ascii_digit)).collect();
    parts.join(&b'.')
}

/// Covers the instructions and the edges between the function's own blocks. What an operand names is left out.
fn content(program: &Program, function: &Function) -> [u8; 8] {
    let positions: FxHashMap<BlockId, u32> = function.blocks.iter().copied().zip(1..).collect();
    let edge = |to: Option<BlockId>| to.and_then(|to| positions.get(&to)).map_or([0; 4], |at| at.to_le_bytes());
    let mut bytes = Vec::new();
    for &id in &function.blocks {
        let (block, cases) = (&program.blocks[id], program.cases(id));
        bytes.extend([block.insts.len(), cases.len()].into_iter().flat_map(|len| (len as u32).to_le_bytes()));
        block.insts.iter().for_each(|inst| bytes.extend_from_slice(&inst.op.code));
        bytes.extend([block.next, block.taken()].into_iter().flat_map(edge));
        bytes.extend(cases.iter().flat_map(|&case| edge(Some(case))));
    }
    let digest = Sha1::digest(&bytes);
    std::array::from_fn(|index| digest[index])
}
