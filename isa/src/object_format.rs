//! What each machine's ABI adds to the ELF object format.

use object::elf;

use crate::{Arch, InstSet};

#[derive(Debug)]
pub struct ObjectFormat {
    /// The header's `e_machine`.
    pub machine: u16,
    /// The header's `e_flags`, before the inputs add theirs.
    pub flags: u32,
    pub features: FeatureBits,
    /// The bit of `st_other` that marks a function with a calling convention of its own, or zero.
    pub variant_call: u8,
    /// The letter after the `$` of each mapping symbol, and the instructions that start there. `None` is data.
    pub mapping_symbols: &'static [(u8, Option<InstSet>)],
    /// Whether the addend of a relocation that names a GOT slot goes into the slot, rather than onto its address.
    pub addend_in_slot: bool,
    /// The relocations that take only an address's offset in its page, which loading does not change.
    pub page_offsets: &'static [elf::RelocationType],
    /// Relocations of code that is not position-independent, with their names, for those that have no table row.
    pub absolute: &'static [(elf::RelocationType, &'static str)],
}

/// The GNU property that lists an object's protections, and its bits. A bit that the machine lacks is zero.
#[derive(Debug)]
pub struct FeatureBits {
    pub property: u32,
    pub branch_targets: u32,
    pub signed_returns: u32,
    pub shadow_stack: u32,
}

macro_rules! named {
    ($($name:ident),*) => { &[$((elf::$name, stringify!($name))),*] };
}

static AARCH64: ObjectFormat = ObjectFormat {
    machine: elf::EM_AARCH64.0,
    flags: 0,
    features: FeatureBits {
        property: elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND.0,
        branch_targets: 1,
        signed_returns: 2,
        shadow_stack: 4,
    },
    variant_call: 0x80,
    mapping_symbols: &[(b'x', Some(InstSet::A64)), (b'd', None)],
    addend_in_slot: true,
    page_offsets: &[
        elf::R_AARCH64_ADD_ABS_LO12_NC,
        elf::R_AARCH64_LDST8_ABS_LO12_NC,
        elf::R_AARCH64_LDST16_ABS_LO12_NC,
        elf::R_AARCH64_LDST32_ABS_LO12_NC,
        elf::R_AARCH64_LDST64_ABS_LO12_NC,
        elf::R_AARCH64_LDST128_ABS_LO12_NC,
    ],
    absolute: named![
        R_AARCH64_MOVW_UABS_G0,
        R_AARCH64_MOVW_UABS_G0_NC,
        R_AARCH64_MOVW_UABS_G1,
        R_AARCH64_MOVW_UABS_G1_NC,
        R_AARCH64_MOVW_UABS_G2,
        R_AARCH64_MOVW_UABS_G2_NC,
        R_AARCH64_MOVW_UABS_G3
    ],
};

const X86_FEATURES: FeatureBits = FeatureBits {
    property: elf::GNU_PROPERTY_X86_FEATURE_1_AND.0,
    branch_targets: 1,
    signed_returns: 0,
    shadow_stack: 2,
};

static X86_64: ObjectFormat = ObjectFormat {
    machine: elf::EM_X86_64.0,
    flags: 0,
    features: X86_FEATURES,
    variant_call: 0,
    mapping_symbols: &[],
    addend_in_slot: false,
    page_offsets: &[],
    absolute: named![R_X86_64_32, R_X86_64_32S, R_X86_64_16, R_X86_64_8],
};

static I386: ObjectFormat = ObjectFormat {
    machine: elf::EM_386.0,
    flags: 0,
    features: X86_FEATURES,
    variant_call: 0,
    mapping_symbols: &[],
    addend_in_slot: false,
    page_offsets: &[],
    absolute: named![R_386_16, R_386_8],
};

static ARM: ObjectFormat = ObjectFormat {
    machine: elf::EM_ARM.0,
    // Version 5 of the EABI.
    flags: 0x0500_0000,
    features: FeatureBits { property: 0, branch_targets: 0, signed_returns: 0, shadow_stack: 0 },
    variant_call: 0,
    mapping_symbols: &[(b't', Some(InstSet::Thumb)), (b'a', Some(InstSet::Arm)), (b'd', None)],
    addend_in_slot: false,
    absolute: &[],
    page_offsets: &[],
};

impl Arch {
    pub fn object_format(self) -> &'static ObjectFormat {
        match self {
            Arch::AArch64 => &AARCH64,
            Arch::Arm => &ARM,
            Arch::X86_64 => &X86_64,
            Arch::I386 => &I386,
        }
    }

    /// The machine of a little-endian ELF file.
    pub fn from_elf(machine: u16, pointer_size: u8) -> Option<Arch> {
        Arch::ALL
            .into_iter()
            .find(|arch| arch.object_format().machine == machine && arch.convention().pointer_size == pointer_size)
    }
}
