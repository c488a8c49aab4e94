//! Divides the file among its headers, its sections and what lies between them.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::elf::{NamedRange, ReportedFile};
use super::exceptions::merged_tables;
use crate::SectionSize;

const MOST_NO_OP_BYTES: u64 = 64;

/// Loaded bytes of one section. No two regions share an address or a byte of the file.
pub struct LoadedRegion {
    pub addresses: Range<u64>,
    pub offset: u64,
    /// An index into [`Regions::sections`].
    pub section: usize,
    pub is_code: bool,
}

pub struct Regions {
    pub sections: Vec<SectionSize>,
    /// In order of address.
    pub loaded: Vec<LoadedRegion>,
}

impl Regions {
    pub fn new(elf: &ReportedFile<'_>) -> Regions {
        let mut regions = Regions {
            sections: Vec::new(),
            loaded: Vec::new(),
        };
        let mut indices = FxHashMap::default();
        let mut add =
            |sections: &mut Vec<SectionSize>, name: &str, bytes: u64, memory_bytes: u64| {
                let index = *indices.entry(name.to_owned()).or_insert_with(|| {
                    sections.push(SectionSize {
                        name: name.into(),
                        bytes: 0,
                        memory_bytes: 0,
                    });
                    sections.len() - 1
                });
                sections[index].bytes += bytes;
                sections[index].memory_bytes =
                    sections[index].memory_bytes.saturating_add(memory_bytes);
                index
            };

        // A file without section headers is divided by its dynamic tables and its segments.
        let has_sections = elf.sections.iter().any(|section| section.address.is_some());
        let exception_tables = merged_tables(&elf.file);
        let parts = elf.headers.iter().chain(&exception_tables);
        let mut parts: Vec<&NamedRange> = parts.chain(&elf.sections).collect();
        if !has_sections {
            parts.extend(elf.tables.iter().chain(&elf.segments));
        }
        for (range, part) in divide(elf.file.bytes.len() as u64, parts.into_iter()) {
            let size = range.end - range.start;
            let Some(part) = part else {
                // Linkers pad with zeros, and code with one byte that traps or with a few no-ops.
                let mut filler = elf.contents(&range).iter().filter(|&&byte| byte != 0);
                let is_padding = filler
                    .next()
                    .is_none_or(|first| filler.all(|byte| byte == first))
                    || (size < MOST_NO_OP_BYTES && range.end < elf.file.bytes.len() as u64);
                add(
                    &mut regions.sections,
                    if is_padding {
                        "[padding]"
                    } else {
                        "[unlisted]"
                    },
                    size,
                    0,
                );
                continue;
            };
            let section = add(
                &mut regions.sections,
                &part.name,
                size,
                part.address.map_or(0, |_| size),
            );
            let start = part
                .address
                .and_then(|address| address.checked_add(range.start - part.file.start));
            if let Some(addresses) = start.and_then(|start| Some(start..start.checked_add(size)?)) {
                regions.loaded.push(LoadedRegion {
                    addresses,
                    offset: range.start,
                    section,
                    is_code: part.is_code,
                });
            }
        }
        for part in elf.sections.iter().filter(|part| part.zeroed_bytes > 0) {
            add(&mut regions.sections, &part.name, 0, part.zeroed_bytes);
        }
        regions.loaded.sort_by_key(|region| region.addresses.start);
        regions
            .loaded
            .dedup_by(|later, earlier| later.addresses.start < earlier.addresses.end);
        regions
    }

    pub fn at(&self, address: u64) -> Option<&LoadedRegion> {
        let after = self
            .loaded
            .partition_point(|region| region.addresses.end <= address);
        self.loaded
            .get(after)
            .filter(|region| region.addresses.contains(&address))
    }
}

/// All of the file in order. Each byte goes to the first of `parts` that covers it, if one does.
fn divide<'a>(
    size: u64,
    parts: impl Iterator<Item = &'a NamedRange>,
) -> Vec<(Range<u64>, Option<&'a NamedRange>)> {
    // The start of each free range, by its end.
    let mut free = BTreeMap::from([(size, 0)]);
    let mut taken = Vec::new();
    for part in parts.filter(|part| !part.file.is_empty()) {
        let Range { start, end } = part.file;
        while let Some((&free_end, &free_start)) = free.range(start + 1..).next()
            && free_start < end
        {
            free.remove(&free_end);
            if free_start < start {
                free.insert(start, free_start);
            }
            if end < free_end {
                free.insert(free_end, end);
            }
            taken.push((free_start.max(start)..free_end.min(end), Some(part)));
        }
    }
    taken.extend(free.into_iter().map(|(end, start)| (start..end, None)));
    taken.sort_by_key(|(range, _)| range.start);
    taken
}
