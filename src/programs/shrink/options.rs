//! The options that `sotrim shrink` shares with `sotrim image` and `sotrim apk`.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, value_parser};
use glob::Pattern;
use sotrim_cfg::Effort;
use sotrim_elf::Loader;

use crate::debug_files::Destination;
use crate::programs::arguments::{driver_arguments, driver_options, flag, option, path_option};
use crate::shrink::{DebugOptions, Depth, Options, Previous};
use crate::{Error, pipeline};

/// What `sotrim image` and `sotrim apk` have too.
pub fn common_arguments() -> impl Iterator<Item = Arg> {
    let exclude = option(
        "exclude",
        "GLOB",
        "Copy a file with such a file name or soname unchanged",
    );
    let previous = "Keep code where this earlier output has it, so that a binary patch is small";
    let own = [
        path_option("previous", "PATH", previous).action(ArgAction::Append),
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
pub fn debug_arguments(destination: &'static str) -> [Arg; 2] {
    let source = "The input's own debug file, or a folder of them by build id";
    [
        path_option("debug-file", "PATH", destination),
        path_option("input-debug", "PATH", source)
            .action(ArgAction::Append)
            .requires("debug-file"),
    ]
}

pub const DEBUG_FOLDER: &str = "Write debug files into this folder, by their build ids";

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
pub fn device_arguments() -> [Arg; 2] {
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

/// What the [`common_arguments`] ask for, apart from those of the driver.
pub fn options(
    matches: &ArgMatches,
    loader: Option<Loader>,
    is_for_several: bool,
) -> Result<Options, Error> {
    let depth = if matches.get_flag("keep-code") {
        Depth::Tables
    } else {
        Depth::Full
    };
    let previous: Vec<PathBuf> = matches
        .get_many("previous")
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    Ok(Options {
        previous: Previous::read(&previous)?.into(),
        loader,
        depth,
        page_size: None,
        debug: debug_options(matches, is_for_several),
        exclude: matches
            .get_many("exclude")
            .into_iter()
            .flatten()
            .cloned()
            .collect(),
    })
}

/// The same, with the [`device_arguments`].
pub fn device_options(matches: &ArgMatches, is_for_several: bool) -> Result<Options, Error> {
    Ok(Options {
        page_size: matches.get_one("page-size").copied(),
        ..options(matches, matches.get_one("loader").copied(), is_for_several)?
    })
}

/// The driver's options, for a command that links nothing.
pub fn linkless_driver_options(matches: &ArgMatches) -> Result<pipeline::Options, Error> {
    let options = driver_options(matches)?;
    if options.passes.effort == Effort::Max {
        return Err(Error::usage(
            "--effort=max searches the options of a link; pass fast or default",
        ));
    }
    Ok(options)
}
