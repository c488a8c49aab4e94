//! Rewrites LLVM's bitstream as columns of whole bytes, and back again.
//!
//! A compressor finds no repeats among fields that start at any bit. With a column for each operand
//! of each kind of record, it also finds what a library's modules share. Both directions are the
//! same walk.

use std::collections::{BTreeMap, HashMap};

/// A kind of block, a kind of record in it, and one of that record's operands.
type Column = [u8; 3];

#[derive(Clone, Copy)]
enum Encoding {
    Fixed(u32),
    Variable(u32),
}

/// Returns `None` where the input ends or makes no sense.
trait ValueReader {
    fn read(&mut self, field: Encoding) -> Option<u64>;
    fn align(&mut self) {}
    fn select(&mut self, _: Column) {}
    fn is_empty(&self) -> bool;
}

trait ValueWriter {
    fn write(&mut self, field: Encoding, value: u64);
    fn align(&mut self) {}
    fn select(&mut self, _: Column) {}
}

struct BitReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl ValueReader for BitReader<'_> {
    fn read(&mut self, field: Encoding) -> Option<u64> {
        match field {
            Encoding::Fixed(width) => {
                let (first, end) = (self.at / 8, (self.at + width as usize).div_ceil(8));
                let word = self
                    .bytes
                    .get(first..end)?
                    .iter()
                    .rfold(0, |word, &byte| word << 8 | u64::from(byte));
                let value = word >> (self.at % 8) & ((1 << width) - 1);
                self.at += width as usize;
                Some(value)
            }
            Encoding::Variable(width) => read_chunks(width, || self.read(Encoding::Fixed(width))),
        }
    }

    fn align(&mut self) {
        self.at = self.at.next_multiple_of(32);
    }

    fn is_empty(&self) -> bool {
        self.at >= self.bytes.len() * 8
    }
}

#[derive(Default)]
struct BitWriter {
    bytes: Vec<u8>,
    pending: u64,
    pending_bits: u32,
}

impl ValueWriter for BitWriter {
    fn write(&mut self, field: Encoding, value: u64) {
        match field {
            Encoding::Fixed(width) => {
                self.pending |= (value & ((1 << width) - 1)) << self.pending_bits;
                self.pending_bits += width;
                if self.pending_bits >= 32 {
                    self.bytes.extend((self.pending as u32).to_le_bytes());
                    (self.pending, self.pending_bits) =
                        (self.pending >> 32, self.pending_bits - 32);
                }
            }
            Encoding::Variable(width) => write_chunks(width, value, |chunk| {
                self.write(Encoding::Fixed(width), chunk)
            }),
        }
    }

    fn align(&mut self) {
        self.write(Encoding::Fixed((32 - self.pending_bits) % 32), 0);
    }
}

#[derive(Default)]
struct Columns<T> {
    all: BTreeMap<Column, T>,
    current: Column,
}

impl ValueReader for Columns<&[u8]> {
    fn read(&mut self, _: Encoding) -> Option<u64> {
        read_number(self.all.get_mut(&self.current)?)
    }

    fn select(&mut self, column: Column) {
        self.current = column;
    }

    fn is_empty(&self) -> bool {
        self.all
            .get(&OUTSIDE_BLOCKS)
            .is_none_or(|rest| rest.is_empty())
    }
}

impl ValueWriter for Columns<Vec<u8>> {
    fn write(&mut self, _: Encoding, value: u64) {
        write_number(self.all.entry(self.current).or_default(), value);
    }

    fn select(&mut self, column: Column) {
        self.current = column;
    }
}

const OUTSIDE_BLOCKS: Column = [u8::MAX, 0, 0];

fn read_number(bytes: &mut &[u8]) -> Option<u64> {
    read_chunks(8, || bytes.split_off_first().map(|&byte| byte.into()))
}

fn write_number(bytes: &mut Vec<u8>, value: u64) {
    write_chunks(8, value, |chunk| bytes.push(chunk as u8));
}

/// The top bit of each chunk says that another follows.
fn read_chunks(width: u32, mut next: impl FnMut() -> Option<u64>) -> Option<u64> {
    let (more, mut value) = (1 << (width - 1), 0);
    for shift in (0..64).step_by(width as usize - 1) {
        let chunk = next()?;
        value |= (chunk & (more - 1)) << shift;
        if chunk & more == 0 {
            return Some(value);
        }
    }
    None
}

fn write_chunks(width: u32, mut value: u64, mut put: impl FnMut(u64)) {
    let more = 1 << (width - 1);
    while value >= more {
        put(value & (more - 1) | more);
        value >>= width - 1;
    }
    put(value);
}

/// The operands of an abbreviation that take up bits.
enum AbbreviationOperand {
    Scalar(Encoding),
    Array(Encoding),
    Blob,
}

struct OpenBlock {
    kind: u64,
    id_width: u32,
    /// How many abbreviations it has from the information block. Its own follow them.
    inherited: usize,
    own: Vec<Vec<AbbreviationOperand>>,
}

/// Copies a stream value by value, following its structure to know how each value is encoded.
struct Transcoder<I, O> {
    input: I,
    output: O,
}

impl<I: ValueReader, O: ValueWriter> Transcoder<I, O> {
    fn copy(&mut self, field: Encoding) -> Option<u64> {
        let value = self.input.read(field)?;
        self.output.write(field, value);
        Some(value)
    }

    fn copy_width(&mut self, field: Encoding) -> Option<u32> {
        self.copy(field)
            .filter(|&width| width <= 32)
            .map(|width| width as u32)
    }

    /// Picks the column for what follows. Operand 0 stands for a record's code and length. The
    /// operands past the first few share a column, since they are mostly the elements of one list.
    fn select(&mut self, block: Option<&OpenBlock>, record: u64, operand: u64) {
        let column = block.map_or(OUTSIDE_BLOCKS, |block| {
            [block.kind as u8, record as u8, operand.min(6) as u8]
        });
        self.input.select(column);
        self.output.select(column);
    }

    fn align(&mut self) {
        self.input.align();
        self.output.align();
    }

    fn abbreviation(&mut self) -> Option<Vec<AbbreviationOperand>> {
        let (mut operands, mut in_array) = (Vec::new(), false);
        for _ in 0..self.copy(Encoding::Variable(5))? {
            let is_literal = self.copy(Encoding::Fixed(1))? == 1;
            let field = match if is_literal {
                0
            } else {
                self.copy(Encoding::Fixed(3))?
            } {
                0 => {
                    self.copy(Encoding::Variable(8))?;
                    Encoding::Fixed(0)
                }
                1 => Encoding::Fixed(self.copy_width(Encoding::Variable(5))?),
                2 => Encoding::Variable(
                    self.copy_width(Encoding::Variable(5))
                        .filter(|&width| width >= 2)?,
                ),
                3 => {
                    in_array = true;
                    continue;
                }
                4 => Encoding::Fixed(6),
                5 => {
                    operands.push(AbbreviationOperand::Blob);
                    continue;
                }
                _ => return None,
            };
            match (field, std::mem::take(&mut in_array)) {
                (Encoding::Fixed(0), false) => {}
                // Only the length of such an array is stored.
                (Encoding::Fixed(0), true) => {
                    operands.push(AbbreviationOperand::Scalar(Encoding::Variable(6)))
                }
                (_, false) => operands.push(AbbreviationOperand::Scalar(field)),
                (_, true) => operands.push(AbbreviationOperand::Array(field)),
            }
        }
        Some(operands)
    }

    fn operand(&mut self, operand: &AbbreviationOperand) -> Option<()> {
        let element = match *operand {
            AbbreviationOperand::Scalar(field) => return self.copy(field).map(drop),
            AbbreviationOperand::Array(field) => field,
            AbbreviationOperand::Blob => Encoding::Fixed(8),
        };
        let (length, is_blob) = (
            self.copy(Encoding::Variable(6))?,
            matches!(operand, AbbreviationOperand::Blob),
        );
        if is_blob {
            self.align();
        }
        for _ in 0..length {
            self.copy(element)?;
        }
        if is_blob {
            self.align();
        }
        Some(())
    }

    fn run(mut self) -> Option<O> {
        const INFORMATION_BLOCK: u64 = 0;
        const SET_BLOCK_KIND: u64 = 1;
        const MOST_DEPTH: usize = 64;
        let mut shared: HashMap<u64, Vec<Vec<AbbreviationOperand>>> = HashMap::new();
        let (mut open, mut described) = (Vec::<OpenBlock>::new(), 0);
        self.select(None, 0, 0);
        self.copy(Encoding::Fixed(32))?;
        while !(open.is_empty() && self.input.is_empty()) {
            self.select(open.last(), 0, 0);
            match self.copy(Encoding::Fixed(
                open.last().map_or(2, |block| block.id_width),
            ))? {
                0 => {
                    open.pop()?;
                    self.align();
                }
                1 if open.len() < MOST_DEPTH => {
                    let kind = self.copy(Encoding::Variable(8))?;
                    let id_width = self.copy_width(Encoding::Variable(4))?;
                    self.align();
                    self.select(open.last(), 0, 1);
                    self.copy(Encoding::Fixed(32))?;
                    open.push(OpenBlock {
                        kind,
                        id_width,
                        inherited: shared.get(&kind).map_or(0, Vec::len),
                        own: Vec::new(),
                    });
                }
                2 => match open.last_mut()? {
                    OpenBlock {
                        kind: INFORMATION_BLOCK,
                        ..
                    } => shared
                        .entry(described)
                        .or_default()
                        .push(self.abbreviation()?),
                    block => block.own.push(self.abbreviation()?),
                },
                3 => {
                    let code = self.copy(Encoding::Variable(6))?;
                    self.select(open.last(), code, 0);
                    for number in 1..=self.copy(Encoding::Variable(6))? {
                        self.select(open.last(), code, number);
                        let value = self.copy(Encoding::Variable(6))?;
                        if (open.last()?.kind, code) == (INFORMATION_BLOCK, SET_BLOCK_KIND) {
                            described = value;
                        }
                    }
                }
                id => {
                    let (block, index) = (open.last()?, usize::try_from(id.checked_sub(4)?).ok()?);
                    let operands = match index.checked_sub(block.inherited) {
                        Some(own) => block.own.get(own)?,
                        None => &shared[&block.kind][index],
                    };
                    for (number, operand) in (1..).zip(operands) {
                        self.select(Some(block), id | 0x80, number);
                        self.operand(operand)?;
                    }
                }
            }
        }
        Some(self.output)
    }
}

/// Each column's name, length and bytes.
pub fn to_bytes(bitcode: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let transcoder = Transcoder {
        input: BitReader {
            bytes: bitcode,
            at: 0,
        },
        output: Columns::default(),
    };
    for (name, column) in transcoder.run()?.all {
        bytes.extend(name);
        write_number(&mut bytes, column.len() as u64);
        bytes.extend(column);
    }
    Some(bytes)
}

pub fn to_bitcode(mut bytes: &[u8]) -> Option<Vec<u8>> {
    let mut columns = Columns::default();
    while let Some((name, rest)) = bytes.split_first_chunk() {
        bytes = rest;
        let length = usize::try_from(read_number(&mut bytes)?).ok()?;
        columns.all.insert(*name, bytes.split_off(..length)?);
    }
    Transcoder {
        input: columns,
        output: BitWriter::default(),
    }
    .run()
    .map(|writer| writer.bytes)
}
