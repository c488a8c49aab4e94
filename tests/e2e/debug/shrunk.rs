//! The debug files and symbol tables of what `shrink` and `image` write.

use serde_json::Value;

use super::dwarf::{assert_valid, section};
use super::gdb::assert_stops_in_leaf;
use super::{LIBRARY, native, place, source};
use crate::support::{Compiler, Linker, Sandbox, Target, execute, targets};

/// Code that repeats itself, so that the library gains by being lifted.
const BALLAST: &str = r#"void ballast(volatile int *cell, void (*pause)(void)) {
    pause();
    _Pragma("GCC unroll 3000") for (int step = 0; step < 3000; step++) cell[0] += cell[1]; }"#;

/// A folder with `vendor/libsubject.so` from lld, and `main`, which runs it.
fn vendored(target: &'static Target, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    let ballast = sandbox.object(Compiler::Gcc, "ballast.c", BALLAST, "-O1");
    // ARM's division cannot move in a stripped file, so what is to shrink must come after it.
    let link_flags = format!("-lgcc {ballast} -Wl,--build-id,--icf=none,-z,max-page-size=4096");
    let flags = format!("-Os -fasynchronous-unwind-tables {flags}");
    sandbox.link_subject(Linker::Lld, Compiler::Gcc, &flags, "vendor", &link_flags);
    let main = sandbox.compile(Compiler::Clang, source("main.c"), &["-O1", "-g"]);
    sandbox.link_program("main", false, &[&main, "vendor/libsubject.so"]);
    sandbox.tool("mkdir sotrim");
    sandbox
}

#[track_caller]
fn shrink(sandbox: &Sandbox, input: &str, options: &str) {
    let line = format!("shrink {input} -o sotrim/{LIBRARY} --verify --speed-bias=0 {options}");
    let outcome = sandbox.sotrim(&line);
    assert_eq!(outcome.stderr, "");
    assert!(outcome.success().contains("\n  lifted "));
}

/// What `sotrim symbolize` says of the first fault.
fn crash(sandbox: &Sandbox, options: &str) -> String {
    let trace = execute(sandbox.runner("main", "sotrim").arg("1")).success();
    sandbox.write("trace", trace);
    let line = format!("symbolize sotrim/{LIBRARY} --input trace {options}");
    sandbox.sotrim(&line).success()
}

#[test]
fn the_inputs_own_dwarf_goes_to_a_debug_file() {
    for target in targets() {
        let sandbox = vendored(target, "-g");
        shrink(
            &sandbox,
            "vendor/libsubject.so",
            "--debug-file=sotrim/own.debug",
        );
        assert_valid(&sandbox, "sotrim/own.debug");
        assert_eq!(
            section(&sandbox, "sotrim/libsubject.so", ".debug_info"),
            None
        );
        if target.is_native() {
            assert_stops_in_leaf(&sandbox);
        }
    }
}

#[test]
fn a_vendors_debug_file_is_found_by_its_build_id_even_after_dwz() {
    let sandbox = vendored(native(), "-g");
    let id = sandbox.tool("readelf -n vendor/libsubject.so");
    let id = id
        .split("Build ID: ")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    let debug_file = format!("store/.build-id/{}/{}.debug", &id[..2], &id[2..]);
    sandbox.tool(&format!("mkdir -p store/.build-id/{} store/.dwz", &id[..2]));
    sandbox.tool(&format!(
        "objcopy --only-keep-debug vendor/{LIBRARY} {debug_file}"
    ));
    sandbox.tool(&format!("cp {debug_file} twin.debug"));
    sandbox.tool(&format!(
        "dwz -m store/.dwz/common -M /usr/lib/debug/.dwz/common {debug_file} twin.debug"
    ));
    sandbox.tool("strip vendor/libsubject.so");

    shrink(
        &sandbox,
        "vendor/libsubject.so",
        "--input-debug=store --debug-file=sotrim/new.debug",
    );
    assert!(
        sandbox
            .tool("llvm-dwarfdump-22 sotrim/new.debug")
            .contains("DW_TAG_imported_unit")
    );
    assert_stops_in_leaf(&sandbox);
    assert_eq!(section(&sandbox, "sotrim/libsubject.so", ".symtab"), None);

    let line = "shrink vendor/libsubject.so -o out.so --input-debug=main --debug-file=out.debug";
    let outcome = sandbox.sotrim(line);
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("main: its build id is not"),
        "{outcome:?}"
    );
    assert!(!sandbox.path("out.so").exists() && !sandbox.path("out.debug").exists());
}

#[test]
fn without_any_a_crash_leads_back_to_the_original() {
    let sandbox = vendored(native(), "-g");
    let trace = execute(sandbox.runner("main", "vendor").arg("1")).success();
    let true_address = trace
        .split("libsubject.so(+")
        .nth(1)
        .unwrap()
        .split(')')
        .next()
        .unwrap();
    sandbox.tool("strip vendor/libsubject.so -o stripped.so");
    shrink(&sandbox, "stripped.so", "--debug-file=store/");
    let stack: Value = serde_json::from_str(&crash(&sandbox, "--debug-file=store --json")).unwrap();
    let id = stack["original_build_id"].as_str().unwrap();
    assert!(sandbox.tool("readelf -n stripped.so").contains(id));
    let mut frames = stack["frames"].as_array().unwrap().iter();
    let top = frames.find(|it| !it["address"].is_null()).unwrap();
    let address = top["candidates"][0][0]["original_address"]
        .as_u64()
        .unwrap();
    assert_eq!(format!("{address:#x}"), true_address, "{stack}");
    let line = sandbox.tool(&format!(
        "llvm-symbolizer-22 --obj vendor/{LIBRARY} {address:#x}"
    ));
    assert!(line.contains(&place("fill_north")), "{line}");
}

/// The names that a table gives to the code.
fn names(sandbox: &Sandbox, file: &str) -> String {
    sandbox.tool(&format!(
        "llvm-nm-22 --defined-only --just-symbol-name {file}"
    ))
}

#[test]
fn symbol_tables_stay_unless_they_are_stripped() {
    for target in targets() {
        let sandbox = vendored(target, "");
        shrink(&sandbox, "vendor/libsubject.so", "");
        let kept = names(&sandbox, "sotrim/libsubject.so");
        assert!(
            kept.contains("fill_south") && kept.contains("sotrim.shared") && !kept.contains("sub_"),
            "{kept}"
        );

        sandbox.tool("llvm-objcopy-22 --only-keep-debug vendor/libsubject.so mini");
        sandbox.tool("xz mini");
        sandbox.tool("llvm-objcopy-22 --strip-all --add-section .gnu_debugdata=mini.xz vendor/libsubject.so packed.so");
        shrink(&sandbox, "packed.so", "");
        assert_eq!(section(&sandbox, "sotrim/libsubject.so", ".symtab"), None);
        sandbox.write(
            "new.xz",
            section(&sandbox, "sotrim/libsubject.so", ".gnu_debugdata").unwrap(),
        );
        sandbox.tool("xz -d new.xz");
        assert!(names(&sandbox, "new").contains("fill_south"));

        for (input, table) in [
            ("packed.so", ".gnu_debugdata"),
            ("vendor/libsubject.so", ".symtab"),
        ] {
            shrink(&sandbox, input, "");
            let code = section(&sandbox, "sotrim/libsubject.so", ".text");
            shrink(&sandbox, input, "-s");
            assert_eq!(section(&sandbox, "sotrim/libsubject.so", table), None);
            assert!(section(&sandbox, "sotrim/libsubject.so", ".text") == code);
        }
    }
}

#[test]
fn an_image_has_a_folder_of_debug_files() {
    let sandbox = vendored(native(), "-g");
    sandbox.tool("rmdir sotrim");
    sandbox
        .sotrim("image vendor -o sotrim -s --debug-file=store")
        .success();
    assert!(crash(&sandbox, "--debug-file=store").contains(&place("fill_north")));
}
