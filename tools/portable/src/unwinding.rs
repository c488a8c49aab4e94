//! The assembly that C++'s exceptions need from the installer. The rest is in the library, from
//! `cxx/`.

use sotrim_isa::Arch;

/// As module-level assembly in LLVM's text.
pub fn source(arch: Arch, is_android: bool) -> String {
    let mut parts = vec![include_str!("../runtime/unwind/macros.s")];
    if is_android {
        parts.push(match arch {
            Arch::AArch64 => include_str!("../runtime/unwind/aarch64.s"),
            Arch::X86_64 => include_str!("../runtime/unwind/x86_64.s"),
            Arch::Arm => include_str!("../runtime/unwind/arm.s"),
            Arch::I386 => include_str!("../runtime/unwind/i386.s"),
        });
    }
    if arch == Arch::Arm {
        parts.push(include_str!("../runtime/unwind/arm_cleanup.s"));
    }
    let lines = parts.into_iter().flat_map(str::lines);
    lines
        .filter(|line| !line.starts_with("//"))
        .map(|line| line.replace('\\', "\\5C").replace('"', "\\22"))
        .map(|line| format!("module asm \"{line}\"\n"))
        .collect()
}
