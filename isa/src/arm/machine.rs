//! The description of 32-bit ARM.

use object::elf;

use super::{Arm, CONVENTION, Field, counting};
use crate::stubs::{DynamicRelocations, LoaderAbi};
use crate::{
    Baseline, BuildAttributes, FeatureBits, InstSet, LlvmTarget, Machine, MachineNames,
    ObjectFormat,
};

const EABI_VERSION_5: u32 = 0x0500_0000;

pub static MACHINE: Machine = Machine {
    names: MachineNames {
        sotrim: "arm",
        emulations: &["armelf_linux_eabi", "armelf"],
        bfd_format: "elf32-littlearm",
        triple_archs: &["arm", "armv7", "armv7a", "thumbv7"],
        is_arch_variant: |name| {
            (name.starts_with("armv") || name.starts_with("thumbv")) && !name.ends_with("eb")
        },
        gnu_environments: &["gnueabihf", "gnueabi"],
        android_environment: "androideabi",
        multiarch: &["arm-linux-gnueabihf", "arm-linux-gnueabi"],
        glibc_loader: "ld-linux-armhf.so.3",
        android_abi: "armeabi-v7a",
    },
    inst_sets: &[InstSet::Thumb, InstSet::Arm],
    convention: &CONVENTION,
    object_format: ObjectFormat {
        machine: elf::EM_ARM.0,
        flags: EABI_VERSION_5,
        features: FeatureBits {
            property: 0,
            branch_targets: 0,
            signed_returns: 0,
            shadow_stack: 0,
        },
        property_rules: &[],
        attributes: Some(BuildAttributes::Aeabi),
        variant_call: 0,
        mapping_symbols: &[
            (b't', Some(InstSet::Thumb)),
            (b'a', Some(InstSet::Arm)),
            (b'd', None),
        ],
        has_exception_index: true,
        has_large_sections: false,
        has_pure_code: true,
        gnu_ld_binds_tls_locally: true,
        addend_in_slot: false,
        page_offsets: &[],
        absolute: &[],
    },
    loader: LoaderAbi {
        page_size: 0x1_0000,
        android_page_size: 0x1000,
        explicit_addends: false,
        relocations: DynamicRelocations {
            relative: elf::R_ARM_RELATIVE.0,
            absolute: elf::R_ARM_ABS32.0,
            got: elf::R_ARM_GLOB_DAT.0,
            jump_slot: elf::R_ARM_JUMP_SLOT.0,
            copy: elf::R_ARM_COPY.0,
            ifunc: elf::R_ARM_IRELATIVE.0,
            tls_module: elf::R_ARM_TLS_DTPMOD32.0,
            tls_block_offset: elf::R_ARM_TLS_DTPOFF32.0,
            tls_thread_offset: elf::R_ARM_TLS_TPOFF32.0,
            negated_tls_thread_offset: None,
            tls_descriptor: elf::R_ARM_TLS_DESC.0,
        },
        descriptor_addend_word: 0,
        thread_header: Some(8),
        android_has_tls_descriptors: false,
        guarded_plt_tag: None,
        signed_plt_tag: None,
        variant_call_tag: None,
        null_calls_fall_through: true,
        resolves_ifuncs_late: false,
    },
    llvm: LlvmTarget {
        arch: "thumbv7",
        glibc_baseline: Baseline {
            cpu: "generic",
            features: "+vfp3d16,-neon,-d32",
        },
        android_baseline: Baseline {
            cpu: "generic",
            features: "+neon",
        },
        required_features: "+vfp2,+thumb2,+thumb-mode,-mclass,-soft-float",
        cortex_a53_cpus: &[],
        minsize_omits_epilogue_rules: false,
        homes: &["R5"],
        wants_frame_pointers: false,
    },
    relocations: &Arm::Thumb,
    fields: || Field::ALL.iter().copied().map(crate::Field::Arm).collect(),
    stubs: &Arm::Thumb,
    counting: counting::counting,
    got_base: None,
    mixed_code: Some(&Arm::Thumb),
    linked_code: &Arm::Thumb,
};
