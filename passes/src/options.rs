//! What a user can ask of the passes.

use sotrim_cfg::{Count, Effort, FunctionId};

use crate::Pass;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub effort: Effort,
    pub objective: Objective,
    pub stacks: Stacks,
    pub disabled: Vec<Pass>,
    /// Stop rewriting after this many rewrites, to bisect a fault.
    pub fuel: Option<u64>,
    /// Apply every legal rewrite, whether or not it pays.
    pub stress: bool,
    pub icf: Icf,
    /// Functions whose instructions stay as they are.
    pub keep: Vec<FunctionId>,
    /// For tests of the checker: the first rewrite in one of these loses an instruction.
    pub spoil: Vec<FunctionId>,
    pub unwind: Precision,
    pub speed_bias: SpeedBias,
    /// From profiles, for the blocks as they were lifted.
    pub counts: Vec<Count>,
}

/// How many bytes a rewrite must save for each jump that it adds to code of average heat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpeedBias(pub u16);

impl Default for SpeedBias {
    fn default() -> Self {
        SpeedBias(6)
    }
}

impl Options {
    pub(crate) fn allows(&self, pass: Pass) -> bool {
        // These replace bytes that repeat, which deflate shortens anyway, with distances that do not.
        // `reorder` serves only them, and `cfa` saves only such bytes.
        let hinders_deflate = matches!(
            pass,
            Pass::Reorder
                | Pass::Prologues
                | Pass::Outline
                | Pass::Rename
                | Pass::Relays
                | Pass::Cfa
        );
        // These give one address to several places in the source, or add or remove a frame.
        let changes_stacks = matches!(
            pass,
            Pass::Inline
                | Pass::Fold
                | Pass::Twins
                | Pass::Tails
                | Pass::Prologues
                | Pass::Outline
                | Pass::Rename
                | Pass::Relays
        );
        !(self.disabled.contains(&pass)
            || (changes_stacks && self.stacks == Stacks::Exact)
            || (hinders_deflate && self.objective == Objective::Compressed))
    }
}

/// What a backtrace may show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stacks {
    /// Also code that several functions share.
    #[default]
    Shared,
    /// The frames and lines that it would show without the passes.
    Exact,
}

/// Which size counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Objective {
    #[default]
    File,
    Compressed,
}

/// How far identical code folding goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Icf {
    None,
    /// Whatever the program can tell apart keeps its own address.
    #[default]
    Safe,
    /// Identical functions may share an address.
    All,
}

/// Where the output's unwind tables must be right.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    Exact,
    Calls,
}
