//! What a block's own instructions say of its heat. Code that names text, loads constants and calls
//! one thing after another mostly reports errors and sets things up.
//!
//! The factors are a Poisson regression on real profiles. `docs/profiles.md` has the method.

use sotrim_isa::{Flow, Step};

use super::flow::FunctionGraph;
use crate::{BlockId, Inst, Placement, Program, Target};

/// For a function, by its direct calls in each hundred instructions. Each holds up to its bound.
const BY_CALL_DENSITY: [(usize, f32); 4] = [(2, 1.0), (5, 0.74), (8, 0.6), (12, 0.44)];
const DENSEST_CALLS: f32 = 0.36;
/// Above this factor, at most one instruction in twenty is a call.
pub const FEW_CALLS: f32 = 0.7;
/// For a block with no direct call, one, and more.
const BY_CALLS: [f32; 3] = [1.0, 0.79, 0.48];
/// For a block that loads a constant, and for one in which a quarter of the instructions do.
const SOME_CONSTANTS: f32 = 0.81;
const MANY_CONSTANTS: f32 = 0.32;
/// For a block that names text, or that no path reaches without.
const AFTER_TEXT: f32 = 0.29;

/// What the heat of all of a function is multiplied by.
pub fn by_call_density(program: &Program, blocks: &[BlockId]) -> f32 {
    let insts = || blocks.iter().flat_map(|&it| &program.blocks[it].insts);
    let (calls, len) = (
        insts().filter(|it| is_direct_call(it)).count(),
        insts().count(),
    );
    let density = BY_CALL_DENSITY
        .iter()
        .find(|(bound, _)| 100 * calls <= bound * len);
    density.map_or(DENSEST_CALLS, |&(_, factor)| factor)
}

/// What the heat of each block of a function is to be multiplied by.
pub fn factors(program: &Program, graph: &FunctionGraph) -> Vec<f32> {
    let insts = |block: BlockId| &program.blocks[block].insts;
    let count = |block, test: fn(&Inst) -> bool| insts(block).iter().filter(|it| test(it)).count();
    let of_function = by_call_density(program, graph.blocks);

    let mut is_after_text = vec![true; graph.blocks.len()];
    is_after_text[0] = false;
    for &place in &graph.forward {
        is_after_text[place] |= insts(graph.blocks[place])
            .iter()
            .any(|it| names_text(program, it));
        for next in graph.onward(place) {
            is_after_text[next] &= is_after_text[place];
        }
    }
    let factor = |(place, &block): (usize, &BlockId)| {
        let by_constants = match count(block, loads_constant) {
            0 => 1.0,
            constants if 4 * constants < insts(block).len() => SOME_CONSTANTS,
            _ => MANY_CONSTANTS,
        };
        let by_text = if is_after_text[place] {
            AFTER_TEXT
        } else {
            1.0
        };
        of_function * BY_CALLS[count(block, is_direct_call).min(2)] * by_constants * by_text
    };
    graph.blocks.iter().enumerate().map(factor).collect()
}

fn is_direct_call(inst: &Inst) -> bool {
    inst.op.flow.is_call() && inst.operand().is_some()
}

fn loads_constant(inst: &Inst) -> bool {
    matches!(inst.op.steps(), [Step::Set { .. }])
}

/// A linked file does not say where its strings are, so this goes by the bytes.
fn names_text(program: &Program, inst: &Inst) -> bool {
    const SURELY_TEXT: usize = 8;
    let Some(operand) = inst.operand().filter(|_| inst.op.flow == Flow::Next) else {
        return false;
    };
    let (Target::Data(data), Ok(offset)) = (operand.target, usize::try_from(operand.offset)) else {
        return false;
    };
    let data = &program.data[data];
    let bytes = data.contents.bytes().and_then(|it| it.get(offset..));
    let bytes = bytes.unwrap_or_default();
    let is_printable = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\n');
    let len = bytes
        .iter()
        .take(SURELY_TEXT)
        .take_while(is_printable)
        .count();
    data.placement != Placement::Writable
        && (len == SURELY_TEXT || (len >= 2 && bytes.get(len) == Some(&0)))
}
