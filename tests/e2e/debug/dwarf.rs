//! The debug sections are valid, and change nothing that is loaded.

use object::{Object, ObjectSection};

use super::{built, native};
use crate::support::{Compiler, Linker, Sandbox, targets, words};

const OURS: &str = "sotrim/libsubject.so";

pub fn section(sandbox: &Sandbox, file: &str, name: &str) -> Option<Vec<u8>> {
    let bytes = sandbox.read(file);
    Some(
        object::File::parse(&*bytes)
            .unwrap()
            .section_by_name(name)?
            .data()
            .unwrap()
            .to_vec(),
    )
}

/// A stripped file has one header for `.init`, `.text`, `.fini` and the PLT.
fn code(sandbox: &Sandbox, file: &str) -> Vec<u8> {
    let bytes = sandbox.read(file);
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let segment = elf
        .program_headers
        .iter()
        .find(|it| it.p_type == 1 && it.is_executable())
        .unwrap();
    bytes[segment.file_range()].to_vec()
}

#[track_caller]
pub fn assert_valid(sandbox: &Sandbox, file: &str) {
    let verdict = sandbox.tool(&format!("llvm-dwarfdump-22 --verify {file}"));
    assert!(
        verdict.contains("Verifying unit: 1") && verdict.ends_with("No errors.\n"),
        "{verdict}"
    );
}

#[test]
fn llvm_finds_no_fault_on_any_target() {
    for target in targets() {
        for (compiler, flags) in [
            (Compiler::Bitcode, "-Oz -g"),
            (Compiler::Clang, "-O2 -gdwarf-4"),
            (Compiler::Gcc, "-O2 -g -gz"),
        ] {
            assert_valid(
                &built(target, compiler, flags, "-Wl,--verify,--stress"),
                OURS,
            );
        }
    }
}

#[test]
fn llvm_finds_no_fault_in_cxx_with_discarded_groups_and_exceptions() {
    let cases = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/cxx-groups");
    for (compiler, flags) in [
        (Compiler::Gcc, "-O2 -g"),
        (Compiler::Clang, "-Oz -g -fdebug-types-section"),
        (Compiler::Bitcode, "-Oz -g"),
    ] {
        let sandbox = Sandbox::new(native());
        let objects = ["lib1.cpp", "lib2.cpp"]
            .map(|name| sandbox.compile(compiler, cases.join(name), &words(flags)));
        let args = format!(
            "{} -Wl,--fatal-warnings,--compress-debug-sections=zstd",
            objects.join(" ")
        );
        sandbox
            .link(Linker::Sotrim, OURS, true, &words(&args))
            .success();
        assert_valid(&sandbox, OURS);
    }
}

#[test]
fn neither_debug_information_nor_stripping_changes_the_code() {
    for target in targets() {
        for compiler in Compiler::ALL {
            let sandbox = built(target, compiler, "-Os -g", "");
            sandbox.link_subject(Linker::Sotrim, compiler, "-Os", "plain", "");
            assert!(section(&sandbox, OURS, ".debug_line").is_some());
            assert!(section(&sandbox, "plain/libsubject.so", ".debug_line").is_none());
            assert!(
                code(&sandbox, OURS) == code(&sandbox, "plain/libsubject.so"),
                "-g with {compiler:?}"
            );
            sandbox.link_subject(Linker::Sotrim, compiler, "-Os -g", "stripped", "-s");
            assert!(section(&sandbox, "stripped/libsubject.so", ".debug_line").is_none());
            assert!(
                code(&sandbox, OURS) == code(&sandbox, "stripped/libsubject.so"),
                "-s with {compiler:?}"
            );
        }
    }
}

#[test]
fn a_debug_file_has_the_sections_and_the_build_id() {
    let sandbox = built(
        native(),
        Compiler::Gcc,
        "-O2 -g",
        "-s -Wl,--debug-file=apart.debug",
    );
    assert_valid(&sandbox, "apart.debug");
    assert_eq!(section(&sandbox, OURS, ".debug_info"), None);
    let [ours, apart] =
        [OURS, "apart.debug"].map(|file| section(&sandbox, file, ".note.gnu.build-id").unwrap());
    assert_eq!(ours, apart);
}

#[test]
fn the_toolchains_own_debug_information_is_no_reason_to_write_any() {
    let sandbox = Sandbox::new(native());
    // The division comes from libgcc, which Debian builds with debug information.
    sandbox.object(
        Compiler::Clang,
        "c.c",
        "__int128 divide(__int128 a, __int128 b) { return a / b; }",
        "",
    );
    sandbox
        .link(
            Linker::Sotrim,
            "out.so",
            false,
            &words("c.o -Wl,--fatal-warnings"),
        )
        .success();
    assert_eq!(section(&sandbox, "out.so", ".debug_info"), None);
}

#[test]
fn damaged_debug_information_is_left_out_with_a_warning_which_can_be_fatal() {
    let sandbox = Sandbox::new(native());
    sandbox.object(
        Compiler::Clang,
        "good.c",
        "int good(void) { return 1; }",
        "-g",
    );
    sandbox.object(
        Compiler::Clang,
        "bad.c",
        "int bad(void) { return 2; }",
        "-g",
    );
    sandbox.write("junk", [0xff; 9]);
    sandbox.tool("llvm-objcopy-22 --update-section .debug_abbrev=junk bad.o");
    assert_eq!(
        sandbox.ld("good.o bad.o -o out.so --fatal-warnings").code,
        Some(1)
    );
    assert!(!sandbox.path("out.so").exists());
    let outcome = sandbox.ld("good.o bad.o -o out.so");
    assert!(
        outcome
            .stderr
            .starts_with("sotrim-ld: warning: bad.o: its debug information is left out"),
        "{outcome:?}"
    );
    assert_valid(&sandbox, "out.so");
    sandbox
        .ld("good.o bad.o -o out.so --fatal-warnings --strip-debug")
        .success();
}
