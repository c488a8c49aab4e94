//! `sotrim install` and `sotrim apk` alone, for a device. `scripts/installer` links LLVM into it.

/// Lifting frees much that the C library's allocator would hold on to.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sotrim::programs::sotrim_installer()
}
