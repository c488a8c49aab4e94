//! Functions that stand alone: entered only at the top, and so free to be rewritten as a whole.

use sotrim_cfg::{BlockId, Cases, Entries, FunctionId, Inst, Marks, Program};
use sotrim_isa::RegSet;

use crate::edit::is_ordinary;

/// Whether nothing enters the function past its first block, and all its instructions are ordinary.
pub fn is_closed(program: &Program, entries: &Entries, function: FunctionId) -> bool {
    let blocks = &program.functions[function].blocks;
    let inside = |&from: &BlockId| program.blocks[from].function == function;
    let sealed = |&block: &BlockId| entries[block].reached.is_empty() && entries[block].predecessors.iter().all(inside);
    let plain = |&block: &BlockId| {
        let block = &program.blocks[block];
        let private = block.insts.iter().any(|inst| inst.marks.contains(Marks::PRIVATE_CONVENTION));
        block.cases == Cases::None && !private && (0..block.insts.len()).all(|index| is_ordinary(&block.insts, index))
    };
    !blocks.is_empty() && blocks[1..].iter().all(sealed) && blocks.iter().all(plain)
}

pub fn is_plain_return(inst: &Inst) -> bool {
    inst.op == inst.op.isa().ret()
}

/// The stack pointer and the link register: what a function needs to see its frame or its return address.
pub fn frame_registers(program: &Program) -> RegSet {
    program.convention().link.into_iter().collect::<RegSet>().with(program.convention().stack_pointer)
}

/// Whether the function never looks at the stack or at its return address, and calls nothing. It may end by jumping.
pub fn is_frameless(program: &Program, function: FunctionId) -> bool {
    let mut insts = program.functions[function].blocks.iter().flat_map(|&block| &program.blocks[block].insts);
    insts.all(|inst| {
        is_plain_return(inst)
            || !(inst.op.flow.is_call() || inst.op.effects.touched().intersects(frame_registers(program)))
    })
}
