//! Builds the program that gcc's plug-in runs in, and the C++ shim against the LLVM that llvm-sys
//! found.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=shim");
    build_gcc_host();
    if cfg!(feature = "llvm") {
        build_llvm_shim();
    }
}

fn build_gcc_host() {
    let program = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it")).join("gcc_host");
    let compiler = cc::Build::new().opt_level(1).debug(false).get_compiler();
    let mut command = Command::new(compiler.path());
    // It calls dlopen, so it is linked dynamically even if sotrim is not.
    command.args(compiler.args().iter().filter(|&flag| flag != "-static"));
    command
        .args(["shim/gcc_host.c", "-s", "-ldl", "-o"])
        .arg(program);
    assert!(
        command.status().expect("the C compiler runs").success(),
        "gcc_host.c does not compile"
    );
}

fn build_llvm_shim() {
    let Some(config) = env::var_os("DEP_LLVM_22_CONFIG_PATH") else {
        println!(
            "cargo::error=LLVM 22 was not found. Install llvm-22-dev, or build with --no-default-features."
        );
        return;
    };
    let output = Command::new(config)
        .arg("--cxxflags")
        .output()
        .expect("llvm-config runs");
    let mut build = cc::Build::new();
    // Most of the shim only forwards calls, so optimising it further would cost build time and gain
    // nothing.
    let is_debug = env::var("OPT_LEVEL").is_ok_and(|level| level == "0");
    let files = [
        "shim",
        "split",
        "calls",
        "frames",
        "by_size",
        "inlining",
        "trials",
        "merge",
        "tables",
        "homes",
        "homes_in_code",
        "palette",
        "recolour",
    ];
    build
        .cpp(true)
        .opt_level(u32::from(!is_debug))
        .debug(false)
        .warnings(false)
        .files(files.map(|name| format!("shim/{name}.cpp")));
    for flag in String::from_utf8_lossy(&output.stdout).split_whitespace() {
        build.flag(flag);
    }
    build.compile("sotrim_shim");
}
