//! The order of the dynamic symbols, and the tables that follow from it.

use object::elf::gnu_hash;
use sotrim_cfg::{IdVec, Program, Scope, SymbolId};

use super::hash::{gnu_buckets, gnu_table, sysv_table};
use super::versions::Versions;
use crate::elf::Class;
use crate::linkage::Linkage;
use crate::sections::SectionRole;
use crate::strings::StringTable;
use crate::{Error, HashStyle, Options, SearchPath};

pub struct DynamicSymbols<'a> {
    /// Imports, and then exports by bucket. The null symbol is left out.
    pub order: Vec<SymbolId>,
    pub indices: IdVec<SymbolId, u32>,
    pub strings: StringTable<'a>,
    /// In `strings`.
    pub search_path: u32,
    pub versions: Versions<'a>,
    first_export: u32,
}

impl<'a> DynamicSymbols<'a> {
    /// `packed` says that the library has a `DT_RELR` table.
    pub fn new(
        program: &'a Program,
        options: &'a Options,
        linkage: &Linkage,
        packed: bool,
    ) -> Result<Self, Error> {
        let symbols = &program.symbols;
        // Other modules look a canonical PLT entry up as they do an export.
        let is_hashed = |&id: &SymbolId| {
            symbols[id].scope.is_exported() || linkage.symbols[id].kept_entry.is_some()
        };
        let is_import = |id: &SymbolId| {
            symbols[*id].scope == Scope::Imported
                && linkage.symbols[*id].referenced
                && !is_hashed(id)
        };
        let mut order: Vec<_> = symbols.ids().filter(is_import).collect();
        let imports = order.len();
        order.extend(symbols.ids().filter(is_hashed));
        let buckets = gnu_buckets(order.len() - imports);
        order[imports..].sort_by_cached_key(|&id| gnu_hash(&symbols[id].name) % buckets);
        let index_bits = if program.convention().pointer_size == 8 {
            31
        } else {
            24
        };
        if order.len() >> index_bits != 0 {
            return Err(Error::TooLarge(
                "more dynamic symbols than a relocation can name",
            ));
        }
        let mut indices = symbols.side_table(0);
        for (index, &id) in (1..).zip(&order) {
            indices[id] = index;
        }

        // Without a soname, the usual base is the file's name, but the output must not depend on
        // that.
        let base = options.soname.as_deref().unwrap_or(b"base");
        let versions = Versions::new(program, base, &order, packed)?;
        let names = order
            .iter()
            .map(|&id| &symbols[id].name)
            .chain(&program.interface.needed)
            .chain(&options.soname);
        let names = names.chain(options.libraries.iter().map(|(_, name)| name));
        let mut strings = StringTable::new(names.map(|name| &**name).chain(versions.strings()));
        let search_path = match &options.search_path {
            Some(SearchPath::Runpath(path) | SearchPath::Rpath(path)) => strings.add_unshared(path),
            None => 0,
        };
        Ok(DynamicSymbols {
            order,
            indices,
            strings,
            search_path,
            versions,
            first_export: imports as u32 + 1,
        })
    }

    /// The sections that hold no addresses.
    pub fn fixed_sections(
        &self,
        program: &Program,
        style: HashStyle,
        class: Class,
    ) -> Vec<(SectionRole, Vec<u8>)> {
        let names: Vec<&[u8]> = self
            .order
            .iter()
            .map(|&id| &*program.symbols[id].name)
            .collect();
        let mut sections = vec![
            (SectionRole::Dynstr, self.strings.bytes.clone()),
            (
                SectionRole::Versym,
                self.versions.of_symbols(program, &self.order),
            ),
            (
                SectionRole::VersionDefinitions,
                self.versions.definitions(&self.strings),
            ),
            (
                SectionRole::VersionNeeds,
                self.versions.needs(&self.strings),
            ),
        ];
        if style != HashStyle::Sysv {
            let hashes: Vec<_> = names[self.first_export as usize - 1..]
                .iter()
                .map(|name| gnu_hash(name))
                .collect();
            sections.push((
                SectionRole::GnuHash,
                gnu_table(class, self.first_export, &hashes),
            ));
        }
        if style != HashStyle::Gnu {
            sections.push((SectionRole::SysvHash, sysv_table(&names)));
        }
        sections
    }
}
