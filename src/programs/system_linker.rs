//! Hands a link that sotrim does not make to another linker, since a build has one linker for all.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use sotrim_lift::Flavour;

use crate::Error;
use crate::args::spec::Dialect;
use crate::args::{CommandLine, GCC_PLUGIN, response};
use crate::error::Cause;

/// The programs that this link has passed through. One of them may be a copy of sotrim-ld, or a
/// script that runs it.
const TRIED: &str = "SOTRIM_TRIED_LINKERS";

/// A longer command line came from a response file, and goes on in one.
const MOST_ARGUMENT_BYTES: usize = 100_000;

pub fn run(line: &CommandLine) -> Result<ExitCode, Error> {
    let mut tried = folders(TRIED);
    tried.extend(env::current_exe().and_then(std::fs::canonicalize));
    let (linker, real) = candidates(line)
        .into_iter()
        .filter(|path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
        .filter_map(|path| path.canonicalize().ok().map(|real| (path, real)))
        .find(|(_, real)| !tried.contains(real))
        .ok_or(Error::new(Cause::NoSystemLinker))?;
    let is_lld = real
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains("lld"));
    tried.push(real);

    let words = line.words_for(if is_lld { Dialect::Lld } else { Dialect::Gnu });
    let spawn = || {
        let mut command = Command::new(&linker);
        command.env(
            TRIED,
            env::join_paths(&tried).map_err(std::io::Error::other)?,
        );
        if words.iter().map(|word| word.len() + 1).sum::<usize>() <= MOST_ARGUMENT_BYTES {
            return command.args(&words).status();
        }
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(&response::join(&words))?;
        command
            .arg(OsString::from_iter(["@".as_ref(), file.path().as_os_str()]))
            .status()
    };
    let status = spawn().map_err(|cause| Error::new(Cause::SystemLinker(linker.clone(), cause)))?;
    Ok(if status.success() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Best first: the linker that the driver would have run, unless clang would have run GNU ld and
/// only lld will do.
fn candidates(line: &CommandLine) -> Vec<PathBuf> {
    let path = folders("PATH");
    let on_path = |name: &Path| {
        path.iter()
            .map(|folder| folder.join(name))
            .collect::<Vec<_>>()
    };
    if let Some(chosen) = env::var_os("SOTRIM_SYSTEM_LD")
        .filter(|chosen| !chosen.is_empty())
        .map(PathBuf::from)
    {
        return if chosen.components().count() > 1 {
            vec![chosen]
        } else {
            on_path(&chosen)
        };
    }
    let lld = ["ld.lld-22", "ld.lld"]
        .into_iter()
        .flat_map(|name| on_path(name.as_ref()));
    // gcc lists the folders that hold its own target's tools.
    let gcc_own = folders("COMPILER_PATH")
        .into_iter()
        .map(|folder| folder.join("ld"));
    let of_target = gcc_own.chain(
        line.triples()
            .into_iter()
            .flat_map(|triple| on_path(format!("{triple}-ld").as_ref())),
    );
    let any = ["ld.bfd", "ld"]
        .into_iter()
        .flat_map(|name| on_path(name.as_ref()));
    let needs_lld =
        || line.has_plugin("LLVMgold.so") || line.has_lld_options() || line.paths().any(is_bitcode);
    match line.flavour() {
        Flavour::Gnu if line.has_plugin(GCC_PLUGIN) => of_target.chain(any).chain(lld).collect(),
        Flavour::Gnu if !needs_lld() => of_target.chain(lld).chain(any).collect(),
        _ => lld.chain(of_target).chain(any).collect(),
    }
}

fn is_bitcode(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && File::open(path)
            .and_then(|mut file| file.read_exact(&mut magic))
            .is_ok()
        && magic == *b"BC\xc0\xde"
}

fn folders(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable)
        .map(|list| env::split_paths(&list).collect())
        .unwrap_or_default()
}
