//! `sotrim manuals`, which writes the man pages and shell completions of both programs for a
//! package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use sotrim_passes::Pass;

use super::ld;
use crate::Error;
use crate::args::spec::Takes;
use crate::files::{FileMode, Staged};

pub const NAME: &str = "manuals";
const SOURCE: &str = concat!("sotrim ", env!("CARGO_PKG_VERSION"));

pub fn command() -> Command {
    let folder = Arg::new("FOLDER")
        .required(true)
        .value_parser(value_parser!(PathBuf));
    Command::new(NAME)
        .hide(true)
        .about("Write man pages and shell completions")
        .arg(folder.help("Such as /usr/share"))
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let share = matches
        .get_one::<PathBuf>("FOLDER")
        .expect("clap demands it");
    let mut sotrim = super::command().disable_help_subcommand(true);
    sotrim.build();
    write_pages(share, &sotrim)?;
    write(
        &share.join("man/man1/sotrim-ld.1"),
        linker_page().render().as_bytes(),
    )?;
    for mut program in [super::command(), linker_words()] {
        let name = program.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/vendor-completions/_{name}")),
            (
                Shell::Fish,
                format!("fish/vendor_completions.d/{name}.fish"),
            ),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut program, &name, &mut script);
            write(&share.join(file), &script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|cause| Error::write(path, cause))?;
    Staged::new(path, bytes, FileMode::Text)?.commit()
}

fn write_pages(share: &Path, command: &Command) -> Result<(), Error> {
    let (man, mut page) = (Man::new(command.clone()).source(SOURCE), Vec::new());
    let path = share.join("man/man1").join(man.get_filename());
    man.render(&mut page)
        .map_err(|cause| Error::write(&path, cause))?;
    write(&path, &page)?;
    command
        .get_subcommands()
        .try_for_each(|subcommand| write_pages(share, subcommand))
}

/// clap cannot spell a linker's options, so this page is not made from a [`Command`].
fn linker_page() -> Roff {
    let mut page = Roff::new();
    page.control("TH", ["sotrim-ld", "1", " ", SOURCE]);
    page.control("SH", ["NAME"]).text([roman(
        "sotrim-ld - a linker that makes ELF shared libraries smaller",
    )]);
    page.control("SH", ["SYNOPSIS"])
        .text([bold("sotrim-ld -shared"), roman(" [options] file...")]);
    page.control("SH", ["DESCRIPTION"])
        .text([roman(ld::CONVENTIONS)]);
    let options = ld::honoured()
        .map(|spec| (spec.spelling, spec.help))
        .collect();
    let passes = Pass::ALL
        .iter()
        .map(|pass| (pass.name(), pass.summary()))
        .collect();
    let sections: [(&str, Vec<(&str, &str)>); 2] = [("OPTIONS", options), ("PASSES", passes)];
    for (heading, rows) in sections {
        page.control("SH", [heading]);
        for (name, meaning) in rows {
            page.control("TP", [])
                .text([bold(name)])
                .text([roman(meaning)]);
        }
    }
    page.control("SH", ["SEE ALSO"])
        .text([bold("sotrim"), roman("(1)")]);
    page
}

/// The linker's long options, each of which may be given with two dashes.
fn linker_words() -> Command {
    let options = ld::honoured().flat_map(|spec| {
        let action = if matches!(spec.takes(), Takes::Value(_)) {
            ArgAction::Append
        } else {
            ArgAction::SetTrue
        };
        let long = spec.names().filter(|name| name.len() > 1);
        long.map(move |name| {
            Arg::new(name)
                .long(name)
                .help(spec.help)
                .action(action.clone())
        })
    });
    let inputs = Arg::new("FILE")
        .action(ArgAction::Append)
        .value_hint(ValueHint::FilePath);
    Command::new("sotrim-ld")
        .disable_help_flag(true)
        .args(options)
        .arg(inputs)
}
