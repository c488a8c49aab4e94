//! The dynamic section. It has no tag that would only say that something is absent.

use object::elf::{self, DynamicTag};
use sotrim_cfg::TagValue;
use sotrim_isa::Via;

use super::DynamicSymbols;
use crate::addresses::Addresses;
use crate::elf::{Class, Put};
use crate::sections::SectionRole;
use crate::{LoaderFlags, Options, RelativePacking, SearchPath};

/// The tags of a table's address, its size and the size of an entry.
const RELA: [DynamicTag; 3] = [elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELAENT];
const REL: [DynamicTag; 3] = [elf::DT_REL, elf::DT_RELSZ, elf::DT_RELENT];
const RELR: [DynamicTag; 3] = [elf::DT_RELR, elf::DT_RELRSZ, elf::DT_RELRENT];
const ANDROID_RELR: [DynamicTag; 3] = [
    elf::DT_ANDROID_RELR,
    elf::DT_ANDROID_RELRSZ,
    elf::DT_ANDROID_RELRENT,
];
const ANDROID_REL: [DynamicTag; 2] = [elf::DT_ANDROID_REL, elf::DT_ANDROID_RELSZ];
const ANDROID_RELA: [DynamicTag; 2] = [elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELASZ];

/// Each flag's bit in `DT_FLAGS` and in `DT_FLAGS_1`.
const FLAG_BITS: [(LoaderFlags, u64, u64); 11] = [
    (LoaderFlags::ORIGIN, elf::DF_ORIGIN.0, elf::DF_1_ORIGIN.0),
    (LoaderFlags::SYMBOLIC, elf::DF_SYMBOLIC.0, 0),
    (LoaderFlags::NOW, elf::DF_BIND_NOW.0, elf::DF_1_NOW.0),
    (LoaderFlags::GLOBAL, 0, elf::DF_1_GLOBAL.0),
    (LoaderFlags::NODELETE, 0, elf::DF_1_NODELETE.0),
    (LoaderFlags::INITFIRST, 0, elf::DF_1_INITFIRST.0),
    (LoaderFlags::NODLOPEN, 0, elf::DF_1_NOOPEN.0),
    (LoaderFlags::INTERPOSE, 0, elf::DF_1_INTERPOSE.0),
    (LoaderFlags::NODEFAULTLIB, 0, elf::DF_1_NODEFLIB.0),
    (LoaderFlags::NODUMP, 0, elf::DF_1_NODUMP.0),
    (LoaderFlags::LOADFLTR, 0, elf::DF_1_LOADFLTR.0),
];
/// Counting the relative relocations only saves the loader time, and little for fewer than this.
const RELATIVES_WORTH_COUNTING: usize = 32;

struct Tags<'a> {
    addresses: &'a Addresses<'a>,
    class: Class,
    bytes: Vec<u8>,
}

impl Tags<'_> {
    fn add(&mut self, tag: DynamicTag, value: u64) {
        self.bytes.put(self.class.word, tag.0 as u64);
        self.bytes.put(self.class.word, value);
    }

    fn add_nonzero(&mut self, tag: DynamicTag, value: u64) {
        if value != 0 {
            self.add(tag, value);
        }
    }

    /// Describes a section unless it is empty. The first of `tags` gets its address, any second its
    /// size, and any third the value `third`.
    fn add_section(&mut self, role: SectionRole, tags: &[DynamicTag], third: u64) {
        let section = &self.addresses.sections[role];
        if section.size > 0 {
            for (&tag, value) in tags.iter().zip([section.address, section.size, third]) {
                self.add(tag, value);
            }
        }
    }

    fn add_flags(&mut self, options: &Options) {
        let has_static_tls = self
            .addresses
            .linkage
            .slots
            .iter()
            .any(|slot| slot.key.via == Via::TlsInitialExec);
        let (mut flags, mut flags_1) = (
            if has_static_tls {
                elf::DF_STATIC_TLS.0
            } else {
                0
            },
            0,
        );
        for (flag, bit, bit_1) in FLAG_BITS {
            if options.flags.contains(flag) {
                flags |= bit;
                flags_1 |= bit_1;
            }
        }
        if self.addresses.program.interface.interpreter.is_some() {
            flags_1 |= elf::DF_1_PIE.0;
            self.add_program_tags();
        }
        self.add_nonzero(elf::DT_FLAGS, flags);
        self.add_nonzero(elf::DT_FLAGS_1, flags_1);
    }

    fn add_program_tags(&mut self) {
        // The loader stores here where debuggers find the list of libraries.
        self.add(elf::DT_DEBUG, 0);
        let mut sections = self.addresses.program.sections.iter();
        if let Some((id, _)) = sections.find(|(_, it)| it.kind == elf::SHT_PREINIT_ARRAY.0) {
            let tags = [elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ];
            self.add_section(SectionRole::Named(id), &tags, 0);
        }
    }

    fn add_relocations(&mut self, options: &Options, relatives: usize) {
        let word = self.class.word;
        let has_addends = self.addresses.program.arch.loader().explicit_addends;
        let (plain, packed, count, size) = if has_addends {
            (RELA, ANDROID_RELA, elf::DT_RELACOUNT, 3 * word)
        } else {
            (REL, ANDROID_REL, elf::DT_RELCOUNT, 2 * word)
        };
        self.add_section(
            SectionRole::Relocations,
            if options.android_packing {
                &packed
            } else {
                &plain
            },
            size,
        );
        if relatives >= RELATIVES_WORTH_COUNTING && !options.android_packing {
            self.add(count, relatives as u64);
        }
        let relr = if options.relative_packing == RelativePacking::AndroidRelr {
            ANDROID_RELR
        } else {
            RELR
        };
        self.add_section(SectionRole::PackedRelatives, &relr, word);
        self.add_section(
            SectionRole::LazyRelocations,
            &[elf::DT_JMPREL, elf::DT_PLTRELSZ, elf::DT_PLTREL],
            plain[0].0 as u64,
        );
        self.add_section(SectionRole::LazyGot, &[elf::DT_PLTGOT], 0);
    }
}

pub fn dynamic_section(
    addresses: &Addresses,
    options: &Options,
    symbols: &DynamicSymbols,
    relatives: usize,
    class: Class,
) -> Vec<u8> {
    let program = addresses.program;
    let mut tags = Tags {
        addresses,
        class,
        bytes: Vec::new(),
    };
    let needed = program
        .interface
        .needed
        .iter()
        .map(|name| (elf::DT_NEEDED, name));
    let others = options
        .libraries
        .iter()
        .map(|(tag, name)| (DynamicTag(*tag as i64), name));
    for (tag, name) in needed
        .chain(options.soname.iter().map(|name| (elf::DT_SONAME, name)))
        .chain(others)
    {
        tags.add(tag, symbols.strings.offset(name).into());
    }
    if let Some(path) = &options.search_path {
        tags.add(
            if matches!(path, SearchPath::Rpath(_)) {
                elf::DT_RPATH
            } else {
                elf::DT_RUNPATH
            },
            symbols.search_path.into(),
        );
    }
    match &program.rigid {
        Some(rigid) => {
            for &(tag, value) in &rigid.tags {
                let value = match value {
                    TagValue::Number(number) => number,
                    TagValue::Address(address) => address + addresses.sections.slide(),
                };
                tags.add(DynamicTag(tag as i64), value);
            }
        }
        None => tags.add_flags(options),
    }
    tags.add_relocations(options, relatives);
    if let Some(tag) = program.arch.loader().guarded_plt_tag
        && addresses.linkage.guarded()
        && !addresses.linkage.stubs.is_empty()
    {
        tags.add(DynamicTag(tag as i64), 0);
    }
    tags.add_section(SectionRole::Dynsym, &[elf::DT_SYMTAB], 0);
    tags.add(elf::DT_SYMENT, class.symbol_size());
    tags.add_section(SectionRole::Dynstr, &[elf::DT_STRTAB, elf::DT_STRSZ], 0);
    tags.add_section(SectionRole::GnuHash, &[elf::DT_GNU_HASH], 0);
    tags.add_section(SectionRole::SysvHash, &[elf::DT_HASH], 0);
    tags.add_section(
        SectionRole::InitArray,
        &[elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ],
        0,
    );
    tags.add_section(
        SectionRole::FiniArray,
        &[elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ],
        0,
    );
    for (tag, routine) in [
        (elf::DT_INIT, program.interface.init),
        (elf::DT_FINI, program.interface.fini),
    ] {
        if let Some(routine) = routine {
            tags.add(tag, addresses.of(&routine) as u64);
        }
    }
    tags.add_section(SectionRole::Versym, &[elf::DT_VERSYM], 0);
    tags.add_section(SectionRole::VersionDefinitions, &[elf::DT_VERDEF], 0);
    tags.add_nonzero(elf::DT_VERDEFNUM, symbols.versions.defined.len() as u64);
    tags.add_section(SectionRole::VersionNeeds, &[elf::DT_VERNEED], 0);
    tags.add_nonzero(elf::DT_VERNEEDNUM, symbols.versions.needed.len() as u64);
    for _ in 0..=options.spare_tags {
        tags.add(elf::DT_NULL, 0);
    }
    tags.bytes
}
