//! `sotrim image`, which copies a root file system with its programs and libraries compacted.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use clap::{ArgAction, ArgMatches, Command};
use glob::Pattern;
use sotrim_rootfs::{
    Commands, Compacted, ExportKeepList, Failure, ImageReport, Input, LibraryJob, NamedFile,
    Output, Product, RootImage, prebuilt_path, real_path,
};

use super::arguments::{file, flag, option, output, path_option, quiet, words};
use super::{complain, print, progress, shrink, warn_of};
use crate::files::{self, FileMode, Staged};
use crate::pipeline::{self, Driver, Phase, keep};
use crate::shrink::{Depth, Shrinker};
use crate::{Error, debug_files, overwrite};

/// The options that name something to write beside the copy.
const SIDE_OUTPUTS: [&str; 4] = ["stats", "version-scripts", "ninja", "debug-file"];

/// The options of its own that the last step of a Ninja file is given too.
const FORWARDED: [&str; 5] = [
    "keep",
    "keep-from",
    "version-scripts",
    "drop-exports",
    "quiet",
];

pub fn command() -> Command {
    let keep = option(
        "keep",
        "GLOB",
        "Keep these exports despite --drop-exports, given as SYMBOL, LIBRARY.so or LIBRARY.so:SYMBOL",
    );
    Command::new("image")
        .about("Copy a root file system, with its programs and libraries compacted")
        .arg(file("ROOT", "A folder, a tar, an OCI image layout or what docker save wrote. - is standard input"))
        .arg(output("OUT", "The copy: a new or empty folder, a file named like a tar, or - for standard output"))
        .args(shrink::device_arguments())
        .args(shrink::common_arguments())
        .args(shrink::debug_arguments(shrink::DEBUG_FOLDER).map(|it| it.conflicts_with_all(["ninja", "prebuilt"])))
        .arg(flag("keep-exports", "Drop no export. This is the default"))
        .arg(
            flag(
                "drop-exports",
                "Drop the exports that nothing in the root uses. Only for a root that is never added to",
            )
            .conflicts_with("keep-exports"),
        )
        .arg(keep.action(ArgAction::Append).value_parser(Pattern::new))
        .arg(path_option("keep-from", "FILE", "The same, from a file with one glob a line").action(ArgAction::Append))
        .arg(path_option("version-scripts", "DIR", "Write a version script for each library, to link it again with"))
        .arg(path_option("stats", "FILE", "Write what became of each file, as JSON"))
        .arg(path_option("ninja", "FILE", "Write the work as a Ninja file, and leave OUT to that"))
        .arg(
            path_option("prebuilt", "DIR", "Take the results of a Ninja file's steps from here")
                .conflicts_with("ninja"),
        )
        .arg(quiet("Print no progress or summary"))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let path = |name| matches.get_one::<PathBuf>(name);
    let (root, output) = (
        path("ROOT").expect("it is required"),
        path("output").expect("it is required"),
    );
    if root != "-" {
        refuse_inside(output, &[root])?;
    }
    for file in SIDE_OUTPUTS.into_iter().filter_map(path) {
        refuse_inside(file, &[root, output])?;
    }
    let destination = Output::new(output)?;
    let pipeline = pipeline::Options {
        batch: Some(Default::default()),
        ..shrink::linkless_driver_options(matches)?
    };
    let mut options = shrink::device_options(matches, true)?;
    let own_debug_files = root.join(debug_files::SYSTEM_FOLDER.trim_start_matches('/'));
    if own_debug_files.is_dir() {
        options.debug.sources.push(own_debug_files);
    }
    if path("ninja").is_some() && options.depth == Depth::Full {
        // The passes are the steps' work, and do not decide which imports are left.
        options.depth = Depth::Unused;
    }
    let shrinker = Shrinker {
        driver: Driver::new(&pipeline)?,
        options: &options,
    };
    let keep_files: Vec<&PathBuf> = matches
        .get_many("keep-from")
        .into_iter()
        .flatten()
        .collect();
    let drop_exports = matches.get_flag("drop-exports");
    let keep = keep_lists(matches, &keep_files)?;
    let settings = sotrim_rootfs::Settings {
        keep,
        drop_exports,
        loader: options.loader,
    };

    let quiet = matches.get_flag("quiet");
    let bar = progress::bar(!quiet && pipeline.dump_after.is_empty());
    let progress = |task: &str, done: usize, total: usize| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        if bar.message() != task {
            bar.set_message(task.to_owned());
        }
    };
    let prebuilt_files = Mutex::new(Vec::new());
    let prebuilt = |job: &LibraryJob| {
        let folder =
            path("prebuilt").ok_or_else(|| Failure::Declined("there is no plan".into()))?;
        let file = prebuilt_path(folder, job.path, job.bytes);
        let bytes =
            files::read_binary(&file).map_err(|cause| Failure::Declined(cause.to_string()))?;
        prebuilt_files
            .lock()
            .expect("no thread panicked")
            .push(file);
        Ok(Product {
            bytes,
            ..Product::default()
        })
    };
    let debug_files = Mutex::default();

    let (pool, timer) = (pipeline::thread_pool(pipeline.threads)?, &pipeline.timer);
    let input = timer.time(Phase::Read, || Input::open(root))?;
    if path("ninja").is_some() && !(input.is_plain_folder() && output != "-") {
        return Err(Error::usage(
            "--ninja needs a root that is a folder, and a file or a folder to write",
        ));
    }
    let roots = input.roots();
    let read = |root| pool.install(|| RootImage::read(root, &settings, &progress));
    let images: Vec<RootImage> = timer.time(Phase::Read, || {
        roots.iter().map(read).collect::<Result<_, _>>()
    })?;
    let mut compacted = Vec::new();
    for (image, own) in images.iter().zip(&roots) {
        let root = &root.join(&own.label);
        let compact = |job: &LibraryJob| compact(&shrinker, root, job, &debug_files);
        compacted.push(pool.install(|| image.compact(&[&prebuilt, &compact], &progress))?);
    }
    let mut report = ImageReport::new(&compacted);
    if path("ninja").is_none() && (!quiet || path("stats").is_some()) {
        progress("compressing", 0, 1);
        pool.install(|| report.measure(&compacted))?;
    }
    // The libraries that a Ninja file's steps made were matched there.
    if path("prebuilt").is_none() {
        report.warnings.extend(pipeline.batch_warnings());
    }
    let side_files = match (path("ninja"), path("version-scripts")) {
        (Some(file), _) => plan(matches, &pipeline, &compacted[0], file, output)?,
        (None, Some(folder)) => compacted
            .iter()
            .flat_map(Compacted::version_scripts)
            .map(|(name, script)| (folder.join(name), script))
            .collect(),
        (None, None) => Vec::new(),
    };
    let written = || side_files.iter().map(|(path, _)| path).chain(path("stats"));
    for file in written() {
        refuse_inside(file, &[root, output])?;
    }
    let prebuilt_files = prebuilt_files.into_inner().expect("no thread panicked");
    overwrite::refuse(
        written(),
        keep_files
            .into_iter()
            .chain(pipeline.files())
            .chain(&prebuilt_files),
    )?;

    let mut late_warnings = Vec::new();
    timer.time(Phase::Write, || {
        let write_side_files = || {
            side_files
                .iter()
                .try_for_each(|(path, bytes)| write(path, bytes))
        };
        if path("ninja").is_some() {
            return write_side_files();
        }
        // These come first, so that a mistake in their paths leaves no image behind.
        let stats = path("stats")
            .map(|file| Staged::new(file, &report.to_json(), FileMode::Text))
            .transpose()?;
        write_side_files()?;
        let debug_files: DebugFiles = debug_files.into_inner().expect("no thread panicked");
        debug_files.into_values().try_for_each(Staged::commit)?;
        late_warnings = pool.install(|| input.write(&compacted, &destination, &progress))?;
        stats.map_or(Ok(()), Staged::commit)
    })?;
    bar.finish_and_clear();
    warn_of("sotrim", &report.warnings);
    warn_of("sotrim", &late_warnings);
    if path("version-scripts").is_some() && !drop_exports {
        complain(
            "sotrim",
            "note",
            "without --drop-exports, the version scripts keep every export",
        );
    }
    match path("ninja") {
        _ if quiet => {}
        Some(file) => print(&format!(
            "To make {}, run: ninja -f {}\n",
            output.display(),
            file.display()
        )),
        None if destination.is_standard_output() => _ = write!(io::stderr(), "{report}"),
        None => print(&report.to_string()),
    }
    timer.print();
    Ok(ExitCode::SUCCESS)
}

/// The exports that `--keep` and the `files` of `--keep-from` name.
fn keep_lists(matches: &ArgMatches, files: &[&PathBuf]) -> Result<Vec<ExportKeepList>, Error> {
    let mut lists = Vec::new();
    if let Some(given) = matches.get_many::<Pattern>("keep") {
        lists.push(ExportKeepList {
            source: "--keep".into(),
            patterns: given.cloned().collect(),
        });
    }
    for file in files {
        lists.push(ExportKeepList {
            source: file.display().to_string(),
            patterns: keep::read_patterns(file)?,
        });
    }
    Ok(lists)
}

/// By the path of their library, which may be compacted several times. The last one counts.
type DebugFiles = BTreeMap<PathBuf, Staged>;

fn compact(
    shrinker: &Shrinker,
    root: &Path,
    job: &LibraryJob,
    debug_files: &Mutex<DebugFiles>,
) -> Result<Product, Failure> {
    let keep_only = job.keep.map(|names| names.iter().cloned().collect());
    let path = root.join(job.path);
    match shrinker.shrink_file(&path, job.bytes, keep_only.as_ref()) {
        Ok(shrunk) => {
            let staged = shrinker.stage_debug_file(job.path, &shrunk);
            if let Some(staged) = staged.map_err(|it| Failure::Bug(it.to_string()))? {
                let mut files = debug_files.lock().expect("no thread panicked");
                files.insert(path, staged);
            }
            Ok(Product {
                bytes: shrunk.bytes,
                reason: shrunk.report.reason,
                opaque_bytes: shrunk.report.opaque.iter().map(|code| code.bytes).sum(),
                warning: shrunk.warnings.into_iter().next(),
            })
        }
        Err(cause) if cause.is_fault_of_input() => Err(Failure::Declined(cause.to_string())),
        Err(cause) => Err(Failure::Bug(cause.to_string())),
    }
}

/// Nothing is written into the root, and the copy holds only what the root does.
fn refuse_inside(path: &Path, folders: &[&PathBuf]) -> Result<(), Error> {
    let real = real_path(path)?;
    for folder in folders {
        if real.starts_with(real_path(folder)?) {
            return Err(Error::usage(format!(
                "{} must lie outside {}",
                path.display(),
                folder.display()
            )));
        }
    }
    Ok(())
}

/// The steps' lists, and then the Ninja file.
fn plan(
    matches: &ArgMatches,
    pipeline: &pipeline::Options,
    compacted: &Compacted,
    file: &Path,
    output: &Path,
) -> Result<Vec<NamedFile>, Error> {
    let command = command();
    let forwarded = command
        .get_arguments()
        .filter(|argument| FORWARDED.contains(&argument.get_id().as_str()));
    let common_inputs = pipeline
        .files()
        .map(|file| real_path(file))
        .collect::<Result<Vec<_>, _>>()?;
    let scratch = real_path(file)?.with_added_extension("d");
    let report = matches
        .get_one::<PathBuf>("stats")
        .map_or(Ok(scratch.join("stats.json")), |path| real_path(path))?;
    let plan = compacted.plan(&Commands {
        sotrim: &std::env::current_exe().map_err(|cause| Error::read("sotrim".as_ref(), cause))?,
        working_folder: &real_path(".".as_ref())?,
        scratch: &scratch,
        output: &real_path(output)?,
        report: &report,
        common_options: &words(
            matches,
            shrink::common_arguments().chain(shrink::device_arguments()),
        ),
        common_inputs: &common_inputs,
        image_options: &words(matches, forwarded.cloned()),
    })?;
    Ok(plan
        .lists
        .into_iter()
        .chain([(file.into(), plan.ninja)])
        .collect())
}

/// A file that would not change keeps its time, so that what is built from it is not built again.
fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if files::read_binary(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|cause| Error::write(path, cause))?;
    Staged::new(path, bytes, FileMode::Text)?.commit()
}
