//! The kinds of argument that the subcommands share.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, value_parser};

use crate::args::shared;
use crate::args::spec::{Spec, Takes};
use crate::{Error, pipeline};

pub fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::SetTrue)
        .help(help)
}

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn path_option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_parser(value_parser!(PathBuf))
}

/// A path that must be given, with no option before it.
pub fn file(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .required(true)
        .value_parser(value_parser!(PathBuf))
        .help(help)
}

pub fn output(value: &'static str, help: &'static str) -> Arg {
    path_option("output", value, help).short('o').required(true)
}

pub fn quiet(help: &'static str) -> Arg {
    flag("quiet", help).short('q')
}

/// A linker's option as an argument of a subcommand, under its longest name. Its value is left for
/// the linker to read.
pub fn linker_option(spec: &Spec) -> Arg {
    let name = spec.long_name();
    // `-h` is for help.
    let short = spec
        .names()
        .filter(|&name| name != "h")
        .find_map(|name| name.parse::<char>().ok());
    let mut arg = Arg::new(name).short(short).help(spec.help);
    if name.len() > 1 {
        arg = arg.long(name);
    }
    match spec.takes() {
        Takes::Value(value) => arg
            .value_name(value)
            .action(ArgAction::Append)
            .value_parser(value_parser!(OsString)),
        Takes::Nothing | Takes::Optional => arg.action(ArgAction::SetTrue).overrides_with(name),
    }
}

/// The options of the driver.
pub fn driver_arguments() -> impl Iterator<Item = Arg> {
    shared::specs().map(linker_option)
}

/// What the [`driver_arguments`] ask for. A subcommand need not have them all.
pub fn driver_options(matches: &ArgMatches) -> Result<pipeline::Options, Error> {
    shared::parse(words(matches, driver_arguments()))
}

/// Those of `arguments` that were given, as words for another command line.
pub fn words(matches: &ArgMatches, arguments: impl IntoIterator<Item = Arg>) -> Vec<OsString> {
    let mut words = Vec::new();
    for argument in arguments {
        let name = argument.get_id().as_str();
        if !matches.ids().any(|id| id == name) {
            continue;
        }
        if !matches!(argument.get_action(), ArgAction::SetTrue) {
            for value in matches.get_raw(name).into_iter().flatten() {
                words.push(OsString::from_iter([format!("--{name}=").as_ref(), value]));
            }
        } else if matches.get_flag(name) {
            words.push(format!("--{name}").into());
        }
    }
    words
}
