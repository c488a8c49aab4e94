//! Which units stay opaque, and which must stay next to each other.

use std::ops::RangeInclusive;

use super::disassembly::Disassembly;
use super::position::SectionOffset;
use super::reason::OpaqueReason;
use super::unit::UnitId;

pub struct Verdicts {
    reasons: Vec<Option<OpaqueReason>>,
    /// For each unit, the last one that must keep its distance from it.
    tied_until: Vec<UnitId>,
    /// The units whose verdict has not yet been passed on to others.
    pending: Vec<UnitId>,
}

impl Verdicts {
    pub fn new(code: &Disassembly) -> Verdicts {
        let count = code.units.len();
        let mut verdicts = Verdicts {
            reasons: vec![None; count],
            tied_until: (0..count).collect(),
            pending: Vec::new(),
        };
        for (id, unit) in code.units.iter().enumerate() {
            if let Some(reason) = unit.problem {
                verdicts.refuse(id, reason);
            }
        }
        for &section in code.recovered.iter().flat_map(|recovered| &recovered.kept) {
            verdicts.tie(
                code.sections[section].start..=code.sections[section].end - 1,
                OpaqueReason::Neighbour,
            );
        }
        verdicts
    }

    pub fn reason(&self, unit: UnitId) -> Option<OpaqueReason> {
        self.reasons[unit]
    }

    pub fn is_lifted(&self, unit: UnitId) -> bool {
        self.reasons[unit].is_none()
    }

    /// The first reason stands.
    pub fn refuse(&mut self, unit: UnitId, reason: OpaqueReason) {
        if self.reasons[unit].is_none() {
            self.reasons[unit] = Some(reason);
            self.pending.push(unit);
        }
    }

    /// Keeps a run of units opaque and in one piece.
    pub fn tie(&mut self, units: RangeInclusive<UnitId>, reason: OpaqueReason) {
        let (mut unit, last) = units.into_inner();
        self.refuse(unit, reason);
        while unit < last {
            let reached = self.tied_until[unit];
            self.tied_until[unit] = reached.max(last);
            unit = reached.max(unit + 1);
            self.refuse(unit, reason);
        }
    }

    /// Keeps the bytes between two places of a section, both included, in one piece.
    pub fn tie_places(
        &mut self,
        code: &Disassembly,
        one: SectionOffset,
        other: SectionOffset,
        reason: OpaqueReason,
    ) {
        if let (Some(one), Some(other)) = (code.unit_at(one), code.unit_at(other)) {
            self.tie(one.min(other)..=one.max(other), reason);
        }
    }

    pub fn is_tied_to_next(&self, unit: UnitId) -> bool {
        self.tied_until[unit] > unit
    }

    /// A unit that was refused since this last returned it.
    pub fn next_refused(&mut self) -> Option<UnitId> {
        self.pending.pop()
    }
}
