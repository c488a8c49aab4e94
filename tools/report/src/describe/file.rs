//! The graph of a library, from its symbols, its code and its relocations.

use std::ops::Range;

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::Id;
use sotrim_isa::InstSet;

use super::elf::{ReportedFile, SymbolAddress, TableSymbol};
use super::graph::{
    NodeId, OwnerId, Ownership, SizeEdge, SizeGraph, SymbolExtent, extents, symbol_span,
};
use super::regions::{LoadedRegion, Regions};
use super::scan::{CodeReferences, ReferenceUse, scan};
use super::sources::Sources;
use crate::names::{base, is_shared_code};
use crate::{KeepReason, SymbolCategory};

/// A symbol at an address.
struct Defined<'a> {
    span: Range<u64>,
    symbol: &'a TableSymbol<'a>,
    kind: SymbolCategory,
    has_address_tag: bool,
    /// It is a local symbol with the name of one listed before it.
    is_repeat: bool,
}

/// An extent, and the loaded bytes that it lies in. Zeroed data has none.
type PlacedExtent<'a> = (SymbolExtent<'a, Defined<'a>>, Option<&'a LoadedRegion>);

/// What a relocated word holds.
#[derive(Clone, Copy)]
enum WordTarget {
    /// An index into [`ReportedFile::dynamic_symbols`].
    Symbol(u32),
    Address(u64),
}

struct FileGraphBuilder<'a> {
    elf: &'a ReportedFile<'a>,
    regions: &'a Regions,
    sources: Sources,
    /// What is added to the address of a Thumb function.
    address_tag: u64,
    graph: SizeGraph,
    /// The owner of each name at each address.
    owners: FxHashMap<(u64, &'a [u8]), OwnerId>,
    /// The nodes so far that have addresses come first in the graph, in their order.
    placed_nodes: usize,
}

pub fn graph(elf: &ReportedFile<'_>, regions: &Regions) -> SizeGraph {
    let address_tag = elf
        .arch()
        .map_or(0, |arch| arch.inst_set().address_tag().into());
    let (graph, owners) = (SizeGraph::default(), FxHashMap::default());
    let mut builder = FileGraphBuilder {
        elf,
        regions,
        sources: Sources::new(elf),
        address_tag,
        graph,
        owners,
        placed_nodes: 0,
    };
    let defined = builder.defined();
    let pointers = builder.pointers();
    let last_word = pointers
        .iter()
        .map(|(address, _)| address.saturating_add(elf.file.class.word))
        .max();
    let extents = place(&defined, regions, last_word.unwrap_or(0));
    // In a stripped library, whatever an export reaches would pass for a part of it.
    let found = if elf.symbols.is_empty() {
        CodeReferences::default()
    } else {
        builder.scan(&extents)
    };
    builder.add_nodes(&extents, &found, &pointers);
    builder.add_flow(&extents, &found);
    builder.add_interface(&pointers);
    for table in &elf.tables {
        // A table that has a section of its own is listed as that.
        let span = table.address.map_or(0..0, |start| {
            start..start.saturating_add(table.file.end - table.file.start)
        });
        if regions
            .at(span.start)
            .is_some_and(|region| region.addresses != span)
        {
            let fallback = Some(builder.graph.rest_of(&table.name, None));
            builder.graph.node(span, Ownership::Shared { fallback });
        }
    }
    builder.graph
}

/// Cuts the address space at its symbols. It runs at least to `relocated_end`, since slots may be
/// among zeroed data.
fn place<'a>(
    defined: &'a [Defined<'a>],
    regions: &'a Regions,
    relocated_end: u64,
) -> Vec<PlacedExtent<'a>> {
    let (mut placed, mut done) = (Vec::new(), 0);
    let mut add = |whole: Range<u64>, region: Option<&'a LoadedRegion>| {
        let [from, to] = [whole.start, whole.end]
            .map(|limit| defined.partition_point(|it| it.span.start < limit));
        let cut = extents(whole, &defined[from..to], |symbol| symbol.span.clone());
        placed.extend(
            cut.into_iter()
                .filter(|it| !it.span.is_empty() || !it.symbols.is_empty())
                .map(|it| (it, region)),
        );
    };
    for region in &regions.loaded {
        add(done..region.addresses.start, None);
        add(region.addresses.clone(), Some(region));
        done = region.addresses.end;
    }
    let named_end = defined.last().map_or(0, |last| {
        last.span.start.saturating_add(last.symbol.size.max(1))
    });
    add(done..done.max(named_end).max(relocated_end), None);
    placed
}

impl<'a> FileGraphBuilder<'a> {
    /// In order of address.
    fn defined(&self) -> Vec<Defined<'a>> {
        let table = if self.elf.symbols.is_empty() {
            &self.elf.dynamic_symbols
        } else {
            &self.elf.symbols
        };
        let mut names: FxHashSet<&[u8]> = table
            .iter()
            .filter(|it| !it.is_local)
            .map(|it| it.name)
            .collect();
        let mut defined = Vec::new();
        for symbol in table.iter().filter(|symbol| !symbol.name.is_empty()) {
            let SymbolAddress::At(value) = symbol.home else {
                continue;
            };
            let kind = match symbol.kind {
                Some(kind) => kind,
                None if symbol.size == 0 => continue,
                None if self.regions.at(value).is_some_and(|region| region.is_code) => {
                    SymbolCategory::Function
                }
                None => SymbolCategory::Data,
            };
            let address = self.address_of(symbol, value);
            // In a stripped library the next symbol may be far away, so a function without a size
            // does not run up to it.
            let sized_as = if self.elf.symbols.is_empty() {
                SymbolCategory::Data
            } else {
                kind
            };
            let span = symbol_span(address, symbol.size, sized_as);
            let is_new_name = names.insert(symbol.name);
            let is_repeat = symbol.is_local && !is_new_name;
            defined.push(Defined {
                span,
                symbol,
                kind,
                has_address_tag: address != value,
                is_repeat,
            });
        }
        defined.sort_by_key(|symbol| (symbol.span.start, symbol.symbol.is_local));
        defined
    }

    fn address_of(&self, symbol: &TableSymbol<'_>, value: u64) -> u64 {
        if symbol.kind == Some(SymbolCategory::Function) {
            value & !self.address_tag
        } else {
            value
        }
    }

    fn scan(&self, extents: &[PlacedExtent<'_>]) -> CodeReferences {
        let mut found = CodeReferences::default();
        let Some(arch) = self.elf.arch() else {
            return found;
        };
        let mapping = |symbol: &TableSymbol<'_>| {
            let ([b'$', letter] | [b'$', letter, b'.', ..]) = symbol.name else {
                return None;
            };
            let SymbolAddress::At(address) = symbol.home else {
                return None;
            };
            Some((
                address,
                arch.object_format()
                    .mapping_symbols
                    .iter()
                    .find(|known| known.0 == *letter)?
                    .1,
            ))
        };
        let mut switches: Vec<(u64, Option<InstSet>)> =
            self.elf.symbols.iter().filter_map(mapping).collect();
        switches.sort_unstable();
        for (extent, region) in extents {
            let Some(region) = region.filter(|region| region.is_code) else {
                continue;
            };
            let Range { mut start, end } = extent.span;
            let [from, to] = [start.saturating_add(1), end]
                .map(|limit| switches.partition_point(|switch| switch.0 < limit));
            let mut set = match extent
                .symbols
                .first()
                .filter(|symbol| symbol.kind == SymbolCategory::Function)
            {
                Some(function) if !function.has_address_tag => Some(arch.untagged_inst_set()),
                Some(_) => Some(arch.inst_set()),
                None => from
                    .checked_sub(1)
                    .map_or(Some(arch.inst_set()), |before| switches[before].1),
            };
            for &(limit, next) in switches[from..to.max(from)].iter().chain([&(end, None)]) {
                let offset = region.offset + (start - region.addresses.start);
                let code = self.elf.contents(&(offset..offset + (limit - start)));
                if let Some(set) = set {
                    scan(set, start, code, &mut found);
                }
                (start, set) = (limit, next);
            }
        }
        found
    }

    /// The address of each relocated word, with what it holds.
    fn pointers(&self) -> Vec<(u64, WordTarget)> {
        let stored = |address: u64| {
            let region = self.regions.at(address)?;
            let bytes = &self.elf.file.bytes
                [(region.offset + (address - region.addresses.start)) as usize..];
            bytes
                .get(..self.elf.file.class.word as usize)
                .map(|word| self.elf.file.number(word))
        };
        let pointers = self
            .elf
            .pointers
            .iter()
            .filter_map(|pointer| match pointer.symbol {
                0 => Some((
                    pointer.address,
                    WordTarget::Address(pointer.addend.or_else(|| stored(pointer.address))?),
                )),
                symbol => Some((pointer.address, WordTarget::Symbol(symbol))),
            });
        pointers.collect()
    }

    /// Code is cut into blocks, data that has no name wherever something points, and other data not
    /// at all.
    fn add_nodes(
        &mut self,
        extents: &[PlacedExtent<'a>],
        found: &CodeReferences,
        pointers: &[(u64, WordTarget)],
    ) {
        let targets = found.references.iter().map(|reference| reference.1);
        let pointees = pointers.iter().filter_map(|pointer| match pointer.1 {
            WordTarget::Address(address) => Some(address),
            WordTarget::Symbol(_) => None,
        });
        let mut cuts: Vec<u64> = targets
            .chain(pointees)
            .map(|target| self.untagged(target))
            .collect();
        cuts.extend(&found.block_ends);
        // A slot of the GOT leads to one symbol, even where the slots after it are never named.
        cuts.extend(
            pointers
                .iter()
                .map(|pointer| pointer.0)
                .filter(|&address| self.is_slot(address)),
        );
        cuts.sort_unstable();
        cuts.dedup();

        let bodies = continuations(extents, found, self.address_tag);
        for (extent, _) in extents {
            let Range { start, end } = extent.span;
            let is_whole = extent
                .symbols
                .iter()
                .any(|symbol| symbol.kind == SymbolCategory::Data);
            let [from, to] = [start.saturating_add(1), end]
                .map(|limit| cuts.partition_point(|&cut| cut < limit));
            let inner = if is_whole {
                &[]
            } else {
                &cuts[from..to.max(from)]
            };
            self.add_extent(extent, inner, bodies.contains(&start));
        }
        self.placed_nodes = self.graph.nodes.len();
    }

    fn is_slot(&self, address: u64) -> bool {
        self.regions.at(address).is_none_or(|region| {
            self.regions.sections[region.section]
                .name
                .starts_with(".got")
        })
    }

    fn add_extent(
        &mut self,
        extent: &SymbolExtent<'a, Defined<'a>>,
        cuts: &[u64],
        is_continuation: bool,
    ) {
        let start = extent.span.start;
        let mut owners = Vec::new();
        for Defined { symbol, kind, .. } in extent.symbols {
            let listed_under = if self.sources.is_empty() {
                symbol.source.map(String::from_utf8_lossy)
            } else {
                None
            };
            let owner = self.graph.symbol(
                symbol.name,
                *kind,
                self.sources.at(start).or(listed_under.as_deref()),
            );
            self.owners.insert((start, base(symbol.name)), owner);
            owners.push(owner);
        }
        let fallback = owners.first().copied();
        let inner = || {
            if fallback.is_some() {
                Ownership::Shared { fallback }
            } else {
                Ownership::Passage
            }
        };
        let is_named = !is_continuation
            && extent
                .symbols
                .iter()
                .any(|it| !is_shared_code(it.symbol.name));
        let ends: Vec<u64> = cuts.iter().copied().chain([extent.span.end]).collect();
        let first = self.graph.node(
            start..ends[0],
            if is_named {
                Ownership::Named(owners)
            } else {
                inner()
            },
        );
        for bounds in ends.windows(2) {
            let node = self.graph.node(bounds[0]..bounds[1], inner());
            // Jump tables and landing pads lead to blocks that no instruction names.
            if fallback.is_some() {
                self.graph.connect(first, SizeEdge::Refers(node));
            }
        }
    }

    fn untagged(&self, address: u64) -> u64 {
        let is_code = self.address_tag != 0
            && self
                .regions
                .at(address)
                .is_some_and(|region| region.is_code);
        if is_code {
            address & !self.address_tag
        } else {
            address
        }
    }

    fn node_at(&self, address: u64) -> Option<NodeId> {
        let (nodes, address) = (
            &self.graph.nodes.values()[..self.placed_nodes],
            self.untagged(address),
        );
        let before = nodes
            .partition_point(|node| node.span.start <= address)
            .checked_sub(1)?;
        nodes[before]
            .span
            .contains(&address)
            .then(|| NodeId::new(before))
    }

    fn add_flow(&mut self, extents: &[PlacedExtent<'_>], found: &CodeReferences) {
        for &(from, to, _) in &found.references {
            if let Some((from, to)) = self.node_at(from).zip(self.node_at(to)) {
                self.graph.connect(from, SizeEdge::Refers(to));
            }
        }
        let is_shared_and_returns = |callee: u64| {
            extent_at(extents, callee).is_some_and(|body| {
                body.symbols.iter().any(|it| is_shared_code(it.symbol.name))
                    && found.returns.binary_search(&body.span.end).is_ok()
            })
        };
        for index in 1..self.placed_nodes {
            let (from, to) = (NodeId::new(index - 1), NodeId::new(index));
            let (before, border) = (
                self.graph.nodes[from].span.clone(),
                self.graph.nodes[to].span.start,
            );
            let is_code = self
                .regions
                .at(before.start)
                .is_some_and(|region| region.is_code);
            if found.block_ends.is_empty()
                || !is_code
                || before.end != border
                || found.stops.binary_search(&border).is_ok()
            {
                continue;
            }
            let Some(extent) = extent_at(extents, before.start) else {
                continue;
            };
            let call = found
                .calls
                .binary_search_by_key(&border, |call| call.0)
                .ok()
                .map(|at| found.calls[at].1);
            // Padding runs into nothing, and a call at the very end of a function does not return,
            // as a rule.
            let goes_on = border < extent.span.end
                || (!extent.symbols.is_empty() && call.is_none_or(is_shared_and_returns));
            if goes_on {
                self.graph.connect(from, SizeEdge::Refers(to));
            }
        }
    }

    fn add_interface(&mut self, pointers: &[(u64, WordTarget)]) {
        let mut nodes = Vec::new();
        for symbol in &self.elf.dynamic_symbols {
            let is_global = !symbol.is_local && !symbol.name.is_empty();
            nodes.push(if is_global {
                Some(self.add_dynamic_symbol(symbol))
            } else {
                None
            });
        }
        let calls = [
            (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ]
        .map(|(start, size)| {
            self.elf
                .tag(start)
                .zip(self.elf.tag(size))
                .map(|(at, size)| at..at.saturating_add(size))
        });
        for &(address, pointee) in pointers {
            let to = match pointee {
                WordTarget::Address(to) => self.node_at(to),
                WordTarget::Symbol(symbol) => nodes.get(symbol as usize).copied().flatten(),
            };
            let Some(to) = to else { continue };
            if calls.iter().flatten().any(|array| array.contains(&address)) {
                self.graph.roots.push((to, KeepReason::Constructor));
            } else if let Some(from) = self.node_at(address) {
                self.graph.connect(from, SizeEdge::Refers(to));
            }
        }
        for address in [elf::DT_INIT, elf::DT_FINI]
            .into_iter()
            .filter_map(|tag| self.elf.tag(tag))
        {
            let root = self
                .node_at(address)
                .map(|node| (node, KeepReason::Constructor));
            self.graph.roots.extend(root);
        }
    }

    fn add_dynamic_symbol(&mut self, symbol: &TableSymbol<'a>) -> NodeId {
        let unplaced = |graph: &mut SizeGraph, kind| {
            let owner = graph.symbol(symbol.name, kind, None);
            (graph.node(0..0, Ownership::Named(vec![owner])), owner)
        };
        let placed = match symbol.home {
            SymbolAddress::Undefined => return unplaced(&mut self.graph, SymbolCategory::Import).0,
            SymbolAddress::At(value) => {
                let address = self.address_of(symbol, value);
                self.node_at(address)
                    .zip(self.owners.get(&(address, base(symbol.name))).copied())
            }
            SymbolAddress::Nowhere => None,
        };
        let (node, owner) = placed.unwrap_or_else(|| {
            unplaced(&mut self.graph, symbol.kind.unwrap_or(SymbolCategory::Data))
        });
        self.graph.export(node, owner);
        node
    }
}

fn extent_at<'a>(
    extents: &'a [PlacedExtent<'a>],
    address: u64,
) -> Option<&'a SymbolExtent<'a, Defined<'a>>> {
    let before = extents
        .partition_point(|(extent, _)| extent.span.start <= address)
        .checked_sub(1)?;
    let (extent, _) = &extents[before];
    extent.span.contains(&address).then_some(extent)
}

/// Where the bodies start that sotrim laid out apart from their function's entry. They repeat its
/// name, and other functions may share them.
fn continuations(
    extents: &[PlacedExtent<'_>],
    found: &CodeReferences,
    address_tag: u64,
) -> FxHashSet<u64> {
    let named = found
        .references
        .iter()
        .filter(|it| it.2 != ReferenceUse::Call)
        .map(|it| (it.0, it.1 & !address_tag));
    let starts = extents.iter().map(|(extent, _)| extent.span.start);
    let fallen_into = starts.filter(|start| found.stops.binary_search(start).is_err());
    let leads_to_body = |&(from, to): &(u64, u64)| {
        let Some(SymbolExtent {
            span,
            symbols: [body],
        }) = extent_at(extents, to)
        else {
            return false;
        };
        let is_namesake = |entry: &SymbolExtent<'_, Defined<'_>>| {
            entry
                .symbols
                .iter()
                .any(|it| it.symbol.name == body.symbol.name)
        };
        span.start == to
            && body.is_repeat
            && !span.contains(&from)
            && extent_at(extents, from).is_some_and(is_namesake)
    };
    named
        .chain(fallen_into.map(|start| (start.wrapping_sub(1), start)))
        .filter(leads_to_body)
        .map(|(_, to)| to)
        .collect()
}
