//! Which sections reach the output, and what the output says of its inputs.

use crate::support::Compiler::{Bitcode, Clang, Gcc};
use crate::support::{Compiler, Linker, Sandbox, Target, execute, targets, words};

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

#[test]
fn garbage_collection_keeps_roots_and_what_describes_live_code() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source = r#"
        .section .text.run, "ax"
        .globl run
        run: mov $3, %eax
        .reloc ., R_X86_64_NONE, wanted
        ret
        .section .text.dead, "ax"
        dead: ret
        .section about, "ao", @progbits, run, unique, 1
        .ascii "of-live-code"
        .section about, "ao", @progbits, dead, unique, 2
        .ascii "of-dead-code"
        .section .rodata.retained, "aR"
        .ascii "is-retained"
        .section .rodata.wanted, "a"
        wanted: .ascii "is-depended-on"
        .section .rodata.plain, "a"
        .ascii "is-plain"
        .section unusual, "a"
        .ascii "is-unusual"
        .section .note.own, "a", @note
        .balign 4
        .long 8, 0, 1
        .asciz "is-note"
    "#;
    sandbox.object(Clang, "roots.s", source, "");
    let marks = [
        "of-live-code",
        "of-dead-code",
        "is-retained",
        "is-depended-on",
        "is-plain",
        "is-unusual",
        "is-note",
    ];
    let kept = |flags: &str| {
        sandbox.assert_runs(&format!("roots.o {flags}"), "", 3);
        let bytes = sandbox.read("sotrim/libsubject.so");
        marks
            .into_iter()
            .filter(|mark| holds(&bytes, mark))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        kept("-Wl,--gc-sections"),
        "of-live-code is-retained is-depended-on is-note"
    );
    assert_eq!(
        kept(""),
        "of-live-code of-dead-code is-retained is-depended-on is-plain is-unusual is-note"
    );
}

#[test]
fn a_reference_to_the_bounds_keeps_a_section_whole() {
    for compiler in [Gcc, Bitcode] {
        let sandbox = Sandbox::new(&Target::X86_64);
        sandbox.object(
            compiler,
            "entry.c",
            "__attribute__((used, section(\"list\"))) static int entry[] = {4, 5};",
            "",
        );
        let walker = "extern int __start_list[], __stop_list[];
            int run(void) { int sum = 0; for (int *it = __start_list; it < __stop_list; it++) sum += *it; return sum; }";
        sandbox.object(compiler, "walker.c", walker, "");
        sandbox.assert_runs_alone("walker.o entry.o -Wl,--gc-sections", "", 9);
    }
}

#[test]
fn relocations_may_be_compact_and_objects_partly_linked() {
    let first =
        "static const char *texts[] = {\"12\", \"30\"}; int atoi(const char *), index(void);
        int run(void) { return atoi(texts[index()]) + atoi(texts[!index()]); }";
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.object(
            Clang,
            "first.c",
            first,
            "-fno-builtin -Wa,--crel,--allow-experimental-crel",
        );
        sandbox.object(
            Gcc,
            "second.c",
            "int index(void) { return 1; }",
            "-fno-builtin",
        );
        // lld's own link of these crashes on ARM.
        sandbox.assert_runs_alone("first.o second.o", "", 42);
        sandbox.object(Clang, "first.c", first, "-fno-builtin");
        sandbox.tool("ld.lld-22 -r first.o second.o -o both.o");
        sandbox.assert_runs("both.o", "", 42);
    }
}

#[test]
fn each_dialect_of_dynamic_tls_runs() {
    let source =
        "__thread int shared = 1; static __thread int a = 20, b; extern __thread int outer;
        int run(void) { return ++shared + ++a + ++b + outer; }";
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let dialects = if target.name == "aarch64" {
            ["trad", "desc"]
        } else {
            ["gnu", "gnu2"]
        };
        // lld has no traditional dialect for AArch64, and neither linker has descriptors for ARM.
        for dialect in dialects {
            sandbox.object(
                Gcc,
                "tls.c",
                source,
                &format!("-O2 -mtls-dialect={dialect}"),
            );
            if (target.name, dialect) == ("arm", "gnu2") {
                let outcome = sandbox.ld("tls.o");
                assert!(
                    outcome.code == Some(1) && outcome.stderr.contains("is not supported"),
                    "{outcome:?}"
                );
            } else {
                sandbox.assert_runs_alone("tls.o", "__thread int outer = 300;", 324);
            }
        }
    }
}

const PROTECTED: &str = "int atoi(const char *);
    __attribute__((noinline)) static int twice(int x) { return atoi(\"2\") * x; }
    __attribute__((noinline)) static int thrice(int x) { return atoi(\"3\") * x; }
    int (*volatile calls[])(int) = {twice, thrice};
    __attribute__((noinline)) int pick(int n) {
        switch (n) {
        case 0: return calls[0](1) + 1; case 1: return calls[1](2) - 1; case 2: return twice(3) ^ 5;
        case 3: return thrice(n) * 7; case 4: return calls[0](n); case 5: return atoi(\"9\") + twice(n);
        case 6: return 11; case 7: return thrice(twice(n)); case 8: return -twice(n); case 9: return calls[1](n) | 64;
        }
        return 0;
    }
    int run(void) { int sum = 0; for (int n = 0; n < 11; n++) sum += pick(n); return sum; }";

/// Start files are left out, since Debian's declare no protection.
fn check_protection(target: &'static Target, flag: &str, declared: &str) {
    let sandbox = Sandbox::new(target);
    let notes = || sandbox.tool("llvm-readelf-22 -n sotrim/libsubject.so");
    for compiler in Compiler::ALL {
        sandbox.object(
            compiler,
            "protected.c",
            PROTECTED,
            &format!("-O2 -fno-builtin {flag}"),
        );
        sandbox.assert_runs("protected.o -nostartfiles", "", 229);
        assert!(notes().contains(declared), "{compiler:?}: {}", notes());
        let args = words("protected.o -nostartfiles -Wl,--stress,--verify");
        sandbox
            .link(Linker::Sotrim, "stress/libsubject.so", false, &args)
            .success();
        // qemu's most capable processor enforces both, in the pages of a library that declares
        // them.
        let outcome = execute(sandbox.runner("caller", "stress").env("QEMU_CPU", "max"));
        assert_eq!(outcome.success(), "229");
    }
    sandbox.object(Clang, "plain.c", "int plain(void) { return 0; }", "");
    sandbox.link_both("protected.o plain.o -nostartfiles");
    assert!(!notes().contains("feature"), "{}", notes());
}

#[test]
fn aarch64_keeps_its_branch_protection() {
    check_protection(&Target::AARCH64, "-mbranch-protection=standard", "BTI, PAC");
}

#[test]
fn x86_keeps_its_control_flow_protection() {
    check_protection(&Target::X86_64, "-fcf-protection", "IBT, SHSTK");
    check_protection(&Target::I686, "-fcf-protection", "IBT, SHSTK");
}

#[test]
fn the_bytes_do_not_depend_on_paths_or_threads() {
    let cases = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases");
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let sources = [
            (Bitcode, "cxx-groups/lib1.cpp"),
            (Gcc, "cxx-groups/lib2.cpp"),
            (Bitcode, "jump-tables/lib.c"),
        ];
        let objects = sources
            .map(|(compiler, source)| sandbox.compile(compiler, cases.join(source), &["-O2"]));
        let moved = objects.each_ref().map(|object| {
            let name = format!("some/other/folder/renamed-{object}");
            sandbox.write(&name, sandbox.read(object));
            sandbox.path(name).display().to_string()
        });
        for (folder, inputs, threads) in [("one", objects, 1), ("two", moved, 4)] {
            let args = [
                &inputs[..],
                &[format!("-Wl,--build-id,--threads={threads}")],
            ]
            .concat();
            sandbox
                .link(
                    Linker::Sotrim,
                    &format!("{folder}/libsubject.so"),
                    true,
                    &args,
                )
                .success();
        }
        assert!(
            sandbox.read("one/libsubject.so") == sandbox.read("two/libsubject.so"),
            "the libraries differ"
        );
    }
}

#[test]
fn byte_arrays_are_aligned_as_far_as_their_size_allows() {
    let sandbox = Sandbox::new(&Target::ARM);
    let source = "
        char odd[67] = {1}, words[84] = {2}, flag, arena[4096];
        static int past(void *volatile address, int alignment) { return (unsigned long)address % alignment; }
        int run(void) { return past(words, 4) + past(arena, 8) + odd[0] + flag; }";
    let object = sandbox.object(Clang, "arrays.c", source, "-fdata-sections -O0");
    sandbox.assert_runs_alone(&object, "", 1);
}
