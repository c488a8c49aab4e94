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
mod flags;
mod graph;
mod memory;
mod needs;
mod position;
mod programs;
mod protections;
mod run;
mod segment;
mod terms;
mod trace;
mod unwinding;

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
    let finding = |failure: Failure, blocks: &[BlockId]| {
        let mut functions: Vec<_> = blocks
            .iter()
            .map(|&block| before.blocks[block].function)
            .collect();
        functions.sort_unstable();
        functions.dedup();
        Finding { failure, functions }
    };
    let entries = match data::compare(&programs) {
        Ok(entries) => entries,
        Err(failure) => return vec![finding(failure, &[])],
    };
    let graph = Graph::explore(&programs, entries);
    let solution = needs::solve(&programs, &graph);

    let mut failed: Vec<_> = graph
        .failures
        .iter()
        .filter(|(id, _)| solution.is_live[**id as usize])
        .collect();
    failed.sort_unstable_by_key(|&(id, _)| id);
    let mut findings: Vec<Finding> = failed
        .into_iter()
        .map(|(_, (failure, blocks))| finding(*failure, blocks))
        .collect();
    for (id, place, registers) in solution.breaches {
        let node = &graph.nodes[id as usize];
        if std::env::var_os("SOTRIM_TRACE").is_some() {
            let mut out = format!(
                "FAIL breach {registers:?} {:?} {:?} to {:?} {:?}\n",
                node.position,
                node.exits[place].outside,
                node.exits[place]
                    .targets
                    .first()
                    .map(|&t| &graph.nodes[t as usize].position),
                node.exits[place].transfer.lost_bases
            );
            trace::list(
                &programs,
                programs::Side::Before,
                node.position.before,
                &mut out,
            );
            trace::list(
                &programs,
                programs::Side::After,
                node.position.after,
                &mut out,
            );
            eprint!("{out}");
        }
        let blocks = [node.position.before.block, node.exits[place].end];
        findings.push(finding(
            Failure::Wrong("a register that is still needed has another value"),
            &blocks,
        ));
    }
    for &(entry, _) in &graph.entries {
        if let Err(failure) = protections::compare_entry(&programs, entry) {
            findings.push(finding(failure, &[entry.before]));
        }
    }
    for (failure, function) in protections::compare_code(&programs) {
        let functions = function.into_iter().collect();
        findings.push(Finding { failure, functions });
    }
    findings
}
