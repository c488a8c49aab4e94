//! How the rest of the program reaches each unit, and which units share a frame.

use std::collections::BTreeSet;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Data, DataFixup, DataId, LabelKind, Placement, Ref, Row, Scope, SymbolKind};
use sotrim_isa::{Base, Flow, Memory, Via};

use super::cfi_jump_tables;
use super::disassembly::{Disassembly, JumpDestination};
use super::inst::BranchTarget;
use super::position::{Point, SectionOffset, has_slot};
use super::reason::OpaqueReason;
use super::unit::{UnitId, UnitKind};
use super::verdicts::Verdicts;

/// Sections that list places for a tool to overwrite.
const PATCH_LISTS: [&[u8]; 4] = [
    b"__patchable_function_entries",
    b"__mcount_loc",
    b"xray_instr_map",
    b"xray_fn_idx",
];

/// SystemTap's static probes.
const PROBES: &[u8] = b".note.stapsdt";

/// The indices are of instructions, sorted.
#[derive(Clone, Debug, Default)]
pub struct UnitUses {
    pub called: Vec<usize>,
    /// Functions whose address is taken or exported.
    pub taken: Vec<usize>,
    /// Labels whose address is held in data.
    pub labels: Vec<usize>,
    /// The sections that hold those addresses.
    pub label_lists: Vec<DataId>,
    /// It is entered by jumps alone, with the frame of the function that it is part of.
    pub is_fragment: bool,
}

/// A fixup that holds the distance to some code from a place that it does not state.
#[derive(Clone, Copy, Debug)]
pub struct CodeDistance {
    pub at: SectionOffset,
    /// The target, if the distance is from `at`.
    pub to: SectionOffset,
}

pub struct UnitSurvey {
    pub uses: Vec<UnitUses>,
    pub distances: Vec<CodeDistance>,
    /// The places in read-only data that instructions name.
    pub named_by_code: FxHashSet<SectionOffset>,
    /// Those that data or opaque code names.
    pub named_by_data: BTreeSet<SectionOffset>,
    /// The places in read-only data where symbols start.
    pub symbols: BTreeSet<SectionOffset>,
    /// Groups of units that are analysed together and share a verdict. Each unit is in one.
    pub clusters: Vec<Vec<UnitId>>,
    pub cluster_of: Vec<usize>,
}

struct Surveyor<'a> {
    code: &'a Disassembly<'a>,
    verdicts: &'a mut Verdicts,
    survey: UnitSurvey,
    jumps: Vec<(UnitId, Point)>,
}

impl UnitSurvey {
    pub fn new(code: &Disassembly, verdicts: &mut Verdicts) -> UnitSurvey {
        let program = code.program;
        let symbols = program
            .symbols
            .values()
            .iter()
            .filter_map(|symbol| SectionOffset::of(symbol.definition.as_ref()?));
        let survey = UnitSurvey {
            symbols: symbols
                .filter(|place| program.data[place.section].placement == Placement::ReadOnly)
                .collect(),
            uses: vec![UnitUses::default(); code.units.len()],
            distances: Vec::new(),
            named_by_code: FxHashSet::default(),
            named_by_data: BTreeSet::new(),
            clusters: Vec::new(),
            cluster_of: Vec::new(),
        };
        let mut surveyor = Surveyor {
            code,
            verdicts,
            survey,
            jumps: Vec::new(),
        };
        // Few instructions concern the survey, so picking them out is most of the work.
        let referring = |unit| {
            code.points(unit)
                .map(|(point, _)| point)
                .filter(|&point| may_refer_out(code, point))
        };
        let points: Vec<Vec<Point>> = (0..code.units.len())
            .into_par_iter()
            .map(|unit| referring(unit).collect())
            .collect();
        for point in points.into_iter().flatten() {
            surveyor.instruction(point);
        }
        surveyor.find_fragments();
        surveyor.outside_code();
        surveyor.cluster();
        let Surveyor {
            mut survey,
            verdicts,
            ..
        } = surveyor;
        for list in survey
            .uses
            .iter_mut()
            .flat_map(|uses| [&mut uses.called, &mut uses.taken, &mut uses.labels])
        {
            list.sort_unstable();
            list.dedup();
        }
        cfi_jump_tables::tie(code, &survey, verdicts);
        survey
    }

    /// The labels of a cluster whose address is held in data.
    pub fn labels(&self, cluster: usize) -> Vec<Point> {
        let of = |&unit: &UnitId| {
            self.uses[unit]
                .labels
                .iter()
                .map(move |&index| Point { unit, index })
        };
        self.clusters[cluster].iter().flat_map(of).collect()
    }
}

/// Whether an instruction names a place in the input, other than by a jump within its own unit.
fn may_refer_out(code: &Disassembly, point: Point) -> bool {
    let inst = &code[point];
    let stays_in_unit =
        matches!(inst.target(), BranchTarget::Inst { unit, .. } if unit as usize == point.unit);
    (inst.op.flow == Flow::Call || !stays_in_unit) && inst.place().is_some()
}

/// The bias of a fixup in code that is not decoded, if it seems to belong to an instruction.
pub fn likely_bias(code: &Disassembly, data: &Data, fixup: &DataFixup) -> Option<i8> {
    data.opaque.as_ref()?;
    let before = data.contents.bytes()?.get(..fixup.offset as usize)?;
    let bias = code
        .program
        .arch
        .inst_set()
        .idioms()
        .likely_bias(before, fixup.fixup)?;
    Some(if has_slot(fixup.to.via) { 0 } else { bias })
}

impl Surveyor<'_> {
    fn instruction(&mut self, from: Point) {
        let code = self.code;
        let (unit, inst) = (&code.units[from.unit], &code[from]);
        let Some(place) = inst.place() else { return };
        if code.unit_at(place).is_none() {
            if code.program.data[place.section].placement == Placement::ReadOnly {
                self.survey.named_by_code.insert(place);
            }
            return;
        }
        match code.destination(from) {
            Some(JumpDestination::Nowhere) => {}
            Some(JumpDestination::At(to)) if inst.op.flow == Flow::Call => self.call(from.unit, to),
            Some(JumpDestination::At(to)) if to.unit == from.unit || inst.leads_to_dead_end() => {}
            Some(JumpDestination::At(to)) => self.jumps.push((from.unit, to)),
            Some(JumpDestination::Outside(_)) => self.stray(place),
            None if inst.op.effects.memory != Memory::None
                && !inst.operand().is_some_and(|to| has_slot(to.via)) =>
            {
                // No access is wider than this.
                self.verdicts
                    .tie_places(code, place, place.plus(63), OpaqueReason::ReadAsData);
            }
            None if self.code.function_at(place).is_some() => self.held_address(place),
            // The base of a jump table. The analysis checks that it is nothing else.
            None if unit.kind == UnitKind::Compiled && unit.spans(place) => {}
            None => {
                self.address(place);
                // It may be one part of a function, which computes with a label of the other.
                if code
                    .unit_at(place)
                    .is_some_and(|to| code.units[to].kind == UnitKind::Compiled)
                {
                    self.verdicts.refuse(from.unit, OpaqueReason::LabelTaken);
                }
            }
        }
    }

    fn call(&mut self, from: UnitId, to: Point) {
        let unit = &self.code.units[to.unit];
        self.survey.uses[to.unit].called.push(to.index);
        if to.index > 0 && unit.kind == UnitKind::Compiled {
            // Such a call may be for its return address, from which plain numbers lead anywhere in
            // the section.
            let section = &self.code.sections[unit.section];
            self.verdicts
                .tie(section.start..=section.end - 1, OpaqueReason::InnerCall);
            self.verdicts.refuse(from, OpaqueReason::InnerCall);
        }
    }

    /// Notes a reference to a place where no instruction starts.
    fn stray(&mut self, place: SectionOffset) {
        let code = self.code;
        let Some(id) = code.unit_at(place) else {
            return;
        };
        let (unit, section) = (&code.units[id], &code.sections[place.section]);
        let units = if (0..unit.bytes.end.into()).contains(&place.offset) {
            id..=id
        } else if (unit.bytes.end.into()..=unit.limit.into()).contains(&place.offset) {
            id..=(id + 1).min(section.end - 1)
        } else {
            section.start..=section.end - 1
        };
        self.verdicts.tie(units, OpaqueReason::StrayReference);
    }

    /// Notes an address that the library's own code or data holds. Assembly may copy, measure or
    /// count on from it.
    fn held_address(&mut self, place: SectionOffset) {
        self.address(place);
        if let Some(unit) = self
            .code
            .unit_at(place)
            .filter(|&unit| self.code.units[unit].kind == UnitKind::Handwritten)
        {
            self.verdicts.refuse(unit, OpaqueReason::TakenAssembly);
        }
    }

    /// Notes an address that may be called, compared or passed on.
    fn address(&mut self, place: SectionOffset) {
        match (self.code.function_at(place), self.code.point_at(place)) {
            (Some(point), _) => self.survey.uses[point.unit].taken.push(point.index),
            (None, Some(point)) => self.verdicts.refuse(point.unit, OpaqueReason::LabelTaken),
            (None, None) => self.stray(place),
        }
    }

    /// Marks the cold parts of functions.
    fn find_fragments(&mut self) {
        let entry = Row::entry(self.code.program.convention());
        for (unit, uses) in self.code.units.iter().zip(&mut self.survey.uses) {
            let has_frame = unit.row(0).is_some_and(|row| row.cfa != entry.cfa);
            uses.is_fragment = unit.kind == UnitKind::Compiled
                && uses.called.is_empty()
                && (has_frame || unit.hot_name().is_some());
        }
    }

    /// Notes what the interface, the data and the undecoded code refer to.
    fn outside_code(&mut self) {
        let (code, program) = (self.code, self.code.program);
        let mut addresses: Vec<Ref> = program.interface.routines().into_iter().flatten().collect();
        let symbols = program.symbols.values().iter();
        let used = symbols
            .filter(|symbol| symbol.scope != Scope::Local || symbol.kind == SymbolKind::Ifunc);
        addresses.extend(used.filter_map(|symbol| symbol.definition));
        for &id in &program.data_order {
            let data = &program.data[id];
            let frames = data.opaque.iter().flat_map(|opaque| &opaque.frames);
            addresses.extend(
                frames.flat_map(|frame| frame.lsda.into_iter().chain(frame.cie.personality)),
            );
            if code.units[code.sections[id].clone()]
                .iter()
                .all(|unit| unit.kind == UnitKind::Undecoded)
            {
                for fixup in &data.fixups {
                    self.fixup(
                        SectionOffset {
                            section: id,
                            offset: fixup.offset.into(),
                        },
                        data,
                        fixup,
                    );
                }
            }
        }
        for place in addresses.iter().filter_map(SectionOffset::of) {
            self.address(place.untagged(program.arch.inst_set()));
        }
    }

    fn fixup(&mut self, at: SectionOffset, data: &Data, fixup: &DataFixup) {
        let code = self.code;
        let Some(place) = SectionOffset::of(&fixup.to) else {
            return;
        };
        if code.unit_at(place).is_none() {
            if code.program.data[place.section].placement == Placement::ReadOnly {
                self.survey.named_by_data.insert(place);
            }
            return;
        }
        let is_distance = fixup.fixup.base == Base::Place
            || (fixup.fixup.base == Base::Got && data.opaque.is_none());
        let set = code.program.arch.inst_set();
        let place = place.untagged(set);
        if !code.program.is_loaded(data) {
            self.described(data, place);
        } else if data.opaque.is_some()
            && !has_slot(fixup.to.via)
            && set.idioms().may_count_from_anchor(fixup.fixup)
        {
            let section = &code.sections[place.section];
            self.verdicts
                .tie(section.start..=section.end - 1, OpaqueReason::Distance);
        } else if PATCH_LISTS.contains(&&*data.name) {
            self.verdicts
                .tie_places(code, place, place, OpaqueReason::Patched);
            self.stray(place);
        } else if let Some(bias) = likely_bias(code, data, fixup) {
            let place = place.plus(bias.into());
            let is_named = |label: &sotrim_cfg::Label| label.kind == LabelKind::Untyped;
            match code.point_at(place) {
                Some(to)
                    if fixup.to.via == Via::Call && code.labels_at(place).iter().any(is_named) =>
                {
                    self.survey.uses[to.unit].called.push(to.index);
                    if code.units[to.unit].kind == UnitKind::Compiled {
                        self.verdicts
                            .refuse(to.unit, OpaqueReason::EnteredFromOpaque);
                    }
                }
                _ if self.code.function_at(place).is_some() => self.address(place),
                // The true bias is up to twice as large if an immediate follows the field.
                _ => self.verdicts.tie_places(
                    code,
                    place,
                    place.plus(bias.into()),
                    OpaqueReason::EnteredFromOpaque,
                ),
            }
        } else if is_distance && !has_slot(fixup.to.via) {
            self.survey.distances.push(CodeDistance { at, to: place });
        } else {
            match code.point_at(place) {
                Some(to)
                    if code.units[to.unit].kind == UnitKind::Compiled
                        && data.opaque.is_none()
                        && (to.index > 0 || self.survey.uses[to.unit].is_fragment) =>
                {
                    let uses = &mut self.survey.uses[to.unit];
                    uses.labels.push(to.index);
                    if uses.label_lists.last() != Some(&at.section) {
                        uses.label_lists.push(at.section);
                    }
                }
                _ => self.held_address(place),
            }
        }
    }

    /// Notes a place that a section for tools names. What the section says of it must stay true: a
    /// probe gives the registers and slots of its arguments there, and any other may count bytes
    /// from there or up to there.
    fn described(&mut self, data: &Data, place: SectionOffset) {
        if *data.name == *PROBES {
            self.verdicts
                .tie_places(self.code, place, place, OpaqueReason::Described);
            self.stray(place);
        } else {
            let section = &self.code.sections[place.section];
            self.verdicts
                .tie(section.start..=section.end - 1, OpaqueReason::Described);
        }
    }

    /// Groups each function with its cold part, and with all that jumps into its middle.
    fn cluster(&mut self) {
        let (code, uses) = (self.code, &self.survey.uses);
        let input = |unit: UnitId| code.program.data[code.units[unit].section].input;
        let units = || code.units.iter().enumerate();
        let fragments = units().filter(|(id, _)| uses[*id].is_fragment);
        let cold: FxHashMap<_, _> = fragments
            .filter_map(|(id, unit)| Some(((input(id), unit.hot_name()?), id)))
            .collect();
        let mut sets = petgraph::unionfind::UnionFind::new(code.units.len());
        for (id, unit) in units() {
            if let Some(&part) = cold.get(&(input(id), &*unit.name)) {
                sets.union(id, part);
            }
        }
        for &(from, to) in &self.jumps {
            // Handwritten code may leave values below the stack pointer for whatever it jumps to.
            let handwritten = [from, to.unit]
                .iter()
                .all(|&unit| code.units[unit].kind == UnitKind::Handwritten);
            let is_function = code.functions_at(to).next().is_some() && !uses[to.unit].is_fragment;
            if !is_function
                || handwritten
                || (to.index > 0 && code.units[to.unit].kind == UnitKind::Compiled)
            {
                sets.union(from, to.unit);
            }
        }
        for (one, other) in code
            .recovered
            .iter()
            .flat_map(|recovered| &recovered.joined)
        {
            if let [Some(one), Some(other)] =
                [one, other].map(|to| code.unit_at(SectionOffset::of(to)?))
            {
                sets.union(one, other);
            }
        }
        let mut numbers = vec![None; code.units.len()];
        for (id, root) in sets.into_labeling().into_iter().enumerate() {
            let clusters = &mut self.survey.clusters;
            let number = *numbers[root].get_or_insert_with(|| {
                clusters.push(Vec::new());
                clusters.len() - 1
            });
            clusters[number].push(id);
            self.survey.cluster_of.push(number);
            if uses[id].is_fragment && !uses[id].taken.is_empty() {
                self.verdicts.refuse(id, OpaqueReason::LabelTaken);
            }
        }
    }
}
