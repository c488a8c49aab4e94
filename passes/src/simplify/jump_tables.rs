//! `tables`: narrows the jump tables whose entries are 32-bit distances from the GOT, as on i386.
//!
//! The cases of a switch are close together, so their distances from the first fit in one or two
//! bytes.
//!
//! ```text
//! mov eax, [ebx + table + eax*4]        movzx eax, byte [ebx + table + eax]
//! add eax, ebx                     =>   lea   eax, [ebx + first_case + eax]
//! jmp eax                               jmp   eax
//! ```
//!
//! It is sound because the dispatch is the table's only user and is replaced as a whole, and all
//! that it wrote is dead in every case. Only an ordinary dispatch changes (rule 1). The jump keeps
//! its prefix and its barrier (rule 6).

use sotrim_cfg::{BlockId, Cases, Inst, Liveness, Program, Ref, TableForm, TableId, Target};
use sotrim_isa::{Address, Flow, GotBase, RegSet, Renaming, Step};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{is_ordinary, replacing};

/// Most tables come out with entries of two bytes or fewer.
const ENTRY_SAVING: Bytes = 2;

pub fn run(program: &mut Program, context: &mut Context) {
    let Some(machine) = program.arch.got_base() else {
        return;
    };
    let mut uses = program.tables.side_table(0);
    let mut jumps = Vec::new();
    for id in program.block_order() {
        let block = &program.blocks[id];
        if let Cases::Table(table) = block.cases {
            uses[table] += 1;
            if program.tables[table].form == TableForm::FromGot {
                jumps.push((id, table));
            }
        }
        for operand in block.insts.iter().filter_map(|inst| inst.operand()) {
            if let Target::Table(table) = operand.target {
                uses[table] += 1;
            }
        }
    }
    let liveness = context.analyses.liveness(program);
    // One use is the jump and the other the load.
    for (block, table) in jumps.into_iter().filter(|&(_, table)| uses[table] == 2) {
        let Some((start, dispatch)) = scaled_dispatch(program, machine, &liveness, block, table)
        else {
            continue;
        };
        let size = |insts: &[Inst]| insts.iter().map(Cost::inst).sum::<Bytes>();
        let entries = program.tables[table].targets.len() as Bytes;
        let saving =
            ENTRY_SAVING * entries + size(&program.blocks[block].insts[start..]) - size(&dispatch);
        if context.pays(saving) && context.allow() {
            program.blocks[block].insts.splice(start.., dispatch);
            program.tables[table].form = TableForm::Scaled;
        }
    }
}

/// Where the old dispatch starts in its block, and the new one.
fn scaled_dispatch(
    program: &Program,
    machine: &dyn GotBase,
    liveness: &Liveness,
    id: BlockId,
    table: TableId,
) -> Option<(usize, [Inst; 3])> {
    let (convention, insts) = (program.convention(), &program.blocks[id].insts);
    let start = insts
        .iter()
        .rposition(|inst| inst.operand() == Some(Ref::direct(Target::Table(table))))?;
    let [load, sum @ .., jump] = &insts[start..] else {
        return None;
    };
    let [
        Step::Load {
            address:
                Address {
                    base: Some(got),
                    index: Some(index),
                    ..
                },
            ..
        },
    ] = load.op.steps()[..]
    else {
        return None;
    };
    let is_plain = sum.iter().all(|inst| {
        inst.op.flow == Flow::Next && inst.op.effects.writes.intersects(jump.op.effects.reads)
    });
    let written = insts[start..]
        .iter()
        .fold(RegSet::EMPTY, |all, inst| all | inst.op.effects.writes);
    let dead = !liveness.in_block(program, id)[insts.len()];
    let is_ordinary = (start..insts.len()).all(|index| is_ordinary(insts, index));
    if 1 << index.shift != convention.pointer_size
        || sum.len() > 1
        || !is_plain
        || !is_ordinary
        || !dead.covers(written)
    {
        return None;
    }
    let through = (dead & (convention.general - convention.reserved))
        .without(got)
        .iter()
        .next()?;
    let [entry, case] = machine.scaled_dispatch(through, got, index.reg)?;
    let onward = jump.op.isa().rename(
        &jump.op,
        &Renaming {
            read: &|_| through,
            written: &|reg| reg,
        },
    )?;
    let base = Some(Ref::direct(Target::TableBase(table)));
    Some((
        start,
        [
            replacing(load, entry, load.operand()),
            replacing(load, case, base),
            replacing(jump, onward, None),
        ],
    ))
}
