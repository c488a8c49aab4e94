//! Where GNU ld and lld differ, a link under gcc follows GNU ld.

use goblin::elf::Elf;

use super::{address, assert_like_gnu, gcc_link, sandbox};
use crate::support::Compiler::Gcc;
use crate::support::{SOTRIM_LD, Sandbox, Target, execute, targets};

fn archive(sandbox: &Sandbox, name: &str, members: &[(&str, &str)]) {
    let objects: Vec<_> = members
        .iter()
        .map(|(file, source)| sandbox.object(Gcc, file, source, ""))
        .collect();
    sandbox.tool(&format!("ar rcs {name} {}", objects.join(" ")));
}

fn shared(sandbox: &Sandbox, name: &str, source: &str, flags: &str) {
    let object = sandbox.object(Gcc, "shared.c", source, "");
    sandbox.tool(&format!(
        "{}-gcc -shared {object} -Wl,-soname,{name} -o {name} {flags}",
        sandbox.target.triple
    ));
}

#[test]
fn an_archive_supplies_only_what_is_undefined_at_its_place() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "top.c",
        "int value(void); int run(void) { return value(); }",
        "",
    );
    archive(
        &sandbox,
        "libone.a",
        &[("one.c", "int value(void) { return 1; }")],
    );
    archive(
        &sandbox,
        "libtwo.a",
        &[("two.c", "int value(void) { return 2; }")],
    );
    assert_like_gnu(&sandbox, "libone.a top.o libtwo.a", "", 2);
    assert_like_gnu(&sandbox, "libone.a top.o libone.a libtwo.a", "", 1);
    assert_like_gnu(
        &sandbox,
        "-Wl,--start-group libone.a top.o -Wl,--end-group libtwo.a",
        "",
        1,
    );
    sandbox.write("libgroup.so", "GROUP(libone.a top.o)");
    assert_like_gnu(&sandbox, "libgroup.so libtwo.a", "", 1);
    let plug_in = assert_like_gnu(
        &sandbox,
        "libone.a top.o",
        "int value(void) { return 3; }",
        3,
    );
    assert_eq!(plug_in.export_names(), "run");

    // lld takes the first, and so does sotrim where GNU ld would fail.
    for options in ["libtwo.a -Wl,--like=lld", "-Wl,--no-undefined"] {
        gcc_link(&sandbox, "sotrim", &format!("libone.a top.o {options}")).success();
        assert_eq!(
            sandbox.interface("sotrim/libsubject.so").export_names(),
            "run value"
        );
    }
}

#[test]
fn the_constructors_of_members_run_in_the_order_of_the_search() {
    let sandbox = sandbox();
    let member = |name: &str, digit: u32, calls: &str| {
        format!(
            "extern int digits; void a(void), b(void), c(void), d(void); void {name}(void) {{ {calls} }}
            __attribute__((constructor)) static void start(void) {{ digits = digits * 10 + {digit}; }}"
        )
    };
    let sources = [
        member("a", 1, ""),
        member("b", 2, "d(); a();"),
        member("c", 3, ""),
        member("d", 4, ""),
    ];
    archive(
        &sandbox,
        "libparts.a",
        &[0, 1, 2, 3].map(|at| (["a.c", "b.c", "c.c", "d.c"][at], &*sources[at])),
    );
    sandbox.object(
        Gcc,
        "top.c",
        "int digits; void b(void), c(void); int run(void) { c(); b(); return digits; }",
        "",
    );
    assert_like_gnu(&sandbox, "top.o libparts.a", "", 2341);
}

#[test]
fn a_library_is_needed_for_dead_code_and_for_a_library_that_forgot_it() {
    let sandbox = sandbox();
    shared(&sandbox, "libbase.so", "int base(void) { return 7; }", "");
    shared(&sandbox, "libdead.so", "int dead(void) { return 0; }", "");
    let middle = "int base(void); int middle(void) { return base(); }";
    shared(&sandbox, "libforgetful.so", middle, "");
    shared(&sandbox, "libcareful.so", middle, "libbase.so");
    let top = r#"int middle(void), dead(void); int run(void) { return middle(); }
        __attribute__((visibility("hidden"))) int unreached(void) { return dead(); }"#;
    sandbox.object(Gcc, "top.c", top, "-ffunction-sections");
    let needed = |middle: &str| {
        let args = format!("top.o -L. -Wl,--as-needed,--gc-sections -l{middle} -lbase -ldead");
        assert_like_gnu(&sandbox, &args, "", 7).needed.join(" ")
    };
    assert_eq!(needed("forgetful"), "libforgetful.so libbase.so libdead.so");
    assert_eq!(needed("careful"), "libcareful.so libdead.so");

    sandbox.object(
        Gcc,
        "direct.c",
        "int base(void); int run(void) { return base(); }",
        "",
    );
    let args = "direct.o -Wl,--no-as-needed,--copy-dt-needed-entries,-rpath-link,. libcareful.so -Wl,--as-needed";
    assert_eq!(
        assert_like_gnu(&sandbox, args, "", 7).needed,
        ["libcareful.so", "libbase.so"]
    );
}

#[test]
fn a_common_symbol_meets_a_definition() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "top.c",
        "int block[1]; int run(void) { return block[0]; }",
        "-fcommon",
    );
    shared(&sandbox, "libset.so", "int block[100] = {5};", "");
    shared(&sandbox, "libzero.so", "int block[100];", "");
    archive(&sandbox, "libset.a", &[("set.c", "int block[1] = {6};")]);
    assert!(
        !assert_like_gnu(&sandbox, "top.o libset.so", "", 5)
            .exports
            .contains_key("block")
    );
    assert_like_gnu(&sandbox, "top.o libset.a", "", 6);
    assert!(
        assert_like_gnu(&sandbox, "top.o -Wl,--no-as-needed libzero.so", "", 0).exports["block"]
            .ends_with(" 400")
    );
    assert!(sandbox.assert_runs("top.o libset.so", "", 0).exports["block"].ends_with(" 400"));
    sandbox.assert_runs("top.o libset.a", "", 0);
}

#[test]
fn versions_have_names_and_a_symbol_may_be_in_the_base_version() {
    let source = r#"int oldest(void) { return 1; } int newest(void) { return 2; } int plain(void) { return 30; }
        __asm__(".symver oldest, get@"); __asm__(".symver newest, get@@V2"); __asm__(".symver plain, based@@");
        int get(void), based(void); int run(void) { return get() + based(); }"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.object(Gcc, "top.c", source, "");
        sandbox.write("top.map", "V2 { global: get; run; local: *; };");
        let interface = assert_like_gnu(&sandbox, "top.o -Wl,--version-script=top.map", "", 32);
        assert_eq!(interface.export_names(), "V2@@V2 based get get@@V2 run@@V2");
    }
}

#[test]
fn only_undefined_references_are_wrapped() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "own.c",
        "int value(void) { return 1; } int inner(void) { return value(); }",
        "",
    );
    let top = "int value(void), inner(void); int __wrap_value(void) { return 20; }
        int run(void) { return value() + inner(); }";
    sandbox.object(Gcc, "top.c", top, "");
    assert_like_gnu(&sandbox, "top.o own.o -Wl,--wrap=value", "", 21);
    sandbox.assert_runs("top.o own.o -Wl,--wrap=value", "", 40);
}

#[test]
fn lists_of_kinds_choose_what_stays_preemptible() {
    let sandbox = sandbox();
    let source = r#"int data = 0; int function(void) { return 0; } void *_Znwm(unsigned long size) { return 0; }
        long _ZTI1A = 0; int untyped(void); __asm__(".text; .globl untyped; untyped: xor %eax, %eax; ret");
        int run(void) { return data + function() + (long)_Znwm(0) + _ZTI1A + untyped(); }"#;
    sandbox.object(Gcc, "top.c", source, "-fno-builtin");
    let program =
        "int data = 1; int function(void) { return 20; } void *_Znwm(unsigned long size) { return (void *)300; }
        long _ZTI1A = 4000; int untyped(void) { return 50000; }";
    for (option, expected) in [
        ("--dynamic-list-data", 4001),
        ("--dynamic-list-cpp-new", 300),
        ("--dynamic-list-cpp-typeinfo", 4000),
        ("-Bsymbolic-functions", 4001),
    ] {
        assert_like_gnu(&sandbox, &format!("top.o -Wl,{option}"), program, expected);
    }
}

#[test]
fn a_thread_local_variable_has_one_copy_under_symbolic_functions() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.object(
            Gcc,
            "top.c",
            "__thread int shared; int run(void) { return shared; }",
            "",
        );
        let expected = if target.name == "arm" { 0 } else { 42 };
        assert_like_gnu(
            &sandbox,
            "top.o -Wl,-Bsymbolic-functions",
            "__thread int shared = 42;",
            expected,
        );
    }
}

#[test]
fn a_weak_reference_that_the_command_line_names_is_strong() {
    let sandbox = sandbox();
    shared(&sandbox, "libweak.so", "int weak(void) { return 3; }", "");
    sandbox.object(
        Gcc,
        "top.c",
        "__attribute__((weak)) int weak(void); int run(void) { return weak ? weak() : 0; }",
        "",
    );
    assert!(
        !sandbox
            .assert_runs("top.o -Wl,-u,weak,--as-needed libweak.so", "", 3)
            .imports["weak"]
    );
}

#[test]
fn retained_symbols_are_those_of_the_symbol_table_or_the_exports() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "top.c",
        "int other(void) { return 4; } int run(void) { return other(); }",
        "",
    );
    sandbox.write("keep", "run\n");
    let args = "top.o -Wl,--retain-symbols-file=keep";
    assert_eq!(
        assert_like_gnu(&sandbox, args, "", 4).export_names(),
        "other run"
    );
    let library = sandbox.read("sotrim/libsubject.so");
    assert!(address(&library, "run").is_some() && address(&library, "other").is_none());
    assert_eq!(sandbox.assert_runs(args, "", 4).export_names(), "run");
    sandbox.write("keep", "\u{feff}run\r\n\r\nabsent\r\n");
    sandbox
        .ld("top.o --retain-symbols-file=keep -o saved.so")
        .success();
    assert_eq!(sandbox.interface("saved.so").export_names(), "run");
}

#[test]
fn a_nested_function_gets_its_executable_stack() {
    let sandbox = sandbox();
    let source = "int run(void) { int base = 8; int add(int x) { return base + x; }
        int (*volatile call)(int) = add; return call(1); }";
    sandbox.object(Gcc, "top.c", source, "");
    assert!(assert_like_gnu(&sandbox, "top.o", "", 9).executable_stack);
    assert!(
        gcc_link(&sandbox, "sotrim", "top.o")
            .stderr
            .contains("top.o: asks for an executable stack")
    );
    assert_eq!(
        gcc_link(&sandbox, "sotrim", "top.o -Wl,--no-warn-execstack").stderr,
        ""
    );
}

#[test]
fn the_search_knows_gnu_lds_folders_and_passes_over_other_machines() {
    let sandbox = sandbox();
    let other = Sandbox::new(&Target::AARCH64);
    for built in [&sandbox, &other] {
        shared(built, "libvalue.so", "int value(void) { return 1; }", "");
        archive(
            built,
            "libvalue.a",
            &[("value.c", "int value(void) { return 1; }")],
        );
    }
    sandbox.write(
        "root/usr/local/lib/libvalue.so",
        sandbox.read("libvalue.so"),
    );
    for name in ["libvalue.so", "libvalue.a"] {
        sandbox.write(&format!("foreign/{name}"), other.read(name));
    }
    sandbox.write(
        "scripts/libvalue.so",
        "/* A script. */ OUTPUT_FORMAT(elf32-i386) INPUT(absent)",
    );
    sandbox.object(
        Gcc,
        "top.c",
        "int value(void); int run(void) { return value(); }",
        "",
    );
    let args = "-shared -m elf_x86_64 --like=ld --sysroot=root top.o -Lforeign -Lscripts -lvalue -o out.so";
    execute(
        sandbox
            .command(SOTRIM_LD)
            .args(args.split(' '))
            .env("LD_RUN_PATH", "/opt/lib"),
    )
    .success();
    let library = sandbox.read("out.so");
    let elf = Elf::parse(&library).unwrap();
    assert_eq!(
        (elf.libraries, elf.runpaths),
        (vec!["libvalue.so"], vec!["/opt/lib"])
    );
    assert!(
        sandbox
            .ld(&format!("{args} -nostdlib"))
            .stderr
            .contains("incompatible architecture")
    );
}

#[test]
fn the_version_names_the_linker_that_sotrim_stands_in_for() {
    let sandbox = sandbox();
    for (name, text) in [
        ("ld", "GNU ld ("),
        ("arm-linux-gnueabihf-ld.bfd", "GNU ld ("),
        ("ld.lld", " LLD "),
    ] {
        std::os::unix::fs::symlink(SOTRIM_LD, sandbox.path(name)).unwrap();
        let version = sandbox.tool(&format!("{} --version", sandbox.path(name).display()));
        assert!(
            version.contains(text) && version.contains("sotrim") && version.contains("GNU"),
            "{name}: {version}"
        );
    }
}
