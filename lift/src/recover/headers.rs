//! What the input's program headers and dynamic tags pass on to the output.

use object::elf::{self, DynamicTag};
use sotrim_cfg::{Name, Segment, TagValue};
use sotrim_elf::Family;

use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::model::CodeIs;
use crate::recover::read::{InputLibrary, notes};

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
pub fn tags(library: &InputLibrary, code: CodeIs) -> Attempt<Vec<(u64, TagValue)>> {
    let is_textual = |flags| flags & elf::DF_TEXTREL.0 != 0;
    let has_text_relocations = library.tag(elf::DT_TEXTREL).is_some()
        || library.tag(elf::DT_FLAGS).is_some_and(is_textual);
    require!(!has_text_relocations, "it has text relocations");
    let loader = library.arch.loader();
    let mut tags = Vec::new();
    for &(tag, value) in library.tags.iter().filter(|(tag, _)| !REMADE.contains(tag)) {
        let is = |machine_tag: Option<u64>| machine_tag == Some(tag.0 as u64);
        let value = match (tag, code) {
            (elf::DT_PREINIT_ARRAY | elf::DT_INIT_ARRAY | elf::DT_FINI_ARRAY, _) => {
                TagValue::Address(value)
            }
            (elf::DT_INIT_ARRAYSZ | elf::DT_FINI_ARRAYSZ | elf::DT_FLAGS | elf::DT_FLAGS_1, _)
            | (elf::DT_PREINIT_ARRAYSZ | elf::DT_SYMBOLIC | elf::DT_BIND_NOW | elf::DT_DEBUG, _) => {
                TagValue::Number(value)
            }
            _ if is(loader.variant_call_tag) => TagValue::Number(value),
            // The rest describe the PLT, which is made anew if the code is lifted.
            (elf::DT_PLTGOT | elf::DT_TLSDESC_PLT | elf::DT_TLSDESC_GOT, CodeIs::Kept) => {
                TagValue::Address(value)
            }
            (_, CodeIs::Kept) if is(loader.guarded_plt_tag) || is(loader.signed_plt_tag) => {
                TagValue::Number(value)
            }
            (elf::DT_PLTGOT | elf::DT_TLSDESC_PLT | elf::DT_TLSDESC_GOT, CodeIs::Lifted) => {
                continue;
            }
            (_, CodeIs::Lifted) if is(loader.guarded_plt_tag) => continue,
            _ => {
                return Err(obstacle(format!(
                    "it has the dynamic tag {:#x}, which sotrim cannot carry over",
                    tag.0
                )));
            }
        };
        tags.push((tag.0 as u64, value));
    }
    Ok(tags)
}

/// The program headers that pass to the output, other than those that load.
pub fn segments(library: &InputLibrary, code: CodeIs) -> Attempt<Vec<Segment>> {
    let mut segments = Vec::new();
    for segment in &library.segments {
        match (elf::ProgramType(segment.kind), code) {
            (elf::PT_GNU_EH_FRAME, _) if library.keeps_eh_frame() => segments.push(*segment),
            (
                elf::PT_NULL
                | elf::PT_LOAD
                | elf::PT_PHDR
                | elf::PT_INTERP
                | elf::PT_DYNAMIC
                | elf::PT_NOTE
                | elf::PT_GNU_PROPERTY,
                _,
            )
            | (elf::PT_GNU_EH_FRAME | elf::PT_ARM_EXIDX, CodeIs::Lifted) => {}
            (elf::PT_TLS | elf::PT_GNU_RELRO | elf::PT_GNU_STACK, _)
            | (elf::PT_GNU_EH_FRAME | elf::PT_GNU_SFRAME | elf::PT_ARM_EXIDX, CodeIs::Kept) => {
                segments.push(*segment)
            }
            (kind, _) => return Err(obstacle(format!("it has a segment of type {:#x}", kind.0))),
        }
    }
    Ok(segments)
}

/// What the input shows of the options that it was linked with.
#[derive(Clone, Debug)]
pub struct InputFormats {
    pub soname: Option<Name>,
    pub runpath: Option<Name>,
    pub rpath: Option<Name>,
    pub has_sysv_hash: bool,
    pub has_gnu_hash: bool,
    pub has_relr: bool,
    /// RELR under the tags of Android 9 and 10.
    pub has_android_relr: bool,
    pub has_aps2: bool,
    /// Whether it asks glibc for the version that stands for RELR.
    pub needs_relr_version: bool,
    pub build_id_size: Option<usize>,
    pub binds_now: bool,
    /// Whether `.eh_frame` and its index stay even if the code is lifted.
    pub keeps_eh_frame: bool,
    pub page_size: u64,
    /// Whether the segment that holds the file header is executable.
    pub starts_with_code: bool,
    /// The family of loaders that it is for, if anything shows that.
    pub family: Option<Family>,
}

impl InputFormats {
    pub(super) fn of(library: &InputLibrary) -> Attempt<InputFormats> {
        let has = |tag| library.tag(tag).is_some();
        let build_ids = library
            .section(notes::BUILD_ID)
            .and_then(notes::parse)
            .unwrap_or_default();
        Ok(InputFormats {
            soname: library.names(elf::DT_SONAME)?.pop(),
            runpath: library.names(elf::DT_RUNPATH)?.pop(),
            rpath: library.names(elf::DT_RPATH)?.pop(),
            has_sysv_hash: has(elf::DT_HASH),
            has_gnu_hash: has(elf::DT_GNU_HASH),
            has_relr: has(elf::DT_RELR),
            has_android_relr: has(elf::DT_ANDROID_RELR),
            has_aps2: has(elf::DT_ANDROID_REL) || has(elf::DT_ANDROID_RELA),
            needs_relr_version: library.needs_relr_version,
            build_id_size: build_ids.first().map(|note| note.contents.len()),
            binds_now: library.binds_now(),
            keeps_eh_frame: library.keeps_eh_frame(),
            page_size: library.page,
            starts_with_code: library
                .load_of(library.base)
                .is_some_and(|first| first.flags & elf::PF_X.0 != 0),
            family: library.family,
        })
    }
}
