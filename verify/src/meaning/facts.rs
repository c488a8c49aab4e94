//! What is known to hold whenever control comes to a position.
//!
//! Passes fold branches and drop instructions where they know a register's value, so the checker
//! must know it too. The two sides may know different things: once a dead write is gone, the new
//! code keeps an older constant that it may then rely on.

use sotrim_isa::{Reg, RegSet};

use super::run::Scope;
use super::terms::{Place, Term, Value};

/// A value that depends on nothing: a number, or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Known {
    place: Option<Place>,
    offset: u64,
}

impl Known {
    pub fn number(offset: u64) -> Known {
        Known {
            place: None,
            offset,
        }
    }

    pub fn as_number(self) -> Option<u64> {
        self.place.is_none().then_some(self.offset)
    }

    #[inline]
    pub fn of(scope: &mut Scope, value: Value) -> Option<Known> {
        if !scope.terms.may_be_constant(value) {
            return None;
        }
        let value = scope.terms.resolve(value);
        let place = match *scope.terms.term(value) {
            Term::Zero => None,
            Term::Place(place) => Some(place),
            _ => return None,
        };
        Some(Known {
            place,
            offset: value.offset,
        })
    }

    pub fn value(self, scope: &mut Scope) -> Value {
        let start = self
            .place
            .map_or(Value::ZERO, |place| scope.terms.make(Term::Place(place)));
        scope.terms.plus(start, self.offset as i64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// The register has this value in the old code, in the new code, or in both.
    Holds {
        reg: Reg,
        known: Known,
        before: bool,
        after: bool,
    },
    /// The slot at this distance from the CFA holds the address of the GOT.
    GotSlot(i64),
}

impl Fact {
    pub fn before(reg: Reg, known: Known) -> Fact {
        Fact::Holds {
            reg,
            known,
            before: true,
            after: false,
        }
    }

    /// What is left of it once each side has written these registers.
    pub fn without(self, old: RegSet, new: RegSet) -> Option<Fact> {
        let Fact::Holds {
            reg,
            known,
            before,
            after,
        } = self
        else {
            return Some(self);
        };
        let (before, after) = (before && !old.contains(reg), after && !new.contains(reg));
        (before || after).then_some(Fact::Holds {
            reg,
            known,
            before,
            after,
        })
    }

    /// As much of it as `others` say too.
    pub fn among(self, others: &[Fact]) -> Option<Fact> {
        let Fact::Holds { reg, known, .. } = self else {
            return others.contains(&self).then_some(self);
        };
        let (mut old, mut new) = (RegSet::from(reg), RegSet::from(reg));
        for other in others {
            if let &Fact::Holds {
                reg: its_reg,
                known: its_value,
                before,
                after,
            } = other
                && its_reg == reg
                && its_value == known
            {
                old = if before { RegSet::EMPTY } else { old };
                new = if after { RegSet::EMPTY } else { new };
            }
        }
        self.without(old, new)
    }
}

/// The registers whose values in the new code are known.
pub fn known_after(facts: &[Fact]) -> RegSet {
    let known = |fact: &Fact| match *fact {
        Fact::Holds {
            reg, after: true, ..
        } => Some(reg),
        _ => None,
    };
    facts.iter().filter_map(known).collect()
}

/// What the old code has in a register, if that is known.
pub fn value_before(facts: &[Fact], wanted: Reg) -> Option<Known> {
    facts.iter().find_map(|fact| match *fact {
        Fact::Holds {
            reg,
            known,
            before: true,
            ..
        } if reg == wanted => Some(known),
        _ => None,
    })
}
