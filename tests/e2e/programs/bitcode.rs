//! What only bitcode can get wrong.

use super::{assert_fails, assert_library_works, ld, link, native, prepared};
use crate::support::{Compiler, Linker, Sandbox, Target, execute, targets};

fn bitcode(sandbox: &Sandbox, name: &str, source: &str, flags: &[&str]) {
    sandbox.write(name, source);
    sandbox.compile(Compiler::Bitcode, name, flags);
}

#[test]
fn thin_and_full_modules_are_merged_into_one() {
    for target in targets() {
        let sandbox = prepared(target, Compiler::Clang);
        let first = "int thin(void), member(void), shared; __attribute__((weak)) int chosen(void) { return 100; }
            int answer(int x) { return thin() + member() + chosen() + shared; }";
        bitcode(&sandbox, "full.c", first, &["-O2", "-fcommon"]);
        let second = "int shared; int chosen(void) { return 4; } int thin(void) { return 30; }
            __attribute__((constructor)) static void start(void) { shared = 1; }";
        bitcode(
            &sandbox,
            "thin.c",
            second,
            &["-O2", "-fcommon", "-flto=thin"],
        );
        bitcode(
            &sandbox,
            "member.c",
            "int member(void) { return 7; }",
            &["-O2", "-flto=thin", "-fsplit-lto-unit"],
        );
        execute(
            sandbox
                .command("llvm-ar-22")
                .args(["rc", "member.a", "member.o"]),
        )
        .success();
        sandbox.write("exports", "{ global: answer; local: *; };");
        let args = [
            "full.o",
            "thin.o",
            "member.a",
            "-Wl,--version-script=exports,--verify,--dump-after=link",
        ];
        let outcome = sandbox.link(Linker::Sotrim, "lib.so", false, &args);
        assert!(
            !outcome.stderr.contains(".speed.thin") && outcome.stderr.contains(".speed.answer"),
            "{outcome:?}"
        );
        outcome.success();
        assert_library_works(&sandbox);
    }
}

#[test]
fn truncated_and_corrupt_bitcode_is_named() {
    let sandbox = native();
    sandbox.compile(Compiler::Bitcode, "lib.c", &["-Os"]);
    let whole = sandbox.read("lib.o");
    for length in [4, 40, whole.len() / 8 * 4, whole.len() - 4] {
        sandbox.write("cut.o", &whole[..length]);
        assert_fails(ld(&sandbox, "-shared cut.o -o lib.so"), 1, "cut.o: ");
    }
    assert!(!sandbox.path("lib.so").exists());
    // Some damage leaves valid bitcode. None may end the process.
    for at in (40..whole.len() - 8).step_by(whole.len() / 40) {
        let mut damaged = whole.clone();
        for byte in &mut damaged[at..at + 2] {
            *byte ^= 0x55;
        }
        sandbox.write("bad.o", damaged);
        let outcome = ld(&sandbox, "-shared bad.o -o lib.so");
        if outcome.code != Some(0) {
            assert_fails(outcome, 1, "bad.o");
        }
    }
}

#[test]
fn bitcode_from_a_newer_llvm_is_refused() {
    let sandbox = native();
    sandbox.compile(Compiler::Bitcode, "lib.c", &[]);
    let mut bytes = sandbox.read("lib.o");
    // The producer's name is near the start, six bits to a character: A is 26 and 0 is 52.
    let pack = |codes: [u64; 6]| codes.iter().rev().fold(0, |bits, code| bits << 6 | code);
    let (old, new) = (
        pack([37, 37, 47, 38, 54, 54]),
        pack([37, 37, 47, 38, 61, 61]),
    );
    let window =
        |bytes: &[u8], bit: usize| u64::from_le_bytes(bytes[bit / 8..][..8].try_into().unwrap());
    let bit = (0..512)
        .find(|&bit| window(&bytes, bit) >> (bit % 8) & ((1 << 36) - 1) == old)
        .unwrap();
    let patched = window(&bytes, bit) ^ (old ^ new) << (bit % 8);
    bytes[bit / 8..][..8].copy_from_slice(&patched.to_le_bytes());
    sandbox.write("future.o", bytes);
    assert_fails(
        ld(&sandbox, "-shared future.o -o lib.so"),
        1,
        "future.o: bitcode from LLVM 99",
    );
}

#[test]
fn errors_of_code_generation_name_the_file_that_has_them() {
    let sandbox = Sandbox::new(&Target::X86_64);
    bitcode(&sandbox, "good.c", "int good(void) { return 1; }", &[]);
    bitcode(
        &sandbox,
        "asm.c",
        "void bad(void) { __asm__(\"frobnicate\"); }",
        &[],
    );
    assert_fails(ld(&sandbox, "-shared good.o asm.o -o lib.so"), 1, "asm.o: ");
    // LLVM treats an instruction that it cannot select as fatal.
    let fatal = "target triple = \"x86_64-unknown-linux-gnu\"
        define i32 @bad(i32 %x) { %y = call i32 @llvm.x86.sse42.crc32.32.32(i32 %x, i32 %x) ret i32 %y }";
    bitcode(&sandbox, "fatal.ll", fatal, &[]);
    assert_fails(
        ld(&sandbox, "-shared good.o fatal.o -o lib.so"),
        1,
        "fatal.o: Cannot select",
    );
    assert!(!sandbox.path("lib.so").exists());
    ld(
        &sandbox,
        "-shared good.o fatal.o -o lib.so -plugin-opt=mcpu=nehalem",
    )
    .success();
}

#[test]
fn options_reach_llvm_but_its_outliner_stays_off() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    bitcode(
        &sandbox,
        "lib.c",
        &format!(
            "{} __thread int slot; int *find(void) {{ return &slot; }}",
            super::LIBRARY
        ),
        &["-Oz"],
    );
    let plain = link(&sandbox, "");
    assert_eq!(
        link(
            &sandbox,
            "-mllvm -enable-machine-outliner -plugin-opt=-enable-ipra"
        ),
        plain
    );
    link(&sandbox, "-plugin-opt=-emulated-tls");
    assert!(
        sandbox
            .interface("lib.so")
            .imports
            .contains_key("__emutls_get_address")
    );
    assert_fails(
        ld(&sandbox, "-shared lib.o -o lib.so -mllvm -frobnicate"),
        1,
        "-frobnicate",
    );
}

/// One of LLVM's passes went round for ever on them.
#[test]
fn functions_without_names_may_pass_between_pointers() {
    let sandbox = native();
    let source =
        "static int one(void) { return 1; } static int two(void) { return 2; } static int rest(void) { return 39; }
        static int (*now)(void) = one, (*before)(void) = two, (*spare)(void) = rest;
        void turn(void) { int (*old)(void) = now; now = before; before = spare; spare = old; }
        int answer(int x) { int sum = 0; for (int i = 0; i < 3; i++) { sum += now(); turn(); } return sum; }";
    bitcode(&sandbox, "named.c", source, &["-Oz"]);
    sandbox.tool("opt-22 -passes=strip named.o -o nameless.o");
    for options in ["", "--lto-newpm-passes=lto<O2>"] {
        ld(&sandbox, &format!("-shared nameless.o -o lib.so {options}")).success();
        assert_library_works(&sandbox);
    }
}
