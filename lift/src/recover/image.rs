//! The sections that keep their distances from each other, and the segments that map them.
//!
//! Code may point anywhere near its data: past an end, or before a start. Nothing says which object
//! such a pointer is meant for, so all data moves as one.

use std::ops::Range;

use object::elf;
use sotrim_cfg::Segment;

use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::model::CodeIs;
use crate::recover::read::{InputLibrary, LinkedSection};

/// Neighbours that no tool looks for share the header of the first name.
const FAMILIES: [&[&str]; 2] = [
    &[
        ".data.rel.ro",
        ".init_array",
        ".fini_array",
        ".ctors",
        ".dtors",
        ".jcr",
    ],
    &[".data", ".got.plt", ".tm_clone_table"],
];
/// Each segment costs a mapping in every process.
const MOST_LOADS: usize = 16;

#[derive(Clone, Debug)]
pub struct ImagePart<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: u64,
    pub range: Range<u64>,
    pub align: u64,
    pub takes_memory: bool,
}

impl ImagePart<'_> {
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags & flag.0 != 0
    }
}

pub fn describes_code(name: &[u8]) -> bool {
    matches!(name, b".eh_frame" | b".eh_frame_hdr" | b".gcc_except_table")
        || name.starts_with(b".ARM.exidx")
        || name.starts_with(b".ARM.extab")
}

/// The loaded sections that are not made anew, less the addresses in `hole`.
pub fn parts<'a>(
    library: &InputLibrary<'a>,
    code: CodeIs,
    hole: &Range<u64>,
) -> Vec<ImagePart<'a>> {
    let is_kept = |section: &LinkedSection| {
        code == CodeIs::Kept
            || !(section.is_code() || describes_code(section.name))
            || (library.keeps_eh_frame() && section.name.starts_with(b".eh_frame"))
    };
    let family = |name: &[u8]| {
        FAMILIES
            .iter()
            .find(|all| all.iter().any(|it| it.as_bytes() == name))
            .map(|all| all[0])
    };
    let load = |address| library.load_of(address).map(|load| load.address);
    let (mut parts, mut follows): (Vec<ImagePart>, _) = (Vec::new(), false);
    for section in library
        .sections
        .iter()
        .filter(|section| section.is_loaded())
    {
        if library.is_remade(section) || !is_kept(section) {
            follows = false;
            continue;
        }
        let Range { start, end } = section.range();
        let is_cut = section.takes_memory() && hole.start < end && start < hole.end;
        let ranges = if is_cut {
            [start..hole.start, hole.end..end]
        } else {
            [start..end, 0..0]
        };
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let flags = section.flags
                & (elf::SHF_WRITE.0 | elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0 | elf::SHF_TLS.0);
            let align = section
                .align
                .max(library.word_size())
                .min(1 << range.start.trailing_zeros().min(32));
            let shared = if section.kind == elf::SHT_NOBITS {
                None
            } else {
                family(section.name)
            };
            let joins = |last: &ImagePart| {
                let has_hole = last.range.end < hole.end && hole.start < range.start;
                (family(last.name), last.flags, load(last.range.start)) == (shared, flags, load(range.start))
                    && last.kind != elf::SHT_NOBITS
                    && !has_hole
                    // An old debug file still fits code that stays, and gdb shifts it by where each
                    // name now starts.
                    && (code == CodeIs::Lifted || shared.is_some_and(|name| name.as_bytes() == last.name))
                    // A copy of a variable gets the alignment of its section.
                    && last.range.start.is_multiple_of(align)
            };
            match (
                parts.last_mut().filter(|last| follows && joins(last)),
                shared,
            ) {
                (Some(last), Some(name)) => {
                    (last.name, last.kind, last.range.end) =
                        (name.as_bytes(), elf::SHT_PROGBITS, range.end);
                    last.align = last.align.max(align);
                }
                _ => {
                    // The writer's own section has that name.
                    let name = match section.name {
                        b".interp" => b".rodata.interp",
                        name => name,
                    };
                    let (kind, takes_memory) = (section.kind, section.takes_memory());
                    parts.push(ImagePart {
                        name,
                        kind,
                        flags,
                        range,
                        align,
                        takes_memory,
                    });
                }
            }
            follows = true;
        }
    }
    parts
}

/// The room for the dynamic section. If patchelf took that away, it goes back to the gap that it
/// left among the sections.
pub fn dynamic_room(library: &InputLibrary, parts: &[ImagePart]) -> Attempt<Range<u64>> {
    let dynamic = library.segments_of(elf::PT_DYNAMIC).next();
    let home = dynamic.and_then(|dynamic| library.load_of(dynamic.address));
    let (dynamic, home) = dynamic
        .zip(home.filter(|load| load.flags & elf::PF_W.0 != 0))
        .ok_or_else(|| obstacle("its dynamic section is not writable"))?;
    let is_own = |it: &LinkedSection| {
        it.kind == elf::SHT_DYNAMIC && it.range() == (dynamic.address..dynamic.end())
    };
    require!(
        library.sections.iter().any(is_own),
        "its dynamic section has no header of its own"
    );
    if !library.is_added(home) {
        return Ok(dynamic.address..dynamic.address + dynamic.file_size);
    }
    let sections = library.sections.iter().filter(|it| it.takes_memory());
    let parts = parts.iter().filter(|part| part.takes_memory);
    let mut taken: Vec<Range<u64>> = sections.map(LinkedSection::range).collect();
    taken.extend(parts.map(|part| part.range.clone()));
    taken.sort_by_key(|range| range.start);
    let mut gaps = Vec::new();
    let loads = library.segments_of(elf::PT_LOAD);
    for load in loads.filter(|load| load.flags & elf::PF_W.0 != 0 && !library.is_added(load)) {
        let (mut start, end) = (load.address, load.address + load.file_size);
        for range in taken
            .iter()
            .filter(|range| range.start < end)
            .chain([&(end..end)])
        {
            gaps.push(start.next_multiple_of(library.word_size())..range.start);
            start = start.max(range.end);
        }
    }
    let widest = gaps
        .into_iter()
        .filter(|gap| !gap.is_empty())
        .max_by_key(|gap| gap.end - gap.start);
    widest.ok_or_else(|| obstacle("there is no room for its dynamic section"))
}

/// The segments for `parts`, which are sorted. Writable ones stay as they were, since RELRO depends
/// on their bounds.
pub fn loads(library: &InputLibrary, parts: &[ImagePart]) -> Vec<Segment> {
    let constant: Vec<&ImagePart> = parts
        .iter()
        .filter(|part| part.takes_memory && !part.has(elf::SHF_WRITE))
        .collect();
    let gap = |one: &ImagePart, next: &ImagePart| next.range.start - one.range.end;
    let mut gaps: Vec<u64> = constant
        .windows(2)
        .map(|pair| gap(pair[0], pair[1]))
        .collect();
    gaps.sort_unstable_by(|one, other| other.cmp(one));
    let widest_bridged = gaps
        .get(MOST_LOADS)
        .copied()
        .unwrap_or(0)
        .max(library.page + library.page / 4);

    let mut loads = Vec::new();
    for load in library
        .segments_of(elf::PT_LOAD)
        .filter(|load| !library.is_added(load))
    {
        let load = Segment {
            align: library.page,
            ..*load
        };
        if load.flags & elf::PF_W.0 != 0 {
            loads.push(load);
            continue;
        }
        let inside = |part: &&ImagePart| (load.address..load.end()).contains(&part.range.start);
        let members: Vec<&ImagePart> = constant.iter().copied().filter(inside).collect();
        // Android's unwinder goes by distances in the file, within the code and its tables.
        let unwound = members
            .iter()
            .filter(|part| part.has(elf::SHF_EXECINSTR) || describes_code(part.name));
        let starts = unwound.map(|part| part.range.start);
        let (first, last) = (starts.clone().min().unwrap_or(0), starts.max().unwrap_or(0));
        let is_bound = |one: &ImagePart| (first..last).contains(&one.range.start);
        for run in members.chunk_by(|one, next| gap(one, next) <= widest_bridged || is_bound(one)) {
            let address = run[0].range.start;
            let size = run[run.len() - 1].range.end - address;
            let flags = if run.iter().any(|part| part.has(elf::SHF_EXECINSTR)) {
                load.flags
            } else {
                elf::PF_R.0
            };
            loads.push(Segment {
                flags,
                address,
                file_size: size,
                memory_size: size,
                ..load
            });
        }
    }
    loads
}

/// The least that the image can slide by without a loss of alignment or of protection.
pub fn step(library: &InputLibrary, loads: &[Segment]) -> u64 {
    /// AArch64 code holds the low 12 bits of addresses.
    const LEAST: u64 = 1 << 12;
    let are_apart = loads.is_sorted_by(|one, next| next.address - one.end() >= library.page);
    let relro_ends = library
        .segments_of(elf::PT_GNU_RELRO)
        .map(|relro| 1 << relro.end().trailing_zeros().min(32));
    let alignments = library
        .sections
        .iter()
        .filter(|section| section.is_loaded())
        .map(|section| section.align);
    if are_apart {
        relro_ends
            .chain(alignments)
            .fold(LEAST, u64::max)
            .min(library.page)
    } else {
        library.page
    }
}
