//! What is exported, under which version, and what a reference binds to.

use crate::support::Compiler::{Bitcode, Clang, Gcc};
use crate::support::{Sandbox, Target, targets};

fn sandbox() -> Sandbox {
    Sandbox::new(&Target::X86_64)
}

#[test]
fn version_scripts_rank_names_above_wildcards_above_the_catch_all() {
    let sandbox = sandbox();
    let names = [
        "api_a",
        "api_b",
        "api_secret",
        "api_new_c",
        "other",
        "x1",
        "xy",
        "local",
        "global",
    ];
    sandbox.object(
        Clang,
        "names.c",
        &names
            .map(|name| format!("int {name}(void) {{ return 0; }}\n"))
            .concat(),
        "",
    );
    for (script, expected) in [
        (
            "{ global: api_*; local: api_secret; *; };",
            "api_a api_b api_new_c",
        ),
        (
            "{ local: *_?; x[0-9]; global: api_b; };",
            "api_b api_secret global local other xy",
        ),
        (
            "{ x[!0-9]; local; \"api_a\"; \"oth*\"; global; local: *; };",
            "api_a global local other xy",
        ),
        (
            "# One.\nV1 { global: api_*; local: *; };\n/* Two. */ V2 { api_new*; other; } V1;",
            "api_a@@V1 api_b@@V1 api_new_c@@V2 api_secret@@V1 other@@V2",
        ),
        (
            "V1 { api_a; local: api_*; x*; }; V2 { extern \"C\" { api_b }; *; };",
            "api_a@@V1 api_b@@V2 global@@V2 local@@V2 other@@V2",
        ),
    ] {
        sandbox.write("script.map", script);
        assert_eq!(
            sandbox
                .link_both("names.o -Wl,--undefined-version,--version-script=script.map")
                .export_names(),
            expected
        );
    }
}

#[test]
fn a_version_script_reads_the_same_however_it_was_saved() {
    let sandbox = sandbox();
    sandbox.object(Clang, "names.c", "int kept = 1, dropped = 2;", "");
    let clean = "# Exports.\nV1 {\n  global:\n    kept;\n  local:\n    *;\n};\n";
    let forms = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.replace('\n', "\r").into_bytes(),
        clean.replace('\n', " \t\n\n").into_bytes(),
        [b"/* \xa9 */", clean.as_bytes()].concat(),
        b"V1{global:kept;local:*;};".to_vec(),
    ];
    for form in forms {
        sandbox.write("script.map", form);
        sandbox
            .ld("names.o --version-script script.map -o out.so")
            .success();
        assert_eq!(sandbox.interface("out.so").export_names(), "kept@@V1");
    }
}

#[test]
fn version_scripts_match_cxx_names_and_bitcode_omits_unused_inline_functions() {
    let source = "namespace api {
            struct Base { virtual int get(); }; int Base::get() { return 1; }
            template <class T> struct Box {};
            int f(int) { return 2; } int f(const char *, Box<Box<int>>) { return 3; } int f(long) { return 4; }
        }
        __attribute__((noinline)) inline int helper(int x) { return x * x; }
        int other(int x) { return helper(x); }";
    let script = r#"{ extern "C++" { api::Base::*; "api::f(int)"; "api::f(char const*, api::Box<api::Box<int>>)";
        vtable?for?api::*; "typeinfo for api::Base"; }; local: *; };"#;
    for compiler in [Gcc, Bitcode] {
        let sandbox = sandbox();
        sandbox.object(compiler, "api.cpp", source, "");
        sandbox.write("api.map", script);
        assert_eq!(
            sandbox
                .link_both("api.o -lstdc++ -Wl,--version-script=api.map,--no-undefined-version")
                .export_names(),
            "_ZN3api1fEPKcNS_3BoxINS2_IiEEEE _ZN3api1fEi _ZN3api4Base3getEv _ZTIN3api4BaseE _ZTVN3api4BaseE"
        );
        assert_eq!(
            sandbox
                .link_both("api.o -lstdc++")
                .exports
                .contains_key("_Z6helperi"),
            compiler == Gcc
        );
    }
}

#[test]
fn spellings_of_one_versioned_symbol_meet() {
    let sandbox = sandbox();
    let definitions = r#"int same(void) { return 1; } __asm__(".symver same, same@@V2");
        int old(void) { return 20; } __asm__(".symver old, old@V1");
        int inner(void) { return 300; } __asm__(".symver inner, renamed@@V2, remove");"#;
    let user = r#"int same(void), old(void), exact(void); __asm__(".symver exact, renamed@V2");
        int run(void) { return same() + old() + exact(); }"#;
    sandbox.object(Clang, "definitions.c", definitions, "");
    sandbox.object(Clang, "user.c", user, "");
    sandbox.write("script.map", "V1 { }; V2 { run; } V1;");
    let interface = sandbox.assert_runs(
        "user.o definitions.o -Wl,--version-script=script.map",
        "",
        321,
    );
    assert_eq!(
        interface.export_names(),
        "old@V1 renamed@@V2 run@@V2 same@@V2"
    );
}

#[test]
fn the_program_replaces_exactly_the_symbols_that_stay_preemptible() {
    let definitions =
        "int data = 0; int function(void) { return 0; } __attribute__((weak)) int weak(void) { return 0; }
        __attribute__((visibility(\"protected\"))) int guarded(void) { return 0; }";
    let user = "extern int data; int function(void), weak(void), guarded(void);
        int run(void) { return data + function() + weak() + guarded(); }";
    let program = "int data = 1; int function(void) { return 20; } int weak(void) { return 300; } int guarded(void) { return 4000; }";
    for compiler in [Clang, Bitcode] {
        let sandbox = sandbox();
        sandbox.object(
            compiler,
            "definitions.c",
            definitions,
            "-fsemantic-interposition",
        );
        sandbox.object(compiler, "user.c", user, "-fsemantic-interposition");
        sandbox.write("list", "{ func*; };");
        for (flag, expected) in [
            ("-Bno-symbolic", 321),
            ("-Bsymbolic", 0),
            ("-Bsymbolic-functions", 1),
            ("-Bsymbolic-non-weak", 300),
            ("-Bsymbolic-non-weak-functions", 301),
            ("--dynamic-list=list", 20),
            ("-Bsymbolic-functions,--export-dynamic-symbol=w?ak", 301),
        ] {
            sandbox.assert_runs(
                &format!("user.o definitions.o -Wl,{flag}"),
                program,
                expected,
            );
        }
    }
}

#[test]
fn wrapped_and_aliased_symbols_lead_where_the_command_line_says() {
    let user =
        "int value(void), alias(void), atoi(const char *); extern char number[]; extern int second;
        const char *volatile text = \"4000\";
        int run(void) { return value() + alias() + (long)number + second + atoi(text); }";
    let wrappers = "int __real_value(void), __real_atoi(const char *);
        int __wrap_value(void) { return __real_value() * 2; }
        int __wrap_atoi(const char *text) { return __real_atoi(text) * 2; }";
    for compiler in [Clang, Bitcode] {
        let sandbox = sandbox();
        sandbox.object(compiler, "user.c", user, "-fno-builtin");
        sandbox.object(compiler, "wrappers.c", wrappers, "");
        sandbox.object(
            compiler,
            "value.c",
            "int value(void) { return 1; } int base(void) { return 30; } int pair[] = {0, 50000};",
            "",
        );
        sandbox.tool("llvm-ar-22 rcs libparts.a wrappers.o value.o");
        let flags = "-Wl,--wrap=value,--wrap=atoi,--defsym=alias=base,--defsym=number=0x64,--defsym=second=pair+4";
        sandbox.assert_runs(
            &format!("user.o libparts.a {flags} -Wl,--no-undefined"),
            "",
            58132,
        );
    }
}

#[test]
fn the_first_of_several_definitions_can_be_allowed_to_win() {
    let sandbox = sandbox();
    sandbox.object(Bitcode, "first.c", "int run(void) { return 1; }", "");
    sandbox.object(Clang, "second.c", "int run(void) { return 2; }", "");
    sandbox.assert_runs("first.o second.o -Wl,--allow-multiple-definition", "", 1);
    sandbox.assert_runs("second.o first.o -Wl,-z,muldefs", "", 2);
}

#[test]
fn one_copy_of_a_group_serves_bitcode_and_objects() {
    let shared =
        "inline __attribute__((noinline)) int next() { static int count; return ++count; }";
    let sandbox = sandbox();
    sandbox.object(
        Bitcode,
        "a.cpp",
        &format!("{shared} int b(); extern \"C\" int run() {{ next(); return b(); }}"),
        "",
    );
    sandbox.object(
        Clang,
        "b.cpp",
        &format!("{shared} int b() {{ return next(); }}"),
        "",
    );
    sandbox.assert_runs("a.o b.o", "", 2);
    sandbox.assert_runs("b.o a.o", "", 2);
}

/// lld leaves these sections where nothing runs them, so GNU ld is the reference.
#[test]
fn old_style_constructors_join_the_array_in_reverse() {
    let sandbox = sandbox();
    let source = r#"static volatile int digits;
        #define STEP(n) static void step##n(void) { digits = digits * 10 + n; }
        STEP(1) STEP(2) STEP(3) STEP(4) STEP(5)
        #define LIST(name) __attribute__((used, section(name), aligned(8))) static void (*
        LIST(".ctors") plain[])(void) = {step5, step4};
        LIST(".ctors.65335") early[])(void) = {step1};
        LIST(".init_array.00300") middle[])(void) = {step2};
        LIST(".ctors.65135") late[])(void) = {step3};
        int run(void) { return digits; }"#;
    sandbox.object(Gcc, "lists.c", source, "");
    sandbox.tool("x86_64-linux-gnu-gcc -shared lists.o -o libsubject.so");
    sandbox.link_caller("", "libsubject.so");
    assert_eq!(sandbox.run("caller", "").success(), "12345");
    sandbox.assert_runs_alone("lists.o -Wl,--gc-sections", "", 12345);
}

#[test]
fn chosen_functions_run_at_load_time() {
    let sandbox = sandbox();
    let source = "static volatile int state; __attribute__((visibility(\"hidden\"))) void start(void) { state = 7; }
        int run(void) { return state; }";
    sandbox.object(Bitcode, "start.c", source, "");
    sandbox.assert_runs("start.o -Wl,-init,start,--gc-sections", "", 7);
}

#[test]
fn resolvers_run_once_the_got_is_filled_and_beside_lazy_calls() {
    let source = r#"
        extern int wanted;
        int twice(int);
        static int one(void) { return 1; }
        static int two(void) { return 2; }
        static void *pick(void) { return wanted == 2 ? two : one; }
        int exported(void) __attribute__((ifunc("pick")));
        static int own(void) __attribute__((ifunc("pick")));
        int (*volatile pointer)(void) = exported;
        int run(void) { return twice(pointer() * 10 + own()); }"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let object = sandbox.object(Gcc, "resolver.c", source, "");
        sandbox.assert_runs_alone(
            &format!("{object} -Wl,-z,lazy"),
            "int wanted = 2; int twice(int x) { return 2 * x; }",
            44,
        );
    }
}
