//! A library as pieces that refer to each other, and the symbols that own them.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use sotrim_cfg::{Id, IdVec, Lists};

use crate::{KeepReason, SymbolCategory, SymbolSize, names};

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);

        impl Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(NodeId, OwnerId);

pub struct SizeNode {
    /// Addresses. Empty for what takes no room.
    pub span: Range<u64>,
    pub role: Ownership,
}

pub enum Ownership {
    /// The start of these symbols. Whoever refers to it does not pay for it.
    Named(Vec<OwnerId>),
    /// Paid for by the symbols that reach it, and by `fallback` if none does.
    Shared { fallback: Option<OwnerId> },
    /// References lead through it, but its bounds are a guess, so nobody is charged.
    Passage,
}

#[derive(Clone, Copy)]
pub enum SizeEdge {
    Refers(NodeId),
    /// The two are parts of one input section.
    Neighbour(NodeId),
}

#[derive(Default)]
pub struct SizeGraph {
    pub nodes: IdVec<NodeId, SizeNode>,
    pub owners: IdVec<OwnerId, SymbolSize>,
    pub roots: Vec<(NodeId, KeepReason)>,
    edges: Vec<(NodeId, SizeEdge)>,
    by_name: FxHashMap<(String, SymbolCategory, Option<String>), OwnerId>,
}

impl SizeGraph {
    pub fn node(&mut self, span: Range<u64>, role: Ownership) -> NodeId {
        self.nodes.push(SizeNode { span, role })
    }

    pub fn connect(&mut self, from: NodeId, edge: SizeEdge) {
        self.edges.push((from, edge));
    }

    /// The owner for a symbol. A function's clones and parts have one with it.
    pub fn symbol(&mut self, raw: &[u8], kind: SymbolCategory, input: Option<&str>) -> OwnerId {
        let id = self.owner(names::readable(raw), kind, input);
        let (owner, raw) = (&mut self.owners[id], String::from_utf8_lossy(raw));
        if owner.name != raw {
            owner.raw_names.push(raw.into_owned());
        }
        id
    }

    /// The owner of what is in a section or table, and in no symbol.
    pub fn rest_of(&mut self, section: &str, input: Option<&str>) -> OwnerId {
        self.owner(names::bracketed(section), SymbolCategory::Other, input)
    }

    fn owner(&mut self, name: String, kind: SymbolCategory, input: Option<&str>) -> OwnerId {
        *self
            .by_name
            .entry((name, kind, input.map(str::to_owned)))
            .or_insert_with_key(|(name, _, input)| {
                self.owners.push(SymbolSize {
                    name: name.clone(),
                    raw_names: Vec::new(),
                    kind,
                    input: input.clone(),
                    bytes: 0,
                    shared_bytes: 0,
                    sections: BTreeMap::new(),
                    kept: None,
                })
            })
    }

    /// Gives the node a name, which may be one of several.
    pub fn name(&mut self, node: NodeId, owner: OwnerId) {
        match &mut self.nodes[node].role {
            Ownership::Named(owners) => owners.push(owner),
            role => *role = Ownership::Named(vec![owner]),
        }
    }

    pub fn export(&mut self, node: NodeId, owner: OwnerId) {
        self.owners[owner].kept = Some(KeepReason::Export);
        self.roots.push((node, KeepReason::Export));
    }

    /// The edges from each node.
    pub fn successors(&mut self) -> Lists<SizeEdge> {
        self.edges.sort_by_key(|(from, _)| *from);
        let (mut lists, mut edges) = (Lists::default(), self.edges.iter().peekable());
        for node in self.nodes.ids() {
            lists.push(std::iter::from_fn(|| {
                edges
                    .next_if(|(from, _)| *from == node)
                    .map(|(_, edge)| *edge)
            }));
        }
        lists
    }

    pub fn into_symbols(mut self) -> Vec<SymbolSize> {
        for symbol in self.owners.values_mut() {
            symbol.raw_names.sort();
            symbol.raw_names.dedup();
        }
        self.owners.values().to_vec()
    }
}

/// A stretch of addresses, with the symbols that start it, if any do.
pub struct SymbolExtent<'a, T> {
    pub span: Range<u64>,
    pub symbols: &'a [T],
}

/// Cuts all of `whole` at `symbols`, which are sorted and start inside it. One that starts inside
/// another takes the rest of that.
pub fn extents<T>(
    whole: Range<u64>,
    symbols: &[T],
    span: impl Fn(&T) -> Range<u64>,
) -> Vec<SymbolExtent<'_, T>> {
    let (mut extents, mut done, mut covered) = (Vec::new(), whole.start, whole.start);
    let mut groups = symbols
        .chunk_by(|a, b| span(a).start == span(b).start)
        .peekable();
    while let Some(group) = groups.next() {
        let start = span(&group[0]).start;
        if done < start {
            extents.push(SymbolExtent {
                span: done..start,
                symbols: &[],
            });
        }
        covered = group
            .iter()
            .map(|symbol| span(symbol).end)
            .filter(|&end| end != u64::MAX)
            .fold(covered, u64::max);
        let is_open = covered <= start && group.iter().any(|symbol| span(symbol).end == u64::MAX);
        let limit = groups.peek().map_or(whole.end, |next| span(&next[0]).start);
        done = if is_open {
            limit
        } else {
            covered.clamp(start, limit)
        };
        extents.push(SymbolExtent {
            span: start..done,
            symbols: group,
        });
    }
    if done < whole.end || extents.is_empty() {
        extents.push(SymbolExtent {
            span: done..whole.end,
            symbols: &[],
        });
    }
    extents
}

/// The span of a symbol for [`extents`]. A function of no stated size runs up to the next symbol.
pub fn symbol_span(address: u64, size: u64, kind: SymbolCategory) -> Range<u64> {
    address..if size == 0 && kind == SymbolCategory::Function {
        u64::MAX
    } else {
        address.saturating_add(size)
    }
}
