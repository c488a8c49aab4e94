//! The fields of a linked instruction that bear on addresses.

use super::super::reloc::page_formed_by;
use super::super::shape::{RA, RD, RM, RN};
use super::super::{Field, NOP, classes, reg_or_sp};
use crate::bits::bits;
use crate::linked::{CodeRef, RefKind};
use crate::{Base, Flow, Memory, Reg, RegSet};

/// What lld fills gaps with.
const FILLER: u32 = 0xd4d4_d4d4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Word(pub u32);

pub(super) fn words(bytes: &[u8]) -> impl Iterator<Item = Word> + Clone {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&bytes| Word(u32::from_le_bytes(bytes)))
}

/// An instruction's effects, or the worst that they could be.
#[derive(Clone, Copy)]
pub(super) struct Behaviour {
    pub flow: Flow,
    pub reads: RegSet,
    pub writes: RegSet,
    pub stores: bool,
    pub is_known: bool,
}

impl Word {
    fn is(self, mask: u32, pattern: u32) -> bool {
        self.0 & mask == pattern
    }

    /// The register in the field that starts at the bit `low`.
    pub fn reg(self, low: u32) -> Reg {
        reg_or_sp(self.0, low)
    }

    /// What an `adrp` at `address` yields.
    pub fn page(self, address: u64) -> Option<u64> {
        page_formed_by(self.0, address)
    }

    /// What a 64-bit `add` of a small constant adds.
    pub fn added(self) -> Option<u64> {
        self.is(0xffc0_0000, 0x9100_0000)
            .then(|| bits(self.0, 10, 12).into())
    }

    /// The offset of a load or store that has a constant one.
    pub fn accessed(self) -> Option<u64> {
        let scale = (self.0 >> 30)
            + if self.is(0x0480_0000, 0x0480_0000) {
                4
            } else {
                0
            };
        self.is(0x3b00_0000, 0x3900_0000)
            .then(|| u64::from(bits(self.0, 10, 12)) << scale)
    }

    /// The source of a 64-bit `mov`.
    pub fn copied(self) -> Option<Reg> {
        self.is(0xffe0_ffe0, 0xaa00_03e0).then(|| self.reg(RM))
    }

    /// Whether it passes a value on where it is not followed: `csel`, and `fmov` to a vector
    /// register.
    pub fn passes_on(self) -> bool {
        self.is(0xffe0_0c00, 0x9a80_0000) || self.is(0xffff_fc00, 0x9e67_0000)
    }

    /// `ldrsw`
    pub fn loads_signed_word(self) -> bool {
        self.is(0xfec0_0000, 0xb880_0000)
    }

    /// A 64-bit `add` or `sub` of two registers.
    pub fn combines_registers(self) -> bool {
        self.is(0xbf00_0000, 0x8b00_0000)
    }

    /// `b`
    pub fn is_jump(self) -> bool {
        self.is(0xfc00_0000, 0x1400_0000)
    }

    pub fn is_return(self) -> bool {
        self.0 == 0xd65f_03c0
    }

    pub fn is_padding(self) -> bool {
        matches!(self.0, 0 | NOP | FILLER)
    }

    /// The address that it holds as a distance from its own.
    pub fn relative(self, address: u64) -> Option<CodeRef> {
        let field = Field::relative_in(self.0)?;
        let to = address.wrapping_add_signed(field.distance(self.0)?);
        let kind = match field {
            Field::Adr => RefKind::Address,
            Field::Branch26 if !self.is_jump() => RefKind::Call,
            // A load of a literal.
            Field::Relative19 if self.is(0x3b00_0000, 0x1800_0000) => RefKind::Access,
            _ => RefKind::Jump,
        };
        Some(CodeRef {
            field: address,
            to,
            kind,
            fixup: field.fixup(Base::Place),
            bias: 0,
        })
    }

    /// An instruction that is not known is taken to read every register that it might name.
    pub fn behaviour(self) -> Behaviour {
        if self.page(0).is_some() {
            let writes = self.reg(RD).into();
            return Behaviour {
                flow: Flow::Next,
                reads: RegSet::EMPTY,
                writes,
                stores: false,
                is_known: true,
            };
        }
        let Some(roles) = classes::shape(self.0) else {
            let reads = [RD, RN, RA, RM]
                .into_iter()
                .map(|low| self.reg(low))
                .collect();
            return Behaviour {
                flow: Flow::Next,
                reads,
                writes: RegSet::EMPTY,
                stores: true,
                is_known: false,
            };
        };
        let effects = roles.effects();
        let stores = effects.memory == Memory::Write;
        Behaviour {
            flow: roles.flow,
            reads: effects.reads,
            writes: effects.writes,
            stores,
            is_known: true,
        }
    }
}
