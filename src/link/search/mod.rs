//! `--effort=max`: links many times, to find the options that make this library smallest.

mod genes;
mod genetic;
mod llvm_options;

use std::num::NonZeroU32;

use sotrim_passes::Objective;

use super::{ShowTask, build, outputs};
use crate::link::Config;
use crate::{Error, Report, SearchReport};
use genes::{Gene, Setting};
use genetic::{GeneticSearch, Genome};

#[derive(Clone, Debug)]
pub struct Options {
    pub trials: NonZeroU32,
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            trials: NonZeroU32::new(32).expect("it is not zero"),
            seed: 0,
        }
    }
}

/// Searches, and writes the library that wins.
pub fn link(config: &Config, progress: ShowTask<'_>) -> Result<Report, Error> {
    let mut config = config.clone();
    config.lto.findings = Some(Default::default());
    let config = &config;
    let mut quiet = Config {
        measure: false,
        ..config.clone()
    };
    quiet.pipeline.verify = false;
    quiet.pipeline.dump_after.clear();
    // Debug information must have no say in which code wins.
    quiet.debug = Default::default();
    quiet.lift.debug_info = sotrim_lift::DebugInfo::Never;
    let budget = config.search.trials.get();
    progress(&bar(0, budget));
    let default = build(&quiet, &|_| {})?;
    let default_bytes = cost(config, &default.image.bytes);
    let genes = genes::genes(config, default.has_bitcode);
    drop(default);

    let values = genes
        .iter()
        .map(|gene| gene.alternatives.len() + 1)
        .collect();
    let hunch = genes.iter().map(|gene| gene.promising.into()).collect();
    let mut search = GeneticSearch::new(values, default_bytes, hunch, config.search.seed);
    let mut trials = 1;
    while trials < budget
        && let Some(genome) = search.propose()
    {
        progress(&format!(
            "{}, {} bytes saved",
            bar(trials, budget),
            default_bytes - search.best().0
        ));
        // The default has linked, so a failure is the fault of these settings, and only rules them
        // out.
        let trial = build(&tuned(&quiet, &genes, &genome), &|_| {});
        search.record(
            genome,
            trial.map_or(u64::MAX, |trial| cost(config, &trial.image.bytes)),
        );
        trials += 1;
    }
    let (best_bytes, winner) = search.best();
    let options = settings(&genes, winner).map(Setting::option).collect();
    let outcome = SearchReport {
        trials,
        default_bytes,
        best_bytes: *best_bytes,
        options,
    };
    let config = tuned(config, &genes, winner);
    let mut compacted = build(&config, progress)?;
    compacted.report.search = Some(outcome);
    outputs::write(&config, compacted)
}

fn settings(genes: &[Gene], genome: &Genome) -> impl Iterator<Item = Setting> {
    genes
        .iter()
        .zip(genome)
        .filter_map(|(gene, value)| Some(gene.alternatives[value.checked_sub(1)?]))
}

fn tuned(config: &Config, genes: &[Gene], genome: &Genome) -> Config {
    let mut config = config.clone();
    for setting in settings(genes, genome) {
        setting.apply(&mut config);
    }
    config
}

fn cost(config: &Config, library: &[u8]) -> u64 {
    match config.pipeline.passes.objective {
        Objective::File => library.len() as u64,
        Objective::Compressed => miniz_oxide::deflate::compress_to_vec(library, 9).len() as u64,
    }
}

fn bar(done: u32, all: u32) -> String {
    const WIDTH: u64 = 24;
    let filled = (u64::from(done) * WIDTH / u64::from(all)) as usize;
    format!(
        "searching [{:width$}] {done}/{all}",
        "=".repeat(filled),
        width = WIDTH as usize
    )
}
