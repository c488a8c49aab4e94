//! Random compiler options. Each changes the shape of the code, and none what a program prints.

use crate::support::{Compiler, Target};

/// One in this many of the other options is taken.
const ODDS: usize = 6;

const GCC_LEVELS: &[&str] = &["-O0", "-O1", "-O2", "-O2", "-O3", "-Os", "-Os", "-Og"];
const CLANG_LEVELS: &[&str] = &["-O0", "-O1", "-O2", "-O3", "-Os", "-Oz", "-Oz"];

const COMMON: &[&str] = &[
    "-fno-inline",
    "-fno-inline",
    "-fno-omit-frame-pointer",
    "-fstack-protector-strong",
    "-fstack-clash-protection",
    "-fno-asynchronous-unwind-tables",
    "-fno-optimize-sibling-calls",
    "-fno-plt",
    "-fno-semantic-interposition",
    "-ffunction-sections -fdata-sections",
    "-funroll-loops",
    "-fexceptions",
    "-ftrivial-auto-var-init=pattern",
    "-fwrapv",
];
const GCC: &[&str] = &[
    "-fno-ipa-ra",
    "-fno-shrink-wrap",
    "-fno-if-conversion",
    "-frename-registers",
    "-fno-schedule-insns2",
    "-fno-tree-ccp -fno-tree-fre",
    "-fno-toplevel-reorder",
    "-fnon-call-exceptions",
    "-fno-defer-pop",
    "-ftracer",
];
const CLANG: &[&str] = &["-fno-vectorize -fno-slp-vectorize", "-fmerge-all-constants"];

fn of_target(target: &Target, compiler: Compiler) -> &'static [&'static str] {
    match (target.machine(), compiler) {
        ("aarch64", Compiler::Gcc) => &["-mbranch-protection=standard", "-mcpu=cortex-a53"],
        ("aarch64", _) => &[
            "-mbranch-protection=standard",
            "-mcpu=cortex-a53",
            "-moutline",
        ],
        ("arm", _) => &["-marm", "-marm", "-mfpu=neon", "-mrestrict-it"],
        ("x86_64", _) => &[
            "-fcf-protection",
            "-mno-red-zone",
            "-msse4.2",
            "-mtune=atom",
        ],
        _ => &["-fcf-protection", "-mstackrealign", "-mtune=atom"],
    }
}

pub fn choose(target: &Target, compiler: Compiler, seed: u64) -> Vec<&'static str> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (levels, own) = match compiler {
        Compiler::Gcc => (GCC_LEVELS, GCC),
        Compiler::Clang | Compiler::Bitcode => (CLANG_LEVELS, CLANG),
    };
    let mut chosen = vec![levels[random.usize(..levels.len())]];
    for option in [COMMON, own, of_target(target, compiler)].concat() {
        if random.usize(..ODDS) == 0 {
            chosen.extend(option.split(' '));
        }
    }
    chosen
}
