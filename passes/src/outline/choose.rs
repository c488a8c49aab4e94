//! Picks the repeats to outline, best first.

use std::collections::BinaryHeap;

use bitvec::vec::BitVec;
use sotrim_cfg::Program;
use sotrim_isa::{Flow, Reg, RegSet};

use super::repeats::{Repeat, Repeats};
use super::stream::{Item, Stream, spare_register};
use crate::Context;
use crate::cost::{self, Bytes, Cost};

/// The unwind rules that say that the return address is in a spare register, and then that it is back.
const MOVED_LINK_RULES: Bytes = 6;

pub struct Outline {
    /// In items of the stream.
    pub len: u32,
    pub sites: Vec<Site>,
}

#[derive(Clone, Copy)]
pub struct Site {
    pub start: u32,
    /// Holds the link register during the call, where that is live.
    pub spare: Option<Reg>,
}

struct Candidate {
    repeat: Repeat,
    len: u32,
    /// What a cold site with a dead link register saves.
    site_saving: Bytes,
    link_copies: Bytes,
    body: Bytes,
    touches: RegSet,
    ends_in_call: bool,
}

pub fn choose(program: &Program, stream: &Stream, found: Repeats, context: &mut Context) -> Vec<Outline> {
    let Repeats { suffixes, repeats } = found;
    let candidates: Vec<Candidate> = (repeats.into_iter())
        .filter_map(|repeat| Candidate::new(program, stream, suffixes[repeat.suffixes.start as usize] as u32, repeat))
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
        let (mut sites, saving) = candidate.sites(program, stream, &suffixes, &taken, context);
        if sites.len() < 2 || !context.pays(saving) {
            continue;
        }
        // Earlier choices may have taken some of its sites. It goes now only if it is still the best.
        let rank = candidate.rank(saving, sites.len());
        if rank < queued && queue.peek().is_some_and(|&(best, _)| rank < best) {
            queue.push((rank, index));
            continue;
        }
        sites.retain(|_| context.allow());
        for site in &sites {
            taken[site.start as usize..][..candidate.len as usize].fill(true);
        }
        chosen.extend((!sites.is_empty()).then_some(Outline { len: candidate.len, sites }));
    }
    chosen
}

impl Candidate {
    fn new(program: &Program, stream: &Stream, start: u32, repeat: Repeat) -> Option<Candidate> {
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
        Some(Candidate {
            repeat,
            len,
            site_saving: size - Cost::op(&isa.call()),
            link_copies: link.map_or(0, |link| 2 * Cost::op(&isa.copy(link, link)) + MOVED_LINK_RULES),
            body: size + growth + if returns { Cost::op(&isa.ret()) } else { 0 },
            touches: stream.spots(start, len).fold(RegSet::EMPTY, |all, spot| all | spot.touches),
            ends_in_call: last.flow.is_call(),
        })
    }

    fn best_case(&self) -> Bytes {
        self.site_saving * self.repeat.suffixes.len() as Bytes - self.body
    }

    /// A short, common sequence saves most at once, but cuts up longer ones that would have saved more at each site.
    fn rank(&self, saving: Bytes, sites: usize) -> i64 {
        let k: f64 = crate::tune("RANK", 50) as f64 / 100.0;
        (saving as f64 * 1024.0 / (sites as f64).powf(k)) as i64
    }

    /// The sites that are still free and worth a call, and what outlining them saves.
    fn sites(
        &self,
        program: &Program,
        stream: &Stream,
        suffixes: &[i32],
        taken: &BitVec,
        context: &Context,
    ) -> (Vec<Site>, Bytes) {
        let mut starts = suffixes[self.repeat.suffixes.start as usize..self.repeat.suffixes.end as usize].to_vec();
        starts.retain(|&start| taken[start as usize..][..self.len as usize].not_any());
        starts.sort_unstable();
        let (mut sites, mut total, mut free_from) = (Vec::new(), -self.body, 0);
        for start in starts.into_iter().map(|start| start as u32) {
            let Some(first) = stream.items[start as usize].spot().filter(|_| start >= free_from) else { continue };
            let mut spare = None;
            if program.convention().link.is_some_and(|link| first.live.contains(link)) {
                spare = spare_register(program, first.live, self.touches).filter(|_| !self.ends_in_call);
                if spare.is_none() {
                    continue;
                }
            }
            let saving = self.site_saving - spare.map_or(0, |_| self.link_copies);
            if context.pays(saving - if first.hot { crate::tune("HOT", cost::HOT_CALL) } else { 0 }) {
                sites.push(Site { start, spare });
                (total, free_from) = (total + saving, start + self.len);
            }
        }
        (sites, total)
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
