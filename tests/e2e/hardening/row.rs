//! One option, where it exists, and what it does.

use super::effects::Effect;
use crate::support::{Compiler, Target, is_full};

pub struct Row {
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
) -> Row {
    Row { options, targets, compilers, effects, base: "", link_options: "", extra_source: None, opaque: None }
}

impl Row {
    /// Outside a full run, a row is built for its first target and, from row to row, for each other in turn or none.
    pub fn has_turn(&self, target: &Target, turn: usize) -> bool {
        let position = self.targets.iter().position(|&it| it == target);
        position.is_some_and(|position| is_full() || position == 0 || position == turn % self.targets.len())
    }

    pub const fn base(self, base: &'static str) -> Row {
        Row { base, ..self }
    }

    pub const fn link(self, link_options: &'static str) -> Row {
        Row { link_options, ..self }
    }

    pub const fn with(self, source: &'static str) -> Row {
        Row { extra_source: Some(source), ..self }
    }

    pub const fn opaque(self, reason: &'static str) -> Row {
        Row { opaque: Some(reason), ..self }
    }
}
