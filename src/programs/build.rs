//! `sotrim build`, which links a library for a person to watch.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::arguments::linker_option;
use super::progress::link;
use super::{print, warn};
use crate::args::spec::{self, Spec, Takes};
use crate::args::{CommandLine, shared, table};
use crate::{Error, Report};

const DEFAULTS: [&str; 2] = ["--gc-sections", "--hash-style=gnu"];

/// The options of other linkers that `build` offers by name. Any of the rest can follow `--`.
const COMMON: [&str; 10] = [
    "output",
    "library",
    "library-path",
    "soname",
    "version-script",
    "no-undefined",
    "strip-all",
    "z",
    "icf",
    "reproduce",
];

fn offered() -> impl Iterator<Item = &'static Spec> {
    let common = COMMON
        .into_iter()
        .filter_map(|name| Some(spec::named(name.as_bytes(), None)?.1));
    common.chain(table::OWN).chain(shared::specs())
}

pub fn command() -> Command {
    let words = |name| {
        Arg::new(name)
            .action(ArgAction::Append)
            .value_parser(value_parser!(OsString))
    };
    let options = offered().map(|spec| linker_option(spec).required(spec.long_name() == "output"));
    Command::new("build")
        .about("Link bitcode, objects and archives into a small shared library")
        .arg(
            words("INPUT")
                .required(true)
                .help("Bitcode, objects, archives and shared libraries, for one machine"),
        )
        .args(options)
        .arg(super::arguments::quiet("Print no progress or table"))
        .arg(
            words("LINKER_OPTION")
                .last(true)
                .help("Any option of sotrim-ld"),
        )
}

/// The same request as a command line of `sotrim-ld`. Libraries keep their place among the inputs.
fn linker_words(matches: &ArgMatches) -> Vec<OsString> {
    let values = |name| {
        matches
            .indices_of(name)
            .into_iter()
            .flatten()
            .zip(matches.get_raw(name).into_iter().flatten())
    };
    let mut placed: Vec<(usize, OsString)> = Vec::new();
    for name in ["INPUT", "LINKER_OPTION"] {
        placed.extend(values(name).map(|(index, word)| (index, word.into())));
    }
    for spec in offered() {
        let name = spec.long_name();
        if matches!(spec.takes(), Takes::Value(_)) {
            let option = if name.len() == 1 {
                format!("-{name}")
            } else {
                format!("--{name}=")
            };
            placed.extend(
                values(name)
                    .map(|(index, value)| (index, OsString::from_iter([option.as_ref(), value]))),
            );
        } else if matches.get_flag(name) {
            placed.push((0, format!("--{name}").into()));
        }
    }
    placed.sort_by_key(|(index, _)| *index);
    DEFAULTS
        .map(OsString::from)
        .into_iter()
        .chain(placed.into_iter().map(|(_, word)| word))
        .collect()
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let mut config = CommandLine::read(linker_words(matches).into_iter())?.config()?;
    let quiet = matches.get_flag("quiet");
    config.measure |= !quiet;
    let report = link(&config, !quiet)?;
    warn("sotrim", &report);
    if !quiet {
        print(&summary(&report, &config.output));
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(report: &Report, output: &Path) -> String {
    let row = |label: &str, bytes: i64, note: &str| {
        format!("{label:24}{bytes:>11}  {note}")
            .trim_end()
            .to_owned()
            + "\n"
    };
    let mut table = row("bytes in", report.input_bytes as i64, &report.target);
    if let Some(bytes) = report.baseline_bytes {
        table += &row("linked, before passes", bytes as i64, "");
    }
    for pass in report.passes.iter().filter(|pass| pass.rewrites > 0) {
        let plural = if pass.rewrites == 1 { "" } else { "s" };
        table += &row(
            &format!("  {}", pass.name),
            -pass.bytes_saved,
            &format!("{} rewrite{plural}", pass.rewrites),
        );
    }
    // The passes are measured without it.
    let saved: i64 = report.passes.iter().map(|pass| pass.bytes_saved).sum();
    let debug_bytes = report.baseline_bytes.map_or(0, |before| {
        report.output_bytes as i64 - before as i64 + saved
    });
    if debug_bytes > 0 {
        table += &row("  debug information", debug_bytes, "");
    }
    table += &row(
        "bytes out",
        report.output_bytes as i64,
        &output.to_string_lossy(),
    );
    if report.lifted_bytes < report.code_bytes {
        let opaque = report.code_bytes - report.lifted_bytes;
        table += &format!(
            "{opaque} of {} code bytes were left as they are; --stats=FILE says why\n",
            report.code_bytes
        );
    }
    table
}
