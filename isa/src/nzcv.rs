//! The condition flags and condition codes that AArch64 and 32-bit ARM share.

use crate::{Reg, RegSet, Relation};

pub const N: Reg = Reg::flag(0);
pub const Z: Reg = Reg::flag(1);
pub const C: Reg = Reg::flag(2);
pub const V: Reg = Reg::flag(3);
pub const NZCV: RegSet = RegSet::range(N, V);

pub(crate) const EQ: u32 = 0;
pub(crate) const NE: u32 = 1;
pub(crate) const MI: u32 = 4;
pub(crate) const PL: u32 = 5;
pub(crate) const GE: u32 = 10;
pub(crate) const LT: u32 = 11;
pub(crate) const GT: u32 = 12;
pub(crate) const LE: u32 = 13;
pub(crate) const ALWAYS: u32 = 14;

/// The flags that a condition code looks at.
pub(crate) fn tested_by(condition: u32) -> RegSet {
    RegSet::of(match condition >> 1 {
        0 => &[Z],
        1 => &[C],
        2 => &[N],
        3 => &[V],
        4 => &[C, Z],
        5 => &[N, V],
        6 => &[N, Z, V],
        _ => &[],
    })
}

/// What a condition code says after a comparison.
pub(crate) fn relation(condition: u32) -> Option<Relation> {
    Some(match condition {
        EQ => Relation::Equal,
        NE => Relation::NotEqual,
        2 => Relation::AboveOrEqual,
        3 => Relation::Below,
        8 => Relation::Above,
        9 => Relation::BelowOrEqual,
        GE => Relation::GreaterOrEqual,
        LT => Relation::Less,
        GT => Relation::Greater,
        LE => Relation::LessOrEqual,
        _ => return None,
    })
}
