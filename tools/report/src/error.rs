//! Why a file could not be reported on.

use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct Error {
    pub path: PathBuf,
    pub fault: ReportFault,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportFault {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("larger than the limit of {0} MiB")]
    TooLarge(u64),
    #[error("neither a shared library nor a report that sotrim saved, nor a package")]
    Unrecognised,
    #[error("an ELF file, but not a linked one")]
    NotLinked,
    #[error("truncated or corrupt library: {0}")]
    Library(String),
    #[error("truncated or corrupt report: {0}")]
    Report(String),
    #[error(
        "the report has format version {0}, and this sotrim reads only version 1; use a newer sotrim"
    )]
    Version(u64),
    #[error("the folder holds no shared libraries or saved reports")]
    EmptyFolder,
    #[error("it holds no programs or shared libraries")]
    EmptyPackage,
    #[error("a folder can only be compared with another folder, or a package")]
    FolderAndFile,
    #[error("it holds several files, and this needs one library")]
    Several,
    #[error("{0}")]
    Package(#[from] sotrim_archive::Error),
    #[error("{0}")]
    Image(String),
    #[error("the report of {0:?} has no compressed size; save it again")]
    NoCompressedSize(String),
    #[error("the budget {0:?} names no library or ABI of either side")]
    UnusedBudget(String),
    #[error("no symbol is named {0}")]
    NoSymbol(String),
    #[error(
        "the library is stripped, and {0} is not an export; link with --report=FILE, and ask about that file"
    )]
    Stripped(String),
    #[error(
        "found no chain of references to {0}; link with --report=FILE, and ask about that file"
    )]
    NoChain(String),
}

impl ReportFault {
    pub fn in_file(self, path: &Path) -> Error {
        Error {
            path: path.into(),
            fault: self,
        }
    }
}

impl From<sotrim_elf::Error> for ReportFault {
    fn from(error: sotrim_elf::Error) -> ReportFault {
        ReportFault::Library(error.cause())
    }
}

impl From<serde_json::Error> for ReportFault {
    fn from(cause: serde_json::Error) -> ReportFault {
        ReportFault::Report(cause.to_string())
    }
}
