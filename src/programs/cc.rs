//! `sotrim cc`, a C compiler for portable bitcode.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use crate::Error;
use crate::args::response;
use crate::files::{Mode, Staged};

const EXAMPLES: &str = "\
  sotrim cc -Oz -c foo.c -o foo.bc
  sotrim cc -shared *.bc -lm -o libfoo.abc

--opaque=TAG says that native code never looks inside the struct TAG. SOTRIM_CLANG names the clang to run.";

pub fn command() -> Command {
    let words = Arg::new("OPTION").required(true).action(ArgAction::Append).value_parser(value_parser!(OsString));
    Command::new("cc")
        .about("Compile and link C to portable bitcode, which `sotrim install` turns into a library")
        .arg(words.allow_hyphen_values(true).trailing_var_arg(true).help("The options and inputs of a C compiler"))
        .after_help(EXAMPLES)
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let words = response::expand(matches.get_raw("OPTION").into_iter().flatten().map(OsString::from))?;
    for output in sotrim_portable::cc::run(&words).map_err(Error::portable)? {
        let mode = if output.is_executable { Mode::Executable } else { Mode::Text };
        Staged::new(&output.path, &output.bytes, mode)?.commit()?;
    }
    Ok(ExitCode::SUCCESS)
}
