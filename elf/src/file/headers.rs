//! Program headers and section headers, in one form for both classes and byte orders.

use std::ops::Range;

use object::read::elf::{FileHeader, SectionHeader as _};
use object::{Endianness, elf};

use super::NameBudget;
use crate::Error;

#[derive(Clone, Copy, Debug)]
pub struct ProgramHeader {
    pub kind: elf::ProgramType,
    pub flags: elf::ProgramFlags,
    pub offset: u64,
    pub file_size: u64,
    pub address: u64,
    pub memory_size: u64,
    pub align: u64,
}

impl ProgramHeader {
    pub(super) fn new(
        raw: &impl object::read::elf::ProgramHeader<Endian = Endianness>,
        endian: Endianness,
    ) -> Self {
        let (offset, file_size) = raw.file_range(endian);
        ProgramHeader {
            kind: raw.p_type(endian),
            flags: raw.p_flags(endian),
            offset,
            file_size,
            address: raw.p_vaddr(endian).into(),
            memory_size: raw.p_memsz(endian).into(),
            align: raw.p_align(endian).into(),
        }
    }

    pub fn is_writable(&self) -> bool {
        self.flags.contains(elf::PF_W)
    }

    pub fn is_executable(&self) -> bool {
        self.flags.contains(elf::PF_X)
    }

    /// The load bias: what is added to an offset in the file to get its address.
    pub fn bias(&self) -> u64 {
        self.address.wrapping_sub(self.offset)
    }

    pub fn memory(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.memory_size)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SectionHeader<'a> {
    /// Empty if it cannot be read.
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub align: u64,
    pub link: u32,
}

impl SectionHeader<'_> {
    pub fn is_loaded(&self) -> bool {
        self.flags.contains(elf::SHF_ALLOC)
    }

    pub fn file_size(&self) -> u64 {
        if self.kind == elf::SHT_NOBITS {
            0
        } else {
            self.size
        }
    }
}

/// The fields of the file header that place the section headers, whether or not they are right.
#[derive(Clone, Copy, Debug)]
pub struct SectionTableFields {
    pub offset: u64,
    pub count: u16,
    pub entry_size: u16,
    /// `e_shstrndx`.
    pub names: u16,
}

impl SectionTableFields {
    pub(super) fn new(header: &impl FileHeader<Endian = Endianness>, endian: Endianness) -> Self {
        SectionTableFields {
            offset: header.e_shoff(endian).into(),
            count: header.e_shnum(endian),
            entry_size: header.e_shentsize(endian),
            names: header.e_shstrndx(endian).0,
        }
    }
}

/// As much of the section headers as can be read, and the first fault that was met.
pub(super) fn read_sections<'a, Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    endian: Endianness,
    bytes: &'a [u8],
) -> (Vec<SectionHeader<'a>>, Option<Error>) {
    let table = match header.section_headers(endian, bytes) {
        Ok(table) => table,
        Err(cause) => return (Vec::new(), Some(cause.into())),
    };
    let (names, mut fault) = match header.section_strings(endian, bytes, table) {
        Ok(names) => (names, None),
        Err(cause) => (Default::default(), Some(cause.into())),
    };
    let mut budget = NameBudget::for_file(bytes);
    let mut sections = Vec::with_capacity(table.len());
    for raw in table {
        let kind = raw.sh_type(endian);
        let mut name: &[u8] = &[];
        // A name that fails has been searched to the end of its table, so no more are tried after
        // one.
        if kind != elf::SHT_NULL && fault.is_none() {
            match raw
                .name(endian, names)
                .map_err(Error::from)
                .and_then(|name| budget.spend(name))
            {
                Ok(found) => name = found,
                Err(cause) => fault = Some(cause),
            }
        }
        sections.push(SectionHeader {
            name,
            kind,
            flags: raw.sh_flags(endian),
            address: raw.sh_addr(endian).into(),
            offset: raw.sh_offset(endian).into(),
            size: raw.sh_size(endian).into(),
            align: raw.sh_addralign(endian).into(),
            link: raw.sh_link(endian),
        });
    }
    (sections, fault)
}
