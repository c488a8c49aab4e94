//! `sotrim cc` and `sotrim c++`: compilers whose objects and libraries are portable bitcode.

mod args;
mod boundary;
mod clang;
mod cxx_runtime;
mod exports;
mod inputs;
mod link;
mod program;
mod unit;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Error;
pub use args::Language;
use args::{CcInput, CcMode, Options, Source};
use clang::Clang;
use unit::PortableUnit;

/// A file for the caller to write.
pub struct CcOutput {
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// What a command made, and from what. Nothing is written yet.
pub struct Made {
    pub outputs: Vec<CcOutput>,
    pub read: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Does what a compiler for `driver` does with these words. clang's own messages go to standard
/// error.
pub fn run(driver: Language, words: &[OsString]) -> Result<Made, Error> {
    let options = Options::parse(driver, words)?;
    let clang = Clang::new()?;
    let sources = options.inputs.iter().filter_map(|input| match input {
        CcInput::Source(source) => Some(source),
        _ => None,
    });
    let sources: Vec<&Source> = sources.collect();
    let object = |source: &Source| {
        options.output.clone().unwrap_or_else(|| {
            Path::new(source.path.file_name().unwrap_or_default()).with_extension("o")
        })
    };
    let plain = |path, bytes| CcOutput {
        path,
        bytes,
        is_executable: false,
    };
    let rule_for = |target: &Path| -> Result<Option<CcOutput>, Error> {
        let path = options
            .rule_file
            .clone()
            .unwrap_or_else(|| target.with_extension("d"));
        Ok(clang.rule()?.map(|bytes| plain(path, bytes)))
    };

    let (mut outputs, mut warnings) = (Vec::new(), Vec::new());
    let mut read: Vec<PathBuf> = sources.iter().map(|source| source.path.clone()).collect();
    match options.mode {
        CcMode::Ask => {
            let answer = clang.pass_through(&options, &sources)?;
            let writes_nothing = options.for_clang.iter().any(|word| word == "-fsyntax-only");
            if let Some(source) = sources.last() {
                outputs.extend(rule_for(&object(source))?);
            }
            if let Some(path) = &options.output
                && !writes_nothing
                && (outputs.is_empty() || !answer.is_empty())
            {
                outputs.push(plain(path.clone(), answer));
            }
        }
        CcMode::Compile => {
            for source in sources {
                let path = object(source);
                let bytes = PortableUnit::compile(&clang, &options, source, &path)?.to_bytes();
                outputs.extend(rule_for(&path)?);
                outputs.push(plain(path, bytes));
            }
        }
        CcMode::Library | CcMode::Program => {
            let path = options.output.clone().unwrap_or_else(|| "a.out".into());
            let inputs = inputs::gather(&clang, &options, &path)?;
            let library = link::link(&clang, &options, &inputs, &path, &mut warnings)?;
            let is_executable = options.mode == CcMode::Program;
            let bytes = if is_executable {
                program::link(&clang, &options, &library, &inputs)?
            } else {
                library.to_bytes()
            };
            outputs.extend(rule_for(&path)?);
            outputs.push(CcOutput {
                path,
                bytes,
                is_executable,
            });
            read.extend(
                inputs
                    .files
                    .into_iter()
                    .chain(options.version_scripts.iter().cloned()),
            );
        }
    }
    read.extend(clang.headers()?);
    for output in outputs
        .iter_mut()
        .filter(|output| output.path == Path::new("-"))
    {
        output.path = "/dev/stdout".into();
    }
    Ok(Made {
        outputs,
        read,
        warnings,
    })
}
