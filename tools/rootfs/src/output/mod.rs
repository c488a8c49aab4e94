//! Where the copy goes: a folder, a tar, or a tar through a pipe.

mod folder;
mod tar;

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use sotrim_archive::Compression;

pub(crate) use self::tar::in_layer;
use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::tree::{EntryId, Tree, TreeEntry};
use folder::OutputFolder;

/// Of the files that change, each under the first of its names.
pub(crate) type NewContents<'a> = FxHashMap<EntryId, &'a [u8]>;

/// The absolute form of a path whose last parts may not exist yet, with no links in it.
pub fn real_path(path: &Path) -> Result<PathBuf, Error> {
    let absolute = std::path::absolute(path).writing(path)?;
    let mut real = PathBuf::new();
    for part in &absolute {
        if part == ".." {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}

pub struct Output(Destination);

enum Destination {
    Folder(OutputFolder),
    Tar(PathBuf, Compression),
    /// A pipe or a device, which is written in place.
    Stream(PathBuf, Compression),
    StandardOutput,
}

impl Output {
    pub fn new(path: &Path) -> Result<Output, Error> {
        if ["-", "/dev/stdout", "/dev/fd/1"]
            .iter()
            .any(|it| path == *it)
        {
            if io::stdout().is_terminal() {
                let cause = io::Error::other("it is a terminal, which is no place for a tar");
                return Err(Error::Write("standard output".into(), cause));
            }
            return Ok(Output(Destination::StandardOutput));
        }
        let is_stream = path
            .metadata()
            .is_ok_and(|it| !it.is_file() && !it.is_dir());
        Ok(Output(match Compression::of_tar_named(path) {
            named if is_stream => {
                Destination::Stream(path.into(), named.unwrap_or(Compression::None))
            }
            Some(compression) if !path.is_dir() => {
                let real = real_path(path)?;
                real.parent().unwrap_or(&real).metadata().writing(path)?;
                Destination::Tar(real, compression)
            }
            None if !path.is_dir()
                && path.with_extension("").extension() == Some("tar".as_ref()) =>
            {
                let cause =
                    io::Error::other("sotrim compresses a tar only to .gz, .xz, .zst or .bz2");
                return Err(Error::Write(path.into(), cause));
            }
            _ => Destination::Folder(OutputFolder::new(path)?),
        }))
    }

    pub fn is_standard_output(&self) -> bool {
        matches!(self.0, Destination::StandardOutput)
    }

    /// After an error, a folder or a file is as it was. Returns the warnings.
    pub(crate) fn write(
        &self,
        tree: &Tree,
        contents: &NewContents,
        progress: ShowProgress,
    ) -> Result<Vec<String>, Error> {
        let pack = |output: &mut dyn Write, compression: Compression, path: &Path| {
            let mut encoder = compression.encoder(BufWriter::new(output)).writing(path)?;
            let warnings = tar::write(tree, contents, (&mut encoder, path), progress)?;
            encoder
                .finish()
                .and_then(|mut it| it.flush())
                .writing(path)?;
            Ok(warnings)
        };
        match &self.0 {
            Destination::Folder(folder) => folder.fill(tree, contents, progress).map(|()| vec![]),
            Destination::StandardOutput => pack(
                &mut io::stdout().lock(),
                Compression::None,
                "standard output".as_ref(),
            ),
            Destination::Stream(path, compression) => {
                let mut stream = File::options().write(true).open(path).writing(path)?;
                pack(&mut stream, *compression, path)
            }
            Destination::Tar(path, compression) => {
                let mut file = tempfile::Builder::new()
                    .prefix(".sotrim-")
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(path.parent().unwrap_or(path))
                    .writing(path)?;
                let warnings = pack(file.as_file_mut(), *compression, path)?;
                file.persist(path).writing(path)?;
                Ok(warnings)
            }
        }
    }
}

/// For an entry that has no attributes of its own.
fn plain_mode(entry: &TreeEntry) -> u32 {
    if entry.is_folder() { 0o755 } else { 0o644 }
}
