//! Finds again what was put into the input on purpose, where the instructions alone show that.
//!
//! The lifter marks such instructions, and passes go by its marks. If the checker did too, one
//! missing mark would blind both.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{BlockId, Cases, Marks, Origin, Program, Ref};
use sotrim_isa::Flow;

/// The marks that instructions should have and lack, by their origins. There are normally none.
pub fn missing_marks(program: &Program) -> FxHashMap<Origin, Marks> {
    let labels = labels_in_data(program);
    let in_function = |function| {
        let blocks = program.functions[function].blocks.iter();
        blocks.flat_map(|&block| missing_in(program, block, labels.contains(&block)))
    };
    let missing: Vec<_> = program.par_functions().flat_map_iter(in_function).collect();
    missing.into_iter().collect()
}

/// The targets of computed jumps. A program may compare their addresses, or look a fault up by one.
fn labels_in_data(program: &Program) -> FxHashSet<BlockId> {
    let mut labels = FxHashSet::default();
    for block in program.block_order() {
        if let Cases::Labels(listed) = &program.blocks[block].cases {
            labels.extend(listed.iter().copied());
        }
    }
    let objects = program.data_order.iter().map(|&id| &program.data[id]);
    let named = objects
        .flat_map(|data| data.references())
        .filter_map(Ref::block);
    named.filter(|block| labels.contains(block)).collect()
}

fn missing_in(program: &Program, block: BlockId, is_label: bool) -> Vec<(Origin, Marks)> {
    let (insts, mut missing) = (&program.blocks[block].insts, Vec::new());
    let mut precedes_marker = false;
    for (index, inst) in insts.iter().enumerate().rev() {
        let (op, hardening) = (&inst.op, inst.op.set.hardening());
        let is_marker =
            op.flow == Flow::Next && (hardening.is_no_op(op) || hardening.is_breakpoint(op));
        let is_glued = precedes_marker || (hardening.is_prefix(op) && index + 1 < insts.len());
        let mut due = Marks::empty();
        due.set(Marks::OBSERVED, is_marker || (is_label && index == 0));
        due.set(Marks::GLUED, is_glued);
        // A counter borrows the origin of what follows it, and must not pass a mark on to that.
        let is_counter = insts
            .get(index + 1)
            .is_some_and(|next| next.origin == inst.origin);
        if !inst.marks.contains(due) && inst.origin != Origin::NONE && !is_counter {
            missing.push((inst.origin, due));
        }
        precedes_marker = is_marker;
    }
    missing
}
