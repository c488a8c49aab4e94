//! `sotrim cc`, a C compiler for portable bitcode.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use sotrim_portable::cc::Made;

use crate::args::response::Expansion;
use crate::files::{FileMode, Staged};
use crate::{Error, overwrite};

const EXAMPLES: &str = "\
  sotrim cc -Oz -c foo.c -o foo.bc
  sotrim cc -shared *.bc -lm -o libfoo.abc

--opaque=TAG says that native code never looks inside the struct TAG. SOTRIM_CLANG names the clang to run.";

pub fn command() -> Command {
    let words = Arg::new("OPTION")
        .required(true)
        .action(ArgAction::Append)
        .value_parser(value_parser!(OsString));
    Command::new("cc")
        .about(
            "Compile and link C to portable bitcode, which `sotrim install` turns into a library",
        )
        .arg(
            words
                .allow_hyphen_values(true)
                .trailing_var_arg(true)
                .help("The options and inputs of a C compiler"),
        )
        .after_help(EXAMPLES)
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let line = Expansion::of(
        matches
            .get_raw("OPTION")
            .into_iter()
            .flatten()
            .map(OsString::from),
    )?;
    let Made { outputs, read } = sotrim_portable::cc::run(&line.words).map_err(Error::portable)?;
    overwrite::refuse(
        outputs.iter().map(|output| &output.path),
        read.iter().chain(&line.files),
    )?;
    let mut staged = Vec::new();
    for output in outputs {
        let mode = if output.is_executable {
            FileMode::Executable
        } else {
            FileMode::Text
        };
        staged.push(Staged::new(&output.path, &output.bytes, mode)?);
    }
    staged.into_iter().try_for_each(Staged::commit)?;
    Ok(ExitCode::SUCCESS)
}
