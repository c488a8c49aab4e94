//! Where the bytes of the input sections went.

use sotrim_cfg::{DataId, IdVec, Program, Ref, Target};

use super::unit::Place;

/// For each section that is cut up or cut short: what starts at each offset, sorted.
pub struct Moves(IdVec<DataId, Vec<(i64, Target)>>);

impl Moves {
    pub fn new(program: &Program) -> Moves {
        Moves(program.data.side_table(Vec::new()))
    }

    /// The places of a section come in order.
    pub fn add(&mut self, place: Place, target: Target) {
        self.0[place.section].push((place.offset, target));
    }

    /// The same reference in the new program. `bias` leads from what it names to what it is meant for.
    /// `None` if that is lifted code where no block starts.
    pub fn try_apply(&self, reference: Ref, bias: i64) -> Option<Ref> {
        let Some(place) = Place::of(&reference).map(|place| place.plus(bias)) else { return Some(reference) };
        let parts = &self.0[place.section];
        match parts.get(parts.partition_point(|(start, _)| *start <= place.offset).saturating_sub(1)) {
            None => Some(reference),
            Some(&(start, Target::Block(_))) if start != place.offset => None,
            Some(&(start, target)) => Some(Ref { target, offset: reference.offset.wrapping_sub(start), ..reference }),
        }
    }

    /// For a reference that the survey has seen.
    pub fn apply(&self, reference: Ref, bias: i64) -> Ref {
        self.try_apply(reference, bias).expect("whatever is referred to starts a block or stays opaque")
    }
}
