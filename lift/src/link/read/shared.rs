//! What a shared library offers and needs.

use object::elf;
use sotrim_cfg::SymbolKind;
use sotrim_elf::ElfFile;
use sotrim_elf::file::{LinkInterface, ProgramHeader, SymbolEntry};
use sotrim_isa::Arch;

use super::object::{has_variant_call, symbol_kind};
use crate::link::InputFault;

pub(crate) struct SharedLibrary<'a> {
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
    pub variable: Option<Variable>,
}

/// A definition that a program can have a copy of.
#[derive(Clone, Copy)]
pub(crate) struct Variable {
    pub address: u64,
    pub align: u32,
    /// Once the library is relocated.
    pub is_read_only: bool,
    pub is_protected: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SharedState {
    Defined,
    /// Only a reference that names the version reaches it.
    OldVersion,
    Undefined,
    WeakUndefined,
}

impl SharedLibrary<'_> {
    pub fn is_glibc(&self) -> bool {
        self.soname.starts_with(b"libc.so.")
            && self.symbols.iter().any(|symbol| {
                symbol
                    .version
                    .is_some_and(|name| name.starts_with(b"GLIBC_2."))
            })
    }
}

pub(super) fn parse(arch: Arch, bytes: &[u8]) -> Result<SharedLibrary<'_>, InputFault> {
    let file = ElfFile::parse(bytes)?;
    let LinkInterface {
        dynamic,
        symbols: entries,
        versions,
    } = file.link_interface()?;
    if !file.is_dynamic() && file.section_of(elf::SHT_DYNAMIC).is_none() {
        return Err(InputFault::Unsupported(
            "the shared library has no dynamic section to link against".to_owned(),
        ));
    }
    let first_name = |tag| dynamic.names(tag).map(|names| names.first().copied());
    let soname = first_name(elf::DT_SONAME)?.unwrap_or_default();
    let run_path = first_name(elf::DT_RUNPATH)?
        .or(first_name(elf::DT_RPATH)?)
        .unwrap_or_default();
    let needed = dynamic.names(elf::DT_NEEDED)?;

    let mut symbols = Vec::with_capacity(entries.len());
    for (index, entry) in entries
        .iter()
        .enumerate()
        .filter(|(_, entry)| !entry.is_local())
    {
        let version_index = versions.of_symbol(index);
        let version = if version_index.is_local() || version_index.is_global() {
            None
        } else {
            let unlisted =
                || InputFault::malformed("a symbol has a version that the library does not list");
            Some(versions.name(version_index).ok_or_else(unlisted)?)
        };
        let state = match (entry.is_defined(), entry.is_weak()) {
            (false, true) => SharedState::WeakUndefined,
            (false, false) => SharedState::Undefined,
            _ if version_index.is_hidden() => SharedState::OldVersion,
            _ => SharedState::Defined,
        };
        symbols.push(SharedSymbol {
            name: entry.name,
            version,
            kind: match symbol_kind(entry.kind) {
                SymbolKind::Ifunc => SymbolKind::Function,
                kind => kind,
            },
            variant_call: has_variant_call(arch, entry.other),
            state,
            size: entry.size,
            is_initialised: entry.kind == elf::STT_OBJECT
                && !entry.is_weak()
                && is_stored(&file, entry),
            variable: variable(&file, entry),
        });
    }
    Ok(SharedLibrary {
        arch,
        soname,
        needed,
        run_path,
        symbols,
    })
}

/// Whether the file holds the symbol's first value, as it does not for one in `.bss`.
fn is_stored(file: &ElfFile, symbol: &SymbolEntry) -> bool {
    if !symbol.is_defined() || symbol.section.0 >= elf::SHN_LORESERVE {
        return false;
    }
    match file.sections.get(usize::from(symbol.section.0)) {
        Some(section) => section.kind != elf::SHT_NOBITS,
        None => file.bytes_from(symbol.value).is_some(),
    }
}

fn variable(file: &ElfFile, symbol: &SymbolEntry) -> Option<Variable> {
    let has_place = symbol.is_defined() && symbol.section.0 < elf::SHN_LORESERVE;
    if symbol.kind != elf::STT_OBJECT || symbol.size == 0 || !has_place {
        return None;
    }
    let holds_it = |it: &&ProgramHeader| symbol.value.wrapping_sub(it.address) < it.memory_size;
    let mut segments = file.segments.iter().filter(holds_it);
    let load = segments.clone().find(|it| it.kind == elf::PT_LOAD)?;
    // The variable can count on no more than its section and its address give it.
    let section = file.sections.get(usize::from(symbol.section.0));
    let limit = section.map_or(load.align, |section| section.align).max(1);
    Some(Variable {
        address: symbol.value,
        align: 1 << (symbol.value | limit).trailing_zeros().min(24),
        is_read_only: !load.flags.contains(elf::PF_W)
            || segments.any(|it| it.kind == elf::PT_GNU_RELRO),
        is_protected: symbol.other & 3 == elf::STV_PROTECTED.0,
    })
}
