//! Splits a run into FDEs at the lowest cost in bytes, by dynamic programming over the places where
//! one may start.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::UnwindContext;
use super::cfi::{MOST_REMEMBERED, advance_size, choose_recalls};
use super::lsda::{Claim, ClaimedValue, claims, honours_pad_base};
use super::rows::ChangeSizes;
use super::walk::{CodeRun, RowPoint, ThrowOutcome};
use crate::FdeScope;

/// Length, CIE, address, size, augmentation length, and the entry in `.eh_frame_hdr`.
const FDE_SIZE: u32 = 25;
/// The pointer to an exception table, and that table's header.
const LSDA_SIZE: u32 = 10;
const CALL_SITE_SIZE: u32 = 6;
/// Unwinders read an FDE and its call sites from the start, for every frame. These limit the bytes
/// that they read in a library that handles exceptions, and in one that at most lets them pass. At
/// 400 bytes a throw takes twice as long as with an FDE for each function.
const LONGEST_WITH_HANDLERS: u32 = 120;
const LONGEST: u32 = 1200;
/// An FDE may start at least this often, whatever that costs.
const POINTS_BETWEEN_CANDIDATES: usize = 24;

/// What a point adds to the FDE that holds it.
#[derive(Clone, Copy, Default)]
struct Weight {
    /// Its call-frame instructions, and what they would be at the start of an FDE.
    change: u32,
    opening: u32,
    call_sites: u32,
    /// The point whose row it could recall, and what that saves.
    recall: Option<(usize, u32)>,
    /// The FDE may not start before this point.
    first_compatible: usize,
    /// An FDE may start here.
    candidate: bool,
}

/// The points of each FDE, with the offset where it ends.
pub fn choose(context: &UnwindContext, run: &CodeRun) -> Vec<(Vec<RowPoint>, u64)> {
    let (points, mut weights) = weigh_handlers(context, run);
    weigh_rows(context, &points, &mut weights);
    let limit = match context.options.frames {
        FdeScope::PerFunction => None,
        FdeScope::Fused if context.linkage.has_handlers => Some(LONGEST_WITH_HANDLERS),
        FdeScope::Fused => Some(LONGEST),
    };
    let ranges = limit.map_or_else(|| fewest(&weights), |limit| cheapest(&weights, limit));
    let end = |range: &Range<usize>| points.get(range.end).map_or(run.end, |point| point.at);
    ranges
        .into_iter()
        .map(|range| (points[range.clone()].to_vec(), end(&range)))
        .collect()
}

/// Also adds a point before each call that cannot share an exception table with one before it.
fn weigh_handlers(context: &UnwindContext, run: &CodeRun) -> (Vec<RowPoint>, Vec<Weight>) {
    let (mut points, mut weights): (Vec<RowPoint>, Vec<Weight>) = (Vec::new(), Vec::new());
    let mut last_claims: FxHashMap<Claim, (ClaimedValue, usize)> = FxHashMap::default();
    let mut sites = run.sites.iter().peekable();
    let mut last_outcome = ThrowOutcome::Propagate;
    for (index, &point) in run.points.iter().enumerate() {
        points.push(point);
        weights.push(Weight {
            candidate: point.starts_function,
            ..Weight::default()
        });
        while let Some(site) = sites.next_if(|site| site.start < run.offset_of(index + 1)) {
            let previous = last_outcome;
            last_outcome = site.outcome;
            let Some(actions) = site
                .outcome
                .actions()
                .map(|id| &context.program.actions[id])
            else {
                continue;
            };
            let differs = |(claim, meaning)| {
                last_claims
                    .get(&claim)
                    .filter(|last| last.0 != meaning)
                    .map(|last| last.1)
            };
            let mut conflict = claims(actions).filter_map(differs).max();
            // A pad at the very start of the FDE would have the offset zero, which means that there
            // is none.
            if let ThrowOutcome::Land { pad, .. } = site.outcome
                && pad < site.start
                && !honours_pad_base(context.program, actions.personality)
            {
                conflict = conflict.max(points.binary_search_by_key(&pad, |point| point.at).ok());
            }
            if conflict == Some(points.len() - 1) {
                points.push(RowPoint {
                    at: site.start,
                    earliest: site.start,
                    ..point
                });
                weights.push(Weight::default());
            }
            let here = points.len() - 1;
            let weight = &mut weights[here];
            if let Some(conflict) = conflict {
                weight.first_compatible = weight.first_compatible.max(conflict + 1);
                weight.candidate = true;
            }
            weight.call_sites += match previous {
                _ if previous == site.outcome => u32::from(weight.call_sites == 0),
                ThrowOutcome::Propagate => 2 * CALL_SITE_SIZE,
                _ => CALL_SITE_SIZE,
            };
            last_claims.extend(claims(actions).map(|(claim, meaning)| (claim, (meaning, here))));
        }
    }
    (points, weights)
}

fn weigh_rows(context: &UnwindContext, points: &[RowPoint], weights: &mut [Weight]) {
    let rows = &context.rows;
    let mut costs = ChangeSizes::new(rows);
    let recalls = choose_recalls(&mut costs, points, usize::MAX);
    let (mut row, mut changed_at, mut last_candidate) = (rows.entry, points[0].at, 0);
    for (index, (point, weight)) in points.iter().zip(weights).enumerate() {
        if point.row != row {
            let distance = point.earliest.saturating_sub(changed_at) / rows.code_alignment;
            weight.change = advance_size(distance) + costs.of(row, point.row);
            (row, changed_at) = (point.row, point.at);
        }
        weight.opening = costs.of(rows.entry, point.row);
        weight.recall = recalls[index].map(|recall| (recall.from, recall.gain));
        weight.candidate |=
            weight.opening < weight.change || index - last_candidate >= POINTS_BETWEEN_CANDIDATES;
        if weight.candidate {
            last_candidate = index;
        }
    }
}

/// Cuts only where it must.
fn fewest(weights: &[Weight]) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for (index, weight) in weights.iter().enumerate() {
        if weight.first_compatible > start {
            ranges.push(start..index);
            start = index;
        }
    }
    ranges.push(start..weights.len());
    ranges
}

fn cheapest(weights: &[Weight], limit: u32) -> Vec<Range<usize>> {
    // For each point, the cost of covering everything before it, and where the last of those FDEs
    // starts.
    let mut best = vec![(u64::MAX, 0); weights.len() + 1];
    best[0].0 = 0;
    for start in 0..weights.len() {
        let before = best[start].0;
        if before == u64::MAX {
            continue;
        }
        let (mut rules, mut call_sites) = (weights[start].opening, 0);
        // The largest gains so far, smallest first.
        let mut gains = [0; MOST_REMEMBERED];
        let mut has_end = false;
        for (index, weight) in weights.iter().enumerate().skip(start) {
            call_sites += weight.call_sites;
            if index > start {
                rules += weight.change;
            }
            if let Some((from, gain)) = weight.recall
                && from >= start
                && gain > gains[0]
            {
                rules = (rules + gains[0]).saturating_sub(gain);
                gains[0] = gain;
                gains.sort_unstable();
            }
            if weight.first_compatible > start || (has_end && rules + call_sites > limit) {
                break;
            }
            if weights.get(index + 1).is_none_or(|next| next.candidate) {
                let table = if call_sites > 0 { LSDA_SIZE } else { 0 };
                let cost = before + u64::from(FDE_SIZE + rules + table);
                best[index + 1] = best[index + 1].min((cost, start));
                has_end = true;
            }
        }
    }
    let mut ranges = Vec::new();
    let mut end = weights.len();
    while end > 0 {
        ranges.push(best[end].1..end);
        end = best[end].1;
    }
    ranges.reverse();
    ranges
}
