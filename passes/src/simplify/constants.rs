//! Uses known constants and addresses: decided branches fold, known indirect calls become direct, and a value that is
//! already in a register is not made again.
//!
//! Every rewrite leaves each general register with the value that it had, so they do not disturb each other.
//!
//! Rule 1: only ordinary instructions change. Rule 3: only constants whose address is insignificant are read. Rule 5:
//! nothing is known past a marker or a trap, where a tool or a handler may set any register.

use sotrim_cfg::{Block, Cases, Inst, Known, Liveness, Marks, Program, Ref, Target, Value, Values};
use sotrim_isa::{Flow, Memory, Mobility, RegSet};

use crate::Context;
use crate::cost::Cost;
use crate::edit::{is_ordinary, replacing, rewrite_blocks, set_of};

/// How far before an indirect call the instruction that forms its target is looked for.
const REACH: usize = 64;

pub fn run(program: &mut Program, context: &mut Context) {
    let entries = program.entries();
    let (values, liveness) = rayon::join(|| Values::new(program, &entries), || Liveness::new(program, &entries));
    let stress = context.options.stress;
    rewrite_blocks(program, context, |program, id, block, allow| {
        let Some(mut known) = values.at_start(id) else { return };
        let live = liveness.in_block(program, id);
        let old = &program.blocks[id].insts;
        block.insts.clear();
        for (index, inst) in old.iter().enumerate() {
            let before = known.clone();
            values.step(program, &mut known, inst);
            let change = match inst.op.flow {
                _ if !is_ordinary(old, index) || inst.marks.contains(Marks::PRIVATE_CONVENTION) => None,
                Flow::Next => cheaper_value(program, inst, &before, &known, RegSet::FLAGS - live[index + 1]),
                Flow::Branch => decided(block, inst, &before),
                Flow::CallIndirect | Flow::JumpIndirect => direct(program, block, inst, &before, stress),
                _ => None,
            };
            match change.filter(|_| allow()) {
                None => block.insts.push(*inst),
                Some(Change::Drop) => {}
                Some(Change::Replace(new)) => block.insts.push(new),
                Some(Change::GoTo(next)) => (block.next, block.cases) = (Some(next), Cases::None),
            }
        }
    });
}

enum Change {
    Drop,
    Replace(Inst),
    GoTo(sotrim_cfg::BlockId),
}

fn cheaper_value(program: &Program, inst: &Inst, before: &Known, after: &Known, dead_flags: RegSet) -> Option<Change> {
    let (effects, isa) = (inst.op.effects, inst.op.isa());
    let written = effects.writes - dead_flags;
    let dst = written.iter().next().filter(|_| written.len() == 1)?;
    let value = after.get(dst).filter(|_| effects.mobility == Mobility::Free && effects.memory != Memory::Write)?;
    if before.get(dst) == Some(value) {
        return Some(Change::Drop);
    }
    let set = match value {
        Value::Number(number) => isa.set(dst, number, dead_flags),
        Value::Address(..) => None,
    };
    let copies =
        before.holders(value).filter(|&src| !program.convention().reserved.contains(src)).map(|src| isa.copy(dst, src));
    let best = set.into_iter().chain(copies).min_by_key(Cost::op)?;
    // At the same size it is still better not to load, since the data may then go.
    let better = Cost::op(&best) + i64::from(effects.memory == Memory::None) <= Cost::op(&inst.op);
    better.then(|| Change::Replace(replacing(inst, best, None)))
}

fn decided(block: &Block, branch: &Inst, known: &Known) -> Option<Change> {
    let taken = known.decides(branch).filter(|_| branch.op.effects.writes.is_empty())?;
    if taken { branch.destination() } else { block.next }.map(Change::GoTo)
}

fn direct(program: &Program, block: &Block, inst: &Inst, known: &Known, stress: bool) -> Option<Change> {
    let (convention, isa) = (program.convention(), inst.op.isa());
    let reads = inst.op.effects.reads.without(convention.stack_pointer);
    let register = reads.iter().next().filter(|_| reads.len() == 1)?;
    // Only the plain forms go to the register's own value: others load from it, or authenticate it.
    let as_jump = if inst.op.flow.is_call() { isa.as_jump(&inst.op)? } else { inst.op };
    let Value::Address(Target::Block(target), 0) = known.get(register).filter(|_| as_jump == isa.jump_to(register))?
    else {
        return None;
    };
    if inst.op.flow == Flow::JumpIndirect {
        return (set_of(program, target) == inst.op.set && block.next.is_none()).then_some(Change::GoTo(target));
    }
    let formed_here = block.insts.iter().rev().take(REACH).any(|earlier| earlier.op.effects.writes.contains(register));
    let pays = Cost::op(&isa.call()) <= Cost::op(&inst.op) || formed_here;
    (pays || stress).then(|| Change::Replace(replacing(inst, isa.call(), Some(Ref::branch(target)))))
}
