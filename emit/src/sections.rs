//! The parts of the file, in order, and the objects in each.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Data, DataId, Name, NamedSection, Placement, Program, Rigid, SectionId, Segment};

use crate::debug::SHF_COMPRESSED;
use crate::elf::*;
use crate::pack::Packed;
use crate::{Error, Options, RelativePacking};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SectionRole {
    Interpreter,
    PropertyNote,
    BuildId,
    Dynsym,
    VersionNeeds,
    VersionDefinitions,
    Versym,
    Dynstr,
    EhFrameHeader,
    EhFrame,
    /// What `--eh-frame-hdr` gets where the index is of another kind.
    EmptyEhFrameHeader,
    ExceptionTables,
    GnuHash,
    SysvHash,
    Relocations,
    PackedRelatives,
    LazyRelocations,
    ReadOnly,
    JumpTables,
    Text,
    Plt,
    TlsInitialised,
    TlsZeroed,
    Dynamic,
    InitArray,
    FiniArray,
    Got,
    ZeroedGot,
    Relro,
    RelroPadding,
    LazyGot,
    Writable,
    Zeroed,
    Named(SectionId),
}

/// Sections with the same permissions, in the order of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileRegion {
    ReadOnly,
    Code,
    Relro,
    Writable,
    /// In the image of a library that was linked before, with these section flags.
    Rigid(u64),
    Unloaded,
}

#[derive(Clone, Debug)]
pub struct OutputSection {
    pub role: SectionRole,
    pub name: Name,
    /// In a stripped file, neighbours with the same name here share one header.
    pub shared_name: Option<&'static str>,
    pub kind: u32,
    pub is_compressed: bool,
    pub region: FileRegion,
    pub align: u64,
    pub size: u64,
    pub address: u64,
    pub offset: u64,
    /// With their offsets. Those of a code section are kept with the code.
    pub members: Vec<(DataId, u64)>,
}

impl OutputSection {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// It may lie inside `.text`.
    pub fn is_pinned_code(&self) -> bool {
        *self.name == *Rigid::PINNED.as_bytes()
    }

    pub fn is_tls(&self) -> bool {
        matches!(
            self.role,
            SectionRole::TlsInitialised | SectionRole::TlsZeroed
        )
    }

    pub fn flags(&self) -> u64 {
        match self.region {
            FileRegion::ReadOnly => SHF_ALLOC,
            FileRegion::Code => SHF_ALLOC | SHF_EXECINSTR,
            FileRegion::Relro | FileRegion::Writable => {
                SHF_ALLOC | SHF_WRITE | if self.is_tls() { SHF_TLS } else { 0 }
            }
            FileRegion::Rigid(flags) => flags,
            FileRegion::Unloaded if self.is_compressed => SHF_COMPRESSED,
            FileRegion::Unloaded => 0,
        }
    }
}

/// Empty sections are listed too, so that every marker has an address. They get no header and no
/// padding.
pub struct OutputSections {
    pub list: Vec<OutputSection>,
    indices: FxHashMap<SectionRole, usize>,
    /// How far a [`Rigid`] image slid, and the program headers that map the file around it.
    pub image: Option<(u64, Vec<Segment>)>,
    /// Where in that image the new code starts, if the image has code too.
    pub start_among_pinned: Option<i64>,
    /// The code could not keep the distance to its data that the previous version has.
    pub strays_from_previous: bool,
}

impl std::ops::Index<SectionRole> for OutputSections {
    type Output = OutputSection;
    fn index(&self, role: SectionRole) -> &OutputSection {
        &self.list[self.indices[&role]]
    }
}

impl std::ops::IndexMut<SectionRole> for OutputSections {
    fn index_mut(&mut self, role: SectionRole) -> &mut OutputSection {
        &mut self.list[self.indices[&role]]
    }
}

const RODATA: Option<&str> = Some(".rodata");
const TEXT: Option<&str> = Some(".text");
const RELRO: Option<&str> = Some(".data.rel.ro");
const ZEROED_RELRO: Option<&str> = Some(".bss.rel.ro");
const DATA: Option<&str> = Some(".data");
/// What x86-64 code reaches with 64 bits. It must not stand between the code and anything else.
const LARGE_ZEROED: &[u8] = b".lbss";
/// Up to this alignment, the padding before a section is too little to order the file by.
const USUAL_ALIGNMENT: u64 = 64;

struct SectionLister<'a> {
    program: &'a Program,
    list: Vec<OutputSection>,
    region: FileRegion,
    has_relro: bool,
}

/// Whether only the loader writes to the section.
fn is_written_once(section: &NamedSection) -> bool {
    section.kind == object::elf::SHT_PREINIT_ARRAY.0
        || *section.name == *NamedSection::READ_ONLY_COPIES.as_bytes()
}

impl SectionLister<'_> {
    fn add(
        &mut self,
        role: SectionRole,
        name: impl Into<Name>,
        kind: u32,
        align: u64,
        shared_name: Option<&'static str>,
    ) {
        let (name, region, members) = (name.into(), self.region, Vec::new());
        self.list.push(OutputSection {
            role,
            name,
            shared_name,
            kind,
            is_compressed: false,
            region,
            align,
            size: 0,
            address: 0,
            offset: 0,
            members,
        });
    }

    /// Adds the named sections of this region whose type and name are `wanted`.
    fn add_named(
        &mut self,
        shared_name: Option<&'static str>,
        wanted: impl Fn(u32, &[u8]) -> bool,
    ) {
        for (id, section) in self.program.sections.iter() {
            let region = match section.flags {
                flags if flags & SHF_ALLOC == 0 => FileRegion::Unloaded,
                flags if flags & SHF_EXECINSTR != 0 => FileRegion::Code,
                _ if self.has_relro && is_written_once(section) => FileRegion::Relro,
                flags if flags & SHF_WRITE != 0 => FileRegion::Writable,
                _ => FileRegion::ReadOnly,
            };
            // Only the end of a writable segment can do without bytes in the file.
            let stored = section.kind == SHT_NOBITS
                && !matches!(region, FileRegion::Writable | FileRegion::Relro);
            let kind = if stored { SHT_PROGBITS } else { section.kind };
            if region == self.region && wanted(kind, &section.name) {
                self.add(
                    SectionRole::Named(id),
                    section.name.clone(),
                    kind,
                    1,
                    shared_name,
                );
                let added = self.list.len() - 1;
                self.list[added].is_compressed = section.flags & SHF_COMPRESSED != 0;
            }
        }
    }

    /// What patchelf can move comes first. The unwind tables come before the constants, so that
    /// their size moves code and data together. No other linker puts the hash tables after them,
    /// and `shrink` knows sotrim's output by that.
    fn read_only(&mut self, options: &Options, word: u64) {
        let (names, plain, packed) = match self.program.arch.loader().explicit_addends {
            true => ([".rela.dyn", ".rela.plt"], SHT_RELA, SHT_ANDROID_RELA),
            false => ([".rel.dyn", ".rel.plt"], SHT_REL, SHT_ANDROID_REL),
        };
        let relr = if options.relative_packing == RelativePacking::AndroidRelr {
            SHT_ANDROID_RELR
        } else {
            SHT_RELR
        };
        self.add(SectionRole::Interpreter, ".interp", SHT_PROGBITS, 1, None);
        self.add(
            SectionRole::PropertyNote,
            ".note.gnu.property",
            SHT_NOTE,
            word,
            None,
        );
        self.add(
            SectionRole::BuildId,
            ".note.gnu.build-id",
            SHT_NOTE,
            4,
            None,
        );
        self.add_named(None, |kind, _| kind == SHT_NOTE);
        self.add(SectionRole::Dynsym, ".dynsym", SHT_DYNSYM, word, None);
        if !options.android_packing {
            self.add(SectionRole::Relocations, names[0], plain, word, None);
        }
        self.add(SectionRole::LazyRelocations, names[1], plain, word, None);
        self.add(
            SectionRole::VersionNeeds,
            ".gnu.version_r",
            SHT_GNU_VERNEED,
            4,
            None,
        );
        self.add(SectionRole::Versym, ".gnu.version", SHT_GNU_VERSYM, 2, None);
        self.add(SectionRole::Dynstr, ".dynstr", SHT_STRTAB, 1, None);
        self.add(
            SectionRole::VersionDefinitions,
            ".gnu.version_d",
            SHT_GNU_VERDEF,
            4,
            None,
        );
        self.add(SectionRole::PackedRelatives, ".relr.dyn", relr, word, None);
        if options.android_packing {
            self.add(SectionRole::Relocations, names[0], packed, word, None);
        }
        self.add_named(None, |kind, _| kind != SHT_NOTE);
        let (index, kind, tables, align) = match self.program.arch.has_exception_index() {
            true => (".ARM.exidx", SHT_ARM_EXIDX, ".ARM.extab", 4),
            false => (".eh_frame_hdr", SHT_PROGBITS, ".gcc_except_table", 1),
        };
        self.add(SectionRole::EhFrameHeader, index, kind, 4, None);
        self.add(SectionRole::EhFrame, ".eh_frame", SHT_PROGBITS, 4, None);
        self.add(
            SectionRole::EmptyEhFrameHeader,
            ".eh_frame_hdr",
            SHT_PROGBITS,
            4,
            None,
        );
        self.add(
            SectionRole::ExceptionTables,
            tables,
            SHT_PROGBITS,
            align,
            RODATA,
        );
        self.add(SectionRole::ReadOnly, ".rodata", SHT_PROGBITS, 1, RODATA);
        self.add(
            SectionRole::JumpTables,
            ".rodata.jump_tables",
            SHT_PROGBITS,
            1,
            RODATA,
        );
        self.add(SectionRole::GnuHash, ".gnu.hash", SHT_GNU_HASH, word, None);
        self.add(SectionRole::SysvHash, ".hash", SHT_HASH, 4, None);
    }

    /// The image has its own `.rodata` and `.data`, so nothing else goes by those names.
    fn make_rigid(&mut self, rigid: &Rigid) {
        let tables = if self.program.arch.has_exception_index() {
            ".ARM.extab"
        } else {
            ".gcc_except_table"
        };
        let fixed: FxHashSet<SectionId> = rigid.sections.iter().map(|&(id, _)| id).collect();
        for section in &mut self.list {
            section.shared_name = match section.role {
                SectionRole::Named(_) if section.is_pinned_code() => TEXT,
                SectionRole::Text | SectionRole::Plt => TEXT,
                SectionRole::ExceptionTables | SectionRole::ReadOnly => Some(tables),
                SectionRole::LazyGot | SectionRole::Got | SectionRole::ZeroedGot => {
                    Some(".got.plt")
                }
                _ => None,
            };
            if let SectionRole::Named(id) = section.role
                && fixed.contains(&id)
            {
                section.region = FileRegion::Rigid(self.program.sections[id].flags);
            }
        }
    }

    /// `.text` comes first, since the code starts as aligned as any of it.
    fn code(&mut self) {
        let is_start_up = |name: &[u8]| matches!(name, b".init" | b".fini");
        self.region = FileRegion::Code;
        self.add(SectionRole::Text, ".text", SHT_PROGBITS, 1, TEXT);
        self.add(SectionRole::Plt, ".plt", SHT_PROGBITS, 1, TEXT);
        self.add_named(TEXT, |_, name| is_start_up(name));
        self.add_named(None, |_, name| !is_start_up(name));
    }

    fn writable(&mut self, options: &Options, word: u64) {
        self.region = if options.relro {
            FileRegion::Relro
        } else {
            FileRegion::Writable
        };
        self.add(SectionRole::TlsInitialised, ".tdata", SHT_PROGBITS, 1, None);
        self.add(SectionRole::TlsZeroed, ".tbss", SHT_NOBITS, 1, None);
        if options.relro {
            self.add_named(None, |kind, _| kind != SHT_NOBITS);
        }
        self.add(SectionRole::Dynamic, ".dynamic", SHT_DYNAMIC, word, None);
        self.add(
            SectionRole::InitArray,
            ".init_array",
            SHT_INIT_ARRAY,
            word,
            RELRO,
        );
        self.add(
            SectionRole::FiniArray,
            ".fini_array",
            SHT_FINI_ARRAY,
            word,
            RELRO,
        );
        self.add(SectionRole::Relro, ".data.rel.ro", SHT_PROGBITS, 1, RELRO);
        self.add(SectionRole::Got, ".got", SHT_PROGBITS, word, RELRO);
        let (kind, shared_name) = if options.relro {
            (SHT_NOBITS, ZEROED_RELRO)
        } else {
            (SHT_PROGBITS, RELRO)
        };
        self.add(SectionRole::ZeroedGot, ".got.zero", kind, word, shared_name);
        if options.relro {
            self.add_named(ZEROED_RELRO, |kind, _| kind == SHT_NOBITS);
        }
        self.add(
            SectionRole::RelroPadding,
            ".relro_padding",
            SHT_NOBITS,
            1,
            ZEROED_RELRO,
        );
        self.region = FileRegion::Writable;
        self.add(SectionRole::LazyGot, ".got.plt", SHT_PROGBITS, word, DATA);
        self.add(SectionRole::Writable, ".data", SHT_PROGBITS, 1, DATA);
        self.add_named(None, |kind, _| kind != SHT_NOBITS);
        self.add(SectionRole::Zeroed, ".bss", SHT_NOBITS, 1, None);
        self.add_named(None, |kind, name| {
            kind == SHT_NOBITS && name != LARGE_ZEROED
        });
        self.add_named(None, |kind, name| {
            kind == SHT_NOBITS && name == LARGE_ZEROED
        });
    }
}

impl OutputSections {
    pub fn new(
        program: &Program,
        options: &Options,
        class: Class,
    ) -> Result<OutputSections, Error> {
        const WRITABLE_CODE: u64 = SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR;
        if let Some(section) = program
            .sections
            .values()
            .iter()
            .find(|s| s.flags & WRITABLE_CODE == WRITABLE_CODE)
        {
            return Err(Error::WritableCode {
                section: section.name.to_string(),
            });
        }
        let mut builder = SectionLister {
            program,
            list: Vec::new(),
            region: FileRegion::ReadOnly,
            has_relro: options.relro,
        };
        builder.read_only(options, class.word);
        builder.code();
        builder.writable(options, class.word);
        builder.region = FileRegion::Unloaded;
        builder.add_named(None, |_, _| true);
        if let Some(rigid) = &program.rigid {
            builder.make_rigid(rigid);
        }
        let mut sections = OutputSections {
            list: builder.list,
            indices: FxHashMap::default(),
            image: None,
            start_among_pinned: None,
            strays_from_previous: false,
        };
        sections.number();
        sections.distribute(program);
        if program.rigid.is_none() {
            sections.advance_aligned();
        }
        Ok(sections)
    }

    fn number(&mut self) {
        self.indices = self
            .list
            .iter()
            .enumerate()
            .map(|(index, section)| (section.role, index))
            .collect();
    }

    /// Puts a section with a large alignment before the tables that follow it in other linkers'
    /// output. It then starts no later than there, while behind them it could miss a boundary and
    /// be padded to the next.
    fn advance_aligned(&mut self) {
        use SectionRole::*;
        for (first, last, before) in [
            (ReadOnly, JumpTables, EhFrameHeader),
            (Relro, Relro, Dynamic),
            (Writable, Writable, LazyGot),
        ] {
            if self[first].align > USUAL_ALIGNMENT {
                // Those that it passes are no longer neighbours of the section whose header they
                // would share.
                let passed = self.indices[&before]..self.indices[&first];
                for section in &mut self.list[passed] {
                    section.shared_name = None;
                }
                self.advance(first, last, before);
            }
        }
        // The code starts as aligned as any of it, so behind `.text` such a section would be padded
        // twice.
        let widest = self
            .in_region(FileRegion::Code)
            .max_by_key(|section| (section.align, section.role == Text));
        if let Some(role) = widest
            .filter(|section| section.align > USUAL_ALIGNMENT)
            .map(|section| section.role)
        {
            self.advance(role, role, Text);
        }
    }

    /// Moves the sections from `first` to `last` before an earlier one.
    pub fn advance(&mut self, first: SectionRole, last: SectionRole, before: SectionRole) {
        let [first, last, before] = [first, last, before].map(|role| self.indices[&role]);
        self.list[before..=last].rotate_left(first - before);
        self.number();
    }

    fn distribute(&mut self, program: &Program) {
        let mut members = vec![Vec::new(); self.list.len()];
        for &id in &program.data_order {
            members[self.indices[&role_of(&program.data[id])]].push(id);
        }
        for (section, mut members) in self.list.iter_mut().zip(members) {
            if section.role == SectionRole::Text {
                members.sort_by_key(|&id| !is_cfi_check(&program.data[id]));
            }
            let packed = match section.role {
                SectionRole::Named(_)
                | SectionRole::InitArray
                | SectionRole::FiniArray
                | SectionRole::Text => Packed::in_order(program, &members),
                _ => Packed::tightly(program, &members),
            };
            (section.members, section.size) = (packed.members, packed.size);
            section.align = section.align.max(packed.align);
        }
        // The loader aligns the thread-local block as a whole.
        let first = if self[SectionRole::TlsInitialised].size > 0 {
            SectionRole::TlsInitialised
        } else {
            SectionRole::TlsZeroed
        };
        self[first].align = self[SectionRole::TlsInitialised]
            .align
            .max(self[SectionRole::TlsZeroed].align)
            .max(least_tls_alignment(program));
    }

    pub fn in_region(&self, region: FileRegion) -> impl DoubleEndedIterator<Item = &OutputSection> {
        self.list
            .iter()
            .filter(move |section| section.region == region)
    }

    /// The sections that have a size, by address, and then those that are not loaded.
    pub fn in_memory_order(&self) -> Vec<&OutputSection> {
        let mut sections: Vec<_> = self
            .list
            .iter()
            .filter(|section| section.size > 0)
            .collect();
        if self.image.is_some() {
            sections.sort_by_key(|it| {
                (
                    it.region == FileRegion::Unloaded,
                    it.address,
                    it.flags() & SHF_TLS == 0,
                )
            });
        }
        sections
    }

    /// What the addresses of a [`Rigid`] image have on top of the input's.
    pub fn slide(&self) -> u64 {
        self.image.as_ref().map_or(0, |image| image.0)
    }

    pub fn tls_start(&self) -> u64 {
        self[if self[SectionRole::TlsInitialised].size > 0 {
            SectionRole::TlsInitialised
        } else {
            SectionRole::TlsZeroed
        }]
        .address
    }
}

/// Where the block follows the thread pointer, Android keeps eight words before it, and refuses a
/// program whose alignment does not leave that room.
fn least_tls_alignment(program: &Program) -> u64 {
    let interpreter = program.interface.interpreter.as_ref();
    let is_android = interpreter.is_some_and(|path| path.starts_with(b"/system/bin/"));
    if is_android && program.rigid.is_none() && program.arch.loader().thread_header.is_some() {
        8 * u64::from(program.convention().pointer_size)
    } else {
        1
    }
}

/// The runtime of control-flow integrity across libraries accepts no target below this function.
pub fn is_cfi_check(data: &Data) -> bool {
    data.opaque
        .iter()
        .flat_map(|opaque| &opaque.labels)
        .any(|label| *label.name == *b"__cfi_check")
}

pub fn role_of(data: &Data) -> SectionRole {
    let is_blank = || {
        data.fixups.is_empty()
            && data
                .contents
                .bytes()
                .is_none_or(|bytes| bytes.iter().all(|&b| b == 0))
    };
    match data.placement {
        Placement::Code => SectionRole::Text,
        Placement::ReadOnly | Placement::String => SectionRole::ReadOnly,
        Placement::Relro => SectionRole::Relro,
        Placement::Writable | Placement::Zeroed if is_blank() => SectionRole::Zeroed,
        Placement::Writable | Placement::Zeroed => SectionRole::Writable,
        Placement::TlsInitialised | Placement::TlsZeroed if is_blank() => SectionRole::TlsZeroed,
        Placement::TlsInitialised | Placement::TlsZeroed => SectionRole::TlsInitialised,
        Placement::InitArray => SectionRole::InitArray,
        Placement::FiniArray => SectionRole::FiniArray,
        Placement::Named(section) => SectionRole::Named(section),
    }
}
