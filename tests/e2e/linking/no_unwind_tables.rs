//! Code that was compiled without unwind tables gains none.

use super::section;
use crate::support::{Compiler, Linker, Sandbox, Target, targets};

#[test]
fn routines_that_only_such_code_calls_get_no_rows() {
    let function = |n| {
        format!(
            "__attribute__((noinline)) static int f{n}(int x) {{
                 x = leaf(x); sum += x * 77; sum ^= x >> 3; sum += x * 91; sum ^= x >> 5; return leaf(x + {n}) + {n}; }}"
        )
    };
    let calls: Vec<String> = (0..8).map(|n| format!("f{n}({n})")).collect();
    let source = format!(
        "static volatile int sum; __attribute__((noinline)) static int leaf(int x) {{ return sum & x & 0; }} {}
         int run(void) {{ return {}; }}",
        (0..8).map(function).collect::<String>(),
        calls.join(" + ")
    );
    // ARM's index has an entry even for code that cannot be unwound.
    for target in targets()
        .into_iter()
        .filter(|&target| *target != Target::ARM)
    {
        let sandbox = Sandbox::new(target);
        sandbox.object(
            Compiler::Clang,
            "lib.c",
            &source,
            "-Oz -mno-outline -fno-unwind-tables -fno-asynchronous-unwind-tables",
        );
        sandbox
            .ld("lib.o -o libsubject.so --stress --verify")
            .success();
        assert!(
            sandbox
                .tool("llvm-nm-22 libsubject.so")
                .contains("sotrim.shared")
        );
        let frames = section(&sandbox.read("libsubject.so"), ".eh_frame").unwrap_or_default();
        assert!(
            frames.iter().all(|&byte| byte == 0),
            "{} has more than a terminator",
            target.name
        );
        sandbox.link_caller("", "libsubject.so");
        assert_eq!(sandbox.run("caller", ".").success(), "28");
    }
}

#[test]
fn the_index_is_written_where_lld_writes_an_empty_one() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source = "int backtrace(void **, int); int run(void) { void *frames[8]; return backtrace(frames, 8); }";
    let flags = "-Oz -fno-unwind-tables -fno-asynchronous-unwind-tables";
    sandbox.object(Compiler::Clang, "lib.c", source, flags);
    let index = |linker, args: &[&str]| {
        sandbox.link(linker, "libsubject.so", false, args).success();
        let headers = sandbox.tool("llvm-readelf-22 -l libsubject.so");
        headers.contains("GNU_EH_FRAME")
    };
    for linker in [Linker::Lld, Linker::Sotrim] {
        assert!(!index(linker, &["lib.o", "-nostartfiles"]));
        assert!(!index(linker, &["lib.o", "-Wl,--no-eh-frame-hdr"]));
        assert!(index(linker, &["lib.o"]));
    }
    assert!(!index(Linker::Sotrim, &["lib.o", "-Wl,--like=ld"]));
    assert!(index(Linker::Sotrim, &["lib.o", "-Wl,--verify"]));
    // The unwinder searches it, and stops at the library.
    sandbox.link_caller("", "libsubject.so");
    assert_eq!(sandbox.run("caller", ".").success(), "1");
}
