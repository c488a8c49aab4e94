//! Ends a segment: compares what the two sides did, and describes their states to the next.

use std::sync::Arc;

use sotrim_cfg::{Handler, Inst, Ref};
use sotrim_isa::{Reg, RegSet};

use super::events::{self, Matched};
use super::exit::{Entry, Exit, Resume, Transfer};
use super::facts::{Fact, Known, known_after, value_before};
use super::position::{Binding, Context, OpenCall, Position};
use super::programs::{Point, Programs, Side};
use super::run::{Run, Scope};
use super::terms::{Term, Value};
use super::unwinding::{FramesSeen, compare_rows};
use super::{Verdict, undecided, wrong};

/// Where a cut is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Boundary {
    /// Inside a function. The stack pointers may differ, and so may the calls that are open.
    Inner,
    /// Where a function is entered or left, or something outside looks on.
    Exact,
}

/// An exit with no targets yet, and the position that the two sides are in.
pub type Ending = (Exit<Position>, Position);

pub struct Cut<'a, 'b> {
    pub scope: &'b mut Scope<'a>,
    pub old: &'b Run,
    pub new: &'b Run,
    /// Those of the position that the segment started from.
    pub bound: RegSet,
    /// Those that the segment started with.
    pub facts: &'b [Fact],
    pub entries: &'b mut Vec<Entry>,
}

pub fn compare_events(scope: &Scope, old: &Run, new: &Run) -> Verdict<Matched> {
    events::compare(&old.events, &new.events, |address| {
        old.seen.is_save_slot(scope, address)
    })
}

impl Cut<'_, '_> {
    pub fn finish(&mut self, boundary: Boundary) -> Verdict<Ending> {
        let (old, new) = (self.old, self.new);
        let matched = self.compare_history()?;
        let shared = self.shared_calls(boundary)?;
        let mut position = Position::new(old.at, new.at);
        position.stack_shift = self.stack_shift(boundary, shared)?;

        let mut context = self.open_calls(shared)?;
        let mut transfer = self.compare_registers(boundary, shared, &mut context);
        let facts = self.facts_at_end(shared);
        if boundary == Boundary::Exact {
            transfer.stand_ins = self.stand_ins(&facts);
        }
        // The new code may use a value that is known of it, whatever the old code has there.
        let known = known_after(self.facts);
        let unequal = transfer.spoilt | transfer.lost_bases | self.spent_link();
        // What was copied away and back is only needed if it still is afterwards.
        let is_back =
            |&reg: &Reg| new.sources(reg.into()) == reg.into() && !old.written.contains(reg);
        let restored: RegSet = (new.written - unequal - known)
            .iter()
            .filter(is_back)
            .collect();
        transfer.kept |= restored;
        let passed_on = (new.written - restored) & (!unequal | known_after(&facts));
        transfer.used = (new.read | new.popped | matched.stored | new.sources(passed_on)) - known;
        transfer.saved = matched.saved - known;
        transfer.kept -= known
            .iter()
            .filter(|&reg| old.get(reg) == new.get(reg))
            .collect();
        if context != Context::default() {
            position.context = Some(Arc::new(context));
        }
        let mut resumes = Vec::with_capacity(shared);
        for depth in (0..shared).rev() {
            resumes.push(self.resume(depth)?);
        }
        for &block in &old.named_blocks {
            self.enter_from_outside(Ref::branch(block));
        }
        let exit = Exit {
            transfer,
            end: old.at.block,
            targets: Default::default(),
            outside: None,
            resumes,
            facts,
            result: None,
        };
        Ok((exit, position))
    }

    fn compare_history(&self) -> Verdict<Matched> {
        let (old, new) = (self.old, self.new);
        let matched = compare_events(self.scope, old, new)?;
        if matched.has_scratch_stores && !old.may_push {
            return wrong("it overwrites the red zone");
        }
        if self
            .scope
            .terms
            .distance(new.highest_stack, old.highest_stack)
            .is_some_and(|it| it > 0)
        {
            return wrong("it releases more of the stack");
        }
        let mut stayed = new.meant.iter();
        if new.has_moved_fixed_code || !old.meant.iter().all(|meant| stayed.any(|it| it == meant)) {
            return wrong("an instruction that was put there on purpose is gone or has moved");
        }
        let mut expected = old.completed.clone();
        expected.sort_unstable();
        if !new
            .completed
            .iter()
            .all(|page| expected.binary_search(page).is_ok())
        {
            return wrong("it forms an address from another page");
        }
        FramesSeen::compare(&old.seen, &new.seen)?;
        Ok(matched)
    }

    /// How many of the open calls both sides have made. They are the outermost: code that was
    /// inlined or outlined calls nothing but at its very end.
    fn shared_calls(&self, boundary: Boundary) -> Verdict<usize> {
        let (old, new) = (self.old, self.new);
        let with_frames = |run: &Run| run.calls.iter().take_while(|call| call.has_frame).count();
        let count = match boundary {
            Boundary::Inner => with_frames(old).min(with_frames(new)),
            Boundary::Exact if old.calls.len() == new.calls.len() => old.calls.len(),
            Boundary::Exact => return wrong("a call is missing or added"),
        };
        let same_stack = old
            .calls
            .iter()
            .zip(&new.calls)
            .take(count)
            .all(|(old, new)| old.stack == new.stack);
        let mut slots = old
            .return_slots
            .iter()
            .filter(|slot| usize::from(slot.1) < count);
        if !same_stack || !slots.all(|slot| new.return_slots.contains(slot)) {
            return wrong("a call has another stack");
        }
        Ok(count)
    }

    fn stack_shift(&self, boundary: Boundary, shared: usize) -> Verdict<i32> {
        let scope = &*self.scope;
        let shift = scope
            .terms
            .distance(self.new.stack(scope), self.old.stack(scope));
        let is_inlined = self.old.calls.len() > shared;
        match shift.and_then(|shift| i32::try_from(shift).ok()) {
            Some(0) => Ok(0),
            Some(shift) if boundary == Boundary::Inner && (shift < 0 || is_inlined) => Ok(shift),
            _ => wrong("the stack pointer differs"),
        }
    }

    /// The calls that only one side has made.
    fn open_calls(&self, shared: usize) -> Verdict<Context> {
        let mut context = Context::default();
        for run in [self.old, self.new] {
            let above_stack =
                |address| match self.scope.terms.distance(address, run.stack(self.scope)) {
                    Some(distance) => Ok(distance),
                    None => {
                        undecided("a call that only one side makes has a frame of unknown size")
                    }
                };
            for call in &run.calls[shared..] {
                context.calls.push(OpenCall {
                    side: run.side,
                    at: call.at,
                    stack: above_stack(call.stack)?,
                    has_frame: call.has_frame,
                });
            }
            for &(slot, depth) in &run.return_slots {
                if (shared..run.calls.len()).contains(&depth.into()) {
                    context
                        .return_slots
                        .push((run.side, above_stack(slot)?, depth - shared as u8));
                }
            }
        }
        Ok(context)
    }

    /// The depth among the calls that stay open, if `reg` holds the return address of one.
    fn open_return(&self, run: &Run, reg: Reg, shared: usize) -> Option<Binding> {
        match self.scope.terms.exactly(run.get(reg)) {
            Some(Term::ReturnAddress(depth))
                if (shared..run.calls.len()).contains(&depth.into()) =>
            {
                Some(Binding::ReturnAddress(depth - shared as u8))
            }
            _ => None,
        }
    }

    fn is_same(&mut self, one: Value, other: Value) -> bool {
        one == other || self.scope.terms.resolve(one) == self.scope.terms.resolve(other)
    }

    fn compare_registers(
        &mut self,
        boundary: Boundary,
        shared: usize,
        context: &mut Context,
    ) -> Transfer {
        let (old, new, convention) = (self.old, self.new, self.scope.programs.convention);
        let mut transfer = Transfer {
            kept: !new.written,
            changed: old.written,
            changed_after: new.written,
            ..Transfer::default()
        };
        for reg in (old.written & RegSet::GENERAL).iter() {
            if let Some(known) = value_before(self.facts, reg)
                && Known::of(self.scope, old.get(reg)) == Some(known)
            {
                transfer.changed = transfer.changed.without(reg);
            }
        }
        transfer.clobbered =
            (transfer.changed - convention.callee_saved) | (transfer.changed & old.seen.unsaved());

        let is_in_context = !context.calls.is_empty();
        let mut own = Vec::new();
        for reg in (old.written | new.written | self.bound)
            .without(convention.stack_pointer)
            .iter()
        {
            let mut is_comparable = true;
            if is_in_context {
                if let Some(binding) = self.open_return(old, reg, shared) {
                    context.bindings.push((Side::Before, reg, binding));
                    is_comparable = false;
                }
                if let Some(binding) = self.open_return(new, reg, shared) {
                    own.push((Side::After, reg, binding));
                    continue;
                }
            }
            if is_comparable && self.is_same(old.get(reg), new.get(reg)) {
                if new.calls.len() > shared && reg.is_general() {
                    self.first_holder(new.get(reg), context);
                }
                continue;
            }
            if Some(reg) == convention.link
                && self.differs_only_if_spent(old.get(reg), new.get(reg))
            {
                transfer.kept -= reg.into();
                continue;
            }
            // A routine may have a value in another register.
            let is_in_routine = boundary == Boundary::Inner && new.calls.len() > shared;
            let mut binding = None;
            if is_in_routine && reg.is_general() && (new.written | self.bound).contains(reg) {
                binding = self.first_holder(new.get(reg), context).map(Binding::Old);
            }
            match binding {
                Some(binding) => own.push((Side::After, reg, binding)),
                None if self.scope.is_base(old.get(reg)) => transfer.lost_bases |= reg.into(),
                None => transfer.spoilt |= reg.into(),
            }
        }
        context.bindings.extend(own);
        transfer
    }

    /// The link register, if the old code has there the return address of a call that has ended. No
    /// correct program uses that.
    fn spent_link(&self) -> RegSet {
        let link = self.scope.programs.convention.link.into_iter();
        link.filter(|&link| self.is_spent(self.old.get(link)))
            .collect()
    }

    fn is_spent(&self, value: Value) -> bool {
        match self.scope.terms.exactly(value) {
            Some(Term::ReturnAddress(depth)) => usize::from(depth) >= self.old.calls.len(),
            _ => false,
        }
    }

    /// A conditional write may have replaced such an address.
    fn differs_only_if_spent(&self, old: Value, new: Value) -> bool {
        match [old, new].map(|value| self.scope.terms.exactly(value)) {
            [
                Some(Term::Select {
                    condition,
                    then,
                    otherwise,
                }),
                Some(Term::Select {
                    condition: new_condition,
                    then: new_then,
                    otherwise: new_otherwise,
                }),
            ] if condition == new_condition => {
                self.differs_only_if_spent(then, new_then)
                    && self.differs_only_if_spent(otherwise, new_otherwise)
            }
            _ => old == new || self.is_spent(old),
        }
    }

    /// The first register in which the old code has `value`. Binds the others to it, since the
    /// routine's register may stand for any of them.
    fn first_holder(&self, value: Value, context: &mut Context) -> Option<Reg> {
        if matches!(self.scope.terms.term(value), Term::ReturnAddress(_)) {
            return None;
        }
        let convention = self.scope.programs.convention;
        let general = convention.general.without(convention.stack_pointer);
        let mut holders = general.iter().filter(|&other| self.old.get(other) == value);
        let first = holders.next()?;
        for other in holders {
            let binding = (Side::Before, other, Binding::Old(first));
            if !context.bindings.contains(&binding) {
                context.bindings.push(binding);
            }
        }
        Some(first)
    }

    /// `depth` is that of the frame in which control goes on.
    fn facts_at_end(&mut self, depth: usize) -> Vec<Fact> {
        let (old, new) = (self.old, self.new);
        let registers = self
            .facts
            .iter()
            .filter(|fact| matches!(fact, Fact::Holds { .. }));
        let mut facts: Vec<Fact> = registers
            .filter_map(|fact| fact.without(old.written, new.written))
            .collect();
        let stack_pointer = self.scope.programs.convention.stack_pointer;
        for reg in ((old.written | new.written) - RegSet::VECTORS)
            .without(stack_pointer)
            .iter()
        {
            let [before, after] = [old, new].map(|run| match run.written.contains(reg) {
                true => Known::of(self.scope, run.get(reg)),
                false => None,
            });
            let holds = |known| Fact::Holds {
                reg,
                known,
                before: before == Some(known),
                after: after == Some(known),
            };
            facts.extend(before.map(holds));
            // A fact about a copy would make its source needed, and a base need not be there.
            let sources = new.sources(reg.into()) - known_after(self.facts);
            let is_copied_base = !sources.is_empty() && self.scope.is_base(new.get(reg));
            if after != before && !is_copied_base {
                facts.extend(after.map(holds));
            }
        }
        facts.extend(self.got_slots(depth));
        facts
    }

    /// The registers that a callee may save, in which the new code has a known value in place of a
    /// base.
    fn stand_ins(&self, facts: &[Fact]) -> RegSet {
        let stand_in = |fact: &Fact| match *fact {
            Fact::Holds {
                reg, before: false, ..
            } if self.scope.is_base(self.old.get(reg)) => Some(reg),
            _ => None,
        };
        facts.iter().filter_map(stand_in).collect::<RegSet>()
            & self.scope.programs.convention.callee_saved
    }

    /// Those in the frame at `depth`, which end where its caller's and its callee's begin.
    fn got_slots(&self, depth: usize) -> impl Iterator<Item = Fact> {
        let (old, terms) = (self.old, &self.scope.terms);
        let fact = move |&slot: &Value| {
            let distance = terms.distance(slot, old.cfa_at_depth(self.scope, depth)?)?;
            let from_top = old
                .calls
                .get(depth)
                .and_then(|call| terms.distance(slot, call.stack));
            let is_own = (depth == 0 || distance < 0) && from_top.is_none_or(|it| it >= 0);
            is_own.then_some(Fact::GotSlot(distance))
        };
        old.got_slots.iter().filter_map(fact)
    }

    fn resume(&mut self, depth: usize) -> Verdict<Resume<Position>> {
        let (old, new) = (&self.old.calls[depth], &self.new.calls[depth]);
        let mut restored: Vec<Fact> = self.got_slots(depth).collect();
        for reg in old.got_holders.iter() {
            let got = self.scope.got();
            restored.extend(Known::of(self.scope, got).map(|got| Fact::before(reg, got)));
        }
        let programs = self.scope.programs;
        let calls = [
            programs.inst(Side::Before, old.at),
            programs.inst(Side::After, new.at),
        ];
        compare_rows(calls[0], calls[1])?;
        Ok(Resume {
            then: Position::new(old.at.next(), new.at.next()),
            pad: self.landing(calls)?,
            restored: restored.into(),
            preserved: if old.has_frame {
                RegSet::EMPTY
            } else {
                programs.convention.callee_saved
            },
            saved: calls[0]
                .unwind
                .row()
                .map_or(RegSet::EMPTY, |row| programs.rows[row].saved),
        })
    }

    fn landing(&mut self, calls: [&Inst; 2]) -> Verdict<Option<Position>> {
        let programs = self.scope.programs;
        let [old, new] = calls.map(Inst::handler);
        if old == Handler::Never || (old, new) == (Handler::Propagate, Handler::Propagate) {
            return Ok(None);
        }
        let Some((old_actions, new_actions)) = old.actions().zip(new.actions()) else {
            return wrong("a call has another exception handler");
        };
        let mut expected = programs.before.actions[old_actions].clone();
        self.enter_from_outside(expected.personality);
        for reference in expected.references_mut() {
            *reference = programs.renamed(Side::Before, *reference);
        }
        match (old, new) {
            _ if expected != programs.after.actions[new_actions] => {
                wrong("a call catches other exceptions")
            }
            (Handler::Unlisted(_), Handler::Unlisted(_)) => Ok(None),
            (
                Handler::Land {
                    pad: old_pad,
                    args_size: old_size,
                    ..
                },
                Handler::Land { pad, args_size, .. },
            ) if args_size <= old_size => Ok(Some(Position {
                stack_shift: i32::from(args_size) - i32::from(old_size),
                ..Position::new(Point::start(old_pad), Point::start(pad))
            })),
            _ => wrong("a call has another exception handler"),
        }
    }

    fn enter_from_outside(&mut self, address: Ref) {
        self.entries.extend(entry_at(self.scope.programs, address));
    }
}

/// The entry that an address of the old code gives, if the new code has that address too.
pub fn entry_at(programs: &Programs, address: Ref) -> Option<Entry> {
    let (before, after) = (
        address.block()?,
        programs.renamed(Side::Before, address).block()?,
    );
    programs.presence[after].is_named.then_some(Entry {
        before,
        after,
        is_private: false,
    })
}
