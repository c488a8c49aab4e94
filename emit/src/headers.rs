//! The file header, the program headers and the section headers.
//!
//! Loaders read no section headers, but linkers, debuggers, patchelf and `strip` do. In a stripped
//! file, neighbours that none of those looks for share a header. Every loaded byte still lies in
//! some section, since `strip` copies no others.

use rustc_hash::FxHashMap;
use sotrim_cfg::{Name, OutputKind, Program, Segment};

use crate::Error;
use crate::elf::*;
use crate::sections::{OutputSection, OutputSections, SectionRole};
use crate::strings::StringTable;

#[derive(Clone, Debug, Default)]
pub struct OutputHeader {
    pub name: Name,
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub align: u64,
    pub entry_size: u64,
}

#[derive(Clone)]
pub struct OutputHeaders {
    pub list: Vec<OutputHeader>,
    indices: FxHashMap<SectionRole, u16>,
    /// Those that take up their addresses, which ascend.
    mapped: Vec<u16>,
}

/// How many records the version tables have.
pub struct VersionCounts {
    pub defined: usize,
    pub needed: usize,
}

impl OutputHeaders {
    pub fn new(
        sections: &OutputSections,
        class: Class,
        stripped: bool,
        versions: &VersionCounts,
    ) -> Result<OutputHeaders, Error> {
        let mut headers = OutputHeaders {
            list: vec![OutputHeader::default()],
            indices: FxHashMap::default(),
            mapped: Vec::new(),
        };
        // These have no meaning of their own to a reader.
        let is_part = |section: &OutputSection| {
            matches!(
                section.role,
                SectionRole::JumpTables | SectionRole::RelroPadding
            ) || section.is_pinned_code()
        };
        let shared_name = |section: &OutputSection| {
            if stripped || is_part(section) {
                section.shared_name
            } else {
                None
            }
        };
        let mut last: Option<&OutputSection> = None;
        for section in sections.in_memory_order() {
            let name = shared_name(section).map_or_else(|| section.name.clone(), Name::from);
            let joins = last.is_some_and(|last| {
                let is_among_pinned = last.is_pinned_code() || section.is_pinned_code();
                is_among_pinned || (shared_name(section).is_some() && last.region == section.region)
            });
            match headers.list.last_mut() {
                Some(header) if joins && header.name == name => {
                    header.size = header.size.max(section.end() - header.address);
                    header.align = header.align.max(section.align);
                }
                _ => headers.list.push(OutputHeader {
                    name,
                    kind: if shared_name(section).is_some() && section.kind != SHT_NOBITS {
                        SHT_PROGBITS
                    } else {
                        section.kind
                    },
                    flags: section.flags(),
                    address: section.address,
                    offset: section.offset,
                    size: section.size,
                    align: section.align,
                    ..OutputHeader::default()
                }),
            }
            if headers.list.len() + 3 >= SHN_LORESERVE {
                return Err(Error::TooLarge("more than 65,000 sections"));
            }
            headers
                .indices
                .insert(section.role, headers.list.len() as u16 - 1);
            last = Some(section);
        }
        let [symbols, strings] = [SectionRole::Dynsym, SectionRole::Dynstr]
            .map(|role| u32::from(headers.indices[&role]));
        for header in &mut headers.list {
            // A shared header starts wherever its first part does.
            header.align = header
                .align
                .min(1 << (header.address | 1 << 62).trailing_zeros());
            (header.link, header.info, header.entry_size) = match header.kind {
                SHT_DYNSYM => (strings, 1, class.symbol_size()),
                SHT_GNU_VERNEED => (strings, versions.needed as u32, 0),
                SHT_GNU_VERDEF => (strings, versions.defined as u32, 0),
                SHT_DYNAMIC => (strings, 0, 2 * class.word),
                SHT_GNU_VERSYM => (symbols, 0, 2),
                SHT_GNU_HASH => (symbols, 0, if class.is_64() { 0 } else { 4 }),
                SHT_HASH => (symbols, 0, 4),
                SHT_REL => (symbols, 0, 2 * class.word),
                SHT_RELA => (symbols, 0, 3 * class.word),
                SHT_ANDROID_REL | SHT_ANDROID_RELA => (symbols, 0, 1),
                SHT_RELR | SHT_ANDROID_RELR | SHT_INIT_ARRAY | SHT_FINI_ARRAY => (0, 0, class.word),
                _ => (0, 0, 0),
            };
        }
        let first_code = headers
            .list
            .iter()
            .position(|header| header.flags & SHF_EXECINSTR != 0)
            .unwrap_or(1);
        let code = headers
            .indices
            .get(&SectionRole::Text)
            .copied()
            .unwrap_or(first_code as u16);
        // x86-64 has the same number for another type.
        for header in headers
            .list
            .iter_mut()
            .filter(|header| header.kind == SHT_ARM_EXIDX && !class.is_64())
        {
            (header.link, header.flags) = (code.into(), header.flags | SHF_LINK_ORDER);
        }
        let is_mapped = |&index: &u16| {
            headers.list[usize::from(index)].flags & (SHF_ALLOC | SHF_TLS) == SHF_ALLOC
        };
        headers.mapped = (0..headers.list.len() as u16).filter(is_mapped).collect();
        Ok(headers)
    }

    /// The header for a symbol in the section with `role`. Failing that, the last one that starts
    /// by `address`.
    pub fn index(&self, role: Option<SectionRole>, address: u64) -> u16 {
        role.and_then(|role| self.indices.get(&role).copied())
            .unwrap_or_else(|| {
                let started = self
                    .mapped
                    .partition_point(|&index| self.list[usize::from(index)].address <= address);
                self.mapped[..started].last().copied().unwrap_or(1)
            })
    }

    /// Adds a section that is not loaded to the end of `file`. Returns its index.
    pub fn append(&mut self, file: &mut Vec<u8>, header: OutputHeader, contents: &[u8]) -> u32 {
        file.resize(file.len().next_multiple_of(header.align as usize), 0);
        self.list.push(OutputHeader {
            offset: file.len() as u64,
            size: contents.len() as u64,
            ..header
        });
        file.extend(contents);
        self.list.len() as u32 - 1
    }

    /// Ends `file` with the section headers, and fills in its start.
    pub fn write(
        mut self,
        file: &mut Vec<u8>,
        class: Class,
        program: &Program,
        segments: &[Segment],
        entry: u64,
        gnu_abi: bool,
    ) {
        let format = program.arch.object_format();
        let own = OutputHeader {
            name: ".shstrtab".into(),
            kind: SHT_STRTAB,
            align: 1,
            ..OutputHeader::default()
        };
        let names: Vec<Name> = self
            .list
            .iter()
            .chain([&own])
            .map(|header| header.name.clone())
            .collect();
        let names = StringTable::new(names.iter().map(|name| &**name));
        let names_index = self.append(file, own, &names.bytes);
        file.resize(file.len().next_multiple_of(class.word as usize), 0);
        let table = file.len() as u64;
        for header in &self.list {
            file.put_u32(names.offset(&header.name));
            file.put_u32(header.kind);
            for word in [header.flags, header.address, header.offset, header.size] {
                file.put(class.word, word);
            }
            file.put_u32(header.link);
            file.put_u32(header.info);
            for word in [header.align, header.entry_size] {
                file.put(class.word, word);
            }
        }

        const ET_EXEC: u16 = 2;
        const ET_DYN: u16 = 3;
        let file_type = match program.kind {
            OutputKind::PositionIndependent => ET_DYN,
            OutputKind::FixedAddress => ET_EXEC,
        };
        let mut start = vec![
            0x7f,
            b'E',
            b'L',
            b'F',
            (class.word / 4) as u8,
            1,
            1,
            if gnu_abi { 3 } else { 0 },
        ];
        start.put(8, 0);
        start.put_u16(file_type);
        start.put_u16(format.machine);
        start.put_u32(1);
        for word in [entry, class.file_header_size(), table] {
            start.put(class.word, word);
        }
        start.put_u32(format.flags | program.interface.header_flags);
        start.put(2, class.file_header_size());
        for field in [class.program_header_size(), segments.len() as u64] {
            start.put(2, field);
        }
        for field in [class.section_header_size(), self.list.len() as u64] {
            start.put(2, field);
        }
        start.put(2, names_index.into());
        for segment in segments.iter() {
            put_segment(&mut start, class, segment);
        }
        file[..start.len()].copy_from_slice(&start);
    }
}

fn put_segment(out: &mut Vec<u8>, class: Class, segment: &Segment) {
    out.put_u32(segment.kind);
    if class.is_64() {
        out.put_u32(segment.flags);
    }
    let words = [
        segment.offset,
        segment.address,
        segment.address,
        segment.file_size,
        segment.memory_size,
    ];
    for word in words {
        out.put(class.word, word);
    }
    if !class.is_64() {
        out.put_u32(segment.flags);
    }
    out.put(class.word, segment.align);
}
