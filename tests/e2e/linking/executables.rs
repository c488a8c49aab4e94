//! Position-independent programs, linked by sotrim and compared with the system's link.

use std::os::unix::fs::symlink;

use serde_json::Value;

use crate::support::{Compiler, Outcome, SOTRIM_LD, Sandbox, Target, execute, targets, words};

/// Links `args` into `output`. Any other name than `stock` gets sotrim in place of the linker that
/// goes with the compiler.
fn link(sandbox: &Sandbox, compiler: Compiler, output: &str, args: &str) -> Outcome {
    let mut driver = sandbox.driver(compiler, args.contains(".cpp"));
    match compiler {
        Compiler::Gcc => &mut driver,
        Compiler::Clang => driver.arg("-fuse-ld=lld"),
        Compiler::Bitcode => driver.args(["-fuse-ld=lld", "-flto"]),
    };
    if output != "stock" {
        if std::fs::create_dir(sandbox.path("tools")).is_ok() {
            symlink(SOTRIM_LD, sandbox.path("tools/ld")).unwrap();
        }
        match compiler {
            Compiler::Gcc => driver.arg("-Btools"),
            _ => driver.arg(format!("--ld-path={SOTRIM_LD}")),
        };
        driver.arg("-Wl,--verify,--stats=stats.json");
    }
    execute(
        driver
            .args(["-O2", "-fPIE", "-pie", "-L.", "-o", output])
            .args(words(args)),
    )
}

/// Makes `own`, which must print `expected` as the system's link does.
#[track_caller]
fn assert_prints(sandbox: &Sandbox, compiler: Compiler, args: &str, expected: &str) {
    let context = format!("{} {compiler:?} {args}", sandbox.target.name);
    link(sandbox, compiler, "stock", args).success();
    assert_eq!(sandbox.run("stock", ".").success(), expected, "{context}");
    for stress in ["-Wl,--stress", ""] {
        link(sandbox, compiler, "own", &format!("{args} {stress}")).success();
        assert!(is_ours(sandbox), "{context}");
        assert_eq!(sandbox.run("own", ".").success(), expected, "{context}");
    }
    let stats: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    assert!(stats["lifted_bytes"].as_u64() > Some(0), "{stats}");
}

fn is_ours(sandbox: &Sandbox) -> bool {
    sandbox.tool("readelf -p .comment own").contains("sotrim")
}

fn library(sandbox: &Sandbox, name: &str, source: &str, flags: &str) {
    sandbox.write("library.c", source);
    let args = format!("-O2 -shared -fPIC library.c -L. -o lib{name}.so {flags}");
    execute(sandbox.driver(Compiler::Gcc, false).args(words(&args))).success();
}

fn exports(sandbox: &Sandbox) -> Vec<String> {
    let names = sandbox.tool("llvm-nm-22 -D --defined-only --just-symbol-name own");
    names.lines().map(String::from).collect()
}

fn native() -> Sandbox {
    Sandbox::new(&Target::X86_64)
}

#[test]
fn a_program_starts_and_ends_in_order() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let source = "int order; __attribute__((constructor)) static void start(void) { order = order * 10 + 2; }";
        library(&sandbox, "first", source, "");
        sandbox.write("main.c", r#"
            #include <link.h>
            #include <stdio.h>
            extern int order;
            static void first(void) { order = 1; }
            __attribute__((section(".preinit_array"), used)) static void (*early)(void) = first;
            __attribute__((constructor)) static void third(void) { order = order * 10 + 3; }
            __attribute__((destructor)) static void last(void) { printf(" end"); }
            int main(void) {
                for (ElfW(Dyn) *tag = _DYNAMIC; tag->d_tag; tag++)
                    if (tag->d_tag == DT_DEBUG) printf("%d ", ((struct r_debug *)tag->d_un.d_ptr)->r_version);
                printf("%d", order);
            }"#);
        for compiler in Compiler::ALL {
            assert_prints(
                &sandbox,
                compiler,
                "main.c -lfirst -Wl,--gc-sections",
                "1 123 end",
            );
        }
    }
}

#[test]
fn thread_locals_lie_at_fixed_offsets() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let source = "__thread int theirs = 5; extern __thread int offered; int read_offered(void) { return offered; }";
        library(&sandbox, "tls", source, "");
        sandbox.write("main.c", r#"
            #include <pthread.h>
            #include <stdio.h>
            extern __thread int theirs; int read_offered(void);
            __thread int offered = 7; static __thread volatile char small = 1;
            static __thread _Alignas(ALIGNMENT) volatile int zeroed[3];
            static void *work(void *unused) {
                zeroed[2] += small++; offered++;
                printf("%d %d %d %d %d;", zeroed[2], small, theirs++, read_offered(), (int)((long)zeroed % ALIGNMENT));
                return 0;
            }
            int main(void) { pthread_t thread; work(0); pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); work(0); }"#);
        for (compiler, alignment) in Compiler::ALL.into_iter().zip([4, 64, 256]) {
            let args = format!("main.c -DALIGNMENT={alignment} -ltls");
            assert_prints(&sandbox, compiler, &args, "1 2 5 8 0;1 2 5 8 0;3 3 6 9 0;");
        }
    }
}

const VARIABLES: &str =
    "int shared = 7; extern int alias __attribute__((weak, alias(\"shared\"))); char narrow = 3;
    _Alignas(64) const int constant[4] = {1, 2, 3, 4}; int bump(void) { return ++alias; }";

#[test]
fn a_variable_of_a_library_is_copied_with_all_its_names() {
    // For the other machines, no compiler reaches another module's variable by its distance.
    let sandbox = native();
    library(&sandbox, "variables", VARIABLES, "");
    sandbox.write("main.c", r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        extern int shared, bump(void); extern char narrow, **environ; extern const int constant[4];
        int *volatile pointer = &shared;
        int main(int count, char **arguments) {
            int null[2]; pipe(null); write(null[1], "data", 4);
            bump(); clearenv(); setenv("ONLY", "one", 1);
            fprintf(stdout, "%d %d %d %d %s ", shared, *pointer, narrow, constant[count], environ[0]);
            printf("%d %d", (int)((long)constant % 64), (int)read(null[0], (void *)constant, 4));
        }"#);
    // The last figure shows that the kernel cannot write to the constant.
    assert_prints(
        &sandbox,
        Compiler::Gcc,
        "main.c -w -lvariables -Wl,-z,relro",
        "8 8 3 2 ONLY=one 0 -1",
    );
    assert_eq!(
        sandbox
            .tool("readelf -r own")
            .matches("R_X86_64_COPY")
            .count(),
        5
    );
}

#[test]
fn every_machine_has_copy_relocations() {
    let getter = r#"
        .text; .globl get; .type get, %function
        #if defined __aarch64__
        get: adrp x0, shared; ldr w0, [x0, :lo12:shared]; ret
        #elif defined __arm__
        .arm; get: ldr r0, 2f; 1: ldr r0, [pc, r0]; bx lr; 2: .word shared - 1b - 8
        #elif defined __i386__
        get: call 1f; 1: pop %eax; add $_GLOBAL_OFFSET_TABLE_ + [. - 1b], %eax; mov shared@GOTOFF(%eax), %eax; ret
        #else
        get: mov shared(%rip), %eax; ret
        #endif
        .size get, . - get; .section .note.GNU-stack"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        library(&sandbox, "variables", VARIABLES, "");
        sandbox.write("get.S", getter.replace(';', "\n") + "\n");
        sandbox.write(
            "main.c",
            "int get(void), bump(void); int main(void) { bump(); return get() != 8; }",
        );
        link(&sandbox, Compiler::Gcc, "own", "main.c get.S -lvariables").success();
        assert!(is_ours(&sandbox), "{}", target.name);
        sandbox.run("own", ".").success();
    }
}

#[test]
fn a_program_exports_what_something_needs() {
    let sandbox = native();
    library(
        &sandbox,
        "lower",
        "int deep(void); int lower(void) { return deep(); }",
        "",
    );
    let upper = "int lower(void), called(void); int replaced(void) { return 0; }
        int upper(void) { return lower() + called() + replaced(); }";
    library(&sandbox, "upper", upper, "-llower -Wl,-rpath,$ORIGIN");
    sandbox.write("main.c", r#"
        int upper(void), printf(const char *, ...);
        int deep(void) { return 100; } int called(void) { return 20; } int replaced(void) { return 3; }
        int spare(void) { return 0; } int listed(void) { return 1; }
        int main(void) { printf("%d", upper()); }"#);
    sandbox.write("list", "{ listed; };");
    for (options, more) in [
        ("", &[][..]),
        ("-Wl,--dynamic-list=list", &["listed"]),
        ("-Wl,--export-dynamic-symbol=spa*", &["spare"]),
        ("-rdynamic", &["listed", "spare"]),
    ] {
        assert_prints(
            &sandbox,
            Compiler::Gcc,
            &format!("main.c -lupper {options}"),
            "123",
        );
        let exports = exports(&sandbox);
        for name in ["listed", "spare"] {
            assert_eq!(
                exports.contains(&name.into()),
                more.contains(&name),
                "{options}: {exports:?}"
            );
        }
    }
}

#[test]
fn a_collector_finds_all_variables_between_the_bounds() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let collector = "extern char __data_start[], _end[];
            int is_scanned(char *at) { return at >= __data_start && at < _end; }";
        library(&sandbox, "collector", collector, "");
        sandbox.write("main.c", r#"
            int is_scanned(void *), printf(const char *, ...);
            _Alignas(32) char wide[32] = {1}; char narrow = 1; long zeroed; void *pointer = &zeroed;
            int main(void) { printf("%d", is_scanned(wide) + is_scanned(&narrow) + is_scanned(&zeroed) + is_scanned(&pointer)); }"#);
        assert_prints(
            &sandbox,
            Compiler::Gcc,
            "main.c -fdata-sections -lcollector",
            "4",
        );
    }
}

#[test]
fn exceptions_and_streams_work() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.write("main.cpp", r#"
            #include <iostream>
            #include <vector>
            struct Noisy { ~Noisy() { std::cout << "unwound "; } };
            thread_local std::vector<int> numbers{1, 2};
            int main(int count, char **) {
                try { Noisy noisy; return numbers.at(count + 5); } catch (const std::out_of_range &) { std::cout << "caught"; }
            }"#);
        for &compiler in Compiler::in_turn(&Compiler::ALL, target.number()) {
            assert_prints(&sandbox, compiler, "main.cpp", "unwound caught");
        }
    }
}

#[test]
fn the_entry_point_can_be_chosen() {
    let sandbox = native();
    sandbox.write("main.c", r#"
        #include <unistd.h>
        __attribute__((force_align_arg_pointer)) void begin(void) { write(1, "begun", 5); _exit(0); }"#);
    assert_prints(
        &sandbox,
        Compiler::Gcc,
        "main.c -w -nostartfiles -Wl,-e,begin",
        "begun",
    );
}

#[test]
fn what_sotrim_refuses_goes_to_the_system_linker() {
    let sandbox = native();
    sandbox.write("main.c", "int main(void) {}");
    let refused = link(&sandbox, Compiler::Gcc, "own", "main.c -Wl,--emit-relocs");
    assert!(
        refused.stderr.contains("uncompacted: --emit-relocs"),
        "{refused:?}"
    );
    for options in ["-Wl,--system-linker", "-no-pie", "-static-pie"] {
        let outcome = link(&sandbox, Compiler::Gcc, "own", &format!("main.c {options}"));
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""), "{options}");
        assert!(!is_ours(&sandbox), "{options}");
    }
}

#[test]
fn an_undefined_symbol_fails_the_link() {
    let sandbox = native();
    library(
        &sandbox,
        "lacking",
        "int absent(void); int present(void) { return absent(); }",
        "",
    );
    for (callee, libraries) in [("absent", ""), ("present", "-llacking")] {
        sandbox.write(
            "main.c",
            format!("int {callee}(void); int main(void) {{ return {callee}(); }}"),
        );
        let outcome = link(
            &sandbox,
            Compiler::Gcc,
            "own",
            &format!("main.c {libraries}"),
        );
        assert!(
            outcome.code != Some(0) && outcome.stderr.contains("absent"),
            "{outcome:?}"
        );
        assert!(!sandbox.path("own").exists());
    }
}

#[test]
fn a_program_can_be_debugged_and_reported_on() {
    let sandbox = native();
    sandbox.write("main.c", "volatile int cell;\n__attribute__((noinline)) void inner(void) { cell = 1; }\nint main(void) { inner(); return cell - 1; }");
    link(
        &sandbox,
        Compiler::Gcc,
        "own",
        "-g main.c -Wl,--report=report.json",
    )
    .success();
    assert!(is_ours(&sandbox));
    let mut gdb = sandbox.command("gdb");
    gdb.args(["-batch", "-nx", "-ex", "info line inner", "own"]);
    assert!(execute(&gdb).success().starts_with("Line 2 of \"main.c\""));
    assert!(
        String::from_utf8(sandbox.read("report.json"))
            .unwrap()
            .contains("\"main\"")
    );
}

#[test]
fn only_the_libraries_of_the_process_count() {
    let sandbox = native();
    sandbox.tool("mkdir aside");
    library(
        &sandbox,
        "lower",
        "int hook(void) { return 0; } int lower(void) { return hook(); }",
        "",
    );
    library(
        &sandbox,
        "upper",
        "int lower(void); int upper(void) { return lower(); }",
        "-llower",
    );
    library(&sandbox, "unused", "int spare(void) { return 0; }", "");
    sandbox.write("main.c", "int upper(void); int hook(void) { return 7; } int spare(void) { return 1; } int main(void) { return upper(); }");
    link(
        &sandbox,
        Compiler::Gcc,
        "own",
        "main.c -lupper -Wl,--as-needed -lunused",
    )
    .success();
    assert!(is_ours(&sandbox));
    let exports = exports(&sandbox);
    assert!(
        exports.contains(&"hook".into()) && !exports.contains(&"spare".into()),
        "{exports:?}"
    );

    // Without the library, nothing shows what the program must export.
    sandbox.tool("mv liblower.so aside");
    let outcome = link(
        &sandbox,
        Compiler::Gcc,
        "own",
        "main.c -lupper -Wl,--allow-shlib-undefined",
    );
    assert!(
        outcome
            .stderr
            .contains("cannot find the library liblower.so"),
        "{outcome:?}"
    );
}

#[test]
fn a_library_that_lacks_a_symbol_fails_the_link_however_it_is_reached() {
    let sandbox = native();
    library(
        &sandbox,
        "lower",
        "int absent(void); int lower(void) { return absent(); }",
        "",
    );
    library(
        &sandbox,
        "upper",
        "int lower(void); int upper(void) { return lower(); }",
        "-llower -Wl,-rpath,$ORIGIN",
    );
    sandbox.write(
        "main.c",
        "int upper(void); int main(void) { return upper(); }",
    );
    for lto in ["", "-flto"] {
        let outcome = link(
            &sandbox,
            Compiler::Gcc,
            "own",
            &format!("main.c {lto} -Wl,--as-needed -lupper"),
        );
        assert!(
            outcome.code != Some(0) && outcome.stderr.contains("absent"),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_common_symbol_takes_the_value_of_a_library() {
    let sandbox = native();
    sandbox.write(
        "main.c",
        "int opterr; int main(void) { return opterr != 1; }",
    );
    for lto in ["", "-flto"] {
        link(
            &sandbox,
            Compiler::Gcc,
            "own",
            &format!("main.c -fcommon {lto}"),
        )
        .success();
        sandbox.run("own", ".").success();
    }
}

#[test]
fn a_copy_may_have_several_versions() {
    let sandbox = native();
    sandbox.write(
        "main.c",
        r#"extern const char *const list[]; __asm__(".symver list, sys_errlist@GLIBC_2.3");
        int puts(const char *); int main(void) { puts(list[0]); }"#,
    );
    assert_prints(&sandbox, Compiler::Gcc, "main.c", "Success\n");
}

#[test]
fn a_fault_in_an_own_option_is_not_handed_on() {
    let sandbox = native();
    sandbox.write("main.c", "int open = 3; int main(void) {}");
    for (option, message) in [
        ("--effort=bogus", "bogus"),
        ("--instrument", "a variable of that name"),
    ] {
        let outcome = link(
            &sandbox,
            Compiler::Gcc,
            "own",
            &format!("main.c -w -Wl,{option}"),
        );
        assert!(
            outcome.code != Some(0) && outcome.stderr.contains(message),
            "{outcome:?}"
        );
    }
}
