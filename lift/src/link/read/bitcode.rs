//! Finds the bitcode in an input, and has its compiler list the symbols.

use super::object::ObjectFile;
use super::{FileContents, InputArena};
use crate::link::InputFault;
use crate::link::bitcode::{Compilers, Format};

pub(super) const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = &0x0b17_c0de_u32.to_le_bytes();

pub(super) fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

/// What a file counts as, with the bytes that hold that. `elf` is the outcome of parsing it, if it
/// is an ELF file.
pub(super) fn contents<'a>(
    bytes: &'a [u8],
    elf: Option<Result<FileContents<'a>, InputFault>>,
    compilers: &mut Compilers<'_>,
    store: &'a InputArena,
) -> Result<(FileContents<'a>, &'a [u8]), InputFault> {
    let (format, bytes) = match elf {
        None => (Format::Llvm, bytes),
        Some(Err(InputFault::GccLto)) if compilers.gcc.is_some() => (Format::Gcc, bytes),
        Some(Ok(FileContents::Object(object))) => match embedded(&object, bytes, compilers) {
            Some(found) => found,
            None => return Ok((FileContents::Object(object), bytes)),
        },
        Some(other) => return Ok((other?, bytes)),
    };
    let module = compilers
        .of(format)
        .ok_or(InputFault::NoCompiler)?
        .read(bytes)
        .map_err(InputFault::Bitcode)?;
    Ok((FileContents::Bitcode(store.modules.alloc(module)), bytes))
}

/// The bitcode of a fat object, if it is to be used. gcc's plug-in wants the whole file.
fn embedded<'a>(
    object: &ObjectFile<'a>,
    bytes: &'a [u8],
    compilers: &Compilers<'_>,
) -> Option<(Format, &'a [u8])> {
    object.sections.iter().find_map(|section| {
        if compilers.prefers_llvm_bitcode && section.name == b".llvm.lto" {
            Some((Format::Llvm, section.bytes))
        } else if compilers.gcc.is_some() && section.name.starts_with(b".gnu.lto_.symtab") {
            Some((Format::Gcc, bytes))
        } else {
            None
        }
    })
}
