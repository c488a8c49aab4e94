//! One option, where it exists, and what it does.

use super::effects::Effect;
use crate::support::{Compiler, Target, sample};

pub struct HardeningRow {
    /// For the compiler.
    pub options: &'static str,
    pub targets: &'static [&'static Target],
    pub compilers: &'static [Compiler],
    /// The first must not hold without the options.
    pub effects: &'static [Effect],
    /// For the compiler, with the options and without.
    pub base: &'static str,
    pub link_options: &'static str,
    /// Another file of the subject's folder.
    pub extra_source: Option<&'static str>,
    /// Why most of the code need not be lifted.
    pub opaque: Option<&'static str>,
}

pub const fn row(
    options: &'static str,
    targets: &'static [&'static Target],
    compilers: &'static [Compiler],
    effects: &'static [Effect],
) -> HardeningRow {
    HardeningRow {
        options,
        targets,
        compilers,
        effects,
        base: "",
        link_options: "",
        extra_source: None,
        opaque: None,
    }
}

impl HardeningRow {
    /// Whether this run builds the row for `target`. Outside a full run, each row has one of its
    /// targets.
    pub fn has_turn(&self, target: &Target, turn: usize) -> bool {
        sample::in_turn("hardened target", self.targets, turn).contains(&target)
    }

    pub const fn base(self, base: &'static str) -> HardeningRow {
        HardeningRow { base, ..self }
    }

    pub const fn link(self, link_options: &'static str) -> HardeningRow {
        HardeningRow {
            link_options,
            ..self
        }
    }

    pub const fn with(self, source: &'static str) -> HardeningRow {
        HardeningRow {
            extra_source: Some(source),
            ..self
        }
    }

    pub const fn opaque(self, reason: &'static str) -> HardeningRow {
        HardeningRow {
            opaque: Some(reason),
            ..self
        }
    }
}
