//! Notes, and the build id and debug link that tie a file to its debug information.

use object::elf;

use super::{ElfFile, string_at};
use crate::encoding::little_endian;

const HEADER_SIZE: usize = 12;

#[derive(Clone, Copy, Debug)]
pub struct Note<'a> {
    pub owner: &'a [u8],
    pub kind: u32,
    /// Where `contents` starts in its section or segment.
    pub offset: usize,
    pub contents: &'a [u8],
}

/// The notes in a little-endian section or segment with this alignment. `None` if it is not a list
/// of notes.
pub fn parse_notes(bytes: &[u8], align: u64) -> Option<Vec<Note<'_>>> {
    let align = if align == 8 { 8 } else { 4 };
    let (mut notes, mut start) = (Vec::new(), 0);
    while start < bytes.len() {
        let (header, rest) = bytes[start..].split_at_checked(HEADER_SIZE)?;
        let [owner_size, size, kind] = [0, 4, 8].map(|at| little_endian(&header[at..at + 4]));
        let owner = rest.get(..owner_size as usize)?;
        let offset = (start + HEADER_SIZE + owner.len()).next_multiple_of(align);
        let contents = bytes.get(offset..)?.get(..size as usize)?;
        notes.push(Note {
            owner: owner.split(|&byte| byte == 0).next()?,
            kind: kind as u32,
            offset,
            contents,
        });
        start = (offset + contents.len()).next_multiple_of(align);
    }
    Some(notes)
}

impl<'a> ElfFile<'a> {
    /// From the sections, or from the segments of a file that has none. `None` if it is missing or
    /// damaged.
    pub fn build_id(&self) -> Option<&'a [u8]> {
        let find = |bytes: &'a [u8], align: u64| {
            let is_build_id =
                |note: &Note| note.owner == b"GNU" && note.kind == elf::NT_GNU_BUILD_ID.0;
            parse_notes(bytes, align)?
                .into_iter()
                .find(is_build_id)
                .map(|note| note.contents)
        };
        if self.sections.is_empty() {
            self.segments_of(elf::PT_NOTE)
                .find_map(|segment| find(self.segment_bytes(segment)?, segment.align))
        } else {
            let mut sections = self
                .sections
                .iter()
                .filter(|section| section.kind == elf::SHT_NOTE);
            sections.find_map(|section| find(self.section_bytes(section).ok()?, section.align))
        }
    }

    /// The name of the file with its debug information. `None` if it is missing or damaged.
    pub fn debug_link(&self) -> Option<&'a [u8]> {
        string_at(
            self.section_bytes(self.section_named(b".gnu_debuglink")?)
                .ok()?,
            0,
        )
        .ok()
    }
}
