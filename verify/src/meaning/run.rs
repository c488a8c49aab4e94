//! Runs one of the two programs on symbolic values, from one stop to the next.

use smallvec::SmallVec;
use sotrim_cfg::{BlockId, Cases, Inst, Marks, TableId};
use sotrim_isa::meaning::{Node, OperandPart};
use sotrim_isa::{Flow, Mobility, Reg, RegSet};

use super::events::{Event, EventKind};
use super::programs::{Point, Programs, Side};
use super::terms::{Term, Terms, Value};
use super::unwinding::FramesSeen;

/// Past this many instructions the old code offers each label as a place to cut, so that code which
/// many paths share is not run for each.
const LONG_SEGMENT: usize = 48;
/// A side that passes this many labels in one segment is taken to be in a loop.
const MOST_LABELS: u32 = 10_000;
/// The most calls inside each other that are stepped into.
const DEEPEST: usize = 32;
/// An instruction with one of these is there for more than what it computes.
const MEANT: Marks = Marks::HANDWRITTEN.union(Marks::DELIBERATE).union(IN_PLACE);
/// And with one of these it may not be moved into a routine.
const IN_PLACE: Marks = Marks::KEEP.union(Marks::GLUED).union(Marks::OBSERVED);

/// What both sides of a segment share.
pub struct Scope<'a> {
    pub programs: &'a Programs<'a>,
    pub terms: Terms,
    /// Those of the nodes of the instruction at hand.
    values: Vec<Value>,
}

impl<'a> Scope<'a> {
    pub fn new(programs: &'a Programs<'a>) -> Scope<'a> {
        Scope {
            programs,
            terms: Terms::new(programs.convention.pointer_bits()),
            values: Vec::new(),
        }
    }
}

/// Why a side has stopped. It then stands at the instruction concerned, or at the block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// With the condition under which it is taken.
    Branch(Value),
    /// At the start of a function, inside a call that was stepped into.
    Entered,
    Label,
    /// Before an instruction at which something outside may see every register.
    Observed,
    Dispatch(Value, TableId),
    /// A call or a jump to an address that is computed, or lies outside the model.
    Leave(Value),
    Return(Value),
    /// The model says that control does not get here.
    Nowhere,
    /// It seems to be in a loop with no branch.
    Runaway,
    TooDeep,
}

/// A call that was stepped into.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub at: Point,
    /// The stack pointer before it.
    pub stack: Value,
    /// The caller's.
    pub cfa: Option<Value>,
    /// The callee has used the stack or its return address, as code that a pass has inlined or
    /// outlined does not.
    pub has_frame: bool,
    /// The registers that held the address of the GOT.
    pub got_holders: RegSet,
}

/// How control came to the start of the block at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Arrival {
    Jump,
    Call,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub side: Side,
    pub at: Point,
    arrival: Option<Arrival>,
    /// The instruction at hand is observed, and that has been dealt with.
    pub is_past_observer: bool,
    pub calls: SmallVec<[Call; 4]>,
    pub registers: [Value; Reg::COUNT],
    pub written: RegSet,
    /// The registers whose values from the start of the segment were used, other than by a store.
    pub read: RegSet,
    /// The registers that only hold a copy so far, each with the register whose value from the start
    /// of the segment that is.
    pub copies: SmallVec<[(Reg, RegSet); 4]>,
    /// Those that were pushed and popped at once.
    pub popped: RegSet,
    pub highest_stack: Value,
    /// The slots that hold the return addresses of `calls`, each with its depth.
    pub return_slots: SmallVec<[(Value, u8); 4]>,
    pub got_slots: SmallVec<[Value; 2]>,
    pub events: Vec<Event>,
    /// The first of `events` that the instruction at hand made.
    pub first_event: usize,
    /// How often each load or effect has happened, by the term of its first outcome.
    pub outcomes: Vec<u32>,
    pub seen: FramesSeen,
    /// What each instruction computed that is there for more than that.
    pub meant: Vec<Value>,
    is_glued: bool,
    /// Each page that was completed, paired with the address that came of it.
    pub completed: Vec<Value>,
    /// The blocks whose addresses it formed.
    pub named_blocks: Vec<BlockId>,
    /// The flags come from a call, or from an instruction that moves the stack pointer.
    pub flags_are_leftover: bool,
    /// Some instruction had nothing of its own below the stack pointer.
    pub may_push: bool,
    /// An instruction that must stay in place ran in a routine, or was parted from the next.
    pub has_moved_fixed_code: bool,
    /// How many instructions have run, and how many had when the stack last grew.
    pub steps: usize,
    pub pushed_at: usize,
    labels: u32,
    /// The labels that the old code has passed without offering them.
    passed: Vec<BlockId>,
}

impl Run {
    pub fn new(side: Side, at: Point) -> Run {
        Run {
            side,
            at,
            arrival: None,
            is_past_observer: false,
            calls: SmallVec::new(),
            registers: std::array::from_fn(Value::input),
            written: RegSet::EMPTY,
            read: RegSet::EMPTY,
            copies: SmallVec::new(),
            popped: RegSet::EMPTY,
            highest_stack: Value::ZERO,
            return_slots: SmallVec::new(),
            got_slots: SmallVec::new(),
            events: Vec::new(),
            first_event: 0,
            outcomes: Vec::new(),
            seen: FramesSeen::default(),
            meant: Vec::new(),
            is_glued: false,
            completed: Vec::new(),
            named_blocks: Vec::new(),
            flags_are_leftover: false,
            may_push: false,
            has_moved_fixed_code: false,
            steps: 0,
            pushed_at: 0,
            labels: 0,
            passed: Vec::new(),
        }
    }

    /// As [`Run::new`], but keeps the room of the lists that every segment fills.
    pub fn restart(&mut self, at: Point) {
        let mut old = std::mem::replace(self, Run::new(self.side, at));
        old.events.clear();
        old.outcomes.clear();
        old.seen.clear();
        (self.events, self.outcomes, self.seen) = (old.events, old.outcomes, old.seen);
    }

    #[inline]
    pub fn get(&self, reg: Reg) -> Value {
        self.registers[reg.index()]
    }

    #[inline]
    pub fn stack(&self, scope: &Scope) -> Value {
        self.get(scope.programs.convention.stack_pointer)
    }

    pub fn inst<'a>(&self, programs: &Programs<'a>) -> &'a Inst {
        programs.inst(self.side, self.at)
    }

    /// Of those that were stepped into, of which there must be one.
    pub fn innermost_call<'a>(&self, programs: &Programs<'a>) -> &'a Inst {
        programs.inst(self.side, self.calls[self.calls.len() - 1].at)
    }

    /// Runs to the next stop. The new code stops at no label but `label`.
    pub fn advance(&mut self, scope: &mut Scope, label: Option<BlockId>) -> Stop {
        let program = scope.programs.of(self.side);
        loop {
            if let Some(arrival) = self.arrival.take()
                && let Some(stop) = self.arrive(scope, arrival, label)
            {
                return stop;
            }
            let block = &program.blocks[self.at.block];
            if self.at.index == Point::TAKEN {
                return self.leave_directly(scope);
            }
            let Some(inst) = block.insts.get(self.at.index as usize) else {
                // The layout may put a jump here.
                self.has_moved_fixed_code |= self.is_glued;
                match block.next {
                    Some(next) => self.jump(next),
                    None => return Stop::Nowhere,
                }
                continue;
            };
            self.note_frame(scope, inst);
            let is_observed =
                inst.op.flow == Flow::Trap || scope.programs.marks(inst).contains(Marks::OBSERVED);
            if !std::mem::take(&mut self.is_past_observer) && is_observed {
                return Stop::Observed;
            }
            let control = self.execute(scope, inst);
            match inst.op.flow {
                Flow::Next | Flow::Trap => self.at.index += 1,
                Flow::Branch => return Stop::Branch(control),
                Flow::Call | Flow::CallIndirect if self.calls.len() == DEEPEST => {
                    return Stop::TooDeep;
                }
                Flow::Call | Flow::Jump => {
                    if inst.op.flow == Flow::Call {
                        self.call(scope, inst);
                    }
                    match inst.destination() {
                        Some(block) if inst.op.flow == Flow::Call => self.go(block, Arrival::Call),
                        Some(block) => self.jump(block),
                        None => return self.leave_directly(scope),
                    }
                }
                Flow::CallIndirect => {
                    self.call(scope, inst);
                    return Stop::Leave(control);
                }
                Flow::JumpIndirect => match block.cases {
                    Cases::Table(table) => return Stop::Dispatch(control, table),
                    _ => return Stop::Leave(control),
                },
                Flow::Return => {
                    let depth = self.calls.len().checked_sub(1);
                    let own = depth.map(|depth| Term::ReturnAddress(depth as u8));
                    if scope.terms.exactly(control) == own
                        && let Some(call) = self.calls.pop()
                    {
                        (self.at, self.flags_are_leftover) = (call.at.next(), true);
                    } else {
                        return Stop::Return(control);
                    }
                    self.seen.forget_row();
                }
            }
        }
    }

    fn go(&mut self, block: BlockId, arrival: Arrival) {
        (self.at, self.arrival) = (Point::start(block), Some(arrival));
    }

    pub fn jump(&mut self, block: BlockId) {
        self.go(block, Arrival::Jump);
    }

    /// Where the branch at hand leads.
    pub fn arm(&self, programs: &Programs, is_taken: bool) -> Point {
        let block = &programs.of(self.side).blocks[self.at.block];
        match (is_taken, block.taken(), block.next) {
            (true, Some(to), _) | (false, _, Some(to)) => Point::start(to),
            (true, None, _) => Point {
                index: Point::TAKEN,
                ..self.at
            },
            (false, _, None) => self.at.next(),
        }
    }

    pub fn take(&mut self, programs: &Programs, is_taken: bool) {
        self.at = self.arm(programs, is_taken);
        self.arrival = (self.at.index == 0).then_some(Arrival::Jump);
    }

    /// Goes on at the block whose address the call or jump at hand was found to have.
    pub fn follow(&mut self, block: BlockId) {
        self.go(block, Arrival::Call);
    }

    fn arrive(
        &mut self,
        scope: &mut Scope,
        arrival: Arrival,
        label: Option<BlockId>,
    ) -> Option<Stop> {
        let (programs, id) = (scope.programs, self.at.block);
        let program = programs.of(self.side);
        let block = &program.blocks[id];
        if self.side == Side::After && !programs.presence[id].is_laid_out {
            return Some(Stop::Nowhere);
        }
        self.labels += u32::from(arrival == Arrival::Jump);
        if self.labels > MOST_LABELS {
            return Some(Stop::Runaway);
        }
        if !self.calls.is_empty() {
            let is_start = || program.functions[block.function].blocks.first() == Some(&id);
            let is_routine = self.side == Side::After && programs.is_routine(id);
            return (!is_routine && (arrival == Arrival::Call || is_start()))
                .then_some(Stop::Entered);
        }
        let is_offered = match self.side {
            Side::Before => self.steps + self.labels as usize + block.insts.len() > LONG_SEGMENT,
            Side::After => label == Some(id),
        };
        if is_offered && self.side == Side::Before {
            self.note_row(scope, program.unwind_at(id), self.stack(scope));
        }
        if !is_offered && self.side == Side::Before && arrival == Arrival::Jump {
            self.passed.push(id);
        }
        is_offered.then_some(Stop::Label)
    }

    /// How often it has been round a loop without branches that leads to this label.
    pub fn rounds(&self, label: BlockId) -> usize {
        self.passed.iter().filter(|&&it| it == label).count()
    }

    fn leave_directly(&mut self, scope: &mut Scope) -> Stop {
        let inst = self.inst(scope.programs);
        Stop::Leave(self.operand(scope, inst, OperandPart::Address))
    }

    /// Those that a callee must give back.
    pub fn got_holders(&self, scope: &Scope) -> RegSet {
        if scope.programs.before.arch.got_base().is_none() {
            return RegSet::EMPTY;
        }
        let saved = scope.programs.convention.callee_saved.iter();
        saved.filter(|&reg| scope.is_got(self.get(reg))).collect()
    }

    /// Steps into a call.
    fn call(&mut self, scope: &mut Scope, inst: &Inst) {
        let (convention, stack) = (scope.programs.convention, self.stack(scope));
        let address = scope
            .terms
            .make(Term::ReturnAddress(self.calls.len() as u8));
        self.calls.push(Call {
            at: self.at,
            stack,
            cfa: self.cfa(scope, inst.unwind, stack),
            has_frame: false,
            got_holders: self.got_holders(scope),
        });
        self.seen.forget_row();
        if self.side == Side::Before {
            self.seen.at_calls.push(inst.unwind);
        }
        if let Some(link) = convention.link {
            return self.set(link, address);
        }
        let slot = scope.terms.plus(stack, -i64::from(convention.pointer_size));
        self.first_event = self.events.len();
        self.store(
            scope,
            inst,
            slot,
            convention.pointer_size,
            address,
            RegSet::EMPTY,
        );
        self.set(convention.stack_pointer, slot);
        self.note_stack_move(scope, stack);
    }

    #[inline]
    fn set(&mut self, reg: Reg, value: Value) {
        self.registers[reg.index()] = value;
        self.written = self.written.with(reg);
        self.copies.retain(|copy| copy.0 != reg);
    }

    /// The registers whose values from the start of the segment `registers` now hold.
    #[inline]
    pub fn sources(&self, registers: RegSet) -> RegSet {
        let copies = self.copies.iter().filter(|copy| registers.contains(copy.0));
        copies.fold(registers - self.written, |all, copy| all | copy.1)
    }

    fn operand(&mut self, scope: &mut Scope, inst: &Inst, part: OperandPart) -> Value {
        let Some(operand) = inst.operand() else {
            return Value::ZERO;
        };
        if self.side == Side::Before && !inst.op.flow.is_direct() {
            self.named_blocks.extend(operand.block());
        }
        scope.place(scope.programs.renamed(self.side, operand), part)
    }

    /// The low bits of an address mean nothing but with its own page. So a page that came from
    /// before the segment, or from memory, is taken to be that.
    fn complete(&mut self, scope: &mut Scope, inst: &Inst, page: Value) -> Value {
        let address = self.operand(scope, inst, OperandPart::Address);
        let pair = scope.terms.make(Term::Pair(page, address));
        self.completed.push(pair);
        match (scope.terms.exactly(page), *scope.terms.term(address)) {
            (Some(Term::Input | Term::Outcome { .. }), _) => address,
            (Some(Term::Place(page)), Term::Place(whole))
                if page.part == OperandPart::Page
                    && (page.target, page.via) == (whole.target, whole.via) =>
            {
                address
            }
            _ => pair,
        }
    }

    /// Gives the instruction's [control](sotrim_isa::meaning::Meaning::control).
    fn execute(&mut self, scope: &mut Scope, inst: &Inst) -> Value {
        let (meaning, effects) = (inst.op.meaning(), inst.op.effects);
        let (convention, old_stack) = (scope.programs.convention, self.stack(scope));
        self.first_event = self.events.len();
        let used = self.sources(effects.reads - meaning.only_stored);
        // A copy uses its source only if something uses the copy. AArch64's is an `or` with zero.
        let is_copy = |node: &Node| matches!(node, Node::Reg(_) | Node::Number(0) | Node::Or(..));
        let copy = match *meaning.results {
            [(dst, _)] if dst != convention.stack_pointer && meaning.control.is_none() => {
                meaning.nodes.iter().all(is_copy).then_some((dst, used))
            }
            _ => None,
        };
        if copy.is_none() {
            self.read |= used;
        }
        let mut values = std::mem::take(&mut scope.values);
        values.clear();
        for &node in &meaning.nodes {
            let value = self.evaluate(scope, inst, node, &values);
            values.push(value);
        }
        for &(reg, node) in &meaning.results {
            self.set(reg, values[node.index()]);
        }
        let control = meaning
            .control
            .map_or(Value::ZERO, |node| values[node.index()]);
        scope.values = values;
        self.copies.extend(copy);

        let moves_stack = self.stack(scope) != old_stack;
        if moves_stack {
            self.note_stack_move(scope, old_stack);
        }
        if effects.writes.intersects(RegSet::FLAGS) {
            self.flags_are_leftover = effects.writes.contains(convention.stack_pointer);
        }
        self.may_push |= !inst.marks.contains(Marks::RED_ZONE);
        self.steps += 1;
        if !self.calls.is_empty() {
            self.note_use_of_frame(scope, inst);
        }
        if self.is_glued
            || scope.programs.marks(inst).intersects(MEANT)
            || effects.mobility == Mobility::Pinned
        {
            self.note_meant(scope, inst);
        }
        control
    }

    #[inline]
    fn evaluate(&mut self, scope: &mut Scope, inst: &Inst, node: Node, values: &[Value]) -> Value {
        let (terms, of) = (&mut scope.terms, |id: sotrim_isa::meaning::NodeId| {
            values[id.index()]
        });
        match node {
            Node::Reg(reg) => terms.resolve(self.get(reg)),
            Node::Number(number) => terms.number(number),
            Node::Operand(part) => self.operand(scope, inst, part),
            Node::Got => scope.got(),
            Node::InPage(page) => self.complete(scope, inst, of(page)),
            Node::Add(left, right) => terms.add(of(left), of(right)),
            Node::Multiply(left, right) => terms.multiply(of(left), of(right)),
            Node::And(left, right) => terms.and(of(left), of(right)),
            Node::Or(left, right) => terms.or(of(left), of(right)),
            Node::Xor(left, right) => terms.xor(of(left), of(right)),
            Node::SignExtend(value, bits) => terms.sign_extend(of(value), bits),
            Node::Insert { whole, low, bits } => terms.insert(of(whole), of(low), bits),
            Node::IsZero(value) => terms.is_zero(of(value)),
            Node::Flags {
                operation,
                left,
                right,
                bits,
            } => terms.make(Term::Flags(operation, of(left), of(right), bits)),
            Node::Flag(flags, flag) => Terms::flag(of(flags), flag),
            Node::Select {
                condition,
                then,
                otherwise,
            } => {
                let [then, otherwise] = [then, otherwise].map(|arm| terms.resolve(of(arm)));
                terms.select(of(condition), then, otherwise)
            }
            Node::Assuming { condition, value } => terms.assuming(of(condition), of(value)),
            Node::Lane(whole, lane) => terms.lane(of(whole), lane),
            Node::WithLane { whole, lane, value } => terms.with_lane(of(whole), lane, of(value)),
            Node::Apply(function, left, right) => {
                terms.make(Term::Apply(function, of(left), of(right)))
            }
            Node::Output(operation, number) => terms.make(Term::Output(of(operation), number)),
            Node::Load {
                address,
                size,
                is_named,
            } => self.load(scope, inst, of(address), size, is_named),
            Node::Touch { address, size } => {
                self.events.push(Event {
                    is_optional: self.side == Side::Before,
                    ..Event::new(EventKind::Load, of(address), size)
                });
                Value::ZERO
            }
            Node::Store {
                address,
                size,
                value,
            } => {
                let source = match inst.op.meaning().nodes[value.index()] {
                    Node::Reg(reg) => reg.into(),
                    _ => RegSet::EMPTY,
                };
                self.store(scope, inst, of(address), size, of(value), source);
                Value::ZERO
            }
            Node::Effect(operation) => {
                self.events
                    .push(Event::new(EventKind::Effect, of(operation), 0));
                self.outcome(scope, of(operation), 0, true)
            }
        }
    }

    fn note_use_of_frame(&mut self, scope: &Scope, inst: &Inst) {
        let (convention, effects) = (scope.programs.convention, inst.op.effects);
        let frame = convention
            .link
            .into_iter()
            .collect::<RegSet>()
            .with(convention.stack_pointer);
        if inst.op.flow == Flow::Return || !effects.touched().intersects(frame) {
            return;
        }
        // A routine may reach into its caller's frame and call other routines.
        let builds_frame =
            effects.writes.contains(convention.stack_pointer) && !inst.op.flow.is_call();
        if self.side == Side::Before || builds_frame || !scope.programs.is_routine(self.at.block) {
            let innermost = self.calls.len() - 1;
            self.calls[innermost].has_frame = true;
        }
        if self.side == Side::After && builds_frame && !scope.programs.is_routine(self.at.block) {
            let row = self.innermost_call(scope.programs).unwind;
            self.seen.at_calls.push(row);
        }
    }

    /// Notes what an instruction set, since it must stay even if nothing reads that.
    fn note_meant(&mut self, scope: &mut Scope, inst: &Inst) {
        let marks = scope.programs.marks(inst);
        let follows_glue = std::mem::replace(&mut self.is_glued, marks.contains(Marks::GLUED));
        if inst.op.flow != Flow::Next {
            return;
        }
        let is_fixed = marks.intersects(IN_PLACE) || inst.op.effects.mobility == Mobility::Pinned;
        self.has_moved_fixed_code |=
            is_fixed && self.side == Side::After && scope.programs.is_routine(self.at.block);
        let (terms, meaning) = (&mut scope.terms, inst.op.meaning());
        let mut all = terms.number(follows_glue.into());
        if meaning.results.is_empty() && self.events.len() == self.first_event {
            for bytes in inst.op.code.chunks(4) {
                let bytes = bytes
                    .iter()
                    .fold(0, |number, &byte| number << 8 | u64::from(byte));
                all = terms.make(Term::Pair(all, terms.number(bytes)));
            }
        }
        for &(reg, _) in &meaning.results {
            let named = terms.make(Term::Output(self.get(reg), reg.index() as u8));
            all = terms.make(Term::Pair(all, named));
        }
        self.meant.push(all);
    }
}
