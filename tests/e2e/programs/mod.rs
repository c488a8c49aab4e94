//! The command lines of `sotrim-ld` and `sotrim`, and the Rust API.

mod bitcode;
mod build;
mod build_systems;
mod delegation;
mod effort;
mod levels;
mod options;
mod steps;
mod switches;

use crate::support::{Compiler, Outcome, SOTRIM_LD, Sandbox, Target, execute};

/// It has twins to fold and a sequence to share, and needs no C library.
const LIBRARY: &str = "
    #define MIX(name, seed) __attribute__((noinline)) int name(int x, int y) { \\
        for (int i = 0; i < 2; i++) __asm__ volatile(\"\"); \\
        x = (x ^ y) * 31 + (y >> 3); y = (y ^ x) * 17 + (x >> 5); x = (x ^ y) * 13 + (y >> 7); return x + seed; }
    static MIX(twin_a, 1) static MIX(twin_b, 1) static MIX(near_a, 2) static MIX(near_b, 3)
    int answer(int x) { return twin_a(x, x + 1) - twin_b(x, x + 1) + near_b(x, x) - near_a(x, x) + 41; }";

const PROGRAM: &str =
    "int answer(int); int printf(const char *, ...); int main() { printf(\"%d\", answer(7)); }";

/// A folder for this machine with `lib.o` and `main.c`.
fn native() -> Sandbox {
    prepared(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
        Compiler::Clang,
    )
}

fn prepared(target: &'static Target, compiler: Compiler) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.write("lib.c", LIBRARY);
    sandbox.write("main.c", PROGRAM);
    sandbox.compile(compiler, "lib.c", &["-Os", "-fwrapv"]);
    sandbox
}

fn ld(sandbox: &Sandbox, words: &str) -> Outcome {
    execute(sandbox.command(SOTRIM_LD).args(words.split_whitespace()))
}

/// Links `lib.o` silently into `lib.so`, and returns its bytes.
#[track_caller]
fn link(sandbox: &Sandbox, options: &str) -> Vec<u8> {
    let outcome = ld(sandbox, &format!("-shared lib.o -o lib.so {options}"));
    assert_eq!(
        (outcome.code, &*outcome.stdout, &*outcome.stderr),
        (Some(0), "", ""),
        "{options}"
    );
    sandbox.read("lib.so")
}

#[track_caller]
fn assert_library_works(sandbox: &Sandbox) {
    sandbox.link_program("main", false, &["main.c", "lib.so"]);
    assert_eq!(sandbox.run("main", ".").success(), "42");
}

#[track_caller]
fn assert_fails(outcome: Outcome, code: i32, message: &str) {
    assert!(
        outcome.code == Some(code) && outcome.stderr.contains(message),
        "expected {code}, {message:?}: {outcome:?}"
    );
}
