//! Hundreds of crashes in a C++ library, read with llvm-symbolizer and compared with lld's link.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::dwarf::section;
use super::{LIBRARY, source};
use crate::support::{Compiler, Linker, Sandbox, Target, execute, targets, words};

const SHARED: &str = "sotrim.shared";

/// A function and a line. A frame lists them from the innermost inlined one.
type Place = (String, u64);
type Stack = Vec<Vec<Place>>;

/// The stack of each crash, by the number of the allocation that led to it.
fn crashes(sandbox: &Sandbox, folder: &str) -> BTreeMap<u32, Stack> {
    let printed = sandbox.run("injector", folder).success();
    let addresses: BTreeSet<&str> = printed
        .split_whitespace()
        .filter(|it| it.starts_with("0x"))
        .collect();
    let mut symbolizer = sandbox.command("llvm-symbolizer-22");
    symbolizer.args([
        "--no-demangle",
        "--output-style=JSON",
        "--obj",
        &format!("{folder}/{LIBRARY}"),
    ]);
    let answers: Vec<Value> =
        serde_json::from_str(&execute(symbolizer.args(&addresses)).success()).unwrap();
    let place = |it: &Value| {
        (
            it["FunctionName"].as_str().unwrap().to_owned(),
            it["Line"].as_u64().unwrap(),
        )
    };
    let frame = |answer: &Value| {
        answer["Symbol"]
            .as_array()
            .unwrap()
            .iter()
            .map(place)
            .collect()
    };
    let frames: BTreeMap<&str, Vec<Place>> = addresses
        .into_iter()
        .zip(answers.iter().map(frame))
        .collect();
    let crash = |line: &str| {
        let (number, stack) = line.split_once(' ').unwrap();
        (
            number.parse().unwrap(),
            stack.split(' ').map(|it| frames[it].clone()).collect(),
        )
    };
    printed.lines().map(crash).collect()
}

/// As a reader sees it, to whom a constructor's several symbols are one.
fn spelt(name: &str) -> String {
    sotrim_elf::demangle(name.as_bytes()).unwrap_or_else(|| name.into())
}

#[track_caller]
fn assert_true_to(ours: &BTreeMap<u32, Stack>, theirs: &BTreeMap<u32, Stack>, context: &str) {
    let (mut compared, mut found, mut shared) = (0, 0, 0);
    for (number, true_stack) in theirs {
        let Some(stack) = ours.get(number) else {
            continue;
        };
        let running: BTreeSet<String> =
            true_stack.iter().flatten().map(|it| spelt(&it.0)).collect();
        // ARM's tables may end lld's stack early.
        for (name, _) in stack.iter().take(true_stack.len()).flatten() {
            assert!(
                name.starts_with(SHARED) || running.contains(&spelt(name)),
                "{context}: {name} did not run in crash {number}: {stack:?} {true_stack:?}"
            );
        }
        let (function, _) = true_stack[0].last().unwrap();
        let short = sotrim_elf::short_name(function.as_bytes());
        let shows = |(name, _): &Place| match name.strip_prefix(SHARED) {
            Some(users) => users.split(['[', '|', ']']).any(|user| user == short),
            None => spelt(name) == spelt(function),
        };
        compared += 1;
        found += usize::from(stack.iter().take(2).flatten().any(shows));
        shared += usize::from(stack[0][0].0.starts_with(SHARED));
    }
    println!("{context}: {compared} crashes, {shared} in shared code, {found} show their function");
    assert!(
        compared >= 500 && shared > 0 && found * 100 >= compared * 99,
        "{context}"
    );
}

fn check(target: &'static Target) {
    let sandbox = Sandbox::new(target);
    let link = |linker, folder: &str, args: &str| {
        let args = format!("matcher.o -Wl,--gc-sections,--build-id {args}");
        sandbox
            .link(linker, &format!("{folder}/{LIBRARY}"), true, &words(&args))
            .success();
    };
    let compile = |more: &str| {
        let flags = format!("-O2 -g -fvisibility=hidden -fasynchronous-unwind-tables {more}");
        sandbox.compile(Compiler::Clang, source("matcher.cpp"), &words(&flags));
    };
    compile("");
    link(Linker::Lld, "lld", "-Wl,-z,max-page-size=4096");
    let main = sandbox.compile(
        Compiler::Clang,
        source("injector.cpp"),
        &["-O1", "-funwind-tables"],
    );
    sandbox.link_program("injector", true, &[&main, &format!("lld/{LIBRARY}")]);
    let theirs = crashes(&sandbox, "lld");

    link(Linker::Sotrim, "linked", "-s -Wl,--debug-file=%");
    let linked = crashes(&sandbox, "linked");
    assert_true_to(&linked, &theirs, &format!("{} linked", target.name));
    let size = |file: &str, name| section(&sandbox, file, name).unwrap().len();
    let debug_file = format!("linked/{LIBRARY}.debug");
    let map = size(&debug_file, ".debug_sotrim");
    let dwarf = sandbox.read(&debug_file).len() - map;
    let code = size(&format!("linked/{LIBRARY}"), ".text");
    println!(
        "{}: a map of {map} bytes, for {code} of code and {dwarf} of DWARF",
        target.name
    );
    assert!(map * 10 < dwarf);
    // Templates inline so deeply here that the map is larger than the code.
    assert!(map * 2 <= code * 3);
    let unwind_table = if target.name == "arm" {
        ".ARM.exidx"
    } else {
        ".eh_frame"
    };
    let [ours, shipped] = [&debug_file, &format!("linked/{LIBRARY}")]
        .map(|file| section(&sandbox, file, unwind_table));
    assert!(ours.is_some() && ours == shipped);

    sandbox.tool("mkdir shrunk");
    let shrink =
        format!("shrink lld/{LIBRARY} -o shrunk/{LIBRARY} -s --debug-file=shrunk/{LIBRARY}.debug");
    assert!(sandbox.sotrim(&shrink).success().contains("\n  lifted "));
    assert_true_to(
        &crashes(&sandbox, "shrunk"),
        &theirs,
        &format!("{} shrunk", target.name),
    );

    link(Linker::Sotrim, "exact", "-Wl,--stacks=exact");
    let spell =
        |stack: &Stack| Vec::from_iter(stack.iter().flatten().map(|it| (spelt(&it.0), it.1)));
    for (number, stack) in crashes(&sandbox, "exact") {
        assert_eq!(
            spell(&stack),
            spell(&theirs[&number]),
            "{}: crash {number}",
            target.name
        );
    }

    compile("-DCHANGED");
    link(Linker::Sotrim, "changed", "");
    let changed = crashes(&sandbox, "changed");
    let tops = linked
        .iter()
        .filter_map(|(number, stack)| Some((&stack[0], &changed.get(number)?[0])));
    let same: Vec<bool> = tops
        .map(|(old, new)| old.last().unwrap().0 == new.last().unwrap().0)
        .collect();
    let kept = same.iter().filter(|&&is_same| is_same).count();
    println!(
        "{}: {kept} of {} names survive a change",
        target.name,
        same.len()
    );
    assert!(same.len() >= 500 && kept * 100 >= same.len() * 98);
}

#[test]
fn no_frame_names_a_function_that_did_not_run() {
    std::thread::scope(|scope| {
        for target in targets() {
            scope.spawn(move || check(target));
        }
    });
}
