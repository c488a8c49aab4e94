//! The graph of a library, from the model that it was written from.

use std::ops::Range;

use sotrim_cfg::{
    BlockId, Cases, DataId, IdVec, InputId, Marker, MergedBitcode, Placement, Program, Ref, Scope,
    SymbolId, SymbolKind, TableId, Target,
};
use sotrim_emit::{BlockExit, Layout};
use sotrim_isa::{Base, Field};

use super::graph::{NodeId, OwnerId, Ownership, SizeEdge, SizeGraph, extents, symbol_span};
use crate::names::is_shared_code;
use crate::origins::InputFiles;
use crate::{KeepReason, SymbolCategory};

/// A library that a link has just made.
#[derive(Clone, Copy)]
pub struct LinkOutput<'a> {
    pub program: &'a Program,
    pub layout: &'a Layout,
    pub bytes: &'a [u8],
    pub bitcode: Option<&'a MergedBitcode>,
}

struct LinkGraphBuilder<'a> {
    output: &'a LinkOutput<'a>,
    graph: SizeGraph,
    origins: InputFiles<'a>,
    blocks: IdVec<BlockId, Option<NodeId>>,
    tables: IdVec<TableId, Option<NodeId>>,
    /// The parts of each object, by their offsets in it.
    data: IdVec<DataId, Vec<(u64, NodeId)>>,
    symbols: IdVec<SymbolId, Option<NodeId>>,
}

pub fn graph(output: &LinkOutput<'_>) -> SizeGraph {
    let program = output.program;
    let mut builder = LinkGraphBuilder {
        output,
        graph: SizeGraph::default(),
        origins: InputFiles::new(output),
        blocks: program.blocks.side_table(None),
        tables: program.tables.side_table(None),
        data: program.data.side_table(Vec::new()),
        symbols: program.symbols.side_table(None),
    };
    builder.add_code();
    builder.add_data();
    builder.add_symbols();
    builder.connect_code();
    builder.connect_data();
    builder.add_generated();
    builder.graph
}

impl<'a> LinkGraphBuilder<'a> {
    fn owner(&mut self, name: &[u8], kind: SymbolCategory, input: Option<InputId>) -> OwnerId {
        let input = self.origins.file(input, name);
        self.graph.symbol(name, kind, input)
    }

    fn add_code(&mut self) {
        let LinkOutput {
            program, layout, ..
        } = *self.output;
        for function in program
            .function_order
            .iter()
            .map(|&id| &program.functions[id])
        {
            let fallback =
                Some(self.owner(&function.name, SymbolCategory::Function, function.input));
            for &block in &function.blocks {
                let Some(placed) = &layout.blocks[block] else {
                    continue;
                };
                let added = match placed.exit {
                    BlockExit::Jump(span) | BlockExit::Trap(span) => Some(span),
                    BlockExit::Plain | BlockExit::Inverted => None,
                };
                let end = added
                    .or(layout.insts_of(block).last().copied())
                    .map_or(placed.address, |last| last.end());
                self.blocks[block] = Some(
                    self.graph
                        .node(placed.address..end, Ownership::Shared { fallback }),
                );
            }
        }
        for (id, table) in program.tables.iter() {
            let bytes = |width: u8| {
                if table.form.follows_jump() {
                    0
                } else {
                    table.targets.len() as u64 * u64::from(width)
                }
            };
            let span = layout.tables[id].map_or(0..0, |placed| {
                placed.address..placed.address + bytes(placed.width)
            });
            self.tables[id] = Some(self.graph.node(span, Ownership::Shared { fallback: None }));
        }
        // Literals and inline tables count with the block that they follow.
        let mut order: Vec<NodeId> = self.blocks.values().iter().flatten().copied().collect();
        order.sort_by_key(|&node| {
            (
                self.graph.nodes[node].span.start,
                self.graph.nodes[node].span.end,
            )
        });
        for (span, _) in &layout.data_in_code {
            let node = self.graph.node(
                span.address..span.end(),
                Ownership::Shared { fallback: None },
            );
            let after =
                order.partition_point(|&block| self.graph.nodes[block].span.start < span.address);
            if let Some(before) = after.checked_sub(1) {
                self.graph.connect(order[before], SizeEdge::Refers(node));
            }
        }
    }

    fn add_data(&mut self) {
        let LinkOutput {
            program, layout, ..
        } = *self.output;
        let mut named: IdVec<DataId, Vec<(Range<u64>, SymbolId, SymbolCategory)>> =
            program.data.side_table(Vec::new());
        for (id, symbol) in program.symbols.iter() {
            let Some(Ref {
                target: Target::Data(data),
                offset,
                ..
            }) = symbol.definition
            else {
                continue;
            };
            let (object, is_function) = (&program.data[data], is_function(symbol.kind));
            let is_code = object.opaque.is_some() && symbol.kind != SymbolKind::Object;
            let kind = if is_code {
                SymbolCategory::Function
            } else {
                SymbolCategory::Data
            };
            let tag = if is_function {
                program.arch.inst_set().address_tag()
            } else {
                0
            };
            let start = offset as u64 & !u64::from(tag);
            if start < object.contents.size() && (is_function || symbol.size > 0) {
                named[data].push((symbol_span(start, symbol.size, kind), id, kind));
            }
        }
        let zeroed_tls = layout
            .sections
            .iter()
            .find(|(name, _)| **name == *b".tbss")
            .map(|(_, span)| span.address);
        for &id in &program.data_order {
            let (data, Some(address)) = (&program.data[id], layout.data[id]) else {
                continue;
            };
            // Zeroed thread-local data has the addresses of whatever follows the template.
            let is_tls = matches!(
                data.placement,
                Placement::TlsInitialised | Placement::TlsZeroed
            );
            let has_room = !(is_tls && zeroed_tls.is_some_and(|start| address >= start));
            named[id].sort_by_key(|(span, ..)| span.start);
            for extent in extents(0..data.contents.size(), &named[id], |(span, ..)| {
                span.clone()
            }) {
                let span = if has_room {
                    address + extent.span.start..address + extent.span.end
                } else {
                    0..0
                };
                let fallback = Some(
                    self.graph
                        .rest_of(&data.name.to_string(), self.origins.file(data.input, b"")),
                );
                let node = self.graph.node(span, Ownership::Shared { fallback });
                for &(_, symbol, kind) in extent.symbols {
                    self.name(node, symbol, kind, data.input);
                }
                if let Some(&(_, before)) = self.data[id].last() {
                    self.graph.connect(before, SizeEdge::Neighbour(node));
                    self.graph.connect(node, SizeEdge::Neighbour(before));
                }
                self.data[id].push((extent.span.start, node));
            }
        }
    }

    fn name(&mut self, node: NodeId, id: SymbolId, kind: SymbolCategory, input: Option<InputId>) {
        let symbol = &self.output.program.symbols[id];
        self.symbols[id] = Some(node);
        if symbol.scope.is_exported() || !is_shared_code(&symbol.name) {
            let owner = self.owner(&symbol.name, kind, input);
            self.graph.name(node, owner);
            if symbol.scope.is_exported() {
                self.graph.export(node, owner);
            }
        }
    }

    /// Names the blocks, and gives a node to each symbol of the interface that has none yet.
    fn add_symbols(&mut self) {
        let program = self.output.program;
        for (id, symbol) in program.symbols.iter() {
            let block = symbol.definition.and_then(|to| to.block());
            if let Some((block, node)) = block.and_then(|block| Some((block, self.blocks[block]?)))
            {
                let function = &program.functions[program.blocks[block].function];
                if is_function(symbol.kind)
                    || symbol.scope.is_exported()
                    || function.blocks.first() == Some(&block)
                {
                    self.name(node, id, SymbolCategory::Function, function.input);
                }
            } else if symbol.scope != Scope::Local && self.symbols[id].is_none() {
                let node = self.graph.node(0..0, Ownership::Passage);
                self.name(
                    node,
                    id,
                    if symbol.scope == Scope::Imported {
                        SymbolCategory::Import
                    } else {
                        SymbolCategory::Data
                    },
                    None,
                );
                self.refer(node, symbol.definition.iter());
            }
        }
        for to in program.interface.init.iter().chain(&program.interface.fini) {
            let root = self.node_of(to).map(|node| (node, KeepReason::Constructor));
            self.graph.roots.extend(root);
        }
    }

    fn part_of(&self, data: DataId, offset: i64) -> Option<NodeId> {
        let parts = &self.data[data];
        let after = parts.partition_point(|&(start, _)| start as i64 <= offset);
        parts.get(after.saturating_sub(1)).map(|&(_, node)| node)
    }

    fn node_of(&self, to: &Ref) -> Option<NodeId> {
        match to.target {
            Target::Block(block) => self.blocks[block],
            Target::Data(data) => self.part_of(data, to.offset),
            Target::Table(table) | Target::TableBase(table) => self.tables[table],
            Target::Symbol(symbol) => self.symbols[symbol],
            Target::Marker(_) | Target::Absolute => None,
        }
    }

    fn refer<'r>(&mut self, from: NodeId, references: impl Iterator<Item = &'r Ref>) {
        let program = self.output.program;
        for to in references {
            let mut targets: Vec<NodeId> = self.node_of(to).into_iter().collect();
            if let Target::Marker(Marker::SectionStart(section)) = to.target {
                let members = program
                    .data_order
                    .iter()
                    .filter(|&&id| program.data[id].placement == Placement::Named(section));
                targets.extend(
                    members
                        .flat_map(|&id| &self.data[id])
                        .map(|&(_, node)| node),
                );
            }
            for to in targets {
                self.graph.connect(from, SizeEdge::Refers(to));
            }
        }
    }

    fn connect_code(&mut self) {
        let program = self.output.program;
        for id in program.block_order() {
            let (block, Some(node)) = (&program.blocks[id], self.blocks[id]) else {
                continue;
            };
            let function = &program.functions[block.function];
            // A shared prologue lists the bodies of all its users, and each user names its own.
            let is_relay = function.input.is_none() && matches!(block.cases, Cases::Labels(_));
            let cases = if is_relay { &[] } else { program.cases(id) };
            let onward = block
                .next
                .into_iter()
                .chain(block.landing_pads())
                .chain(cases.iter().copied());
            for to in onward.filter_map(|to| self.blocks[to]) {
                self.graph.connect(node, SizeEdge::Refers(to));
            }
            let actions = block
                .insts
                .iter()
                .filter_map(|inst| inst.handler().actions());
            let operands: Vec<Ref> = block
                .insts
                .iter()
                .filter_map(|inst| inst.operand())
                .collect();
            self.refer(node, operands.iter());
            self.refer(
                node,
                actions.flat_map(|actions| program.actions[actions].references()),
            );
            if function.retained && function.blocks[0] == id {
                self.graph.roots.push((node, KeepReason::Retained));
            }
        }
        for (id, table) in program.tables.iter() {
            for edge in table
                .targets
                .iter()
                .filter_map(|&to| Some((self.tables[id]?, self.blocks[to]?)))
            {
                self.graph.connect(edge.0, SizeEdge::Refers(edge.1));
            }
        }
    }

    fn connect_data(&mut self) {
        let program = self.output.program;
        for &id in &program.data_order {
            let data = &program.data[id];
            for fixup in &data.fixups {
                let Some(from) = self.part_of(id, fixup.offset.into()) else {
                    continue;
                };
                // x86 code counts from the end of the field.
                let is_biased = data.opaque.is_some()
                    && fixup.fixup.base == Base::Place
                    && fixup.fixup.field == Field::Word(4);
                let offset = fixup.to.offset.wrapping_add(if is_biased { 4 } else { 0 });
                self.refer(from, [&Ref { offset, ..fixup.to }].into_iter());
            }
            for frame in data.opaque.iter().flat_map(|opaque| &opaque.frames) {
                let Some(from) = self.part_of(id, frame.offset.into()) else {
                    continue;
                };
                self.refer(from, frame.lsda.iter().chain(&frame.cie.personality));
            }
            let reason = match data.placement {
                Placement::InitArray | Placement::FiniArray => KeepReason::Constructor,
                _ if data.retained => KeepReason::Retained,
                _ => continue,
            };
            self.graph
                .roots
                .extend(self.data[id].iter().map(|&(_, node)| (node, reason)));
        }
    }

    /// The tables that the writer made. In a stripped library they have no section headers of their
    /// own.
    fn add_generated(&mut self) {
        let mut starts: Vec<u64> = self
            .graph
            .nodes
            .values()
            .iter()
            .filter(|it| !it.span.is_empty())
            .map(|it| it.span.start)
            .collect();
        starts.sort_unstable();
        for (name, span) in &self.output.layout.sections {
            let name = name.to_string();
            let first = starts.get(starts.partition_point(|&start| start < span.address));
            if first.is_none_or(|&start| start >= span.end()) && name != ".tbss" {
                let fallback = Some(self.graph.rest_of(&name, None));
                self.graph
                    .node(span.address..span.end(), Ownership::Shared { fallback });
            }
        }
    }
}

fn is_function(kind: SymbolKind) -> bool {
    matches!(kind, SymbolKind::Function | SymbolKind::Ifunc)
}
