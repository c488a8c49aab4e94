//! The one description of a machine.
//!
//! Each machine's folder fills in a [`Machine`], and [`Arch::machine`] is the only place that lists
//! them. Code outside this crate asks for a property or a hook here, and does not compare an
//! [`Arch`] with a constant.

use crate::linked::LinkedCode;
use crate::mixed::MixedCode;
use crate::stubs::{LoaderAbi, Stubs};
use crate::{
    Convention, Counting, Field, GotBase, InstSet, ObjectFormat, Relocations, aarch64, arm, x86,
};

/// The machine that a library is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Arch {
    AArch64,
    X86_64,
    I386,
    Arm,
}

/// All that sotrim knows about one machine.
pub struct Machine {
    pub names: MachineNames,
    /// The first is that of code which names no other.
    pub inst_sets: &'static [InstSet],
    pub convention: &'static Convention,
    pub object_format: ObjectFormat,
    pub loader: LoaderAbi,
    pub llvm: LlvmTarget,
    pub relocations: &'static dyn Relocations,
    /// The relocatable fields that only this machine has.
    pub fields: fn() -> Vec<Field>,
    pub stubs: &'static dyn Stubs,
    pub counting: fn() -> Counting,
    /// For a machine whose code keeps the address of the GOT in a register.
    pub got_base: Option<&'static dyn GotBase>,
    /// For a machine whose compilers put literal pools and jump tables among the instructions.
    pub mixed_code: Option<&'static dyn MixedCode>,
    pub linked_code: &'static dyn LinkedCode,
}

/// What tools and systems call a machine.
#[derive(Debug)]
pub struct MachineNames {
    /// In sotrim's own messages and reports.
    pub sotrim: &'static str,
    /// What follows a linker's `-m`.
    pub emulations: &'static [&'static str],
    /// In the `OUTPUT_FORMAT` of a linker script.
    pub bfd_format: &'static str,
    /// What may come first in a target triple. The first one names the folders of cross compilers
    /// and of the NDK.
    pub triple_archs: &'static [&'static str],
    /// Whether bitcode whose triple starts with this, and not with one of `triple_archs`, can be
    /// linked too.
    pub is_arch_variant: fn(&str) -> bool,
    /// What comes last in a triple for glibc. The usual one is first.
    pub gnu_environments: &'static [&'static str],
    /// What comes last in a triple for Android, before the API level.
    pub android_environment: &'static str,
    /// Debian's multiarch tuples, which name folders below `lib`. The usual one is first.
    pub multiarch: &'static [&'static str],
    /// The soname of glibc's dynamic loader.
    pub glibc_loader: &'static str,
    /// Android's name for the ABI, which is a folder below `lib` in an APK.
    pub android_abi: &'static str,
}

impl MachineNames {
    /// The triple that names the folders and programs of a cross toolchain, such as
    /// `i686-linux-gnu`.
    pub fn toolchain_triple(&self, environment: &str) -> String {
        format!("{}-linux-{environment}", self.triple_archs[0])
    }
}

/// How to ask LLVM for a machine's code.
#[derive(Debug)]
pub struct LlvmTarget {
    /// What comes first in the triple.
    pub arch: &'static str,
    pub glibc_baseline: Baseline,
    pub android_baseline: Baseline,
    /// Without these features, the back end would pass or round floating-point numbers in another
    /// way.
    pub required_features: &'static str,
    /// The values of `-mcpu` whose code may run on a Cortex-A53, and so needs the workarounds for
    /// its errata.
    pub cortex_a53_cpus: &'static [&'static str],
    /// Whether the back end leaves out the unwind rules of the epilogues of a `minsize` function.
    pub minsize_omits_epilogue_rules: bool,
    /// LLVM's names for the callee-saved registers that may carry arguments. No prologue has a use
    /// for them, as one may have for a base pointer or for ARM's r4.
    pub homes: &'static [&'static str],
    /// Whether code that has unwind tables is smaller with frame pointers.
    pub wants_frame_pointers: bool,
}

/// The oldest processor that a system runs on.
#[derive(Clone, Copy, Debug)]
pub struct Baseline {
    pub cpu: &'static str,
    pub features: &'static str,
}

impl Arch {
    pub const ALL: [Arch; 4] = [Arch::AArch64, Arch::X86_64, Arch::I386, Arch::Arm];

    #[inline]
    pub fn machine(self) -> &'static Machine {
        match self {
            Arch::AArch64 => &aarch64::MACHINE,
            Arch::X86_64 => &x86::MACHINE_64,
            Arch::I386 => &x86::MACHINE_32,
            Arch::Arm => &arm::MACHINE,
        }
    }

    fn find(is_wanted: impl Fn(Arch) -> bool) -> Option<Arch> {
        Arch::ALL.into_iter().find(|&arch| is_wanted(arch))
    }

    /// The machine of a little-endian ELF file.
    pub fn from_elf(machine: u16, pointer_size: u8) -> Option<Arch> {
        Arch::find(|arch| {
            arch.object_format().machine == machine
                && arch.convention().pointer_size == pointer_size
        })
    }

    /// The machine that a linker's `-m` names.
    pub fn from_emulation(name: &str) -> Option<Arch> {
        Arch::find(|arch| arch.names().emulations.contains(&name))
    }

    /// The machine that the first part of a target triple names.
    pub fn from_triple_arch(name: &str) -> Option<Arch> {
        Arch::find(|arch| arch.names().triple_archs.contains(&name))
    }

    /// The machine whose libraries can hold code that LLVM compiles for `triple`.
    pub fn from_llvm_triple(triple: &str) -> Option<Arch> {
        let (name, system) = triple.split_once('-')?;
        let is_other_format = ["apple", "windows", "uefi"]
            .iter()
            .any(|word| system.contains(word));
        let has_narrow_pointers = system.ends_with("x32") || system.ends_with("ilp32");
        if is_other_format || has_narrow_pointers {
            return None;
        }
        Arch::from_triple_arch(name)
            .or_else(|| Arch::find(|arch| (arch.names().is_arch_variant)(name)))
    }

    pub fn from_android_abi(name: &str) -> Option<Arch> {
        Arch::find(|arch| arch.names().android_abi == name)
    }

    pub fn name(self) -> &'static str {
        self.names().sotrim
    }

    pub fn names(self) -> &'static MachineNames {
        &self.machine().names
    }

    /// The instruction set of code that does not name another.
    #[inline]
    pub fn inst_set(self) -> InstSet {
        self.machine().inst_sets[0]
    }

    /// The instruction set of a function whose address has no [tag](InstSet::address_tag).
    pub fn untagged_inst_set(self) -> InstSet {
        let mut sets = self.machine().inst_sets.iter().copied();
        sets.find(|set| set.address_tag() == 0)
            .unwrap_or(self.inst_set())
    }

    #[inline]
    pub fn convention(self) -> &'static Convention {
        self.machine().convention
    }

    #[inline]
    pub fn object_format(self) -> &'static ObjectFormat {
        &self.machine().object_format
    }

    #[inline]
    pub fn has_exception_index(self) -> bool {
        self.object_format().has_exception_index
    }

    pub fn loader(self) -> &'static LoaderAbi {
        &self.machine().loader
    }

    pub fn relocations(self) -> &'static dyn Relocations {
        self.machine().relocations
    }

    pub fn stubs(self) -> &'static dyn Stubs {
        self.machine().stubs
    }

    pub fn counting(self) -> Counting {
        (self.machine().counting)()
    }

    #[inline]
    pub fn got_base(self) -> Option<&'static dyn GotBase> {
        self.machine().got_base
    }
}

impl std::fmt::Display for Arch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_of_a_machine_leads_back_to_it() {
        for arch in Arch::ALL {
            let names = arch.names();
            assert_eq!(
                Arch::from_elf(arch.object_format().machine, arch.convention().pointer_size),
                Some(arch)
            );
            assert_eq!(Arch::from_android_abi(names.android_abi), Some(arch));
            for name in names.emulations {
                assert_eq!(Arch::from_emulation(name), Some(arch), "{name}");
            }
            for name in names.triple_archs.iter().chain([&arch.machine().llvm.arch]) {
                assert_eq!(
                    Arch::from_llvm_triple(&format!("{name}-unknown-linux-gnu")),
                    Some(arch),
                    "{name}"
                );
            }
            assert_eq!(Arch::from_llvm_triple(arch.counting().triple), Some(arch));
        }
    }

    #[test]
    fn bitcode_may_name_a_variant_but_no_other_abi() {
        assert_eq!(
            Arch::from_llvm_triple("thumbv8a-unknown-linux-gnueabihf"),
            Some(Arch::Arm)
        );
        assert_eq!(
            Arch::from_llvm_triple("i586-pc-linux-gnu"),
            Some(Arch::I386)
        );
        for triple in [
            "armv7eb-linux-gnueabi",
            "x86_64-linux-gnux32",
            "arm64-apple-macosx",
            "riscv64-linux-gnu",
        ] {
            assert_eq!(Arch::from_llvm_triple(triple), None, "{triple}");
        }
    }
}
