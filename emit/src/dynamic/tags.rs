//! The dynamic section. It has no tag that would only say that something is absent.

use sotrim_cfg::TagValue;
use sotrim_isa::Via;

use super::DynamicSymbols;
use crate::addresses::Addresses;
use crate::elf::{Class, Put};
use crate::sections::Role;
use crate::{LoaderFlags, Options, RelativePacking, SearchPath};

const NEEDED: u64 = 1;
const PLTRELSZ: u64 = 2;
const PLTGOT: u64 = 3;
const HASH: u64 = 4;
const STRTAB: u64 = 5;
const SYMTAB: u64 = 6;
const STRSZ: u64 = 10;
const SYMENT: u64 = 11;
const INIT: u64 = 12;
const FINI: u64 = 13;
const SONAME: u64 = 14;
const RPATH: u64 = 15;
const PLTREL: u64 = 20;
const JMPREL: u64 = 23;
const INIT_ARRAY: u64 = 25;
const FINI_ARRAY: u64 = 26;
const INIT_ARRAYSZ: u64 = 27;
const FINI_ARRAYSZ: u64 = 28;
const RUNPATH: u64 = 29;
const FLAGS: u64 = 30;
const GNU_HASH: u64 = 0x6fff_fef5;
const VERSYM: u64 = 0x6fff_fff0;
const RELACOUNT: u64 = 0x6fff_fff9;
const RELCOUNT: u64 = 0x6fff_fffa;
const FLAGS_1: u64 = 0x6fff_fffb;
const VERDEF: u64 = 0x6fff_fffc;
const VERDEFNUM: u64 = 0x6fff_fffd;
const VERNEED: u64 = 0x6fff_fffe;
const VERNEEDNUM: u64 = 0x6fff_ffff;
/// The tags of a table's address, its size and the size of an entry.
const RELA: [u64; 3] = [7, 8, 9];
const REL: [u64; 3] = [17, 18, 19];
const RELR: [u64; 3] = [36, 35, 37];
const ANDROID_RELR: [u64; 3] = [0x6fff_e000, 0x6fff_e001, 0x6fff_e003];
const ANDROID_REL: [u64; 2] = [0x6000_000f, 0x6000_0010];
const ANDROID_RELA: [u64; 2] = [0x6000_0011, 0x6000_0012];

const STATIC_TLS: u64 = 0x10;
/// Each flag's bit in `DT_FLAGS` and in `DT_FLAGS_1`.
const FLAG_BITS: [(LoaderFlags, u64, u64); 11] = [
    (LoaderFlags::ORIGIN, 0x1, 0x80),
    (LoaderFlags::SYMBOLIC, 0x2, 0),
    (LoaderFlags::NOW, 0x8, 0x1),
    (LoaderFlags::GLOBAL, 0, 0x2),
    (LoaderFlags::NODELETE, 0, 0x8),
    (LoaderFlags::INITFIRST, 0, 0x20),
    (LoaderFlags::NODLOPEN, 0, 0x40),
    (LoaderFlags::INTERPOSE, 0, 0x400),
    (LoaderFlags::NODEFAULTLIB, 0, 0x800),
    (LoaderFlags::NODUMP, 0, 0x1000),
    (LoaderFlags::LOADFLTR, 0, 0x10),
];
/// Counting the relative relocations only saves the loader time, and little for fewer than this.
const RELATIVES_WORTH_COUNTING: usize = 32;

struct Tags<'a> {
    addresses: &'a Addresses<'a>,
    class: Class,
    bytes: Vec<u8>,
}

impl Tags<'_> {
    fn add(&mut self, tag: u64, value: u64) {
        self.bytes.put(self.class.word, tag);
        self.bytes.put(self.class.word, value);
    }

    fn add_nonzero(&mut self, tag: u64, value: u64) {
        if value != 0 {
            self.add(tag, value);
        }
    }

    /// Unless the section is empty, gives `tags` its address, its size and `third`, as far as there are tags.
    fn add_section(&mut self, role: Role, tags: &[u64], third: u64) {
        let section = &self.addresses.sections[role];
        if section.size > 0 {
            tags.iter().zip([section.address, section.size, third]).for_each(|(&tag, value)| self.add(tag, value));
        }
    }

    fn add_flags(&mut self, options: &Options) {
        let static_tls = self.addresses.linkage.slots.iter().any(|slot| slot.key.via == Via::TlsInitialExec);
        let set = FLAG_BITS.iter().filter(|(flag, ..)| options.flags.contains(*flag));
        self.add_nonzero(FLAGS, set.clone().map(|bits| bits.1).sum::<u64>() | if static_tls { STATIC_TLS } else { 0 });
        self.add_nonzero(FLAGS_1, set.map(|bits| bits.2).sum());
    }

    fn add_relocations(&mut self, options: &Options, relatives: usize) {
        let word = self.class.word;
        let (plain, packed, count, size) = match self.addresses.program.arch.loader().explicit_addends {
            true => (RELA, ANDROID_RELA, RELACOUNT, 3 * word),
            false => (REL, ANDROID_REL, RELCOUNT, 2 * word),
        };
        self.add_section(Role::Relocations, if options.android_packing { &packed } else { &plain }, size);
        if relatives >= RELATIVES_WORTH_COUNTING && !options.android_packing {
            self.add(count, relatives as u64);
        }
        let relr = if options.relative_packing == RelativePacking::AndroidRelr { ANDROID_RELR } else { RELR };
        self.add_section(Role::PackedRelatives, &relr, word);
        self.add_section(Role::LazyRelocations, &[JMPREL, PLTRELSZ, PLTREL], plain[0]);
        self.add_section(Role::LazyGot, &[PLTGOT], 0);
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
    let mut tags = Tags { addresses, class, bytes: Vec::new() };
    let needed = program.interface.needed.iter().map(|name| (NEEDED, name));
    let others = options.libraries.iter().map(|(tag, name)| (*tag as u64, name));
    for (tag, name) in needed.chain(options.soname.iter().map(|name| (SONAME, name))).chain(others) {
        tags.add(tag, symbols.strings.offset(name).into());
    }
    if let Some(path) = &options.search_path {
        tags.add(if matches!(path, SearchPath::Rpath(_)) { RPATH } else { RUNPATH }, symbols.search_path.into());
    }
    match &program.rigid {
        Some(rigid) => rigid.tags.iter().for_each(|&(tag, value)| match value {
            TagValue::Number(number) => tags.add(tag, number),
            TagValue::Address(address) => tags.add(tag, address + addresses.sections.slide()),
        }),
        None => tags.add_flags(options),
    }
    tags.add_relocations(options, relatives);
    if let Some(tag) = program.arch.loader().guarded_plt_tag
        && addresses.linkage.guarded()
        && !addresses.linkage.stubs.is_empty()
    {
        tags.add(tag, 0);
    }
    tags.add_section(Role::Dynsym, &[SYMTAB], 0);
    tags.add(SYMENT, class.symbol_size());
    tags.add_section(Role::Dynstr, &[STRTAB, STRSZ], 0);
    tags.add_section(Role::GnuHash, &[GNU_HASH], 0);
    tags.add_section(Role::SysvHash, &[HASH], 0);
    tags.add_section(Role::InitArray, &[INIT_ARRAY, INIT_ARRAYSZ], 0);
    tags.add_section(Role::FiniArray, &[FINI_ARRAY, FINI_ARRAYSZ], 0);
    for (tag, routine) in [(INIT, program.interface.init), (FINI, program.interface.fini)] {
        routine.into_iter().for_each(|routine| tags.add(tag, addresses.of(&routine) as u64));
    }
    tags.add_section(Role::Versym, &[VERSYM], 0);
    tags.add_section(Role::VersionDefinitions, &[VERDEF], 0);
    tags.add_nonzero(VERDEFNUM, symbols.versions.defined.len() as u64);
    tags.add_section(Role::VersionNeeds, &[VERNEED], 0);
    tags.add_nonzero(VERNEEDNUM, symbols.versions.needed.len() as u64);
    for _ in 0..=options.spare_tags {
        tags.add(0, 0);
    }
    tags.bytes
}
