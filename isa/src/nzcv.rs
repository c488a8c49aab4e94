//! The condition flags and condition codes that AArch64 and 32-bit ARM share.

use crate::meaning::{Arithmetic, Flag, MeaningBuilder, Node, NodeId};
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

/// Whether a condition code other than [`ALWAYS`] holds.
pub(crate) fn holds(out: &mut MeaningBuilder, condition: u32) -> NodeId {
    let less = |out: &mut MeaningBuilder| {
        let (sign, overflow) = (out.get(N), out.get(V));
        out.add_node(Node::Xor(sign, overflow))
    };
    // From `hi` on, this is the opposite of the even code.
    let tested = match condition >> 1 {
        0 => out.get(Z),
        1 => out.get(C),
        2 => out.get(N),
        3 => out.get(V),
        4 => {
            let (carry, zero) = (out.get(C), out.get(Z));
            let borrow = out.not(carry);
            out.add_node(Node::Or(borrow, zero))
        }
        5 => less(out),
        _ => {
            let (less, zero) = (less(out), out.get(Z));
            out.add_node(Node::Or(less, zero))
        }
    };
    if (condition & 1 == 1) == (condition >= 8) {
        tested
    } else {
        out.not(tested)
    }
}

/// Sets all four flags. After a subtraction, C says that nothing was borrowed.
pub(crate) fn set_flags(
    out: &mut MeaningBuilder,
    operation: Arithmetic,
    operands: [NodeId; 2],
    bits: u8,
) {
    let carry = match operation {
        Arithmetic::Difference => Flag::NoCarry,
        Arithmetic::Sum | Arithmetic::Logic => Flag::Carry,
    };
    let flags = [
        (N, Flag::Negative),
        (Z, Flag::Zero),
        (C, carry),
        (V, Flag::Overflow),
    ];
    out.set_flags(operation, operands, bits, flags);
}
