//! `constants`: constant propagation across calls, and through read-only data.
//!
//! A compiler cannot see what a caller in another file passes, or what a table in another file
//! holds. With that known, a decided branch folds, an indirect call becomes direct, and a value
//! that a register has already is not made again.
//!
//! ```text
//!    mov  edi, 0              mov  edi, 0
//!    call f                   call f
//! f: test edi, edi    =>   f: test edi, edi
//!    jne  slow                ret
//!    ret
//! ```
//!
//! It is sound because every rewrite leaves each general register with the value that it had, so
//! they do not disturb each other. Only ordinary instructions change (rule 1). Data is read only if
//! it is constant and its address does not matter (rule 3). Nothing is known past a marker or a
//! trap, where a tool or a handler may set any register (rule 5).

use sotrim_cfg::{
    Block, BlockId, Cases, Constant, Constants, Inst, KnownValues, Marks, Program, Ref, Target,
    Trace,
};
use sotrim_isa::{Flow, Memory, Mobility, RegSet};

use crate::Context;
use crate::cost::Cost;
use crate::edit::{is_ordinary, replacing, rewrite_blocks, set_of};

/// How far before an indirect call the instruction that forms its target is looked for.
const REACH: usize = 64;

enum Change {
    Drop,
    Replace(Inst),
    /// The block's last instruction gives way to a jump.
    GoTo(BlockId),
}

pub fn run(program: &mut Program, context: &mut Context) {
    let analyses = &mut context.analyses;
    let (entries, graph) = (analyses.entries(program), analyses.flow_graph(program));
    let summaries = analyses.summaries(program);
    let (constants, liveness) = rayon::join(
        || Constants::new(program, &entries, &graph, summaries),
        || analyses.liveness(program),
    );
    let stress = context.options.stress;
    let branches = branches(program);
    rewrite_blocks(program, context, |program, id, block, allow| {
        let Some(mut known) = constants.at_start(id) else {
            return;
        };
        let (old, live) = (&program.blocks[id].insts, liveness.in_block(program, id));
        let mut before = KnownValues::default();
        block.insts.clear();
        for (index, inst) in old.iter().enumerate() {
            before.clone_from(&known);
            constants.step(program, &mut known, inst);
            let change = match inst.op.flow {
                _ if !is_ordinary(old, index) || inst.marks.contains(Marks::PRIVATE_CONVENTION) => {
                    None
                }
                Flow::Next => cheaper_value(
                    program,
                    inst,
                    &before,
                    &known,
                    RegSet::FLAGS - live[index + 1],
                ),
                Flow::Branch => folded_branch(block, inst, &before),
                Flow::CallIndirect | Flow::JumpIndirect => {
                    made_direct(program, block, inst, &before, stress)
                }
                _ => None,
            };
            match change {
                Some(change) if allow() => match change {
                    Change::Drop => {}
                    Change::Replace(new) => block.insts.push(new),
                    Change::GoTo(next) => (block.next, block.cases) = (Some(next), Cases::None),
                },
                _ => block.insts.push(*inst),
            }
        }
    });
    for (block, branch) in branches {
        if program.blocks[block].terminator().is_none() {
            program.lineage.note_dropped(branch);
        }
    }
}

fn branches(program: &Program) -> Vec<(BlockId, Trace)> {
    let branch = |id: BlockId| {
        let last = program.blocks[id].insts.last()?;
        (last.op.flow == Flow::Branch).then_some((id, last.trace()))
    };
    program.block_order().filter_map(branch).collect()
}

/// For an instruction that only sets one register, to a known value.
fn cheaper_value(
    program: &Program,
    inst: &Inst,
    before: &KnownValues,
    after: &KnownValues,
    dead_flags: RegSet,
) -> Option<Change> {
    let effects = inst.op.effects;
    let written = effects.writes - dead_flags;
    if written.len() != 1 || effects.mobility != Mobility::Free || effects.memory == Memory::Write {
        return None;
    }
    let dst = written.iter().next()?;
    let value = after.get(dst)?;
    if before.get(dst) == Some(value) {
        return Some(Change::Drop);
    }
    let isa = inst.op.isa();
    let set = match value {
        Constant::Number(number) => isa.set(dst, number, dead_flags),
        Constant::Address(..) => None,
    };
    let sources = before
        .holders(value)
        .filter(|&src| !program.convention().reserved.contains(src));
    let best = set
        .into_iter()
        .chain(sources.map(|src| isa.copy(dst, src)))
        .min_by_key(Cost::op)?;
    // At the same size it is still better not to load, since the data may then go.
    let is_better =
        Cost::op(&best) + i64::from(effects.memory == Memory::None) <= Cost::op(&inst.op);
    is_better.then(|| Change::Replace(replacing(inst, best, None)))
}

fn folded_branch(block: &Block, branch: &Inst, known: &KnownValues) -> Option<Change> {
    if !branch.op.effects.writes.is_empty() {
        return None;
    }
    let onward = if known.decides(branch)? {
        branch.destination()
    } else {
        block.next
    };
    onward.map(Change::GoTo)
}

/// `block` has the instructions before `inst`.
fn made_direct(
    program: &Program,
    block: &Block,
    inst: &Inst,
    known: &KnownValues,
    stress: bool,
) -> Option<Change> {
    let isa = inst.op.isa();
    let reads = inst
        .op
        .effects
        .reads
        .without(program.convention().stack_pointer);
    if reads.len() != 1 {
        return None;
    }
    let register = reads.iter().next()?;
    let Constant::Address(Target::Block(target), 0) = known.get(register)? else {
        return None;
    };
    // Only the plain forms go to the register's own value: others load from it, or authenticate it.
    let as_jump = if inst.op.flow.is_call() {
        isa.as_jump(&inst.op)?
    } else {
        inst.op
    };
    if as_jump != isa.jump_to(register) {
        return None;
    }
    if inst.op.flow == Flow::JumpIndirect {
        return (set_of(program, target) == inst.op.set && block.next.is_none())
            .then_some(Change::GoTo(target));
    }
    // A direct call may be the longer one, but the instruction that forms the address may then die.
    let formed_here = block
        .insts
        .iter()
        .rev()
        .take(REACH)
        .any(|earlier| earlier.op.effects.writes.contains(register));
    let pays = Cost::op(&isa.call()) <= Cost::op(&inst.op) || formed_here;
    (pays || stress)
        .then(|| Change::Replace(replacing(inst, isa.call(), Some(Ref::branch(target)))))
}
