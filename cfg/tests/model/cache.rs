//! Whatever is edited, the cached analyses say what fresh ones do.

use std::sync::Arc;

use fastrand::Rng;
use sotrim_cfg::text::parse;
use sotrim_cfg::{Analyses, Block, BlockId, Id, Marks, Program, Ref, Scope, Target, Unwind};

use crate::EVERYTHING;

fn any_block(program: &Program, rng: &mut Rng) -> BlockId {
    rng.choice(program.block_order().collect::<Vec<_>>())
        .unwrap()
}

fn edit(program: &mut Program, rng: &mut Rng) {
    let (block, other) = (any_block(program, rng), any_block(program, rng));
    let (function, len) = (
        program.blocks[block].function,
        program.blocks[block].insts.len(),
    );
    match rng.u8(..12) {
        0 => program.blocks[block].next = Some(other),
        1 => program.blocks[block].next = None,
        2 if len > 0 => _ = program.blocks[block].insts.remove(rng.usize(..len)),
        3 if len > 0 => program.blocks[block].insts[rng.usize(..len)].marks |= Marks::OBSERVED,
        4 if len > 0 => {
            let mut row = program.rows.all().values()[0].clone();
            row.rules.clear();
            program.blocks[block].insts[0].unwind = Unwind::Row(program.rows.intern(row));
        }
        5 => {
            let added = program.blocks.push(Block::new(
                function,
                program.blocks[other].insts.clone(),
                Some(block),
            ));
            program.functions[function].blocks.push(added);
        }
        6 => {
            let table = Id::new(rng.usize(..program.tables.len()));
            program.tables[table].targets[0] = other;
        }
        7 => {
            let symbol = Id::new(rng.usize(..program.symbols.len()));
            program.symbols[symbol].scope = *rng.choice(&[Scope::Local, Scope::Exported]).unwrap();
            program.symbols[symbol].definition = Some(Ref::direct(Target::Block(other)));
        }
        8 => {
            let data = Id::new(rng.usize(..program.data.len()));
            for fixup in &mut program.data[data].fixups {
                fixup.to = Ref::direct(Target::Block(other));
            }
        }
        9 => program.functions[function].retained ^= true,
        10 => program.interface.init = Some(Ref::direct(Target::Block(other))),
        _ if rng.bool() => rng.shuffle(&mut program.function_order),
        _ => _ = program.data_order.pop(),
    }
}

fn describe(program: &Program, analyses: &mut Analyses, what: u8) -> String {
    let blocks = program.block_order();
    match what {
        0 => {
            let entries = analyses.entries(program);
            format!(
                "{:?}",
                blocks
                    .map(|block| (entries[block], entries.predecessors(block)))
                    .collect::<Vec<_>>()
            )
        }
        1 => {
            let liveness = analyses.liveness(program);
            format!(
                "{:?}",
                blocks
                    .map(|block| liveness.in_block(program, block))
                    .collect::<Vec<_>>()
            )
        }
        2 => {
            let summaries = analyses.summaries(program);
            format!(
                "{:?}",
                blocks.map(|block| summaries.of(block)).collect::<Vec<_>>()
            )
        }
        _ => format!("{:?}", analyses.reachable(program)),
    }
}

#[test]
fn cached_analyses_follow_random_edits() {
    for seed in 0..100 {
        let (mut rng, mut program, mut cached) = (
            Rng::with_seed(seed),
            parse(EVERYTHING).unwrap(),
            Analyses::default(),
        );
        for step in 0..40 {
            edit(&mut program, &mut rng);
            // One analysis at a time, so that each also meets edits that another has seen already.
            let what = rng.u8(..4);
            let fresh = describe(&program, &mut Analyses::default(), what);
            assert_eq!(
                describe(&program, &mut cached, what),
                fresh,
                "seed {seed}, step {step}"
            );
        }
    }
}

#[test]
fn an_edit_that_keeps_the_edges_keeps_the_graph() {
    let (mut program, mut analyses) = (parse(EVERYTHING).unwrap(), Analyses::default());
    let (entries, graph, liveness) = (
        analyses.entries(&program),
        analyses.flow_graph(&program),
        analyses.liveness(&program),
    );
    assert!(Arc::ptr_eq(&liveness, &analyses.liveness(&program)));

    let block = program.block_order().next().unwrap();
    program.blocks[block].insts[0].marks |= Marks::OBSERVED;
    assert!(Arc::ptr_eq(&entries, &analyses.entries(&program)));
    assert!(Arc::ptr_eq(&graph, &analyses.flow_graph(&program)));
    assert!(!Arc::ptr_eq(&liveness, &analyses.liveness(&program)));
}
