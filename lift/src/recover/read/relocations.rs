//! The dynamic relocations, in one form whichever table they come from.

use object::elf;
use sotrim_elf::file::RelocationTable;

use super::InputLibrary;
use crate::recover::error::{Attempt, damaged, require};

#[derive(Clone, Copy, Debug)]
pub struct LoaderRelocation {
    pub address: u64,
    pub number: u32,
    pub symbol: usize,
    /// From the word itself where the table has none.
    pub addend: i64,
}

/// The ordinary relocations in the loader's order, and those that the PLT indexes.
pub(super) fn read(
    library: &InputLibrary,
) -> Attempt<(Vec<LoaderRelocation>, Vec<LoaderRelocation>)> {
    let loader = library.arch.loader();
    let rela = [RelocationTable::Rela, RelocationTable::AndroidRela];
    let rel = [RelocationTable::Rel, RelocationTable::AndroidRel];
    let ([plain, packed], foreign) = if loader.explicit_addends {
        (rela, rel)
    } else {
        (rel, rela)
    };
    let [plain_tag, _] = plain.tags();
    require!(
        foreign
            .into_iter()
            .flat_map(RelocationTable::tags)
            .all(|tag| library.tag(tag).is_none())
            && library
                .tag(elf::DT_PLTREL)
                .is_none_or(|format| format == plain_tag.0 as u64),
        "its relocations have a format that is unusual for its machine"
    );
    let mut all = Vec::new();
    for address in library.file.relr_addresses()? {
        let addend = stored_addend(library, address);
        all.push(LoaderRelocation {
            address,
            number: loader.relocations.relative,
            symbol: 0,
            addend,
        });
    }
    all.extend(read_table(library, packed)?);
    // Type 0 does nothing on every machine.
    all.extend(
        read_table(library, plain)?
            .into_iter()
            .filter(|relocation| relocation.number != 0),
    );
    let calls = read_table(library, RelocationTable::Plt)?;

    if all
        .iter()
        .chain(&calls)
        .any(|relocation| relocation.symbol >= library.symbols.len())
    {
        return Err(damaged("a relocation names a symbol that does not exist"));
    }
    let written = all
        .iter()
        .chain(&calls)
        .map(|it| (it.address, library.extent(it)));
    let mut written: Vec<(u64, u64)> = written.collect();
    written.sort_unstable();
    let are_apart = written.is_sorted_by(|&(one, size), &(next, _)| next - one >= size);
    require!(are_apart, "two of its relocations overlap");
    Ok((all, calls))
}

fn read_table(library: &InputLibrary, table: RelocationTable) -> Attempt<Vec<LoaderRelocation>> {
    let has_addends = library.file.has_addends(table);
    let relocations = library
        .file
        .relocations(table)?
        .into_iter()
        .map(|entry| LoaderRelocation {
            address: entry.address,
            number: entry.number,
            symbol: entry.symbol as usize,
            addend: if has_addends {
                entry.addend
            } else {
                stored_addend(library, entry.address)
            },
        });
    Ok(relocations.collect())
}

fn stored_addend(library: &InputLibrary, address: u64) -> i64 {
    library
        .file
        .class
        .sign_extend(library.word_at(address).unwrap_or(0))
}
