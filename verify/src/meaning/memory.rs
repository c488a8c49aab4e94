//! What loads and stores mean.
//!
//! Memory is shared and volatile, so an access is an [event](super::events), and a load gives a
//! value that nothing else has. Only these are known: constants, the GOT, the return addresses of
//! the calls that were stepped into, a pop of what was just pushed, and a slot to which the address
//! of the GOT was spilled.

use sotrim_cfg::{DataId, Identity, Inst, Marker, Placement, Ref, TableForm, Target};
use sotrim_isa::meaning::OperandPart;
use sotrim_isa::{Base, Field, Fixup, Flow, Memory, RegSet, Via};

use super::events::{Event, EventKind};
use super::programs::Side;
use super::run::{Run, Scope};
use super::terms::{Place, Term, Value, ones};

impl Scope<'_> {
    /// `reference` has the names of the program after the passes.
    pub fn place(&mut self, reference: Ref, part: OperandPart) -> Value {
        let mut place = Place {
            target: reference.target,
            via: reference.via,
            part,
            offset: reference.offset,
            anchor: reference.anchor,
        };
        let mut added = i64::from(reference.addend);
        if part != OperandPart::Address {
            place.offset = place.offset.wrapping_add(std::mem::take(&mut added));
        } else if reference.via == Via::Direct {
            added = added.wrapping_add(std::mem::take(&mut place.offset));
        }
        let start = self.terms.make(Term::Place(place));
        self.terms.plus(start, added)
    }

    pub fn address(&mut self, target: Target) -> Value {
        self.place(Ref::direct(target), OperandPart::Address)
    }

    pub fn got(&mut self) -> Value {
        self.address(Target::Marker(Marker::Got))
    }

    /// What `value` is the address of, and how far into that.
    pub fn target_of(&self, value: Value) -> Option<(Target, i64)> {
        match *self.terms.term(value) {
            Term::Place(Place {
                target,
                via: Via::Direct,
                part: OperandPart::Address,
                anchor: None,
                ..
            }) => Some((
                target,
                self.terms.distance(value, Value { offset: 0, ..value })?,
            )),
            _ => None,
        }
    }

    pub fn is_got(&self, value: Value) -> bool {
        self.target_of(value) == Some((Target::Marker(Marker::Got), 0))
    }

    /// Whether a value is one that compilers make only to reach an address from.
    pub fn is_base(&self, value: Value) -> bool {
        let is_page = matches!(self.terms.exactly(value), Some(Term::Place(it)) if it.part == OperandPart::Page);
        is_page || (self.is_got(value) && self.programs.before.arch.got_base().is_some())
    }
}

impl Run {
    pub fn load(
        &mut self,
        scope: &mut Scope,
        inst: &Inst,
        address: Value,
        size: u8,
        is_named: bool,
    ) -> Value {
        if is_named && let Some(value) = self.named_constant(scope, inst, address, size) {
            return value;
        }
        if let Some((Target::Data(data), offset)) = scope.target_of(address)
            && let Some(value) = self.read_constant(scope, data, offset, size)
        {
            return value;
        }
        if let Some(&(_, depth)) = self.return_slots.iter().find(|slot| slot.0 == address) {
            return scope.terms.make(Term::ReturnAddress(depth));
        }
        let mut event = self.access(scope, inst, EventKind::Load, address, size);
        let convention = scope.programs.convention;
        let effects = inst.op.effects;
        let is_pop =
            effects.writes.contains(convention.stack_pointer) && effects.memory == Memory::Read;
        if is_pop && let Some(value) = self.just_pushed(scope, inst, &event) {
            return value;
        }
        let is_got = size == convention.pointer_size && self.got_slots.contains(&address);
        event.is_optional = is_got;
        self.events.push(event);
        if is_got {
            return scope.got();
        }
        // On x86 a pop may only release a slot. Elsewhere it may be a load that was joined with
        // the release, and must then count as that load did.
        let is_stored = |it: &Event| it.kind == EventKind::Store && it.address == address;
        let counts = !is_pop || (convention.link.is_some() && self.events.iter().any(is_stored));
        let loaded = self.outcome(scope, address, size, counts);
        match size {
            1..8 => scope.terms.mask(loaded, ones(8 * size)),
            _ => loaded,
        }
    }

    pub fn store(
        &mut self,
        scope: &mut Scope,
        inst: &Inst,
        address: Value,
        size: u8,
        mut value: Value,
        source: RegSet,
    ) {
        if size < 8 {
            value = scope.terms.mask(value, ones(8 * size));
        }
        let convention = scope.programs.convention;
        let word = i64::from(convention.pointer_size);
        let overlaps = |slot: Value| {
            let distance = scope.terms.distance(slot, address);
            distance.is_some_and(|distance| -word < distance && distance < size.into())
        };
        self.return_slots.retain(|slot| !overlaps(slot.0));
        self.got_slots.retain(|slot| !overlaps(*slot));
        match scope.terms.exactly(value) {
            Some(Term::ReturnAddress(depth)) => self.return_slots.push((address, depth)),
            Some(Term::Place(_)) if scope.is_base(value) && scope.is_got(value) => {
                let base = self.get(convention.frame_pointer).term;
                if address.term == self.stack(scope).term || address.term == base {
                    self.got_slots.push(address);
                }
            }
            _ => {}
        }
        let is_unsaved = |row| !scope.programs.rows[row].saved.intersects(source);
        let event = Event {
            value,
            is_save: convention.callee_saved.intersects(source)
                && inst.unwind.row().is_some_and(is_unsaved),
            source: self.sources(source),
            ..self.access(scope, inst, EventKind::Store, address, size)
        };
        self.events.push(event);
    }

    fn access(
        &self,
        scope: &Scope,
        inst: &Inst,
        kind: EventKind,
        address: Value,
        size: u8,
    ) -> Event {
        let is_on_stack = address.term == self.stack(scope).term;
        let writes = inst.op.effects.writes;
        let is_below = scope
            .terms
            .distance(address, self.stack(scope))
            .is_some_and(|it| it < 0);
        Event {
            is_paired: is_on_stack && self.events.len() > self.first_event,
            is_below_stack: is_below && !writes.contains(scope.programs.convention.stack_pointer),
            ..Event::new(kind, address, size)
        }
    }

    /// Once an instruction has moved the stack pointer from `old`: lets the other side do without
    /// its pops and, if it is the new code or pushes a return address, without its pushes.
    pub fn note_stack_move(&mut self, scope: &Scope, old: Value) {
        let (terms, new) = (&scope.terms, self.stack(scope));
        let is_below = |address, top| terms.distance(address, top).is_some_and(|it| it < 0);
        if is_below(new, old) {
            self.pushed_at = self.steps;
        }
        for event in &mut self.events[self.first_event..] {
            let is_return_address = matches!(terms.term(event.value), Term::ReturnAddress(_));
            event.is_optional |= match event.kind {
                EventKind::Load => is_below(event.address, new) && !is_below(event.address, old),
                EventKind::Store => {
                    let is_push = is_below(event.address, old) && !is_below(event.address, new);
                    is_push && (self.side == Side::After || is_return_address)
                }
                EventKind::Effect => false,
            };
        }
        self.return_slots.retain(|slot| !is_below(slot.0, new));
        self.got_slots.retain(|slot| !is_below(*slot, new));
        if let Some(height) = terms.distance(new, self.highest_stack) {
            self.highest_stack = terms.plus(self.highest_stack, height.max(0));
        }
    }

    /// A push and a pop that only move a value. The restore of a saved register is left out, since
    /// other work may move in between.
    fn just_pushed(&mut self, scope: &Scope, inst: &Inst, pop: &Event) -> Option<Value> {
        let is_top = pop.address == self.stack(scope) && scope.programs.convention.link.is_none();
        if !is_top || self.saves_at(scope, inst.unwind, pop.address) {
            return None;
        }
        let is_released = |event: &Event| {
            scope
                .terms
                .distance(event.address, pop.address)
                .is_some_and(|it| it < 0)
        };
        let push = self.events.iter_mut().rfind(|event| !is_released(event))?;
        if (push.kind, push.address, push.size) != (EventKind::Store, pop.address, pop.size) {
            return None;
        }
        // A push of the stack pointer only allocates its slot, unless the pop comes right after it.
        let allocates = scope.terms.distance(push.value, push.address) == Some(push.size.into());
        if allocates && self.pushed_at + 1 != self.steps {
            return None;
        }
        push.is_optional = true;
        self.popped |= push.source;
        Some(push.value)
    }

    /// The result of a load or an effect. One that may be left out does not count for later ones.
    pub fn outcome(&mut self, scope: &mut Scope, of: Value, size: u8, counts: bool) -> Value {
        let first = scope.terms.make(Term::Outcome {
            of,
            size,
            earlier: 0,
        });
        let index = first.term.index();
        if self.outcomes.len() <= index {
            self.outcomes.resize(index + 1, 0);
        }
        let earlier = self.outcomes[index];
        self.outcomes[index] += u32::from(counts);
        match earlier {
            0 => first,
            _ => scope.terms.make(Term::Outcome { of, size, earlier }),
        }
    }

    /// A load from what the instruction itself names, if that never changes.
    fn named_constant(
        &mut self,
        scope: &mut Scope,
        inst: &Inst,
        address: Value,
        size: u8,
    ) -> Option<Value> {
        let programs = scope.programs;
        let operand = programs.renamed(self.side, inst.operand()?);
        let is_word = size == programs.convention.pointer_size;
        let counts_from_got = inst.op.fixup.is_some_and(|fixup| fixup.base == Base::Got);
        match (operand.via, operand.target) {
            (Via::Got, Target::Block(_) | Target::Data(_)) if is_word && operand.addend == 0 => {
                let held = scope.place(
                    Ref {
                        via: Via::Direct,
                        ..operand
                    },
                    OperandPart::Address,
                );
                if inst.op.flow != Flow::Next {
                    return Some(held);
                }
                // This is zero if the base register holds what it should.
                let slot = scope.place(operand, OperandPart::Address);
                let error = scope.terms.subtract(address, slot);
                Some(scope.terms.add(held, error))
            }
            (Via::Got, _) => Some(scope.terms.make(Term::Constant(address, size))),
            // In either form, an entry is the distance from some base to the same case.
            (Via::Direct, Target::Table(table)) if counts_from_got => {
                let base = match programs.of(self.side).tables[table].form {
                    TableForm::FromGot => scope.got(),
                    _ => scope.address(Target::TableBase(table)),
                };
                let case = scope.terms.make(Term::Constant(address, size));
                Some(scope.terms.subtract(case, base))
            }
            (Via::Direct, Target::Data(data))
                if programs.before.data[data].placement == Placement::ReadOnly =>
            {
                let known = match scope.target_of(address) {
                    Some((Target::Data(data), offset)) => {
                        self.read_constant(scope, data, offset, size)
                    }
                    _ => None,
                };
                Some(known.unwrap_or_else(|| scope.unchanging(address, size)))
            }
            _ => None,
        }
    }

    /// `None` unless the compiler has said that only the object's contents matter.
    fn read_constant(
        &mut self,
        scope: &mut Scope,
        id: DataId,
        offset: i64,
        size: u8,
    ) -> Option<Value> {
        let (programs, data) = (scope.programs, &scope.programs.before.data[id]);
        if !is_constant(data) {
            return None;
        }
        let start = usize::try_from(offset).ok()?;
        let end = start + usize::from(size);
        let bytes = data.contents.bytes()?.get(start..end)?;
        let first_near = data
            .fixups
            .partition_point(|it| it.offset as usize + 8 <= start);
        let pointer = Fixup {
            field: Field::Word(programs.convention.pointer_size),
            base: Base::Zero,
        };
        Some(
            match data
                .fixups
                .get(first_near)
                .filter(|it| (it.offset as usize) < end)
            {
                None if size <= programs.convention.pointer_size => {
                    let number = bytes
                        .iter()
                        .rfold(0, |number, &byte| number << 8 | u64::from(byte));
                    scope.terms.number(number)
                }
                Some(it)
                    if it.offset as usize == start
                        && it.fixup == pointer
                        && pointer.field == Field::Word(size) =>
                {
                    self.named_blocks.extend(it.to.block());
                    scope.place(programs.renamed(Side::Before, it.to), OperandPart::Address)
                }
                _ => {
                    let object = scope.address(Target::Data(id));
                    scope.unchanging(scope.terms.plus(object, offset), size)
                }
            },
        )
    }
}

impl Scope<'_> {
    fn unchanging(&mut self, address: Value, size: u8) -> Value {
        let value = self.terms.make(Term::Constant(address, size));
        self.terms.mask(value, ones(8 * size.clamp(1, 8)))
    }
}

/// Whether an object never changes, and nothing can tell it from a copy.
pub fn is_constant(data: &sotrim_cfg::Data) -> bool {
    matches!(
        data.placement,
        Placement::ReadOnly | Placement::String | Placement::Relro
    ) && data.identity == Identity::Insignificant
}
