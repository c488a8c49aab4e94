//! `sotrim image`, which copies a root file system with its libraries compacted.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use clap::{ArgAction, ArgMatches, Command};
use glob::Pattern;
use indicatif::{ProgressBar, ProgressStyle};
use sotrim_lift::recover::Depth;
use sotrim_rootfs::{
    Commands, Compacted, Destination, Failure, Image, Job, KeepList, NamedFile, Product, prebuilt_path, real_path,
};

use super::arguments::{file, flag, option, output, path_option, quiet, threads};
use super::{complain, print, shrink};
use crate::files::{self, Mode, Staged};
use crate::{Error, keep, overwrite, pipeline};

/// The options that name something to write beside the copy.
const SIDE_OUTPUTS: [&str; 3] = ["stats", "version-scripts", "ninja"];

/// The options with values that the last step of a plan is given too.
const FORWARDED: [&str; 4] = ["threads", "keep", "keep-from", "version-scripts"];

pub fn command() -> Command {
    let keep = option(
        "keep",
        "GLOB",
        "Keep these exports despite --drop-exports, given as SYMBOL, LIBRARY.so or LIBRARY.so:SYMBOL",
    );
    Command::new("image")
        .about("Copy a root file system, with its libraries compacted")
        .arg(file("ROOT", "A folder, which is only read"))
        .arg(output("OUT", "The copy: a folder that is empty or does not exist"))
        .args(shrink::options())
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
        .arg(path_option("stats", "FILE", "Write the table as JSON"))
        .arg(path_option("ninja", "FILE", "Write the work as a Ninja file, and leave OUT to that"))
        .arg(
            path_option("prebuilt", "DIR", "Take the results of a Ninja file's steps from here")
                .conflicts_with("ninja"),
        )
        .arg(threads())
        .arg(quiet("Print no progress or table"))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let path = |name| matches.get_one::<PathBuf>(name);
    let (root, output) = (path("ROOT").expect("it is required"), path("output").expect("it is required"));
    refuse_inside(output, &[root])?;
    SIDE_OUTPUTS.into_iter().filter_map(path).try_for_each(|file| refuse_inside(file, &[root, output]))?;
    let destination = Destination::new(output)?;
    let mut shrinking = shrink::settings(matches);
    if path("ninja").is_some() && shrinking.options.depth == Depth::Full {
        // The passes are the steps' work, and do not decide which imports are left.
        shrinking.options.depth = Depth::Unused;
    }
    let keep_files: Vec<PathBuf> = matches.get_many("keep-from").into_iter().flatten().cloned().collect();
    let given: Vec<Pattern> = matches.get_many("keep").into_iter().flatten().cloned().collect();
    let mut keep = Vec::from_iter((!given.is_empty()).then(|| KeepList { source: "--keep".into(), patterns: given }));
    for file in &keep_files {
        keep.push(KeepList { source: file.display().to_string(), patterns: keep::read_patterns(file)? });
    }
    let drop_exports = matches.get_flag("drop-exports");
    let settings = sotrim_rootfs::Settings { keep, drop_exports, loader: shrinking.options.loader };

    let quiet = matches.get_flag("quiet");
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(0) };
    bar.set_style(
        ProgressStyle::with_template("{elapsed:>3} {bar:30} {pos}/{len} {msg}").expect("the template is valid"),
    );
    let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
    let progress = |task: &str, done: usize, total: usize| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        if bar.message() != task {
            bar.set_message(task.to_owned());
        }
    };
    let prebuilt_files = Mutex::new(Vec::new());
    let prebuilt = |job: &Job| {
        let folder = path("prebuilt").ok_or_else(|| Failure::Declined("there is no plan".into()))?;
        let file = prebuilt_path(folder, job.path, job.bytes);
        let bytes = files::read_binary(&file).map_err(|cause| Failure::Declined(cause.to_string()))?;
        prebuilt_files.lock().expect("no thread panicked").push(file);
        Ok(Product { bytes, note: None })
    };
    let compact = |job: &Job| {
        let mut settings = shrinking.clone();
        settings.options.keep_only = job.keep.map(|names| names.iter().cloned().collect());
        let shrunk = settings.shrink(&root.join(job.path), job.bytes).map_err(|cause| match cause {
            sotrim_lift::recover::Error::Bug(bug) => Failure::Bug(bug.to_string()),
            other => Failure::Declined(other.to_string()),
        })?;
        Ok(Product { bytes: shrunk.bytes, note: shrunk.report.reason })
    };

    let pool = pipeline::thread_pool(matches.get_one("threads").copied())?;
    let image = pool.install(|| Image::read(root, &settings, &progress))?;
    let compacted = pool.install(|| image.compact(&[&prebuilt, &compact], &progress))?;
    let report = compacted.report();
    let side_files = match (path("ninja"), path("version-scripts")) {
        (Some(file), _) => plan(matches, &compacted, file, output)?,
        (None, Some(folder)) => {
            compacted.version_scripts().into_iter().map(|(name, script)| (folder.join(name), script)).collect()
        }
        (None, None) => Vec::new(),
    };
    let written = || side_files.iter().map(|(path, _)| path).chain(path("stats"));
    written().try_for_each(|file| refuse_inside(file, &[root, output]))?;
    overwrite::refuse(written(), keep_files.iter().chain(&prebuilt_files.into_inner().expect("no thread panicked")))?;

    if path("ninja").is_some() {
        side_files.iter().try_for_each(|(path, bytes)| write(path, bytes))?;
    } else {
        // These come first, so that a mistake in their paths leaves no image behind.
        let stats = path("stats").map(|file| Staged::new(file, &report.to_json(), Mode::Text)).transpose()?;
        side_files.iter().try_for_each(|(path, bytes)| write(path, bytes))?;
        compacted.write(&destination, &progress)?;
        stats.map(Staged::commit).transpose()?;
    }
    bar.finish_and_clear();
    report.warnings.iter().for_each(|warning| complain("sotrim", "warning", warning));
    if path("version-scripts").is_some() && !drop_exports {
        complain("sotrim", "note", "without --drop-exports, the version scripts keep every export");
    }
    match path("ninja") {
        _ if quiet => {}
        Some(file) => print(&format!("To make {}, run: ninja -f {}\n", output.display(), file.display())),
        None => print(&report.to_string()),
    }
    Ok(ExitCode::SUCCESS)
}

/// Nothing is written into the root, and the copy holds only what the root does.
fn refuse_inside(path: &Path, folders: &[&PathBuf]) -> Result<(), Error> {
    let real = real_path(path)?;
    for folder in folders {
        if real.starts_with(real_path(folder)?) {
            return Err(Error::usage(format!("{} must lie outside {}", path.display(), folder.display())));
        }
    }
    Ok(())
}

/// The steps' lists, and then the Ninja file.
fn plan(matches: &ArgMatches, compacted: &Compacted, file: &Path, output: &Path) -> Result<Vec<NamedFile>, Error> {
    let mut image_options = Vec::new();
    for name in FORWARDED {
        let word = |value: &OsStr| OsString::from_iter([format!("--{name}=").as_ref(), value]);
        image_options.extend(matches.get_raw(name).into_iter().flatten().map(word));
    }
    image_options.extend(
        ["drop-exports", "quiet"]
            .into_iter()
            .filter(|name| matches.get_flag(name))
            .map(|name| format!("--{name}").into()),
    );
    let scratch = real_path(file)?.with_added_extension("d");
    let report = matches.get_one::<PathBuf>("stats").map_or(Ok(scratch.join("stats.json")), |path| real_path(path))?;
    let plan = compacted.plan(&Commands {
        sotrim: &std::env::current_exe().map_err(|cause| Error::read("sotrim".as_ref(), cause))?,
        working_folder: &real_path(".".as_ref())?,
        scratch: &scratch,
        output: &real_path(output)?,
        report: &report,
        shrink_options: &shrink::words(matches),
        image_options: &image_options,
    })?;
    Ok(plan.lists.into_iter().chain([(file.into(), plan.ninja)]).collect())
}

/// A file that would not change keeps its time, so that what is built from it is not built again.
fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    if files::read_binary(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|cause| Error::write(path, cause))?;
    Staged::new(path, bytes, Mode::Text)?.commit()
}
