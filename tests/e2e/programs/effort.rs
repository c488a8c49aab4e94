//! `--effort` and `--objective`.

use super::{assert_library_works, link, native};
use crate::support::{Compiler, Linker, SOTRIM_LD, Sandbox, Target, targets, words};

/// Enough functions for each part of a split module to need the others' local symbols.
fn many_locals() -> String {
    let step = |n| {
        format!(
            "static int total{n} = {n}; static __thread int calls{n};
             __attribute__((noinline)) static int step{n}(int x) {{ return x + (total{n} += x) + ++calls{n} + \"text {n}\"[x & 3]; }}\n"
        )
    };
    let names: Vec<_> = (0..12).map(|n| format!("step{n}")).collect();
    let steps: String = (0..12).map(step).collect();
    format!(
        "{steps} static int (*const volatile table[])(int) = {{ {} }};
         static volatile int started;
         __attribute__((constructor)) static void start(void) {{ started = 7; }}
         int other(void);
         int run(void) {{ int sum = started; for (int i = 0; i < 24; i++) sum += table[i % 12](i); return sum + other(); }}",
        names.join(", ")
    )
}

/// Links with lld, and then with each list of flags, into folders that are numbered from zero.
fn assert_all_run_alike(sandbox: &Sandbox, inputs: &str, flags: &[&str]) {
    sandbox
        .link(Linker::Lld, "lld/libsubject.so", false, &words(inputs))
        .success();
    sandbox.link_caller("", "lld/libsubject.so");
    let expected = sandbox.run("caller", "lld").success();
    for (number, flags) in flags.iter().enumerate() {
        let (library, args) = (
            format!("{number}/libsubject.so"),
            format!("{inputs} -Wl,--verify,{flags}"),
        );
        sandbox
            .link(Linker::Sotrim, &library, false, &words(&args))
            .success();
        sandbox
            .interface(&library)
            .assert_matches(&sandbox.interface("lld/libsubject.so"));
        assert_eq!(
            sandbox.run("caller", &number.to_string()).success(),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn a_split_module_keeps_its_locals_and_their_names_with_any_threads() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let bitcode = sandbox.object(Compiler::Bitcode, "many.c", &many_locals(), "");
        let namesake = "int total3 = 1000; int step3(void) { return total3; } int other(void) { return step3(); }";
        let native = sandbox.object(Compiler::Clang, "other.c", namesake, "");
        let flags = ["--effort=fast,--threads=1", "--effort=fast,--threads=2"];
        assert_all_run_alike(&sandbox, &format!("-flto {bitcode} {native}"), &flags);
        assert!(
            sandbox.read("0/libsubject.so") == sandbox.read("1/libsubject.so"),
            "the threads changed the bytes"
        );
        let symbols = sandbox.tool("llvm-nm-22 --just-symbol-name 0/libsubject.so");
        assert!(symbols.lines().any(|name| name == "step5"), "{symbols}");
        assert!(!symbols.contains(".sotrim."), "{symbols}");
    }
}

#[test]
fn assembly_may_name_a_local_symbol_in_a_fast_link() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let extra = r#"
            __attribute__((used)) static int named = 5;
            __asm__(".pushsection .data; .balign 8; .globl pointer; .hidden pointer; pointer: .dc.a named; .popsection");
            extern int *pointer;
            int other(void) { return *pointer; }"#;
        let bitcode = sandbox.object(Compiler::Bitcode, "many.c", &(many_locals() + extra), "");
        assert_all_run_alike(&sandbox, &format!("-flto {bitcode}"), &["--effort=fast"]);
    }
}

#[test]
fn a_split_module_binds_its_exports_as_the_whole_one_does() {
    let user = |n| {
        format!(
            "__attribute__((noinline)) int use{n}(void) {{
                 int (*volatile taken)(void) = replaced; return replaced() + taken() + other_name() + hidden_name(); }}"
        )
    };
    let source = format!(
        "volatile int one = 1; __attribute__((noinline)) int replaced(void) {{ return one; }}
         int other_name(void) __attribute__((alias(\"replaced\")));
         __attribute__((visibility(\"hidden\"))) int hidden_name(void) __attribute__((alias(\"replaced\")));
         int (*volatile in_data)(void) = replaced; volatile int started;
         __attribute__((constructor)) void start(void) {{ started = 10000000 * one; }} {}
         int run(void) {{ return use0() + use1() + use2() + use3() + use4() + use5() + in_data() + started; }}",
        (0..6).map(user).collect::<String>()
    );
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let bitcode = sandbox.object(
            Compiler::Bitcode,
            "lib.c",
            &source,
            "-Oz -fno-semantic-interposition",
        );
        sandbox.write(
            "main.c",
            "int run(void), printf(const char *, ...); int replaced(void) { return 1000; } void start(void) {}
             int other_name(void) { return 100000; } int main(void) { printf(\"%d\", run()); }",
        );
        sandbox
            .link(Linker::Lld, "lld/libsubject.so", false, &[&bitcode])
            .success();
        sandbox
            .link(
                Linker::Sotrim,
                "split/libsubject.so",
                false,
                &[&bitcode, "-Wl,--effort=fast,--verify"],
            )
            .success();
        sandbox
            .interface("split/libsubject.so")
            .assert_matches(&sandbox.interface("lld/libsubject.so"));
        sandbox.link_program("main", false, &["main.c", "lld/libsubject.so"]);
        assert_eq!(
            sandbox.run("main", "split").success(),
            sandbox.run("main", "lld").success()
        );
    }
}

#[test]
fn a_local_memcpy_serves_the_whole_module_in_a_fast_link() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let copy = |n| {
        format!(
            "__attribute__((noinline)) void copy{n}(int n) {{ __builtin_memcpy(to + {n}, from, n); }}"
        )
    };
    let source = format!(
        "static volatile int calls; char to[9], from[9];
         __attribute__((noinline)) static void *own(void *, void *, long) __asm__(\"memcpy\");
         static void *own(void *to, void *from, long n) {{ calls += n; return to; }}
         void *volatile kept = own; {}
         int run(void) {{ copy0(1); copy1(1); copy2(1); copy3(1); return calls; }}",
        (0..4).map(copy).collect::<String>()
    );
    let bitcode = sandbox.object(Compiler::Bitcode, "lib.c", &source, "");
    assert_all_run_alike(&sandbox, &format!("-flto {bitcode}"), &["--effort=fast"]);
}

#[test]
fn each_level_and_objective_runs_its_own_passes() {
    let sandbox = native();
    let passes = |options| {
        link(&sandbox, &format!("--verify --stats=stats.json {options}"));
        assert_library_works(&sandbox);
        let stats: serde_json::Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
        let ran = |name| {
            stats["passes"]
                .as_array()
                .unwrap()
                .iter()
                .any(|pass| pass["name"] == name)
        };
        ["outline", "twins", "relays"].map(ran)
    };
    assert_eq!(
        passes("--effort=default --objective=file"),
        [true, true, true]
    );
    assert_eq!(passes("--objective=compressed"), [false, true, false]);
    assert_eq!(passes("--effort=fast"), [true, false, false]);
}

#[test]
fn a_search_repeats_exactly_and_its_options_can_be_pinned() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source = many_locals()
        + "int other(void) { int sum = 0; for (int i = 0; i < started; i++) sum += step1(i) * i; return sum; }";
    let inputs = format!(
        "-flto {}",
        sandbox.object(Compiler::Bitcode, "many.c", &source, "-Oz")
    );
    let search = "--effort=max,--trials=6,--seed=3,--stats=stats.json";
    assert_all_run_alike(
        &sandbox,
        &inputs,
        &["--effort=default", search, &format!("{search},--threads=1")],
    );
    let [default, best, again] =
        [0, 1, 2].map(|number| sandbox.read(&format!("{number}/libsubject.so")));
    assert!(best == again, "the search did not repeat");

    let stats: serde_json::Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    assert_eq!(stats["search"]["trials"], 6);
    assert_eq!(stats["search"]["default_bytes"], default.len());
    assert_eq!(stats["search"]["best_bytes"], best.len());
    assert!(best.len() < default.len());
    let options: Vec<String> = serde_json::from_value(stats["search"]["options"].clone()).unwrap();
    let outcome = sandbox.link(
        Linker::Sotrim,
        "noted.so",
        false,
        &words(&format!("{inputs} -Wl,{search}")),
    );
    assert!(
        outcome.stderr.contains(&options.join(" ")),
        "{}",
        outcome.stderr
    );
    assert_all_run_alike(&sandbox, &inputs, &[&options.join(",")]);
    assert!(
        sandbox.read("0/libsubject.so") == best,
        "{options:?} give another library"
    );
}

#[test]
fn an_error_in_one_part_of_a_split_module_ends_the_link() {
    let sandbox = native();
    let source = many_locals()
        + "void forbidden(void) __attribute__((error(\"never\"))); void offender(void) { forbidden(); }";
    let bitcode = sandbox.object(Compiler::Bitcode, "lib.c", &source, "-Oz");
    for threads in [1, 2, 8] {
        let args = format!("-shared --effort=fast --threads={threads} {bitcode} -o lib.so");
        sandbox.assert_refuses(SOTRIM_LD, &args, 1, "forbidden");
    }
}
