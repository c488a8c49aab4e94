//! What a link may ask of LLVM. A build without LLVM reads the same command lines.

use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    O0,
    O1,
    #[default]
    O2,
    O3,
}

/// What sotrim adds to LLVM's work on bitcode that was compiled for size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Inline,
    Tables,
    Merge,
    Frames,
    Homes,
    Recolour,
}

impl Step {
    pub const ALL: [Step; 6] = [
        Step::Inline,
        Step::Tables,
        Step::Merge,
        Step::Frames,
        Step::Homes,
        Step::Recolour,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Step::Inline => "inline",
            Step::Tables => "tables",
            Step::Merge => "merge",
            Step::Frames => "frames",
            Step::Homes => "homes",
            Step::Recolour => "recolour",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct LlvmOptions {
    pub disabled_steps: Vec<Step>,
    /// In the syntax of `llc`.
    pub words: Vec<String>,
    pub level: Level,
    /// Without it, the level follows from `level`.
    pub code_generation_level: Option<Level>,
    /// Whether to optimise for size whatever the bitcode and `level` say.
    pub for_size: bool,
    /// The size that counts is that of the compressed file.
    pub for_compression: bool,
    /// The output demands landing pads, whether or not the bitcode has them.
    pub checks_branches: bool,
    /// A pipeline in the syntax of `opt`.
    pub passes: Option<String>,
    /// Likewise, or empty for the default.
    pub alias_analyses: String,
    pub pass_plugins: Vec<PathBuf>,
    pub sample_profile: Option<PathBuf>,
    /// A context-sensitive profile: the one to use, or the one that the library is to write.
    pub context_profile: Option<PathBuf>,
    pub makes_context_profile: bool,
    pub allows_profile_mismatch: bool,
    /// No other module derives from a class whose vtable is not exported.
    pub whole_program_visibility: bool,
    /// That is to be relied on only after a check of the objects.
    pub validates_vtables: bool,
    pub lists_passes: bool,
    pub statistics: Option<PathBuf>,
    pub remarks: Remarks,
}

impl LlvmOptions {
    pub fn files_read(&self) -> impl Iterator<Item = &PathBuf> {
        self.profiles().chain(&self.pass_plugins)
    }

    pub fn profiles(&self) -> impl Iterator<Item = &PathBuf> {
        let context_profile = if self.makes_context_profile {
            &None
        } else {
            &self.context_profile
        };
        self.sample_profile.iter().chain(context_profile)
    }

    pub fn has_profile(&self) -> bool {
        self.sample_profile.is_some()
            || self.context_profile.is_some()
            || self.makes_context_profile
    }
}

/// LLVM's record of what it optimised.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    pub file: Option<PathBuf>,
    /// A regular expression, or empty for all.
    pub passes: String,
    /// Empty for YAML.
    pub format: String,
    pub with_hotness: bool,
    pub threshold: Threshold,
}

/// How hot code must be for a remark on it.
#[derive(Clone, Copy, Debug, Default)]
pub enum Threshold {
    #[default]
    None,
    FromProfile,
    Count(u64),
}
