//! Code that no call or jump leads to: labels and functions whose addresses are taken, and functions
//! that nothing uses.
//!
//! Such bytes may as well be data. So each is traced on trial, and counts as code only if nothing
//! at all speaks against that.

use std::collections::BTreeSet;
use std::ops::Range;

use super::super::Arm;
use super::marks::Marks;
use super::trace::{Event, Trace};
use super::{state_of, tagged};

/// The top four bits of an unconditional instruction in ARM state.
const UNCONDITIONAL: u32 = 0xe;

fn is_sound(event: &Event) -> bool {
    !matches!(
        event,
        Event::Conflict(_) | Event::Overlap(_) | Event::ReadsPc(_)
    )
}

impl Trace<'_> {
    /// Keeps what `attempt` marks only if it returns true.
    fn on_trial(&mut self, attempt: impl FnOnce(&mut Self) -> bool) -> bool {
        let events = self.events.len();
        self.map.start_trial();
        let holds = attempt(self);
        self.map.end_trial(holds);
        if !holds {
            self.events.truncate(events);
        }
        holds
    }

    /// Whether ARM code may start here. Nearly all of its instructions are unconditional.
    fn looks_like_arm(&self, address: u64) -> bool {
        address.is_multiple_of(4)
            && self
                .map
                .number(address, 4)
                .is_some_and(|word| word >> 28 == UNCONDITIONAL)
    }

    /// Traces a function. Data that happens to decode mostly runs on into what follows it.
    fn try_function(&mut self, entry: u64) -> bool {
        let start = entry & !1;
        let next = (start + 1..).find(|&at| self.map.has(at, Marks::EXPLAINED | Marks::OUTSIDE));
        let follows = |trace: &Self| next.is_some_and(|next| trace.map.has(next, Marks::FOLLOWS));
        let was_followed = follows(self);
        self.reach(entry);
        self.settle_while(is_sound)
            && self.map.has(start, Marks::START)
            && (was_followed || !follows(self))
    }

    /// Whether the function before `address` has a jump for Thumb labels.
    fn may_be_label(&self, address: u64, jumps: &BTreeSet<u64>) -> bool {
        let before = jumps
            .range(..address)
            .next_back()
            .map(|&jump| jump + 1..address + 1);
        let after = jumps.range(address..).next().map(|&jump| address..jump + 1);
        [before, after]
            .into_iter()
            .flatten()
            .any(|between| !self.map.has_in(between, Marks::ENTRY | Marks::OUTSIDE))
    }

    /// Only the address of a Thumb function is odd. An even one is of a label, of an ARM function
    /// or of data.
    pub(super) fn follow_addresses(&mut self, addresses: &BTreeSet<u64>) {
        let (odd, even): (Vec<u64>, Vec<u64>) = addresses
            .iter()
            .filter(|&&at| self.map.holds(at))
            .partition(|&&at| state_of(at) == Arm::Thumb);
        for entry in odd {
            let is_known = self.map.at(entry - 1).contains(Marks::START | Marks::THUMB);
            if is_known || self.on_trial(|trace| trace.try_function(entry)) {
                self.map.add(entry - 1, Marks::ENTRY);
            }
        }
        let label_jumps = self.events.iter().filter_map(|event| match *event {
            Event::JumpsToLabel(at) => Some(at),
            _ => None,
        });
        let label_jumps: BTreeSet<u64> = label_jumps.collect();
        for address in even {
            if self.map.has(address, Marks::EXPLAINED) {
                if self.map.at(address) & (Marks::START | Marks::THUMB) == Marks::START {
                    self.events.push(Event::Unclaimed(address));
                }
            } else if self.may_be_label(address, &label_jumps) {
                self.on_trial(|trace| {
                    trace.reach(tagged(address, Arm::Thumb));
                    trace.settle_while(is_sound)
                });
            } else if self.looks_like_arm(address)
                && self.on_trial(|trace| trace.try_function(address))
            {
                self.events.push(Event::Unclaimed(address));
            }
        }
    }

    /// The next run of unexplained bytes that starts in `within`, less the padding before it.
    fn next_gap(&self, mut within: Range<u64>) -> Option<Range<u64>> {
        loop {
            let start = within.find(|&at| !self.map.has(at, Marks::EXPLAINED))?;
            let start = self.map.past_padding(start);
            if start >= within.end {
                return None;
            }
            if !self.map.has(start, Marks::EXPLAINED) {
                let end = (start..within.end).find(|&at| self.map.has(at, Marks::EXPLAINED));
                return Some(start..end.unwrap_or(within.end));
            }
            within.start = start;
        }
    }

    /// The states in which a function at `start` is worth a trial, the likelier first.
    fn states_at(&self, start: u64) -> Vec<Arm> {
        let symbols = self.clues.mapping_symbols;
        match symbols[..symbols.partition_point(|symbol| symbol.0 <= start)].last() {
            Some(&(_, state)) => state.and_then(Arm::of).into_iter().collect(),
            None if self.looks_like_arm(start) => vec![Arm::A32, Arm::Thumb],
            None => vec![Arm::Thumb],
        }
    }

    /// Takes a gap for unused functions if they account for all of it, and nothing names any of it.
    pub(super) fn fill_gaps(&mut self) {
        for &(address, bytes) in self.clues.sections {
            let mut rest = address..address + bytes.len() as u64;
            while let Some(gap) = self.next_gap(rest.clone()) {
                rest.start = gap.end;
                if !self.map.has_in(gap.clone(), Marks::NAMED) {
                    self.on_trial(|trace| trace.fill_gap(gap));
                }
            }
        }
    }

    fn fill_gap(&mut self, mut gap: Range<u64>) -> bool {
        while let Some(Range { start, .. }) = self.next_gap(gap.clone()) {
            let mut states = self.states_at(start).into_iter();
            if !states.any(|arm| self.on_trial(|trace| trace.try_function(tagged(start, arm)))) {
                return false;
            }
            self.events.push(Event::Unclaimed(start));
            gap.start = start;
        }
        true
    }
}
