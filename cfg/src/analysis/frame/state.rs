//! What the registers and the stack hold, in terms of what they held when the function was entered.
//!
//! A store through a pointer that is not known is assumed to miss the slots that are tracked. Those
//! hold saved registers and spilled values, whose addresses a program never has.

use sotrim_isa::{Address, Convention, Flow, Op, Reg, RegSet, Step};

use super::slots::{Area, Slot, Slots};
use crate::{Cfa, Join, Row, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// What this register held at the entry.
    Entry(Reg),
    /// Where the function returns to, signed or not.
    ReturnAddress,
    /// The return address of a call that the function made.
    CallSite,
    Stack(Area, i32),
    /// Some address in the stack.
    SomeStack,
    /// What a [`Facts`] gave this number.
    Fact(u32),
}

impl Value {
    pub fn is_stack(self) -> bool {
        matches!(self, Value::Stack(..) | Value::SomeStack)
    }
}

/// Lets another analysis track values of its own through copies and stack slots. `()` tracks none.
pub trait Facts {
    /// The result of a step that the frame itself knows nothing about.
    fn evaluate(&mut self, _frame: &Frame, _step: &Step) -> Value {
        Value::Unknown
    }

    /// What holds for both of two different values.
    fn join(&mut self, _old: Value, _new: Value) -> Value {
        Value::Unknown
    }

    /// Whether a fact may be remembered in a stack slot.
    fn is_spilled(&self, _fact: u32) -> bool {
        false
    }
}

impl Facts for () {}

/// What an instruction was seen to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    /// It touched, or pointed to, memory below the stack pointer.
    pub below_stack: bool,
    /// It set the stack pointer to something that may be no stack at all.
    pub borrows_stack_pointer: bool,
    /// It used a stack address for more than to reach a slot or to move the stack or frame pointer.
    pub escapes: bool,
    /// It did more with the return address than move it.
    pub uses_return_address: bool,
    /// The registers that it loaded with their own values from the entry.
    pub restored: RegSet,
}

impl std::ops::BitOrAssign for Observed {
    fn bitor_assign(&mut self, other: Observed) {
        self.below_stack |= other.below_stack;
        self.borrows_stack_pointer |= other.borrows_stack_pointer;
        self.escapes |= other.escapes;
        self.uses_return_address |= other.uses_return_address;
        self.restored |= other.restored;
    }
}

/// The state before an instruction.
#[derive(Clone, Debug)]
pub struct Frame {
    convention: &'static Convention,
    regs: [Value; Reg::COUNT],
    slots: Slots<Value>,
}

impl Join for Frame {
    fn join(&mut self, other: &Frame) -> bool {
        Frame::join(self, other, &mut ())
    }
}

impl Frame {
    pub fn entry(convention: &'static Convention) -> Frame {
        let mut frame = Frame {
            convention,
            regs: [Value::Unknown; Reg::COUNT],
            slots: Slots::default(),
        };
        for reg in (convention.general | RegSet::VECTORS)
            .without(Reg::HIGH_VECTORS)
            .iter()
        {
            frame.set(reg, Value::Entry(reg));
        }
        frame.set(convention.stack_pointer, Value::Stack(Area::Entry, 0));
        frame.leave_return_address(Value::ReturnAddress);
        frame
    }

    pub fn get(&self, reg: Reg) -> Value {
        self.regs[reg.index()]
    }

    pub fn set(&mut self, reg: Reg, value: Value) {
        let lost = reg == self.convention.stack_pointer && !value.is_stack();
        self.regs[reg.index()] = if lost { Value::SomeStack } else { value };
    }

    pub fn stack_pointer(&self) -> Value {
        self.get(self.convention.stack_pointer)
    }

    /// The distance from the entry's stack pointer to what `reg` points to, if that is known.
    pub fn offset_of(&self, reg: Reg) -> Option<i32> {
        match self.get(reg) {
            Value::Stack(Area::Entry, offset) => Some(offset),
            _ => None,
        }
    }

    /// What the memory at a stack address holds.
    pub fn load(&self, address: Value) -> Value {
        self.slot(address).map_or(Value::Unknown, |slot| slot.value)
    }

    /// The distance from the entry's stack pointer to a slot that holds `value`.
    pub fn saved_at(&self, value: Value) -> Option<i32> {
        self.slots
            .iter()
            .find(|slot| slot.value == value && slot.area == Area::Entry)
            .map(|slot| slot.offset)
    }

    /// The return address that a function entered here would get.
    pub fn link(&self) -> Value {
        self.convention
            .link
            .map_or_else(|| self.load(self.stack_pointer()), |link| self.get(link))
    }

    /// Whether the stack pointer and the return address are as at the entry, as a tail call needs.
    pub fn is_balanced(&self) -> bool {
        self.offset_of(self.convention.stack_pointer) == Some(0)
            && self.link() == Value::ReturnAddress
    }

    /// Where a return or an indirect jump goes, if it takes that from a register or from the top of
    /// the stack.
    pub fn destination(&self, op: &Op) -> Value {
        let sources =
            (op.effects.reads & self.convention.general).without(self.convention.stack_pointer);
        match sources.iter().next() {
            None if op.flow == Flow::Return => {
                // A return that pops registers has a step for the word that goes to none of them.
                let popped = op.steps().iter().copied().find_map(|step| match step {
                    Step::Load {
                        dst: None, address, ..
                    } => Some(self.load(self.address(&address))),
                    _ => None,
                });
                popped.unwrap_or_else(|| self.link())
            }
            Some(source) if sources.len() == 1 => self.get(source),
            _ => Value::Unknown,
        }
    }

    /// Whether both can be the frame of one instruction of compiled code. Where a call that never
    /// returns seems to run on into unrelated code, they often cannot.
    pub fn agrees_with(&self, other: &Frame) -> bool {
        let frame_pointer = self.convention.frame_pointer;
        if self.get(frame_pointer).is_stack() && self.get(frame_pointer) == other.get(frame_pointer)
        {
            return true;
        }
        match (self.stack_pointer(), other.stack_pointer()) {
            (mine @ Value::Stack(..), theirs @ Value::Stack(..)) => mine == theirs,
            _ => self.is_balanced() == other.is_balanced(),
        }
    }

    /// Keeps what holds in both, and says whether that lost anything.
    pub fn join(&mut self, other: &Frame, facts: &mut impl Facts) -> bool {
        let mut changed = false;
        let mut join = |old: &mut Value, new: Value| {
            if *old != new {
                let joined = if old.is_stack() && new.is_stack() {
                    Value::SomeStack
                } else {
                    facts.join(*old, new)
                };
                changed |= std::mem::replace(old, joined) != joined;
            }
        };
        for (old, new) in self.regs.iter_mut().zip(&other.regs) {
            join(old, *new);
        }
        self.slots.retain(|slot| {
            let same = other
                .slots
                .get(slot.area, slot.offset)
                .filter(|other| other.size == slot.size);
            join(
                &mut slot.value,
                same.map_or(Value::Unknown, |other| other.value),
            );
            slot.value != Value::Unknown
        });
        changed
    }

    /// The effect of a call of code that keeps the stack pointer and changes no register outside
    /// `clobbers`.
    pub fn call(&mut self, clobbers: RegSet) {
        for reg in clobbers.without(self.convention.stack_pointer).iter() {
            self.set(reg, Value::Unknown);
        }
        if let Some(link) = self.convention.link {
            self.set(link, Value::CallSite);
        }
        if let Value::Stack(area, top) = self.stack_pointer() {
            self.slots.release_below(area, top.into());
        }
    }

    /// The frame at the landing pad of the call that this frame follows.
    pub fn landed(&self, args_size: u16) -> Frame {
        let mut frame = self.clone();
        frame.call(!self.convention.callee_saved);
        frame.move_stack(args_size.into());
        frame
    }

    /// The effect of a call instruction alone, for following the callee.
    pub fn enter_callee(&mut self) {
        self.move_stack(-i32::from(self.convention.call_push()));
        self.leave_return_address(Value::CallSite);
    }

    pub fn move_stack(&mut self, by: i32) {
        let stack_pointer = self.convention.stack_pointer;
        self.set(
            stack_pointer,
            self.address(&Address::at(stack_pointer, by.into())),
        );
    }

    /// Applies an instruction, leaving out what a call or a return does with its return address.
    pub fn run(&mut self, op: &Op, facts: &mut impl Facts) -> Observed {
        let Convention {
            stack_pointer,
            frame_pointer,
            ..
        } = *self.convention;
        let mut observed = Observed::default();
        if op.set.idioms().keeps_return_address(op) {
            return observed;
        }
        let holding = |test: fn(Value) -> bool| -> RegSet {
            (op.effects.reads & RegSet::GENERAL)
                .iter()
                .filter(|&reg| test(self.get(reg)))
                .collect()
        };
        let (mut stack, mut returns) = (
            holding(Value::is_stack),
            holding(|value| value == Value::ReturnAddress),
        );
        let before = self.stack_pointer();
        observed.borrows_stack_pointer =
            stack.is_empty() && op.effects.writes.contains(stack_pointer);
        let mut lowest: Option<(Area, i32)> = None;
        let mut unset = op.effects.writes;
        for &step in op.steps() {
            let (address, result) = self.step(&step, facts);
            if let Value::Stack(area, offset) = address {
                lowest = Some(lowest.map_or((area, offset), |lowest| lowest.min((area, offset))));
            }
            let moves_frame = |dst| dst == stack_pointer || dst == frame_pointer;
            match step {
                Step::Load { address, .. } | Step::Store { address, .. } => {
                    stack -= address.plain().map(|(base, _)| base).into_iter().collect();
                    observed.escapes |=
                        address.index.is_some() && self.address(&address).is_stack();
                }
                Step::Compute { dst, address, .. } if moves_frame(dst) => {
                    stack -= address.base.into_iter().collect()
                }
                Step::Copy { dst, src, .. } | Step::Mask { dst, src, .. } if moves_frame(dst) => {
                    stack -= src.into()
                }
                _ => {}
            }
            if let Step::Copy { src, .. } | Step::Store { src: Some(src), .. } = step {
                returns -= src.into();
                observed.escapes |= matches!(step, Step::Store { .. }) && self.get(src).is_stack();
            }
            if let Some((dst, value)) = result {
                if matches!(step, Step::Load { .. }) && value == Value::Entry(dst) {
                    observed.restored |= dst.into();
                }
                self.set(dst, value);
                unset -= dst.into();
            }
        }
        if op.flow == Flow::Next {
            observed.escapes |= !stack.is_empty();
            observed.uses_return_address = !returns.is_empty();
        } else if op.flow == Flow::Return || op.flow.is_call() {
            unset -= stack_pointer.into();
        }
        for reg in unset.iter() {
            self.set(reg, Value::Unknown);
        }
        if let Some((area, offset)) = lowest {
            let is_below = |top| matches!(top, Value::Stack(top_area, top) if top_area == area && offset < top);
            observed.below_stack = is_below(before) && is_below(self.stack_pointer());
        }
        observed
    }

    /// Whether `row` is sure to give a wrong return address or frame pointer here.
    pub fn refutes(&self, row: &Row) -> bool {
        let convention = self.convention;
        let Cfa::Offset { base, offset } = row.cfa else {
            return false;
        };
        let Some(base) = convention.from_dwarf(base) else {
            return false;
        };
        let cfa = self
            .offset_of(base)
            .map(|base| i64::from(base).wrapping_add(offset));
        let wrong_return = match (row.rule(convention.return_column), cfa) {
            (None, _) => convention
                .link
                .is_some_and(|link| self.get(link) == Value::CallSite),
            (Some(Rule::At(_)), None) => self.get(base) == Value::Entry(convention.frame_pointer),
            (Some(Rule::At(distance)), Some(cfa)) => {
                let slot = i32::try_from(cfa.wrapping_add(*distance))
                    .map(|slot| Value::Stack(Area::Entry, slot));
                cfa != i64::from(convention.call_push())
                    && slot.is_ok_and(|slot| self.load(slot) != Value::ReturnAddress)
            }
            _ => false,
        };
        let frame_rule = convention
            .to_dwarf(convention.frame_pointer)
            .and_then(|column| row.rule(column));
        wrong_return || (frame_rule.is_none() && self.get(convention.frame_pointer).is_stack())
    }

    /// Whether a row that was meant for the whole of a function may find the caller's stack pointer
    /// here.
    pub fn fits(&self, row: &Row) -> bool {
        let Cfa::Offset { base, offset } = row.cfa else {
            return true;
        };
        match self.convention.from_dwarf(base).map(|base| self.get(base)) {
            Some(Value::Stack(Area::Entry, at)) => {
                i64::from(at) + offset == self.convention.call_push().into()
            }
            other => other.is_none_or(Value::is_stack),
        }
    }

    /// The stack address that a step touches or forms, and the register that it sets. Only a store
    /// takes effect.
    fn step(&mut self, step: &Step, facts: &mut impl Facts) -> (Value, Option<(Reg, Value)>) {
        let word = self.convention.pointer_size;
        let whole = |bits: u8| bits / 8 >= word;
        let (dst, address, value) = match *step {
            Step::Copy { dst, src, bits } if whole(bits) => {
                (Some(dst), Value::Unknown, self.get(src))
            }
            Step::Compute { dst, address, bits } if whole(bits) => {
                (Some(dst), self.unindexed(&address), self.address(&address))
            }
            Step::Mask { dst, src, .. }
                if dst == self.convention.stack_pointer && self.get(src).is_stack() =>
            {
                self.forget_realigned();
                (Some(dst), Value::Unknown, Value::Stack(Area::Realigned, 0))
            }
            Step::Load {
                dst, address, size, ..
            } => {
                let slot = self
                    .slot(self.address(&address))
                    .filter(|slot| slot.size == size);
                (
                    dst,
                    self.unindexed(&address),
                    slot.map_or(Value::Unknown, |slot| slot.value),
                )
            }
            Step::Store { src, address, size } => {
                let value = match src {
                    Some(src) if size >= word => self.get(src),
                    _ => Value::Unknown,
                };
                let is_kept = !matches!(value, Value::Fact(fact) if !facts.is_spilled(fact));
                self.store(
                    self.address(&address),
                    size,
                    if is_kept { value } else { Value::Unknown },
                );
                return (self.unindexed(&address), None);
            }
            Step::Set { dst, .. }
            | Step::Copy { dst, .. }
            | Step::Compute { dst, .. }
            | Step::Mask { dst, .. }
            | Step::Page { dst } => (Some(dst), Value::Unknown, Value::Unknown),
            Step::Compare { .. } => (None, Value::Unknown, Value::Unknown),
        };
        let value = if value == Value::Unknown {
            facts.evaluate(self, step)
        } else {
            value
        };
        (address, dst.map(|dst| (dst, value)))
    }

    /// The value of an address, if it is one in the stack.
    fn address(&self, address: &Address) -> Value {
        let base = match address.base {
            Some(base) if !address.symbolic => self.get(base),
            _ => Value::Unknown,
        };
        match base {
            Value::Stack(area, offset) if address.index.is_none() => {
                let sum = i32::try_from(address.offset)
                    .ok()
                    .and_then(|by| offset.checked_add(by));
                sum.map_or(Value::SomeStack, |sum| Value::Stack(area, sum))
            }
            _ if base.is_stack() => Value::SomeStack,
            _ => Value::Unknown,
        }
    }

    fn unindexed(&self, address: &Address) -> Value {
        self.address(&Address {
            index: None,
            ..*address
        })
    }

    fn slot(&self, address: Value) -> Option<&Slot<Value>> {
        let Value::Stack(area, offset) = address else {
            return None;
        };
        self.slots.get(area, offset)
    }

    fn store(&mut self, address: Value, size: u8, value: Value) {
        let Value::Stack(area, offset) = address else {
            return;
        };
        if value == Value::Unknown {
            self.slots.overwrite(
                area,
                offset.into()..i64::from(offset) + i64::from(size.max(1)),
            );
        } else {
            self.slots.store(area, offset, size, value);
        }
    }

    fn leave_return_address(&mut self, value: Value) {
        match self.convention.link {
            Some(link) => self.set(link, value),
            None => self.store(self.stack_pointer(), self.convention.pointer_size, value),
        }
    }

    fn forget_realigned(&mut self) {
        let forget = |value: &mut Value| {
            if matches!(value, Value::Stack(Area::Realigned, _)) {
                *value = Value::SomeStack;
            }
        };
        self.regs.iter_mut().for_each(forget);
        self.slots.retain(|slot| {
            forget(&mut slot.value);
            slot.area != Area::Realigned
        });
    }
}
