//! Reading text files, and writing files whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::XattrFlags;
use tempfile::NamedTempFile;

use crate::Error;

pub const MOST_TEXT_BYTES: usize = 64 << 20;

/// The bytes of a text file, less any byte order mark. They may hold paths, so they need not be
/// UTF-8.
pub fn read_text(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(MOST_TEXT_BYTES as u64 + 1)
                .read_to_end(&mut bytes)
        })
        .map_err(|cause| Error::read(path, cause))?;
    if bytes.contains(&0) {
        return Err(Error::malformed(
            path,
            "not a text file: it has NUL bytes, as UTF-16 does; save it as UTF-8",
        ));
    }
    if bytes.len() > MOST_TEXT_BYTES {
        return Err(Error::malformed(
            path,
            format!("larger than the limit of {} MiB", MOST_TEXT_BYTES >> 20),
        ));
    }
    Ok(bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&bytes)
        .to_vec())
}

/// The entries of a list file, with their line numbers. It has one a line, and `#` starts a
/// comment.
pub fn read_list(path: &Path) -> Result<Vec<(usize, Vec<u8>)>, Error> {
    let text = read_text(path)?;
    let lines = text
        .split(|&byte| byte == b'\n')
        .flat_map(|line| line.trim_ascii().split(|&byte| byte == b'\r'));
    let mut entries = Vec::new();
    for (number, line) in (1..).zip(lines) {
        let entry = line
            .split(|&byte| byte == b'#')
            .next()
            .unwrap_or_default()
            .trim_ascii();
        if !entry.is_empty() {
            entries.push((number, entry.to_vec()));
        }
    }
    Ok(entries)
}

pub const MOST_BINARY_BYTES: u64 = 4 << 30;

/// The bytes of a regular file. A device or a pipe might never end.
pub fn read_binary(path: &Path) -> Result<Vec<u8>, Error> {
    let file = fs::metadata(path).map_err(|cause| Error::read(path, cause))?;
    if !file.is_file() {
        return Err(Error::malformed(path, "not a regular file"));
    }
    if file.len() > MOST_BINARY_BYTES {
        return Err(Error::malformed(
            path,
            format!("larger than the limit of {} GiB", MOST_BINARY_BYTES >> 30),
        ));
    }
    fs::read(path).map_err(|cause| Error::read(path, cause))
}

/// Enough of a regular file to tell its format. One that cannot be read gives nothing here, and is
/// refused later, with the reason.
pub fn read_start(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(32).read_to_end(&mut start));
    }
    start
}

/// Whether the path names a file that is already open.
pub fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || path.starts_with("/proc/self/fd")
        || path == "/dev/stdout"
        || path == "/dev/stderr"
}

/// The permissions of a new file, before the umask.
#[derive(Clone, Copy)]
pub enum FileMode {
    Text,
    Executable,
    /// That of the file that it was made from, as for `cp`.
    Like(u32),
}

/// A file that is written beside its place, and is removed unless it is committed.
pub struct Staged {
    path: PathBuf,
    /// `None` for a device or pipe, which is written in place: renaming would replace `/dev/null`
    /// itself.
    temporary: Option<NamedTempFile>,
}

impl Staged {
    pub fn new(path: &Path, bytes: &[u8], mode: FileMode) -> Result<Staged, Error> {
        let stage = || {
            if is_stream(path) || fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
                return File::options()
                    .append(true)
                    .open(path)?
                    .write_all(bytes)
                    .map(|()| None);
            }
            let mode = match mode {
                FileMode::Text => 0o666,
                FileMode::Executable => 0o777,
                FileMode::Like(mode) => mode & 0o777,
            };
            write_beside(path, bytes, mode).map(Some)
        };
        Ok(Staged {
            path: path.into(),
            temporary: stage().map_err(|cause| Error::write(path, cause))?,
        })
    }

    /// New contents for the file that `path` leads to. Symbolic links to it, its mode, and as far
    /// as we have the rights its owner and extended attributes, stay as they are.
    pub fn in_place(path: &Path, bytes: &[u8]) -> Result<Staged, Error> {
        let stage = || {
            let real = path.canonicalize()?;
            let temporary = write_beside(&real, bytes, 0o600)?;
            copy_attributes(&File::open(&real)?, temporary.as_file())?;
            // It replaces the only copy, so a power cut must not leave it empty.
            temporary.as_file().sync_all()?;
            Ok(Staged {
                path: real,
                temporary: Some(temporary),
            })
        };
        stage().map_err(|cause| Error::write(path, cause))
    }

    pub fn commit(self) -> Result<(), Error> {
        let Some(temporary) = self.temporary else {
            return Ok(());
        };
        temporary
            .persist(&self.path)
            .map_err(|failure| Error::write(&self.path, failure.error))?;
        Ok(())
    }
}

fn write_beside(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix(".sotrim-")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(Path::new("")))
        // The temporary name would only confuse.
        .map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
            kind => kind.into(),
        })?;
    file.as_file_mut().write_all(bytes)?;
    Ok(file)
}

/// A change of owner clears the set-ID bits and the capabilities, so it comes first.
fn copy_attributes(old: &File, new: &File) -> io::Result<()> {
    const SET_USER_ID: u32 = 0o4000;
    const SET_GROUP_ID: u32 = 0o2000;
    /// Linux's limit for an extended attribute, and for the list of their names.
    const ATTRIBUTE_BYTES: usize = 1 << 16;
    /// These sign the old contents.
    const SIGNATURES: [&[u8]; 2] = [b"security.ima", b"security.evm"];

    let metadata = old.metadata()?;
    let mut mode = metadata.mode();
    if fchown(new, None, Some(metadata.gid())).is_err() {
        mode &= !SET_GROUP_ID;
    }
    if fchown(new, Some(metadata.uid()), None).is_err() {
        mode &= !SET_USER_ID;
    }
    // The folder may have handed down an access list that the old file lacks.
    let _ = rustix::fs::fremovexattr(new, "system.posix_acl_access");
    let (mut names, mut value) = (vec![0; ATTRIBUTE_BYTES], vec![0; ATTRIBUTE_BYTES]);
    let length = rustix::fs::flistxattr(old, &mut names[..]).unwrap_or(0);
    for name in names[..length]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty() && !SIGNATURES.contains(name))
    {
        let length = rustix::fs::fgetxattr(old, name, &mut value[..])?;
        // Some need rights that the file's owner lacks.
        let _ = rustix::fs::fsetxattr(new, name, &value[..length], XattrFlags::empty());
    }
    new.set_permissions(Permissions::from_mode(mode))
}

/// A Makefile rule that says which files `output` was made from.
pub fn dependency_rule(output: &Path, inputs: &[PathBuf]) -> Vec<u8> {
    let escape = |path: &Path| -> Vec<u8> {
        let prefix = |byte| match byte {
            b' ' | b'#' => Some(b'\\'),
            b'$' => Some(b'$'),
            _ => None,
        };
        path.as_os_str()
            .as_bytes()
            .iter()
            .flat_map(|&byte| prefix(byte).into_iter().chain([byte]))
            .collect()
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
