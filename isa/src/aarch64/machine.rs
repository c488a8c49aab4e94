//! The description of AArch64.

use object::elf;

use super::{A64, CONVENTION, Field, counting};
use crate::object_format::named;
use crate::stubs::{DynamicRelocations, LoaderAbi};
use crate::{
    Baseline, BuildAttributes, FeatureBits, InstSet, LlvmTarget, Machine, MachineNames,
    ObjectFormat, PropertyRule,
};

const FEATURES: u32 = elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND.0;
/// `GNU_PROPERTY_AARCH64_FEATURE_PAUTH`, which names the scheme that pointers are signed by.
const POINTER_AUTHENTICATION: u32 = 0xc000_0001;
const BASELINE: Baseline = Baseline {
    cpu: "generic",
    features: "+v8a,+neon,+fix-cortex-a53-835769",
};

pub static MACHINE: Machine = Machine {
    names: MachineNames {
        sotrim: "aarch64",
        emulations: &["aarch64linux", "aarch64elf"],
        bfd_format: "elf64-littleaarch64",
        triple_archs: &["aarch64", "arm64"],
        is_arch_variant: |_| false,
        gnu_environments: &["gnu"],
        android_environment: "android",
        multiarch: &["aarch64-linux-gnu"],
        glibc_loader: "ld-linux-aarch64.so.1",
        android_abi: "arm64-v8a",
    },
    inst_sets: &[InstSet::A64],
    convention: &CONVENTION,
    object_format: ObjectFormat {
        machine: elf::EM_AARCH64.0,
        flags: 0,
        features: FeatureBits {
            property: FEATURES,
            branch_targets: 1,
            signed_returns: 2,
            shadow_stack: 4,
        },
        property_rules: &[
            (FEATURES..=FEATURES, PropertyRule::And),
            (
                POINTER_AUTHENTICATION..=POINTER_AUTHENTICATION,
                PropertyRule::Same,
            ),
        ],
        attributes: Some(BuildAttributes::Subsections),
        variant_call: 0x80,
        mapping_symbols: &[(b'x', Some(InstSet::A64)), (b'd', None)],
        has_exception_index: false,
        has_large_sections: false,
        has_pure_code: true,
        gnu_ld_binds_tls_locally: false,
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
    },
    loader: LoaderAbi {
        page_size: 0x1_0000,
        android_page_size: 0x4000,
        explicit_addends: true,
        relocations: DynamicRelocations {
            relative: elf::R_AARCH64_RELATIVE.0,
            absolute: elf::R_AARCH64_ABS64.0,
            got: elf::R_AARCH64_GLOB_DAT.0,
            jump_slot: elf::R_AARCH64_JUMP_SLOT.0,
            copy: elf::R_AARCH64_COPY.0,
            ifunc: elf::R_AARCH64_IRELATIVE.0,
            tls_module: elf::R_AARCH64_TLS_DTPMOD.0,
            tls_block_offset: elf::R_AARCH64_TLS_DTPREL.0,
            tls_thread_offset: elf::R_AARCH64_TLS_TPREL.0,
            negated_tls_thread_offset: None,
            tls_descriptor: elf::R_AARCH64_TLSDESC.0,
        },
        descriptor_addend_word: 1,
        thread_header: Some(16),
        android_has_tls_descriptors: true,
        guarded_plt_tag: Some(elf::DT_AARCH64_BTI_PLT.0 as u64),
        signed_plt_tag: Some(elf::DT_AARCH64_PAC_PLT.0 as u64),
        variant_call_tag: Some(elf::DT_AARCH64_VARIANT_PCS.0 as u64),
        null_calls_fall_through: true,
        resolves_ifuncs_late: true,
    },
    llvm: LlvmTarget {
        arch: "aarch64",
        glibc_baseline: BASELINE,
        android_baseline: BASELINE,
        required_features: "+fp-armv8",
        cortex_a53_cpus: &["generic", "cortex-a53"],
        minsize_omits_epilogue_rules: true,
        homes: &["X20", "X21"],
        wants_frame_pointers: false,
    },
    relocations: &A64,
    fields: || Field::ALL.iter().copied().map(crate::Field::A64).collect(),
    stubs: &A64,
    counting: counting::counting,
    got_base: None,
    mixed_code: None,
    linked_code: &A64,
};
