//! Symbol tables, found through the section headers or as a loader finds the dynamic one.

use object::read::elf::{FileHeader, GnuHashTable, HashTable, Sym};
use object::{Endianness, elf, pod};

use super::{Elf32, Elf64, ElfFile, RelocationTable, string_at};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct SymbolEntry<'a> {
    pub name: &'a [u8],
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    pub visibility: elf::SymbolVisibility,
    /// All of `st_other`, where some machines have flags.
    pub other: u8,
    pub section: elf::SymbolSection,
}

impl SymbolEntry<'_> {
    pub fn is_defined(&self) -> bool {
        self.section != elf::SHN_UNDEF
    }

    pub fn is_local(&self) -> bool {
        self.binding == elf::STB_LOCAL
    }

    pub fn is_weak(&self) -> bool {
        self.binding == elf::STB_WEAK
    }
}

/// Limits the total length of the names in a table. They may share their bytes, so a small file
/// could otherwise hold quadratically much text.
pub struct NameBudget(usize);

impl NameBudget {
    pub fn for_file(bytes: &[u8]) -> NameBudget {
        NameBudget(bytes.len().saturating_mul(64))
    }

    pub fn spend<'a>(&mut self, name: &'a [u8]) -> Result<&'a [u8]> {
        let left = self.0.checked_sub(name.len());
        self.0 = left.ok_or(Error::Damaged(
            "its names are over 64 times as long as it is",
        ))?;
        Ok(name)
    }
}

impl<'a> ElfFile<'a> {
    /// The entries of the first section of type `SHT_SYMTAB` or `SHT_DYNSYM`, by index. Empty if
    /// there is none.
    pub fn section_symbols(&self, kind: elf::SectionType) -> Result<Vec<SymbolEntry<'a>>> {
        let Some(section) = self.section_of(kind) else {
            return Ok(Vec::new());
        };
        self.decode_symbols(self.section_bytes(section)?, self.linked_strings(section)?)
    }

    /// The dynamic symbols that a loader can reach, by index.
    pub fn loaded_symbols(&self) -> Result<Vec<SymbolEntry<'a>>> {
        let mut highest = 0;
        for table in RelocationTable::ALL {
            highest = self
                .relocations(table)?
                .iter()
                .map(|entry| entry.symbol)
                .fold(highest, u32::max);
        }
        self.loaded_symbols_through(highest)
    }

    /// No tag gives the size of the table. The hash table covers the exports, but a GNU one need
    /// not cover the imports, so the caller passes the highest index that a relocation names.
    pub(crate) fn loaded_symbols_through(&self, highest: u32) -> Result<Vec<SymbolEntry<'a>>> {
        let hashed = if self.class.is_64() {
            self.hashed_symbols::<Elf64>()
        } else {
            self.hashed_symbols::<Elf32>()
        }?;
        let relocated = if highest == 0 {
            0
        } else {
            u64::from(highest) + 1
        };
        let size = relocated.max(hashed.into()) * self.class.symbol_size();
        let table = self.unsized_table(elf::DT_SYMTAB)?.get(..size as usize);
        self.decode_symbols(
            table.ok_or(Error::Damaged("the symbol table is too long"))?,
            self.dynamic.strings,
        )
    }

    fn hashed_symbols<Elf: FileHeader<Endian = Endianness>>(&self) -> Result<u32> {
        if self.tag(elf::DT_HASH).is_some() {
            Ok(
                HashTable::<Elf>::parse(self.endian, self.unsized_table(elf::DT_HASH)?)?
                    .symbol_table_length(),
            )
        } else if self.tag(elf::DT_GNU_HASH).is_some() {
            let table =
                GnuHashTable::<Elf>::parse(self.endian, self.unsized_table(elf::DT_GNU_HASH)?)?;
            Ok(table
                .symbol_table_length(self.endian)
                .unwrap_or(table.symbol_base()))
        } else {
            Ok(0)
        }
    }

    fn decode_symbols(&self, table: &[u8], strings: &'a [u8]) -> Result<Vec<SymbolEntry<'a>>> {
        if self.class.is_64() {
            self.decode_class::<Elf64>(table, strings)
        } else {
            self.decode_class::<Elf32>(table, strings)
        }
    }

    fn decode_class<Elf: FileHeader<Endian = Endianness>>(
        &self,
        table: &[u8],
        strings: &'a [u8],
    ) -> Result<Vec<SymbolEntry<'a>>> {
        let entries = pod::slice_from_all_bytes::<Elf::Sym>(table)
            .map_err(|()| Error::Damaged("a symbol table ends inside an entry"))?;
        let mut budget = NameBudget::for_file(self.bytes);
        let mut symbols = Vec::with_capacity(entries.len());
        for raw in entries {
            let name = match raw.st_name(self.endian) {
                0 => &[],
                offset => budget.spend(string_at(strings, offset.into())?)?,
            };
            symbols.push(SymbolEntry {
                name,
                value: raw.st_value(self.endian).into(),
                size: raw.st_size(self.endian).into(),
                kind: raw.st_type(),
                binding: raw.st_bind(),
                visibility: raw.st_visibility(),
                other: raw.st_other().0,
                section: raw.st_shndx(self.endian),
            });
        }
        Ok(symbols)
    }
}
