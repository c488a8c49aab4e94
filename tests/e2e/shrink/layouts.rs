//! Libraries that a tool has laid out anew, and `--page-size`.

use super::{LIBRARY, bytes, lift, linked, shrink, source, stats};
use crate::support::{Compiler, SOTRIM, Sandbox, Target, execute, targets, words};

#[test]
fn what_patchelf_has_moved_is_taken_back() {
    for target in targets() {
        let sandbox = linked(target, "", "");
        for change in [
            "--set-rpath $ORIGIN/../package.libs",
            "--add-needed libm.so.6",
        ] {
            sandbox.tool(&format!("patchelf {change} before/{LIBRARY}"));
        }
        assert_eq!(shrink(&sandbox, "--keep-code")["outcome"], "tables_only");
        lift(&sandbox, "");
        let path = sandbox.tool(&format!("patchelf --print-rpath after/{LIBRARY}"));
        assert_eq!(path.trim(), "$ORIGIN/../package.libs");
    }
}

#[test]
fn the_first_segment_need_not_be_at_zero() {
    let header = "extern const char __ehdr_start[] __attribute__((visibility(\"hidden\")));
        __attribute__((constructor)) static void check(void) { if (__ehdr_start[1] != 'E') __builtin_trap(); }";
    for target in targets() {
        let sandbox = linked(target, header, "-Wl,-Ttext-segment=0x30000");
        let tables = shrink(&sandbox, "--keep-code --loader=glibc-2.36");
        assert_eq!(tables["outcome"], "tables_only");
        lift(&sandbox, "");
    }
}

#[test]
fn smaller_pages_need_less_padding() {
    for target in targets() {
        let sandbox = linked(target, "", "-Wl,-z,max-page-size=65536");
        let [large, small] = ["", "--page-size=4096"].map(|option| {
            bytes(
                &shrink(&sandbox, &format!("--loader=glibc-2.36 {option}")),
                "output_bytes",
            )
        });
        assert!(small < large, "{}: {small} and {large}", target.name);
    }
}

/// A library for 4 KB pages, whose code is long enough to part its constants from its variables.
fn for_small_pages(target: &'static Target, padding: usize) -> Sandbox {
    let sandbox = Sandbox::new(target);
    let more = format!(
        "const char padding[{padding}] = {{1}}; void long_code(void) {{ asm(\".rept 40000; nop; .endr\"); }}"
    );
    sandbox.write("subject.c", source() + &more);
    sandbox.tool("mkdir before after");
    let args = format!(
        "-O2 -fPIC -shared -s -nostdlib -fuse-ld=lld subject.c -o before/{LIBRARY} -Wl,-soname,{LIBRARY},-z,max-page-size=4096"
    );
    execute(sandbox.driver(Compiler::Clang, false).args(words(&args))).success();
    sandbox.link_caller("", "before/libsubject.so");
    sandbox
}

#[test]
fn larger_pages_suit_android_wherever_relro_ended() {
    // Android has large pages only for 64-bit programs.
    let has_large_pages = |target: &&Target| [Target::AARCH64, Target::X86_64].contains(target);
    for target in targets().into_iter().filter(has_large_pages) {
        for padding in [1, 4097, 8193, 12289] {
            let sandbox = for_small_pages(target, padding);
            let check =
                |folder| sandbox.sotrim(&format!("check {folder}/{LIBRARY} --loader=android-35"));
            assert_eq!(check("before").code, Some(3));
            let options = "--page-size=16384 --verify --stats=stats.json";
            sandbox
                .sotrim(&format!(
                    "shrink before/{LIBRARY} -o after/{LIBRARY} {options}"
                ))
                .success();
            assert_eq!(stats(&sandbox)["outcome"], "lifted");
            check("after").success();
            assert_eq!(
                sandbox.run("caller", "after").success(),
                sandbox.run("caller", "before").success()
            );
        }
    }
}

#[test]
fn pages_that_cannot_be_had_are_an_error() {
    let sandbox = for_small_pages(&Target::X86_64, 1);
    let command = format!("shrink before/{LIBRARY} -o after/{LIBRARY}");
    for (options, code, message) in [
        (
            "--page-size=1048576",
            1,
            "two of its segments would share a page",
        ),
        (
            "--page-size=1048576 --keep-code",
            1,
            "cannot be laid out for pages of 1048576 bytes",
        ),
        ("--page-size=5000", 2, "a power of two"),
    ] {
        sandbox.assert_refuses(SOTRIM, &format!("{command} {options}"), code, message);
    }
}

#[test]
fn the_plt_is_found_where_every_function_is_pinned() {
    let sandbox = Sandbox::new(&Target::ARM);
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/data-in-text");
    for name in ["lib.c", "lib.arm.S", "main.c"] {
        sandbox.write(name, std::fs::read(format!("{case}/{name}")).unwrap());
    }
    let gcc = "arm-linux-gnueabihf-gcc -Os -fvisibility=hidden";
    sandbox.tool("mkdir before after");
    sandbox.tool(&format!(
        "{gcc} -s -fPIC -shared lib.c lib.arm.S -Wl,-soname,{LIBRARY} -o before/{LIBRARY}"
    ));
    sandbox.tool(&format!("{gcc} main.c before/{LIBRARY} -o main"));
    let line = format!("shrink before/{LIBRARY} -o after/{LIBRARY} --loader=glibc-2.36 --stress");
    assert!(sandbox.sotrim(&line).success().contains("\n  lifted "));
    assert_eq!(
        sandbox.run("main", "after").success(),
        sandbox.run("main", "before").success()
    );
}
