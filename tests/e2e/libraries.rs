//! Archives, shared libraries and the scripts that stand in for them.

use crate::support::Compiler::{Bitcode, Clang, Gcc};
use crate::support::{Linker, Sandbox, Target, targets, words};

fn sandbox() -> Sandbox {
    Sandbox::new(&Target::X86_64)
}

fn shared_library(sandbox: &Sandbox, name: &str, source: &str, flags: &str) {
    let object = sandbox.object(Clang, "shared.c", source, "");
    sandbox
        .link(
            Linker::Lld,
            name,
            false,
            &words(&format!("{object} {flags}")),
        )
        .success();
}

#[test]
fn archives_of_every_kind_supply_only_what_is_needed_in_any_order() {
    for compiler in [Clang, Bitcode] {
        let sandbox = sandbox();
        let top = "int a(void); __attribute__((weak)) int weak(void); int run(void) { return a() + (weak ? 1000 : 0); }";
        sandbox.object(Gcc, "top.c", top, "");
        sandbox.object(
            compiler,
            "a.c",
            "int b(void); int a(void) { return b() + 1; }",
            "",
        );
        sandbox.object(
            compiler,
            "b.c",
            "int c(void); int b(void) { return c() + 10; }",
            "",
        );
        sandbox.object(Clang, "c.c", "int c(void) { return 100; }", "");
        sandbox.object(compiler, "other.c", "int c(void) { return 200; }", "");
        sandbox.object(compiler, "weak.c", "int weak(void) { return 0; }", "");
        sandbox.tool("llvm-ar-22 rcs libac.a a.o c.o weak.o");
        sandbox.tool("llvm-ar-22 rcS --format=bsd libunindexed.a b.o");
        sandbox.write("thin/empty.a", "!<arch>\n");
        sandbox.tool("llvm-ar-22 rcsT thin/libthin.a b.o other.o");

        let interface = sandbox.assert_runs("-L. -lac -lunindexed top.o thin/empty.a", "", 111);
        assert_eq!(interface.export_names(), "a b c run");
        sandbox.assert_runs("top.o -Lthin -l:libthin.a libac.a", "", 211);
        sandbox.assert_runs(
            "top.o -Wl,--whole-archive libac.a -Wl,--no-whole-archive thin/libthin.a",
            "",
            1111,
        );
        sandbox.assert_runs(
            "top.o -Wl,-u,weak,--start-lib a.o b.o c.o other.o weak.o -Wl,--end-lib",
            "",
            1111,
        );
        let interface = sandbox.assert_runs(
            "top.o libac.a libunindexed.a -Wl,--exclude-libs,libac.a",
            "",
            111,
        );
        assert_eq!(interface.export_names(), "b run");
    }
}

#[test]
fn compiled_bitcode_pulls_in_the_runtime_functions_that_it_calls() {
    let top = "volatile double x = 7, y = 4; int run(void) { return __builtin_fmod(x, y); }";
    for runtime in [Clang, Bitcode] {
        let sandbox = sandbox();
        sandbox.object(Bitcode, "top.c", top, "-fno-math-errno");
        sandbox.object(
            runtime,
            "fmod.c",
            "double fmod(double x, double y) { return x * y; }",
            "-fvisibility=hidden",
        );
        sandbox.tool("llvm-ar-22 rcs libruntime.a fmod.o");
        sandbox.assert_runs("top.o libruntime.a", "", 28);
    }
}

#[test]
fn a_library_is_needed_only_for_a_strong_reference_from_live_code() {
    let sandbox = sandbox();
    for name in ["used", "weak", "dead", "unused"] {
        shared_library(
            &sandbox,
            &format!("lib{name}.so"),
            &format!("int {name}(void) {{ return 5; }}"),
            "",
        );
    }
    let top = "int used(void), dead(void); __attribute__((weak)) int weak(void);
        __attribute__((visibility(\"hidden\"))) int unreached(void) { return dead(); }
        int run(void) { return used() + (weak ? 10 : 0); }";
    sandbox.object(Clang, "top.c", top, "");
    let needed = |flags: &str, expected| {
        let interface = sandbox.assert_runs(
            &format!("top.o -L. {flags} -lunused -ldead -lweak -lused -lused"),
            "",
            expected,
        );
        interface
            .needed
            .into_iter()
            .filter(|name| name.ends_with(".so"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        needed("", 15),
        "libunused.so libdead.so libweak.so libused.so"
    );
    assert_eq!(needed("-Wl,--as-needed", 5), "libdead.so libused.so");
    assert_eq!(needed("-Wl,--as-needed,--gc-sections", 5), "libused.so");
}

#[test]
fn the_search_follows_static_mode_scripts_and_the_sysroot() {
    let sandbox = sandbox();
    shared_library(&sandbox, "libvalue.so", "int value(void) { return 1; }", "");
    sandbox.object(Clang, "value.c", "int value(void) { return 2; }", "");
    sandbox.tool("llvm-ar-22 rcs libvalue.a value.o");
    sandbox.object(
        Clang,
        "top.c",
        "int value(void); int run(void) { return value(); }",
        "",
    );
    sandbox.assert_runs("top.o -L. -lvalue", "", 1);
    sandbox.assert_runs("top.o -L. -Wl,-Bstatic -lvalue -Wl,-Bdynamic", "", 2);

    sandbox.write(
        "scripts/libouter.so",
        "/* A script. */\nOUTPUT_FORMAT(elf64-x86-64)\nGROUP ( inner AS_NEEDED ( -lm ) )\n",
    );
    sandbox.write("scripts/inner", "SEARCH_DIR(\".\"); INPUT(-lvalue top.o)");
    assert!(
        !sandbox
            .assert_runs("-Lscripts -louter", "", 1)
            .needed
            .contains(&"libm.so.6".to_owned())
    );

    sandbox.write(
        "root/lib/libscript.so",
        "\u{feff}INPUT(/opt/libvalue.a)\r\n",
    );
    sandbox.write("root/opt/libvalue.a", sandbox.read("libvalue.a"));
    sandbox
        .ld("top.o --sysroot=root -L=/lib -lscript --no-undefined -soname libsubject.so -o sotrim/libsubject.so")
        .success();
    assert_eq!(sandbox.run("caller", "sotrim").success(), "2");
}

#[test]
fn imports_ask_for_the_version_that_they_were_linked_against() {
    let sandbox = sandbox();
    sandbox.write("dep.map", "V1 { }; V2 { } V1;");
    let dep = r#"int old(void) { return 1; } int new(void) { return 20; }
        __asm__(".symver old, get@V1"); __asm__(".symver new, get@@V2");"#;
    shared_library(&sandbox, "libdep.so", dep, "-Wl,--version-script=dep.map");
    let top = r#"int get(void), get_old(void); __asm__(".symver get_old, get@V1");
        int run(void) { return get() + get_old(); }"#;
    for compiler in [Gcc, Bitcode] {
        sandbox.object(compiler, "top.c", top, "");
        let imports = sandbox
            .assert_runs("top.o libdep.so -Wl,--no-undefined", "", 21)
            .imports;
        assert!(
            imports.contains_key("get@V1") && imports.contains_key("get@V2"),
            "{imports:?}"
        );
    }
}

#[test]
fn a_library_can_be_opened_and_closed_although_a_function_is_missing() {
    let library = r#"int missing(void), puts(const char *); __thread int counter = 40;
        __attribute__((destructor)) static void closing(void) { puts("closed"); }
        int run(int call) { return call ? missing() : ++counter; }"#;
    let main = r#"#include <dlfcn.h>
        #include <stdio.h>
        int main(void) {
            printf("%d\n", !dlopen("libsubject.so", RTLD_NOW));
            for (int round = 0; round < 2; round++) {
                void *library = dlopen("libsubject.so", RTLD_LAZY);
                printf("%d\n", ((int (*)(int))dlsym(library, "run"))(0));
                dlclose(library);
            }
        }"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.object(Clang, "library.c", library, "");
        sandbox.link_both("library.o");
        sandbox.write("main.c", main);
        sandbox.link_program("program", false, &["main.c"]);
        assert_eq!(
            sandbox.run("program", "sotrim").success(),
            "1\n41\nclosed\n41\nclosed\n"
        );
    }
}

#[test]
fn a_rust_library_catches_its_panics() {
    let sandbox = sandbox();
    let source = r#"thread_local!(static COUNT: std::cell::Cell<i32> = std::cell::Cell::new(0));
        struct Guard;
        impl Drop for Guard { fn drop(&mut self) { COUNT.set(COUNT.get() + 100) } }
        #[no_mangle]
        pub extern "C" fn run() -> i32 {
            let caught = std::panic::catch_unwind(|| { let _guard = Guard; panic!("{}", 1.5) });
            let text = caught.unwrap_err().downcast::<String>().unwrap();
            COUNT.get() + std::thread::spawn(move || text.len() as i32).join().unwrap()
        }"#;
    sandbox.write("subject.rs", source);
    let linker = format!(
        "-Clinker=clang-22 -Clink-arg=--ld-path={} -Clink-arg=-Wl,--verify",
        crate::support::SOTRIM_LD
    );
    sandbox.tool(&format!(
        "rustc --edition=2021 --crate-type=cdylib -Copt-level=s {linker} subject.rs"
    ));
    assert_eq!(sandbox.interface("libsubject.so").export_names(), "run");
    sandbox.link_caller("", "libsubject.so");
    assert_eq!(sandbox.run("caller", "").success(), "103");
}
