//! Instructions that were dead in the input, by every convention that a compiler knows.

use rayon::prelude::*;
use sotrim_isa::{Flow, Memory, RegSet, Step};

use crate::{Block, BlockId, FunctionId, IdVec, Inst, Liveness, Marks, Program};

/// How far before the wipe of a register its secret is looked for.
const LONGEST_SECRET: usize = 16;

/// What the dead instructions show of each function.
pub struct Findings {
    /// It clears registers before it leaves.
    pub wipes: IdVec<FunctionId, bool>,
    /// It sets a flag or a scratch register for a reader that we cannot see.
    pub pass_scratch: IdVec<FunctionId, bool>,
}

#[derive(Default)]
struct InBlock {
    deliberate: Vec<usize>,
    wipes: bool,
    passes_scratch: bool,
}

pub fn mark(program: &mut Program, liveness: &Liveness) -> Findings {
    let order: Vec<BlockId> = program.block_order().collect();
    let found: Vec<InBlock> = order
        .par_iter()
        .map(|&block| examine(program, liveness, block))
        .collect();
    let none = program.functions.side_table(false);
    let mut findings = Findings {
        wipes: none.clone(),
        pass_scratch: none,
    };
    for (id, found) in order.into_iter().zip(found) {
        let block = &mut program.blocks[id];
        for index in found.deliberate {
            block.insts[index].marks |= Marks::DELIBERATE;
        }
        findings.wipes[block.function] |= found.wipes;
        findings.pass_scratch[block.function] |= found.passes_scratch;
    }
    findings
}

fn examine(program: &Program, liveness: &Liveness, id: BlockId) -> InBlock {
    let (convention, insts) = (program.convention(), &program.blocks[id].insts);
    let live = liveness.in_block(program, id);
    let mut found = InBlock {
        wipes: wipes_before_return(program, &program.blocks[id]),
        ..InBlock::default()
    };
    for (index, inst) in insts.iter().enumerate() {
        let effects = inst.op.effects;
        if inst.op.flow != Flow::Next || effects.writes.is_empty() {
            continue;
        }
        if let Some(secret) = wiped_load(insts, index) {
            found.deliberate.extend(secret..=index);
        } else if !effects.writes.intersects(live[index + 1]) && effects.memory != Memory::Write {
            found.deliberate.push(index);
            let overwrites = |later: &Inst| later.op.effects.writes.covers(effects.writes);
            let mut until_call = insts[index + 1..]
                .iter()
                .take_while(|later| !later.op.flow.is_call());
            found.passes_scratch |=
                convention.call_kills.covers(effects.writes) && !until_call.any(overwrites);
        }
    }
    found
}

/// The registers that an instruction sets to zero, if that is all that it does.
fn cleared(inst: &Inst) -> Option<RegSet> {
    let effects = inst.op.effects;
    let written = effects.writes - RegSet::FLAGS;
    if written.is_empty()
        || inst.op.flow != Flow::Next
        || effects.memory != Memory::None
        || inst.operand().is_some()
    {
        return None;
    }
    match inst.op.steps()[..] {
        [Step::Set { value: 0, .. }] => Some(written),
        // No step describes a vector. One that is made from nothing is taken for zero.
        [] if RegSet::VECTORS.covers(written) && (effects.reads - written).is_empty() => {
            Some(written)
        }
        _ => None,
    }
}

/// Where the register that the instruction at `index` clears was loaded, if all that it did since
/// was to be stored or compared. gcc handles the stack's canary so. The zero may well have a use
/// too, so liveness cannot tell.
fn wiped_load(insts: &[Inst], index: usize) -> Option<usize> {
    let wiped = cleared(&insts[index])?;
    let start = index.saturating_sub(LONGEST_SECRET);
    let load = start
        + insts[start..index]
            .iter()
            .rposition(|inst| inst.op.effects.writes.intersects(wiped))?;
    let [only_use] = &insts[load + 1..index] else {
        return None;
    };
    let is_load =
        insts[load].op.flow == Flow::Next && insts[load].op.effects.memory == Memory::Read;
    let effects = only_use.op.effects;
    let is_copy_or_check =
        effects.memory == Memory::Write || effects.writes.intersects(RegSet::FLAGS);
    (is_load && only_use.op.flow == Flow::Next && effects.reads.covers(wiped) && is_copy_or_check)
        .then_some(load)
}

/// Whether a block returns after it has cleared a register that holds no result.
fn wipes_before_return(program: &Program, block: &Block) -> bool {
    let convention = program.convention();
    let returns = block
        .terminator()
        .is_some_and(|last| last.op.flow == Flow::Return);
    // Such a function is part of its caller, and returns whatever it sets.
    if !returns
        || program.functions[block.function]
            .name
            .starts_with(b"OUTLINED_FUNCTION_")
    {
        return false;
    }
    let mut read = convention.results | convention.callee_saved;
    for inst in block
        .insts
        .iter()
        .rev()
        .take_while(|inst| !inst.op.flow.is_call())
    {
        if cleared(inst).is_some_and(|registers| !read.covers(registers)) {
            return true;
        }
        read |= inst.op.effects.touched();
    }
    false
}
