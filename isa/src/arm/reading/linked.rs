//! Reads a function that has no relocations, for the ones that it would have had.

use rustc_hash::FxHashMap;

use super::super::effects::general;
use super::super::insn::{Access, Body};
use super::anchors::distance_register;
use super::graph::Predecessors;
use super::{Arm, Disposition, Field, FunctionReader, PlacedInsn};
use crate::linked::{CodeRef, Ending, RefKind, Scan};
use crate::mixed::FunctionBytes;
use crate::{Base, Fixup, InstSet, RegSet};

pub(in crate::arm) struct LinkedFunction {
    /// Without `starts` and `mapping`.
    pub scan: Scan,
    /// The literals that no instruction adds to the PC.
    pub numbers: Vec<u32>,
    pub has_frame: bool,
}

/// `None` if an instruction adds something to the PC that cannot be traced to a constant.
pub(in crate::arm) fn read_linked(
    bytes: &[u8],
    address: u64,
    mapping: &[(u64, Option<InstSet>)],
) -> Option<LinkedFunction> {
    let mapping_symbols: Vec<_> = mapping
        .iter()
        .map(|&(at, set)| ((at - address) as u32, set))
        .collect();
    let source = FunctionBytes {
        section: bytes,
        phase: (address % 4) as u32,
        bytes: 0..bytes.len() as u32,
        mapping_symbols: &mapping_symbols,
        relocations: &[],
    };
    let mut reader = FunctionReader::new(&source);
    reader.decode().ok()?;
    let mut graph = Predecessors::new(&reader);
    reader.find_tables(&mut graph).ok()?;

    let mut distances: FxHashMap<u64, CodeRef> = FxHashMap::default();
    for anchor in 0..reader.nodes.len() {
        for found in reader.distances(&graph, anchor, address)? {
            // One constant cannot serve two anchors.
            if distances
                .insert(found.field, found)
                .is_some_and(|known| known.to != found.to)
            {
                return None;
            }
        }
    }
    let literal = |node: &PlacedInsn| {
        let (Field::Load, place) = node.names()? else {
            return None;
        };
        reader
            .word(place)
            .filter(|_| !distances.contains_key(&address.wrapping_add_signed(place)))
    };
    let numbers = reader.nodes.iter().filter_map(literal).collect();
    let mut scan = Scan {
        refs: distances.into_values().collect(),
        ..Scan::default()
    };
    for node in &reader.nodes {
        scan.refs.extend(reader.transfer(node, address));
        if node.is_call() {
            scan.calls.push(address + u64::from(node.at));
        }
    }
    let last = reader.nodes.iter().rfind(|node| !reader.is_padding(node));
    let ends_with_data = mapping.last().is_some_and(|(_, set)| set.is_none());
    scan.ending = match last {
        Some(last) if ends_with_data || !last.runs_on() => Ending::Closed,
        Some(last) if last.is_call() && last.insn.condition == crate::nzcv::ALWAYS => Ending::Call,
        _ => Ending::FallsThrough,
    };
    let has_frame = reader
        .nodes
        .iter()
        .any(|node| matches!(node.insn.body, Body::Multiple(it) if !it.load && it.is_stack()));
    // A compiled function that touches its caller's registers saves them first.
    let saved = RegSet::range(general(4), general(11));
    let is_straight = reader
        .nodes
        .iter()
        .filter(|node| !node.runs_on() || node.is_jump())
        .count()
        == 1;
    let touches_saved = reader
        .nodes
        .iter()
        .any(|node| node.insn.body.effects().touched().intersects(saved));
    scan.is_outlined = is_straight
        && !has_frame
        && touches_saved
        && scan.ending == Ending::Closed
        && !ends_with_data;
    Some(LinkedFunction {
        scan,
        numbers,
        has_frame,
    })
}

impl PlacedInsn {
    fn is_jump(&self) -> bool {
        matches!(self.insn.body, Body::Jump(_) | Body::IfZero { .. })
    }
}

impl FunctionReader<'_> {
    fn word(&self, offset: i64) -> Option<u32> {
        let bytes = self.source.section.get(usize::try_from(offset).ok()?..)?;
        Some(u32::from_le_bytes(*bytes.first_chunk()?))
    }

    /// A call, or a jump that leaves the function.
    fn transfer(&self, node: &PlacedInsn, address: u64) -> Option<CodeRef> {
        let (Field::Branch, place) = node.names()? else {
            return None;
        };
        let (kind, field) = match (node.is_call(), node.end - node.at) {
            (true, _) => (RefKind::Call, Field::LongBranch(node.arm)),
            _ if (0..self.source.bytes.end.into()).contains(&place) => return None,
            (false, 4) => (RefKind::Jump, Field::LongBranch(node.arm)),
            (false, _) => (RefKind::ShortJump, Field::ShortBranch),
        };
        let changes = matches!(node.insn.body, Body::Call { exchange: true, .. });
        let to =
            address.wrapping_add_signed(place) | u64::from((node.arm == Arm::Thumb) != changes);
        Some(CodeRef {
            field: address + u64::from(node.at),
            to,
            kind,
            fixup: field.fixup(),
            bias: 0,
        })
    }

    /// The fields that hold what an instruction adds to the PC. Most instructions have none.
    fn distances(&self, graph: &Predecessors, anchor: usize, address: u64) -> Option<Vec<CodeRef>> {
        let node = &self.nodes[anchor];
        let is_table = matches!(node.insn.body, Body::Table { .. } | Body::TableAt { .. });
        if is_table && node.arm == Arm::Thumb && node.disposition == Disposition::Keep {
            return None;
        }
        let Some(reg) = distance_register(&node.insn.body) else {
            return Some(Vec::new());
        };
        let kind = if matches!(node.insn.body, Body::Access(_)) {
            RefKind::Access
        } else {
            RefKind::Address
        };
        let reference = |offset: i64, field: crate::Field, distance: u32| CodeRef {
            field: address.wrapping_add_signed(offset),
            to: (address.wrapping_add_signed(node.pc()) as u32)
                .wrapping_add(distance)
                .into(),
            kind,
            fixup: Fixup {
                field,
                base: Base::Place,
            },
            bias: (offset - node.pc()) as i32,
        };
        let mut refs = Vec::new();
        for source in graph.origins(&self.nodes, anchor, reg)?.sources {
            let setter = &self.nodes[source];
            match (setter.insn.body, setter.names()) {
                (Body::Access(Access { size: 4, .. }), Some((Field::Load, place))) => {
                    refs.push(reference(place, crate::Field::Word(4), self.word(place)?));
                }
                (Body::Top { rd, value }, _) => {
                    let low = &self.nodes[graph.only_source(&self.nodes, source, rd)?];
                    let Body::Alu(alu) = low.insn.body else {
                        return None;
                    };
                    let distance = alu.constant().filter(|_| self.is_movw(low))? | value << 16;
                    for (half, field) in
                        [(low, Field::Low(low.arm)), (setter, Field::High(low.arm))]
                    {
                        refs.push(reference(
                            half.at.into(),
                            crate::Field::Arm(field),
                            distance,
                        ));
                    }
                }
                _ => return None,
            }
        }
        let first = refs.first()?.to;
        refs.iter().all(|found| found.to == first).then_some(refs)
    }

    fn is_movw(&self, node: &PlacedInsn) -> bool {
        self.word(node.at.into())
            .is_some_and(|word| match node.arm {
                Arm::Thumb => word & 0xfbf0 == 0xf240,
                Arm::A32 => word & 0x0ff0_0000 == 0x0300_0000,
            })
    }
}
