//! What the readers of a library need of its layout, beyond ELF's own rules. Links and
//! [`Rigid`](sotrim_cfg::Rigid) images keep the same rules.
//!
//! 1. All code is in one segment, which is the one with the ELF header or the next in memory.
//!    Android's unwinder knows one load bias, and finds a library in an APK by the mapping before
//!    its code.
//! 2. Code lies below writable data, whose segments are neighbours. Android's 16 KB compatibility
//!    mode makes all that lies above RELRO writable, and not executable.
//! 3. `.eh_frame_hdr` and `.eh_frame` share a segment, since that unwinder goes from one to the
//!    other in the file. Before Android 11 it also takes offsets for addresses, so
//!    [`CodeSegment::Shared`](crate::CodeSegment::Shared) puts both in the first segment with the
//!    code.
//! 4. `.dynstr` is in the first segment, where ldconfig looked for it before glibc 2.31.
//! 5. Each table that the dynamic section names has a section header, by which patchelf finds it.
//! 6. Only what patchelf can move lies where it puts more program headers.
//! 7. Where the code keeps its addresses, no section name moves to another address. gdb matches a
//!    debug file by those.

use crate::elf::*;
use crate::sections::{FileRegion, OutputSection, OutputSections, SectionRole};

/// Each run adds a segment. auditwheel makes three, and a distribution that repackages the wheel
/// one more.
const PATCHELF_RUNS: u64 = 4;

/// The first offset at which patchelf leaves a section alone, in a file with this many program
/// headers.
pub fn patchelf_reach(sections: &OutputSections, class: Class, segments: u64) -> u64 {
    let notes = || {
        sections
            .list
            .iter()
            .filter(|section| section.kind == SHT_NOTE && section.size > 0)
    };
    // It gives each loaded note a header of its own, and on top of that makes room for one for
    // every note.
    let parted = notes()
        .filter(|note| note.region != FileRegion::Unloaded)
        .count()
        .saturating_sub(1);
    let headers = segments + (parted + notes().count()) as u64 + PATCHELF_RUNS;
    class.file_header_size() + headers * class.program_header_size() + 1
}

/// Whether patchelf mends what leads to the section when it moves it.
pub fn patchelf_can_move(section: &OutputSection) -> bool {
    const KINDS: [u32; 9] = [
        SHT_NOTE,
        SHT_DYNSYM,
        SHT_STRTAB,
        SHT_GNU_VERSYM,
        SHT_GNU_VERNEED,
        SHT_GNU_HASH,
        SHT_HASH,
        SHT_REL,
        SHT_RELA,
    ];
    KINDS.contains(&section.kind) || section.role == SectionRole::Interpreter
}

/// In a library with few symbols, puts the hash tables where padding would be.
pub fn fill_patchelf_reach(sections: &mut OutputSections, class: Class) {
    if sections[SectionRole::Dynsym].size + sections[SectionRole::Dynstr].size
        < PATCHELF_RUNS * class.program_header_size()
    {
        sections.advance(
            SectionRole::GnuHash,
            SectionRole::SysvHash,
            SectionRole::VersionNeeds,
        );
    }
}
