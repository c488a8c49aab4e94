//! Everything that a link was asked to do.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::keep::KeepList;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub inputs: Vec<sotrim_lift::Input>,
    pub response_files: Vec<PathBuf>,
    pub output: PathBuf,
    pub lift: sotrim_lift::Options,
    pub passes: sotrim_passes::Options,
    pub emit: sotrim_emit::Options,
    pub search: crate::search::Options,
    pub speed_bias_stated: bool,
    pub lto: crate::lto::Options,
    pub keep: KeepList,
    pub instrument: bool,
    pub profiles: Vec<PathBuf>,
    pub no_lift: bool,
    pub verify: bool,
    /// Lay the library out after each pass, to learn what the pass saved.
    pub measure: bool,
    pub dump_after: Vec<&'static str>,
    pub debug: crate::debug::Options,
    /// Whether the command line says if the stack is executable, which overrules the inputs.
    pub stack_stated: bool,
    pub no_stack_warning: bool,
    /// From `--symbol-ordering-file`.
    pub symbol_order: Vec<String>,
    /// The files of names that were read along with the options.
    pub lists: Vec<PathBuf>,
    pub fatal_warnings: bool,
    pub no_warnings: bool,
    /// Once it is set, the link stops after the stage or pass that it is in.
    pub cancelled: Arc<AtomicBool>,
    pub threads: Option<NonZeroUsize>,
    pub stats: Option<PathBuf>,
    pub report: Option<PathBuf>,
    pub map: Option<PathBuf>,
    /// Empty for none.
    pub package_metadata: Vec<u8>,
    pub dependency_file: Option<PathBuf>,
}
