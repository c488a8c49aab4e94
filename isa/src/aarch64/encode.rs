//! Filling in an operand, with longer forms for one that is out of reach.

use super::memory::{Addressing, Transfer};
use super::shape::{RD, RN};
use super::{Field, inverted, reg_or_zero, word_of};
use crate::bits::with_bits;
use crate::{Base, Code, FieldError, Flow, Op};

fn code(words: &[u32]) -> Code {
    let mut bytes = [0; 12];
    for (bytes, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    Code::new(&bytes[..words.len() * 4])
}

pub(super) fn encode(op: &Op, place: u64, value: i64, min_len: usize) -> Result<Code, FieldError> {
    let word = word_of(op);
    let (field, base) = match op.fixup.map(|fixup| (fixup.field, fixup.base)) {
        Some((crate::Field::A64(field), base)) => (field, base),
        Some((crate::Field::TableWidth, _)) => {
            return table_load(word, value).map(|word| code(&[word]));
        }
        _ => return Ok(op.code),
    };
    let short = field
        .insert(word, base.apply(value, place, 0))
        .map(|word| code(&[word]));
    if short.is_ok() && min_len <= 4 {
        return short;
    }
    if op.flow == Flow::Branch {
        let jump = Field::Branch26.insert(0x1400_0000, base.apply(value, place + 4, 0))?;
        return Ok(code(&[field.insert(inverted(word), 8)?, jump]));
    }
    // The other long forms build the address in the instruction's own destination.
    let load = Transfer::of(word)
        .filter(|load| load.is_integer_load() && load.mode == Addressing::Literal);
    if field != Field::Adr && load.is_none() {
        return short;
    }
    let Some(dst) = reg_or_zero(word, RD) else {
        return short;
    };
    let number = dst.index() as u32;
    let page = Field::Page.insert(0x9000_0000 | number, Base::PlacePage.apply(value, place, 0))?;
    let add = Field::InPage(0).insert(0x9100_0000 | number << RN | number, value)?;
    let Some(load) = load else {
        return Ok(code(&[page, add]));
    };
    let through = Transfer {
        base: dst,
        mode: Addressing::Offset(0),
        ..load
    }
    .word()
    .ok_or(FieldError::OutOfRange)?;
    Ok(
        match Field::InPage(load.scale as u8).insert(through, value) {
            Ok(load) if min_len <= 8 => code(&[page, load]),
            _ => code(&[page, add, through]),
        },
    )
}

/// `ldrb`, `ldrh` or `ldr w`, with the index scaled by `width`.
fn table_load(word: u32, width: i64) -> Result<u32, FieldError> {
    if !matches!(width, 1 | 2 | 4) {
        return Err(FieldError::OutOfRange);
    }
    let unsigned = with_bits(with_bits(word, 30, 2, width.ilog2()), 22, 2, 1);
    Ok(with_bits(unsigned, 12, 1, u32::from(width > 1)))
}
