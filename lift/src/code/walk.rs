//! Follows control through a cluster of units, with the frame at each instruction.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::Target;
use sotrim_cfg::frame::{Area, Frame, Observed, Value};
use sotrim_isa::{Flow, RegSet};

use super::callees::{Callees, depth};
use super::facts::{Goal, Tracker};
use super::outline::continues;
use super::reason::Reason;
use super::tables::Table;
use super::unit::{Code, Destination, Kind, Landing, Place, Point, UnitId};
use super::uses::Survey;

/// Each round but the last finds a table, which may cut short one that was read before it.
const MAX_ROUNDS: usize = 32;
/// Compiled code settles after a few visits to each instruction.
const MAX_VISITS: usize = 256;
/// LLVM's outliner may run again on its own output.
const MAX_OUTLINED_DEPTH: usize = 8;

/// What holds once the frames have settled.
#[derive(Default)]
pub struct Walked {
    pub problem: Option<Reason>,
    /// The instructions that control reaches other than from the one before.
    pub leaders: FxHashSet<Point>,
    /// The no-ops that follow a call are among them, since its return is taken to skip those.
    pub unreached: FxHashSet<Point>,
    /// The instructions whose unwind row is false.
    pub refuted: FxHashSet<Point>,
    pub tables: BTreeMap<Place, Table>,
    /// The table of each indirect jump that has one.
    pub dispatches: FxHashMap<Point, Place>,
    /// Whether an indirect jump goes somewhere that is not known to be a whole pointer.
    pub jumps_blindly: bool,
    /// Whether an indirect jump with no table is taken while the function has a frame.
    pub jumps_within_frame: bool,
    pub observed: Observed,
    /// The registers that may not reach some return or tail call as they were at the entry.
    pub changed: RegSet,
    /// Whether it has a way out other than tail calls.
    pub returns: bool,
}

struct Walk<'a> {
    code: &'a Code<'a>,
    survey: &'a Survey,
    callees: &'a Callees,
    cluster: usize,
    labels: Vec<Point>,
    tracker: Tracker<'a>,
    leaders: FxHashSet<Point>,
    table_starts: BTreeSet<Place>,
    frames: BTreeMap<Point, Frame>,
    ready: BTreeSet<Point>,
    /// Edges that may never be taken wait until all others are done. Keyed by suspicion, source and destination.
    doubtful: BTreeMap<(bool, Point, Point), Frame>,
    /// What all jumps to labels agree on: those inside a frame, and those that may be tail calls. It is passed on only
    /// when it changes, or the work would grow with the product of jumps and labels.
    at_labels: [Option<Frame>; 2],
    /// What is left of the work that the cluster may take.
    budget: usize,
    reached: FxHashSet<Point>,
    /// Set for the last visit, which draws the conclusions.
    is_settled: bool,
    walked: Walked,
}

/// How control leaves an outlined sequence.
enum Exit {
    Return(Value),
    TailCall,
    Never,
}

pub fn walk(code: &Code, survey: &Survey, callees: &Callees, cluster: usize) -> Walked {
    let units = &survey.clusters[cluster];
    let insts = || units.iter().flat_map(|&unit| code.points(unit));
    let is_indirect =
        |flow, kind| flow == Flow::JumpIndirect || (flow, kind) == (Flow::CallIndirect, Kind::Handwritten);
    let needs_facts = insts().any(|(point, inst)| is_indirect(inst.op.flow, code.units[point.unit].kind));
    let labels = survey.labels(cluster);
    let roots = roots(code, survey, callees, units);
    let mut leaders: FxHashSet<Point> = roots.iter().chain(&labels).copied().collect();
    leaders.extend(units.iter().map(|&unit| Point::start(unit)));
    for (point, inst) in insts() {
        if let Some(Destination::At(to)) = code.destination(point) {
            leaders.extend((survey.cluster_of[to.unit] == cluster).then_some(to));
        }
        leaders.extend(
            code.units[point.unit].inline_cases(point.index).into_iter().flatten().map(|&case| point.with(case)),
        );
        if let Landing::Pad { index, .. } = inst.landing {
            leaders.insert(point.with(index as usize));
        }
    }
    let mut walk = Walk {
        code,
        survey,
        callees,
        cluster,
        labels,
        tracker: Tracker::new(code, needs_facts),
        leaders: leaders.clone(),
        table_starts: BTreeSet::new(),
        frames: BTreeMap::new(),
        ready: BTreeSet::new(),
        doubtful: BTreeMap::new(),
        at_labels: [None, None],
        budget: 0,
        reached: FxHashSet::default(),
        is_settled: false,
        walked: Walked::default(),
    };
    let budget = insts().count() * MAX_VISITS;
    if !(0..MAX_ROUNDS).map_while(|_| walk.round(&roots, budget)).any(|is_stable| is_stable) {
        return Walked { problem: Some(Reason::TooComplex), ..Walked::default() };
    }
    walk.is_settled = true;
    for (start, frame) in std::mem::take(&mut walk.frames) {
        walk.block(start, frame);
    }
    leaders.extend(walk.walked.tables.values().flat_map(|table| &table.targets));
    if roots.is_empty() && !units.iter().all(|&unit| callees.is_outlined(unit)) {
        walk.refuse(Reason::Unreached);
    }
    let unreached = insts().map(|(point, _)| point).filter(|point| !walk.reached.contains(point)).collect();
    Walked { leaders, unreached, ..walk.walked }
}

/// The instructions that are entered with a fresh frame.
fn roots(code: &Code, survey: &Survey, callees: &Callees, units: &[UnitId]) -> Vec<Point> {
    let mut roots = Vec::new();
    for &unit in units {
        let (uses, start) = (&survey.uses[unit], Point::start(unit));
        roots.extend(uses.taken.iter().map(|&index| start.with(index)));
        if callees.is_outlined(unit) {
            continue;
        }
        roots.extend(uses.called.iter().map(|&index| start.with(index)));
        match code.units[unit].kind {
            Kind::Compiled => roots.extend((!uses.is_fragment).then_some(start)),
            _ => {
                roots.extend(code.points(unit).map(|(point, _)| point).filter(|&at| code.functions_at(at).count() > 0))
            }
        }
    }
    roots
}

impl Walk<'_> {
    /// Finds all frames afresh, and says whether that found no new table or case. `None` past the budget.
    fn round(&mut self, roots: &[Point], budget: usize) -> Option<bool> {
        (self.at_labels, self.budget) = ([None, None], budget);
        let known = (self.leaders.len(), self.table_starts.len());
        self.frames.clear();
        let entry = Frame::entry(self.code.program.convention());
        roots.iter().for_each(|&root| self.reach(root, &entry));
        loop {
            if let Some(start) = self.ready.pop_first() {
                let count = self.block(start, self.frames[&start].clone());
                self.budget = self.budget.checked_sub(count)?;
            } else if let Some(((_, _, to), frame)) = self.doubtful.pop_first() {
                if self.frames.get(&to).is_none_or(|known| known.agrees_with(&frame)) {
                    self.tracker.is_doubtful = true;
                    self.reach(to, &frame);
                    self.tracker.is_doubtful = false;
                }
            } else {
                return Some(known == (self.leaders.len(), self.table_starts.len()));
            }
        }
    }

    fn refuse(&mut self, reason: Reason) {
        if self.is_settled {
            self.walked.problem.get_or_insert(reason);
        }
    }

    fn reach(&mut self, to: Point, frame: &Frame) {
        if self.is_settled {
            return;
        }
        let changed = match self.frames.get_mut(&to) {
            Some(known) => known.join(frame, &mut self.tracker),
            None => self.frames.insert(to, frame.clone()).is_none(),
        };
        self.ready.extend(changed.then_some(to));
    }

    fn doubt(&mut self, is_suspect: bool, from: Point, to: Point, frame: Frame) {
        if !self.is_settled {
            self.doubtful.insert((is_suspect, from, to), frame);
        }
    }

    /// Runs from a leader to the next, and gives the number of instructions.
    fn block(&mut self, start: Point, mut frame: Frame) -> usize {
        self.tracker.forget_flags();
        let (mut at, mut count) = (start, 1);
        loop {
            self.recover_stack_pointer(at, &mut frame);
            if self.is_settled {
                self.conclude(at, &frame);
            }
            let Some(next) = self.instruction(at, &mut frame) else { return count };
            let is_compiled = self.code.units[at.unit].kind == Kind::Compiled;
            match next {
                Destination::At(next) if next.unit == at.unit && !self.leaders.contains(&next) => at = next,
                Destination::At(next) if next.unit == at.unit && is_compiled && self.code[at].op.flow.is_call() => {
                    self.doubt(self.callees.seldom_returns(self.code, at), at, next, frame);
                    return count;
                }
                Destination::At(to) if to.unit == at.unit || !is_compiled => {
                    self.jump(next, &frame);
                    return count;
                }
                _ => {
                    if !is_compiled {
                        self.refuse(Reason::RunsOff);
                    }
                    return count;
                }
            }
            count += 1;
        }
    }

    fn conclude(&mut self, at: Point, frame: &Frame) {
        let unit = &self.code.units[at.unit];
        self.reached.insert(at);
        let is_false = match unit.body_row(at.index) {
            Some(row) => !frame.fits(&unit.rows[row as usize]),
            None => unit.row(at.index).is_some_and(|row| frame.refutes(row)),
        };
        if is_false && !self.code[at].op.flow.is_call() {
            self.walked.refuted.insert(at);
        }
    }

    fn run(&mut self, at: Point, frame: &mut Frame) {
        let observed = self.tracker.run(frame, at);
        if self.is_settled {
            self.walked.observed |= observed;
        }
    }

    /// Applies one instruction, and gives where control runs on to.
    fn instruction(&mut self, at: Point, frame: &mut Frame) -> Option<Destination> {
        let (code, inst) = (self.code, &self.code[at]);
        match inst.op.flow {
            Flow::Next => self.run(at, frame),
            Flow::Call | Flow::CallIndirect => {
                let returns = self.call(at, frame, 0);
                if let Landing::Pad { index, .. } = inst.landing {
                    self.reach(at.with(index as usize), &frame.landed(inst.args_size));
                }
                if returns && self.may_return_into_next(at, frame) {
                    self.refuse(Reason::RunsOn);
                }
                return self.callees.return_point(code, at).filter(|_| returns);
            }
            Flow::Jump | Flow::Branch => {
                self.run(at, frame);
                if !inst.place().is_some_and(|place| code.is_dead_end(at.unit, place)) {
                    let mut taken = frame.clone();
                    self.tracker.refine(&mut taken, at, true);
                    self.jump(code.destination(at)?, &taken);
                }
                self.tracker.refine(frame, at, false);
            }
            Flow::JumpIndirect => self.indirect_jump(at, frame),
            Flow::Return => {
                let destination = self.ret(at, frame);
                self.leave(Exit::Return(destination), frame);
            }
            Flow::Trap => self.resume(at, frame),
        }
        inst.runs_on().then(|| code.next(at))
    }

    /// A handler that steps over a trap may have changed any register. Code that only the trap leads to stays
    /// unreached, and so opaque: it may be data for the handler.
    fn resume(&mut self, trap: Point, frame: &Frame) {
        let indices = trap.index + 1..self.code.units[trap.unit].insts.len();
        let next =
            indices.map(|index| trap.with(index)).find(|&at| self.leaders.contains(&at) || !self.code[at].is_padding());
        if let Some(next) = next.filter(|next| self.leaders.contains(next) && continues(self.code, self.callees, trap))
        {
            let mut frame = frame.clone();
            for reg in RegSet::GENERAL.iter() {
                if matches!(frame.get(reg), Value::Fact(_)) {
                    frame.set(reg, Value::Unknown);
                }
            }
            self.doubt(true, trap, next, frame);
        }
    }

    /// A compiler ends a function with a call only if that never returns. Assembly at file scope, which looks the same,
    /// may run on into the next function, and then has the stack as that expects it.
    fn may_return_into_next(&self, call: Point, frame: &Frame) -> bool {
        let (code, unit) = (self.code, &self.code.units[call.unit]);
        let Destination::At(next) = code.after(call.unit) else { return false };
        unit.kind == Kind::Compiled
            && code[call].end() == unit.bytes.end
            && !self.survey.uses[next.unit].is_fragment
            && frame.offset_of(code.program.convention().stack_pointer) == Some(0)
    }

    /// Gives where a return goes. What it pops beyond the return address counts against the frame's balance, unless
    /// the machine's callers allow for that.
    fn ret(&mut self, at: Point, frame: &mut Frame) -> Value {
        let op = &self.code[at].op;
        let destination = frame.destination(op);
        if !op.set.idioms().callees_may_pop() {
            self.run(at, frame);
        }
        destination
    }

    /// After a probing loop, a large adjustment or a call that may have popped its arguments, only the compiler
    /// knows where the stack pointer is. A row may be stale, but not at the instruction where it starts.
    fn recover_stack_pointer(&self, at: Point, frame: &mut Frame) {
        let (convention, unit) = (self.code.program.convention(), &self.code.units[at.unit]);
        if frame.stack_pointer() == Value::SomeStack
            && unit.kind == Kind::Compiled
            && (self.code[at].op.set.idioms().callees_may_pop() || unit.starts_row(at.index))
            && let Some(depth) = unit.row(at.index).and_then(|row| depth(convention, row))
        {
            frame.set(convention.stack_pointer, Value::Stack(Area::Entry, i32::from(convention.call_push()) - depth));
        }
    }

    fn jump(&mut self, to: Destination, frame: &Frame) {
        match to {
            Destination::At(to) if self.survey.cluster_of[to.unit] == self.cluster => self.reach(to, frame),
            Destination::At(to) if self.callees.is_outlined(to.unit) => {
                let mut frame = frame.clone();
                let exit = self.outlined(to, &mut frame, 0);
                self.leave(exit, &frame);
            }
            _ => self.leave(Exit::TailCall, frame),
        }
    }

    /// Checks that control goes back to the caller.
    fn leave(&mut self, exit: Exit, frame: &Frame) {
        if !self.is_settled {
            return;
        }
        let convention = self.code.program.convention();
        if !matches!(exit, Exit::Never) {
            self.walked.changed |= RegSet::ALL.iter().filter(|&reg| frame.get(reg) != Value::Entry(reg)).collect();
        }
        let is_proved = match exit {
            Exit::Return(destination) => {
                self.walked.returns = true;
                let mut results = (convention.general - convention.link.into_iter().collect()).iter();
                self.walked.observed.uses_return_address |= results.any(|reg| frame.get(reg) == Value::ReturnAddress);
                destination == Value::ReturnAddress && frame.offset_of(convention.stack_pointer) == Some(0)
            }
            Exit::TailCall => frame.is_balanced(),
            Exit::Never => true,
        };
        if !is_proved {
            self.refuse(Reason::Return);
        }
    }

    /// Applies a call, and says whether it may return.
    fn call(&mut self, at: Point, frame: &mut Frame, depth: usize) -> bool {
        let (code, convention) = (self.code, self.code.program.convention());
        let before = frame.stack_pointer();
        match code.destination(at) {
            Some(Destination::At(callee)) if self.callees.is_outlined(callee.unit) => {
                frame.enter_callee();
                let exit = self.outlined(callee, frame, depth + 1);
                let destination = match exit {
                    Exit::Return(destination) => destination,
                    Exit::TailCall => frame.link(),
                    Exit::Never => return false,
                };
                frame.move_stack(convention.call_push().into());
                if destination != Value::CallSite || frame.stack_pointer() != before {
                    self.refuse(Reason::Callee);
                }
                if matches!(exit, Exit::TailCall) {
                    frame.call(!convention.callee_saved);
                    self.tracker.forget_flags();
                }
            }
            destination => {
                let is_blind = destination.is_none()
                    && code.units[at.unit].kind == Kind::Handwritten
                    && !code[at].is_descriptor_call()
                    && !matches!(self.tracker.goal(frame, at), Goal::Pointer);
                if is_blind {
                    self.refuse(Reason::IndirectJump);
                }
                if self.is_settled && self.is_split_stack_call(at) {
                    self.refuse(Reason::Callee);
                }
                self.run(at, frame);
                frame.call(self.callees.clobbers(code, at));
                match self.callees.pops(code, at, |next| self.leaders.contains(&next)) {
                    Some(bytes) => frame.move_stack(bytes),
                    None => frame.set(convention.stack_pointer, Value::SomeStack),
                }
                self.tracker.forget_flags();
            }
        }
        true
    }

    /// `__morestack` calls the code that follows its caller's next instruction.
    fn is_split_stack_call(&self, at: Point) -> bool {
        let is_morestack = |name: &[u8]| name.starts_with(b"__morestack");
        match (self.code[at].operand.map(|operand| operand.target), self.code[at].place()) {
            (Some(Target::Symbol(symbol)), _) => is_morestack(&self.code.program.symbols[symbol].name),
            (_, place) => {
                place.is_some_and(|place| self.code.labels_at(place).iter().any(|label| is_morestack(&label.name)))
            }
        }
    }

    /// Runs an outlined sequence on the frame of the function that it came from.
    fn outlined(&mut self, start: Point, frame: &mut Frame, depth: usize) -> Exit {
        if depth > MAX_OUTLINED_DEPTH {
            self.refuse(Reason::TooComplex);
            return Exit::Never;
        }
        for (at, inst) in self.code.points(start.unit).skip(start.index) {
            match (inst.op.flow, self.code.destination(at)) {
                (Flow::Next, _) => self.run(at, frame),
                (Flow::Call | Flow::CallIndirect, _) if self.call(at, frame, depth) => {}
                (Flow::Return, _) => return Exit::Return(self.ret(at, frame)),
                (Flow::Jump, Some(Destination::At(to))) if self.callees.is_outlined(to.unit) => {
                    return self.outlined(to, frame, depth + 1);
                }
                (Flow::Jump | Flow::JumpIndirect, _) => return Exit::TailCall,
                _ => break,
            }
        }
        Exit::Never
    }

    fn indirect_jump(&mut self, at: Point, frame: &mut Frame) {
        if let Some(cases) = self.code.units[at.unit].inline_cases(at.index) {
            return cases.iter().for_each(|&case| self.reach(at.with(case), frame));
        }
        let is_return = frame.destination(&self.code[at].op) == Value::ReturnAddress;
        let goal = self.tracker.goal(frame, at);
        self.run(at, frame);
        match goal {
            Goal::Case(shape, trail) => {
                let start = shape.entries.table;
                let known = self.walked.tables.get(&start);
                let agrees = known.is_none_or(|known| known.shape == shape);
                let trail = known.map_or_else(|| trail.clone(), |known| known.trail.join(&trail));
                let table = Table::read(self.code, self.survey, at.unit, &self.table_starts, shape, trail);
                let Some(table) = table.filter(|_| agrees) else { return self.refuse(Reason::IndirectJump) };
                self.table_starts.insert(start);
                self.budget = self.budget.saturating_sub(table.targets.len());
                for target in table.targets.iter().copied().collect::<BTreeSet<_>>() {
                    self.leaders.insert(target);
                    self.reach(target, frame);
                }
                if self.is_settled {
                    self.walked.tables.insert(start, table);
                    self.walked.dispatches.insert(at, start);
                }
            }
            Goal::Computed => self.refuse(Reason::IndirectJump),
            _ if is_return => self.refuse(Reason::ReturnAddress),
            Goal::Pointer | Goal::Unknown => {
                self.walked.jumps_blindly |= self.is_settled && matches!(goal, Goal::Unknown);
                if self.labels.is_empty() || frame.is_balanced() {
                    self.leave(Exit::TailCall, frame);
                }
                if !self.labels.is_empty() {
                    self.jump_to_labels(frame);
                }
            }
        }
    }

    fn jump_to_labels(&mut self, frame: &Frame) {
        let may_be_tail_call = frame.is_balanced();
        if self.is_settled {
            self.walked.jumps_within_frame |= !may_be_tail_call;
            return;
        }
        let agreed = &mut self.at_labels[usize::from(may_be_tail_call)];
        if agreed.as_mut().is_some_and(|known| !known.join(frame, &mut self.tracker)) {
            return;
        }
        let agreed = agreed.get_or_insert_with(|| frame.clone()).clone();
        for label in self.labels.clone() {
            if may_be_tail_call {
                self.doubt(true, label, label, agreed.clone());
            } else {
                self.reach(label, &agreed);
            }
        }
    }
}
