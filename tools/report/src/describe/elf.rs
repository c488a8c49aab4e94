//! What a report needs of a linked file, in one form for every class, byte order and machine.

use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, Rel, Rela, RelrIterator, SectionHeader, SectionTable, Sym};
use object::{Endian, Endianness, FileKind, Pod, elf};
use sotrim_isa::Arch;

use crate::{Fault, Kind};

/// Names may share their bytes, but not so much that reading them takes long.
const NAME_BYTES_A_FILE_BYTE: usize = 64;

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

pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub endian: Endianness,
    pub word: u64,
    machine: elf::Machine,
    pub headers: Vec<Part>,
    pub sections: Vec<Part>,
    pub segments: Vec<Part>,
    /// Those of [`TABLES`] that the file has.
    pub tables: Vec<Part>,
    pub symbols: Vec<Symbol<'a>>,
    pub dynamic_symbols: Vec<Symbol<'a>>,
    pub pointers: Vec<Pointer>,
    dynamic: Vec<(elf::DynamicTag, u64)>,
}

#[derive(Default)]
pub struct Part {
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
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub home: Home,
    pub size: u64,
    /// `None` if it is untyped.
    pub kind: Option<Kind>,
    pub is_local: bool,
    /// The source file that a local symbol is listed under.
    pub source: Option<&'a [u8]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Undefined,
    /// With the tag of its instruction set, if it has one.
    At(u64),
    /// It is defined, but not at an address of its own.
    Nowhere,
}

/// A dynamic relocation.
pub struct Pointer {
    pub address: u64,
    /// An index into [`Elf::dynamic_symbols`], or zero.
    pub symbol: u32,
    /// `None` if the relocated word holds it.
    pub addend: Option<u64>,
}

/// Whether an ELF file is a shared library, rather than an object, a program or a file of debug information.
pub fn is_library(bytes: &[u8]) -> Result<bool, Fault> {
    let elf = match Elf::parse(bytes) {
        Err(Fault::NotLinked) => return Ok(false),
        other => other?,
    };
    let is_program =
        elf.tag(elf::DT_DEBUG).is_some() || elf.tag(elf::DT_FLAGS_1).is_some_and(|flags| flags & elf::DF_1_PIE.0 != 0);
    Ok(!elf.dynamic.is_empty() && !is_program)
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Elf<'a>, Fault> {
        match FileKind::parse(bytes)? {
            FileKind::Elf32 => parse::<elf::FileHeader32<Endianness>>(bytes),
            _ => parse::<elf::FileHeader64<Endianness>>(bytes),
        }
    }

    /// The machine, if its code can be decoded.
    pub fn arch(&self) -> Option<Arch> {
        let fits = |arch: &Arch| arch.object_format().machine == self.machine.0 && self.endian.is_little_endian();
        Arch::ALL.into_iter().find(fits)
    }

    pub fn machine_name(&self) -> String {
        self.arch().map_or_else(|| format!("ELF machine {}", self.machine.0), |arch| arch.name().into())
    }

    pub fn tag(&self, wanted: elf::DynamicTag) -> Option<u64> {
        self.dynamic.iter().find(|(tag, _)| *tag == wanted).map(|(_, value)| *value)
    }

    pub fn contents(&self, file: &Range<u64>) -> &'a [u8] {
        &self.bytes[file.start as usize..file.end as usize]
    }

    /// Where in the file the `size` bytes at `address` are.
    fn file_range(&self, address: u64, size: u64) -> Option<Range<u64>> {
        self.segments.iter().find_map(|segment| {
            let start = segment.file.start.checked_add(address.checked_sub(segment.address?)?)?;
            Some(start..start.checked_add(size).filter(|&end| end <= segment.file.end)?)
        })
    }

    fn table<T: Pod>(&self, start: elf::DynamicTag, size: elf::DynamicTag) -> &'a [T] {
        let range = self.tag(start).zip(self.tag(size)).and_then(|(address, size)| self.file_range(address, size));
        range.and_then(|range| object::pod::slice_from_all_bytes(self.contents(&range)).ok()).unwrap_or_default()
    }
}

fn parse<H: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Result<Elf<'_>, Fault> {
    let header = H::parse(bytes)?;
    let endian = header.endian()?;
    if ![elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type(endian)) {
        return Err(Fault::NotLinked);
    }
    let (segments, sections) = (header.program_headers(endian, bytes)?, header.sections(endian, bytes)?);
    let part = |name: &str, offset: u64, size: u64| match offset.checked_add(size) {
        _ if size == 0 => Ok(Part { name: name.into(), ..Part::default() }),
        Some(end) if end <= bytes.len() as u64 => Ok(Part { name: name.into(), file: offset..end, ..Part::default() }),
        _ => Err(Fault::Library(format!("{} ends after the file does", crate::names::printable(name)))),
    };
    let section_headers = sections.len() * size_of::<H::SectionHeader>();
    let mut file = Elf {
        bytes,
        endian,
        word: size_of::<H::Word>() as u64,
        machine: header.e_machine(endian),
        headers: vec![
            part("[ELF header]", 0, size_of::<H>() as u64)?,
            part("[program headers]", header.e_phoff(endian).into(), size_of_val(segments) as u64)?,
            part("[section headers]", header.e_shoff(endian).into(), section_headers as u64)?,
        ],
        sections: Vec::new(),
        segments: Vec::new(),
        tables: Vec::new(),
        symbols: Vec::new(),
        dynamic_symbols: Vec::new(),
        pointers: Vec::new(),
        dynamic: Vec::new(),
    };
    for segment in segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD) {
        let (offset, size) = segment.file_range(endian);
        let is_code = segment.p_flags(endian).contains(elf::PF_X);
        let part = part(if is_code { "[code segment]" } else { "[data segment]" }, offset, size)?;
        file.segments.push(Part { address: Some(segment.p_vaddr(endian).into()), is_code, ..part });
    }
    let mut names = NameBudget(NAME_BYTES_A_FILE_BYTE * bytes.len());
    for section in sections.iter().filter(|section| section.sh_type(endian) != elf::SHT_NULL) {
        let name = String::from_utf8_lossy(names.spend(sections.section_name(endian, section)?)?);
        let (flags, (offset, size)) = (section.sh_flags(endian), section.file_range(endian).unwrap_or_default());
        file.sections.push(Part {
            address: flags.contains(elf::SHF_ALLOC).then(|| section.sh_addr(endian).into()),
            zeroed_bytes: section.sh_size(endian).into() - size,
            is_code: flags.contains(elf::SHF_EXECINSTR),
            is_compressed: flags.contains(elf::SHF_COMPRESSED),
            ..part(&name, offset, size)?
        });
    }
    let segment = |kind| segments.iter().find(|segment| segment.p_type(endian) == kind);
    if let Some(dynamic) = segment(elf::PT_DYNAMIC).filter(|dynamic| dynamic.file_range(endian).1 > 0) {
        let entries = dynamic.dynamic(endian, bytes)?.unwrap_or_default().iter();
        let entries = entries.map(|entry| (entry.d_tag(endian), entry.d_val(endian).into()));
        file.dynamic = entries.take_while(|(tag, _)| *tag != elf::DT_NULL).collect();
    }
    let table = |(name, start, size): (&str, _, _)| {
        let address = file.tag(start)?;
        let range = file.file_range(address, file.tag(size)?)?;
        Some(Part { name: name.into(), file: range, address: Some(address), ..Part::default() })
    };
    file.tables = TABLES.into_iter().filter_map(table).collect();
    let tls = segment(elf::PT_TLS).map(|tls| (tls.p_vaddr(endian).into(), tls.file_range(endian).1));
    file.symbols = symbols(&file, &sections, elf::SHT_SYMTAB, tls, &mut names)?;
    file.dynamic_symbols = symbols(&file, &sections, elf::SHT_DYNSYM, tls, &mut names)?;
    if !file.symbols.is_empty() {
        file.pointers = pointers::<H>(&file);
    }
    Ok(file)
}

struct NameBudget(usize);

impl NameBudget {
    fn spend<'a>(&mut self, name: &'a [u8]) -> Result<&'a [u8], Fault> {
        let excess = || Fault::Library(format!("its names are over {NAME_BYTES_A_FILE_BYTE} times as long as it is"));
        self.0 = self.0.checked_sub(name.len()).ok_or_else(excess)?;
        Ok(name)
    }
}

/// `tls` is the address of the thread-local template, and the size of its part in the file.
fn symbols<'a, H: FileHeader<Endian = Endianness>>(
    file: &Elf<'a>,
    sections: &SectionTable<'a, H>,
    kind: elf::SectionType,
    tls: Option<(u64, u64)>,
    names: &mut NameBudget,
) -> Result<Vec<Symbol<'a>>, Fault> {
    let (endian, table) = (file.endian, sections.symbols(file.endian, file.bytes, kind)?);
    let (mut symbols, mut source) = (Vec::with_capacity(table.len()), None);
    for symbol in table.iter() {
        let (name, value) = (names.spend(table.symbol_name(endian, symbol)?)?, symbol.st_value(endian).into());
        if symbol.st_type() == elf::STT_FILE {
            source = Some(name).filter(|name| !name.is_empty());
        }
        let home = match symbol.st_type() {
            _ if symbol.is_undefined(endian) => Home::Undefined,
            _ if symbol.is_absolute(endian) => Home::Nowhere,
            elf::STT_SECTION => Home::Nowhere,
            elf::STT_TLS => {
                tls.filter(|tls| value < tls.1).map_or(Home::Nowhere, |tls| Home::At(value.wrapping_add(tls.0)))
            }
            _ => Home::At(value),
        };
        let kind = match symbol.st_type() {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => Some(Kind::Function),
            elf::STT_OBJECT | elf::STT_TLS | elf::STT_COMMON => Some(Kind::Data),
            _ => None,
        };
        let (size, is_local) = (symbol.st_size(endian).into(), symbol.is_local());
        // Linkers make hidden symbols local, and may list them after any file.
        let source = source.filter(|_| is_local && symbol.st_visibility() == elf::STV_DEFAULT);
        names.spend(source.unwrap_or_default())?;
        symbols.push(Symbol { name, home, size, kind, is_local, source });
    }
    Ok(symbols)
}

fn pointers<H: FileHeader<Endian = Endianness>>(file: &Elf<'_>) -> Vec<Pointer> {
    let (endian, mut pointers) = (file.endian, Vec::new());
    let plt = (elf::DT_JMPREL, elf::DT_PLTRELSZ);
    let plt_has_addends = file.tag(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64);
    for (start, size) in [(elf::DT_RELA, elf::DT_RELASZ)].into_iter().chain(plt_has_addends.then_some(plt)) {
        pointers.extend(file.table::<H::Rela>(start, size).iter().map(|entry| Pointer {
            address: entry.r_offset(endian).into(),
            symbol: entry.r_sym(endian, false),
            addend: Some(entry.r_addend(endian).into() as u64),
        }));
    }
    let implicit = |address: H::Word, symbol| Pointer { address: address.into(), symbol, addend: None };
    for (start, size) in [(elf::DT_REL, elf::DT_RELSZ)].into_iter().chain((!plt_has_addends).then_some(plt)) {
        let entries = file.table::<H::Rel>(start, size).iter();
        pointers.extend(entries.map(|entry| implicit(entry.r_offset(endian), entry.r_sym(endian))));
    }
    for (start, size) in [(elf::DT_RELR, elf::DT_RELRSZ), (elf::DT_ANDROID_RELR, elf::DT_ANDROID_RELRSZ)] {
        let addresses = RelrIterator::<H>::new(endian, file.table(start, size));
        pointers.extend(addresses.map(|address| implicit(address, 0)));
    }
    pointers
}
