//! Which addresses the program could compare.

use rustc_hash::FxHashSet;
use sotrim_cfg::{Identity, Placement};

use super::location::{InputLocation, ResolvedInputs, SectionKey};
use crate::link::read::classify::SectionClass;

#[derive(Default)]
pub(super) struct Identities {
    /// Sections that hold a significant address.
    parts: FxHashSet<SectionKey>,
    /// The places themselves. `None` stands for all places of a section.
    places: FxHashSet<(SectionKey, Option<i64>)>,
}

impl Identities {
    pub fn new(inputs: &ResolvedInputs<'_>) -> Identities {
        let mut found = Identities::default();
        // Another module may compare the address of any export.
        for id in inputs
            .globals
            .ids()
            .filter(|id| inputs.export_statuses[id.index()].scope.is_exported())
        {
            found.add(inputs.global_place(id), false);
        }
        for (index, unit) in inputs.units.iter().enumerate() {
            // An object without a table may compare anything that it can name.
            let all = || (0..unit.object.symbols.len() as u32).collect();
            for number in unit.significant.clone().unwrap_or_else(all) {
                found.add(
                    inputs.locate(index, number, 0).place,
                    unit.object.symbols[number as usize].is_section,
                );
            }
        }
        found
    }

    fn add(&mut self, place: InputLocation<'_>, whole_section: bool) {
        if let InputLocation::Piece { part, offset, .. } = place {
            self.parts.insert(part);
            self.places
                .insert((part, (!whole_section).then_some(offset)));
        }
    }

    pub fn of_part(&self, inputs: &ResolvedInputs<'_>, id: SectionKey) -> Identity {
        identity(match inputs.part(id).role {
            SectionClass::Mergeable(_) => false,
            SectionClass::Plain(Placement::Code | Placement::ReadOnly | Placement::Relro) => {
                inputs.units[id.unit].significant.is_none() || self.parts.contains(&id)
            }
            _ => true,
        })
    }

    pub fn of_function(
        &self,
        inputs: &ResolvedInputs<'_>,
        id: SectionKey,
        offset: i64,
    ) -> Identity {
        let is_listed = [None, Some(offset)]
            .iter()
            .any(|&offset| self.places.contains(&(id, offset)));
        identity(is_listed || inputs.units[id.unit].significant.is_none())
    }
}

fn identity(is_significant: bool) -> Identity {
    if is_significant {
        Identity::Significant
    } else {
        Identity::Insignificant
    }
}
