//! The level that bitcode is optimised at, and lld's other options for LLVM.

use super::{assert_fails, assert_library_works, ld, link, native};
use crate::support::{Compiler, Sandbox, Target, targets};

/// A function `name` that is worth vectorising.
fn dot_product(name: &str) -> String {
    format!(
        "__attribute__((noinline)) int {name}(const short *a, const short *b, int n) {{
            int sum = 0; for (int i = 0; i < n; i++) sum += a[i] * b[i]; return sum; }}"
    )
}

const ANSWER: &str = "int dot(const short *, const short *, int); short a[40] = {2, [39] = 3}, b[40] = {6, [39] = 10};
    int answer(int x) { return dot(a, b, 33 + x); }";

fn prepared(target: &'static Target, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.write("main.c", super::PROGRAM);
    let neon = if *target == Target::ARM {
        "-mfpu=neon"
    } else {
        ""
    };
    sandbox.object(
        Compiler::Bitcode,
        "lib.c",
        &(dot_product("dot") + ANSWER),
        &format!("{flags} {neon}"),
    );
    sandbox
}

fn is_vectorised(sandbox: &Sandbox, function: &str) -> bool {
    let listing = sandbox.tool(&format!(
        "llvm-objdump-22 --mattr=+neon --disassemble-symbols={function} lib.so"
    ));
    assert!(listing.contains(&format!("<{function}>:")), "{listing}");
    ["pmaddwd", "smlal\tv", "vmlal"]
        .iter()
        .any(|instruction| listing.contains(instruction))
}

#[test]
fn thin_bitcode_for_speed_is_vectorised_unless_an_option_says_otherwise() {
    for target in targets() {
        let sandbox = prepared(target, "-O3 -flto=thin");
        for (options, expected) in [
            ("--lto-O1", false),
            ("-plugin-opt=O0", false),
            ("--lto-size -plugin-opt=O3", false),
            ("--effort=fast", true),
            ("--lto-size --no-lto-size", true),
            ("--verify", true),
        ] {
            link(&sandbox, options);
            assert_eq!(is_vectorised(&sandbox, "dot"), expected, "{options}");
        }
        assert_library_works(&sandbox);
    }
}

#[test]
fn mixed_inputs_keep_the_level_of_each_function() {
    let sandbox = prepared(&Target::X86_64, "-O2 -flto=thin");
    sandbox.object(Compiler::Bitcode, "small.c", &dot_product("small"), "-Oz");
    sandbox.object(
        Compiler::Bitcode,
        "full.c",
        &dot_product("full").replace("= 0;", "= 1;"),
        "-O3",
    );
    link(&sandbox, "small.o full.o");
    assert_eq!(
        ["dot", "small", "full"].map(|function| is_vectorised(&sandbox, function)),
        [true, false, true]
    );
    assert_library_works(&sandbox);
}

#[test]
fn bitcode_for_size_needs_no_option() {
    for flags in ["-Oz", "-Os -flto=thin"] {
        let sandbox = prepared(&Target::X86_64, flags);
        // clang adds a resolver of its own, which has no level.
        let source =
            "[[gnu::target_clones(\"avx2\", \"default\")]] int twice(int x) { return x + x; }
            int use(int x) { return twice(x); }";
        let runtime = "int __cpu_model[4]; void __cpu_indicator_init(void) {}";
        sandbox.object(Compiler::Clang, "runtime.c", runtime, "-fvisibility=hidden");
        sandbox.object(Compiler::Bitcode, "helper.cpp", source, flags);
        let outcome = ld(
            &sandbox,
            "-shared lib.o helper.o runtime.o -o lib.so --dump-after=link",
        );
        assert!(
            outcome.stderr.contains(".text.dot") && !outcome.stderr.contains(".text.speed"),
            "{outcome:?}"
        );
        assert!(
            link(&sandbox, "helper.o runtime.o -plugin-opt=O2")
                == link(&sandbox, "helper.o runtime.o --lto-size"),
            "{flags}"
        );
    }
}

#[test]
fn a_search_does_not_buy_size_with_time() {
    let sandbox = prepared(&Target::X86_64, "-O3 -flto=thin");
    let outcome = ld(&sandbox, "-shared lib.o -o lib.so --effort=max --trials=6");
    for option in ["--lto-size", "--speed-bias", "-mllvm"] {
        assert!(!outcome.stderr.contains(option), "{outcome:?}");
    }
    outcome.success();
    assert!(is_vectorised(&sandbox, "dot"));
    assert_library_works(&sandbox);
}

#[test]
fn code_generation_has_a_level_of_its_own() {
    let sandbox = prepared(&Target::X86_64, "-O2");
    let default = link(&sandbox, "");
    assert!(link(&sandbox, "--lto-CGO2") == default);
    assert!(link(&sandbox, "--lto-CGO0").len() > default.len());
    assert_library_works(&sandbox);
}

#[test]
fn thin_bitcode_keeps_its_checks_of_control_flow() {
    let sandbox = native();
    let source = "static int good(int x) { return x + 35; } static long other(long a, long b) { return 42; }
        void *volatile table[] = { good, other };
        __attribute__((visibility(\"default\"))) int answer(int x) { return ((int (*)(int))table[WHICH])(x); }";
    let flags = "-O2 -flto=thin -fvisibility=hidden -fsanitize=cfi-icall -fno-sanitize-ignorelist";
    sandbox.object(
        Compiler::Bitcode,
        "lib.c",
        source,
        &format!("{flags} -DWHICH=0"),
    );
    link(&sandbox, "");
    assert_library_works(&sandbox);
    sandbox.object(
        Compiler::Bitcode,
        "lib.c",
        source,
        &format!("{flags} -DWHICH=1"),
    );
    let full = sandbox.object(
        Compiler::Bitcode,
        "full.c",
        "int full(void) { return 1; }",
        "",
    );
    for others in ["", &full] {
        link(&sandbox, others);
        assert_eq!(sandbox.run("main", ".").code, None, "the call went through");
    }
}

#[test]
fn whole_program_visibility_makes_virtual_calls_direct() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.write("main.c", super::PROGRAM);
    sandbox.write("exports", "{ global: answer; object; local: *; };");
    let source = "struct Only { virtual int get(int); }; int Only::get(int x) { return x + 35; }
        static Only only; Only *object = &only; extern \"C\" int answer(int x) { return object->get(x); }";
    for kind in ["-flto", "-flto=thin"] {
        sandbox.object(
            Compiler::Bitcode,
            "lib.cpp",
            source,
            &format!("-O2 {kind} -fwhole-program-vtables -fno-rtti"),
        );
        for (options, is_direct) in [
            ("", false),
            (
                "--lto-whole-program-visibility --lto-validate-all-vtables-have-type-infos",
                false,
            ),
            ("--lto-whole-program-visibility", true),
        ] {
            link(&sandbox, &format!("--version-script=exports {options}"));
            let listing = sandbox.tool("llvm-objdump-22 --disassemble-symbols=answer lib.so");
            assert_eq!(
                !listing.contains("\t*"),
                is_direct,
                "{kind} {options}: {listing}"
            );
        }
        assert_library_works(&sandbox);
    }
}

#[test]
fn a_sampled_profile_is_used_and_remarks_are_written() {
    let sandbox = native();
    sandbox.write("samples", "answer:100000:1000\n 0: 100000\n");
    let flags = "-O2 -flto=thin -gline-tables-only -fprofile-sample-use=samples";
    let source = "int helper(int x) { return x + 35; } int answer(int x) { return helper(x); }";
    sandbox.object(Compiler::Bitcode, "lib.c", source, flags);
    sandbox.write("samples", "answer:100000:7777\n 0: 100000\n");
    let remarks = "-plugin-opt=opt-remarks-filename=remarks.yaml --opt-remarks-with-hotness";
    link(
        &sandbox,
        &format!("-plugin-opt=sample-profile=samples {remarks}"),
    );
    let written = String::from_utf8(sandbox.read("remarks.yaml")).unwrap();
    assert!(written.contains("Hotness:         7778"), "{written}");
    assert_library_works(&sandbox);
    assert_fails(
        ld(
            &sandbox,
            "-shared lib.o -o lib.so --lto-sample-profile=absent",
        ),
        1,
        "absent",
    );
}

#[test]
fn options_for_other_outputs_are_refused() {
    let sandbox = native();
    for (option, message) in [
        ("--lto-emit-asm", "does not support"),
        ("--save-temps", "does not support"),
        ("--lto-basic-block-sections=all", "does not support"),
        ("-plugin-opt=obj-path=lto.o", "does not support"),
        ("-plugin-opt=thinlto-index-only", "does not support"),
        ("-plugin-opt=sample-profile", "a value must follow"),
        ("-plugin-opt=O4", "unknown option"),
        ("-plugin-opt=shared", "unknown option"),
    ] {
        assert_fails(
            ld(&sandbox, &format!("-shared lib.o -o lib.so {option}")),
            2,
            message,
        );
    }
    let harmless =
        "-plugin-opt=jobs=2 -plugin-opt=cache-dir=cache -plugin-opt=dwo_dir=dwo --lto=thin";
    assert!(link(&sandbox, harmless) == link(&sandbox, ""));
}
