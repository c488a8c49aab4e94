//! Finds the sections that the output needs.
//!
//! Without `--gc-sections` every section counts as live, so that its references are checked and keep their libraries.
//! It is not retained on that account, and the passes may still remove it.

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::place::{Inputs, PartId, Place};
use super::unit::Part;
use crate::Error;
use crate::read::role::{Role, belongs_to};
use crate::resolve::globals::GlobalId;

pub(super) struct Liveness<'a> {
    /// By unit, section and piece.
    pub pieces: Vec<Vec<Vec<bool>>>,
    /// For each global, whether something live refers to it.
    pub referenced: Vec<bool>,
    /// What is kept for a reason that the program model does not show.
    pub retained: FxHashSet<(PartId, usize)>,
    /// The sections whose bounds something refers to.
    pub bounded: FxHashSet<&'a [u8]>,
}

struct Marker<'a, 'b> {
    inputs: &'b Inputs<'a>,
    live: Liveness<'a>,
    named: FxHashMap<&'a [u8], Vec<PartId>>,
    pending: Vec<PartId>,
}

/// The `kept` symbols are retained, and the `entries` are reached from outside.
pub(super) fn mark<'a>(inputs: &Inputs<'a>, kept: &[GlobalId], entries: &[GlobalId]) -> Result<Liveness<'a>, Error> {
    let unmarked = |parts: &[Part<'_>]| parts.iter().map(|part| vec![false; part.pieces.len()]).collect();
    let live = Liveness {
        pieces: inputs.units.iter().map(|unit| unmarked(&unit.parts)).collect(),
        referenced: vec![false; inputs.globals.all().len()],
        retained: FxHashSet::default(),
        bounded: FxHashSet::default(),
    };
    let mut marker = Marker { inputs, live, named: FxHashMap::default(), pending: Vec::new() };
    for (id, part) in inputs.parts().filter(|(_, part)| !part.is_dependent) {
        if part.role == Role::Named {
            marker.named.entry(part.section.name).or_default().push(id);
        }
        if is_root(part, inputs.options.gc_sections) {
            marker.mark_piece(id, 0);
        }
    }
    let exports = inputs.globals.ids().filter(|id| inputs.standings[id.index()].scope.is_exported());
    for id in exports.chain(entries.iter().copied()) {
        marker.mark_place(inputs.global_place(id));
    }
    for &id in kept {
        marker.retain(inputs.global_place(inputs.globals.canonical(id)));
    }
    while let Some(id) = marker.pending.pop() {
        marker.follow(id)?;
    }
    Ok(marker.live)
}

fn is_root(part: &Part<'_>, gc_sections: bool) -> bool {
    let section = part.section;
    let runs_at_startup =
        || [".init", ".fini", ".jcr", ".ctors", ".dtors"].iter().any(|it| belongs_to(section.name, it));
    match part.role {
        Role::Dropped | Role::Discarded | Role::Frames | Role::Mergeable(_) => false,
        _ if section.size == 0 => false,
        Role::Calls { .. } => true,
        _ if !gc_sections || section.has(elf::SHF_GNU_RETAIN) => true,
        Role::Named => (section.kind == elf::SHT_NOTE && !section.has(elf::SHF_GROUP)) || runs_at_startup(),
        Role::Plain(_) => false,
    }
}

impl<'a> Marker<'a, '_> {
    fn mark_piece(&mut self, id: PartId, piece: usize) {
        if !std::mem::replace(&mut self.live.pieces[id.unit][id.section][piece], true) {
            self.pending.push(id);
        }
    }

    fn mark_place(&mut self, place: Place<'a>) {
        match place {
            Place::Piece { part, piece, .. } => self.mark_piece(part, piece),
            Place::SectionStart(name, _) | Place::SectionEnd(name, _) => {
                self.live.bounded.insert(name);
                for id in self.named.remove(name).unwrap_or_default() {
                    self.mark_piece(id, 0);
                }
            }
            _ => {}
        }
    }

    fn retain(&mut self, place: Place<'a>) {
        self.mark_place(place);
        if let Place::Piece { part, piece, .. } = place {
            self.live.retained.insert((part, piece));
        }
    }

    fn mark_symbol(&mut self, unit: usize, symbol: u32, addend: i64) -> Place<'a> {
        let located = self.inputs.locate(unit, symbol, addend);
        if let Some(id) = located.global {
            self.live.referenced[id.index()] = true;
        }
        self.mark_place(located.place);
        located.place
    }

    fn follow(&mut self, id: PartId) -> Result<(), Error> {
        let part = self.inputs.part(id);
        for relocation in &part.relocations {
            let place = self.mark_symbol(id.unit, relocation.symbol, relocation.addend);
            if relocation.is_dependency() {
                self.retain(place);
            }
        }
        for frame in &part.frames {
            if let Some(lsda) = frame.lsda {
                self.mark_symbol(id.unit, lsda.symbol, lsda.addend);
            }
            if let Some(personality) = frame.cie.personality {
                let (unit, symbol, addend) = self.inputs.routine(id.unit, personality)?;
                self.mark_symbol(unit, symbol, addend);
            }
        }
        for &global in &part.implied {
            self.live.referenced[self.inputs.globals.canonical(global).index()] = true;
        }
        for &section in &part.companions {
            self.mark_piece(PartId { unit: id.unit, section: section as usize }, 0);
        }
        Ok(())
    }
}
