//! Relocations in their three encodings. They are decoded only for the objects that the link loads.

use object::read::elf::{Crel, CrelIterator, FileHeader};
use object::{LittleEndian as LE, Pod, elf};

use super::object::{InputSection, ObjectFile};
use super::{LittleElf32, LittleElf64};
use crate::link::InputFault;
use crate::link::error::printable;

pub(crate) struct RelocationSection<'a> {
    /// The section that it applies to.
    pub target: u32,
    pub kind: elf::SectionType,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct InputRelocation {
    pub offset: u64,
    pub number: u32,
    /// An index into the object's symbols.
    pub symbol: u32,
    pub addend: i64,
}

impl InputRelocation {
    /// It changes no bytes, and only keeps its target alive.
    pub fn is_dependency(&self) -> bool {
        self.number == 0
    }
}

/// The relocations of each section that is `wanted`, sorted by offset.
pub(crate) fn decode(
    object: &ObjectFile<'_>,
    wanted: impl Fn(u32) -> bool,
) -> Result<Vec<Vec<InputRelocation>>, InputFault> {
    let mut all = vec![Vec::new(); object.sections.len()];
    for table in object
        .relocation_tables
        .iter()
        .filter(|table| wanted(table.target))
    {
        all[table.target as usize].extend(of_table(
            object,
            table,
            &object.sections[table.target as usize],
        )?);
    }
    for relocations in &mut all {
        relocations.sort_by_key(|relocation| relocation.offset);
    }
    Ok(all)
}

pub(crate) fn of_table(
    object: &ObjectFile<'_>,
    table: &RelocationSection<'_>,
    section: &InputSection<'_>,
) -> Result<Vec<InputRelocation>, InputFault> {
    let (entries, has_addends) = match object.arch.convention().pointer_size {
        4 => entries::<LittleElf32>(table)?,
        _ => entries::<LittleElf64>(table)?,
    };
    let decode = |entry: &Crel| {
        if entry.r_sym as usize >= object.symbols.len() {
            return Err(InputFault::malformed(format!(
                "a relocation of {} has no symbol",
                printable(section.name)
            )));
        }
        let addend = if has_addends {
            entry.r_addend
        } else {
            stored_addend(object, section, entry)?
        };
        Ok(InputRelocation {
            offset: entry.r_offset,
            number: entry.r_type.0,
            symbol: entry.r_sym,
            addend,
        })
    };
    entries.iter().map(decode).collect()
}

/// An unknown type gets none: it is refused later, if its section is live.
fn stored_addend(
    object: &ObjectFile<'_>,
    section: &InputSection<'_>,
    entry: &Crel,
) -> Result<i64, InputFault> {
    let machine = object.arch.relocations();
    let Some(kind) = machine.kind(entry.r_type.0) else {
        return Ok(0);
    };
    let field = section
        .bytes
        .get(entry.r_offset as usize..)
        .filter(|it| it.len() >= machine.field_size(kind.fixup.field));
    field
        .and_then(|bytes| machine.read_addend(kind.fixup.field, bytes))
        .ok_or_else(|| {
            InputFault::malformed(format!(
                "a relocation {} of {} has no addend",
                kind.name,
                printable(section.name)
            ))
        })
}

/// Also says whether the entries hold their addends.
fn entries<Elf: FileHeader<Endian = LE>>(
    table: &RelocationSection<'_>,
) -> Result<(Vec<Crel>, bool), InputFault> {
    Ok(match table.kind {
        elf::SHT_REL => (
            array::<Elf::Rel>(table)?
                .iter()
                .map(|rel| Crel::from_rel(rel, LE))
                .collect(),
            false,
        ),
        elf::SHT_RELA => (
            array::<Elf::Rela>(table)?
                .iter()
                .map(|rela| Crel::from_rela(rela, LE, false))
                .collect(),
            true,
        ),
        _ => {
            let compact = CrelIterator::new(table.bytes)?;
            if compact.len() > table.bytes.len() {
                return Err(InputFault::malformed(
                    "a relocation section is shorter than it says",
                ));
            }
            let has_addends = compact.is_rela();
            (compact.collect::<Result<_, _>>()?, has_addends)
        }
    })
}

fn array<'a, T: Pod>(table: &RelocationSection<'a>) -> Result<&'a [T], InputFault> {
    object::pod::slice_from_all_bytes(table.bytes)
        .map_err(|()| InputFault::malformed("a relocation section is cut short"))
}
