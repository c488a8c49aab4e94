//! Notes: the build id, the protections, and SystemTap's probes.

use object::elf;
use sotrim_cfg::Protections;
use sotrim_elf::encoding::little_endian;
use sotrim_elf::file::{Note, parse_notes};

use super::{InputLibrary, LinkedSection};

pub const PROPERTIES: &[u8] = b".note.gnu.property";
pub const BUILD_ID: &[u8] = b".note.gnu.build-id";
pub const PROBES: &[u8] = b".note.stapsdt";

/// `None` if the section is not a list of notes.
pub fn parse<'a>(section: &LinkedSection<'a>) -> Option<Vec<Note<'a>>> {
    parse_notes(section.bytes, section.align)
}

/// Whether the notes are known to hold no distances to other parts of the library.
pub fn can_move(section: &LinkedSection) -> bool {
    const OWNERS: [&[u8]; 5] = [b"GNU", b"Android", b"FDO", b"Go", b"stapsdt"];
    let is_plain = |note: &Note| OWNERS.contains(&note.owner) || note.contents.is_empty();
    !section.is_writable()
        && section.align <= 8
        && parse(section).is_some_and(|notes| notes.iter().all(is_plain))
}

pub fn protections(library: &InputLibrary) -> Protections {
    let (features, mut bits) = (&library.arch.object_format().features, 0);
    let sections = library
        .sections
        .iter()
        .filter(|section| section.kind == elf::SHT_NOTE && section.name == PROPERTIES);
    for note in sections.filter_map(parse).flatten() {
        let mut rest = note.contents;
        // Each property has a type and a size, and then its value, padded to a word.
        while let Some((header, value)) = rest.split_at_checked(8) {
            let (kind, size) = (little_endian(&header[..4]), little_endian(&header[4..]));
            if kind == u64::from(features.property) {
                bits |= value.get(..4).map_or(0, little_endian) as u32;
            }
            rest = value
                .get(size.next_multiple_of(library.word_size()) as usize..)
                .unwrap_or_default();
        }
    }
    let all = [
        (Protections::BRANCH_TARGETS, features.branch_targets),
        (Protections::SIGNED_RETURNS, features.signed_returns),
        (Protections::SHADOW_STACK, features.shadow_stack),
    ];
    all.into_iter()
        .filter(|(_, bit)| bits & bit != 0)
        .map(|(protection, _)| protection)
        .collect()
}

/// The addresses that the probes of a 64-bit library hold, each with its offset in their section.
pub fn probe_addresses(library: &InputLibrary) -> Vec<(usize, u64)> {
    // The probe itself, the base that shows how far the library has moved, and a counter.
    let word = library.word_size() as usize;
    let addresses = |note: Note| -> Vec<_> {
        (note.offset..)
            .step_by(word)
            .zip(note.contents.chunks_exact(word).take(3).map(little_endian))
            .collect()
    };
    let notes = library.section(PROBES).and_then(parse).unwrap_or_default();
    notes
        .into_iter()
        .flat_map(addresses)
        .filter(|(_, address)| *address != 0)
        .collect()
}
