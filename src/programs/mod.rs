//! The two programs. They are no part of the library's API.

mod build;
mod ld;
mod system_linker;

use std::io::Write;
use std::process::ExitCode;

use crate::{Error, Report};

pub fn sotrim_ld() -> ExitCode {
    finish("sotrim-ld", ld::run(std::env::args_os().skip(1)))
}

pub fn sotrim() -> ExitCode {
    let command = clap::Command::new("sotrim")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(build::command());
    let matches = command.get_matches();
    let arguments = matches.subcommand_matches("build").expect("clap demands the only subcommand");
    finish("sotrim", build::run(arguments).map(|()| ExitCode::SUCCESS))
}

fn finish(program: &str, outcome: Result<ExitCode, Error>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        complain(program, "error", &error.to_string());
        ExitCode::from(if error.is_usage() { 2 } else { 1 })
    })
}

fn warn(program: &str, report: &Report) {
    report.warnings.iter().for_each(|warning| complain(program, "warning", warning));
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
