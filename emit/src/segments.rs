//! Addresses for the sections, and the program headers that map them.
//!
//! The file has no padding between segments. Each one starts a page further in memory than the last
//! one ended, so the page where two meet is mapped twice.

use sotrim_cfg::{Rigid, Segment};

use crate::elf::*;
use crate::sections::{FileRegion, OutputSection, OutputSections, SectionRole};
use crate::{CodeSegment, Error, Options, readers};

/// Offsets in the unwind tables and in x86 code are signed 32-bit numbers.
pub const LARGEST_FILE: u64 = 1 << 31;

/// The program header that covers `sections`. `None` if they are all empty.
fn segment_over<'a>(
    kind: u32,
    flags: u32,
    sections: impl IntoIterator<Item = &'a OutputSection>,
) -> Option<Segment> {
    let mut sections = sections
        .into_iter()
        .filter(|section| section.size > 0)
        .peekable();
    let first = sections.peek()?;
    let mut segment = Segment {
        kind,
        flags,
        offset: first.offset,
        address: first.address,
        ..Segment::default()
    };
    for section in sections {
        segment.memory_size = section.end().saturating_sub(segment.address);
        if section.kind != SHT_NOBITS {
            segment.file_size = segment.memory_size;
        }
        segment.align = segment.align.max(section.align);
    }
    Some(segment)
}

pub struct Mapping<'a> {
    pub is_execute_only: bool,
    /// See [`LinkedCode::splits_addresses`](sotrim_isa::linked::LinkedCode::splits_addresses).
    pub splits_addresses: bool,
    pub options: &'a Options,
    pub rigid: Option<&'a Rigid>,
    pub class: Class,
    pub page: u64,
}

impl Mapping<'_> {
    /// The first region of the segment that holds `region`.
    fn segment_of(&self, region: FileRegion) -> FileRegion {
        match (region, self.options.code_segment) {
            (FileRegion::Code, CodeSegment::Shared) => FileRegion::ReadOnly,
            _ => region,
        }
    }

    fn loaded<'s>(
        &self,
        sections: &'s OutputSections,
        segment: FileRegion,
    ) -> impl Iterator<Item = &'s OutputSection> {
        let list = sections.list.iter();
        list.filter(move |section| {
            self.segment_of(section.region) == segment && section.role != SectionRole::TlsZeroed
        })
    }

    /// Returns the end of the sections in the file.
    pub fn assign(&self, sections: &mut OutputSections) -> Result<u64, Error> {
        if let Some(rigid) = self.rigid {
            return self.assign_around(rigid, sections);
        }
        // Its size is set below, but decides whether it has a place.
        sections[SectionRole::RelroPadding].size = 0;
        let count = self.segments(sections).len() as u64;
        let patchelf_reach = readers::patchelf_reach(sections, self.class, count);
        let mut offset = self.class.file_header_size() + count * self.class.program_header_size();
        // Other linkers spend this much on `PT_PHDR`. With more padding, the smallest libraries
        // would outgrow theirs.
        let mut spare = self.class.program_header_size();
        let mut address = offset;
        let mut current = FileRegion::ReadOnly;
        for index in 0..sections.list.len() {
            let segment = self.segment_of(sections.list[index].region);
            let section = &sections.list[index];
            if section.size > 0 && !readers::patchelf_can_move(section) {
                let padding = patchelf_reach.saturating_sub(offset).min(spare);
                spare = 0;
                (offset, address) = (offset + padding, address + padding);
            }
            if segment != current {
                if self.options.code_segment == CodeSegment::OwnPages
                    && [segment, current].contains(&FileRegion::Code)
                {
                    offset = offset.next_multiple_of(self.page);
                }
                let step = self
                    .loaded(sections, segment)
                    .map(|section| section.align)
                    .fold(self.page, u64::max);
                if self
                    .loaded(sections, segment)
                    .any(|section| section.size > 0)
                {
                    address = offset
                        + address
                            .next_multiple_of(self.page)
                            .saturating_sub(offset)
                            .next_multiple_of(step);
                }
                current = segment;
            }
            // The code's own offsets hold only if it starts as aligned as any of it.
            let align = match sections.list[index].region {
                FileRegion::Code if sections.list[index - 1].region != FileRegion::Code => sections
                    .in_region(FileRegion::Code)
                    .map(|section| section.align)
                    .fold(1, u64::max),
                _ if sections.list[index].size == 0 => 1,
                _ => sections.list[index].align,
            };
            let section = &mut sections.list[index];
            if section.role == SectionRole::RelroPadding && self.options.relro {
                // Loaders round the end of the protected range either way, so it is put on a page
                // boundary.
                section.size = address.next_multiple_of(self.page) - address;
            }
            if segment == FileRegion::Unloaded {
                (section.address, section.offset) = (0, offset.next_multiple_of(align));
                offset = section.offset + section.size;
                continue;
            }
            section.address = address.next_multiple_of(align);
            section.offset = offset + (section.address - address);
            if section.role != SectionRole::TlsZeroed {
                address = section.end();
            }
            if section.kind != SHT_NOBITS {
                offset = section.offset + section.size;
            }
            if address >> (self.class.word * 8).min(47) != 0 {
                return Err(Error::TooLarge("more data than the address space holds"));
            }
        }
        if offset >= LARGEST_FILE {
            return Err(Error::TooLarge("more than 2 GiB in its file"));
        }
        Ok(offset)
    }

    pub fn segments(&self, sections: &OutputSections) -> Vec<Segment> {
        let mapped = match &sections.image {
            Some((_, image)) => image.clone(),
            None => self.linked_segments(sections),
        };
        let tables = self.table_segments(sections);
        let leading = self.leading_segments(sections, mapped.len() + tables.len());
        [leading, mapped, tables].concat()
    }

    /// The headers that a program must have before the `others`. Its loader finds its load address
    /// by the first.
    pub fn leading_segments(&self, sections: &OutputSections, others: usize) -> Vec<Segment> {
        let path = &sections[SectionRole::Interpreter];
        let Some(interpreter) = segment_over(PT_INTERP, PF_R, [path]) else {
            return Vec::new();
        };
        let offset = self.class.file_header_size();
        let size = (others as u64 + 2) * self.class.program_header_size();
        let headers = Segment {
            kind: PT_PHDR,
            flags: PF_R,
            offset,
            address: self.rigid.map_or(0, |rigid| rigid.base) + offset,
            file_size: size,
            memory_size: size,
            align: self.class.word,
        };
        vec![headers, interpreter]
    }

    fn linked_segments(&self, sections: &OutputSections) -> Vec<Segment> {
        let mut segments = Vec::new();
        let has_code = sections
            .in_region(FileRegion::Code)
            .any(|section| section.size > 0);
        let shared = if has_code && self.options.code_segment == CodeSegment::Shared {
            PF_X
        } else {
            0
        };
        let code = if self.is_execute_only {
            PF_X
        } else {
            PF_R | PF_X
        };
        let loads = [
            (FileRegion::ReadOnly, PF_R | shared),
            (FileRegion::Code, code),
            (FileRegion::Relro, PF_R | PF_W),
            (FileRegion::Writable, PF_R | PF_W),
        ];
        for (region, flags) in loads {
            let Some(mut load) = segment_over(PT_LOAD, flags, self.loaded(sections, region)) else {
                continue;
            };
            if region == FileRegion::ReadOnly {
                let size = load.address + load.memory_size;
                load = Segment {
                    offset: 0,
                    address: 0,
                    file_size: size,
                    memory_size: size,
                    ..load
                };
            }
            segments.push(Segment {
                align: load.align.max(self.page),
                ..load
            });
        }
        segments.extend(segment_over(
            PT_TLS,
            PF_R,
            sections.list.iter().filter(|section| section.is_tls()),
        ));
        let relro = segment_over(PT_GNU_RELRO, PF_R, self.loaded(sections, FileRegion::Relro));
        segments.extend(relro.map(|relro| Segment { align: 1, ..relro }));
        let stack = PF_R
            | PF_W
            | if self.options.executable_stack {
                PF_X
            } else {
                0
            };
        let memory_size = self.options.stack_size;
        segments.push(Segment {
            kind: PT_GNU_STACK,
            flags: stack,
            memory_size,
            ..Segment::default()
        });
        segments
    }

    /// The headers that lead to the dynamic section, the unwind index and the notes.
    pub fn table_segments(&self, sections: &OutputSections) -> Vec<Segment> {
        let single = |kind, flags, role| segment_over(kind, flags, [&sections[role]]);
        let mut segments = Vec::from_iter(single(PT_DYNAMIC, PF_R | PF_W, SectionRole::Dynamic));
        let index = if sections[SectionRole::EhFrameHeader].kind == SHT_ARM_EXIDX {
            PT_ARM_EXIDX
        } else {
            PT_GNU_EH_FRAME
        };
        segments.extend(single(index, PF_R, SectionRole::EhFrameHeader));
        segments.extend(single(
            PT_GNU_EH_FRAME,
            PF_R,
            SectionRole::EmptyEhFrameHeader,
        ));
        let notes: Vec<_> = sections
            .in_region(FileRegion::ReadOnly)
            .filter(|s| s.kind == SHT_NOTE && s.size > 0)
            .collect();
        for run in notes.chunk_by(|left, right| left.align == right.align) {
            segments.extend(segment_over(PT_NOTE, PF_R, run.iter().copied()));
        }
        segments.extend(single(PT_GNU_PROPERTY, PF_R, SectionRole::PropertyNote));
        segments
    }
}
