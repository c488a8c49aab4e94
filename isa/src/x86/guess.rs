//! The addresses that x86 code may form, going by each four bytes and the two before them.

use crate::linked::UnscannedCode;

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
