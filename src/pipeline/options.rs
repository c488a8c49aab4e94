//! What the user asks of the driver, whichever command it serves. [`crate::args::shared`] declares
//! the options.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use glob::Pattern;
use sotrim_cfg::Effort;

use super::Timer;
use super::keep::KeepList;
use crate::Error;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub passes: sotrim_passes::Options,
    pub keep: KeepList,
    pub instrument: bool,
    pub profiles: Vec<PathBuf>,
    pub verify: bool,
    /// `--no-verify`
    pub skips_check: bool,
    pub spoil: Vec<Pattern>,
    pub dump_after: Vec<&'static str>,
    pub threads: Option<NonZeroUsize>,
    pub timer: Timer,
    /// Once it is set, the work stops after the stage or pass that it is in.
    pub cancelled: Arc<AtomicBool>,
    /// Present if the options serve many libraries.
    pub batch: Option<Arc<Batch>>,
}

/// What the libraries of one command have matched. A profile or a function's name is meant for only
/// some of them, so there is a warning only if it matches none.
#[derive(Debug, Default)]
pub struct Batch {
    has_kept: AtomicBool,
    has_profiled: AtomicBool,
    failed_checks: Mutex<BTreeSet<String>>,
}

impl Batch {
    pub(super) fn note_kept(&self, matches: bool) {
        self.has_kept.fetch_or(matches, Ordering::Relaxed);
    }

    pub(super) fn note_failed_checks(&self, library: &Path, warnings: Vec<String>) {
        let name = library.to_string_lossy();
        let named = warnings
            .iter()
            .map(|warning| format!("{}: {warning}", name.escape_debug()));
        self.failed_checks().extend(named);
    }

    fn failed_checks(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.failed_checks
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note_profiled(&self, matches: bool) {
        self.has_profiled.fetch_or(matches, Ordering::Relaxed);
    }
}

impl Options {
    /// Settles what depends on several options, whatever their order.
    pub(crate) fn settle(&mut self) -> Result<(), Error> {
        if !self.instrument {
            return Ok(());
        }
        if !self.profiles.is_empty() {
            return Err(super::profiles::both_ways());
        }
        if !cfg!(feature = "llvm") {
            return Err(super::profiles::lacks_llvm());
        }
        // A link with a profile compiles with the default options, so this one must too.
        if self.passes.effort == Effort::Max {
            self.passes.effort = Effort::Default;
        }
        Ok(())
    }

    /// The files that the options name, all of which are only read.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.keep.files.iter().chain(&self.profiles)
    }

    /// What to tell the user once every library of a [`Batch`] is done.
    pub(crate) fn batch_warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let Some(batch) = &self.batch else {
            return warnings;
        };
        warnings.extend(batch.failed_checks().iter().cloned());
        if !self.keep.is_empty() && !batch.has_kept.load(Ordering::Relaxed) {
            warnings.push("the functions to keep match none in any library that was lifted; names are mangled".into());
        }
        if !self.profiles.is_empty() && !batch.has_profiled.load(Ordering::Relaxed) {
            let names = super::profiles::names(&self.profiles);
            warnings.push(format!(
                "{names}: the profile matches no function of any library that was lifted"
            ));
        }
        warnings
    }
}
