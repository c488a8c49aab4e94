//! Encodes a line table.

use gimli::{DwLns, constants as dw};
use rustc_hash::FxHashMap;

use super::buffer::{Buffer, Hole};
use super::lines::LineSpan;
use crate::source::{LineRow, LineTableId, Position, SourceIndex};

const LINE_BASE: i64 = -5;
const LINE_RANGE: i64 = 14;
/// How many operands each standard opcode has.
const OPERANDS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const OPCODE_BASE: i64 = OPERANDS.len() as i64 + 1;

/// The files of a table keep their numbers, since entries name them. Those of code from other units
/// are added.
pub struct FileTable<'s, 'a> {
    source: &'s SourceIndex<'a>,
    table: LineTableId,
    added: Vec<&'s [u8]>,
    numbers: FxHashMap<&'s [u8], u32>,
}

impl<'s, 'a> FileTable<'s, 'a> {
    pub fn new(source: &'s SourceIndex<'a>, table: LineTableId) -> FileTable<'s, 'a> {
        FileTable {
            source,
            table,
            added: Vec::new(),
            numbers: FxHashMap::default(),
        }
    }

    pub fn number(&mut self, position: Position) -> u32 {
        if position.table == self.table {
            return position.file;
        }
        let (own, path) = (
            &self.source.tables[self.table].files,
            self.source.path(position),
        );
        *self.numbers.entry(path).or_insert_with(|| {
            let number = own
                .iter()
                .rposition(|file| file.path == path)
                .unwrap_or(own.len() + self.added.len());
            if number >= own.len() {
                self.added.push(path);
            }
            number as u32
        })
    }

    pub fn write_table(mut self, out: &mut Buffer<'s>, stretches: &[LineSpan], word: u8) {
        let mut program = LineProgram {
            out: Buffer::default(),
            word,
            address: 0,
            end: None,
            last: None,
        };
        for stretch in stretches {
            program.start(stretch.span.address, stretch.span.end());
            for row in &stretch.rows {
                program.row(
                    stretch.span.address,
                    self.number(row.position),
                    row,
                    stretch.rows.len() == 1,
                );
            }
        }
        program.end_sequence();

        let is_new = self.source.tables[self.table].version >= 5;
        let length = out.open();
        out.number(2, if is_new { 5 } else { 4 });
        if is_new {
            out.bytes.extend([word, 0]);
        }
        let header = out.open();
        out.bytes.extend(
            [
                1,
                1,
                1,
                LINE_BASE as u8,
                LINE_RANGE as u8,
                OPCODE_BASE as u8,
            ]
            .iter()
            .chain(&OPERANDS),
        );
        self.write_names(out, is_new);
        out.close(header);
        out.append(&program.out);
        out.close(length);
    }

    fn write_names(&self, out: &mut Buffer<'s>, is_new: bool) {
        let table = &self.source.tables[self.table];
        let own = table
            .files
            .iter()
            .skip(usize::from(!is_new))
            .map(|file| (file.name, file.directory));
        let files: Vec<_> = own
            .chain(self.added.iter().map(|&path| (path, 0)))
            .collect();
        if !is_new {
            for folder in &table.directories {
                out.text(folder);
            }
            out.byte(0);
            for (name, folder) in files {
                // An empty name would end the list.
                out.text(if name.is_empty() { b"?" } else { name });
                out.unsigned(folder);
                out.bytes.extend([0, 0]);
            }
            return out.byte(0);
        }
        // Paths go in `.debug_line_str`, since debugedit cannot rewrite one that is in the table
        // itself.
        let [path, directory] =
            [dw::DW_LNCT_path, dw::DW_LNCT_directory_index].map(|content| content.0 as u8);
        let [string, number] = [dw::DW_FORM_line_strp, dw::DW_FORM_udata].map(|form| form.0 as u8);
        out.bytes.extend([1, path, string]);
        out.unsigned(table.directories.len() as u64);
        for folder in &table.directories {
            out.hole(Hole::Path(folder));
        }
        out.bytes.extend([2, path, string, directory, number]);
        out.unsigned(files.len() as u64);
        for (name, folder) in files {
            out.hole(Hole::Path(name));
            out.unsigned(folder);
        }
    }
}

/// What a row leaves in the state machine.
#[derive(Clone, Copy, PartialEq, Eq)]
struct LineState {
    file: u32,
    line: u32,
    column: u32,
    is_statement: bool,
    discriminator: u32,
}

struct LineProgram<'a> {
    out: Buffer<'a>,
    word: u8,
    address: u64,
    /// Of the sequence so far.
    end: Option<u64>,
    last: Option<LineState>,
}

impl LineProgram<'_> {
    /// Stretches with a gap between them are in different sequences.
    fn start(&mut self, address: u64, end: u64) {
        if self.end.is_none_or(|end| end < address) {
            self.end_sequence();
            self.out
                .bytes
                .extend([0, 1 + self.word, dw::DW_LNE_set_address.0]);
            self.out.number(self.word, address);
            self.address = address;
        }
        self.end = self.end.max(Some(end));
    }

    fn end_sequence(&mut self) {
        let Some(end) = self.end.take() else { return };
        self.unsigned(dw::DW_LNS_advance_pc, end - self.address);
        self.out.bytes.extend([0, 1, dw::DW_LNE_end_sequence.0]);
        self.last = None;
    }

    fn unsigned(&mut self, opcode: DwLns, operand: u64) {
        self.out.byte(opcode.0);
        self.out.unsigned(operand);
    }

    fn row(&mut self, address: u64, file: u32, row: &LineRow, is_alone: bool) {
        let (
            Position { line, column, .. },
            LineRow {
                is_statement,
                discriminator,
                ..
            },
        ) = (row.position, *row);
        let new = LineState {
            file,
            line,
            column,
            is_statement,
            discriminator,
        };
        let is_plain = is_alone && !(is_statement || row.ends_prologue || row.starts_epilogue);
        if is_plain
            && self.last.is_some_and(|last| {
                LineState {
                    is_statement,
                    ..last
                } == new
            })
        {
            return;
        }
        let first = LineState {
            file: 1,
            line: 1,
            column: 0,
            is_statement: true,
            discriminator: 0,
        };
        let old = self.last.unwrap_or(first);
        self.last = Some(new);
        if file != old.file {
            self.unsigned(dw::DW_LNS_set_file, file.into());
        }
        if column != old.column {
            self.unsigned(dw::DW_LNS_set_column, column.into());
        }
        if discriminator != 0 {
            let mut operation = Buffer::default();
            operation.byte(dw::DW_LNE_set_discriminator.0);
            operation.unsigned(discriminator.into());
            self.out.byte(0);
            self.out.block(&operation);
        }
        let flags = [
            (is_statement != old.is_statement, dw::DW_LNS_negate_stmt),
            (row.ends_prologue, dw::DW_LNS_set_prologue_end),
            (row.starts_epilogue, dw::DW_LNS_set_epilogue_begin),
        ];
        self.out
            .bytes
            .extend(flags.iter().filter(|flag| flag.0).map(|flag| flag.1.0));
        let (mut lines, mut bytes) = (
            i64::from(line) - i64::from(old.line),
            address - self.address,
        );
        if !(LINE_BASE..LINE_BASE + LINE_RANGE).contains(&lines) {
            self.out.byte(dw::DW_LNS_advance_line.0);
            self.out.signed(std::mem::take(&mut lines));
        }
        let special = |bytes: u64| {
            u8::try_from(OPCODE_BASE + lines - LINE_BASE + LINE_RANGE * bytes.min(256) as i64)
        };
        if special(bytes).is_err() {
            self.unsigned(dw::DW_LNS_advance_pc, std::mem::take(&mut bytes));
        }
        self.out.bytes.extend(special(bytes));
        self.address = address;
    }
}
