//! The debug information of a link: whether there is any, and where it goes.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use sotrim_cfg::Program;
use sotrim_dwarf::{Compression, LibraryNames, Recorder, Request};
use sotrim_emit::{Image, SymtabExtent};

use super::side_files;
use crate::Error;
use crate::error::Cause;
use crate::link::Config;
use crate::pipeline::Driver;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// As it was given. See [`path`].
    pub file: Option<PathBuf>,
    pub compression: Option<Compression>,
}

pub fn path(config: &Config) -> Result<Option<PathBuf>, Error> {
    config
        .debug
        .file
        .as_ref()
        .map(|pattern| side_files::path_for(pattern, &config.output, "debug"))
        .transpose()
}

/// What to write beside the code, or `None` if nothing names it. A debug file has an address map
/// even if no input has DWARF.
pub fn request(config: &Config, has_dwarf: bool) -> Option<Request> {
    let is_apart = config.debug.file.is_some();
    let has_all_names =
        config.emit.symbol_table == SymtabExtent::All && config.emit.listed_symbols.is_none();
    let library_names = match (has_all_names, has_dwarf && !is_apart) {
        (false, _) => LibraryNames::Plain,
        (true, false) => LibraryNames::Brief,
        (true, true) => LibraryNames::Full,
    };
    (is_apart || has_dwarf || has_all_names).then_some(Request {
        wants_sections: is_apart || has_dwarf,
        compression: config.debug.compression,
        library_names,
        mini_debug_info: None,
        original_build_id: None,
    })
}

/// Lays the library out, with its debug information. Also returns the warnings.
pub fn emit(
    driver: &Driver,
    config: &Config,
    program: &Program,
    described: Option<(&Recorder, &Request)>,
) -> Result<(Image, Vec<String>), Error> {
    let file = path(config)?.map(|path| path.file_name().unwrap_or_default().as_bytes().into());
    let written = match described {
        Some(described) => driver.emit_described(program, &config.emit, described, file),
        None => driver
            .emit(program, &config.emit)
            .map(|image| (image, Vec::new())),
    };
    written.map_err(|cause| Error::new(Cause::Emit(cause)))
}
