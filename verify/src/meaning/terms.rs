//! Symbolic values, in a normal form.
//!
//! Each distinct expression is stored once, so two values are equal if their numbers are. Every
//! constructor simplifies, by identities of arithmetic alone. Those are what make a peephole's
//! result equal to what it replaced.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sotrim_cfg::{BlockId, Target};
use sotrim_isa::meaning::{Arithmetic, Function, OperandPart};
use sotrim_isa::{Reg, Via};

/// A longer sum counts as one part of the next, which keeps the work linear.
const LONGEST_SUM: usize = 64;
/// A larger table costs more to clear than to build anew.
const KEPT_CAPACITY: usize = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TermId(u32);

impl TermId {
    const ZERO: TermId = TermId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A term plus a constant, as wide as a general register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    pub term: TermId,
    pub offset: u64,
}

impl Value {
    pub const ZERO: Value = Value::of(TermId::ZERO);

    const fn of(term: TermId) -> Value {
        Value { term, offset: 0 }
    }

    /// What a register holds where a segment starts, if nothing more is known.
    pub const fn input(index: usize) -> Value {
        Value::of(TermId(1 + index as u32))
    }

    pub fn as_number(self) -> Option<u64> {
        (self.term == TermId::ZERO).then_some(self.offset)
    }
}

/// An address, or a part of one, in the names of the program after the passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub target: Target,
    pub via: Via,
    pub part: OperandPart,
    /// Zero where the value's own offset can say the same.
    pub offset: i64,
    pub anchor: Option<BlockId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Zero,
    Input,
    Place(Place),
    /// Of the call at this depth, among those that the checker has stepped into.
    ReturnAddress(u8),
    /// `part * factor + rest`. The parts of `rest` are all older than `part`.
    Sum {
        part: TermId,
        factor: u64,
        rest: TermId,
    },
    Mask(Value, u64),
    And(Value, Value),
    Or(Value, Value),
    Xor(Value, Value),
    Product(Value, Value),
    SignExtend(Value, u8),
    Insert {
        whole: Value,
        low: Value,
        bits: u8,
    },
    IsZero(Value),
    Below(Value, Value),
    Less(Value, Value, u8),
    /// A value with this term is the flag whose number is its offset. See [`Terms::resolve`].
    Flags(Arithmetic, Value, Value, u8),
    Select {
        condition: TermId,
        then: Value,
        otherwise: Value,
    },
    Lane(Value, u8),
    /// Any lane of `whole` that is set so has a lower number.
    WithLane {
        whole: Value,
        lane: u8,
        value: Value,
    },
    Apply(Function, Value, Value),
    Output(Value, u8),
    /// Two values as one.
    Pair(Value, Value),
    /// Memory that never changes, by its address and size.
    Constant(Value, u8),
    /// What a load or an effect gave, when as many that are just like it had come before.
    Outcome {
        of: Value,
        size: u8,
        earlier: u32,
    },
}

type Parts = SmallVec<[(TermId, u64); 8]>;

pub fn ones(bits: u8) -> u64 {
    u64::MAX >> (64 - bits)
}

pub struct Terms {
    terms: Vec<Term>,
    ids: FxHashMap<Term, TermId>,
    word_bits: u8,
    word: u64,
}

impl Terms {
    pub fn new(word_bits: u8) -> Terms {
        let mut terms = vec![Term::Input; 1 + Reg::COUNT];
        terms[0] = Term::Zero;
        Terms {
            terms,
            ids: FxHashMap::default(),
            word_bits,
            word: ones(word_bits),
        }
    }

    /// Forgets every value but the numbers and the inputs.
    pub fn clear(&mut self) {
        self.terms.truncate(1 + Reg::COUNT);
        self.ids.clear();
        if self.ids.capacity() > KEPT_CAPACITY {
            self.ids = FxHashMap::default();
        }
    }

    #[inline]
    pub fn term(&self, value: Value) -> &Term {
        &self.terms[value.term.index()]
    }

    /// The term, if nothing is added to it.
    #[inline]
    pub fn exactly(&self, value: Value) -> Option<Term> {
        (value.offset == 0).then(|| *self.term(value))
    }

    pub fn make(&mut self, term: Term) -> Value {
        Value::of(*self.ids.entry(term).or_insert_with(|| {
            self.terms.push(term);
            TermId(self.terms.len() as u32 - 1)
        }))
    }

    #[inline]
    pub fn number(&self, number: u64) -> Value {
        self.plus(Value::ZERO, number as i64)
    }

    #[inline]
    pub fn plus(&self, value: Value, addend: i64) -> Value {
        Value {
            term: value.term,
            offset: value.offset.wrapping_add(addend as u64) & self.word,
        }
    }

    /// How far `value` is above `base`, if that is a constant.
    #[inline]
    pub fn distance(&self, value: Value, base: Value) -> Option<i64> {
        let difference = value.offset.wrapping_sub(base.offset);
        (value.term == base.term).then(|| signed(difference, self.word_bits))
    }

    fn list_parts(&self, mut term: TermId, times: u64, parts: &mut Parts) {
        while term != TermId::ZERO {
            let Term::Sum { part, factor, rest } = self.terms[term.index()] else {
                return parts.push((term, times));
            };
            parts.push((part, factor.wrapping_mul(times)));
            term = rest;
        }
    }

    /// Factors and the offset count only as far as the bits of `span` go.
    fn sum(&mut self, mut parts: Parts, offset: u64, span: u64) -> Value {
        parts.sort_unstable();
        let mut rest = TermId::ZERO;
        for same in parts.chunk_by(|one, other| one.0 == other.0) {
            let total = same.iter().fold(0u64, |sum, it| sum.wrapping_add(it.1));
            let (part, factor) = (same[0].0, total & span);
            rest = match (factor, rest) {
                (0, _) => rest,
                (1, TermId::ZERO) => part,
                _ => self.make(Term::Sum { part, factor, rest }).term,
            };
        }
        if parts.len() > LONGEST_SUM {
            rest = self.make(Term::Pair(Value::of(rest), Value::ZERO)).term;
        }
        Value {
            term: rest,
            offset: offset & span,
        }
    }

    #[inline]
    pub fn add(&mut self, left: Value, right: Value) -> Value {
        if right.term == TermId::ZERO {
            return self.plus(left, right.offset as i64);
        }
        if left.term == TermId::ZERO {
            return self.plus(right, left.offset as i64);
        }
        let mut parts = Parts::new();
        self.list_parts(left.term, 1, &mut parts);
        self.list_parts(right.term, 1, &mut parts);
        self.sum(parts, left.offset.wrapping_add(right.offset), self.word)
    }

    pub fn subtract(&mut self, left: Value, right: Value) -> Value {
        let negated = self.multiply(right, self.number(u64::MAX));
        self.add(left, negated)
    }

    pub fn multiply(&mut self, left: Value, right: Value) -> Value {
        let (low, high) = in_order(left, right);
        let Some(factor) = low.as_number() else {
            return self.make(Term::Product(low, high));
        };
        let mut parts = Parts::new();
        self.list_parts(high.term, factor, &mut parts);
        self.sum(parts, high.offset.wrapping_mul(factor), self.word)
    }

    /// The simplest value that agrees with `value` in its low bits, those of `span`.
    fn narrow(&mut self, value: Value, span: u64) -> Value {
        let (mut pending, mut parts) = (Parts::new(), Parts::new());
        let mut offset = value.offset;
        self.list_parts(value.term, 1, &mut pending);
        while let Some((part, factor)) = pending.pop() {
            let inner = match self.terms[part.index()] {
                Term::Mask(inner, mask) if span & !mask == 0 => inner,
                Term::SignExtend(inner, bits) if span <= ones(bits) => inner,
                Term::Insert { low, bits, .. } if span <= ones(bits) => low,
                _ => {
                    parts.push((part, factor));
                    continue;
                }
            };
            offset = offset.wrapping_add(inner.offset.wrapping_mul(factor));
            self.list_parts(inner.term, factor, &mut pending);
        }
        self.sum(parts, offset, span)
    }

    pub fn mask(&mut self, value: Value, mask: u64) -> Value {
        let mask = mask & self.word;
        if mask == self.word {
            return value;
        }
        if mask == 0 || value.term == TermId::ZERO {
            return self.number(value.offset & mask);
        }
        let narrowed = self.narrow(value, u64::MAX >> mask.leading_zeros());
        match self.exactly(narrowed) {
            _ if narrowed.term == TermId::ZERO => self.number(narrowed.offset & mask),
            Some(Term::Mask(_, earlier)) if earlier & !mask == 0 => narrowed,
            Some(Term::Mask(inner, earlier)) => self.mask(inner, earlier & mask),
            _ => self.make(Term::Mask(narrowed, mask)),
        }
    }

    pub fn and(&mut self, left: Value, right: Value) -> Value {
        let (low, high) = in_order(left, right);
        match low.as_number() {
            Some(mask) => self.mask(high, mask),
            None if low == high => low,
            None => self.make(Term::And(low, high)),
        }
    }

    pub fn or(&mut self, left: Value, right: Value) -> Value {
        let (low, high) = in_order(left, right);
        match (low.as_number(), high.as_number()) {
            (Some(low), Some(high)) => self.number(low | high),
            (Some(0), _) => high,
            (Some(bits), _) if bits == self.word => low,
            _ if low == high => low,
            _ => (self.less_or_equal(low, high))
                .or_else(|| self.less_or_equal(high, low))
                .unwrap_or_else(|| self.make(Term::Or(low, high))),
        }
    }

    pub fn xor(&mut self, left: Value, right: Value) -> Value {
        let (low, high) = in_order(left, right);
        match (low.as_number(), high.as_number()) {
            (Some(low), Some(high)) => return self.number(low ^ high),
            (Some(0), _) => return high,
            _ if low == high => return Value::ZERO,
            _ => {}
        }
        for (one, other) in [(low, high), (high, low)] {
            match self.exactly(other) {
                Some(Term::Xor(first, second)) if first == one => return second,
                Some(Term::Xor(first, second)) if second == one => return first,
                _ => {}
            }
        }
        self.make(Term::Xor(low, high))
    }

    /// Of a truth.
    pub fn not(&mut self, value: Value) -> Value {
        self.xor(value, self.number(1))
    }

    pub fn is_zero(&mut self, value: Value) -> Value {
        match value.as_number() {
            Some(number) => self.number((number == 0).into()),
            None => self.make(Term::IsZero(value)),
        }
    }

    pub fn sign_extend(&mut self, value: Value, bits: u8) -> Value {
        if bits >= self.word_bits {
            return value;
        }
        let low = self.mask(value, ones(bits));
        match low.as_number() {
            Some(number) => self.number(signed(number, bits) as u64),
            None => self.make(Term::SignExtend(low, bits)),
        }
    }

    pub fn insert(&mut self, whole: Value, low: Value, bits: u8) -> Value {
        let low = self.mask(low, ones(bits));
        match (whole.as_number(), low.as_number()) {
            (Some(whole), Some(low)) => self.number(whole & !ones(bits) | low),
            _ => self.make(Term::Insert { whole, low, bits }),
        }
    }

    /// A truth without its negation, and whether it had none.
    fn positive(&self, truth: Value) -> (Value, bool) {
        match self.exactly(truth) {
            Some(Term::Xor(one, inner)) if one.as_number() == Some(1) => (inner, false),
            _ => (truth, true),
        }
    }

    pub fn assuming(&self, condition: Value, value: Value) -> Value {
        let (tested, holds) = self.positive(condition);
        match self.exactly(value) {
            Some(Term::Select {
                condition,
                then,
                otherwise,
            }) if condition == tested.term => {
                if holds {
                    then
                } else {
                    otherwise
                }
            }
            _ => value,
        }
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        if let Some(truth) = condition.as_number() {
            return if truth != 0 { then } else { otherwise };
        }
        let opposite = self.not(condition);
        let mut arms = [
            self.assuming(condition, then),
            self.assuming(opposite, otherwise),
        ];
        let (tested, holds) = self.positive(condition);
        if !holds {
            arms.reverse();
        }
        self.make(Term::Select {
            condition: tested.term,
            then: arms[0],
            otherwise: arms[1],
        })
    }

    pub fn lane(&mut self, whole: Value, wanted: u8) -> Value {
        match self.exactly(whole) {
            Some(Term::WithLane { lane, value, .. }) if lane == wanted => value,
            Some(Term::WithLane { whole, .. }) => self.lane(whole, wanted),
            _ => self.make(Term::Lane(whole, wanted)),
        }
    }

    pub fn with_lane(&mut self, old: Value, new_lane: u8, new_value: Value) -> Value {
        let (whole, lane, value) = match self.exactly(old) {
            Some(Term::WithLane { whole, lane, .. }) if lane == new_lane => {
                (whole, lane, new_value)
            }
            Some(Term::WithLane { whole, lane, value }) if lane > new_lane => {
                (self.with_lane(whole, new_lane, new_value), lane, value)
            }
            _ => (old, new_lane, new_value),
        };
        self.make(Term::WithLane { whole, lane, value })
    }
}

/// The operands of an operation that commutes. A number comes first.
pub fn in_order(left: Value, right: Value) -> (Value, Value) {
    (left.min(right), left.max(right))
}

/// The low `bits` of a number, with their sign.
pub fn signed(number: u64, bits: u8) -> i64 {
    (number << (64 - bits)) as i64 >> (64 - bits)
}
