//! The systems that portable bitcode installs on.

use std::str::FromStr;

use sotrim_isa::{Arch, Baseline};

use crate::format::Variant;
use crate::{Error, mips};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstallMachine {
    /// sotrim links and compacts its libraries itself.
    Compacted(Arch),
    Mipsel,
}

/// What portable bitcode needs for one machine, beyond the machine's own description.
pub(crate) struct Port {
    /// The value of `__sotrim_machine`. The support library in stored `.abc` files compares it with
    /// the numbers in `libc/support/support.h`.
    pub number: u32,
    /// The modules of a library that suit the machine, best first.
    pub variants: &'static [Variant],
    pub helpers: RuntimeHelpers,
}

/// The functions that the back end calls for arithmetic that the machine lacks.
pub(crate) enum RuntimeHelpers {
    /// libgcc's, for integers of 128 bits.
    Int128,
    /// libgcc's, for integers of 64 bits.
    Int64,
    /// Those of ARM's run-time ABI.
    Aeabi,
    /// As `Int64`, with conversions to and from real numbers.
    Mips,
}

impl Port {
    pub fn of(machine: InstallMachine) -> Port {
        let InstallMachine::Compacted(arch) = machine else {
            return Port {
                helpers: RuntimeHelpers::Mips,
                ..Port::of(InstallMachine::Compacted(Arch::Arm))
            };
        };
        match arch {
            Arch::AArch64 => Port {
                number: 1,
                variants: &[Variant::Wide],
                helpers: RuntimeHelpers::Int128,
            },
            Arch::X86_64 => Port {
                number: 2,
                variants: &[Variant::Wide],
                helpers: RuntimeHelpers::Int128,
            },
            Arch::Arm => Port {
                number: 3,
                variants: &[Variant::Narrow],
                helpers: RuntimeHelpers::Aeabi,
            },
            Arch::I386 => Port {
                number: 4,
                variants: &[Variant::I386, Variant::Narrow],
                helpers: RuntimeHelpers::Int64,
            },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstallTarget {
    pub machine: InstallMachine,
    /// The API level. Without one the system has glibc.
    pub android: Option<u32>,
}

/// The first level with 64-bit machines, and with the 64-bit file functions that the support
/// library calls.
const FIRST_ANDROID_LEVEL: u32 = 21;

impl FromStr for InstallTarget {
    type Err = Error;

    fn from_str(triple: &str) -> Result<InstallTarget, Error> {
        let unknown = || {
            Error::Usage(format!(
                "unknown target {triple}: use aarch64-linux-gnu, x86_64-linux-gnu, arm-linux-gnueabihf, \
                 i686-linux-gnu or mipsel-linux-gnu, or one with an API level such as aarch64-linux-android24 or armv7a-linux-androideabi24"
            ))
        };
        let ([machine, "linux", system] | [machine, "unknown" | "pc" | "none", "linux", system]) =
            triple.split('-').collect::<Vec<_>>()[..]
        else {
            return Err(unknown());
        };
        if (machine, system) == ("mipsel", "gnu") {
            return Ok(InstallTarget {
                machine: InstallMachine::Mipsel,
                android: None,
            });
        }
        let arch = Arch::from_triple_arch(machine).ok_or_else(unknown)?;
        let machine = InstallMachine::Compacted(arch);
        if system == arch.names().gnu_environments[0] {
            return Ok(InstallTarget {
                machine,
                android: None,
            });
        }
        let level = system
            .strip_prefix(arch.names().android_environment)
            .and_then(|level| level.parse::<u16>().ok())
            .ok_or_else(unknown)?;
        if u32::from(level) < FIRST_ANDROID_LEVEL {
            return Err(Error::Usage(format!(
                "{triple}: the lowest API level is {FIRST_ANDROID_LEVEL}"
            )));
        }
        Ok(InstallTarget {
            machine,
            android: Some(level.into()),
        })
    }
}

impl InstallTarget {
    /// The system that sotrim was built for, if it is one of ours.
    pub fn host() -> Option<InstallTarget> {
        if !cfg!(target_env = "gnu") {
            return None;
        }
        let name = if cfg!(target_arch = "x86") {
            "i686"
        } else {
            std::env::consts::ARCH
        };
        Some(InstallTarget {
            machine: InstallMachine::Compacted(Arch::from_triple_arch(name)?),
            android: None,
        })
    }

    /// sotrim's description of the machine, if it has one.
    pub fn arch(self) -> Option<Arch> {
        match self.machine {
            InstallMachine::Compacted(arch) => Some(arch),
            InstallMachine::Mipsel => None,
        }
    }

    /// Whether pointers have 64 bits.
    pub fn is_wide(self) -> bool {
        self.arch()
            .is_some_and(|arch| arch.convention().pointer_size == 8)
    }

    /// What comes last in the target's triples, but for the API level.
    fn environment(self) -> &'static str {
        match (self.machine, self.android) {
            (InstallMachine::Compacted(arch), Some(_)) => arch.names().android_environment,
            (InstallMachine::Compacted(arch), None) => arch.names().gnu_environments[0],
            (InstallMachine::Mipsel, _) => "gnu",
        }
    }

    /// What the folders of cross compilers and of the NDK are called.
    pub fn folder_name(self) -> String {
        match self.machine {
            InstallMachine::Compacted(arch) => arch.names().toolchain_triple(self.environment()),
            InstallMachine::Mipsel => "mipsel-linux-gnu".into(),
        }
    }

    /// The file name of glibc's loader.
    pub fn glibc_loader(self) -> &'static str {
        match self.machine {
            InstallMachine::Compacted(arch) => arch.names().glibc_loader,
            InstallMachine::Mipsel => "ld.so.1",
        }
    }

    /// Its libraries' `e_machine`.
    pub(crate) fn elf_machine(self) -> u16 {
        match self.machine {
            InstallMachine::Compacted(arch) => arch.object_format().machine,
            InstallMachine::Mipsel => object::elf::EM_MIPS.0,
        }
    }

    pub(crate) fn llvm_triple(self) -> String {
        let level = self
            .android
            .map(|level| level.to_string())
            .unwrap_or_default();
        let machine = match self.machine {
            InstallMachine::Compacted(arch) => arch.machine().llvm.arch,
            InstallMachine::Mipsel => "mipsel",
        };
        format!("{machine}-unknown-linux-{}{level}", self.environment())
    }

    pub(crate) fn baseline(self) -> Baseline {
        match (self.machine, self.android) {
            (InstallMachine::Compacted(arch), Some(_)) => arch.machine().llvm.android_baseline,
            (InstallMachine::Compacted(arch), None) => arch.machine().llvm.glibc_baseline,
            (InstallMachine::Mipsel, _) => mips::BASELINE,
        }
    }

    pub(crate) fn required_features(self) -> &'static str {
        match self.machine {
            InstallMachine::Compacted(arch) => arch.machine().llvm.required_features,
            InstallMachine::Mipsel => mips::REQUIRED_FEATURES,
        }
    }

    /// Pairs of a portable function's name, and of the name under which this target's libc has it.
    pub(crate) fn libc_names(self) -> Vec<(String, String)> {
        // The portable off_t, ino_t and their kin are 64 bits wide. Each of these has a twin that
        // ends in 64.
        const LARGE: &str = "alphasort creat fgetpos fseeko fsetpos fstat fstatat ftello ftruncate lockf \
            lseek lstat mmap nftw posix_fadvise posix_fallocate pread pwrite readdir scandir stat truncate \
            readdir_r=readdir64_r";
        // bionic's own always open a file for any size.
        const GLIBC_LARGE: &str = "fcntl fopen freopen fstatvfs glob globfree mkostemp mkstemp open openat statvfs tmpfile";
        const GLIBC: &str = "basename=__xpg_basename sigpause=__xpg_sigpause sigsetjmp=__sigsetjmp strerror_r=__xpg_strerror_r \
            __gnu_strerror_r=strerror_r vfscanf=__isoc99_vfscanf vsscanf=__isoc99_vsscanf \
            vfwscanf=__isoc99_vfwscanf vswscanf=__isoc99_vswscanf";
        const BIONIC: &str = "__errno_location=__errno _pthread_cleanup_push=__pthread_cleanup_push \
            _pthread_cleanup_pop=__pthread_cleanup_pop";
        // These are in `runtime/`.
        const BIONIC_32: &str = "statvfs=__sotrim_statvfs fstatvfs=__sotrim_fstatvfs";
        const BIONIC_64: &str = "getnameinfo=__sotrim_getnameinfo";
        let lists: &[&str] = match (self.android, self.is_wide()) {
            (None, true) => &[GLIBC],
            _ if self.machine == InstallMachine::Mipsel => {
                &[GLIBC, LARGE, GLIBC_LARGE, mips::INTRINSIC_NAMES]
            }
            (None, false) => &[GLIBC, LARGE, GLIBC_LARGE],
            (Some(_), true) => &[BIONIC, BIONIC_64],
            (Some(_), false) => &[BIONIC, BIONIC_32, LARGE],
        };
        let pair = |entry: &str| match entry.split_once('=') {
            Some((portable, native)) => (portable.into(), native.into()),
            None => (entry.into(), format!("{entry}64")),
        };
        lists
            .iter()
            .flat_map(|list| list.split_whitespace())
            .map(pair)
            .collect()
    }
}
