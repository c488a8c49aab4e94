//! Programs, and libraries that can be run.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::Value;

use super::{bytes, source, stats};
use crate::support::{Compiler, Sandbox, Target, execute, targets, words};

const LIBRARY: &str = "int shared = 7; short narrow = 3; const int constant[4] = {1, 2, 3, 4};
    int supplied(void) { return shared++; } int callback(void);
    int is_supplied(int (*function)(void)) { return function == supplied && callback() == 5; }";

/// It has what only a program can: copied variables, an import's address in its PLT, thread-locals
/// at fixed offsets, and code that runs before the libraries' constructors.
const MAIN: &str = r#"
    #include <link.h>
    #include <stdio.h>
    extern int shared, supplied(void), is_supplied(int (*)(void)); extern short narrow; extern const int constant[4];
    extern char **environ; extern const ElfW(Ehdr) __ehdr_start;
    static __thread int own = 11; static __thread _Alignas(64) int zeroed; static volatile int order;
    static void first(void) { order = order * 10 + 1; }
    __attribute__((section(".preinit_array"), used)) static void (*early)(void) = first;
    __attribute__((constructor)) static void second(void) { order = order * 10 + 2; }
    __attribute__((destructor)) static void last(void) { puts("end"); }
    int callback(void) { return 5; }
    static int has_libraries(void) {
        for (ElfW(Dyn) *tag = _DYNAMIC; tag->d_tag; tag++)
            if (tag->d_tag == DT_DEBUG) return ((struct r_debug *)tag->d_un.d_ptr)->r_map->l_next != 0;
        return 0;
    }
    int main(int count, char **arguments) {
        supplied(); own += count; zeroed += narrow + constant[count];
        fprintf(stdout, "%d %d %d %d %d ", shared, own, zeroed, order, is_supplied(supplied));
        printf("%d %d %.3s %d ", environ == arguments + count + 1, has_libraries(), __ehdr_start.e_ident + 1, run());
    }"#;

fn linked(target: &'static Target, compiler: Compiler, more_source: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.write("library.c", LIBRARY);
    sandbox.write("main.c", source() + MAIN + more_source);
    let program = format!(
        "main.c -O2 -s -L. -lsupplier -o before -Wl,-z,relro,-z,max-page-size=4096 {flags}"
    );
    for args in ["library.c -shared -fPIC -o libsupplier.so", &program] {
        execute(sandbox.driver(compiler, false).args(words(args))).success();
    }
    sandbox
}

/// Makes `after`, which must behave as `before` does, and returns the report.
#[track_caller]
fn shrink(sandbox: &Sandbox, options: &str) -> Value {
    let command = format!("shrink before -o after --verify --stats=stats.json {options}");
    sandbox.sotrim(&command).success();
    let printed = sandbox.run("before", ".").success();
    assert!(printed.starts_with("8 12 5 12 1 1 1 ELF "), "{printed}");
    assert_eq!(sandbox.run("after", ".").success(), printed);
    stats(sandbox)
}

const LINKERS: [(Compiler, &str); 2] = [(Compiler::Gcc, ""), (Compiler::Clang, "-fuse-ld=lld")];

#[test]
fn a_position_independent_program_is_lifted() {
    for target in targets() {
        for (compiler, linker) in LINKERS {
            let sandbox = linked(target, compiler, "", &format!("-fPIE -pie {linker}"));
            let tables = shrink(&sandbox, "--loader=glibc-2.36 --keep-code");
            assert_eq!(tables["outcome"], "tables_only", "{tables}");
            let report = shrink(&sandbox, "--loader=glibc-2.36 --stress");
            assert_eq!(report["outcome"], "lifted", "{report}");
            assert!(
                bytes(&report, "lifted_bytes") * 10 > bytes(&report, "code_bytes") * 9,
                "{report}"
            );
        }
    }
}

#[test]
fn a_program_at_a_fixed_address_keeps_its_code() {
    for target in targets() {
        for (compiler, linker) in LINKERS {
            // Exports give the tables something to lose.
            let flags = format!("-fno-PIE -no-pie -rdynamic -Wl,--hash-style=both {linker}");
            let exports: String = (0..300).map(|it| format!("int spare{it} = 1;")).collect();
            let report = shrink(
                &linked(target, compiler, &exports, &flags),
                "--loader=glibc-2.36",
            );
            assert_eq!(report["outcome"], "tables_only", "{report}");
        }
    }
}

#[test]
fn a_copied_variable_keeps_all_its_names() {
    let sandbox = linked(&Target::X86_64, Compiler::Gcc, "", "-fPIE -pie");
    sandbox.write("keep", "callback");
    assert_eq!(shrink(&sandbox, "--keep-only=keep")["outcome"], "lifted");
}

#[test]
fn a_program_that_knows_where_its_code_is_keeps_it() {
    for (source, reason) in [
        (
            "extern char etext; __attribute__((used)) char *end_of_code(void) { return &etext; }",
            "the end of its code",
        ),
        ("const char dump[] = \"emacs.pdmp\";", "a dump"),
    ] {
        let sandbox = linked(&Target::X86_64, Compiler::Gcc, source, "-fPIE -pie");
        let report = shrink(&sandbox, "--loader=glibc-2.36");
        assert_eq!(report["outcome"], "tables_only");
        assert!(
            report["reason"].as_str().unwrap().contains(reason),
            "{report}"
        );
    }
}

#[test]
fn a_program_that_relocates_itself_is_copied() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.write("main.c", "int main(void) {}");
    execute(
        sandbox
            .driver(Compiler::Gcc, false)
            .args(words("-static-pie main.c -o before")),
    )
    .success();
    let summary = sandbox.sotrim("shrink before -o after").success();
    assert!(summary.contains("it relocates itself"), "{summary}");
    assert!(sandbox.read("before") == sandbox.read("after"));
}

#[test]
fn a_program_keeps_its_privileges_only_in_place() {
    let sandbox = linked(&Target::X86_64, Compiler::Gcc, "", "-fPIE -pie");
    let mode = |name| sandbox.path(name).metadata().unwrap().mode() & 0o7000;
    std::fs::set_permissions(sandbox.path("before"), PermissionsExt::from_mode(0o4755)).unwrap();
    sandbox.sotrim("shrink before -o after").success();
    sandbox.sotrim("shrink before -o before").success();
    assert!(sandbox.read("before") == sandbox.read("after"));
    assert_eq!([mode("before"), mode("after")], [0o4000, 0]);
}

#[test]
fn a_library_that_can_be_run_still_does_both_jobs() {
    let start = r#"
        #include <unistd.h>
        const char loader[] __attribute__((section(".interp"))) = "/lib64/ld-linux-x86-64.so.2";
        __attribute__((force_align_arg_pointer)) void start(void) { write(1, loader, 6); _exit(run() == 0); }"#;
    let sandbox = super::linked(&Target::X86_64, start, "-Wl,-e,start");
    super::lift(&sandbox, "");
    assert_eq!(sandbox.run("after/libsubject.so", ".").success(), "/lib64");
}

#[test]
fn a_program_that_reads_its_own_note_is_copied() {
    let source = r#"
        __attribute__((section(".note.version"), aligned(4), used))
        static const struct { int sizes[2], kind; char owner[4], text[8]; } note = {{4, 8}, 99, "FDO", "v1.2.3"};
        __attribute__((destructor)) static void show(void) { const char *volatile text = note.text; puts(text); }"#;
    for target in targets() {
        for (compiler, linker) in LINKERS {
            for mode in ["-fPIE -pie", "-fno-PIE -no-pie"] {
                let sandbox = linked(target, compiler, source, &format!("{mode} {linker}"));
                let report = shrink(&sandbox, "--loader=glibc-2.36");
                assert_eq!(
                    report["reason"],
                    "it seems to read its section .note.version, which would move"
                );
            }
        }
    }
}
