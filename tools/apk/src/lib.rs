//! Reads an APK or an app bundle, and writes it again with other libraries.

mod abi;
mod kind;
mod manifest;
mod read;
mod targeting;
mod write;

use std::collections::BTreeSet;

use sotrim_archive::{Limits, Zip};
use sotrim_isa::Arch;

/// Android itself reads no larger archive.
const LIMITS: Limits = Limits {
    entry: 1 << 30,
    total: 4 << 30,
};

/// The messages do not name the archive.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not an APK or an app bundle, or a damaged one: {0}")]
    Damaged(String),
    #[error(transparent)]
    Archive(sotrim_archive::Error),
    #[error("not an APK or an app bundle but {0}")]
    OtherKind(&'static str),
    #[error("not an APK: it has no AndroidManifest.xml, no bitcode, and no library in lib/ABI")]
    NoManifest,
}

impl From<sotrim_archive::Error> for Error {
    fn from(cause: sotrim_archive::Error) -> Error {
        match cause {
            sotrim_archive::Error::Damaged(cause) => Error::Damaged(cause),
            other => Error::Archive(other),
        }
    }
}

/// An entry that holds a library or bitcode.
pub struct AppEntry {
    pub name: String,
    /// The folder of its module in a bundle, with a slash. It is empty in an APK.
    pub module: String,
    pub bytes: Vec<u8>,
    /// Whether what is made from it may be deflated. Android loads a library straight from an APK
    /// only if it is stored.
    pub stays_deflated: bool,
}

pub struct AppLibrary {
    pub arch: Arch,
    pub file_name: String,
    pub entry: AppEntry,
}

/// An archive whose entries have all been checked.
pub struct App {
    pub bitcode: Vec<AppEntry>,
    /// Those of the chosen ABIs.
    pub libraries: Vec<AppLibrary>,
    /// The file names of the libraries that are dropped with their ABIs.
    pub foreign: BTreeSet<String>,
}

/// What is left of the archive without its [`App`].
pub struct Shell<'a> {
    zip: Zip<'a>,
    is_bundle: bool,
    removed: BTreeSet<usize>,
}

impl AppLibrary {
    /// A library that is made from `source`, and takes its place.
    pub fn from(source: &AppEntry, arch: Arch, file_name: &str, bytes: Vec<u8>) -> AppLibrary {
        AppLibrary {
            arch,
            file_name: file_name.into(),
            entry: AppEntry {
                name: format!("{}{}/{file_name}", source.module, abi::folder(arch)),
                module: source.module.clone(),
                bytes,
                stays_deflated: source.stays_deflated,
            },
        }
    }
}
