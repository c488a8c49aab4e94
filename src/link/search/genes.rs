//! What the search may vary.

use std::sync::atomic::Ordering;

use sotrim_passes::{Pass, SpeedBias};

use super::llvm_options::{OTHERS, PROMISING};
use crate::link::Config;

#[derive(Clone, Copy)]
pub enum Setting {
    Llvm(&'static str),
    BitcodeForSize,
    Without(Pass),
    Bias(SpeedBias),
}

/// Alternatives to the default, of which at most one applies.
pub struct Gene {
    pub alternatives: Vec<Setting>,
    /// Whether the first of them makes most libraries smaller.
    pub promising: bool,
}

/// These spend bytes so that another pass can save more, or take what another might have used better.
const SPECULATIVE_PASSES: &[Pass] = &[Pass::Inline, Pass::Twins, Pass::Gather, Pass::Reorder, Pass::Rename];

/// The genes that can change this link, less those that its options settle.
pub fn genes(config: &Config, has_bitcode: bool) -> Vec<Gene> {
    let name = |option: &str| option.trim_start_matches('-').split('=').next().map(str::to_owned);
    // Other options would make other code, which a profile does not match.
    let varies_llvm = has_bitcode && config.pipeline.profiles.is_empty();
    let is_open =
        |options: &&&[&str]| varies_llvm && config.lto.llvm.words.iter().all(|set| name(set) != name(options[0]));
    let llvm = |list: &'static [&[&str]], promising| {
        let gene = move |options: &&[&'static str]| Gene {
            alternatives: options.iter().copied().map(Setting::Llvm).collect(),
            promising,
        };
        list.iter().filter(is_open).map(gene)
    };
    let passes = SPECULATIVE_PASSES.iter().filter(|pass| !config.pipeline.passes.disabled.contains(pass));
    let passes = passes.map(|&pass| Gene { alternatives: vec![Setting::Without(pass)], promising: false });
    // Whoever names a bias or brings a profile has said what speed is worth.
    let bias = (!config.pipeline.speed_bias_stated && config.pipeline.profiles.is_empty())
        .then(|| Gene { alternatives: vec![Setting::Bias(SpeedBias(0))], promising: true });
    let has_code_for_speed =
        config.lto.findings.as_ref().is_some_and(|it| it.has_code_for_speed.load(Ordering::Relaxed));
    let size = (varies_llvm && has_code_for_speed && config.lto.llvm.for_size.is_none())
        .then(|| Gene { alternatives: vec![Setting::BitcodeForSize], promising: true });
    llvm(PROMISING, true).chain(llvm(OTHERS, false)).chain(passes).chain(bias).chain(size).collect()
}

impl Setting {
    pub fn apply(self, config: &mut Config) {
        match self {
            Setting::Llvm(option) => config.lto.llvm.words.push(option.into()),
            Setting::BitcodeForSize => config.lto.llvm.for_size = Some(true),
            Setting::Without(pass) => config.pipeline.passes.disabled.push(pass),
            Setting::Bias(bias) => config.pipeline.passes.speed_bias = bias,
        }
    }

    /// The option of `sotrim-ld` that does the same.
    pub fn option(self) -> String {
        match self {
            Setting::Llvm(option) => format!("-mllvm={option}"),
            Setting::BitcodeForSize => "--lto-size".into(),
            Setting::Without(pass) => format!("--disable-pass={}", pass.name()),
            Setting::Bias(bias) => format!("--speed-bias={}", bias.0),
        }
    }
}
