//! Partition refinement: splits classes of a graph's nodes until the members of each lead to the
//! same classes.
//!
//! A round looks only at the nodes with an edge to one that has just changed class, and the largest
//! part of a class keeps its number. So no node changes class more than a logarithmic number of
//! times.

use std::ops::Range;

use smallvec::SmallVec;
use sotrim_cfg::Lists;

struct Partition {
    class_of: Vec<u32>,
    /// All nodes, with the members of each class together.
    nodes: Vec<u32>,
    /// Where each node is in `nodes`.
    places: Vec<u32>,
    /// Where each class is in `nodes`.
    spans: Vec<Range<usize>>,
}

/// `class_of` gives each node a class, numbered below the count of nodes. Returns, for each node,
/// the first that ends up in its class.
pub fn refine(class_of: Vec<u32>, edges: &Lists<u32>) -> Vec<u32> {
    let (users, mut partition) = rayon::join(
        || edges.inverse(|&to| Some(to as usize)),
        || Partition::new(class_of),
    );
    let mut stale = partition.nodes.clone();
    while !stale.is_empty() {
        stale.retain(|&node| partition.spans[partition.class_of[node as usize] as usize].len() > 1);
        stale.sort_unstable_by_key(|&node| (partition.class_of[node as usize], node));
        stale.dedup();
        let same_class =
            |&a: &u32, &b: &u32| partition.class_of[a as usize] == partition.class_of[b as usize];
        let lengths: Vec<usize> = stale.chunk_by(same_class).map(<[u32]>::len).collect();
        let (mut moved, mut rest) = (Vec::new(), &mut stale[..]);
        for length in lengths {
            let (members, later) = rest.split_at_mut(length);
            partition.split(members, edges, &mut moved);
            rest = later;
        }
        stale = moved
            .iter()
            .flat_map(|&node| &users[node as usize])
            .copied()
            .collect();
    }
    let first = |span: &Range<usize>| {
        partition.nodes[span.clone()]
            .iter()
            .copied()
            .min()
            .unwrap_or(0)
    };
    let firsts: Vec<u32> = partition.spans.iter().map(first).collect();
    partition
        .class_of
        .iter()
        .map(|&class| firsts[class as usize])
        .collect()
}

impl Partition {
    fn new(class_of: Vec<u32>) -> Partition {
        let mut spans = vec![0..0; class_of.len()];
        for &class in &class_of {
            spans[class as usize].end += 1;
        }
        let mut total = 0;
        for span in &mut spans {
            let len = span.end;
            *span = total..total;
            total += len;
        }
        let (mut nodes, mut places) = (vec![0; class_of.len()], Vec::with_capacity(class_of.len()));
        for (node, &class) in (0..).zip(&class_of) {
            let span = &mut spans[class as usize];
            nodes[span.end] = node;
            places.push(span.end as u32);
            span.end += 1;
        }
        Partition {
            class_of,
            nodes,
            places,
            spans,
        }
    }

    /// Parts the `stale` members of one class from each other, and from the rest, which lead to no
    /// new class.
    fn split(&mut self, stale: &mut [u32], edges: &Lists<u32>, moved: &mut Vec<u32>) {
        let class = self.class_of[stale[0] as usize] as usize;
        let leads_to = |node: u32| {
            edges[node as usize]
                .iter()
                .map(|&target| self.class_of[target as usize])
        };
        stale.sort_by(|&a, &b| leads_to(a).cmp(leads_to(b)));
        let mut parts = SmallVec::<[Range<usize>; 4]>::new();
        let Range { start, end } = self.spans[class].clone();
        let mut next = start;
        for part in stale.chunk_by(|&a, &b| leads_to(a).eq(leads_to(b))) {
            parts.push(next..next + part.len());
            next += part.len();
        }
        if next < end {
            parts.push(next..end);
        }
        for (place, &node) in (start..).zip(&*stale) {
            let (old_place, other) = (self.places[node as usize], self.nodes[place]);
            self.nodes.swap(place, old_place as usize);
            (self.places[other as usize], self.places[node as usize]) = (old_place, place as u32);
        }
        parts.sort_by_key(Range::len);
        self.spans[class] = parts.pop().unwrap_or_default();
        for part in parts {
            let members = &self.nodes[part.clone()];
            for &node in members {
                self.class_of[node as usize] = self.spans.len() as u32;
            }
            moved.extend(members);
            self.spans.push(part);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits every class in every round, until none changes.
    fn slowly(mut class_of: Vec<u32>, edges: &[Vec<u32>]) -> Vec<u32> {
        loop {
            let class = |node: &u32| class_of[*node as usize];
            let key = |node: usize| {
                (
                    class_of[node],
                    edges[node].iter().map(class).collect::<Vec<_>>(),
                )
            };
            let first = |node| {
                (0..edges.len())
                    .position(|other| key(other) == key(node))
                    .unwrap() as u32
            };
            let firsts: Vec<u32> = (0..edges.len()).map(first).collect();
            if firsts == class_of {
                return firsts;
            }
            class_of = firsts;
        }
    }

    #[test]
    fn agrees_with_splitting_everything() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let count = rng.u32(2..24);
            let class_of: Vec<u32> = (0..count).map(|_| u32::from(rng.u8(..6) == 0)).collect();
            let edges: Vec<Vec<u32>> = (0..count)
                .map(|_| (0..rng.u8(1..3)).map(|_| rng.u32(..count)).collect())
                .collect();
            let mut lists = Lists::default();
            for targets in &edges {
                lists.push(targets.iter().copied());
            }
            assert_eq!(refine(class_of.clone(), &lists), slowly(class_of, &edges));
        }
    }
}
