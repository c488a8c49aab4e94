//! Runs both programs from one position to the next.
//!
//! The two take turns. Each runs until it has to choose where to go, or leaves the model. If both
//! then stand at the same choice, the segment is [cut](super::cut). If not, one of them can go on
//! alone: into a call that the other has inlined or outlined, or past a branch whose outcome is
//! known. A branch that only the old code has is followed both ways.

use sotrim_cfg::{BlockId, Cases, Handler, Marks, Ref, TableId, Target};
use sotrim_isa::{Flow, RegSet};

use super::cut::{Boundary, Cut, Ending, compare_events, entry_at};
use super::exit::{Entry, Exit, Outside, Transfer};
use super::facts::{Fact, Known};
use super::position::{Binding, Position};
use super::programs::{Point, Programs, Side};
use super::run::{Run, Scope, Stop};
use super::terms::Value;
use super::unwinding::compare_rows;
use super::{Failure, Verdict, undecided, wrong};

/// The most branches that only the old code has, in one segment.
const MOST_FORKS: usize = 256;
/// The most empty blocks that are looked through for a second branch on the same condition.
const LONGEST_CHAIN: usize = 16;

/// What came of running a segment.
#[derive(Default)]
pub struct Findings {
    pub exits: Vec<Exit<Position>>,
    pub entries: Vec<Entry>,
    /// With the blocks that the old code was in.
    pub failure: Option<(Failure, Vec<BlockId>)>,
}

/// The two sides on one way through a segment.
#[derive(Clone)]
struct Path {
    old: Run,
    new: Run,
    /// Conditions whose outcome is known on this way.
    assumed: Vec<(Value, bool)>,
    /// The labels that the old code has offered in vain.
    offered: Vec<BlockId>,
}

/// Runs any number of segments, one after the other.
pub struct SegmentRunner<'a> {
    scope: Scope<'a>,
    /// Kept for the room in its lists.
    spare: Option<Box<Path>>,
    findings: Findings,
    bound: RegSet,
    facts: Vec<Fact>,
    forks: usize,
    /// The ways that are still to be followed, each with where the new code waits.
    untaken: Vec<(Path, Stop)>,
}

/// What to do about two stops.
enum Move {
    Done,
    Advance(Side),
}

impl<'a> SegmentRunner<'a> {
    pub fn new(programs: &'a Programs<'a>) -> SegmentRunner<'a> {
        SegmentRunner {
            scope: Scope::new(programs),
            spare: None,
            findings: Findings::default(),
            bound: RegSet::EMPTY,
            facts: Vec::new(),
            forks: 0,
            untaken: Vec::new(),
        }
    }

    pub fn run(&mut self, position: &Position, facts: &[Fact]) -> Findings {
        let programs = self.scope.programs;
        if programs.before.blocks[position.before.block].is_dispatcher() {
            return self.dispatcher(position, facts);
        }
        let mut path = self.spare.take().unwrap_or_else(|| {
            Box::new(Path {
                old: Run::new(Side::Before, position.before),
                new: Run::new(Side::After, position.after),
                assumed: Vec::new(),
                offered: Vec::new(),
            })
        });
        path.assumed.clear();
        path.offered.clear();
        self.scope.terms.clear();
        self.untaken.clear();
        self.facts.clear();
        self.facts.extend_from_slice(facts);
        let bindings = position
            .context
            .iter()
            .flat_map(|context| &context.bindings);
        (self.bound, self.forks) = (bindings.map(|binding| binding.1).collect(), 0);
        position.start(facts, &mut self.scope, &mut path.old, &mut path.new);

        if let Err(failure) = self.begin(&mut path, position.is_taken) {
            let callers = path.old.calls.iter().map(|call| call.at.block);
            let blocks = callers
                .chain([position.before.block, path.old.at.block])
                .collect();
            self.findings.failure = Some((failure, blocks));
            self.findings.exits.clear();
        }
        self.spare = Some(path);
        std::mem::take(&mut self.findings)
    }

    /// A block that only lists the labels of several jumps.
    fn dispatcher(&self, position: &Position, facts: &[Fact]) -> Findings {
        let exit = Exit {
            transfer: Transfer {
                kept: RegSet::ALL,
                ..Transfer::default()
            },
            end: position.before.block,
            targets: self.labels(position.before.block).into(),
            outside: None,
            resumes: Vec::new(),
            facts: facts.to_vec(),
            result: None,
        };
        Findings {
            exits: vec![exit],
            ..Findings::default()
        }
    }

    /// Where the indirect jump at the end of a block of the old code may go within the model.
    fn labels(&self, jump: BlockId) -> Vec<Position> {
        let programs = self.scope.programs;
        let Cases::Labels(labels) = &programs.before.blocks[jump].cases else {
            return Vec::new();
        };
        let mut positions = Vec::new();
        for &label in labels {
            let by_address = entry_at(programs, Ref::branch(label)).map(|entry| entry.after);
            let by_table = programs
                .table_entries
                .get(&label)
                .into_iter()
                .flatten()
                .copied();
            let own = programs.before.blocks[label]
                .is_dispatcher()
                .then_some(label);
            let partners = by_address.into_iter().chain(by_table).chain(own);
            positions
                .extend(partners.map(|new| Position::new(Point::start(label), Point::start(new))));
        }
        positions
    }

    /// Goes past the branch that the new code starts with, if its outcome is known. The old code may
    /// have that branch too.
    fn begin(&mut self, path: &mut Path, is_taken: Option<bool>) -> Verdict {
        let programs = self.scope.programs;
        let mut old = path.old.advance(&mut self.scope, None);
        if let Some(is_taken) = is_taken
            && let Stop::Branch(condition) = path.new.advance(&mut self.scope, None)
        {
            path.assumed.push((condition, is_taken));
            path.new.seen.clear();
            path.new.take(programs, is_taken);
            if let Stop::Branch(first) = old
                && let Some(is_same) = self.agreement(condition, first)
            {
                path.old.take(programs, is_taken == is_same);
                old = path.old.advance(&mut self.scope, None);
            }
        }
        self.follow(path, old, None)?;
        while let Some((other, waiting)) = self.untaken.pop() {
            *path = other;
            let old = path.old.advance(&mut self.scope, None);
            self.follow(path, old, Some(waiting))?;
        }
        Ok(())
    }

    /// `old` and `waiting` are where the two sides have stopped.
    fn follow(&mut self, path: &mut Path, mut old: Stop, mut waiting: Option<Stop>) -> Verdict {
        loop {
            let label = (old == Stop::Label).then_some(path.old.at.block);
            let new = *waiting.get_or_insert_with(|| {
                let mut stop = path.new.advance(&mut self.scope, label);
                for _ in 0..label.map_or(0, |label| path.old.rounds(label)) {
                    if stop == Stop::Label {
                        stop = path.new.advance(&mut self.scope, label);
                    }
                }
                stop
            });
            match self.weigh(path, old, new)? {
                Move::Done => return Ok(()),
                Move::Advance(Side::Before) => old = path.old.advance(&mut self.scope, None),
                Move::Advance(Side::After) => waiting = None,
            }
        }
    }

    fn weigh(&mut self, path: &mut Path, old: Stop, new: Stop) -> Verdict<Move> {
        let programs = self.scope.programs;
        match (old, new) {
            (Stop::Label, Stop::Label) => return self.go_on(path, Boundary::Inner),
            (Stop::Label, _) if !path.offered.contains(&path.old.at.block) => {
                path.offered.push(path.old.at.block);
                return Ok(Move::Advance(Side::Before));
            }
            // Both are in loops that do nothing, or the cut fails.
            (Stop::Label | Stop::Runaway, Stop::Runaway) if path.old.events.is_empty() => {
                return self.go_on(path, Boundary::Inner);
            }
            (Stop::Runaway, Stop::Entered) => return Ok(Move::Advance(Side::After)),
            (Stop::Runaway | Stop::TooDeep, _) | (_, Stop::Runaway | Stop::TooDeep) => {
                return undecided("it runs too long without a branch");
            }
            (Stop::Entered, Stop::Entered) => return self.both_entered(path),
            (Stop::Branch(old), Stop::Branch(new)) => {
                if let Some(cut) = self.cut_at_partners(path, old, new)? {
                    return self.branch(path, cut, old, new);
                }
            }
            (Stop::Leave(old), Stop::Leave(new)) if old == new => return self.leave(path),
            _ => {}
        }
        // The old code goes first only where the new code is known to have dropped its branch.
        let outcome = self.outcome(path, old);
        let is_dropped = || programs.hints.is_dropped(path.old.inst(programs).origin);
        let is_new_at_branch = matches!(new, Stop::Branch(_));
        if let Some(is_taken) = outcome
            && (is_new_at_branch || is_dropped())
        {
            path.old.take(programs, is_taken);
            return Ok(Move::Advance(Side::Before));
        }
        if let Stop::Branch(condition) = old
            && is_dropped()
        {
            return self.fork(path, condition, new);
        }
        if new == Stop::Entered && matches!(old, Stop::Leave(_)) && self.pass(&mut path.old, old) {
            return Ok(Move::Advance(Side::Before));
        }
        if old == Stop::Entered {
            let lags = matches!(new, Stop::Leave(_)) && self.pass(&mut path.new, new);
            return Ok(Move::Advance(if lags { Side::After } else { Side::Before }));
        }
        if self.pass(&mut path.new, new) {
            return Ok(Move::Advance(Side::After));
        }
        if let Some(is_taken) = outcome {
            path.old.take(programs, is_taken);
            return Ok(Move::Advance(Side::Before));
        }
        if self.pass(&mut path.old, old) {
            return Ok(Move::Advance(Side::Before));
        }
        if let Some(is_taken) = self.outcome(path, new) {
            path.new.take(programs, is_taken);
            return Ok(Move::Advance(Side::After));
        }
        match (old, new) {
            (Stop::Branch(condition), _) => self.fork(path, condition, new),
            (Stop::Dispatch(old, old_table), Stop::Dispatch(new, table)) if old == new => {
                self.dispatch(path, old_table, table)
            }
            (Stop::Return(old), Stop::Return(new)) if old == new => self.ret(path),
            (Stop::Observed, Stop::Observed) => self.observe(path),
            (Stop::Nowhere, Stop::Nowhere | Stop::Observed) => {
                compare_events(&self.scope, &path.old, &path.new).map(|_| Move::Done)
            }
            _ => wrong("control goes elsewhere"),
        }
    }

    /// Lets a side go on from a stop at which it has no choice.
    fn pass(&self, run: &mut Run, stop: Stop) -> bool {
        match stop {
            Stop::Entered => true,
            Stop::Leave(address) => {
                let programs = self.scope.programs;
                let Some((Target::Block(block), 0)) = self.scope.target_of(address) else {
                    return false;
                };
                let exists = programs.of(run.side).blocks.get(block).is_some();
                if exists {
                    run.follow(block);
                }
                exists
            }
            _ => false,
        }
    }

    /// Whether the branch at a stop is taken, if that is known.
    fn outcome(&mut self, path: &Path, stop: Stop) -> Option<bool> {
        let Stop::Branch(condition) = stop else {
            return None;
        };
        if let Some(truth) = condition.as_number() {
            return Some(truth != 0);
        }
        path.assumed.iter().find_map(|&(assumed, truth)| {
            self.agreement(assumed, condition)
                .map(|is_same| truth == is_same)
        })
    }

    /// Whether two conditions are the same or opposite, if they are either.
    fn agreement(&mut self, one: Value, other: Value) -> Option<bool> {
        if one == other {
            return Some(true);
        }
        (self.scope.terms.not(one) == other).then_some(false)
    }

    /// The cut at two branches, if they are one and the same. The conditions alone do not show
    /// that: the old branch may be gone, and a later one have the same. To pair those whose outcome
    /// is known too keeps loops from being unrolled.
    fn cut_at_partners(&mut self, path: &Path, old: Value, new: Value) -> Verdict<Option<Ending>> {
        let programs = self.scope.programs;
        let origin = path.old.inst(programs).origin;
        let is_dropped = programs.hints.is_dropped(origin);
        let origins = || {
            programs
                .after
                .lineage
                .origins(path.new.inst(programs).trace())
        };
        if is_dropped && !origins().contains(&origin) {
            return Ok(None);
        }
        let is_known = self.outcome(path, Stop::Branch(old)).is_some();
        match self.agreement(old, new) {
            Some(true) if is_known => {
                // Inlined copies of a branch share its origin, but each tests its own values.
                let tested = path.old.inst(programs).op.effects.reads;
                let is_own_copy =
                    |(exit, _): &Ending| !is_dropped || !exit.transfer.spoilt.intersects(tested);
                Ok(self.cut(path, Boundary::Inner).ok().filter(is_own_copy))
            }
            _ if is_known => Ok(None),
            Some(_) if is_dropped => Ok(self.cut(path, Boundary::Inner).ok()),
            Some(_) => self.cut(path, Boundary::Inner).map(Some),
            None => Ok(None),
        }
    }

    fn both_entered(&mut self, path: &Path) -> Verdict<Move> {
        let (old, new, scope) = (&path.old, &path.new, &self.scope);
        let is_same_call = old.calls.len() == new.calls.len()
            && seem_one_call(scope.programs, old, new)
            && old.stack(scope) == new.stack(scope)
            && old
                .calls
                .iter()
                .zip(&new.calls)
                .all(|(old, new)| may_be_same(scope.programs, old.at, new.at))
            && compare_events(scope, old, new).is_ok();
        if is_same_call {
            return self.go_on(path, Boundary::Exact);
        }
        let lags = new.calls.len() < old.calls.len()
            && old.calls[new.calls.len() - 1].has_frame
            && !scope
                .programs
                .hints
                .is_dropped(old.innermost_call(scope.programs).origin);
        Ok(Move::Advance(if lags { Side::After } else { Side::Before }))
    }

    fn cut(&mut self, path: &Path, boundary: Boundary) -> Verdict<Ending> {
        let mut cut = Cut {
            scope: &mut self.scope,
            old: &path.old,
            new: &path.new,
            bound: self.bound,
            facts: &self.facts,
            entries: &mut self.findings.entries,
        };
        cut.finish(boundary)
    }

    fn add(&mut self, exit: Exit<Position>) -> Verdict<Move> {
        self.findings.exits.push(exit);
        Ok(Move::Done)
    }

    /// Cuts where the two sides stand.
    fn go_on(&mut self, path: &Path, boundary: Boundary) -> Verdict<Move> {
        let (mut exit, position) = self.cut(path, boundary)?;
        exit.targets.push(position);
        self.add(exit)
    }

    fn branch(&mut self, path: &Path, cut: Ending, old: Value, new: Value) -> Verdict<Move> {
        let (programs, (mut exit, here)) = (self.scope.programs, cut);
        let outcome = self.outcome(path, Stop::Branch(old));
        for is_taken in [false, true] {
            if outcome.is_some_and(|outcome| outcome != is_taken) {
                continue;
            }
            let is_new_taken = is_taken == (old == new);
            let mut position = Position {
                before: path.old.arm(programs, is_taken),
                after: path.new.arm(programs, is_new_taken),
                ..here.clone()
            };
            if let Some((relay, is_same)) = self.repeated_branch(&path.new, new, position.after) {
                (position.after, position.is_taken) = (relay, Some(is_new_taken == is_same));
            }
            exit.targets.push(position);
        }
        self.add(exit)
    }

    /// If the first instruction from `to` on tests the same as the branch that `run` stands at:
    /// where that is, and whether it has the same sense.
    fn repeated_branch(&mut self, run: &Run, condition: Value, to: Point) -> Option<(Point, bool)> {
        let programs = self.scope.programs;
        let blocks = &programs.after.blocks;
        let chain = std::iter::successors(Some(to.block), |&block| blocks[block].next);
        let block = chain
            .take(LONGEST_CHAIN)
            .find(|&block| !blocks[block].insts.is_empty())?;
        let second = blocks[block].insts[0].op;
        if to.index != 0
            || second.flow != Flow::Branch
            || second.effects != run.inst(programs).op.effects
        {
            return None;
        }
        let mut trial = run.clone();
        trial.at = Point::start(block);
        let Stop::Branch(again) = trial.advance(&mut self.scope, None) else {
            return None;
        };
        Some((trial.at, self.agreement(condition, again)?))
    }

    fn fork(&mut self, path: &mut Path, condition: Value, waiting: Stop) -> Verdict<Move> {
        self.forks += 1;
        if self.forks > MOST_FORKS {
            return undecided("too many of its branches are gone");
        }
        let mut other = path.clone();
        for (path, is_taken) in [(path, false), (&mut other, true)] {
            path.assumed.push((condition, is_taken));
            path.old.take(self.scope.programs, is_taken);
        }
        self.untaken.push((other, waiting));
        Ok(Move::Advance(Side::Before))
    }

    fn dispatch(&mut self, path: &Path, old_table: TableId, table: TableId) -> Verdict<Move> {
        let programs = self.scope.programs;
        let (old, new) = (
            &programs.before.tables[old_table],
            &programs.after.tables[table],
        );
        if programs.renamed_target(Target::Table(old_table)) != Target::Table(table)
            || old.targets.len() != new.targets.len()
        {
            return wrong("a jump has another table");
        }
        self.compare_fences(path)?;
        let (mut exit, here) = self.cut(path, Boundary::Inner)?;
        let mut cases: Vec<_> = old.targets.iter().zip(&new.targets).collect();
        cases.sort_unstable();
        cases.dedup();
        exit.targets
            .extend(cases.into_iter().map(|(&old, &new)| Position {
                before: Point::start(old),
                after: Point::start(new),
                ..here.clone()
            }));
        self.add(exit)
    }

    fn leave(&mut self, path: &Path) -> Verdict<Move> {
        let programs = self.scope.programs;
        let transfer = path.old.inst(programs);
        self.compare_fences(path)?;
        let (mut exit, _) = self.cut(path, Boundary::Exact)?;
        if transfer.op.flow == Flow::JumpIndirect {
            exit.targets = self.labels(path.old.at.block).into();
        }
        let is_opaque = matches!(transfer.direct_target(), Some(Target::Data(_)));
        exit.outside = Some(Outside::Callee {
            is_private: is_opaque || transfer.marks.contains(Marks::PRIVATE_CONVENTION),
            is_pointer: transfer.operand().is_none(),
            returns: !programs.never_returns(transfer),
        });
        self.add(exit)
    }

    fn ret(&mut self, path: &Path) -> Verdict<Move> {
        self.compare_fences(path)?;
        let (mut exit, _) = self.cut(path, Boundary::Exact)?;
        let marks = path.old.inst(self.scope.programs).marks;
        exit.outside = Some(Outside::Return {
            is_private: marks.contains(Marks::PRIVATE_CONVENTION),
            leaves_flags: !path.old.flags_are_leftover,
        });
        self.add(exit)
    }

    fn observe(&mut self, path: &Path) -> Verdict<Move> {
        let inst = path.old.inst(self.scope.programs);
        let (mut exit, here) = self.cut(path, Boundary::Inner)?;
        if here.stack_shift != 0 && path.old.calls.len() == path.new.calls.len() {
            return wrong("the stack pointer differs");
        }
        // It may change any register, but has no business with the compiler's own slots.
        exit.facts.retain(|fact| matches!(fact, Fact::GotSlot(_)));
        // A caller gets the address of the GOT back, whether or not both sides made the call.
        if !path.old.calls.is_empty() {
            for reg in path.old.got_holders(&self.scope).iter() {
                let got = Known::of(&mut self.scope, path.old.get(reg));
                exit.facts.extend(got.map(|got| Fact::before(reg, got)));
            }
        }
        (exit.transfer.changed, exit.transfer.changed_after) = (RegSet::ALL, RegSet::ALL);
        // The observer must find each register as it was, whatever else is known of it.
        let mut context = here.context.as_deref().cloned().unwrap_or_default();
        for (_, reg, _) in context
            .bindings
            .extract_if(.., |it| !matches!(it.2, Binding::ReturnAddress(_)))
        {
            if path.old.get(reg) != path.new.get(reg) {
                exit.transfer.spoilt |= reg.into();
            }
        }
        exit.outside = Some(Outside::Observer {
            is_private: inst.marks.contains(Marks::PRIVATE_CONVENTION),
            is_trap: inst.op.flow == Flow::Trap && path.old.calls.is_empty(),
        });
        exit.targets.push(Position {
            is_past_observer: true,
            context: (context != Default::default()).then(|| context.into()),
            ..here
        });
        self.add(exit)
    }

    fn compare_fences(&self, path: &Path) -> Verdict {
        let programs = self.scope.programs;
        let [old, new] = [&path.old, &path.new].map(|run| run.inst(programs));
        if old.marks.contains(Marks::FENCED)
            && !new.marks.contains(Marks::FENCED)
            && !new.op.flow.is_call()
        {
            return wrong("a barrier against speculation is gone");
        }
        Ok(())
    }
}

/// Whether a call of the new code may stand for one of the old. A routine may have come to end in
/// the very function that was inlined where it is called.
fn may_be_same(programs: &Programs, old: Point, new: Point) -> bool {
    let (old, new) = (
        programs.inst(Side::Before, old),
        programs.inst(Side::After, new),
    );
    compare_rows(old, new).is_ok()
        && (old.handler() == Handler::Never || new.handler() != Handler::Never)
}

/// Whether the hints say that the calls which both sides have just made are the same.
fn seem_one_call(programs: &Programs, old: &Run, new: &Run) -> bool {
    let (origin, call) = (
        old.innermost_call(programs).origin,
        new.innermost_call(programs),
    );
    let has_same_body = programs
        .hints
        .bodies(old.at.block)
        .any(|it| it == new.at.block || has_become_first(programs, it, new.at.block));
    let stands_for_it = || {
        programs
            .after
            .lineage
            .origins(call.trace())
            .contains(&origin)
    };
    has_same_body && (!programs.hints.is_dropped(origin) || stands_for_it())
}

/// Whether calls of `old` may go to the block after it, once it has nothing left to do.
fn has_become_first(programs: &Programs, old: BlockId, new: BlockId) -> bool {
    let function = |block| programs.before.blocks.get(block).map(|it| it.function);
    function(old).is_some() && function(old) == function(new)
}
