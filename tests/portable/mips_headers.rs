//! The adapter for MIPS knows of every constant and struct that differs there.

use std::collections::BTreeSet;

use serde_json::Value;

use super::headers::{INCLUDE, PORTABLE_HEADERS, facts, probe};
use super::workshop;
use crate::support::{Sandbox, words};

const ADAPTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/portable/mips");
const MIPS: &str = "--target=mipsel-linux-gnu";

/// Other names for numbers that the adapter lists.
const SYNONYMS: &str = "EDEADLOCK ENOTSUP MAP_ANON O_NDELAY O_RSYNC SIGPOLL";
/// The adapter keeps `SIGRTMAX` below the portable `NSIG`. glibc's `termios` is only shorter.
const SMALLER_ELSEWHERE: &str = "NSIG size_termios";

/// Types with members elsewhere than on ARM. `layouts.h` has them.
const TRANSLATED_TYPES: &str = "sigaction stack_t stat";
const TRANSLATED_MEMBERS: &str = "siginfo_t$si_code siginfo_t$si_errno";

fn with_headers() -> Sandbox {
    let sandbox = workshop();
    std::os::unix::fs::symlink(INCLUDE, sandbox.path("include")).unwrap();
    std::os::unix::fs::symlink(ADAPTER, sandbox.path("adapter")).unwrap();
    sandbox
}

#[test]
fn the_adapter_has_the_numbers_and_layouts_of_mips() {
    let sandbox = with_headers();
    sandbox.write("layouts.c", include_str!("sources/mips_layouts.c"));
    sandbox.tool("mipsel-linux-gnu-gcc -D_GNU_SOURCE -Iadapter -fsyntax-only layouts.c");
}

#[test]
fn every_constant_that_differs_is_translated() {
    let sandbox = with_headers();
    sandbox.write("probe.c", probe());
    let portable = facts(&sandbox, &format!("{MIPS} {PORTABLE_HEADERS}"));
    let native = facts(&sandbox, MIPS);
    assert!(native.len() > 1000, "{native:?}");
    sandbox.write(
        "names.c",
        "#include \"numbers.h\"\n#define NAME(name, value) name\nALL_NUMBERS(NAME)",
    );
    let listed = sandbox.tool("clang-22 -Iadapter -E -P names.c");
    let listed = words(&listed);
    let is_known = |name: &str| {
        let value = |name: &str| portable.get(&format!("same_{name}"));
        let is_synonym =
            words(SYNONYMS).contains(&name) && listed.iter().any(|it| value(it) == value(name));
        listed.contains(&name) || is_synonym || words(SMALLER_ELSEWHERE).contains(&name)
    };
    let is_wrong = |(name, value): &(&String, &i64)| match name.strip_prefix("same_") {
        Some(constant) => portable[*name] != **value && !is_known(constant),
        None => portable[*name] < **value,
    };
    let wrong: Vec<_> = native.iter().filter(is_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

/// A variable for the place and for the size of each public member of each struct that the headers
/// define, named `TYPE$MEMBER`.
fn member_facts(declarations: &[Value]) -> String {
    let public_name = |node: &Value| {
        let name = node["name"].as_str()?;
        (!name.is_empty() && !name.starts_with("__")).then(|| name.to_owned())
    };
    let mut text = String::new();
    for pair in declarations.windows(2) {
        let (record, next) = (&pair[0], &pair[1]);
        if record["kind"] != "RecordDecl" {
            continue;
        }
        let (name, of) = match (public_name(record), public_name(next)) {
            (Some(tag), _) => (
                tag.clone(),
                format!("{} {tag}", record["tagUsed"].as_str().unwrap()),
            ),
            (None, Some(name)) if next["kind"] == "TypedefDecl" => (name.clone(), name),
            _ => continue,
        };
        let nodes = record["inner"].as_array().into_iter().flatten();
        let members =
            nodes.filter(|node| node["kind"] == "FieldDecl" || node["kind"] == "IndirectFieldDecl");
        for member in members.filter_map(public_name) {
            text += &format!(
                "long long {name}${member} = (long long)sizeof((({of} *)0)->{member}) << 32 | __builtin_offsetof({of}, {member});\n"
            );
        }
    }
    text
}

#[test]
fn every_struct_that_differs_from_arms_is_translated() {
    let sandbox = with_headers();
    let includes: String = probe()
        .lines()
        .filter(|line| line.starts_with("#include"))
        .flat_map(|line| [line, "\n"])
        .collect();
    sandbox.write("probe.c", &includes);
    let tree = sandbox.tool(&format!(
        "clang-22 -w {MIPS} {PORTABLE_HEADERS} -fsyntax-only -Xclang -ast-dump=json probe.c"
    ));
    let tree: Value = serde_json::from_str(&tree).unwrap();
    sandbox.write(
        "probe.c",
        includes + &member_facts(tree["inner"].as_array().unwrap()),
    );
    let arm = facts(&sandbox, "--target=arm-linux-gnueabihf");
    let mips = facts(&sandbox, MIPS);
    assert!(mips.len() > 250, "{mips:?}");
    let differing = mips.iter().filter(|(name, value)| arm[*name] != **value);
    let differing: BTreeSet<_> = differing
        .map(|(name, _)| {
            let name = name.trim_matches('"');
            let of = name.split('$').next().unwrap();
            if words(TRANSLATED_TYPES).contains(&of) {
                of
            } else {
                name
            }
        })
        .collect();
    let expected = [words(TRANSLATED_TYPES), words(TRANSLATED_MEMBERS)].concat();
    assert_eq!(differing, BTreeSet::from_iter(expected));
}
