//! Writes each kind of DWARF table, and reads it back with gimli.

use std::convert::Infallible;

use fastrand::Rng;
use gimli::{
    AttributeValue, BaseAddresses, CfaRule, DebugFrame, Dwarf, EndianSlice, LittleEndian, Register,
    RegisterRule, UnwindContext, UnwindSection, constants as dw,
};
use sotrim_cfg::{Cfa, Row, Rule};
use sotrim_emit::Span;
use sotrim_isa::{Arch, DwarfReg};

use super::buffer::{self, Buffer, DieOffset, DwarfSection, Hole, SectionParts};
use super::frames;
use super::line_program::FileTable;
use super::lines::LineSpan;
use super::writer::{DieAttributes, DieWriter};
use crate::input::{DwarfBytes, DwarfFault};
use crate::source::{LineRow, LineTable, Position, SourceFile, SourceIndex};

/// Each DWARF version that is written, with each size of an address.
const FORMATS: [(u16, u8); 4] = [(4, 4), (4, 8), (5, 4), (5, 8)];

fn load<'a>(sections: &'a [(&str, Vec<u8>)]) -> Dwarf<DwarfBytes<'a>> {
    let Ok(dwarf) = Dwarf::load(|id| {
        let bytes = sections
            .iter()
            .find(|(name, _)| *name == id.name())
            .map_or(&[][..], |(_, bytes)| bytes);
        Ok::<_, Infallible>(EndianSlice::new(bytes, LittleEndian))
    });
    dwarf
}

/// In order of address. Some are neighbours, and some are far apart.
fn random_spans(random: &mut Rng, count: usize) -> Vec<Span> {
    let (mut spans, mut address) = (Vec::new(), 0x1000);
    for _ in 0..count {
        address += [0, 0, 0, 4, 70_000][random.usize(..5)];
        let size = [1, 4, 17, 63, 64, 300][random.usize(..6)];
        spans.push(Span { address, size });
        address += size;
    }
    spans
}

fn line_table(version: u16, names: &[&'static str]) -> LineTable<'static> {
    let file = |name: &&'static str| SourceFile {
        name: name.as_bytes(),
        directory: 0,
        path: name.as_bytes().to_vec(),
    };
    LineTable {
        input: 0,
        offset: 0,
        version,
        directories: vec![b"/src"],
        files: names.iter().map(file).collect(),
    }
}

#[test]
fn a_line_table_gives_each_span_its_row_also_from_the_file_of_another_unit() {
    for (seed, (version, word)) in (0..40).zip(FORMATS.into_iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let mut source = SourceIndex::default();
        source.tables = vec![
            line_table(version, &["a.c", "a.c", "a.h"]),
            line_table(version, &["b.c", "b.c", "a.h"]),
        ];
        let mut spans = Vec::new();
        for span in random_spans(&mut random, 30) {
            let line = if random.bool() {
                random.u32(1..20)
            } else {
                random.u32(1..100_000)
            };
            let row = LineRow {
                start: 0,
                end: 0,
                position: Position {
                    table: random.usize(..2),
                    file: random.u32(1..3),
                    line,
                    column: random.u32(..200),
                },
                discriminator: random.u32(..2) * 300,
                is_statement: random.bool(),
                ends_prologue: random.bool(),
                starts_epilogue: random.bool(),
            };
            spans.push(LineSpan {
                span,
                rows: vec![row],
            });
        }
        let mut part = SectionParts::default();
        FileTable::new(&source, 0).write_table(&mut part[DwarfSection::Lines], &spans, word);
        part.settle().unwrap();
        let sections = buffer::link(vec![part]);

        let dwarf = load(&sections);
        let mut rows = dwarf
            .debug_line
            .program(gimli::DebugLineOffset(0), word, None, None)
            .unwrap()
            .rows();
        for (
            index,
            LineSpan {
                span,
                rows: expected,
            },
        ) in spans.iter().enumerate()
        {
            let (header, row) = rows.next_row().unwrap().unwrap();
            let LineRow {
                position,
                discriminator,
                is_statement,
                ends_prologue,
                starts_epilogue,
                ..
            } = expected[0];
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get(),
            };
            let name = dwarf
                .attr_line_string(row.file(header).unwrap().path_name())
                .unwrap();
            assert_eq!(
                (row.address(), name.slice()),
                (span.address, source.path(position)),
                "{seed}"
            );
            let numbers = [position.line, position.column, discriminator].map(u64::from);
            assert_eq!(
                [row.line().unwrap().get(), column, row.discriminator()],
                numbers,
                "{seed}"
            );
            let flags = [is_statement, ends_prologue, starts_epilogue];
            assert_eq!(
                [row.is_stmt(), row.prologue_end(), row.epilogue_begin()],
                flags,
                "{seed}"
            );
            if spans
                .get(index + 1)
                .is_none_or(|next| next.span.address != span.end())
            {
                let (_, end) = rows.next_row().unwrap().unwrap();
                assert_eq!(
                    (end.end_sequence(), end.address()),
                    (true, span.end()),
                    "{seed}"
                );
            }
        }
        assert!(rows.next_row().unwrap().is_none(), "{seed}");
    }
}

const TYPE: DieOffset = DieOffset {
    is_in_types: false,
    offset: 99,
};

/// A unit over `spans`, with a variable that is in register N in the Nth of them. The variable
/// refers forward to its type, which is written only if `has_type`.
fn unit_with_variable<'a>(
    (version, word): (u16, u8),
    spans: &[Span],
    has_type: bool,
) -> SectionParts<'a> {
    let mut writer = DieWriter::new(word);
    let start = writer.start_unit(DwarfSection::Info, version, dw::DW_UT_compile);
    let mut unit = DieAttributes::default();
    writer.code(&mut unit, spans);
    writer.index(start, spans);
    writer.entry(dw::DW_TAG_compile_unit, true, &unit);

    let mut variable = DieAttributes::default();
    variable.text(dw::DW_AT_name, b"count");
    variable
        .add(dw::DW_AT_type, dw::DW_FORM_ref4)
        .hole(Hole::EntryInUnit(TYPE));
    variable
        .add(dw::DW_AT_specification, dw::DW_FORM_ref_addr)
        .hole(Hole::Entry(TYPE));
    let in_register = |(&span, number): (&Span, u8)| {
        let mut expression = Buffer::default();
        expression.byte(dw::DW_OP_reg0.0 + number);
        (span, expression)
    };
    writer.locations(
        &mut variable,
        dw::DW_AT_location,
        &Vec::from_iter(spans.iter().zip(0..).map(in_register)),
    );
    writer.entry(dw::DW_TAG_variable, false, &variable);
    if has_type {
        let offset = writer.out().len();
        writer
            .part
            .entries
            .insert(TYPE, (offset as u32, start as u32));
        writer.entry(dw::DW_TAG_base_type, false, &DieAttributes::default());
    }
    writer.out().byte(0);
    writer.out().close(start);
    writer.finish()
}

#[test]
fn the_units_of_several_objects_keep_their_own_ranges_locations_and_references() {
    let as_span = |range: gimli::Range| Span {
        address: range.begin,
        size: range.end - range.begin,
    };
    for format in FORMATS {
        let mut random = Rng::with_seed(1);
        let objects = [2, 5, 3].map(|count| random_spans(&mut random, count));
        let mut parts = Vec::new();
        for spans in &objects {
            let mut part = unit_with_variable(format, spans, true);
            part.settle().unwrap();
            parts.push(part);
        }
        let sections = buffer::link(parts);
        assert!(
            sections.contains(&(".debug_str", b"count\0".to_vec())),
            "a string is stored once"
        );

        let dwarf = load(&sections);
        let (mut headers, mut indices) = (dwarf.units(), dwarf.debug_aranges.headers());
        for spans in &objects {
            let unit = dwarf.unit(headers.next().unwrap().unwrap()).unwrap();
            let unit = unit.unit_ref(&dwarf);
            let index = indices.next().unwrap().unwrap();
            assert_eq!(
                Some(index.debug_info_offset()),
                unit.header.debug_info_offset()
            );
            let mut entries = unit.entries();
            entries.next_dfs().unwrap();
            let variable = entries.next_dfs().unwrap().unwrap().clone();
            let value = |name| variable.attr_value(name).unwrap();
            assert_eq!(
                unit.attr_string(value(dw::DW_AT_name)).unwrap().slice(),
                b"count"
            );
            let type_offset = entries.next_dfs().unwrap().unwrap().offset;
            assert_eq!(value(dw::DW_AT_type), AttributeValue::UnitRef(type_offset));
            let global_offset = type_offset.to_debug_info_offset(&unit.header).unwrap();
            assert_eq!(
                value(dw::DW_AT_specification),
                AttributeValue::DebugInfoRef(global_offset)
            );

            let (mut ranges, mut indexed) = (unit.unit_ranges().unwrap(), index.entries());
            let mut locations = unit
                .attr_locations(value(dw::DW_AT_location))
                .unwrap()
                .unwrap();
            for (&span, number) in spans.iter().zip(0..) {
                assert_eq!(as_span(ranges.next().unwrap().unwrap()), span, "{format:?}");
                assert_eq!(
                    as_span(indexed.next().unwrap().unwrap().range()),
                    span,
                    "{format:?}"
                );
                let location = locations.next().unwrap().unwrap();
                assert_eq!(
                    (as_span(location.range), location.data.0.slice()),
                    (span, &[dw::DW_OP_reg0.0 + number][..])
                );
            }
            assert!(ranges.next().unwrap().is_none() && locations.next().unwrap().is_none());
        }
    }
}

#[test]
fn a_reference_to_an_entry_that_was_not_written_is_a_fault() {
    let mut part = unit_with_variable(
        (5, 8),
        &[Span {
            address: 0x1000,
            size: 4,
        }],
        false,
    );
    assert!(matches!(part.settle(), Err(DwarfFault::Dangling)));
}

#[test]
fn debug_frame_gives_each_span_its_row_and_stops_where_there_is_none() {
    const SAVED: [u16; 3] = [3, 6, 70];
    for (seed, arch) in (0..40).zip(Arch::ALL.into_iter().cycle()) {
        let (mut random, convention) = (Rng::with_seed(seed), arch.convention());
        let mut run = Vec::new();
        for span in random_spans(&mut random, 20) {
            let cfa = Cfa::Offset {
                base: DwarfReg(random.u16(4..6)),
                offset: random.i64(-1..3) * 100,
            };
            let mut row = Row {
                cfa,
                rules: Vec::new(),
                return_address_signed: false,
            };
            for register in SAVED {
                let rules = [
                    None,
                    Some(Rule::At(-8)),
                    Some(Rule::At(200)),
                    Some(Rule::In(DwarfReg(1))),
                ];
                row.set_rule(DwarfReg(register), random.choice(rules).unwrap());
            }
            run.push((span, (random.u8(..8) > 0).then_some(row)));
        }
        let mut out = Buffer::default();
        frames::common_entry(&mut out, convention);
        frames::entry(&mut out, convention, &run);

        let mut section = DebugFrame::new(&out.bytes, LittleEndian);
        section.set_address_size(convention.pointer_size);
        let (bases, mut context) = (BaseAddresses::default(), UnwindContext::new());
        for (span, row) in &run {
            for address in [span.address, span.end() - 1] {
                let read = section.unwind_info_for_address(
                    &bases,
                    &mut context,
                    address,
                    DebugFrame::cie_from_offset,
                );
                let read = read.unwrap();
                let rule = |register| {
                    read.register(Register(register))
                        .unwrap_or(RegisterRule::SameValue)
                };
                assert_eq!(
                    rule(convention.return_column.0) == RegisterRule::Undefined,
                    row.is_none(),
                    "{seed}"
                );
                let Some(
                    row @ Row {
                        cfa: Cfa::Offset { base, offset },
                        ..
                    },
                ) = row
                else {
                    continue;
                };
                assert_eq!(
                    *read.cfa(),
                    CfaRule::RegisterAndOffset {
                        register: Register(base.0),
                        offset: *offset
                    }
                );
                for register in SAVED {
                    let expected = match row.rule(DwarfReg(register)) {
                        Some(Rule::At(offset)) => RegisterRule::Offset(*offset),
                        Some(Rule::In(other)) => RegisterRule::Register(Register(other.0)),
                        _ => RegisterRule::SameValue,
                    };
                    assert_eq!(rule(register), expected, "{seed}");
                }
            }
        }
    }
}
