//! What a shared library offers and needs.

use object::read::elf::{Dyn, FileHeader, SectionTable, Sym};
use object::{LittleEndian as LE, elf};
use sotrim_cfg::SymbolKind;
use sotrim_isa::Arch;

use super::object::symbol_kind;
use crate::Fault;

pub(crate) struct Shared<'a> {
    pub arch: Arch,
    pub soname: &'a [u8],
    pub symbols: Vec<SharedSymbol<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct SharedSymbol<'a> {
    pub name: &'a [u8],
    pub version: Option<&'a [u8]>,
    pub kind: SymbolKind,
    pub state: SharedState,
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
    let soname = entries.iter().find(|entry| entry.d_tag(LE) == elf::DT_SONAME);
    let soname = soname.map(|entry| entry.string(LE, strings)).transpose()?.unwrap_or_default();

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
        symbols.push(SharedSymbol {
            name: table.symbol_name(LE, symbol)?,
            version: versions.version(version.index())?.map(|version| version.name()),
            kind: match symbol_kind(arch, symbol) {
                SymbolKind::Ifunc => SymbolKind::Function,
                kind => kind,
            },
            state,
        });
    }
    Ok(Shared { arch, soname, symbols })
}
