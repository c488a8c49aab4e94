//! Makes a section of each run of regions that must stay together, as `-ffunction-sections` would
//! have.

use std::ops::Range;

use rayon::prelude::*;
use sotrim_cfg::{
    Contents, Data, DataFixup, DataId, Id, Identity, Label, LabelKind, Marker, Opaque, Origin,
    Placement, Producer, RawFrame, Ref, SymbolId, Target,
};
use sotrim_isa::Base;
use sotrim_isa::linked::{Forwarder, Hold, LinkedText, RefKind, Region, RegionId};

use super::plt::{PltTarget, PltTargets};
use super::survey::RegionSurvey;
use super::tables::{ENTRY_SIZE, FoundTable};
use super::text::ScannedCode;
use super::{Recovery, unwind};
use crate::code::Recovered;
use crate::recover::error::{Attempt, require};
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
    plt: &PltTargets,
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
    let frames = unwind::add(model, plt, frames, &code.frames)?;

    let builder = SectionBuilder {
        library: model.library,
        text,
        frames: &frames,
        survey,
        places: &model.places,
        tables,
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
    let mut holds = Vec::new();
    for run in &runs {
        // A region's own trouble explains more than what it spread to its neighbours.
        let own = text.regions[run.regions.clone()]
            .iter()
            .find_map(|region| region.scan.hold.filter(|hold| hold.pins));
        for id in run.regions.clone() {
            let facts = &survey.facts[id];
            let doubt = facts.doubt.map(|reason| Hold { reason, pins: true });
            let hold = own
                .or(facts.hold.filter(|hold| hold.pins))
                .or(doubt)
                .or(facts.hold);
            holds.extend(hold.map(|hold| (text.regions[id].range.clone(), hold)));
        }
    }
    for (&entry, &callee) in &survey.forwarded {
        let (range, id) = add_forwarder(model, entry, callee);
        hints.kept.push(id);
        holds.push((
            range,
            Hold {
                reason: "code that cannot be followed may call this entry of the PLT",
                pins: true,
            },
        ));
    }
    holds.sort_by_key(|(range, _)| range.start);
    require!(
        holds.is_sorted_by(|one, next| one.0.end <= next.0.start),
        "code seems to call into an entry of its PLT"
    );
    Ok(Recovery {
        hints,
        holds,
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
        let is_spare = region.is_blank() || region.scan.veneer.is_some();
        if start < id || !is_spare || survey.is_pinned(id) {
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

/// Puts a jump to the new PLT where an entry of the old one was. Gives its addresses and its id.
fn add_forwarder(model: &mut Model, entry: u64, callee: PltTarget) -> (Range<u64>, DataId) {
    let arch = model.library.arch;
    let Forwarder {
        code,
        field,
        fixup,
        bias,
    } = arch.machine().linked_code.forwarder(entry);
    let start = entry & !u64::from(arch.inst_set().tag_mask());
    let (to, name) = (
        callee.reference(&model.places),
        names::after_address("plt_", start),
    );
    let opaque = Opaque {
        reason: String::new(),
        producer: Producer::Unknown,
        origin: Origin(start as u32),
        labels: Vec::new(),
        frames: Vec::new(),
    };
    let id = model.add(Data {
        fixups: vec![DataFixup {
            offset: field,
            fixup,
            to: Ref {
                offset: to.offset + i64::from(bias),
                ..to
            },
        }],
        opaque: Some(Box::new(opaque)),
        ..model::data(&name, Placement::Code, Contents::Bytes(code.to_vec()), 1)
    });
    (start..start + code.len() as u64, id)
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
            let (base, bias) = match model.library.arch.got_base() {
                Some(_) => (Base::Got, 0),
                None => (Base::Place, depth),
            };
            let (offset, to) = (
                (start.offset + depth) as u32,
                Ref {
                    offset: to.offset + bias,
                    ..to
                },
            );
            model.program.data[part].fixups.push(DataFixup {
                offset,
                fixup: word(ENTRY_SIZE as u8, base),
                to,
            });
        }
    }
}

struct SectionBuilder<'a> {
    library: &'a InputLibrary<'a>,
    text: &'a LinkedText<'a>,
    /// For each region.
    frames: &'a [Vec<RawFrame>],
    survey: &'a RegionSurvey,
    places: &'a Places,
    tables: &'a [FoundTable],
}

impl SectionBuilder<'_> {
    fn fill(&self, data: &mut Data, run: &RegionRun) {
        let offset = |address: u64| {
            (self.text.regions[run.regions.start].untagged(address) - run.range.start) as u32
        };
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
            if region.fde.is_some() {
                // The lifter takes code for compiled if its symbol has the size of its FDE, so code
                // that falls through gets another size.
                let prefix = if region.scan.is_outlined {
                    names::OUTLINED
                } else {
                    names::UNNAMED
                };
                label(
                    region.entry(),
                    region.size() as u32 + u32::from(region.falls_through()),
                    prefix,
                );
            } else if !region.is_blank() {
                data.align = ASSEMBLY_ALIGNMENT;
            }
            let start = run.range.start as u32;
            frames.extend(self.frames[id].iter().map(|frame| RawFrame {
                offset: frame.offset - start,
                ..frame.clone()
            }));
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
        self.add_mapping_symbols(run, &mut labels);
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

    /// The lifter must not decode what only looks like instructions, nor the writer mend an erratum
    /// there.
    fn add_mapping_symbols(&self, run: &RegionRun, labels: &mut Vec<Label>) {
        let mut in_data = false;
        for region in &self.text.regions[run.regions.clone()] {
            let is_data =
                region.is_literal_pool() || region.is_unknown() || region.scan.veneer.is_some();
            let is_mapped = !region.scan.mapping.is_empty();
            let change = (!is_mapped && is_data != in_data)
                .then(|| (region.range.start, (!is_data).then_some(region.set)));
            in_data = is_data;
            labels.extend(region.scan.mapping.iter().copied().chain(change).map(
                |(address, set)| Label {
                    name: "".into(),
                    offset: (address - run.range.start) as u32,
                    size: 0,
                    kind: set.map_or(LabelKind::DataStarts, LabelKind::CodeStarts),
                },
            ));
        }
        labels.sort_by_key(|label| label.offset);
    }

    fn add_fixups(&self, data: &mut Data, run: &RegionRun, region: &Region) {
        for found in &region.scan.refs {
            // The lifter follows a distance that an anchor completes only if it has a relocation.
            let is_whole = region.scan.mapping.is_empty() || found.kind.is_call_or_jump();
            let is_resolved =
                found.fixup.base == Base::Place && is_whole && run.range.contains(&found.to);
            let to = match found.kind {
                RefKind::Plt(symbol) => {
                    PltTarget::Symbol(SymbolId::new(symbol as usize)).reference(self.places)
                }
                RefKind::Rebound => PltTarget::Own(found.to).reference(self.places),
                RefKind::DeadEnd | RefKind::ShortJump | RefKind::TableBase | RefKind::Unchanged => {
                    continue;
                }
                RefKind::GotBase => Ref::direct(Target::Marker(Marker::Got)),
                // The lifter needs to see a jump table, and any other number is shorter without.
                RefKind::FromGot
                    if self
                        .tables
                        .binary_search_by_key(&found.to, |it| it.start)
                        .is_err() =>
                {
                    continue;
                }
                RefKind::FromGot => self.places.in_image(found.to),
                _ if is_resolved => continue,
                RefKind::Page => self.places.in_image(found.to),
                RefKind::Call | RefKind::Jump => PltTarget::Own(found.to).reference(self.places),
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
