//! Follows control through a cluster of units, with the frame at each instruction.
//!
//! It is an abstract interpretation that finds the control-flow graph as it goes, since the cases
//! of a jump table are known only once the values at its jump are. When the frames have settled,
//! one more visit to each block draws the conclusions: whether every return goes back to the
//! caller, and which unwind rows are false.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use sotrim_cfg::frame::{Area, Frame, Observed, Value};
use sotrim_isa::{Flow, RegSet};

use super::bounds::continues;
use super::callees::{Callees, depth};
use super::disassembly::{Disassembly, JumpDestination};
use super::dispatch::{DispatchTracker, IndirectTarget};
use super::inst::CallHandler;
use super::position::{Point, PointIndex, PointSet, SectionOffset};
use super::reason::OpaqueReason;
use super::survey::UnitSurvey;
use super::tables::DecodedTable;
use super::unit::{UnitId, UnitKind};

/// Each round but the last finds a table, which may cut short one that was read before it.
const MAX_ROUNDS: usize = 32;
/// Compiled code settles after a few visits to each instruction.
const MAX_VISITS: usize = 256;
/// LLVM's outliner may run again on its own output.
const MAX_OUTLINED_DEPTH: usize = 8;

/// What holds once the frames have settled.
#[derive(Default)]
pub struct WalkResult {
    pub problem: Option<OpaqueReason>,
    /// The instructions that control reaches other than from the one before.
    pub leaders: PointSet,
    /// The instructions that control reaches. The no-ops after a call are left out, since its
    /// return is taken to skip them.
    pub reached: PointSet,
    /// The instructions whose unwind row is false.
    pub refuted: PointSet,
    pub tables: BTreeMap<SectionOffset, DecodedTable>,
    /// The table of each indirect jump that has one.
    pub dispatches: FxHashMap<Point, SectionOffset>,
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

struct ClusterWalk<'a> {
    code: &'a Disassembly<'a>,
    survey: &'a UnitSurvey,
    callees: &'a Callees,
    cluster: usize,
    labels: Vec<Point>,
    tracker: DispatchTracker<'a>,
    index: PointIndex,
    leaders: PointSet,
    table_starts: BTreeSet<SectionOffset>,
    /// Whether the present round has found a table or a case.
    has_found_more: bool,
    /// The frame at each instruction where a block starts, by its number in `index`.
    frames: Vec<Option<Box<Frame>>>,
    ready: BTreeSet<Point>,
    /// Edges that may never be taken, such as the return of a call that a label follows. They wait
    /// until all others are done, and count only if their frame fits. The key is whether the edge
    /// is suspect, its source and its destination.
    doubtful: BTreeMap<(bool, Point, Point), Frame>,
    /// What all jumps to labels agree on: those inside a frame, and those that may be tail calls.
    /// It is passed on only when it changes, or the work would grow with the product of jumps and
    /// labels.
    at_labels: [Option<Frame>; 2],
    /// What is left of the work that the cluster may take.
    budget: usize,
    /// Set for the last visit, which draws the conclusions.
    is_settled: bool,
    walked: WalkResult,
}

/// How control leaves an outlined sequence.
enum WayOut {
    Return(Value),
    TailCall,
    Never,
}

pub fn walk(
    code: &Disassembly,
    survey: &UnitSurvey,
    callees: &Callees,
    cluster: usize,
) -> WalkResult {
    let units = &survey.clusters[cluster];
    let insts = || units.iter().flat_map(|&unit| code.points(unit));
    let is_indirect = |flow, kind| {
        flow == Flow::JumpIndirect || (flow, kind) == (Flow::CallIndirect, UnitKind::Handwritten)
    };
    let needs_facts =
        insts().any(|(point, inst)| is_indirect(inst.op.flow, code.units[point.unit].kind));
    let labels = survey.labels(cluster);
    let roots = roots(code, survey, callees, units);
    let index = PointIndex::new(&code.units, units);
    let mut leaders = branch_targets(code, units, &index);
    for &point in roots.iter().chain(&labels) {
        leaders.insert(point);
    }
    let mut walk = ClusterWalk {
        code,
        survey,
        callees,
        cluster,
        labels,
        tracker: DispatchTracker::new(code, needs_facts),
        leaders: leaders.clone(),
        table_starts: BTreeSet::new(),
        has_found_more: false,
        frames: vec![None; index.len()],
        ready: BTreeSet::new(),
        doubtful: BTreeMap::new(),
        at_labels: [None, None],
        budget: 0,
        is_settled: false,
        walked: WalkResult {
            reached: PointSet::new(&index),
            refuted: PointSet::new(&index),
            ..WalkResult::default()
        },
        index,
    };
    if walk.settle(&roots).is_none() {
        return WalkResult {
            problem: Some(OpaqueReason::TooComplex),
            ..WalkResult::default()
        };
    }
    walk.is_settled = true;
    for ((start, _), frame) in insts().zip(std::mem::take(&mut walk.frames)) {
        if let Some(frame) = frame {
            walk.block(start, *frame);
        }
    }
    // An early round may have read a table too far, so only the final tables add leaders.
    for &case in walk.walked.tables.values().flat_map(|table| &table.targets) {
        leaders.insert(case);
    }
    if roots.is_empty() && !units.iter().all(|&unit| callees.is_outlined(unit)) {
        walk.refuse(OpaqueReason::Unreached);
    }
    WalkResult {
        leaders,
        ..walk.walked
    }
}

/// The start of each unit, and all that the cluster's calls, jumps and embedded tables lead to in
/// it.
fn branch_targets(code: &Disassembly, units: &[UnitId], index: &PointIndex) -> PointSet {
    let mut targets = PointSet::new(index);
    for &unit in units {
        targets.insert(Point::start(unit));
        for (point, inst) in code
            .points(unit)
            .filter(|(_, inst)| inst.op.flow != Flow::Next)
        {
            if let Some(JumpDestination::At(to)) = code.destination(point) {
                targets.insert(to);
            }
            for &case in code.units[unit]
                .inline_cases(point.index)
                .unwrap_or_default()
            {
                targets.insert(point.with(case));
            }
            if let CallHandler::Pad { index, .. } = inst.landing() {
                targets.insert(point.with(index as usize));
            }
        }
    }
    targets
}

/// The instructions that are entered with a fresh frame.
fn roots(
    code: &Disassembly,
    survey: &UnitSurvey,
    callees: &Callees,
    units: &[UnitId],
) -> Vec<Point> {
    let mut roots = Vec::new();
    for &unit in units {
        let (uses, start) = (&survey.uses[unit], Point::start(unit));
        roots.extend(uses.taken.iter().map(|&index| start.with(index)));
        if callees.is_outlined(unit) {
            continue;
        }
        roots.extend(uses.called.iter().map(|&index| start.with(index)));
        match code.units[unit].kind {
            UnitKind::Compiled if uses.is_fragment => {}
            UnitKind::Compiled => roots.push(start),
            _ => roots.extend(
                code.points(unit)
                    .map(|(point, _)| point)
                    .filter(|&at| code.functions_at(at).count() > 0),
            ),
        }
    }
    roots
}

impl ClusterWalk<'_> {
    /// Finds the frames, again and again until that finds no new table or case. `None` if it takes
    /// too long.
    fn settle(&mut self, roots: &[Point]) -> Option<()> {
        for _ in 0..MAX_ROUNDS {
            self.round(roots)?;
            if !self.has_found_more {
                return Some(());
            }
        }
        None
    }

    fn round(&mut self, roots: &[Point]) -> Option<()> {
        self.at_labels = [None, None];
        self.budget = self.index.len() * MAX_VISITS;
        self.has_found_more = false;
        self.frames.fill(None);
        let entry = Frame::entry(self.code.program.convention());
        for &root in roots {
            self.reach(root, &entry);
        }
        loop {
            if let Some(start) = self.ready.pop_first() {
                let frame = self
                    .frame_at(start)
                    .expect("a block is ready once it has a frame")
                    .clone();
                let count = self.block(start, frame);
                self.budget = self.budget.checked_sub(count)?;
            } else if let Some(((_, _, to), frame)) = self.doubtful.pop_first() {
                if self
                    .frame_at(to)
                    .is_none_or(|known| known.agrees_with(&frame))
                {
                    self.tracker.is_doubtful = true;
                    self.reach(to, &frame);
                    self.tracker.is_doubtful = false;
                }
            } else {
                return Some(());
            }
        }
    }

    fn frame_at(&self, point: Point) -> Option<&Frame> {
        self.frames[self.index.number(point)?].as_deref()
    }

    fn refuse(&mut self, reason: OpaqueReason) {
        if self.is_settled {
            self.walked.problem.get_or_insert(reason);
        }
    }

    fn reach(&mut self, to: Point, frame: &Frame) {
        if self.is_settled {
            return;
        }
        let number = self
            .index
            .number(to)
            .expect("the walk stays in its cluster");
        let changed = match &mut self.frames[number] {
            Some(known) => known.join(frame, &mut self.tracker),
            unseen => {
                *unseen = Some(Box::new(frame.clone()));
                true
            }
        };
        if changed {
            self.ready.insert(to);
        }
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
            let Some(next) = self.instruction(at, &mut frame) else {
                return count;
            };
            let is_compiled = self.code.units[at.unit].kind == UnitKind::Compiled;
            match next {
                JumpDestination::At(next)
                    if next.unit == at.unit && !self.leaders.contains(next) =>
                {
                    at = next
                }
                JumpDestination::At(next)
                    if next.unit == at.unit && is_compiled && self.code[at].op.flow.is_call() =>
                {
                    self.doubt(self.callees.seldom_returns(self.code, at), at, next, frame);
                    return count;
                }
                JumpDestination::At(to) if to.unit == at.unit || !is_compiled => {
                    self.jump(next, &frame);
                    return count;
                }
                _ => {
                    if !is_compiled {
                        self.refuse(OpaqueReason::RunsOff);
                    }
                    return count;
                }
            }
            count += 1;
        }
    }

    fn conclude(&mut self, at: Point, frame: &Frame) {
        let unit = &self.code.units[at.unit];
        self.walked.reached.insert(at);
        let is_false = match unit.body_row(at.index) {
            Some(row) => !frame.fits(unit.rows[row as usize]),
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
    fn instruction(&mut self, at: Point, frame: &mut Frame) -> Option<JumpDestination> {
        let (code, inst) = (self.code, &self.code[at]);
        match inst.op.flow {
            Flow::Next => self.run(at, frame),
            Flow::Call | Flow::CallIndirect => {
                let returns = self.call(at, frame, 0);
                if !self.is_settled
                    && let CallHandler::Pad { index, .. } = inst.landing()
                {
                    self.reach(at.with(index as usize), &frame.landed(inst.args_size()));
                }
                if returns && self.may_return_into_next(at, frame) {
                    self.refuse(OpaqueReason::RunsOn);
                }
                return if returns {
                    self.callees.return_point(code, at)
                } else {
                    None
                };
            }
            Flow::Jump | Flow::Branch => {
                self.run(at, frame);
                if !inst.leads_to_dead_end() {
                    self.take_branch(at, frame)?;
                }
                self.tracker.refine(frame, at, false);
            }
            Flow::JumpIndirect => self.indirect_jump(at, frame),
            Flow::Return => {
                let destination = self.ret(at, frame);
                self.leave(WayOut::Return(destination), frame);
            }
            Flow::Trap => self.resume(at, frame),
        }
        inst.falls_through().then(|| code.next(at))
    }

    fn take_branch(&mut self, at: Point, frame: &Frame) -> Option<()> {
        let to = self.code.destination(at)?;
        if self.tracker.has_comparison() {
            let mut taken = frame.clone();
            self.tracker.refine(&mut taken, at, true);
            self.jump(to, &taken);
        } else {
            self.jump(to, frame);
        }
        Some(())
    }

    /// A handler that steps over a trap may have changed any register. Code that only the trap
    /// leads to stays unreached, and so opaque: it may be data for the handler.
    fn resume(&mut self, trap: Point, frame: &Frame) {
        let indices = trap.index + 1..self.code.units[trap.unit].insts.len();
        let next = indices
            .map(|index| trap.with(index))
            .find(|&at| self.leaders.contains(at) || !self.code[at].is_padding());
        if let Some(next) = next
            .filter(|&next| self.leaders.contains(next) && continues(self.code, self.callees, trap))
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

    /// A compiler ends a function with a call only if that never returns. Assembly at file scope,
    /// which looks the same, may run on into the next function, and then has the stack as that
    /// expects it.
    fn may_return_into_next(&self, call: Point, frame: &Frame) -> bool {
        let (code, unit) = (self.code, &self.code.units[call.unit]);
        let JumpDestination::At(next) = code.after(call.unit) else {
            return false;
        };
        unit.kind == UnitKind::Compiled
            && code[call].end() == unit.bytes.end
            && !self.survey.uses[next.unit].is_fragment
            && frame.offset_of(code.program.convention().stack_pointer) == Some(0)
    }

    /// Gives where a return goes. On a machine whose callees may pop their arguments, the return's
    /// own effect is left out, so that the frame still balances.
    fn ret(&mut self, at: Point, frame: &mut Frame) -> Value {
        let op = &self.code[at].op;
        let destination = frame.destination(op);
        if !op.set.idioms().callees_may_pop() {
            self.run(at, frame);
        }
        destination
    }

    /// After a probing loop, a large adjustment or a call that may have popped its arguments, only
    /// the compiler knows where the stack pointer is. A row may be stale, but not at the
    /// instruction where it starts.
    fn recover_stack_pointer(&self, at: Point, frame: &mut Frame) {
        let (convention, unit) = (self.code.program.convention(), &self.code.units[at.unit]);
        if frame.stack_pointer() == Value::SomeStack
            && unit.kind == UnitKind::Compiled
            && (self.code[at].op.set.idioms().callees_may_pop() || unit.starts_row(at.index))
            && let Some(depth) = unit.row(at.index).and_then(|row| depth(convention, row))
        {
            frame.set(
                convention.stack_pointer,
                Value::Stack(Area::Entry, i32::from(convention.call_push()) - depth),
            );
        }
    }

    fn jump(&mut self, to: JumpDestination, frame: &Frame) {
        match to {
            JumpDestination::At(to) if self.survey.cluster_of[to.unit] == self.cluster => {
                self.reach(to, frame)
            }
            JumpDestination::At(to) if self.callees.is_outlined(to.unit) => {
                let mut frame = frame.clone();
                let exit = self.outlined(to, &mut frame, 0);
                self.leave(exit, &frame);
            }
            _ => self.leave(WayOut::TailCall, frame),
        }
    }

    /// Checks that control goes back to the caller.
    fn leave(&mut self, exit: WayOut, frame: &Frame) {
        if !self.is_settled {
            return;
        }
        let convention = self.code.program.convention();
        if !matches!(exit, WayOut::Never) {
            self.walked.changed |= RegSet::ALL
                .iter()
                .filter(|&reg| frame.get(reg) != Value::Entry(reg))
                .collect();
        }
        let is_proved = match exit {
            WayOut::Return(destination) => {
                self.walked.returns = true;
                let mut results =
                    (convention.general - convention.link.into_iter().collect()).iter();
                self.walked.observed.uses_return_address |=
                    results.any(|reg| frame.get(reg) == Value::ReturnAddress);
                destination == Value::ReturnAddress
                    && frame.offset_of(convention.stack_pointer) == Some(0)
            }
            WayOut::TailCall => frame.is_balanced(),
            WayOut::Never => true,
        };
        if !is_proved {
            self.refuse(OpaqueReason::Return);
        }
    }

    /// Applies a call, and says whether it may return.
    fn call(&mut self, at: Point, frame: &mut Frame, depth: usize) -> bool {
        let (code, convention) = (self.code, self.code.program.convention());
        let before = frame.stack_pointer();
        match code.destination(at) {
            Some(JumpDestination::At(callee)) if self.callees.is_outlined(callee.unit) => {
                frame.enter_callee();
                let exit = self.outlined(callee, frame, depth + 1);
                let destination = match exit {
                    WayOut::Return(destination) => destination,
                    WayOut::TailCall => frame.link(),
                    WayOut::Never => return false,
                };
                frame.move_stack(convention.call_push().into());
                if destination != Value::CallSite || frame.stack_pointer() != before {
                    self.refuse(OpaqueReason::Callee);
                }
                if matches!(exit, WayOut::TailCall) {
                    frame.call(!convention.callee_saved);
                    self.tracker.forget_flags();
                }
            }
            destination => {
                let is_blind = destination.is_none()
                    && code.units[at.unit].kind == UnitKind::Handwritten
                    && !code[at].is_descriptor_call()
                    && !matches!(self.tracker.target(frame, at), IndirectTarget::Pointer);
                if is_blind {
                    self.refuse(OpaqueReason::IndirectJump);
                }
                if self.is_settled && self.callees.is_split_stack_call(code, at) {
                    self.refuse(OpaqueReason::Callee);
                }
                self.run(at, frame);
                frame.call(self.callees.clobbers(code, at));
                match self
                    .callees
                    .pops(code, at, |next| self.leaders.contains(next))
                {
                    Some(bytes) => frame.move_stack(bytes),
                    None => frame.set(convention.stack_pointer, Value::SomeStack),
                }
                self.tracker.forget_flags();
            }
        }
        true
    }

    /// Runs an outlined sequence on the frame of the function that it came from.
    fn outlined(&mut self, start: Point, frame: &mut Frame, depth: usize) -> WayOut {
        if depth > MAX_OUTLINED_DEPTH {
            self.refuse(OpaqueReason::TooComplex);
            return WayOut::Never;
        }
        for (at, inst) in self.code.points(start.unit).skip(start.index) {
            match (inst.op.flow, self.code.destination(at)) {
                (Flow::Next, _) => self.run(at, frame),
                (Flow::Call | Flow::CallIndirect, _) if self.call(at, frame, depth) => {}
                (Flow::Return, _) => return WayOut::Return(self.ret(at, frame)),
                (Flow::Jump, Some(JumpDestination::At(to)))
                    if self.callees.is_outlined(to.unit) =>
                {
                    return self.outlined(to, frame, depth + 1);
                }
                (Flow::Jump | Flow::JumpIndirect, _) => return WayOut::TailCall,
                _ => break,
            }
        }
        WayOut::Never
    }

    fn indirect_jump(&mut self, at: Point, frame: &mut Frame) {
        if let Some(cases) = self.code.units[at.unit].inline_cases(at.index) {
            for &case in cases {
                self.reach(at.with(case), frame);
            }
            return;
        }
        let is_return = frame.destination(&self.code[at].op) == Value::ReturnAddress;
        let target = self.tracker.target(frame, at);
        self.run(at, frame);
        match target {
            IndirectTarget::Case(shape, trail) => {
                let start = shape.entries.table;
                let known = self.walked.tables.get(&start);
                let agrees = known.is_none_or(|known| known.shape == shape);
                let trail = known.map_or_else(|| trail.clone(), |known| known.trail.join(&trail));
                let table = DecodedTable::read(
                    self.code,
                    self.survey,
                    at.unit,
                    &self.table_starts,
                    shape,
                    trail,
                );
                let (Some(table), true) = (table, agrees) else {
                    return self.refuse(OpaqueReason::IndirectJump);
                };
                self.has_found_more |= self.table_starts.insert(start);
                self.budget = self.budget.saturating_sub(table.targets.len());
                for target in table.targets.iter().copied().collect::<BTreeSet<_>>() {
                    self.has_found_more |= self.leaders.insert(target);
                    self.reach(target, frame);
                }
                if self.is_settled {
                    self.walked.tables.insert(start, table);
                    self.walked.dispatches.insert(at, start);
                }
            }
            IndirectTarget::Computed => self.refuse(OpaqueReason::IndirectJump),
            _ if is_return => self.refuse(OpaqueReason::ReturnAddress),
            IndirectTarget::Pointer | IndirectTarget::Unknown => {
                self.walked.jumps_blindly |=
                    self.is_settled && matches!(target, IndirectTarget::Unknown);
                if self.labels.is_empty() || frame.is_balanced() {
                    self.leave(WayOut::TailCall, frame);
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
        if let Some(known) = agreed {
            let changed = known.join(frame, &mut self.tracker);
            if !changed {
                return;
            }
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
