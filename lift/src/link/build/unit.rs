//! A loaded object, indexed by section.

use gimli::{EndianSlice, LittleEndian, Reader};
use object::elf;
use sotrim_cfg::{Binding, Placement, SymbolKind};

use crate::link::error::printable;
use crate::link::read::classify::SectionClass;
use crate::link::read::frames::{self, InputFde};
use crate::link::read::object::{InputSection, ObjectFile};
use crate::link::read::relocations::{self, InputRelocation};
use crate::link::read::{InputFile, exception_index};
use crate::link::resolve::LoadedObject;
use crate::link::resolve::globals::GlobalId;
use crate::link::{ErrorSite, InputFault};

pub(super) struct IndexedObject<'a> {
    pub file: &'a InputFile<'a>,
    /// It came from bitcode.
    pub is_compiled: bool,
    pub object: &'a ObjectFile<'a>,
    pub globals: &'a [Option<GlobalId>],
    /// For each section.
    pub parts: Vec<IndexedSection<'a>>,
    /// The symbols whose addresses the program can compare, if the compiler listed them.
    pub significant: Option<Vec<u32>>,
}

/// A section, and everything that is attached to it.
pub(super) struct IndexedSection<'a> {
    pub section: &'a InputSection<'a>,
    pub role: SectionClass,
    pub relocations: Vec<InputRelocation>,
    /// Sorted by offset.
    pub frames: Vec<InputFde<'a>>,
    /// The personality routines that ARM's compact unwind entries name by number. Nothing holds
    /// their addresses, but their library counts as used.
    pub implied: Vec<GlobalId>,
    /// The named symbols that are defined in it, sorted by offset.
    pub symbols: Vec<u32>,
    /// Where each piece starts. Only a mergeable section has more than one.
    pub pieces: Vec<u32>,
    /// The sections that are kept if this one is: the next in its group, and those that describe
    /// it.
    pub companions: Vec<u32>,
    /// It describes another section, and is kept only with that.
    pub is_dependent: bool,
}

impl<'a> IndexedSection<'a> {
    /// The piece that holds `offset`. A mergeable section has none for a place outside it.
    pub fn piece_at(&self, offset: i64) -> Option<usize> {
        if !self.role.is_split() {
            return Some(0);
        }
        let offset = u32::try_from(offset)
            .ok()
            .filter(|&offset| u64::from(offset) <= self.section.size)?;
        Some(self.pieces.partition_point(|&start| start <= offset) - 1)
    }

    /// The bytes of a piece.
    pub fn bytes(&self, piece: usize) -> &'a [u8] {
        let end = self
            .pieces
            .get(piece + 1)
            .map_or(self.section.bytes.len(), |&end| end as usize);
        &self.section.bytes[self.pieces[piece] as usize..end]
    }

    pub fn is_code(&self) -> bool {
        self.section.has(elf::SHF_EXECINSTR)
            && self.role != SectionClass::Frames
            && !self.role.is_unloaded()
    }

    /// Whether the loader may relocate it.
    pub fn is_writable(&self) -> bool {
        match self.role {
            SectionClass::Plain(placement) => {
                !matches!(placement, Placement::Code | Placement::ReadOnly)
            }
            SectionClass::Calls { .. } => true,
            _ => self.section.has(elf::SHF_WRITE),
        }
    }
}

impl<'a> IndexedObject<'a> {
    pub fn new(
        file: &'a InputFile<'a>,
        loaded: &'a LoadedObject,
        is_compiled: bool,
    ) -> Result<IndexedObject<'a>, InputFault> {
        let object = file.object().expect("only objects are listed as such");
        let relocations =
            relocations::decode(object, |section| loaded.roles[section as usize].is_kept())?;
        let sections = object.sections.iter().zip(&loaded.roles).zip(relocations);
        let parts = sections.map(|((section, &role), relocations)| {
            // Entries that hold addresses cannot be compared by their bytes.
            let role = match role {
                SectionClass::Mergeable(_) if !relocations.is_empty() => {
                    SectionClass::Plain(Placement::ReadOnly)
                }
                SectionClass::UnloadedStrings if !relocations.is_empty() => SectionClass::Unloaded,
                _ => role,
            };
            let (frames, implied, symbols, companions) = Default::default();
            let pieces = pieces(section, role);
            IndexedSection {
                section,
                role,
                relocations,
                frames,
                implied,
                symbols,
                pieces,
                companions,
                is_dependent: false,
            }
        });
        let significant = object
            .address_significance
            .map(|table| symbol_list(table, object))
            .transpose()?;
        let mut unit = IndexedObject {
            file,
            is_compiled,
            object,
            globals: &loaded.globals,
            parts: parts.collect(),
            significant,
        };
        unit.attach_symbols();
        unit.attach_frames()?;
        unit.attach_companions()?;
        Ok(unit)
    }

    fn attach_symbols(&mut self) {
        let symbols = &self.object.symbols;
        for (number, symbol) in symbols
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.is_section && !it.name.is_empty())
        {
            if let Some(section) = symbol.section() {
                self.parts[section as usize].symbols.push(number as u32);
            }
        }
        for part in &mut self.parts {
            part.symbols
                .sort_by_key(|&number| symbols[number as usize].value);
        }
    }

    fn attach_frames(&mut self) -> Result<(), InputFault> {
        for index in 0..self.parts.len() {
            let part = &mut self.parts[index];
            if part.role == SectionClass::Frames {
                let relocations = std::mem::take(&mut part.relocations);
                let found = match (
                    self.object.arch.has_exception_index(),
                    exception_index::is_index(part.section),
                ) {
                    (false, false) => frames::parse(self.object, part.section.bytes, &relocations)?,
                    (true, true) => {
                        exception_index::parse(self.object, part.section.bytes, &relocations)?
                    }
                    // A machine's unwinder reads only one of the two.
                    _ => Vec::new(),
                };
                let routines = relocations
                    .iter()
                    .filter(|relocation| relocation.is_dependency());
                if let Some(described) = found.first() {
                    let globals =
                        routines.filter_map(|relocation| self.globals[relocation.symbol as usize]);
                    self.parts[described.section as usize]
                        .implied
                        .extend(globals);
                }
                for frame in found {
                    let described = &mut self.parts[frame.section as usize];
                    if described.is_code() {
                        described.frames.push(frame);
                    }
                }
            }
        }
        for part in &mut self.parts {
            part.frames.sort_by_key(|frame| frame.offset);
            if part
                .frames
                .windows(2)
                .any(|pair| pair[0].offset + pair[0].size > pair[1].offset)
            {
                return Err(InputFault::malformed(format!(
                    "unwind entries overlap in {}",
                    printable(part.section.name)
                )));
            }
        }
        Ok(())
    }

    fn attach_companions(&mut self) -> Result<(), InputFault> {
        let is_kept =
            |part: &IndexedSection<'_>| part.role.is_kept() && part.role != SectionClass::Frames;
        for group in &self.object.groups {
            let kept = group
                .members
                .iter()
                .filter(|&&member| is_kept(&self.parts[member as usize]));
            let ring: Vec<u32> = kept.copied().collect();
            let has_loaded = ring
                .iter()
                .any(|&member| !self.parts[member as usize].role.is_unloaded());
            for (&member, &next) in ring.iter().zip(ring.iter().cycle().skip(1)) {
                let part = &mut self.parts[member as usize];
                part.companions.push(next);
                part.is_dependent |= has_loaded && part.role.is_unloaded();
            }
        }
        for (index, section) in self.object.sections.iter().enumerate() {
            if section.has(elf::SHF_LINK_ORDER) && section.link != 0 && is_kept(&self.parts[index])
            {
                let missing = || {
                    InputFault::malformed(format!(
                        "{} describes no section",
                        printable(section.name)
                    ))
                };
                self.parts
                    .get_mut(section.link as usize)
                    .ok_or_else(missing)?
                    .companions
                    .push(index as u32);
                self.parts[index].is_dependent = true;
            }
        }
        Ok(())
    }

    /// For a message about a place in one of its sections.
    pub fn site(&self, section: usize, offset: u64, raw_names: bool) -> ErrorSite {
        let part = &self.parts[section];
        let mut place = format!("section {}+{offset:#x}", printable(part.section.name));
        let tagged = offset | u64::from(self.object.arch.inst_set().address_tag());
        let before = part
            .symbols
            .partition_point(|&number| self.object.symbols[number as usize].value <= tagged);
        let mut symbols = part.symbols[..before]
            .iter()
            .rev()
            .map(|&number| &self.object.symbols[number as usize]);
        if let Some(symbol) =
            symbols.find(|it| it.kind != SymbolKind::Untyped || it.binding != Binding::Local)
        {
            place += &format!(
                ", in {}",
                crate::link::error::display_name(symbol.name, raw_names)
            );
        }
        ErrorSite {
            file: self.file.name.clone(),
            place,
        }
    }
}

fn pieces(section: &InputSection<'_>, role: SectionClass) -> Vec<u32> {
    let entry = section.entry_size as usize;
    match role {
        SectionClass::Mergeable(Placement::String) | SectionClass::UnloadedStrings => {
            let terminators = section
                .bytes
                .chunks(entry)
                .enumerate()
                .filter(|(_, it)| it.iter().all(|&byte| byte == 0));
            let ends = terminators
                .map(|(index, _)| (index + 1) * entry)
                .filter(|&end| end < section.bytes.len());
            [0].into_iter()
                .chain(ends)
                .map(|start| start as u32)
                .collect()
        }
        SectionClass::Mergeable(_) => (0..section.size as u32).step_by(entry).collect(),
        _ => vec![0],
    }
}

fn symbol_list(table: &[u8], object: &ObjectFile<'_>) -> Result<Vec<u32>, InputFault> {
    let mut rest = EndianSlice::new(table, LittleEndian);
    let mut symbols = Vec::new();
    while !rest.is_empty() {
        let number = rest
            .read_uleb128_u32()
            .ok()
            .filter(|&number| (number as usize) < object.symbols.len());
        symbols.push(
            number.ok_or_else(|| InputFault::malformed("invalid address-significance table"))?,
        );
    }
    Ok(symbols)
}
