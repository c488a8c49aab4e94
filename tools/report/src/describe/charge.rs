//! Gives every byte of the file to a symbol, or to the rest of its section.
//!
//! A symbol uses the pieces that it starts, and the unnamed ones that it reaches from there: its
//! own blocks and constants, outlined bodies, shared prologues, and the tails of other functions.
//! The users of a piece pay equal parts.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sotrim_cfg::{Id, IdVec};

use super::graph::{NodeId, OwnerId, Ownership, SizeEdge, SizeGraph};
use super::regions::Regions;

/// Parts of a byte are counted, so that rounding happens once for each symbol.
const FRACTION_BITS: u32 = 20;
/// Bounds the work where very many symbols share very much. Past it, a symbol pays only for what it
/// starts.
const STEPS_A_NODE: usize = 64;

#[derive(Default)]
struct Share {
    all: u128,
    shared: u128,
}

pub fn distribute(graph: &mut SizeGraph, regions: &Regions) {
    let uses = uses(graph);
    let mut users = graph.nodes.side_table(0u32);
    for &(node, _) in &uses {
        users[node] += 1;
    }
    let places = places(graph, regions, &users);

    let mut shares: Vec<BTreeMap<OwnerId, Share>> =
        regions.sections.iter().map(|_| BTreeMap::new()).collect();
    for (node, owner) in uses {
        let Some((section, bytes)) = places[node] else {
            continue;
        };
        let part = (u128::from(bytes) << FRACTION_BITS) / u128::from(users[node]);
        let share = shares[section].entry(owner).or_default();
        share.all += part;
        share.shared += if users[node] > 1 { part } else { 0 };
    }
    let mut owned = vec![0; regions.sections.len()];
    for &(section, bytes) in places.values().iter().flatten() {
        owned[section] += bytes;
    }
    for ((section, shares), owned) in regions.sections.iter().zip(shares).zip(owned) {
        let mut paid = rounded(shares, owned);
        paid.push((graph.rest_of(&section.name, None), section.bytes - owned, 0));
        for (owner, bytes, shared) in paid.into_iter().filter(|&(_, bytes, _)| bytes > 0) {
            let symbol = &mut graph.owners[owner];
            symbol.bytes += bytes;
            symbol.shared_bytes += shared;
            *symbol.sections.entry(section.name.clone()).or_default() += bytes;
        }
    }
}

/// Each piece with each of its users.
fn uses(graph: &mut SizeGraph) -> Vec<(NodeId, OwnerId)> {
    let successors = graph.successors();
    let mut starts: IdVec<OwnerId, Vec<NodeId>> = graph.owners.side_table(Vec::new());
    for (id, node) in graph.nodes.iter() {
        if let Ownership::Named(owners) = &node.role {
            for &owner in owners {
                starts[owner].push(id);
            }
        }
    }
    let (mut uses, mut last_user) = (Vec::new(), graph.nodes.side_table(None));
    let mut steps = STEPS_A_NODE * graph.nodes.len() + (1 << 20);
    for (owner, starts) in starts.iter() {
        let mut pending = starts.clone();
        while let Some(node) = pending.pop() {
            if last_user[node] == Some(owner) {
                continue;
            }
            last_user[node] = Some(owner);
            uses.push((node, owner));
            let edges = &successors[node.index()];
            let Some(left) = steps.checked_sub(edges.len()) else {
                continue;
            };
            steps = left;
            pending.extend(edges.iter().filter_map(|edge| match *edge {
                SizeEdge::Refers(to)
                    if matches!(graph.nodes[to].role, Ownership::Shared { .. }) =>
                {
                    Some(to)
                }
                _ => None,
            }));
        }
    }
    for (id, node) in graph
        .nodes
        .iter()
        .filter(|&(id, _)| last_user[id].is_none())
    {
        if let Ownership::Shared {
            fallback: Some(owner),
        } = node.role
        {
            uses.push((id, owner));
        }
    }
    uses
}

/// The section and the size in the file of each piece that has a user. No byte counts twice.
fn places(
    graph: &SizeGraph,
    regions: &Regions,
    users: &IdVec<NodeId, u32>,
) -> IdVec<NodeId, Option<(usize, u64)>> {
    let mut order: Vec<NodeId> = graph.nodes.ids().filter(|&node| users[node] > 0).collect();
    order.sort_by_key(|&node| graph.nodes[node].span.start);
    let (mut places, mut done) = (graph.nodes.side_table(None), 0);
    for node in order {
        let span = &graph.nodes[node].span;
        let start = span.start.max(done);
        if start < span.end
            && let Some(region) = regions.at(start)
        {
            done = span.end.min(region.addresses.end);
            places[node] = Some((region.section, done - start));
        }
    }
    places
}

/// Whole bytes that add up to `total`, and the shared part of each. The largest fractions are
/// rounded up.
fn rounded(shares: BTreeMap<OwnerId, Share>, total: u64) -> Vec<(OwnerId, u64, u64)> {
    let whole = |amount: u128| (amount >> FRACTION_BITS) as u64;
    let mut shares: Vec<_> = shares.into_iter().collect();
    shares.sort_by_key(|(_, share)| Reverse(share.all % (1 << FRACTION_BITS)));
    let left = total
        - shares
            .iter()
            .map(|(_, share)| whole(share.all))
            .sum::<u64>();
    let count = shares.len() as u64;
    let paid = (0..).zip(shares).map(|(rank, (owner, share))| {
        let extra = left / count + u64::from(rank < left % count);
        (owner, whole(share.all) + extra, whole(share.shared) + extra)
    });
    paid.collect()
}
