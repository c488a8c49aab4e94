//! Finds the tables of dynamic relocations. [`packing`](crate::packing) has their formats.

use object::elf;

use super::ElfFile;
use crate::error::{Error, Result};
use crate::packing::{DynamicRelocation, aps2, relr};

/// The tables whose entries have a type and a symbol. RELR's have neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationTable {
    Rel,
    Rela,
    /// `DT_JMPREL`, which the PLT indexes.
    Plt,
    AndroidRel,
    AndroidRela,
}

impl RelocationTable {
    pub const ALL: [RelocationTable; 5] = [
        Self::Rel,
        Self::Rela,
        Self::Plt,
        Self::AndroidRel,
        Self::AndroidRela,
    ];

    pub fn is_aps2(self) -> bool {
        matches!(self, Self::AndroidRel | Self::AndroidRela)
    }

    /// The tags of its address and its size.
    pub fn tags(self) -> [elf::DynamicTag; 2] {
        match self {
            Self::Rel => [elf::DT_REL, elf::DT_RELSZ],
            Self::Rela => [elf::DT_RELA, elf::DT_RELASZ],
            Self::Plt => [elf::DT_JMPREL, elf::DT_PLTRELSZ],
            Self::AndroidRel => [elf::DT_ANDROID_REL, elf::DT_ANDROID_RELSZ],
            Self::AndroidRela => [elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELASZ],
        }
    }
}

impl<'a> ElfFile<'a> {
    /// Whether the table's entries hold their addends. Otherwise the relocated words do.
    pub fn has_addends(&self, table: RelocationTable) -> bool {
        match table {
            RelocationTable::Rel | RelocationTable::AndroidRel => false,
            RelocationTable::Rela | RelocationTable::AndroidRela => true,
            RelocationTable::Plt => self
                .tag(elf::DT_PLTREL)
                .map_or(self.class.is_64(), |format| format == elf::DT_RELA.0 as u64),
        }
    }

    /// The entries of a table in their order. Empty if the file has no such table.
    pub fn relocations(&self, table: RelocationTable) -> Result<Vec<DynamicRelocation>> {
        let bytes = self.relocation_bytes(table)?;
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        if table.is_aps2() {
            // No file has more words to relocate than it has bytes.
            let entries = aps2::unpack(self.class, bytes, self.bytes.len());
            return entries.ok_or(Error::Damaged("the packed relocations do not decode"));
        }
        let word = self.class.word as usize;
        let words = if self.has_addends(table) { 3 } else { 2 };
        let decode = |entry: &[u8]| {
            let (address, info) = (
                self.number(&entry[..word]),
                self.number(&entry[word..2 * word]),
            );
            let addend = self.class.sign_extend(self.number(&entry[2 * word..]));
            DynamicRelocation::from_info(self.class, address, info, addend)
        };
        Ok(bytes.chunks_exact(word * words).map(decode).collect())
    }

    fn relocation_bytes(&self, table: RelocationTable) -> Result<&'a [u8]> {
        let [address, size] = table.tags();
        let bytes = self.table(address, size)?;
        if matches!(table, RelocationTable::Rel | RelocationTable::Rela) {
            // Some linkers count the PLT's table as the end of the ordinary one.
            let calls = self.relocation_bytes(RelocationTable::Plt)?;
            if bytes.as_ptr_range().end == calls.as_ptr_range().end {
                return Ok(&bytes[..bytes.len().saturating_sub(calls.len())]);
            }
        }
        Ok(bytes)
    }

    /// The words that RELR relocates, under the standard tags or under Android's.
    pub fn relr_addresses(&self) -> Result<Vec<u64>> {
        let mut addresses = Vec::new();
        for (address, size) in [
            (elf::DT_RELR, elf::DT_RELRSZ),
            (elf::DT_ANDROID_RELR, elf::DT_ANDROID_RELRSZ),
        ] {
            let words = self
                .table(address, size)?
                .chunks_exact(self.class.word as usize);
            addresses.extend(relr::unpack(
                self.class,
                words.map(|word| self.number(word)),
            ));
        }
        Ok(addresses)
    }
}
