//! `sotrim shrink`, which compacts a library or a program that is already linked.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use glob::Pattern;
use sotrim_cfg::Effort;
use sotrim_elf::LinkedFile;
use sotrim_elf::Loader;
use sotrim_lift::recover::ExportList;

use super::arguments::{
    driver_arguments, driver_options, file, flag, option, output, path_option, quiet,
};
use super::{complain, print, warn_of};
use crate::debug_files::Destination;
use crate::files::{self, FileMode, Staged};
use crate::pipeline::{self, Driver, Phase};
use crate::shrink::{DebugOptions, Depth, Options, Outcome, ShrinkReport, Shrinker, Shrunk};
use crate::{Error, overwrite};

/// Says that the options are meant for a whole image, of which this library is one. The steps of a
/// Ninja file pass it.
const ONE_OF_MANY: &str = "one-of-many";

/// What `sotrim image` and `sotrim apk` have too.
pub(super) fn common_arguments() -> impl Iterator<Item = Arg> {
    let exclude = option(
        "exclude",
        "GLOB",
        "Copy a file with such a file name or soname unchanged",
    );
    let own = [
        exclude.action(ArgAction::Append).value_parser(Pattern::new),
        flag(
            "keep-code",
            "Leave the code's bytes and addresses as they are, and rebuild only the tables",
        ),
        flag("strip-all", "Drop the symbol table and MiniDebugInfo").short('s'),
    ];
    own.into_iter().chain(driver_arguments())
}

/// Where debug files come from and go to.
pub(super) fn debug_arguments(destination: &'static str) -> [Arg; 2] {
    let source = "The input's own debug file, or a folder of them by build id";
    [
        path_option("debug-file", "PATH", destination),
        path_option("input-debug", "PATH", source)
            .action(ArgAction::Append)
            .requires("debug-file"),
    ]
}

pub(super) const DEBUG_FOLDER: &str = "Write debug files into this folder, by their build ids";

/// What the [`debug_arguments`] ask for.
fn debug_options(matches: &ArgMatches, is_for_several: bool) -> DebugOptions {
    let path = matches.get_one::<PathBuf>("debug-file");
    let sources = matches.get_many("input-debug").into_iter().flatten();
    DebugOptions {
        strip: matches.get_flag("strip-all"),
        destination: path.map(|path| Destination::new(path, is_for_several)),
        sources: sources.cloned().collect(),
    }
}

/// The options that describe the device, which an APK does by itself.
pub(super) fn device_arguments() -> [Arg; 2] {
    let loader =
        "The oldest loader that must read the result, such as glibc-2.36, musl-1.2.4 or android-24";
    let page = "Lay the result out for pages of up to N bytes, such as 4096 or 16384";
    [
        option("loader", "LOADER", loader).value_parser(value_parser!(Loader)),
        option("page-size", "N", page).value_parser(page_size),
    ]
}

fn page_size(text: &str) -> Result<u64, &'static str> {
    let is_valid = |size: &u64| size.is_power_of_two() && (1 << 12..=1 << 21).contains(size);
    let size = text.parse().ok().filter(is_valid);
    size.ok_or("it must be a power of two from 4096 to 2097152")
}

pub fn command() -> Command {
    Command::new("shrink")
        .about("Make a shared library or a program that is already linked smaller")
        .arg(file("LIBRARY", "From any linker. It may be stripped"))
        .arg(output(
            "FILE",
            "Where to write the result. It may be the library itself",
        ))
        .args(device_arguments())
        .args(common_arguments())
        .args(debug_arguments(
            "Write a debug file here, or by its build id if this is a folder",
        ))
        .arg(path_option(
            "keep-only",
            "FILE",
            "Drop all exports but those that FILE names, one a line",
        ))
        .arg(path_option(
            "stats",
            "FILE",
            "Write what was done, and what was left alone, as JSON",
        ))
        .arg(quiet("Print no summary"))
        .arg(
            flag(
                ONE_OF_MANY,
                "Accept a profile or functions to keep that match nothing",
            )
            .hide(true),
        )
}

/// What the [`common_arguments`] ask for, apart from those of the driver.
pub(super) fn options(matches: &ArgMatches, loader: Option<Loader>) -> Options {
    let depth = if matches.get_flag("keep-code") {
        Depth::Tables
    } else {
        Depth::Full
    };
    Options {
        loader,
        depth,
        page_size: None,
        debug: debug_options(matches, !matches.ids().any(|id| id == "LIBRARY")),
        exclude: matches
            .get_many("exclude")
            .into_iter()
            .flatten()
            .cloned()
            .collect(),
    }
}

/// The same, with the [`device_arguments`].
pub(super) fn device_options(matches: &ArgMatches) -> Options {
    Options {
        page_size: matches.get_one("page-size").copied(),
        ..options(matches, matches.get_one("loader").copied())
    }
}

/// The driver's options, for a command that links nothing.
pub(super) fn linkless_driver_options(matches: &ArgMatches) -> Result<pipeline::Options, Error> {
    let options = driver_options(matches)?;
    if options.passes.effort == Effort::Max {
        return Err(Error::usage(
            "--effort=max searches the options of a link; pass fast or default",
        ));
    }
    Ok(options)
}

/// The names in the file `list`. A mistake in one costs the library an export, so it does not pass
/// in silence.
fn exports_to_keep(list: &Path, input: &Path, bytes: &[u8]) -> Result<ExportList, Error> {
    const MOST_SHOWN: usize = 10;
    let entries = files::read_list(list)?;
    let symbols = LinkedFile::parse(bytes).and_then(|object| object.symbols());
    let symbols = symbols.map_err(|cause| Error::malformed(input, cause.to_string()))?;
    let exports: HashSet<&[u8]> = symbols
        .global
        .iter()
        .filter(|it| it.is_defined)
        .map(|it| it.name)
        .collect();
    let strays: Vec<_> = entries
        .iter()
        .filter(|(_, name)| !exports.contains(&name[..]))
        .collect();
    let describe = |(line, name): &(usize, Vec<u8>)| {
        format!(
            "line {line}: `{}` is no export of {}",
            name.escape_ascii(),
            input.display()
        )
    };
    if strays.len() == entries.len() {
        let example = strays
            .first()
            .map_or("it names nothing".into(), |stray| describe(stray));
        let advice = "write one mangled name a line, with no version";
        return Err(Error::malformed(
            list,
            format!("the keep list matches no export ({example}); {advice}"),
        ));
    }
    for stray in strays.iter().take(MOST_SHOWN) {
        complain(
            "sotrim",
            "warning",
            &format!("{}: {}", list.display(), describe(stray)),
        );
    }
    if strays.len() > MOST_SHOWN {
        complain(
            "sotrim",
            "warning",
            &format!(
                "{}: nor are {} more",
                list.display(),
                strays.len() - MOST_SHOWN
            ),
        );
    }
    Ok(entries.into_iter().map(|(_, name)| name).collect())
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let path = |name| matches.get_one::<PathBuf>(name).map(PathBuf::as_path);
    let (input, output) = path("LIBRARY")
        .zip(path("output"))
        .expect("clap demands both");
    let mut pipeline = linkless_driver_options(matches)?;
    if matches.get_flag(ONE_OF_MANY) {
        pipeline.batch = Some(Default::default());
    }
    let options = device_options(matches);
    let side_files = || path("stats").into_iter().chain(path("debug-file"));
    overwrite::refuse(side_files(), [input])?;
    let lists = pipeline
        .files()
        .map(PathBuf::as_path)
        .chain(path("keep-only"))
        .chain(
            options
                .debug
                .sources
                .iter()
                .filter(|it| !it.is_dir())
                .map(PathBuf::as_path),
        );
    overwrite::refuse(side_files().chain([output]), lists)?;
    let original = files::read_binary(input)?;
    let keep_only = path("keep-only")
        .map(|list| exports_to_keep(list, input, &original))
        .transpose()?;

    let shrinker = Shrinker {
        driver: Driver::new(&pipeline)?,
        options: &options,
    };
    let pool = pipeline::thread_pool(pipeline.threads)?;
    let shrunk = pool.install(|| shrinker.shrink_file(input, &original, keep_only.as_ref()));
    let Shrunk {
        bytes,
        debug_file,
        report,
        warnings,
        ..
    } = shrunk.map_err(|cause| Error::malformed(input, cause.to_string()))?;
    if pipeline.instrument && pipeline.batch.is_none() && report.outcome != Outcome::Lifted {
        let reason = report.reason.unwrap_or_default();
        return Err(Error::malformed(
            input,
            format!("it cannot be instrumented, as its code is not lifted: {reason}"),
        ));
    }

    let stats = path("stats").map(|path| (path, &report));
    pipeline.timer.time(Phase::Write, || {
        let debug = options.debug.destination.as_ref().zip(debug_file.as_ref());
        let debug = debug
            .map(|(to, bytes)| to.stage(input, bytes))
            .transpose()?;
        write(input, &original, output, &bytes, debug, stats)
    })?;
    warn_of("sotrim", &warnings);
    if !matches.get_flag("quiet") {
        print(&summary(input, &report));
    }
    pipeline.timer.print();
    Ok(ExitCode::SUCCESS)
}

/// Writes the library last, so that it stays as it was if anything fails.
fn write(
    input: &Path,
    original: &[u8],
    output: &Path,
    bytes: &[u8],
    debug_file: Option<Staged>,
    stats: Option<(&Path, &ShrinkReport)>,
) -> Result<(), Error> {
    let metadata = input
        .metadata()
        .map_err(|cause| Error::read(input, cause))?;
    let is_in_place = overwrite::is_same_file(input, output);
    let library = match (is_in_place, bytes == original) {
        (true, true) => None,
        (true, false) => Some(Staged::in_place(output, bytes)?),
        (false, _) => Some(Staged::new(output, bytes, FileMode::Like(metadata.mode()))?),
    };
    if let Some((path, report)) = stats {
        Staged::new(path, &report.to_json(), FileMode::Text)?.commit()?;
    }
    debug_file.map_or(Ok(()), Staged::commit)?;
    if let Some(library) = library {
        library.commit()?;
        if is_in_place && metadata.nlink() > 1 {
            complain(
                "sotrim",
                "warning",
                &format!(
                    "{}: its other hard links keep the old contents",
                    output.display()
                ),
            );
        }
    }
    Ok(())
}

fn summary(input: &Path, report: &ShrinkReport) -> String {
    let ShrinkReport {
        input_bytes,
        output_bytes,
        stripped_bytes,
        code_bytes,
        lifted_bytes,
        ..
    } = *report;
    let ratio = output_bytes as f64 / input_bytes as f64;
    let mut text = format!(
        "{}: {input_bytes} -> {output_bytes} bytes ({ratio:.3})\n",
        input.display()
    );
    if stripped_bytes > 0 {
        let compacted = input_bytes.saturating_sub(output_bytes + stripped_bytes);
        text += &format!("  compaction saved {compacted} bytes, and stripping {stripped_bytes}\n");
    }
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
    text + &report
        .notes
        .iter()
        .map(|note| format!("  note: {note}\n"))
        .collect::<String>()
}
