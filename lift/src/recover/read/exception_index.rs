//! The entries of `.ARM.exidx`, and their tables in `.ARM.extab`.

use std::ops::Range;

use object::elf;
use sotrim_isa::ehabi::{CANNOT_UNWIND, compact_opcodes, generic_opcodes};

use super::InputLibrary;
use super::lsda::{self, LinkedLsda, TypeFormat};

const ENTRY_SIZE: usize = 8;
/// Marks a word that holds opcodes, and no distance.
const COMPACT: u32 = 1 << 31;

pub struct IndexEntry<'a> {
    /// It reaches up to the next entry.
    pub code: Range<u64>,
    /// Its second word, unless that leads to a table.
    pub word: &'a [u8],
    pub table: Option<LinkedLsda>,
}

/// Sorted. `None` if an entry is damaged or unusual.
pub fn parse<'a>(library: &InputLibrary<'a>) -> Option<Vec<IndexEntry<'a>>> {
    let Some(header) = library
        .segments_of(elf::PT_ARM_EXIDX)
        .find(|it| it.memory_size > 0)
    else {
        return Some(Vec::new());
    };
    let (records, _) = library
        .bytes_at(header.address..header.end())?
        .as_chunks::<ENTRY_SIZE>();
    let places = (header.address..).step_by(ENTRY_SIZE);
    let starts = places
        .clone()
        .zip(records)
        .map(|(at, record)| Some(target(at, word(record)?) & !1));
    let starts: Vec<u64> = starts
        .collect::<Option<_>>()
        .filter(|starts: &Vec<u64>| starts.is_sorted())?;
    let ends = starts.iter().skip(1).copied().chain([u64::MAX]);
    let mut entries = Vec::new();
    for ((at, record), code) in places
        .zip(records)
        .zip(starts.iter().zip(ends).map(|(&start, end)| start..end))
    {
        let second = word(&record[4..])?;
        if code.is_empty() {
            continue;
        }
        entries.push(if second == CANNOT_UNWIND || second & COMPACT != 0 {
            IndexEntry {
                code,
                word: &record[4..],
                table: None,
            }
        } else {
            IndexEntry {
                table: Some(table(library, target(at + 4, second), &code)?),
                code,
                word: &[],
            }
        });
    }
    Some(entries)
}

fn word(bytes: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.first_chunk()?))
}

/// Where the distance of 31 bits in the word at `place` leads.
fn target(place: u64, word: u32) -> u64 {
    place.wrapping_add_signed(((word << 1) as i32 >> 1).into())
}

fn table(library: &InputLibrary, start: u64, code: &Range<u64>) -> Option<LinkedLsda> {
    let section = library
        .sections
        .iter()
        .find(|it| it.name.starts_with(b".ARM.extab") && it.range().contains(&start))?;
    let bytes = section.bytes.get((start - section.address) as usize..)?;
    let first = word(bytes)?;
    if first & COMPACT != 0 {
        // The standard routines have a list of handlers of their own kind, which no compiler that
        // we know fills.
        let (_, size) = compact_opcodes(bytes)?;
        let bytes = (word(bytes.get(size..)?)? == 0).then_some(start..start + size as u64 + 4)?;
        return Some(LinkedLsda {
            bytes,
            routine: None,
            landings: Vec::new(),
            types: Vec::new(),
            type_size: 4,
        });
    }
    let (_, size) = generic_opcodes(bytes.get(4..)?)?;
    let lsda = lsda::parse(section, start + 4 + size as u64, code, TypeFormat::Ehabi)?;
    Some(LinkedLsda {
        bytes: start..lsda.bytes.end,
        routine: Some(target(start, first)),
        ..lsda
    })
}
