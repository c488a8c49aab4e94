//! What the tools of a loader's platform need of the segments: Android's unwinder and compatibility
//! mode, and ldconfig.

use object::elf;

use super::{CheckedLibrary, when};
use crate::LinkedFile;
use crate::file::ProgramHeader;

const SMALLEST_PAGE: u64 = 4096;

/// The load bias of the segment that maps this address.
fn bias_at(file: &LinkedFile, address: u64) -> Option<u64> {
    file.loads()
        .find(|load| load.memory().contains(&address))
        .map(ProgramHeader::bias)
}

/// The address of `.eh_frame`, from an index in the encoding that every linker writes.
fn frames_address(file: &LinkedFile, index: &ProgramHeader) -> Option<u64> {
    const PC_RELATIVE_SDATA4: u8 = 0x1b;
    let &[1, PC_RELATIVE_SDATA4, _, _, a, b, c, d] =
        file.bytes.get(index.offset as usize..)?.first_chunk()?
    else {
        return None;
    };
    Some(
        index
            .address
            .wrapping_add(4)
            .wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
    )
}

pub(super) fn unwind_tables(library: &CheckedLibrary) -> Option<String> {
    let file = &library.file;
    let index = file.segments_of(elf::PT_GNU_EH_FRAME).next()?;
    when(
        library.is_android() && bias_at(file, frames_address(file, index)?)? != index.bias(),
        ".eh_frame_hdr and .eh_frame are in different segments, so Android's unwinder finds no frames",
    )
}

pub(super) fn code_segments(library: &CheckedLibrary) -> Option<String> {
    if !library.is_android() {
        return None;
    }
    let loads: Vec<&ProgramHeader> = library.file.loads().collect();
    let first = loads.iter().position(|load| load.is_executable())?;
    if loads
        .iter()
        .any(|load| load.is_executable() && load.bias() != loads[first].bias())
    {
        return Some(
            "its code has more than one load bias, and Android's unwinder knows only the first"
                .into(),
        );
    }
    let maps_header = |load: &ProgramHeader| load.offset < SMALLEST_PAGE;
    let follows_header = loads[..first]
        .last()
        .is_some_and(|before| maps_header(before) && !before.is_writable());
    when(
        !maps_header(loads[first]) && !follows_header,
        "its code does not directly follow the segment with the ELF header, so Android cannot unwind it in an APK",
    )
}

/// On devices with 16 KB pages, Android loads a library that is aligned for 4 KB in a compatibility
/// mode. That mode has one boundary, at the end of RELRO or else before the data: all below is
/// executable, and all above is writable.
pub(super) fn compatibility_mode(library: &CheckedLibrary) -> Option<String> {
    let file = &library.file;
    if !library.is_android() || file.loads().all(|load| load.align >= library.page()) {
        return None;
    }
    let loads: Vec<&ProgramHeader> = file.loads().collect();
    let first = loads.iter().position(|load| load.is_writable())?;
    let mut later = loads[first..].iter().skip_while(|load| load.is_writable());
    let relro: Vec<&ProgramHeader> = file.segments_of(elf::PT_GNU_RELRO).collect();
    let cause = if loads[first..].iter().any(|load| load.is_executable()) {
        "it has code above its data"
    } else if later.any(|load| load.is_writable()) {
        "its writable segments are not neighbours"
    } else if relro.len() > 1
        || relro
            .iter()
            .any(|relro| relro.address != loads[first].address)
    {
        "RELRO is not the start of its writable data"
    } else {
        return None;
    };
    Some(format!(
        "{cause}, so it also fails in the mode that loads such libraries on devices with 16 KB pages"
    ))
}

pub(super) fn ldconfig(library: &CheckedLibrary) -> Option<String> {
    let file = &library.file;
    when(
        library.loader.is_glibc_below(31)
            && library.has(elf::DT_SONAME)
            && bias_at(file, file.tag(elf::DT_STRTAB)?)? != file.loads().next()?.bias(),
        ".dynstr is not in the first segment, so ldconfig misreads the soname before glibc-2.31",
    )
}
