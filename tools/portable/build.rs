//! Embeds the support library's sources, builds the C++ shim against the LLVM that llvm-sys found,
//! and compiles the adapter for MIPS to bitcode.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=libc");
    let root = env::current_dir().unwrap().join("libc");
    let mut files = Vec::new();
    collect(&root, &mut files);
    files.sort();
    let entry = |file: &PathBuf| {
        format!(
            "({:?}, include_str!({file:?})),",
            file.strip_prefix(&root).unwrap()
        )
    };
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(
        out.join("libc.rs"),
        format!("&[{}]", files.iter().map(entry).collect::<String>()),
    )
    .unwrap();
    #[cfg(feature = "llvm")]
    build_shim(&out);
    build_mips_adapter(&out.join("mips.bc"));
}

/// A build whose LLVM has no back end for MIPS, or that has no clang, sets this variable.
fn wants_mips() -> bool {
    println!("cargo::rerun-if-env-changed=SOTRIM_NO_MIPS");
    cfg!(feature = "llvm") && env::var_os("SOTRIM_NO_MIPS").is_none()
}

/// The file is empty in a build without MIPS.
fn build_mips_adapter(bitcode: &Path) {
    const FLAGS: &str = "--target=mipsel-linux-gnu -std=gnu17 -Os -fPIC -fexceptions -fno-strict-aliasing -Wall \
        -nostdlibinc -isystem libc/include -emit-llvm -c mips/adapter.c -o";
    println!("cargo::rerun-if-changed=mips");
    if !wants_mips() {
        return fs::write(bitcode, []).unwrap();
    }
    let clang = env::var_os("SOTRIM_CLANG").unwrap_or("clang-22".into());
    let mut command = std::process::Command::new(&clang);
    match command.args(FLAGS.split_whitespace()).arg(bitcode).status() {
        Ok(status) => assert!(status.success(), "mips/adapter.c does not compile"),
        Err(cause) => println!(
            "cargo::error=cannot run {}: {cause}. Install clang-22, or set SOTRIM_NO_MIPS=1.",
            clang.display()
        ),
    }
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            collect(&path, files)
        } else {
            files.push(path)
        }
    }
}

#[cfg(feature = "llvm")]
fn build_shim(out: &Path) {
    println!("cargo::rerun-if-changed=shim");
    // Without it, the crate that compiles bitcode says what to install.
    let Some(config) = env::var_os("DEP_LLVM_22_CONFIG_PATH") else {
        return;
    };
    // A change to the support library alone also runs this script, and need not wait for the
    // compiler.
    let mut sources = vec![env::current_exe().unwrap(), PathBuf::from(&config)];
    collect("shim".as_ref(), &mut sources);
    let modified = |path: &PathBuf| fs::metadata(path).and_then(|file| file.modified()).ok();
    let name = if wants_mips() {
        "sotrim_portable_shim"
    } else {
        "sotrim_portable_shim_without_mips"
    };
    let library = out.join(format!("lib{name}.a"));
    if modified(&library) > sources.iter().map(modified).max().flatten() {
        println!("cargo::rustc-link-search=native={}", out.display());
        println!("cargo::rustc-link-lib=static={name}");
        return;
    }
    let output = std::process::Command::new(config)
        .arg("--cxxflags")
        .output()
        .expect("llvm-config runs");
    let mut build = cc::Build::new();
    // Nearly all the time is spent inside LLVM, so optimising the shim would only cost build time.
    build
        .cpp(true)
        .opt_level(0)
        .debug(false)
        .warnings(false)
        .file("shim/shim.cpp");
    for flag in String::from_utf8_lossy(&output.stdout).split_whitespace() {
        build.flag(flag);
    }
    if !wants_mips() {
        build.define("SOTRIM_NO_MIPS", None);
    }
    build.compile(name);
}
