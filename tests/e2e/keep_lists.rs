//! A keep list reads alike however it was saved, and one that matches nothing is an error.

use crate::support::{Compiler, Linker, SOTRIM, SOTRIM_LD, Sandbox, Target};

/// Each matches nothing, as a list of exports or of functions.
const USELESS: [&str; 5] = [
    "",
    "# Only a comment\n",
    "absent\n",
    "one,two\n",
    "0000000000001000 T one\n",
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source =
        "int one(void) { return 1; } int two(void) { return 2; } int three(void) { return 3; }";
    sandbox.object(Compiler::Clang, "a.c", source, "");
    sandbox
        .link(Linker::Lld, "root/libx.so", false, &["a.o"])
        .success();
    sandbox
}

#[test]
fn any_line_ends_and_comments_give_the_same_exports() {
    let sandbox = sandbox();
    for list in [
        "one\ntwo",
        "one\rtwo\r",
        "\u{feff}# Ours\r\n\r\n one \t# the first\r\ntwo\r\n",
    ] {
        sandbox.write("list", list);
        let outcome = sandbox.sotrim("shrink root/libx.so --keep-only=list -o out.so");
        assert!(
            outcome.code == Some(0) && outcome.stderr.is_empty(),
            "{outcome:?}"
        );
        assert_eq!(sandbox.interface("out.so").export_names(), "one two");
    }
    sandbox.write("list", "one\r\n\r\ntow\r\n");
    let outcome = sandbox.sotrim("shrink root/libx.so --keep-only=list -o out.so");
    assert!(
        outcome.code == Some(0) && outcome.stderr.contains("list: line 3: `tow` is no export"),
        "{outcome:?}"
    );
}

#[test]
fn a_list_that_matches_no_export_is_refused() {
    let sandbox = sandbox();
    let message = "list: the keep list matches no export";
    for list in USELESS {
        sandbox.write("list", list);
        sandbox.assert_refuses(
            SOTRIM,
            "shrink root/libx.so --keep-only=list -o root/libx.so",
            1,
            message,
        );
        sandbox.assert_refuses(
            SOTRIM,
            "image root -o out --drop-exports --keep=one --keep-from=list",
            1,
            message,
        );
    }
    sandbox.assert_refuses(
        SOTRIM,
        "image root -o out --keep=absent*",
        1,
        "--keep: the keep list matches no export",
    );
}

#[test]
fn a_list_that_matches_no_function_is_refused() {
    let sandbox = sandbox();
    for list in USELESS {
        sandbox.write("list", list);
        let args = "-shared a.o --keep-functions-from=list -o out.so";
        sandbox.assert_refuses(
            SOTRIM_LD,
            args,
            1,
            "list: the keep list matches no function",
        );
    }
    let outcome = sandbox.ld("a.o --keep-function=absent -o out.so");
    assert!(
        outcome.code == Some(0) && outcome.stderr.contains("matches no function"),
        "{outcome:?}"
    );

    let source = "static __attribute__((noinline)) int own(int x) { return 3 * x; } int f(int x) { return own(x); }";
    sandbox.object(Compiler::Clang, "b.c", source, "");
    sandbox.write("list", "absent\rown\r");
    for options in ["", "-s", "--no-lift", "--no-lift -s"] {
        sandbox
            .ld(&format!(
                "b.o --keep-functions-from=list --fatal-warnings {options} -o out.so"
            ))
            .success();
    }
}
