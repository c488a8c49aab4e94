//! Lays out a program and writes it as an ELF shared library.

mod error;
mod layout;
mod options;

use sotrim_cfg::Program;

pub use error::Error;
pub use layout::{ErratumFix, Exit, Layout, PlacedBlock, PlacedTable, Slot, Span, Stub, Thunk};
pub use options::{
    BuildId, CodeSegment, Frames, HashStyle, LoaderFlags, Options, RelativePacking, SearchPath, SymbolTable,
    UnwindPrecision,
};

/// A finished library.
#[derive(Clone, Debug)]
pub struct Image {
    pub bytes: Vec<u8>,
    pub layout: Layout,
}

pub fn write(_program: &Program, _options: &Options) -> Result<Image, Error> {
    Err(Error::Unsettled)
}
