//! `sotrim report`, `sotrim diff` and `sotrim why`, and the reports and maps of a link.

mod accounting;
mod diff;
mod why;

use serde_json::Value;

use crate::support::{Compiler, Linker, Outcome, Sandbox, Target, words};

/// The four `step` functions have much in common, for the passes to share. `EXTRA` makes one of
/// them larger.
const LIBRARY: &str = r#"
    int puts(const char *);
    #define KEEP __attribute__((noinline)) static
    #ifdef __arm__ /* Only a function that saves its return address can call shared code there. */
    #define SAVE_LINK __asm__("" ::: "lr");
    #else
    #define SAVE_LINK
    #endif
    #define MIX SAVE_LINK x = (x ^ y) * 31 + (y >> 3); y = (y ^ x) * 17 + (x >> 5); x = (x ^ y) * 13 + (y >> 7); \
        y = (y ^ x) * 19 + (x >> 9); x = (x ^ y) * 23 + (y >> 11); y = (y ^ x) * 29 + (x >> 13);
    volatile int sink;
    KEEP int step_a(int x, int y) { MIX return x + y; }
    KEEP int step_b(int x, int y) { MIX return x / y; }
    KEEP int step_c(int x, int y) { MIX return x < y ? 7 : x; }
    KEEP int step_d(int x, int y) {
        MIX
    #ifdef EXTRA
        sink = x + 1; sink = y * 77; sink = x ^ 12345; sink = y - 999; sink = x * y; sink = x | 0x5555;
        sink = y >> 4; sink = x & 0x777; sink = y + 4321; sink = x * 1001; sink = y ^ 0x1357; sink = x - 31337;
    #endif
        return x * y;
    }
    KEEP int deepest(int x) { return puts("a string that only the deepest function uses") + x; }
    KEEP int middle(int x) { return deepest(x) * 3; }
    KEEP int other(int x) { return x - 1; }
    static int (*const handlers[])(int) = { middle, other };
    const int weights[100] = { 1, 2, 3 };
    int dispatch(int which, int x) { return handlers[which](x) + 1; }
    int steps(int x, int y) { return step_a(x, y) ^ step_b(x, y) ^ step_c(x, y) ^ step_d(x, y); }
    KEEP void prepare(void) { sink = 5; }
    __attribute__((constructor)) static void start(void) { prepare(); sink = 6; }"#;

/// Compiles the library, and links it as `name`.
#[track_caller]
fn build(sandbox: &Sandbox, linker: Linker, name: &str, compiler_flags: &str, linker_flags: &str) {
    sandbox.object(
        Compiler::Clang,
        "lib.c",
        LIBRARY,
        &format!("-Os {compiler_flags}"),
    );
    sandbox
        .link(
            linker,
            name,
            false,
            &words(&format!("lib.o -Wl,--gc-sections {linker_flags}")),
        )
        .success();
}

fn x86_64() -> Sandbox {
    Sandbox::new(&Target::X86_64)
}

#[track_caller]
fn json(sandbox: &Sandbox, args: &str) -> Value {
    serde_json::from_str(&sandbox.sotrim(&format!("{args} --json")).success()).unwrap()
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array()
        .unwrap()
        .iter()
        .find(|item| item["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

#[track_caller]
fn assert_fails(outcome: Outcome, code: i32, message: &str) {
    let is_clear =
        outcome.code == Some(code) && outcome.stderr.contains(message) && outcome.stdout.is_empty();
    assert!(is_clear, "expected {code}, {message:?}: {outcome:?}");
}
