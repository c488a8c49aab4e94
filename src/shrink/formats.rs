//! Chooses the formats of a shrunk library: the smallest that its oldest loader reads, or else the
//! input's own.

use sotrim_cfg::{KeptRelocation, Program, Symbol, SymbolKind};
use sotrim_elf::{Family, Loader};
use sotrim_emit::{
    BuildId, CodeSegment, HashStyle, LoaderFlags, Options, RelativePacking, SearchPath,
    SymtabExtent,
};
use sotrim_lift::recover::{CodeIs, InputFormats};

/// The size of a SHA-1 hash.
const LONGEST_BUILD_ID: usize = 20;

/// Also tells `program` what it must know of the loader.
pub fn choose(
    program: &mut Program,
    input: &InputFormats,
    code: CodeIs,
    loader: Option<Loader>,
) -> Options {
    let mut options = tables_of(input);
    if let Some(loader) = loader {
        options.suit_loader(loader, program.arch);
    }
    // The input's relocations keep their order, so those that run a resolver cannot be taken out of
    // the packed table.
    if !loader.is_some_and(Loader::runs_resolvers_from_aps2) && runs_resolvers(program, &options) {
        options.android_packing = false;
    }
    if loader.map_or(input.needs_relr_version, Loader::relr_needs_version) {
        program.interface.glibc = program
            .interface
            .needed
            .iter()
            .find(|name| name.starts_with(b"libc.so."))
            .cloned();
    }
    let family = loader.map(Loader::family).or(input.family);
    if let Some(rigid) = &mut program.rigid {
        rigid.may_be_in_apk = family.is_none_or(|family| family == Family::Android);
    }

    let is_for_old_android = input.starts_with_code && family == Some(Family::Android);
    let wants_code_first = loader.map_or(is_for_old_android, Loader::needs_code_in_first_segment);
    // Code that is kept cannot be brought into the first segment.
    let can_have_code_first = code == CodeIs::Lifted || input.starts_with_code;
    let build_id = match (code, input.build_id_size) {
        // A debugger finds its file of debug information by the id, and that file is wrong for code
        // that has moved.
        (CodeIs::Lifted, Some(size)) => BuildId::Hash(size.min(LONGEST_BUILD_ID) as u8),
        // The id of code that is kept passes to the output as one of the program's notes.
        _ => BuildId::None,
    };
    let runpath = input.runpath.clone().map(SearchPath::Runpath);
    Options {
        soname: input.soname.clone(),
        search_path: runpath.or(input.rpath.clone().map(SearchPath::Rpath)),
        symbol_table: SymtabExtent::Stripped,
        build_id,
        flags: if input.binds_now {
            LoaderFlags::NOW
        } else {
            LoaderFlags::empty()
        },
        relro: false,
        max_page_size: Some(input.page_size),
        code_segment: if wants_code_first && can_have_code_first {
            CodeSegment::Shared
        } else {
            CodeSegment::Own
        },
        eh_frame_header: code == CodeIs::Lifted && !input.keeps_eh_frame,
        // Nothing shows whether the input was linked with these, and they cost next to nothing.
        fix_cortex_a53_843419: true,
        fix_cortex_a8: code == CodeIs::Lifted,
        ..options
    }
}

/// The hash tables and the packing of relocations that the input has.
fn tables_of(input: &InputFormats) -> Options {
    let hash_style = match (input.has_sysv_hash, input.has_gnu_hash) {
        (true, true) => HashStyle::Both,
        (true, false) => HashStyle::Sysv,
        (false, _) => HashStyle::Gnu,
    };
    let relative_packing = match (input.has_relr, input.has_android_relr) {
        (true, _) => RelativePacking::Relr,
        (false, true) => RelativePacking::AndroidRelr,
        (false, false) => RelativePacking::None,
    };
    Options {
        hash_style,
        relative_packing,
        android_packing: input.has_aps2,
        ..Options::default()
    }
}

/// Whether a relocation that is kept from the input runs one of the library's resolvers, which may
/// need others first.
fn runs_resolvers(program: &Program, options: &Options) -> bool {
    let ifunc = program.arch.loader().relocations.ifunc;
    let has_relr = options.relative_packing != RelativePacking::None;
    let is_own_ifunc = |id| {
        matches!(
            program.symbols[id],
            Symbol {
                kind: SymbolKind::Ifunc,
                definition: Some(_),
                ..
            }
        )
    };
    let resolves = |it: &KeptRelocation| {
        it.number == ifunc || (has_relr && it.symbol.is_some_and(is_own_ifunc))
    };
    program
        .rigid
        .iter()
        .flat_map(|rigid| &rigid.relocations)
        .any(resolves)
}
