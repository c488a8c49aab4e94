//! The dynamic relocations, from all their packings.

use std::collections::BTreeMap;

use gimli::Reader as _;
use goblin::elf::RelocSection;
use goblin::elf::dynamic::*;

use crate::file::CheckResult;
use crate::file::loaded::LoadedFile;

/// Each is the tag of a table's address and that of its size.
const RELR: [(u64, u64); 2] = [(36, 35), (0x6fff_e000, 0x6fff_e001)];
const ANDROID_REL: (u64, u64) = (0x6000_000f, 0x6000_0010);
const ANDROID_RELA: (u64, u64) = (0x6000_0011, 0x6000_0012);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationMeaning {
    Relative,
    /// The symbol's address and the addend.
    Address,
    /// The symbol's address, for a GOT slot. Some loaders ignore an addend.
    GlobalData,
    JumpSlot,
    Indirect,
    TlsModule,
    TlsBlockOffset,
    TlsThreadOffset,
    TlsDescriptor,
    /// The contents of a library's variable.
    Copy,
    /// Only a linked input may bring one.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoundRelocation {
    pub kind: RelocationMeaning,
    /// An index into the dynamic symbols.
    pub symbol: usize,
    /// Cut to the size of a pointer.
    pub addend: u64,
    /// Its type. RELR has none.
    pub number: Option<u32>,
    /// How many were read before it.
    pub position: usize,
    /// Its place in the table that a PLT indexes.
    pub call_index: Option<usize>,
}

pub type FoundRelocations = BTreeMap<u64, FoundRelocation>;

pub fn read(file: &LoadedFile) -> CheckResult<FoundRelocations> {
    let mut tables = RelocationReader {
        file,
        all: BTreeMap::new(),
    };
    tables.plain((DT_RELA, DT_RELASZ), true, file.tag(DT_RELACOUNT))?;
    tables.plain((DT_REL, DT_RELSZ), false, file.tag(DT_RELCOUNT))?;
    tables.plain(
        (DT_JMPREL, DT_PLTRELSZ),
        file.tag(DT_PLTREL) == Some(DT_RELA),
        None,
    )?;
    tables.android(ANDROID_RELA, true)?;
    tables.android(ANDROID_REL, false)?;
    RELR.into_iter().try_for_each(|tags| tables.relr(tags))?;
    Ok(tables.all)
}

struct RelocationReader<'a> {
    file: &'a LoadedFile<'a>,
    all: FoundRelocations,
}

impl<'a> RelocationReader<'a> {
    fn bytes(&self, (address, size): (u64, u64)) -> CheckResult<&'a [u8]> {
        let Some(address) = self.file.tag(address) else {
            return Ok(&[]);
        };
        self.file.at(
            address,
            self.file
                .tag(size)
                .ok_or("a table of relocations has no size")?,
        )
    }

    fn add(
        &mut self,
        address: u64,
        number: Option<u32>,
        symbol: usize,
        addend: Option<i64>,
    ) -> CheckResult<&mut FoundRelocation> {
        let kind = number.map_or(RelocationMeaning::Relative, |number| {
            self.file
                .machine
                .relocation(number)
                .unwrap_or(RelocationMeaning::Unknown)
        });
        // One that copies a variable may write a single byte.
        let size_of = |kind| match kind {
            RelocationMeaning::Copy | RelocationMeaning::Unknown => 1,
            _ => self.file.pointer_size(),
        };
        let size = size_of(kind);
        require!(
            self.file.segment(address, size)?.is_write(),
            "a relocation at {address:#x} is in read-only memory"
        );
        let addend = match (addend, kind) {
            (Some(addend), _) => addend as u64 & self.file.pointer_mask(),
            (
                None,
                RelocationMeaning::JumpSlot
                | RelocationMeaning::GlobalData
                | RelocationMeaning::TlsModule
                | RelocationMeaning::Copy
                | RelocationMeaning::Unknown,
            ) => 0,
            (None, RelocationMeaning::TlsDescriptor) => self
                .file
                .machine
                .descriptor_addend(self.file, address, symbol)?,
            (None, _) => self.file.pointer(address)?,
        };
        let last = self.all.range(..address + size).next_back();
        let overlaps = last.is_some_and(|(&start, other)| start + size_of(other.kind) > address);
        require!(!overlaps, "two relocations write {address:#x}");
        let position = self.all.len();
        Ok(self.all.entry(address).or_insert(FoundRelocation {
            kind,
            symbol,
            addend,
            number,
            position,
            call_index: None,
        }))
    }

    /// The loader takes the first `relative` entries to be relative without looking.
    fn plain(&mut self, tags: (u64, u64), addends: bool, relative: Option<u64>) -> CheckResult {
        let bytes = self.bytes(tags)?;
        let table = RelocSection::parse(bytes, 0, bytes.len(), addends, self.file.context)?;
        require!(
            relative.unwrap_or(0) <= table.len() as u64,
            "more relative relocations are counted than exist"
        );
        for (index, entry) in table.iter().enumerate() {
            let added = self.add(
                entry.r_offset,
                Some(entry.r_type),
                entry.r_sym,
                entry.r_addend,
            )?;
            let is_counted = (index as u64) < relative.unwrap_or(0);
            require!(
                added.kind == RelocationMeaning::Relative || !is_counted,
                "relocation {index} is not relative"
            );
            added.call_index = (tags.0 == DT_JMPREL).then_some(index);
        }
        Ok(())
    }

    fn relr(&mut self, tags: (u64, u64)) -> CheckResult {
        let size = self.file.pointer_size();
        let mut reader = gimli::EndianSlice::new(self.bytes(tags)?, gimli::LittleEndian);
        let mut next = None;
        while !reader.is_empty() {
            let word = reader.read_address(size as u8)?;
            if word & 1 == 0 {
                self.add(word, None, 0, None)?;
                next = Some(word + size);
                continue;
            }
            let start = next.ok_or("packed relocations start with a bitmap")?;
            for bit in (1..size * 8).filter(|bit| word >> bit & 1 != 0) {
                self.add(start + (bit - 1) * size, None, 0, None)?;
            }
            next = Some(start + (size * 8 - 1) * size);
        }
        Ok(())
    }

    /// APS2: groups of relocations, each with flags that say which fields its members share.
    fn android(&mut self, tags: (u64, u64), addends: bool) -> CheckResult {
        let bytes = self.bytes(tags)?;
        if bytes.is_empty() {
            return Ok(());
        }
        let bytes = bytes
            .strip_prefix(b"APS2")
            .ok_or("packed relocations lack their magic number")?;
        let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
        let mut number = || reader.read_sleb128();
        let (mut left, mut address, mut addend) = (number()?, number()?, 0i64);
        while left > 0 {
            let (count, flags) = (number()?, number()?);
            require!(
                (1..=left).contains(&count),
                "a group of packed relocations has a wrong size"
            );
            let [same_info, same_step, same_addend, has_addend] =
                [1, 2, 4, 8].map(|flag| flags & flag != 0);
            require!(
                addends || !has_addend,
                "packed relocations have addends where the machine has none"
            );
            let step = if same_step { Some(number()?) } else { None };
            let info = if same_info { Some(number()?) } else { None };
            if !has_addend {
                addend = 0;
            } else if same_addend {
                addend = addend.wrapping_add(number()?);
            }
            for _ in 0..count {
                address = address.wrapping_add(step.map_or_else(&mut number, Ok)?);
                let info = info.map_or_else(&mut number, Ok)? as u64 & self.file.pointer_mask();
                if has_addend && !same_addend {
                    addend = addend.wrapping_add(number()?);
                }
                let type_bits = if self.file.pointer_size() == 8 { 32 } else { 8 };
                let kind = (info & ((1 << type_bits) - 1)) as u32;
                let place = address as u64 & self.file.pointer_mask();
                self.add(
                    place,
                    Some(kind),
                    (info >> type_bits) as usize,
                    addends.then_some(addend),
                )?;
            }
            left -= count;
        }
        Ok(())
    }
}
