//! A program or library for a supported machine, as a loader sees it: through its segments and its
//! dynamic section.

use std::ops::{Deref, Range};

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_isa::Arch;

use crate::error::{Error, Result};
use crate::file::{ElfFile, RelocationTable, SectionHeader};

/// An [`ElfFile`] whose machine is supported and whose segments are sound. Its section headers need
/// not be.
pub struct LinkedFile<'a> {
    pub arch: Arch,
    pub interpreter: Option<&'a [u8]>,
    file: ElfFile<'a>,
}

impl<'a> Deref for LinkedFile<'a> {
    type Target = ElfFile<'a>;

    fn deref(&self) -> &ElfFile<'a> {
        &self.file
    }
}

/// A dynamic symbol that other modules can define or use.
#[derive(Clone, Copy, Debug)]
pub struct GlobalSymbol<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    pub is_defined: bool,
    pub is_weak: bool,
    /// One copy serves the whole process, and the library that has it is never unloaded.
    pub is_unique: bool,
    pub is_ifunc: bool,
    pub is_thread_local: bool,
    /// A relocation names it, so the loader looks it up even if this file defines it.
    pub is_relocated: bool,
    /// One of those relocations is packed as APS2.
    pub is_in_aps2: bool,
    /// A program's copy of a variable, which some library must define too.
    pub is_copied: bool,
}

#[derive(Debug, Default)]
pub struct GlobalSymbols<'a> {
    /// Without those that only stand for a version.
    pub global: Vec<GlobalSymbol<'a>>,
    /// Without the one that names the file itself.
    pub defined_versions: Vec<&'a [u8]>,
    pub needed_versions: Vec<&'a [u8]>,
}

impl<'a> LinkedFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<LinkedFile<'a>> {
        if let [0x7f, b'E', b'L', b'F', _, 2, ..] = bytes {
            return Err(Error::BigEndian);
        }
        let file = ElfFile::parse(bytes)?;
        if !file.is_linked() {
            return Err(Error::NotShared);
        }
        let arch = file.arch()?;
        file.check_segments()?;
        Ok(LinkedFile {
            arch,
            interpreter: file.interpreter()?,
            file,
        })
    }

    /// Its headers say that it is a program, so `dlopen` refuses it.
    pub fn is_only_program(&self) -> bool {
        self.is_fixed()
            || self
                .tag(elf::DT_FLAGS_1)
                .is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0)
    }

    /// A library may have an interpreter too, as libc does, but then it mostly has a soname.
    pub fn is_program(&self) -> bool {
        self.is_only_program() || (self.interpreter.is_some() && self.tag(elf::DT_SONAME).is_none())
    }

    /// Android counts as Linux. A JAR may hold the same library for the BSDs and Solaris, whose
    /// loaders have rules of their own.
    pub fn is_for_linux(&self) -> bool {
        const OS_ABI: usize = 7;
        const FOREIGN: [&[u8]; 4] = [b".note.netbsd.", b".note.openbsd.", b".note.tag", b".SUNW_"];
        let is_foreign =
            |it: &SectionHeader| FOREIGN.iter().any(|start| it.name.starts_with(start));
        [elf::ELFOSABI_SYSV.0, elf::ELFOSABI_GNU.0].contains(&self.bytes[OS_ABI])
            && !self.sections.iter().any(is_foreign)
    }

    pub fn soname(&self) -> Result<Option<&'a [u8]>> {
        Ok(self.dynamic.names(elf::DT_SONAME)?.pop())
    }

    pub fn needed(&self) -> Result<Vec<&'a [u8]>> {
        self.dynamic.names(elf::DT_NEEDED)
    }

    pub fn rpath(&self) -> Result<Option<&'a [u8]>> {
        Ok(self.dynamic.names(elf::DT_RPATH)?.pop())
    }

    pub fn runpath(&self) -> Result<Option<&'a [u8]>> {
        Ok(self.dynamic.names(elf::DT_RUNPATH)?.pop())
    }

    /// The exports and imports.
    pub fn symbols(&self) -> Result<GlobalSymbols<'a>> {
        // For each symbol that a relocation names, whether one of those is packed as APS2.
        let mut relocated: FxHashMap<u32, bool> = FxHashMap::default();
        let mut copied = FxHashSet::default();
        for table in RelocationTable::ALL {
            for entry in self
                .relocations(table)?
                .iter()
                .filter(|entry| entry.symbol != 0)
            {
                *relocated.entry(entry.symbol).or_default() |= table.is_aps2();
                if entry.number == self.arch.loader().relocations.copy {
                    copied.insert(entry.symbol);
                }
            }
        }
        let entries = self.loaded_symbols_through(relocated.keys().copied().max().unwrap_or(0))?;
        let versions = self.loaded_versions()?;

        let mut global = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let version = versions.name(versions.of_symbol(index));
            let stands_for_version = entry.section == elf::SHN_ABS && version == Some(entry.name);
            if entry.is_local() || stands_for_version {
                continue;
            }
            let is_in_aps2 = relocated.get(&(index as u32));
            global.push(GlobalSymbol {
                name: entry.name,
                version,
                is_defined: entry.is_defined(),
                is_weak: entry.is_weak(),
                is_unique: entry.binding == elf::STB_GNU_UNIQUE,
                is_ifunc: entry.kind == elf::STT_GNU_IFUNC,
                is_thread_local: entry.kind == elf::STT_TLS,
                is_relocated: is_in_aps2.is_some(),
                is_in_aps2: is_in_aps2 == Some(&true),
                is_copied: copied.contains(&(index as u32)),
            });
        }
        let defined = versions.defined.iter().filter(|version| !version.is_base);
        Ok(GlobalSymbols {
            global,
            defined_versions: defined.map(|version| version.name).collect(),
            needed_versions: versions.needed.iter().map(|version| version.name).collect(),
        })
    }

    /// The parts of the file that only name its symbols: string tables and debug information. They
    /// are in order.
    pub fn symbol_name_ranges(&self) -> Vec<Range<usize>> {
        let names_symbols = |section: &&SectionHeader| {
            let is_debug =
                section.name.starts_with(b".debug") || section.name.starts_with(b".zdebug_");
            !section.is_loaded() && (section.kind == elf::SHT_STRTAB || is_debug)
        };
        let sections = self.sections.iter().filter(names_symbols);
        let parts = sections
            .filter_map(|section| self.section_bytes(section).ok())
            .chain([self.dynamic.strings]);
        let mut ranges: Vec<_> = parts.filter_map(|part| self.range_of(part)).collect();
        ranges.sort_by_key(|range| range.start);
        ranges
    }
}
