//! `unreachable`: garbage collection of functions, blocks and data.
//!
//! A linker's `--gc-sections` can drop only whole sections. Here each block and each object goes by
//! itself, also after another pass has removed the last reference to it.
//!
//! ```text
//! api:    jmp done            api:    jmp done
//! unused: call helper    =>   done:   ret
//! done:   ret
//! helper: ret
//! ```
//!
//! It is sound because the model has every reference. A function with bytes that control does not
//! reach is never lifted, and a trap leads on to what follows it (rules 1 and 5). So a block goes
//! only with its function, or because a pass proved that it cannot run.

use sotrim_cfg::{Program, Reachable, Target};

use crate::Context;

pub fn run(program: &mut Program, context: &mut Context) {
    let reachable = context.analyses.reachable(program);
    let garbage = count_garbage(program, context, &reachable);
    // Dead objects name each other, so they go all together or not at all.
    if garbage > 0 && context.allow_together(garbage) {
        remove_garbage(program, &reachable);
    }
}

/// Clears up after another pass. That counts as no rewrite of its own.
pub fn sweep(program: &mut Program, context: &mut Context) {
    let reachable = context.analyses.reachable(program);
    if count_garbage(program, context, &reachable) > 0 {
        remove_garbage(program, &reachable);
    }
}

fn count_garbage(program: &Program, context: &mut Context, reachable: &Reachable) -> u64 {
    let blocks = context
        .analyses
        .block_order(program)
        .iter()
        .filter(|&&block| !reachable.blocks[block])
        .count();
    let data = program
        .data_order
        .iter()
        .filter(|&&data| !reachable.data[data])
        .count();
    (blocks + data) as u64
}

fn remove_garbage(program: &mut Program, reachable: &Reachable) {
    for &function in &program.function_order {
        if program.functions[function]
            .blocks
            .iter()
            .any(|&block| !reachable.blocks[block])
        {
            for dead in program.functions[function]
                .blocks
                .extract_if(.., |&mut block| !reachable.blocks[block])
            {
                program.blocks[dead].insts = Vec::new();
            }
        }
    }
    program
        .function_order
        .retain(|&function| !program.functions[function].blocks.is_empty());
    program.data_order.retain(|&data| reachable.data[data]);
    for symbol in program.symbols.ids() {
        let is_gone = match program.symbols[symbol]
            .definition
            .map(|definition| definition.target)
        {
            Some(Target::Block(block)) => !reachable.blocks[block],
            Some(Target::Data(data)) => !reachable.data[data],
            _ => false,
        };
        if is_gone {
            program.symbols[symbol].definition = None;
        }
    }
}
