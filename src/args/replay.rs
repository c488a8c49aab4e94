//! The command line that repeats a link from what `--reproduce` packed.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use sotrim_lift::{Flavour, place_in_snapshot};

use super::CommandLine;
use super::spec::{self, Arg, Meaning};

/// The files of these are read apart from the inputs, so `--snapshot` does not find them.
const READ: [&str; 6] = [
    "keep-functions-from",
    "lto-cs-profile-file",
    "lto-sample-profile",
    "profile",
    "retain-symbols-file",
    "symbol-ordering-file",
];
/// These write into the unpacked folder, wherever they wrote before.
const WRITTEN: [&str; 7] = [
    "Map",
    "debug-file",
    "dependency-file",
    "opt-remarks-filename",
    "output",
    "report",
    "stats",
];

pub fn words(line: &CommandLine) -> Vec<OsString> {
    let mut words: Vec<OsString> = vec!["--snapshot=.".into(), "--shared".into()];
    for Arg {
        words: own,
        meaning,
    } in spec::scan(&line.0.words)
    {
        let (name, value) = match meaning {
            Meaning::Option(_, spec, value) if !value.is_empty() => (spec.long_name(), value),
            _ => ("", OsStr::new("")),
        };
        let with = |value: &OsStr| [format!("--{name}=").as_ref(), value].join(OsStr::new(""));
        match name {
            "reproduce" => {}
            "output" => words.extend(["-o".into(), file_name(value).into()]),
            _ if READ.contains(&name) => {
                words.push(with(place_in_snapshot(value.as_ref()).as_ref()))
            }
            _ if WRITTEN.contains(&name) => words.push(with(file_name(value))),
            _ => words.extend_from_slice(own),
        }
    }
    if let Some(path) = std::env::var_os("LD_RUN_PATH").filter(|path| !path.is_empty())
        && line.flavour() == Flavour::Gnu
        && !line.has("rpath")
        && !line.has("R")
    {
        words.extend(["--rpath".into(), path]);
    }
    words
}

fn file_name(path: &OsStr) -> &OsStr {
    Path::new(path).file_name().unwrap_or(".".as_ref())
}
