//! The kinds of argument that the subcommands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Arg, ArgAction, value_parser};

pub fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn path_option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).value_parser(value_parser!(PathBuf))
}

/// A path that must be given, with no option before it.
pub fn file(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).required(true).value_parser(value_parser!(PathBuf)).help(help)
}

pub fn output(value: &'static str, help: &'static str) -> Arg {
    path_option("output", value, help).short('o').required(true)
}

pub fn quiet(help: &'static str) -> Arg {
    flag("quiet", help).short('q')
}

pub fn threads() -> Arg {
    option("threads", "N", "Use at most N threads").value_parser(value_parser!(NonZeroUsize))
}
