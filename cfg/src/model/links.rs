//! The operand and the exception handler of an instruction, packed into ten bytes.
//!
//! Every analysis reads every instruction, so their size decides the speed of a link. The common
//! forms are stored in place, and the rest behind a pointer. Each pair has one form, so two pairs
//! are equal if their forms are.

use sotrim_isa::{Pool, Via};

use crate::{Handler, Ref, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Links(PackedLinks);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PackedLinks {
    /// No operand, and [`Handler::Propagate`].
    Empty,
    /// An operand with no addend or anchor, and [`Handler::Propagate`].
    Operand {
        target: Target,
        via: Via,
        offset: Unaligned<i32>,
    },
    /// A call with such an operand at offset zero, and [`Handler::Never`].
    NoThrow {
        target: Target,
        via: Via,
    },
    Pooled(Unaligned<&'static Unpacked>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C, packed)]
struct Unaligned<T: Copy>(T);

type Unpacked = (Option<Ref>, Handler);

static RARE_LINKS: Pool<Unpacked> = Pool::new();

impl Links {
    pub const EMPTY: Links = Links(PackedLinks::Empty);

    #[inline]
    pub fn new(operand: Option<Ref>, handler: Handler) -> Links {
        Links(match (operand, handler) {
            (None, Handler::Propagate) => PackedLinks::Empty,
            (
                Some(Ref {
                    target,
                    offset,
                    via,
                    addend: 0,
                    anchor: None,
                }),
                Handler::Propagate,
            ) if let Ok(offset) = i32::try_from(offset) => PackedLinks::Operand {
                target,
                via,
                offset: Unaligned(offset),
            },
            (
                Some(Ref {
                    target,
                    offset: 0,
                    via,
                    addend: 0,
                    anchor: None,
                }),
                Handler::Never,
            ) => PackedLinks::NoThrow { target, via },
            _ => PackedLinks::Pooled(Unaligned(RARE_LINKS.intern((operand, handler)))),
        })
    }

    #[inline]
    pub fn operand(self) -> Option<Ref> {
        match self.0 {
            PackedLinks::Empty => None,
            PackedLinks::Operand {
                target,
                via,
                offset: Unaligned(offset),
            } => Some(Ref::new(target, offset.into(), via)),
            PackedLinks::NoThrow { target, via } => Some(Ref::new(target, 0, via)),
            PackedLinks::Pooled(Unaligned(&(operand, _))) => operand,
        }
    }

    #[inline]
    pub fn handler(self) -> Handler {
        match self.0 {
            PackedLinks::Empty | PackedLinks::Operand { .. } => Handler::Propagate,
            PackedLinks::NoThrow { .. } => Handler::Never,
            PackedLinks::Pooled(Unaligned(&(_, handler))) => handler,
        }
    }

    /// Whether it has no operand, and lets exceptions through.
    #[inline]
    pub fn is_empty(self) -> bool {
        matches!(self.0, PackedLinks::Empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ActionsId, BlockId, DataId, Id, Inst, Marker};

    #[test]
    fn an_instruction_takes_at_most_32_bytes() {
        assert!(size_of::<Inst>() <= 32, "{} bytes", size_of::<Inst>());
    }

    #[test]
    fn every_pair_comes_back_and_differs_from_the_others() {
        let (block, actions) = (BlockId::new(7), ActionsId::new(1));
        let data = |offset| Ref::new(Target::Data(DataId::new(0)), offset, Via::Got);
        let mut operands = vec![
            None,
            Some(Ref::branch(block)),
            Some(Ref::direct(Target::Marker(Marker::Got))),
        ];
        operands
            .extend([0, -1, i32::MAX.into(), 1 << 31, i64::MIN].map(|offset| Some(data(offset))));
        operands.extend([
            Some(Ref {
                addend: 4,
                ..data(0)
            }),
            Some(Ref {
                anchor: Some(block),
                ..data(0)
            }),
        ]);
        let land = Handler::Land {
            pad: block,
            actions,
            args_size: 16,
        };
        let mut seen = Vec::new();
        for operand in operands {
            for handler in [
                Handler::Propagate,
                Handler::Never,
                Handler::Unlisted(actions),
                land,
            ] {
                let links = Links::new(operand, handler);
                assert_eq!((links.operand(), links.handler()), (operand, handler));
                assert_eq!(links, Links::new(operand, handler));
                assert!(!seen.contains(&links));
                seen.push(links);
            }
        }
    }
}
