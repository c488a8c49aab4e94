//! Follows control through the code, and marks each byte that it runs or loads as a literal.
//!
//! What follows a call is the hard part, since the call may never return. It is followed last, and
//! only if nothing else has explained those bytes by then.

use std::collections::BTreeSet;
use std::ops::Range;

use super::super::effects::general;
use super::super::insn::{Access, Alu, AluOp, Body, Indexing, Insn, LR, Offset, PC};
use super::super::reading::distance_register;
use super::super::sequence::{block_conditions, read_one};
use super::super::{Arm, Field};
use super::cases::Recent;
use super::marks::{CodeMap, Marks};
use super::stubs::{self, Stub, StubTarget};
use super::{guess, state_of, tagged};
use crate::Flow;
use crate::linked::Clues;
use crate::nzcv::ALWAYS;

/// A compiler loads through the result of an `adr` within this many instructions.
const LONGEST_WAIT: usize = 48;

/// What an earlier trace of the same code showed.
#[derive(Default)]
pub(super) struct Lessons {
    pub literals: BTreeSet<u64>,
    /// The addresses in the code that code forms.
    pub formed: BTreeSet<u64>,
}

/// Addresses have no tag here.
#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// An instruction, and a literal or table that it needs.
    Tie(u64, u64),
    Jump(u64, u64),
    /// A jump through a table, and one of its cases.
    Case(u64, u64),
    /// Bytes here are read in two ways, or cannot be read.
    Conflict(u64),
    /// A call or a jump, and its target, which is neither code nor an entry of the PLT.
    Strays(u64, u64),
    /// A literal is where there seemed to be code.
    Overlap(u64),
    /// Control runs into data here.
    DeadEnd,
    /// An instruction reads the PC in a way that is not followed.
    ReadsPc(u64),
    /// An `adr`, and what it names. It counts as such a read unless that is a `Table`.
    Names(u64, u64),
    Table(u64),
    /// An instruction adds a literal to the literal's own address.
    SelfRelative {
        user: u64,
        literal: u64,
    },
    /// An indirect jump that may stay in its function.
    JumpsToLabel(u64),
    /// A jump to a sum that is no case of a table.
    JumpsToSum(u64),
    /// A jump to one of the instructions that follow it.
    JumpsIntoRow(u64),
    /// A call of `callee` is followed by what cannot be its return.
    NoReturn {
        callee: u64,
    },
    /// A call of `callee` is followed by code that starts by using `lr`, as a function does.
    ReturnsToEntry {
        callee: u64,
        next: u64,
    },
    /// Code that nothing is known to call, and which may start a function.
    Unclaimed(u64),
    /// Here `entry` and `target` have their tags.
    Veneer {
        entry: u64,
        size: u64,
        target: u64,
    },
}

/// An instruction, and where it is.
pub(super) struct Placed {
    pub at: u64,
    pub end: u64,
    pub arm: Arm,
    pub insn: Insn,
}

impl Placed {
    pub fn pc(&self) -> u64 {
        self.at.wrapping_add_signed(self.arm.pipeline().into())
    }

    /// For an `adr`: its register, and the address.
    pub fn address_formed(&self) -> Option<(u32, u64)> {
        match self.insn.body.without_distance()? {
            (Body::Alu(Alu { rd, .. }), Field::Address, distance) => {
                Some((rd, self.plus_aligned_pc(distance)))
            }
            _ => None,
        }
    }

    fn plus_aligned_pc(&self, distance: i32) -> u64 {
        (self.pc() & !3).wrapping_add_signed(distance.into())
    }
}

/// Where a call may return to. They are followed in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Return {
    /// Whether a literal seems to be there.
    is_suspect: bool,
    address: u64,
    callee: Option<u64>,
}

pub(super) struct Trace<'a> {
    pub clues: &'a Clues<'a>,
    pub lessons: &'a Lessons,
    pub map: CodeMap,
    pub events: Vec<Event>,
    /// Addresses with their tags.
    pending: Vec<u64>,
    returns: BTreeSet<Return>,
}

impl<'a> Trace<'a> {
    pub fn new(clues: &'a Clues<'a>, lessons: &'a Lessons) -> Trace<'a> {
        let mut trace = Trace {
            clues,
            lessons,
            map: CodeMap::new(clues),
            events: Vec::new(),
            pending: Vec::new(),
            returns: BTreeSet::new(),
        };
        trace.mark_clues();
        let addresses = || clues.pointers.iter().chain(&lessons.formed).copied();
        for address in addresses() {
            trace.map.add(address & !1, Marks::NAMED);
        }
        for &function in clues.functions {
            trace.map.add(function & !1, Marks::ENTRY);
        }
        for &function in clues.functions {
            trace.call(function & !1, function);
        }
        trace.settle();
        trace.follow_addresses(&addresses().collect());
        trace.fill_gaps();
        trace
    }

    fn mark_clues(&mut self) {
        let clues = self.clues;
        for &(address, bytes) in clues.sections {
            guess::literals(address, bytes, |literal| {
                self.map.add(literal, Marks::SUSPECT)
            });
        }
        for &bound in clues.bounds {
            self.map.add(bound, Marks::BOUND);
        }
        for &literal in &self.lessons.literals {
            self.map.add(literal, Marks::BARRED);
        }
        let end = clues
            .sections
            .last()
            .map_or(0, |(address, bytes)| address + bytes.len() as u64);
        let ends = clues
            .mapping_symbols
            .iter()
            .skip(1)
            .map(|next| next.0)
            .chain([end]);
        for (&(start, state), end) in clues.mapping_symbols.iter().zip(ends) {
            if state.is_none() {
                self.map.add_to(start..end, Marks::BARRED);
            }
        }
    }

    /// The literals that the next trace must keep out of.
    pub fn misread_literals(&self) -> BTreeSet<u64> {
        let known = self
            .lessons
            .literals
            .iter()
            .copied()
            .filter(|&at| self.map.has(at, Marks::DATA));
        let new = self.events.iter().filter_map(|event| match *event {
            Event::Overlap(at) => Some(at),
            _ => None,
        });
        known.chain(new).collect()
    }

    pub fn reach(&mut self, address: u64) {
        self.pending.push(address);
    }

    /// Follows all that is pending.
    pub fn settle(&mut self) {
        self.settle_while(|_| true);
    }

    /// Stops early, and returns false, once an event is not `allowed`.
    pub fn settle_while(&mut self, allowed: impl Fn(&Event) -> bool) -> bool {
        let mut checked = self.events.len();
        loop {
            if let Some(address) = self.pending.pop() {
                self.run(address);
            } else if let Some(next) = self.returns.pop_first() {
                self.resume(next);
            } else {
                return true;
            }
            if !self.events[checked..].iter().all(&allowed) {
                self.pending.clear();
                self.returns.clear();
                return false;
            }
            checked = self.events.len();
        }
    }

    fn past_no_ops(&self, mut at: u64, arm: Arm, stops: Marks) -> u64 {
        let is_whole = |&size: &u64| size >= arm.nop().len() as u64;
        while !self.map.has(at, stops)
            && let Some(size) = self.map.no_op(at).filter(is_whole)
        {
            at += size;
        }
        at
    }

    fn resume(
        &mut self,
        Return {
            address, callee, ..
        }: Return,
    ) {
        let stops = Marks::DATA | Marks::BARRED | Marks::ENTRY | Marks::BOUND | Marks::OUTSIDE;
        let arm = state_of(address);
        let next = self.past_no_ops(address & !1, arm, stops);
        if self.map.has(next, stops) || self.map.is_fill(next, arm.nop().len() as u64) {
            return self
                .events
                .extend(callee.map(|callee| Event::NoReturn { callee }));
        }
        if let Some(callee) = callee
            && !self.readers(next, arm, LR).is_empty()
        {
            self.events.push(Event::ReturnsToEntry { callee, next });
        }
        self.map.add(address & !1, Marks::FOLLOWS);
        self.run(address);
    }

    /// Whether a function starts by adding to its return address. Thumb-1 code calls such a one
    /// with a jump table after the call.
    fn moves_return_address(&self, entry: u64) -> bool {
        const LONGEST: usize = 12;
        let adds = |body: Body| matches!(body, Body::Alu(Alu { op: AluOp::Add | AluOp::Mov, rd: LR, source, .. }) if source.plain().is_some());
        let mut row = self
            .row(entry & !1, state_of(entry))
            .take(LONGEST)
            .map(|insn| insn.body);
        let saves = |body: &Body| matches!(body, Body::Multiple(it) if it.list >> LR & 1 == 1);
        row.by_ref().take_while(|body| !saves(body)).any(adds)
            && row.any(|body| {
                body == Body::Through {
                    link: false,
                    rm: LR,
                } || body == Body::copy(PC, LR)
            })
    }

    /// The instructions from `start` on, up to the first that surely leaves their row.
    fn row(&self, start: u64, arm: Arm) -> impl Iterator<Item = Insn> {
        let (mut next, mut conditional) = (Some(start), 0u32);
        std::iter::from_fn(move || {
            let at = next?;
            let (insn, len) = read_one(arm, self.map.bytes_from(at), None).ok()?;
            let leaves = insn.condition == ALWAYS
                && conditional == 0
                && (sets_pc(&insn.body) || matches!(insn.body, Body::Jump(_)));
            conditional = match insn.body {
                Body::IfThen(byte) => 4u32.saturating_sub(byte.trailing_zeros()),
                _ => conditional.saturating_sub(1),
            };
            next = (!leaves).then_some(at + len as u64);
            Some(insn)
        })
    }

    /// Notes that `from` calls `to`.
    pub fn call(&mut self, from: u64, to: u64) {
        if self.leaves_code(from, to) {
            return;
        }
        self.map.add(to & !1, Marks::ENTRY);
        self.reach(to);
    }

    pub fn jump(&mut self, from: u64, to: u64) {
        if !self.leaves_code(from, to) {
            self.events.push(Event::Jump(from, to & !1));
            self.reach(to);
        }
    }

    /// Whether `to` is outside the code, or is a veneer, which is then followed.
    fn leaves_code(&mut self, from: u64, to: u64) -> bool {
        let start = to & !1;
        if !self.map.holds(start) {
            // A label that nothing reaches may stand at the end of a section.
            if !(self.clues.is_plt_entry)(to) && !self.map.holds(start.wrapping_sub(1)) {
                self.events
                    .extend([Event::Conflict(from), Event::Strays(from, to)]);
            }
            return true;
        }
        let Some(Stub {
            target: StubTarget::Address(target),
            size,
        }) = stubs::run(self.map.bytes_from(start), to)
        else {
            return false;
        };
        if !self
            .map
            .has_in(start..start + size, Marks::EXPLAINED | Marks::OUTSIDE)
        {
            self.map.add_to(start..start + size, Marks::CODE);
            self.map.add(start, Marks::ENTRY);
            self.events.push(Event::Veneer {
                entry: to,
                size,
                target,
            });
            if self.map.holds(target) {
                self.map.add(target & !1, Marks::ENTRY);
                self.reach(target);
            }
        }
        // The same instructions may be the end of a function.
        !self.map.has(start, Marks::START)
    }

    fn land(&mut self, at: u64, arm: Arm) {
        let handlers = self.clues.handlers;
        let Ok(index) = handlers.binary_search_by_key(&at, |(code, _)| code.start) else {
            return;
        };
        for &pad in &handlers[index].1 {
            self.events.push(Event::Tie(at, pad));
            self.reach(tagged(pad, arm));
        }
    }

    /// Follows instructions from `entry`, until control leaves their row or meets what is known.
    fn run(&mut self, entry: u64) {
        let (arm, mut at) = (state_of(entry), entry & !1);
        let state = if arm == Arm::Thumb {
            Marks::THUMB
        } else {
            Marks::empty()
        };
        let mut recent = Recent::default();
        // The conditions of the rest of an IT block, last first.
        let mut block: Vec<u32> = Vec::new();
        loop {
            let marks = self.map.at(at);
            if marks.contains(Marks::START) && marks & Marks::THUMB == state && block.is_empty() {
                return;
            }
            if marks.intersects(Marks::DATA | Marks::BARRED | Marks::OUTSIDE) && block.is_empty() {
                return self.events.push(Event::DeadEnd);
            }
            let condition = block.pop();
            let taken = Marks::EXPLAINED | Marks::BARRED | Marks::OUTSIDE;
            let read = read_one(arm, self.map.bytes_from(at), condition).ok();
            let is_free = |&(_, len): &(Insn, usize)| {
                !self.map.has_in(at..at + len as u64, taken)
                    && at.is_multiple_of(arm.nop().len() as u64)
            };
            let Some((insn, len)) = read.filter(is_free) else {
                return self.events.push(Event::Conflict(at));
            };
            let placed = Placed {
                at,
                end: at + len as u64,
                arm,
                insn,
            };
            self.map.add_to(at..placed.end, Marks::CODE | state);
            if condition.is_none() {
                self.map.add(at, Marks::START);
            }
            if marks.contains(Marks::BOUND) {
                self.land(at, arm);
            }
            if let Body::IfThen(byte) = insn.body {
                let Ok(conditions) = block_conditions(byte) else {
                    return self.events.push(Event::Conflict(at));
                };
                block.extend(conditions);
                block.reverse();
            } else if !self.step(&placed, &recent) && insn.condition == ALWAYS {
                return;
            }
            recent.note(&placed);
            at = placed.end;
            self.map.add(at, Marks::FOLLOWS);
        }
    }

    /// Returns whether the next instruction is sure to run after it.
    fn step(&mut self, placed: &Placed, recent: &Recent) -> bool {
        let &Placed { at, end, arm, insn } = placed;
        let relative = |distance: i32| placed.pc().wrapping_add_signed(distance.into());
        let callee = match insn.body {
            Body::Jump(distance) | Body::IfZero { distance, .. } => {
                self.jump(at, tagged(relative(distance), arm));
                return matches!(insn.body, Body::IfZero { .. });
            }
            Body::Call {
                distance,
                exchange: false,
            } => Some(tagged(relative(distance), arm)),
            Body::Call { distance, .. } if arm == Arm::Thumb => {
                Some(placed.plus_aligned_pc(distance))
            }
            Body::Call { distance, .. } => Some(relative(distance) | 1),
            Body::Through { link: true, .. } => None,
            // A signal handler may step over a trap, so what follows is as after a call.
            body if body.flow(arm.set()) == Some(Flow::Trap) => None,
            body if !sets_pc(&body) => {
                if body.effects().reads.contains(general(PC)) {
                    self.read_pc(placed);
                }
                return true;
            }
            body => {
                let is_return = body.flow(arm.set()) == Some(Flow::Return);
                if !is_return
                    && !self.dispatch(placed, recent)
                    && !self.jump_into_row(placed, recent)
                {
                    self.indirect_jump(placed, recent);
                }
                return false;
            }
        };
        if let Some(callee) = callee {
            self.call(at, callee);
        }
        if callee.is_some_and(|callee| self.moves_return_address(callee)) {
            self.map.add(end, Marks::NAMED);
            self.events.push(Event::ReadsPc(at));
        } else if insn.condition == ALWAYS {
            let is_suspect = self
                .map
                .has(self.past_no_ops(end, arm, Marks::SUSPECT), Marks::SUSPECT);
            self.returns.insert(Return {
                is_suspect,
                address: tagged(end, arm),
                callee,
            });
        }
        false
    }

    fn indirect_jump(&mut self, placed: &Placed, recent: &Recent) {
        let (at, body) = (placed.at, placed.insn.body);
        if body.effects().reads.contains(general(PC))
            || matches!(body, Body::Table { .. } | Body::TableAt { .. })
        {
            return self.events.push(Event::ReadsPc(at));
        }
        let through = match body {
            Body::Through { rm, .. } => Some(rm),
            Body::Alu(Alu {
                op: AluOp::Mov,
                source,
                ..
            }) => source.plain(),
            _ => None,
        };
        if through.is_some_and(|reg| recent.is_sum(reg))
            || (through.is_none() && matches!(body, Body::Alu(_)))
        {
            self.events.push(Event::JumpsToSum(at));
        }
        // A label of Thumb code has no tag, so the jump adds one or keeps the state.
        if placed.arm == Arm::Thumb
            && (recent.has_tagged || (matches!(body, Body::Alu(_)) && through != Some(LR)))
        {
            self.events.push(Event::JumpsToLabel(at));
        }
    }

    fn read_pc(&mut self, placed: &Placed) {
        let body = placed.insn.body;
        let literal = match body {
            Body::Access(Access {
                load: true,
                size,
                rn: PC,
                offset: Offset::Constant(distance),
                indexing: Indexing::None,
                ..
            }) => Some((distance, u64::from(size))),
            Body::Vector {
                load: true,
                double,
                rn: PC,
                offset,
                ..
            } => Some((offset, 4 << u32::from(double))),
            _ => None,
        };
        if let Some((distance, size)) = literal {
            let start = placed.plus_aligned_pc(distance);
            self.data(placed.at, start..start.wrapping_add(size));
        } else if let Some((rd, target)) = placed.address_formed() {
            self.address(placed, rd, target);
        } else if distance_register(&body).is_none() {
            self.events.push(Event::ReadsPc(placed.at));
        }
    }

    pub fn data(&mut self, user: u64, bytes: Range<u64>) {
        if bytes.is_empty() || self.map.has_in(bytes.clone(), Marks::OUTSIDE) {
            return self.events.push(Event::Conflict(user));
        }
        if self.map.has_in(bytes.clone(), Marks::CODE) {
            self.events
                .extend([Event::Overlap(bytes.start), Event::Conflict(bytes.start)]);
        }
        self.events.extend([
            Event::Tie(user, bytes.start),
            Event::Tie(user, bytes.end - 1),
        ]);
        self.map.add_to(bytes, Marks::DATA);
    }

    /// An `adr` puts `target` in the register `rd`.
    fn address(&mut self, adr: &Placed, rd: u32, target: u64) {
        let users = self.readers(adr.end, adr.arm, rd);
        // A second reader may want more of a table than the first loads.
        if let [only] = &users[..]
            && let Some((0, size)) = loaded_through(only, rd)
        {
            return self.data(adr.at, target..target.wrapping_add(size));
        }
        let user = users.first().copied();
        let adds_registers = matches!(user, Some(Body::Alu(Alu { op: AluOp::Add, source, .. })) if source.plain().is_some());
        if adds_registers && self.map.has(target, Marks::DATA) {
            self.events.push(Event::SelfRelative {
                user: adr.at,
                literal: target,
            });
        } else {
            self.map.add(target & !1, Marks::NAMED);
            self.events.push(Event::Names(adr.at, target));
        }
    }

    /// The instructions in the row at `start` that read what a register has there.
    fn readers(&self, start: u64, arm: Arm, reg: u32) -> Vec<Body> {
        let mut readers = Vec::new();
        for Insn { body, .. } in self.row(start, arm).take(LONGEST_WAIT) {
            let effects = body.effects();
            if effects.reads.contains(general(reg)) {
                readers.push(body);
            }
            let is_call = body.flow(arm.set()).is_some_and(Flow::is_call);
            if effects.writes.contains(general(reg)) || (is_call && !readers.is_empty()) {
                break;
            }
        }
        readers
    }
}

fn sets_pc(body: &Body) -> bool {
    matches!(
        body,
        Body::Through { link: false, .. } | Body::Table { .. } | Body::TableAt { .. }
    ) || body.effects().writes.contains(general(PC))
}

/// The offset and size of what `body` loads from the address in `base`, which it leaves alone.
fn loaded_through(body: &Body, base: u32) -> Option<(i32, u64)> {
    match *body {
        Body::Access(Access {
            load: true,
            size: 8,
            rn,
            offset: Offset::Constant(offset),
            indexing: Indexing::None,
            ..
        }) if rn == base => Some((offset, 8)),
        Body::Multiple(it) if it.load && it.rn == base && it.up && !it.before && !it.write_back => {
            Some((0, 4 * u64::from(it.list.count_ones())))
        }
        Body::Other(other)
            if other.effects().memory == crate::Memory::Read
                && !other.effects().writes.contains(general(base)) =>
        {
            let reach = other
                .reach
                .filter(|reach| crate::bits::bits(other.word, 16, 4) == base && reach.size > 0)?;
            Some((reach.offset.into(), reach.size.into()))
        }
        _ => None,
    }
}
