//! Writes a model with the input's own headers and tags, in tables that the oldest loader reads.

use object::elf::{self, DynamicTag};
use sotrim_cfg::{Program, Symbol, SymbolKind};
use sotrim_elf::{Family, Loader};
use sotrim_emit::{
    BuildId, CodeSegment, HashStyle, Image, KeptRelocation, LoaderFlags, Options, RelativePacking, SearchPath,
    SymbolTable, TagValue,
};
use sotrim_isa::Arch;

use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::model::{CodeIs, Model};
use crate::recover::read::{Library, notes};
use crate::recover::{Blueprint, Report, Shrunk};

/// The tags that the writer makes for its own tables.
#[rustfmt::skip]
const REMADE: &[DynamicTag] = {
    use elf::*;
    &[
        DT_NEEDED, DT_SONAME, DT_RPATH, DT_RUNPATH, DT_INIT, DT_FINI, DT_HASH, DT_GNU_HASH, DT_STRTAB, DT_STRSZ,
        DT_SYMTAB, DT_SYMENT, DT_VERSYM, DT_VERDEF, DT_VERDEFNUM, DT_VERNEED, DT_VERNEEDNUM, DT_JMPREL, DT_PLTREL,
        DT_PLTRELSZ, DT_RELA, DT_RELASZ, DT_RELAENT, DT_RELACOUNT, DT_REL, DT_RELSZ, DT_RELENT, DT_RELCOUNT, DT_RELR,
        DT_RELRSZ, DT_RELRENT, DT_ANDROID_REL, DT_ANDROID_RELSZ, DT_ANDROID_RELA, DT_ANDROID_RELASZ, DT_ANDROID_RELR,
        DT_ANDROID_RELRSZ, DT_ANDROID_RELRENT,
    ]
};

/// The tags that pass to the output.
pub fn tags(library: &Library, code: CodeIs) -> Attempt<Vec<(u64, TagValue)>> {
    let is_textual = |flags| flags & elf::DF_TEXTREL.0 != 0;
    let has_text_relocations =
        library.tag(elf::DT_TEXTREL).is_some() || library.tag(elf::DT_FLAGS).is_some_and(is_textual);
    require!(!has_text_relocations, "it has text relocations");
    let mut tags = Vec::new();
    for &(tag, value) in library.tags.iter().filter(|(tag, _)| !REMADE.contains(tag)) {
        let value = match (tag, library.arch, code) {
            (elf::DT_INIT_ARRAY | elf::DT_FINI_ARRAY, ..) => TagValue::Address(value),
            (elf::DT_INIT_ARRAYSZ | elf::DT_FINI_ARRAYSZ | elf::DT_FLAGS | elf::DT_FLAGS_1, ..)
            | (elf::DT_SYMBOLIC | elf::DT_BIND_NOW | elf::DT_DEBUG, ..)
            | (elf::DT_AARCH64_VARIANT_PCS, Arch::AArch64, _)
            | (elf::DT_AARCH64_BTI_PLT | elf::DT_AARCH64_PAC_PLT, Arch::AArch64, CodeIs::Kept) => {
                TagValue::Number(value)
            }
            (elf::DT_PLTGOT | elf::DT_TLSDESC_PLT | elf::DT_TLSDESC_GOT, _, CodeIs::Kept) => TagValue::Address(value),
            (elf::DT_PLTGOT | elf::DT_TLSDESC_PLT | elf::DT_TLSDESC_GOT, ..)
            | (elf::DT_AARCH64_BTI_PLT, Arch::AArch64, _) => continue,
            _ => return Err(obstacle(format!("it has the dynamic tag {:#x}, which sotrim cannot carry over", tag.0))),
        };
        tags.push((tag.0 as u64, value));
    }
    Ok(tags)
}

/// The program headers that pass to the output, other than those that load.
pub fn segments(library: &Library, code: CodeIs) -> Attempt<Vec<sotrim_emit::Segment>> {
    let mut segments = Vec::new();
    for segment in &library.segments {
        match (elf::ProgramType(segment.kind), code) {
            (elf::PT_NULL | elf::PT_LOAD | elf::PT_PHDR | elf::PT_DYNAMIC | elf::PT_NOTE | elf::PT_GNU_PROPERTY, _)
            | (elf::PT_GNU_EH_FRAME, CodeIs::Lifted) => {}
            (elf::PT_TLS | elf::PT_GNU_RELRO | elf::PT_GNU_STACK, _)
            | (elf::PT_GNU_EH_FRAME | elf::PT_GNU_SFRAME | elf::PT_ARM_EXIDX, CodeIs::Kept) => segments.push(*segment),
            (kind, _) => return Err(obstacle(format!("it has a segment of type {:#x}", kind.0))),
        }
    }
    Ok(segments)
}

/// The formats that the input has.
fn own_formats(library: &Library) -> Options {
    let has = |tag| library.tag(tag).is_some();
    let hash_style = match (has(elf::DT_HASH), has(elf::DT_GNU_HASH)) {
        (true, true) => HashStyle::Both,
        (true, false) => HashStyle::Sysv,
        (false, _) => HashStyle::Gnu,
    };
    let relative_packing = match (has(elf::DT_RELR), has(elf::DT_ANDROID_RELR)) {
        (true, _) => RelativePacking::Relr,
        (false, true) => RelativePacking::AndroidRelr,
        (false, false) => RelativePacking::None,
    };
    let android_packing = has(elf::DT_ANDROID_REL) || has(elf::DT_ANDROID_RELA);
    Options { hash_style, relative_packing, android_packing, ..Options::default() }
}

/// A debugger finds its file of debug information by the id, and that file is wrong for code that has moved.
fn new_build_id(library: &Library) -> BuildId {
    let notes = library.section(notes::BUILD_ID).and_then(notes::parse).unwrap_or_default();
    notes.first().map_or(BuildId::None, |note| BuildId::Hash(note.contents.len().min(20) as u8))
}

/// Where code cannot move down, smaller tables only leave zeros. That still counts, since packages are compressed.
pub fn is_gain(output: &[u8], input: &[u8]) -> bool {
    let weight = |bytes: &[u8]| (bytes.len(), bytes.iter().filter(|&&byte| byte != 0).count());
    weight(output) < weight(input)
}

/// RELR's tags may outgrow the dynamic section, which has no room or costs a page. Then the library does without.
fn write_to_gain(program: &Program, options: Options, input: &[u8]) -> Attempt<(Image, Options)> {
    let packed = sotrim_emit::write(program, &options);
    let gains_nothing = packed.as_ref().map_or_else(|error| error.is_limit(), |image| !is_gain(&image.bytes, input));
    if gains_nothing && options.relative_packing != RelativePacking::None {
        let plain = Options { relative_packing: RelativePacking::None, ..options };
        return Ok((sotrim_emit::write(program, &plain)?, plain));
    }
    Ok((packed?, options))
}

pub fn write(mut model: Model, loader: Option<Loader>, report: Report) -> Attempt<Shrunk> {
    model.map()?;
    let Model { library, code, mut program, mut rigid, .. } = model;
    (rigid.tags, rigid.segments) = (tags(library, code)?, segments(library, code)?);
    let mut options = own_formats(library);
    if let Some(loader) = loader {
        loader.configure(&mut options, library.arch.object_format().machine);
    }
    // The input's relocations keep their order, so those that run a resolver cannot be taken out of the packed table.
    let ifunc = library.arch.stubs().loader().relocations.ifunc;
    let has_relr = options.relative_packing != RelativePacking::None;
    let is_own_ifunc = |id| matches!(program.symbols[id], Symbol { kind: SymbolKind::Ifunc, definition: Some(_), .. });
    let resolves = |it: &KeptRelocation| it.number == ifunc || (has_relr && it.symbol.is_some_and(is_own_ifunc));
    if !loader.is_some_and(Loader::runs_resolvers_from_aps2) && rigid.relocations.iter().any(resolves) {
        options.android_packing = false;
    }
    if loader.map_or(library.needs_relr_version, Loader::relr_needs_version) {
        program.interface.glibc = program.interface.needed.iter().find(|name| name.starts_with(b"libc.so.")).cloned();
    }
    let starts_with_code = library.load_of(0).is_some_and(|first| first.flags & elf::PF_X.0 != 0);
    let family = loader.map(Loader::family).or(library.family);
    rigid.may_be_in_apk = family.is_none_or(|family| family == Family::Android);
    let is_for_old_android = starts_with_code && family == Some(Family::Android);
    // Code that stays cannot be brought into the first segment.
    let shares_segment = loader.map_or(is_for_old_android, Loader::needs_code_in_first_segment)
        && (code == CodeIs::Lifted || starts_with_code);
    let runpath = library.names(elf::DT_RUNPATH)?.pop().map(SearchPath::Runpath);
    let options = Options {
        soname: library.names(elf::DT_SONAME)?.pop(),
        search_path: runpath.or(library.names(elf::DT_RPATH)?.pop().map(SearchPath::Rpath)),
        symbol_table: SymbolTable::Stripped,
        build_id: if code == CodeIs::Lifted { new_build_id(library) } else { BuildId::None },
        flags: if library.binds_now() { LoaderFlags::NOW } else { LoaderFlags::empty() },
        relro: false,
        max_page_size: Some(library.page),
        code_segment: if shares_segment { CodeSegment::Shared } else { CodeSegment::Own },
        eh_frame_header: code == CodeIs::Lifted,
        // Nothing shows whether the input was linked with the fix, and it costs next to nothing.
        fix_cortex_a53_843419: true,
        rigid: Some(rigid),
        ..options
    };
    let (image, options) = write_to_gain(&program, options, library.bytes)?;
    Ok(Shrunk { bytes: image.bytes, report, blueprint: Some(Blueprint { program, layout: image.layout, options }) })
}
