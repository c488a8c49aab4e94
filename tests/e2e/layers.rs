//! The crates keep to their layers, which docs/architecture.md explains.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::execute;

/// The folder of each crate below the root, and the folders of the crates that it may depend on.
const LAYERS: &[(&str, &[&str])] = &[
    ("isa", &[]),
    ("elf", &["isa"]),
    ("cfg", &["isa"]),
    // The front ends, the passes and the writer meet only in the model.
    ("lift", &["isa", "elf", "cfg"]),
    ("aot", &["isa", "elf", "cfg", "lift"]),
    ("passes", &["isa", "cfg"]),
    ("emit", &["isa", "elf", "cfg"]),
    // It takes the layout from the writer, and reads the file without `elf`.
    ("verify", &["isa", "cfg", "emit"]),
    ("tools/archive", &[]),
    ("tools/apk", &["isa", "tools/archive"]),
    ("tools/dwarf", &["isa", "elf", "cfg", "emit"]),
    ("tools/portable", &["isa", "elf", "aot"]),
    ("tools/profile", &["isa", "cfg"]),
    (
        "tools/report",
        &["isa", "elf", "cfg", "emit", "tools/archive", "tools/rootfs"],
    ),
    ("tools/rootfs", &["isa", "elf", "tools/archive"]),
    ("benches/corpus", &[]),
];

/// Libraries that a crate must do without, and why.
const FORBIDDEN: &[(&str, &[&str], &str)] = &[
    (
        "cfg",
        &["object", "goblin", "gimli"],
        "the model knows no file format",
    ),
    (
        "passes",
        &["object", "goblin", "gimli"],
        "the passes know no file format",
    ),
    (
        "passes",
        &["iced-x86", "capstone"],
        "the passes know no machine",
    ),
    (
        "verify",
        &["object", "iced-x86"],
        "the checker shares no reader or decoder with what it checks",
    ),
    (
        "emit",
        &["goblin", "capstone"],
        "the writer shares no reader or decoder with its checker",
    ),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// What each crate is built with, by its folder: the folders of our own crates, and the names of
/// others. Tests may use anything.
fn dependencies() -> BTreeMap<String, Vec<String>> {
    let arguments = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let printed = execute(
        Command::new(env!("CARGO"))
            .args(arguments)
            .current_dir(root()),
    )
    .success();
    let metadata: Value = serde_json::from_str(&printed).unwrap();
    let top = Path::new(metadata["workspace_root"].as_str().unwrap());
    let folder = |path: &Path| path.strip_prefix(top).unwrap().to_str().unwrap().to_owned();
    let mut crates = BTreeMap::new();
    for package in metadata["packages"].as_array().unwrap() {
        let mut used = Vec::new();
        for dependency in package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["kind"] != "dev")
        {
            used.push(match dependency["path"].as_str() {
                Some(path) => folder(Path::new(path)),
                None => dependency["name"].as_str().unwrap().to_owned(),
            });
        }
        crates.insert(
            folder(
                Path::new(package["manifest_path"].as_str().unwrap())
                    .parent()
                    .unwrap(),
            ),
            used,
        );
    }
    crates
}

#[test]
fn each_crate_depends_only_on_what_its_layer_allows() {
    let crates = dependencies();
    for (folder, used) in crates.iter().filter(|(folder, _)| !folder.is_empty()) {
        let (_, allowed) = LAYERS
            .iter()
            .find(|(own, _)| own == folder)
            .unwrap_or_else(|| panic!("{folder} has no layer"));
        for other in used.iter().filter(|other| crates.contains_key(*other)) {
            assert!(
                allowed.contains(&other.as_str()),
                "{folder} may not depend on {other}"
            );
        }
    }
    assert_eq!(
        crates.len(),
        LAYERS.len() + 1,
        "a layer names a crate that is gone"
    );
    for &(folder, libraries, reason) in FORBIDDEN {
        for library in &crates[folder] {
            assert!(
                !libraries.contains(&library.as_str()),
                "{folder} may not use {library}: {reason}"
            );
        }
    }
}

/// Cargo cannot tell the types that `verify` takes from `emit` and `isa` from their code.
#[test]
fn the_checker_runs_neither_the_writer_nor_an_encoder() {
    const CALLS: [&str; 6] = [
        "sotrim_emit::write",
        "write_with_debug",
        ".isa()",
        ".stubs()",
        ".relocations()",
        ".encode(",
    ];
    let files = execute(
        Command::new("find")
            .args(["verify/src", "-name", "*.rs"])
            .current_dir(root()),
    )
    .success();
    assert!(files.lines().count() > 10, "{files}");
    for file in files.lines() {
        let text = std::fs::read_to_string(root().join(file)).unwrap();
        for call in CALLS {
            assert!(!text.contains(call), "{file} has {call}");
        }
    }
}
