//! A place in each program, and how their states relate there.
//!
//! Unless a position says otherwise, each register holds the same on both sides *if it is needed*.
//! [`needs`](super::needs) shows afterwards that no register which differs ever is.

use std::sync::Arc;

use sotrim_isa::{Reg, RegSet};

use super::facts::Fact;
use super::programs::{Point, Side};
use super::run::{Call, Run, Scope};
use super::terms::{Term, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    pub before: Point,
    pub after: Point,
    /// How far the new code's stack pointer is above the old code's.
    pub stack_shift: i32,
    /// Both sides stand at an observed instruction, and the observer has had its look.
    pub is_past_observer: bool,
    /// The new code stands at a branch, which is known to be taken or not.
    pub is_taken: Option<bool>,
    pub context: Option<Arc<Context>>,
}

/// What holds inside a call that only one side makes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Context {
    pub calls: Vec<OpenCall>,
    /// The slots that hold return addresses, by their distance from that side's stack pointer.
    pub return_slots: Vec<(Side, i64, u8)>,
    /// Those of the old code come first.
    pub bindings: Vec<(Side, Reg, Binding)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OpenCall {
    pub side: Side,
    pub at: Point,
    /// How far the stack pointer was above its present value.
    pub stack: i64,
    pub has_frame: bool,
}

/// What a register holds, in place of the value that it would share with the other side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binding {
    /// What the old code has in this register.
    Old(Reg),
    ReturnAddress(u8),
}

impl Position {
    pub fn new(before: Point, after: Point) -> Position {
        Position {
            before,
            after,
            stack_shift: 0,
            is_past_observer: false,
            is_taken: None,
            context: None,
        }
    }

    /// Gives both sides the most general state that the position and the facts allow.
    pub fn start(&self, facts: &[Fact], scope: &mut Scope, old: &mut Run, new: &mut Run) {
        let (programs, stack_pointer) = (scope.programs, scope.programs.convention.stack_pointer);
        old.restart(self.before);
        new.restart(self.after);
        old.flags_are_leftover = self.before.index > 0;
        for fact in facts {
            if let &Fact::Holds {
                reg,
                known,
                before: true,
                ..
            } = fact
            {
                old.registers[reg.index()] = known.value(scope);
                new.registers[reg.index()] = old.get(reg);
            }
        }
        new.registers[stack_pointer.index()] =
            scope.terms.plus(old.stack(scope), self.stack_shift.into());
        if let Some(context) = &self.context {
            context.enter(scope, old, new);
        }
        for fact in facts {
            if let &Fact::Holds {
                reg,
                known,
                after: true,
                ..
            } = fact
            {
                new.registers[reg.index()] = known.value(scope);
            }
        }
        for run in [&mut *old, &mut *new] {
            run.is_past_observer = self.is_past_observer;
            run.highest_stack = run
                .calls
                .first()
                .map_or(run.stack(scope), |call| call.stack);
        }
        // The new code may run under the row of a call that it no longer has.
        for call in old.calls.clone() {
            let unwind = programs.inst(Side::Before, call.at).unwind;
            old.note_row(scope, unwind, call.stack);
            old.seen.at_calls.push(unwind);
            old.may_push = true;
        }
        for fact in facts {
            if let (&Fact::GotSlot(distance), Some(cfa)) = (fact, old.cfa_at_depth(scope, 0)) {
                let slot = scope.terms.plus(cfa, distance);
                old.got_slots.push(slot);
                new.got_slots.push(slot);
            }
        }
    }
}

impl Context {
    fn enter(&self, scope: &mut Scope, old: &mut Run, new: &mut Run) {
        for &(side, reg, binding) in &self.bindings {
            let value = match binding {
                Binding::Old(other) => old.get(other),
                Binding::ReturnAddress(depth) => scope.terms.make(Term::ReturnAddress(depth)),
            };
            if side == Side::Before {
                old.registers[reg.index()] = value;
            }
            if side == Side::After || matches!(binding, Binding::Old(_)) {
                new.registers[reg.index()] = value;
            }
        }
        for run in [old, new] {
            let (own, stack) = (run.side, run.stack(scope));
            for call in self.calls.iter().filter(|call| call.side == own) {
                let stack = scope.terms.plus(stack, call.stack);
                run.calls.push(Call {
                    at: call.at,
                    stack,
                    cfa: run.cfa(scope, scope.programs.inst(own, call.at).unwind, stack),
                    has_frame: call.has_frame,
                    got_holders: if call.has_frame {
                        RegSet::EMPTY
                    } else {
                        run.got_holders(scope)
                    },
                });
            }
            for &(_, distance, depth) in self.return_slots.iter().filter(|slot| slot.0 == own) {
                run.return_slots
                    .push((scope.terms.plus(stack, distance), depth));
            }
        }
    }
}

impl Run {
    /// The CFA of a frame. The outermost has depth 0.
    pub fn cfa_at_depth(&self, scope: &Scope, depth: usize) -> Option<Value> {
        if let Some(call) = self.calls.get(depth) {
            return call.cfa;
        }
        let program = scope.programs.of(self.side);
        let block = &program.blocks[self.at.block];
        let unwind = match (block.insts.get(self.at.index as usize), block.next) {
            (Some(inst), _) => inst.unwind,
            (None, next) => program.unwind_at(next?),
        };
        self.cfa(scope, unwind, self.stack(scope))
    }
}
