//! `--instrument` and `--profile`.

use std::fs::File;
use std::path::PathBuf;

use sotrim_cfg::{FunctionId, Program};
use sotrim_profile::{Matched, Profile, ReadError};

use crate::Error;

/// The sum of the files, if there are any.
pub fn read(paths: &[PathBuf]) -> Result<Option<Profile>, Error> {
    let mut profile = Profile::default();
    for path in paths {
        File::open(path)
            .map_err(ReadError::Io)
            .and_then(|file| profile.read(file))
            .map_err(|fault| match fault {
                ReadError::Io(cause) => Error::read(path, cause),
                fault => Error::malformed(path, fault.to_string()),
            })?;
    }
    Ok((!paths.is_empty()).then_some(profile))
}

pub fn names(paths: &[PathBuf]) -> String {
    paths
        .iter()
        .map(|path| path.to_string_lossy())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Says how much of a program the profile covers, unless that is all of it.
pub fn coverage_warning(matched: &Matched, paths: &[PathBuf]) -> Option<String> {
    let Matched {
        functions,
        all_functions,
        instructions,
        all_instructions,
        ..
    } = *matched;
    if functions == all_functions {
        return None;
    }
    Some(format!(
        "{}: the profile matches {functions} of {all_functions} functions ({}% of the code); \
         the rest have changed or are new, and their heat is estimated",
        names(paths),
        instructions * 100 / all_instructions.max(1),
    ))
}

pub fn both_ways() -> Error {
    Error::usage("--instrument makes a profile and --profile uses one; pass only one of them")
}

pub fn lacks_llvm() -> Error {
    Error::usage("--instrument needs LLVM, and this sotrim was built without its llvm feature")
}

/// Compiles and links the runtime that writes the counts, and makes `program` count its blocks.
#[cfg(feature = "llvm")]
pub fn instrument(program: &mut Program, keep: &[FunctionId]) -> Result<(), Error> {
    use std::io::Write;

    use sotrim_cfg::{Scope, Symbol, SymbolKind};
    use sotrim_lift::{InputMode, InputSource, LinkInput, Options, Symbolic};

    let folder = std::env::temp_dir();
    let object = sotrim_aot::llvm::compile_text(&sotrim_profile::runtime_module(program.arch))
        .map_err(|cause| Error::malformed("the runtime of --instrument".as_ref(), cause))?;
    let file = tempfile::NamedTempFile::new_in(&folder)
        .and_then(|mut file| file.write_all(&object).map(|()| file))
        .map_err(|cause| Error::write(&folder, cause))?;
    let input = LinkInput {
        source: InputSource::Path(file.path().into()),
        mode: InputMode::default(),
    };
    let options = Options {
        symbolic: Symbolic::All,
        gc_sections: true,
        ..Options::default()
    };
    let runtime = sotrim_lift::link(&[input], &options, None)
        .map_err(|cause| Error::new(crate::error::Cause::Input(cause)))?;
    let imports = runtime
        .program
        .symbols
        .values()
        .iter()
        .filter(|it| it.scope == Scope::Imported);
    let is_variable = |own: &Symbol| own.scope.is_exported() && own.kind == SymbolKind::Object;
    for name in imports.map(|import| &import.name) {
        if program
            .symbols
            .values()
            .iter()
            .any(|own| own.name == *name && is_variable(own))
        {
            return Err(Error::usage(format!(
                "--instrument needs the C library's {name}, which a variable of that name hides"
            )));
        }
    }
    sotrim_profile::instrument(program, keep, &runtime.program);
    Ok(())
}

#[cfg(not(feature = "llvm"))]
pub fn instrument(_: &mut Program, _: &[FunctionId]) -> Result<(), Error> {
    Err(lacks_llvm())
}
