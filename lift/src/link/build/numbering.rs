//! Gives everything that is live its index in the program, so that sections can then be converted
//! independently.

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_cfg::{
    DataId, Id, Marker, NamedSection, Origin, OriginRange, Program, Ref, SectionId, Target,
};
use sotrim_isa::Via;

use super::live::LiveSections;
use super::location::{InputLocation, ResolvedInputs, SectionKey};
use crate::link::error::printable;
use crate::link::read::classify::SectionClass;
use crate::link::{Error, InputFault};

pub(super) struct DataNumbering<'a> {
    /// For each piece of data in turn, where it comes from.
    pub sources: Vec<PieceSource>,
    /// By unit, section and piece.
    data: Vec<Vec<Vec<Option<DataId>>>>,
    pub sections: FxHashMap<&'a [u8], SectionId>,
}

#[derive(Clone, Copy)]
pub(super) struct PieceSource {
    pub part: SectionKey,
    pub piece: usize,
    pub origin: Origin,
}

impl<'a> DataNumbering<'a> {
    /// Also fills in the program's named sections, origins and order of data.
    pub fn new(
        inputs: &ResolvedInputs<'a>,
        live: &LiveSections<'a>,
        program: &mut Program,
    ) -> Result<DataNumbering<'a>, Error> {
        let data = inputs
            .units
            .iter()
            .map(|unit| vec![Vec::new(); unit.parts.len()])
            .collect();
        let mut numbering = DataNumbering {
            sources: Vec::new(),
            data,
            sections: FxHashMap::default(),
        };
        let mut next_origin = 0u32;
        // Tools take an offset in such a section for the start of a string, so only whole strings
        // are shared.
        let mut strings = FxHashMap::default();
        for (id, part) in inputs.parts() {
            let in_file = |fault: InputFault| fault.in_file(&inputs.units[id.unit].file.name);
            let pieces = &live.pieces[id.unit][id.section];
            if part.role.keeps_name() && (pieces[0] || live.bounded.contains(part.section.name)) {
                numbering
                    .name_section(inputs, id, program)
                    .map_err(in_file)?;
            }
            let mut origin = Origin::NONE;
            if pieces[0] && part.is_code() && part.section.size != 0 {
                origin = Origin(next_origin);
                program.origins.push(OriginRange {
                    start: origin,
                    input: Id::new(id.unit),
                    section: part.section.name.into(),
                });
                let too_much = || {
                    in_file(InputFault::Unsupported(
                        "the link has more than 4 GB of code".to_owned(),
                    ))
                };
                next_origin = next_origin
                    .checked_add(part.section.size as u32)
                    .ok_or_else(too_much)?;
            } else if part.is_code() {
                origin = Origin(next_origin);
            }
            for (piece, &is_live) in pieces.iter().enumerate() {
                let new = DataId::new(numbering.sources.len());
                let data = match part.role {
                    _ if !is_live => None,
                    SectionClass::UnloadedStrings => Some(
                        *strings
                            .entry((part.section.name, part.bytes(piece)))
                            .or_insert(new),
                    ),
                    _ => Some(new),
                };
                numbering.data[id.unit][id.section].push(data);
                if data == Some(new) {
                    numbering.sources.push(PieceSource {
                        part: id,
                        piece,
                        origin,
                    });
                }
            }
        }
        program.data_order = (0..numbering.sources.len()).map(DataId::new).collect();
        program.data_order.sort_by_key(|id| {
            match inputs.part(numbering.sources[id.index()].part).role {
                SectionClass::Calls { priority, .. } => Some(priority),
                _ => None,
            }
        });
        Ok(numbering)
    }

    fn name_section(
        &mut self,
        inputs: &ResolvedInputs<'a>,
        id: SectionKey,
        program: &mut Program,
    ) -> Result<(), InputFault> {
        let section = inputs.part(id).section;
        let new = || {
            program.sections.push(NamedSection {
                name: section.name.into(),
                kind: section.kind.0,
                flags: 0,
            })
        };
        let named = *self.sections.entry(section.name).or_insert_with(new);
        let named = &mut program.sections[named];
        let both = (elf::SHF_WRITE | elf::SHF_EXECINSTR).0;
        if section.has(elf::SHF_ALLOC) {
            named.flags |= section.flags.0 & (elf::SHF_ALLOC.0 | both);
        }
        if named.kind != section.kind.0 {
            named.kind = elf::SHT_PROGBITS.0;
        }
        if named.flags & both == both {
            let name = printable(section.name);
            return Err(InputFault::Unsupported(format!(
                "section {name} is writable in one file and executable in another"
            )));
        }
        Ok(())
    }

    /// `None` if the place is not in the output.
    pub fn direct(&self, place: InputLocation<'_>) -> Option<Ref> {
        let (target, offset) = match place {
            InputLocation::Piece {
                part,
                piece,
                offset,
            } => (
                Target::Data(self.data[part.unit][part.section][piece]?),
                offset,
            ),
            InputLocation::Absolute(value) => (Target::Absolute, value),
            InputLocation::Marker(marker, offset) => (Target::Marker(marker), offset),
            InputLocation::SectionStart(name, offset) => (
                Target::Marker(Marker::SectionStart(*self.sections.get(name)?)),
                offset,
            ),
            InputLocation::SectionEnd(name, offset) => (
                Target::Marker(Marker::SectionEnd(*self.sections.get(name)?)),
                offset,
            ),
            InputLocation::Elsewhere | InputLocation::Discarded | InputLocation::Outside => {
                return None;
            }
        };
        Some(Ref::new(target, offset, Via::Direct))
    }
}
