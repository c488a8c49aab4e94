//! Where a name of a library or a script leads.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::elf::ELFMAG;
use sotrim_elf::script::VersionScript;
use sotrim_isa::Arch;

use super::InputArena;
use crate::link::script::{output_format, parse_inputs};
use crate::link::{Error, Flavour, Options};

/// Expands a leading `=` or `$SYSROOT`.
pub(super) fn in_sysroot(path: &Path, options: &Options) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let Some(rest) = bytes
        .strip_prefix(b"=")
        .or_else(|| bytes.strip_prefix(b"$SYSROOT"))
    else {
        return path.to_owned();
    };
    let root = options
        .sysroot
        .as_deref()
        .unwrap_or(Path::new(""))
        .as_os_str();
    OsString::from_iter([root, OsStr::new("/"), OsStr::from_bytes(rest)]).into()
}

/// Those of `-L`, and then the ones that GNU ld knows by itself. gcc counts on it for
/// `/usr/local/lib`.
pub(super) fn search_paths(options: &Options) -> Vec<PathBuf> {
    let mut folders = options.search_paths.clone();
    if let (Flavour::Gnu, false, Some(arch)) = (
        options.flavour,
        options.no_default_search_paths,
        options.arch,
    ) {
        let (triple, width) = (
            arch.names().multiarch[0],
            (8 * arch.convention().pointer_size).to_string(),
        );
        for suffix in [&format!("/{triple}"), &width, ""] {
            folders.extend(
                ["/usr/local", "", "/usr"].map(|prefix| format!("={prefix}/lib{suffix}").into()),
            );
        }
        folders.push(format!("=/usr/{triple}/lib").into());
    }
    folders
        .iter()
        .map(|folder| in_sysroot(folder, options))
        .collect()
}

/// Whether the file is a shared library, an archive or a script for another machine than `arch`.
/// Folders are shared between machines, so a search passes over those.
pub(super) fn is_foreign(path: &Path, arch: Arch, store: &InputArena) -> bool {
    /// A script names its format near its start.
    const START: u64 = 4096;
    let is_foreign_elf = |bytes: &[u8]| {
        let header = bytes
            .get(..20)
            .filter(|header| header.starts_with(&ELFMAG))?;
        Some(
            Arch::from_elf(
                u16::from_le_bytes([header[18], header[19]]),
                header[4].saturating_mul(4),
            ) != Some(arch),
        )
    };
    let mut start = Vec::new();
    if std::fs::File::open(path)
        .and_then(|file| file.take(START).read_to_end(&mut start))
        .is_err()
    {
        return false;
    }
    let by_first_member = || {
        let bytes = store.read(path).ok()?;
        let archive = object::read::archive::ArchiveFile::parse(bytes).ok()?;
        archive
            .members()
            .map_while(Result::ok)
            .find_map(|member| is_foreign_elf(member.data(bytes).ok()?))
    };
    let own_format = arch.names().bfd_format;
    let by_format =
        || output_format(&String::from_utf8_lossy(&start)).map(|format| format != own_format);
    if start.starts_with(&object::archive::MAGIC) {
        return by_first_member() == Some(true);
    }
    is_foreign_elf(&start).or_else(by_format) == Some(true)
}

/// Finds the script that `-T` names, and checks that it has only commands that an input may have.
pub fn find_script(name: &Path, options: &Options) -> Result<PathBuf, Error> {
    let in_folders = search_paths(options)
        .into_iter()
        .map(|folder| folder.join(name));
    let path = [name.to_owned()]
        .into_iter()
        .chain(in_folders)
        .find(|path| options.on_disk(path).is_file())
        .unwrap_or(name.to_owned());
    let store = InputArena::default();
    let text = String::from_utf8_lossy(store.open(&path, options)?);
    parse_inputs(
        &path.display().to_string(),
        &text,
        options.flavour,
        &mut VersionScript::default(),
    )?;
    Ok(path)
}
