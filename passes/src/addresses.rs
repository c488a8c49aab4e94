//! Forms addresses in one instruction: directly where a GOT slot holds a known address, and without a page register.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Block, Cases, Inst, Program, Ref, Target};
use sotrim_isa::{Address, Base, Field, Flow, Reg, Step, Via};

use crate::Context;
use crate::cost::Cost;
use crate::edit::{Allow, is_ordinary, replacing, rewrite_blocks};

/// Past this size, many targets are out of one instruction's reach.
const NEAR_IMAGE: u64 = 1 << 20;

pub fn run(program: &mut Program, context: &mut Context) {
    let uses = page_uses(program);
    let near = image_size(program) <= NEAR_IMAGE;
    rewrite_blocks(program, context, |_, _, block, allow| drop_page_operands(block, &uses, near, allow));
    let uses = page_uses(program);
    rewrite_blocks(program, context, |_, _, block, allow| drop_pages(block, &uses, allow));
    rewrite_blocks(program, context, bypass_got);
}

/// What a page is the page of. Its users may each add an offset of their own.
type Paged = (Target, Via);

fn paged(inst: &Inst) -> Option<Paged> {
    inst.operand.filter(|_| !inst.op.flow.is_direct()).map(|operand| (operand.target, operand.via))
}

enum Role {
    Page,
    /// Adds the low part of the address to the page in this register.
    Completes(Reg),
    Whole,
    Unknown,
}

fn role(inst: &Inst) -> Role {
    if inst.op.fixup.is_some_and(|fixup| matches!(fixup.field, Field::TableWidth | Field::None)) {
        return Role::Whole;
    }
    let of_step = |step: &Step| match *step {
        Step::Page { .. } => Some(Role::Page),
        Step::Compute { address, .. } | Step::Load { address, .. } | Step::Store { address, .. }
            if address.symbolic =>
        {
            Some(address.base.map_or(Role::Whole, Role::Completes))
        }
        _ => None,
    };
    inst.op.steps().iter().find_map(of_step).unwrap_or(Role::Unknown)
}

/// How the pages of one target are used, from the best case to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PageUse {
    /// Each user follows its page in the same block, with no call between.
    Beside,
    Anywhere,
    /// Something may do more to a page than complete it.
    Unknown,
}

fn page_uses(program: &Program) -> FxHashMap<Paged, PageUse> {
    let mut uses = FxHashMap::default();
    let mut with_pages = FxHashSet::default();
    let mut note = |paged: Paged, how: PageUse| {
        let worst = uses.entry(paged).or_insert(how);
        *worst = how.max(*worst);
    };
    for insts in program.block_order().map(|block| &program.blocks[block].insts) {
        for (index, inst) in insts.iter().enumerate() {
            let Some(paged) = paged(inst) else { continue };
            let role = role(inst);
            if matches!(role, Role::Page) {
                with_pages.insert(paged);
            }
            let how = match role {
                Role::Whole => continue,
                // The page of the GOT serves other targets than itself.
                _ if !is_ordinary(insts, index) || matches!(paged.0, Target::Marker(_)) => PageUse::Unknown,
                Role::Unknown => PageUse::Unknown,
                Role::Completes(base) if page_of(insts, index, base).is_none() => PageUse::Anywhere,
                Role::Completes(_) | Role::Page => PageUse::Beside,
            };
            note(paged, how);
        }
    }
    let opaque = program.data_order.iter().map(|&data| &program.data[data]).filter(|data| data.opaque.is_some());
    for fixup in opaque.flat_map(|data| &data.fixups) {
        note((fixup.to.target, fixup.to.via), PageUse::Anywhere);
    }
    uses.retain(|paged, _| with_pages.contains(paged));
    uses
}

/// The instruction in this block that gives the one at `user` its page.
fn page_of(insts: &[Inst], user: usize, base: Reg) -> Option<usize> {
    let index =
        insts[..user].iter().rposition(|inst| inst.op.flow.is_call() || inst.op.effects.writes.contains(base))?;
    (paged(&insts[index]) == paged(&insts[user]) && matches!(role(&insts[index]), Role::Page)).then_some(index)
}

/// The low part of an address means nothing without its own page, so the sum is known wherever the page came from.
fn drop_page_operands(block: &mut Block, uses: &FxHashMap<Paged, PageUse>, near: bool, allow: Allow) {
    for index in 0..block.insts.len() {
        let inst = block.insts[index];
        let Some(how) = paged(&inst).and_then(|paged| uses.get(&paged)) else { continue };
        let Role::Completes(base) = role(&inst) else { continue };
        // Out of reach, the new instruction grows a page of its own. That is no loss if the old page goes.
        let frees_page = inst.op.effects.writes.contains(base)
            && page_of(&block.insts, index, base).is_some_and(|page| {
                block.insts[page + 1..index].iter().all(|between| !between.op.effects.reads.contains(base))
            });
        if *how != PageUse::Unknown
            && (near || frees_page)
            && let Some(op) = inst.op.isa().without_page(&inst.op)
            && allow()
        {
            block.insts[index].op = op;
        }
    }
}

/// Compilers form a page only to complete it, so one that no user names is dead even if its register looks live.
fn drop_pages(block: &mut Block, uses: &FxHashMap<Paged, PageUse>, allow: Allow) {
    let insts = &block.insts;
    let page_needed_by = |user: usize| match paged(&insts[user]).map(|_| role(&insts[user])) {
        Some(Role::Completes(base)) => page_of(insts, user, base),
        _ => None,
    };
    let needed: FxHashSet<usize> = (0..insts.len()).filter_map(page_needed_by).collect();
    let mut indices = 0..;
    block.insts.retain(|inst| {
        let needed = indices.next().is_some_and(|index| needed.contains(&index));
        let all_beside = paged(inst).is_some_and(|paged| uses.get(&paged) == Some(&PageUse::Beside));
        needed || !all_beside || !matches!(role(inst), Role::Page) || !allow()
    });
}

/// A slot whose target is bound at link time always holds that target's address.
fn bypass_got(program: &Program, _: sotrim_cfg::BlockId, block: &mut Block, allow: Allow) {
    let size = program.convention().pointer_size;
    for index in 0..block.insts.len() {
        let inst = block.insts[index];
        let Some(slot) = inst.operand.filter(|slot| slot.via == Via::Got && slot.addend == 0) else { continue };
        if !matches!(slot.target, Target::Block(_) | Target::Data(_)) || !is_ordinary(&block.insts, index) {
            continue;
        }
        let isa = inst.op.isa();
        let callee = slot.block().filter(|_| slot.offset == 0);
        match (inst.op.flow, &inst.op.steps()[..], callee) {
            (Flow::Next, &[Step::Load { dst: Some(dst), address: Address::SYMBOL, size: loaded, .. }], _)
                if loaded == size && dst.is_general() && inst.op.effects.writes == dst.into() =>
            {
                if let Some(op) = isa.address(dst).filter(|op| Cost::op(op) <= Cost::op(&inst.op) && allow()) {
                    block.insts[index] = replacing(&inst, op, Some(Ref { via: Via::Direct, ..slot }));
                }
            }
            (Flow::Next, ..) if counts_from_got(&inst) => {
                if let Some(op) = program.arch.got_base().and_then(|it| it.without_load(&inst.op)).filter(|_| allow()) {
                    block.insts[index] = replacing(&inst, op, Some(Ref { via: Via::Direct, ..slot }));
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
    let registers = inst.op.effects.reads.without(program.convention().stack_pointer);
    registers.len() == usize::from(counts_from_got(inst))
}

fn counts_from_got(inst: &Inst) -> bool {
    inst.op.fixup.is_some_and(|fixup| fixup.base == Base::Got)
}

fn image_size(program: &Program) -> u64 {
    let insts = program.block_order().flat_map(|block| &program.blocks[block].insts);
    let code: u64 = insts.map(|inst| inst.op.code.len() as u64).sum();
    // Large zeroed objects go last, where they keep little else out of reach.
    let data = program.data_order.iter().filter_map(|&data| program.data[data].contents.bytes());
    code + data.map(|bytes| bytes.len() as u64).sum::<u64>()
}
