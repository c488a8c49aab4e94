//! Everything that a link was asked to do.

use std::path::PathBuf;

use super::{debug, lto, reproduce, search};
use crate::pipeline;

#[derive(Clone, Debug, Default)]
pub struct Config {
    pub inputs: Vec<sotrim_lift::LinkInput>,
    pub response_files: Vec<PathBuf>,
    pub output: PathBuf,
    pub lift: sotrim_lift::Options,
    pub pipeline: pipeline::Options,
    pub emit: sotrim_emit::Options,
    pub search: search::Options,
    pub lto: lto::Options,
    pub no_lift: bool,
    /// Whether to find out what each pass saves.
    pub measure: bool,
    pub debug: debug::Options,
    /// Whether the command line says if the stack is executable, which overrules the inputs.
    pub stack_stated: bool,
    pub no_stack_warning: bool,
    /// From `--symbol-ordering-file`.
    pub symbol_order: Vec<String>,
    /// The files of names that were read along with the options.
    pub lists: Vec<PathBuf>,
    pub fatal_warnings: bool,
    pub no_warnings: bool,
    pub stats: Option<PathBuf>,
    pub report: Option<PathBuf>,
    pub map: Option<PathBuf>,
    /// Empty for none.
    pub package_metadata: Vec<u8>,
    pub dependency_file: Option<PathBuf>,
    pub reproduce: Option<reproduce::Request>,
}

impl Config {
    /// Whether a link map or a report is to be written.
    pub fn describes_output(&self) -> bool {
        self.map.is_some() || self.report.is_some()
    }
}
