//! Why a link failed.

use std::io;
use std::path::{Path, PathBuf};

/// A failed link. Each line of its message is one fault, with the file that has it.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Cause>);

impl Error {
    /// Whether the options are at fault, rather than the files.
    pub fn is_usage(&self) -> bool {
        matches!(*self.0, Cause::Usage(_))
    }

    /// Whether the caller stopped the work.
    pub fn is_cancelled(&self) -> bool {
        matches!(*self.0, Cause::Cancelled)
    }

    /// Whether a link did not take its inputs, which another linker might.
    pub(crate) fn is_about_inputs(&self) -> bool {
        matches!(
            *self.0,
            Cause::Input(_) | Cause::Malformed(..) | Cause::Emit(_)
        )
    }

    pub(crate) fn portable(cause: sotrim_portable::Error) -> Error {
        match cause {
            sotrim_portable::Error::Usage(message) => Error::usage(message),
            other => Error::new(Cause::Portable(other)),
        }
    }

    pub(crate) fn new(cause: Cause) -> Error {
        Error(Box::new(cause))
    }

    pub(crate) fn usage(message: impl Into<String>) -> Error {
        Error::new(Cause::Usage(message.into()))
    }

    pub(crate) fn read(path: &Path, cause: io::Error) -> Error {
        Error::new(Cause::Read(path.into(), cause))
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Error {
        Error::new(Cause::Write(path.into(), cause))
    }

    pub(crate) fn malformed(path: &Path, cause: impl Into<String>) -> Error {
        Error::new(Cause::Malformed(path.into(), cause.into()))
    }
}

#[doc(hidden)]
impl From<sotrim_rootfs::Error> for Error {
    fn from(cause: sotrim_rootfs::Error) -> Error {
        Error::new(Cause::Image(cause))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("{0}")]
    Usage(String),
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0}: {1}")]
    Malformed(PathBuf, String),
    #[error("{0}")]
    Input(sotrim_lift::Error),
    #[error("{0}")]
    Image(sotrim_rootfs::Error),
    #[error("{0}")]
    Emit(sotrim_emit::Error),
    #[error("{0}")]
    Report(sotrim_report::Error),
    #[error("verification failed after {stage}, which is a bug in sotrim: {fault}")]
    Verify { stage: &'static str, fault: String },
    #[error("{}", .0.iter().map(|warning| format!("{warning} (--fatal-warnings)")).collect::<Vec<_>>().join("\n"))]
    FatalWarnings(Vec<String>),
    #[error("{0}")]
    Portable(sotrim_portable::Error),
    #[error("cancelled")]
    Cancelled,
    #[error("cannot start threads: {0}")]
    Threads(rayon::ThreadPoolBuildError),
    #[error(
        "sotrim does not make this kind of file, and no other linker was found for it; set SOTRIM_SYSTEM_LD to one"
    )]
    NoSystemLinker,
    #[error("cannot run {0}: {1}")]
    SystemLinker(PathBuf, io::Error),
}
