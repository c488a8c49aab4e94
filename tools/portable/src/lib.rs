//! Makes portable bitcode from C and C++, and lowers it for one target. `docs/portable.md` states the ABI.

mod bitstream;
pub mod cc;
pub mod format;
pub mod lower;
mod mips;
mod runtime;
mod shim;
mod target;
mod unwinding;

use std::io;
use std::path::{Path, PathBuf};

pub use target::{InstallMachine, InstallTarget};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0}: {1}")]
    File(PathBuf, String),
    /// Each line is one fault, and starts with its place if it has one.
    #[error("{0}")]
    Refused(String),
    #[error("cannot run {0}: {1}; install clang-22, or set SOTRIM_CLANG to it")]
    NoClang(PathBuf, io::Error),
    #[error(
        "{0} has no C++ runtime for this sotrim\n\
         run scripts/cxx-runtime in sotrim's source folder once, to build it from Debian's source of libc++; \
         or set SOTRIM_CXX_RUNTIME to the folder of one"
    )]
    NoCxxRuntime(PathBuf),
}

impl Error {
    fn in_file(path: &Path, cause: impl ToString) -> Error {
        Error::File(path.into(), cause.to_string())
    }
}

/// Reads a file of at most [`format::MOST_BYTES`].
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    use io::Read;
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    let outcome = file.and_then(|file| {
        file.take(format::MOST_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
    });
    outcome.map_err(|cause| Error::Read(path.into(), cause))?;
    if bytes.len() > format::MOST_BYTES {
        return Err(Error::in_file(path, format::FormatError::TooLarge));
    }
    Ok(bytes)
}

fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder
        .and_then(|()| std::fs::write(path, bytes))
        .map_err(|cause| Error::Write(path.into(), cause))
}
