//! Bit fields of fixed-width instructions.

use crate::FieldError;

pub(crate) const fn bits(word: u32, low: u32, count: u32) -> u32 {
    (word >> low) & ((1 << count) - 1)
}

pub(crate) const fn bit(word: u32, at: u32) -> bool {
    (word >> at) & 1 != 0
}

pub(crate) const fn signed_bits(word: u32, low: u32, count: u32) -> i64 {
    (((word >> low) << (32 - count)) as i32 >> (32 - count)) as i64
}

/// `word` with a field replaced by the low bits of `value`.
pub(crate) const fn with_bits(word: u32, low: u32, count: u32, value: u32) -> u32 {
    let mask = ((1 << count) - 1) << low;
    (word & !mask) | ((value << low) & mask)
}

/// `value` in units of `1 << scale`, if that fits `count` bits as a signed number.
pub(crate) fn fit_signed(value: i64, scale: u32, count: u32) -> Result<u32, FieldError> {
    fit(value, scale, -(1 << (count - 1))..1 << (count - 1))
}

/// `value` in units of `1 << scale`, if that fits `count` bits.
pub(crate) fn fit_unsigned(value: i64, scale: u32, count: u32) -> Result<u32, FieldError> {
    fit(value, scale, 0..1 << count)
}

fn fit(value: i64, scale: u32, range: std::ops::Range<i64>) -> Result<u32, FieldError> {
    if !range.contains(&(value >> scale)) {
        Err(FieldError::OutOfRange)
    } else if value.trailing_zeros() < scale {
        Err(FieldError::Misaligned)
    } else {
        Ok((value >> scale) as u32)
    }
}

/// Stores a little-endian number that fits `bytes` as either a signed or an unsigned one.
pub(crate) fn write_word(bytes: &mut [u8], value: i64) -> Result<(), FieldError> {
    let width = bytes.len() * 8;
    if width < 64 && !(-(1 << (width - 1))..1 << width).contains(&value) {
        return Err(FieldError::OutOfRange);
    }
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    Ok(())
}
