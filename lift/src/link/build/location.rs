//! Where a symbol is, in terms of the inputs.

use sotrim_cfg::{Marker, SymbolKind};

use super::unit::{IndexedObject, IndexedSection};
use crate::link::read::classify::SectionClass;
use crate::link::read::frames::Personality;
use crate::link::read::object::SymbolSection;
use crate::link::resolve::ExportStatus;
use crate::link::resolve::globals::{Definition, GlobalId, Globals};
use crate::link::{Error, InputFault, Options};

/// The resolved inputs, in a form that threads can share.
pub(super) struct ResolvedInputs<'a> {
    pub options: &'a Options,
    pub units: Vec<IndexedObject<'a>>,
    pub globals: &'a Globals<'a>,
    pub export_statuses: &'a [ExportStatus],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SectionKey {
    pub unit: usize,
    pub section: usize,
}

#[derive(Clone, Copy)]
pub(super) enum InputLocation<'a> {
    /// `offset` counts from the start of the piece.
    Piece {
        part: SectionKey,
        piece: usize,
        offset: i64,
    },
    Absolute(i64),
    Marker(Marker, i64),
    SectionStart(&'a [u8], i64),
    SectionEnd(&'a [u8], i64),
    /// In another module, or nowhere.
    Elsewhere,
    /// In a copy of a group that was discarded.
    Discarded,
    /// Beyond the ends of a mergeable section.
    Outside,
}

/// What a relocation names.
#[derive(Clone, Copy)]
pub(super) struct Located<'a> {
    pub place: InputLocation<'a>,
    pub global: Option<GlobalId>,
    pub kind: SymbolKind,
    /// The part of the addend that is not yet in `place`.
    pub addend: i64,
}

impl<'a> ResolvedInputs<'a> {
    pub fn part(&self, id: SectionKey) -> &IndexedSection<'a> {
        &self.units[id.unit].parts[id.section]
    }

    pub fn parts(&self) -> impl Iterator<Item = (SectionKey, &IndexedSection<'a>)> {
        self.units.iter().enumerate().flat_map(|(unit, contents)| {
            contents
                .parts
                .iter()
                .enumerate()
                .map(move |(section, part)| (SectionKey { unit, section }, part))
        })
    }

    pub fn locate(&self, unit: usize, symbol: u32, addend: i64) -> Located<'a> {
        if let Some(id) = self.units[unit].globals[symbol as usize] {
            let id = self.globals.canonical(id);
            let place = self.global_place(id);
            return Located {
                place,
                global: Some(id),
                kind: self.kind_at(place, self.globals[id].kind),
                addend,
            };
        }
        let local = &self.units[unit].object.symbols[symbol as usize];
        let part = local
            .section()
            .map(|section| &self.units[unit].parts[section as usize]);
        // With a section symbol only the addend says which entry is meant. A named symbol says so
        // itself, and its addend may lead anywhere.
        let picks_piece = local.is_section && part.is_some_and(|part| part.role.is_split());
        let (inner, addend) = if picks_piece {
            (addend, 0)
        } else {
            (0, addend)
        };
        let place = self.own_place(unit, symbol as usize, inner);
        Located {
            place,
            global: None,
            kind: self.kind_at(place, local.kind),
            addend,
        }
    }

    /// Only the section says whether a definition is thread-local: an assembler types a symbol by
    /// its uses.
    fn kind_at(&self, place: InputLocation<'_>, declared: SymbolKind) -> SymbolKind {
        match place {
            InputLocation::Piece { part, .. }
                if self.part(part).section.has(object::elf::SHF_TLS) =>
            {
                SymbolKind::Tls
            }
            InputLocation::Piece { .. } | InputLocation::Absolute(_)
                if declared == SymbolKind::Tls =>
            {
                SymbolKind::Object
            }
            _ => declared,
        }
    }

    pub fn global_place(&self, id: GlobalId) -> InputLocation<'a> {
        let global = &self.globals[id];
        match global.definition {
            Definition::Object { object, symbol } => self.own_place(object, symbol, global.offset),
            Definition::Absolute => InputLocation::Absolute(global.offset),
            Definition::Marker(marker) => InputLocation::Marker(marker, global.offset),
            Definition::SectionStart(name) => InputLocation::SectionStart(name, global.offset),
            Definition::SectionEnd(name) => InputLocation::SectionEnd(name, global.offset),
            Definition::None
            | Definition::Shared { .. }
            | Definition::Bitcode { .. }
            | Definition::Alias(_) => InputLocation::Elsewhere,
        }
    }

    /// Where an object puts one of its symbols, whichever definition the link chose.
    pub fn own_place(&self, unit: usize, symbol: usize, offset: i64) -> InputLocation<'a> {
        let symbol = &self.units[unit].object.symbols[symbol];
        let value = offset.wrapping_add_unsigned(symbol.value);
        let (SymbolSection::Section(section) | SymbolSection::Common(section)) = symbol.home else {
            return InputLocation::Absolute(value);
        };
        let id = SectionKey {
            unit,
            section: section as usize,
        };
        let part = self.part(id);
        match part.role {
            SectionClass::Discarded => InputLocation::Discarded,
            SectionClass::Dropped => InputLocation::Absolute(value),
            SectionClass::Frames => InputLocation::Piece {
                part: id,
                piece: 0,
                offset: 0,
            },
            _ => match part.piece_at(value) {
                Some(piece) => InputLocation::Piece {
                    part: id,
                    piece,
                    offset: value - i64::from(part.pieces[piece]),
                },
                None => InputLocation::Outside,
            },
        }
    }

    /// The unit, symbol and addend of a personality routine, seen through its `DW.ref` slot.
    pub fn routine(
        &self,
        unit: usize,
        personality: Personality,
    ) -> Result<(usize, u32, i64), Error> {
        let pointer = personality.pointer;
        if !personality.is_indirect {
            return Ok((unit, pointer.symbol, pointer.addend));
        }
        let slot = self.locate(unit, pointer.symbol, pointer.addend);
        if let InputLocation::Piece { part, offset, .. } = slot.place {
            let (relocations, offset) = (
                &self.part(part).relocations,
                offset.wrapping_add(slot.addend) as u64,
            );
            if let Ok(index) =
                relocations.binary_search_by_key(&offset, |relocation| relocation.offset)
            {
                return Ok((
                    part.unit,
                    relocations[index].symbol,
                    relocations[index].addend,
                ));
            }
        }
        let cause = "in .eh_frame: the slot of a personality routine holds no address";
        Err(InputFault::malformed(cause).in_file(&self.units[unit].file.name))
    }
}
