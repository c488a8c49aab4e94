//! Shows that the program after the passes does what the program before them did.
//!
//! This is translation validation. Both programs are run on symbolic values, side by side, in short
//! [segments](segment) that end where both make the same choice. In each, they must have the same
//! [events](events), [frames](unwinding) and deliberate instructions. The [graph] of all segments
//! starts from whatever the outside can enter, and [`needs`] shows that no register which differs is
//! ever used. Together that is an induction over every run of the program.
//!
//! It uses no analysis of the passes or the lifter. It trusts the [meaning](sotrim_isa::meaning) of
//! each instruction, and the program that it starts from. [Hints](sotrim_cfg::Hints) only say what
//! to compare with what.

mod cut;
mod data;
mod events;
mod exit;
mod facts;
mod flags;
mod graph;
mod memory;
mod needs;
mod position;
mod programs;
mod protections;
mod purposes;
mod run;
mod segment;
mod terms;
mod unwinding;
mod worklist;

use sotrim_cfg::{BlockId, FunctionId, Program};

use graph::Graph;
use programs::Programs;

/// Why some code could not be shown to be right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Wrong(&'static str),
    /// The code is beyond one of the checker's limits.
    #[error("{0}")]
    Undecided(&'static str),
}

type Verdict<T = ()> = Result<T, Failure>;

fn wrong<T>(reason: &'static str) -> Verdict<T> {
    Err(Failure::Wrong(reason))
}

fn undecided<T>(reason: &'static str) -> Verdict<T> {
    Err(Failure::Undecided(reason))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub failure: Failure,
    /// The functions of the old program that it concerns. There are none if it concerns data.
    pub functions: Vec<FunctionId>,
}

/// What the user has allowed the passes to change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Licence {
    /// Equal functions may share an address even if the program could compare it.
    pub merges_all_addresses: bool,
}

/// `after` is what passes have made of `before`. It does the same if there are no findings.
pub fn check(before: &Program, after: &Program, licence: Licence) -> Vec<Finding> {
    let programs = Programs::new(before, after, licence.merges_all_addresses);
    let (mut findings, unguarded) = rayon::join(
        || compare_runs(&programs),
        || protections::compare_code(&programs),
    );
    for (failure, function) in unguarded {
        let functions = function.into_iter().collect();
        findings.push(Finding { failure, functions });
    }
    findings
}

fn compare_runs(programs: &Programs) -> Vec<Finding> {
    let finding = |failure: Failure, blocks: &[BlockId]| {
        let function = |&block: &BlockId| programs.before.blocks[block].function;
        let mut functions: Vec<_> = blocks.iter().map(function).collect();
        functions.sort_unstable();
        functions.dedup();
        Finding { failure, functions }
    };
    let graph = match data::compare(programs) {
        Ok(entries) => Graph::explore(programs, entries),
        Err(failure) => return vec![finding(failure, &[])],
    };
    let order = graph.postorder();
    let failures = order.iter().filter_map(|id| graph.failures.get(id));
    let mut findings: Vec<Finding> = failures
        .map(|(failure, blocks)| finding(*failure, blocks))
        .collect();
    for (id, place) in needs::find_breaches(programs, &graph, &order) {
        let node = &graph.nodes[id as usize];
        let failure = Failure::Wrong("a register that is still needed has another value");
        findings.push(finding(
            failure,
            &[node.position.before.block, node.exits[place].end],
        ));
    }
    for &(entry, _) in &graph.entries {
        if let Err(failure) = protections::compare_entry(programs, entry) {
            findings.push(finding(failure, &[entry.before]));
        }
    }
    findings
}
