//! Reads inputs, resolves symbols and builds the program model.

pub mod bitcode;
pub mod code;
mod options;

use std::path::PathBuf;

use sotrim_cfg::Program;

pub use options::{Input, Mode, Options, Source, Symbolic};

/// The inputs as one program, with all its code still opaque.
#[derive(Debug)]
pub struct Linked {
    pub program: Program,
    /// The ELF header's `e_flags`.
    pub elf_flags: u32,
    /// The first input whose debug information was dropped, leaving the toolchain's own files aside.
    pub debug_info: Option<String>,
    /// The first input that asks for an executable stack.
    pub executable_stack: Option<String>,
    /// Every file that was opened, for a dependency file.
    pub files: Vec<PathBuf>,
    /// The size of the objects and bitcode files that were loaded.
    pub input_bytes: u64,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no input files")]
    NoInput,
}

/// Reads `inputs` and resolves their symbols. Without a compiler, bitcode is refused.
pub fn link(
    _inputs: &[Input],
    _options: &Options,
    _compiler: Option<&mut dyn bitcode::Compiler>,
) -> Result<Linked, Error> {
    Err(Error::NoInput)
}
