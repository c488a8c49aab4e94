//! What a shared library offers and needs.

use object::read::elf::{Dyn, FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, elf};
use sotrim_cfg::SymbolKind;
use sotrim_isa::Arch;

use super::object::{has_variant_call, symbol_kind};
use crate::link::Fault;

pub(crate) struct Shared<'a> {
    pub arch: Arch,
    pub soname: &'a [u8],
    pub needed: Vec<&'a [u8]>,
    /// Folders, joined by colons.
    pub run_path: &'a [u8],
    pub symbols: Vec<SharedSymbol<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct SharedSymbol<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    pub kind: SymbolKind,
    pub variant_call: bool,
    pub state: SharedState,
    pub size: u64,
    /// It is not weak, and is data with a value of its own.
    pub is_initialised: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SharedState {
    Defined,
    /// Only a reference that names the version reaches it.
    OldVersion,
    Undefined,
    WeakUndefined,
}

impl Shared<'_> {
    pub fn is_glibc(&self) -> bool {
        self.soname.starts_with(b"libc.so.")
            && self.symbols.iter().any(|symbol| symbol.version.is_some_and(|name| name.starts_with(b"GLIBC_2.")))
    }
}

pub(super) fn parse<'a, Elf: FileHeader<Endian = LE>>(
    arch: Arch,
    bytes: &'a [u8],
    sections: &SectionTable<'a, Elf>,
) -> Result<Shared<'a>, Fault> {
    let Some((entries, strings)) = sections.dynamic(LE, bytes)? else {
        return Err(Fault::Unsupported("the shared library has no section headers to link against".to_owned()));
    };
    let strings = sections.strings(LE, bytes, strings)?;
    let named = |tag| -> Result<Vec<_>, _> {
        entries.iter().filter(|entry| entry.d_tag(LE) == tag).map(|entry| entry.string(LE, strings)).collect()
    };
    let soname = named(elf::DT_SONAME)?.first().copied().unwrap_or_default();
    let run_path = [named(elf::DT_RUNPATH)?, named(elf::DT_RPATH)?].concat().first().copied().unwrap_or_default();
    let needed = named(elf::DT_NEEDED)?;

    let table = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
    let versions = sections.versions(LE, bytes)?.unwrap_or_default();
    let mut symbols = Vec::with_capacity(table.len());
    for (index, symbol) in table.enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        let version = versions.version_index(LE, index);
        let state = match (symbol.is_undefined(LE), symbol.is_weak()) {
            (true, true) => SharedState::WeakUndefined,
            (true, false) => SharedState::Undefined,
            _ if version.is_hidden() => SharedState::OldVersion,
            _ => SharedState::Defined,
        };
        let section = table.symbol_section(LE, symbol, index).ok().flatten().and_then(|it| sections.section(it).ok());
        let has_value = section.is_some_and(|section| section.sh_type(LE) != elf::SHT_NOBITS);
        symbols.push(SharedSymbol {
            name: table.symbol_name(LE, symbol)?,
            version: versions.version(version.index())?.map(|version| version.name()),
            kind: match symbol_kind(symbol) {
                SymbolKind::Ifunc => SymbolKind::Function,
                kind => kind,
            },
            variant_call: has_variant_call(arch, symbol),
            state,
            size: symbol.st_size(LE).into(),
            is_initialised: has_value && !symbol.is_weak() && symbol.st_type() == elf::STT_OBJECT,
        });
    }
    Ok(Shared { arch, soname, needed, run_path, symbols })
}
