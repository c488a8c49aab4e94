//! The sizes of ELF's records, and the little-endian and LEB128 numbers that they are made of.

/// ELF32 or ELF64.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Class {
    /// The size of an address.
    pub word: u64,
}

impl Class {
    pub fn is_64(self) -> bool {
        self.word == 8
    }

    pub fn file_header_size(self) -> u64 {
        40 + 3 * self.word
    }

    pub fn program_header_size(self) -> u64 {
        8 + 6 * self.word
    }

    pub fn section_header_size(self) -> u64 {
        16 + 6 * self.word
    }

    pub fn symbol_size(self) -> u64 {
        8 + 2 * self.word
    }

    /// The low bits of `value` that fit in a word.
    pub fn truncate(self, value: u64) -> u64 {
        if self.is_64() {
            value
        } else {
            u64::from(value as u32)
        }
    }

    /// A word as a signed number.
    pub fn sign_extend(self, word: u64) -> i64 {
        if self.is_64() {
            word as i64
        } else {
            i64::from(word as i32)
        }
    }
}

/// Somewhere to write little-endian fields.
pub trait Put {
    /// Appends the low `size` bytes of `value`.
    fn put(&mut self, size: u64, value: u64);

    fn put_u16(&mut self, value: u16) {
        self.put(2, value.into());
    }

    fn put_u32(&mut self, value: u32) {
        self.put(4, value.into());
    }

    fn put_uleb(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.put(1, value | 0x80);
            value >>= 7;
        }
        self.put(1, value);
    }

    fn put_sleb(&mut self, mut value: i64) {
        while !(-0x40..0x40).contains(&value) {
            self.put(1, value as u64 | 0x80);
            value >>= 7;
        }
        self.put(1, value as u64 & 0x7f);
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, size: u64, value: u64) {
        self.extend_from_slice(&value.to_le_bytes()[..size as usize]);
    }
}

#[inline]
pub fn uleb_size(value: u64) -> u64 {
    u64::from((value | 1).ilog2() / 7 + 1)
}

/// Overwrites the first `size` bytes.
#[inline]
pub fn store(bytes: &mut [u8], size: u64, value: u64) {
    bytes[..size as usize].copy_from_slice(&value.to_le_bytes()[..size as usize]);
}

/// The little-endian number in the first eight bytes, or in all of them if there are fewer.
#[inline]
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .take(8)
        .rfold(0, |value, &byte| value << 8 | u64::from(byte))
}
