//! Positions in the input: instructions, bytes, and sets of instructions.

use bitvec::vec::BitVec;
use smallvec::SmallVec;
use sotrim_cfg::{DataId, Label, Program, Ref, Target};
use sotrim_isa::{InstSet, Via};

use super::unit::{CodeUnit, UnitId};

/// An instruction of a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    pub unit: UnitId,
    pub index: usize,
}

impl Point {
    pub fn start(unit: UnitId) -> Point {
        Point { unit, index: 0 }
    }

    pub fn with(self, index: usize) -> Point {
        Point { index, ..self }
    }
}

/// A byte of an input section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SectionOffset {
    pub section: DataId,
    pub offset: i64,
}

impl SectionOffset {
    /// What a reference names, or what the slot that it names holds.
    pub fn of(reference: &Ref) -> Option<SectionOffset> {
        let Target::Data(section) = reference.target else {
            return None;
        };
        let addend = if has_slot(reference.via) {
            0
        } else {
            reference.addend.into()
        };
        Some(SectionOffset {
            section,
            offset: reference.offset.wrapping_add(addend),
        })
    }

    /// Without the bit that selects the instruction set, for a place in the code of a machine that
    /// has `set`.
    pub fn untagged(self, set: InstSet) -> SectionOffset {
        SectionOffset {
            offset: self.offset & !i64::from(set.tag_mask()),
            ..self
        }
    }

    pub fn plus(self, distance: i64) -> SectionOffset {
        SectionOffset {
            offset: self.offset.wrapping_add(distance),
            ..self
        }
    }

    /// The symbols that are defined here, if this is code.
    pub fn labels(self, program: &Program) -> &[Label] {
        let labels = program.data[self.section]
            .opaque
            .as_ref()
            .map_or(&[][..], |opaque| &opaque.labels);
        let labels =
            &labels[labels.partition_point(|label| i64::from(label.offset) < self.offset)..];
        &labels[..labels.partition_point(|label| i64::from(label.offset) == self.offset)]
    }

    pub fn reference(self, via: Via) -> Ref {
        Ref::new(Target::Data(self.section), self.offset, via)
    }
}

/// Whether a reference names a GOT slot, and not its target itself.
pub fn has_slot(via: Via) -> bool {
    !matches!(
        via,
        Via::Direct | Via::Call | Via::TlsDtpOffset | Via::TlsLocalExec
    )
}

/// Numbers the instructions of a cluster from zero, in the order of their points.
#[derive(Clone, Default)]
pub struct PointIndex {
    /// Each unit with the number of its first instruction. Sorted.
    units: SmallVec<[(UnitId, usize); 2]>,
    len: usize,
}

impl PointIndex {
    /// `cluster` is sorted.
    pub fn new(all_units: &[CodeUnit], cluster: &[UnitId]) -> PointIndex {
        let mut index = PointIndex::default();
        for &unit in cluster {
            index.units.push((unit, index.len));
            index.len += all_units[unit].insts.len();
        }
        index
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// `None` for an instruction of another cluster.
    #[inline]
    pub fn number(&self, point: Point) -> Option<usize> {
        let found = self
            .units
            .binary_search_by_key(&point.unit, |&(unit, _)| unit)
            .ok()?;
        Some(self.units[found].1 + point.index)
    }
}

/// A set of the instructions of one cluster, with a bit for each.
#[derive(Clone, Default)]
pub struct PointSet {
    index: PointIndex,
    bits: BitVec,
}

impl PointSet {
    pub fn new(index: &PointIndex) -> PointSet {
        PointSet {
            index: index.clone(),
            bits: BitVec::repeat(false, index.len),
        }
    }

    #[inline]
    pub fn contains(&self, point: Point) -> bool {
        self.index
            .number(point)
            .is_some_and(|number| self.bits[number])
    }

    /// Returns whether it is new. An instruction of another cluster is left out.
    #[inline]
    pub fn insert(&mut self, point: Point) -> bool {
        self.index
            .number(point)
            .is_some_and(|number| !self.bits.replace(number, true))
    }
}
