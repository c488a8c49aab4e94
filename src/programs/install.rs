//! `sotrim install`, which compiles portable bitcode for one device.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command};
use indicatif::ProgressBar;

use super::arguments::{file, flag, option, output, path_option, quiet, threads};
use super::{print, warn};
use crate::{Error, Install, Report};

pub fn command() -> Command {
    Command::new("install")
        .about("Compile portable bitcode into the smallest library for one device")
        .arg(file("INPUT", "Libraries from `sotrim cc -shared`, in any order").num_args(1..))
        .arg(output("PATH", "The library to write, or a folder in which each gets its soname"))
        .arg(option("target", "TRIPLE", "Such as aarch64-linux-gnu or aarch64-linux-android24 [default: this machine]"))
        .args(device_options())
}

/// The options that `sotrim apk` has too.
pub(super) fn device_options() -> Vec<Arg> {
    vec![
        path_option(
            "sysroot",
            "DIR",
            "Holds the target's shared libraries [default: /usr/TRIPLE for a foreign target]",
        ),
        path_option("library-path", "DIR", "Look for needed libraries here first").short('L').action(ArgAction::Append),
        option("cpu", "NAME", "The device's CPU, by LLVM's name [default: the target's oldest]"),
        option("features", "LIST", "Features to add or take away, such as +neon or -neon").allow_hyphen_values(true),
        option("effort", "LEVEL", "How long to work on the size").value_parser(["fast", "default", "max"]),
        option("memory-limit", "SIZE", "Plan to stay within this much memory, such as 512M or 2G").value_parser(size),
        threads(),
        flag("verify", "Check the model after each pass, and the written library against it"),
        quiet("Print no progress or sizes"),
    ]
}

fn size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G"]
        .iter()
        .position(|letter| ["", "B", "iB"].iter().any(|end| unit.eq_ignore_ascii_case(&format!("{letter}{end}"))));
    let bytes = power.zip(digits.parse::<u64>().ok()).and_then(|(power, number)| number.checked_mul(1 << (10 * power)));
    bytes.ok_or("expected a whole number of bytes, or one followed by K, M or G")
}

/// Applies the [`device_options`].
pub(super) fn for_device(mut install: Install, matches: &ArgMatches) -> Install {
    let text = |name| matches.get_one::<String>(name).map(String::as_str);
    if let Some(folder) = matches.get_one::<PathBuf>("sysroot") {
        install = install.sysroot(folder);
    }
    install = matches.get_many::<PathBuf>("library-path").into_iter().flatten().fold(install, Install::library_path);
    install = text("cpu").into_iter().fold(install, Install::cpu);
    install = text("features").into_iter().fold(install, Install::features);
    install = matches.get_one("memory-limit").copied().into_iter().fold(install, Install::memory_limit);
    install = matches.get_one("threads").copied().into_iter().fold(install, Install::threads);
    install = match text("effort") {
        Some("fast") => install.fast(),
        Some("max") => install.exhaustive(),
        _ => install,
    };
    if matches.get_flag("verify") { install.verify() } else { install }
}

/// Runs it behind a spinner, which draws nothing unless standard error is a terminal.
pub(super) fn run_shown(install: Install, matches: &ArgMatches) -> Result<Vec<Report>, Error> {
    let spinner = if matches.get_flag("quiet") { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    spinner.enable_steady_tick(Duration::from_millis(100));
    let outcome = install.run(&|progress| {
        spinner.set_message(format!("{}: {}", progress.soname, progress.task));
        ControlFlow::Continue(())
    });
    spinner.finish_and_clear();
    outcome
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let host = sotrim_portable::Target::host().map(|host| host.folder_name());
    let target = matches.get_one::<String>("target").or(host.as_ref()).ok_or(Error::usage("--target is needed"))?;
    let mut install = for_device(Install::new(target)?, matches);
    let inputs: Vec<&PathBuf> = matches.get_many("INPUT").into_iter().flatten().collect();
    let output: &PathBuf = matches.get_one("output").expect("clap demands it");
    let is_folder = inputs.len() > 1 || output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/");
    let mut outputs = Vec::new();
    for input in inputs {
        let path = if is_folder { output.join(Install::soname(input)?) } else { output.clone() };
        install = install.library(input, &path);
        outputs.push(path);
    }

    for (report, path) in run_shown(install, matches)?.iter().zip(outputs) {
        warn("sotrim", report);
        if !matches.get_flag("quiet") {
            print(&format!("{:>11} bytes  {}\n", report.output_bytes, path.display()));
        }
    }
    Ok(ExitCode::SUCCESS)
}
