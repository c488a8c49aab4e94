//! Bad input gets exit code 1 and a message that names the file and the cause, and the old output
//! survives.

use crate::support::Compiler::{Bitcode, Clang, Gcc};
use crate::support::{Sandbox, Target, targets};

const FUNCTION: &str = "int get(void) { return 1; }";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.object(Clang, "good.c", FUNCTION, "");
    sandbox
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, args: &str, phrases: &[&str]) {
    sandbox.write("out/lib.so", "old");
    let outcome = sandbox.ld(&format!("-o out/lib.so {args}"));
    assert_eq!(outcome.code, Some(1), "{outcome:?}");
    for phrase in phrases {
        assert!(
            outcome.stderr.contains(phrase),
            "no '{phrase}' in {outcome:?}"
        );
    }
    assert_eq!(sandbox.read("out/lib.so"), b"old");
    assert_eq!(
        std::fs::read_dir(sandbox.path("out")).unwrap().count(),
        1,
        "a partial output is left"
    );
}

#[test]
fn missing_files() {
    let sandbox = sandbox();
    assert_refused(&sandbox, "good.o absent.o", &["absent.o", "No such file"]);
    assert_refused(
        &sandbox,
        "good.o -L. -labsent",
        &["cannot find", "-labsent"],
    );
    assert_refused(
        &sandbox,
        "good.o --version-script absent.map",
        &["absent.map", "No such file"],
    );
    assert_refused(&sandbox, "good.o out", &["out:", "directory"]);
    sandbox.write("libscript.so", "GROUP(absent.a)");
    assert_refused(&sandbox, "libscript.so", &["libscript.so", "absent.a"]);
    sandbox.tool("llvm-ar-22 rcsT thin.a good.o");
    std::fs::remove_file(sandbox.path("good.o")).unwrap();
    assert_refused(&sandbox, "thin.a", &["thin.a(good.o)", "No such file"]);
}

#[test]
fn truncated_files() {
    let sandbox = sandbox();
    sandbox.object(Bitcode, "bitcode.c", FUNCTION, "");
    sandbox.tool("llvm-ar-22 rcs archive.a good.o bitcode.o");
    sandbox.tool("ld.lld-22 -shared good.o -o shared.so");
    for name in ["good.o", "bitcode.o", "archive.a", "shared.so"] {
        let (bytes, cut) = (sandbox.read(name), format!("cut-{name}"));
        for len in [3, 5, 20, 100, bytes.len() / 2, bytes.len() - 16] {
            sandbox.write(&cut, &bytes[..len]);
            assert_refused(&sandbox, &cut, &[&cut, "truncated"]);
        }
    }
    sandbox.write("empty.o", "");
    assert_refused(&sandbox, "good.o empty.o", &["empty.o", "empty"]);
    let archive = sandbox.read("archive.a");
    let second_member = archive
        .windows(10)
        .position(|window| window == b"bitcode.o/")
        .unwrap();
    sandbox.write("short.a", &archive[..second_member]);
    assert_refused(&sandbox, "short.a", &["short.a", "truncated"]);
}

#[test]
fn files_of_other_kinds() {
    let sandbox = sandbox();
    assert_refused(&sandbox, "good.c", &["good.c:1", "expected an object"]);
    sandbox.write("picture.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR");
    assert_refused(&sandbox, "picture.png", &["picture.png", "not an ELF file"]);
    sandbox.tool("ld.lld-22 -e get good.o -o program");
    assert_refused(
        &sandbox,
        "program",
        &["program", "neither a relocatable object"],
    );
    sandbox.object(Gcc, "slim.c", FUNCTION, "-flto");
    sandbox.tool("llvm-ar-22 rcs slim.a slim.o");
    assert_refused(&sandbox, "slim.a", &["slim.a(slim.o)", "-ffat-lto-objects"]);
}

#[test]
fn other_architectures() {
    let sandbox = sandbox();
    sandbox.object(Clang, "other.c", FUNCTION, "--target=aarch64-linux-gnu");
    assert_refused(
        &sandbox,
        "good.o other.o",
        &["other.o", "aarch64", "good.o", "x86_64"],
    );
    assert_refused(
        &sandbox,
        "-m aarch64linux good.o",
        &["good.o", "aarch64", "x86_64"],
    );
    sandbox.object(Bitcode, "other.c", FUNCTION, "--target=aarch64-linux-gnu");
    assert_refused(
        &sandbox,
        "good.o other.o",
        &["other.o", "aarch64", "good.o", "x86_64"],
    );
    for (triple, cause) in [
        ("riscv64", "architecture"),
        ("x86_64-linux-gnux32", "architecture"),
        ("aarch64_be", "big-endian"),
    ] {
        sandbox.object(Clang, "other.c", FUNCTION, &format!("--target={triple}"));
        assert_refused(&sandbox, "other.o", &["other.o", cause]);
    }
}

#[test]
fn code_that_is_not_position_independent() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        for (source, flags, symbol) in [
            (
                "extern int data; int *get(void) { return &data; }",
                "-fno-pic",
                "data",
            ),
            (
                "static int own; int *get(void) { return &own; }",
                "-fno-pic -mcmodel=large",
                "in get",
            ),
            (
                "int data; int *const table[] = {&data};",
                "-fno-pic",
                "data",
            ),
            (
                "__thread int own; int get(void) { return own; }",
                "-ftls-model=local-exec",
                "own",
            ),
        ] {
            let flags = if target.name.ends_with("64") {
                flags
            } else {
                flags.trim_end_matches("-mcmodel=large")
            };
            sandbox.object(Clang, "fixed.c", source, flags);
            assert_refused(
                &sandbox,
                "fixed.o",
                &["fixed.o: section .", symbol, "-fPIC"],
            );
        }
    }
}

#[test]
fn duplicate_symbols() {
    let sandbox = sandbox();
    for compiler in [Gcc, Bitcode] {
        sandbox.object(compiler, "again.c", FUNCTION, "");
        assert_refused(
            &sandbox,
            "good.o again.o",
            &["duplicate symbol get", "good.o", "again.o"],
        );
    }
    assert_refused(&sandbox, "good.o good.o", &["duplicate symbol get"]);
}

#[test]
fn undefined_symbols() {
    let sandbox = sandbox();
    let source = "int absent(int), unreached();
        __attribute__((visibility(\"hidden\"))) int dead() { return unreached(); }
        int user() { return absent(1); }";
    sandbox.object(Bitcode, "first.c", FUNCTION, "");
    for compiler in [Clang, Bitcode] {
        sandbox.object(compiler, "user.cpp", source, "");
        let args = "first.o user.o --no-undefined --gc-sections";
        assert_refused(
            &sandbox,
            args,
            &["user.o", "in user()", "undefined symbol: absent(int)"],
        );
        assert_refused(&sandbox, &format!("{args} --no-demangle"), &["_Z6absenti"]);
        assert!(!sandbox.ld(args).stderr.contains("unreached"));
    }
    sandbox.object(
        Clang,
        "hidden.c",
        "__attribute__((visibility(\"hidden\"))) int get(void); int f(void) { return get(); }",
        "",
    );
    sandbox.tool("ld.lld-22 -shared good.o -o shared.so");
    assert_refused(
        &sandbox,
        "hidden.o shared.so",
        &["hidden.o", "undefined hidden symbol: get"],
    );
    assert_refused(&sandbox, "good.o --require-defined=absent", &["absent"]);
    assert_refused(
        &sandbox,
        "good.o --defsym=a=absent",
        &["--defsym=a=absent", "no input defines"],
    );
    assert_refused(
        &sandbox,
        "good.o --defsym=a=b --defsym=b=a",
        &["--defsym=a=b", "itself"],
    );
}

#[test]
fn unsupported_relocations_and_sections() {
    let sandbox = sandbox();
    for (source, phrases) in [
        (
            ".text; .reloc ., R_X86_64_COPY, far; .quad 0",
            ["section .text", "symbol far is not supported"],
        ),
        (
            ".text; mov far@gottpoff(%rip), %rax; .data; .globl far; far: .long 0",
            ["far", "thread-local"],
        ),
        (
            ".section .note.GNU-split-stack, \"\"",
            ["split stacks", "-fsplit-stack"],
        ),
        (
            ".section .memtag.globals.static, \"\"",
            ["memory-tagged", "-fsanitize"],
        ),
        (
            ".section .note.GNU-stack, \"x\"",
            ["executable stack", "-z execstack"],
        ),
        (
            ".section mixed, \"awx\"; nop",
            ["section mixed", "writable and executable"],
        ),
        (
            ".section huge, \"aw\", @nobits; .zero 1 << 40",
            ["section huge", "larger than"],
        ),
    ] {
        sandbox.object(Clang, "odd.s", source, "");
        assert_refused(&sandbox, "odd.o", &["odd.o", phrases[0], phrases[1]]);
    }
}

#[test]
fn malformed_scripts() {
    let sandbox = sandbox();
    for (script, line, cause) in [
        ("V1 {\r\n  global: get\r\n};\r\n", 3, "expected ';'"),
        ("V1 {\n  get;\n", 2, "the end of the file"),
        ("\n\n/* open\n{ get; };", 3, "comment is not closed"),
        ("{\n extern \"Java\" { get; };\n};", 2, "\"C++\""),
        ("{ get; };\nV1 { };", 2, "without a name"),
        ("V1 { };\nV1 { };", 2, "twice"),
        ("{\n get[; };", 2, "get["),
        ("{\n \u{201c}get\u{201d}; };", 2, "U+201C"),
        ("{\0\n\0", 1, "UTF-16"),
        ("", 1, "empty"),
        ("{\n get;\n absent;\n};", 3, "absent is not defined"),
    ] {
        sandbox.write("bad.map", script);
        assert_refused(
            &sandbox,
            "good.o --no-undefined-version --version-script=bad.map",
            &[&format!("bad.map:{line}:"), cause],
        );
    }
    sandbox.write("list", "{\n get };");
    assert_refused(&sandbox, "good.o --dynamic-list=list", &["list:2:"]);
    sandbox.write("layout.ld", "\nSECTIONS { }");
    assert_refused(&sandbox, "good.o layout.ld", &["layout.ld:2:", "SECTIONS"]);
    sandbox.write("loop.so", "INPUT(loop.so loop.so)");
    assert_refused(&sandbox, "loop.so", &["loop.so", "nested"]);
    for level in 0..12 {
        sandbox.write(
            &format!("fan{level}"),
            format!("INPUT({})", format!("fan{} ", level + 1).repeat(10)),
        );
    }
    sandbox.write("fan12", "INPUT()");
    assert_refused(&sandbox, "good.o fan0", &["fan", "more than"]);
    sandbox.object(
        Clang,
        "versioned.c",
        "int f(void) { return 0; } __asm__(\".symver f, f@@V9\");",
        "",
    );
    assert_refused(&sandbox, "versioned.o", &["versioned.o", "V9"]);
}

#[test]
fn a_usage_error_has_its_own_exit_code() {
    let sandbox = sandbox();
    for args in [
        "good.o --no-such-option",
        "good.o -o",
        "good.o --icf=perhaps",
    ] {
        let outcome = sandbox.ld(args);
        assert_eq!(outcome.code, Some(2), "{outcome:?}");
    }
}

#[test]
fn arm_objects_that_do_not_go_together() {
    let sandbox = Sandbox::new(&Target::ARM);
    sandbox.object(
        Clang,
        "hard.c",
        "float twice(float v) { return v * 2; }",
        "",
    );
    sandbox.object(
        Clang,
        "soft.c",
        "float half(float v) { return v / 2; }",
        "-mfloat-abi=softfp",
    );
    assert_refused(
        &sandbox,
        "hard.o soft.o",
        &["soft.o", "core registers", "hard.o", "VFP registers"],
    );
    sandbox.object(Clang, "old.c", FUNCTION, "-march=armv6 -marm");
    assert_refused(&sandbox, "old.o", &["old.o", "-march=armv7-a"]);
    for (objects, flags) in [("hard.o old.o", 0x0500_0400), ("soft.o", 0x0500_0200)] {
        sandbox.ld(&format!("-o lib.so {objects}")).success();
        assert_eq!(
            goblin::elf::Elf::parse(&sandbox.read("lib.so"))
                .unwrap()
                .header
                .e_flags,
            flags
        );
    }
}
