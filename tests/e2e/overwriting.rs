//! No command writes over a file that it read, or two outputs to one file. `shrink` may work in
//! place.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use crate::support::{Compiler, Linker, SOTRIM, SOTRIM_LD, Sandbox, Target};

const BOTH: &str = "is both an input and an output";
const TWICE: &str = "would be written twice";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
    );
    sandbox.object(
        Compiler::Clang,
        "a.c",
        "int run(void) { return 42; } int spare(void) { return 1; }",
        "",
    );
    sandbox
        .link(Linker::Lld, "libx.so.1.0", false, &["a.o"])
        .success();
    sandbox.write("names", "run\n");
    sandbox
}

#[test]
fn a_link_spares_every_file_that_it_read() {
    let sandbox = sandbox();
    sandbox.write("exports", "{ run; };");
    sandbox.write("outer", "@inner");
    sandbox.write("inner", "a.o");
    sandbox.write("group.so", "GROUP(liby.a)");
    for line in [
        "ar rc liby.a a.o",
        "ar rcT thin.a a.o",
        "ln a.o hard",
        "ln -s a.o soft",
        "ln -s . here",
    ] {
        sandbox.tool(line);
    }
    for (inputs, victim) in [
        ("a.o --version-script=exports", "exports"),
        ("a.o --dynamic-list=exports", "exports"),
        ("a.o --export-dynamic-symbol-list=exports", "exports"),
        ("a.o --keep-functions-from=names", "names"),
        ("-L. --whole-archive -ly", "liby.a"),
        ("a.o -L. -l:libx.so.1.0", "libx.so.1.0"),
        ("a.o group.so", "liby.a"),
        ("--whole-archive thin.a", "a.o"),
        ("@outer", "inner"),
        ("a.o", "hard"),
        ("a.o", "soft"),
        ("soft", "here/a.o"),
    ] {
        for option in [
            "--output",
            "-Map",
            "--report",
            "--stats",
            "--debug-file",
            "--dependency-file",
        ] {
            sandbox.assert_refuses(
                SOTRIM_LD,
                &format!("-shared {inputs} -o out.so {option}={victim}"),
                2,
                BOTH,
            );
        }
    }
    sandbox.tool("cp exports out.so.map");
    sandbox.assert_refuses(
        SOTRIM,
        "build a.o --version-script=out.so.map -o out.so -- -Map=%",
        2,
        BOTH,
    );
}

#[test]
fn no_two_outputs_of_a_link_are_one_file() {
    let sandbox = sandbox();
    sandbox.tool("ln -s . here");
    for outputs in [
        "--stats=out.so",
        "--stats=here/out.so",
        "--dependency-file=./out.so",
        "--stats=out.so.json --report=%.json",
        "-Map=side --debug-file=side",
        "--stats=side --opt-remarks-filename=side",
        "--stats=side --plugin-opt=stats-file=side",
    ] {
        sandbox.assert_refuses(
            SOTRIM_LD,
            &format!("-shared a.o -o out.so {outputs}"),
            2,
            TWICE,
        );
    }
    sandbox.assert_refuses(
        SOTRIM_LD,
        "-shared a.o -o out.so --report=%",
        2,
        "%.json or %.html",
    );
    // One output that cannot be written holds back the others.
    sandbox.assert_refuses(
        SOTRIM_LD,
        "-shared a.o -o out.so -Map=map --stats=absent/stats",
        1,
        "absent/stats",
    );
    sandbox
        .ld("a.o -o /dev/null -Map=/dev/null --stats=/dev/null")
        .success();
}

#[test]
fn the_other_commands_spare_their_inputs() {
    let sandbox = sandbox();
    sandbox.write("root/file", "");
    sandbox.write("scripts/libx.so.1.0.map", "run\n");
    for line in [
        "ln libx.so.1.0 hard",
        "cp libx.so.1.0 root",
        "mkdir root/lib trap",
        "cp hard root/lib/liby.so",
    ] {
        sandbox.tool(line);
    }
    sandbox.tool("ln -s ../root/lib trap/lib");
    for (args, message) in [
        ("shrink libx.so.1.0 -o out.so --stats=hard", BOTH),
        ("shrink libx.so.1.0 --keep-only=names -o names", BOTH),
        (
            "shrink libx.so.1.0 --keep-only=names -o out.so --stats=names",
            BOTH,
        ),
        ("shrink libx.so.1.0 -o out.so --stats=./out.so", TWICE),
        ("report libx.so.1.0 --html=hard", BOTH),
        ("apk libx.so.1.0 --abi=x86 --api=24 -o hard", BOTH),
        ("image root -o out --keep-from=names --stats=names", BOTH),
        ("image root -o out --keep-from=names --ninja=names", BOTH),
        (
            "image root -o out --keep-from=scripts/libx.so.1.0.map --version-scripts=scripts",
            BOTH,
        ),
        ("image root -o out --stats=plan --ninja=plan", TWICE),
        (
            "image root -o out --version-scripts=trap",
            "must lie outside root",
        ),
    ] {
        sandbox.assert_refuses(SOTRIM, args, 2, message);
    }
}

#[test]
fn in_place_a_library_keeps_its_links_mode_owner_and_attributes() {
    for (input, output, mode) in [
        ("libx.so.1", "libx.so.1", "600"),
        ("libx.so.1.0", "libx.so", "2775"),
        ("libx.so", "libx.so.1.0", "640"),
    ] {
        let sandbox = sandbox();
        let real = sandbox.path("libx.so.1.0");
        sandbox.tool("ln -s libx.so.1.0 libx.so.1");
        sandbox.tool("ln -s libx.so.1 libx.so");
        sandbox.link_caller("", "libx.so");
        if real.metadata().unwrap().uid() == 0 {
            chown(&real, Some(12), Some(34)).unwrap();
        }
        sandbox.tool(&format!("chmod {mode} libx.so.1.0"));
        setxattr(&real, "user.label", b"abc", XattrFlags::empty()).unwrap();
        let attributes = || sandbox.tool("stat -c %N:%a:%u:%g libx.so libx.so.1 libx.so.1.0");
        let before = attributes();

        sandbox
            .sotrim(&format!("shrink {input} -o {output} --keep-only=names"))
            .success();
        assert_eq!(attributes(), before);
        assert_eq!(sandbox.interface("libx.so.1.0").export_names(), "run");
        assert_eq!(sandbox.run("caller", ".").success(), "42");
        assert_eq!(getxattr(&real, "user.label", &mut [0; 3]), Ok(3));
    }
}

#[test]
fn a_private_library_gives_a_private_copy_and_a_hard_link_is_told_of() {
    let sandbox = sandbox();
    sandbox.tool("chmod 600 libx.so.1.0");
    sandbox.sotrim("shrink libx.so.1.0 -o copy.so").success();
    assert_eq!(
        fs::metadata(sandbox.path("copy.so")).unwrap().mode() & 0o777,
        0o600
    );

    sandbox.tool("ln libx.so.1.0 hard");
    let outcome = sandbox.sotrim("shrink libx.so.1.0 -o libx.so.1.0 --keep-only=names");
    assert!(
        outcome.code == Some(0) && outcome.stderr.contains("hard links keep the old contents"),
        "{outcome:?}"
    );
    assert_eq!(sandbox.interface("hard").export_names(), "run spare");
}
