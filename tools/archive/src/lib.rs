//! Reads archives and packages, and writes them again with some files replaced.
//!
//! - [`Zip`] and [`TarFile`] check every entry before they give out any, and copy the entries that
//!   do not change byte for byte. Nothing is unpacked under an entry's own path.
//! - [`Package`] is a zip or a `.deb` whose ELF files can be replaced, with its [`checksums`].
//! - [`nested`] opens archives inside archives, to search them.

pub mod checksums;
mod compression;
mod deb;
pub mod nested;
mod package;
mod region;
mod tar;
mod zip;

use std::io;

pub use self::tar::{Attributes, Dialect, Member, MemberKind, TarFile, is_tar};
pub use self::zip::{Alignment, Edit, NewEntry, Zip};
pub use compression::{Compression, Encoder, deflated_size};
pub use package::{Package, PackedFile, Repacked, is_jar_signature};
pub use region::Region;

pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// The messages do not name the archive.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the archive is damaged: {0}")]
    Damaged(String),
    #[error("two of its entries have one name")]
    Duplicate,
    #[error("the entry {0:?} would lie outside the archive")]
    Escapes(String),
    #[error("the entry {name:?} expands past the limit of {} GiB", limit >> 30)]
    EntryTooLarge { name: String, limit: u64 },
    #[error("its entries expand past the limit of {} GiB", .0 >> 30)]
    TooLarge(u64),
    #[error("it has more than the limit of {0} entries")]
    TooMany(usize),
    #[error("the entry {0:?} cannot be read: {1}")]
    Entry(String, String),
    #[error("cannot write to {folder}: {0}", folder = std::env::temp_dir().display())]
    Scratch(io::Error),
}

impl Error {
    fn damaged(cause: impl ToString) -> Error {
        Error::Damaged(cause.to_string())
    }
}

impl From<::zip::result::ZipError> for Error {
    fn from(cause: ::zip::result::ZipError) -> Error {
        Error::damaged(cause)
    }
}

/// How far an archive may expand.
#[derive(Clone, Copy)]
pub struct Limits {
    pub entry: u64,
    pub total: u64,
}

impl Limits {
    pub const PACKAGE: Limits = Limits {
        entry: 4 << 30,
        total: 16 << 30,
    };
    pub const IMAGE: Limits = Limits {
        entry: 64 << 30,
        total: 64 << 30,
    };

    /// `total` includes the entry.
    fn check(self, name: &str, entry: u64, total: u64) -> Result<(), Error> {
        if entry > self.entry {
            return Err(Error::EntryTooLarge {
                name: name.into(),
                limit: self.entry,
            });
        }
        if total > self.total {
            return Err(Error::TooLarge(self.total));
        }
        Ok(())
    }
}
