//! A small description of what instructions compute, for the analyses of values and stack frames.

use smallvec::SmallVec;

use crate::Reg;

/// Steps run in order, each seeing the results of those before. A register that an instruction
/// writes and none of its steps sets gets an unknown value.
///
/// Steps may be left out, with one exception: every access to memory at an address that [`Address`]
/// can describe has a step. Calls and returns have none for the return address that they push or
/// pop.
pub type Steps = SmallVec<[Step; 3]>;

/// Results narrower than a register are zero-extended unless a step says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Set {
        dst: Reg,
        value: u64,
    },
    /// `dst` is the low `bits` of `src`.
    Copy {
        dst: Reg,
        src: Reg,
        bits: u8,
    },
    /// `dst` is the low `bits` of the address: `lea`, additions, and changes of the stack pointer.
    Compute {
        dst: Reg,
        address: Address,
        bits: u8,
    },
    /// `dst` is `src & mask`.
    Mask {
        dst: Reg,
        src: Reg,
        mask: u64,
    },
    /// `dst` is the page of the symbolic operand, for later instructions to complete.
    Page {
        dst: Reg,
    },
    /// `dst` is `None` when the value is only an input to something else. A vector register keeps
    /// its low bytes.
    Load {
        dst: Option<Reg>,
        address: Address,
        size: u8,
        signed: bool,
    },
    /// `src` is `None` when what is stored is not the low bytes of one register. A `size` of 0 is
    /// unknown.
    Store {
        src: Option<Reg>,
        address: Address,
        size: u8,
    },
    /// The flags answer every [`Relation`] of the low `bits` of `reg` with `with`.
    Compare {
        reg: Reg,
        with: u64,
        bits: u8,
    },
}

/// `base + index + offset`, plus the instruction's symbolic operand if `symbolic`.
///
/// A symbolic address with no `base` is the whole operand. With one, the base holds the rest: its
/// page, or the address of the GOT.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub base: Option<Reg>,
    pub index: Option<Index>,
    pub offset: i64,
    pub symbolic: bool,
}

impl Address {
    pub const SYMBOL: Address = Address {
        base: None,
        index: None,
        offset: 0,
        symbolic: true,
    };

    pub const fn at(base: Reg, offset: i64) -> Address {
        Address {
            base: Some(base),
            index: None,
            offset,
            symbolic: false,
        }
    }

    /// The base register and offset, if the address has no other part.
    pub fn plain(&self) -> Option<(Reg, i64)> {
        if self.index.is_some() || self.symbolic {
            return None;
        }
        Some((self.base?, self.offset))
    }
}

/// A register, extended and then shifted left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Index {
    pub reg: Reg,
    pub extend: Extend,
    pub shift: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extend {
    None,
    /// From this many low bits.
    Zero(u8),
    Sign(u8),
}

/// When a conditional branch is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// The relation holds for the last [`Step::Compare`].
    Flags(Relation),
    /// `reg & mask` is zero, or is not.
    Bits { reg: Reg, mask: u64, zero: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotEqual,
    Below,
    BelowOrEqual,
    Above,
    AboveOrEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Relation {
    /// Whether the relation holds between the low `bits` of the two values.
    pub fn holds(self, left: u64, right: u64, bits: u8) -> bool {
        let (left, right) = (left << (64 - bits), right << (64 - bits));
        let (unsigned, signed) = (left.cmp(&right), (left as i64).cmp(&(right as i64)));
        match self {
            Relation::Equal => unsigned.is_eq(),
            Relation::NotEqual => unsigned.is_ne(),
            Relation::Below => unsigned.is_lt(),
            Relation::BelowOrEqual => unsigned.is_le(),
            Relation::Above => unsigned.is_gt(),
            Relation::AboveOrEqual => unsigned.is_ge(),
            Relation::Less => signed.is_lt(),
            Relation::LessOrEqual => signed.is_le(),
            Relation::Greater => signed.is_gt(),
            Relation::GreaterOrEqual => signed.is_ge(),
        }
    }
}
