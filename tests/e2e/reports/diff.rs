//! Comparisons, and their budgets.

use super::{assert_fails, build, json, named, x86_64};
use crate::support::{Compiler, Linker, Sandbox, targets};

#[test]
fn a_change_to_one_function_shows_as_that_function() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        for (name, flags) in [("old/lib.so", ""), ("new/lib.so", "-DEXTRA")] {
            build(
                &sandbox,
                Linker::Sotrim,
                name,
                flags,
                "-Wl,--report=%.json,--speed-bias=0,--disable-pass=inline",
            );
        }
        for pair in [
            "old/lib.so new/lib.so",
            "old/lib.so.json new/lib.so.json",
            "old new",
        ] {
            let diff = json(&sandbox, &format!("diff {pair}"));
            let symbols = diff["libraries"][0]["symbols"].as_array().unwrap();
            let others: u64 = symbols[1..]
                .iter()
                .map(|it| it["change"].as_i64().unwrap().unsigned_abs())
                .sum();
            assert!(
                symbols[0]["name"] == "step_d" && symbols[0]["change"].as_u64() > Some(2 * others),
                "{diff:#}"
            );
        }
    }
}

#[test]
fn a_broken_budget_exits_with_3() {
    let sandbox = x86_64();
    build(&sandbox, Linker::Lld, "old.so", "", "");
    let old = sandbox.read("old.so");
    sandbox.write("new.so", [&old[..], &[1; 1024]].concat());
    let percent = 102_400 / old.len();
    let (under, over) = (format!("{percent}%"), format!("{}%", percent + 1));
    for (budget, code) in [
        ("1KiB", 0),
        ("1023", 3),
        ("1kB", 3),
        (&under, 3),
        (&over, 0),
        ("1MiB --max-growth 0", 3),
    ] {
        let outcome = sandbox.sotrim(&format!("diff old.so new.so --max-growth {budget}"));
        assert_eq!(
            (outcome.code, outcome.stdout.contains("Over the budget")),
            (Some(code), code == 3),
            "{outcome:?}"
        );
    }
    assert!(
        sandbox
            .sotrim("diff new.so old.so --max-growth 0")
            .success()
            .starts_with("Size: -1,024 bytes")
    );
    assert_fails(
        sandbox.sotrim("diff old.so new.so --max-growth 16K"),
        2,
        "such as 16KiB",
    );
}

#[test]
fn folders_are_paired_by_path_whatever_the_version() {
    let sandbox = x86_64();
    build(&sandbox, Linker::Lld, "old/lib/libgrows.so.1.2", "", "");
    build(
        &sandbox,
        Linker::Lld,
        "new/lib/libgrows.so.1.3",
        "-DEXTRA",
        "",
    );
    let library = sandbox.read("old/lib/libgrows.so.1.2");
    for name in ["old/libsame.so", "new/libsame.so", "old/libgone.so"] {
        sandbox.write(name, &library);
    }
    sandbox.write("new/lib.o", sandbox.read("lib.o"));
    sandbox.write("new/compile_commands.json", "[]");
    sandbox.write("main.c", "int main(void) {}");
    sandbox.link_program("new/program", false, &["main.c"]);
    std::os::unix::fs::symlink("libsame.so", sandbox.path("new/libsame.so.1")).unwrap();
    let diff = json(&sandbox, "diff old new");
    let libraries = diff["libraries"].as_array().unwrap();
    assert_eq!(
        libraries.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["libgone.so", "lib/libgrows.so.1.3"]
    );
    assert!(
        libraries[0]["new_bytes"].is_null()
            && named(&libraries[1]["symbols"], "step_d")["change"].as_i64() > Some(0)
    );
    assert_eq!(diff["old_bytes"], 3 * library.len());

    sandbox.write("new/libsame.so", &library[..1000]);
    assert_fails(
        sandbox.sotrim("diff old new"),
        1,
        "new/libsame.so: truncated or corrupt",
    );
    assert_fails(
        sandbox.sotrim("diff old old/libsame.so"),
        1,
        "only be compared with another folder",
    );
    std::fs::create_dir(sandbox.path("empty")).unwrap();
    assert_fails(
        sandbox.sotrim("diff old empty"),
        1,
        "empty: the folder holds no shared libraries",
    );
}

#[test]
fn markdown_keeps_names_as_text() {
    let sandbox = x86_64();
    sandbox.object(Compiler::Clang, "old.cpp", "int keep() { return 1; }", "");
    let source =
        "template <class T> struct Set {}; int operator|(Set<int>, Set<int> *) { return 2; }";
    sandbox.object(Compiler::Clang, "new.cpp", source, "");
    sandbox.ld("old.o -o old.so").success();
    sandbox.ld("old.o new.o -o new.so").success();
    let markdown = sandbox.sotrim("diff old.so new.so --markdown").success();
    assert!(
        markdown.starts_with("### Size: +")
            && markdown.contains(" | `operator\\|(Set<int>, Set<int>*)` |\n"),
        "{markdown}"
    );
}
