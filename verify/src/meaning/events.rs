//! The accesses to memory and the other effects of a segment, which both sides must share.
//!
//! They come in the same order, with three exceptions:
//!
//! - Moving the stack pointer may push or pop what nothing uses.
//! - Two slots of the stack that one instruction accesses have no order between them.
//! - A slot where an unwind row has a register saved is private, so only its own accesses are
//!   ordered.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};
use sotrim_isa::RegSet;

use super::terms::Value;
use super::{Failure, Verdict};

/// How often the search for a pairing of events may have to turn back.
const MOST_DEAD_ENDS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Load,
    Store,
    Effect,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: EventKind,
    /// For an effect, the operation with its inputs.
    pub address: Value,
    pub size: u8,
    /// What a store stores.
    pub value: Value,
    /// The other side need not have it.
    pub is_optional: bool,
    /// It is on the stack, and the same instruction made the event before it.
    pub is_paired: bool,
    pub is_below_stack: bool,
    /// It stores a register that still has the caller's value.
    pub is_save: bool,
    /// The register that a store takes its value from, if that has not changed in the segment.
    pub source: RegSet,
}

impl Event {
    pub fn new(kind: EventKind, address: Value, size: u8) -> Event {
        Event {
            kind,
            address,
            size,
            value: Value::ZERO,
            is_optional: false,
            is_paired: false,
            is_below_stack: false,
            is_save: false,
            source: RegSet::EMPTY,
        }
    }

    /// A signal may overwrite what lies below the stack pointer, so the new code may go there only
    /// where the old did.
    fn is_done_by(&self, new: &Event) -> bool {
        let key = |it: &Event| (it.kind, it.address, it.size, it.value);
        key(self) == key(new) && (self.is_below_stack || !new.is_below_stack)
    }
}

/// What the new code's events showed once they were matched.
#[derive(Clone, Copy, Default)]
pub struct Matched {
    /// The registers whose values are stored for the program to use.
    pub stored: RegSet,
    /// Those that are only saved for the caller.
    pub saved: RegSet,
    /// It stores below the old code's stack pointer what the old code did not.
    pub has_scratch_stores: bool,
}

pub fn compare(
    before: &[Event],
    after: &[Event],
    is_private: impl Fn(Value) -> bool,
) -> Verdict<Matched> {
    if let Some(matched) = align(before, after, Matched::default()) {
        return Ok(matched);
    }
    let [
        (private_before, shared_before),
        (private_after, shared_after),
    ] = [before, after].map(|events| {
        let (mut private, shared): (Vec<Event>, Vec<Event>) = events
            .iter()
            .partition(|event| event.kind != EventKind::Effect && is_private(event.address));
        private.sort_by_key(|event| event.address);
        (private, shared)
    });
    align(&shared_before, &shared_after, Matched::default())
        .and_then(|matched| align(&private_before, &private_after, matched))
        .ok_or(Failure::Wrong(
            "its accesses to memory or its other effects differ",
        ))
}

/// Looks for a way to pair the events that leaves out only optional ones. It pairs first and leaves
/// out later. It works from the end, since a store that only allocates its slot comes before the one
/// that fills it.
fn align(before: &[Event], after: &[Event], matched: Matched) -> Option<Matched> {
    // How many events of each side are left, at each point that there is still a choice to try from.
    let mut choices: SmallVec<[_; 16]> = smallvec![(before.len(), after.len(), matched)];
    let (mut tried, mut dead_ends) = (FxHashSet::default(), 0);
    while let Some((old_count, new_count, matched)) = choices.pop() {
        if dead_ends > 0 && !tried.insert((old_count, new_count)) {
            continue;
        }
        let (old, new, known) = (&before[..old_count], &after[..new_count], choices.len());
        if old.is_empty() && new.is_empty() {
            return Some(matched);
        }
        if let Some(last) = new.last().filter(|last| last.is_optional) {
            let has_scratch_stores = matched.has_scratch_stores || last.kind == EventKind::Store;
            choices.push((
                old_count,
                new_count - 1,
                Matched {
                    has_scratch_stores,
                    ..matched
                },
            ));
        }
        if old.last().is_some_and(|last| last.is_optional) {
            choices.push((old_count - 1, new_count, matched));
        }
        if let ([.., old_first, old_second], [.., new_first, new_second]) = (old, new)
            && new_second.is_paired
            && old_first.is_done_by(new_second)
            && old_second.is_done_by(new_first)
        {
            let matched = matched
                .with(old_first, new_second)
                .with(old_second, new_first);
            choices.push((old_count - 2, new_count - 2, matched));
        }
        if let ([.., old_last], [.., new_last]) = (old, new)
            && old_last.is_done_by(new_last)
        {
            choices.push((
                old_count - 1,
                new_count - 1,
                matched.with(old_last, new_last),
            ));
        }
        dead_ends += usize::from(choices.len() == known);
        if dead_ends > MOST_DEAD_ENDS {
            break;
        }
    }
    None
}

impl Matched {
    fn with(mut self, old: &Event, new: &Event) -> Matched {
        if old.is_save {
            self.saved |= new.source;
        } else {
            self.stored |= new.source;
        }
        self
    }
}
