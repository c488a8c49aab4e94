//! The rules that a loader holds a library to.

mod layout;

use std::fmt;

use object::elf::{self, DynamicTag};
use sotrim_isa::Arch;

use crate::object::{Error, GlobalSymbol, LinkedFile, Packing, Relocation, Segment, Symbols};
use crate::{GLIBC_RELR_VERSION, Loader, OtherFamily, RelrTags, Version};

/// A rule, by the name that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub &'static str);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    /// What the library does, and how to mend it.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.rule.0, self.detail)
    }
}

struct Subject<'a> {
    loader: Loader,
    object: LinkedFile<'a>,
    relocations: Vec<Relocation>,
    symbols: Symbols<'a>,
    needed: Vec<&'a [u8]>,
    mismatch: Option<OtherFamily>,
}

/// Says how a library breaks one rule, if it does.
type Test = fn(&Subject) -> Option<String>;

const RULES: &[(&str, Test)] = &[
    ("c-library", c_library),
    ("hash-table", hash_table),
    ("relocation-format", relocation_format),
    ("packed-relocations", packed_relocations),
    ("relr", relr),
    ("relr-version", relr_version),
    ("text-relocations", text_relocations),
    ("ifunc", ifunc),
    ("symbol-versions", symbol_versions),
    ("glibc-version", glibc_version),
    ("soname", soname),
    ("search-path", search_path),
    ("elf-tls", elf_tls),
    ("initial-exec-tls", initial_exec_tls),
    ("tls-descriptors", tls_descriptors),
    ("page-size", page_size),
    ("compatibility-mode", layout::compatibility_mode),
    ("relro", relro),
    ("writable-code", writable_code),
    ("program-headers", program_headers),
    ("section-headers", section_headers),
    ("dynamic-section", dynamic_section),
    ("unwind-tables", layout::unwind_tables),
    ("code-segments", layout::code_segments),
    ("ldconfig", layout::ldconfig),
];

/// Every rule of `loader` that the library breaks.
pub fn check(bytes: &[u8], loader: Loader) -> Result<Vec<Violation>, Error> {
    let object = LinkedFile::parse(bytes)?;
    if !object.is_position_independent || !object.is_dynamic() {
        return Err(Error::NotShared);
    }
    let (relocations, symbols, needed) = (object.relocations()?, object.symbols()?, object.needed()?);
    let mismatch = loader.mismatch(&object)?;
    let subject = Subject { loader, object, relocations, symbols, needed, mismatch };
    Ok(RULES.iter().filter_map(|(name, test)| Some(Violation { rule: Rule(name), detail: test(&subject)? })).collect())
}

impl Subject<'_> {
    fn has(&self, tag: DynamicTag) -> bool {
        self.object.tag(tag).is_some()
    }

    fn is_android(&self) -> bool {
        matches!(self.loader, Loader::Android(_))
    }

    /// The largest page of the devices that this very release runs on.
    fn page(&self) -> u64 {
        if self.loader.is_android_below(35) { 4096 } else { self.loader.page_size(self.object.arch) }
    }
}

fn when(is_broken: bool, detail: &str) -> Option<String> {
    is_broken.then(|| detail.to_owned())
}

fn c_library(subject: &Subject) -> Option<String> {
    subject.mismatch.as_ref().map(OtherFamily::to_string)
}

fn hash_table(subject: &Subject) -> Option<String> {
    match (subject.has(elf::DT_HASH), subject.has(elf::DT_GNU_HASH)) {
        (true, _) => None,
        (false, true) => when(
            !subject.loader.reads_gnu_hash(),
            "there is no DT_HASH, and this loader does not read DT_GNU_HASH; link with --hash-style=both",
        ),
        (false, false) => Some("there is neither DT_HASH nor DT_GNU_HASH".into()),
    }
}

fn relocation_format(subject: &Subject) -> Option<String> {
    let uses = |plain: DynamicTag, packed| {
        subject.has(plain) || subject.has(packed) || subject.object.tag(elf::DT_PLTREL) == Some(plain.0 as u64)
    };
    if subject.object.is_64() {
        let is_read = matches!(subject.loader, Loader::Musl(_));
        when(!is_read && uses(elf::DT_REL, elf::DT_ANDROID_REL), "a 64-bit library must use RELA, and this uses REL")
    } else {
        let is_broken = subject.is_android() && uses(elf::DT_RELA, elf::DT_ANDROID_RELA);
        when(is_broken, "a 32-bit library must use REL, and this uses RELA")
    }
}

fn packed_relocations(subject: &Subject) -> Option<String> {
    when(
        (subject.has(elf::DT_ANDROID_REL) || subject.has(elf::DT_ANDROID_RELA)) && !subject.loader.reads_aps2(),
        "the relocations are packed as APS2, which only android-23 and later read",
    )
}

fn relr(subject: &Subject) -> Option<String> {
    let unread = |tag, tags| subject.has(tag) && !subject.loader.reads_relr(tags);
    when(unread(elf::DT_RELR, RelrTags::Standard), "DT_RELR needs glibc-2.36, musl-1.2.4 or android-30")
        .or_else(|| when(unread(elf::DT_ANDROID_RELR, RelrTags::Android), "DT_ANDROID_RELR needs android-28"))
}

fn relr_version(subject: &Subject) -> Option<String> {
    let versions = &subject.symbols.needed_versions;
    let is_asked = subject.loader.relr_needs_version()
        && subject.loader.reads_relr(RelrTags::Standard)
        && subject.has(elf::DT_RELR)
        && !versions.is_empty()
        && subject.needed.iter().any(|name| name.starts_with(b"libc.so."));
    when(
        is_asked && !versions.contains(&GLIBC_RELR_VERSION.as_bytes()),
        "a library with DT_RELR must need GLIBC_ABI_DT_RELR from libc; link with -z pack-relative-relocs",
    )
}

fn text_relocations(subject: &Subject) -> Option<String> {
    let is_flagged = subject.object.tag(elf::DT_FLAGS).is_some_and(|flags| flags & elf::DF_TEXTREL.0 != 0);
    let is_refused = subject.loader.is_android_from(if subject.object.is_64() { 0 } else { 23 });
    when(is_refused && (is_flagged || subject.has(elf::DT_TEXTREL)), "it has text relocations; compile with -fPIC")
}

fn ifunc(subject: &Subject) -> Option<String> {
    let mut resolved = subject.relocations.iter().filter(|entry| entry.calls_resolver(subject.object.arch));
    if !subject.loader.has_ifunc() {
        let defines_one = subject.symbols.global.iter().any(|symbol| symbol.is_defined && symbol.is_ifunc);
        return when(defines_one || resolved.next().is_some(), "it has an ifunc, which this loader cannot resolve");
    }
    if !subject.loader.reads_aps2() || subject.loader.runs_resolvers_from_aps2() {
        return None;
    }
    if resolved.any(|entry| entry.packing == Packing::Aps2) {
        return Some("an IRELATIVE relocation is packed as APS2, which needs android-35".into());
    }
    let is_early = |symbol: &&GlobalSymbol| symbol.is_defined && symbol.is_ifunc && symbol.is_in_aps2;
    let early = subject.symbols.global.iter().find(is_early)?;
    (subject.has(elf::DT_RELR) || subject.has(elf::DT_ANDROID_RELR)).then(|| {
        let name = early.name.escape_ascii();
        format!("APS2 names its ifunc {name}, so before android-35 the resolver runs before RELR is applied")
    })
}

fn symbol_versions(subject: &Subject) -> Option<String> {
    when(
        !subject.loader.reads_symbol_versions() && (subject.has(elf::DT_VERDEF) || subject.has(elf::DT_VERNEED)),
        "it has symbol versions, which need android-23",
    )
}

fn glibc_version(subject: &Subject) -> Option<String> {
    let Loader::Glibc(release) = subject.loader else { return None };
    let first_release = |name: &&[u8]| match str::from_utf8(name).ok()? {
        GLIBC_RELR_VERSION => Some(Version(2, 36, 0)),
        name => Version::parse(name.strip_prefix("GLIBC_")?),
    };
    let newest = subject.symbols.needed_versions.iter().max_by_key(|name| first_release(name))?;
    (first_release(newest)? > release)
        .then(|| format!("it needs {}; link against an older glibc", newest.escape_ascii()))
}

fn soname(subject: &Subject) -> Option<String> {
    when(
        subject.loader.is_android_from(23) && !subject.object.is_program() && !subject.has(elf::DT_SONAME),
        "there is no DT_SONAME; link with -soname",
    )
}

fn search_path(subject: &Subject) -> Option<String> {
    let has_runpath = subject.has(elf::DT_RUNPATH);
    when(
        subject.is_android() && subject.has(elf::DT_RPATH) && !has_runpath,
        "Android ignores DT_RPATH; link with --enable-new-dtags",
    )
    .or_else(|| when(subject.loader.is_android_below(24) && has_runpath, "DT_RUNPATH needs android-24"))
}

fn elf_tls(subject: &Subject) -> Option<String> {
    let has_variables = subject.object.segments_of(elf::PT_TLS).next().is_some()
        || subject.symbols.global.iter().any(|symbol| symbol.is_thread_local);
    when(
        has_variables && !subject.loader.has_elf_tls(),
        "it uses ELF TLS, which needs android-29; compile with -femulated-tls",
    )
}

fn initial_exec_tls(subject: &Subject) -> Option<String> {
    let object = &subject.object;
    let is_refused = match subject.loader {
        Loader::Glibc(_) => false,
        // It may still reach the variables of a library that was loaded at start-up.
        Loader::Musl(_) => object.segments_of(elf::PT_TLS).next().is_some(),
        Loader::Android(_) => true,
    };
    when(
        is_refused
            && !object.is_program()
            && subject.relocations.iter().any(|entry| entry.is_initial_exec(object.arch)),
        "it uses initial-exec TLS, so dlopen refuses it; compile with -ftls-model=global-dynamic",
    )
}

fn tls_descriptors(subject: &Subject) -> Option<String> {
    let machine = subject.object.arch;
    when(
        subject.is_android()
            && machine != Arch::AArch64
            && subject.relocations.iter().any(|entry| entry.is_tls_descriptor(machine)),
        "it uses TLS descriptors, which Android has only on AArch64; compile with -mtls-dialect=gnu",
    )
}

fn page_size(subject: &Subject) -> Option<String> {
    let page = subject.page();
    let misfits = |load: &&Segment| load.alignment < page || load.offset % page != load.address % page;
    let load = subject.object.loads().find(misfits)?;
    Some(format!(
        "the segment at {:#x} is not aligned for pages of {page} bytes; link with -z max-page-size={page}",
        load.address
    ))
}

/// Every loader rounds RELRO's start down to a page. Only Android's rounds its end up.
fn relro(subject: &Subject) -> Option<String> {
    let page = subject.page();
    let asked = subject.object.segments_of(elf::PT_GNU_RELRO).next()?.memory();
    let end = if subject.is_android() { asked.end.checked_next_multiple_of(page)? } else { asked.end };
    let mut writable = subject.object.loads().filter(|load| load.is_writable).map(Segment::memory);
    let extra = [asked.start - asked.start % page..asked.start, asked.end..end];
    writable
        .any(|data| extra.iter().any(|extra| extra.start.max(data.start) < extra.end.min(data.end)))
        .then(|| format!("writable data shares a page of {page} bytes with RELRO, and would become read-only"))
}

fn writable_code(subject: &Subject) -> Option<String> {
    when(
        subject.loader.is_android_from(26) && subject.object.loads().any(|load| load.is_writable && load.is_executable),
        "a segment is both writable and executable",
    )
}

fn program_headers(subject: &Subject) -> Option<String> {
    let headers = &subject.object.program_headers;
    let holds = |load: &Segment| load.offset <= headers.start && headers.end - load.offset <= load.file_size;
    when(subject.is_android() && !subject.object.loads().any(holds), "the program headers lie in no PT_LOAD")
}

fn section_headers(subject: &Subject) -> Option<String> {
    if !subject.loader.needs_section_headers() {
        return None;
    }
    let fields = subject.object.section_fields;
    let (entry_size, alignment) = if subject.object.is_64() { (64, 8) } else { (40, 4) };
    let end = fields.offset.saturating_add(u64::from(fields.count) * entry_size);
    let is_strict = subject.loader.is_android_from(26);
    [
        (fields.count == 0 || fields.offset == 0, "there are no section headers"),
        (end > subject.object.bytes.len() as u64, "the section headers lie outside the file"),
        (!fields.offset.is_multiple_of(alignment), "the section headers are not aligned"),
        (is_strict && u64::from(fields.entry_size) != entry_size, "e_shentsize is wrong"),
        (is_strict && fields.names == 0, "e_shstrndx is 0"),
    ]
    .into_iter()
    .find_map(|(is_broken, detail)| when(is_broken, detail))
}

fn dynamic_section(subject: &Subject) -> Option<String> {
    let object = &subject.object;
    if !subject.loader.is_android_from(26) || object.sections.is_empty() {
        return None;
    }
    let Some(section) = object.sections.iter().find(|section| section.kind == elf::SHT_DYNAMIC) else {
        return Some("there is no section header for .dynamic".into());
    };
    let matches = |segment: &Segment| (segment.offset, segment.file_size) == (section.offset, section.size);
    let strings = object.sections.get(section.link as usize).filter(|strings| strings.kind == elf::SHT_STRTAB);
    let has_strings = strings.is_some_and(|strings| object.section_bytes(strings).is_some());
    when(!object.segments_of(elf::PT_DYNAMIC).any(matches), "the .dynamic section does not match PT_DYNAMIC")
        .or_else(|| when(!has_strings, "the .dynamic section does not link to a string table"))
}
