//! Writes the DWARF of the output, from that of the inputs.

mod buffer;
mod copies;
mod expression;
pub mod frames;
mod line_program;
mod lines;
mod location;
mod unit;
mod writer;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{FunctionId, IdVec, Origin, Program};
use sotrim_emit::Layout;

use crate::input::{Fault, Input, Result, Unit};
use crate::original::Original;
use crate::placed::Code;
use crate::source::{Names, Source};
use crate::tail_calls::TailCalls;
use crate::values::{Setting, Views};
use buffer::{EntryId, Part, Section};
use copies::Copies;
use line_program::Files;
use lines::Stretch;
use writer::Writer;

struct Context<'c, 'a> {
    original: &'c Original,
    program: &'c Program,
    layout: &'c Layout,
    code: &'c Code,
    source: &'c Source<'a>,
    views: &'c Views<'c>,
    tail_calls: &'c IdVec<FunctionId, TailCalls>,
    copies: &'c Copies<'a>,
    lines: &'c [Vec<Stretch>],
}

impl Context<'_, '_> {
    fn opaque_address(&self, origin: u32) -> Option<u64> {
        let byte = origin..origin + 1;
        Some(self.code.opaque_in(&byte).first()?.clip(&byte).address)
    }
}

fn entry_id(unit: Unit<'_, '_>, offset: gimli::UnitOffset) -> EntryId {
    let header = &unit.dwarf.header;
    EntryId { is_in_types: header.debug_types_offset().is_some(), offset: header.offset().0.saturating_add(offset.0) }
}

/// An input that turns out to be damaged is left out, and `refuse` is told.
pub fn write<'a>(
    setting: &Setting<'a>,
    layout: &Layout,
    inputs: &'a [Input<'a>],
    tail_calls: &IdVec<FunctionId, TailCalls>,
    mut refuse: impl FnMut(&Input<'a>, Fault),
) -> Vec<(&'static str, Vec<u8>)> {
    let Setting { original, program, code, source, .. } = *setting;
    let named = |origin| {
        let function = original.site(Origin(origin)).map(|site| &original.program.functions[original.function(site)]);
        Names { name: function.map(|function| &*function.name), linkage_name: None }
    };
    let (views, lines) = rayon::join(|| Views::new(setting), || lines::find(original, code, source));
    let copies = &Copies::new(code, source, named);
    let context = Context { original, program, layout, code, source, views: &views, tail_calls, copies, lines: &lines };
    let parts: Vec<_> = inputs.par_iter().enumerate().map(|(number, input)| part(&context, input, number)).collect();
    let sound = parts.into_iter().zip(inputs).filter_map(|(part, input)| part.map_err(|it| refuse(input, it)).ok());
    buffer::link(sound.collect())
}

fn part<'c, 'a>(context: &'c Context<'c, 'a>, input: &'c Input<'a>, number: usize) -> Result<Part<'c>> {
    let (source, word) = (context.source, context.program.convention().pointer_size);
    let first = |input: usize| source.tables.partition_point(|table| table.input < input);
    let tables = first(number)..first(number + 1);
    let by_offset: FxHashMap<_, _> = tables.clone().map(|table| (source.tables[table].offset, table)).collect();
    let mut files: Vec<_> = tables.clone().map(|table| Files::new(source, table)).collect();
    let mut writer = Writer::new(word);
    for unit in input.units() {
        let table = unit.dwarf.line_program.as_ref().map(|program| by_offset[&program.header().offset().0]);
        let table = table.map(|table| (table, &mut files[table - tables.start]));
        unit::Copier { context, input, unit, writer: &mut writer, table }.copy()?;
    }
    let mut part: Part<'c> = writer.finish();
    for (table, files) in tables.zip(files) {
        part.tables.insert(table, part[Section::Lines].len());
        files.write_table(&mut part[Section::Lines], &context.lines[table], word);
    }
    part.settle().map(|()| part)
}
