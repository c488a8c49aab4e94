//! Writes the DWARF of the output, from that of the inputs.

mod buffer;
mod copies;
mod expression;
pub mod frames;
mod line_program;
mod lines;
mod location;
#[cfg(test)]
mod tests;
mod unit;
mod writer;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{FunctionId, IdVec, Origin, Program};
use sotrim_emit::Layout;

use crate::input::{DwarfFault, InputDwarf, InputUnit, Result};
use crate::original::Original;
use crate::placed::PlacedCode;
use crate::sharing::SharedCode;
use crate::source::{FunctionNames, SourceIndex};
use crate::tail_calls::TailCalls;
use crate::values::{DebugContext, Views};
use buffer::{DieOffset, DwarfSection, SectionParts};
use copies::Copies;
use line_program::FileTable;
use lines::LineSpan;
use writer::DieWriter;

struct DwarfContext<'c, 'a> {
    original: &'c Original,
    program: &'c Program,
    layout: &'c Layout,
    code: &'c PlacedCode,
    source: &'c SourceIndex<'a>,
    views: &'c Views<'c>,
    tail_calls: &'c IdVec<FunctionId, TailCalls>,
    copies: &'c Copies<'a>,
    lines: &'c [Vec<LineSpan>],
    shared: &'c SharedCode<'a>,
}

impl DwarfContext<'_, '_> {
    fn opaque_address(&self, origin: u32) -> Option<u64> {
        let byte = origin..origin + 1;
        Some(self.code.opaque_in(&byte).first()?.clip(&byte).address)
    }
}

fn entry_id(unit: InputUnit<'_, '_>, offset: gimli::UnitOffset) -> DieOffset {
    let header = &unit.dwarf.header;
    DieOffset {
        is_in_types: header.debug_types_offset().is_some(),
        offset: (unit.base + header.offset().0).saturating_add(offset.0),
    }
}

/// An input that turns out to be damaged is left out, and `refuse` is told.
pub fn write<'a>(
    setting: &DebugContext<'a>,
    layout: &Layout,
    inputs: &'a [InputDwarf<'a>],
    tail_calls: &IdVec<FunctionId, TailCalls>,
    shared: &SharedCode<'a>,
    mut refuse: impl FnMut(&InputDwarf<'a>, DwarfFault),
) -> Vec<(&'static str, Vec<u8>)> {
    let DebugContext {
        original,
        program,
        code,
        source,
        ..
    } = *setting;
    let named = |origin| {
        let function = original
            .site(Origin(origin))
            .map(|site| original.function(site));
        FunctionNames {
            name: function.map(|function| &**original.name(function)),
            linkage_name: None,
        }
    };
    let (views, lines) = rayon::join(
        || Views::new(setting),
        || lines::find(original, code, source),
    );
    let copies = &Copies::new(code, source, named);
    let context = DwarfContext {
        original,
        program,
        layout,
        code,
        source,
        views: &views,
        tail_calls,
        copies,
        lines: &lines,
        shared,
    };
    let parts: Vec<_> = inputs
        .par_iter()
        .enumerate()
        .map(|(number, input)| part(&context, input, number))
        .collect();
    let mut sound = Vec::with_capacity(parts.len());
    for (part, input) in parts.into_iter().zip(inputs) {
        match part {
            Ok(part) => sound.push(part),
            Err(fault) => refuse(input, fault),
        }
    }
    buffer::link(sound)
}

fn part<'c, 'a>(
    context: &'c DwarfContext<'c, 'a>,
    input: &'c InputDwarf<'a>,
    number: usize,
) -> Result<SectionParts<'c>> {
    let (source, word) = (context.source, context.program.convention().pointer_size);
    let first = |input: usize| source.tables.partition_point(|table| table.input < input);
    let tables = first(number)..first(number + 1);
    let by_offset: FxHashMap<_, _> = tables
        .clone()
        .map(|table| (source.tables[table].offset, table))
        .collect();
    let mut files: Vec<_> = tables
        .clone()
        .map(|table| FileTable::new(source, table))
        .collect();
    let mut writer = DieWriter::new(word);
    for unit in input.units() {
        let table = unit
            .dwarf
            .line_program
            .as_ref()
            .map(|program| by_offset[&(unit.base + program.header().offset().0)]);
        let table = table.map(|table| (table, &mut files[table - tables.start]));
        unit::Copier {
            context,
            input,
            unit,
            writer: &mut writer,
            table,
        }
        .copy()?;
    }
    let mut part: SectionParts<'c> = writer.finish();
    for (table, files) in tables.zip(files) {
        part.tables.insert(table, part[DwarfSection::Lines].len());
        files.write_table(&mut part[DwarfSection::Lines], &context.lines[table], word);
    }
    part.settle().map(|()| part)
}
