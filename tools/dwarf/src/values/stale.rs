//! Which registers may no longer hold what they held at each instruction of the input.
//!
//! No pass changes what an instruction computes while that instruction stays. So a register is
//! right from where a surviving instruction writes it, and wherever a surviving instruction is
//! still to read it. It is stale from where a write to it was removed or added. This follows the
//! input's control flow, into callees as well, since a caller need not set an argument that the
//! callee ignores.

use sotrim_cfg::{
    Analyses, BlockId, Entries, Handler, IdVec, Inst, Join, Links, Liveness, Program, Reached,
    Unwind,
};
use sotrim_isa::{Flow, RegSet};

use super::edits::{Edit, POOLED};
use crate::original::{Original, SiteId};
use crate::placed::PlacedCode;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stale {
    pub registers: RegSet,
    /// The frame lacks a store.
    pub memory: bool,
}

impl Stale {
    pub fn or(self, other: Stale) -> Stale {
        Stale {
            registers: self.registers | other.registers,
            memory: self.memory || other.memory,
        }
    }
}

impl Join for Stale {
    fn join(&mut self, other: &Stale) -> bool {
        let old = *self;
        *self = old.or(*other);
        *self != old
    }
}

/// Before each site.
pub fn find(
    original: &Original,
    edits: &[Edit],
    output: &Program,
    code: &PlacedCode,
) -> Vec<Stale> {
    let input = &original.program;
    let (mut entries, now) = (input.entries(), output.entries());
    let at_entries = unseen_callers(original, &entries, &now, code);
    let mut at_start = at_entries.values().iter().copied().map(Some).collect();
    // Results stay right only for the callers that there still are.
    for block in input.blocks.ids() {
        entries[block].reached &= now[block].reached | !Reached::UNSEEN;
    }
    let survivors = survivors(original, edits);
    let liveness = Liveness::new(&survivors, &entries);

    let mut before = vec![Stale::default(); edits.len()];
    Analyses::default()
        .flow_graph(input)
        .solve_forwards(&mut at_start, |block, stale, outflow| {
            let live = liveness.in_block(&survivors, block);
            let settle = |stale: Stale, index: usize| Stale {
                registers: stale.registers - (live[index] - POOLED),
                ..stale
            };
            let mut stale = settle(stale, 0);
            for (index, inst) in input.blocks[block].insts.iter().enumerate() {
                let Some(site) = site_of(original, block, inst) else {
                    continue;
                };
                before[site] = stale;
                if let Some(callee) = inst.callee() {
                    outflow.send(
                        callee,
                        &Stale {
                            memory: false,
                            ..stale
                        },
                    );
                }
                stale = after(input, inst, &edits[site], stale);
                if let Some(pad) = inst.handler().pad() {
                    outflow.send(pad, &stale);
                }
                stale = settle(stale, index + 1);
            }
            for jump in original
                .sites_of(block)
                .filter(|&site| original.inst(site).is_none())
            {
                before[jump] = stale;
            }
            for next in input.successors(block) {
                outflow.send(next, &stale);
            }
        });
    before
}

fn site_of(original: &Original, block: BlockId, inst: &Inst) -> Option<SiteId> {
    original
        .site(inst.origin)
        .filter(|&site| original.sites[site].block == block)
}

fn is_made_direct(inst: &Inst, edit: &Edit) -> bool {
    matches!(inst.op.flow, Flow::CallIndirect | Flow::JumpIndirect) && !edit.is_indirect
}

fn after(input: &Program, inst: &Inst, edit: &Edit, stale: Stale) -> Stale {
    let mut lost = (inst.op.effects.writes - edit.kept) | edit.extra | edit.added;
    // A callee in the library may no longer make a result that no caller reads, and may have new
    // temporaries.
    if inst.op.flow.is_call()
        && (crate::tail_calls::destination(input, inst).is_some() || is_made_direct(inst, edit))
    {
        lost |= !input.convention().callee_saved;
    }
    Stale {
        registers: (stale.registers - edit.kept) | lost,
        memory: stale.memory || edit.loses_store,
    }
}

/// Nothing is assumed at an entry that has gained callers: those of a function that was folded into
/// it, or those that used to call it through a pointer.
fn unseen_callers(
    original: &Original,
    before: &Entries,
    now: &Entries,
    code: &PlacedCode,
) -> IdVec<BlockId, Stale> {
    let mut at_start = original.program.blocks.side_table(Stale::default());
    for block in original.program.block_order() {
        let is_direct = now.has_direct_edges(block);
        let is_gone = !now[block].reached.intersects(Reached::UNSEEN);
        if before[block].reached.contains(Reached::ADDRESS_TAKEN) && (is_direct || is_gone) {
            at_start[block].registers = RegSet::ALL;
        }
    }
    let folded = code
        .insts
        .iter()
        .filter(|inst| inst.roles.iter().any(|role| role.is_folded));
    for role in folded
        .flat_map(|inst| &inst.roles)
        .filter(|role| !role.is_folded)
    {
        let Some(site) = original.site(role.origin) else {
            continue;
        };
        at_start[original.program.functions[original.function(site)].blocks[0]].registers =
            RegSet::ALL;
    }
    at_start
}

/// The input, with only those reads that the output is sure to serve.
fn survivors(original: &Original, edits: &[Edit]) -> Program {
    let mut program = original.program.clone();
    for block in original.program.block_order() {
        for inst in &mut program.blocks[block].insts {
            inst.unwind = Unwind::Absent;
            let Some(edit) = site_of(original, block, inst).map(|site| &edits[site]) else {
                continue;
            };
            let (mut flow, mut effects) = (inst.op.flow, inst.op.effects);
            effects.reads &= edit.reads;
            // Control no longer goes this way, so what lies beyond it asks nothing of what comes
            // before.
            if flow != Flow::Next && (!edit.survives || is_made_direct(inst, edit)) {
                effects.writes = RegSet::ALL;
                if flow.is_call() {
                    (flow, inst.links) = (Flow::Next, Links::new(None, Handler::Never));
                }
            }
            if (flow, effects) != (inst.op.flow, inst.op.effects) {
                inst.op = inst.op.pretending(flow, effects);
            }
        }
    }
    program
}
