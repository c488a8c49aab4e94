//! Reading text files, and writing files whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;

pub const MOST_TEXT_BYTES: usize = 64 << 20;

/// The bytes of a text file, less any byte order mark. They may hold paths, so they need not be UTF-8.
pub fn read_text(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::read(path, cause))?;
    if bytes.contains(&0) {
        return Err(Error::malformed(path, "not a text file: it has NUL bytes, as UTF-16 does; save it as UTF-8"));
    }
    if bytes.len() > MOST_TEXT_BYTES {
        return Err(Error::malformed(path, format!("larger than the limit of {} MiB", MOST_TEXT_BYTES >> 20)));
    }
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}

pub const MOST_BINARY_BYTES: u64 = 4 << 30;

/// The bytes of a regular file. A device or a pipe might never end.
pub fn read_binary(path: &Path) -> Result<Vec<u8>, Error> {
    let file = fs::metadata(path).map_err(|cause| Error::read(path, cause))?;
    if !file.is_file() {
        return Err(Error::malformed(path, "not a regular file"));
    }
    if file.len() > MOST_BINARY_BYTES {
        return Err(Error::malformed(path, format!("larger than the limit of {} GiB", MOST_BINARY_BYTES >> 30)));
    }
    fs::read(path).map_err(|cause| Error::read(path, cause))
}

/// Refuses an output that would take the place of an input.
pub fn refuse_overwrite(output: &Path, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Error> {
    // A device such as `/dev/null` is written in place, and loses nothing.
    let Some(real) = output.canonicalize().ok().filter(|real| real.is_file()) else { return Ok(()) };
    if inputs.into_iter().any(|input| input.as_ref().canonicalize().is_ok_and(|input| input == real)) {
        return Err(Error::usage(format!("{} is both an input and an output", output.display())));
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub enum Mode {
    Text = 0o666,
    Executable = 0o777,
}

/// A file that is written beside its place, and is removed unless it is committed.
pub struct Staged<'a> {
    path: &'a Path,
    /// `None` for a device or pipe, which is written in place: renaming would replace `/dev/null` itself.
    temporary: Option<NamedTempFile>,
}

impl<'a> Staged<'a> {
    pub fn new(path: &'a Path, bytes: &[u8], mode: Mode) -> Result<Staged<'a>, Error> {
        let stage = || {
            let is_stream = path.starts_with("/dev/fd") || path == "/dev/stdout" || path == "/dev/stderr";
            if is_stream || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
                return File::options().append(true).open(path)?.write_all(bytes).map(|()| None);
            }
            let mut file = tempfile::Builder::new()
                .prefix(".sotrim-")
                .permissions(Permissions::from_mode(mode as u32))
                .tempfile_in(path.parent().unwrap_or(Path::new("")))
                // The temporary name would only confuse.
                .map_err(|cause| match cause.kind() {
                    io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
                    kind => kind.into(),
                })?;
            file.as_file_mut().write_all(bytes)?;
            Ok(Some(file))
        };
        Ok(Staged { path, temporary: stage().map_err(|cause| Error::write(path, cause))? })
    }

    pub fn commit(self) -> Result<(), Error> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        temporary.persist(self.path).map(drop).map_err(|failure| Error::write(self.path, failure.error))
    }
}

/// A Makefile rule that says which files `output` was made from.
pub fn dependency_rule(output: &Path, inputs: &[PathBuf]) -> Vec<u8> {
    let escape = |path: &Path| -> Vec<u8> {
        let prefix = |byte| match byte {
            b' ' | b'#' => Some(b'\\'),
            b'$' => Some(b'$'),
            _ => None,
        };
        path.as_os_str().as_bytes().iter().flat_map(|&byte| prefix(byte).into_iter().chain([byte])).collect()
    };
    let mut rule = [&escape(output), b":".as_slice()].concat();
    for input in inputs {
        rule.extend([b" \\\n ".as_slice(), &escape(input)].concat());
    }
    rule.push(b'\n');
    // An empty rule for each input keeps make going after one is deleted.
    for input in inputs {
        rule.extend([b"\n".as_slice(), &escape(input), b":\n"].concat());
    }
    rule
}
