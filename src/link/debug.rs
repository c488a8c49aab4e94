//! The debug information of a link: whether there is any, and where it goes.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use sotrim_cfg::{DebugObject, Program};
use sotrim_dwarf::{Compression, Recorder};
use sotrim_emit::Image;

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

/// A debug file has an address map even if no input has DWARF.
pub fn recorder(config: &Config, objects: Vec<DebugObject>, program: &Program) -> Option<Recorder> {
    (config.debug.file.is_some() || !objects.is_empty()).then(|| Recorder::new(objects, program))
}

/// Lays the library out, with its debug information. Also returns the warnings.
pub fn emit(
    driver: &Driver,
    config: &Config,
    program: &Program,
    recorder: Option<&Recorder>,
) -> Result<(Image, Vec<String>), Error> {
    let warnings = OnceLock::new();
    let describe = |layout: &_| {
        let Some(recorder) = recorder else {
            return Vec::new();
        };
        let described = recorder.describe(program, layout, &config.emit, config.debug.compression);
        warnings.get_or_init(|| described.warnings);
        described.sections
    };
    let file = path(config)?.map(|path| path.file_name().unwrap_or_default().as_bytes().into());
    let image = driver.emit(
        program,
        &config.emit,
        Some(&sotrim_emit::Debug {
            describe: &describe,
            file,
        }),
    );
    Ok((
        image.map_err(|cause| Error::new(Cause::Emit(cause)))?,
        warnings.into_inner().unwrap_or_default(),
    ))
}
