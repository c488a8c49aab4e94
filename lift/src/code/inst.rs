//! An instruction between decoding and lifting.
//!
//! One of these exists for every instruction of the input while the program's own are built, which
//! is when a link needs the most memory. So what only some instructions have is kept apart.

use sotrim_cfg::{Handler, Links, Ref};
use sotrim_isa::{Flow, Op, Via};

use super::position::{Point, SectionOffset};

#[derive(Clone, Debug)]
pub struct DecodedInst {
    pub op: Op,
    /// In the section.
    pub offset: u32,
    pub len: u8,
    /// One more than the index of its row, or zero. Little-endian.
    row: [u8; 3],
    /// `None` stands for [`Details::NONE`].
    details: Option<Box<Details>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Details {
    operand: Links,
    bias: Option<i8>,
    target: BranchTarget,
    landing: CallHandler,
    args_size: u16,
    is_spent: bool,
}

impl Details {
    const NONE: Details = Details {
        operand: Links::EMPTY,
        bias: None,
        target: BranchTarget::Outside,
        landing: CallHandler::Propagate,
        args_size: 0,
        is_spent: false,
    };
}

/// What the exception table says about a call. `actions` indexes
/// [`CodeUnit::actions`](super::unit::CodeUnit::actions).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallHandler {
    Propagate,
    Never,
    /// The table leaves the call out, so an exception ends the program.
    Unlisted {
        actions: u32,
    },
    /// `index` is that of the landing pad's first instruction.
    Pad {
        index: u32,
        actions: u32,
    },
}

/// What the operand of a direct call, jump or branch turned out to name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchTarget {
    /// No decoded instruction.
    Outside,
    Inst {
        unit: u32,
        index: u32,
    },
    /// The end of its own compiled function. Compilers lead there what they know to be unreachable.
    OwnEnd,
    /// The cold part of its own function, where that is empty. It too is only for what is
    /// unreachable.
    EmptyColdPart,
}

impl BranchTarget {
    pub fn at(point: Point) -> BranchTarget {
        BranchTarget::Inst {
            unit: point.unit as u32,
            index: point.index as u32,
        }
    }
}

impl DecodedInst {
    pub const MOST_ROWS: u32 = (1 << 24) - 1;

    /// `bias` is `None` if no relocation gave the operand.
    pub fn new(
        offset: u32,
        len: u8,
        op: Op,
        operand: Option<Ref>,
        bias: Option<i8>,
    ) -> DecodedInst {
        let mut inst = DecodedInst {
            op,
            offset,
            len,
            row: [0; 3],
            details: None,
        };
        if operand.is_some() || bias.is_some() {
            let operand = Links::new(operand, Handler::Propagate);
            inst.details = Some(Box::new(Details {
                operand,
                bias,
                ..Details::NONE
            }));
        }
        inst
    }

    #[inline]
    fn details(&self) -> &Details {
        self.details.as_deref().unwrap_or(&Details::NONE)
    }

    fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_with(|| Box::new(Details::NONE))
    }

    /// The place that it really names, without the assembler's bias.
    #[inline]
    pub fn operand(&self) -> Option<Ref> {
        self.details.as_ref()?.operand.operand()
    }

    pub fn set_operand(&mut self, operand: Option<Ref>) {
        self.details_mut().operand = Links::new(operand, Handler::Propagate);
    }

    /// What was added to its relocation to get the operand. `None` if it had no relocation.
    pub fn bias(&self) -> Option<i8> {
        self.details().bias
    }

    #[inline]
    pub fn target(&self) -> BranchTarget {
        self.details().target
    }

    pub fn set_target(&mut self, target: BranchTarget) {
        self.details_mut().target = target;
    }

    /// Whether it is a jump or branch that the compiler knows is never taken.
    pub fn leads_to_dead_end(&self) -> bool {
        matches!(
            self.target(),
            BranchTarget::OwnEnd | BranchTarget::EmptyColdPart
        )
    }

    #[inline]
    pub fn landing(&self) -> CallHandler {
        self.details().landing
    }

    pub fn set_landing(&mut self, landing: CallHandler) {
        if landing != self.landing() {
            self.details_mut().landing = landing;
        }
    }

    /// For a call: the bytes of its arguments that the unwinder pops before it enters the landing
    /// pad.
    pub fn args_size(&self) -> u16 {
        self.details().args_size
    }

    pub fn set_args_size(&mut self, size: u16) {
        if size != self.args_size() {
            self.details_mut().args_size = size;
        }
    }

    /// Whether another instruction does its work now, and `op` is a no-op in its place.
    pub fn is_spent(&self) -> bool {
        self.details().is_spent
    }

    pub fn mark_spent(&mut self) {
        self.details_mut().is_spent = true;
    }

    /// An index into [`CodeUnit::rows`](super::unit::CodeUnit::rows).
    #[inline]
    pub fn row(&self) -> Option<u32> {
        let [low, middle, high] = self.row;
        u32::from_le_bytes([low, middle, high, 0]).checked_sub(1)
    }

    /// `index` is below [`DecodedInst::MOST_ROWS`].
    pub fn set_row(&mut self, index: u32) {
        let [low, middle, high, _] = (index + 1).to_le_bytes();
        self.row = [low, middle, high];
    }

    pub fn end(&self) -> u32 {
        self.offset + u32::from(self.len)
    }

    /// The byte of an input section that its operand names.
    #[inline]
    pub fn place(&self) -> Option<SectionOffset> {
        Some(SectionOffset::of(&self.operand()?)?.untagged(self.op.set))
    }

    #[inline]
    pub fn is_padding(&self) -> bool {
        self.op.flow == Flow::Next && self.op.isa().is_padding(&self.op) && self.operand().is_none()
    }

    /// Whether the next instruction may run after it, other than by the return of a call.
    pub fn falls_through(&self) -> bool {
        matches!(self.op.flow, Flow::Next | Flow::Branch)
    }

    pub fn is_descriptor_call(&self) -> bool {
        self.op.flow.is_call()
            && self
                .operand()
                .is_some_and(|operand| operand.via == Via::TlsDescriptor)
    }
}

#[cfg(test)]
mod tests {
    use sotrim_isa::InstSet;

    use super::*;

    #[test]
    fn a_decoded_instruction_takes_at_most_24_bytes() {
        assert!(
            size_of::<DecodedInst>() <= 24,
            "{} bytes",
            size_of::<DecodedInst>()
        );
    }

    #[test]
    fn every_index_of_a_row_comes_back() {
        let mut inst = DecodedInst::new(0, 4, InstSet::A64.isa().ret(), None, None);
        assert_eq!(inst.row(), None);
        for index in [0, 255, 1 << 16, DecodedInst::MOST_ROWS - 1] {
            inst.set_row(index);
            assert_eq!(inst.row(), Some(index));
        }
    }
}
