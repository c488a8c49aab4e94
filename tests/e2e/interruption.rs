//! A link that cannot finish leaves the old library whole.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use crate::support::{Compiler, Outcome, SOTRIM_LD, Sandbox, Target, execute};

/// A folder with an old `out/lib.so`, whose bytes are returned, and the input for a much larger
/// one.
fn prepared() -> (Sandbox, Vec<u8>) {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.object(Compiler::Clang, "old.c", "int run(void) { return 1; }", "");
    sandbox.object(Compiler::Clang, "new.c", "char table[1 << 20] = { 1 };", "");
    std::fs::create_dir(sandbox.path("out")).unwrap();
    sandbox.ld("old.o -o out/lib.so").success();
    let old = sandbox.read("out/lib.so");
    (sandbox, old)
}

/// Links with room for only a part of the new library. The write that passes the limit raises
/// `SIGXFSZ`.
fn link_with_little_room(sandbox: &Sandbox, on_signal: &str) -> Outcome {
    let script = format!(
        "trap {on_signal} XFSZ; ulimit -c 0 -f 256; exec '{SOTRIM_LD}' -shared new.o -o out/lib.so"
    );
    execute(sandbox.command("bash").args(["-c", &script]))
}

fn sizes_in_out(sandbox: &Sandbox) -> Vec<u64> {
    sandbox
        .path("out")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len())
        .collect()
}

#[test]
fn a_write_that_fails_half_way_is_an_error_and_leaves_nothing() {
    let (sandbox, old) = prepared();
    let outcome = link_with_little_room(&sandbox, "''");
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("cannot write out/lib.so: "),
        "{outcome:?}"
    );
    assert_eq!(
        (sandbox.read("out/lib.so"), sizes_in_out(&sandbox).len()),
        (old, 1)
    );
}

#[test]
fn a_full_disk_under_any_side_file_keeps_the_old_library() {
    let (sandbox, old) = prepared();
    for option in ["-Map", "--report", "--stats", "--dependency-file"] {
        let outcome = sandbox.ld(&format!("new.o -o out/lib.so {option}=/dev/full"));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains("/dev/full: No space left"),
            "{outcome:?}"
        );
        assert_eq!(
            (&sandbox.read("out/lib.so"), sizes_in_out(&sandbox).len()),
            (&old, 1)
        );
    }
}

#[test]
fn a_signal_in_the_middle_of_the_write_keeps_the_old_library() {
    let (sandbox, old) = prepared();
    let outcome = link_with_little_room(&sandbox, "-");
    assert!(!matches!(outcome.code, Some(0 | 1)), "{outcome:?}");
    assert!(
        sizes_in_out(&sandbox).contains(&(256 << 10)),
        "the signal did not come during the write"
    );
    assert_eq!(sandbox.read("out/lib.so"), old);
    sandbox.ld("new.o -o out/lib.so").success();
    assert_eq!(sandbox.interface("out/lib.so").export_names(), "table");
}

#[test]
fn a_kill_while_the_inputs_are_read_leaves_the_folder_as_it_was() {
    let (sandbox, old) = prepared();
    sandbox.tool("mkfifo slow.o");
    let mut linker = sandbox.command(SOTRIM_LD);
    let mut link = linker
        .args(["-shared", "slow.o", "-o", "out/lib.so"])
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    // This returns once the linker has opened the other end.
    let mut pipe = File::options()
        .write(true)
        .open(sandbox.path("slow.o"))
        .unwrap();
    pipe.write_all(&sandbox.read("new.o")[..1000]).unwrap();
    link.kill().unwrap();
    assert_eq!(link.wait().unwrap().code(), None);
    assert_eq!(
        (sandbox.read("out/lib.so"), sizes_in_out(&sandbox).len()),
        (old, 1)
    );
}
