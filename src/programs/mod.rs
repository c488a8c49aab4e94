//! The programs. They are no part of the library's API.

mod apk;
mod arguments;
mod build;
mod cc;
mod check;
mod image;
mod install;
mod ld;
mod manuals;
mod progress;
mod savings;
mod shrink;
mod sizes;
mod symbolize;
mod system_linker;

use std::io::Write;
use std::process::ExitCode;

use clap::{ArgMatches, Command};

use crate::{Error, Report};

pub fn sotrim_ld() -> ExitCode {
    finish("sotrim-ld", ld::run(std::env::args_os().skip(1)))
}

/// How to read a subcommand's arguments, and how to run it.
type Subcommand = (fn() -> Command, fn(&ArgMatches) -> Result<ExitCode, Error>);

const SUBCOMMANDS: &[Subcommand] = &[
    (build::command, build::run),
    (shrink::command, shrink::run),
    (image::command, image::run),
    (sizes::report_command, sizes::report),
    (sizes::diff_command, sizes::diff),
    (sizes::why_command, sizes::why),
    (symbolize::command, symbolize::run),
    (cc::cc_command, cc::cc),
    (cc::cxx_command, cc::cxx),
    (install::command, install::run),
    (apk::command, apk::run),
    (check::command, check::run),
];

/// All that a device needs.
const INSTALLER_SUBCOMMANDS: &[Subcommand] =
    &[(install::command, install::run), (apk::command, apk::run)];

fn command() -> Command {
    command_with("sotrim", SUBCOMMANDS).about(env!("CARGO_PKG_DESCRIPTION"))
}

fn command_with(name: &'static str, subcommands: &[Subcommand]) -> Command {
    Command::new(name)
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(subcommands.iter().map(|(command, _)| command()))
}

fn run_subcommand(subcommands: &[Subcommand], matches: &ArgMatches) -> Result<ExitCode, Error> {
    let (name, arguments) = matches.subcommand().expect("clap demands a subcommand");
    let (_, run) = subcommands
        .iter()
        .find(|(command, _)| command().get_name() == name)
        .expect("clap knows no other");
    run(arguments)
}

pub fn sotrim_installer() -> ExitCode {
    const NAME: &str = "sotrim-installer";
    let command =
        command_with(NAME, INSTALLER_SUBCOMMANDS).about("Compiles portable bitcode on a device");
    finish(
        NAME,
        run_subcommand(INSTALLER_SUBCOMMANDS, &command.get_matches()),
    )
}

pub fn sotrim() -> ExitCode {
    // It is left out of `command`, so that the manuals do not describe it.
    let matches = command().subcommand(manuals::command()).get_matches();
    if let Some(arguments) = matches.subcommand_matches(manuals::NAME) {
        return finish("sotrim", manuals::run(arguments));
    }
    finish("sotrim", run_subcommand(SUBCOMMANDS, &matches))
}

fn finish(program: &str, outcome: Result<ExitCode, Error>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        complain(program, "error", &error.to_string());
        ExitCode::from(if error.is_usage() { 2 } else { 1 })
    })
}

fn warn(program: &str, report: &Report) {
    warn_of(program, &report.warnings);
    if let Some(search) = &report.search {
        let (saved, trials) = (search.default_bytes - search.best_bytes, search.trials);
        let options = if search.options.is_empty() {
            "--effort=default".into()
        } else {
            search.options.join(" ")
        };
        let note = format!(
            "{trials} trials saved {saved} bytes; in place of --effort=max, pass: {options}"
        );
        complain(program, "note", &note);
    }
}

fn warn_of(program: &str, warnings: &[String]) {
    for warning in warnings {
        complain(program, "warning", warning);
    }
}

fn complain(program: &str, severity: &str, message: &str) {
    for line in message.lines() {
        // With standard error closed there is nowhere left to say so.
        let _ = writeln!(std::io::stderr(), "{program}: {severity}: {line}");
    }
}

/// Unlike `print!`, this does not panic when the reader has gone, as `head` and `grep -q` do.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}
