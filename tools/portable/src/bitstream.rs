//! Rewrites LLVM's bitstream as columns of whole bytes, and back again.
//!
//! A compressor finds no repeats among fields that start at any bit. With a column for each operand of each kind of
//! record, it also finds what a library's modules share. Both directions are the same walk.

use std::collections::{BTreeMap, HashMap};

/// A kind of block, a kind of record in it, and one of that record's operands.
type Column = [u8; 3];

#[derive(Clone, Copy)]
enum Field {
    Fixed(u32),
    Variable(u32),
}

/// Returns `None` where the input ends or makes no sense.
trait Source {
    fn read(&mut self, field: Field) -> Option<u64>;
    fn align(&mut self) {}
    fn select(&mut self, _: Column) {}
    fn is_empty(&self) -> bool;
}

trait Sink {
    fn write(&mut self, field: Field, value: u64);
    fn align(&mut self) {}
    fn select(&mut self, _: Column) {}
}

struct BitReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Source for BitReader<'_> {
    fn read(&mut self, field: Field) -> Option<u64> {
        match field {
            Field::Fixed(width) => {
                let (first, end) = (self.at / 8, (self.at + width as usize).div_ceil(8));
                let word = self.bytes.get(first..end)?.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
                let value = word >> (self.at % 8) & ((1 << width) - 1);
                self.at += width as usize;
                Some(value)
            }
            Field::Variable(width) => read_chunks(width, || self.read(Field::Fixed(width))),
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

impl Sink for BitWriter {
    fn write(&mut self, field: Field, value: u64) {
        match field {
            Field::Fixed(width) => {
                self.pending |= (value & ((1 << width) - 1)) << self.pending_bits;
                self.pending_bits += width;
                if self.pending_bits >= 32 {
                    self.bytes.extend((self.pending as u32).to_le_bytes());
                    (self.pending, self.pending_bits) = (self.pending >> 32, self.pending_bits - 32);
                }
            }
            Field::Variable(width) => write_chunks(width, value, |chunk| self.write(Field::Fixed(width), chunk)),
        }
    }

    fn align(&mut self) {
        self.write(Field::Fixed((32 - self.pending_bits) % 32), 0);
    }
}

#[derive(Default)]
struct Columns<T> {
    all: BTreeMap<Column, T>,
    current: Column,
}

impl Source for Columns<&[u8]> {
    fn read(&mut self, _: Field) -> Option<u64> {
        read_number(self.all.get_mut(&self.current)?)
    }

    fn select(&mut self, column: Column) {
        self.current = column;
    }

    fn is_empty(&self) -> bool {
        self.all.get(&OUTSIDE_BLOCKS).is_none_or(|rest| rest.is_empty())
    }
}

impl Sink for Columns<Vec<u8>> {
    fn write(&mut self, _: Field, value: u64) {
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
enum Operand {
    Scalar(Field),
    Array(Field),
    Blob,
}

struct Block {
    kind: u64,
    id_width: u32,
    /// How many abbreviations it has from the information block. Its own follow them.
    inherited: usize,
    own: Vec<Vec<Operand>>,
}

struct Walk<I, O>(I, O);

impl<I: Source, O: Sink> Walk<I, O> {
    fn copy(&mut self, field: Field) -> Option<u64> {
        let value = self.0.read(field)?;
        self.1.write(field, value);
        Some(value)
    }

    fn copy_width(&mut self, field: Field) -> Option<u32> {
        self.copy(field).filter(|&width| width <= 32).map(|width| width as u32)
    }

    /// Operand 0 is for what frames a record. Those past the first few are mostly elements of one list.
    fn select(&mut self, block: Option<&Block>, record: u64, operand: u64) {
        let column = block.map_or(OUTSIDE_BLOCKS, |block| [block.kind as u8, record as u8, operand.min(6) as u8]);
        self.0.select(column);
        self.1.select(column);
    }

    fn align(&mut self) {
        self.0.align();
        self.1.align();
    }

    fn abbreviation(&mut self) -> Option<Vec<Operand>> {
        let (mut operands, mut in_array) = (Vec::new(), false);
        for _ in 0..self.copy(Field::Variable(5))? {
            let is_literal = self.copy(Field::Fixed(1))? == 1;
            let field = match if is_literal { 0 } else { self.copy(Field::Fixed(3))? } {
                0 => self.copy(Field::Variable(8)).map(|_| Field::Fixed(0))?,
                1 => Field::Fixed(self.copy_width(Field::Variable(5))?),
                2 => Field::Variable(self.copy_width(Field::Variable(5)).filter(|&width| width >= 2)?),
                3 => {
                    in_array = true;
                    continue;
                }
                4 => Field::Fixed(6),
                5 => {
                    operands.push(Operand::Blob);
                    continue;
                }
                _ => return None,
            };
            match (field, std::mem::take(&mut in_array)) {
                (Field::Fixed(0), false) => {}
                // Only the length of such an array is stored.
                (Field::Fixed(0), true) => operands.push(Operand::Scalar(Field::Variable(6))),
                (_, false) => operands.push(Operand::Scalar(field)),
                (_, true) => operands.push(Operand::Array(field)),
            }
        }
        Some(operands)
    }

    fn operand(&mut self, operand: &Operand) -> Option<()> {
        let element = match *operand {
            Operand::Scalar(field) => return self.copy(field).map(drop),
            Operand::Array(field) => field,
            Operand::Blob => Field::Fixed(8),
        };
        let (length, is_blob) = (self.copy(Field::Variable(6))?, matches!(operand, Operand::Blob));
        is_blob.then(|| self.align());
        (0..length).try_for_each(|_| self.copy(element).map(drop))?;
        is_blob.then(|| self.align());
        Some(())
    }

    fn run(mut self) -> Option<O> {
        const INFORMATION_BLOCK: u64 = 0;
        const SET_BLOCK_KIND: u64 = 1;
        const MOST_DEPTH: usize = 64;
        let mut shared: HashMap<u64, Vec<Vec<Operand>>> = HashMap::new();
        let (mut open, mut described) = (Vec::<Block>::new(), 0);
        self.select(None, 0, 0);
        self.copy(Field::Fixed(32))?;
        while !(open.is_empty() && self.0.is_empty()) {
            self.select(open.last(), 0, 0);
            match self.copy(Field::Fixed(open.last().map_or(2, |block| block.id_width)))? {
                0 => {
                    open.pop()?;
                    self.align();
                }
                1 if open.len() < MOST_DEPTH => {
                    let kind = self.copy(Field::Variable(8))?;
                    let id_width = self.copy_width(Field::Variable(4))?;
                    self.align();
                    self.select(open.last(), 0, 1);
                    self.copy(Field::Fixed(32))?;
                    open.push(Block {
                        kind,
                        id_width,
                        inherited: shared.get(&kind).map_or(0, Vec::len),
                        own: Vec::new(),
                    });
                }
                2 => match open.last_mut()? {
                    Block { kind: INFORMATION_BLOCK, .. } => {
                        shared.entry(described).or_default().push(self.abbreviation()?)
                    }
                    block => block.own.push(self.abbreviation()?),
                },
                3 => {
                    let code = self.copy(Field::Variable(6))?;
                    self.select(open.last(), code, 0);
                    for number in 1..=self.copy(Field::Variable(6))? {
                        self.select(open.last(), code, number);
                        let value = self.copy(Field::Variable(6))?;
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
        Some(self.1)
    }
}

/// Each column's name, length and bytes.
pub fn to_bytes(bitcode: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for (name, column) in Walk(BitReader { bytes: bitcode, at: 0 }, Columns::default()).run()?.all {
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
    Walk(columns, BitWriter::default()).run().map(|writer| writer.bytes)
}
