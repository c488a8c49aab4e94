//! All the decoded code of a program, and where its calls and jumps lead.

use std::ops::{Index, Range};

use rayon::prelude::*;
use sotrim_cfg::{DataId, Id, IdVec, Label, LabelKind, Program, Ref};
use sotrim_isa::Flow;

use super::Recovered;
use super::inst::{BranchTarget, DecodedInst};
use super::position::{Point, SectionOffset};
use super::unit::{CodeUnit, UnitId, UnitKind, hot_name};

/// Where a jump or a call leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JumpDestination {
    At(Point),
    /// To a label with no code after it, which a compiler leaves for what it knows to be
    /// unreachable.
    Nowhere,
    /// Out of the decoded code.
    Outside(Ref),
}

pub struct Disassembly<'a> {
    pub program: &'a Program,
    pub units: Vec<CodeUnit>,
    /// The units of each section, which with their padding cover all of it. A section of data has
    /// none.
    pub sections: IdVec<DataId, Range<UnitId>>,
    /// For code from a linked library.
    pub recovered: Option<&'a Recovered>,
}

impl<'a> Disassembly<'a> {
    pub fn new(
        program: &'a Program,
        units: Vec<CodeUnit>,
        recovered: Option<&'a Recovered>,
    ) -> Disassembly<'a> {
        let mut sections = program.data.side_table(0..0);
        for (id, unit) in units.iter().enumerate() {
            let range = &mut sections[unit.section];
            let first = if Range::is_empty(range) {
                id
            } else {
                range.start
            };
            *range = first..id + 1;
        }
        let mut code = Disassembly {
            program,
            units,
            sections,
            recovered,
        };
        code.resolve_branches();
        code
    }

    /// Every later stage asks where each call and jump leads, so that is looked up once.
    fn resolve_branches(&mut self) {
        let targets_of = |unit: UnitId| -> Vec<BranchTarget> {
            let branches = self.units[unit]
                .insts
                .iter()
                .filter(|inst| inst.op.flow.is_direct());
            branches
                .map(|inst| self.branch_target(unit, inst))
                .collect()
        };
        let targets: Vec<_> = (0..self.units.len())
            .into_par_iter()
            .map(targets_of)
            .collect();
        self.units
            .par_iter_mut()
            .zip(targets)
            .for_each(|(unit, targets)| {
                let branches = unit
                    .insts
                    .iter_mut()
                    .filter(|inst| inst.op.flow.is_direct());
                for (inst, target) in branches.zip(targets) {
                    inst.set_target(target);
                }
            });
    }

    fn branch_target(&self, id: UnitId, inst: &DecodedInst) -> BranchTarget {
        let Some(place) = inst.place() else {
            return BranchTarget::Outside;
        };
        let unit = &self.units[id];
        if inst.op.flow == Flow::Call || !self.is_dead_end(id, place) {
            self.point_at(place)
                .map_or(BranchTarget::Outside, BranchTarget::at)
        } else if place == unit.place(unit.bytes.end) {
            BranchTarget::OwnEnd
        } else {
            BranchTarget::EmptyColdPart
        }
    }

    /// The unit that holds `place`, or the nearest one. `None` for data.
    pub fn unit_at(&self, place: SectionOffset) -> Option<UnitId> {
        let ids = self
            .sections
            .values()
            .get(place.section.index())
            .filter(|ids| !ids.is_empty())?;
        let later = &self.units[ids.start + 1..ids.end];
        Some(ids.start + later.partition_point(|unit| i64::from(unit.bytes.start) <= place.offset))
    }

    pub fn point_at(&self, place: SectionOffset) -> Option<Point> {
        let unit = self.unit_at(place)?;
        // Most calls go to the start of a unit, and that is told without a search through another
        // function's code.
        let is_start = self.units[unit]
            .insts
            .first()
            .is_some_and(|first| i64::from(first.offset) == place.offset);
        let index = if is_start {
            0
        } else {
            self.units[unit].index_at(place.offset)?
        };
        Some(Point { unit, index })
    }

    pub fn points(&self, unit: UnitId) -> impl Iterator<Item = (Point, &DecodedInst)> {
        self.units[unit]
            .insts
            .iter()
            .enumerate()
            .map(move |(index, inst)| (Point { unit, index }, inst))
    }

    /// The largest power of two that the address of a place is sure to be a multiple of.
    pub fn alignment_at(&self, place: SectionOffset) -> u32 {
        let data = &self.program.data[place.section];
        1 << (data.phase.wrapping_add(place.offset as u32) | data.align.max(1)).trailing_zeros()
    }

    pub fn labels_at(&self, place: SectionOffset) -> &'a [Label] {
        place.labels(self.program)
    }

    /// The function symbols of an instruction.
    pub fn functions_at(&self, point: Point) -> impl Iterator<Item = &'a Label> + use<'a> {
        let place = self.units[point.unit].place(self[point].offset);
        self.labels_at(place)
            .iter()
            .filter(|label| matches!(label.kind, LabelKind::Function(_)))
    }

    /// The start of a function that states its size.
    pub fn function_at(&self, place: SectionOffset) -> Option<Point> {
        self.point_at(place)
            .filter(|&point| self.functions_at(point).any(|label| label.size > 0))
    }

    /// Whether `place` is the end of a compiled function, or its cold part when that is empty. What
    /// starts there is unrelated.
    pub fn is_dead_end(&self, unit: UnitId, place: SectionOffset) -> bool {
        let unit = &self.units[unit];
        let is_empty_part =
            |label: &Label| label.size == 0 && hot_name(&label.name) == Some(&unit.name);
        unit.kind == UnitKind::Compiled
            && (place == unit.place(unit.bytes.end)
                || self.labels_at(place).iter().any(is_empty_part))
    }

    /// Where control goes that runs off the end of a unit.
    pub fn after(&self, unit: UnitId) -> JumpDestination {
        if unit + 1 < self.sections[self.units[unit].section].end {
            JumpDestination::At(Point::start(unit + 1))
        } else {
            JumpDestination::Nowhere
        }
    }

    /// Where control goes that runs past an instruction.
    pub fn next(&self, point: Point) -> JumpDestination {
        if point.index + 1 < self.units[point.unit].insts.len() {
            JumpDestination::At(point.with(point.index + 1))
        } else {
            self.after(point.unit)
        }
    }

    /// Where a direct call, jump or branch goes.
    #[inline]
    pub fn destination(&self, from: Point) -> Option<JumpDestination> {
        let inst = &self[from];
        if !inst.op.flow.is_direct() {
            return None;
        }
        Some(match inst.target() {
            BranchTarget::Inst { unit, index } => JumpDestination::At(Point {
                unit: unit as usize,
                index: index as usize,
            }),
            BranchTarget::Outside => JumpDestination::Outside(inst.operand()?),
            BranchTarget::OwnEnd => self.after(from.unit),
            BranchTarget::EmptyColdPart => JumpDestination::Nowhere,
        })
    }
}

impl Index<Point> for Disassembly<'_> {
    type Output = DecodedInst;
    #[inline]
    fn index(&self, point: Point) -> &DecodedInst {
        &self.units[point.unit].insts[point.index]
    }
}
