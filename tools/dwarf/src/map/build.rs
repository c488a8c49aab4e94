//! Makes the address map of a link.

use rustc_hash::FxHashMap;
use sotrim_cfg::{
    DataId, DescentId, FunctionId, Id, IdVec, LabelKind, Name, Origin, Ref, Role, SymbolKind,
    Target,
};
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
    original_build_id: Option<Vec<u8>>,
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
        original_build_id,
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
    let mut symbols: FxHashMap<DataId, Vec<(u32, &Name)>> = FxHashMap::default();
    for symbol in setting.program.symbols.values() {
        if let (
            Some(Ref {
                target: Target::Data(data),
                offset,
                ..
            }),
            SymbolKind::Function,
        ) = (symbol.definition, symbol.kind)
        {
            let offset = offset as u32 & !u32::from(builder.map.address_tag);
            symbols
                .entry(data)
                .or_default()
                .push((offset, &symbol.name));
        }
    }
    // Frames that are numbered in the order of the code compress best.
    let mut opaque: Vec<&PlacedOpaque> = setting.code.opaque.iter().collect();
    opaque.sort_by_key(|it| it.address);
    let mut opaque = opaque.into_iter().peekable();
    for inst in &setting.code.insts {
        while let Some(opaque) = opaque.next_if(|it| it.address < inst.span.address) {
            builder.add_opaque(opaque, symbols.remove(&opaque.data).unwrap_or_default());
        }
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
    for opaque in opaque {
        builder.add_opaque(opaque, symbols.remove(&opaque.data).unwrap_or_default());
    }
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

    /// `symbols` are those of the functions in it, each with its offset.
    fn add_opaque(&mut self, opaque: &PlacedOpaque, symbols: Vec<(u32, &'a Name)>) {
        let DebugContext {
            program, source, ..
        } = *self.setting;
        let data = &program.data[opaque.data];
        let labels = data.opaque.iter().flat_map(|code| &code.labels);
        let labels = labels.filter(|label| matches!(label.kind, LabelKind::Function(_)));
        let mut functions: Vec<_> = labels
            .map(|label| (label.offset, &label.name))
            .chain(symbols)
            .collect();
        functions.retain(|&(offset, _)| u64::from(offset) < data.contents.size());
        functions.sort_by_key(|&(offset, _)| offset);
        let mut cuts: Vec<_> = source
            .rows_from(opaque.origins.clone())
            .iter()
            .map(|row| row.start)
            .collect();
        cuts.extend(
            functions
                .iter()
                .map(|(offset, _)| opaque.origins.start + offset),
        );
        cuts.extend([opaque.origins.start, opaque.origins.end]);
        cuts.sort_unstable();
        cuts.dedup();
        for &[start, end] in cuts.array_windows() {
            let before =
                functions.partition_point(|(offset, _)| opaque.origins.start + offset <= start);
            let name = functions[..before]
                .last()
                .map_or(&data.name, |&(_, name)| name);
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
            let name = original.name(original.function(original.site(origin)?));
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
        let (source, is_linked) = (self.setting.source, self.setting.program.rigid.is_some());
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
                original: (is_linked && file.is_none()).then_some(origin.0),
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
