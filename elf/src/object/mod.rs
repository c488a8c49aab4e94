//! A program or library as a loader sees it: through its program headers and dynamic section.

mod relocations;
mod symbols;

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, DynamicTag};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use sotrim_isa::Arch;

pub use relocations::{Packing, Relocation};
pub use symbols::{GlobalSymbol, Symbols};

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file")]
    NotElf,
    #[error("a big-endian file, which sotrim does not read")]
    BigEndian,
    #[error("not a shared library")]
    NotShared,
    #[error("made for machine {0}, which is not AArch64, x86-64, ARM or i386")]
    Machine(u16),
    #[error("damaged or cut short: {0}")]
    Damaged(&'static str),
    #[error("damaged or cut short: {0}")]
    Headers(#[from] object::Error),
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Segment {
    pub kind: elf::ProgramType,
    pub is_writable: bool,
    pub is_executable: bool,
    pub offset: u64,
    pub file_size: u64,
    pub address: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl Segment {
    /// What leads from an offset in the file to its address.
    pub fn bias(&self) -> u64 {
        self.address.wrapping_sub(self.offset)
    }

    pub fn memory(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.memory_size)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub is_loaded: bool,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
}

/// The fields of the file header that place the section headers, whether or not they are right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SectionFields {
    pub offset: u64,
    pub count: u16,
    pub entry_size: u16,
    pub names: u16,
}

pub struct LinkedFile<'a> {
    pub arch: Arch,
    pub interpreter: Option<&'a [u8]>,
    pub(crate) bytes: &'a [u8],
    pub(crate) is_position_independent: bool,
    pub(crate) program_headers: Range<u64>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) section_fields: SectionFields,
    /// Empty if they cannot be read, which most loaders do not mind.
    pub(crate) sections: Vec<Section<'a>>,
    tags: Vec<(DynamicTag, u64)>,
    strings: &'a [u8],
}

impl<'a> LinkedFile<'a> {
    /// Reads a program or a shared library.
    pub fn parse(bytes: &'a [u8]) -> Result<LinkedFile<'a>> {
        match bytes {
            [0x7f, b'E', b'L', b'F', _, 2, ..] => Err(Error::BigEndian),
            [0x7f, b'E', b'L', b'F', 1, ..] => LinkedFile::parse_class::<elf::FileHeader32<LE>>(bytes),
            [0x7f, b'E', b'L', b'F', ..] => LinkedFile::parse_class::<elf::FileHeader64<LE>>(bytes),
            _ => Err(Error::NotElf),
        }
    }

    fn parse_class<Elf: FileHeader<Endian = LE>>(bytes: &'a [u8]) -> Result<LinkedFile<'a>> {
        let header = Elf::parse(bytes)?;
        if ![elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type(LE)) {
            return Err(Error::NotShared);
        }
        let arch = Arch::from_elf(header.e_machine(LE).0, size_of::<Elf::Word>() as u8)
            .ok_or(Error::Machine(header.e_machine(LE).0))?;
        let headers = header.program_headers(LE, bytes)?;
        let first_header: u64 = header.e_phoff(LE).into();
        let mut object = LinkedFile {
            arch,
            interpreter: None,
            bytes,
            is_position_independent: header.e_type(LE) == elf::ET_DYN,
            program_headers: first_header..first_header + size_of_val(headers) as u64,
            segments: headers.iter().map(segment).collect(),
            section_fields: SectionFields {
                offset: header.e_shoff(LE).into(),
                count: header.e_shnum(LE),
                entry_size: header.e_shentsize(LE),
                names: header.e_shstrndx(LE).0,
            },
            sections: sections(header, bytes).unwrap_or_default(),
            tags: Vec::new(),
            strings: &[],
        };
        // A file of debug information keeps the program headers, with nothing in them.
        for header in headers.iter().filter(|header| header.file_range(LE).1 > 0) {
            object.interpreter = object.interpreter.or(header.interpreter(LE, bytes)?);
            if let Some(entries) = header.dynamic(LE, bytes)? {
                let tags = entries.iter().map(|entry| (entry.tag(LE), entry.val(LE)));
                object.tags = tags.take_while(|(tag, _)| *tag != elf::DT_NULL).collect();
            }
        }
        let is_cut = |load: &Segment| load.offset.saturating_add(load.file_size) > bytes.len() as u64;
        if object.loads().any(|load| load.file_size > 0 && is_cut(load)) {
            return Err(Error::Damaged("a segment lies outside the file"));
        }
        object.strings = object.table(elf::DT_STRTAB, elf::DT_STRSZ)?;
        Ok(object)
    }

    pub fn is_64(&self) -> bool {
        self.arch.convention().pointer_size == 8
    }

    pub fn is_dynamic(&self) -> bool {
        !self.tags.is_empty()
    }

    /// Its headers say so, and `dlopen` refuses it.
    pub fn is_only_program(&self) -> bool {
        !self.is_position_independent || self.tag(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    /// A library may have an interpreter too, as libc does, but then it mostly has a soname.
    pub fn is_program(&self) -> bool {
        self.is_only_program() || self.interpreter.is_some() && self.tag(elf::DT_SONAME).is_none()
    }

    pub fn soname(&self) -> Result<Option<&'a [u8]>> {
        Ok(self.tag_strings(elf::DT_SONAME)?.pop())
    }

    pub fn needed(&self) -> Result<Vec<&'a [u8]>> {
        self.tag_strings(elf::DT_NEEDED)
    }

    pub fn rpath(&self) -> Result<Option<&'a [u8]>> {
        Ok(self.tag_strings(elf::DT_RPATH)?.pop())
    }

    pub fn runpath(&self) -> Result<Option<&'a [u8]>> {
        Ok(self.tag_strings(elf::DT_RUNPATH)?.pop())
    }

    /// The parts of the file that only name its symbols: string tables and debug information. They are in order.
    pub fn symbol_name_ranges(&self) -> Vec<Range<usize>> {
        let names_symbols = |section: &&Section| {
            let is_debug = section.name.starts_with(b".debug") || section.name.starts_with(b".zdebug_");
            !section.is_loaded && (section.kind == elf::SHT_STRTAB || is_debug)
        };
        let sections = self.sections.iter().filter(names_symbols).filter_map(|section| self.section_bytes(section));
        let mut ranges: Vec<_> = (sections.chain([self.strings]))
            .filter_map(|part| self.bytes.element_offset(part.first()?).map(|start| start..start + part.len()))
            .collect();
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    pub(crate) fn section_bytes(&self, section: &Section) -> Option<&'a [u8]> {
        self.bytes.get(section.offset as usize..)?.get(..section.size as usize)
    }

    pub(crate) fn segments_of(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    pub(crate) fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments_of(elf::PT_LOAD)
    }

    pub(crate) fn tag(&self, wanted: DynamicTag) -> Option<u64> {
        self.tags.iter().rfind(|(tag, _)| *tag == wanted).map(|(_, value)| *value)
    }

    fn tag_strings(&self, wanted: DynamicTag) -> Result<Vec<&'a [u8]>> {
        self.tags.iter().filter(|(tag, _)| *tag == wanted).map(|(_, offset)| self.string(*offset)).collect()
    }

    fn string(&self, offset: u64) -> Result<&'a [u8]> {
        let text = self.strings.get(offset as usize..).and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
        text.map(|text| text.to_bytes()).ok_or(Error::Damaged("a name lies outside the string table"))
    }

    /// From the address in `tag` to the end of its segment's bytes. Empty without the tag.
    fn bytes_at(&self, tag: DynamicTag) -> Result<&'a [u8]> {
        let Some(address) = self.tag(tag) else { return Ok(&[]) };
        let rest = self.loads().find_map(|load| {
            let skipped = address.checked_sub(load.address).filter(|&skipped| skipped < load.file_size)?;
            self.bytes.get((load.offset + skipped) as usize..(load.offset + load.file_size) as usize)
        });
        rest.ok_or(Error::Damaged("a dynamic table lies outside the segments"))
    }

    fn table(&self, address: DynamicTag, size: DynamicTag) -> Result<&'a [u8]> {
        match self.tag(size) {
            None | Some(0) => Ok(&[]),
            Some(size) => {
                self.bytes_at(address)?.get(..size as usize).ok_or(Error::Damaged("a dynamic table is too long"))
            }
        }
    }
}

fn segment(header: &impl ProgramHeader<Endian = LE>) -> Segment {
    let (offset, file_size) = header.file_range(LE);
    Segment {
        kind: header.p_type(LE),
        is_writable: header.p_flags(LE).0 & elf::PF_W.0 != 0,
        is_executable: header.p_flags(LE).0 & elf::PF_X.0 != 0,
        offset,
        file_size,
        address: header.p_vaddr(LE).into(),
        memory_size: header.p_memsz(LE).into(),
        alignment: header.p_align(LE).into(),
    }
}

fn sections<'a, Elf: FileHeader<Endian = LE>>(header: &Elf, bytes: &'a [u8]) -> Option<Vec<Section<'a>>> {
    let headers = header.section_headers(LE, bytes).ok()?;
    let names = header.section_strings(LE, bytes, headers).unwrap_or_default();
    let section = |section: &Elf::SectionHeader| Section {
        name: section.name(LE, names).unwrap_or_default(),
        kind: section.sh_type(LE),
        is_loaded: section.sh_flags(LE).0 & elf::SHF_ALLOC.0 != 0,
        offset: section.sh_offset(LE).into(),
        size: section.sh_size(LE).into(),
        link: section.sh_link(LE),
    };
    Some(headers.iter().map(section).collect())
}
