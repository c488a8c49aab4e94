//! Where the bytes of the input sections went, for turning a reference to a section into one to a
//! block or a piece.

use sotrim_cfg::{BlockId, DataId, IdVec, Program, Ref, Target};
use sotrim_isa::InstSet;

use super::position::SectionOffset;

/// For each section that is cut up or cut short: what starts at each offset, sorted.
pub struct Moves {
    parts: IdVec<DataId, Vec<MovedPart>>,
    set: InstSet,
}

#[derive(Clone, Copy)]
struct MovedPart {
    start: i64,
    target: Target,
    /// What the target's address has on top of its start.
    tag: u8,
}

impl Moves {
    pub fn new(program: &Program) -> Moves {
        Moves {
            parts: program.data.side_table(Vec::new()),
            set: program.arch.inst_set(),
        }
    }

    /// The places of a section come in order.
    pub fn add(&mut self, place: SectionOffset, target: Target) {
        self.parts[place.section].push(MovedPart {
            start: place.offset,
            target,
            tag: 0,
        });
    }

    pub fn add_block(&mut self, place: SectionOffset, block: BlockId, set: InstSet) {
        self.parts[place.section].push(MovedPart {
            start: place.offset,
            target: Target::Block(block),
            tag: set.address_tag(),
        });
    }

    /// The same reference in the new program. `bias` leads from what it names to what it is meant
    /// for. `None` if that is lifted code where no block starts.
    pub fn try_apply(&self, reference: Ref, bias: i64) -> Option<Ref> {
        let Some(place) = SectionOffset::of(&reference).map(|place| place.plus(bias)) else {
            return Some(reference);
        };
        let parts = &self.parts[place.section];
        match parts.get(
            parts
                .partition_point(|part| part.start <= place.untagged(self.set).offset)
                .saturating_sub(1),
        ) {
            None => Some(reference),
            Some(&MovedPart {
                start,
                target: Target::Block(_),
                ..
            }) if start != place.untagged(self.set).offset => None,
            Some(&MovedPart { start, target, tag }) => Some(Ref {
                target,
                offset: reference.offset.wrapping_sub(start + i64::from(tag)),
                ..reference
            }),
        }
    }

    /// For a reference that the survey has seen.
    pub fn apply(&self, reference: Ref, bias: i64) -> Ref {
        self.try_apply(reference, bias)
            .expect("whatever is referred to starts a block or stays opaque")
    }
}
