//! `.ARM.exidx`: for each function, its unwind opcodes or the place of its entry in `.ARM.extab`.

use sotrim_isa::ehabi::CANNOT_UNWIND;

use super::frames::{InputCie, InputFde};
use super::object::{InputSection, ObjectFile, SymbolSection};
use super::relocations::InputRelocation;
use crate::link::InputFault;

const ENTRY_SIZE: usize = 8;

pub(crate) fn is_index(section: &InputSection<'_>) -> bool {
    section.name.starts_with(b".ARM.exidx") || section.name.starts_with(b".gnu.linkonce.armexidx.")
}

/// A frame for each entry. An entry holds until the next one, or to the end of its section.
///
/// References that only name the standard personality routines are left out, since every unwinder
/// has its own.
pub(crate) fn parse<'a>(
    object: &ObjectFile<'a>,
    bytes: &'a [u8],
    relocations: &[InputRelocation],
) -> Result<Vec<InputFde<'a>>, InputFault> {
    let invalid = |cause: &str| InputFault::malformed(format!("in .ARM.exidx: {cause}"));
    let pointer = |offset: usize| {
        let first = relocations.partition_point(|relocation| relocation.offset < offset as u64);
        let mut here = relocations[first..]
            .iter()
            .take_while(|relocation| relocation.offset == offset as u64);
        here.find(|relocation| !relocation.is_dependency()).copied()
    };
    if !bytes.len().is_multiple_of(ENTRY_SIZE) {
        return Err(invalid("an entry is cut short"));
    }
    let mut frames = Vec::new();
    for (index, entry) in bytes.chunks(ENTRY_SIZE).enumerate() {
        let start =
            pointer(index * ENTRY_SIZE).ok_or_else(|| invalid("an entry names no function"))?;
        let symbol = &object.symbols[start.symbol as usize];
        let SymbolSection::Section(section) = symbol.home else {
            continue;
        };
        let offset = symbol.value.wrapping_add_signed(start.addend) & !1;
        let size = object.sections[section as usize].size.checked_sub(offset);
        let size = size.ok_or_else(|| invalid("an entry lies outside its section"))?;
        let lsda = pointer(index * ENTRY_SIZE + 4);
        let instructions = if lsda.is_some() { &[] } else { &entry[4..] };
        if instructions.last().is_some_and(|&top| top < 0x80)
            && instructions != CANNOT_UNWIND.to_le_bytes()
        {
            return Err(invalid("an entry names no table"));
        }
        frames.push(InputFde {
            section,
            offset,
            size,
            cie: InputCie::EMPTY,
            lsda,
            instructions,
        });
    }
    frames.sort_by_key(|frame| (frame.section, frame.offset));
    for index in 1..frames.len() {
        if frames[index - 1].section == frames[index].section {
            frames[index - 1].size = frames[index].offset - frames[index - 1].offset;
        }
    }
    frames.retain(|frame| frame.size != 0);
    Ok(frames)
}
