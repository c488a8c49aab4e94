//! Where a symbol is, in terms of the inputs.

use sotrim_cfg::{Marker, SymbolKind};

use super::unit::{Part, Unit};
use crate::link::read::frames::Personality;
use crate::link::read::object::Home;
use crate::link::read::role::Role;
use crate::link::resolve::Standing;
use crate::link::resolve::globals::{Definition, GlobalId, Globals};
use crate::link::{Error, Fault, Options};

/// The resolved inputs, in a form that threads can share.
pub(super) struct Inputs<'a> {
    pub options: &'a Options,
    pub units: Vec<Unit<'a>>,
    pub globals: &'a Globals<'a>,
    pub standings: &'a [Standing],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PartId {
    pub unit: usize,
    pub section: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Place<'a> {
    /// `offset` counts from the start of the piece.
    Piece {
        part: PartId,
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
    pub place: Place<'a>,
    pub global: Option<GlobalId>,
    pub kind: SymbolKind,
    /// The part of the addend that is not yet in `place`.
    pub addend: i64,
}

impl<'a> Inputs<'a> {
    pub fn part(&self, id: PartId) -> &Part<'a> {
        &self.units[id.unit].parts[id.section]
    }

    pub fn parts(&self) -> impl Iterator<Item = (PartId, &Part<'a>)> {
        self.units.iter().enumerate().flat_map(|(unit, contents)| {
            contents.parts.iter().enumerate().map(move |(section, part)| (PartId { unit, section }, part))
        })
    }

    pub fn locate(&self, unit: usize, symbol: u32, addend: i64) -> Located<'a> {
        if let Some(id) = self.units[unit].globals[symbol as usize] {
            let id = self.globals.canonical(id);
            let place = self.global_place(id);
            return Located { place, global: Some(id), kind: self.kind_at(place, self.globals[id].kind), addend };
        }
        let local = &self.units[unit].object.symbols[symbol as usize];
        let part = local.section().map(|section| &self.units[unit].parts[section as usize]);
        // With a section symbol only the addend says which entry is meant. A named symbol says so itself, and its
        // addend may lead anywhere.
        let picks_piece = local.is_section && part.is_some_and(|part| part.role.is_split());
        let (inner, addend) = if picks_piece { (addend, 0) } else { (0, addend) };
        let place = self.own_place(unit, symbol as usize, inner);
        Located { place, global: None, kind: self.kind_at(place, local.kind), addend }
    }

    /// Only the section says whether a definition is thread-local: an assembler types a symbol by its uses.
    fn kind_at(&self, place: Place<'_>, declared: SymbolKind) -> SymbolKind {
        match place {
            Place::Piece { part, .. } if self.part(part).section.has(object::elf::SHF_TLS) => SymbolKind::Tls,
            Place::Piece { .. } | Place::Absolute(_) if declared == SymbolKind::Tls => SymbolKind::Object,
            _ => declared,
        }
    }

    pub fn global_place(&self, id: GlobalId) -> Place<'a> {
        let global = &self.globals[id];
        match global.definition {
            Definition::Object { object, symbol } => self.own_place(object, symbol, global.offset),
            Definition::Absolute => Place::Absolute(global.offset),
            Definition::Marker(marker) => Place::Marker(marker, global.offset),
            Definition::SectionStart(name) => Place::SectionStart(name, global.offset),
            Definition::SectionEnd(name) => Place::SectionEnd(name, global.offset),
            Definition::None | Definition::Shared { .. } | Definition::Bitcode { .. } | Definition::Alias(_) => {
                Place::Elsewhere
            }
        }
    }

    /// Where an object puts one of its symbols, whichever definition the link chose.
    pub fn own_place(&self, unit: usize, symbol: usize, offset: i64) -> Place<'a> {
        let symbol = &self.units[unit].object.symbols[symbol];
        let value = offset.wrapping_add_unsigned(symbol.value);
        let (Home::Section(section) | Home::Common(section)) = symbol.home else { return Place::Absolute(value) };
        let id = PartId { unit, section: section as usize };
        let part = self.part(id);
        match part.role {
            Role::Discarded => Place::Discarded,
            Role::Dropped => Place::Absolute(value),
            Role::Frames => Place::Piece { part: id, piece: 0, offset: 0 },
            _ => match part.piece_at(value) {
                Some(piece) => Place::Piece { part: id, piece, offset: value - i64::from(part.pieces[piece]) },
                None => Place::Outside,
            },
        }
    }

    /// The unit, symbol and addend of a personality routine, seen through its `DW.ref` slot.
    pub fn routine(&self, unit: usize, personality: Personality) -> Result<(usize, u32, i64), Error> {
        let pointer = personality.pointer;
        if !personality.is_indirect {
            return Ok((unit, pointer.symbol, pointer.addend));
        }
        let slot = self.locate(unit, pointer.symbol, pointer.addend);
        if let Place::Piece { part, offset, .. } = slot.place {
            let (relocations, offset) = (&self.part(part).relocations, offset.wrapping_add(slot.addend) as u64);
            if let Ok(index) = relocations.binary_search_by_key(&offset, |relocation| relocation.offset) {
                return Ok((part.unit, relocations[index].symbol, relocations[index].addend));
            }
        }
        let cause = "in .eh_frame: the slot of a personality routine holds no address";
        Err(Fault::malformed(cause).in_file(&self.units[unit].file.name))
    }
}
