//! Finds the input files and parses them, without yet deciding which of them the link needs.

pub(crate) mod attributes;
mod bitcode;
pub(crate) mod classify;
pub(crate) mod exception_index;
pub(crate) mod frames;
mod gather;
mod locate;
pub(crate) mod object;
pub(crate) mod properties;
pub(crate) mod relocations;
pub(crate) mod shared;
mod snapshot;
mod store;

use ::object::LittleEndian;
use ::object::elf::{self, FileHeader32, FileHeader64};
use ::object::read::elf::FileHeader;
use sotrim_isa::Arch;

use crate::link::InputFault;
use crate::link::bitcode::{BitcodeModule, Format};
pub(crate) use gather::{Dependency, Directive, Gathered, InputStep, gather};
pub use locate::find_script;
pub use snapshot::place_in_snapshot;
pub(crate) use store::InputArena;

type LittleElf32 = FileHeader32<LittleEndian>;
type LittleElf64 = FileHeader64<LittleEndian>;

pub(crate) struct InputFile<'a> {
    /// The path, or `archive(member)`.
    pub name: String,
    pub bytes: &'a [u8],
    pub contents: FileContents<'a>,
    pub source: FileProvenance,
}

/// What the way that a file was named means for the link.
#[derive(Clone, Copy, Default)]
pub(crate) struct FileProvenance {
    /// An archive member or an `--as-needed` library, which counts only if something needs it.
    pub on_demand: bool,
    /// `--exclude-libs` keeps its symbols from being exported.
    pub excluded: bool,
    /// A start file or a system archive, which the user did not build.
    pub from_toolchain: bool,
    /// `crtbegin` or `crtend`, whose `.ctors` hold the ends of a list rather than constructors.
    pub brackets_lists: bool,
    /// The compiler that made it during this link.
    pub compiler: Option<Format>,
}

pub(crate) enum FileContents<'a> {
    Object(object::ObjectFile<'a>),
    Shared(shared::SharedLibrary<'a>),
    Bitcode(&'a BitcodeModule),
}

impl<'a> InputFile<'a> {
    pub fn arch(&self) -> Arch {
        match &self.contents {
            FileContents::Object(object) => object.arch,
            FileContents::Shared(shared) => shared.arch,
            FileContents::Bitcode(module) => module.arch,
        }
    }

    /// If it is bitcode.
    pub fn format(&self) -> Option<Format> {
        match self.contents {
            FileContents::Bitcode(module) => Some(module.format),
            _ => None,
        }
    }

    pub fn shared(&self) -> Option<&shared::SharedLibrary<'a>> {
        match &self.contents {
            FileContents::Shared(shared) => Some(shared),
            _ => None,
        }
    }

    /// The libraries that it names with `#pragma comment(lib)`.
    pub fn dependent_libraries(&self) -> Vec<&'a [u8]> {
        match &self.contents {
            FileContents::Object(object) => object.dependent_libraries.clone(),
            &FileContents::Bitcode(module) => module
                .dependent_libraries
                .iter()
                .map(Vec::as_slice)
                .collect(),
            FileContents::Shared(_) => Vec::new(),
        }
    }

    pub fn object(&self) -> Option<&object::ObjectFile<'a>> {
        match &self.contents {
            FileContents::Object(object) => Some(object),
            _ => None,
        }
    }
}

pub(crate) fn parse_elf(bytes: &[u8]) -> Result<FileContents<'_>, InputFault> {
    match bytes.get(4..6) {
        Some([1, 1]) => parse_class::<LittleElf32>(bytes),
        Some([2, 1]) => parse_class::<LittleElf64>(bytes),
        Some([1 | 2, 2]) => Err(InputFault::Unsupported(
            "big-endian files are not supported".to_owned(),
        )),
        _ => Err(InputFault::malformed("invalid ELF header")),
    }
}

fn parse_class<Elf: FileHeader<Endian = LittleEndian>>(
    bytes: &[u8],
) -> Result<FileContents<'_>, InputFault> {
    let header = Elf::parse(bytes)?;
    let (machine, pointer_size) = (
        header.e_machine(LittleEndian).0,
        size_of::<Elf::Word>() as u8,
    );
    let arch = Arch::from_elf(machine, pointer_size).ok_or_else(|| {
        InputFault::Unsupported(format!(
            "unsupported architecture: {}-bit ELF machine {machine}",
            pointer_size * 8
        ))
    })?;
    match header.e_type(LittleEndian) {
        elf::ET_REL => object::parse(arch, bytes, &header.sections(LittleEndian, bytes)?)
            .map(FileContents::Object),
        elf::ET_DYN => shared::parse(arch, bytes).map(FileContents::Shared),
        _ => Err(InputFault::Unsupported(
            "it is neither a relocatable object nor a shared library".to_owned(),
        )),
    }
}
