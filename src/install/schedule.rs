//! Which libraries are compiled at the same time.

use super::{Install, InstallJob};
use crate::{Error, pipeline};

/// An upper bound on the resident memory of an install, fitted to measurements: LLVM's code and
/// tables, and then a multiple of each module's expanded size.
const SHARED_BYTES: u64 = 128 << 20;
const BYTES_PER_MODULE_BYTE: u64 = 120;

fn memory(install: &Install, job: &InstallJob<'_>) -> Result<u64, Error> {
    let module = job.library.module_for(install.target.machine);
    let module = module.map_err(|fault| Error::malformed(job.input, fault.to_string()))?;
    let own = job.library.header.modules[module].bytes as u64 * BYTES_PER_MODULE_BYTE;
    match install.memory_limit {
        Some(limit) if SHARED_BYTES + own > limit => {
            let (needed, limit) = ((SHARED_BYTES + own).div_ceil(1 << 20), limit >> 20);
            Err(Error::malformed(
                job.input,
                format!("needs up to {needed} MiB of memory, and the limit is {limit} MiB"),
            ))
        }
        _ => Ok(own),
    }
}

/// Indices into `jobs`. A library's batch comes after those of the libraries that it needs.
pub fn batches(install: &Install, jobs: &[InstallJob<'_>]) -> Result<Vec<Vec<usize>>, Error> {
    let soname = |index: usize| &jobs[index].library.header.soname;
    if let Some(again) =
        (0..jobs.len()).find(|&index| (0..index).any(|earlier| soname(earlier) == soname(index)))
    {
        return Err(Error::malformed(
            jobs[again].input,
            format!("another input also has the soname {}", soname(again)),
        ));
    }
    let memory = jobs
        .iter()
        .map(|job| memory(install, job))
        .collect::<Result<Vec<_>, _>>()?;
    let (mut waiting, mut batches) = (Vec::from_iter(0..jobs.len()), Vec::new());
    while let Some(&first) = waiting.first() {
        let is_ready = |index: usize| {
            waiting
                .iter()
                .all(|&other| !jobs[index].library.header.needed.contains(soname(other)))
        };
        let (mut batch, mut free) = (
            Vec::new(),
            install
                .memory_limit
                .unwrap_or(u64::MAX)
                .saturating_sub(SHARED_BYTES),
        );
        for &index in &waiting {
            if is_ready(index)
                && batch.len() < pipeline::thread_count(install.threads)
                && memory[index] <= free
            {
                free -= memory[index];
                batch.push(index);
            }
        }
        if batch.is_empty() {
            let names: Vec<_> = waiting
                .iter()
                .map(|&index| soname(index).as_str())
                .collect();
            return Err(Error::malformed(
                jobs[first].input,
                format!("libraries need each other in a cycle: {}", names.join(", ")),
            ));
        }
        waiting.retain(|index| !batch.contains(index));
        batches.push(batch);
    }
    Ok(batches)
}
