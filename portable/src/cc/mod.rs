//! `sotrim cc`: a C compiler whose objects and libraries are portable bitcode.

mod args;
mod clang;
mod edge;
mod inputs;
mod link;
mod program;
mod unit;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Error;
use args::{Input, Mode, Options};
use clang::Clang;
use unit::Unit;

/// A file for the caller to write.
pub struct Output {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// Does what a C compiler does with these words. clang's own messages go to standard error.
pub fn run(words: &[OsString]) -> Result<Vec<Output>, Error> {
    let options = Options::parse(words)?;
    let clang = Clang::new()?;
    let sources = options.inputs.iter().filter_map(|input| match input {
        Input::Source(path) => Some(path.as_path()),
        _ => None,
    });
    match options.mode {
        Mode::Ask => clang.pass_through(&options, sources).map(|()| Vec::new()),
        Mode::Compile => sources
            .map(|source| {
                let own = || Path::new(source.file_name().unwrap_or_default()).with_extension("o");
                let path = options.output.clone().unwrap_or_else(own);
                let bytes = Unit::compile(&clang, &options, source, &path)?.to_bytes();
                Ok(Output { path, bytes, is_executable: false })
            })
            .collect(),
        Mode::Library | Mode::Program => {
            let path = options.output.clone().unwrap_or_else(|| "a.out".into());
            let inputs = inputs::gather(&clang, &options, &path)?;
            let library = link::link(&clang, &options, &inputs, &path)?;
            let is_executable = options.mode == Mode::Program;
            let bytes =
                if is_executable { program::link(&clang, &options, &library, &inputs)? } else { library.to_bytes() };
            Ok(vec![Output { path, bytes, is_executable }])
        }
    }
}
