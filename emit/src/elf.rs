//! ELF's numbers, and a buffer that writes its little-endian fields.

pub const SHT_PROGBITS: u32 = 1;
pub const SHT_SYMTAB: u32 = 2;
pub const SHT_STRTAB: u32 = 3;
pub const SHT_RELA: u32 = 4;
pub const SHT_HASH: u32 = 5;
pub const SHT_DYNAMIC: u32 = 6;
pub const SHT_NOTE: u32 = 7;
pub const SHT_NOBITS: u32 = 8;
pub const SHT_REL: u32 = 9;
pub const SHT_DYNSYM: u32 = 11;
pub const SHT_INIT_ARRAY: u32 = 14;
pub const SHT_FINI_ARRAY: u32 = 15;
pub const SHT_RELR: u32 = 19;
pub const SHT_ANDROID_REL: u32 = 0x6000_0001;
pub const SHT_ANDROID_RELA: u32 = 0x6000_0002;
pub const SHT_ANDROID_RELR: u32 = 0x6fff_ff00;
pub const SHT_GNU_HASH: u32 = 0x6fff_fff6;
pub const SHT_GNU_VERDEF: u32 = 0x6fff_fffd;
pub const SHT_GNU_VERNEED: u32 = 0x6fff_fffe;
pub const SHT_GNU_VERSYM: u32 = 0x6fff_ffff;

pub const SHF_WRITE: u64 = 1;
pub const SHF_ALLOC: u64 = 2;
pub const SHF_EXECINSTR: u64 = 4;
pub const SHF_TLS: u64 = 0x400;

pub const SHN_LORESERVE: usize = 0xff00;
pub const SHN_ABS: u16 = 0xfff1;

pub const SHT_ARM_EXIDX: u32 = 0x7000_0001;
pub const SHF_LINK_ORDER: u64 = 0x80;

pub const PT_ARM_EXIDX: u32 = 0x7000_0001;
pub const PT_LOAD: u32 = 1;
pub const PT_DYNAMIC: u32 = 2;
pub const PT_NOTE: u32 = 4;
pub const PT_TLS: u32 = 7;
pub const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
pub const PT_GNU_STACK: u32 = 0x6474_e551;
pub const PT_GNU_RELRO: u32 = 0x6474_e552;
pub const PT_GNU_PROPERTY: u32 = 0x6474_e553;

pub const PF_X: u32 = 1;
pub const PF_W: u32 = 2;
pub const PF_R: u32 = 4;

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
}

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
    fn put(&mut self, size: u64, value: u64) {
        self.extend_from_slice(&value.to_le_bytes()[..size as usize]);
    }
}

/// Counts the bytes that would be written.
#[derive(Default)]
pub struct Counter(pub u64);

impl Put for Counter {
    fn put(&mut self, size: u64, _value: u64) {
        self.0 += size;
    }
}

pub fn uleb_size(value: u64) -> u64 {
    u64::from((value | 1).ilog2() / 7 + 1)
}

/// Overwrites the first `size` bytes.
pub fn store(bytes: &mut [u8], size: u64, value: u64) {
    bytes[..size as usize].copy_from_slice(&value.to_le_bytes()[..size as usize]);
}

/// The first offset from `offset` on that is `phase` modulo `align`.
pub fn align_with_phase(offset: u64, align: u32, phase: u32) -> u64 {
    let align = u64::from(align.max(1));
    offset + (u64::from(phase) % align + align - offset % align) % align
}
