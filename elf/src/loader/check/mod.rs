//! The rules that a loader holds a library to.

mod layout;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use object::elf::{self, DynamicTag};

use sotrim_isa::stubs::DynamicRelocations;

use crate::file::{ProgramHeader, RelocationTable};
use crate::{
    Error, GLIBC_RELR_VERSION, GlobalSymbol, GlobalSymbols, LinkedFile, Loader, OtherFamily,
    Release, RelrTags,
};

/// A rule, by the name that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoaderRule(pub &'static str);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: LoaderRule,
    /// What the library does, and how to mend it.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.rule.0, self.detail)
    }
}

struct CheckedLibrary<'a> {
    loader: Loader,
    file: LinkedFile<'a>,
    /// The types of its relocations.
    relocation_types: BTreeSet<u32>,
    /// The types of those that are packed as APS2.
    aps2_types: BTreeSet<u32>,
    symbols: GlobalSymbols<'a>,
    needed: Vec<&'a [u8]>,
    mismatch: Option<OtherFamily>,
}

/// Says how a library breaks one rule, if it does.
type RuleTest = fn(&CheckedLibrary) -> Option<String>;

const RULES: &[(&str, RuleTest)] = &[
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
    let file = LinkedFile::parse(bytes)?;
    if file.kind != elf::ET_DYN || !file.is_dynamic() {
        return Err(Error::NotShared);
    }
    let (mut relocation_types, mut aps2_types) = (BTreeSet::new(), BTreeSet::new());
    for table in RelocationTable::ALL {
        for entry in file.relocations(table)? {
            relocation_types.insert(entry.number);
            if table.is_aps2() {
                aps2_types.insert(entry.number);
            }
        }
    }
    let (symbols, needed, mismatch) = (file.symbols()?, file.needed()?, loader.mismatch(&file)?);
    let library = CheckedLibrary {
        loader,
        file,
        relocation_types,
        aps2_types,
        symbols,
        needed,
        mismatch,
    };
    let violation = |&(name, test): &(_, RuleTest)| {
        Some(Violation {
            rule: LoaderRule(name),
            detail: test(&library)?,
        })
    };
    Ok(RULES.iter().filter_map(violation).collect())
}

impl CheckedLibrary<'_> {
    fn has(&self, tag: DynamicTag) -> bool {
        self.file.tag(tag).is_some()
    }

    fn relocation_numbers(&self) -> &'static DynamicRelocations {
        &self.file.arch.loader().relocations
    }

    fn uses_initial_exec_tls(&self) -> bool {
        let numbers = self.relocation_numbers();
        let mut types = numbers
            .negated_tls_thread_offset
            .into_iter()
            .chain([numbers.tls_thread_offset]);
        types.any(|number| self.relocation_types.contains(&number))
    }

    fn is_android(&self) -> bool {
        matches!(self.loader, Loader::Android(_))
    }

    /// The largest page of the devices that run this release. [`Loader::page_size`] also covers
    /// later releases.
    fn page(&self) -> u64 {
        if self.loader.is_android_below(35) {
            4096
        } else {
            self.loader.page_size(self.file.arch)
        }
    }
}

fn when(is_broken: bool, detail: &str) -> Option<String> {
    is_broken.then(|| detail.to_owned())
}

fn c_library(library: &CheckedLibrary) -> Option<String> {
    library.mismatch.as_ref().map(OtherFamily::to_string)
}

fn hash_table(library: &CheckedLibrary) -> Option<String> {
    match (library.has(elf::DT_HASH), library.has(elf::DT_GNU_HASH)) {
        (true, _) => None,
        (false, true) => when(
            !library.loader.reads_gnu_hash(),
            "there is no DT_HASH, and this loader does not read DT_GNU_HASH; link with --hash-style=both",
        ),
        (false, false) => Some("there is neither DT_HASH nor DT_GNU_HASH".into()),
    }
}

fn relocation_format(library: &CheckedLibrary) -> Option<String> {
    let uses = |plain: DynamicTag, packed| {
        library.has(plain)
            || library.has(packed)
            || library.file.tag(elf::DT_PLTREL) == Some(plain.0 as u64)
    };
    if library.file.class.is_64() {
        let is_read = matches!(library.loader, Loader::Musl(_));
        when(
            !is_read && uses(elf::DT_REL, elf::DT_ANDROID_REL),
            "a 64-bit library must use RELA, and this uses REL",
        )
    } else {
        let is_broken = library.is_android() && uses(elf::DT_RELA, elf::DT_ANDROID_RELA);
        when(
            is_broken,
            "a 32-bit library must use REL, and this uses RELA",
        )
    }
}

fn packed_relocations(library: &CheckedLibrary) -> Option<String> {
    when(
        (library.has(elf::DT_ANDROID_REL) || library.has(elf::DT_ANDROID_RELA))
            && !library.loader.reads_aps2(),
        "the relocations are packed as APS2, which only android-23 and later read",
    )
}

fn relr(library: &CheckedLibrary) -> Option<String> {
    let unread = |tag, tags| library.has(tag) && !library.loader.reads_relr(tags);
    when(
        unread(elf::DT_RELR, RelrTags::Standard),
        "DT_RELR needs glibc-2.36, musl-1.2.4 or android-30",
    )
    .or_else(|| {
        when(
            unread(elf::DT_ANDROID_RELR, RelrTags::Android),
            "DT_ANDROID_RELR needs android-28",
        )
    })
}

fn relr_version(library: &CheckedLibrary) -> Option<String> {
    let versions = &library.symbols.needed_versions;
    let is_asked = library.loader.relr_needs_version()
        && library.loader.reads_relr(RelrTags::Standard)
        && library.has(elf::DT_RELR)
        && !versions.is_empty()
        && library
            .needed
            .iter()
            .any(|name| name.starts_with(b"libc.so."));
    when(
        is_asked && !versions.contains(&GLIBC_RELR_VERSION.as_bytes()),
        "a library with DT_RELR must need GLIBC_ABI_DT_RELR from libc; link with -z pack-relative-relocs",
    )
}

fn text_relocations(library: &CheckedLibrary) -> Option<String> {
    let is_flagged = library
        .file
        .tag(elf::DT_FLAGS)
        .is_some_and(|flags| flags & elf::DF_TEXTREL.0 != 0);
    let is_refused = library
        .loader
        .is_android_from(if library.file.class.is_64() { 0 } else { 23 });
    when(
        is_refused && (is_flagged || library.has(elf::DT_TEXTREL)),
        "it has text relocations; compile with -fPIC",
    )
}

fn ifunc(library: &CheckedLibrary) -> Option<String> {
    let irelative = library.relocation_numbers().ifunc;
    if !library.loader.has_ifunc() {
        let defines_one = library
            .symbols
            .global
            .iter()
            .any(|symbol| symbol.is_defined && symbol.is_ifunc);
        let runs_one = library.relocation_types.contains(&irelative);
        return when(
            defines_one || runs_one,
            "it has an ifunc, which this loader cannot resolve",
        );
    }
    if !library.loader.reads_aps2() || library.loader.runs_resolvers_from_aps2() {
        return None;
    }
    if library.aps2_types.contains(&irelative) {
        return Some("an IRELATIVE relocation is packed as APS2, which needs android-35".into());
    }
    let is_early =
        |symbol: &&GlobalSymbol| symbol.is_defined && symbol.is_ifunc && symbol.is_in_aps2;
    let early = library.symbols.global.iter().find(is_early)?;
    (library.has(elf::DT_RELR) || library.has(elf::DT_ANDROID_RELR)).then(|| {
        let name = early.name.escape_ascii();
        format!("APS2 names its ifunc {name}, so before android-35 the resolver runs before RELR is applied")
    })
}

fn symbol_versions(library: &CheckedLibrary) -> Option<String> {
    when(
        !library.loader.reads_symbol_versions()
            && (library.has(elf::DT_VERDEF) || library.has(elf::DT_VERNEED)),
        "it has symbol versions, which need android-23",
    )
}

fn glibc_version(library: &CheckedLibrary) -> Option<String> {
    let Loader::Glibc(release) = library.loader else {
        return None;
    };
    let first_release = |name: &&[u8]| match str::from_utf8(name).ok()? {
        GLIBC_RELR_VERSION => Some(Release(2, 36, 0)),
        name => Release::parse(name.strip_prefix("GLIBC_")?),
    };
    let newest = library
        .symbols
        .needed_versions
        .iter()
        .max_by_key(|name| first_release(name))?;
    (first_release(newest)? > release).then(|| {
        format!(
            "it needs {}; link against an older glibc",
            newest.escape_ascii()
        )
    })
}

fn soname(library: &CheckedLibrary) -> Option<String> {
    when(
        library.loader.is_android_from(23)
            && !library.file.is_program()
            && !library.has(elf::DT_SONAME),
        "there is no DT_SONAME; link with -soname",
    )
}

fn search_path(library: &CheckedLibrary) -> Option<String> {
    let has_runpath = library.has(elf::DT_RUNPATH);
    when(
        library.is_android() && library.has(elf::DT_RPATH) && !has_runpath,
        "Android ignores DT_RPATH; link with --enable-new-dtags",
    )
    .or_else(|| {
        when(
            library.loader.is_android_below(24) && has_runpath,
            "DT_RUNPATH needs android-24",
        )
    })
}

fn elf_tls(library: &CheckedLibrary) -> Option<String> {
    let has_variables = library.file.segments_of(elf::PT_TLS).next().is_some()
        || library
            .symbols
            .global
            .iter()
            .any(|symbol| symbol.is_thread_local);
    when(
        has_variables && !library.loader.has_elf_tls(),
        "it uses ELF TLS, which needs android-29; compile with -femulated-tls",
    )
}

fn initial_exec_tls(library: &CheckedLibrary) -> Option<String> {
    let file = &library.file;
    let is_refused = match library.loader {
        Loader::Glibc(_) => false,
        // It may still reach the variables of a library that was loaded at start-up.
        Loader::Musl(_) => file.segments_of(elf::PT_TLS).next().is_some(),
        Loader::Android(_) => true,
    };
    when(
        is_refused && !file.is_program() && library.uses_initial_exec_tls(),
        "it uses initial-exec TLS, so dlopen refuses it; compile with -ftls-model=global-dynamic",
    )
}

fn tls_descriptors(library: &CheckedLibrary) -> Option<String> {
    when(
        library.is_android()
            && !library.file.arch.loader().android_has_tls_descriptors
            && library
                .relocation_types
                .contains(&library.relocation_numbers().tls_descriptor),
        "it uses TLS descriptors, which Android has only on AArch64; compile with -mtls-dialect=gnu",
    )
}

fn page_size(library: &CheckedLibrary) -> Option<String> {
    let page = library.page();
    let misfits =
        |load: &&ProgramHeader| load.align < page || load.offset % page != load.address % page;
    let load = library.file.loads().find(misfits)?;
    Some(format!(
        "the segment at {:#x} is not aligned for pages of {page} bytes; link with -z max-page-size={page}",
        load.address
    ))
}

/// Every loader rounds RELRO's start down to a page. Only Android's rounds its end up.
fn relro(library: &CheckedLibrary) -> Option<String> {
    let page = library.page();
    let asked = library.file.segments_of(elf::PT_GNU_RELRO).next()?.memory();
    let end = if library.is_android() {
        asked.end.checked_next_multiple_of(page)?
    } else {
        asked.end
    };
    let mut writable = library
        .file
        .loads()
        .filter(|load| load.is_writable())
        .map(ProgramHeader::memory);
    let rounded_in = [
        asked.start - asked.start % page..asked.start,
        asked.end..end,
    ];
    let is_caught = |data: Range<u64>| {
        rounded_in
            .iter()
            .any(|extra| extra.start.max(data.start) < extra.end.min(data.end))
    };
    if !writable.any(is_caught) {
        return None;
    }
    Some(format!(
        "writable data shares a page of {page} bytes with RELRO, and would become read-only"
    ))
}

fn writable_code(library: &CheckedLibrary) -> Option<String> {
    when(
        library.loader.is_android_from(26)
            && library
                .file
                .loads()
                .any(|load| load.is_writable() && load.is_executable()),
        "a segment is both writable and executable",
    )
}

fn program_headers(library: &CheckedLibrary) -> Option<String> {
    let headers = &library.file.segment_table;
    let holds = |load: &ProgramHeader| {
        load.offset <= headers.start && headers.end - load.offset <= load.file_size
    };
    when(
        library.is_android() && !library.file.loads().any(holds),
        "the program headers lie in no PT_LOAD",
    )
}

fn section_headers(library: &CheckedLibrary) -> Option<String> {
    if !library.loader.needs_section_headers() {
        return None;
    }
    let fields = library.file.section_table;
    let (entry_size, alignment) = if library.file.class.is_64() {
        (64, 8)
    } else {
        (40, 4)
    };
    let end = fields
        .offset
        .saturating_add(u64::from(fields.count) * entry_size);
    let is_strict = library.loader.is_android_from(26);
    [
        (
            fields.count == 0 || fields.offset == 0,
            "there are no section headers",
        ),
        (
            end > library.file.bytes.len() as u64,
            "the section headers lie outside the file",
        ),
        (
            !fields.offset.is_multiple_of(alignment),
            "the section headers are not aligned",
        ),
        (
            is_strict && u64::from(fields.entry_size) != entry_size,
            "e_shentsize is wrong",
        ),
        (is_strict && fields.names == 0, "e_shstrndx is 0"),
    ]
    .into_iter()
    .find_map(|(is_broken, detail)| when(is_broken, detail))
}

fn dynamic_section(library: &CheckedLibrary) -> Option<String> {
    let file = &library.file;
    if !library.loader.is_android_from(26) || file.sections.is_empty() {
        return None;
    }
    let Some(section) = file.section_of(elf::SHT_DYNAMIC) else {
        return Some("there is no section header for .dynamic".into());
    };
    let matches = |segment: &ProgramHeader| {
        (segment.offset, segment.file_size) == (section.offset, section.size)
    };
    let has_strings = file.linked_strings(section).is_ok();
    when(
        !file.segments_of(elf::PT_DYNAMIC).any(matches),
        "the .dynamic section does not match PT_DYNAMIC",
    )
    .or_else(|| {
        when(
            !has_strings,
            "the .dynamic section does not link to a string table",
        )
    })
}
