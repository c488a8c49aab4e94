//! The dynamic symbols and their versions.

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    Binding, Name, Scope, Symbol, SymbolKind, Version, VersionDefinition, Visibility,
};
use sotrim_elf::GLIBC_RELR_VERSION;
use sotrim_elf::file::{SymbolEntry, SymbolVersions};

use super::InputLibrary;
use crate::recover::error::{Attempt, obstacle, require};

const HIDDEN: u16 = 0x8000;
/// The indices up to this one stand for no version.
const GLOBAL: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolValue {
    Undefined,
    Absolute(u64),
    At(u64),
    /// With its offset in the thread-local block.
    Tls(u64),
}

pub struct DynamicSymbol {
    /// It has no definition yet.
    pub symbol: Symbol,
    pub home: SymbolValue,
    /// The entry of a program's PLT that every module takes for this import's address.
    pub canonical_entry: Option<u64>,
}

impl DynamicSymbol {
    pub fn is_defined(&self) -> bool {
        self.home != SymbolValue::Undefined
    }

    pub fn is_function(&self) -> bool {
        matches!(self.symbol.kind, SymbolKind::Function | SymbolKind::Ifunc)
    }
}

/// Fills in the library's symbols and versions.
pub(super) fn read(library: &mut InputLibrary) -> Attempt<()> {
    check_headers(library)?;
    let (entries, tables) = (
        library.file.section_symbols(elf::SHT_DYNSYM)?,
        library.file.loaded_versions()?,
    );
    let indices: Vec<u16> = (0..entries.len())
        .map(|symbol| tables.of_symbol(symbol).0)
        .collect();
    let versions = read_versions(library, &tables, &indices)?;
    for (entry, &index) in entries.iter().zip(&indices) {
        let symbol = convert(library, entry, index, &versions)?;
        library.symbols.push(symbol);
    }
    Ok(())
}

/// Only a section header gives the number of symbols, so the headers must describe the tables that
/// the loader reads.
fn check_headers(library: &InputLibrary) -> Attempt<()> {
    const TABLES: [(elf::SectionType, elf::DynamicTag); 5] = [
        (elf::SHT_DYNSYM, elf::DT_SYMTAB),
        (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
        (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
        (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
        (elf::SHT_STRTAB, elf::DT_STRTAB),
    ];
    for (kind, tag) in TABLES {
        let section = library
            .sections
            .iter()
            .find(|section| section.kind == kind && section.is_loaded());
        let address = section.map(|section| section.address);
        require!(
            address == library.tag(tag),
            "its section headers do not agree with its dynamic section"
        );
    }
    let symbols = library.file.section_of(elf::SHT_DYNSYM);
    let names = symbols.and_then(|symbols| library.file.sections.get(symbols.link as usize));
    require!(
        names.is_some_and(|names| Some(names.address) == library.tag(elf::DT_STRTAB)),
        "its symbols have their names in another table"
    );
    Ok(())
}

/// `index` is the symbol's entry in `.gnu.version`.
fn convert(
    library: &InputLibrary,
    entry: &SymbolEntry,
    index: u16,
    versions: &FxHashMap<u16, Version>,
) -> Attempt<DynamicSymbol> {
    let kind = match entry.kind {
        elf::STT_NOTYPE | elf::STT_SECTION => SymbolKind::Untyped,
        elf::STT_FUNC => SymbolKind::Function,
        elf::STT_OBJECT => SymbolKind::Object,
        elf::STT_TLS => SymbolKind::Tls,
        elf::STT_GNU_IFUNC => SymbolKind::Ifunc,
        _ => return Err(obstacle("a symbol has an unknown type")),
    };
    let binding = match entry.binding {
        elf::STB_LOCAL => Binding::Local,
        elf::STB_GLOBAL => Binding::Global,
        elf::STB_WEAK => Binding::Weak,
        elf::STB_GNU_UNIQUE => Binding::Unique,
        _ => return Err(obstacle("a symbol has an unknown binding")),
    };
    let home = match entry.section {
        elf::SHN_UNDEF => SymbolValue::Undefined,
        elf::SHN_ABS => SymbolValue::Absolute(entry.value),
        _ if entry.value >= super::LARGEST_IMAGE => {
            return Err(obstacle("a symbol lies far outside the library"));
        }
        _ if kind == SymbolKind::Tls => SymbolValue::Tls(entry.value),
        _ => SymbolValue::At(entry.value),
    };
    let scope = match (binding, home) {
        (Binding::Local, _) => Scope::Local,
        (_, SymbolValue::Undefined) => Scope::Imported,
        // The library's own references that were bound at link time name no symbol.
        _ => Scope::Preemptible,
    };
    let is_hidden = index & HIDDEN != 0;
    let version = match (versions.get(&(index & !HIDDEN)).cloned(), is_hidden, scope) {
        _ if scope == Scope::Local || index <= GLOBAL => Version::None,
        (_, true, Scope::Preemptible) if index == HIDDEN | GLOBAL => Version::Old("".into()),
        (Some(version @ Version::Default(_)), false, Scope::Preemptible) => version,
        (Some(Version::Default(name)), true, Scope::Preemptible) => Version::Old(name),
        (Some(version @ Version::Needed { .. }), false, Scope::Imported) => version,
        // A program's copy of a library's variable.
        (Some(version @ Version::Needed { .. }), false, Scope::Preemptible)
            if library.file.interpreter.is_some() =>
        {
            version
        }
        _ => return Err(obstacle("a symbol has a version of an unusual kind")),
    };
    let visibility = match entry.visibility {
        elf::STV_DEFAULT => Visibility::Default,
        elf::STV_PROTECTED => Visibility::Protected,
        _ => Visibility::Hidden,
    };
    let variant_call = entry.other & library.arch.object_format().variant_call != 0;
    let (name, size) = (entry.name.into(), entry.size);
    let symbol = Symbol {
        name,
        scope,
        kind,
        variant_call,
        binding,
        visibility,
        version,
        definition: None,
        size,
    };
    let is_canonical = scope == Scope::Imported && entry.value != 0 && library.file.is_program();
    Ok(DynamicSymbol {
        symbol,
        home,
        canonical_entry: is_canonical.then_some(entry.value),
    })
}

/// Fills in the library's own versions, and returns all versions by index. `used` has the index of
/// each symbol.
fn read_versions(
    library: &mut InputLibrary,
    tables: &SymbolVersions,
    used: &[u16],
) -> Attempt<FxHashMap<u16, Version>> {
    let mut versions = FxHashMap::default();
    for defined in tables
        .defined
        .iter()
        .filter(|defined| defined.index > GLOBAL)
    {
        // A reference without a version gets the first one, so the order counts.
        require!(
            usize::from(defined.index) == library.versions.len() + 2,
            "its versions are not in order"
        );
        let (name, parents) = (
            Name::from(defined.name),
            defined.parents.iter().map(|&name| name.into()).collect(),
        );
        versions.insert(defined.index, Version::Default(name.clone()));
        library.versions.push(VersionDefinition { name, parents });
    }
    let needed_libraries: FxHashSet<Name> = library.names(elf::DT_NEEDED)?.into_iter().collect();
    for needed in &tables.needed {
        let (file, version) = (Name::from(needed.library), Name::from(needed.name));
        require!(
            needed_libraries.contains(&file),
            "it needs versions of {file}, but not that library"
        );
        let is_relr = needed.name == GLIBC_RELR_VERSION.as_bytes();
        let is_marker = version.starts_with(b"GLIBC_ABI_") && !used.contains(&needed.index);
        require!(
            is_relr || !is_marker,
            "it needs {version}, which no symbol stands for"
        );
        require!(needed.flags == 0, "it can do without the version {version}");
        library.needs_relr_version |= is_relr;
        versions.insert(
            needed.index,
            Version::Needed {
                library: file,
                version,
            },
        );
    }
    Ok(versions)
}
