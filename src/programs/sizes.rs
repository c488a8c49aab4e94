//! `sotrim report`, `sotrim diff` and `sotrim why`.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use sotrim_report::diff::{Budget, Diff, Measure};
use sotrim_report::{SizeReport, Subject};

use super::arguments::{file, flag};
use crate::error::Cause;
use crate::files::{FileMode, Staged};
use crate::{Error, overwrite};

const BROKEN_BUDGET: u8 = 3;

fn top() -> Arg {
    let top = Arg::new("top")
        .long("top")
        .value_name("N")
        .default_value("20")
        .value_parser(value_parser!(usize));
    top.help("Show at most N rows of a table, or with 0 all of them")
}

fn rows(matches: &ArgMatches) -> usize {
    matches
        .get_one("top")
        .copied()
        .filter(|&rows| rows > 0)
        .unwrap_or(usize::MAX)
}

fn path<'a>(matches: &'a ArgMatches, name: &str) -> &'a Path {
    matches.get_one::<PathBuf>(name).expect("clap demands it")
}

fn failure(cause: sotrim_report::Error) -> Error {
    Error::new(Cause::Report(cause))
}

/// A report that is cut short by a full disk must not pass for a whole one. A reader that has gone
/// is no fault.
fn output(text: &str) -> Result<(), Error> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::write("standard output".as_ref(), cause))
        }
        _ => Ok(()),
    }
}

pub fn report_command() -> Command {
    let html = Arg::new("html")
        .long("html")
        .value_name("PAGE")
        .value_parser(value_parser!(PathBuf));
    Command::new("report")
        .about("Account for every byte of a shared library, by section, input and symbol")
        .arg(file(
            "FILE",
            "A library or a program, a package, an image, a folder, or a saved report",
        ))
        .arg(flag("json", "Print the whole report as JSON"))
        .arg(html.help("Write a page with a searchable treemap"))
        .arg(top())
}

pub fn report(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let (input, page) = (path(matches, "FILE"), matches.get_one::<PathBuf>("html"));
    let report = match Subject::open(input).map_err(failure)? {
        Subject::One(report) => report,
        Subject::Set(_) if page.is_some() => {
            return Err(Error::usage(
                "--html draws one library, and no package or folder",
            ));
        }
        Subject::Set(set) => {
            let is_json = matches.get_flag("json");
            let text = if is_json {
                set.to_json()
            } else {
                set.to_text(rows(matches))
            };
            return output(&text).map(|()| ExitCode::SUCCESS);
        }
    };
    if let Some(page) = page {
        overwrite::refuse([page], [input])?;
        Staged::new(page, report.to_html().as_bytes(), FileMode::Text)?.commit()?;
    }
    if matches.get_flag("json") {
        output(&report.to_json())?;
    } else if page.is_none() {
        output(&report.to_text(rows(matches)))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn diff_command() -> Command {
    let budget = Arg::new("max-growth")
        .long("max-growth")
        .value_name("BUDGET")
        .value_parser(value_parser!(Budget));
    Command::new("diff")
        .about("Compare the sizes of two libraries, packages, images or folders, largest change first")
        .arg(file(
            "OLD",
            "A shared library, a saved report, a folder of them, a package or an image",
        ))
        .arg(file("NEW", "The same, after the change"))
        .arg(
            budget
                .action(ArgAction::Append)
                .help("Exit with 3 if the total grows by more than this: 16KiB, or 2%. NAME=2% is for one library or ABI"),
        )
        .arg(flag("compressed", "Hold the budgets on the compressed size"))
        .arg(flag("json", "Print every change as JSON"))
        .arg(flag("markdown", "Print Markdown, for a pull request").conflicts_with("json"))
        .arg(top())
}

pub fn diff(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let budgets: Vec<Budget> = matches
        .get_many("max-growth")
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    let measure = if matches.get_flag("compressed") {
        Measure::Compressed
    } else {
        Measure::File
    };
    let (old, new) = (path(matches, "OLD"), path(matches, "NEW"));
    let diff = Diff::of_paths(old, new, &budgets, measure).map_err(failure)?;
    output(
        &match (matches.get_flag("json"), matches.get_flag("markdown")) {
            (true, _) => diff.to_json(),
            (_, true) => diff.to_markdown(rows(matches)),
            _ => diff.to_text(rows(matches)),
        },
    )?;
    Ok(if diff.breaks_budget() {
        BROKEN_BUDGET.into()
    } else {
        ExitCode::SUCCESS
    })
}

pub fn why_command() -> Command {
    Command::new("why")
        .about("Print the chain of references that keeps a symbol in a library")
        .arg(
            Arg::new("SYMBOL")
                .required(true)
                .help("Mangled, demangled, or without its parameters"),
        )
        .arg(file(
            "FILE",
            "The report of the library's link, or a library that is not stripped",
        ))
}

pub fn why(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let (symbol, input) = (
        matches
            .get_one::<String>("SYMBOL")
            .expect("clap demands it"),
        path(matches, "FILE"),
    );
    let chains = SizeReport::open(input)
        .and_then(|report| report.why(symbol).map_err(|fault| fault.in_file(input)));
    output(&chains.map_err(failure)?).map(|()| ExitCode::SUCCESS)
}
