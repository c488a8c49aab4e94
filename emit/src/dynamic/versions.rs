//! Symbol versions: those that the library defines, and those that its remaining imports need.

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Name, Program, SymbolId, Version};
use sotrim_elf::GLIBC_RELR_VERSION;

use crate::Error;
use crate::elf::Put;
use crate::strings::StringTable;

const GLOBAL: u16 = elf::VER_NDX_GLOBAL.0;
const HIDDEN: u16 = elf::VERSYM_HIDDEN.0;

/// A version's name, and the library that has it unless that is this one.
type VersionName<'a> = (Option<&'a [u8]>, &'a [u8]);

pub struct Versions<'a> {
    /// Each name, and then those of its parents. The base version comes first, unless there are no
    /// others.
    pub defined: Vec<Vec<&'a [u8]>>,
    pub needed: Vec<(&'a [u8], Vec<&'a [u8]>)>,
    indices: FxHashMap<VersionName<'a>, u16>,
}

impl<'a> Versions<'a> {
    pub fn new(
        program: &'a Program,
        base: &'a [u8],
        symbols: &[SymbolId],
        packed: bool,
    ) -> Result<Versions<'a>, Error> {
        let interface = &program.interface;
        let mut versions = Versions {
            defined: Vec::new(),
            needed: Vec::new(),
            indices: FxHashMap::default(),
        };
        for version in &interface.versions {
            if versions.defined.is_empty() {
                versions.defined.push(vec![base]);
            }
            versions.defined.push(
                [&version.name]
                    .into_iter()
                    .chain(&version.parents)
                    .map(|name| &**name)
                    .collect(),
            );
            versions.number((None, &version.name))?;
        }
        let of_symbols = symbols
            .iter()
            .filter_map(|&id| match &program.symbols[id].version {
                Version::Needed { library, version } => Some((&**library, &**version)),
                _ => None,
            });
        // glibc refuses RELR from a library that does not need this version, since older releases
        // would ignore it.
        let for_packing = match &interface.glibc {
            Some(libc) if packed => Some((&**libc, GLIBC_RELR_VERSION.as_bytes())),
            _ => None,
        };
        let mut needs: Vec<(&[u8], &[u8])> = of_symbols.chain(for_packing).collect();
        // A loader looks for each library among those that it has loaded.
        let loaded: FxHashSet<&[u8]> = interface.needed.iter().map(|name| &**name).collect();
        needs.retain(|(library, _)| loaded.contains(library));
        needs.sort_unstable();
        needs.dedup();
        for of_library in needs.chunk_by(|left, right| left.0 == right.0) {
            versions.needed.push((
                of_library[0].0,
                of_library.iter().map(|need| need.1).collect(),
            ));
            for &(library, version) in of_library {
                versions.number((Some(library), version))?;
            }
        }
        Ok(versions)
    }

    fn number(&mut self, key: VersionName<'a>) -> Result<(), Error> {
        let index = u16::try_from(self.indices.len() + 2)
            .ok()
            .filter(|&index| index < HIDDEN);
        self.indices.insert(
            key,
            index.ok_or(Error::TooLarge("more than 32,766 symbol versions"))?,
        );
        Ok(())
    }

    pub fn strings(&self) -> impl Iterator<Item = &'a [u8]> {
        let needed = self
            .needed
            .iter()
            .flat_map(|(library, versions)| versions.iter().chain([library]));
        self.defined.iter().flatten().chain(needed).copied()
    }

    fn index(&self, library: Option<&Name>, version: &Name) -> u16 {
        self.indices
            .get(&(library.map(|name| &**name), &**version))
            .copied()
            .unwrap_or(GLOBAL)
    }

    pub fn of_symbols(&self, program: &Program, symbols: &[SymbolId]) -> Vec<u8> {
        if self.indices.is_empty() {
            return Vec::new();
        }
        let indices = symbols
            .iter()
            .map(|&id| match &program.symbols[id].version {
                Version::None => GLOBAL,
                Version::Default(name) => self.index(None, name),
                Version::Old(name) => self.index(None, name) | HIDDEN,
                Version::Needed { library, version } => self.index(Some(library), version),
            });
        std::iter::once(0)
            .chain(indices)
            .flat_map(u16::to_le_bytes)
            .collect()
    }

    pub fn definitions(&self, strings: &StringTable) -> Vec<u8> {
        const SIZE: u32 = 20;
        const NAME_SIZE: u32 = 8;
        let mut out = Vec::new();
        for (index, names) in self.defined.iter().enumerate() {
            let flags = if index == 0 { elf::VER_FLG_BASE.0 } else { 0 };
            for field in [1, flags, index as u16 + 1, names.len() as u16] {
                out.put_u16(field);
            }
            let next = link(
                index,
                self.defined.len(),
                SIZE + NAME_SIZE * names.len() as u32,
            );
            for field in [elf::hash(names[0]), SIZE, next] {
                out.put_u32(field);
            }
            for (index, name) in names.iter().enumerate() {
                out.put_u32(strings.offset(name));
                out.put_u32(link(index, names.len(), NAME_SIZE));
            }
        }
        out
    }

    pub fn needs(&self, strings: &StringTable) -> Vec<u8> {
        const SIZE: u32 = 16;
        let mut out = Vec::new();
        for (index, (library, versions)) in self.needed.iter().enumerate() {
            out.put_u16(1);
            out.put_u16(versions.len() as u16);
            let next = link(index, self.needed.len(), SIZE * (1 + versions.len() as u32));
            for field in [strings.offset(library), SIZE, next] {
                out.put_u32(field);
            }
            for (index, version) in versions.iter().enumerate() {
                out.put_u32(elf::hash(version));
                out.put_u16(0);
                out.put_u16(self.indices[&(Some(*library), *version)]);
                out.put_u32(strings.offset(version));
                out.put_u32(link(index, versions.len(), SIZE));
            }
        }
        out
    }
}

/// The distance to the next record of a list, or zero from its last.
fn link(index: usize, count: usize, size: u32) -> u32 {
    if index + 1 == count { 0 } else { size }
}
