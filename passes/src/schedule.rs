//! The passes by name, and the order in which they run.

use sotrim_cfg::Program;

use crate::Context;

macro_rules! passes {
    ($($variant:ident $name:literal $module:ident $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Pass {
            $($variant,)*
        }

        impl Pass {
            /// In the order in which they first run.
            pub const ALL: &[Pass] = &[$(Pass::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Pass::$variant => $name,)*
                }
            }

            pub fn summary(self) -> &'static str {
                match self {
                    $(Pass::$variant => $summary,)*
                }
            }

            pub(crate) fn run(self, program: &mut Program, context: &mut Context) {
                match self {
                    $(Pass::$variant => crate::$module::run(program, context),)*
                }
            }
        }
    };
}

passes! {
    Unreachable "unreachable" unreachable "removes functions, blocks and data that nothing reaches",
    Calls "calls" calls "drops what follows calls that never return, and landing pads of calls that never throw",
    Branches "branches" branches "shortens jumps to jumps and joins blocks",
    Fold "fold" fold "folds identical functions and read-only data",
    Strings "strings" strings "stores strings inside those that they end",
    Addresses "addresses" addresses "bypasses the GOT and forms addresses in one instruction",
    Constants "constants" constants "propagates constants and addresses, and folds decided branches",
    Copies "copies" copies "propagates copies between registers",
    Dead "dead" dead "removes instructions whose results nothing reads",
    Peephole "peephole" peephole "picks shorter encodings and joins neighbours",
    Inline "inline" inline "inlines frameless functions that are called once or are tiny",
    Frames "frames" frames "removes needless saves and restores, and makes tail calls",
    Gather "gather" gather "separates prologues and epilogues from the work scheduled into them",
    Reorder "reorder" reorder "orders independent instructions alike, for the passes that share code",
    Tails "tails" tails "merges the ends of blocks, epilogues among them",
    Prologues "prologues" prologues "shares the instructions and unwind rules that build frames",
    Outline "outline" outline "turns repeated sequences into calls",
    Layout "layout" layout "orders blocks and functions for short jumps and small unwind tables",
    Relays "relays" relays "lets long branches to one target share one of them",
}

impl Pass {
    pub fn from_name(name: &str) -> Option<Pass> {
        Pass::ALL.iter().copied().find(|pass| pass.name() == name)
    }
}

/// Passes that feed each other, repeated until they find nothing or the rounds run out.
pub struct Stage {
    pub passes: &'static [Pass],
    pub most_rounds: usize,
}

pub const STAGES: &[Stage] = {
    use Pass::*;
    &[
        Stage { passes: &[Unreachable, Calls, Branches, Fold, Strings, Addresses], most_rounds: 1 },
        Stage { passes: &[Constants, Copies, Dead, Peephole, Inline, Frames, Calls, Branches, Fold], most_rounds: 3 },
        Stage { passes: &[Gather, Reorder], most_rounds: 1 },
        Stage { passes: &[Tails, Branches], most_rounds: 4 },
        Stage { passes: &[Prologues], most_rounds: 1 },
        Stage { passes: &[Outline, Branches, Tails, Branches], most_rounds: 4 },
        Stage { passes: &[Inline, Branches, Layout, Branches, Layout], most_rounds: 1 },
        Stage { passes: &[Relays], most_rounds: 2 },
    ]
};
