//! The machines that tests run on.

#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    /// As in the names of the cases' assembly files.
    pub name: &'static str,
    pub triple: &'static str,
    pub flags: &'static [&'static str],
    pub qemu: &'static str,
}

impl Target {
    pub const AARCH64: Target = Target {
        name: "aarch64",
        triple: "aarch64-linux-gnu",
        flags: &[],
        qemu: "qemu-aarch64",
    };
    pub const X86_64: Target = Target {
        name: "x86_64",
        triple: "x86_64-linux-gnu",
        flags: &[],
        qemu: "qemu-x86_64",
    };
    pub const ARM: Target = Target {
        name: "arm",
        triple: "arm-linux-gnueabihf",
        flags: &["-march=armv7-a+fp", "-mthumb", "-funwind-tables"],
        qemu: "qemu-arm",
    };
    pub const I686: Target = Target {
        name: "i686",
        triple: "i686-linux-gnu",
        flags: &["-mssse3", "-mfpmath=sse"],
        qemu: "qemu-i386",
    };

    pub const ALL: &[Target] = &[Target::AARCH64, Target::X86_64, Target::ARM, Target::I686];

    /// sotrim's own name for it.
    pub fn machine(&self) -> &'static str {
        if *self == Target::I686 {
            "i386"
        } else {
            self.name
        }
    }

    /// Its place in [`Target::ALL`].
    pub fn number(&self) -> usize {
        Target::ALL
            .iter()
            .position(|target| target == self)
            .expect("every target is listed")
    }

    pub fn android_triple(&self, level: u32) -> String {
        let system = self
            .triple
            .replace("gnueabihf", "androideabi")
            .replace("gnu", "android");
        format!("{}{level}", system.replace("arm-", "armv7a-"))
    }

    pub fn is_native(&self) -> bool {
        self.name == std::env::consts::ARCH
    }
}

/// All targets, or those that `SOTRIM_TEST_TARGETS` lists.
pub fn targets() -> Vec<&'static Target> {
    let Ok(names) = std::env::var("SOTRIM_TEST_TARGETS") else {
        return Target::ALL.iter().collect();
    };
    let find = |name| {
        Target::ALL
            .iter()
            .find(|target| target.name == name)
            .unwrap_or_else(|| panic!("no target {name}"))
    };
    names.split(',').map(find).collect()
}
