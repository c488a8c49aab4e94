//! The passes by name, and the order in which they run.

use sotrim_cfg::Program;

use crate::{Context, Effort};

macro_rules! passes {
    ($($variant:ident $name:literal $group:ident::$module:ident::$run:ident $summary:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Pass {
            $($variant,)*
            /// The last step, which puts protections back. It is not among [`Pass::ALL`], since it
            /// cannot be turned off.
            Protect,
        }

        impl Pass {
            /// In the order in which they first run.
            pub const ALL: &[Pass] = &[$(Pass::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Pass::$variant => $name,)*
                    Pass::Protect => "protect",
                }
            }

            pub fn summary(self) -> &'static str {
                match self {
                    $(Pass::$variant => $summary,)*
                    Pass::Protect => "adds the barriers, no-ops and landing pads that the final order needs",
                }
            }

            pub(crate) fn run(self, program: &mut Program, context: &mut Context) {
                match self {
                    $(Pass::$variant => crate::$group::$module::$run(program, context),)*
                    Pass::Protect => unreachable!("it is in no schedule"),
                }
            }
        }
    };
}

passes! {
    Unreachable "unreachable" simplify::unreachable::run "removes functions, blocks and data that nothing reaches",
    Calls "calls" simplify::noreturn::run "drops the way on from calls that never return",
    Branches "branches" simplify::branches::run "shortens jumps to jumps and joins blocks",
    Fold "fold" share::code_folding::run "folds identical functions and read-only data",
    Strings "strings" share::string_merging::run "stores strings inside those that they end",
    Addresses "addresses" simplify::addresses::run "bypasses the GOT and forms addresses in one instruction",
    Got "got" simplify::got_base::run "drops needless loads of the address of the GOT",
    Tables "tables" simplify::jump_tables::run "narrows jump tables that count from the GOT",
    Constants "constants" simplify::constant_propagation::run "propagates constants and addresses, and folds decided branches",
    Copies "copies" simplify::copy_propagation::run "propagates copies between registers",
    Dead "dead" simplify::dead_code::run "removes instructions whose results nothing reads",
    Peephole "peephole" simplify::peephole::run "picks shorter encodings and joins neighbours",
    Inline "inline" simplify::inline::run "inlines frameless functions that are called once or are tiny",
    Twins "twins" share::function_merging::run "merges functions that differ in a few constants or callees",
    Stack "stack" simplify::stack::run "moves the stack pointer less often around calls, and turns pushes into stores",
    Gather "gather" canonicalize::gather::run "separates prologues and epilogues from the work scheduled into them",
    Saves "saves" canonicalize::saves::run "allocates locals apart from saved registers, so that frames of any size share their saves",
    Reorder "reorder" canonicalize::reorder::run "orders independent instructions alike, for the passes that share code",
    Tails "tails" share::tail_merging::run "merges the ends of blocks, epilogues among them",
    Prologues "prologues" share::prologues::run "shares the instructions and unwind rules that build frames",
    Outline "outline" share::outline::run "turns repeated sequences into calls",
    Rename "rename" share::outline::run_renaming "turns sequences that differ only in their registers into calls",
    Layout "layout" layout::order::run "orders blocks and functions for short jumps and small unwind tables",
    Cfa "cfa" simplify::frame_base::run "counts the frame from a copy of the stack pointer, so that pushes need no unwind rules",
    Blocks "blocks" layout::blocks::run "reorders the blocks of each function for fewer and shorter jumps",
    Relays "relays" layout::relays::run "lets long branches to one target share one of them",
}

impl Pass {
    pub fn from_name(name: &str) -> Option<Pass> {
        Pass::ALL.iter().copied().find(|pass| pass.name() == name)
    }

    /// Whether it can drop the last reference to something. The others remove no edge and no
    /// operand.
    pub(crate) fn can_leave_garbage(self) -> bool {
        use Pass::*;
        !matches!(
            self,
            Unreachable | Copies | Stack | Gather | Saves | Reorder | Cfa | Blocks
        )
    }
}

/// Passes that feed each other, repeated until they find nothing or the rounds run out.
pub struct Stage {
    pub passes: &'static [Pass],
    pub most_rounds: usize,
}

/// How many rewrites a pass must make to run again in its stage. In a small program any is enough.
/// In a large one there is always one more to find, so a pass stops once it changes fewer than one
/// instruction in 150.
pub fn worth_repeating(program: &Program) -> u64 {
    const SMALL: usize = 50_000;
    const INSTS_A_REWRITE: usize = 150;
    let insts: usize = program
        .block_order()
        .map(|block| program.blocks[block].insts.len())
        .sum();
    (insts.saturating_sub(SMALL) / INSTS_A_REWRITE) as u64
}

pub fn stages(effort: Effort) -> &'static [Stage] {
    match effort {
        Effort::Fast => FAST,
        Effort::Default | Effort::Max => THOROUGH,
    }
}

/// The passes that save most for their time, once each.
const FAST: &[Stage] = {
    use Pass::*;
    &[Stage {
        passes: &[
            Unreachable,
            Fold,
            Strings,
            Addresses,
            Tails,
            Outline,
            Branches,
            Layout,
        ],
        most_rounds: 1,
    }]
};

const THOROUGH: &[Stage] = {
    use Pass::*;
    &[
        Stage {
            passes: &[
                Unreachable,
                Calls,
                Branches,
                Fold,
                Strings,
                Addresses,
                Got,
                Tables,
            ],
            most_rounds: 1,
        },
        Stage {
            passes: &[
                Constants, Copies, Dead, Peephole, Dead, Inline, Calls, Branches, Fold,
            ],
            most_rounds: 3,
        },
        Stage {
            passes: &[Twins, Stack, Gather, Saves, Reorder],
            most_rounds: 1,
        },
        Stage {
            passes: &[Tails, Branches],
            most_rounds: 4,
        },
        Stage {
            passes: &[Prologues],
            most_rounds: 1,
        },
        Stage {
            passes: &[Outline, Rename, Branches, Tails, Branches],
            most_rounds: 4,
        },
        Stage {
            passes: &[Inline, Branches, Layout, Branches, Cfa, Blocks, Layout],
            most_rounds: 1,
        },
        Stage {
            passes: &[Relays],
            most_rounds: 2,
        },
    ]
};
