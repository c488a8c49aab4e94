//! The descriptions of x86-64 and i386.

use object::elf;

use super::{CONVENTION_32, CONVENTION_64, Field, I386, X86_64, counting};
use crate::object_format::named;
use crate::stubs::{DynamicRelocations, LoaderAbi};
use crate::{
    Baseline, FeatureBits, InstSet, LlvmTarget, Machine, MachineNames, ObjectFormat, PropertyRule,
};

/// What the two have in common.
const OBJECT_FORMAT: ObjectFormat = ObjectFormat {
    machine: elf::EM_NONE.0,
    flags: 0,
    features: FeatureBits {
        property: elf::GNU_PROPERTY_X86_FEATURE_1_AND.0,
        branch_targets: 1,
        signed_returns: 0,
        shadow_stack: 2,
    },
    property_rules: &[
        // The first two are from before the psABI gave each rule a range.
        (0xc000_0000..=0xc000_0000, PropertyRule::OrIfAll),
        (0xc000_0001..=0xc000_0001, PropertyRule::Or),
        (0xc000_0002..=0xc000_7fff, PropertyRule::And),
        (0xc000_8000..=0xc000_ffff, PropertyRule::Or),
        (0xc001_0000..=0xc001_7fff, PropertyRule::OrIfAll),
    ],
    attributes: None,
    variant_call: 0,
    mapping_symbols: &[],
    has_exception_index: false,
    has_large_sections: false,
    has_pure_code: false,
    gnu_ld_binds_tls_locally: false,
    addend_in_slot: false,
    page_offsets: &[],
    absolute: &[],
};

fn fields() -> Vec<crate::Field> {
    Field::ALL.iter().copied().map(crate::Field::X86).collect()
}

pub static MACHINE_64: Machine = Machine {
    names: MachineNames {
        sotrim: "x86_64",
        emulations: &["elf_x86_64"],
        bfd_format: "elf64-x86-64",
        triple_archs: &["x86_64"],
        is_arch_variant: |name| name == "amd64",
        gnu_environments: &["gnu"],
        android_environment: "android",
        multiarch: &["x86_64-linux-gnu"],
        glibc_loader: "ld-linux-x86-64.so.2",
        android_abi: "x86_64",
    },
    inst_sets: &[InstSet::X86_64],
    convention: &CONVENTION_64,
    object_format: ObjectFormat {
        machine: elf::EM_X86_64.0,
        has_large_sections: true,
        absolute: named![R_X86_64_32, R_X86_64_32S, R_X86_64_16, R_X86_64_8],
        ..OBJECT_FORMAT
    },
    loader: LoaderAbi {
        page_size: 0x1000,
        android_page_size: 0x4000,
        explicit_addends: true,
        relocations: DynamicRelocations {
            relative: elf::R_X86_64_RELATIVE.0,
            absolute: elf::R_X86_64_64.0,
            got: elf::R_X86_64_GLOB_DAT.0,
            jump_slot: elf::R_X86_64_JUMP_SLOT.0,
            copy: elf::R_X86_64_COPY.0,
            ifunc: elf::R_X86_64_IRELATIVE.0,
            tls_module: elf::R_X86_64_DTPMOD64.0,
            tls_block_offset: elf::R_X86_64_DTPOFF64.0,
            tls_thread_offset: elf::R_X86_64_TPOFF64.0,
            negated_tls_thread_offset: None,
            tls_descriptor: elf::R_X86_64_TLSDESC.0,
        },
        descriptor_addend_word: 1,
        thread_header: None,
        android_has_tls_descriptors: false,
        guarded_plt_tag: None,
        signed_plt_tag: None,
        variant_call_tag: None,
        null_calls_fall_through: false,
        resolves_ifuncs_late: true,
    },
    llvm: LlvmTarget {
        arch: "x86_64",
        glibc_baseline: Baseline {
            cpu: "x86-64",
            features: "",
        },
        android_baseline: Baseline {
            cpu: "x86-64",
            features: "+sse4.2,+popcnt,+cx16",
        },
        required_features: "+64bit,+sse2,+x87,-soft-float",
        cortex_a53_cpus: &[],
        minsize_omits_epilogue_rules: false,
        homes: &["R15", "R14"],
        wants_frame_pointers: false,
    },
    relocations: &X86_64,
    fields,
    stubs: &X86_64,
    counting: counting::counting_64,
    got_base: None,
    mixed_code: None,
    linked_code: &X86_64,
};

pub static MACHINE_32: Machine = Machine {
    names: MachineNames {
        sotrim: "i386",
        emulations: &["elf_i386"],
        bfd_format: "elf32-i386",
        triple_archs: &["i686", "i386"],
        is_arch_variant: |name| matches!(name, "i486" | "i586"),
        gnu_environments: &["gnu"],
        android_environment: "android",
        multiarch: &["i386-linux-gnu"],
        glibc_loader: "ld-linux.so.2",
        android_abi: "x86",
    },
    inst_sets: &[InstSet::I386],
    convention: &CONVENTION_32,
    object_format: ObjectFormat {
        machine: elf::EM_386.0,
        has_large_sections: false,
        absolute: named![R_386_16, R_386_8],
        ..OBJECT_FORMAT
    },
    loader: LoaderAbi {
        page_size: 0x1000,
        android_page_size: 0x1000,
        explicit_addends: false,
        relocations: DynamicRelocations {
            relative: elf::R_386_RELATIVE.0,
            absolute: elf::R_386_32.0,
            got: elf::R_386_GLOB_DAT.0,
            jump_slot: elf::R_386_JMP_SLOT.0,
            copy: elf::R_386_COPY.0,
            ifunc: elf::R_386_IRELATIVE.0,
            tls_module: elf::R_386_TLS_DTPMOD32.0,
            tls_block_offset: elf::R_386_TLS_DTPOFF32.0,
            tls_thread_offset: elf::R_386_TLS_TPOFF.0,
            negated_tls_thread_offset: Some(elf::R_386_TLS_TPOFF32.0),
            tls_descriptor: elf::R_386_TLS_DESC.0,
        },
        descriptor_addend_word: 1,
        thread_header: None,
        android_has_tls_descriptors: false,
        guarded_plt_tag: None,
        signed_plt_tag: None,
        variant_call_tag: None,
        null_calls_fall_through: false,
        resolves_ifuncs_late: true,
    },
    llvm: LlvmTarget {
        arch: "i686",
        glibc_baseline: Baseline {
            cpu: "i686",
            features: "+sse2",
        },
        android_baseline: Baseline {
            cpu: "i686",
            features: "+ssse3",
        },
        required_features: "+sse2,+x87,-soft-float",
        cortex_a53_cpus: &[],
        minsize_omits_epilogue_rules: false,
        homes: &[],
        wants_frame_pointers: true,
    },
    relocations: &I386,
    fields,
    stubs: &I386,
    counting: counting::counting_32,
    got_base: Some(&I386),
    mixed_code: None,
    linked_code: &I386,
};
