//! The one reader of linked ELF files, for any machine, class and byte order.
//!
//! A file has two descriptions of itself. A loader reads only the program headers and the dynamic
//! section that they lead to. Linkers and debuggers read the section headers, which may be missing
//! or false in a file that runs well. A file of debug information is the opposite case: its
//! sections are sound, and its segments describe another file.
//!
//! So [`ElfFile::parse`] reads what it can of both, and each caller insists on the one that it
//! needs, with [`ElfFile::check_segments`] or [`ElfFile::check_sections`].

mod dynamic;
mod headers;
mod notes;
mod relocations;
mod symbols;
#[cfg(test)]
mod tests;
mod versions;

use std::ops::Range;

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;
use sotrim_isa::Arch;

use crate::encoding::{Class, little_endian};
use crate::error::{Error, Result};
pub use dynamic::{DynamicSection, LinkInterface};
pub use headers::{ProgramHeader, SectionHeader, SectionTableFields};
pub use notes::{Note, parse_notes};
pub use relocations::RelocationTable;
pub use symbols::{NameBudget, SymbolEntry};
pub use versions::{DefinedVersion, NeededVersion, SymbolVersions};

type Elf32 = FileHeader32<Endianness>;
type Elf64 = FileHeader64<Endianness>;

pub struct ElfFile<'a> {
    pub bytes: &'a [u8],
    pub class: Class,
    pub endian: Endianness,
    pub kind: elf::FileType,
    /// `e_machine`.
    pub machine: u16,
    /// `e_flags`.
    pub flags: u32,
    /// `e_entry`.
    pub entry: u64,
    /// Where the program headers are in the file.
    pub segment_table: Range<u64>,
    pub segments: Vec<ProgramHeader>,
    pub section_table: SectionTableFields,
    /// By index. Empty if the table cannot be read.
    pub sections: Vec<SectionHeader<'a>>,
    /// What `PT_DYNAMIC` holds. Empty if there is none, or if it cannot be read.
    pub dynamic: DynamicSection<'a>,
    section_fault: Option<Error>,
    dynamic_fault: Option<Error>,
}

impl<'a> ElfFile<'a> {
    /// Fails only if the file header or the program headers cannot be read.
    pub fn parse(bytes: &'a [u8]) -> Result<ElfFile<'a>> {
        match bytes {
            [0x7f, b'E', b'L', b'F', 1, ..] => ElfFile::parse_class::<Elf32>(bytes),
            [0x7f, b'E', b'L', b'F', ..] => ElfFile::parse_class::<Elf64>(bytes),
            _ => Err(Error::NotElf),
        }
    }

    fn parse_class<Elf: FileHeader<Endian = Endianness>>(bytes: &'a [u8]) -> Result<ElfFile<'a>> {
        let header = Elf::parse(bytes)?;
        let endian = header.endian()?;
        let program_headers = header.program_headers(endian, bytes)?;
        let first_header: u64 = header.e_phoff(endian).into();
        let (sections, section_fault) = headers::read_sections(header, endian, bytes);
        let mut file = ElfFile {
            bytes,
            class: Class {
                word: size_of::<Elf::Word>() as u64,
            },
            endian,
            kind: header.e_type(endian),
            machine: header.e_machine(endian).0,
            flags: header.e_flags(endian).0,
            entry: header.e_entry(endian).into(),
            segment_table: first_header..first_header + size_of_val(program_headers) as u64,
            segments: program_headers
                .iter()
                .map(|raw| ProgramHeader::new(raw, endian))
                .collect(),
            section_table: SectionTableFields::new(header, endian),
            sections,
            dynamic: DynamicSection::default(),
            section_fault,
            dynamic_fault: None,
        };
        file.dynamic_fault = file.read_dynamic_segment().err();
        Ok(file)
    }

    /// Whether it is a program or a shared library, rather than an object or a core dump.
    pub fn is_linked(&self) -> bool {
        [elf::ET_DYN, elf::ET_EXEC].contains(&self.kind)
    }

    /// Whether it is a program that loads only at the addresses that it was linked for.
    pub fn is_fixed(&self) -> bool {
        self.kind == elf::ET_EXEC
    }

    /// The machine, if sotrim supports it.
    pub fn arch(&self) -> Result<Arch> {
        if self.endian == Endianness::Big {
            return Err(Error::BigEndian);
        }
        Arch::from_elf(self.machine, self.class.word as u8).ok_or(Error::Machine(self.machine))
    }

    /// Fails unless the file holds all that its segments map, and its dynamic section with that
    /// section's strings.
    pub fn check_segments(&self) -> Result<()> {
        if self.loads().any(|load| self.segment_bytes(load).is_none()) {
            return Err(Error::Damaged("a segment lies outside the file"));
        }
        self.dynamic_fault.map_or(Ok(()), Err)
    }

    /// Fails if the section headers or their names cannot be read. Having none is no fault.
    pub fn check_sections(&self) -> Result<()> {
        self.section_fault.map_or(Ok(()), Err)
    }

    pub fn segments_of(&self, kind: elf::ProgramType) -> impl Iterator<Item = &ProgramHeader> {
        self.segments
            .iter()
            .filter(move |segment| segment.kind == kind)
    }

    /// The size of the sections that are not loaded, such as symbols and debug information.
    pub fn unloaded_bytes(&self) -> u64 {
        let is_unloaded = |section: &&SectionHeader| {
            section.flags.0 & elf::SHF_ALLOC.0 == 0 && section.name != b".shstrtab"
        };
        let sections = self.sections.iter().filter(is_unloaded);
        let stored = sections.filter_map(|section| self.section_bytes(section).ok());
        stored.map(|bytes| bytes.len() as u64).sum()
    }

    pub fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.segments_of(elf::PT_LOAD)
    }

    pub fn section_named(&self, name: &[u8]) -> Option<&SectionHeader<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// The first section of this type.
    pub fn section_of(&self, kind: elf::SectionType) -> Option<&SectionHeader<'a>> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    /// `None` if the segment lies outside the file.
    pub fn segment_bytes(&self, segment: &ProgramHeader) -> Option<&'a [u8]> {
        slice(self.bytes, segment.offset, segment.file_size)
    }

    /// Empty for a section that takes no room in the file.
    pub fn section_bytes(&self, section: &SectionHeader) -> Result<&'a [u8]> {
        slice(self.bytes, section.offset, section.file_size())
            .ok_or(Error::Damaged("a section lies outside the file"))
    }

    /// The bytes that are loaded at `address` and after it, up to the end of what its segment takes
    /// from the file.
    pub fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        self.loads().find_map(|load| {
            let skipped = address
                .checked_sub(load.address)
                .filter(|&skipped| skipped < load.file_size)?;
            self.segment_bytes(load)?.get(skipped as usize..)
        })
    }

    /// Where in the file some of its bytes are. `None` for an empty slice.
    pub fn range_of(&self, part: &[u8]) -> Option<Range<usize>> {
        let start = self.bytes.element_offset(part.first()?)?;
        Some(start..start + part.len())
    }

    /// A number of at most eight bytes, in the file's byte order.
    pub fn number(&self, bytes: &[u8]) -> u64 {
        match self.endian {
            Endianness::Little => little_endian(bytes),
            Endianness::Big => bytes
                .iter()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        }
    }

    /// The path in `PT_INTERP`.
    pub fn interpreter(&self) -> Result<Option<&'a [u8]>> {
        // A file of debug information keeps the program headers, with nothing in them.
        let Some(segment) = self
            .segments_of(elf::PT_INTERP)
            .find(|segment| segment.file_size > 0)
        else {
            return Ok(None);
        };
        let path = self
            .segment_bytes(segment)
            .and_then(|bytes| string_at(bytes, 0).ok());
        path.map(Some)
            .ok_or(Error::Damaged("the path of its loader cannot be read"))
    }
}

/// An empty range is sound wherever it starts.
fn slice(bytes: &[u8], offset: u64, size: u64) -> Option<&[u8]> {
    if size == 0 {
        return Some(&[]);
    }
    bytes
        .get(usize::try_from(offset).ok()?..)?
        .get(..usize::try_from(size).ok()?)
}

fn string_at(strings: &[u8], offset: u64) -> Result<&[u8]> {
    let rest = usize::try_from(offset)
        .ok()
        .and_then(|offset| strings.get(offset..));
    match std::ffi::CStr::from_bytes_until_nul(rest.unwrap_or_default()) {
        Ok(text) => Ok(text.to_bytes()),
        Err(_) => Err(Error::Damaged("a name lies outside the string table")),
    }
}
