//! Builds the C++ shim against the LLVM that llvm-sys found.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    let Some(config) = std::env::var_os("DEP_LLVM_22_CONFIG_PATH") else {
        println!("cargo::error=LLVM 22 was not found. Install llvm-22-dev, or build with --no-default-features.");
        return;
    };
    let output = Command::new(config).arg("--cxxflags").output().expect("llvm-config runs");
    let mut build = cc::Build::new();
    // The shim only forwards calls, so optimising it would cost build time and gain nothing.
    build.cpp(true).opt_level(0).debug(false).warnings(false).files(["shim/shim.cpp", "shim/split.cpp"]);
    for flag in String::from_utf8_lossy(&output.stdout).split_whitespace() {
        build.flag(flag);
    }
    build.compile("sotrim_shim");
}
