//! Damaged inputs either work or are refused. They never crash sotrim.
//!
//! Each input is damaged in a sample of numbered ways. `SOTRIM_TEST_MUTATIONS=N` takes the first N
//! in its place.

use std::path::Path;

use crate::support::Compiler::{Clang, Gcc};
use crate::support::{Outcome, Sandbox, Target, sample, targets};

/// How many ways a run tries for each input, and how many it picks those from.
const MUTATIONS: usize = 20;
const ALL_MUTATIONS: usize = 200;

fn mutate(original: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..5) {
        let at = random.usize(..bytes.len());
        match random.u8(..16) {
            0 => bytes.truncate(at + 1),
            1..6 => bytes[at] ^= 1 << random.u8(..8),
            6..10 => bytes[at] = random.u8(..),
            10..12 => bytes[at] = bytes[random.usize(..bytes.len())],
            _ => {
                let width = [4, 8][random.usize(..2)];
                let extreme = [
                    0,
                    -1,
                    -8,
                    1 << 20,
                    i64::from(i32::MAX),
                    1 << 31,
                    i64::MAX,
                    i64::MIN,
                ][random.usize(..8)];
                let field = bytes[at / width * width..].iter_mut().take(width);
                for (byte, new) in field.zip(extreme.to_le_bytes()) {
                    *byte = new;
                }
            }
        }
    }
    bytes
}

/// `args` name the damaged copy of `file` as `mutant`.
fn check(sandbox: &Sandbox, file: &str, args: &str) {
    check_with(sandbox, file, || sandbox.ld(args));
}

fn check_with(sandbox: &Sandbox, file: &str, command: impl Fn() -> Outcome) {
    let seeds = match std::env::var("SOTRIM_TEST_MUTATIONS") {
        Ok(count) => 0..count.parse().expect("SOTRIM_TEST_MUTATIONS is a number"),
        Err(_) => sample::window("mutations", MUTATIONS, ALL_MUTATIONS),
    };
    let original = sandbox.read(file);
    sandbox.write("mutant", &original);
    command().success();
    let mut failures = Vec::new();
    for seed in seeds {
        let mutant = mutate(&original, &mut fastrand::Rng::with_seed(seed as u64));
        sandbox.write("mutant", &mutant);
        let outcome = command();
        let is_refused = outcome.code == Some(1)
            && !outcome.stderr.is_empty()
            && !outcome.stderr.contains("panicked");
        if !matches!(outcome.code, Some(0 | 3)) && !is_refused {
            sandbox.write(&format!("{seed}-{file}"), mutant);
            failures.push(format!(
                "{seed}-{file}: exit code {:?}: {:.300}",
                outcome.code, outcome.stderr
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn objects() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for target in targets() {
        let sandbox = Sandbox::new(target);
        for (compiler, source) in [(Clang, "cxx-groups/lib2.cpp"), (Gcc, "jump-tables/lib.c")] {
            check(
                &sandbox,
                &sandbox.compile(compiler, cases.join(source), &["-Os"]),
                "mutant",
            );
        }
    }
}

#[test]
fn debug_information_and_stored_files() {
    let (sandbox, root) = (
        Sandbox::new(&Target::X86_64),
        Path::new(env!("CARGO_MANIFEST_DIR")),
    );
    let object = sandbox.compile(Gcc, root.join("tests/debug/other.c"), &["-Os", "-g"]);
    let subject = sandbox.compile(Gcc, root.join("tests/debug/subject.c"), &["-Os"]);
    check(&sandbox, &object, &format!("mutant {subject}"));
    for (fixture, args) in [
        (
            "tests/fixtures/address-map-v1.debug",
            "symbolize mutant 1400 1500",
        ),
        ("tests/fixtures/report-v1.json", "report mutant"),
        (
            "tests/fixtures/portable-v1.abc",
            "install mutant --effort fast -o out.so",
        ),
        (
            "tools/profile/tests/version-1.profile",
            "build other.o subject.o --profile=mutant -o out.so",
        ),
    ] {
        sandbox.write("fixture", std::fs::read(root.join(fixture)).unwrap());
        check_with(&sandbox, "fixture", || sandbox.sotrim(args));
    }
}

#[test]
fn linked_libraries() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/cxx-groups/lib2.cpp");
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let object = sandbox.compile(Gcc, &source, &["-Os"]);
        sandbox.tool(&format!(
            "ld.lld-22 -shared -s --eh-frame-hdr {object} -o linked.so"
        ));
        for args in [
            "shrink mutant -o out.so",
            "report mutant",
            "check mutant --loader=glibc-2.36",
        ] {
            check_with(&sandbox, "linked.so", || sandbox.sotrim(args));
        }
    }
}

#[test]
fn libraries_and_scripts() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.object(
        Clang,
        "user.c",
        "int get(void); int run(void) { return get(); }",
        "",
    );
    sandbox.object(
        Clang,
        "a-member-with-a-long-name.c",
        "int get(void) { return 1; }",
        "",
    );
    sandbox.tool("llvm-ar-22 rcs archive.a a-member-with-a-long-name.o");
    check(&sandbox, "archive.a", "user.o mutant");

    let versions = "# Names.\nV1 { global: g[e-f]t; \"run\"; extern \"C++\" { ns::*; }; local: *; };\n/* New. */ V2 { r?n; } V1;";
    sandbox.write("versions.map", versions);
    check(&sandbox, "versions.map", "user.o --version-script=mutant");

    sandbox.tool("ld.lld-22 -shared -soname libget.so --undefined-version --version-script=versions.map -u get archive.a -o shared.so");
    check(&sandbox, "shared.so", "user.o mutant");

    sandbox.write(
        "script.so",
        "OUTPUT_FORMAT(a, b) SEARCH_DIR(\".\") GROUP(archive.a AS_NEEDED(-l:shared.so)) VERSION { V { *; }; }",
    );
    check(&sandbox, "script.so", "user.o mutant");
}
