//! The threads that a command works with.

use std::num::NonZeroUsize;

use crate::Error;
use crate::error::Cause;

/// Analyses may recurse along a chain of blocks or calls.
const STACK_BYTES: usize = 64 << 20;

/// A thread for each core, up to `most`.
pub fn thread_count(most: Option<NonZeroUsize>) -> usize {
    let cores = std::thread::available_parallelism().ok();
    most.into_iter().chain(cores).min().map_or(1, usize::from)
}

pub fn thread_pool(most: Option<NonZeroUsize>) -> Result<rayon::ThreadPool, Error> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(thread_count(most))
        .stack_size(STACK_BYTES)
        .build();
    pool.map_err(|cause| Error::new(Cause::Threads(cause)))
}
