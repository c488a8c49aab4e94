//! Chooses the chains that stay where they were, and packs the others into the gaps.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use super::Chain;
use super::matching::Match;
use crate::code::OutputCode;
use crate::elf::align_with_phase;

/// So many of the gaps that are large enough are tried, since alignment may spoil one.
const GAPS_TRIED: usize = 8;

struct Claim {
    chain: usize,
    place: Range<u64>,
    worth: u64,
}

/// The offset of each chain.
pub fn place(code: &OutputCode, chains: &[Chain], matches: &[Option<Match>]) -> Vec<u64> {
    let from = |chain: usize, start: u64| {
        let units = &code.units[chains[chain].units.clone()];
        let aligned = |end: u64, index: usize| {
            align_with_phase(
                end + units[index].lead,
                units[index].align,
                units[index].phase,
            )
        };
        let end = (0..units.len()).fold(start, |end, it| aligned(end, it) + units[it].size);
        aligned(start, 0)..end
    };
    let pinned = code.pinned.iter().flat_map(|pinned| pinned.parts());
    let mut taken: Vec<Range<u64>> = pinned.map(|(part, _)| part).collect();
    let claim = |(chain, found): (usize, &Option<Match>)| {
        let Match { old_offset, worth } = (*found)?;
        let start = old_offset.checked_sub(code.units[chains[chain].units.start].lead)?;
        let place = start..from(chain, start).end;
        let next_pinned = taken.get(taken.partition_point(|part| part.end <= place.start));
        let is_free = next_pinned.is_none_or(|part| place.end <= part.start);
        (is_free && !place.is_empty()).then_some(Claim {
            chain,
            place,
            worth,
        })
    };
    let claims = best_claims(matches.iter().enumerate().filter_map(claim).collect());

    let mut offsets = vec![None; chains.len()];
    for claim in claims {
        offsets[claim.chain] = Some(from(claim.chain, claim.place.start).start);
        taken.push(claim.place);
    }
    taken.sort_by_key(|place| place.start);
    // Each by its size and its start.
    let (mut gaps, mut end) = (BTreeSet::new(), 0);
    for place in taken {
        gaps.insert((place.start - end, end));
        end = place.end;
    }
    let mut loose: Vec<usize> = (0..chains.len())
        .filter(|&it| offsets[it].is_none())
        .collect();
    loose.sort_by_key(|&chain| Reverse(chains[chain].size));
    for chain in loose {
        let mut large_enough = gaps.range((chains[chain].size, 0)..).take(GAPS_TRIED);
        let fits = |&&(size, start): &&(u64, u64)| from(chain, start).end <= start + size;
        if let Some(&(size, start)) = large_enough.find(fits) {
            let place = from(chain, start);
            gaps.remove(&(size, start));
            gaps.insert((start + size - place.end, place.end));
            offsets[chain] = Some(place.start);
        }
    }
    let mut append = |chain: usize| {
        let place = from(chain, end);
        end = place.end;
        place.start
    };
    let offsets = offsets.into_iter().enumerate();
    offsets
        .map(|(chain, it)| it.unwrap_or_else(|| append(chain)))
        .collect()
}

/// The claims that are worth most together and do not overlap, by weighted interval scheduling.
fn best_claims(mut claims: Vec<Claim>) -> Vec<Claim> {
    claims.sort_by_key(|claim| claim.place.end);
    let earlier = |claims: &[Claim], start: u64| claims.partition_point(|it| it.place.end <= start);
    // The most that the first so many are worth.
    let mut most = vec![0];
    for (index, claim) in claims.iter().enumerate() {
        let with_it = most[earlier(&claims, claim.place.start)] + claim.worth;
        most.push(with_it.max(most[index]));
    }
    let mut chosen = Vec::new();
    while let Some(claim) = claims.pop() {
        if most[claims.len() + 1] > most[claims.len()] {
            claims.truncate(earlier(&claims, claim.place.start));
            chosen.push(claim);
        }
    }
    chosen
}
