//! Picks the repeats to outline, best first.

use std::collections::BinaryHeap;

use rayon::prelude::*;
use sotrim_cfg::Program;
use sotrim_cfg::intent::HardeningPolicy;
use sotrim_isa::{Flow, Op, Reg, RegSet};

use super::Matching;
use super::renaming::{self, Registers};
use super::repeats::{Repeat, Repeats};
use super::stream::{Stream, StreamItem, spare_register};
use crate::Context;
use crate::cost::{Bytes, Cost};

/// The unwind rules that say that the return address is in a spare register, and then that it is
/// back.
const MOVED_LINK_RULES: Bytes = 6;

pub struct Outlining {
    /// In items of the stream.
    pub len: u32,
    /// The sequence that the body is a copy of, and how its registers change there.
    pub model: u32,
    pub renaming: (Registers, Registers),
    pub sites: Vec<CallSite>,
}

pub struct CallSite {
    pub start: u32,
    /// Holds the link register during the call, where that is live.
    pub spare: Option<Reg>,
    /// Copies into the body's registers, and out of them.
    pub before: Vec<Op>,
    pub after: Vec<Op>,
}

struct RepeatCandidate {
    repeat: Repeat,
    len: u32,
    /// What a cold site with a dead link register saves.
    site_saving: Bytes,
    /// What a site pays to keep a live link register.
    link_copies: Bytes,
    body: Bytes,
    /// The part of `body` that is its return.
    exit: Bytes,
    touches: RegSet,
    ends_in_call: bool,
}

pub fn choose(
    program: &Program,
    stream: &Stream,
    found: Repeats,
    context: &mut Context,
) -> Vec<Outlining> {
    let Repeats { suffixes, repeats } = found;
    let candidate = |repeat: Repeat| {
        let start = suffixes[repeat.suffixes.start as usize] as u32;
        RepeatCandidate::new(program, &context.policy, stream, start, repeat)
    };
    let candidates = repeats.into_par_iter().filter_map(candidate);
    let candidates: Vec<RepeatCandidate> = candidates
        .filter(|candidate| context.pays(candidate.best_case()))
        .collect();
    let best_rank =
        |candidate: &RepeatCandidate| rank(candidate.best_case(), candidate.repeat.suffixes.len());
    let mut queue: BinaryHeap<(i64, usize)> = candidates.iter().map(best_rank).zip(0..).collect();
    let (mut is_taken, mut chosen) = (vec![false; stream.items.len()], Vec::new());
    while let Some((queued_rank, index)) = queue.pop() {
        let candidate = &candidates[index];
        let starts = candidate.free_starts(&suffixes, &is_taken);
        let best = match stream.matching {
            _ if starts.len() < 2 => None,
            Matching::Exact => Some(candidate.exact(program, stream, &starts, context)),
            Matching::Renamed => renaming::best(
                program,
                stream,
                context,
                &starts,
                candidate.len,
                candidate.exit,
            ),
        };
        let Some((mut outlining, saving)) = best else {
            continue;
        };
        if outlining.sites.len() < 2 || !context.pays(saving) {
            continue;
        }
        // Earlier choices may have taken some of its sites. It goes now only if it is still the
        // best.
        let rank = rank(saving, outlining.sites.len());
        if rank < queued_rank && queue.peek().is_some_and(|&(best, _)| rank < best) {
            queue.push((rank, index));
            continue;
        }
        for site in std::mem::take(&mut outlining.sites) {
            if context.allow() {
                is_taken[site.start as usize..][..candidate.len as usize].fill(true);
                outlining.sites.push(site);
            }
        }
        if !outlining.sites.is_empty() {
            chosen.push(outlining);
        }
    }
    chosen
}

/// A short, common sequence saves most at once, but cuts up longer ones that would have saved more
/// at each site. So the saving is divided by the number of sites to the power of three quarters.
fn rank(saving: Bytes, sites: usize) -> i64 {
    let root = (sites as f64).sqrt();
    (saving as f64 * 1024.0 / (root * root.sqrt())) as i64
}

impl RepeatCandidate {
    fn new(
        program: &Program,
        policy: &HardeningPolicy,
        stream: &Stream,
        start: u32,
        repeat: Repeat,
    ) -> Option<RepeatCandidate> {
        let len = closed_len(&stream.items[start as usize..][..repeat.lengths.end as usize - 1]);
        if len < repeat.lengths.start {
            return None;
        }
        let (first, last) = (
            stream.insts(start, len).next()?,
            stream.insts(start, len).next_back()?,
        );
        if first.flow == Flow::Call {
            return None;
        }
        let isa = first.op.isa();
        let size: Bytes = stream
            .insts(start, len)
            .map(|inst| Bytes::from(inst.size))
            .sum();
        let growth: Bytes = stream
            .insts(start, len)
            .map(|inst| Bytes::from(inst.growth))
            .sum();
        let skips_to_end = |(at, item): (u32, &StreamItem)| {
            item.as_inst()
                .is_some_and(|inst| at + u32::from(inst.skips) == len)
        };
        let returns = !last.flow.is_call()
            || (0..len)
                .zip(&stream.items[start as usize..])
                .any(skips_to_end);
        let link = program.convention().link;
        let barrier = if policy.fences {
            Cost::barrier(isa.ret().set)
        } else {
            0
        };
        let exit = if returns {
            Cost::op(&isa.ret()) + barrier
        } else {
            0
        };
        Some(RepeatCandidate {
            repeat,
            len,
            site_saving: size - Cost::op(&isa.call()),
            link_copies: link.map_or(0, |link| {
                2 * Cost::op(&isa.copy(link, link)) + MOVED_LINK_RULES
            }),
            body: size + growth + exit,
            exit,
            touches: stream
                .insts(start, len)
                .fold(RegSet::EMPTY, |all, inst| all | inst.op.effects.touched()),
            ends_in_call: last.flow.is_call(),
        })
    }

    fn best_case(&self) -> Bytes {
        self.site_saving * self.repeat.suffixes.len() as Bytes - self.body
    }

    /// Where it occurs and no earlier choice does, in order.
    fn free_starts(&self, suffixes: &[i32], is_taken: &[bool]) -> Vec<u32> {
        let all =
            suffixes[self.repeat.suffixes.start as usize..self.repeat.suffixes.end as usize].iter();
        let is_free =
            |&start: &u32| !is_taken[start as usize..][..self.len as usize].contains(&true);
        let mut starts: Vec<u32> = all.map(|&start| start as u32).filter(is_free).collect();
        starts.sort_unstable();
        starts
    }

    /// The sites that are worth a call, and what outlining them saves.
    fn exact(
        &self,
        program: &Program,
        stream: &Stream,
        starts: &[u32],
        context: &Context,
    ) -> (Outlining, Bytes) {
        let (mut sites, mut total, mut free_from) = (Vec::new(), -self.body, 0);
        for &start in starts {
            let Some(first) = stream.items[start as usize].as_inst() else {
                continue;
            };
            if start < free_from {
                continue;
            }
            let mut spare = None;
            if program
                .convention()
                .link
                .is_some_and(|link| first.live.contains(link))
            {
                let unwind = stream.unwind(program, start, self.len);
                spare = spare_register(program, unwind, first.live | self.touches);
                if spare.is_none() || self.ends_in_call {
                    continue;
                }
            }
            let saving = self.site_saving - if spare.is_some() { self.link_copies } else { 0 };
            if context.pays(saving - stream.slowdown(start, self.len)) {
                sites.push(CallSite {
                    start,
                    spare,
                    before: Vec::new(),
                    after: Vec::new(),
                });
                (total, free_from) = (total + saving, start + self.len);
            }
        }
        // The body takes its heat from its model.
        let model = sites
            .iter()
            .map(|site| site.start)
            .max_by_key(|&start| stream.slowdown(start, self.len));
        (
            Outlining {
                len: self.len,
                model: model.unwrap_or(starts[0]),
                renaming: Default::default(),
                sites,
            },
            total,
        )
    }
}

/// The longest prefix that is entered only at its start, is left only at its end, and has no call
/// before its end.
fn closed_len(items: &[StreamItem]) -> u32 {
    let (mut closed, mut furthest) = (0, 0);
    for (at, item) in (0u32..).zip(items) {
        match *item {
            StreamItem::Label { earliest } if earliest <= at => {}
            StreamItem::Label { .. } | StreamItem::Barrier => break,
            StreamItem::Inst(inst) => {
                furthest = furthest.max(at + u32::from(inst.skips));
                if furthest <= at + 1 && inst.flow != Flow::Branch {
                    closed = at + 1;
                }
                if inst.flow.is_call() {
                    break;
                }
            }
        }
    }
    closed
}
