//! What a library shows to the loader, read with a second ELF reader.

use std::collections::{BTreeMap, BTreeSet};

use goblin::elf::{Elf, program_header, sym};

#[derive(Debug, PartialEq, Eq)]
pub struct Interface {
    /// By `name`, `name@version` or `name@@version`: the type, binding, visibility and, for data,
    /// size.
    pub exports: BTreeMap<String, String>,
    /// By name and version, whether it is weak.
    pub imports: BTreeMap<String, bool>,
    pub needed: Vec<String>,
    pub versions: BTreeSet<String>,
    pub executable_stack: bool,
    pub has_relro: bool,
}

impl Interface {
    pub fn of(bytes: &[u8]) -> Interface {
        let elf = Elf::parse(bytes).expect("the library is valid ELF");
        let text = |offset: usize| {
            elf.dynstrtab
                .get_at(offset)
                .expect("the name is in .dynstr")
                .to_owned()
        };
        let mut names = BTreeMap::new();
        for definition in elf
            .verdef
            .iter()
            .flat_map(|section| section.iter())
            .filter(|it| it.vd_ndx > 1)
        {
            names.insert(
                definition.vd_ndx,
                text(
                    definition
                        .iter()
                        .next()
                        .expect("a version has a name")
                        .vda_name,
                ),
            );
        }
        let versions = names.values().cloned().collect();
        for need in elf.verneed.iter().flat_map(|section| section.iter()) {
            names.extend(
                need.iter()
                    .map(|version| (version.vna_other, text(version.vna_name))),
            );
        }
        let (mut exports, mut imports) = (BTreeMap::new(), BTreeMap::new());
        for (index, symbol) in elf
            .dynsyms
            .iter()
            .enumerate()
            .filter(|(_, it)| it.st_bind() != sym::STB_LOCAL)
        {
            let mut name = text(symbol.st_name);
            let is_defined = symbol.st_shndx != 0;
            if let Some(entry) = elf.versym.as_ref().and_then(|table| table.get_at(index))
                && let Some(version) = names.get(&entry.version())
            {
                name += &format!(
                    "{}{version}",
                    if is_defined && !entry.is_hidden() {
                        "@@"
                    } else {
                        "@"
                    }
                );
            }
            if is_defined {
                let size = if matches!(symbol.st_type(), sym::STT_OBJECT | sym::STT_TLS) {
                    symbol.st_size
                } else {
                    0
                };
                let (kind, binding) = (
                    sym::type_to_str(symbol.st_type()),
                    sym::bind_to_str(symbol.st_bind()),
                );
                let previous = exports.insert(
                    name,
                    format!("{kind} {binding} {:#x} {size}", symbol.st_other),
                );
                assert_eq!(previous, None, "a symbol is exported twice");
            } else {
                imports.insert(name, symbol.st_bind() == sym::STB_WEAK);
            }
        }
        let segment = |kind| {
            elf.program_headers
                .iter()
                .find(|header| header.p_type == kind)
        };
        Interface {
            exports,
            imports,
            needed: elf.libraries.iter().map(|&name| name.to_owned()).collect(),
            versions,
            executable_stack: segment(program_header::PT_GNU_STACK)
                .is_none_or(|header| header.is_executable()),
            has_relro: segment(program_header::PT_GNU_RELRO).is_some(),
        }
    }

    /// Asserts that it can stand in for `reference`. It may import less, since it holds less code.
    #[track_caller]
    pub fn assert_matches(&self, reference: &Interface) {
        assert_eq!(self.exports, reference.exports, "the exports differ");
        assert_eq!(self.versions, reference.versions, "the versions differ");
        assert_eq!(self.needed, reference.needed, "the needed libraries differ");
        assert_eq!(
            (self.executable_stack, self.has_relro),
            (reference.executable_stack, reference.has_relro)
        );
        let plain = |name: &str| name.split('@').next().map(str::to_owned);
        for (name, is_weak) in &self.imports {
            if reference
                .imports
                .keys()
                .any(|other| plain(other) == plain(name))
            {
                assert_eq!(
                    reference.imports.get(name),
                    Some(is_weak),
                    "the import {name} differs"
                );
            }
        }
    }
}
