//! Android's names for machines.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abi {
    /// The folder below `lib/`.
    pub name: &'static str,
    pub elf_machine: u16,
    triple: &'static str,
}

impl Abi {
    pub const ALL: [Abi; 4] = [
        Abi { name: "arm64-v8a", elf_machine: 183, triple: "aarch64-linux-android" },
        Abi { name: "armeabi-v7a", elf_machine: 40, triple: "armv7a-linux-androideabi" },
        Abi { name: "x86_64", elf_machine: 62, triple: "x86_64-linux-android" },
        Abi { name: "x86", elf_machine: 3, triple: "i686-linux-android" },
    ];

    pub fn triple(self, api_level: u32) -> String {
        format!("{}{api_level}", self.triple)
    }

    pub fn entry_name(self, file: &str) -> String {
        format!("lib/{}/{file}", self.name)
    }

    /// Also knows the ABIs that sotrim has no back end for, so that their libraries are dropped too.
    pub(crate) fn is_known(folder: &str) -> bool {
        Abi::ALL.iter().any(|abi| abi.name == folder) || ["armeabi", "mips", "mips64", "riscv64"].contains(&folder)
    }
}
