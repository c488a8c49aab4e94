//! The systems that portable bitcode installs on.

use std::str::FromStr;

use crate::Error;

/// The numbers are those of `libc/support/support.h`, and are stored in `.abc` files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    Aarch64 = 1,
    X86_64 = 2,
    Arm = 3,
    I386 = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub machine: Machine,
    /// The API level. Without one the system has glibc.
    pub android: Option<u32>,
}

/// The first level with 64-bit machines, and with the 64-bit file functions that the support library calls.
const FIRST_ANDROID_LEVEL: u32 = 21;

impl FromStr for Target {
    type Err = Error;

    fn from_str(triple: &str) -> Result<Target, Error> {
        let unknown = || {
            Error::Usage(format!(
                "unknown target {triple}: use aarch64-linux-gnu, x86_64-linux-gnu, arm-linux-gnueabihf or \
                 i686-linux-gnu, or one with an API level such as aarch64-linux-android24 or armv7a-linux-androideabi24"
            ))
        };
        let ([machine, "linux", system] | [machine, "unknown" | "pc" | "none", "linux", system]) =
            triple.split('-').collect::<Vec<_>>()[..]
        else {
            return Err(unknown());
        };
        let machine = match machine {
            "aarch64" | "arm64" => Machine::Aarch64,
            "x86_64" => Machine::X86_64,
            "arm" | "armv7" | "armv7a" | "thumbv7" => Machine::Arm,
            "i386" | "i686" => Machine::I386,
            _ => return Err(unknown()),
        };
        let (gnu, android) = if machine == Machine::Arm { ("gnueabihf", "androideabi") } else { ("gnu", "android") };
        if system == gnu {
            return Ok(Target { machine, android: None });
        }
        let level = system.strip_prefix(android).and_then(|level| level.parse::<u16>().ok()).ok_or_else(unknown)?;
        if u32::from(level) < FIRST_ANDROID_LEVEL {
            return Err(Error::Usage(format!("{triple}: the lowest API level is {FIRST_ANDROID_LEVEL}")));
        }
        Ok(Target { machine, android: Some(level.into()) })
    }
}

impl Target {
    /// The system that sotrim was built for, if it is one of ours.
    pub fn host() -> Option<Target> {
        let system = if cfg!(target_arch = "arm") { "gnueabihf" } else { "gnu" };
        let machine = if cfg!(target_arch = "x86") { "i686" } else { std::env::consts::ARCH };
        format!("{machine}-linux-{system}").parse().ok().filter(|_| cfg!(target_env = "gnu"))
    }

    pub fn is_wide(self) -> bool {
        matches!(self.machine, Machine::Aarch64 | Machine::X86_64)
    }

    /// What the folders of cross compilers and of the NDK are called.
    pub fn folder_name(self) -> String {
        let machine = match self.machine {
            Machine::Aarch64 => "aarch64",
            Machine::X86_64 => "x86_64",
            Machine::Arm => "arm",
            Machine::I386 => "i686",
        };
        let system = match (self.android, self.machine) {
            (None, Machine::Arm) => "gnueabihf",
            (None, _) => "gnu",
            (Some(_), Machine::Arm) => "androideabi",
            (Some(_), _) => "android",
        };
        format!("{machine}-linux-{system}")
    }

    pub(crate) fn llvm_triple(self) -> String {
        let level = self.android.map(|level| level.to_string()).unwrap_or_default();
        self.folder_name().replace("arm-", "thumbv7-").replace("-linux", "-unknown-linux") + &level
    }

    /// The oldest CPU of the target, and its features.
    pub(crate) fn baseline(self) -> (&'static str, &'static str) {
        match (self.machine, self.android.is_some()) {
            (Machine::Aarch64, _) => ("generic", "+v8a,+neon,+fix-cortex-a53-835769"),
            (Machine::X86_64, false) => ("x86-64", ""),
            (Machine::X86_64, true) => ("x86-64", "+sse4.2,+popcnt,+cx16"),
            (Machine::Arm, false) => ("generic", "+vfp3d16,-neon,-d32"),
            (Machine::Arm, true) => ("generic", "+neon"),
            (Machine::I386, false) => ("i686", "+sse2"),
            (Machine::I386, true) => ("i686", "+ssse3"),
        }
    }

    /// Without these a back end would pass floating-point numbers, or round them, in another way.
    pub(crate) fn required_features(self) -> &'static str {
        match self.machine {
            Machine::Aarch64 => "+fp-armv8",
            Machine::X86_64 => "+64bit,+sse2,+x87,-soft-float",
            Machine::Arm => "+vfp2,+thumb2,+thumb-mode,-mclass,-soft-float",
            Machine::I386 => "+sse2,+x87,-soft-float",
        }
    }

    /// Pairs of a portable function's name, and of the name under which this target's libc has it.
    pub(crate) fn libc_names(self) -> Vec<(String, String)> {
        // The portable off_t, ino_t and their kin are 64 bits wide. Each of these has a twin that ends in 64.
        const LARGE: &str = "alphasort creat fgetpos fseeko fsetpos fstat fstatat ftello ftruncate lockf \
            lseek lstat mmap nftw posix_fadvise posix_fallocate pread pwrite readdir scandir stat truncate \
            readdir_r=readdir64_r";
        // bionic's own always open a file for any size.
        const GLIBC_LARGE: &str =
            "fcntl fopen freopen fstatvfs glob globfree mkostemp mkstemp open openat statvfs tmpfile";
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
            (None, false) => &[GLIBC, LARGE, GLIBC_LARGE],
            (Some(_), true) => &[BIONIC, BIONIC_64],
            (Some(_), false) => &[BIONIC, BIONIC_32, LARGE],
        };
        let pair = |entry: &str| match entry.split_once('=') {
            Some((portable, native)) => (portable.into(), native.into()),
            None => (entry.into(), format!("{entry}64")),
        };
        lists.iter().flat_map(|list| list.split_whitespace()).map(pair).collect()
    }
}
