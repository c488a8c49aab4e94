//! What the search may vary. It goes by size alone, so it leaves alone what sets the price of time:
//! the speed bias, and the level of bitcode.

use std::sync::atomic::Ordering;

use sotrim_lift::bitcode::Step;
use sotrim_passes::Pass;

use super::llvm_options::{OTHERS, PROMISING};
use crate::link::Config;

#[derive(Clone, Copy)]
pub enum Setting {
    Llvm(&'static str),
    WithoutStep(Step),
    Without(Pass),
}

/// Alternatives to the default, of which at most one applies.
pub struct Gene {
    pub alternatives: Vec<Setting>,
    /// Whether the first of them makes most libraries smaller.
    pub promising: bool,
}

/// These spend bytes so that another pass can save more, or take what another might have used
/// better.
const SPECULATIVE_PASSES: &[Pass] = &[
    Pass::Inline,
    Pass::Twins,
    Pass::Gather,
    Pass::Reorder,
    Pass::Rename,
];

/// The genes that can change this link, less those that its options settle.
pub fn genes(config: &Config, has_bitcode: bool) -> Vec<Gene> {
    let mut genes = Vec::new();
    let has_profile = !config.pipeline.profiles.is_empty();
    // Other options would make other code, which a profile does not match.
    let findings = config.lto.findings.as_ref();
    let has_code_for_speed =
        findings.is_some_and(|it| it.has_code_for_speed.load(Ordering::Relaxed));
    if has_bitcode && !has_profile && !has_code_for_speed {
        for step in Step::ALL {
            if !config.lto.llvm.disabled_steps.contains(&step) {
                genes.push(Gene {
                    alternatives: vec![Setting::WithoutStep(step)],
                    promising: false,
                });
            }
        }
        for (list, promising) in [(PROMISING, true), (OTHERS, false)] {
            for options in list
                .iter()
                .filter(|options| !sets_llvm_option(config, options[0]))
            {
                genes.push(Gene {
                    alternatives: options.iter().copied().map(Setting::Llvm).collect(),
                    promising,
                });
            }
        }
    }
    for &pass in SPECULATIVE_PASSES
        .iter()
        .filter(|pass| !config.pipeline.passes.disabled.contains(pass))
    {
        genes.push(Gene {
            alternatives: vec![Setting::Without(pass)],
            promising: false,
        });
    }
    genes
}

/// Whether the command line gives this option of LLVM's any value.
fn sets_llvm_option(config: &Config, option: &str) -> bool {
    let name = |option: &str| {
        option
            .trim_start_matches('-')
            .split('=')
            .next()
            .map(str::to_owned)
    };
    config
        .lto
        .llvm
        .words
        .iter()
        .any(|given| name(given) == name(option))
}

impl Setting {
    pub fn apply(self, config: &mut Config) {
        match self {
            Setting::Llvm(option) => config.lto.llvm.words.push(option.into()),
            Setting::WithoutStep(step) => config.lto.llvm.disabled_steps.push(step),
            Setting::Without(pass) => config.pipeline.passes.disabled.push(pass),
        }
    }

    /// The option of `sotrim-ld` that does the same.
    pub fn option(self) -> String {
        match self {
            Setting::Llvm(option) => format!("-mllvm={option}"),
            Setting::WithoutStep(step) => format!("--lto-disable={}", step.name()),
            Setting::Without(pass) => format!("--disable-pass={}", pass.name()),
        }
    }
}
