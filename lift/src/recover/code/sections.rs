//! Makes a section of each run of regions that must stay together, as `-ffunction-sections` would
//! have.

use std::ops::Range;

use rayon::prelude::*;
use sotrim_cfg::{
    Contents, Data, DataFixup, DataId, Id, Identity, Label, LabelKind, Opaque, Origin, Placement,
    Producer, RawCie, RawFrame, Ref, SymbolId, Target,
};
use sotrim_elf::eh_frame::PointerTarget;
use sotrim_isa::linked::{LinkedText, RefKind, Region, RegionId};
use sotrim_isa::{Base, Via};

use super::survey::RegionSurvey;
use super::tables::{ENTRY_SIZE, FoundTable};
use super::text::{RegionUnwind, ScannedCode};
use super::{Hold, Recovery};
use crate::code::Recovered;
use crate::recover::error::Attempt;
use crate::recover::exports::Exports;
use crate::recover::model::{self, Model, word};
use crate::recover::names;
use crate::recover::places::Places;
use crate::recover::read::InputLibrary;
use crate::recover::read::frames::LinkedFrames;

/// What code keeps of its alignment if it stays opaque. Assembly may compute with the low bits of
/// its addresses.
const COMPILED_ALIGNMENT: u32 = 4;
const ASSEMBLY_ALIGNMENT: u32 = 64;

struct RegionRun {
    regions: Range<RegionId>,
    range: Range<u64>,
    id: DataId,
}

pub fn add(
    model: &mut Model,
    exports: &Exports,
    frames: &LinkedFrames,
    code: &ScannedCode,
    survey: &RegionSurvey,
    tables: &[FoundTable],
) -> Attempt<Recovery> {
    let text = &code.text;
    let runs = runs(model.program.data.len(), text, survey);
    for run in &runs {
        let contents = Contents::Bytes(
            text.bytes_in(text.regions[run.regions.start].section, run.range.clone())
                .to_vec(),
        );
        model.add(model::data(b"", Placement::Code, contents, 1));
        model.places.code.push((run.range.clone(), run.id));
    }
    model.places.redirects = survey.redirects.clone();
    model.add_interface(exports)?;
    for &slot in &survey.slots {
        model.slot(slot)?;
    }
    let mut cies = Vec::new();
    for cie in &frames.cies {
        cies.push(RawCie {
            personality: personality(model, cie.personality)?,
            ..cie.raw.clone()
        });
    }
    let mut lsdas = Vec::new();
    for unwind in &code.unwind {
        lsdas.push(add_lsda(model, unwind)?);
    }

    let builder = SectionBuilder {
        library: model.library,
        text,
        unwind: &code.unwind,
        survey,
        places: &model.places,
        cies: &cies,
        lsdas: &lsdas,
    };
    let first = runs.first().map_or(0, |run| run.id.index());
    let sections = model.program.data.values_mut()[first..].par_iter_mut();
    sections
        .zip(&runs)
        .for_each(|(data, run)| builder.fill(data, run));

    let mut hints = Recovered::default();
    add_tables(model, text, tables, &mut hints);
    model.sort_fixups();
    // A cold part that jumps back shares its function's frame, even if that function cannot be
    // decoded.
    for &(from, to) in &survey.jumps {
        if text.regions[from].fde.is_some()
            && text
                .at(to)
                .is_some_and(|it| it.fde.is_some() && !it.starts_function(to))
        {
            hints.joined.push((
                model.places.reference(text.regions[from].range.start),
                model.places.reference(to),
            ));
        }
    }
    let is_held = |run: &&RegionRun| {
        survey.facts[run.regions.clone()]
            .iter()
            .any(|facts| facts.hold.is_some())
    };
    hints.kept = runs.iter().filter(is_held).map(|run| run.id).collect();
    let holds = text
        .regions
        .iter()
        .zip(&survey.facts)
        .filter_map(|(region, facts)| {
            let doubt = facts.doubt.map(|reason| Hold { reason, pins: true });
            Some((
                region.range.clone(),
                facts
                    .hold
                    .filter(|hold| hold.pins)
                    .or(doubt)
                    .or(facts.hold)?,
            ))
        });
    Ok(Recovery {
        hints,
        holds: holds.collect(),
        undone_fixes: code.undone_fixes.clone(),
    })
}

/// Padding between runs is left out. `first` is the index that the first run will have among the
/// program's data.
fn runs(first: usize, text: &LinkedText, survey: &RegionSurvey) -> Vec<RegionRun> {
    let (mut runs, mut start) = (Vec::new(), 0);
    for (id, region) in text
        .regions
        .iter()
        .enumerate()
        .filter(|(id, _)| !survey.facts[*id].joins_next)
    {
        if start < id || !region.is_blank() || survey.is_pinned(id) {
            let range = text.regions[start].range.start..region.range.end;
            runs.push(RegionRun {
                regions: start..id + 1,
                range,
                id: DataId::new(first + runs.len()),
            });
        }
        start = id + 1;
    }
    runs
}

/// What a pointer in the unwind tables leads to. One that goes through a word of the image does so
/// by the GOT.
fn pointer(model: &mut Model, pointer: PointerTarget) -> Attempt<Option<Ref>> {
    Ok(match pointer {
        PointerTarget::Null => None,
        PointerTarget::Direct(address) => Some(model.places.reference(address)),
        PointerTarget::Indirect(slot) => Some(Ref {
            via: Via::Got,
            ..model.slot(slot)?
        }),
    })
}

fn personality(model: &mut Model, routine: PointerTarget) -> Attempt<Option<Ref>> {
    // The new tables name the library's own routine directly, wherever lifting takes it.
    if let PointerTarget::Indirect(slot) = routine {
        let held = model.held_by(slot)?;
        if !matches!(held.target, Target::Symbol(_)) {
            return Ok(Some(held));
        }
    }
    Ok(pointer(model, routine)?.map(|to| Ref {
        via: Via::Direct,
        ..to
    }))
}

/// An exception table is an object of its own, which goes once its function is lifted.
fn add_lsda(model: &mut Model, unwind: &RegionUnwind) -> Attempt<Option<Ref>> {
    let Some(lsda) = &unwind.lsda else {
        return Ok(None);
    };
    let mut fixups = Vec::new();
    for &(address, named) in &lsda.types {
        let (offset, fixup) = (
            (address - lsda.bytes.start) as u32,
            word(lsda.type_size, Base::Place),
        );
        fixups.extend(pointer(model, named)?.map(|to| DataFixup { offset, fixup, to }));
    }
    let contents = Contents::Bytes(
        model
            .library
            .bytes_at(lsda.bytes.clone())
            .unwrap_or_default()
            .to_vec(),
    );
    let table = Data {
        fixups,
        retained: false,
        ..model::data(b".gcc_except_table", Placement::ReadOnly, contents, 1)
    };
    Ok(Some(Ref::direct(Target::Data(model.add(table)))))
}

fn add_tables(model: &mut Model, text: &LinkedText, tables: &[FoundTable], hints: &mut Recovered) {
    for table in tables {
        let (owner, start) = (
            &text.regions[table.owner],
            model.places.in_image(table.start),
        );
        let Target::Data(part) = start.target else {
            unreachable!("the image is data")
        };
        let home = model.places.reference(owner.range.start);
        let end = Ref {
            offset: home.offset + (owner.range.end - owner.range.start) as i64,
            ..home
        };
        for (depth, case) in (0..).step_by(ENTRY_SIZE as usize).zip(&table.cases) {
            let to = case.map_or(end, |case| model.places.reference(case));
            if case.is_some_and(|case| !owner.range.contains(&case)) {
                hints.joined.push((home, to));
            }
            // An assembler writes `case - table` as a distance from the entry, plus the entry's
            // offset in the table.
            let (offset, to) = (
                (start.offset + depth) as u32,
                Ref {
                    offset: to.offset + depth,
                    ..to
                },
            );
            model.program.data[part].fixups.push(DataFixup {
                offset,
                fixup: word(ENTRY_SIZE as u8, Base::Place),
                to,
            });
        }
    }
}

struct SectionBuilder<'a> {
    library: &'a InputLibrary<'a>,
    text: &'a LinkedText<'a>,
    unwind: &'a [RegionUnwind<'a>],
    survey: &'a RegionSurvey,
    places: &'a Places,
    cies: &'a [RawCie],
    /// For each region.
    lsdas: &'a [Option<Ref>],
}

impl SectionBuilder<'_> {
    fn fill(&self, data: &mut Data, run: &RegionRun) {
        let offset = |address: u64| (address - run.range.start) as u32;
        let (mut labels, mut frames) = (Vec::new(), Vec::new());
        let mut label = |address: u64, size: u32, prefix: &str| {
            let known = self.survey.names.get(&address).cloned();
            let name = known.unwrap_or_else(|| names::after_address(prefix, address));
            labels.push(Label {
                name,
                offset: offset(address),
                size,
                kind: LabelKind::Function(Identity::Significant),
            });
        };
        data.align = COMPILED_ALIGNMENT;
        for id in run.regions.clone() {
            let (region, facts) = (&self.text.regions[id], &self.survey.facts[id]);
            let (start, size) = (
                region.range.start,
                (region.range.end - region.range.start) as u32,
            );
            if let Some(fde) = self.unwind[id].fde {
                // The lifter takes code for compiled if its symbol has the size of its FDE, so code
                // that falls through gets another size.
                let prefix = if region.scan.is_outlined {
                    names::OUTLINED
                } else {
                    names::UNNAMED
                };
                label(start, size + u32::from(region.falls_through()), prefix);
                let (cie, instructions) = (self.cies[fde.cie].clone(), fde.instructions.to_vec());
                frames.push(RawFrame {
                    offset: offset(start),
                    size,
                    cie,
                    instructions,
                    lsda: self.lsdas[id],
                });
            } else if !region.is_blank() {
                data.align = ASSEMBLY_ALIGNMENT;
            }
            for &entry in &facts.entries {
                label(entry, 1, names::UNNAMED);
            }
            self.add_fixups(data, run, region);
        }
        // A function whose address is seen may have asked for as much alignment as its section has.
        let section = self
            .library
            .sections
            .iter()
            .find(|it| it.is_code() && it.range().contains(&run.range.start));
        let most = section
            .and_then(|it| u32::try_from(it.align).ok())
            .filter(|it| it.is_power_of_two())
            .unwrap_or(1);
        let aligned = |label: &Label| {
            1 << ((run.range.start as u32).wrapping_add(label.offset) | most).trailing_zeros()
        };
        data.align = labels
            .iter()
            .map(aligned)
            .fold(data.align.max(most.min(ASSEMBLY_ALIGNMENT)), u32::max);
        data.name = labels.first().map_or_else(
            || format!("code_{:x}", run.range.start).as_str().into(),
            |it| it.name.clone(),
        );
        self.mark_literal_pools(run, &mut labels);
        data.phase = run.range.start as u32 % data.align;
        data.retained = self.survey.is_pinned(run.regions.start);
        // With gcc as the producer, a call that no exception table lists still ends the program.
        let (reason, producer, origin) =
            (String::new(), Producer::Gcc, Origin(run.range.start as u32));
        data.opaque = Some(Box::new(Opaque {
            reason,
            producer,
            origin,
            labels,
            frames,
        }));
    }

    /// The writer must not mend an erratum in what only looks like instructions.
    fn mark_literal_pools(&self, run: &RegionRun, labels: &mut Vec<Label>) {
        let regions = &self.text.regions[run.regions.clone()];
        let code = LabelKind::CodeStarts(self.library.arch.inst_set());
        for pool in regions.iter().filter(|region| region.is_literal_pool()) {
            let bounds = [
                (pool.range.start, LabelKind::DataStarts),
                (pool.range.end, code),
            ];
            let inner = bounds
                .into_iter()
                .filter(|(address, _)| run.range.contains(address));
            labels.extend(inner.map(|(address, kind)| Label {
                name: "".into(),
                offset: (address - run.range.start) as u32,
                size: 0,
                kind,
            }));
        }
        labels.sort_by_key(|label| label.offset);
    }

    fn add_fixups(&self, data: &mut Data, run: &RegionRun, region: &Region) {
        for found in &region.scan.refs {
            let is_resolved = found.fixup.base == Base::Place && run.range.contains(&found.to);
            let to = match found.kind {
                RefKind::Plt(symbol) => {
                    Ref::new(Target::Symbol(SymbolId::new(symbol as usize)), 0, Via::Call)
                }
                RefKind::Rebound => Ref {
                    via: Via::Call,
                    ..self.places.reference(found.to)
                },
                RefKind::DeadEnd | RefKind::ShortJump | RefKind::TableBase => continue,
                _ if is_resolved => continue,
                RefKind::Page => self.places.in_image(found.to),
                RefKind::Call | RefKind::Jump => Ref {
                    via: Via::Call,
                    ..self.places.reference(found.to)
                },
                RefKind::Address | RefKind::Access => self.places.reference(found.to),
            };
            let to = Ref {
                offset: to.offset.wrapping_add(found.bias.into()),
                ..to
            };
            data.fixups.push(DataFixup {
                offset: (found.field - run.range.start) as u32,
                fixup: found.fixup,
                to,
            });
        }
    }
}
