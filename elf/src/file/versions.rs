//! Symbol versions. `.gnu.version` gives each dynamic symbol an index, and the linked lists in
//! `.gnu.version_d` and `.gnu.version_r` say which version of this or of another library each index
//! stands for.

use object::elf::{self, Verdaux, Verdef, Vernaux, Verneed, VersymIndex};
use object::{Endian, Endianness, Pod, pod};
use rustc_hash::FxHashMap;

use super::{ElfFile, NameBudget, string_at};
use crate::error::{Error, Result};

const DAMAGED: Error = Error::Damaged("the symbol versions do not decode");
/// An index has 15 bits.
const MOST_VERSIONS: usize = 0x7fff;

#[derive(Clone, Debug)]
pub struct DefinedVersion<'a> {
    pub index: u16,
    /// It only names the file itself.
    pub is_base: bool,
    pub name: &'a [u8],
    pub parents: Vec<&'a [u8]>,
}

#[derive(Clone, Copy, Debug)]
pub struct NeededVersion<'a> {
    pub index: u16,
    pub flags: u16,
    pub library: &'a [u8],
    pub name: &'a [u8],
}

#[derive(Debug, Default)]
pub struct SymbolVersions<'a> {
    pub defined: Vec<DefinedVersion<'a>>,
    pub needed: Vec<NeededVersion<'a>>,
    endian: Endianness,
    /// Two bytes for each symbol. Other bytes may follow.
    indices: &'a [u8],
    names: FxHashMap<u16, &'a [u8]>,
}

impl<'a> SymbolVersions<'a> {
    /// The entry of the dynamic symbol with this index.
    pub fn of_symbol(&self, symbol: usize) -> VersymIndex {
        match self.indices.as_chunks().0.get(symbol) {
            Some(&bytes) => VersymIndex(self.endian.read_u16(bytes)),
            None => elf::VER_NDX_GLOBAL.into(),
        }
    }

    /// `None` for the base version, and for an index that the file does not list.
    pub fn name(&self, index: VersymIndex) -> Option<&'a [u8]> {
        self.names.get(&index.index().0).copied()
    }
}

impl<'a> ElfFile<'a> {
    /// The versions that the dynamic section leads to.
    pub fn loaded_versions(&self) -> Result<SymbolVersions<'a>> {
        let tables =
            [elf::DT_VERSYM, elf::DT_VERDEF, elf::DT_VERNEED].map(|tag| self.unsized_table(tag));
        self.decode_versions(tables, self.dynamic.strings)
    }

    pub(super) fn section_versions(&self, strings: &'a [u8]) -> Result<SymbolVersions<'a>> {
        let table = |kind| {
            self.section_of(kind)
                .map_or(Ok(&[][..]), |section| self.section_bytes(section))
        };
        self.decode_versions(
            [
                elf::SHT_GNU_VERSYM,
                elf::SHT_GNU_VERDEF,
                elf::SHT_GNU_VERNEED,
            ]
            .map(table),
            strings,
        )
    }

    fn decode_versions(
        &self,
        [indices, definitions, needs]: [Result<&'a [u8]>; 3],
        strings: &'a [u8],
    ) -> Result<SymbolVersions<'a>> {
        let budget = NameBudget::for_file(self.bytes);
        let mut reader = VersionReader {
            endian: self.endian,
            strings,
            budget,
            names_left: self.bytes.len(),
        };
        let (defined, needed) = (reader.definitions(definitions?)?, reader.needs(needs?)?);
        let own = defined
            .iter()
            .filter(|version| !version.is_base)
            .map(|version| (version.index, version.name));
        let all = own.chain(needed.iter().map(|version| (version.index, version.name)));
        let names = all
            .map(|(index, name)| (VersymIndex(index).index().0, name))
            .collect();
        Ok(SymbolVersions {
            defined,
            needed,
            endian: self.endian,
            indices: indices?,
            names,
        })
    }
}

struct VersionReader<'a> {
    endian: Endianness,
    strings: &'a [u8],
    budget: NameBudget,
    /// Lists may share their records, so their total length needs a limit of its own.
    names_left: usize,
}

impl<'a> VersionReader<'a> {
    fn name(&mut self, offset: u32) -> Result<&'a [u8]> {
        self.names_left = self.names_left.checked_sub(1).ok_or(DAMAGED)?;
        self.budget.spend(string_at(self.strings, offset.into())?)
    }

    fn definitions(&mut self, table: &[u8]) -> Result<Vec<DefinedVersion<'a>>> {
        let endian = self.endian;
        let mut versions = Vec::new();
        for (entry, rest) in
            linked_list::<Verdef<_>>(table, usize::MAX, |entry| entry.vd_next.get(endian))?
        {
            let (first, count) = (
                skip(rest, entry.vd_aux.get(endian))?,
                entry.vd_cnt.get(endian),
            );
            let mut names = Vec::new();
            for (name, _) in
                linked_list::<Verdaux<_>>(first, count.into(), |name| name.vda_next.get(endian))?
            {
                names.push(self.name(name.vda_name.get(endian))?);
            }
            let (name, parents) = names
                .split_first()
                .ok_or(Error::Damaged("a version has no name"))?;
            versions.push(DefinedVersion {
                index: entry.vd_ndx.get(endian).0,
                is_base: entry.vd_flags.get(endian).contains(elf::VER_FLG_BASE),
                name,
                parents: parents.to_vec(),
            });
        }
        Ok(versions)
    }

    fn needs(&mut self, table: &[u8]) -> Result<Vec<NeededVersion<'a>>> {
        let endian = self.endian;
        let mut versions = Vec::new();
        for (file, rest) in
            linked_list::<Verneed<_>>(table, usize::MAX, |file| file.vn_next.get(endian))?
        {
            if file.vn_cnt.get(endian) == 0 {
                continue;
            }
            let (library, first) = (
                self.name(file.vn_file.get(endian))?,
                skip(rest, file.vn_aux.get(endian))?,
            );
            // glibc follows the list to its end, whatever the count says.
            for (entry, _) in
                linked_list::<Vernaux<_>>(first, usize::MAX, |entry| entry.vna_next.get(endian))?
            {
                versions.push(NeededVersion {
                    index: entry.vna_other.get(endian).0,
                    flags: entry.vna_flags.get(endian).0,
                    library,
                    name: self.name(entry.vna_name.get(endian))?,
                });
            }
            if versions.len() > MOST_VERSIONS {
                return Err(DAMAGED);
            }
        }
        Ok(versions)
    }
}

fn skip(bytes: &[u8], count: u32) -> Result<&[u8]> {
    bytes.get(count as usize..).ok_or(DAMAGED)
}

/// Up to `most` records that each give the distance to the next. Each comes with the bytes from its
/// start on.
fn linked_list<T: Pod>(
    mut bytes: &[u8],
    most: usize,
    distance: impl Fn(&T) -> u32,
) -> Result<Vec<(&T, &[u8])>> {
    let mut records = Vec::new();
    while !bytes.is_empty() && records.len() < most {
        let (record, _) = pod::from_bytes(bytes).map_err(|()| DAMAGED)?;
        records.push((record, bytes));
        bytes = match distance(record) {
            0 => &[],
            distance => skip(bytes, distance)?,
        };
    }
    Ok(records)
}
