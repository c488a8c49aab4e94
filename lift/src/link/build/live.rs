//! Garbage collection of sections: marks those that the roots reach through relocations.
//!
//! Without `--gc-sections` every section counts as live, so that its references are checked and
//! keep their libraries. The passes may still remove code, and data that only code refers to and
//! that has no name.

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::location::{InputLocation, ResolvedInputs, SectionKey};
use super::symbols::mapping;
use super::unit::IndexedSection;
use crate::link::bitcode::PRIVATE_MARK;
use crate::link::read::classify::{SectionClass, belongs_to};
use crate::link::read::relocations::InputRelocation;
use crate::link::resolve::globals::GlobalId;
use crate::link::{DebugInfo, Error, Flavour, Options};

pub(super) struct LiveSections<'a> {
    /// By unit, section and piece.
    pub pieces: Vec<Vec<Vec<bool>>>,
    /// For each global, whether something live refers to it.
    pub referenced: Vec<bool>,
    /// What is kept for a reason that the program model does not show.
    pub retained: FxHashSet<(SectionKey, usize)>,
    /// The sections whose bounds something refers to.
    pub bounded: FxHashSet<&'a [u8]>,
}

struct GcMarker<'a, 'b> {
    inputs: &'b ResolvedInputs<'a>,
    live: LiveSections<'a>,
    named: FxHashMap<&'a [u8], Vec<SectionKey>>,
    pending: Vec<SectionKey>,
    /// The sections that something refers to. It is filled only without `--gc-sections`.
    referred_to: FxHashSet<SectionKey>,
}

/// The `kept` symbols are retained, and the `entries` are reached from outside.
pub(super) fn mark<'a>(
    inputs: &ResolvedInputs<'a>,
    kept: &[GlobalId],
    entries: &[GlobalId],
) -> Result<LiveSections<'a>, Error> {
    let unmarked = |parts: &[IndexedSection<'_>]| {
        parts
            .iter()
            .map(|part| vec![false; part.pieces.len()])
            .collect()
    };
    let live = LiveSections {
        pieces: inputs
            .units
            .iter()
            .map(|unit| unmarked(&unit.parts))
            .collect(),
        referenced: vec![false; inputs.globals.all().len()],
        retained: FxHashSet::default(),
        bounded: FxHashSet::default(),
    };
    let mut marker = GcMarker {
        inputs,
        live,
        named: FxHashMap::default(),
        pending: Vec::new(),
        referred_to: FxHashSet::default(),
    };
    for (id, part) in inputs.parts() {
        // Without `--gc-sections`, a group is kept whatever refers to it.
        if part.is_dependent
            && (inputs.options.gc_sections || part.section.has(elf::SHF_LINK_ORDER))
        {
            continue;
        }
        if part.role == SectionClass::Named {
            marker.named.entry(part.section.name).or_default().push(id);
        }
        if is_root(part, inputs.options) {
            for piece in 0..part.pieces.len() {
                marker.mark_piece(id, piece);
            }
        }
    }
    let exports = inputs
        .globals
        .ids()
        .filter(|id| inputs.export_statuses[id.index()].scope.is_exported());
    for id in exports.chain(entries.iter().copied()) {
        marker.mark_place(inputs.global_place(id));
    }
    for &id in kept {
        marker.retain(inputs.global_place(inputs.globals.canonical(id)));
    }
    while let Some(id) = marker.pending.pop() {
        marker.follow(id)?;
    }
    if !inputs.options.gc_sections {
        marker.retain_variables();
        marker.retain_lone_entries();
    }
    Ok(marker.live)
}

fn is_root(part: &IndexedSection<'_>, options: &Options) -> bool {
    let section = part.section;
    let runs_at_startup = || {
        [".init", ".fini", ".jcr", ".ctors", ".dtors"]
            .iter()
            .any(|it| belongs_to(section.name, it))
    };
    match part.role {
        SectionClass::Dropped
        | SectionClass::Discarded
        | SectionClass::Frames
        | SectionClass::Mergeable(_) => false,
        _ if section.size == 0 => false,
        SectionClass::Calls { .. } => true,
        SectionClass::Unloaded | SectionClass::UnloadedStrings => {
            !(section.is_debug_info() && options.debug_info == DebugInfo::Never)
        }
        _ if !options.gc_sections || section.has(elf::SHF_GNU_RETAIN) => true,
        SectionClass::Named => {
            (section.kind == elf::SHT_NOTE && !section.has(elf::SHF_GROUP))
                || section.kind == elf::SHT_PREINIT_ARRAY
                || runs_at_startup()
        }
        SectionClass::Plain(_) => false,
    }
}

impl<'a> GcMarker<'a, '_> {
    fn mark_piece(&mut self, id: SectionKey, piece: usize) {
        let is_live = &mut self.live.pieces[id.unit][id.section][piece];
        if !*is_live {
            *is_live = true;
            self.pending.push(id);
        }
    }

    fn mark_place(&mut self, place: InputLocation<'a>) {
        match place {
            InputLocation::Piece { part, piece, .. } => {
                if !self.inputs.options.gc_sections {
                    self.referred_to.insert(part);
                }
                self.mark_piece(part, piece);
            }
            InputLocation::SectionStart(name, _) | InputLocation::SectionEnd(name, _) => {
                self.live.bounded.insert(name);
                // Old releases of glibc count on their lists being kept, so lld spares those.
                if self.inputs.options.start_stop_gc && !name.starts_with(b"__libc_") {
                    return;
                }
                for id in self.named.remove(name).unwrap_or_default() {
                    self.mark_piece(id, 0);
                }
            }
            _ => {}
        }
    }

    fn retain(&mut self, place: InputLocation<'a>) {
        self.mark_place(place);
        if let InputLocation::Piece { part, piece, .. } = place {
            self.live.retained.insert((part, piece));
        }
    }

    fn mark_symbol(&mut self, unit: usize, symbol: u32, addend: i64) -> InputLocation<'a> {
        let located = self.inputs.locate(unit, symbol, addend);
        if let Some(id) = located.global {
            self.live.referenced[id.index()] = true;
        }
        self.mark_place(located.place);
        located.place
    }

    /// A reference from a section that is not loaded does not keep its target, unless that section
    /// is retained or belongs to a live one. A note does keep data, since a probe is of no use
    /// without its variables. With GNU ld it also keeps code.
    fn follow_unloaded(&mut self, id: SectionKey, relocation: &InputRelocation) {
        let (options, part) = (self.inputs.options, self.inputs.part(id));
        let place = self
            .inputs
            .locate(id.unit, relocation.symbol, relocation.addend)
            .place;
        let is_code =
            matches!(place, InputLocation::Piece { part, .. } if self.inputs.part(part).is_code());
        let keeps_all =
            !options.gc_sections || part.is_dependent || part.section.has(elf::SHF_GNU_RETAIN);
        if keeps_all
            || (part.section.kind == elf::SHT_NOTE && (!is_code || options.flavour == Flavour::Gnu))
        {
            self.mark_place(place);
        }
    }

    /// Retains the data that a tool may read from the file: what has a name, and what nothing
    /// refers to.
    fn retain_variables(&mut self) {
        for (id, part) in self.inputs.parts() {
            let name = part.section.name;
            // The unwind tables are made anew, and these with them.
            let is_for_unwinding = belongs_to(name, ".gcc_except_table")
                || name.starts_with(b".ARM.extab")
                || name.windows(7).any(|window| window == b"DW.ref.");
            let is_data =
                matches!(part.role, SectionClass::Plain(_)) && !part.is_code() && !is_for_unwinding;
            if is_data
                && self.live.pieces[id.unit][id.section][0]
                && (!self.referred_to.contains(&id) || self.has_name(id))
            {
                self.live.retained.insert((id, 0));
            }
        }
    }

    fn has_name(&self, id: SectionKey) -> bool {
        let object = self.inputs.units[id.unit].object;
        self.inputs
            .part(id)
            .symbols
            .iter()
            .map(|&number| &object.symbols[number as usize])
            .any(|symbol| {
                !symbol.name.starts_with(b".L")
                    && !symbol.name.ends_with(PRIVATE_MARK)
                    && mapping(object.arch, symbol).is_none()
            })
    }

    /// Retains one copy of each string or constant of which no copy is referred to.
    fn retain_lone_entries(&mut self) {
        let mergeable = || {
            self.inputs
                .parts()
                .filter(|(_, part)| matches!(part.role, SectionClass::Mergeable(_)))
        };
        let entries = || {
            mergeable()
                .flat_map(|(id, part)| (0..part.pieces.len()).map(move |piece| (id, part, piece)))
        };
        let referred_to =
            entries().filter(|&(id, _, piece)| self.live.pieces[id.unit][id.section][piece]);
        let mut seen: FxHashSet<&[u8]> = referred_to
            .map(|(_, part, piece)| part.bytes(piece))
            .collect();
        for (id, part, piece) in entries() {
            // Empty strings are the padding between aligned ones.
            if part.bytes(piece).iter().all(|&byte| byte == 0) {
                continue;
            }
            if seen.insert(part.bytes(piece)) {
                self.live.pieces[id.unit][id.section][piece] = true;
                self.live.retained.insert((id, piece));
            }
        }
    }

    fn follow(&mut self, id: SectionKey) -> Result<(), Error> {
        let part = self.inputs.part(id);
        for relocation in &part.relocations {
            if part.role.is_unloaded() {
                self.follow_unloaded(id, relocation);
                continue;
            }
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
            self.mark_piece(
                SectionKey {
                    unit: id.unit,
                    section: section as usize,
                },
                0,
            );
        }
        Ok(())
    }
}
