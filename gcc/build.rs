//! Builds the program that the plug-in runs in.

use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=host.c");
    let program = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it")).join("host");
    let compiler = cc::Build::new().opt_level(1).debug(false).get_compiler();
    let mut command = std::process::Command::new(compiler.path());
    // It calls dlopen, so it is linked dynamically even if sotrim is not.
    command.args(compiler.args().iter().filter(|&flag| flag != "-static"));
    let status = command.args(["host.c", "-s", "-ldl", "-o"]).arg(program).status().expect("the C compiler runs");
    assert!(status.success(), "host.c does not compile");
}
