//! The options that measure, limit and check the passes.

use serde_json::Value;

use super::{assert_library_works, ld, link, native};
use crate::support::{Compiler, Sandbox};

fn stats(sandbox: &Sandbox, options: &str) -> Value {
    link(sandbox, &format!("-s --stats=stats.json {options}"));
    serde_json::from_slice(&sandbox.read("stats.json")).unwrap()
}

/// The sum of `field` over the passes that `wanted` picks by name.
fn total(stats: &Value, field: &str, wanted: impl Fn(&Value) -> bool) -> i64 {
    let passes = stats["passes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|pass| wanted(&pass["name"]));
    passes.map(|pass| pass[field].as_i64().unwrap()).sum()
}

/// Whether `new` has every field of `old`, with a value of the same type.
fn has_shape(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(name, old)| new.get(name).is_some_and(|new| has_shape(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            !new.is_empty() && new.iter().all(|new| has_shape(new, &old[0]))
        }
        _ => std::mem::discriminant(new) == std::mem::discriminant(old),
    }
}

#[test]
fn stats_keep_the_fields_of_version_1() {
    let sandbox = native();
    sandbox.write(
        "odd.c",
        "__asm__(\".text\\n.globl odd\\nodd: .byte 255, 255, 255, 255\"); int unused;",
    );
    sandbox.compile(Compiler::Clang, "odd.c", &["-g", "-gsplit-dwarf"]);
    ld(&sandbox, "-shared lib.o odd.o -o lib.so --stats=stats.json").success();
    let stats: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    let fixture = serde_json::from_str(include_str!("../../fixtures/stats-v1.json")).unwrap();
    assert!(has_shape(&stats, &fixture), "{stats:#}");
    assert_eq!(stats["format_version"], 1);
    assert_eq!(
        (&stats["opaque"][0]["input"], &stats["opaque"][0]["bytes"]),
        (&"odd.o".into(), &4.into())
    );
    assert_eq!(
        stats["code_bytes"],
        stats["lifted_bytes"].as_u64().unwrap() + 4
    );
}

#[test]
fn the_savings_add_up_and_measuring_changes_nothing() {
    let sandbox = native();
    let stats = stats(&sandbox, "");
    let measured = sandbox.read("lib.so");
    let saved = total(&stats, "bytes_saved", |_| true);
    assert!(saved > 0);
    assert_eq!(stats["output_bytes"], measured.len());
    assert_eq!(stats["baseline_bytes"], measured.len() as i64 + saved);
    for options in ["-s", "-s --verify", "-s --threads=1", "-s --threads=64"] {
        assert_eq!(link(&sandbox, options), measured, "{options}");
    }
}

#[test]
fn each_switch_holds_back_what_it_names() {
    let sandbox = native();
    let rewrites = |options: &str, pass: Option<&str>| {
        let stats = stats(&sandbox, &format!("--verify {options}"));
        assert_library_works(&sandbox);
        total(&stats, "rewrites", |name| {
            pass.is_none_or(|pass| name == pass)
        })
    };
    assert!(rewrites("", Some("fold")) > 0);
    sandbox.write(
        "keep.txt",
        "\u{feff}twin_a # the first\r\n\r\n# and the other\r\ntwin_b\r\n",
    );
    for options in [
        "--disable-pass=fold",
        "--icf=none",
        "--keep-function=twin_*",
        "--keep-functions-from=keep.txt",
    ] {
        assert_eq!(rewrites(options, Some("fold")), 0, "{options}");
    }
    assert_eq!(rewrites("--disable-pass=all", None), 0);
    for fuel in [0, 1, 2] {
        assert_eq!(rewrites(&format!("--stress --fuel={fuel}"), None), fuel);
    }
    assert_eq!(stats(&sandbox, "--no-lift")["lifted_bytes"], 0);
    assert_library_works(&sandbox);
}

#[test]
fn fde_per_function_keeps_frame_descriptions_apart() {
    let sandbox = native();
    let count = |options: &str| {
        let bytes = link(&sandbox, &format!("--disable-pass=all {options}"));
        let elf = goblin::elf::Elf::parse(&bytes).unwrap();
        let index = elf
            .program_headers
            .iter()
            .find(|it| it.p_type == goblin::elf::program_header::PT_GNU_EH_FRAME);
        u32::from_le_bytes(
            bytes[index.unwrap().file_range()][8..12]
                .try_into()
                .unwrap(),
        )
    };
    assert_eq!((count("--fde-per-function"), count("")), (5, 1));
}

#[test]
fn a_dump_is_the_text_form_of_the_model() {
    let dump = ld(&native(), "-shared lib.o -o lib.so --dump-after=lift").stderr;
    let program = sotrim_cfg::text::parse(&dump).unwrap();
    assert!(
        program
            .functions
            .values()
            .iter()
            .any(|function| *function.name == *b"twin_a")
    );
}

#[test]
fn a_stripped_object_of_clangs_still_counts_as_compiled() {
    let sandbox = native();
    let cases: String = (0..8)
        .map(|n| format!("case {n}: return next(x * {n}) + {n};"))
        .collect();
    let source =
        format!("int next(int); int pick(int n, int x) {{ switch (n) {{ {cases} }} return 0; }}");
    let object = sandbox.object(Compiler::Clang, "pick.c", &source, "");
    sandbox.tool(&format!(
        "llvm-objcopy-22 --remove-section=.comment {object}"
    ));
    assert_eq!(stats(&sandbox, &object)["opaque"], Value::Array(Vec::new()));
}
