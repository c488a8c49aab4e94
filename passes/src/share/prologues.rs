//! Shares the instructions that build a frame, and with them their unwind rules.
//!
//! There are three ways to get back from a shared prologue:
//!
//! - **By a jump.** The function's entry puts the address of its body in a scratch register and jumps to the prologue,
//!   which ends by jumping to that register. Entries and bodies are laid out apart, so a run of entries has one unwind
//!   row and a run of like bodies has another. The prologue keeps the rows that it had, since nothing else changed.
//! - **By a return**, where calls push their return address. The prologue pops that into a scratch register, builds the
//!   frame, and returns. This keeps an exported function in one piece, so its name covers its return addresses.
//! - **By a return, in place**, where there is no scratch register. See [`saves`](crate::saves).
//!
//! Rule 5: an allocation stays with its probe. Rule 6: the way back is one that the function's object has a bare form of
//! already, and never a jump where indirect branches are checked.

use rustc_hash::FxHashSet;
use sotrim_cfg::intent::Habits;
use sotrim_cfg::{
    BlockId, Cases, Cfa, Descent, Entries, Function, FunctionId, Handler, Identity, Inst, Liveness, Program,
    Protections, Reached, Ref, Row, Rule, Target, Unwind,
};
use sotrim_isa::{Flow, Memory, Reg, RegSet, Step};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, add_block, add_function, cut_block, entry_row, is_ordinary, replacing};
use crate::saves;
use crate::share::equivalence::InstShape;
use crate::share::tails::group_by;

/// One to the prologue and one back.
const JUMPS: Bytes = 2;
/// The most instructions that are shared. Planning takes time with the square of this.
const LONGEST: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Way {
    Jump,
    Return,
    InPlace,
}

/// The instructions from `start` on, `len` of them, build a frame on the entry row.
#[derive(Clone, Copy)]
struct Prologue {
    block: BlockId,
    start: usize,
    len: usize,
    way: Way,
}

pub fn run(program: &mut Program, context: &mut Context) {
    let scratch = program.convention().scratch.first().copied();
    let entry = entry_row(program);
    let entries = program.entries();
    let liveness = Liveness::new(program, &entries);
    let finder = Finder { program, entries: &entries, liveness: &liveness, habits: &context.habits, entry, scratch };
    let found = program.function_order.iter().filter_map(|&function| finder.in_function(function));
    let found = found.filter(|site| {
        let slowdown = JUMPS * context.jump_price(&program.blocks[site.block].insts[site.start]);
        slowdown == 0 || context.pays(prices(program, context, site, site.len).0 - slowdown)
    });
    let (groups, _) = group_by(found, |prologue| Some(prologue.way));
    let mut shared = Vec::new();
    for group in groups {
        plan(program, context, group, 0, &mut shared);
    }
    for (sites, len) in shared {
        let mut routine = None;
        let sites: Vec<_> = sites.into_iter().filter(|_| context.allow()).collect();
        let traces = |site: &Prologue| program.blocks[site.block].insts[site.start..][..len].iter().map(Inst::trace);
        let replaced: Vec<Vec<_>> = sites.iter().map(|site| traces(site).collect()).collect();
        // The routine is made from the first site's instructions.
        for (model, index) in sites.first().into_iter().flat_map(|model| (0..len).map(move |index| (model, index))) {
            let descent = Descent::Routine(replaced.iter().map(|traces| traces[index]).collect());
            program.blocks[model.block].insts[model.start + index].descent = program.lineage.record(descent);
        }
        for (site, replaced) in sites.into_iter().zip(replaced) {
            let site = Prologue { len, ..site };
            let routine = *routine.get_or_insert_with(|| match (site.way, scratch) {
                (Way::Jump, Some(scratch)) => add_jumping_routine(program, site, scratch),
                (Way::Return, Some(scratch)) => add_returning_routine(program, site, scratch, entry),
                _ => {
                    let insts = program.blocks[site.block].insts[site.start..][..len].to_vec();
                    saves::add_routine(program, &insts, row_after(program, &site, len))
                }
            });
            let descent = Descent::Enters { place: replaced[0], replaced };
            program.blocks[site.block].insts[site.start].descent = program.lineage.record(descent);
            if let (Way::Jump, Some(scratch)) = (site.way, scratch) {
                enter_by_jump(program, site, routine, scratch);
            } else {
                let insts = &mut program.blocks[site.block].insts;
                let first = insts[site.start];
                let call = replacing(&first, first.op.isa().call(), Some(Ref::branch(routine)));
                insts.splice(site.start..site.start + len, [call.with_handler(Handler::Never)]);
            }
        }
    }
}

struct Finder<'a> {
    program: &'a Program,
    entries: &'a Entries,
    liveness: &'a Liveness,
    habits: &'a Habits,
    entry: Unwind,
    scratch: Option<Reg>,
}

impl Finder<'_> {
    fn in_function(&self, function: FunctionId) -> Option<Prologue> {
        let Function { blocks, input: Some(_), set, .. } = &self.program.functions[function] else { return None };
        let convention = self.program.convention();
        let exported = self.entries[*blocks.first()?].reached.contains(Reached::EXPORTED);
        let may_jump = !self.program.protections.contains(Protections::BRANCH_TARGETS)
            && self.habits.allow_indirect_jump(self.program, function);
        let may_return = convention.link.is_none() && self.habits.allow_return(self.program, function);
        // ARM's index has no room for the rows of a prologue.
        if self.program.arch.has_exception_index() {
            return None;
        }
        let Some(scratch) = self.scratch else {
            set.isa().push_slot(0).filter(|_| may_return)?;
            return blocks.iter().find_map(|&block| self.in_place(block));
        };
        let way = if !exported && may_jump && set.isa().address(scratch).is_some() {
            Way::Jump
        } else {
            may_return.then_some(Way::Return)?
        };
        blocks.iter().find_map(|&block| {
            let insts = &self.program.blocks[block].insts;
            let start = insts.iter().position(|inst| inst.op.effects.writes.contains(convention.stack_pointer))?;
            let builds = |&index: &usize| {
                let after = row_after(self.program, &Prologue { block, start: index, len: 1, way }, 1);
                let plain = after.row().is_some_and(|row| matches!(self.program.rows[row].cfa, Cfa::Offset { .. }));
                plain && is_ordinary(insts, index) && self.builds_frame(&insts[index], way, scratch)
            };
            let len = (start..insts.len()).take(LONGEST).take_while(builds).count();
            let free = || !self.liveness.in_block(self.program, block)[start].contains(scratch);
            (insts[start].unwind == self.entry && len > 0 && free()).then_some(Prologue { block, start, len, way })
        })
    }

    fn in_place(&self, block: BlockId) -> Option<Prologue> {
        let (stack, insts) = (self.program.convention().stack_pointer, &self.program.blocks[block].insts);
        let start = insts.iter().position(|inst| inst.op.effects.writes.contains(stack))?;
        let end = (start..insts.len())
            .take(LONGEST)
            .take_while(|&index| insts[start].unwind == self.entry && is_ordinary(insts, index))
            .last()?;
        let len =
            saves::shareable(self.program, &insts[start..=end], &self.liveness.in_block(self.program, block)[start..]);
        (len > 0).then_some(Prologue { block, start, len, way: Way::InPlace })
    }

    fn builds_frame(&self, inst: &Inst, way: Way, scratch: Reg) -> bool {
        let (convention, effects) = (self.program.convention(), inst.op.effects);
        let pointers = RegSet::of(&[convention.stack_pointer, convention.frame_pointer]);
        let on_stack = |step: &Step| match *step {
            Step::Store { address, .. } | Step::Compute { address, .. } => {
                address.plain().is_some_and(|(base, _)| base == convention.stack_pointer)
            }
            Step::Copy { src, .. } => src == convention.stack_pointer,
            _ => false,
        };
        let steps = inst.op.steps();
        let saved = convention.callee_saved | convention.link.into_iter().collect();
        let saves = effects.writes.contains(convention.stack_pointer) || saved.covers(effects.reads);
        inst.op.flow == Flow::Next
            && saves
            && !steps.is_empty()
            && steps.iter().all(on_stack)
            && effects.memory != Memory::Read
            && (pointers | RegSet::FLAGS).covers(effects.writes)
            && !effects.touched().contains(scratch)
            // The return address is pushed below the frame, where nothing may be kept.
            && (way == Way::Jump || !inst.marks.contains(sotrim_cfg::Marks::RED_ZONE))
    }
}

/// Among prologues whose first `len` instructions agree, shares the longest that pay. Returns the rest.
fn plan(
    program: &Program,
    context: &Context,
    sites: Vec<Prologue>,
    len: usize,
    shared: &mut Vec<(Vec<Prologue>, usize)>,
) -> Vec<Prologue> {
    let next_shape = |site: &Prologue| {
        let inst = program.blocks[site.block].insts.get(site.start + len).filter(|_| len < site.len)?;
        Some((InstShape::new(inst, |block| block), row_after(program, site, len + 1)))
    };
    let (longer, mut rest) = group_by(sites.into_iter(), next_shape);
    let alternative =
        rest.first().or(longer.first().map(|group| &group[0])).map_or(0, |site| prices(program, context, site, len).0);
    // If this length is shared anyway, a longer one has only its extra instructions to pay with.
    let floor = if rest.len() + longer.len() > 2 { alternative.max(0) } else { 0 };
    for group in longer {
        let mut deeper = Vec::new();
        let left = plan(program, context, group, len + 1, &mut deeper);
        rest.extend(left);
        for (sites, len) in deeper {
            let (saving, routine) = prices(program, context, &sites[0], len);
            if context.pays((saving - floor) * sites.len() as Bytes - routine) {
                shared.push((sites, len));
            } else {
                rest.extend(sites);
            }
        }
    }
    let Some(site) = rest.first().filter(|_| len > 0 && rest.len() > 1) else { return rest };
    let (saving, routine) = prices(program, context, site, len);
    if !context.pays(saving * rest.len() as Bytes - routine) {
        return rest;
    }
    shared.push((rest, len));
    Vec::new()
}

fn row_after(program: &Program, site: &Prologue, len: usize) -> Unwind {
    let block = &program.blocks[site.block];
    match block.insts.get(site.start + len) {
        Some(inst) => inst.unwind,
        None => block.next.map_or(Unwind::DontCare, |next| program.unwind_at(next)),
    }
}

/// What each site saves by sharing its first `len` instructions, and what the shared routine costs.
fn prices(program: &Program, context: &Context, site: &Prologue, len: usize) -> (Bytes, Bytes) {
    let insts = &program.blocks[site.block].insts[site.start..][..len];
    let Some(last) = insts.last() else { return (0, 0) };
    let (cost, isa) = (Cost::new(program, context.options), last.op.isa());
    let (entry, body) = (insts[0].unwind, row_after(program, site, len));
    let in_line = cost.insts(insts) + cost.row_change(last.unwind, body);
    let reset = cost.row_change(body, entry);
    let called = in_line - Cost::op(&isa.call()) - cost.row_change(entry, body);
    match (site.way, program.convention().scratch) {
        (Way::Jump, &[scratch, ..]) => {
            let way_in = isa.address(scratch).map_or(0, |op| Cost::op(&op)) + Cost::jump(last.op.set, true) + 1;
            (in_line + reset - way_in, in_line + reset + Cost::op(&isa.jump_to(scratch)))
        }
        (Way::Return, &[scratch, ..]) => {
            let juggling = [isa.pop(scratch), isa.push(scratch), isa.ret()].iter().map(Cost::op).sum::<Bytes>();
            (called, in_line + juggling + reset)
        }
        _ => (called, in_line + saves::overhead(program, &last.op) + reset),
    }
}

fn add_jumping_routine(program: &mut Program, site: Prologue, scratch: Reg) -> BlockId {
    let mut insts = program.blocks[site.block].insts[site.start..][..site.len].to_vec();
    let set = insts[0].op.set;
    insts.push(Inst::new(set.isa().jump_to(scratch), row_after(program, &site, site.len)));
    let function = add_function(program, "prologue", set);
    add_block(program, function, insts, None)
}

fn enter_by_jump(program: &mut Program, site: Prologue, routine: BlockId, scratch: Reg) {
    let first = program.blocks[site.block].insts[site.start];
    let mut insertions = Insertions::default();
    let body = insertions.split(program, site.block, site.start + site.len);
    insertions.finish(program);
    let address = first.op.isa().address(scratch).expect("this way is chosen only where there is one");
    let entry = &mut program.blocks[site.block];
    cut_block(entry, site.start, Some(routine));
    entry.insts.push(replacing(&first, address, Some(Ref::direct(Target::Block(body)))));
    // Listing the body keeps the jump in the graph, so that analyses need no convention for it.
    match &mut program.blocks[routine].cases {
        Cases::Labels(bodies) => bodies.push(body),
        cases => *cases = Cases::Labels(vec![body]),
    }
    move_body_out(program, body);
}

/// Leaves in a function only the blocks that run before its frame is built.
fn move_body_out(program: &mut Program, body: BlockId) {
    let function = program.blocks[body].function;
    let mut frameless = FxHashSet::default();
    let mut pending = vec![program.functions[function].blocks[0]];
    while let Some(block) = pending.pop() {
        if program.blocks[block].function == function && block != body && frameless.insert(block) {
            pending.extend(program.successors(block).chain(program.blocks[block].landing_pads()));
        }
    }
    let old = &mut program.functions[function];
    let rest = old.blocks.extract_if(.., |block| !frameless.contains(block)).filter(|&block| block != body);
    let blocks: Vec<_> = std::iter::once(body).chain(rest).collect();
    let align = old.set.isa().alignment().into();
    let framed =
        Function { blocks: blocks.clone(), align, identity: Identity::Insignificant, retained: false, ..old.clone() };
    let framed = program.functions.push(framed);
    program.function_order.push(framed);
    blocks.iter().for_each(|&block| program.blocks[block].function = framed);
}

fn add_returning_routine(program: &mut Program, site: Prologue, scratch: Reg, entry: Unwind) -> BlockId {
    let mut insts = program.blocks[site.block].insts[site.start..][..site.len].to_vec();
    let (set, after) = (insts[0].op.set, row_after(program, &site, site.len));
    insts.push(Inst::new(set.isa().push(scratch), after));
    insts.iter_mut().for_each(|inst| inst.unwind = as_callee(program, inst.unwind, scratch, 0));
    let pushed = program.convention().call_push().into();
    insts.push(Inst::new(set.isa().ret(), as_callee(program, after, scratch, pushed)));
    insts.insert(0, Inst::new(set.isa().pop(scratch), entry));
    let function = add_function(program, "prologue", set);
    add_block(program, function, insts, None)
}

/// A row of the prologue, restated for a routine that the function called from its entry row. The routine's frame
/// starts one return address lower, that address is in `scratch`, and the stack has `extra` more bytes on it.
fn as_callee(program: &mut Program, unwind: Unwind, scratch: Reg, extra: i64) -> Unwind {
    let convention = program.convention();
    let Some(old @ &Row { cfa: Cfa::Offset { base, offset }, .. }) = unwind.row().map(|row| &program.rows[row]) else {
        unreachable!("only prologues with plain rows are shared");
    };
    let pushed = i64::from(convention.call_push());
    let extra = if convention.from_dwarf(base) == Some(convention.stack_pointer) { extra } else { 0 };
    let mut row = Row { cfa: Cfa::Offset { base, offset: offset - pushed + extra }, rules: Vec::new(), ..*old };
    row.set_rule(convention.return_column, convention.to_dwarf(scratch).map(Rule::In));
    // A prologue changes no saved register but the frame pointer.
    if let Some(pointer) = convention.to_dwarf(convention.frame_pointer)
        && let Some(&Rule::At(slot)) = old.rule(pointer)
    {
        row.set_rule(pointer, Some(Rule::At(slot + pushed)));
    }
    Unwind::Row(program.rows.intern(row))
}
