//! sotrim's own steps on bitcode. The check of meaning comes after them, so lld's link is the
//! reference.

use std::path::Path;

use crate::support::{Compiler, Linker, SOTRIM_LD, Sandbox, Target, targets, words};

fn compile(sandbox: &Sandbox, name: &str, flags: &str) -> String {
    let source = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/steps")
        .join(name);
    let flags = format!("-Oz -funwind-tables -fno-semantic-interposition {flags}");
    sandbox.compile(Compiler::Bitcode, source, &words(&flags))
}

/// Compiles a file of `tests/steps`, and asserts that each link of it computes what lld's does.
/// The links go into the folders `default`, `stress` and `without`.
fn link_all(target: &'static Target, name: &str, flags: &str, step: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    let object = compile(&sandbox, name, flags);
    let is_cxx = name.ends_with(".cpp");
    sandbox
        .link(Linker::Lld, "lld/libsubject.so", is_cxx, &[&object])
        .success();
    sandbox.link_caller("", "lld/libsubject.so");
    let expected = sandbox.run("caller", "lld").success();
    for (folder, option) in [
        ("default", "--effort=default".into()),
        ("stress", "--stress".into()),
        ("without", format!("--lto-disable={step}")),
    ] {
        let option = format!("-Wl,--verify,{option}");
        let library = format!("{folder}/libsubject.so");
        sandbox
            .link(Linker::Sotrim, &library, is_cxx, &[&object, &option])
            .success();
        assert_eq!(
            sandbox.run("caller", folder).success(),
            expected,
            "{folder}, {flags}"
        );
    }
    sandbox
}

fn symbols_with(sandbox: &Sandbox, folder: &str, suffix: &str) -> Vec<String> {
    let listing = sandbox.tool(&format!(
        "llvm-nm-22 --just-symbol-name {folder}/libsubject.so"
    ));
    let mut names: Vec<String> = (listing.lines())
        .filter(|name| !name.starts_with("sotrim."))
        .filter_map(|name| Some(name.split_once(suffix)?.0.to_owned()))
        .collect();
    names.dedup();
    names
}

/// Of the code as LLVM wrote it.
fn compiled_bytes(sandbox: &Sandbox, options: &str) -> u64 {
    let args = format!("homes.o -o lib.so --stats=stats.json {options}");
    sandbox.ld(&args).success();
    let stats: serde_json::Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    stats["lifted_bytes"].as_u64().unwrap()
}

#[test]
fn arguments_at_home_survive_exceptions_jumps_and_unusual_frames() {
    for target in targets() {
        let sandbox = link_all(target, "homes.cpp", "", "homes");
        if *target != Target::I686 {
            let [with, without] =
                ["", "--lto-disable=homes"].map(|it| compiled_bytes(&sandbox, it));
            assert!(with < without, "{with} against {without}");
        }
        let hardening =
            "-Os -fstack-protector-strong -fstack-clash-protection -fno-omit-frame-pointer -g";
        link_all(target, "homes.cpp", hardening, "all");
        if *target == Target::ARM {
            link_all(target, "homes.cpp", "-marm", "homes");
        }
    }
    link_all(&Target::X86_64, "homes.cpp", "-mcmodel=large", "homes");
}

#[test]
fn debug_information_does_not_change_the_code() {
    for target in targets() {
        let [plain, described] = ["", "-g"].map(|flags| {
            let sandbox = Sandbox::new(target);
            let object = compile(&sandbox, "homes.cpp", flags);
            sandbox
                .ld(&format!("{object} -o lib.so -s --stress"))
                .success();
            sandbox.read("lib.so")
        });
        assert!(plain == described, "{}", target.name);
    }
}

#[test]
fn registers_are_chosen_by_size() {
    for target in [&Target::X86_64, &Target::ARM] {
        let sandbox = link_all(target, "homes.cpp", "", "recolour");
        let [with, without] = ["", "--lto-disable=recolour"].map(|it| compiled_bytes(&sandbox, it));
        assert!(with < without, "{with} against {without}");
    }
}

#[test]
fn frame_pointers_make_i386_smaller() {
    let sandbox = link_all(&Target::I686, "homes.cpp", "", "frames");
    let [with, without] =
        ["default", "without"].map(|it| sandbox.read(&format!("{it}/libsubject.so")).len());
    assert!(with < without, "{with} against {without}");
}

#[test]
fn only_functions_that_differ_in_operands_are_merged() {
    for target in targets() {
        let sandbox = link_all(target, "similar.c", "-fno-builtin", "merge");
        // Its arguments go on the stack, so a call could not become a jump.
        let expected: &[&str] = if *target == Target::I686 {
            &[]
        } else {
            &["alike_one"]
        };
        assert_eq!(symbols_with(&sandbox, "stress", ".merged"), expected);
        assert_eq!(symbols_with(&sandbox, "default", ".merged"), expected);
        assert_eq!(symbols_with(&sandbox, "without", ".merged"), [""; 0]);
    }
    let sandbox = link_all(
        &Target::X86_64,
        "similar.c",
        "-fno-builtin -g -mretpoline",
        "merge",
    );
    assert_eq!(symbols_with(&sandbox, "stress", ".merged"), ["alike_two"]);
    sandbox.tool("llvm-dwarfdump-22 --verify stress/libsubject.so");
    sandbox
        .ld("similar.o -o default/libsubject.so --stacks=exact --stress")
        .success();
    assert_eq!(symbols_with(&sandbox, "default", ".merged"), [""; 0]);
}

#[test]
fn no_callee_becomes_a_pointer_where_branches_are_checked() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    for (flags, option) in [("-mbranch-protection=bti", ""), ("", "-z force-bti")] {
        let object = compile(&sandbox, "similar.c", &format!("-fno-builtin {flags}"));
        sandbox
            .ld(&format!("{object} -o libsubject.so --stress {option}"))
            .success();
        assert_eq!(symbols_with(&sandbox, ".", ".merged"), ["alike_two"]);
    }
}

#[test]
fn only_tables_that_are_just_loaded_from_are_repacked() {
    for target in targets() {
        let sandbox = link_all(target, "tables.c", "", "tables");
        let expected = [
            "packed_cells",
            "packed_chain",
            "packed_rows",
            "packed_signed",
            "packed_unsigned",
        ];
        assert_eq!(symbols_with(&sandbox, "default", ".column"), expected);
        assert_eq!(symbols_with(&sandbox, "without", ".column"), [""; 0]);
    }
}

#[test]
fn calls_are_inlined_where_that_is_smaller_and_loses_nothing() {
    const STAYING: [&str; 4] = [
        "stays_jumping",
        "stays_passing",
        "stays_protected",
        "stays_wiping",
    ];
    for target in targets() {
        let sandbox = link_all(target, "inlined.c", "-fstack-protector-strong -g", "inline");
        sandbox.tool("llvm-dwarfdump-22 --verify stress/libsubject.so");
        let left_by = |options: &str| {
            let args = format!("inlined.o -o lib.so --disable-pass=all {options}");
            sandbox.ld(&args).success();
            let listing = sandbox.tool("llvm-nm-22 --just-symbol-name lib.so");
            let is_subject = |name: &&str| {
                ["dear_", "gone_", "stays_"]
                    .iter()
                    .any(|it| name.starts_with(it))
            };
            let names: Vec<String> = listing
                .lines()
                .filter(is_subject)
                .map(str::to_owned)
                .collect();
            (names, sandbox.read("lib.so"))
        };
        let with = |others: &[&'static str]| [others, &STAYING].concat();
        assert_eq!(
            left_by("--lto-disable=inline").0,
            with(&["dear_calls", "gone_halves"])
        );
        assert_eq!(left_by("--stress").0, with(&[]));
        let (names, bytes) = left_by("--threads=1");
        assert_eq!(names, with(&["dear_calls"]), "{}", target.name);
        assert!(bytes == left_by("--threads=4").1);
    }
}

#[test]
fn an_unknown_step_is_refused() {
    let sandbox = super::native();
    let args = "-shared lib.o -o lib.so --lto-disable=homes,other";
    sandbox.assert_refuses(SOTRIM_LD, args, 2, "other");
}
