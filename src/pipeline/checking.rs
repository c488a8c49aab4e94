//! Checks the meaning of a compacted program, and finds a way round whatever fails.
//!
//! A failure never reaches the output. The passes run again with less freedom, until the check
//! succeeds: first without the functions concerned, then without the pass, and last without any.

use std::collections::BTreeSet;

use sotrim_cfg::{FunctionId, Program};
use sotrim_passes::{Icf, Options, Pass};
use sotrim_verify::meaning::{self, Failure, Finding, Licence};

use super::only_remove_dead_code;
use crate::Error;
use crate::error::Cause;

/// How often functions are left alone before a pass is turned off, and how often that is tried.
const ROUNDS_A_REMEDY: usize = 3;
/// A message names at most this many functions.
const NAMES_SHOWN: usize = 8;

/// What came of checking a program's meaning.
#[derive(Debug, Default)]
pub struct Checked {
    /// The part of `lifted_bytes` that was open to the passes and shown to be right.
    pub bytes: u64,
    pub warnings: Vec<String>,
}

/// The program as it was lifted, and how far the passes have had to retreat.
pub struct Checker {
    lifted: Program,
    pub passes: Options,
    rounds: usize,
    left_alone: BTreeSet<FunctionId>,
    has_given_up: bool,
    warnings: Vec<String>,
}

impl Checker {
    pub fn new(lifted: &Program, passes: &Options) -> Checker {
        Checker {
            lifted: lifted.clone(),
            passes: passes.clone(),
            rounds: 0,
            left_alone: BTreeSet::new(),
            has_given_up: false,
            warnings: Vec::new(),
        }
    }

    pub fn lifted(&self) -> &Program {
        &self.lifted
    }

    pub fn check(&self, program: &Program) -> Vec<Finding> {
        let licence = Licence {
            merges_all_addresses: self.passes.icf == Icf::All,
        };
        meaning::check(&self.lifted, program, licence)
    }

    /// Changes the options so as to avoid `findings`. A wrong result is an error if `is_strict`.
    pub fn retreat(&mut self, findings: &[Finding], is_strict: bool) -> Result<(), Error> {
        let is_wrong = |finding: &&Finding| matches!(finding.failure, Failure::Wrong(_));
        let wrong: Vec<&Finding> = findings.iter().filter(is_wrong).collect();
        let culprit = wrong
            .first()
            .map(|first| (self.blame(first), self.describe(&wrong)));
        if let Some((pass, fault)) = &culprit
            && (is_strict || self.has_given_up)
        {
            let (stage, fault) = (pass.name(), fault.clone());
            return Err(Error::new(Cause::Verify { stage, fault }));
        }
        let remedy = self.restrict(findings, culprit.as_ref().map(|&(pass, _)| pass));
        if let Some((pass, fault)) = culprit {
            self.warnings.push(format!(
                "the check failed after {}, which is a bug in sotrim: {fault}; the library is right, since {remedy}",
                pass.name()
            ));
        }
        Ok(())
    }

    /// Gives what it did, for a message.
    fn restrict(&mut self, findings: &[Finding], culprit: Option<Pass>) -> &'static str {
        self.rounds += 1;
        let functions = findings.iter().flat_map(|finding| &finding.functions);
        let new: BTreeSet<FunctionId> = functions
            .copied()
            .filter(|it| !self.left_alone.contains(it))
            .collect();
        if self.rounds <= ROUNDS_A_REMEDY && !new.is_empty() {
            self.passes.keep.extend(&new);
            self.left_alone.extend(new);
            return "that code is left as it was";
        }
        if let Some(pass) = culprit.filter(|pass| Pass::ALL.contains(pass))
            && self.rounds <= 2 * ROUNDS_A_REMEDY
        {
            self.passes.disabled.push(pass);
            return "that pass is turned off";
        }
        only_remove_dead_code(&mut self.passes);
        self.has_given_up = true;
        "all code is left as it was"
    }

    /// Whether `findings` are no reason to try again. Code that no pass has rewritten is right even
    /// if that cannot be decided.
    pub fn accepts(&self, findings: &[Finding]) -> bool {
        let is_undecided = |finding: &Finding| matches!(finding.failure, Failure::Undecided(_));
        findings.is_empty() || (self.has_given_up && findings.iter().all(is_undecided))
    }

    /// The first pass after which the check fails for the same code.
    fn blame(&self, sought: &Finding) -> Pass {
        let is_same = |finding: &Finding| match sought.functions[..] {
            [] => finding == sought,
            _ => finding
                .functions
                .iter()
                .any(|it| sought.functions.contains(it)),
        };
        let mut program = self.lifted.clone();
        let outcome = sotrim_passes::run(&mut program, &self.passes, &mut |step, program| {
            if step.rewrites > 0 && self.check(program).iter().any(is_same) {
                return Err(step.pass);
            }
            Ok(())
        });
        outcome.err().unwrap_or(Pass::Protect)
    }

    fn describe(&self, findings: &[&Finding]) -> String {
        let functions: BTreeSet<_> = findings.iter().flat_map(|it| &it.functions).collect();
        let shown = functions.iter().take(NAMES_SHOWN);
        let mut names: Vec<String> = shown
            .map(|&&id| self.lifted.functions[id].name.to_string())
            .collect();
        if functions.len() > NAMES_SHOWN {
            names.push(format!("{} more", functions.len() - NAMES_SHOWN));
        }
        match names[..] {
            [] => findings[0].failure.to_string(),
            _ => format!("in {}: {}", names.join(", "), findings[0].failure),
        }
    }

    pub fn finish(self, lifted_bytes: u64) -> Checked {
        let insts = self
            .left_alone
            .iter()
            .flat_map(|&id| self.lifted.insts_of(id));
        let left: u64 = insts.map(|inst| inst.op.code.len() as u64).sum();
        Checked {
            bytes: if self.has_given_up {
                0
            } else {
                lifted_bytes.saturating_sub(left)
            },
            warnings: self.warnings,
        }
    }
}
