//! `sotrim check`, which holds libraries to a loader's rules.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, Command, value_parser};
use sotrim_elf::Loader;

use super::arguments::{file, option};
use super::{complain, print};
use crate::{Error, files};

pub fn command() -> Command {
    let loader = option(
        "loader",
        "LOADER",
        "Such as glibc-2.36, musl-1.2.4 or android-24",
    );
    Command::new("check")
        .about("Test libraries against a loader's rules, and name each one that is broken")
        .arg(file("LIBRARY", "From any linker").num_args(1..))
        .arg(loader.required(true).value_parser(value_parser!(Loader)))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let loader = *matches.get_one::<Loader>("loader").expect("it is required");
    let (mut is_unreadable, mut is_broken) = (false, false);
    for path in matches
        .get_many::<PathBuf>("LIBRARY")
        .expect("it is required")
    {
        match check(path, loader) {
            Ok(passes) => is_broken |= !passes,
            Err(error) => {
                complain("sotrim", "error", &error.to_string());
                is_unreadable = true;
            }
        }
    }
    Ok(match (is_unreadable, is_broken) {
        (true, _) => ExitCode::FAILURE,
        (false, true) => ExitCode::from(3),
        (false, false) => ExitCode::SUCCESS,
    })
}

fn check(path: &Path, loader: Loader) -> Result<bool, Error> {
    let bytes = files::read_binary(path)?;
    let violations = |loader| {
        sotrim_elf::check(&bytes, loader).map_err(|cause| Error::malformed(path, cause.to_string()))
    };
    let (name, broken) = (path.display(), violations(loader)?);
    for violation in broken.iter() {
        print(&format!("{name}: {violation}\n"));
    }
    if broken.is_empty() {
        print(&format!("{name}: keeps the rules of {loader}\n"));
    }
    // An app for one API level is installed on the later ones too.
    if matches!(loader, Loader::Android(_)) {
        let later = violations(Loader::STRICTEST_ANDROID)?;
        for violation in later
            .iter()
            .filter(|later| broken.iter().all(|now| now.rule != later.rule))
        {
            complain(
                "sotrim",
                "warning",
                &format!("{name}: on later versions of Android, {violation}"),
            );
        }
    }
    Ok(broken.is_empty())
}
