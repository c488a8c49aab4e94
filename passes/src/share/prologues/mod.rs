//! `prologues`: shares the instructions that build a frame, and with them their unwind rules.
//!
//! A prologue is short, but each of its instructions changes the unwind row, which costs as much
//! again.
//!
//! ```text
//! f: stp x29, x30, [sp, -32]!           f: adr x16, body
//!    stp x19, x20, [sp, 16]                b   shared
//!    mov x29, sp                =>   body: ...
//!    ...                           shared: stp x29, x30, [sp, -32]!
//!                                          stp x19, x20, [sp, 16]
//!                                          mov x29, sp
//!                                          br  x16
//! ```
//!
//! There are three ways to get back from a shared prologue:
//!
//! - [**By a jump**](by_jump), as above. Entries and bodies are laid out apart, so a run of entries
//!   has one unwind row and a run of like bodies has another. The prologue keeps the rows that it
//!   had, since nothing else changed.
//! - [**By a return**](by_return), where calls push their return address. The prologue pops that
//!   into a scratch register, builds the frame, and returns. This keeps an exported function in one
//!   piece, so that its name covers its return addresses.
//! - [**By a return, in place**](in_place), where there is no scratch register.
//!
//! It is sound because the same instructions build the same frame, the scratch register is dead at
//! the entry, and the routine has true rows of its own. An allocation stays with its probe (rule
//! 5). The way back is one that the function's object has a bare form of already, and never a jump
//! where indirect branches are checked (rule 6).

mod by_jump;
mod by_return;
mod find;
mod in_place;

use rayon::prelude::*;
use sotrim_cfg::frame::Frames;
use sotrim_cfg::{BlockId, Descent, Handler, Inst, Program, Ref, Trace, Unwind};
use sotrim_isa::Reg;

use self::find::PrologueFinder;
use super::equivalence::InstShape;
use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{entry_row, replacing};
use crate::group::{Grouped, group_by};

/// One to the prologue and one back.
const JUMPS: Bytes = 2;

/// How control gets back from a shared prologue, and through which scratch register.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum WayBack {
    Jump(Reg),
    Return(Reg),
    InPlace,
}

/// The instructions from `start` on, `len` of them, build a frame on the entry row.
#[derive(Clone, Copy)]
struct Prologue {
    block: BlockId,
    start: usize,
    len: usize,
    way: WayBack,
}

impl Prologue {
    fn shortened(self, len: usize) -> Prologue {
        Prologue { len, ..self }
    }

    fn insts<'a>(&self, program: &'a Program) -> &'a [Inst] {
        &program.blocks[self.block].insts[self.start..][..self.len]
    }

    fn row_after(&self, program: &Program) -> Unwind {
        let block = &program.blocks[self.block];
        match block.insts.get(self.start + self.len) {
            Some(inst) => inst.unwind,
            None => block
                .next
                .map_or(Unwind::DontCare, |next| program.unwind_at(next)),
        }
    }
}

pub fn run(program: &mut Program, context: &mut Context) {
    let entry = entry_row(program);
    // ARM's index has no room for the rows of a prologue.
    if program.arch.has_exception_index() {
        return;
    }
    let analyses = &mut context.analyses;
    let (liveness, entries, frames) = (
        analyses.liveness(program),
        analyses.entries(program),
        analyses.frames(program),
    );
    let finder = PrologueFinder {
        program,
        entries: &entries,
        liveness: &liveness,
        frames: &frames,
        policy: &context.policy,
        entry,
    };
    let is_cold_enough = |site: &Prologue| {
        let slowdown = JUMPS * context.jump_price(&site.insts(program)[0]);
        slowdown == 0 || context.pays(prices(program, context, site).saving - slowdown)
    };
    let found = program
        .par_functions()
        .filter_map(|function| finder.in_function(function));
    let found: Vec<Prologue> = found.filter(is_cold_enough).collect();
    let mut shared = Vec::new();
    for group in group_by(found, |prologue| Some(prologue.way)).groups {
        plan(program, context, group, 0, &mut shared);
    }
    for SharedPrologue { sites, len } in shared {
        let mut allowed = Vec::new();
        for site in sites {
            if context.allow() {
                allowed.push(site.shortened(len));
            }
        }
        share(program, &frames, &allowed);
    }
}

/// Prologues whose first `len` instructions are to become one routine.
struct SharedPrologue {
    sites: Vec<Prologue>,
    len: usize,
}

/// Among prologues whose first `len` instructions agree, shares the longest that pay. Returns the
/// rest.
fn plan(
    program: &Program,
    context: &Context,
    sites: Vec<Prologue>,
    len: usize,
    shared: &mut Vec<SharedPrologue>,
) -> Vec<Prologue> {
    let next_shape = |site: &Prologue| {
        let inst = site.insts(program).get(len)?;
        Some((
            InstShape::new(inst, |block| block),
            site.shortened(len + 1).row_after(program),
        ))
    };
    let at_this_len = sites
        .first()
        .map(|site| prices(program, context, &site.shortened(len)));
    let Grouped {
        groups: longer,
        mut rest,
    } = group_by(sites, next_shape);
    // If this length is shared anyway, a longer one has only its extra instructions to pay with.
    let is_shared_anyway = rest.len() + longer.len() > 2;
    let floor = match &at_this_len {
        Some(prices) if is_shared_anyway => prices.saving.max(0),
        _ => 0,
    };
    for group in longer {
        let mut deeper = Vec::new();
        rest.extend(plan(program, context, group, len + 1, &mut deeper));
        for candidate in deeper {
            let ProloguePrices { saving, routine } = prices(
                program,
                context,
                &candidate.sites[0].shortened(candidate.len),
            );
            if context.pays((saving - floor) * candidate.sites.len() as Bytes - routine) {
                shared.push(candidate);
            } else {
                rest.extend(candidate.sites);
            }
        }
    }
    let pays =
        |prices: ProloguePrices| context.pays(prices.saving * rest.len() as Bytes - prices.routine);
    if len > 0 && rest.len() > 1 && at_this_len.is_some_and(pays) {
        shared.push(SharedPrologue { sites: rest, len });
        return Vec::new();
    }
    rest
}

#[derive(Default)]
struct ProloguePrices {
    /// At each site.
    saving: Bytes,
    routine: Bytes,
}

fn prices(program: &Program, context: &Context, site: &Prologue) -> ProloguePrices {
    let insts = site.insts(program);
    let Some(last) = insts.last() else {
        return ProloguePrices::default();
    };
    let (cost, isa) = (Cost::new(program, context.options), last.op.isa());
    let (entry, body) = (insts[0].unwind, site.row_after(program));
    let in_line = cost.insts(insts) + cost.row_change(last.unwind, body);
    // Of going back to the entry row for the next function.
    let reset = cost.row_change(body, entry);
    let saving_if_called = in_line - Cost::op(&isa.call()) - cost.row_change(entry, body);
    let (saving, way_back) = match site.way {
        WayBack::Jump(scratch) => {
            let way_in = isa.address(scratch).map_or(0, |op| Cost::op(&op))
                + Cost::jump(last.op.set, true)
                + 1;
            (in_line + reset - way_in, Cost::op(&isa.jump_to(scratch)))
        }
        WayBack::Return(scratch) => (
            saving_if_called,
            [isa.pop(scratch), isa.push(scratch), isa.ret()]
                .iter()
                .map(Cost::op)
                .sum(),
        ),
        WayBack::InPlace => (saving_if_called, in_place::overhead(program, &last.op)),
    };
    ProloguePrices {
        saving,
        routine: in_line + way_back + reset,
    }
}

/// Makes one routine from the first site's instructions, and has all sites use it.
fn share(program: &mut Program, frames: &Frames, sites: &[Prologue]) {
    let Some(&model) = sites.first() else { return };
    let traces = |site: &Prologue| site.insts(program).iter().map(Inst::trace).collect();
    let replaced: Vec<Vec<Trace>> = sites.iter().map(traces).collect();
    for index in 0..model.len {
        let descent = Descent::Routine(replaced.iter().map(|traces| traces[index]).collect());
        program.blocks[model.block].insts[model.start + index].descent =
            program.lineage.record(descent);
    }
    let routine = match model.way {
        WayBack::Jump(scratch) => by_jump::add_routine(program, model, scratch),
        WayBack::Return(scratch) => by_return::add_routine(program, model, scratch),
        WayBack::InPlace => in_place::add_routine(program, frames, model),
    };
    for (&site, replaced) in sites.iter().zip(replaced) {
        let descent = Descent::Enters {
            place: replaced[0],
            replaced,
        };
        program.blocks[site.block].insts[site.start].descent = program.lineage.record(descent);
        if let WayBack::Jump(scratch) = site.way {
            by_jump::enter(program, site, routine, scratch);
        } else {
            let insts = &mut program.blocks[site.block].insts;
            let first = insts[site.start];
            let call = replacing(&first, first.op.isa().call(), Some(Ref::branch(routine)));
            insts.splice(
                site.start..site.start + site.len,
                [call.with_handler(Handler::Never)],
            );
        }
    }
}
