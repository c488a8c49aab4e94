//! Cuts traced code into regions, and scans each.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bitvec::bitvec;
use rayon::prelude::*;

use super::super::Arm;
use super::super::effects::general;
use super::super::insn::{AluOp, Body, SP};
use super::super::reading::read_linked;
use super::super::sequence::read_one;
use super::marks::{CodeMap, Marks};
use super::trace::{Event, Trace};
use super::{DISTANCE, state_of};
use crate::InstSet;
use crate::linked::{CodeRef, Ending, FdeShape, Guess, Hold, RefKind, Region, Scan};

/// Assembly reaches its tables from its own address by a constant of about this size at most.
const PC_REACH: u64 = 4096;

/// Places where no region may start.
struct Spans(Vec<Range<u64>>);

impl Spans {
    fn new(spans: impl Iterator<Item = Range<u64>>) -> Spans {
        let mut spans: Vec<_> = spans.filter(|span| !span.is_empty()).collect();
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, last| {
            let meets = next.start <= last.end;
            if meets {
                last.end = last.end.max(next.end);
            }
            meets
        });
        Spans(spans)
    }

    fn contains(&self, address: u64) -> bool {
        self.0
            .get(self.0.partition_point(|span| span.end <= address))
            .is_some_and(|span| span.start <= address)
    }
}

/// Where regions start.
fn cuts(trace: &Trace) -> BTreeSet<u64> {
    let (map, events) = (&trace.map, &trace.events);
    // A case that cannot happen may lead to the end of its function.
    let is_start = |at: u64| map.has(at, Marks::ENTRY | Marks::BOUND);
    let ties = Spans::new(events.iter().filter_map(|event| match *event {
        Event::Case(_, case) if is_start(case) => None,
        Event::Tie(one, other) | Event::Case(one, other) => {
            Some(one.min(other) + 1..one.max(other) + 1)
        }
        _ => None,
    }));
    let mut cuts = BTreeSet::new();
    for &(address, bytes) in trace.clues.sections {
        let end = address + bytes.len() as u64;
        cuts.extend([address, end]);
        let starts = (address..end).filter(|&at| is_start(at) && map.has(at, Marks::START));
        cuts.extend(starts.filter(|&at| !ties.contains(at)));
    }
    for event in events {
        if let Event::Veneer { entry, size, .. } = *event {
            cuts.extend([entry & !1, (entry & !1) + size]);
        }
    }

    // A function that only jumps lead to, or nothing, shows by being apart from the one before it.
    let around = |at: u64| {
        let start = cuts.range(..=at).next_back().copied().unwrap_or(0);
        start..cuts.range(at + 1..).next().copied().unwrap_or(u64::MAX)
    };
    let final_callees = events.iter().filter_map(|event| match *event {
        Event::NoReturn { callee } => Some(callee),
        _ => None,
    });
    let final_callees: BTreeSet<u64> = final_callees.collect();
    let (mut candidates, mut after_calls, mut inner) = (Vec::new(), Vec::new(), Vec::new());
    for event in events {
        match *event {
            Event::Jump(from, to) if !around(from).contains(&to) => candidates.push(to),
            Event::Jump(from, to) if from < to => inner.push(from + 1..to),
            Event::Jump(from, to) => inner.push(to + 1..from + 1),
            Event::Unclaimed(at) => candidates.push(at),
            Event::ReturnsToEntry { callee, next } if final_callees.contains(&callee) => {
                after_calls.push(next)
            }
            // Code that seems unclaimed may be where such a jump leads.
            Event::JumpsToSum(at) | Event::JumpsIntoRow(at) | Event::ReadsPc(at) => {
                inner.push(around(at))
            }
            _ => {}
        }
    }
    let labels = trace.clues.pointers.iter().chain(&trace.lessons.formed);
    let labels = labels.filter(|&&at| {
        state_of(at) == Arm::A32 && map.at(at).contains(Marks::START | Marks::THUMB)
    });
    inner.extend(labels.map(|&label| around(label)));
    let inner = Spans::new(inner.into_iter());
    candidates.retain(|&at| !map.has(at, Marks::FOLLOWS));
    candidates.extend(after_calls);
    cuts.extend(
        candidates
            .into_iter()
            .filter(|&at| map.has(at, Marks::START) && !ties.contains(at) && !inner.contains(at)),
    );
    cuts
}

pub(super) fn regions(trace: &Trace) -> Vec<Region> {
    let (map, cuts) = (&trace.map, cuts(trace));
    let mut regions = Vec::new();
    for (section, &(address, bytes)) in trace.clues.sections.iter().enumerate() {
        let bounds: Vec<u64> = cuts
            .range(address..=address + bytes.len() as u64)
            .copied()
            .collect();
        for pair in bounds.windows(2) {
            // What lies before and after the explained bytes is a gap.
            let is_explained = |&at: &u64| map.has(at, Marks::EXPLAINED);
            let first = (pair[0]..pair[1]).find(is_explained).unwrap_or(pair[1]);
            let last = (first..pair[1])
                .rfind(is_explained)
                .map_or(pair[1], |last| (last + 1).next_multiple_of(2).min(pair[1]));
            let parts = [pair[0]..first, first..last, last..pair[1]]
                .into_iter()
                .filter(|part| !part.is_empty());
            regions.extend(parts.map(|part| {
                let arm = if map.has(part.start, Marks::CODE) && !map.has(part.start, Marks::THUMB)
                {
                    Arm::A32
                } else {
                    Arm::Thumb
                };
                Region::new(part, section, arm.set())
            }));
        }
    }
    let notes = notes(trace);
    regions.par_iter_mut().for_each(|region| {
        let own: Vec<Event> = notes
            .range(region.range.clone())
            .flat_map(|(_, events)| events.iter().copied())
            .collect();
        scan(trace, region, &own);
    });
    regions
}

/// The events that bear on one region, by their place.
fn notes(trace: &Trace) -> BTreeMap<u64, Vec<Event>> {
    let tables = trace.events.iter().filter_map(|event| match *event {
        Event::Table(table) => Some(table),
        _ => None,
    });
    let tables: BTreeSet<u64> = tables.collect();
    let mut notes: BTreeMap<u64, Vec<Event>> = BTreeMap::new();
    for &event in &trace.events {
        let place = match event {
            Event::Conflict(at)
            | Event::Strays(at, _)
            | Event::ReadsPc(at)
            | Event::JumpsToSum(at)
            | Event::JumpsIntoRow(at) => at,
            Event::SelfRelative { user, .. } => user,
            Event::Names(at, target) if !tables.contains(&target) => at,
            Event::Veneer { entry, .. } => entry & !1,
            _ => continue,
        };
        notes.entry(place).or_default().push(event);
    }
    notes
}

/// `None` unless each byte is an instruction, a literal, part of a table, or padding.
fn mapping(map: &CodeMap, range: Range<u64>, set: InstSet) -> Option<Vec<(u64, Option<InstSet>)>> {
    let mut symbols: Vec<(u64, Option<InstSet>)> = Vec::new();
    let (mut at, mut is_code) = (range.start, false);
    while at < range.end {
        let (marks, mut next) = (map.at(at), at + 1);
        if marks.intersects(Marks::EXPLAINED) {
            is_code = marks.contains(Marks::CODE);
            if is_code && marks.contains(Marks::THUMB) != (set == InstSet::Thumb) {
                return None;
            }
        } else if map.past_padding(at) == at {
            return None;
        } else {
            is_code &= map.no_op(at).is_some();
            next = at + map.no_op(at).unwrap_or(2 - (at & 1));
        }
        let state = is_code.then_some(set);
        if symbols.last().is_none_or(|last| last.1 != state) {
            symbols.push((at, state));
        }
        at = next;
    }
    symbols.first()?.1.is_some().then_some(symbols)
}

fn scan(trace: &Trace, region: &mut Region, events: &[Event]) {
    let (map, range) = (&trace.map, region.range.clone());
    let blank = Scan {
        starts: bitvec![0; region.size()],
        ..Scan::default()
    };
    if let Some(&Event::Veneer { entry, target, .. }) = events.first() {
        region.set = state_of(entry).set();
        region.scan = Scan {
            veneer: Some(target),
            ending: Ending::Closed,
            ..blank
        };
        return;
    }
    if map.past_padding(range.start) >= range.end {
        region.scan = blank;
        return;
    }
    let mut guesses = Vec::new();
    let mut lost = Vec::new();
    let mut trouble = None;
    for event in events {
        match *event {
            Event::Conflict(_) => {
                trouble = trouble.or(Some(
                    "control reaches bytes that are not known to be an instruction",
                ))
            }
            Event::ReadsPc(at) | Event::Names(at, _) => {
                trouble = Some("it computes with its own address");
                lost.push(at.saturating_sub(PC_REACH)..at + PC_REACH);
            }
            _ => {}
        }
        if let Event::Names(_, target) | Event::Strays(_, target) = *event {
            guesses.push(Guess::likely(target));
        }
    }
    let scanned = match trouble {
        Some(reason) => Err(reason),
        None => function(trace, region, events),
    };
    region.scan = scanned.unwrap_or_else(|reason| Scan {
        guesses,
        lost,
        ..Scan::unknown(region.size(), reason)
    });
}

fn function(trace: &Trace, region: &mut Region, events: &[Event]) -> Result<Scan, &'static str> {
    let (map, range) = (&trace.map, region.range.clone());
    let mapping = mapping(map, range.clone(), region.set)
        .ok_or("it has bytes that are neither reached nor loaded")?;
    let function = read_linked(map.bytes(range.clone()), range.start, &mapping)
        .ok_or("it forms an address in a way that cannot be followed")?;
    let mut scan = Scan {
        starts: range.clone().map(|at| map.has(at, Marks::START)).collect(),
        mapping,
        ..function.scan
    };
    // Old compilers reach a function by its distance from the GOT.
    if let Some(got) = trace
        .clues
        .got
        .filter(|&got| scan.refs.iter().any(|it| it.to == got))
    {
        let sums = function
            .numbers
            .iter()
            .map(|&number| u64::from((got as u32).wrapping_add(number)));
        let is_function = |&to: &u64| {
            map.at(to & !1) & (Marks::START | Marks::FOLLOWS) == Marks::START
                && map.has(to & !1, Marks::THUMB) == (state_of(to) == Arm::Thumb)
        };
        scan.guesses
            .extend(sums.filter(is_function).map(Guess::possible));
    }
    for event in events {
        match *event {
            Event::JumpsToSum(_) => scan.indirect.computed = true,
            Event::JumpsIntoRow(_) => {
                scan.hold = Some(Hold {
                    reason: "it jumps into a row of instructions",
                    pins: false,
                })
            }
            Event::SelfRelative { literal, .. } => {
                let distance = map.number(literal, 4).unwrap_or(0);
                let to = (literal as u32).wrapping_add(distance).into();
                scan.refs.push(CodeRef {
                    field: literal,
                    to,
                    kind: RefKind::Address,
                    fixup: DISTANCE,
                    bias: 0,
                });
                scan.hold = Some(Hold {
                    reason: "it adds a literal to its own address",
                    pins: false,
                });
            }
            _ => {}
        }
    }
    scan.refs.sort_by_key(|it| it.field);
    scan.refs.dedup_by_key(|it| it.field);
    region.fde = Some(FdeShape {
        is_frameless: !function.has_frame,
        starts_in_frame: starts_in_frame(map, range),
    });
    Ok(scan)
}

/// Whether the code releases stack before it takes any, so that it is the rest of a function.
fn starts_in_frame(map: &CodeMap, range: Range<u64>) -> bool {
    let read = |at: u64| {
        let arm = if map.has(at, Marks::THUMB) {
            Arm::Thumb
        } else {
            Arm::A32
        };
        Some(read_one(arm, map.bytes_from(at), None).ok()?.0.body)
    };
    let mut bodies = range
        .filter(|&at| map.has(at, Marks::START))
        .filter_map(read);
    match bodies.find(|body| body.effects().writes.contains(general(SP))) {
        Some(Body::Multiple(it)) => it.load,
        Some(Body::Access(it)) => it.load,
        Some(Body::Alu(it)) => it.op == AluOp::Add,
        _ => false,
    }
}
