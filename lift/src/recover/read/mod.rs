//! A linked library's headers and tables, with the addresses that it was linked for.

pub mod frames;
pub mod lsda;
pub mod notes;
mod relocations;
mod symbols;

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, DynamicTag, FileHeader32, FileHeader64, ProgramType};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use sotrim_cfg::Segment;
use sotrim_cfg::{Name, VersionDefinition};
use sotrim_elf::Family;
use sotrim_isa::Arch;

use crate::recover::error::{Attempt, damaged, obstacle, require};
pub use relocations::Relocation;
pub use symbols::{DynamicSymbol, Home};

/// Offsets in code and unwind tables have 32 bits and a sign.
const LARGEST_IMAGE: u64 = 1 << 31;
const PAGE_SIZES: std::ops::RangeInclusive<u64> = 1 << 12..=1 << 21;

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: u64,
    pub address: u64,
    pub size: u64,
    pub align: u64,
    /// Its header names another section, by an index that does not last.
    pub is_linked: bool,
    /// Empty if it takes no room in the file.
    pub bytes: &'a [u8],
}

impl Section<'_> {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    pub fn is_loaded(&self) -> bool {
        self.flags & elf::SHF_ALLOC.0 != 0
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags & elf::SHF_EXECINSTR.0 != 0
    }

    pub fn is_writable(&self) -> bool {
        self.flags & elf::SHF_WRITE.0 != 0
    }

    pub fn is_tls(&self) -> bool {
        self.flags & elf::SHF_TLS.0 != 0
    }

    /// Zeroed thread-local data has addresses that also belong to what follows it.
    pub fn takes_memory(&self) -> bool {
        self.is_loaded() && !(self.is_tls() && self.kind == elf::SHT_NOBITS)
    }
}

pub struct Library<'a> {
    pub bytes: &'a [u8],
    pub arch: Arch,
    pub family: Option<Family>,
    pub header_flags: u32,
    pub page: u64,
    pub segments: Vec<Segment>,
    /// Those that have a size: the loaded ones by address, and then the rest.
    pub sections: Vec<Section<'a>>,
    pub tags: Vec<(DynamicTag, u64)>,
    strings: &'a [u8],
    /// Under their own indices.
    pub symbols: Vec<DynamicSymbol>,
    pub versions: Vec<VersionDefinition>,
    /// Whether it asks glibc for the version that stands for RELR.
    pub needs_relr_version: bool,
    /// In the loader's order.
    pub relocations: Vec<Relocation>,
    /// Those that the PLT indexes.
    pub call_relocations: Vec<Relocation>,
}

impl<'a> Library<'a> {
    pub fn read(bytes: &'a [u8], family: Option<Family>) -> Attempt<Library<'a>> {
        match bytes.get(4) {
            Some(1) => Library::read_class::<FileHeader32<LE>>(bytes, family),
            _ => Library::read_class::<FileHeader64<LE>>(bytes, family),
        }
    }

    fn read_class<Elf: FileHeader<Endian = LE>>(bytes: &'a [u8], family: Option<Family>) -> Attempt<Library<'a>> {
        let header = Elf::parse(bytes)?;
        let arch = Arch::from_elf(header.e_machine(LE).0, size_of::<Elf::Word>() as u8);
        let table = header.sections(LE, bytes)?;
        let mut library = Library {
            bytes,
            arch: arch.ok_or_else(|| obstacle("its machine is not known"))?,
            family,
            header_flags: header.e_flags(LE).0,
            page: 0,
            segments: Vec::new(),
            sections: Vec::new(),
            tags: Vec::new(),
            strings: &[],
            symbols: Vec::new(),
            versions: Vec::new(),
            needs_relr_version: false,
            relocations: Vec::new(),
            call_relocations: Vec::new(),
        };
        require!(!table.is_empty(), "it has no section headers to tell its tables from its data");
        for segment in header.program_headers(LE, bytes)? {
            let (offset, file_size) = segment.file_range(LE);
            let (address, memory_size) = (segment.p_vaddr(LE).into(), segment.p_memsz(LE).into());
            let (kind, flags, align) = (segment.p_type(LE).0, segment.p_flags(LE).0, segment.p_align(LE).into());
            library.segments.push(Segment { kind, flags, offset, address, file_size, memory_size, align });
            if let Some(entries) = segment.dynamic(LE, bytes)? {
                let tags = entries.iter().map(|entry| (entry.tag(LE), entry.val(LE)));
                library.tags = tags.take_while(|(tag, _)| *tag != elf::DT_NULL).collect();
            }
        }
        library.check_segments()?;

        let mut end = header.e_shoff(LE).into() + (table.len() * size_of::<Elf::SectionHeader>()) as u64;
        for section in table.iter().filter(|section| section.sh_type(LE) != elf::SHT_NULL) {
            let contents = section.data(LE, bytes)?;
            end = end.max(section.file_range(LE).map_or(0, |(offset, size)| offset.saturating_add(size)));
            library.sections.push(Section {
                name: table.section_name(LE, section)?,
                kind: section.sh_type(LE),
                flags: section.sh_flags(LE).0,
                address: section.sh_addr(LE).into(),
                size: section.sh_size(LE).into(),
                align: section.sh_addralign(LE).into().max(1),
                is_linked: section.sh_link(LE) != 0,
                bytes: contents,
            });
        }
        let trailer = bytes.get(end as usize..).unwrap_or_default();
        require!(trailer.iter().all(|&byte| byte == 0), "bytes follow its last section, and may be a signature");
        library.sections.retain(|section| section.size > 0);
        library.sections.sort_by_key(|section| (!section.is_loaded(), section.address, section.takes_memory()));
        library.check_sections()?;

        library.strings = library.table(elf::DT_STRTAB, elf::DT_STRSZ)?;
        symbols::read(&mut library, &table)?;
        (library.relocations, library.call_relocations) = relocations::read(&library)?;
        Ok(library)
    }

    fn check_segments(&mut self) -> Attempt<()> {
        let fits = |it: &Segment| [it.address, it.memory_size, it.file_size].iter().all(|&value| value < LARGEST_IMAGE);
        require!(self.segments.iter().all(|it| fits(it) && it.end() < LARGEST_IMAGE), "it spans more than 2 GiB");
        let loads: Vec<Segment> = self.segments_of(elf::PT_LOAD).copied().collect();
        let is_sound = |load: &Segment| {
            load.file_size <= load.memory_size
                && (load.file_size == 0 || load.offset.saturating_add(load.file_size) <= self.bytes.len() as u64)
        };
        if !loads.iter().all(is_sound) || !loads.is_sorted_by(|one, next| one.end() <= next.address) {
            return Err(damaged("its segments overlap, or lie outside the file"));
        }
        require!(loads.first().is_some_and(|first| (first.address, first.offset) == (0, 0)), "it is prelinked");
        self.page = loads.iter().map(|load| load.align).max().unwrap_or(0);
        require!(self.page.is_power_of_two() && PAGE_SIZES.contains(&self.page), "its page size is {}", self.page);
        let is_open = |load: &Segment| load.flags & elf::PF_W.0 != 0 && load.flags & elf::PF_X.0 != 0;
        require!(!loads.iter().any(is_open), "it has a segment that is both writable and executable");
        require!(loads.iter().all(|load| load.flags & elf::PF_R.0 != 0), "it has a segment that cannot be read");
        Ok(())
    }

    /// Loaders read no section headers, so a library may work although they are false.
    fn check_sections(&self) -> Attempt<()> {
        let mut end = 0;
        for section in self.sections.iter().filter(|section| section.is_loaded()) {
            let is_near = section.address < LARGEST_IMAGE && section.size < LARGEST_IMAGE;
            let mapped = || self.load_of(section.address).filter(|load| section.range().end <= load.end());
            let agrees = |load: &Segment| {
                let is_stored = || self.bytes_at(section.range()).is_some_and(|it| std::ptr::eq(it, section.bytes));
                section.is_writable() == (load.flags & elf::PF_W.0 != 0)
                    && (!section.is_code() || load.flags & elf::PF_X.0 != 0)
                    && if section.kind == elf::SHT_NOBITS { section.is_writable() } else { is_stored() }
            };
            require!(
                is_near
                    && section.align.is_power_of_two()
                    && section.align <= self.page
                    && (!section.takes_memory() || (section.address >= end && mapped().is_some_and(agrees))),
                "its section {} does not agree with its segments",
                section.name.escape_ascii()
            );
            if section.takes_memory() {
                end = section.range().end;
            }
        }
        Ok(())
    }

    pub fn word_size(&self) -> u64 {
        self.arch.convention().pointer_size.into()
    }

    pub fn segments_of(&self, kind: ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind.0)
    }

    pub fn load_of(&self, address: u64) -> Option<&Segment> {
        self.segments_of(elf::PT_LOAD).find(|load| (load.address..load.end()).contains(&address))
    }

    pub fn section(&self, name: &[u8]) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    /// What the file holds for these addresses.
    pub fn bytes_at(&self, range: Range<u64>) -> Option<&'a [u8]> {
        let load = self.load_of(range.start)?;
        let stored = self.bytes.get(load.offset as usize..)?.get(..load.file_size as usize)?;
        stored.get((range.start - load.address) as usize..range.end.checked_sub(load.address)? as usize)
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        self.bytes_at(address..address.checked_add(self.word_size())?).map(number)
    }

    pub fn tag(&self, wanted: DynamicTag) -> Option<u64> {
        self.tags.iter().rfind(|(tag, _)| *tag == wanted).map(|(_, value)| *value)
    }

    pub fn names(&self, wanted: DynamicTag) -> Attempt<Vec<Name>> {
        let name = |offset: u64| {
            let text = self.strings.get(offset as usize..).and_then(|it| std::ffi::CStr::from_bytes_until_nul(it).ok());
            text.map(|text| text.to_bytes().into()).ok_or_else(|| damaged("a name lies outside the string table"))
        };
        self.tags.iter().filter(|(tag, _)| *tag == wanted).map(|(_, offset)| name(*offset)).collect()
    }

    fn table(&self, address: DynamicTag, size: DynamicTag) -> Attempt<&'a [u8]> {
        match (self.tag(address), self.tag(size)) {
            (Some(address), Some(size @ 1..)) => (self.bytes_at(address..address.saturating_add(size)))
                .ok_or_else(|| damaged("a dynamic table lies outside the segments")),
            _ => Ok(&[]),
        }
    }

    pub fn binds_now(&self) -> bool {
        self.tag(elf::DT_BIND_NOW).is_some()
            || self.tag(elf::DT_FLAGS).is_some_and(|flags| flags & elf::DF_BIND_NOW.0 != 0)
            || self.tag(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_NOW.0 != 0)
    }
}

/// A little-endian number of at most eight bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}
