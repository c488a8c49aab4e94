//! A linked library's headers and tables, checked to be fit for rewriting.
//!
//! [`sotrim_elf`] parses them. A library that loads may still have section headers that are false,
//! or a layout that the writer cannot reproduce. Each such case is an obstacle here, so later
//! stages can trust what they get.

pub mod exception_index;
pub mod frames;
pub mod lsda;
pub mod notes;
mod relocations;
mod symbols;

use std::ops::Range;

use object::elf::{self, DynamicTag, ProgramType};
use sotrim_cfg::{Name, Segment, VersionDefinition};
use sotrim_elf::encoding::little_endian;
use sotrim_elf::file::ProgramHeader;
use sotrim_elf::{Family, LinkedFile};
use sotrim_isa::Arch;

use crate::recover::error::{Attempt, damaged, require};
pub use relocations::LoaderRelocation;
pub use symbols::{DynamicSymbol, SymbolValue};

/// Offsets in code and unwind tables have 32 bits and a sign.
const LARGEST_IMAGE: u64 = 1 << 31;
const FILE_HEADER_SIZE: u64 = 64;
const PAGE_SIZES: std::ops::RangeInclusive<u64> = 1 << 12..=1 << 21;
/// The sections that the writer makes anew.
const TABLES: [elf::SectionType; 15] = [
    elf::SHT_NOTE,
    elf::SHT_DYNAMIC,
    elf::SHT_DYNSYM,
    elf::SHT_STRTAB,
    elf::SHT_HASH,
    elf::SHT_GNU_HASH,
    elf::SHT_GNU_VERSYM,
    elf::SHT_GNU_VERDEF,
    elf::SHT_GNU_VERNEED,
    elf::SHT_REL,
    elf::SHT_RELA,
    elf::SHT_RELR,
    elf::SHT_ANDROID_REL,
    elf::SHT_ANDROID_RELA,
    elf::SHT_ANDROID_RELR,
];

#[derive(Clone, Copy)]
pub struct LinkedSection<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: u64,
    pub address: u64,
    pub size: u64,
    pub align: u64,
    /// Its `sh_link` names another section, by an index that would be wrong in the output.
    pub is_linked: bool,
    /// Empty if it takes no room in the file.
    pub bytes: &'a [u8],
}

impl LinkedSection<'_> {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size
    }

    pub fn is_loaded(&self) -> bool {
        self.flags & elf::SHF_ALLOC.0 != 0
    }

    pub fn is_code(&self) -> bool {
        self.is_loaded() && self.flags & elf::SHF_EXECINSTR.0 != 0
    }

    /// Code whose bounds the program may know, by `__start_` and `__stop_` symbols.
    pub fn may_be_searched(&self) -> bool {
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        self.is_code() && self.name.iter().all(is_word)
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

pub struct InputLibrary<'a> {
    pub file: LinkedFile<'a>,
    pub bytes: &'a [u8],
    pub arch: Arch,
    pub family: Option<Family>,
    pub header_flags: u32,
    /// The address of the file header.
    pub base: u64,
    /// The page size of the input, and that of the output.
    pub linked_page: u64,
    pub is_to_be_stripped: bool,
    pub page: u64,
    pub segments: Vec<Segment>,
    /// Those that have a size: the loaded ones by address, and then the rest.
    pub sections: Vec<LinkedSection<'a>>,
    pub tags: Vec<(DynamicTag, u64)>,
    /// Under their own indices.
    pub symbols: Vec<DynamicSymbol>,
    pub versions: Vec<VersionDefinition>,
    /// Whether it needs the version `GLIBC_ABI_DT_RELR`.
    pub needs_relr_version: bool,
    /// In the loader's order.
    pub relocations: Vec<LoaderRelocation>,
    /// Those that the PLT indexes.
    pub call_relocations: Vec<LoaderRelocation>,
}

impl<'a> InputLibrary<'a> {
    pub fn read(bytes: &'a [u8], family: Option<Family>) -> Attempt<InputLibrary<'a>> {
        let file = LinkedFile::parse(bytes)?;
        file.check_sections()?;
        require!(
            !file.sections.is_empty(),
            "it has no section headers to tell its tables from its data"
        );
        let mut library = InputLibrary {
            bytes,
            arch: file.arch,
            family,
            header_flags: file.flags,
            base: 0,
            linked_page: 0,
            is_to_be_stripped: false,
            page: 0,
            segments: file.segments.iter().map(segment).collect(),
            sections: Vec::new(),
            tags: file.dynamic.tags.clone(),
            symbols: Vec::new(),
            versions: Vec::new(),
            needs_relr_version: false,
            relocations: Vec::new(),
            call_relocations: Vec::new(),
            file,
        };
        library.check_segments()?;
        library.sections = sections(&library.file)?;
        library.check_sections()?;
        library.forget_added_pages();
        symbols::read(&mut library)?;
        (library.relocations, library.call_relocations) = relocations::read(&library)?;
        Ok(library)
    }

    /// Also finds the base and the page size.
    fn check_segments(&mut self) -> Attempt<()> {
        let fits = |it: &Segment| {
            [it.address, it.memory_size, it.file_size]
                .iter()
                .all(|&value| value < LARGEST_IMAGE)
        };
        require!(
            self.segments
                .iter()
                .all(|it| fits(it) && it.end() < LARGEST_IMAGE),
            "it spans more than 2 GiB"
        );
        let loads: Vec<Segment> = self.segments_of(elf::PT_LOAD).copied().collect();
        let is_sound = |load: &Segment| {
            load.file_size <= load.memory_size
                && (load.file_size == 0
                    || load.offset.saturating_add(load.file_size) <= self.bytes.len() as u64)
        };
        if !loads.iter().all(is_sound) || !loads.is_sorted_by(|one, next| one.end() <= next.address)
        {
            return Err(damaged("its segments overlap, or lie outside the file"));
        }
        self.page = loads.iter().map(|load| load.align).max().unwrap_or(0);
        // Android's relocation packer moves the header up, and leaves the file fit only for the
        // pages that its first segment states.
        if !loads[0].address.is_multiple_of(self.page) {
            self.page = loads[0].align;
            let is_fit = |it: &LinkedSection| !it.is_loaded() || it.align <= self.page;
            require!(
                self.sections.iter().all(is_fit),
                "its segments disagree on their alignment"
            );
        }
        require!(
            self.page.is_power_of_two() && PAGE_SIZES.contains(&self.page),
            "its page size is {}",
            self.page
        );
        self.base = loads[0].address;
        require!(
            loads[0].offset == 0 && self.base.is_multiple_of(self.page),
            "its first segment does not start with its header"
        );
        let is_in_image = |it: &Segment| it.kind == elf::PT_GNU_STACK.0 || it.address >= self.base;
        require!(
            self.segments
                .iter()
                .all(|it| it.memory_size == 0 || is_in_image(it)),
            "a segment lies below its header"
        );
        let is_open =
            |load: &Segment| load.flags & elf::PF_W.0 != 0 && load.flags & elf::PF_X.0 != 0;
        require!(
            !loads.iter().any(is_open),
            "it has a segment that is both writable and executable"
        );
        require!(
            loads.iter().all(|load| load.flags & elf::PF_R.0 != 0),
            "it has a segment that cannot be read"
        );
        Ok(())
    }

    /// patchelf aligns its segments to the machine's largest page, whatever the others are fit for.
    fn forget_added_pages(&mut self) {
        let own = self
            .segments_of(elf::PT_LOAD)
            .filter(|load| !self.is_added(load));
        let loaded = self.sections.iter().filter(|section| section.is_loaded());
        let alignments = own
            .map(|load| load.align)
            .chain(loaded.map(|section| section.align));
        let page = alignments
            .fold(*PAGE_SIZES.start(), u64::max)
            .next_power_of_two();
        (self.linked_page, self.page) = (page, page);
    }

    /// Loaders read no section headers, so a library may work although they are false.
    fn check_sections(&self) -> Attempt<()> {
        let mut end = 0;
        for section in self.sections.iter().filter(|section| section.is_loaded()) {
            let is_near = section.address < LARGEST_IMAGE && section.size < LARGEST_IMAGE;
            let mapped = || {
                self.load_of(section.address)
                    .filter(|load| section.range().end <= load.end())
            };
            let agrees = |load: &Segment| {
                let is_stored = || {
                    self.bytes_at(section.range())
                        .is_some_and(|it| std::ptr::eq(it, section.bytes))
                };
                // patchelf moves tables into a writable segment.
                (section.is_writable() == (load.flags & elf::PF_W.0 != 0)
                    || self.is_remade(section))
                    && (!section.is_code() || load.flags & elf::PF_X.0 != 0)
                    && if section.kind == elf::SHT_NOBITS {
                        section.is_writable()
                    } else {
                        is_stored()
                    }
            };
            require!(
                is_near
                    && section.align.is_power_of_two()
                    && section.align <= self.page
                    && (!section.takes_memory()
                        || (section.address >= end && mapped().is_some_and(agrees))),
                "its section {} does not agree with its segments",
                section.name.escape_ascii()
            );
            if section.takes_memory() {
                end = section.range().end;
            }
        }
        Ok(())
    }

    /// Whether the writer makes a loaded section anew, whatever becomes of the code. A library has
    /// the path of a loader only as a variable of its own, which must stay.
    pub fn is_remade(&self, section: &LinkedSection) -> bool {
        let holds_path = |it: &Segment| section.range() == (it.address..it.end());
        TABLES.contains(&section.kind)
            || (self.file.is_program() && self.segments_of(elf::PT_INTERP).any(holds_path))
    }

    /// Whether patchelf added this segment, for tables that outgrew their places.
    pub fn is_added(&self, load: &Segment) -> bool {
        let is_writable = |load: &&Segment| load.flags & elf::PF_W.0 != 0;
        let overlaps = |range: Range<u64>| range.start < load.end() && load.address < range.end;
        let first = self.segments_of(elf::PT_LOAD).find(is_writable);
        let mut loaded = self
            .sections
            .iter()
            .filter(|section| section.takes_memory());
        let mut relro = self.segments_of(elf::PT_GNU_RELRO);
        is_writable(&load)
            && first != Some(load)
            && !relro.any(|relro| overlaps(relro.address..relro.end()))
            && loaded.all(|section| !overlaps(section.range()) || self.is_remade(section))
    }

    pub fn header(&self) -> Range<u64> {
        self.base..self.base + FILE_HEADER_SIZE
    }

    /// Where it starts as a program. A linker may give any library an entry point, which nothing
    /// uses.
    pub fn entry(&self) -> Option<u64> {
        (self.file.interpreter.is_some() && self.file.entry != 0).then_some(self.file.entry)
    }

    /// How many bytes the loader writes.
    pub fn extent(&self, relocation: &LoaderRelocation) -> u64 {
        if relocation.number == self.arch.loader().relocations.copy {
            self.symbols[relocation.symbol].symbol.size
        } else {
            self.word_size()
        }
    }

    /// Beside an exception index, `.eh_frame` describes assembly for crash handlers. It stays among
    /// the data, and holds as long as that code is pinned.
    pub fn keeps_eh_frame(&self) -> bool {
        const TERMINATOR_SIZE: u64 = 4;
        let frames = self.section(b".eh_frame");
        self.arch.has_exception_index()
            && frames.is_some_and(|it| it.is_loaded() && it.size > TERMINATOR_SIZE)
    }

    /// `_GLOBAL_OFFSET_TABLE_`, which linkers put at the words that are reserved for the loader.
    pub fn got(&self) -> Option<u64> {
        let section = || self.section(b".got.plt").or(self.section(b".got"));
        self.tag(elf::DT_PLTGOT)
            .or_else(|| Some(section()?.address))
    }

    pub fn word_size(&self) -> u64 {
        self.arch.convention().pointer_size.into()
    }

    pub fn segments_of(&self, kind: ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(move |segment| segment.kind == kind.0)
    }

    pub fn load_of(&self, address: u64) -> Option<&Segment> {
        self.segments_of(elf::PT_LOAD)
            .find(|load| (load.address..load.end()).contains(&address))
    }

    pub fn section(&self, name: &[u8]) -> Option<&LinkedSection<'a>> {
        self.sections.iter().find(|section| section.name == name)
    }

    pub fn has_constant(&self, text: &[u8]) -> bool {
        let constants = self
            .section(b".rodata")
            .map_or(&[][..], |section| section.bytes);
        constants
            .windows(text.len())
            .any(|part| part[0] == text[0] && part == text)
    }

    /// What the file holds for these addresses.
    pub fn bytes_at(&self, range: Range<u64>) -> Option<&'a [u8]> {
        let load = self.load_of(range.start)?;
        let stored = self
            .bytes
            .get(load.offset as usize..)?
            .get(..load.file_size as usize)?;
        stored.get(
            (range.start - load.address) as usize..range.end.checked_sub(load.address)? as usize,
        )
    }

    pub fn word_at(&self, address: u64) -> Option<u64> {
        self.bytes_at(address..address.checked_add(self.word_size())?)
            .map(little_endian)
    }

    pub fn tag(&self, wanted: DynamicTag) -> Option<u64> {
        self.file.tag(wanted)
    }

    pub fn names(&self, wanted: DynamicTag) -> Attempt<Vec<Name>> {
        Ok(self
            .file
            .dynamic
            .names(wanted)?
            .into_iter()
            .map(Name::from)
            .collect())
    }

    pub fn binds_now(&self) -> bool {
        self.tag(elf::DT_BIND_NOW).is_some()
            || self
                .tag(elf::DT_FLAGS)
                .is_some_and(|flags| flags & elf::DF_BIND_NOW.0 != 0)
            || self
                .tag(elf::DT_FLAGS_1)
                .is_some_and(|flags| flags & elf::DF_1_NOW.0 != 0)
    }
}

fn segment(header: &ProgramHeader) -> Segment {
    let &ProgramHeader {
        kind,
        flags,
        offset,
        address,
        file_size,
        memory_size,
        align,
    } = header;
    Segment {
        kind: kind.0,
        flags: flags.0,
        offset,
        address,
        file_size,
        memory_size,
        align,
    }
}

/// In the order of [`InputLibrary::sections`].
fn sections<'a>(file: &LinkedFile<'a>) -> Attempt<Vec<LinkedSection<'a>>> {
    let mut end =
        file.section_table.offset + file.sections.len() as u64 * file.class.section_header_size();
    let mut sections = Vec::new();
    for header in file
        .sections
        .iter()
        .filter(|header| header.kind != elf::SHT_NULL)
    {
        let bytes = file.section_bytes(header)?;
        if header.kind != elf::SHT_NOBITS {
            end = end.max(header.offset.saturating_add(header.size));
        }
        sections.push(LinkedSection {
            name: header.name,
            kind: header.kind,
            flags: header.flags.0,
            address: header.address,
            size: header.size,
            align: header.align.max(1),
            is_linked: header.link != 0,
            bytes,
        });
    }
    let trailer = file.bytes.get(end as usize..).unwrap_or_default();
    require!(
        trailer.iter().all(|&byte| byte == 0),
        "bytes follow its last section, and may be a signature"
    );
    sections.retain(|section| section.size > 0);
    sections.sort_by_key(|section| {
        (
            !section.is_loaded(),
            section.address,
            section.takes_memory(),
        )
    });
    Ok(sections)
}
