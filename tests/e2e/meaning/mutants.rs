//! Spoils one rewrite at a time in real libraries, and counts how many the checker catches.
//!
//! `SOTRIM_TEST_MUTANTS=N` tries N of each kind of fault on each library, and `--nocapture` lists
//! the survivors.

use std::path::Path;

use rayon::prelude::*;
use sotrim_cfg::{BlockId, Program};
use sotrim_lift::{InputMode, InputSource, LinkInput};
use sotrim_passes::spoil::{Fault, spoil};
use sotrim_verify::meaning::{Licence, check};

use crate::support::{Compiler, Sandbox, Target, execute, targets};

const MUTANTS: u64 = 3;
/// The demangler is C with large switches. The others are C++ that throws and catches.
const MEMBERS: &str = "cp-demangle.o istream.o stdexcept.o";

pub fn lifted(sandbox: &Sandbox, objects: &[&str]) -> Program {
    let input = |name: &&str| LinkInput {
        source: InputSource::Path(sandbox.path(name)),
        mode: InputMode::default(),
    };
    let inputs: Vec<_> = objects.iter().map(input).collect();
    let mut program = sotrim_lift::link(&inputs, &Default::default(), None)
        .unwrap()
        .program;
    sotrim_lift::code::lift(&mut program);
    program
}

/// A part of gcc's C++ library, and C++ that clang has compiled for size.
fn libraries(target: &'static Target) -> [Program; 2] {
    let sandbox = Sandbox::new(target);
    let mut gcc = sandbox.driver(Compiler::Gcc, true);
    let archive = execute(gcc.arg("-print-file-name=libstdc++.a")).success();
    sandbox.tool(&format!("ar x {} {MEMBERS}", archive.trim()));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/unwind/workload.cpp");
    let object = sandbox.compile(Compiler::Clang, source, &["-Oz"]);
    [
        lifted(&sandbox, &MEMBERS.split(' ').collect::<Vec<_>>()),
        lifted(&sandbox, &[&object]),
    ]
}

/// The blocks that the passes have made or changed.
fn rewritten(before: &Program, after: &Program) -> Vec<BlockId> {
    let ops = |program: &Program, id| {
        let insts = program
            .blocks
            .get(id)
            .into_iter()
            .flat_map(|block| &block.insts);
        insts.map(|inst| inst.op).collect::<Vec<_>>()
    };
    after
        .block_order()
        .filter(|&id| ops(before, id) != ops(after, id))
        .collect()
}

fn listing(program: &Program, block: BlockId) -> String {
    let line = |inst: &sotrim_cfg::Inst| {
        let to = inst.operand().map(|operand| operand.target);
        format!(
            "  {} {to:?} {:?} {:?}\n",
            inst.op.isa().listing(&inst.op),
            inst.unwind,
            inst.handler()
        )
    };
    program.blocks[block].insts.iter().map(line).collect()
}

/// Gives how many mutants there were, and a description of each that was not caught.
fn survivors(before: &Program, count: u64) -> (usize, Vec<String>) {
    let mut after = before.clone();
    let options = sotrim_passes::Options::default();
    sotrim_passes::run(&mut after, &options, &mut |_, _| Ok::<(), ()>(())).unwrap();
    assert_eq!(check(before, &after, Licence::default()), []);
    let blocks = rewritten(before, &after);
    let mutate = |(fault, seed): (Fault, u64)| {
        let mut mutant = after.clone();
        let (block, index) = spoil(&mut mutant, &blocks, fault, seed * 16 + fault as u64)?;
        let survives = check(before, &mutant, Licence::default()).is_empty();
        Some(survives.then(|| {
            let [right, wrong] = [&after, &mutant].map(|program| listing(program, block));
            let name = format!("{}-{fault:?}-{seed}-{block:?}", before.arch);
            let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("survivor-{name}.txt"));
            std::fs::write(&path, sotrim_cfg::text::print(&mutant)).unwrap();
            format!(
                "{name}, at {index}; see {}\n{right}became\n{wrong}",
                path.display()
            )
        }))
    };
    let trials = Fault::ALL
        .into_iter()
        .flat_map(|fault| (0..count).map(move |seed| (fault, seed)));
    let outcomes: Vec<Option<String>> = trials
        .collect::<Vec<_>>()
        .into_par_iter()
        .filter_map(mutate)
        .collect();
    (outcomes.len(), outcomes.into_iter().flatten().collect())
}

#[test]
fn nearly_every_mutant_is_caught() {
    let count = std::env::var("SOTRIM_TEST_MUTANTS").map_or(MUTANTS, |it| it.parse().unwrap());
    let (mut total, mut survived) = (0, Vec::new());
    for target in targets() {
        for library in libraries(target) {
            let (tried, found) = survivors(&library, count);
            assert!(
                tried as u64 >= 8 * count,
                "only {tried} mutants on {}",
                target.name
            );
            total += tried;
            survived.extend(found);
        }
    }
    println!(
        "{}{} of {total} mutants survived",
        survived.concat(),
        survived.len()
    );
    // A few mutants do just what the right code does, as when a register is renamed that dies at once.
    // A small sample may have more than its share of those.
    assert!(
        survived.len() <= (total / 100).max(5),
        "{} of {total} survived",
        survived.len()
    );
}
