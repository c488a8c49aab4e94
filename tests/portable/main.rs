//! `sotrim cc`, `sotrim c++`, `sotrim install` and `sotrim apk`.

mod abi;
mod android_headers;
mod apk;
mod bionic;
mod cc;
mod counts;
mod cxx;
mod headers;
mod install;
mod libc;
mod mips;
mod mips_headers;
mod signatures;
#[path = "../support/mod.rs"]
pub mod support;

use crate::support::{Sandbox, Target};

/// Where portable files are made. They are the same for every target.
fn workshop() -> Sandbox {
    Sandbox::new(&Target::X86_64)
}

/// A sandbox for `target`, with `libsubject.abc` from the workshop installed in it as
/// `libsubject.so`.
#[track_caller]
fn installed(workshop: &Sandbox, target: &'static Target, options: &str) -> Sandbox {
    let device = Sandbox::new(target);
    device.write("libsubject.abc", workshop.read("libsubject.abc"));

    let outcome = device.sotrim(&format!(
        "install libsubject.abc --target {} {options} --verify -o libsubject.so",
        target.triple
    ));
    assert_eq!(outcome.stderr, "", "{} is not silent", outcome.command);
    outcome.success();
    device
}

/// The header of a portable library.
fn header(bytes: &[u8]) -> serde_json::Value {
    let length = u32::from_le_bytes(bytes[16..20].try_into().unwrap());
    serde_json::from_slice(&bytes[20..][..length as usize]).unwrap()
}

/// Makes `ndk/libc.so`, which has these names and no working code, as the NDK's has.
fn stub_bionic(device: &Sandbox, names: &str) {
    let source: String = names
        .split_whitespace()
        .map(|name| format!("void {name}(void) {{}}\n"))
        .collect();
    device.write("ndk/libc.c", source);
    let target = device.target.triple;
    device.tool(&format!(
        "clang-22 --target={target} -w -fno-builtin -fPIC -shared -nostdlib -fuse-ld=lld -Wl,-soname,libc.so ndk/libc.c -o ndk/libc.so"
    ));
}

/// As [`installed`], for level 21, whose libraries glibc's loader can run if they call only what
/// glibc shares.
#[track_caller]
fn installed_for_android(workshop: &Sandbox, target: &'static Target, libc_names: &str) -> Sandbox {
    const ARM_SOFT_FLOAT: (usize, u8) = (37, 2);
    let device = Sandbox::new(target);
    stub_bionic(&device, libc_names);
    device.write("libsubject.abc", workshop.read("libsubject.abc"));
    let triple = target.android_triple(21);
    device
        .sotrim(&format!(
            "install libsubject.abc --target {triple} --sysroot ndk --effort fast -o libsubject.so"
        ))
        .success();
    if target.name == "arm" {
        // The loader for hard floats would pass over the file.
        let mut bytes = device.read("libsubject.so");
        assert_eq!(
            std::mem::take(&mut bytes[ARM_SOFT_FLOAT.0]),
            ARM_SOFT_FLOAT.1
        );
        device.write("libsubject.so", bytes);
    }
    device
}
