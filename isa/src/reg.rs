//! Registers and sets of them, numbered the same way on every machine.

use std::fmt;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not, Sub, SubAssign};

/// A whole register or one condition flag.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reg(u8);

impl Reg {
    pub const COUNT: usize = 58;
    const FIRST_FLAG: u8 = 32;
    const FIRST_VECTOR: u8 = 40;
    /// Every vector register from the seventeenth on. Writing one of them is a partial write of
    /// this.
    pub const HIGH_VECTORS: Reg = Reg(56);
    /// All other state: floating-point control and status, x87, masks, predicates. Always partially
    /// written.
    pub const OTHER_STATE: Reg = Reg(57);

    /// The general register with this number in the machine's encodings.
    pub const fn general(number: u8) -> Reg {
        assert!(number < Self::FIRST_FLAG);
        Reg(number)
    }

    pub const fn flag(number: u8) -> Reg {
        assert!(number < Self::FIRST_VECTOR - Self::FIRST_FLAG);
        Reg(Self::FIRST_FLAG + number)
    }

    pub const fn vector(number: u8) -> Reg {
        if number < 16 {
            Reg(Self::FIRST_VECTOR + number)
        } else {
            Self::HIGH_VECTORS
        }
    }

    /// Below [`Reg::COUNT`]. For a general register it is the register's number.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    pub const fn is_general(self) -> bool {
        self.0 < Self::FIRST_FLAG
    }
}

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Reg::HIGH_VECTORS => f.write_str("v16+"),
            Reg::OTHER_STATE => f.write_str("state"),
            Reg(n) if n >= Reg::FIRST_VECTOR => write!(f, "v{}", n - Reg::FIRST_VECTOR),
            Reg(n) if n >= Reg::FIRST_FLAG => write!(f, "f{}", n - Reg::FIRST_FLAG),
            Reg(n) => write!(f, "r{n}"),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RegSet(u64);

impl RegSet {
    pub const EMPTY: RegSet = RegSet(0);
    pub const ALL: RegSet = RegSet((1 << Reg::COUNT) - 1);
    pub const GENERAL: RegSet = RegSet::range(Reg(0), Reg(Reg::FIRST_FLAG - 1));
    pub const FLAGS: RegSet = RegSet::range(Reg(Reg::FIRST_FLAG), Reg(Reg::FIRST_VECTOR - 1));
    pub const VECTORS: RegSet = RegSet::range(Reg(Reg::FIRST_VECTOR), Reg::HIGH_VECTORS);

    pub const fn of(regs: &[Reg]) -> RegSet {
        match regs {
            [] => RegSet::EMPTY,
            [first, rest @ ..] => RegSet::of(rest).with(*first),
        }
    }

    /// From `first` to `last`, both included.
    pub const fn range(first: Reg, last: Reg) -> RegSet {
        RegSet((2 << last.0) - (1 << first.0))
    }

    pub const fn with(self, reg: Reg) -> RegSet {
        RegSet(self.0 | 1 << reg.0)
    }

    pub const fn without(self, reg: Reg) -> RegSet {
        RegSet(self.0 & !(1 << reg.0))
    }

    pub const fn union(self, other: RegSet) -> RegSet {
        RegSet(self.0 | other.0)
    }

    pub const fn contains(self, reg: Reg) -> bool {
        self.0 >> reg.0 & 1 != 0
    }

    pub const fn covers(self, other: RegSet) -> bool {
        other.0 & !self.0 == 0
    }

    pub const fn intersects(self, other: RegSet) -> bool {
        self.0 & other.0 != 0
    }

    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn iter(mut self) -> impl Iterator<Item = Reg> {
        std::iter::from_fn(move || {
            let lowest = (!self.is_empty()).then(|| Reg(self.0.trailing_zeros() as u8))?;
            self.0 &= self.0 - 1;
            Some(lowest)
        })
    }
}

impl From<Reg> for RegSet {
    fn from(reg: Reg) -> RegSet {
        RegSet::EMPTY.with(reg)
    }
}

impl FromIterator<Reg> for RegSet {
    fn from_iter<I: IntoIterator<Item = Reg>>(regs: I) -> RegSet {
        regs.into_iter().fold(RegSet::EMPTY, RegSet::with)
    }
}

impl BitOr for RegSet {
    type Output = RegSet;
    fn bitor(self, other: RegSet) -> RegSet {
        self.union(other)
    }
}

impl BitAnd for RegSet {
    type Output = RegSet;
    fn bitand(self, other: RegSet) -> RegSet {
        RegSet(self.0 & other.0)
    }
}

impl Sub for RegSet {
    type Output = RegSet;
    fn sub(self, other: RegSet) -> RegSet {
        RegSet(self.0 & !other.0)
    }
}

impl Not for RegSet {
    type Output = RegSet;
    fn not(self) -> RegSet {
        RegSet::ALL - self
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: RegSet) {
        *self = *self | other;
    }
}

impl BitAndAssign for RegSet {
    fn bitand_assign(&mut self, other: RegSet) {
        *self = *self & other;
    }
}

impl SubAssign for RegSet {
    fn sub_assign(&mut self, other: RegSet) {
        *self = *self - other;
    }
}

impl fmt::Debug for RegSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
