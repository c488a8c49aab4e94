//! The dynamic relocations, from tables of any packing.

use gimli::{EndianSlice, LittleEndian, Reader};
use object::elf;

use super::{Library, number};
use crate::recover::error::{Attempt, damaged, require};

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub address: u64,
    pub number: u32,
    pub symbol: usize,
    /// From the word itself where the table has none.
    pub addend: i64,
}

/// The ordinary relocations, and those that the PLT indexes.
pub(super) fn read(library: &Library) -> Attempt<(Vec<Relocation>, Vec<Relocation>)> {
    let loader = library.arch.loader();
    let rela = [elf::DT_RELA, elf::DT_RELASZ, elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELASZ];
    let rel = [elf::DT_REL, elf::DT_RELSZ, elf::DT_ANDROID_REL, elf::DT_ANDROID_RELSZ];
    let (own, foreign) = if loader.explicit_addends { (rela, rel) } else { (rel, rela) };
    require!(
        foreign.iter().all(|&tag| library.tag(tag).is_none())
            && library.tag(elf::DT_PLTREL).is_none_or(|kind| kind == own[0].0 as u64),
        "its relocations have a format that is unusual for its machine"
    );
    let mut all = Vec::new();
    for (address, size) in [(elf::DT_RELR, elf::DT_RELRSZ), (elf::DT_ANDROID_RELR, elf::DT_ANDROID_RELRSZ)] {
        let relative = |address| entry(library, address, loader.relocations.relative.into(), None);
        all.extend(relr(library.table(address, size)?, library.word_size()).into_iter().map(relative));
    }
    let packed = library.table(own[2], own[3])?;
    if !packed.is_empty() {
        all.extend(aps2(library, packed).ok_or_else(|| damaged("the packed relocations do not decode"))?);
    }
    let (mut ordinary, calls) = (library.table(own[0], own[1])?, library.table(elf::DT_JMPREL, elf::DT_PLTRELSZ)?);
    // Some linkers count the second table as the end of the first.
    if ordinary.as_ptr_range().end == calls.as_ptr_range().end {
        ordinary = &ordinary[..ordinary.len().saturating_sub(calls.len())];
    }
    all.extend(plain(library, ordinary).filter(|relocation| relocation.number != 0));
    let calls: Vec<_> = plain(library, calls).collect();

    if all.iter().chain(&calls).any(|relocation| relocation.symbol >= library.symbols.len()) {
        return Err(damaged("a relocation names a symbol that does not exist"));
    }
    let mut addresses: Vec<u64> = all.iter().chain(&calls).map(|relocation| relocation.address).collect();
    addresses.sort_unstable();
    let are_apart = addresses.is_sorted_by(|one, next| next - one >= library.word_size());
    require!(are_apart, "two of its relocations overlap");
    Ok((all, calls))
}

fn entry(library: &Library, address: u64, info: u64, addend: Option<i64>) -> Relocation {
    let (symbol, number) =
        if library.word_size() == 8 { (info >> 32, info as u32) } else { (info >> 8, info as u8 as u32) };
    let addend = addend.unwrap_or_else(|| {
        let unused = 64 - 8 * library.word_size();
        (library.word_at(address).unwrap_or(0) << unused) as i64 >> unused
    });
    Relocation { address, number, symbol: symbol as usize, addend }
}

fn plain<'a>(library: &'a Library, table: &'a [u8]) -> impl Iterator<Item = Relocation> + 'a {
    let word = library.word_size() as usize;
    let words = if library.arch.loader().explicit_addends { 3 } else { 2 };
    table.chunks_exact(word * words).map(move |bytes| {
        let field = |index: usize| bytes.chunks(word).nth(index).map(number);
        entry(library, number(&bytes[..word]), field(1).unwrap_or(0), field(2).map(|addend| addend as i64))
    })
}

fn relr(table: &[u8], word: u64) -> Vec<u64> {
    let (mut addresses, mut next) = (Vec::new(), 0u64);
    for entry in table.chunks_exact(word as usize).map(number) {
        if entry & 1 == 0 {
            addresses.push(entry);
            next = entry.wrapping_add(word);
        } else {
            let set = (1..8 * word).filter(|bit| entry >> bit & 1 == 1);
            addresses.extend(set.map(|bit| next.wrapping_add((bit - 1) * word)));
            next = next.wrapping_add((8 * word - 1) * word);
        }
    }
    addresses
}

fn aps2(library: &Library, table: &[u8]) -> Option<Vec<Relocation>> {
    let mut reader = EndianSlice::new(table.strip_prefix(b"APS2")?, LittleEndian);
    let mut next = || reader.read_sleb128().ok();
    let (count, mut address, mut addend) = (usize::try_from(next()?).ok()?, next()?, 0i64);
    // Members that share every field take no bytes, so nothing else would bound their number.
    (count <= library.bytes.len()).then_some(())?;
    let explicit = library.arch.loader().explicit_addends;
    let mask = u64::MAX >> (64 - 8 * library.word_size());
    let mut all = Vec::new();
    while all.len() < count {
        let (members, flags) = (usize::try_from(next()?).ok().filter(|&it| it <= count - all.len())?, next()?);
        let [same_info, same_step, same_addend, has_addends] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
        let step = if same_step { Some(next()?) } else { None };
        let info = if same_info { Some(next()?) } else { None };
        addend = if has_addends { addend.wrapping_add(if same_addend { next()? } else { 0 }) } else { 0 };
        for _ in 0..members {
            address = address.wrapping_add(step.or_else(&mut next)?);
            let info = info.or_else(&mut next)?;
            if has_addends && !same_addend {
                addend = addend.wrapping_add(next()?);
            }
            all.push(entry(library, address as u64 & mask, info as u64 & mask, explicit.then_some(addend)));
        }
    }
    Some(all)
}
