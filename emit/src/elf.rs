//! The ELF constants that the writer uses, as the plain numbers that it stores.

use object::elf;
pub use sotrim_elf::encoding::{Class, Put, store, uleb_size};

pub const SHT_PROGBITS: u32 = elf::SHT_PROGBITS.0;
pub const SHT_SYMTAB: u32 = elf::SHT_SYMTAB.0;
pub const SHT_STRTAB: u32 = elf::SHT_STRTAB.0;
pub const SHT_RELA: u32 = elf::SHT_RELA.0;
pub const SHT_HASH: u32 = elf::SHT_HASH.0;
pub const SHT_DYNAMIC: u32 = elf::SHT_DYNAMIC.0;
pub const SHT_NOTE: u32 = elf::SHT_NOTE.0;
pub const SHT_NOBITS: u32 = elf::SHT_NOBITS.0;
pub const SHT_REL: u32 = elf::SHT_REL.0;
pub const SHT_DYNSYM: u32 = elf::SHT_DYNSYM.0;
pub const SHT_INIT_ARRAY: u32 = elf::SHT_INIT_ARRAY.0;
pub const SHT_FINI_ARRAY: u32 = elf::SHT_FINI_ARRAY.0;
pub const SHT_RELR: u32 = elf::SHT_RELR.0;
pub const SHT_ANDROID_REL: u32 = elf::SHT_ANDROID_REL.0;
pub const SHT_ANDROID_RELA: u32 = elf::SHT_ANDROID_RELA.0;
pub const SHT_ANDROID_RELR: u32 = elf::SHT_ANDROID_RELR.0;
pub const SHT_GNU_HASH: u32 = elf::SHT_GNU_HASH.0;
pub const SHT_GNU_VERDEF: u32 = elf::SHT_GNU_VERDEF.0;
pub const SHT_GNU_VERNEED: u32 = elf::SHT_GNU_VERNEED.0;
pub const SHT_GNU_VERSYM: u32 = elf::SHT_GNU_VERSYM.0;

pub const SHF_WRITE: u64 = elf::SHF_WRITE.0;
pub const SHF_ALLOC: u64 = elf::SHF_ALLOC.0;
pub const SHF_EXECINSTR: u64 = elf::SHF_EXECINSTR.0;
pub const SHF_TLS: u64 = elf::SHF_TLS.0;

pub const SHN_LORESERVE: usize = elf::SHN_LORESERVE as usize;
pub const SHN_ABS: u16 = elf::SHN_ABS.0;

pub const SHT_ARM_EXIDX: u32 = elf::SHT_ARM_EXIDX.0;
pub const SHF_LINK_ORDER: u64 = elf::SHF_LINK_ORDER.0;

pub const PT_ARM_EXIDX: u32 = elf::PT_ARM_EXIDX.0;
pub const PT_LOAD: u32 = elf::PT_LOAD.0;
pub const PT_DYNAMIC: u32 = elf::PT_DYNAMIC.0;
pub const PT_INTERP: u32 = elf::PT_INTERP.0;
pub const PT_PHDR: u32 = elf::PT_PHDR.0;
pub const PT_NOTE: u32 = elf::PT_NOTE.0;
pub const PT_TLS: u32 = elf::PT_TLS.0;
pub const PT_GNU_EH_FRAME: u32 = elf::PT_GNU_EH_FRAME.0;
pub const PT_GNU_STACK: u32 = elf::PT_GNU_STACK.0;
pub const PT_GNU_RELRO: u32 = elf::PT_GNU_RELRO.0;
pub const PT_GNU_PROPERTY: u32 = elf::PT_GNU_PROPERTY.0;

pub const PF_X: u32 = elf::PF_X.0;
pub const PF_W: u32 = elf::PF_W.0;
pub const PF_R: u32 = elf::PF_R.0;

/// The first offset from `offset` on that is `phase` modulo `align`.
pub fn align_with_phase(offset: u64, align: u32, phase: u32) -> u64 {
    let align = u64::from(align.max(1));
    offset + (u64::from(phase) % align + align - offset % align) % align
}
