//! The ELF format, for every crate that reads or writes it.
//!
//! - [`ElfFile`] reads the headers and tables of a linked file for any machine, and [`LinkedFile`]
//!   is one that a loader of a supported machine would accept.
//! - [`packing`], [`eh_frame`], [`lsda`] and [`compression`] are the encodings inside sections.
//! - [`Loader`] knows what each release of glibc, musl and Android reads, and [`check`] holds a
//!   library to that.
//! - [`script`], [`globs`] and [`demangle`] match symbols by name, as version scripts do.
//!
//! Every input may be damaged, so each reader bounds its time and memory by the size of the file.

pub mod compression;
mod demangle;
pub mod eh_frame;
pub mod encoding;
mod error;
pub mod file;
pub mod globs;
mod linked;
mod loader;
pub mod lsda;
pub mod packing;
pub mod script;

pub use demangle::{demangle, short_name};
pub use error::Error;
pub use file::ElfFile;
pub use linked::{GlobalSymbol, GlobalSymbols, LinkedFile};
pub use loader::{
    Family, FamilyEvidence, GLIBC_RELR_VERSION, Loader, LoaderRule, OtherFamily, Release, RelrTags,
    UnknownLoader, Violation, check,
};
