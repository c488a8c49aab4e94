//! `sotrim shrink`, which compacts a library that is already linked.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use glob::Pattern;
use serde::Serialize;
use sotrim_elf::Loader;
use sotrim_elf::object::Object;
use sotrim_lift::recover::{Depth, Options, Outcome, Report, Shrunk};
use sotrim_passes::{Effort, Pass, SpeedBias};

use super::arguments::{file, flag, option, output, path_option, quiet};
use super::{complain, print};
use crate::files::{self, Mode, Staged};
use crate::{Error, overwrite, pipeline};

/// The `format_version` of `--stats`. New fields do not change it.
const FORMAT_VERSION: u32 = 1;

/// The options that hold for any number of libraries.
pub(super) fn options() -> Vec<Arg> {
    let loader = "The oldest loader that must read the result, such as glibc-2.36, musl-1.2.4 or android-24";
    vec![
        option("loader", "LOADER", loader).value_parser(value_parser!(Loader)),
        option("exclude", "GLOB", "Copy a library with such a file name or soname unchanged")
            .action(ArgAction::Append)
            .value_parser(Pattern::new),
        flag("keep-code", "Leave the code's bytes and addresses as they are, and rebuild only the tables"),
        option("effort", "LEVEL", "How long to work on the size").value_parser(["fast", "default"]),
        option("speed-bias", "N", "Favour speed over size: 0 is smallest, and the default is 8")
            .value_parser(value_parser!(u16)),
        option("disable-pass", "LIST", "Skip these passes")
            .action(ArgAction::Append)
            .value_delimiter(',')
            .hide_possible_values(true)
            .value_parser(PossibleValuesParser::new(Pass::ALL.iter().map(|pass| pass.name()))),
        flag("stress", "Make every legal rewrite, whether or not it pays, to test sotrim"),
        flag("verify", "Check the model after each pass, and the written library against it"),
    ]
}

pub fn command() -> Command {
    Command::new("shrink")
        .about("Make a shared library that is already linked smaller")
        .arg(file("LIBRARY", "From any linker. It may be stripped"))
        .arg(output("FILE", "Where to write the result. It may be the library itself"))
        .args(options())
        .arg(path_option("keep-only", "FILE", "Drop all exports but those that FILE names, one a line"))
        .arg(path_option("stats", "FILE", "Write what was done, and what was left alone, as JSON"))
        .arg(quiet("Print no summary"))
}

#[derive(Clone)]
pub(super) struct Settings {
    pub options: Options,
    pub exclude: Vec<Pattern>,
}

pub(super) fn settings(matches: &ArgMatches) -> Settings {
    let disabled = matches.get_many::<String>("disable-pass").into_iter().flatten();
    let passes = sotrim_passes::Options {
        effort: effort(matches),
        speed_bias: matches.get_one("speed-bias").copied().map(SpeedBias).unwrap_or_default(),
        disabled: disabled.filter_map(|name| Pass::from_name(name)).collect(),
        stress: matches.get_flag("stress"),
        ..Default::default()
    };
    let options = Options {
        loader: matches.get_one("loader").copied(),
        keep_only: None,
        depth: depth(matches),
        passes,
        verify: matches.get_flag("verify"),
    };
    Settings { options, exclude: excluded(matches) }
}

pub(super) fn effort(matches: &ArgMatches) -> Effort {
    if matches.get_one::<String>("effort").is_some_and(|level| level == "fast") {
        Effort::Fast
    } else {
        Effort::Default
    }
}

pub(super) fn depth(matches: &ArgMatches) -> Depth {
    if matches.get_flag("keep-code") { Depth::Tables } else { Depth::Full }
}

pub(super) fn excluded(matches: &ArgMatches) -> Vec<Pattern> {
    matches.get_many("exclude").into_iter().flatten().cloned().collect()
}

/// Whether a glob matches the library's file name or its soname.
pub(super) fn is_excluded(globs: &[Pattern], path: &Path, bytes: &[u8]) -> bool {
    let soname = Object::parse(bytes).ok().and_then(|object| object.soname().ok().flatten());
    let names = [path.file_name().map(|name| name.to_string_lossy()), soname.map(String::from_utf8_lossy)];
    globs.iter().any(|glob| names.iter().flatten().any(|name| glob.matches(name)))
}

/// The [`options`] that were given, as words for another command line.
pub(super) fn words(matches: &ArgMatches) -> Vec<OsString> {
    let words_of = |arg: Arg| -> Vec<OsString> {
        let name = arg.get_id().as_str();
        if matches!(arg.get_action(), ArgAction::SetTrue) {
            return matches.get_flag(name).then(|| format!("--{name}").into()).into_iter().collect();
        }
        let values = matches.get_raw(name).into_iter().flatten();
        values.map(|value| OsString::from_iter([format!("--{name}=").as_ref(), value])).collect()
    };
    options().into_iter().flat_map(words_of).collect()
}

impl Settings {
    /// Why the library at `path` must be copied as it is, going by its names.
    pub fn exclusion(&self, path: &Path, bytes: &[u8]) -> Option<String> {
        if is_excluded(&self.exclude, path, bytes) {
            return Some("it is excluded by name".into());
        }
        let checksum = sotrim_lift::recover::checksum_file(path)?;
        Some(format!("{} holds its checksum", checksum.file_name()?.display()))
    }

    pub fn shrink(&self, path: &Path, bytes: &[u8]) -> Result<Shrunk, sotrim_lift::recover::Error> {
        match self.exclusion(path, bytes) {
            Some(reason) => sotrim_lift::recover::copy(bytes, reason),
            None => sotrim_lift::recover::shrink(bytes, &self.options),
        }
    }
}

/// The names in the file `list`. A mistake in one costs the library an export, so it does not pass in silence.
fn exports_to_keep(list: &Path, input: &Path, bytes: &[u8]) -> Result<HashSet<Vec<u8>>, Error> {
    const MOST_SHOWN: usize = 10;
    let entries = files::read_list(list)?;
    let symbols = Object::parse(bytes).and_then(|object| object.symbols());
    let symbols = symbols.map_err(|cause| Error::malformed(input, cause.to_string()))?;
    let exports: HashSet<&[u8]> = symbols.global.iter().filter(|it| it.is_defined).map(|it| it.name).collect();
    let strays: Vec<_> = entries.iter().filter(|(_, name)| !exports.contains(&name[..])).collect();
    let describe = |(line, name): &(usize, Vec<u8>)| {
        format!("line {line}: `{}` is no export of {}", name.escape_ascii(), input.display())
    };
    if strays.len() == entries.len() {
        let example = strays.first().map_or("it names nothing".into(), |stray| describe(stray));
        let advice = "write one mangled name a line, with no version";
        return Err(Error::malformed(list, format!("the keep list matches no export ({example}); {advice}")));
    }
    for stray in strays.iter().take(MOST_SHOWN) {
        complain("sotrim", "warning", &format!("{}: {}", list.display(), describe(stray)));
    }
    if strays.len() > MOST_SHOWN {
        complain("sotrim", "warning", &format!("{}: nor are {} more", list.display(), strays.len() - MOST_SHOWN));
    }
    Ok(entries.into_iter().map(|(_, name)| name).collect())
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let path = |name| matches.get_one::<PathBuf>(name).map(PathBuf::as_path);
    let (input, output) = path("LIBRARY").zip(path("output")).expect("clap demands both");
    overwrite::refuse(path("stats"), [input])?;
    overwrite::refuse(path("stats").into_iter().chain([output]), path("keep-only"))?;
    let original = files::read_binary(input)?;
    let metadata = input.metadata().map_err(|cause| Error::read(input, cause))?;
    let mut settings = settings(matches);
    settings.options.keep_only = path("keep-only").map(|list| exports_to_keep(list, input, &original)).transpose()?;

    let shrunk = pipeline::thread_pool(None)?.install(|| settings.shrink(input, &original));
    let Shrunk { bytes, report, .. } = shrunk.map_err(|cause| Error::malformed(input, cause.to_string()))?;

    let is_in_place = overwrite::is_same_file(input, output);
    let library = match (is_in_place, bytes == original) {
        (true, true) => None,
        (true, false) => Some(Staged::in_place(output, &bytes)?),
        (false, _) => Some(Staged::new(output, &bytes, Mode::Like(metadata.mode()))?),
    };
    if let Some(stats) = path("stats") {
        Staged::new(stats, &json(&report), Mode::Text)?.commit()?;
    }
    if let Some(library) = library {
        library.commit()?;
        if is_in_place && metadata.nlink() > 1 {
            complain("sotrim", "warning", &format!("{}: its other hard links keep the old contents", output.display()));
        }
    }
    if !matches.get_flag("quiet") {
        print(&summary(input, &report));
    }
    Ok(ExitCode::SUCCESS)
}

fn json(report: &Report) -> Vec<u8> {
    #[derive(Serialize)]
    struct Versioned<'a> {
        format_version: u32,
        #[serde(flatten)]
        report: &'a Report,
    }
    let json = serde_json::to_string_pretty(&Versioned { format_version: FORMAT_VERSION, report });
    (json.expect("strings and integers always serialise") + "\n").into()
}

fn summary(input: &Path, report: &Report) -> String {
    let Report { input_bytes, output_bytes, code_bytes, lifted_bytes, .. } = *report;
    let ratio = output_bytes as f64 / input_bytes as f64;
    let mut text = format!("{}: {input_bytes} -> {output_bytes} bytes ({ratio:.3})\n", input.display());
    let reason = report.reason.as_deref().unwrap_or_default();
    text += &match report.outcome {
        Outcome::Lifted => format!("  lifted {lifted_bytes} of {code_bytes} bytes of code\n"),
        Outcome::TablesOnly => format!("  rebuilt the tables, and left the code alone: {reason}\n"),
        Outcome::Unchanged => format!("  copied unchanged: {reason}\n"),
    };
    for (reason, count, bytes) in report.opaque_by_reason() {
        text += &format!(
            "  left {bytes} bytes in {count} {} alone: {reason}\n",
            if count == 1 { "place" } else { "places" }
        );
    }
    text + &report.notes.iter().map(|note| format!("  note: {note}\n")).collect::<String>()
}
