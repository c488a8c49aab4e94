//! gcc's LTO objects, which gcc's plug-in compiles.

use std::os::unix::fs::PermissionsExt;

use super::{address, assert_like_gnu, assert_refused, gcc_link, sandbox};
use crate::support::{Compiler, Sandbox, execute, targets, words};

fn slim(sandbox: &Sandbox, name: &str, source: &str) {
    sandbox.object(Compiler::Gcc, name, source, "-O2 -flto");
}

fn archive(sandbox: &Sandbox, words: &str) {
    sandbox.tool(&format!("{}-gcc-ar rc {words}", sandbox.target.triple));
}

#[test]
fn slim_and_fat_objects_and_members_link_as_with_gnu_ld() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let first = "int inlined(void), member(void), fat(void), plain(void); extern int order;
            volatile long long large = 30, divisor = 30; __thread int own = 1; int shared;
            __attribute__((weak, noipa)) int chosen(void) { return 1000; } int for_plain(void) { return 1; }
            __attribute__((constructor)) static void start(void) { order = order * 10 + 1; }
            int run(void) {
                return order * 100 + inlined() + member() + fat() + plain() + chosen() + shared + own + large / divisor; }";
        sandbox.object(Compiler::Gcc, "first.c", first, "-O2 -flto -fcommon");
        slim(
            &sandbox,
            "second.c",
            "int inlined(void) { return 2; } int unused(void) { return 1; } int shared = 3;",
        );
        slim(&sandbox, "member.c", "int member(void) { return 4; }");
        slim(
            &sandbox,
            "idle.c",
            "extern int order; __attribute__((constructor)) void idle(void) { order = 9; }",
        );
        sandbox.object(
            Compiler::Gcc,
            "fat.c",
            "int fat(void) { return 5; }",
            "-O2 -flto -ffat-lto-objects",
        );
        let plain = "int for_plain(void), order; int plain(void) { return for_plain(); } int chosen(void) { return 6; }
            __attribute__((constructor)) static void start(void) { order = order * 10 + 2; }";
        sandbox.object(Compiler::Gcc, "plain.c", plain, "");
        archive(&sandbox, "members.a idle.o member.o fat.o");
        sandbox.write("exports", "{ global: run; local: *; };");
        assert_like_gnu(
            &sandbox,
            "first.o plain.o second.o members.a -Wl,--version-script=exports",
            "",
            1223,
        );
        let library = sandbox.read("sotrim/libsubject.so");
        for name in ["inlined", "unused", "member", "fat", "idle"] {
            assert_eq!(address(&library, name), None, "gcc did not drop {name}");
        }
    }
}

#[test]
fn cxx_keeps_one_copy_of_what_is_inline_and_throws_across_partitions() {
    const SHARED: &str = "inline int &count() { static int count; return count; }
        struct Fault { virtual int code() const { return ++count(); } }; void raise(); int plain();";
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let catcher = "extern \"C\" int run() { try { raise(); } catch (Fault &it) { return it.code() + plain(); } return 0; }";
        slim(&sandbox, "catcher.cpp", &format!("{SHARED} {catcher}"));
        slim(
            &sandbox,
            "thrower.cpp",
            &format!("{SHARED} [[gnu::noinline]] void raise() {{ count() += 10; throw Fault(); }}"),
        );
        sandbox.object(
            Compiler::Gcc,
            "plain.cpp",
            &format!("{SHARED} int plain() {{ return 100 * count(); }}"),
            "",
        );
        let inputs = if target.is_native() {
            "plain.o catcher.o thrower.o"
        } else {
            "catcher.o thrower.o plain.o"
        };
        assert_like_gnu(
            &sandbox,
            &format!("{inputs} -flto=2 -flto-partition=1to1 -lstdc++"),
            "",
            1111,
        );
    }
}

#[test]
fn an_export_can_still_be_replaced_and_keeps_its_versions() {
    let sandbox = sandbox();
    let source = "int replaced(void) { return 1; } int run(void) { return replaced(); }
        __attribute__((symver(\"api@OLD\"))) int old(void) { return 1; }
        __attribute__((symver(\"api@@NEW\"))) int new(void) { return 2; }";
    slim(&sandbox, "lib.c", source);
    sandbox.write(
        "exports",
        "OLD { global: api; }; NEW { global: api; run; replaced; local: *; } OLD;",
    );
    let interface = assert_like_gnu(
        &sandbox,
        "lib.o -Wl,--version-script=exports",
        "int replaced(void) { return 7; }",
        7,
    );
    assert_eq!(
        interface
            .exports
            .keys()
            .filter(|name| name.starts_with("api"))
            .count(),
        2
    );
}

#[test]
fn libraries_serve_the_calls_that_gcc_does_not_list() {
    let sandbox = sandbox();
    let source = "__attribute__((visibility(\"hidden\"))) int passed(void); char text[] = \"four\";
        int run(void) { return __builtin_strlen(text) + passed(); }";
    slim(&sandbox, "lib.c", source);
    let length = "unsigned long strlen(const char *text) { return 40; }";
    sandbox.object(
        Compiler::Gcc,
        "length.c",
        length,
        "-flto -ffat-lto-objects -fvisibility=hidden",
    );
    sandbox.object(
        Compiler::Gcc,
        "passed.c",
        "int passed(void) { return 2; }",
        "",
    );
    archive(&sandbox, "length.a length.o");
    archive(&sandbox, "libpassed.a passed.o");
    gcc_link(
        &sandbox,
        "sotrim",
        "-nostdlib lib.o length.a -L. -Wl,-plugin-opt=-pass-through=-lpassed",
    )
    .success();
    sandbox.link_caller("", "sotrim/libsubject.so");
    assert_eq!(sandbox.run("caller", "sotrim").success(), "42");
}

#[test]
fn gcc_and_llvm_may_each_compile_a_part() {
    let sandbox = sandbox();
    slim(
        &sandbox,
        "gcc.c",
        "int of_llvm(void); int of_gcc(void) { return 40; } int run(void) { return of_llvm(); }",
    );
    sandbox.object(
        Compiler::Bitcode,
        "llvm.c",
        "int of_gcc(void); int of_llvm(void) { return of_gcc() + 2; }",
        "",
    );
    sandbox.write("exports", "{ global: run; local: *; };");
    gcc_link(
        &sandbox,
        "sotrim",
        "gcc.o llvm.o -Wl,--version-script=exports",
    )
    .success();
    sandbox.link_caller("", "sotrim/libsubject.so");
    assert_eq!(sandbox.run("caller", "sotrim").success(), "42");
}

#[test]
fn debug_information_reaches_across_the_objects_that_gcc_makes() {
    let sandbox = sandbox();
    let callee = "struct point { int x, y; } origin = {3, 4};
        __attribute__((noipa)) int callee(struct point *at) { return at->x; }";
    sandbox.object(Compiler::Gcc, "callee.c", callee, "-g -flto");
    let caller = "extern struct point origin; int callee(struct point *); int run(void) { return callee(&origin) + 1; }";
    sandbox.object(Compiler::Gcc, "lib.c", caller, "-g -flto");
    let outcome = gcc_link(&sandbox, "sotrim", "-g lib.o callee.o");
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
    sandbox.link_caller("", "sotrim/libsubject.so");
    let mut gdb = sandbox.command("gdb");
    gdb.env("LD_LIBRARY_PATH", "sotrim").args([
        "-nx",
        "-batch",
        "-iex",
        "set debuginfod enabled off",
    ]);
    for command in [
        "set breakpoint pending on",
        "break callee",
        "run",
        "print *at",
        "backtrace",
    ] {
        gdb.args(["-ex", command]);
    }
    let shown = execute(gdb.arg("caller")).success();
    assert!(
        shown.contains("{x = 3, y = 4}")
            && shown.contains("in run () at ")
            && shown.contains("lib.c:1"),
        "{shown}"
    );
}

#[test]
fn a_search_compiles_once_and_leaves_no_file_behind() {
    let sandbox = sandbox();
    slim(
        &sandbox,
        "lib.c",
        "int base; __attribute__((constructor)) void start(void) { base = 42; } int run(void) { return base; }",
    );
    gcc_link(&sandbox, "sotrim", "-g lib.o").success();
    let first = sandbox.read("sotrim/libsubject.so");
    gcc_link(&sandbox, "sotrim", "-g lib.o").success();
    assert!(
        sandbox.read("sotrim/libsubject.so") == first,
        "the bytes changed"
    );

    // gcc runs the assembler once for each partition.
    sandbox.write("tools/as", "#!/bin/sh\necho >> runs\nexec as \"$@\"\n");
    std::fs::set_permissions(sandbox.path("tools/as"), PermissionsExt::from_mode(0o755)).unwrap();
    std::fs::create_dir(sandbox.path("scratch")).unwrap();
    let args = words("-B tools -shared lib.o -o libsubject.so -Wl,--effort=max,--trials=3");
    execute(
        sandbox
            .driver(Compiler::Gcc, false)
            .env("TMPDIR", sandbox.path("scratch"))
            .args(args),
    )
    .success();
    assert_eq!(sandbox.read("runs"), b"\n");
    assert_eq!(
        std::fs::read_dir(sandbox.path("scratch")).unwrap().count(),
        0
    );
    sandbox.link_caller("", "libsubject.so");
    assert_eq!(sandbox.run("caller", ".").success(), "42");
}

#[test]
fn an_assignment_may_name_a_definition_but_not_replace_one() {
    let sandbox = sandbox();
    slim(
        &sandbox,
        "top.c",
        "int old(void); int run(void) { return old(); } int new(void) { return 7; }",
    );
    slim(&sandbox, "old.c", "int old(void) { return 1; }");
    assert_like_gnu(&sandbox, "top.o -Wl,--defsym=old=new", "", 7);
    assert_refused(
        gcc_link(&sandbox, "sotrim", "top.o old.o -Wl,--defsym=old=new"),
        1,
        "old.o: an assignment cannot",
    );
}

#[test]
fn faults_name_the_file() {
    let sandbox = sandbox();
    slim(&sandbox, "lib.c", "int run(void) { return 42; }");
    assert_refused(
        sandbox.ld("lib.o -o lib.so"),
        1,
        "lib.o: it holds only gcc's LTO code",
    );
    assert_refused(
        sandbox.ld("-plugin absent/liblto_plugin.so lib.o -o lib.so"),
        1,
        "absent/liblto_plugin.so",
    );
    slim(
        &sandbox,
        "asm.c",
        "void bad(void) { __asm__(\"frobnicate\"); }",
    );
    assert_refused(gcc_link(&sandbox, "sotrim", "asm.o"), 1, "frobnicate");

    let mut bytes = sandbox.read("lib.o");
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let is_version = |at| {
        elf.shdr_strtab
            .get_at(at)
            .is_some_and(|name| name.starts_with(".gnu.lto_.lto"))
    };
    let version = elf
        .section_headers
        .iter()
        .find(|header| is_version(header.sh_name))
        .unwrap()
        .sh_offset;
    bytes[version as usize] = 99;
    sandbox.write("future.o", bytes);
    archive(&sandbox, "future.a future.o");
    assert_refused(
        gcc_link(&sandbox, "sotrim", "-Wl,-u,run future.a"),
        1,
        "generated with LTO version 99",
    );
    assert!(!sandbox.path("sotrim/libsubject.so").exists() && !sandbox.path("lib.so").exists());
}
