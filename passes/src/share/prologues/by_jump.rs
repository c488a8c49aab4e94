//! Shared prologues that end by jumping to the function's body, whose address the entry leaves in a
//! scratch register.

use rustc_hash::FxHashSet;
use sotrim_cfg::{BlockId, Cases, Function, Identity, Inst, Program, Ref, Target};
use sotrim_isa::Reg;

use super::Prologue;
use crate::edit::{Insertions, add_block, add_function, cut_block, replacing};

pub fn add_routine(program: &mut Program, site: Prologue, scratch: Reg) -> BlockId {
    let mut insts = site.insts(program).to_vec();
    let set = insts[0].op.set;
    insts.push(Inst::new(
        set.isa().jump_to(scratch),
        site.row_after(program),
    ));
    let function = add_function(program, "prologue", set);
    add_block(program, function, insts, None)
}

pub fn enter(program: &mut Program, site: Prologue, routine: BlockId, scratch: Reg) {
    let first = program.blocks[site.block].insts[site.start];
    let mut insertions = Insertions::default();
    let body = insertions.split(program, site.block, site.start + site.len);
    insertions.finish(program);
    let address = first
        .op
        .isa()
        .address(scratch)
        .expect("this way is chosen only where there is one");
    let entry = &mut program.blocks[site.block];
    cut_block(entry, site.start, Some(routine));
    entry.insts.push(replacing(
        &first,
        address,
        Some(Ref::direct(Target::Block(body))),
    ));
    // Listing the body keeps the jump in the graph, so that analyses need no convention for it.
    match &mut program.blocks[routine].cases {
        Cases::Labels(bodies) => bodies.push(body),
        cases => *cases = Cases::Labels(vec![body]),
    }
    move_body_out(program, body);
}

/// Leaves in a function only the blocks that run before its frame is built.
fn move_body_out(program: &mut Program, body: BlockId) {
    let function = program.blocks[body].function;
    let mut frameless = FxHashSet::default();
    let mut pending = vec![program.functions[function].blocks[0]];
    while let Some(block) = pending.pop() {
        if program.blocks[block].function == function && block != body && frameless.insert(block) {
            pending.extend(
                program
                    .successors(block)
                    .chain(program.blocks[block].landing_pads()),
            );
        }
    }
    let old = &mut program.functions[function];
    let rest = old
        .blocks
        .extract_if(.., |block| !frameless.contains(block))
        .filter(|&block| block != body);
    let blocks: Vec<_> = std::iter::once(body).chain(rest).collect();
    let align = old.set.isa().alignment().into();
    let framed = Function {
        blocks: blocks.clone(),
        align,
        identity: Identity::Insignificant,
        retained: false,
        ..old.clone()
    };
    let framed = program.functions.push(framed);
    program.function_order.push(framed);
    for block in blocks {
        program.blocks[block].function = framed;
    }
}
