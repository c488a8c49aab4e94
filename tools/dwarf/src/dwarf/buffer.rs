//! Bytes with holes in them, for offsets that are known only later.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use sotrim_elf::encoding::Put;

use crate::input::{DwarfFault, Result};
use crate::source::LineTableId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DwarfSection {
    Info,
    Types,
    Abbreviations,
    Lines,
    Locations,
    LocationLists,
    Ranges,
    RangeLists,
    Addresses,
}

const NAMES: [&str; 9] = [
    ".debug_info",
    ".debug_types",
    ".debug_abbrev",
    ".debug_line",
    ".debug_loc",
    ".debug_loclists",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_aranges",
];

/// An entry of the input, by its offset in `.debug_info` or `.debug_types`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DieOffset {
    pub is_in_types: bool,
    pub offset: usize,
}

/// Four bytes each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hole<'a> {
    /// Counted from the start of this object's part of a section.
    Offset(DwarfSection, usize),
    String(&'a [u8]),
    /// In `.debug_line_str`.
    Path(&'a [u8]),
    Table(LineTableId),
    Entry(DieOffset),
    EntryInUnit(DieOffset),
    EntryInUnitAsLeb(DieOffset),
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Buffer<'a> {
    pub bytes: Vec<u8>,
    holes: Vec<(usize, Hole<'a>)>,
}

impl<'a> Buffer<'a> {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn byte(&mut self, value: u8) {
        self.bytes.push(value);
    }

    pub fn number(&mut self, size: u8, value: u64) {
        self.bytes.put(size.into(), value);
    }

    /// As ULEB128.
    pub fn unsigned(&mut self, value: u64) {
        self.bytes.put_uleb(value);
    }

    /// As SLEB128.
    pub fn signed(&mut self, value: i64) {
        self.bytes.put_sleb(value);
    }

    pub fn text(&mut self, text: &[u8]) {
        self.bytes.extend(text.iter().chain(&[0]));
    }

    pub fn hole(&mut self, hole: Hole<'a>) {
        self.holes.push((self.len(), hole));
        self.number(4, 0);
    }

    pub fn append(&mut self, other: &Buffer<'a>) {
        let start = self.len();
        self.holes
            .extend(other.holes.iter().map(|&(at, hole)| (start + at, hole)));
        self.bytes.extend(&other.bytes);
    }

    /// With its length before it.
    pub fn block(&mut self, contents: &Buffer<'a>) {
        self.unsigned(contents.len() as u64);
        self.append(contents);
    }

    /// Leaves room for the length of what follows, up to [`Buffer::close`].
    pub fn open(&mut self) -> usize {
        self.number(4, 0);
        self.len() - 4
    }

    pub fn close(&mut self, start: usize) {
        let length = self.len() - start - 4;
        fill(&mut self.bytes, start, length);
    }
}

fn fill(bytes: &mut [u8], at: usize, value: usize) {
    bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// One object's part of each section.
#[derive(Default)]
pub struct SectionParts<'a> {
    buffers: [Buffer<'a>; NAMES.len()],
    /// The offset of each entry that was written, and of its unit.
    pub entries: FxHashMap<DieOffset, (u32, u32)>,
    pub tables: FxHashMap<LineTableId, usize>,
}

impl<'a> Index<DwarfSection> for SectionParts<'a> {
    type Output = Buffer<'a>;
    fn index(&self, section: DwarfSection) -> &Buffer<'a> {
        &self.buffers[section as usize]
    }
}

impl IndexMut<DwarfSection> for SectionParts<'_> {
    fn index_mut(&mut self, section: DwarfSection) -> &mut Self::Output {
        &mut self.buffers[section as usize]
    }
}

impl SectionParts<'_> {
    /// Fills the holes that depend on no other object.
    pub fn settle(&mut self) -> Result<()> {
        let entries = std::mem::take(&mut self.entries);
        let place = |id| {
            entries
                .get(&id)
                .map(|&(at, unit)| (at as usize, unit as usize))
                .ok_or(DwarfFault::Dangling)
        };
        let in_unit = |id| place(id).map(|(at, unit)| at - unit);
        for buffer in &mut self.buffers {
            for (at, hole) in std::mem::take(&mut buffer.holes) {
                match hole {
                    Hole::Offset(..) | Hole::String(_) | Hole::Path(_) => {
                        buffer.holes.push((at, hole))
                    }
                    Hole::Table(table) => buffer
                        .holes
                        .push((at, Hole::Offset(DwarfSection::Lines, self.tables[&table]))),
                    Hole::Entry(id) => buffer
                        .holes
                        .push((at, Hole::Offset(DwarfSection::Info, place(id)?.0))),
                    Hole::EntryInUnit(id) => fill(&mut buffer.bytes, at, in_unit(id)?),
                    Hole::EntryInUnitAsLeb(id) => {
                        let offset = in_unit(id)?;
                        let digits =
                            (0..4).map(|digit| (offset >> (7 * digit) & 0x7f) << (8 * digit));
                        fill(&mut buffer.bytes, at, digits.sum::<usize>() | 0x80_8080);
                    }
                }
            }
        }
        Ok(())
    }
}

/// A section of strings, each stored once.
#[derive(Default)]
struct StringPool<'a> {
    buffer: Buffer<'a>,
    offsets: FxHashMap<&'a [u8], usize>,
}

impl<'a> StringPool<'a> {
    fn offset(&mut self, text: &'a [u8]) -> usize {
        *self.offsets.entry(text).or_insert_with(|| {
            let offset = self.buffer.len();
            self.buffer.text(text);
            offset
        })
    }
}

/// Joins settled parts into whole sections.
pub fn link(parts: Vec<SectionParts<'_>>) -> Vec<(&'static str, Vec<u8>)> {
    let mut sections: [Vec<u8>; NAMES.len()] = Default::default();
    let (mut strings, mut paths) = (StringPool::default(), StringPool::default());
    for part in parts {
        let starts = sections.each_ref().map(Vec::len);
        for (section, Buffer { mut bytes, holes }) in sections.iter_mut().zip(part.buffers) {
            for (at, hole) in holes {
                let value = match hole {
                    Hole::Offset(section, offset) => starts[section as usize] + offset,
                    Hole::String(text) => strings.offset(text),
                    Hole::Path(text) => paths.offset(text),
                    _ => unreachable!("a settled part has no other holes"),
                };
                fill(&mut bytes, at, value);
            }
            section.append(&mut bytes);
        }
    }
    let texts = [
        (".debug_str", strings.buffer.bytes),
        (".debug_line_str", paths.buffer.bytes),
    ];
    NAMES.into_iter().zip(sections).chain(texts).collect()
}
