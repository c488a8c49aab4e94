//! Turns opaque code into functions, blocks and instructions.
//!
//! 1. Each section is cut into [units](unit), mostly single functions, and [decoded](decode).
//! 2. A [survey] finds how each unit is reached. Units that share a frame, like a function and its
//!    cold part, form a *cluster*.
//! 3. A [walk] through each cluster finds its jump tables and proves its returns, and the [judge]
//!    checks the rest.
//! 4. Whatever fails stays opaque, and that [propagates](propagate) to what depends on it.
//! 5. Only then is the program [changed](commit), and marked with what was put there on purpose.

mod anchors;
mod bounds;
mod build;
mod callees;
mod cfi_jump_tables;
mod commit;
mod decode;
mod disassembly;
mod dispatch;
mod embedded;
mod erase;
mod exception_index;
mod inst;
mod judge;
mod lsda;
mod moves;
mod padding;
mod pieces;
mod position;
mod propagate;
mod reason;
mod rows;
mod survey;
mod tables;
mod unit;
mod verdicts;
mod walk;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{DataId, Program, Ref};

use self::callees::Callees;
use self::commit::ProgramChange;
use self::decode::ObjectTraits;
use self::disassembly::Disassembly;
use self::survey::UnitSurvey;
use self::verdicts::Verdicts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LiftReport {
    /// The size of all code sections.
    pub code_bytes: u64,
    /// The part of that which is no longer opaque.
    pub lifted_bytes: u64,
}

/// Lifts a program whose code is all opaque, one [`Data`](sotrim_cfg::Data) for each input section.
pub fn lift(program: &mut Program) -> LiftReport {
    lift_with(program, None)
}

/// What the reader of a linked library knows in place of the names and sections that objects have.
#[derive(Clone, Debug, Default)]
pub struct Recovered {
    /// Places in code that belong to one function, since its jump table leads from one to the
    /// other.
    pub joined: Vec<(Ref, Ref)>,
    /// Code that must stay opaque and in one piece.
    pub kept: Vec<DataId>,
}

/// As [`lift`], for code that was recovered from a linked library. Its data keeps every byte.
pub fn lift_recovered(program: &mut Program, recovered: &Recovered) -> LiftReport {
    lift_with(program, Some(recovered))
}

fn lift_with(program: &mut Program, recovered: Option<&Recovered>) -> LiftReport {
    let code_bytes = opaque_bytes(program);
    change(program, recovered).apply(program);
    let lifted_bytes = code_bytes - opaque_bytes(program);
    anchors::add_routines(program);
    sotrim_cfg::intent::mark(program);
    LiftReport {
        code_bytes,
        lifted_bytes,
    }
}

fn opaque_bytes(program: &Program) -> u64 {
    let data = program.data_order.iter().map(|&id| &program.data[id]);
    data.filter(|data| data.opaque.is_some())
        .map(|data| data.contents.size())
        .sum()
}

fn change(program: &Program, recovered: Option<&Recovered>) -> ProgramChange {
    let sections: Vec<_> = program
        .data_order
        .iter()
        .filter_map(|&id| Some((id, program.data[id].opaque.as_deref()?)))
        .collect();
    let mut objects: FxHashMap<_, ObjectTraits> = FxHashMap::default();
    for &(id, opaque) in &sections {
        objects
            .entry(program.data[id].input)
            .or_default()
            .add(opaque);
    }
    let units = sections.par_iter().flat_map_iter(|&(id, opaque)| {
        decode::units(program, id, opaque, objects[&program.data[id].input])
    });
    let code = Disassembly::new(program, units.collect(), recovered);

    let mut verdicts = Verdicts::new(&code);
    let survey = UnitSurvey::new(&code, &mut verdicts);
    let callees = Callees::new(&code);
    let clusters = (0..survey.clusters.len()).into_par_iter();
    let analyses: Vec<_> = clusters
        .map(|cluster| judge::analyse(&code, &survey, &callees, cluster))
        .collect();
    let cases = propagate::settle(&code, &survey, &analyses, &mut verdicts);
    let change = ProgramChange::new(&code, &survey, &callees, &analyses, &verdicts, cases);
    // Freeing millions of instructions is worth sharing out.
    code.units.into_par_iter().for_each(drop);
    analyses.into_par_iter().for_each(drop);
    change
}
