//! The CPU time of a workload.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::subject::CorpusBuild;

const RUNS: usize = 9;

/// The clock ticks of CPU time that this process's children have had.
fn children_ticks() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/stat")?;
    let fields = status
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace();
    Ok(fields
        .skip(13)
        .take(2)
        .map(str::parse::<u64>)
        .sum::<std::result::Result<_, _>>()?)
}

/// The shortest run with the library in each folder. They take turns, so that a change in the
/// machine's load falls on all.
pub fn best_ticks<const N: usize>(
    subject: &CorpusBuild,
    workload: &Path,
    folders: [&PathBuf; N],
) -> Result<[f64; N]> {
    let mut best = [u64::MAX; N];
    for _ in 0..RUNS {
        for (folder, best) in folders.into_iter().zip(&mut best) {
            let before = children_ticks()?;
            subject.run(workload, folder, None)?;
            *best = (children_ticks()? - before).min(*best);
        }
    }
    Ok(best.map(|ticks| ticks as f64))
}
