//! `sotrim check`, which holds files to a loader's rules, or to what an image exports.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, Command, value_parser};
use sotrim_archive::Package;
use sotrim_elf::Loader;
use sotrim_rootfs::{Addition, Input};

use super::arguments::{file, option, path_option};
use super::{complain, print};
use crate::{Error, files};

pub fn command() -> Command {
    let loader = option(
        "loader",
        "LOADER",
        "Such as glibc-2.36, musl-1.2.4 or android-24",
    );
    Command::new("check")
        .about("Test libraries against a loader's rules, or later files against an image")
        .arg(
            file(
                "FILE",
                "A library or a program. With --root, also a package",
            )
            .num_args(1..),
        )
        .arg(
            loader
                .required_unless_present("root")
                .value_parser(value_parser!(Loader)),
        )
        .arg(path_option(
            "root",
            "IMAGE",
            "Say whether everything still resolves once the files are added to this image",
        ))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let paths: Vec<&PathBuf> = matches.get_many("FILE").expect("it is required").collect();
    let (mut is_unreadable, mut is_broken) = (false, false);
    if let Some(&loader) = matches.get_one::<Loader>("loader") {
        for path in &paths {
            match check(path, loader) {
                Ok(passes) => is_broken |= !passes,
                Err(error) => {
                    complain("sotrim", "error", &error.to_string());
                    is_unreadable = true;
                }
            }
        }
    }
    if let Some(image) = matches
        .get_one::<PathBuf>("root")
        .filter(|_| !is_unreadable)
    {
        is_broken |= !resolves(image, &paths)?;
    }
    Ok(match (is_unreadable, is_broken) {
        (true, _) => ExitCode::FAILURE,
        (false, true) => ExitCode::from(3),
        (false, false) => ExitCode::SUCCESS,
    })
}

fn resolves(image: &Path, paths: &[&PathBuf]) -> Result<bool, Error> {
    let [root] = &Input::open(image)?.roots()[..] else {
        return Err(Error::malformed(image, "it holds several images; save one"));
    };
    let additions = paths
        .iter()
        .map(|path| Ok((path.as_path(), addition(path)?)));
    let unresolved = root.unresolved_after(additions.collect::<Result<_, Error>>()?)?;
    for it in &unresolved {
        let file = it.file.to_string_lossy();
        print(&format!("{}: {}\n", file.escape_debug(), it.fault));
    }
    if unresolved.is_empty() {
        for path in paths {
            print(&format!(
                "{}: resolves in {}\n",
                path.display(),
                image.display()
            ));
        }
    }
    Ok(unresolved.is_empty())
}

fn addition(path: &Path) -> Result<Addition, Error> {
    let bytes = files::read_binary(path)?;
    if !Package::starts_as_one(&bytes) {
        return Ok(Addition::File(bytes));
    }
    let (package, files) =
        Package::read(&bytes).map_err(|cause| Error::malformed(path, cause.to_string()))?;
    Ok(package
        .into_root_files()
        .map_or(Addition::Apart(files), Addition::AtTop))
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
