//! Makes the address map of a link.

use rustc_hash::FxHashMap;
use sotrim_cfg::{DescentId, FunctionId, Id, IdVec, LabelKind, Name, Origin, Role};
use sotrim_emit::Span;

use super::{
    AddressMap, Attribution, MapCallee, MapFrame, MapFunction, MapIndex, MapRange, RangeKind,
};
use crate::placed::PlacedOpaque;
use crate::source::SourceIndex;
use crate::tail_calls::{self, TailCalls};
use crate::values::DebugContext;

pub fn build(
    setting: &DebugContext<'_>,
    tail_calls: &IdVec<FunctionId, TailCalls>,
    soname: Option<&Name>,
) -> AddressMap {
    let function = |calls: &TailCalls| MapFunction {
        tail_calls: calls
            .functions
            .iter()
            .map(|callee| callee.index() as MapIndex)
            .collect(),
        jumps_anywhere: calls.unknown,
        jumps_out: calls.imports,
    };
    let map = AddressMap {
        address_tag: setting.program.arch.inst_set().address_tag(),
        soname: soname.map(Name::to_string),
        functions: tail_calls.values().iter().map(function).collect(),
        ..AddressMap::default()
    };
    let mut builder = MapBuilder {
        setting,
        map,
        strings: FxHashMap::default(),
        frames: FxHashMap::default(),
        works: FxHashMap::default(),
    };
    for inst in &setting.code.insts {
        let mut meanings = Vec::new();
        for role in &inst.roles {
            meanings.extend(builder.meaning(role));
        }
        builder.add(
            inst.span,
            if inst.op.flow.is_call() {
                RangeKind::Call
            } else {
                RangeKind::Plain
            },
            meanings,
        );
    }
    for opaque in &setting.code.opaque {
        builder.add_opaque(opaque);
    }
    builder.map.ranges.sort_by_key(|range| range.address);
    builder.map
}

struct MapBuilder<'s, 'a> {
    setting: &'s DebugContext<'a>,
    map: AddressMap,
    strings: FxHashMap<&'a [u8], MapIndex>,
    frames: FxHashMap<MapFrame, MapIndex>,
    works: FxHashMap<DescentId, MapIndex>,
}

impl<'a> MapBuilder<'_, 'a> {
    fn add(&mut self, span: Span, kind: RangeKind, meanings: Vec<Attribution>) {
        let size = span.size as u32;
        let goes_on = |last: &&mut MapRange| {
            last.address + u64::from(last.size) == span.address && kind != RangeKind::Call
        };
        match self.map.ranges.last_mut().filter(goes_on) {
            Some(last) if last.kind == kind && last.meanings == meanings => last.size += size,
            _ => self.map.ranges.push(MapRange {
                address: span.address,
                size,
                kind,
                meanings,
            }),
        }
    }

    fn add_opaque(&mut self, opaque: &PlacedOpaque) {
        let DebugContext {
            program, source, ..
        } = *self.setting;
        let data = &program.data[opaque.data];
        let labels = data.opaque.iter().flat_map(|code| &code.labels);
        let functions: Vec<_> = labels
            .filter(|label| matches!(label.kind, LabelKind::Function(_)))
            .collect();
        let mut cuts: Vec<_> = source
            .rows_from(opaque.origins.clone())
            .iter()
            .map(|row| row.start)
            .collect();
        cuts.extend(
            functions
                .iter()
                .map(|label| opaque.origins.start + label.offset),
        );
        cuts.extend([opaque.origins.start, opaque.origins.end]);
        cuts.sort_unstable();
        cuts.dedup();
        for &[start, end] in cuts.array_windows() {
            let before =
                functions.partition_point(|label| opaque.origins.start + label.offset <= start);
            let name = functions[..before]
                .last()
                .map_or(&data.name, |label| &label.name);
            let frame = self.frames_at(Origin(start), name, None);
            let meaning = Attribution {
                frame,
                function: None,
                work: None,
                asks_for: Vec::new(),
                callee: MapCallee::Unknown,
            };
            self.add(opaque.clip(&(start..end)), RangeKind::Opaque, vec![meaning]);
        }
    }

    fn meaning(&mut self, role: &Role) -> Option<Attribution> {
        let original = self.setting.original;
        let mut frame = None;
        for origin in SourceIndex::nesting(role).rev() {
            let name = &original.program.functions[original.function(original.site(origin)?)].name;
            frame = Some(self.frames_at(origin, name, frame));
        }
        let call = original
            .inst(original.site(role.origin)?)
            .filter(|inst| inst.op.flow.is_call());
        let callee = call.map_or(MapCallee::Nothing, |call| {
            match tail_calls::destination(&original.program, call) {
                Some(function) => MapCallee::Function(function.index() as MapIndex),
                None => MapCallee::Unknown,
            }
        });
        Some(Attribution {
            frame: frame?,
            function: Some(original.function(original.site(role.host())?).index() as MapIndex),
            work: role.in_routine.then_some(role.origin.0),
            asks_for: role.enters.iter().map(|&id| self.work(id)).collect(),
            callee,
        })
    }

    fn work(&mut self, id: DescentId) -> MapIndex {
        *self.works.entry(id).or_insert_with(|| {
            self.map.works.push(
                self.setting.code.works[&id]
                    .origins
                    .iter()
                    .map(|origin| origin.0)
                    .collect(),
            );
            self.map.works.len() as MapIndex - 1
        })
    }

    /// The innermost frame at an origin. `symbol` names its function if the DWARF does not.
    fn frames_at(
        &mut self,
        origin: Origin,
        symbol: &'a [u8],
        mut inlined_in: Option<MapIndex>,
    ) -> MapIndex {
        let source = self.setting.source;
        for frame in source.frames(origin).into_iter().rev() {
            let function = self.string(
                frame
                    .names
                    .linkage_name
                    .or(frame.names.name)
                    .unwrap_or(symbol),
            );
            let file = frame
                .position
                .map(|position| self.string(source.path(position)));
            let (line, column) = frame
                .position
                .map_or((0, 0), |position| (position.line, position.column));
            let frame = MapFrame {
                function,
                file,
                line,
                column,
                inlined_in,
            };
            inlined_in = Some(*self.frames.entry(frame).or_insert_with(|| {
                self.map.frames.push(frame);
                self.map.frames.len() as MapIndex - 1
            }));
        }
        inlined_in.expect("each origin has a frame")
    }

    fn string(&mut self, text: &'a [u8]) -> MapIndex {
        *self.strings.entry(text).or_insert_with(|| {
            self.map
                .strings
                .push(String::from_utf8_lossy(text).into_owned());
            self.map.strings.len() as MapIndex - 1
        })
    }
}
