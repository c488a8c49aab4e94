//! What a section is for, going by its name, type and flags.

use object::elf;
use sotrim_cfg::{NamedSection, Placement};

use super::FileProvenance;
use super::exception_index::is_index;
use super::object::{InputSection, LARGE_ZEROED, SHT_LLVM_ADDRSIG};
use crate::link::InputFault;
use crate::link::error::printable;

const MAX_ALIGN: u64 = 1 << 24;
/// For a section that takes room in the file.
const MAX_SIZE: u64 = 1 << 30;
const MAX_ZEROED_SIZE: u64 = 1 << 40;
const SHT_LLVM_LINKER_OPTIONS: elf::SectionType = elf::SectionType(0x6fff_4c01);
const SHT_LLVM_SYMPART: elf::SectionType = elf::SectionType(0x6fff_4c05);
const SHT_LLVM_CALL_GRAPH_PROFILE: elf::SectionType = elf::SectionType(0x6fff_4c09);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SectionClass {
    /// It holds instructions for the linker, or is of a kind that the writer makes anew.
    Dropped,
    /// A copy of a COMDAT group's member that an earlier file supplies.
    Discarded,
    /// `.eh_frame` or `.ARM.exidx`
    Frames,
    Plain(Placement),
    /// Strings or constants that may be stored apart, and shared.
    Mergeable(Placement),
    /// Constructors or destructors. Lower priorities come first in the array.
    Calls {
        placement: Placement,
        priority: u32,
        reversed: bool,
    },
    /// It keeps its name in the output.
    Named,
    /// It keeps its name too, and is not loaded: only tools read it.
    Unloaded,
    /// An unloaded section of strings, such as `.comment`. The output needs one copy of each.
    UnloadedStrings,
}

impl SectionClass {
    pub fn is_kept(self) -> bool {
        !matches!(self, SectionClass::Dropped | SectionClass::Discarded)
    }

    pub fn is_unloaded(self) -> bool {
        matches!(self, SectionClass::Unloaded | SectionClass::UnloadedStrings)
    }

    pub fn keeps_name(self) -> bool {
        self == SectionClass::Named || self.is_unloaded()
    }

    /// Whether each entry is a piece of its own.
    pub fn is_split(self) -> bool {
        matches!(
            self,
            SectionClass::Mergeable(_) | SectionClass::UnloadedStrings
        )
    }
}

pub(crate) fn classify(
    section: &InputSection<'_>,
    source: FileProvenance,
    is_program: bool,
) -> Result<SectionClass, InputFault> {
    let refuse = |what: &str| {
        Err(InputFault::Unsupported(format!(
            "section {}: {what}",
            printable(section.name)
        )))
    };
    match section.name {
        b".note.GNU-split-stack" => {
            return refuse("split stacks are not supported; build without -fsplit-stack");
        }
        b".memtag.globals.static" => {
            return refuse(
                "memory-tagged globals are not supported; build without -fsanitize=memtag-globals",
            );
        }
        b".note.gnu.property" | b".note.gnu.build-id" | b".note.GNU-stack" | b".sframe" => {
            return Ok(SectionClass::Dropped);
        }
        _ => {}
    }
    if section.kind == SHT_LLVM_SYMPART {
        return refuse("partitions are not supported; build without -fsymbol-partition");
    }
    if section.has(elf::SHF_EXCLUDE)
        || matches!(section.kind, elf::SHT_NULL | elf::SHT_GNU_SFRAME)
        || (!section.has(elf::SHF_ALLOC) && is_consumed(section))
    {
        return Ok(SectionClass::Dropped);
    }
    if !section.align.is_power_of_two() || section.align > MAX_ALIGN {
        return refuse(&format!(
            "its alignment must be a power of two, and at most {} MB",
            MAX_ALIGN >> 20
        ));
    }
    if !section.has(elf::SHF_ALLOC) {
        if section.size > MAX_SIZE {
            return refuse(&format!("it is larger than {} GB", MAX_SIZE >> 30));
        }
        let stands_alone = !section.has(elf::SHF_GROUP) && !section.has(elf::SHF_COMPRESSED);
        let is_strings = stands_alone && section.has(elf::SHF_STRINGS) && is_mergeable(section);
        return Ok(if is_strings {
            SectionClass::UnloadedStrings
        } else {
            SectionClass::Unloaded
        });
    }
    if section.has(elf::SHF_COMPRESSED) {
        return refuse("a loaded section cannot be compressed");
    }
    if section.has(elf::SHF_EXECINSTR) && (section.has(elf::SHF_TLS) || section.has(elf::SHF_WRITE))
    {
        return refuse("it is both writable and executable");
    }
    let role = match section.kind {
        _ if section.name == b".eh_frame" || is_index(section) => SectionClass::Frames,
        elf::SHT_PREINIT_ARRAY if !is_program => return refuse("only an executable can have one"),
        elf::SHT_PREINIT_ARRAY if section.name == NamedSection::PREINIT_ARRAY.as_bytes() => {
            SectionClass::Named
        }
        elf::SHT_NOBITS if section.has(elf::SHF_EXECINSTR) => {
            return refuse("it is executable, but has no contents");
        }
        elf::SHT_NOTE => SectionClass::Named,
        elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY => {
            calls(section, source).unwrap_or_else(|| by_name(section))
        }
        kind if kind.0 >= elf::SHT_LOOS && !section.has(elf::SHF_OS_NONCONFORMING) => {
            by_name(section)
        }
        _ => {
            return refuse(&format!(
                "a loaded section cannot have the type {:#x}",
                section.kind.0
            ));
        }
    };
    let is_large = section.name == LARGE_ZEROED
        && section.kind == elf::SHT_NOBITS
        && section.has(elf::SHF_WRITE);
    let limit = if role == SectionClass::Plain(Placement::Zeroed) || is_large {
        MAX_ZEROED_SIZE
    } else {
        MAX_SIZE
    };
    if section.size > limit {
        return refuse(&format!("it is larger than {} GB", limit >> 30));
    }
    Ok(role)
}

/// Whether a section that is not loaded has done its job once the link has read it.
fn is_consumed(section: &InputSection<'_>) -> bool {
    const FOR_THE_LINKER: [elf::SectionType; 6] = [
        SHT_LLVM_ADDRSIG,
        elf::SHT_LLVM_DEPENDENT_LIBRARIES,
        SHT_LLVM_LINKER_OPTIONS,
        SHT_LLVM_CALL_GRAPH_PROFILE,
        elf::SHT_GNU_ATTRIBUTES,
        elf::SHT_ARM_ATTRIBUTES,
    ];
    /// They describe the object, and would be false of the library.
    const OF_THE_OBJECT: [&str; 5] = [
        ".note.GNU-no-split-stack",
        ".gnu_debuglink",
        ".gnu_debugaltlink",
        ".stab",
        ".stabstr",
    ];
    let has_contents = matches!(
        section.kind,
        elf::SHT_PROGBITS | elf::SHT_NOBITS | elf::SHT_NOTE
    ) || (section.kind.0 >= elf::SHT_LOOS
        && !FOR_THE_LINKER.contains(&section.kind));
    // `.gnu.warning.NAME` stays, for those who link against the library.
    !has_contents
        || is_dwarf(section.name)
        || section.name == b".gnu.warning"
        || OF_THE_OBJECT
            .iter()
            .any(|family| belongs_to(section.name, family))
}

/// DWARF is written anew for the compacted code.
fn is_dwarf(name: &[u8]) -> bool {
    const SECTIONS: &str = "abbrev addr aranges frame gnu_pubnames gnu_pubtypes info line line_str loc loclists \
        macinfo macro names pubnames pubtypes ranges rnglists str str_offsets types";
    let name = name
        .strip_prefix(b".debug_")
        .or(name.strip_prefix(b".zdebug_"));
    name.is_some_and(|name| {
        SECTIONS
            .split_whitespace()
            .any(|known| belongs_to(name, known))
    })
}

/// Whether `name` is `family`, or `family` with a dot and more.
pub(crate) fn belongs_to(name: &[u8], family: &str) -> bool {
    name.strip_prefix(family.as_bytes())
        .is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
}

fn calls(section: &InputSection<'_>, source: FileProvenance) -> Option<SectionClass> {
    const LAST: u32 = 65535;
    let is = |family| belongs_to(section.name, family);
    let (placement, reversed) = match section.kind {
        _ if section.has(elf::SHF_EXECINSTR) || section.has(elf::SHF_TLS) => return None,
        _ if is(".init_array") => (Placement::InitArray, false),
        _ if is(".fini_array") => (Placement::FiniArray, false),
        // The older lists run in the opposite direction, and today's start files no longer walk
        // them.
        _ if is(".ctors") && !source.brackets_lists => (Placement::InitArray, true),
        _ if is(".dtors") && !source.brackets_lists => (Placement::FiniArray, true),
        _ => return None,
    };
    let suffix = section.name.rsplit(|&byte| byte == b'.').next()?;
    let number = str::from_utf8(suffix)
        .ok()
        .and_then(|digits| digits.parse::<u32>().ok());
    let priority = number.map_or(LAST + 1, |number| {
        if reversed {
            LAST.saturating_sub(number)
        } else {
            number
        }
    });
    Some(SectionClass::Calls {
        placement,
        priority,
        reversed,
    })
}

fn by_name(section: &InputSection<'_>) -> SectionClass {
    let any = |families: &[&str]| {
        families
            .iter()
            .any(|family| belongs_to(section.name, family))
    };
    let is_zeroed = section.kind == elf::SHT_NOBITS;
    let placement = if section.has(elf::SHF_EXECINSTR) {
        if !any(&[".text", ".ltext", ".gnu.linkonce.t"]) {
            return SectionClass::Named;
        }
        Placement::Code
    } else if section.has(elf::SHF_TLS) {
        if is_zeroed {
            Placement::TlsZeroed
        } else {
            Placement::TlsInitialised
        }
    } else if any(&[".data.rel.ro", ".ldata.rel.ro", ".bss.rel.ro"]) {
        Placement::Relro
    } else if any(&[
        ".data",
        ".data1",
        ".ldata",
        ".bss",
        ".gnu.linkonce.d",
        ".gnu.linkonce.b",
    ]) {
        if is_zeroed {
            Placement::Zeroed
        } else {
            Placement::Writable
        }
    } else if section.name.starts_with(b".ARM.extab") {
        Placement::ReadOnly
    } else if !any(&[
        ".rodata",
        ".rodata1",
        ".lrodata",
        ".gcc_except_table",
        ".gnu.linkonce.r",
    ]) {
        return SectionClass::Named;
    } else if section.has(elf::SHF_WRITE) {
        Placement::Writable
    } else if is_mergeable(section) {
        return SectionClass::Mergeable(if section.has(elf::SHF_STRINGS) {
            Placement::String
        } else {
            Placement::ReadOnly
        });
    } else {
        Placement::ReadOnly
    };
    SectionClass::Plain(placement)
}

fn is_mergeable(section: &InputSection<'_>) -> bool {
    let entry = section.entry_size as usize;
    section.has(elf::SHF_MERGE)
        && !section.has(elf::SHF_GNU_RETAIN)
        && !section.has(elf::SHF_LINK_ORDER)
        && entry != 0
        && !section.bytes.is_empty()
        && section.bytes.len().is_multiple_of(entry)
        && (!section.has(elf::SHF_STRINGS)
            || section
                .bytes
                .iter()
                .rev()
                .take(entry)
                .all(|&byte| byte == 0))
}
