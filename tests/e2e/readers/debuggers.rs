//! Android's unwinder and gdb, which run only on this machine's own code.

use super::{BALLAST, LIBRARY, PROBE, native, source};
use crate::support::{Compiler, Linker, Sandbox, execute, words};

/// It is entered in the middle, so `shrink` leaves it where it is.
const PINNED: &str = if cfg!(target_arch = "x86_64") {
    r#"asm(".text; .globl pinned; .type pinned, @function; 1: .cfi_startproc; nop; pinned: push %rax; .cfi_adjust_cfa_offset 8;"
       "call probe@PLT; pop %rcx; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc");"#
} else {
    r#"asm(".text; .globl pinned; .type pinned, @function; 1: .cfi_startproc; nop; pinned: str x30, [sp, -16]!\n"
       ".cfi_def_cfa_offset 16; .cfi_offset 30, -16; bl probe; ldr x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore 30; ret; .cfi_endproc");"#
};

/// A folder in which `unwinder` is built from a program of `tests/readers`.
fn with_android_unwinder(program: &str) -> Sandbox {
    let sandbox = Sandbox::new(native());
    let folder = format!("/usr/lib/{}/android", native().triple);
    let flags = format!(
        "-rdynamic -I/usr/include/android -L{folder} -Wl,-rpath,{folder} -lbacktrace -o unwinder"
    );
    let program = format!("{}/tests/readers/{program}", env!("CARGO_MANIFEST_DIR"));
    execute(sandbox.command("g++").arg(program).args(words(&flags))).success();
    sandbox
}

#[track_caller]
fn assert_unwinds(sandbox: &Sandbox, folder: &str, remove: &str) {
    let counts = sandbox.tool(&format!("./unwinder {folder}/{LIBRARY} {remove}"));
    let (agreed, taken) = counts.split_once(" of ").unwrap();
    assert!(
        agreed == taken && taken != "0",
        "{folder} {remove}: {counts}"
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn androids_unwinder_is_right_at_every_instruction() {
    let sandbox = with_android_unwinder("android-stepper.cpp");
    for compiler in [Compiler::Clang, Compiler::Gcc] {
        sandbox.object(compiler, "subject.c", &source(4, 40), "-O2");
        sandbox.link_into(Linker::Sotrim, "link", "-nostdlib -Wl,--stress subject.o");
        assert_unwinds(&sandbox, "link", "");
    }
}

#[test]
fn androids_unwinder_follows_every_frame() {
    let sandbox = with_android_unwinder("android-unwinder.cpp");
    sandbox.object(Compiler::Clang, "ballast.c", BALLAST, "");
    for seed in [1, 4, 9] {
        let mut text = source(seed, 6 * seed as usize);
        if seed == 4 {
            text = format!("{PINNED} int pinned(void);\n{text}")
                .replace("return sum;", "return sum + pinned();");
        }
        sandbox.object(Compiler::Clang, "subject.c", &text, "-O2");
        // Without a C library nothing rules out Android.
        let inputs = "-nostdlib subject.o ballast.o";
        sandbox.link_into(Linker::Sotrim, "link", "-nostdlib -s subject.o");
        sandbox.link_into(Linker::Lld, "lld", inputs);
        sandbox.link_with_gnu_ld("gnu", inputs);
        for stock in ["lld", "gnu"] {
            let report = sandbox.shrink_to("lifted", stock, &format!("{stock}-lifted"), "");
            let has_pin = report["opaque"]
                .as_array()
                .unwrap()
                .iter()
                .any(|code| code["pinned"] == true);
            assert_eq!(has_pin, seed == 4, "{report}");
            sandbox.shrink_to(
                "tables_only",
                stock,
                &format!("{stock}-tables"),
                "--keep-code -s",
            );
        }
        for folder in [
            "link",
            "lld-lifted",
            "lld-tables",
            "gnu-lifted",
            "gnu-tables",
        ] {
            assert_unwinds(&sandbox, folder, "");
        }
        // It then finds the header as in an APK. GNU ld's own layout is beyond that.
        for folder in ["link", "lld-lifted", "lld-tables", "gnu-lifted"] {
            assert_unwinds(&sandbox, folder, "remove");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_row_that_ends_a_frame_description_is_not_cached_for_earlier_code() {
    // The last call is made first. Its row is a restored one, and the call before it has another.
    let code = ".globl run; .type run, @function; run: .cfi_startproc
        push %rbx; .cfi_def_cfa_offset 16; .cfi_remember_state; jmp 2f
        1: sub $32, %rsp; .cfi_def_cfa_offset 48; movq $0, 8(%rsp); call probe@PLT; add $32, %rsp; .cfi_def_cfa_offset 16
        pop %rbx; .cfi_def_cfa_offset 8; ret
        2: .cfi_restore_state; call probe@PLT; jmp 1b; .cfi_endproc; .size run, . - run\n";
    let sandbox = with_android_unwinder("android-unwinder.cpp");
    sandbox.object(Compiler::Clang, "subject.S", code, "");
    sandbox.link_into(Linker::Sotrim, "link", "-nostdlib subject.o -Wl,--no-lift");
    assert!(
        sandbox
            .tool(&format!("readelf -wf link/{LIBRARY}"))
            .contains("DW_CFA_restore_state")
    );
    assert_unwinds(&sandbox, "link", "");
}

#[test]
fn gdb_reads_the_old_debug_file_of_a_library_whose_code_stayed() {
    let sandbox = Sandbox::new(native());
    sandbox.object(
        Compiler::Gcc,
        "subject.c",
        &(source(2, 3) + "int counter = 5; int *const place = &counter;"),
        "-g",
    );
    sandbox.link_with_gnu_ld("stock", "subject.o");
    let library = format!("stock/{LIBRARY}");
    sandbox.tool(&format!(
        "objcopy --only-keep-debug {library} stock/subject.debug"
    ));
    sandbox.tool(&format!(
        "objcopy --strip-debug --add-gnu-debuglink=stock/subject.debug {library}"
    ));
    sandbox.link_caller(PROBE, &library);
    sandbox.shrink_to("tables_only", "stock", "tables", "--keep-code");
    sandbox.tool("cp stock/subject.debug tables");
    let [before, after] = ["stock", "tables"].map(|folder| {
        let path = format!(
            "set environment LD_LIBRARY_PATH={}",
            sandbox.path(folder).display()
        );
        let commands = [
            &*path,
            "set print address off",
            "break probe",
            "run",
            "bt",
            "print *place",
            "print steps[1]",
        ];
        let mut gdb = sandbox.command("gdb");
        gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off"]);
        execute(
            gdb.args(commands.iter().flat_map(|command| ["-ex", command]))
                .arg("./caller"),
        )
        .success()
    });
    assert!(
        before.contains("step2 (x=2) at subject.c:") && before.contains("$1 = 5"),
        "{before}"
    );
    assert_eq!(after, before);
}
