//! A linked file in the terms of a report: named ranges of bytes, symbols, and the words that hold
//! addresses.

use std::ops::Range;

use object::{Endianness, elf};
use sotrim_elf::ElfFile;
use sotrim_elf::file::{NameBudget, RelocationTable, SymbolEntry};
use sotrim_isa::Arch;

use crate::{ReportFault, SymbolCategory};

/// The tables that the dynamic section gives both an address and a size for.
const TABLES: [(&str, elf::DynamicTag, elf::DynamicTag); 10] = [
    ("[.dynstr]", elf::DT_STRTAB, elf::DT_STRSZ),
    ("[PLT relocations]", elf::DT_JMPREL, elf::DT_PLTRELSZ),
    ("[.rela.dyn]", elf::DT_RELA, elf::DT_RELASZ),
    ("[.rel.dyn]", elf::DT_REL, elf::DT_RELSZ),
    ("[.relr.dyn]", elf::DT_RELR, elf::DT_RELRSZ),
    ("[.rela.dyn]", elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELASZ),
    ("[.rel.dyn]", elf::DT_ANDROID_REL, elf::DT_ANDROID_RELSZ),
    ("[.relr.dyn]", elf::DT_ANDROID_RELR, elf::DT_ANDROID_RELRSZ),
    ("[.init_array]", elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
    ("[.fini_array]", elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
];

pub struct ReportedFile<'a> {
    pub file: ElfFile<'a>,
    pub headers: Vec<NamedRange>,
    pub sections: Vec<NamedRange>,
    pub segments: Vec<NamedRange>,
    /// Those of [`TABLES`] that the file has.
    pub tables: Vec<NamedRange>,
    pub symbols: Vec<TableSymbol<'a>>,
    pub dynamic_symbols: Vec<TableSymbol<'a>>,
    pub pointers: Vec<RelocatedWord>,
}

#[derive(Default)]
pub struct NamedRange {
    pub name: String,
    /// Inside the file.
    pub file: Range<u64>,
    /// `None` if it is not loaded.
    pub address: Option<u64>,
    pub zeroed_bytes: u64,
    pub is_code: bool,
    pub is_compressed: bool,
}

#[derive(Clone, Copy)]
pub struct TableSymbol<'a> {
    pub name: &'a [u8],
    pub home: SymbolAddress,
    pub size: u64,
    /// `None` if it is untyped.
    pub kind: Option<SymbolCategory>,
    pub is_local: bool,
    /// The source file that a local symbol is listed under.
    pub source: Option<&'a [u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SymbolAddress {
    Undefined,
    /// With the tag of its instruction set, if it has one.
    At(u64),
    /// It is defined, but not at an address of its own.
    Nowhere,
}

/// A dynamic relocation.
pub struct RelocatedWord {
    pub address: u64,
    /// An index into [`ReportedFile::dynamic_symbols`], or zero.
    pub symbol: u32,
    /// `None` if the relocated word holds it.
    pub addend: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkedKind {
    Library,
    Program,
}

/// `None` for an object, a static program or a file of debug information.
pub fn linked_kind(bytes: &[u8]) -> Result<Option<LinkedKind>, ReportFault> {
    let elf = match ReportedFile::parse(bytes) {
        Err(ReportFault::NotLinked) => return Ok(None),
        other => other?,
    };
    let is_program = elf.tag(elf::DT_DEBUG).is_some()
        || elf
            .tag(elf::DT_FLAGS_1)
            .is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0);
    let kind = if is_program {
        LinkedKind::Program
    } else {
        LinkedKind::Library
    };
    Ok(elf.file.is_dynamic().then_some(kind))
}

impl<'a> ReportedFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<ReportedFile<'a>, ReportFault> {
        let file = ElfFile::parse(bytes)?;
        if !file.is_linked() {
            return Err(ReportFault::NotLinked);
        }
        file.check_sections()?;
        let (headers, segments, sections) = (headers(&file)?, segments(&file)?, sections(&file)?);
        file.check_segments()?;
        let dynamic_entries = if file.sections.is_empty() {
            // The file's bytes can be accounted for without its exports.
            file.loaded_symbols().unwrap_or_default()
        } else {
            file.section_symbols(elf::SHT_DYNSYM)?
        };
        let dynamic_symbols = symbols(&file, &dynamic_entries)?;
        let symbols = symbols(&file, &file.section_symbols(elf::SHT_SYMTAB)?)?;
        let pointers = if symbols.is_empty() {
            Vec::new()
        } else {
            pointers(&file)
        };
        Ok(ReportedFile {
            headers,
            sections,
            segments,
            tables: tables(&file),
            symbols,
            dynamic_symbols,
            pointers,
            file,
        })
    }

    /// The machine, if its code can be decoded. The class does not matter for that, so x32 counts
    /// as x86-64.
    pub fn arch(&self) -> Option<Arch> {
        if self.file.endian == Endianness::Big {
            return None;
        }
        Arch::ALL
            .into_iter()
            .find(|arch| arch.object_format().machine == self.file.machine)
    }

    pub fn machine_name(&self) -> String {
        self.arch().map_or_else(
            || format!("ELF machine {}", self.file.machine),
            |arch| arch.name().into(),
        )
    }

    pub fn tag(&self, wanted: elf::DynamicTag) -> Option<u64> {
        self.file.tag(wanted)
    }

    pub fn contents(&self, range: &Range<u64>) -> &'a [u8] {
        &self.file.bytes[range.start as usize..range.end as usize]
    }
}

impl NamedRange {
    fn new(file: &ElfFile, name: &str, offset: u64, size: u64) -> Result<NamedRange, ReportFault> {
        let range = match offset.checked_add(size) {
            _ if size == 0 => 0..0,
            Some(end) if end <= file.bytes.len() as u64 => offset..end,
            _ => {
                return Err(ReportFault::Library(format!(
                    "{} ends after the file does",
                    crate::names::printable(name)
                )));
            }
        };
        Ok(NamedRange {
            name: name.into(),
            file: range,
            ..NamedRange::default()
        })
    }
}

fn headers(file: &ElfFile) -> Result<Vec<NamedRange>, ReportFault> {
    let Range { start, end } = file.segment_table;
    let section_bytes = file.sections.len() as u64 * file.class.section_header_size();
    Ok(vec![
        NamedRange::new(file, "[ELF header]", 0, file.class.file_header_size())?,
        NamedRange::new(file, "[program headers]", start, end - start)?,
        NamedRange::new(
            file,
            "[section headers]",
            file.section_table.offset,
            section_bytes,
        )?,
    ])
}

fn segments(file: &ElfFile) -> Result<Vec<NamedRange>, ReportFault> {
    let mut parts = Vec::new();
    for load in file.loads() {
        let is_code = load.is_executable();
        let name = if is_code {
            "[code segment]"
        } else {
            "[data segment]"
        };
        let part = NamedRange::new(file, name, load.offset, load.file_size)?;
        parts.push(NamedRange {
            address: Some(load.address),
            is_code,
            ..part
        });
    }
    Ok(parts)
}

fn sections(file: &ElfFile) -> Result<Vec<NamedRange>, ReportFault> {
    let mut parts = Vec::new();
    for section in file
        .sections
        .iter()
        .filter(|section| section.kind != elf::SHT_NULL)
    {
        parts.push(NamedRange {
            address: section.is_loaded().then_some(section.address),
            zeroed_bytes: section.size - section.file_size(),
            is_code: section.flags.contains(elf::SHF_EXECINSTR),
            is_compressed: section.flags.contains(elf::SHF_COMPRESSED),
            ..NamedRange::new(
                file,
                &String::from_utf8_lossy(section.name),
                section.offset,
                section.file_size(),
            )?
        });
    }
    Ok(parts)
}

/// A table that is empty or lies outside the segments is left out.
fn tables(file: &ElfFile) -> Vec<NamedRange> {
    let table = |(name, address, size): (&str, _, _)| {
        let Range { start, end } = file.range_of(file.table(address, size).ok()?)?;
        Some(NamedRange {
            name: name.into(),
            file: start as u64..end as u64,
            address: file.tag(address),
            ..NamedRange::default()
        })
    };
    TABLES.into_iter().filter_map(table).collect()
}

fn symbols<'a>(
    file: &ElfFile,
    entries: &[SymbolEntry<'a>],
) -> Result<Vec<TableSymbol<'a>>, ReportFault> {
    let tls = file.segments_of(elf::PT_TLS).next();
    // The name of a source file is copied for each of its symbols.
    let mut budget = NameBudget::for_file(file.bytes);
    let (mut symbols, mut last_file) = (Vec::with_capacity(entries.len()), &[][..]);
    for entry in entries {
        if entry.kind == elf::STT_FILE {
            last_file = entry.name;
        }
        let home = match (entry.kind, tls) {
            _ if !entry.is_defined() => SymbolAddress::Undefined,
            _ if entry.section == elf::SHN_ABS => SymbolAddress::Nowhere,
            (elf::STT_TLS, Some(tls)) if entry.value < tls.file_size => {
                SymbolAddress::At(entry.value.wrapping_add(tls.address))
            }
            (elf::STT_TLS | elf::STT_SECTION, _) => SymbolAddress::Nowhere,
            _ => SymbolAddress::At(entry.value),
        };
        let kind = match entry.kind {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => Some(SymbolCategory::Function),
            elf::STT_OBJECT | elf::STT_TLS | elf::STT_COMMON => Some(SymbolCategory::Data),
            _ => None,
        };
        // Linkers make hidden symbols local, and may list them after any file.
        let is_from_file =
            entry.is_local() && entry.visibility == elf::STV_DEFAULT && !last_file.is_empty();
        let source = if is_from_file {
            Some(budget.spend(last_file)?)
        } else {
            None
        };
        symbols.push(TableSymbol {
            name: entry.name,
            home,
            size: entry.size,
            kind,
            is_local: entry.is_local(),
            source,
        });
    }
    Ok(symbols)
}

/// A damaged table only leaves some references unknown.
fn pointers(file: &ElfFile) -> Vec<RelocatedWord> {
    let mut pointers = Vec::new();
    for table in RelocationTable::ALL {
        let has_addends = file.has_addends(table);
        for entry in file.relocations(table).unwrap_or_default() {
            let addend = has_addends.then_some(entry.addend as u64);
            pointers.push(RelocatedWord {
                address: entry.address,
                symbol: entry.symbol,
                addend,
            });
        }
    }
    for address in file.relr_addresses().unwrap_or_default() {
        pointers.push(RelocatedWord {
            address,
            symbol: 0,
            addend: None,
        });
    }
    pointers
}
