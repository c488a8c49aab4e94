//! The dynamic symbols and their versions.

use std::collections::HashMap;

use object::read::elf::{FileHeader, GnuHashTable, HashTable, Sym};
use object::{LittleEndian as LE, Pod, elf, pod};

use super::{Error, LinkedFile, Packing, Result};

const VERSION_NUMBER: u16 = 0x7fff;

#[derive(Clone, Copy, Debug)]
pub struct GlobalSymbol<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    pub is_defined: bool,
    pub is_weak: bool,
    /// One copy serves the whole process, and the library that has it is never unloaded.
    pub is_unique: bool,
    pub is_ifunc: bool,
    pub is_thread_local: bool,
    /// A relocation names it, so the loader looks it up even if this file defines it.
    pub is_relocated: bool,
    /// One of those relocations is packed as APS2.
    pub is_in_aps2: bool,
}

#[derive(Debug, Default)]
pub struct Symbols<'a> {
    /// Without the local ones, and without those that only stand for a version.
    pub global: Vec<GlobalSymbol<'a>>,
    /// Without the one that names the file itself.
    pub defined_versions: Vec<&'a [u8]>,
    pub needed_versions: Vec<&'a [u8]>,
}

impl<'a> LinkedFile<'a> {
    pub fn symbols(&self) -> Result<Symbols<'a>> {
        match self.is_64() {
            true => self.symbols_of_class::<elf::FileHeader64<LE>>(),
            false => self.symbols_of_class::<elf::FileHeader32<LE>>(),
        }
    }

    fn symbols_of_class<Elf: FileHeader<Endian = LE>>(&self) -> Result<Symbols<'a>> {
        let relocations = self.relocations()?;
        // A GNU hash table need not cover the undefined symbols.
        let named = relocations.iter().filter(|entry| entry.symbol > 0).map(|entry| entry.symbol + 1);
        let count = named.fold(self.hashed_symbols::<Elf>()?, usize::max);
        let (entries, _) = pod::slice_from_bytes::<Elf::Sym>(self.bytes_at(elf::DT_SYMTAB)?, count)
            .map_err(|()| Error::Damaged("the symbol table is too long"))?;
        let mut is_relocated = vec![false; count.max(1)];
        let mut is_in_aps2 = is_relocated.clone();
        for entry in &relocations {
            is_relocated[entry.symbol] = true;
            is_in_aps2[entry.symbol] |= entry.packing == Packing::Aps2;
        }

        let (defined, needed) = (self.defined_versions()?, self.needed_versions()?);
        let versions: HashMap<u16, &[u8]> = defined.iter().chain(&needed).copied().collect();
        let (numbers, _) = self.bytes_at(elf::DT_VERSYM)?.as_chunks::<2>();
        let mut global = Vec::new();
        for (index, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.st_bind() != elf::STB_LOCAL) {
            let number = numbers.get(index).map(|bytes| u16::from_le_bytes(*bytes) & VERSION_NUMBER);
            let version = number.and_then(|number| versions.get(&number).copied());
            let name = self.string(entry.st_name(LE).into())?;
            if entry.st_shndx(LE) == elf::SHN_ABS && version == Some(name) {
                continue;
            }
            global.push(GlobalSymbol {
                name,
                version,
                is_defined: entry.st_shndx(LE) != elf::SHN_UNDEF,
                is_weak: entry.st_bind() == elf::STB_WEAK,
                is_unique: entry.st_bind() == elf::STB_GNU_UNIQUE,
                is_ifunc: entry.st_type() == elf::STT_GNU_IFUNC,
                is_thread_local: entry.st_type() == elf::STT_TLS,
                is_relocated: is_relocated[index],
                is_in_aps2: is_in_aps2[index],
            });
        }
        let names = |versions: Vec<(u16, &'a [u8])>| versions.into_iter().map(|(_, name)| name).collect();
        Ok(Symbols { global, defined_versions: names(defined), needed_versions: names(needed) })
    }

    fn hashed_symbols<Elf: FileHeader<Endian = LE>>(&self) -> Result<usize> {
        let count = if self.tag(elf::DT_HASH).is_some() {
            HashTable::<Elf>::parse(LE, self.bytes_at(elf::DT_HASH)?)?.symbol_table_length()
        } else if self.tag(elf::DT_GNU_HASH).is_some() {
            let table = GnuHashTable::<Elf>::parse(LE, self.bytes_at(elf::DT_GNU_HASH)?)?;
            table.symbol_table_length(LE).unwrap_or(table.symbol_base())
        } else {
            0
        };
        Ok(count as usize)
    }

    fn defined_versions(&self) -> Result<Vec<(u16, &'a [u8])>> {
        let mut versions = Vec::new();
        for (entry, rest) in chain::<elf::Verdef<LE>>(self.bytes_at(elf::DT_VERDEF)?, |entry| entry.vd_next.get(LE))? {
            if entry.vd_flags.get(LE).0 & elf::VER_FLG_BASE.0 == 0 {
                let name = record::<elf::Verdaux<LE>>(skip(rest, entry.vd_aux.get(LE))?)?.vda_name.get(LE);
                versions.push((entry.vd_ndx.get(LE).0 & VERSION_NUMBER, self.string(name.into())?));
            }
        }
        Ok(versions)
    }

    fn needed_versions(&self) -> Result<Vec<(u16, &'a [u8])>> {
        let mut versions = Vec::new();
        for (file, rest) in chain::<elf::Verneed<LE>>(self.bytes_at(elf::DT_VERNEED)?, |file| file.vn_next.get(LE))? {
            let first = skip(rest, file.vn_aux.get(LE))?;
            for (entry, _) in chain::<elf::Vernaux<LE>>(first, |entry| entry.vna_next.get(LE))? {
                let name = self.string(entry.vna_name.get(LE).into())?;
                versions.push((entry.vna_other.get(LE).0 & VERSION_NUMBER, name));
            }
            if versions.len() > VERSION_NUMBER.into() {
                return Err(BAD_VERSIONS);
            }
        }
        Ok(versions)
    }
}

const BAD_VERSIONS: Error = Error::Damaged("the symbol versions do not decode");

fn skip(bytes: &[u8], count: u32) -> Result<&[u8]> {
    bytes.get(count as usize..).ok_or(BAD_VERSIONS)
}

fn record<T: Pod>(bytes: &[u8]) -> Result<&T> {
    pod::from_bytes(bytes).map(|(record, _)| record).map_err(|()| BAD_VERSIONS)
}

/// Records that each give the distance to the next, with the bytes from each one's start.
fn chain<T: Pod>(mut bytes: &[u8], distance: impl Fn(&T) -> u32) -> Result<Vec<(&T, &[u8])>> {
    let mut records = Vec::new();
    while !bytes.is_empty() {
        let entry = record(bytes)?;
        records.push((entry, bytes));
        bytes = if distance(entry) == 0 { &[] } else { skip(bytes, distance(entry))? };
    }
    Ok(records)
}
