//! `sotrim cc` and `sotrim c++`, the compilers for portable bitcode.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use sotrim_portable::cc::{Language, Made};

use crate::args::response::Expansion;
use crate::files::{FileMode, Staged};
use crate::{Error, overwrite};

const EXAMPLES: &str = "\
  sotrim cc -Oz -c foo.c -o foo.bc
  sotrim cc -shared *.bc -lm -o libfoo.abc

--opaque=TAG says that native code never looks inside the struct TAG. SOTRIM_CLANG names the clang to run.";

const CXX_EXAMPLES: &str = "\
  sotrim c++ -Oz -c foo.cpp -o foo.bc
  sotrim c++ -shared *.bc -o libfoo.abc

The library exports and imports only C. --opaque=TAG says that native code never looks inside the class TAG.
SOTRIM_CXX_RUNTIME names the folder of the standard library, which scripts/cxx-runtime builds.";

pub fn cc_command() -> Command {
    command("cc", Language::C).after_help(EXAMPLES)
}

pub fn cxx_command() -> Command {
    command("c++", Language::Cxx).after_help(CXX_EXAMPLES)
}

pub fn cc(matches: &ArgMatches) -> Result<ExitCode, Error> {
    run(Language::C, matches)
}

pub fn cxx(matches: &ArgMatches) -> Result<ExitCode, Error> {
    run(Language::Cxx, matches)
}

fn command(name: &'static str, language: Language) -> Command {
    let words = Arg::new("OPTION")
        .required(true)
        .action(ArgAction::Append)
        .value_parser(value_parser!(OsString))
        .allow_hyphen_values(true)
        .trailing_var_arg(true)
        .help(format!("The options and inputs of a {language} compiler"));
    Command::new(name)
        .about(format!(
            "Compile and link {language} to portable bitcode, which `sotrim install` turns into a library"
        ))
        .arg(words)
}

fn run(language: Language, matches: &ArgMatches) -> Result<ExitCode, Error> {
    let line = Expansion::of(
        matches
            .get_raw("OPTION")
            .into_iter()
            .flatten()
            .map(OsString::from),
    )?;
    let Made {
        outputs,
        read,
        warnings,
    } = sotrim_portable::cc::run(language, &line.words).map_err(Error::portable)?;
    super::warn_of("sotrim", &warnings);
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
