//! Reads an APK, and writes it again with the libraries of one ABI. Nothing is unpacked under an
//! entry's own path.

mod abi;
mod kind;
mod read;
mod write;

use std::collections::BTreeSet;
use std::io::Cursor;

pub use abi::entry_name;
use sotrim_isa::Arch;

/// Of one entry, once it is expanded.
pub const MOST_ENTRY_BYTES: u64 = 1 << 30;
/// Of all entries. Android itself reads no larger archive.
pub const MOST_BYTES: u64 = 4 << 30;

/// The messages do not name the archive.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not an APK, or a damaged one: {0}")]
    Archive(#[from] zip::result::ZipError),
    #[error("not an APK but {0}")]
    OtherKind(&'static str),
    #[error("not an APK: it has no AndroidManifest.xml, no bitcode, and no library in lib/ABI")]
    NoManifest,
    #[error("two of its entries have one name")]
    Duplicate,
    #[error("the entry {0:?} would lie outside the archive")]
    Escapes(String),
    #[error("the entry {0:?} expands past the limit of {limit} GiB", limit = MOST_ENTRY_BYTES >> 30)]
    EntryTooLarge(String),
    #[error("its entries expand past the limit of {} GiB", MOST_BYTES >> 30)]
    TooLarge,
    #[error("the entry {0:?} cannot be read: {1}")]
    Entry(String, String),
}

/// A library's file name, or the whole name of an entry that holds bitcode.
pub struct ApkFile {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// An archive whose entries have all been checked.
pub struct Apk<'a> {
    archive: zip::ZipArchive<Cursor<&'a [u8]>>,
    arch: Arch,
    /// The entries that pass to the output as they are.
    kept: Vec<usize>,
    pub bitcode: Vec<ApkFile>,
    /// Those of the chosen ABI.
    pub libraries: Vec<ApkFile>,
    /// The file names of the other ABIs' libraries.
    pub foreign: BTreeSet<String>,
}
