//! Why an image could not be copied.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error(
        "cannot keep the {what} of {path}: {cause}; this may need root or fakeroot, or another file system"
    )]
    Attribute {
        what: String,
        path: PathBuf,
        cause: io::Error,
    },
    #[error("{0}: {1}")]
    Malformed(PathBuf, String),
    #[error("cannot keep the {1} of {0} in a folder; write a tar")]
    TarOnly(PathBuf, &'static str),
    #[error("{0} exists, and is not an empty folder")]
    Occupied(PathBuf),
    #[error(
        "{0:?} cannot be written in a Ninja file, which has no way to escape a line break or a |"
    )]
    NinjaWord(String),
    #[error("{path}: {fault}\n--exclude copies a library unchanged")]
    Bug { path: PathBuf, fault: String },
    #[error("--loader={loader} does not fit the root: {path} {fault}")]
    Loader {
        loader: sotrim_elf::Loader,
        path: PathBuf,
        fault: String,
    },
    #[error("{list}: the keep list matches no export of any library ({example})")]
    NothingKept { list: String, example: String },
    #[error("the libraries have too many exports to search for: {0}")]
    TooManyNames(aho_corasick::BuildError),
}

/// Names the file in the result of an operation on it.
pub(crate) trait OnFile<T> {
    fn reading(self, path: &Path) -> Result<T, Error>;
    fn writing(self, path: &Path) -> Result<T, Error>;
}

impl<T, Cause: Into<io::Error>> OnFile<T> for Result<T, Cause> {
    fn reading(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Read(path.into(), cause.into()))
    }

    fn writing(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Write(path.into(), cause.into()))
    }
}

impl Error {
    pub(crate) fn archive(path: &Path) -> impl FnOnce(sotrim_archive::Error) -> Error {
        move |cause| Error::Malformed(path.into(), cause.to_string())
    }
}
