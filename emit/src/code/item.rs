//! An instruction of the output, or a piece of data among the instructions.
//!
//! There is one for each instruction of the program, so their size decides how much memory the
//! writer needs.

use sotrim_cfg::{Inst, Unwind};
use sotrim_isa::InstSet;

use super::inline_tables::InlineJumpTable;
use super::pools::Pooled;

pub struct Item<'a> {
    source: ItemSource<'a>,
    /// From the start of its unit.
    pub offset: u32,
    /// Zero for a jump that is kept in reserve.
    pub len: u32,
}

/// The constraints are in each variant, where they fill what would be padding after the tag.
enum ItemSource<'a> {
    Borrowed(Constraints, &'a Inst),
    Owned(Constraints, Box<OwnedItem>),
}

/// What the layout must grant an item.
#[derive(Clone, Copy)]
pub(super) struct Constraints {
    /// Zero until the item's length, which starts as a guess, first changes. From then on it only
    /// grows.
    pub min_len: u8,
    pub align: u8,
}

struct OwnedItem {
    inst: Inst,
    /// Whether `inst` is a copy of one of the program's, rather than one that the writer made.
    is_from_program: bool,
    special: Option<Box<Special>>,
}

/// An item whose bytes are not simply those of its instruction.
pub(super) enum Special {
    Table(InlineJumpTable),
    Literal(sotrim_isa::Code),
    Pooled(Pooled),
}

impl Constraints {
    fn of(inst: &Inst) -> Constraints {
        Constraints {
            min_len: 0,
            align: inst.op.isa().alignment(),
        }
    }
}

impl<'a> Item<'a> {
    /// For an instruction of the program.
    pub(super) fn of(inst: &'a Inst) -> Item<'a> {
        Item {
            source: ItemSource::Borrowed(Constraints::of(inst), inst),
            offset: 0,
            len: inst.op.code.len() as u32,
        }
    }

    /// For an instruction that the writer adds.
    pub(super) fn made(inst: Inst) -> Item<'a> {
        let owned = Box::new(OwnedItem {
            inst,
            is_from_program: false,
            special: None,
        });
        Item {
            source: ItemSource::Owned(Constraints::of(&inst), owned),
            offset: 0,
            len: inst.op.code.len() as u32,
        }
    }

    /// For bytes that never run.
    pub(super) fn data(set: InstSet, len: u32, special: Special) -> Item<'a> {
        let mut item = Item::made(Inst::new(set.isa().trap(), Unwind::DontCare));
        item.make_special(len, special);
        item
    }

    pub(super) fn make_special(&mut self, len: u32, special: Special) {
        let special = Some(Box::new(special));
        let owned = OwnedItem {
            inst: *self.inst(),
            is_from_program: self.is_from_program(),
            special,
        };
        self.source = ItemSource::Owned(self.constraints(), Box::new(owned));
        self.len = len;
    }

    #[inline]
    pub fn inst(&self) -> &Inst {
        match &self.source {
            ItemSource::Borrowed(_, inst) => inst,
            ItemSource::Owned(_, owned) => &owned.inst,
        }
    }

    pub(super) fn is_from_program(&self) -> bool {
        match &self.source {
            ItemSource::Borrowed(..) => true,
            ItemSource::Owned(_, owned) => owned.is_from_program,
        }
    }

    #[inline]
    pub(super) fn special(&self) -> Option<&Special> {
        match &self.source {
            ItemSource::Borrowed(..) => None,
            ItemSource::Owned(_, owned) => owned.special.as_deref(),
        }
    }

    pub(super) fn special_mut(&mut self) -> Option<&mut Special> {
        match &mut self.source {
            ItemSource::Borrowed(..) => None,
            ItemSource::Owned(_, owned) => owned.special.as_deref_mut(),
        }
    }

    pub(super) fn is_data(&self) -> bool {
        matches!(
            self.special(),
            Some(Special::Table(_) | Special::Literal(_))
        )
    }

    /// Whether its bytes, and so perhaps its length, depend on the layout.
    pub(super) fn is_relaxable(&self) -> bool {
        self.inst().operand().is_some() || self.special().is_some()
    }

    #[inline]
    pub(super) fn constraints(&self) -> Constraints {
        let (ItemSource::Borrowed(constraints, _) | ItemSource::Owned(constraints, _)) =
            self.source;
        constraints
    }

    pub(super) fn constraints_mut(&mut self) -> &mut Constraints {
        let (ItemSource::Borrowed(constraints, _) | ItemSource::Owned(constraints, _)) =
            &mut self.source;
        constraints
    }

    /// Gives it a length that no later round shortens.
    pub(super) fn resize(&mut self, len: u8) {
        self.len = len.into();
        self.constraints_mut().min_len = len;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_item_takes_at_most_24_bytes() {
        assert!(
            size_of::<super::Item>() <= 24,
            "{} bytes",
            size_of::<super::Item>()
        );
    }
}
