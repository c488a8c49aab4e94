//! Turns opaque code into functions, blocks and instructions.
//!
//! Each section is cut into units and decoded. A survey finds how the units are reached, and which share a frame.
//! Each such cluster is walked, which finds its jump tables and proves its returns. Whatever fails stays opaque,
//! along with what depends on it. Only then is the program changed, and marked with what was put there on purpose.

mod anchors;
mod arm;
mod build;
mod callees;
mod commit;
mod decode;
mod erase;
mod facts;
mod judge;
mod jump_rows;
mod lsda;
mod moves;
mod outline;
mod padding;
mod pieces;
mod reason;
mod rows;
mod spread;
mod tables;
mod unit;
mod uses;
mod verdicts;
mod walk;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{DataId, Program, Ref};

use self::callees::Callees;
use self::commit::Change;
use self::decode::Object;
use self::unit::Code;
use self::uses::Survey;
use self::verdicts::Verdicts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The size of all code sections.
    pub code_bytes: u64,
    /// The part of that which is no longer opaque.
    pub lifted_bytes: u64,
}

/// Lifts a program whose code is all opaque, one [`Data`](sotrim_cfg::Data) for each input section.
pub fn lift(program: &mut Program) -> Report {
    lift_with(program, None)
}

/// What the reader of a linked library knows in place of the names and sections that objects have.
#[derive(Clone, Debug, Default)]
pub struct Recovered {
    /// Places in code that belong to one function, since its jump table leads from one to the other.
    pub joined: Vec<(Ref, Ref)>,
    /// Code that must stay opaque and in one piece.
    pub kept: Vec<DataId>,
}

/// As [`lift`], for code that was recovered from a linked library. Its data keeps every byte.
pub fn lift_recovered(program: &mut Program, recovered: &Recovered) -> Report {
    lift_with(program, Some(recovered))
}

fn lift_with(program: &mut Program, recovered: Option<&Recovered>) -> Report {
    let code_bytes = opaque_bytes(program);
    change(program, recovered).apply(program);
    let lifted_bytes = code_bytes - opaque_bytes(program);
    anchors::add_routines(program);
    sotrim_cfg::intent::mark(program);
    Report { code_bytes, lifted_bytes }
}

fn opaque_bytes(program: &Program) -> u64 {
    let data = program.data_order.iter().map(|&id| &program.data[id]);
    data.filter(|data| data.opaque.is_some()).map(|data| data.contents.size()).sum()
}

fn change(program: &Program, recovered: Option<&Recovered>) -> Change {
    let sections: Vec<_> =
        program.data_order.iter().filter_map(|&id| Some((id, program.data[id].opaque.as_deref()?))).collect();
    let mut objects: FxHashMap<_, Object> = FxHashMap::default();
    sections.iter().for_each(|&(id, opaque)| objects.entry(program.data[id].input).or_default().add(opaque));
    let units = sections
        .par_iter()
        .flat_map_iter(|&(id, opaque)| decode::units(program, id, opaque, objects[&program.data[id].input]));
    let code = Code::new(program, units.collect(), recovered);

    let mut verdicts = Verdicts::new(&code);
    let survey = Survey::new(&code, &mut verdicts);
    let callees = Callees::new(&code);
    let clusters = (0..survey.clusters.len()).into_par_iter();
    let analyses: Vec<_> = clusters.map(|cluster| judge::analyse(&code, &survey, &callees, cluster)).collect();
    let cases = spread::settle(&code, &survey, &analyses, &mut verdicts);
    Change::new(&code, &survey, &callees, &analyses, &verdicts, cases)
}
