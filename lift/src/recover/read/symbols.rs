//! The dynamic symbols and their versions.

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, elf};
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Binding, Name, Scope, Symbol, SymbolKind, Version, VersionDefinition, Visibility};
use sotrim_elf::GLIBC_RELR_VERSION;

use super::{Library, number};
use crate::recover::error::{Attempt, damaged, obstacle, require};

const HIDDEN: u16 = 0x8000;
/// The indices up to this one stand for no version.
const GLOBAL: u16 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Undefined,
    Absolute(u64),
    At(u64),
    /// With its offset in the thread-local block.
    Tls(u64),
}

pub struct DynamicSymbol {
    /// It has no definition yet.
    pub symbol: Symbol,
    pub home: Home,
}

impl DynamicSymbol {
    pub fn is_defined(&self) -> bool {
        self.home != Home::Undefined
    }

    pub fn is_function(&self) -> bool {
        matches!(self.symbol.kind, SymbolKind::Function | SymbolKind::Ifunc)
    }
}

pub(super) fn read<'a, Elf: FileHeader<Endian = LE>>(
    library: &mut Library<'a>,
    sections: &SectionTable<'a, Elf>,
) -> Attempt<()> {
    let tables = [
        (elf::SHT_DYNSYM, elf::DT_SYMTAB),
        (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
        (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
        (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
        (elf::SHT_STRTAB, elf::DT_STRTAB),
    ];
    let loaded = |kind| library.sections.iter().find(|section| section.kind == kind && section.is_loaded()).copied();
    let agrees = |&(kind, tag): &_| loaded(kind).map(|section| section.address) == library.tag(tag);
    require!(tables.iter().all(agrees), "its section headers do not agree with its dynamic section");
    let indices: Vec<u16> =
        loaded(elf::SHT_GNU_VERSYM).iter().flat_map(|it| it.bytes.chunks(2)).map(|it| number(it) as u16).collect();
    let versions = versions(library, sections, &indices)?;

    let table = sections.symbols(LE, library.bytes, elf::SHT_DYNSYM)?;
    let strings = sections.section(table.string_section())?.sh_addr(LE).into();
    require!(Some(strings) == library.tag(elf::DT_STRTAB), "its symbols have their names in another table");
    for (index, entry) in table.iter().enumerate() {
        let value = entry.st_value(LE).into();
        let variant_call = entry.st_other().0 & library.arch.object_format().variant_call != 0;
        let kind = match entry.st_type() {
            elf::STT_NOTYPE | elf::STT_SECTION => SymbolKind::Untyped,
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_OBJECT => SymbolKind::Object,
            elf::STT_TLS => SymbolKind::Tls,
            elf::STT_GNU_IFUNC => SymbolKind::Ifunc,
            _ => return Err(obstacle("a symbol has an unknown type")),
        };
        let binding = match entry.st_bind() {
            elf::STB_LOCAL => Binding::Local,
            elf::STB_GLOBAL => Binding::Global,
            elf::STB_WEAK => Binding::Weak,
            elf::STB_GNU_UNIQUE => Binding::Unique,
            _ => return Err(obstacle("a symbol has an unknown binding")),
        };
        let home = match entry.st_shndx(LE) {
            elf::SHN_UNDEF => Home::Undefined,
            elf::SHN_ABS => Home::Absolute(value),
            _ if value >= super::LARGEST_IMAGE => return Err(obstacle("a symbol lies far outside the library")),
            _ if kind == SymbolKind::Tls => Home::Tls(value),
            _ => Home::At(value),
        };
        let scope = match (binding, home) {
            (Binding::Local, _) => Scope::Local,
            (_, Home::Undefined) => Scope::Imported,
            // The library's own references that were bound at link time name no symbol.
            _ => Scope::Preemptible,
        };
        let number = indices.get(index).copied().filter(|_| scope != Scope::Local).unwrap_or(GLOBAL);
        let version = match (versions.get(&(number & !HIDDEN)).cloned(), number & HIDDEN != 0, scope) {
            _ if number <= GLOBAL => Version::None,
            (_, true, Scope::Preemptible) if number == HIDDEN | GLOBAL => Version::Old("".into()),
            (Some(version @ Version::Default(_)), false, Scope::Preemptible) => version,
            (Some(Version::Default(name)), true, Scope::Preemptible) => Version::Old(name),
            (Some(version @ Version::Needed { .. }), false, Scope::Imported) => version,
            _ => return Err(obstacle("a symbol has a version of an unusual kind")),
        };
        let visibility = match entry.st_visibility() {
            elf::STV_DEFAULT => Visibility::Default,
            elf::STV_PROTECTED => Visibility::Protected,
            _ => Visibility::Hidden,
        };
        let (name, size) = (table.symbol_name(LE, entry)?.into(), entry.st_size(LE).into());
        let symbol = Symbol { name, scope, kind, variant_call, binding, visibility, version, definition: None, size };
        library.symbols.push(DynamicSymbol { symbol, home });
    }
    Ok(())
}

/// The versions by index. `used` has the index of each symbol.
fn versions<'a, Elf: FileHeader<Endian = LE>>(
    library: &mut Library<'a>,
    sections: &SectionTable<'a, Elf>,
    used: &[u16],
) -> Attempt<FxHashMap<u16, Version>> {
    let mut versions = FxHashMap::default();
    let strings: object::StringTable = object::StringTable::new(library.strings);
    if let Some((mut definitions, _)) = sections.gnu_verdef(LE, library.bytes)? {
        while let Some((definition, mut entries)) = definitions.next()? {
            let mut names: Vec<Name> = Vec::new();
            while let Some(entry) = entries.next()? {
                names.push(entry.name(LE, strings)?.into());
            }
            let (name, parents) = names.split_first().ok_or_else(|| damaged("a version has no name"))?;
            let index = definition.vd_ndx.get(LE).0;
            if index > GLOBAL {
                // A reference without a version gets the first one, so the order counts.
                require!(usize::from(index) == library.versions.len() + 2, "its versions are not in order");
                versions.insert(index, Version::Default(name.clone()));
                library.versions.push(VersionDefinition { name: name.clone(), parents: parents.to_vec() });
            }
        }
    }
    let needed: FxHashSet<Name> = library.names(elf::DT_NEEDED)?.into_iter().collect();
    if let Some((mut needs, _)) = sections.gnu_verneed(LE, library.bytes)? {
        while let Some((need, mut entries)) = needs.next()? {
            let file: Name = need.file(LE, strings)?.into();
            require!(needed.contains(&file), "it needs versions of {file}, but not that library");
            while let Some(entry) = entries.next()? {
                let (version, index): (Name, _) = (entry.name(LE, strings)?.into(), entry.vna_other.get(LE).0);
                let is_relr = *version == *GLIBC_RELR_VERSION.as_bytes();
                let is_marker = version.starts_with(b"GLIBC_ABI_") && !used.contains(&index);
                require!(is_relr || !is_marker, "it needs {version}, which no symbol stands for");
                require!(entry.vna_flags.get(LE).0 == 0, "it can do without the version {version}");
                library.needs_relr_version |= is_relr;
                versions.insert(index, Version::Needed { library: file.clone(), version });
            }
        }
    }
    Ok(versions)
}
