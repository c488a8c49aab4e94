//! Finds where the previous code has each chain.
//!
//! A run of bytes that occurs once in the previous code places the instructions around it. A call
//! that is placed shows where its target was, which places routines too short to be recognised.

use rustc_hash::FxHashMap;
use sotrim_isa::Decoded;

use super::Chain;
use crate::addresses::Addresses;
use crate::code::{ItemId, OutputCode};

const WINDOW_BYTES: usize = 12;
/// Each round places the targets of what the last one placed.
const ROUNDS: usize = 4;

/// From an offset in the new code to the same place in the previous code.
type Distance = i64;

#[derive(Clone, Copy)]
pub struct Match {
    pub old_offset: u64,
    /// About how many references keep their bytes if the chain stays there.
    pub worth: u64,
}

struct Matcher<'a> {
    code: &'a OutputCode<'a>,
    chains: &'a [Chain],
    addresses: &'a Addresses<'a>,
    new: &'a [u8],
    old: &'a [u8],
    /// For each chain, the offsets from which a distance holds, in order.
    hits: Vec<Vec<(u64, Distance)>>,
}

pub fn find(
    code: &OutputCode,
    chains: &[Chain],
    addresses: &Addresses,
    new: &[u8],
    old: &[u8],
) -> Vec<Option<Match>> {
    let step = code.program.arch.inst_set().isa().alignment().into();
    let mut windows: FxHashMap<&[u8; WINDOW_BYTES], Option<u32>> = FxHashMap::default();
    for (offset, window) in old.array_windows().enumerate().step_by(step) {
        let entry = windows.entry(window).and_modify(|it| *it = None);
        entry.or_insert(Some(offset as u32));
    }
    let hits_in = |chain: &Chain| {
        let own = new[chain.offset as usize..][..chain.size as usize].array_windows();
        let hit = |(window, offset): (_, u64)| {
            Some((offset, i64::from((*windows.get(window)?)?) - offset as i64))
        };
        own.zip(chain.offset..)
            .step_by(step)
            .filter_map(hit)
            .collect()
    };
    let matcher = Matcher {
        code,
        chains,
        addresses,
        new,
        old,
        hits: chains.iter().map(hits_in).collect(),
    };
    let mut best = vec![None; chains.len()];
    for _ in 0..ROUNDS {
        best = matcher.count_votes(&best);
    }
    let as_match = |(chain, best): (&Chain, Option<(Distance, u64)>)| {
        let (distance, worth) = best?;
        let old_offset = chain.offset.checked_add_signed(distance)?;
        (old_offset < old.len() as u64).then_some(Match { old_offset, worth })
    };
    chains.iter().zip(best).map(as_match).collect()
}

impl Matcher<'_> {
    /// The distance with most votes for each chain, and their number. `last` is the same from the
    /// round before.
    fn count_votes(&self, last: &[Option<(Distance, u64)>]) -> Vec<Option<(Distance, u64)>> {
        let mut votes: Vec<FxHashMap<Distance, u64>> = vec![Default::default(); self.chains.len()];
        for (index, chain) in self.chains.iter().enumerate() {
            let hits = &self.hits[index];
            for run in hits.chunk_by(|one, next| one.1 == next.1) {
                *votes[index].entry(run[0].1).or_default() += 1;
            }
            for id in self.references(chain) {
                let offset = self.code.item_offset(id);
                let after = hits.partition_point(|&(start, _)| start <= offset);
                let near = hits[after.saturating_sub(1)..]
                    .iter()
                    .take(2)
                    .map(|hit| hit.1);
                let mut guesses = last[index].map(|it| it.0).into_iter().chain(near);
                let Some((distance, moved)) =
                    guesses.find_map(|it| Some((it, self.compare(id, it)?)))
                else {
                    continue;
                };
                let target = self.target_chain(id);
                if target != Some(index) {
                    *votes[index].entry(distance).or_default() += 1;
                }
                if let Some(target) = target.filter(|&target| target != index) {
                    *votes[target].entry(distance + moved).or_default() += 1;
                }
            }
        }
        let best =
            |votes: FxHashMap<_, _>| votes.into_iter().max_by_key(|&(it, count)| (count, it));
        votes.into_iter().map(best).collect()
    }

    fn references(&self, chain: &Chain) -> impl Iterator<Item = ItemId> {
        chain.units.clone().flat_map(|unit| {
            let indices = self.code.units[unit].relaxable.iter();
            indices.map(move |&index| ItemId {
                unit,
                index: index as usize,
            })
        })
    }

    /// If the previous code has a like instruction at that distance, how much further that reaches.
    fn compare(&self, id: ItemId, distance: Distance) -> Option<i64> {
        let item = &self.code.units[id.unit].items[id.index];
        let decode = |code: &[u8], offset: u64| -> Option<Decoded> {
            item.inst()
                .op
                .isa()
                .decode(code.get(offset as usize..)?, None)
                .ok()
        };
        let offset = self.code.item_offset(id);
        let old = decode(self.old, offset.checked_add_signed(distance)?);
        let shape = |it: &Option<Decoded>| {
            it.as_ref()
                .map(|it| (it.len, it.op.flow, it.relative.is_some()))
        };
        let new = decode(self.new, offset);
        let reach = |it: Option<Decoded>| it.and_then(|it| it.relative).unwrap_or(0);
        (shape(&old) == shape(&new)).then(|| reach(old) - reach(new))
    }

    fn target_chain(&self, id: ItemId) -> Option<usize> {
        let item = &self.code.units[id.unit].items[id.index];
        if !item.inst().op.flow.is_direct() || item.is_data() {
            return None;
        }
        let address = self.code.item_value(self.addresses, id) as u64;
        let offset = address.checked_sub(self.addresses.code_start)?;
        let index = self
            .chains
            .partition_point(|it| it.offset + it.size <= offset);
        (self.chains.get(index)?.offset <= offset).then_some(index)
    }
}
