//! What gdb shows of a running library.

use std::collections::BTreeSet;

use super::{built, native, place, source};
use crate::support::{Compiler, Linker, Sandbox, execute};

fn gdb(sandbox: &Sandbox, folder: &str, commands: &[&str]) -> String {
    let mut gdb = sandbox.command("gdb");
    gdb.args([
        "-nx",
        "-batch",
        "-iex",
        "set debuginfod enabled off",
        "-ex",
        "set breakpoint pending on",
    ]);
    gdb.args([
        "-ex",
        &format!("set environment LD_LIBRARY_PATH={folder}"),
        "-iex",
        "set debug-file-directory symbols",
    ]);
    execute(
        gdb.args(commands.iter().flat_map(|command| ["-ex", command]))
            .arg("./main"),
    )
    .success()
}

#[track_caller]
pub fn assert_stops_in_leaf(sandbox: &Sandbox) {
    let commands = [
        &format!("break {}", place("leaf")),
        "run",
        "bt",
        "print first",
        "print second",
        "print counter",
    ];
    let text = gdb(sandbox, "sotrim", &commands);
    let frames: Vec<_> = text.lines().filter(|line| line.starts_with('#')).collect();
    assert_eq!(frames.len(), 4, "{text}");
    for (frame, (function, marker)) in frames.iter().zip([
        ("leaf", "leaf"),
        ("middle", "middle"),
        ("run", "run_middle"),
    ]) {
        assert!(
            frame.contains(&format!(" {function} (")) && frame.ends_with(&place(marker)),
            "{text}"
        );
    }
    assert!(text.ends_with("$1 = 45\n$2 = 20\n$3 = 41\n"), "{text}");
}

#[test]
fn a_breakpoint_by_line_shows_the_stack_and_the_arguments() {
    for (compiler, flags) in [
        (Compiler::Gcc, "-O2 -g"),
        (Compiler::Gcc, "-O0 -g"),
        (Compiler::Clang, "-Oz -g"),
    ] {
        assert_stops_in_leaf(&built(native(), compiler, flags, ""));
    }
}

#[test]
fn a_debug_file_is_found_by_its_build_id() {
    let sandbox = built(
        native(),
        Compiler::Gcc,
        "-O2 -g",
        "-s -Wl,--debug-file=apart.debug",
    );
    let notes = sandbox.tool("readelf --notes sotrim/libsubject.so");
    let (folder, file) = notes.split("Build ID: ").nth(1).unwrap()[..40].split_at(2);
    sandbox.write(
        &format!("symbols/.build-id/{folder}/{file}.debug"),
        sandbox.read("apart.debug"),
    );
    std::fs::remove_file(sandbox.path("apart.debug")).unwrap();
    assert_stops_in_leaf(&sandbox);
}

/// lld's link is the reference. Folding is off, since a folded function shows under its twin's
/// name.
#[test]
fn at_every_instruction_the_stack_is_whole_and_no_argument_has_a_false_value() {
    for (compiler, flags) in [
        (Compiler::Gcc, "-Os -g"),
        (Compiler::Clang, "-Oz -g"),
        (Compiler::Bitcode, "-Oz -g"),
    ] {
        let sandbox = built(
            native(),
            compiler,
            flags,
            "-Wl,--icf=none,--speed-bias=0,-z,now",
        );
        sandbox.link_subject(Linker::Lld, compiler, flags, "lld", "-Wl,--icf=none,-z,now");
        let trace = format!("source {}", source("trace.py").display());
        let [ours, theirs] =
            ["sotrim", "lld"].map(|folder| gdb(&sandbox, folder, &["break run", "run", &trace]));
        let lines = |text: &str, kind| {
            text.lines()
                .filter(|it| it.starts_with(kind))
                .map(String::from)
                .collect()
        };
        let [stacks, shown, true_values]: [BTreeSet<_>; 3] = [
            lines(&ours, "stack "),
            lines(&ours, "argument "),
            lines(&theirs, "argument "),
        ];
        assert!(
            stacks.len() > 10 && stacks.iter().all(|stack| stack.ends_with(" main")),
            "{stacks:#?}"
        );
        assert_eq!(
            Vec::from_iter(shown.difference(&true_values)),
            [] as [&String; 0],
            "{compiler:?}"
        );
        assert!(
            shown.len() * 2 > true_values.len(),
            "{compiler:?}: {shown:#?}"
        );
    }
}
