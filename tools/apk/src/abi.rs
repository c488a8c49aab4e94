//! Where an APK keeps the libraries of each ABI.

use sotrim_isa::Arch;

/// The ABIs that sotrim has no back end for. Their libraries are dropped like any other foreign
/// ones.
const OTHER_ABIS: [&str; 4] = ["armeabi", "mips", "mips64", "riscv64"];

pub(crate) fn folder(arch: Arch) -> String {
    format!("lib/{}", arch.names().android_abi)
}

pub(crate) fn is_abi(folder: &str) -> bool {
    Arch::from_android_abi(folder).is_some() || OTHER_ABIS.contains(&folder)
}
