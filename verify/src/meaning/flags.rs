//! What condition flags say.
//!
//! Most flags are never read. So an instruction only notes its operands, and a flag is worked out
//! when it is read or compared.

use sotrim_isa::meaning::{Arithmetic, Flag};

use super::terms::{Term, Terms, Value, in_order, ones, signed};

impl Terms {
    /// One flag out of a [`Term::Flags`].
    pub fn flag(flags: Value, flag: Flag) -> Value {
        Value {
            offset: flag as u64,
            ..flags
        }
    }

    /// The truth that a flag stands for. Any other value stays as it is.
    #[inline]
    pub fn resolve(&mut self, value: Value) -> Value {
        match *self.term(value) {
            Term::Flags(operation, left, right, bits) => self.work_out(
                operation,
                [left, right],
                bits,
                Flag::ALL[value.offset as usize],
            ),
            _ => value,
        }
    }

    /// Whether `value` is a flag that depends on numbers alone, or no flag at all.
    #[inline]
    pub fn may_be_constant(&self, value: Value) -> bool {
        match self.term(value) {
            Term::Flags(_, left, right, _) => left.as_number().and(right.as_number()).is_some(),
            _ => true,
        }
    }

    fn work_out(
        &mut self,
        operation: Arithmetic,
        operands: [Value; 2],
        bits: u8,
        flag: Flag,
    ) -> Value {
        let [left, right] = operands.map(|operand| self.mask(operand, ones(bits)));
        let result = match operation {
            Arithmetic::Sum => self.add(left, right),
            Arithmetic::Difference => self.subtract(left, right),
            Arithmetic::Logic => left,
        };
        let result = self.mask(result, ones(bits));
        match (flag, operation) {
            (Flag::Zero, _) => self.is_zero(result),
            (Flag::Negative, _) => self.is_negative(result, bits),
            (Flag::Parity, _) => {
                let byte = self.mask(result, 0xff);
                self.opaque_flag(flag, byte, Value::ZERO)
            }
            (Flag::NoCarry, _) => {
                let carry = self.work_out(operation, operands, bits, Flag::Carry);
                self.not(carry)
            }
            (_, Arithmetic::Logic) => Value::ZERO,
            (Flag::HalfCarry, _) if right == Value::ZERO => Value::ZERO,
            (_, Arithmetic::Difference) if left == right => Value::ZERO,
            (Flag::HalfCarry, _) => {
                let [left, result] = [left, result].map(|value| self.mask(value, 0xf));
                let half_carry = self.opaque_flag(flag, left, result);
                self.make(Term::Output(half_carry, operation as u8))
            }
            (Flag::Carry, Arithmetic::Difference) => self.below(left, right),
            (Flag::Overflow, Arithmetic::Difference) => {
                let (sign, less) = (self.is_negative(result, bits), self.less(left, right, bits));
                self.xor(sign, less)
            }
            (Flag::Carry | Flag::Overflow, Arithmetic::Sum) => self.of_sum(left, right, bits, flag),
        }
    }

    /// Adding a constant carries and overflows as subtracting its negation says, unless the
    /// constant is its own negation.
    fn of_sum(&mut self, left: Value, right: Value, bits: u8, flag: Flag) -> Value {
        let (addend, other) = match right.as_number() {
            Some(_) => (right, left),
            None => in_order(left, right),
        };
        match addend.as_number() {
            Some(0) => Value::ZERO,
            Some(number) if number != 1 << (bits - 1) => {
                let negated = self.number(number.wrapping_neg());
                let opposite = if flag == Flag::Carry {
                    Flag::NoCarry
                } else {
                    flag
                };
                self.work_out(Arithmetic::Difference, [other, negated], bits, opposite)
            }
            _ => {
                let flag = self.opaque_flag(flag, addend, other);
                self.make(Term::Output(flag, bits))
            }
        }
    }

    fn opaque_flag(&mut self, flag: Flag, first: Value, second: Value) -> Value {
        let operands = self.make(Term::Pair(first, second));
        self.make(Term::Output(operands, flag as u8))
    }

    fn is_negative(&mut self, value: Value, bits: u8) -> Value {
        let sign = self.mask(value, 1 << (bits - 1));
        let is_clear = self.is_zero(sign);
        self.not(is_clear)
    }

    fn below(&mut self, left: Value, right: Value) -> Value {
        match (left.as_number(), right.as_number()) {
            (Some(left), Some(right)) => self.number((left < right).into()),
            (_, Some(0)) => Value::ZERO,
            _ => self.make(Term::Below(left, right)),
        }
    }

    fn less(&mut self, left: Value, right: Value, bits: u8) -> Value {
        match (left.as_number(), right.as_number()) {
            (Some(left), Some(right)) => {
                self.number((signed(left, bits) < signed(right, bits)).into())
            }
            (_, Some(0)) => self.is_negative(left, bits),
            _ => self.make(Term::Less(left, right, bits)),
        }
    }

    /// `x < -1 or x == -1` is `x < 0`, which a test of the sign bit can say.
    pub(super) fn less_or_equal(&mut self, less: Value, equal: Value) -> Option<Value> {
        let Term::Less(left, right, bits) = self.exactly(less)? else {
            return None;
        };
        if right.as_number()? != ones(bits) {
            return None;
        }
        let difference = self.mask(self.plus(left, 1), ones(bits));
        (self.is_zero(difference) == equal).then(|| self.is_negative(left, bits))
    }
}
