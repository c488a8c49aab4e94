//! Debug sections: at the end of the library, or in a file of their own.

use sotrim_cfg::{Name, Segment, Span, SymbolId};
use sotrim_isa::InstSet;

use crate::Layout;
use crate::elf::{Class, PT_NOTE, Put, SHF_ALLOC, SHF_WRITE, SHT_NOBITS, SHT_NOTE, SHT_PROGBITS};
use crate::headers::{OutputHeader, OutputHeaders};

pub(crate) const SHF_COMPRESSED: u64 = 0x800;

pub struct Debug<'a> {
    /// Called once, with the final layout.
    pub describe: &'a (dyn Fn(&Layout) -> Description + Sync),
    /// The name of a separate file for the sections, without its folder.
    pub file: Option<Name>,
}

#[derive(Default)]
pub struct Description {
    pub sections: Vec<DebugSection>,
    /// For the symbol table of a debug file. Sorted, as are the next.
    pub full_names: Vec<CodeName>,
    /// For the tables in the library. If there are none, each symbol covers its whole function.
    pub library_names: Vec<CodeName>,
    /// If the library gets a `.gnu_debugdata`, what that holds beside the symbols.
    pub mini_debug_info: Option<Vec<DebugSection>>,
}

/// What a symbol table calls a stretch of lifted code.
#[derive(Clone)]
pub struct CodeName {
    pub span: Span,
    pub set: InstSet,
    pub name: Name,
    /// The program's symbols that are true of it. Any other at its start gets no size.
    pub symbols: Vec<SymbolId>,
}

pub struct DebugSection {
    pub name: &'static str,
    pub bytes: Vec<u8>,
    pub is_dwarf: bool,
    /// It starts with a compression header.
    pub is_compressed: bool,
}

pub(crate) fn append(
    file: &mut Vec<u8>,
    headers: &mut OutputHeaders,
    class: Class,
    sections: &[DebugSection],
) {
    for DebugSection {
        name,
        bytes,
        is_dwarf,
        is_compressed,
    } in sections
    {
        let (flags, align) = if *is_compressed {
            (SHF_COMPRESSED, class.word)
        } else {
            (0, 1)
        };
        // dwz and debugedit refuse a `.debug_` section that they do not know, but pass over a
        // writable one.
        let flags = if *is_dwarf { flags } else { flags | SHF_WRITE };
        let header = OutputHeader {
            name: (*name).into(),
            kind: SHT_PROGBITS,
            flags,
            align,
            ..OutputHeader::default()
        };
        headers.append(file, header, bytes);
    }
}

/// The start of a debug file. It has the library's headers, so that a debugger can match the two
/// section by section, but of their contents only the loaded notes and the sections that are `kept`.
pub(crate) fn outline(
    library: &[u8],
    kept: &[&str],
    headers: &mut OutputHeaders,
    segments: &mut [Segment],
    class: Class,
) -> Vec<u8> {
    let mut end = class.file_header_size() + segments.len() as u64 * class.program_header_size();
    let is_loaded_note =
        |header: &OutputHeader| header.kind == SHT_NOTE && header.flags & SHF_ALLOC != 0;
    let notes = headers.list.iter().filter(|header| is_loaded_note(header));
    end = notes
        .map(|note| note.offset + note.size)
        .fold(end, u64::max);
    let mut file = library[..end as usize].to_vec();
    for header in headers.list.iter_mut().skip(1) {
        if kept.iter().any(|name| *header.name == *name.as_bytes()) {
            let contents = &library[header.offset as usize..][..header.size as usize];
            header.offset = (file.len() as u64).next_multiple_of(header.align.max(1));
            file.resize(header.offset as usize, 0);
            file.extend(contents);
        } else if !is_loaded_note(header) {
            header.kind = SHT_NOBITS;
        }
    }
    for segment in segments
        .iter_mut()
        .filter(|segment| segment.kind != PT_NOTE)
    {
        segment.file_size = segment.file_size.min(end.saturating_sub(segment.offset));
        if segment.file_size == 0 {
            segment.offset %= segment.align.max(1);
        }
    }
    file
}

/// What a crash reporter unwinds with, when it has only the debug file.
pub(crate) const UNWIND_TABLES: [&str; 4] =
    [".eh_frame", ".eh_frame_hdr", ".ARM.exidx", ".ARM.extab"];

/// Adds MiniDebugInfo: a compressed debug file that has little more than symbols.
pub(crate) fn append_mini(file: &mut Vec<u8>, headers: &mut OutputHeaders, mini: &[u8]) {
    let header = OutputHeader {
        name: ".gnu_debugdata".into(),
        kind: SHT_PROGBITS,
        align: 1,
        ..OutputHeader::default()
    };
    headers.append(file, header, &sotrim_elf::compression::pack_xz(mini));
}

/// Names the debug file in the library, for debuggers that do not look it up by build id.
pub(crate) fn append_link(
    file: &mut Vec<u8>,
    headers: &mut OutputHeaders,
    name: &[u8],
    debug_file: &[u8],
) {
    let mut link = name.to_vec();
    link.resize((name.len() + 1).next_multiple_of(4), 0);
    link.put_u32(crc32fast::hash(debug_file));
    let header = OutputHeader {
        name: ".gnu_debuglink".into(),
        kind: SHT_PROGBITS,
        align: 4,
        ..OutputHeader::default()
    };
    headers.append(file, header, &link);
}
