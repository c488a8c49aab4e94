//! How often each block runs for one call of its function, going by branches and loops.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;

use crate::{BlockId, FunctionId, Program, Summaries};

// An estimate is far less sure than a count, so these are milder than real programs are.
/// What each level of loops multiplies by.
const LOOP: f32 = 8.0;
const DEEPEST_LOOP: u32 = 3;
/// The most ways that a branch divides its heat into.
const MOST_WAYS: f32 = 2.0;
/// The share of a branch that goes to a landing pad, a cold part, or code that never returns.
const UNLIKELY: f32 = 1e-4;

/// The edges within a function. A block goes by its place in `blocks`.
pub struct FunctionGraph<'a> {
    pub blocks: &'a [BlockId],
    /// Those that the first leads to, in reverse postorder.
    pub forward: Vec<usize>,
    /// Where each is in `forward`.
    rank: Vec<usize>,
    edges: DiGraph<(), ()>,
}

impl<'a> FunctionGraph<'a> {
    pub fn new(program: &'a Program, function: FunctionId) -> Self {
        let blocks = &program.functions[function].blocks;
        let places: FxHashMap<BlockId, usize> = blocks.iter().copied().zip(0..).collect();
        let mut edges = DiGraph::<(), ()>::with_capacity(blocks.len(), 2 * blocks.len());
        for _ in blocks {
            edges.add_node(());
        }
        let mut successors: Vec<usize> = Vec::new();
        for (place, &block) in blocks.iter().enumerate() {
            successors.extend(
                program
                    .successors(block)
                    .filter_map(|next| places.get(&next)),
            );
            successors.sort_unstable();
            successors.dedup();
            for next in successors.drain(..) {
                edges.add_edge(NodeIndex::new(place), NodeIndex::new(next), ());
            }
        }
        let mut search = petgraph::visit::DfsPostOrder::new(&edges, NodeIndex::new(0));
        let mut forward: Vec<usize> =
            std::iter::from_fn(|| search.next(&edges).map(NodeIndex::index)).collect();
        forward.reverse();
        let mut rank = vec![usize::MAX; blocks.len()];
        for (number, &place) in forward.iter().enumerate() {
            rank[place] = number;
        }
        FunctionGraph {
            blocks,
            forward,
            rank,
            edges,
        }
    }

    /// The successors, without those that close a loop.
    pub fn onward(&self, place: usize) -> impl Iterator<Item = usize> {
        let successors = self
            .edges
            .neighbors(NodeIndex::new(place))
            .map(NodeIndex::index);
        successors.filter(move |&next| self.rank[next] > self.rank[place])
    }

    pub fn runs_per_call(&self, summaries: &Summaries) -> Vec<f32> {
        // The chance of getting to each block, with loops taken once.
        let mut chance = vec![0.0f32; self.blocks.len()];
        chance[0] = 1.0;
        let returns = |place: usize| summaries.of(self.blocks[place]).returns;
        for &place in &self.forward {
            let weight = |next: usize| {
                if returns(next) || !returns(place) {
                    1.0
                } else {
                    UNLIKELY
                }
            };
            // A switch counts as one branch: which of its cases are the busy ones cannot be told.
            let total = self
                .onward(place)
                .map(weight)
                .sum::<f32>()
                .clamp(1.0, MOST_WAYS);
            chance[place] = chance[place].min(1.0);
            for next in self.onward(place) {
                chance[next] += chance[place] * weight(next) / total;
            }
        }
        let mut looping = vec![1.0; self.blocks.len()];
        let rank = |node: NodeIndex| self.rank[node.index()];
        let mut edges = self.edges.raw_edges().iter();
        if edges.any(|edge| rank(edge.target()) <= rank(edge.source())) {
            weigh_loops(&self.edges, &self.rank, &mut looping, DEEPEST_LOOP);
        }
        chance
            .iter()
            .zip(looping)
            .map(|(chance, looping)| chance.sqrt() * looping)
            .collect()
    }
}

/// A loop is a strongly connected component, and the loops inside it are those left once its head
/// is taken out.
fn weigh_loops(graph: &DiGraph<(), ()>, rank: &[usize], looping: &mut [f32], levels: u32) {
    let mut component_of = vec![None; graph.node_count()];
    for (number, members) in kosaraju_scc(graph).into_iter().enumerate() {
        if members.len() > 1 || graph.contains_edge(members[0], members[0]) {
            let head = members
                .iter()
                .copied()
                .min_by_key(|member| rank[member.index()]);
            for &member in &members {
                looping[member.index()] *= LOOP;
                if Some(member) != head {
                    component_of[member.index()] = Some(number);
                }
            }
        }
    }
    if levels > 1 && component_of.iter().any(Option::is_some) {
        let mut inner = graph.clone();
        let within = |(from, to): (NodeIndex, NodeIndex)| {
            component_of[to.index()].is_some()
                && component_of[from.index()] == component_of[to.index()]
        };
        inner.retain_edges(|graph, edge| graph.edge_endpoints(edge).is_some_and(within));
        weigh_loops(&inner, rank, looping, levels - 1);
    }
}
