//! Constants in instructions.

use super::width;
use crate::bits::{bit, bits};

pub(super) fn ones(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}

/// The constant of a logical instruction.
pub(super) fn bitmask(word: u32) -> Option<u64> {
    let size = 1 << (bits(word, 22, 1) << 6 | bits(!word, 10, 6)).checked_ilog2()?;
    let (run, rotation) = (bits(word, 10, 6) % size + 1, bits(word, 16, 6) % size);
    let width = u32::from(width(word));
    (run < size && size <= width)
        .then(|| (ones(run) * (u64::MAX / ones(size))).rotate_right(rotation) & ones(width))
}

/// The width bit and immediate fields of a logical instruction that give `value`.
pub(super) fn bitmask_fields(value: u64, wide: bool) -> Option<u32> {
    let value = if wide {
        value
    } else {
        u64::from(u32::try_from(value).ok()?) * 0x1_0000_0001
    };
    if value == 0 || value == u64::MAX {
        return None;
    }
    let size = [2, 4, 8, 16, 32]
        .into_iter()
        .find(|&size| value.rotate_right(size) == value)
        .unwrap_or(64);
    let run = (value & ones(size)).count_ones();
    let rotation =
        (0..size).find(|&rotation| value.rotate_left(rotation) & ones(size) == ones(run))?;
    Some(
        u32::from(wide) << 31
            | (size / 64) << 22
            | rotation << 16
            | (!(2 * size - 1) & 63 | (run - 1)) << 10,
    )
}

/// The constant that an `add` or `sub` adds.
pub(super) fn addend(word: u32) -> Option<i64> {
    let magnitude = i64::from(bits(word, 10, 12)) << (12 * bits(word, 22, 1));
    (word & 0x1f80_0000 == 0x1100_0000).then_some(if bit(word, 30) {
        -magnitude
    } else {
        magnitude
    })
}

/// An `add` or `sub` of `addend`, with the width, flag setting and registers of `like`.
pub(super) fn add_word(like: u32, addend: i64) -> Option<u32> {
    let field = match addend.unsigned_abs() {
        small @ 0..0x1000 => small,
        large if large & !0xff_f000 == 0 => 0x1000 | large >> 12,
        _ => return None,
    };
    Some(like & 0xa000_03ff | 0x1100_0000 | u32::from(addend < 0) << 30 | (field as u32) << 10)
}

/// The value that `word` gives its destination, if it is a constant.
pub(super) fn constant(word: u32) -> Option<u64> {
    let shifted = u64::from(bits(word, 5, 16)) << (16 * bits(word, 21, 2));
    match word & 0x7f80_0000 {
        0x5280_0000 => Some(shifted),
        0x1280_0000 => Some(!shifted & ones(width(word).into())),
        0x3200_0000 if bits(word, 5, 5) == 31 => bitmask(word),
        _ => (word & 0x7fff_ffe0 == 0x2a1f_03e0).then_some(0),
    }
}

/// One instruction that sets register 0 to `value`.
pub(super) fn constant_word(value: u64) -> Option<u32> {
    let one_half = |opcode: u32, value: u64| {
        let half = (0..4).find(|half| value & !(0xffff << (16 * half)) == 0)?;
        Some(opcode | half << 21 | ((value >> (16 * half)) as u32) << 5)
    };
    let logical = |wide| bitmask_fields(value, wide).map(|fields| 0x3200_03e0 | fields);
    let narrow = u32::try_from(value).ok().and_then(|value| {
        one_half(0x5280_0000, value.into())
            .or(one_half(0x1280_0000, (!value).into()))
            .or_else(|| logical(false))
    });
    narrow
        .or(one_half(0xd280_0000, value))
        .or(one_half(0x9280_0000, !value))
        .or_else(|| logical(true))
}
