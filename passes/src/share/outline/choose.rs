//! Picks the repeats to outline, best first.

use std::collections::BinaryHeap;

use bitvec::vec::BitVec;
use sotrim_cfg::Program;
use sotrim_cfg::intent::Habits;
use sotrim_isa::{Flow, Op, Reg, RegSet};

use super::Matching;
use super::renaming::{self, Roles};
use super::repeats::{Repeat, Repeats};
use super::stream::{Item, Stream, spare_register};
use crate::Context;
use crate::cost::{Bytes, Cost};

/// The unwind rules that say that the return address is in a spare register, and then that it is back.
const MOVED_LINK_RULES: Bytes = 6;

pub struct Outline {
    /// In items of the stream.
    pub len: u32,
    /// The sequence that the body is a copy of, and how its registers change there.
    pub model: u32,
    pub renaming: (Roles, Roles),
    pub sites: Vec<Site>,
}

pub struct Site {
    pub start: u32,
    /// Holds the link register during the call, where that is live.
    pub spare: Option<Reg>,
    /// Copies into the body's registers, and out of them.
    pub before: Vec<Op>,
    pub after: Vec<Op>,
}

struct Candidate {
    repeat: Repeat,
    len: u32,
    /// What a cold site with a dead link register saves.
    site_saving: Bytes,
    link_copies: Bytes,
    body: Bytes,
    /// The part of `body` that is its return.
    exit: Bytes,
    touches: RegSet,
    ends_in_call: bool,
}

pub fn choose(program: &Program, stream: &Stream, found: Repeats, context: &mut Context) -> Vec<Outline> {
    let Repeats { suffixes, repeats } = found;
    let candidates: Vec<Candidate> = (repeats.into_iter())
        .filter_map(|repeat| {
            Candidate::new(program, &context.habits, stream, suffixes[repeat.suffixes.start as usize] as u32, repeat)
        })
        .filter(|candidate| context.pays(candidate.best_case()))
        .collect();
    let mut queue: BinaryHeap<_> = candidates
        .iter()
        .map(|candidate| candidate.rank(candidate.best_case(), candidate.repeat.suffixes.len()))
        .zip(0..)
        .collect();
    let mut taken: BitVec = BitVec::repeat(false, stream.items.len());
    let mut chosen = Vec::new();
    while let Some((queued, index)) = queue.pop() {
        let candidate: &Candidate = &candidates[index];
        let starts = candidate.free_starts(&suffixes, &taken);
        let best = match stream.matching {
            _ if starts.len() < 2 => None,
            Matching::Exact => Some(candidate.exact(program, stream, &starts, context)),
            Matching::Renamed => renaming::best(program, stream, context, &starts, candidate.len, candidate.exit),
        };
        let Some((mut outline, saving)) = best.filter(|(it, saving)| it.sites.len() > 1 && context.pays(*saving))
        else {
            continue;
        };
        let sites = &mut outline.sites;
        // Earlier choices may have taken some of its sites. It goes now only if it is still the best.
        let rank = candidate.rank(saving, sites.len());
        if rank < queued && queue.peek().is_some_and(|&(best, _)| rank < best) {
            queue.push((rank, index));
            continue;
        }
        sites.retain(|_| context.allow());
        for site in sites.iter() {
            taken[site.start as usize..][..candidate.len as usize].fill(true);
        }
        chosen.extend(Some(outline).filter(|outline| !outline.sites.is_empty()));
    }
    chosen
}

impl Candidate {
    fn new(program: &Program, habits: &Habits, stream: &Stream, start: u32, repeat: Repeat) -> Option<Candidate> {
        let len = closed_len(&stream.items[start as usize..][..repeat.lengths.end as usize - 1]);
        if len < repeat.lengths.start {
            return None;
        }
        let (first, last) = (stream.spots(start, len).next()?, stream.spots(start, len).next_back()?);
        if first.flow == Flow::Call {
            return None;
        }
        let isa = first.inst(program).op.isa();
        let size: Bytes = stream.spots(start, len).map(|spot| Bytes::from(spot.size)).sum();
        let growth: Bytes = stream.spots(start, len).map(|spot| Bytes::from(spot.growth)).sum();
        let skips_to_end = |(at, item): (u32, &Item)| item.spot().is_some_and(|spot| at + u32::from(spot.skips) == len);
        let returns = !last.flow.is_call() || (0..len).zip(&stream.items[start as usize..]).any(skips_to_end);
        let link = program.convention().link;
        let barrier = if habits.fences { Cost::barrier(isa.ret().set) } else { 0 };
        let exit = if returns { Cost::op(&isa.ret()) + barrier } else { 0 };
        Some(Candidate {
            repeat,
            len,
            site_saving: size - Cost::op(&isa.call()),
            link_copies: link.map_or(0, |link| 2 * Cost::op(&isa.copy(link, link)) + MOVED_LINK_RULES),
            body: size + growth + exit,
            exit,
            touches: stream.spots(start, len).fold(RegSet::EMPTY, |all, spot| all | spot.touches),
            ends_in_call: last.flow.is_call(),
        })
    }

    fn best_case(&self) -> Bytes {
        self.site_saving * self.repeat.suffixes.len() as Bytes - self.body
    }

    /// A short, common sequence saves most at once, but cuts up longer ones that would have saved more at each site.
    fn rank(&self, saving: Bytes, sites: usize) -> i64 {
        let root = (sites as f64).sqrt();
        (saving as f64 * 1024.0 / (root * root.sqrt())) as i64
    }

    /// Where it occurs and no earlier choice does, in order.
    fn free_starts(&self, suffixes: &[i32], taken: &BitVec) -> Vec<u32> {
        let all = suffixes[self.repeat.suffixes.start as usize..self.repeat.suffixes.end as usize].iter();
        let mut starts: Vec<u32> = all.map(|&start| start as u32).collect();
        starts.retain(|&start| taken[start as usize..][..self.len as usize].not_any());
        starts.sort_unstable();
        starts
    }

    /// The sites that are worth a call, and what outlining them saves.
    fn exact(&self, program: &Program, stream: &Stream, starts: &[u32], context: &Context) -> (Outline, Bytes) {
        let (mut sites, mut total, mut free_from) = (Vec::new(), -self.body, 0);
        for &start in starts {
            let Some(first) = stream.items[start as usize].spot().filter(|_| start >= free_from) else { continue };
            let mut spare = None;
            if program.convention().link.is_some_and(|link| first.live.contains(link)) {
                let unwind = stream.unwind(program, start, self.len);
                spare = spare_register(program, unwind, first.live | self.touches).filter(|_| !self.ends_in_call);
                if spare.is_none() {
                    continue;
                }
            }
            let saving = self.site_saving - spare.map_or(0, |_| self.link_copies);
            if context.pays(saving - stream.slowdown(start, self.len)) {
                sites.push(Site { start, spare, before: Vec::new(), after: Vec::new() });
                (total, free_from) = (total + saving, start + self.len);
            }
        }
        // The body takes its heat from its model.
        let model = sites.iter().map(|site| site.start).max_by_key(|&start| stream.slowdown(start, self.len));
        (Outline { len: self.len, model: model.unwrap_or(starts[0]), renaming: Default::default(), sites }, total)
    }
}

/// The longest prefix that is entered only at its start, is left only at its end, and has no call before its end.
fn closed_len(items: &[Item]) -> u32 {
    let (mut closed, mut furthest) = (0, 0);
    for (at, item) in (0u32..).zip(items) {
        match *item {
            Item::Label { earliest } if earliest <= at => {}
            Item::Label { .. } | Item::Barrier => break,
            Item::Inst(spot) => {
                furthest = furthest.max(at + u32::from(spot.skips));
                if furthest <= at + 1 && spot.flow != Flow::Branch {
                    closed = at + 1;
                }
                if spot.flow.is_call() {
                    break;
                }
            }
        }
    }
    closed
}
