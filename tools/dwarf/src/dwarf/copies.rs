//! Entries for the functions that a pass inlined. They have names and lines, but no variables.

use std::ops::Range;

use gimli::constants as dw;
use sotrim_emit::Span;

use super::line_program::FileTable;
use super::writer::{DieAttributes, DieWriter};
use crate::placed::{PlacedCode, joined};
use crate::source::{FunctionNames, Position, SourceIndex};

/// One inlined instruction.
pub struct Copied<'a> {
    /// The origin of the call that it replaces.
    call: u32,
    /// Each function that it is in, outermost first, with the place that called that.
    nesting: Vec<(FunctionNames<'a>, Option<Position>)>,
    span: Span,
}

/// Sorted by the call that they replace.
pub struct Copies<'a>(Vec<Copied<'a>>);

impl<'a> Copies<'a> {
    pub fn new(
        code: &PlacedCode,
        source: &SourceIndex<'a>,
        named: impl Fn(u32) -> FunctionNames<'a>,
    ) -> Copies<'a> {
        let mut copies = Vec::new();
        for inst in &code.insts {
            let Some(role) = inst.described().filter(|role| !role.inlined_at.is_empty()) else {
                continue;
            };
            let mut nesting = Vec::new();
            let mut caller = source.frames(role.host())[0].position;
            for origin in SourceIndex::nesting(role).rev().skip(1) {
                for frame in source.frames(origin).into_iter().rev() {
                    let names = if frame.names == FunctionNames::default() {
                        named(origin.0)
                    } else {
                        frame.names
                    };
                    nesting.push((names, caller));
                    caller = frame.position;
                }
            }
            let around = source.frames(role.host()).len();
            nesting.truncate(inst.certainty.depth().saturating_sub(around));
            if nesting.is_empty() {
                continue;
            }
            copies.push(Copied {
                call: role.host().0,
                nesting,
                span: inst.span,
            });
        }
        copies.sort_by(|left, right| (left.call, &left.nesting).cmp(&(right.call, &right.nesting)));
        Copies(copies)
    }

    /// The numbers of those that replace calls in some ranges.
    pub fn within(&self, ranges: &[Range<u32>]) -> Vec<usize> {
        let first = |origin: u32| self.0.partition_point(|copy| copy.call < origin);
        ranges
            .iter()
            .flat_map(|range| first(range.start)..first(range.end))
            .collect()
    }

    pub fn write(
        &self,
        writer: &mut DieWriter<'a>,
        files: Option<&mut FileTable<'_, 'a>>,
        numbers: &[usize],
    ) {
        let copies: Vec<_> = numbers.iter().map(|&number| &self.0[number]).collect();
        let Some(files) = files else { return };
        for copies in copies.chunk_by(|left, right| left.call == right.call) {
            write_level(writer, files, copies, 0);
        }
    }
}

fn write_level<'a>(
    writer: &mut DieWriter<'a>,
    files: &mut FileTable<'_, 'a>,
    copies: &[&Copied<'a>],
    depth: usize,
) {
    for alike in copies.chunk_by(|left, right| left.nesting.get(depth) == right.nesting.get(depth))
    {
        let Some(&(names, call)) = alike[0].nesting.get(depth) else {
            continue;
        };
        let mut attributes = DieAttributes::default();
        for (name, text) in [
            (dw::DW_AT_name, names.name),
            (dw::DW_AT_linkage_name, names.linkage_name),
        ] {
            if let Some(text) = text {
                attributes.text(name, text);
            }
        }
        writer.code(
            &mut attributes,
            &joined(alike.iter().map(|copy| copy.span).collect()),
        );
        if let Some(call) = call {
            attributes
                .add(dw::DW_AT_call_file, dw::DW_FORM_udata)
                .unsigned(files.number(call).into());
            attributes
                .add(dw::DW_AT_call_line, dw::DW_FORM_udata)
                .unsigned(call.line.into());
            attributes
                .add(dw::DW_AT_call_column, dw::DW_FORM_udata)
                .unsigned(call.column.into());
        }
        let has_children = alike.iter().any(|copy| copy.nesting.len() > depth + 1);
        writer.entry(dw::DW_TAG_inlined_subroutine, has_children, &attributes);
        if has_children {
            write_level(writer, files, alike, depth + 1);
            writer.out().byte(0);
        }
    }
}
