//! The dynamic symbols and their versions, found the way that a loader finds them.

use std::mem::{Discriminant, discriminant};

use goblin::elf::dynamic::*;
use goblin::elf::section_header::{SHN_ABS, SHN_UNDEF};
use goblin::elf::sym::{self, Sym, Symtab};
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    Binding, Name, Ref, Scope, Symbol, SymbolId, SymbolKind, Target, Version, Visibility,
};

use crate::file::loaded::LoadedFile;
use crate::file::values::Checker;
use crate::file::{Blame, CheckResult, Error};

const HIDDEN_VERSION: u64 = 0x8000;

pub struct FoundSymbols<'f> {
    file: &'f LoadedFile<'f>,
    table: Symtab<'f>,
    strings: u64,
    /// By version index. The library's own versions are all `Default`.
    versions: FxHashMap<u64, Version>,
    gnu: Option<GnuHash>,
}

/// Tells apart the versions that a definition can have.
type VersionIdentity = (Discriminant<Version>, Option<Name>);

fn key(version: &Version) -> VersionIdentity {
    let name = match version {
        Version::Default(name) | Version::Old(name) | Version::Needed { version: name, .. } => {
            Some(name.clone())
        }
        Version::None => None,
    };
    (discriminant(version), name)
}

struct GnuHash {
    bucket_count: u64,
    first: u64,
    bloom_words: u64,
    bloom_shift: u64,
    bloom: u64,
    buckets: u64,
    chains: u64,
}

impl GnuHash {
    fn read(file: &LoadedFile, address: u64) -> CheckResult<GnuHash> {
        let word = |index: u64| file.unsigned(address + 4 * index, 4);
        let (bucket_count, bloom_words, bloom_shift) = (word(0)?, word(2)?, word(3)?);
        require!(
            bucket_count > 0 && bloom_words.is_power_of_two() && bloom_shift < 32,
            "the GNU hash is malformed"
        );
        let buckets = address + 16 + bloom_words * file.pointer_size();
        let chains = buckets + 4 * bucket_count;
        Ok(GnuHash {
            bucket_count,
            first: word(1)?,
            bloom_words,
            bloom_shift,
            bloom: address + 16,
            buckets,
            chains,
        })
    }

    /// The symbols of a bucket, each with its hash.
    fn chain(&self, file: &LoadedFile, bucket: u64) -> CheckResult<Vec<(u64, u64)>> {
        let (mut index, mut chain) = (file.unsigned(self.buckets + 4 * bucket, 4)?, Vec::new());
        while index != 0 {
            let position = index
                .checked_sub(self.first)
                .ok_or("a hash bucket leads to an unhashed symbol")?;
            let hash = file.unsigned(self.chains + 4 * position, 4)?;
            chain.push((index, hash));
            index = if hash & 1 == 0 { index + 1 } else { 0 };
        }
        Ok(chain)
    }

    fn candidates(&self, file: &LoadedFile, name: &[u8]) -> CheckResult<Vec<u64>> {
        let hash = u64::from(name.iter().fold(5381u32, |hash, &byte| {
            hash.wrapping_mul(33).wrapping_add(byte.into())
        }));
        let bits = 8 * file.pointer_size();
        let filter =
            file.pointer(self.bloom + hash / bits % self.bloom_words * file.pointer_size())?;
        require!(
            filter >> (hash % bits) & filter >> ((hash >> self.bloom_shift) % bits) & 1 != 0,
            "the Bloom filter hides it"
        );
        let chain = self.chain(file, hash % self.bucket_count)?;
        Ok(chain
            .into_iter()
            .filter(|(_, own)| own | 1 == hash | 1)
            .map(|(index, _)| index)
            .collect())
    }
}

fn sysv_hash(name: &[u8]) -> u64 {
    let step = |hash: u32, &byte: &u8| {
        let hash = (hash << 4).wrapping_add(byte.into());
        (hash ^ hash >> 24 & 0xf0) & 0x0fff_ffff
    };
    name.iter().fold(0, step).into()
}

fn sysv_candidates(file: &LoadedFile, table: u64, name: &[u8]) -> CheckResult<Vec<u64>> {
    let word = |index: u64| file.unsigned(table + 4 * index, 4);
    let (buckets, symbols) = (word(0)?, word(1)?);
    let bucket = sysv_hash(name)
        .checked_rem(buckets)
        .ok_or("the hash table has no buckets")?;
    let (mut index, mut chain) = (word(2 + bucket)?, Vec::new());
    while index != 0 {
        require!(
            index < symbols && (chain.len() as u64) < symbols,
            "a hash chain does not end"
        );
        chain.push(index);
        index = word(2 + buckets + index)?;
    }
    Ok(chain)
}

/// The addresses of a list's records, each of which holds the distance to the next at `link`.
fn linked(file: &LoadedFile, first: Option<u64>, link: u64) -> CheckResult<Vec<u64>> {
    let (mut next, mut all) = (first, Vec::new());
    while let Some(record) = next {
        all.push(record);
        next = match file.unsigned(record + link, 4)? {
            0 => None,
            step => Some(record + step),
        };
    }
    Ok(all)
}

impl<'f> FoundSymbols<'f> {
    /// `highest` is the last symbol that a relocation uses.
    pub fn read(file: &'f LoadedFile<'f>, highest: usize) -> CheckResult<FoundSymbols<'f>> {
        let gnu = file
            .tag(DT_GNU_HASH)
            .map(|address| GnuHash::read(file, address))
            .transpose()?;
        require!(
            gnu.is_some() || file.tag(DT_HASH).is_some(),
            "there is no hash table"
        );
        let mut count = file
            .tag(DT_HASH)
            .map_or(Ok(0), |table| file.unsigned(table + 4, 4))?;
        if let Some(gnu) = &gnu {
            for bucket in 0..gnu.bucket_count {
                count = count.max(gnu.chain(file, bucket)?.last().map_or(0, |last| last.0 + 1));
            }
        }
        let bytes = file.rest(file.tag(DT_SYMTAB).ok_or("there is no symbol table")?)?;
        let table = Symtab::parse(bytes, 0, (count as usize).max(highest + 1), file.context)?;
        let strings = file.tag(DT_STRTAB).ok_or("there is no string table")?;
        let mut symbols = FoundSymbols {
            file,
            table,
            strings,
            versions: FxHashMap::default(),
            gnu,
        };
        symbols.read_versions()?;
        Ok(symbols)
    }

    fn string(&self, offset: u64) -> CheckResult<Name> {
        require!(
            Some(offset) < self.file.tag(DT_STRSZ),
            "a name is outside the string table"
        );
        Ok(self.file.string(self.strings + offset)?.into())
    }

    /// Loaders compare a version's hash before its name.
    fn version_name(&self, name_at: u64, hash_at: u64) -> CheckResult<Name> {
        let name = self.string(self.file.unsigned(name_at, 4)?)?;
        require!(
            self.file.unsigned(hash_at, 4)? == sysv_hash(&name),
            "version {name} has a wrong hash"
        );
        Ok(name)
    }

    fn read_versions(&mut self) -> CheckResult {
        let file = self.file;
        let (definitions, needs) = (
            linked(file, file.tag(DT_VERDEF), 16)?,
            linked(file, file.tag(DT_VERNEED), 12)?,
        );
        let counted = [DT_VERDEFNUM, DT_VERNEEDNUM].map(|tag| file.tag(tag).unwrap_or(0) as usize);
        require!(
            counted == [definitions.len(), needs.len()],
            "the versions are miscounted"
        );
        for definition in definitions {
            let name = self.version_name(
                definition + file.unsigned(definition + 12, 4)?,
                definition + 8,
            )?;
            self.versions
                .insert(file.unsigned(definition + 4, 2)?, Version::Default(name));
        }
        for need in needs {
            let library = self.string(file.unsigned(need + 4, 4)?)?;
            for entry in linked(file, Some(need + file.unsigned(need + 8, 4)?), 12)? {
                let version = Version::Needed {
                    library: library.clone(),
                    version: self.version_name(entry + 8, entry)?,
                };
                let index = file.unsigned(entry + 6, 2)?;
                require!(
                    self.versions.insert(index, version).is_none(),
                    "two versions have the index {index}"
                );
            }
        }
        Ok(())
    }

    fn version(&self, index: usize) -> CheckResult<Version> {
        let number = self.file.tag(DT_VERSYM).map_or(Ok(1), |table| {
            self.file.unsigned(table + 2 * index as u64, 2)
        })?;
        if number <= 1 {
            return Ok(Version::None);
        }
        if number == HIDDEN_VERSION | 1 {
            return Ok(Version::Old("".into()));
        }
        Ok(
            match self
                .versions
                .get(&(number & !HIDDEN_VERSION))
                .ok_or("its version index is not defined")?
            {
                Version::Default(name) if number & HIDDEN_VERSION != 0 => {
                    Version::Old(name.clone())
                }
                version => version.clone(),
            },
        )
    }

    fn entry(&self, index: usize) -> CheckResult<Sym> {
        Ok(self
            .table
            .get(index)
            .ok_or("a symbol is outside its table")?)
    }

    /// Checks that the loader looks up `symbol` for the entry at `index`.
    pub fn same(&self, index: usize, symbol: &Symbol) -> CheckResult {
        let entry = self.entry(index)?;
        let (name, version) = (self.string(entry.st_name as u64)?, self.version(index)?);
        require!(name == symbol.name, "it names {name}, not {}", symbol.name);
        require!(
            version == symbol.version,
            "{name} has the version {version:?}, not {:?}",
            symbol.version
        );
        let undefined = entry.st_shndx == SHN_UNDEF as usize;
        require!(
            undefined == (symbol.scope == Scope::Imported),
            "{name} is on the wrong side of the interface"
        );
        let binding = match symbol.binding {
            Binding::Local | Binding::Global => sym::STB_GLOBAL,
            Binding::Weak => sym::STB_WEAK,
            Binding::Unique => sym::STB_GNU_UNIQUE,
        };
        // Only AArch64 gives this bit of `st_other` a meaning.
        require!(
            (entry.st_other & 0x80 != 0) == symbol.variant_call,
            "{name} has a wrong calling convention"
        );
        require!(entry.st_bind() == binding, "{name} has a wrong binding");
        Ok(())
    }

    /// What each of the hash tables finds for a name, by version. One name may have thousands.
    fn find(&self, name: &[u8]) -> CheckResult<Vec<FxHashMap<VersionIdentity, usize>>> {
        let gnu = self
            .gnu
            .as_ref()
            .map(|table| table.candidates(self.file, name));
        let sysv = self
            .file
            .tag(DT_HASH)
            .map(|table| sysv_candidates(self.file, table, name));
        let mut tables = Vec::new();
        for candidates in gnu.into_iter().chain(sysv) {
            let mut found = FxHashMap::default();
            for index in candidates?.into_iter().map(|index| index as usize) {
                let own = self
                    .entry(index)
                    .and_then(|entry| self.string(entry.st_name as u64));
                if own.is_ok_and(|own| *own == *name)
                    && let Ok(version) = self.version(index)
                {
                    found.entry(key(&version)).or_insert(index);
                }
            }
            tables.push(found);
        }
        Ok(tables)
    }
}

impl Checker<'_> {
    pub fn interface(&self) -> Result<(), Error> {
        let symbols = &self.program.symbols;
        let mut exports: Vec<SymbolId> = symbols
            .ids()
            .filter(|&id| symbols[id].scope.is_exported())
            .collect();
        exports.sort_by_key(|&id| &*symbols[id].name);
        for versions in exports.chunk_by(|&one, &next| symbols[one].name == symbols[next].name) {
            self.namesakes(versions)
                .blame(|| format!("export {}", symbols[versions[0]].name))?;
        }
        self.canonical_entries().blame(|| "the imports")?;
        self.dynamic_section(exports.len())
            .blame(|| "the interface")
    }

    /// A loader takes an import that has a value for a definition.
    fn canonical_entries(&self) -> CheckResult {
        let expected = self
            .program
            .rigid
            .as_ref()
            .map_or(&[][..], |rigid| &rigid.canonical_entries);
        let has_value = |entry: &Sym| entry.st_shndx == SHN_UNDEF as usize && entry.st_value != 0;
        let count = self.symbols.table.iter().filter(has_value).count();
        require!(
            count == expected.len(),
            "{count} have a value, not {}",
            expected.len()
        );
        for &(id, address) in expected {
            let symbol = &self.program.symbols[id];
            for found in self.symbols.find(&symbol.name)? {
                let index = *found
                    .get(&key(&symbol.version))
                    .ok_or("the loader does not find one")?;
                self.symbols.same(index, symbol)?;
                let value = self.symbols.entry(index)?.st_value;
                require!(value == address, "{} has another address", symbol.name);
            }
        }
        Ok(())
    }

    fn namesakes(&self, ids: &[SymbolId]) -> CheckResult {
        for found in self.symbols.find(&self.program.symbols[ids[0]].name)? {
            for &id in ids {
                let index = found.get(&key(&self.program.symbols[id].version));
                self.export(
                    id,
                    *index.ok_or("the loader does not find it by its name and version")?,
                )?;
            }
        }
        Ok(())
    }

    fn export(&self, id: SymbolId, index: usize) -> CheckResult {
        let (symbol, entry) = (&self.program.symbols[id], self.symbols.entry(index)?);
        self.symbols.same(index, symbol)?;
        let Ref { target, offset, .. } = symbol.definition.ok_or("it has no definition")?;
        let address = || self.address(target, offset);
        let (kind, value) = match (symbol.kind, self.canonical_stub(id)) {
            (_, Some(stub)) => (sym::STT_FUNC, stub),
            (SymbolKind::Tls, _) => (sym::STT_TLS, self.block_offset(target, offset)?),
            (SymbolKind::Untyped, _) => (sym::STT_NOTYPE, address()?),
            (SymbolKind::Function, _) => (sym::STT_FUNC, address()?),
            (SymbolKind::Object, _) => (sym::STT_OBJECT, address()?),
            (SymbolKind::Ifunc, _) => (sym::STT_GNU_IFUNC, address()?),
        };
        require!(
            entry.st_value == value,
            "its value is {:#x}, not {value:#x}",
            entry.st_value
        );
        require!(entry.st_type() == kind, "it has a wrong type");
        require!(
            (entry.st_shndx == SHN_ABS as usize) == (target == Target::Absolute),
            "it has a wrong section"
        );
        let visibility = match symbol.visibility {
            Visibility::Default => sym::STV_DEFAULT,
            Visibility::Protected => sym::STV_PROTECTED,
            // GNU ld leaves the hidden bounds of a section in the table.
            Visibility::Hidden => sym::STV_HIDDEN,
        };
        require!(
            entry.st_visibility() == visibility,
            "it has a wrong visibility"
        );
        // A program that copies the object goes by this.
        require!(
            kind != sym::STT_OBJECT || entry.st_size == symbol.size,
            "it has a wrong size"
        );
        Ok(())
    }

    fn dynamic_section(&self, exports: usize) -> CheckResult {
        let interface = &self.program.interface;
        let defined = self
            .symbols
            .table
            .iter()
            .filter(|entry| entry.st_shndx != SHN_UNDEF as usize)
            .count();
        require!(
            defined == exports,
            "the file defines {defined} symbols, not {exports}"
        );
        let names = |tag| {
            self.file
                .tags(tag)
                .map(|offset| self.symbols.string(offset))
                .collect::<CheckResult<Vec<_>>>()
        };
        require!(
            names(DT_NEEDED)? == interface.needed,
            "the file needs other libraries"
        );
        require!(
            names(DT_SONAME)? == self.options.soname.as_slice(),
            "the file has another soname"
        );
        let found: FxHashSet<_> = self.symbols.versions.values().map(key).collect();
        for own in &interface.versions {
            require!(
                found.contains(&key(&Version::Default(own.name.clone()))),
                "version {} is missing",
                own.name
            );
        }
        for (tag, routine) in [(DT_INIT, interface.init), (DT_FINI, interface.fini)] {
            let expected = routine
                .map(|to| self.address(to.target, to.offset))
                .transpose()?;
            require!(
                self.file.tag(tag) == expected,
                "{} is wrong",
                tag_to_str(tag)
            );
        }
        Ok(())
    }
}
