//! A relocatable object, in one form for both ELF classes.

use std::borrow::Cow;

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, elf};
use sotrim_cfg::{Binding, Producer, SymbolKind, Visibility};
use sotrim_elf::compression::{self, DecompressError};
use sotrim_elf::encoding::Class;
use sotrim_isa::{Arch, BuildAttributes};

use super::classify::belongs_to;
use super::properties::{self, Properties};
use super::relocations::RelocationSection;
use crate::link::InputFault;
use crate::link::error::printable;

pub(super) const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);

pub(crate) struct ObjectFile<'a> {
    pub arch: Arch,
    /// The file's own, then one for each common symbol.
    pub sections: Vec<InputSection<'a>>,
    pub symbols: Vec<InputSymbol<'a>>,
    pub groups: Vec<SectionGroup<'a>>,
    pub relocation_tables: Vec<RelocationSection<'a>>,
    /// The numbers of the symbols whose addresses the program can compare, in LEB128, if the
    /// compiler listed them.
    pub address_significance: Option<&'a [u8]>,
    pub properties: Properties,
    /// Its code, if it has any, holds no data.
    pub is_execute_only: bool,
    pub dependent_libraries: Vec<&'a [u8]>,
    pub producer: Producer,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct InputSection<'a> {
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub align: u64,
    pub entry_size: u64,
    pub size: u64,
    pub link: u32,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct InputSymbol<'a> {
    pub name: &'a [u8],
    pub home: SymbolSection,
    pub value: u64,
    pub size: u64,
    pub kind: SymbolKind,
    pub binding: Binding,
    pub visibility: Visibility,
    /// See [`has_variant_call`].
    pub variant_call: bool,
    /// It stands for its section, and has no name of its own.
    pub is_section: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SymbolSection {
    Undefined,
    Absolute,
    Section(u32),
    /// A common symbol, with the section that it gets if it is the one that is kept.
    Common(u32),
}

pub(crate) struct SectionGroup<'a> {
    /// Present if the link keeps only the first group of this name.
    pub signature: Option<&'a [u8]>,
    pub members: Vec<u32>,
}

impl InputSymbol<'_> {
    pub fn section(&self) -> Option<u32> {
        match self.home {
            SymbolSection::Section(section) | SymbolSection::Common(section) => Some(section),
            SymbolSection::Undefined | SymbolSection::Absolute => None,
        }
    }
}

impl<'a> InputSection<'a> {
    /// Its bytes, decompressed if the compiler's `-gz` packed them.
    pub fn contents(&self, arch: Arch) -> Result<Cow<'a, [u8]>, InputFault> {
        let class = Class {
            word: arch.convention().pointer_size.into(),
        };
        compression::unpack(class, self.name, self.flags, self.bytes).map_err(|error| {
            let cause = format!("{} {error}", printable(self.name));
            match error {
                DecompressError::Damaged => InputFault::Malformed(cause),
                DecompressError::TooLarge => InputFault::Unsupported(cause),
            }
        })
    }

    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags.contains(flag)
    }

    pub fn holds_code(&self) -> bool {
        self.has(elf::SHF_ALLOC) && self.has(elf::SHF_EXECINSTR) && self.size > 0
    }

    pub fn is_debug_info(&self) -> bool {
        !self.has(elf::SHF_ALLOC)
            && (self.name.starts_with(b".debug_") || self.name.starts_with(b".zdebug_"))
    }
}

const SHF_X86_64_LARGE: elf::SectionFlags = elf::SectionFlags(0x1000_0000);
const SHN_X86_64_LCOMMON: u16 = 0xff02;
/// x86-64's medium model reaches large variables by 64-bit addresses, so that they can lie beyond
/// all the others.
pub(super) const LARGE_ZEROED: &[u8] = b".lbss";
/// The same bit on ARM and AArch64: the section holds only instructions.
const SHF_PURECODE: elf::SectionFlags = elf::SectionFlags(0x2000_0000);

pub(super) fn parse<'a, Elf: FileHeader<Endian = LE>>(
    arch: Arch,
    bytes: &'a [u8],
    headers: &SectionTable<'a, Elf>,
) -> Result<ObjectFile<'a>, InputFault> {
    let format = arch.object_format();
    let mut object = ObjectFile {
        arch,
        sections: Vec::with_capacity(headers.len()),
        symbols: Vec::new(),
        groups: Vec::new(),
        relocation_tables: Vec::new(),
        address_significance: None,
        properties: Properties::new(),
        is_execute_only: false,
        dependent_libraries: Vec::new(),
        producer: Producer::Unknown,
    };
    for (index, header) in headers.enumerate() {
        object.sections.push(if index.0 == 0 {
            InputSection::default()
        } else {
            InputSection {
                name: headers.section_name(LE, header)?,
                kind: header.sh_type(LE),
                flags: header.sh_flags(LE),
                align: header.sh_addralign(LE).into().max(1),
                entry_size: header.sh_entsize(LE).into(),
                size: header.sh_size(LE).into(),
                link: header.sh_link(LE),
                bytes: header.data(LE, bytes)?,
            }
        });
    }
    for section in &mut object.sections {
        let is_large = section.has(SHF_X86_64_LARGE) || belongs_to(section.name, ".lbss");
        if format.has_large_sections
            && is_large
            && section.kind == elf::SHT_NOBITS
            && !section.has(elf::SHF_TLS)
        {
            section.name = LARGE_ZEROED;
        }
    }
    parse_symbols(&mut object, &headers.symbols(LE, bytes, elf::SHT_SYMTAB)?)?;
    let mut build_attributes = Vec::new();
    for (index, header) in headers.enumerate().skip(1) {
        let section = object.sections[index.0];
        match section.kind {
            elf::SHT_REL | elf::SHT_RELA | elf::SHT_CREL => {
                let target = header.sh_info(LE);
                if target as usize >= headers.len() {
                    return Err(InputFault::malformed(format!(
                        "{} applies to no section",
                        printable(section.name)
                    )));
                }
                object.relocation_tables.push(RelocationSection {
                    target,
                    kind: section.kind,
                    bytes: section.bytes,
                });
            }
            elf::SHT_GROUP => {
                object
                    .groups
                    .push(parse_group(&object, header, bytes, headers.len())?)
            }
            // A tool that renumbers symbols without knowing this section clears its link.
            SHT_LLVM_ADDRSIG if section.link != 0 => {
                object.address_significance = Some(section.bytes)
            }
            elf::SHT_NOTE if section.name == b".note.gnu.property" => {
                properties::read_note(header, bytes, &mut object.properties)?;
            }
            elf::SHT_AARCH64_ATTRIBUTES
                if format.attributes == Some(BuildAttributes::Subsections) =>
            {
                build_attributes.push(section.bytes)
            }
            elf::SHT_LLVM_DEPENDENT_LIBRARIES => {
                let names = section.bytes.split(|&byte| byte == 0);
                object
                    .dependent_libraries
                    .extend(names.filter(|name| !name.is_empty()));
            }
            _ if section.name == b".comment" => object.producer = producer(section.bytes),
            _ if section.name.starts_with(b".gnu.linkonce.") && !section.has(elf::SHF_GROUP) => {
                object.groups.push(SectionGroup {
                    signature: Some(section.name),
                    members: vec![index.0 as u32],
                });
            }
            _ => {}
        }
    }
    for bytes in build_attributes {
        properties::read_build_attributes(bytes, &mut object.properties)?;
    }
    let mut code = object
        .sections
        .iter()
        .filter(|section| section.holds_code());
    object.is_execute_only = format.has_pure_code && code.all(|section| section.has(SHF_PURECODE));
    // Distributions strip `.comment` from their static libraries. Of the two compilers, less is
    // assumed of gcc.
    let has_comment = object
        .sections
        .iter()
        .any(|section| section.name == b".comment");
    if format.attributes == Some(BuildAttributes::Aeabi)
        && !has_comment
        && super::attributes::shows_compiler(&object)
    {
        object.producer = Producer::Gcc;
    }
    // Only LLVM's code generator makes this table.
    if !has_comment
        && object
            .sections
            .iter()
            .any(|section| section.kind == SHT_LLVM_ADDRSIG)
    {
        object.producer = Producer::Llvm;
    }
    Ok(object)
}

fn parse_symbols<'a, Elf: FileHeader<Endian = LE>>(
    object: &mut ObjectFile<'a>,
    table: &SymbolTable<'a, Elf>,
) -> Result<(), InputFault> {
    let section_count = object.sections.len();
    object.symbols.reserve(table.len());
    for (index, raw) in table.enumerate() {
        let mut symbol = parse_symbol(object.arch, table, index, raw)?;
        if symbol
            .section()
            .is_some_and(|section| section as usize >= section_count)
        {
            return Err(InputFault::malformed(format!(
                "the symbol {} is in no section",
                printable(symbol.name)
            )));
        }
        // An object with only gcc's LTO code defines no symbols, so in an archive it would be
        // ignored in silence.
        if symbol.name == b"__gnu_lto_slim" {
            return Err(InputFault::GccLto);
        }
        let is_large = is_large_common(object.arch, raw);
        if raw.is_common(LE) || is_large {
            symbol.home = SymbolSection::Common(object.sections.len() as u32);
            let writable = elf::SHF_ALLOC | elf::SHF_WRITE;
            let (name, flags): (&[u8], _) = match symbol.kind {
                SymbolKind::Tls => (b".tbss", writable | elf::SHF_TLS),
                _ if is_large => (LARGE_ZEROED, writable),
                _ => (b".bss", writable),
            };
            // The value of a common symbol is its alignment.
            let align = std::mem::take(&mut symbol.value).max(1);
            object.sections.push(InputSection {
                name,
                kind: elf::SHT_NOBITS,
                flags,
                align,
                size: symbol.size,
                ..InputSection::default()
            });
        }
        object.symbols.push(symbol);
    }
    Ok(())
}

fn is_large_common(arch: Arch, symbol: &impl Sym<Endian = LE>) -> bool {
    arch.object_format().has_large_sections && symbol.st_shndx(LE).0 == SHN_X86_64_LCOMMON
}

fn parse_symbol<'a, Elf: FileHeader<Endian = LE>>(
    arch: Arch,
    table: &SymbolTable<'a, Elf>,
    index: SymbolIndex,
    raw: &Elf::Sym,
) -> Result<InputSymbol<'a>, InputFault> {
    let name = if raw.st_type() == elf::STT_FILE {
        &[]
    } else {
        table.symbol_name(LE, raw)?
    };
    let home = match table.symbol_section(LE, raw, index)? {
        Some(section) => SymbolSection::Section(section.0 as u32),
        None if raw.is_absolute(LE) => SymbolSection::Absolute,
        None if raw.is_undefined(LE) || raw.is_common(LE) || is_large_common(arch, raw) => {
            SymbolSection::Undefined
        }
        None => {
            return Err(InputFault::Unsupported(format!(
                "the symbol {} is in a special section",
                printable(name)
            )));
        }
    };
    let binding = match raw.st_bind() {
        elf::STB_LOCAL => Binding::Local,
        elf::STB_GLOBAL => Binding::Global,
        elf::STB_WEAK => Binding::Weak,
        elf::STB_GNU_UNIQUE => Binding::Unique,
        _ => {
            return Err(InputFault::malformed(format!(
                "the symbol {} has an unknown binding",
                printable(name)
            )));
        }
    };
    let visibility = match raw.st_visibility() {
        elf::STV_DEFAULT => Visibility::Default,
        elf::STV_PROTECTED => Visibility::Protected,
        _ => Visibility::Hidden,
    };
    Ok(InputSymbol {
        name,
        home,
        value: raw.st_value(LE).into(),
        size: raw.st_size(LE).into(),
        kind: symbol_kind(raw.st_type()),
        binding,
        visibility,
        variant_call: has_variant_call(arch, raw.st_other().0),
        is_section: raw.st_type() == elf::STT_SECTION,
    })
}

/// Whether it is marked as a function that keeps more registers than lazy binding does.
pub(super) fn has_variant_call(arch: Arch, st_other: u8) -> bool {
    st_other & arch.object_format().variant_call != 0
}

pub(super) fn symbol_kind(kind: elf::SymbolType) -> SymbolKind {
    match kind {
        elf::STT_GNU_IFUNC => SymbolKind::Ifunc,
        elf::STT_TLS => SymbolKind::Tls,
        elf::STT_OBJECT | elf::STT_COMMON => SymbolKind::Object,
        elf::STT_FUNC => SymbolKind::Function,
        _ => SymbolKind::Untyped,
    }
}

fn parse_group<'a>(
    object: &ObjectFile<'a>,
    header: &impl SectionHeader<Endian = LE>,
    bytes: &'a [u8],
    section_count: usize,
) -> Result<SectionGroup<'a>, InputFault> {
    let invalid = || InputFault::malformed("invalid section group");
    let (flags, members) = header.group(LE, bytes)?.ok_or_else(invalid)?;
    let members: Vec<u32> = members.iter().map(|member| member.get(LE)).collect();
    if members
        .iter()
        .any(|&member| member as usize >= section_count)
    {
        return Err(invalid());
    }
    let symbol = object
        .symbols
        .get(header.sh_info(LE) as usize)
        .ok_or_else(invalid)?;
    let signature = match symbol.section() {
        Some(section) if symbol.is_section => object.sections[section as usize].name,
        _ => symbol.name,
    };
    Ok(SectionGroup {
        signature: flags.contains(elf::GRP_COMDAT).then_some(signature),
        members,
    })
}

/// An object that `ld -r` made from several compilers' output has no one producer.
fn producer(comment: &[u8]) -> Producer {
    let comment = String::from_utf8_lossy(comment);
    match (
        comment.contains("GCC:"),
        comment.contains("clang version") || comment.contains("rustc version"),
    ) {
        (true, false) => Producer::Gcc,
        (false, true) => Producer::Llvm,
        _ => Producer::Unknown,
    }
}
