//! `sotrim cc` as a C compiler, and what it refuses.

use super::{header, installed, workshop};
use crate::support::{SOTRIM, execute, targets};

#[test]
fn it_works_as_the_compiler_of_a_makefile() {
    let workshop = workshop();
    workshop.write(
        "a.c",
        "int helper(int); int run(void) { return helper(VALUE); }",
    );
    workshop.write(
        "b.c",
        "#include <math.h>\nint helper(int x) { return cbrt(x); }",
    );
    workshop.write(
        "exports.map",
        "\u{feff}{\r\n global: run;\r\n\r\n local: *; };\r\n",
    );
    let rules = "CFLAGS = -Os -g -Wall -fPIC -MMD -DVALUE=64\nlibsubject.abc: a.o libb.a(b.o)
\t$(CC) -shared a.o -L. -lb -lm -Wl,--version-script=exports.map,-soname,libsubject.so -o $@\n";
    workshop.write("Makefile", rules);
    execute(workshop.command("make").arg(format!("CC={SOTRIM} cc"))).success();
    assert_eq!(workshop.read("a.d"), b"a.o: a.c\n");
    let header = header(&workshop.read("libsubject.abc"));
    let expected = serde_json::json!({"soname": "libsubject.so", "exports": ["run"], "optimisation": "Os", "debug": true});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&header[field], value);
    }
    for target in targets() {
        let device = installed(&workshop, target, "--debug-file=subject.debug");
        device.link_caller("", "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), "4");
        assert!(
            device
                .tool("llvm-dwarfdump-22 --verify subject.debug")
                .contains("a.c")
        );
        let sections = installed(&workshop, target, "").tool("readelf -SW libsubject.so");
        assert!(
            sections.contains(".note.gnu.build-id") && !sections.contains(".debug_"),
            "{sections}"
        );
    }
}

#[test]
fn what_is_not_portable_is_refused_with_its_place() {
    let workshop = workshop();
    for (source, cause) in [
        ("void f(void) { __asm__(\"nop\"); }", "assembly"),
        ("#include <immintrin.h>", "intrinsics of one target"),
        ("#include <arm_neon.h>", "intrinsics of one target"),
        (
            "int f(void) { return __builtin_wasm_memory_size(0); }",
            "wasm",
        ),
        ("#include <ucontext.h>", "no portable translation"),
        (
            "long syscall(long, ...); long f(void) { return syscall(1); }",
            "no portable translation",
        ),
        (
            "int inotify_init(void); int f(void) { return inotify_init(); }",
            "no portable translation",
        ),
        (
            "struct s { long double x; }; void f(struct s *p) { p->x = 1; }",
            "every target's layout",
        ),
    ] {
        workshop.write(
            "bad.c",
            format!("// The fault is on the next line.\n{source}\n"),
        );
        let outcome = workshop.sotrim("cc -shared bad.c -o bad.abc");
        assert!(
            outcome.code == Some(1)
                && outcome.stderr.contains("bad.c:2")
                && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert!(!workshop.path("bad.abc").exists());
    }
    for (file, cause) in [("x.cpp", "not C++"), ("x.S", "assembly is not portable")] {
        workshop.write(file, "");
        let outcome = workshop.sotrim(&format!("cc -c {file}"));
        assert!(
            outcome.code == Some(1)
                && outcome.stderr.contains(file)
                && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_struct_that_native_code_reaches_by_pointer_has_the_native_layout() {
    const SHARED: &str = "struct pair { int small; long long large; };";
    let workshop = workshop();
    let source = "int sum(struct pair *p) { return p[1].small + p[1].large + sizeof *p * 100; }";
    workshop.write("pair.c", format!("{SHARED}{source}"));
    workshop
        .sotrim("cc -O2 -shared pair.c -o libsubject.abc")
        .success();
    for target in targets() {
        let device = installed(&workshop, target, "");
        let run = "int sum(struct pair *); int run(void) { return sum((struct pair[]){{1, 2}, {3, 4}}); }";
        device.link_caller(&format!("{SHARED}{run}"), "libsubject.so");
        assert_eq!(
            device.run("caller", ".").success(),
            if target.name == "i686" {
                "1207"
            } else {
                "1607"
            }
        );
    }
}

#[test]
fn it_spares_every_file_that_it_read() {
    let workshop = workshop();
    workshop.write(
        "a.c",
        "#ifndef __LP64__\n#include \"narrow.h\"\n#endif\nint run(void) { return 1; }",
    );
    workshop.write("narrow.h", "// Only 32-bit targets read this.\n");
    workshop.write("exports", "{ run; };");
    workshop.write("words", "-c a.c");
    workshop.sotrim("cc @words -MD").success();
    workshop.tool("llvm-ar-22 rcT liba.a a.o");
    for args in [
        "-c a.c -o a.c",
        "-c a.c -o narrow.h",
        "-c a.c -MD -MF a.c",
        "-E a.c -o ./a.c",
        "-E -include narrow.h a.c -o narrow.h",
        "-c -MD -isystem . -include ./narrow.h a.c -o narrow.h",
        "@words -o words",
        "-shared -u run -L. -la -o a.o",
        "-shared a.o -Wl,--version-script=exports -o exports",
    ] {
        workshop.assert_refuses(
            SOTRIM,
            &format!("cc {args}"),
            2,
            "is both an input and an output",
        );
    }
    workshop.assert_refuses(SOTRIM, "cc -c a.c -MD -o b.d", 2, "would be written twice");

    workshop.sotrim("cc -E a.c -Wp,-MD,rule -o a.i").success();
    assert!(
        String::from_utf8(workshop.read("a.i"))
            .unwrap()
            .contains("int run(void)")
    );
    assert_eq!(workshop.read("rule"), b"a.i: a.c\n");
    workshop.sotrim("cc -MM a.c -MF rule").success();
    assert_eq!(workshop.read("rule"), b"a.o: a.c\n");
    assert_eq!(workshop.sotrim("cc -M a.c").success(), "a.o: a.c\n");
}

#[test]
fn a_handle_that_reaches_a_jump_buffer_draws_one_message_with_its_cure() {
    let workshop = workshop();
    let types = "#include <setjmp.h>\n#include <sys/stat.h>
        struct catcher { jmp_buf target; }; typedef struct context { struct catcher *catcher; } context;";
    workshop.write("types.h", types);
    let exports: String = (0..30)
        .map(|n| format!("void call{n}(context *c) {{}}\n"))
        .collect();
    workshop.write(
        "api.c",
        format!("#include \"types.h\"\n{exports}void other(struct stat *s) {{}}"),
    );
    let outcome = workshop.sotrim("cc -shared api.c -o api.abc");
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert!(
        matches!(lines[..], [handle, other] if other.contains("api.c:32: through other, native code can reach struct stat")
            && handle.contains("api.c:2: through call0 and 29 more symbols")
            && handle.ends_with("link with --opaque=context")),
        "{outcome:?}"
    );
    workshop.write("api.c", format!("#include \"types.h\"\n{exports}"));
    workshop
        .sotrim("cc -shared api.c --opaque=context -o api.abc")
        .success();
}
