//! `sotrim install`, which compiles portable bitcode for one device.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::arguments::{
    driver_arguments, driver_options, file, option, output, path_option, quiet, words,
};
use super::{print, progress, warn};
use crate::debug_files::Destination;
use crate::{Error, Install, Report, pipeline};

/// The options of the driver that it offers.
const DRIVER_OPTIONS: [&str; 8] = [
    "effort",
    "instrument",
    "profile",
    "stacks",
    "threads",
    "verify",
    "no-verify",
    "time",
];

pub fn command() -> Command {
    Command::new("install")
        .about("Compile portable bitcode into the smallest library for one device")
        .arg(file("INPUT", "Libraries from `sotrim cc -shared`, in any order").num_args(1..))
        .arg(output(
            "PATH",
            "The library to write, or a folder in which each gets its soname",
        ))
        .arg(option(
            "target",
            "TRIPLE",
            "Such as aarch64-linux-gnu or aarch64-linux-android24 [default: this machine]",
        ))
        .arg(path_option(
            "debug-file",
            "PATH",
            "Write a debug file here, or each by its build id if this is a folder",
        ))
        .args(device_options())
        .args(
            driver_arguments()
                .filter(|argument| DRIVER_OPTIONS.contains(&argument.get_id().as_str())),
        )
}

/// The options that `sotrim apk` has too.
pub(super) fn device_options() -> Vec<Arg> {
    vec![
        path_option(
            "sysroot",
            "DIR",
            "Holds the target's shared libraries [default: /usr/TRIPLE for a foreign target]",
        ),
        path_option(
            "library-path",
            "DIR",
            "Look for needed libraries here first",
        )
        .short('L')
        .action(ArgAction::Append),
        option(
            "cpu",
            "NAME",
            "The device's CPU, by LLVM's name [default: the target's oldest]",
        ),
        option(
            "features",
            "LIST",
            "Features to add or take away, such as +neon or -neon",
        )
        .allow_hyphen_values(true),
        option(
            "memory-limit",
            "SIZE",
            "Plan to stay within this much memory, such as 512M or 2G",
        )
        .value_parser(size),
        quiet("Print no progress or sizes"),
    ]
}

fn size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let power = ["", "K", "M", "G"].iter().position(|letter| {
        ["", "B", "iB"]
            .iter()
            .any(|end| unit.eq_ignore_ascii_case(&format!("{letter}{end}")))
    });
    let bytes = power
        .zip(digits.parse::<u64>().ok())
        .and_then(|(power, number)| number.checked_mul(1 << (10 * power)));
    bytes.ok_or("expected a whole number of bytes, or one followed by K, M or G")
}

/// Applies the [`device_options`], and those of the driver.
pub(super) fn for_device(
    mut install: Install,
    matches: &ArgMatches,
    pipeline: &pipeline::Options,
) -> Install {
    if let Some(folder) = matches.get_one::<PathBuf>("sysroot") {
        install = install.sysroot(folder);
    }
    for folder in matches
        .get_many::<PathBuf>("library-path")
        .into_iter()
        .flatten()
    {
        install = install.library_path(folder);
    }
    if let Some(cpu) = matches.get_one::<String>("cpu") {
        install = install.cpu(cpu);
    }
    if let Some(features) = matches.get_one::<String>("features") {
        install = install.features(features);
    }
    if let Some(&bytes) = matches.get_one("memory-limit") {
        install = install.memory_limit(bytes);
    }
    // The installer acts on these itself.
    let is_own =
        |argument: &Arg| ["effort", "instrument", "profile"].contains(&argument.get_id().as_str());
    let forwarded = driver_arguments().filter(|argument| !is_own(argument));
    install.with_driver_options(pipeline, words(matches, forwarded))
}

/// Runs it behind a spinner, which draws nothing unless standard error is a terminal.
pub(super) fn run_shown(install: Install, shown: bool) -> Result<Vec<Report>, Error> {
    let spinner = progress::spinner(shown);
    let outcome = install.run(&|progress| {
        spinner.set_message(format!("{}: {}", progress.soname, progress.task));
        ControlFlow::Continue(())
    });
    spinner.finish_and_clear();
    outcome
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let host = sotrim_portable::InstallTarget::host().map(|host| host.folder_name());
    let target = matches
        .get_one::<String>("target")
        .or(host.as_ref())
        .ok_or(Error::usage("--target is needed"))?;
    let pipeline = driver_options(matches)?;
    let mut install = for_device(Install::new(target)?, matches, &pipeline);
    let inputs: Vec<&PathBuf> = matches.get_many("INPUT").into_iter().flatten().collect();
    let output: &PathBuf = matches.get_one("output").expect("clap demands it");
    let is_folder = inputs.len() > 1
        || output.is_dir()
        || output.as_os_str().as_encoded_bytes().ends_with(b"/");
    if let Some(path) = matches.get_one::<PathBuf>("debug-file") {
        install = match Destination::new(path, inputs.len() > 1) {
            Destination::File(path) => install.debug_file(path),
            Destination::Folder(path) => install.debug_folder(path),
        };
    }
    let mut outputs = Vec::new();
    for input in inputs {
        let path = if is_folder {
            output.join(Install::soname(input)?)
        } else {
            output.clone()
        };
        install = install.library(input, &path);
        outputs.push(path);
    }

    for (report, path) in run_shown(install, !matches.get_flag("quiet"))?
        .iter()
        .zip(outputs)
    {
        warn("sotrim", report);
        if !matches.get_flag("quiet") {
            print(&format!(
                "{:>11} bytes  {}\n",
                report.output_bytes,
                path.display()
            ));
        }
    }
    pipeline.timer.print();
    Ok(ExitCode::SUCCESS)
}
