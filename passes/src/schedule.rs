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

pub const STAGES: &[Stage] = &[Stage { passes: &[Pass::Unreachable], most_rounds: 1 }];
