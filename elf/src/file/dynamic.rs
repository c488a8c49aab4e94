//! The dynamic section: a list of tags, most of which give the address or size of a table or name a
//! library.

use object::elf::{self, DynamicTag};

use super::{ElfFile, SectionHeader, SymbolEntry, SymbolVersions, string_at};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct DynamicSection<'a> {
    /// Up to the first `DT_NULL`.
    pub tags: Vec<(DynamicTag, u64)>,
    /// The dynamic string table.
    pub strings: &'a [u8],
}

impl<'a> DynamicSection<'a> {
    /// Of several entries with one tag, loaders take the last.
    pub fn tag(&self, wanted: DynamicTag) -> Option<u64> {
        self.tags
            .iter()
            .rfind(|(tag, _)| *tag == wanted)
            .map(|(_, value)| *value)
    }

    /// The strings of all entries with this tag.
    pub fn names(&self, wanted: DynamicTag) -> Result<Vec<&'a [u8]>> {
        let entries = self.tags.iter().filter(|(tag, _)| *tag == wanted);
        entries
            .map(|&(_, offset)| string_at(self.strings, offset))
            .collect()
    }
}

/// What a linker reads of a shared library.
pub struct LinkInterface<'a> {
    pub dynamic: DynamicSection<'a>,
    pub symbols: Vec<SymbolEntry<'a>>,
    pub versions: SymbolVersions<'a>,
}

impl<'a> ElfFile<'a> {
    pub fn tag(&self, wanted: DynamicTag) -> Option<u64> {
        self.dynamic.tag(wanted)
    }

    pub fn is_dynamic(&self) -> bool {
        !self.dynamic.tags.is_empty()
    }

    /// The table whose address and size these tags give. Empty if the file has none.
    pub fn table(&self, address: DynamicTag, size: DynamicTag) -> Result<&'a [u8]> {
        match self.tag(size) {
            None | Some(0) => Ok(&[]),
            Some(size) => {
                let table = self.unsized_table(address)?.get(..size as usize);
                table.ok_or(Error::Damaged("a dynamic table is too long"))
            }
        }
    }

    /// A table whose size no tag gives, with all that follows it in its segment. Empty if the file
    /// has none.
    pub(super) fn unsized_table(&self, address: DynamicTag) -> Result<&'a [u8]> {
        let Some(address) = self.tag(address) else {
            return Ok(&[]);
        };
        self.bytes_from(address)
            .ok_or(Error::Damaged("a dynamic table lies outside the segments"))
    }

    /// Other linkers go by the section headers, and the stubs that `llvm-ifs` writes have nothing
    /// else. So the segments are read only in a file that has no header for its dynamic section.
    pub fn link_interface(&self) -> Result<LinkInterface<'a>> {
        self.check_sections()?;
        let Some(section) = self.section_of(elf::SHT_DYNAMIC) else {
            self.check_segments()?;
            let (symbols, versions) = (self.loaded_symbols()?, self.loaded_versions()?);
            return Ok(LinkInterface {
                dynamic: self.dynamic.clone(),
                symbols,
                versions,
            });
        };
        let tags = self.decode_tags(self.section_bytes(section)?)?;
        let dynamic = DynamicSection {
            tags,
            strings: self.linked_strings(section)?,
        };
        let (symbols, versions) = (
            self.section_symbols(elf::SHT_DYNSYM)?,
            self.section_versions(dynamic.strings)?,
        );
        Ok(LinkInterface {
            dynamic,
            symbols,
            versions,
        })
    }

    /// The string table that a section's header links to.
    pub(crate) fn linked_strings(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        match self.sections.get(section.link as usize) {
            Some(strings) if strings.kind == elf::SHT_STRTAB => self.section_bytes(strings),
            _ => Err(Error::Damaged("a section does not link to a string table")),
        }
    }

    pub(super) fn read_dynamic_segment(&mut self) -> Result<()> {
        // A file of debug information keeps the program headers, with nothing in them.
        let Some(segment) = self
            .segments_of(elf::PT_DYNAMIC)
            .filter(|segment| segment.file_size > 0)
            .last()
        else {
            return Ok(());
        };
        let bytes = self
            .segment_bytes(segment)
            .ok_or(Error::Damaged("the dynamic section lies outside the file"))?;
        self.dynamic.tags = self.decode_tags(bytes)?;
        self.dynamic.strings = self.table(elf::DT_STRTAB, elf::DT_STRSZ)?;
        Ok(())
    }

    fn decode_tags(&self, bytes: &[u8]) -> Result<Vec<(DynamicTag, u64)>> {
        let word = self.class.word as usize;
        if !bytes.len().is_multiple_of(2 * word) {
            return Err(Error::Damaged("the dynamic section ends inside an entry"));
        }
        let entries = bytes.chunks_exact(2 * word).map(|entry| {
            let (tag, value) = entry.split_at(word);
            (
                DynamicTag(self.class.sign_extend(self.number(tag))),
                self.number(value),
            )
        });
        Ok(entries
            .take_while(|(tag, _)| *tag != elf::DT_NULL)
            .collect())
    }
}
