//! The addresses that x86 code may hold, going by each possible field and the bytes before it.

use super::sum;
use crate::linked::{Guess, UnscannedCode};

/// Assembly uses its own address within this many bytes of finding it.
const ANCHOR_REACH: usize = 256;

/// Gives each place for a field to `relative`, with its end, the bytes before it and its value.
fn guess(
    code: &UnscannedCode,
    found: &mut dyn FnMut(u64),
    relative: impl Fn(u64, [u8; 2], i64) -> Option<u64>,
) {
    for (end, bytes) in (code.address + 6..).zip(code.bytes.windows(6)) {
        let field = i32::from_le_bytes([bytes[2], bytes[3], bytes[4], bytes[5]]);
        if code.is_fixed {
            found(u64::from(field as u32));
        }
        if let Some(address) = relative(end, [bytes[0], bytes[1]], field.into()) {
            found(address);
        }
    }
}

pub(super) fn addresses_64(code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
    const RIP_RELATIVE: u8 = 0x05;
    // The distance counts from the end of the instruction, which may have an immediate.
    for immediate in [0, 4] {
        guess(code, found, |end, [_, modrm], field| {
            (modrm & 0xc7 == RIP_RELATIVE).then(|| (end + immediate).wrapping_add_signed(field))
        });
    }
}

pub(super) fn addresses_32(code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
    const LONG_OFFSET: u8 = 0x80;
    const LONG_OFFSET_WITH_INDEX: u8 = 0x84;
    guess(code, found, |_, [first, second], field| {
        let is_offset = second & 0xc0 == LONG_OFFSET || first & 0xc7 == LONG_OFFSET_WITH_INDEX;
        code.got
            .filter(|_| is_offset)
            .map(|got| got.wrapping_add_signed(field))
    });
}

pub(super) fn transfers(code: &UnscannedCode) -> Vec<Guess> {
    let mut guesses = Vec::new();
    for (offset, address) in (0..code.bytes.len()).zip(code.address..) {
        match code.bytes[offset..] {
            [0xe8 | 0xe9, a, b, c, d, ..] => {
                let distance = i32::from_le_bytes([a, b, c, d]);
                guesses.push(Guess::likely(
                    (address + 5).wrapping_add_signed(distance.into()),
                ));
            }
            [0x0f, 0x80..=0x8f, a, b, c, d, ..] => {
                let distance = i32::from_le_bytes([a, b, c, d]);
                guesses.push(Guess::likely(
                    (address + 6).wrapping_add_signed(distance.into()),
                ));
            }
            [0x70..=0x7f | 0xe0..=0xe3 | 0xeb, distance, ..] => {
                let distance = distance as i8;
                guesses.push(Guess::possible(
                    (address + 2).wrapping_add_signed(distance.into()),
                ));
            }
            _ => {}
        }
    }
    guesses
}

/// What i386 code may reach from the return address of a call.
pub(super) fn from_anchors(code: &UnscannedCode) -> Vec<Guess> {
    let mut guesses = Vec::new();
    for (offset, bytes) in (5..).zip(code.bytes.windows(6)) {
        // A call, and then `pop`, `add` or `lea`.
        if let [0xe8, _, _, _, _, 0x58..=0x5f | 0x05 | 0x81 | 0x8d] = bytes {
            let fields = code.bytes[offset..].windows(4).take(ANCHOR_REACH);
            let distances = fields.map(|it| u32::from_le_bytes([it[0], it[1], it[2], it[3]]));
            let anchor = code.address + offset as u64;
            guesses.extend(distances.map(|distance| Guess::possible(sum(anchor, distance))));
        }
    }
    guesses
}

/// The immediates of `mov`, to a register or to memory.
pub fn constants(code: &[u8], found: &mut dyn FnMut(&[u8])) {
    const OPERAND_SIZE: u8 = 0x66;
    for at in 0..code.len() {
        let skipped = match code[at..] {
            [0xb8..=0xbf, ..] => 1,
            [0xc7, mode, ..] if mode & 0x38 == 0 => {
                let has_index = mode & 7 == 4 && mode >> 6 != 3;
                let displacement = [0, 1, 4, 0][usize::from(mode >> 6)];
                2 + usize::from(has_index) + displacement
            }
            _ => continue,
        };
        // A REX prefix may stand between.
        let is_short = code[at.saturating_sub(2)..at].contains(&OPERAND_SIZE);
        if let Some(constant) = code.get(at + skipped..at + skipped + 4) {
            found(constant);
            if is_short {
                found(&constant[..2]);
            }
        }
    }
}
