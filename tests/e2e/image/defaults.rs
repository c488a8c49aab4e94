//! A root stays open to what is installed later, and to its own loader.

use super::{functions, native, row, two_layers};
use crate::support::{SOTRIM, Sandbox};

#[test]
fn a_program_that_is_installed_later_finds_its_exports() {
    let sandbox = native();
    two_layers(&sandbox);
    sandbox.write("root/var/lib/dpkg/status", "");
    sandbox.root_program(
        "../later",
        "int upper_spare(void);",
        "upper_spare()",
        "root/lib/libupper.so",
    );
    for options in ["", "--keep-exports", "--keep=upper_live"] {
        let report = sandbox.open_image(options);
        assert_eq!(sandbox.run("later", "out/lib").success(), "1");
        sandbox.assert_image_prints("bin/app", "42");
        assert_eq!(
            sandbox.exports_in_image("lib/liblower.so"),
            "lower_dead lower_live lower_spare"
        );
        assert!(
            report["output_bytes"].as_u64() < report["input_bytes"].as_u64(),
            "{report}"
        );
        assert!(
            !report["warnings"].to_string().contains("package manager"),
            "{report}"
        );
    }
    sandbox.assert_refuses(
        SOTRIM,
        "image root -o new --keep-exports --drop-exports",
        2,
        "cannot be used with",
    );
}

#[test]
fn dropping_exports_beside_a_package_manager_draws_a_warning() {
    for (file, name) in [
        ("var/lib/dpkg/status", "dpkg"),
        ("lib/apk/db/installed", "apk"),
        ("usr/lib/sysimage/rpm/rpmdb.sqlite", "rpm"),
        ("bin/opkg", "opkg"),
        ("usr/bin/pacman", "pacman"),
        ("usr/share/doc/dpkg", ""),
    ] {
        let sandbox = native();
        sandbox.write(&format!("root/{file}"), "");
        let outcome = sandbox.sotrim("image root -o out --drop-exports --quiet");
        let warns = outcome
            .stderr
            .contains(&format!("warning: the root has the package manager {name}"));
        assert!(
            outcome.code == Some(0) && warns != name.is_empty(),
            "{outcome:?}"
        );
    }
}

/// A program without libc, which shows its family by its loader alone.
fn bare_program(sandbox: &Sandbox, path: &str, loader: &str, library: &str) {
    sandbox.write("start.c", "void _start(void) {}");
    let flags = format!("-nostdlib -fuse-ld=lld -Wl,--no-as-needed,-dynamic-linker,{loader}");
    sandbox.tool(&format!(
        "clang-22 {flags} start.c root/lib/{library} -o root/{path}"
    ));
}

#[test]
fn a_loader_that_is_not_the_roots_is_refused() {
    for (interpreter, family, own, others) in [
        (
            "/lib/ld-linux.so.2",
            "glibc",
            "glibc-2.36",
            ["musl-1.2.4", "android-30"],
        ),
        (
            "/lib/ld-musl-any.so.1",
            "musl",
            "musl-1.2.4",
            ["glibc-2.36", "android-30"],
        ),
        (
            "/system/bin/linker64",
            "Android",
            "android-30",
            ["glibc-2.36", "musl-1.2.4"],
        ),
    ] {
        let sandbox = native();
        sandbox.root_library("lib/libx.so", &functions("x"), "-nostdlib");
        bare_program(&sandbox, "app", interpreter, "libx.so");
        for loader in others {
            let message = format!("root/app is for {family}");
            sandbox.assert_refuses(
                SOTRIM,
                &format!("image root -o out --loader={loader}"),
                1,
                &message,
            );
        }
        sandbox.open_image(&format!("--loader={own}"));
    }

    let sandbox = native();
    sandbox.root_library("lib/libx.so", &functions("x"), "-Wl,--no-as-needed -lc");
    sandbox.assert_refuses(
        SOTRIM,
        "image root -o out --loader=android-30",
        1,
        "libx.so is for glibc",
    );
    sandbox.root_library("lib/libc.so.6", &functions("old"), "-nostdlib");
    sandbox.assert_refuses(
        SOTRIM,
        "image root -o out --loader=glibc-2.36",
        1,
        "libc.so.6 is older than glibc 2.36",
    );
    sandbox.open_image("--loader=glibc-2.31");
}

#[test]
fn what_a_guest_of_another_family_loads_is_copied() {
    let sandbox = native();
    for name in ["libown.so", "libguest.so"] {
        sandbox.root_library(&format!("lib/{name}"), &functions("x y"), "-nostdlib");
    }
    bare_program(&sandbox, "first", "/lib/ld-linux.so.2", "libown.so");
    bare_program(&sandbox, "second", "/lib/ld-linux.so.2", "libguest.so");
    bare_program(&sandbox, "guest", "/lib/ld-musl-any.so.1", "libguest.so");
    let report = sandbox.open_image("--loader=glibc-2.36");
    assert_eq!(row(&report, "lib/libown.so")["status"], "compacted");
    assert!(sandbox.read("out/lib/libguest.so") == sandbox.read("root/lib/libguest.so"));
}

#[test]
fn programs_are_compacted_and_keep_their_exports() {
    let sandbox = native();
    sandbox.root_library("lib/libx.so", &functions("x y"), "");
    let declarations = format!("int x(void); {}", functions("for_plug_ins"));
    for name in ["app", "signed"] {
        let flags = "root/lib/libx.so -Wl,-z,max-page-size=4096";
        sandbox.root_program(&format!("bin/{name}"), &declarations, "x()", flags);
    }
    sandbox.write("root/bin/.signed.hmac", "00");
    let report = sandbox.open_image("");
    let [app, signed] = &report["programs"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    assert_eq!([&app["status"], &signed["status"]], ["compacted", "copied"]);
    assert!(sandbox.read("out/bin/app").len() < sandbox.read("root/bin/app").len());
    assert!(sandbox.read("out/bin/signed") == sandbox.read("root/bin/signed"));
    assert!(sandbox.exports_in_image("bin/app").contains("for_plug_ins"));
    sandbox.assert_image_prints("bin/app", "1");
}
