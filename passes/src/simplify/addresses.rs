//! `addresses`: relaxes the ways in which code forms an address.
//!
//! A compiler does not know whether a symbol will be bound at link time, or how far away it will
//! be. So it loads the address from the GOT, or builds it from a page and an offset. Here either
//! becomes one instruction.
//!
//! ```text
//! adrp x0, table                        adr x0, table
//! add  x0, x0, :lo12:table       =>
//! mov  rax, [rip + f@GOTPCREL]          lea rax, [rip + f]
//! ```
//!
//! It is sound because the register gets the same address, and `emit` finds a longer form where the
//! short one does not reach. Only a page that this pass has freed from its users goes (rule 1). A
//! load keeps its width and its place among other accesses, unless it is of a GOT slot, which never
//! changes (rule 3).

use rustc_hash::FxHashSet;
use sotrim_cfg::{Block, BlockId, Cases, Inst, Liveness, Marks, Outside, Program, Ref, Target};
use sotrim_isa::{Address, Base, Field, Flow, Reg, RegSet, Step, Via};

use crate::context::{Allow, Context};
use crate::cost::Cost;
use crate::edit::{is_ordinary, replacing, rewrite_blocks, rewrite_these_blocks};

/// Past this size, many targets are out of one instruction's reach.
const NEAR_IMAGE: u64 = 1 << 20;
/// How many instructions apart a page and its use are looked for.
const REACH: usize = 64;

pub fn run(program: &mut Program, context: &mut Context) {
    let pages = plain_pages(program);
    if !pages.is_empty() {
        let near = image_size(program) <= NEAR_IMAGE;
        rewrite_blocks(program, context, |_, _, block, allow| {
            drop_page_operands(block, &pages, near, allow)
        });
        let entries = context.analyses.entries(program);
        let liveness =
            Liveness::assuming(Outside::PlainC, program, &entries, &mut context.analyses);
        rewrite_blocks(program, context, |program, id, block, allow| {
            drop_pages(block, &pages, &liveness.in_block(program, id), allow)
        });
    }
    let uses_got = |inst: &Inst| {
        inst.operand()
            .is_some_and(|operand| operand.via == Via::Got)
    };
    let blocks = context.find_blocks(program, |block| {
        program.blocks[block].insts.iter().any(uses_got)
    });
    rewrite_these_blocks(program, context, &blocks, bypass_got);
}

/// What a page is the page of. Its users may each add an offset of their own.
type Paged = (Target, Via);

fn paged(inst: &Inst) -> Option<Paged> {
    let operand = inst.operand()?;
    (!inst.op.flow.is_direct()).then_some((operand.target, operand.via))
}

/// Which part of its operand's address an instruction forms.
enum AddressPart {
    Page,
    /// Adds the low part of the address to the page in this register.
    Completes(Reg),
    Whole,
    Unknown,
}

fn address_part(inst: &Inst) -> AddressPart {
    if inst
        .op
        .fixup
        .is_some_and(|fixup| matches!(fixup.field, Field::TableWidth | Field::None))
    {
        return AddressPart::Whole;
    }
    let of_step = |step: &Step| match *step {
        Step::Page { .. } => Some(AddressPart::Page),
        Step::Compute { address, .. }
        | Step::Load { address, .. }
        | Step::Store { address, .. }
            if address.symbolic =>
        {
            Some(
                address
                    .base
                    .map_or(AddressPart::Whole, AddressPart::Completes),
            )
        }
        _ => None,
    };
    inst.op
        .steps()
        .iter()
        .find_map(of_step)
        .unwrap_or(AddressPart::Unknown)
}

/// The targets whose pages are completed somewhere, and are not seen to serve for anything else.
/// Inline assembly may want a page for itself, or add an index to it first.
fn plain_pages(program: &Program) -> FxHashSet<Paged> {
    let (mut with_pages, mut completed, mut unusual) =
        (FxHashSet::default(), FxHashSet::default(), Vec::new());
    for insts in program
        .block_order()
        .map(|block| &program.blocks[block].insts)
    {
        for (index, inst) in insts.iter().enumerate() {
            let Some(paged) = paged(inst) else { continue };
            let is_plain = match address_part(inst) {
                AddressPart::Whole => continue,
                AddressPart::Unknown => false,
                AddressPart::Page => {
                    with_pages.insert(paged);
                    is_only_completed(insts, index)
                }
                AddressPart::Completes(base) => {
                    completed.insert(paged);
                    may_hold_page(insts, index, base)
                }
            };
            // The page of the GOT serves other targets than itself.
            if !is_plain
                || inst.marks.contains(Marks::HANDWRITTEN)
                || matches!(paged.0, Target::Marker(_))
            {
                unusual.push(paged);
            }
        }
    }
    with_pages.retain(|paged| completed.contains(paged));
    for paged in &unusual {
        with_pages.remove(paged);
    }
    with_pages
}

/// Whether the rest of the block does no more to the page at `index` than to complete, copy or
/// spill it.
fn is_only_completed(insts: &[Inst], index: usize) -> bool {
    let page = insts[index].op.effects.writes;
    for inst in insts[index + 1..].iter().take(REACH) {
        let effects = inst.op.effects;
        let is_move = || {
            inst.op
                .steps()
                .iter()
                .any(|step| matches!(step, Step::Copy { .. } | Step::Store { .. }))
        };
        let computes = effects.reads.intersects(page) && !effects.reads.covers(RegSet::GENERAL);
        if computes && paged(inst) != paged(&insts[index]) && !is_move() {
            return false;
        }
        if effects.writes.intersects(page) || inst.op.flow.is_call() {
            break;
        }
    }
    true
}

/// Whether `base` comes to the instruction at `user` from its own page, a copy, a reload, or out of
/// sight.
fn may_hold_page(insts: &[Inst], user: usize, base: Reg) -> bool {
    let mut before = insts[..user].iter().rev().take(REACH);
    before
        .find(|inst| inst.op.effects.writes.contains(base))
        .is_none_or(|source| match address_part(source) {
            AddressPart::Page => paged(source) == paged(&insts[user]),
            _ => source
                .op
                .steps()
                .iter()
                .any(|step| matches!(step, Step::Copy { .. } | Step::Load { .. })),
        })
}

/// The instruction in this block that gives the one at `user` its page.
fn page_of(insts: &[Inst], user: usize, base: Reg) -> Option<usize> {
    let sets_base = |&index: &usize| {
        insts[index].op.flow.is_call() || insts[index].op.effects.writes.contains(base)
    };
    let index = (0..user).rev().take(REACH).find(sets_base)?;
    (paged(&insts[index]) == paged(&insts[user])
        && matches!(address_part(&insts[index]), AddressPart::Page))
    .then_some(index)
}

/// Makes each instruction that completes a page form the whole address.
///
/// The low part of an address means nothing without its own page, so the sum is known wherever the
/// page came from.
fn drop_page_operands(block: &mut Block, pages: &FxHashSet<Paged>, near: bool, allow: Allow) {
    for index in 0..block.insts.len() {
        let inst = block.insts[index];
        if !paged(&inst).is_some_and(|paged| pages.contains(&paged))
            || !is_ordinary(&block.insts, index)
        {
            continue;
        }
        let AddressPart::Completes(base) = address_part(&inst) else {
            continue;
        };
        // Out of reach, the new instruction grows a page of its own. That is no loss if the old
        // page goes.
        let frees_page = inst.op.effects.writes.contains(base)
            && page_of(&block.insts, index, base).is_some_and(|page| {
                block.insts[page + 1..index]
                    .iter()
                    .all(|between| !between.op.effects.reads.contains(base))
            });
        if (near || frees_page)
            && let Some(op) = inst.op.isa().without_page(&inst.op)
            && allow()
        {
            block.insts[index].op = op;
        }
    }
}

/// Removes the pages that have no users left. Such a page was made for those users and for no
/// private convention, so it is dead unless plain C could pass it on.
fn drop_pages(block: &mut Block, pages: &FxHashSet<Paged>, live: &[RegSet], allow: Allow) {
    let insts = std::mem::take(&mut block.insts);
    for (index, inst) in insts.iter().enumerate() {
        let is_page = paged(inst).is_some_and(|paged| pages.contains(&paged))
            && matches!(address_part(inst), AddressPart::Page);
        let is_dead = is_page && !live[index + 1].intersects(inst.op.effects.writes);
        if !(is_dead && is_ordinary(&insts, index) && allow()) {
            block.insts.push(*inst);
        }
    }
}

/// A slot whose target is bound at link time always holds that target's address.
fn bypass_got(program: &Program, _: BlockId, block: &mut Block, allow: Allow) {
    let size = program.convention().pointer_size;
    for index in 0..block.insts.len() {
        let inst = block.insts[index];
        let Some(slot) = inst
            .operand()
            .filter(|slot| slot.via == Via::Got && slot.addend == 0)
        else {
            continue;
        };
        if !matches!(slot.target, Target::Block(_) | Target::Data(_))
            || !is_ordinary(&block.insts, index)
        {
            continue;
        }
        let isa = inst.op.isa();
        let callee = if slot.offset == 0 { slot.block() } else { None };
        match (inst.op.flow, inst.op.steps(), callee) {
            (
                Flow::Next,
                &[
                    Step::Load {
                        dst: Some(dst),
                        address: Address::SYMBOL,
                        size: loaded,
                        ..
                    },
                ],
                _,
            ) if loaded == size && dst.is_general() && inst.op.effects.writes == dst.into() => {
                if let Some(op) = isa.address(dst)
                    && Cost::op(&op) <= Cost::op(&inst.op)
                    && allow()
                {
                    block.insts[index] = replacing(
                        &inst,
                        op,
                        Some(Ref {
                            via: Via::Direct,
                            ..slot
                        }),
                    );
                }
            }
            (Flow::Next, ..) if counts_from_got(&inst) => {
                if let Some(op) = program
                    .arch
                    .got_base()
                    .and_then(|machine| machine.without_load(&inst.op))
                    && allow()
                {
                    block.insts[index] = replacing(
                        &inst,
                        op,
                        Some(Ref {
                            via: Via::Direct,
                            ..slot
                        }),
                    );
                }
            }
            (Flow::CallIndirect, _, Some(callee)) if reads_only_slot(&inst, program) && allow() => {
                block.insts[index] = replacing(&inst, isa.call(), Some(Ref::branch(callee)));
            }
            (Flow::JumpIndirect, _, Some(callee)) if reads_only_slot(&inst, program) && allow() => {
                block.insts.pop();
                (block.next, block.cases) = (Some(callee), Cases::None);
            }
            _ => {}
        }
    }
}

fn reads_only_slot(inst: &Inst, program: &Program) -> bool {
    let registers = inst
        .op
        .effects
        .reads
        .without(program.convention().stack_pointer);
    registers.len() == usize::from(counts_from_got(inst))
}

fn counts_from_got(inst: &Inst) -> bool {
    inst.op.fixup.is_some_and(|fixup| fixup.base == Base::Got)
}

fn image_size(program: &Program) -> u64 {
    let insts = program
        .block_order()
        .flat_map(|block| &program.blocks[block].insts);
    let code: u64 = insts.map(|inst| inst.op.code.len() as u64).sum();
    // Large zeroed objects go last, where they keep little else out of reach.
    let data = program
        .data_order
        .iter()
        .filter_map(|&data| program.data[data].contents.bytes());
    code + data.map(|bytes| bytes.len() as u64).sum::<u64>()
}
