//! What each pass is worth: how much the file grows when that pass alone is turned off.

use std::fs;

use rayon::prelude::*;

use crate::Result;
use crate::cache::{Cache, run};
use crate::subject::{CorpusBuild, LIBRARY, LinkerUnderTest, Objects, Stats};

/// It also sweeps up after the other passes, and `--stats` does not count that among its rewrites.
const SWEEPER: &str = "unreachable";
/// `--stats` lists it, but it cannot be turned off.
const MANDATORY: &str = "protect";

/// Of one library without one pass.
pub struct Growth<'a> {
    pub subject: &'a CorpusBuild,
    pub pass: String,
    pub percent: f64,
}

/// A library as it is with every pass on.
struct Whole<'a> {
    subject: &'a CorpusBuild,
    objects: Objects,
    stats: Stats,
}

/// Turns off each of the `chosen` passes, or with none chosen, each that the linker reports.
pub fn measure<'a>(
    subjects: &'a [CorpusBuild],
    chosen: &[String],
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Result<Vec<Growth<'a>>> {
    let link = |subject| {
        Whole::link(subject, candidate, cache)
            .map_err(|error| format!("{}: {error}", subject.label()).into())
    };
    let wholes = subjects
        .par_iter()
        .with_max_len(1)
        .map(link)
        .collect::<Result<Vec<_>>>()?;

    let mut passes: Vec<&String> = Vec::new();
    for pass in wholes.iter().flat_map(|whole| &whole.stats.passes) {
        if pass.name != MANDATORY && !passes.contains(&&pass.name) {
            passes.push(&pass.name);
        }
    }
    if let Some(unknown) = chosen.iter().find(|name| !passes.contains(name)) {
        return Err(format!("the linker ran no pass named {unknown}").into());
    }
    passes.retain(|name| chosen.is_empty() || chosen.contains(name));

    let trials: Vec<_> = wholes
        .iter()
        .flat_map(|whole| passes.iter().map(move |&pass| (whole, pass)))
        .collect();
    trials
        .into_par_iter()
        .with_max_len(1)
        .map(|(whole, pass)| whole.growth(pass, candidate, cache))
        .collect()
}

impl<'a> Whole<'a> {
    fn link(subject: &'a CorpusBuild, candidate: &LinkerUnderTest, cache: &Cache) -> Result<Self> {
        let objects = subject.objects(&subject.source(cache)?, cache)?;
        let stats = Stats::read(&subject.link(&objects, candidate, cache)?)?;
        Ok(Whole {
            subject,
            objects,
            stats,
        })
    }

    fn growth(&self, pass: &str, candidate: &LinkerUnderTest, cache: &Cache) -> Result<Growth<'a>> {
        let mut growth = Growth {
            subject: self.subject,
            pass: pass.into(),
            percent: 0.0,
        };
        // A pass that rewrote nothing left the file as it would be without it.
        if pass == SWEEPER
            || self
                .stats
                .passes
                .iter()
                .any(|run| run.name == pass && run.rewrites > 0)
        {
            let label = format!("{} without {pass}", self.subject.label());
            let bytes = self
                .bytes_without(pass, candidate, cache)
                .map_err(|error| format!("{label}: {error}"))?;
            growth.percent = 100.0 * (bytes as f64 / self.stats.output_bytes as f64 - 1.0);
            println!("{label:45} {bytes:>7} bytes, {:+.3}%", growth.percent);
        }
        Ok(growth)
    }

    fn bytes_without(&self, pass: &str, candidate: &LinkerUnderTest, cache: &Cache) -> Result<u64> {
        let Whole {
            subject, objects, ..
        } = self;
        let key = (
            subject.link_key(objects),
            &candidate.digest,
            &candidate.flags,
        );
        let folder = cache.folder(
            &format!("without-{pass}-{}", subject.label()),
            key,
            |folder| {
                // There are hundreds of these links: they fill every core, and only their sizes are
                // worth keeping.
                let scratch = tempfile::tempdir()?;
                let mut linker =
                    subject.linker(objects, &candidate.link_flags(), scratch.path())?;
                run(linker.arg(format!("-Wl,--threads=1,--disable-pass={pass}")))?;
                Ok(fs::write(
                    folder.join("bytes"),
                    fs::metadata(scratch.path().join(LIBRARY))?
                        .len()
                        .to_string(),
                )?)
            },
        )?;
        Ok(fs::read_to_string(folder.join("bytes"))?.parse()?)
    }
}
