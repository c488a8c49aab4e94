//! `sotrim shrink`, which compacts libraries and programs that are already linked, also inside
//! packages.

mod keep_only;
mod options;
mod package;
mod summary;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, Command};
use rayon::prelude::*;
use sotrim_archive::Package;

pub(super) use options::{
    DEBUG_FOLDER, common_arguments, debug_arguments, device_arguments, device_options,
    linkless_driver_options, options,
};

use super::arguments::{file, flag, output, path_option, quiet};
use super::savings::Sizes;
use super::{complain, print, warn_of};
use crate::files::{self, FileMode, Staged};
use crate::pipeline::{self, Driver, Phase};
use crate::shrink::{Outcome, Shrinker};
use crate::{Error, overwrite};
use summary::{Contents, FileReport};

/// Says that the options are meant for a whole image, of which this library is one. The steps of a
/// Ninja file pass it.
const ONE_OF_MANY: &str = "one-of-many";

pub fn command() -> Command {
    let inputs =
        "A library or a program from any linker, or a wheel, AAR, JAR, APK, app bundle or .deb";
    let target = "Where to write the result, which may be the input itself. For several, a folder";
    Command::new("shrink")
        .about("Make libraries and programs that are already linked smaller, also inside packages")
        .arg(file("FILE", inputs).num_args(1..))
        .arg(
            output("OUT", target)
                .required(false)
                .required_unless_present("in-place"),
        )
        .arg(flag("in-place", "Replace each input").conflicts_with("output"))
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

/// What is made from one input, before it is written.
struct Made {
    bytes: Vec<u8>,
    contents: Contents,
    debug_files: Vec<Staged>,
    warnings: Vec<String>,
}

/// The same, with its bytes beside their place.
struct Ready {
    /// `None` if the input is its own output, and has not changed.
    file: Option<Staged>,
    debug_files: Vec<Staged>,
    warnings: Vec<String>,
    report: FileReport,
}

struct Shrinking<'a> {
    shrinker: Shrinker<'a>,
    keep_only: Option<&'a Path>,
    /// Whether anything shows the compressed sizes.
    measures: bool,
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let path = |name| matches.get_one::<PathBuf>(name).map(PathBuf::as_path);
    let inputs: Vec<&PathBuf> = matches.get_many("FILE").expect("it is required").collect();
    let is_for_several = inputs.len() > 1 || Package::starts_as_one(&files::read_start(inputs[0]));
    if is_for_several && path("keep-only").is_some() {
        return Err(Error::usage(
            "--keep-only is for one library, and no package",
        ));
    }
    let mut pipeline = linkless_driver_options(matches)?;
    if is_for_several || matches.get_flag(ONE_OF_MANY) {
        pipeline.batch = Some(Default::default());
    }
    let options = device_options(matches, is_for_several)?;
    let folder = path("output").filter(|it| inputs.len() > 1 || names_folder(it));
    let output_of = |input: &&PathBuf| match (folder, path("output")) {
        (Some(folder), _) => folder.join(input.file_name().unwrap_or_default()),
        (None, output) => output.unwrap_or(input).into(),
    };
    let outputs: Vec<PathBuf> = inputs.iter().map(output_of).collect();
    let sources = options.debug.sources.iter().filter(|it| !it.is_dir());
    let lists = pipeline.files().chain(sources).map(PathBuf::as_path);
    let side_files: Vec<&Path> = path("stats")
        .into_iter()
        .chain(path("debug-file"))
        .collect();
    refuse_clashes(
        &inputs,
        &outputs,
        &side_files,
        lists.chain(path("keep-only")),
    )?;

    let is_quiet = matches.get_flag("quiet");
    let shrinking = Shrinking {
        shrinker: Shrinker {
            driver: Driver::new(&pipeline)?,
            options: &options,
        },
        keep_only: path("keep-only"),
        measures: !is_quiet || path("stats").is_some(),
    };
    let new_folder = folder.filter(|folder| !folder.is_dir());
    if let Some(folder) = new_folder {
        fs::create_dir(folder).map_err(|cause| Error::write(folder, cause))?;
    }
    let prepare = |(input, output): (&&PathBuf, &PathBuf)| shrinking.prepare(input, output);
    let prepare_all = || inputs.par_iter().zip(&outputs).map(prepare).collect();
    let pool = pipeline::thread_pool(pipeline.threads)?;
    let ready: Result<Vec<Ready>, Error> = pool.install(prepare_all);
    let written = pipeline
        .timer
        .time(Phase::Write, || commit(ready?, path("stats")));
    if let Some(folder) = new_folder.filter(|_| written.is_err()) {
        // This removes only an empty folder. The first error is the one to report.
        let _ = fs::remove_dir(folder);
    }
    let reports = written?;
    if is_for_several {
        warn_of("sotrim", &pipeline.batch_warnings());
    }
    if !is_quiet {
        print(&summary::text(&reports));
    }
    pipeline.timer.print();
    Ok(ExitCode::SUCCESS)
}

fn names_folder(path: &Path) -> bool {
    path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/")
}

/// An output may replace only its own input.
fn refuse_clashes<'a>(
    inputs: &[&'a PathBuf],
    outputs: &[PathBuf],
    side_files: &[&Path],
    other_inputs: impl Iterator<Item = &'a Path>,
) -> Result<(), Error> {
    let written = || outputs.iter().map(PathBuf::as_path);
    overwrite::refuse(side_files, inputs)?;
    let pairs = inputs.iter().zip(outputs);
    let only_read = pairs.filter(|(input, output)| !overwrite::is_same_file(input, output));
    let only_read = only_read.map(|(input, _)| input.as_path());
    overwrite::refuse(
        side_files.iter().copied().chain(written()),
        other_inputs.chain(only_read),
    )
}

/// Writes the results last, so that they stay as they were if anything else fails.
fn commit(mut ready: Vec<Ready>, stats: Option<&Path>) -> Result<Vec<FileReport>, Error> {
    if let Some(path) = stats {
        let json = summary::json(&ready.iter().map(|it| &it.report).collect::<Vec<_>>());
        Staged::new(path, &json, FileMode::Text)?.commit()?;
    }
    let mut debug_files = ready.iter_mut().flat_map(|it| it.debug_files.drain(..));
    debug_files.try_for_each(Staged::commit)?;
    drop(debug_files);
    let mut reports = Vec::new();
    for it in ready {
        it.file.map_or(Ok(()), Staged::commit)?;
        for warning in it.warnings {
            complain("sotrim", "warning", &warning);
        }
        reports.push(it.report);
    }
    Ok(reports)
}

impl Shrinking<'_> {
    fn prepare(&self, input: &Path, output: &Path) -> Result<Ready, Error> {
        let original = files::read_binary(input)?;
        let mut made = if Package::starts_as_one(&original) {
            package::shrink(&self.shrinker, input, output, &original, self.measures)?
        } else {
            self.shrink_linked_file(input, &original)?
        };
        let metadata = input.metadata().map_err(|it| Error::read(input, it))?;
        let file = if !overwrite::is_same_file(input, output) {
            Some(Staged::new(
                output,
                &made.bytes,
                FileMode::Like(metadata.mode()),
            )?)
        } else if made.bytes == original {
            None
        } else {
            if metadata.nlink() > 1 {
                let name = output.display();
                made.warnings.push(format!(
                    "{name}: its other hard links keep the old contents"
                ));
            }
            Some(Staged::in_place(output, &made.bytes)?)
        };
        let sizes = match made.contents {
            Contents::Linked(_) if self.measures => Sizes::of(&original, &made.bytes),
            _ => Sizes::as_they_are(&original, &made.bytes),
        };
        Ok(Ready {
            file,
            debug_files: made.debug_files,
            warnings: made.warnings,
            report: FileReport {
                path: input.to_string_lossy().into(),
                sizes,
                contents: made.contents,
            },
        })
    }

    fn shrink_linked_file(&self, input: &Path, original: &[u8]) -> Result<Made, Error> {
        let pipeline = self.shrinker.driver.options;
        let read_list =
            |list| keep_only::exports_to_keep(list, input, original, pipeline.batch.is_some());
        let keep_only = self.keep_only.map(read_list);
        let shrunk = self
            .shrinker
            .shrink_file(input, original, keep_only.transpose()?.as_ref());
        let shrunk = shrunk.map_err(|cause| Error::malformed(input, cause.to_string()))?;
        let is_lifted = shrunk.report.outcome == Outcome::Lifted;
        if pipeline.instrument && pipeline.batch.is_none() && !is_lifted {
            let reason = shrunk.report.reason.unwrap_or_default();
            return Err(Error::malformed(
                input,
                format!("it cannot be instrumented, as its code is not lifted: {reason}"),
            ));
        }
        Ok(Made {
            debug_files: Vec::from_iter(self.shrinker.stage_debug_file(input, &shrunk)?),
            bytes: shrunk.bytes,
            contents: Contents::Linked(shrunk.report.into()),
            warnings: shrunk.warnings,
        })
    }
}
