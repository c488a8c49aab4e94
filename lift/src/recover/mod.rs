//! The front end for a shared library or a program that is already linked.
//!
//! The data stays as one [rigid image](sotrim_cfg::Rigid). Where every reference into the code can
//! be listed, the code becomes what an object file would have been, and is lifted like any other.
//! Otherwise the code is part of the image, and only the loader's tables can be made anew.

mod code;
mod error;
mod exports;
mod extension;
mod headers;
mod image;
mod model;
mod names;
mod own_notes;
mod page_size;
mod places;
mod program;
mod read;
mod self_check;
mod unloaded;

use std::collections::HashSet;
use std::ops::Range;

use sotrim_elf::LinkedFile;
use sotrim_isa::InstSet;

pub use error::{Attempt, Stop};
pub use extension::extend_image;
pub use headers::InputFormats;
pub use model::CodeIs;
pub use names::Alias;
pub use program::{OpaqueCode, RecoveredProgram, WritableProgram};
pub use self_check::checksum_file;

use error::{obstacle, require};
use read::InputLibrary;

/// The names of the exports that must stay. The library's own uses of the others are bound to its
/// definitions.
pub type ExportList = HashSet<Vec<u8>>;

/// A library that may be rewritten, as far as its headers and symbols show.
pub struct LinkedLibrary<'a>(InputLibrary<'a>);

impl<'a> LinkedLibrary<'a> {
    /// `object` is parsed from `bytes`.
    pub fn read(bytes: &'a [u8], object: &LinkedFile) -> Attempt<LinkedLibrary<'a>> {
        const LOADER_SYMBOLS: [&[u8]; 3] = [b"_rtld_global", b"_dlstart", b"__loader_dlopen"];
        require!(object.is_for_linux(), "it is for another operating system");
        let library = InputLibrary::read(bytes, object.family()?.map(|evidence| evidence.family))?;
        require!(
            object.interpreter.is_some() || !object.is_only_program(),
            "it relocates itself, as a static program does"
        );
        let is_loader = library
            .symbols
            .iter()
            .any(|it| it.is_defined() && LOADER_SYMBOLS.contains(&&*it.symbol.name));
        require!(!is_loader, "it is a dynamic loader");
        if let Some(name) = own_notes::referenced(&library) {
            let name = name.escape_ascii();
            return Err(obstacle(format!(
                "it seems to read its section {name}, which would move"
            )));
        }
        match self_check::evidence(&library) {
            Some(evidence) => Err(obstacle(evidence)),
            None => Ok(LinkedLibrary(library)),
        }
    }

    /// Has the result laid out for pages of this size, a power of two.
    pub fn set_page_size(&mut self, page: u64) -> Attempt<()> {
        let mut loaded = self.0.sections.iter().filter(|section| section.is_loaded());
        if let Some(section) = loaded.find(|section| section.align > page) {
            let name = section.name.escape_ascii();
            return Err(obstacle(format!(
                "its section {name} is aligned to more than a page"
            )));
        }
        self.0.page = page;
        Ok(())
    }

    /// Has the result do without `.symtab` and MiniDebugInfo.
    pub fn strip(&mut self) {
        self.0.is_to_be_stripped = true;
    }

    /// The size of the executable sections.
    pub fn code_bytes(&self) -> u64 {
        self.0
            .sections
            .iter()
            .filter(|section| section.is_code())
            .map(|section| section.size)
            .sum()
    }

    /// A lower bound on the size of a file that keeps this library's code.
    pub fn least_size_with_code_kept(&self) -> u64 {
        let parts = image::parts(&self.0, CodeIs::Kept, &(0..0));
        let stored = parts
            .iter()
            .filter(|part| part.kind != object::elf::SHT_NOBITS);
        stored.map(|part| part.range.end - part.range.start).sum()
    }

    /// What `.symtab` calls the functions, if the library still has it.
    pub fn aliases(&self) -> Attempt<Vec<Alias>> {
        names::aliases(&self.0)
    }

    pub fn formats(&self) -> Attempt<InputFormats> {
        InputFormats::of(&self.0)
    }

    /// Where control and loads show the instructions and the literals of ARM functions. `None` is
    /// data.
    pub fn traced_code(&self) -> Attempt<Vec<(Range<u64>, Option<InstSet>)>> {
        code::traced_code(&self.0)
    }

    /// The library's program with all its code in the image. Without `keep_only`, every export
    /// stays.
    pub fn keeping_code(&self, keep_only: Option<&ExportList>) -> Attempt<RecoveredProgram<'_>> {
        RecoveredProgram::keeping_code(&self.0, keep_only)
    }

    /// The library's program with all its code still opaque, and free to move. `short_of_reach` is
    /// the opaque code of an earlier attempt, in which some address was out of range.
    pub fn freeing_code(
        &self,
        keep_only: Option<&ExportList>,
        short_of_reach: &[OpaqueCode],
    ) -> Attempt<RecoveredProgram<'_>> {
        RecoveredProgram::freeing_code(&self.0, keep_only, short_of_reach)
    }
}
