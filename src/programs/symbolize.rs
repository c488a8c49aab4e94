//! `sotrim symbolize`, which turns addresses and backtraces into source frames.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command};
use sotrim_dwarf::{Annotated, DebugIdentity, Symbolizer};

use super::arguments::{file, flag, path_option};
use super::{complain, print};
use crate::debug_files::usual_places;
use crate::{Error, files};

pub fn command() -> Command {
    let address = |word: &str| {
        let digits = word
            .strip_prefix("0x")
            .or(word.strip_prefix("0X"))
            .unwrap_or(word);
        u64::from_str_radix(digits, 16)
            .map_err(|_| "not a hexadecimal address; to read a backtrace, use --input")
    };
    Command::new("symbolize")
        .about("Turn addresses, a glibc backtrace or an Android tombstone into source frames")
        .arg(file(
            "LIBRARY",
            "A library that sotrim linked or shrank, or its debug file",
        ))
        .arg(
            Arg::new("ADDRESS")
                .num_args(1..)
                .value_parser(address)
                .help(
                    "One stack, innermost first, as hexadecimal offsets from the library's start",
                ),
        )
        .arg(
            path_option(
                "input",
                "FILE",
                "A text with backtraces in it. With no addresses, the default is standard input",
            )
            .short('i')
            .conflicts_with("ADDRESS"),
        )
        .arg(path_option(
            "debug-file",
            "PATH",
            "The library's debug file, or a folder that has it, if it is not beside the library",
        ))
        .arg(flag("json", "Print each stack as a line of JSON"))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let library = matches
        .get_one::<PathBuf>("LIBRARY")
        .expect("it is required");
    let (path, symbolizer) = open(
        library,
        matches
            .get_one::<PathBuf>("debug-file")
            .map(PathBuf::as_path),
    )?;
    if let Some(addresses) = matches.get_many::<u64>("ADDRESS") {
        show(
            matches,
            &symbolizer.addresses(&addresses.copied().collect::<Vec<_>>()),
        );
        return Ok(ExitCode::SUCCESS);
    }
    let input = matches
        .get_one::<PathBuf>("input")
        .map_or(Path::new("/dev/stdin"), PathBuf::as_path);
    let names = [library, &path].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    let annotated = symbolizer.annotate(
        &String::from_utf8_lossy(&files::read_text(input)?),
        &[&names[0], &names[1]],
    );
    let ours = symbolizer.identity.build_id_in_hex().unwrap_or_default();
    let mismatch = annotated
        .other_build
        .as_ref()
        .map(|id| format!("it has frames of build {id}, and {} is {ours}", names[0]));
    if annotated.stacks.is_empty() {
        return Err(Error::malformed(
            input,
            mismatch.unwrap_or(format!("it has no frame in {}", names[0])),
        ));
    }
    show(matches, &annotated);
    if let Some(mismatch) = mismatch {
        complain(
            "sotrim",
            "warning",
            &format!("{}: {mismatch}", input.display()),
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn show(matches: &ArgMatches, annotated: &Annotated) {
    if !matches.get_flag("json") {
        return print(&annotated.text);
    }
    for stack in &annotated.stacks {
        print(&(serde_json::to_string(stack).expect("a stack has no maps") + "\n"));
    }
}

/// Finds the file that has the library's address map.
fn open(library: &Path, given: Option<&Path>) -> Result<(PathBuf, Symbolizer), Error> {
    let blame = |path: &Path, cause: sotrim_dwarf::Error| Error::malformed(path, cause.to_string());
    let bytes = files::read_binary(library)?;
    let identity = DebugIdentity::of(&bytes).map_err(|cause| blame(library, cause))?;
    let candidates = match (given, Symbolizer::new(&bytes)) {
        (Some(file), _) if !file.is_dir() => vec![file.to_owned()],
        (_, Err(sotrim_dwarf::Error::NoMap)) => {
            usual_places(library, &identity, given.map(Path::to_owned).as_slice())
        }
        (_, own) => return Ok((library.into(), own.map_err(|cause| blame(library, cause))?)),
    };
    let mut refusal = None;
    for path in candidates {
        let found =
            Symbolizer::new(&files::read_binary(&path)?).map_err(|cause| blame(&path, cause));
        match found {
            Ok(found) if found.identity.build_id == identity.build_id => return Ok((path, found)),
            Ok(_) => {
                let cause = format!("its build id is not that of {}", library.display());
                refusal.get_or_insert(Error::malformed(&path, cause))
            }
            Err(error) => refusal.get_or_insert(error),
        };
    }
    Err(refusal.unwrap_or_else(|| match identity.debug_link {
        Some(name) => {
            let name = String::from_utf8_lossy(&name);
            Error::malformed(
                library,
                format!("its debug file {name} was not found; pass --debug-file"),
            )
        }
        None => blame(library, sotrim_dwarf::Error::NoMap),
    }))
}
