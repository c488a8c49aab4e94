//! The options of the [driver](crate::pipeline). Declared here once, they serve `sotrim-ld` and
//! every subcommand that compacts a library.

use std::ffi::OsString;

use sotrim_cfg::Effort;
use sotrim_passes::{Objective, SpeedBias, Stacks};

use super::CommandLine;
use super::spec::{Spec, options};
use crate::Error;
use crate::pipeline::{self, Timer};

/// lld knows this one too.
pub const THREADS: &[Spec] = options! { |s, v|
    "--threads=N" "Use at most N threads. The output does not depend on it" => s.config.pipeline.threads = Some(v.number()?);
};

pub const OWN: &[Spec] = options! { |s, v|
    "--effort=LEVEL" "How long to work on the size: fast or default; a link also takes max, which searches for the best options" =>
        s.config.pipeline.passes.effort =
            v.choice(&[("fast", Effort::Fast), ("default", Effort::Default), ("max", Effort::Max)])?;
    "--objective=SIZE" "Shrink the file as it is (file, the default), or as it is in a zip archive (compressed)" =>
        s.config.pipeline.passes.objective =
            v.choice(&[("file", Objective::File), ("compressed", Objective::Compressed)])?;
    "--stacks=KIND" "Let backtraces show shared code (shared, the default), or share none (exact)" =>
        s.config.pipeline.passes.stacks = v.choice(&[("shared", Stacks::Shared), ("exact", Stacks::Exact)])?;
    "--speed-bias=N" "Favour speed over size: 0 is smallest, the default is 6, and each doubling shares less hot code" =>
        s.config.pipeline.passes.speed_bias = SpeedBias(v.number()?);
    "--keep-function=GLOB" "Leave the instructions of these functions as they are" =>
        s.config.pipeline.keep.patterns.push(v.glob()?);
    "--keep-functions-from=FILE" "The same, from a file with one name or glob a line" =>
        s.config.pipeline.keep.files.push(v.path());
    "--instrument" "Make a library that counts its blocks, and adds them to the file that SOTRIM_PROFILE names" =>
        s.config.pipeline.instrument = true;
    "--profile=FILE" "Keep the code fast that is hot in this profile. Several add up" =>
        s.config.pipeline.profiles.push(v.path());
    "--verify" "Make a failed check of meaning an error, check the model after each pass, and read the library back" =>
        (s.config.pipeline.verify, s.config.pipeline.skips_check) = (true, false);
    "--no-verify" "Do not check that the compacted code does what the input did" =>
        (s.config.pipeline.verify, s.config.pipeline.skips_check) = (false, true);
    "--spoil=GLOB" "To test that check, put a fault into the first rewrite of one of these functions" =>
        s.config.pipeline.spoil.push(v.glob()?);
    "--stress" "Apply every legal rewrite, whether or not it pays" => s.config.pipeline.passes.stress = true;
    "--disable-pass=LIST" "Skip these passes, or all" => s.config.pipeline.passes.disabled.extend(v.passes()?);
    "--fuel=N" "Stop after N rewrites, to bisect a fault" => s.config.pipeline.passes.fuel = Some(v.number()?);
    "--dump-after=PASS" "Print the model to standard error after this pass, or after link or lift" =>
        s.config.pipeline.dump_after.push(v.stage()?);
    "--time" "Print the time and the peak memory of each stage and pass to standard error" =>
        s.config.pipeline.timer = Timer::start();
};

pub fn specs() -> impl Iterator<Item = &'static Spec> {
    OWN.iter().chain(THREADS)
}

/// What words that spell only these options ask for.
pub fn parse(words: Vec<OsString>) -> Result<pipeline::Options, Error> {
    let mut options = CommandLine::read(words.into_iter())?
        .apply(|_| true)?
        .config
        .pipeline;
    options.settle()?;
    Ok(options)
}
