//! Finds for each symbol a shortest chain of references from a root.

use std::collections::VecDeque;

use sotrim_cfg::Id;

use super::graph::{Ownership, SizeEdge, SizeGraph};
use crate::KeepReason;

pub fn explain(graph: &mut SizeGraph) {
    let successors = graph.successors();
    let mut seen = graph.nodes.side_table(false);
    let mut pending: VecDeque<_> = graph.roots.iter().copied().collect();
    // Sharing a section is the reason only where no reference is.
    let mut neighbours = VecDeque::new();
    while let Some((node, mut reason)) = pending.pop_front().or_else(|| neighbours.pop_front()) {
        if seen[node] {
            continue;
        }
        seen[node] = true;
        if let Ownership::Named(owners) = &graph.nodes[node].role {
            let exported = owners
                .iter()
                .find(|&&owner| graph.owners[owner].kept == Some(KeepReason::Export));
            let first = *exported.unwrap_or(&owners[0]);
            let alias = KeepReason::Alias { by: first.index() };
            graph.owners[first].kept.get_or_insert(reason);
            for &owner in owners {
                graph.owners[owner].kept.get_or_insert(alias);
            }
            reason = KeepReason::Reference { by: first.index() };
        }
        for &edge in &successors[node.index()] {
            match edge {
                // Only a named node makes the chain longer.
                SizeEdge::Refers(to) if matches!(graph.nodes[to].role, Ownership::Named(_)) => {
                    pending.push_back((to, reason))
                }
                SizeEdge::Refers(to) => pending.push_front((to, reason)),
                SizeEdge::Neighbour(to) => neighbours.push_back((
                    to,
                    reason.by().map_or(reason, |by| KeepReason::Section { by }),
                )),
            }
        }
    }
}
