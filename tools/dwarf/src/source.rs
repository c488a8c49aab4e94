//! What the inputs' DWARF says about each byte of their code: its line, and the functions that it
//! is in.

use std::ops::Range;

use gimli::{AttributeValue, constants as dw};
use rustc_hash::FxHashMap;
use sotrim_cfg::{Origin, Role};

use crate::input::{Die, InputDwarf, InputUnit, Result};

/// An index into [`SourceIndex::tables`].
pub type LineTableId = usize;

/// The header of a line table.
pub struct LineTable<'a> {
    pub input: usize,
    pub offset: usize,
    pub version: u16,
    pub directories: Vec<&'a [u8]>,
    /// By their numbers. Before DWARF 5 the first is not in the table.
    pub files: Vec<SourceFile<'a>>,
}

#[derive(Clone, Default)]
pub struct SourceFile<'a> {
    pub name: &'a [u8],
    pub directory: u64,
    pub path: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Position {
    pub table: LineTableId,
    pub file: u32,
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub fn line(self) -> Position {
        Position { column: 0, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LineRow {
    pub start: u32,
    pub end: u32,
    pub position: Position,
    pub discriminator: u32,
    pub is_statement: bool,
    pub ends_prologue: bool,
    pub starts_epilogue: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionNames<'a> {
    pub name: Option<&'a [u8]>,
    pub linkage_name: Option<&'a [u8]>,
}

/// A function, or a copy that the compiler inlined.
struct FunctionScope<'a> {
    names: FunctionNames<'a>,
    inlined_in: Option<(usize, Option<Position>)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct InlineFrame<'a> {
    pub names: FunctionNames<'a>,
    pub position: Option<Position>,
}

#[derive(Default)]
pub struct SourceIndex<'a> {
    pub tables: Vec<LineTable<'a>>,
    /// Sorted. All but the last row at an origin are empty.
    rows: Vec<LineRow>,
    scopes: Vec<FunctionScope<'a>>,
    /// The innermost scope of each range. Sorted and apart, once all inputs are in.
    ranges: Vec<(Range<u32>, usize)>,
}

impl<'a> SourceIndex<'a> {
    pub fn read(input: &InputDwarf<'a>) -> Result<SourceIndex<'a>> {
        let mut source = SourceIndex::default();
        for unit in input.units() {
            let table = source.read_table(unit)?;
            source.read_scopes(input, unit, table)?;
        }
        Ok(source)
    }

    pub fn join(parts: impl IntoIterator<Item = SourceIndex<'a>>) -> SourceIndex<'a> {
        let mut all = SourceIndex::default();
        for (input, part) in parts.into_iter().enumerate() {
            let (tables, scopes) = (all.tables.len(), all.scopes.len());
            let moved = |position: Position| Position {
                table: position.table + tables,
                ..position
            };
            all.tables.extend(
                part.tables
                    .into_iter()
                    .map(|table| LineTable { input, ..table }),
            );
            all.rows.extend(part.rows.iter().map(|row| LineRow {
                position: moved(row.position),
                ..*row
            }));
            all.scopes.extend(
                part.scopes
                    .iter()
                    .map(|&FunctionScope { names, inlined_in }| FunctionScope {
                        names,
                        inlined_in: inlined_in
                            .map(|(outer, call)| (outer + scopes, call.map(moved))),
                    }),
            );
            all.ranges.extend(
                part.ranges
                    .into_iter()
                    .map(|(range, scope)| (range, scope + scopes)),
            );
        }
        all.rows.sort_by_key(|row| row.start);
        all.ranges = innermost(all.ranges);
        all
    }

    pub fn row_at(&self, origin: u32) -> Option<&LineRow> {
        self.rows[..self.rows.partition_point(|row| row.start <= origin)]
            .last()
            .filter(|row| origin < row.end)
    }

    pub fn rows_from(&self, origins: Range<u32>) -> &[LineRow] {
        let rest = &self.rows[self.rows.partition_point(|row| row.start < origins.start)..];
        &rest[..rest.partition_point(|row| row.start < origins.end)]
    }

    pub fn path(&self, position: Position) -> &[u8] {
        &self.tables[position.table].files[position.file as usize].path
    }

    /// Innermost first, and never none.
    pub fn frames(&self, origin: Origin) -> Vec<InlineFrame<'a>> {
        let range = self.ranges[..self
            .ranges
            .partition_point(|(range, _)| range.start <= origin.0)]
            .last();
        let mut scope = range
            .filter(|(range, _)| origin.0 < range.end)
            .map(|&(_, scope)| &self.scopes[scope]);
        let (mut frames, mut position) =
            (Vec::new(), self.row_at(origin.0).map(|row| row.position));
        loop {
            frames.push(InlineFrame {
                names: scope.map(|scope| scope.names).unwrap_or_default(),
                position,
            });
            let Some((outer, call)) = scope.and_then(|scope| scope.inlined_in) else {
                return frames;
            };
            (scope, position) = (Some(&self.scopes[outer]), call);
        }
    }

    /// The origins whose frames make up those of a role.
    pub fn nesting(role: &Role) -> impl DoubleEndedIterator<Item = Origin> {
        [role.origin]
            .into_iter()
            .chain(role.inlined_at.iter().copied())
    }

    fn read_table(&mut self, unit: InputUnit<'_, 'a>) -> Result<Option<LineTableId>> {
        let Some(program) = &unit.dwarf.line_program else {
            return Ok(None);
        };
        let header = program.header();
        let offset = unit.base + header.offset().0;
        if let Some(known) = self.tables.iter().rposition(|table| table.offset == offset) {
            return Ok(Some(known));
        }
        let text = |value| unit.dwarf.attr_string(value).map(|text| text.slice());
        let base = unit.dwarf.comp_dir.map_or(&[][..], |folder| folder.slice());
        let mut files = vec![SourceFile::default(); usize::from(header.version() < 5)];
        for file in header.file_names() {
            let (name, folder) = (
                text(file.path_name())?,
                file.directory(header).map(text).transpose()?,
            );
            let path = match file.directory_index() {
                0 => join(folder.unwrap_or(base), name),
                _ => join(&join(base, folder.unwrap_or_default()), name),
            };
            files.push(SourceFile {
                name,
                directory: file.directory_index(),
                path,
            });
        }
        let directories = header
            .include_directories()
            .iter()
            .map(|&folder| text(folder));
        let directories = directories.collect::<gimli::Result<_>>()?;
        let (table, file_count) = (self.tables.len(), files.len() as u64);
        self.tables.push(LineTable {
            input: 0,
            offset,
            version: header.version(),
            directories,
            files,
        });

        let (mut rows, mut first) = (program.clone().rows(), self.rows.len());
        while let Some((_, row)) = rows.next_row()? {
            let Some(start) = unit.origin(row.address()) else {
                continue;
            };
            if let Some(last) = self.rows[first..].last_mut() {
                last.end = start;
            }
            if row.end_sequence() {
                // Empty rows at the end would be taken for those of the next section.
                while self.rows.len() > first
                    && self.rows.pop_if(|last| last.start == start).is_some()
                {}
                first = self.rows.len();
            } else if row.file_index() < file_count {
                let column = match row.column() {
                    gimli::ColumnType::LeftEdge => 0,
                    gimli::ColumnType::Column(column) => column.get() as u32,
                };
                let line = row.line().map_or(0, |line| line.get() as u32);
                self.rows.push(LineRow {
                    start,
                    end: start,
                    position: Position {
                        table,
                        file: row.file_index() as u32,
                        line,
                        column,
                    },
                    discriminator: row.discriminator() as u32,
                    is_statement: row.is_stmt(),
                    ends_prologue: row.prologue_end(),
                    starts_epilogue: row.epilogue_begin(),
                });
            }
        }
        Ok(Some(table))
    }

    fn read_scopes(
        &mut self,
        input: &InputDwarf<'a>,
        unit: InputUnit<'_, 'a>,
        table: Option<LineTableId>,
    ) -> Result<()> {
        let (mut entries, mut open) = (unit.dwarf.entries(), Vec::<(isize, usize)>::new());
        let mut known = FxHashMap::default();
        while let Some(entry) = entries.next_dfs()? {
            while open.pop_if(|(depth, _)| *depth >= entry.depth).is_some() {}
            if !matches!(
                entry.tag,
                dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine
            ) {
                continue;
            }
            let ranges = unit.ranges(entry)?;
            if ranges.is_empty() {
                continue;
            }
            let number = |name| {
                entry
                    .attr(name)
                    .and_then(|attribute| attribute.udata_value())
            };
            let file = number(dw::DW_AT_call_file).zip(table);
            let call = file
                .filter(|&(file, table)| file < self.tables[table].files.len() as u64)
                .map(|(file, table)| {
                    let [line, column] = [dw::DW_AT_call_line, dw::DW_AT_call_column]
                        .map(|it| number(it).unwrap_or(0) as u32);
                    Position {
                        table,
                        file: file as u32,
                        line,
                        column,
                    }
                });
            let outer = if entry.tag == dw::DW_TAG_inlined_subroutine {
                open.last()
            } else {
                None
            };
            let inlined_in = outer.map(|&(_, outer)| (outer, call));
            let names = match entry.attr_value(dw::DW_AT_abstract_origin) {
                Some(AttributeValue::UnitRef(to)) if inlined_in.is_some() => {
                    *known.entry(to).or_insert_with(|| names(input, unit, entry))
                }
                _ => names(input, unit, entry),
            };
            open.push((entry.depth, self.scopes.len()));
            self.ranges
                .extend(ranges.into_iter().map(|range| (range, self.scopes.len())));
            self.scopes.push(FunctionScope { names, inlined_in });
        }
        Ok(())
    }
}

fn names<'a>(
    input: &InputDwarf<'a>,
    unit: InputUnit<'_, 'a>,
    entry: &Die<'a>,
) -> FunctionNames<'a> {
    let text = |name| {
        let (unit, value) = input.inherited(unit, entry, name)?;
        Some(unit.dwarf.attr_string(value).ok()?.slice())
    };
    let linkage_name = text(dw::DW_AT_linkage_name).or_else(|| text(dw::DW_AT_MIPS_linkage_name));
    FunctionNames {
        name: text(dw::DW_AT_name),
        linkage_name,
    }
}

fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    match (folder, name) {
        ([], _) | (_, [b'/', ..]) => name.to_vec(),
        (_, []) => folder.to_vec(),
        _ => [folder.strip_suffix(b"/").unwrap_or(folder), name].join(&b'/'),
    }
}

/// Cuts nested ranges into pieces that each have the innermost scope. An inner scope has the higher
/// number.
fn innermost(mut ranges: Vec<(Range<u32>, usize)>) -> Vec<(Range<u32>, usize)> {
    ranges.sort_by_key(|(range, scope)| (range.start, *scope));
    let (mut pieces, mut open, mut at) = (Vec::new(), Vec::<(u32, usize)>::new(), 0);
    for (range, scope) in ranges.into_iter().chain([(u32::MAX..u32::MAX, 0)]) {
        while at < range.start
            && let Some(&(end, inner)) = open.last()
        {
            let stop = end.min(range.start);
            if at < stop {
                pieces.push((at..stop, inner));
                at = stop;
            }
            if end <= range.start {
                open.pop();
            }
        }
        at = range.start;
        open.insert(
            open.partition_point(|&(_, outer)| outer <= scope),
            (range.end, scope),
        );
    }
    pieces
}
