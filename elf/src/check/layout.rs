//! What the tools of a loader's platform need of the segments: Android's unwinder and compatibility mode, and ldconfig.

use object::elf;

use super::{Subject, when};
use crate::object::{LinkedFile, Segment};

const SMALLEST_PAGE: u64 = 4096;

/// What leads from an offset in the file to this address.
fn bias_at(object: &LinkedFile, address: u64) -> Option<u64> {
    object.loads().find(|load| load.memory().contains(&address)).map(Segment::bias)
}

/// The address of `.eh_frame`, from an index in the encoding that every linker writes.
fn frames_address(object: &LinkedFile, index: &Segment) -> Option<u64> {
    const PC_RELATIVE_SDATA4: u8 = 0x1b;
    let &[1, PC_RELATIVE_SDATA4, _, _, a, b, c, d] = object.bytes.get(index.offset as usize..)?.first_chunk()? else {
        return None;
    };
    Some(index.address.wrapping_add(4).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
}

pub(super) fn unwind_tables(subject: &Subject) -> Option<String> {
    let object = &subject.object;
    let index = object.segments_of(elf::PT_GNU_EH_FRAME).next()?;
    when(
        subject.is_android() && bias_at(object, frames_address(object, index)?)? != index.bias(),
        ".eh_frame_hdr and .eh_frame are in different segments, so Android's unwinder finds no frames",
    )
}

pub(super) fn code_segments(subject: &Subject) -> Option<String> {
    if !subject.is_android() {
        return None;
    }
    let loads: Vec<&Segment> = subject.object.loads().collect();
    let first = loads.iter().position(|load| load.is_executable)?;
    if loads.iter().any(|load| load.is_executable && load.bias() != loads[first].bias()) {
        return Some("its code has more than one load bias, and Android's unwinder knows only the first".into());
    }
    let maps_header = |load: &Segment| load.offset < SMALLEST_PAGE;
    let follows_header = loads[..first].last().is_some_and(|before| maps_header(before) && !before.is_writable);
    when(
        !maps_header(loads[first]) && !follows_header,
        "its code does not directly follow the segment with the ELF header, so Android cannot unwind it in an APK",
    )
}

/// That mode has one boundary, at the end of RELRO or else before the data. All below is executable, all above writable.
pub(super) fn compatibility_mode(subject: &Subject) -> Option<String> {
    let object = &subject.object;
    if !subject.is_android() || object.loads().all(|load| load.alignment >= subject.page()) {
        return None;
    }
    let loads: Vec<&Segment> = object.loads().collect();
    let first = loads.iter().position(|load| load.is_writable)?;
    let mut later = loads[first..].iter().skip_while(|load| load.is_writable);
    let relro: Vec<&Segment> = object.segments_of(elf::PT_GNU_RELRO).collect();
    let cause = if loads[first..].iter().any(|load| load.is_executable) {
        "it has code above its data"
    } else if later.any(|load| load.is_writable) {
        "its writable segments are not neighbours"
    } else if relro.len() > 1 || relro.iter().any(|relro| relro.address != loads[first].address) {
        "RELRO is not the start of its writable data"
    } else {
        return None;
    };
    Some(format!("{cause}, so it also fails in the mode that loads such libraries on devices with 16 KB pages"))
}

pub(super) fn ldconfig(subject: &Subject) -> Option<String> {
    let object = &subject.object;
    when(
        subject.loader.is_glibc_below(31)
            && subject.has(elf::DT_SONAME)
            && bias_at(object, object.tag(elf::DT_STRTAB)?)? != object.loads().next()?.bias(),
        ".dynstr is not in the first segment, so ldconfig misreads the soname before glibc-2.31",
    )
}
