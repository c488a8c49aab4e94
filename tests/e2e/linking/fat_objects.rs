//! clang's objects that hold both machine code and bitcode.

use super::sandbox;
use crate::support::{Compiler, Linker, words};

/// Only the bitcode has the checks of CFI.
#[test]
fn the_bitcode_of_a_fat_object_is_used_on_request() {
    let sandbox = sandbox();
    let source = "static long other(long a, long b) { return 77; } void *volatile pointer = other;
        __attribute__((visibility(\"default\"))) int run(void) { return ((int (*)(int))pointer)(1); }";
    let flags =
        "-ffat-lto-objects -fvisibility=hidden -fsanitize=cfi-icall -fno-sanitize-ignorelist";
    sandbox.object(Compiler::Bitcode, "fat.c", source, flags);
    sandbox.tool("llvm-ar-22 rc fat.a fat.o");
    for (args, is_checked) in [
        ("fat.o", false),
        ("fat.o -Wl,--fat-lto-objects", true),
        ("fat.a -Wl,--fat-lto-objects,-u,run", true),
        ("fat.o -Wl,--fat-lto-objects,--no-fat-lto-objects", false),
    ] {
        sandbox
            .link(Linker::Sotrim, "libsubject.so", false, &words(args))
            .success();
        sandbox.link_caller("", "libsubject.so");
        let outcome = sandbox.run("caller", ".");
        assert_eq!(
            (outcome.code, &*outcome.stdout),
            if is_checked {
                (None, "")
            } else {
                (Some(0), "77")
            },
            "{args}"
        );
    }
}
