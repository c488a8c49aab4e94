//! Options of lld and GNU ld that change the library.

use goblin::elf::{Elf, program_header};

use super::{address, assert_refused, sandbox, section};
use crate::support::Compiler::{Bitcode, Clang, Gcc};
use crate::support::{Compiler, Linker, Sandbox, Target, targets, words};

#[test]
fn dependent_libraries_are_linked_for_the_files_that_are_loaded() {
    for compiler in [Clang, Bitcode] {
        let sandbox = sandbox();
        let asks =
            |library: &str, code: &str| format!("#pragma comment(lib, \"{library}\")\n{code}");
        sandbox.object(
            compiler,
            "top.c",
            &asks(
                "middle",
                "int middle(void); int run(void) { return middle(); }",
            ),
            "",
        );
        sandbox.object(
            compiler,
            "middle.c",
            &asks(
                "libbase.a",
                "int base(void); int middle(void) { return base(); }",
            ),
            "",
        );
        sandbox.object(compiler, "unused.c", &asks("absent", "int unused;"), "");
        sandbox.object(Clang, "base.c", "int base(void) { return 5; }", "");
        sandbox.tool("llvm-ar-22 rcs libmiddle.a middle.o unused.o");
        sandbox.tool("llvm-ar-22 rcs libbase.a base.o");
        sandbox.assert_runs("top.o -L. -Wl,--fatal-warnings,--no-undefined", "", 5);
        assert_eq!(
            sandbox
                .link_both("top.o -L. -Wl,--no-dependent-libraries")
                .export_names(),
            "run"
        );
        assert_refused(
            sandbox.ld("unused.o -o out.so"),
            1,
            "cannot find the library absent, named in unused.o",
        );
    }
}

#[test]
fn listed_symbols_come_first_and_in_order() {
    let source = r#"
        #define STEP(name, n) __attribute__((noinline)) int name(int x) { return x * n + (x >> n); }
        STEP(one, 1) STEP(two, 2) static STEP(three, 3) STEP(four, 4)
        char small = 1; long large[4] = {2}; short other = 3;
        __attribute__((noinline, patchable_function_entry(2))) int opaque(int x) { return x + 1; }
        int run(void) { return one(small) + two(large[0]) + three(other) + four(opaque(0)); }"#;
    for (turn, target) in targets().into_iter().enumerate() {
        let sandbox = Sandbox::new(target);
        let compiler = if target.name == "arm" {
            Gcc
        } else {
            Compiler::in_turn(&[Clang, Bitcode], turn)[0]
        };
        sandbox.object(
            compiler,
            "top.c",
            source,
            "-fdata-sections -fsemantic-interposition",
        );
        sandbox.write(
            "order",
            "# Start-up.\r\nfour\r\nopaque\r\nabsent\r\nrun\r\nother\r\nsmall\r\n",
        );
        sandbox.assert_runs_alone("top.o -Wl,--symbol-ordering-file=order", "", 18);
        let library = sandbox.read("sotrim/libsubject.so");
        for names in [
            ["four", "opaque", "run", "one"],
            ["four", "opaque", "run", "two"],
            ["other", "other", "small", "large"],
        ] {
            assert!(
                names
                    .map(|name| address(&library, name).unwrap())
                    .is_sorted(),
                "{}: {names:?}",
                target.name
            );
        }
    }
}

#[test]
fn requests_to_the_loader_are_written() {
    let sandbox = sandbox();
    sandbox.object(
        Clang,
        "top.c",
        "static int value; int *pointer = &value; int run(void) { return 1; }",
        "",
    );
    let requests = "-z stack-size=0x100000 -F libreal.so -f libextra.so --audit a.so --audit b.so -P c.so -z nodump";
    sandbox
        .ld(&format!(
            "top.o --verify --apply-dynamic-relocs --spare-dynamic-tags=3 {requests} -o out.so"
        ))
        .success();
    let dynamic = sandbox.tool("readelf -d out.so");
    for line in [
        "Filter library: [libreal.so]",
        "Auxiliary library: [libextra.so]",
        "[a.so:b.so]",
        "[c.so]",
        "NODUMP",
    ] {
        assert!(dynamic.contains(line), "{line} is not in {dynamic}");
    }
    let library = sandbox.read("out.so");
    let elf = Elf::parse(&library).unwrap();
    let stack = elf
        .program_headers
        .iter()
        .find(|it| it.p_type == program_header::PT_GNU_STACK)
        .unwrap();
    assert_eq!(stack.p_memsz, 1 << 20);
    assert!(
        section(&library, ".dynamic")
            .unwrap()
            .ends_with(&[0; 4 * 16])
    );
    assert_eq!(
        section(&library, ".data").unwrap(),
        address(&library, "value").unwrap().to_le_bytes()
    );
}

#[test]
fn undefined_symbols_are_errors_warnings_or_zero() {
    let sandbox = sandbox();
    let source = "int absent(void); __attribute__((weak)) int weak(void);
        int run(void) { return weak ? weak() : 2; } int other(void) { return absent(); }";
    sandbox.object(Clang, "top.c", source, "");
    assert_refused(
        sandbox.ld("top.o -z defs -o out.so"),
        1,
        "undefined symbol: absent",
    );
    let warned = sandbox.ld("top.o -z defs --warn-unresolved-symbols -o out.so");
    assert_eq!(
        (warned.code, &*warned.stderr),
        (Some(0), "sotrim-ld: warning: undefined symbol: absent\n")
    );
    sandbox
        .ld("top.o -z defs --ignore-unresolved-symbol absent --fatal-warnings -o out.so")
        .success();
    let program = "int weak(void) { return 1; }";
    sandbox.assert_runs("top.o -Wl,-z,dynamic-undefined-weak", program, 1);
    sandbox.assert_runs("top.o -Wl,-z,nodynamic-undefined-weak", program, 2);

    sandbox.object(
        Clang,
        "user.c",
        "int run(void); int user(void) { return run(); }",
        "",
    );
    sandbox.object(Clang, "present.c", "int absent(void) { return 0; }", "");
    let strict = "--no-allow-shlib-undefined user.o out.so -o user.so";
    assert_refused(sandbox.ld(strict), 1, "out.so: undefined symbol: absent");
    sandbox.ld(&format!("{strict} present.o")).success();
}

#[test]
fn the_bounds_of_a_section_follow_the_options() {
    let sandbox = sandbox();
    let source = r#"__attribute__((section("list"))) int kept = 4;
        extern int __start_list[], __stop_list[];
        int run(void) { int sum = 0; for (int *it = __start_list; it < __stop_list; it++) sum += *it; return sum; }"#;
    sandbox.object(Gcc, "top.c", source, "");
    sandbox.object(
        Gcc,
        "entry.c",
        "__attribute__((used, section(\"list\"))) static int entry = 5;",
        "",
    );
    sandbox.assert_runs("top.o entry.o -Wl,--gc-sections,-z,start-stop-gc", "", 4);
    let hidden =
        "top.o entry.o -Wl,--gc-sections,-z,nostart-stop-gc,-z,start-stop-visibility=hidden";
    assert_eq!(
        sandbox.assert_runs(hidden, "", 9).export_names(),
        "kept run"
    );
}

#[test]
fn symbols_can_be_loaded_by_pattern_kept_apart_and_made_plain() {
    let sandbox = sandbox();
    let twins = "int a(int x) { return x * 3 + 1; } int b(int x) { return x * 3 + 1; }
        int (*volatile both[])(int) = {a, b}; int run(void) { return both[0] == both[1]; }";
    sandbox.object(Clang, "twins.c", twins, "");
    sandbox.assert_runs("twins.o -Wl,-Bsymbolic,--icf=all", "", 1);
    sandbox.assert_runs("twins.o -Wl,-Bsymbolic,--icf=all,--keep-unique=a", "", 0);

    sandbox.object(Bitcode, "plug.c", "int plug_in;", "");
    sandbox.tool("llvm-ar-22 rcs libplug.a plug.o");
    assert!(
        sandbox
            .link_both("twins.o libplug.a -Wl,--undefined-glob=plug_*")
            .exports
            .contains_key("plug_in")
    );

    sandbox.object(
        Gcc,
        "unique.cpp",
        "inline int shared; int *get() { return &shared; }",
        "",
    );
    assert!(sandbox.link_both("unique.o -Wl,--no-gnu-unique").exports["shared"].contains("GLOBAL"));
}

#[test]
fn an_ifunc_with_its_own_convention_keeps_its_mark_and_is_bound_at_once() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    let definition = r#"static int own(void) { return 8; } static void *pick(void) { return own; }
        int vector(void) __attribute__((ifunc("pick"))); __asm__(".variant_pcs vector");
        int inner(void) { return vector(); }"#;
    sandbox.object(Gcc, "definition.c", definition, "");
    sandbox.object(
        Gcc,
        "top.c",
        "int vector(void); int run(void) { return vector(); }",
        "",
    );
    sandbox
        .link(
            Linker::Sotrim,
            "libvector.so",
            false,
            &words("definition.o -Wl,--verify"),
        )
        .success();
    sandbox
        .link(
            Linker::Lld,
            "stock.so",
            false,
            &words("definition.o -Wl,-z,separate-code"),
        )
        .success();
    sandbox
        .sotrim("shrink --verify stock.so -o shrunk.so")
        .success();
    sandbox.assert_runs_alone("top.o libvector.so", "", 8);
    for library in ["libvector.so", "sotrim/libsubject.so", "shrunk.so"] {
        let symbols = sandbox.tool(&format!("llvm-readelf-22 --dyn-syms {library}"));
        assert!(
            symbols
                .lines()
                .any(|line| line.contains("VARIANT_PCS") && line.ends_with(" vector")),
            "{symbols}"
        );
        let is_lazy = |line: &str| line.contains("JUMP_SLOT") && line.contains(" vector");
        let tables = sandbox.tool(&format!(
            "llvm-readelf-22 --dynamic --dyn-relocations {library}"
        ));
        assert!(
            !tables.lines().any(is_lazy) || tables.contains("AARCH64_VARIANT_PCS"),
            "{tables}"
        );
    }
}

#[test]
fn large_variables_lie_beyond_the_small_ones() {
    let sandbox = sandbox();
    let source = "static char big[3ul << 30]; char shared[3ul << 30]; static volatile long small;
        int run(void) { big[small] = 3; shared[sizeof shared - 1] = 4; return big[small] + shared[sizeof shared - 1]; }";
    sandbox.object(
        Gcc,
        "top.c",
        source,
        "-mcmodel=medium -fcommon -fdata-sections",
    );
    sandbox
        .link(
            Linker::Sotrim,
            "sotrim/libsubject.so",
            false,
            &words("top.o -Wl,--verify"),
        )
        .success();
    let library = sandbox.read("sotrim/libsubject.so");
    let [small, big, shared] =
        ["small", "big", "shared"].map(|name| address(&library, name).unwrap());
    assert!(small < big.min(shared) && big.abs_diff(shared) >= 3 << 30);
}
