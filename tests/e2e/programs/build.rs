//! `sotrim build`, and the same link from Rust.

use super::{assert_fails, assert_library_works, link, native, prepared};
use crate::support::{Compiler, Outcome, SOTRIM, Sandbox, execute, targets};

fn build(sandbox: &Sandbox, words: &str) -> Outcome {
    execute(
        sandbox
            .command(SOTRIM)
            .arg("build")
            .args(words.split_whitespace()),
    )
}

#[test]
fn build_takes_the_target_from_its_inputs_and_prints_a_table() {
    for target in targets() {
        let sandbox = prepared(target, Compiler::Bitcode);
        let outcome = build(&sandbox, "lib.o -o lib.so");
        assert_eq!(outcome.stderr, "");
        let table = outcome.success();
        let figure = |label: &str| -> usize {
            let row = table
                .lines()
                .find_map(|line| line.strip_prefix(label))
                .expect(&table);
            row.split_whitespace().next().unwrap().parse().unwrap()
        };
        assert_eq!(figure("bytes in"), sandbox.read("lib.o").len());
        assert_eq!(figure("bytes out"), sandbox.read("lib.so").len());
        assert_library_works(&sandbox);
    }
}

#[test]
fn build_is_a_spelling_of_sotrim_ld() {
    let sandbox = native();
    let expected = link(
        &sandbox,
        "--gc-sections --hash-style=gnu -s -soname x -z now --stress -rpath /a",
    );
    assert_eq!(
        build(
            &sandbox,
            "-q -s lib.o --soname x -z now --stress -o built.so -- -rpath /a"
        )
        .success(),
        ""
    );
    assert_eq!(sandbox.read("built.so"), expected);
    assert!(
        build(&sandbox, "lib.o -o lib.so")
            .success()
            .contains("\n  fold ")
    );
}

#[test]
fn build_shows_progress_on_a_terminal() {
    let sandbox = native();
    let command = format!("'{SOTRIM}' build lib.o -o lib.so");
    let screen = execute(
        sandbox
            .command("script")
            .args(["-qec", &command, "log"])
            .env("TERM", "xterm"),
    )
    .success();
    assert!(
        screen.contains("reading and compiling the inputs"),
        "{screen}"
    );
}

#[test]
fn build_tells_usage_from_bad_input() {
    let sandbox = native();
    assert_fails(build(&sandbox, "lib.o"), 2, "--output");
    assert_fails(
        build(&sandbox, "lib.o -o lib.so --icf=most"),
        2,
        "expected one of",
    );
    assert_fails(build(&sandbox, "absent.o -o lib.so"), 1, "absent.o");
    assert_fails(
        build(&sandbox, "lib.o -o absent/lib.so"),
        1,
        "absent/lib.so: its folder does not exist",
    );
}

#[test]
fn no_output_takes_the_place_of_an_input() {
    let sandbox = native();
    let before = sandbox.read("lib.o");
    for words in [
        "-o ./lib.o",
        "-o lib.so --stats=lib.o",
        "-o lib.so -- -Map=lib.o",
    ] {
        assert_fails(
            build(&sandbox, &format!("lib.o {words}")),
            2,
            "lib.o is both an input and an output",
        );
    }
    assert_eq!(sandbox.read("lib.o"), before);
}

#[test]
fn the_rows_of_the_table_add_up() {
    let sandbox = native();
    sandbox.write("twice.c", "int twice(int x) { return 2 * x; }");
    let object = sandbox.compile(Compiler::Gcc, "twice.c", &["-O0", "-g"]);
    let table = build(&sandbox, &format!("{object} -o lib.so")).success();
    assert!(table.contains("\n  debug information "), "{table}");
    let figures: Vec<i64> = table
        .lines()
        .skip(1)
        .filter_map(|line| line.get(24..35)?.trim().parse().ok())
        .collect();
    let (total, parts) = figures.split_last().unwrap();
    assert_eq!(parts.iter().sum::<i64>(), *total, "{table}");
}

#[test]
fn the_library_links_and_reports() {
    let sandbox = native();
    let link = |input: &str| {
        sotrim::Link::from_args([sandbox.path(input), "-o".into(), sandbox.path("lib.so")]).unwrap()
    };
    let report = link("lib.o").measure_passes().run().unwrap();
    assert_eq!(report.output_bytes, sandbox.read("lib.so").len() as u64);
    assert!(report.passes.iter().any(|pass| pass.bytes_saved > 0));
    assert_library_works(&sandbox);
    assert!(!link("absent.o").run().unwrap_err().is_usage());
    assert!(
        sotrim::Link::from_args(["--frobnicate"])
            .unwrap_err()
            .is_usage()
    );
}
