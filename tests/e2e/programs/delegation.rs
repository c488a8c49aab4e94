//! `sotrim-ld` under the name `ld`, and the links that it hands on.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::{assert_fails, assert_library_works, ld, native, prepared};
use crate::support::{Compiler, SOTRIM_LD, execute, targets};

#[test]
fn gcc_links_libraries_and_programs_through_a_link_named_ld() {
    for target in targets() {
        let sandbox = prepared(target, Compiler::Gcc);
        std::fs::create_dir(sandbox.path("tools")).unwrap();
        symlink(SOTRIM_LD, sandbox.path("tools/ld")).unwrap();
        let gcc = |words: &str| {
            let common = [
                "-Btools",
                "-Wl,--icf=all,--fatal-warnings,--stats=stats.json",
            ];
            execute(
                sandbox
                    .driver(Compiler::Gcc, false)
                    .args(common)
                    .args(words.split(' ')),
            )
            .success()
        };
        gcc("-r lib.o -o partial.o");
        assert!(!sandbox.path("stats.json").exists());
        gcc("-shared partial.o -o lib.so");
        assert!(sandbox.path("stats.json").exists());
        gcc("main.c lib.so -o main");
        assert_eq!(sandbox.run("main", ".").success(), "42");
    }
}

#[test]
fn a_program_goes_to_the_linker_that_the_driver_would_have_run() {
    let sandbox = native();
    std::fs::create_dir(sandbox.path("tools")).unwrap();
    for name in ["ld", "ld.lld"] {
        symlink(SOTRIM_LD, sandbox.path("tools").join(name)).unwrap();
    }
    for (compiler, option, is_lld) in [
        (Compiler::Gcc, "-O1", false),
        (Compiler::Gcc, "-fuse-ld=lld", true),
        (Compiler::Clang, "-O1", false),
        (Compiler::Clang, "-flto", true),
        (Compiler::Clang, "-Wl,--undefined-glob=a*", true),
    ] {
        execute(sandbox.driver(compiler, false).args([
            "-Btools", "-no-pie", option, "main.c", "lib.o", "-o", "main",
        ]))
        .success();
        assert_eq!(sandbox.run("main", ".").success(), "42");
        assert_eq!(
            sandbox.tool("readelf -p .comment main").contains("LLD"),
            is_lld,
            "{compiler:?} {option}"
        );
    }
}

#[test]
fn clang_links_a_program_from_bitcode() {
    let sandbox = native();
    let mut clang = sandbox.driver(Compiler::Clang, false);
    clang.args([
        "-flto",
        "-fuse-ld=lld",
        "-Wl,--verify,--icf=safe",
        "main.c",
        "lib.o",
        "-o",
        "main",
    ]);
    execute(clang.arg(format!("--ld-path={SOTRIM_LD}"))).success();
    assert_eq!(sandbox.run("main", ".").success(), "42");
}

#[test]
fn a_long_command_line_is_handed_on_in_a_file() {
    let sandbox = native();
    sandbox.write("words", "-L'a folder that is not there' ".repeat(10_000));
    ld(&sandbox, "-r @words lib.o -o partial.o").success();
    ld(&sandbox, "-shared partial.o -o lib.so").success();
    assert_library_works(&sandbox);
    assert_fails(ld(&sandbox, "-r absent.o -o partial.o"), 1, "absent.o");
}

#[test]
fn sotrim_never_hands_a_link_to_itself() {
    let sandbox = native();
    sandbox.write(
        "tools/ld.lld",
        format!("#!/bin/sh\nexec '{SOTRIM_LD}' \"$@\"\n"),
    );
    std::fs::set_permissions(
        sandbox.path("tools/ld.lld"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    symlink(SOTRIM_LD, sandbox.path("tools/ld")).unwrap();
    let outcome =
        execute(
            sandbox
                .command("env")
                .args(["PATH=tools", SOTRIM_LD, "lib.o", "-o", "main"]),
        );
    assert_fails(outcome, 1, "no other linker was found");
}
