//! Lays out a program and writes it as an ELF shared library.
//!
//! One pass over the references finds what the loader must supply. Then the layout is repeated
//! until instructions, jump tables, unwind tables and relocations all have the sizes that their
//! addresses call for. The program is only read, so it can be written after any pass.

mod addresses;
mod code;
mod data;
mod debug;
mod describe;
mod dynamic;
mod elf;
mod error;
mod headers;
mod jump_tables;
mod layout;
mod linkage;
mod notes;
mod options;
mod pack;
mod readers;
mod rigid;
mod sections;
mod segments;
mod strings;
mod symbol_table;
mod unwind;
mod writer;

pub use debug::{CodeName, Debug, DebugSection, Description};
pub use error::Error;
pub use layout::{
    BlockExit, ErratumFix, Layout, PlacedBlock, PlacedSlot, PlacedTable, Stub, Thunk,
};
pub use options::{
    BuildId, CodeSegment, FdeScope, HashStyle, LibraryTag, LoaderFlags, Options, PreviousCode,
    RelativePacking, SearchPath, SymtabExtent, UnwindPrecision,
};
pub use sotrim_cfg::Span;
pub use writer::{write, write_with_debug};

/// A finished library.
#[derive(Clone, Debug)]
pub struct Image {
    pub bytes: Vec<u8>,
    pub layout: Layout,
    /// Present if [`Debug::file`] asked for it.
    pub debug_file: Option<Vec<u8>>,
}
