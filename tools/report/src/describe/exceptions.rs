//! Finds the exception tables of a file where they have no section header. With `-s`, sotrim puts
//! them under that of `.rodata`.

use std::ops::Range;

use object::elf;
use sotrim_elf::ElfFile;
use sotrim_elf::eh_frame::{self, EncodedPointer};
use sotrim_elf::lsda::LsdaReader;
use sotrim_isa::ehabi::{CANNOT_UNWIND, compact_opcodes, generic_opcodes};

use super::elf::NamedRange;

/// Marks a word that holds opcodes, and no distance.
const COMPACT: u32 = 1 << 31;

pub fn merged_tables(file: &ElfFile) -> Option<NamedRange> {
    let is_arm = file.machine == elf::EM_ARM.0;
    let name = if is_arm {
        ".ARM.extab"
    } else {
        ".gcc_except_table"
    };
    if file.section_named(name.as_bytes()).is_some() {
        return None;
    }
    let tables = if is_arm {
        in_index(file)
    } else {
        in_frames(file)
    }?;
    let start = tables.iter().map(|table| table.start).min()?;
    let end = tables.iter().map(|table| table.end).max()?;
    let offsets = file.range_of(file.bytes_from(start)?.get(..(end - start) as usize)?)?;
    Some(NamedRange {
        name: name.into(),
        file: offsets.start as u64..offsets.end as u64,
        address: Some(start),
        ..NamedRange::default()
    })
}

fn in_frames(file: &ElfFile) -> Option<Vec<Range<u64>>> {
    let section = file.section_named(b".eh_frame")?;
    let frames = eh_frame::parse(file.section_bytes(section).ok()?, file.class.word as u8).ok()?;
    let table = |fde: &eh_frame::FdeRecord| {
        let is_distance = |it: &EncodedPointer| it.encoding.application() == gimli::DW_EH_PE_pcrel;
        let pointer = fde.lsda.filter(|it| is_distance(it) && it.stored != 0)?;
        let unused_bits = 64 - 8 * u32::from(pointer.size);
        let distance = (pointer.stored << unused_bits) as i64 >> unused_bits;
        let place = section.address.checked_add(pointer.offset as u64)?;
        let start = place.checked_add_signed(distance)?;
        Some(start..lsda_end(file, start)?)
    };
    Some(frames.fdes.iter().filter_map(table).collect())
}

fn in_index(file: &ElfFile) -> Option<Vec<Range<u64>>> {
    let index = file.segments_of(elf::PT_ARM_EXIDX).next()?;
    let words = file
        .segment_bytes(index)?
        .as_chunks::<4>()
        .0
        .iter()
        .zip(0..);
    let table = |(&word, number): (&[u8; 4], u64)| {
        let word = u32::from_le_bytes(word);
        if word == CANNOT_UNWIND || word & COMPACT != 0 {
            return None;
        }
        let place = index.address.checked_add(4 * number)?;
        let start = place.checked_add_signed(((word << 1) as i32 >> 1).into())?;
        let bytes = file.bytes_from(start)?;
        if u32::from_le_bytes(*bytes.first_chunk()?) & COMPACT != 0 {
            return Some(start..start + compact_opcodes(bytes)?.1 as u64);
        }
        let lsda = start + 4 + generic_opcodes(&bytes[4..])?.1 as u64;
        Some(start..lsda_end(file, lsda)?)
    };
    Some(words.skip(1).step_by(2).filter_map(table).collect())
}

fn lsda_end(file: &ElfFile, start: u64) -> Option<u64> {
    let table = LsdaReader::parse(file.bytes_from(start)?, 0, file.class.word as u8)?;
    let actions = table
        .call_sites()?
        .into_iter()
        .filter_map(|site| site.action);
    start.checked_add(table.follow_actions(actions.collect())?.1 as u64)
}
