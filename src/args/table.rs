//! Every option of `sotrim-ld`.

use std::num::NonZeroU32;

use sotrim_dwarf::Compression::{Zlib, Zstd};
use sotrim_emit::{FdeScope, HashStyle, LibraryTag, SymtabExtent};
use sotrim_lift::{DebugInfo, Flavour, InputSource, ListedKind, Symbolic};
use sotrim_passes::{Icf, Precision};

use super::spec::{Dialect, Group, Spec, Support, inert, options};
use super::state::UNSUPPORTED;
use super::{lto, shared};

pub const GROUPS: &[Group] = &[
    Group {
        dialect: Dialect::Gnu,
        support: Support::Honoured,
        specs: MODES,
    },
    Group {
        dialect: Dialect::Gnu,
        support: Support::Honoured,
        specs: GNU,
    },
    Group {
        dialect: Dialect::Lld,
        support: Support::Honoured,
        specs: LLD,
    },
    Group {
        dialect: Dialect::Lld,
        support: Support::Honoured,
        specs: shared::THREADS,
    },
    Group {
        dialect: Dialect::Gnu,
        support: Support::Honoured,
        specs: lto::GNU,
    },
    Group {
        dialect: Dialect::Lld,
        support: Support::Honoured,
        specs: lto::LLD,
    },
    Group {
        dialect: Dialect::Gnu,
        support: Support::Ignored,
        specs: lto::GNU_IGNORED,
    },
    Group {
        dialect: Dialect::Lld,
        support: Support::Ignored,
        specs: lto::LLD_IGNORED,
    },
    Group {
        dialect: Dialect::Lld,
        support: Support::Refused,
        specs: lto::LLD_REFUSED,
    },
    Group {
        dialect: Dialect::Sotrim,
        support: Support::Honoured,
        specs: lto::OWN,
    },
    // Before sotrim's own, since `--stats` with no value is another option than `--stats=FILE`.
    Group {
        dialect: Dialect::Gnu,
        support: Support::Ignored,
        specs: GNU_IGNORED,
    },
    Group {
        dialect: Dialect::Sotrim,
        support: Support::Honoured,
        specs: OWN,
    },
    Group {
        dialect: Dialect::Sotrim,
        support: Support::Honoured,
        specs: shared::OWN,
    },
    Group {
        dialect: Dialect::Lld,
        support: Support::Ignored,
        specs: LLD_IGNORED,
    },
    Group {
        dialect: Dialect::Gnu,
        support: Support::Refused,
        specs: REFUSED,
    },
];

/// These decide what the program does at all, before the others are read.
const MODES: &[Spec] = inert! {
    "--shared, -Bshareable" "Link a shared library";
    "--pie, --pic-executable" "Link a position-independent executable";
    "--no-pie" "Link one at a fixed address, with the system's linker";
    "--no-dynamic-linker" "Link a static one, with the system's linker";
    "-r, -i, -Ur, --relocatable" "Link an object, with the system's linker";
    "--help" "Print the options and exit";
    "--version" "Print the version and exit";
    "-v, -V" "Print the version and go on";
};

const GNU: &[Spec] = options! { |s, v|
    "-o, --output=FILE" "The file to write" => s.config.output = v.path();
    "-l, --library=NAME" "Link libNAME.so or libNAME.a; or, as :NAME, that file" => s.add(InputSource::Library(v.0.into()));
    "-L, --library-path=DIR" "Look for libraries in DIR" => s.config.lift.search_paths.push(v.path());
    "--nostdlib" "Do not search GNU ld's own folders" => s.config.lift.no_default_search_paths = true;
    "-T, --script=FILE" "Read a script that has no commands for the layout" => s.add_script(v.path());
    "--sysroot=DIR" "The root for paths that start with =, and for scripts inside it" =>
        s.config.lift.sysroot = Some(v.path());
    "-m EMULATION" "aarch64linux, elf_x86_64, armelf_linux_eabi or elf_i386. By default the inputs decide" =>
        s.config.lift.arch = Some(v.arch()?);
    "--as-needed" "Need the libraries that follow only if they are used" => s.mode.as_needed = true;
    "--no-as-needed" "Need them anyway" => s.mode.as_needed = false;
    "--whole-archive" "Load every member of the archives that follow" => s.mode.whole_archive = true;
    "--no-whole-archive" "Load only the members that are needed" => s.mode.whole_archive = false;
    "-Bstatic, -static, -dn, -non_shared" "Let -l find only archives" => s.mode.static_only = true;
    "-Bdynamic, -dy, -call_shared" "Let -l find shared libraries too" => s.mode.static_only = false;
    "--start-lib" "Treat the objects that follow as members of an archive" => s.mode.lazy = true;
    "--end-lib" "Stop doing so" => s.mode.lazy = false;
    "--copy-dt-needed-entries, --add-needed" "Also offer the libraries that the following ones need" =>
        s.mode.copy_needed = true;
    "--no-copy-dt-needed-entries, --no-add-needed" "Do not (the default)" => s.mode.copy_needed = false;
    "--push-state" "Save the settings of the options above" => s.saved_modes.push(s.mode);
    "--pop-state" "Restore them" => s.pop_state()?;
    "-(, --start-group" "Search the archives that follow over and over" => s.start_group();
    "-), --end-group" "Stop doing so" => s.end_group();
    "--rpath-link=DIR" "Look for the libraries that other libraries need in DIR" =>
        s.config.lift.needed_search_paths.extend(std::env::split_paths(v.0));

    "-I, --dynamic-linker=PATH" "An executable's loader" => s.for_program(|it| it.interpreter = v.name());
    "-e, --entry=SYMBOL" "Where an executable starts, in place of _start" => s.set_entry(v.string()?)?;
    "-E, --export-dynamic" "Export all of an executable's symbols" => s.for_program(|it| it.exports_all = true);
    "--no-export-dynamic" "Only those that its libraries name (the default)" => s.for_program(|it| it.exports_all = false);
    "-h, --soname=NAME" "The name by which programs will need the library" => s.config.emit.soname = Some(v.name());
    "--rpath=DIR" "Have the loader look for needed libraries in DIR" => s.rpaths.push(v.name());
    "-R DIR" "The same, if DIR is not a file" =>
        if v.path().is_file() { return Err(UNSUPPORTED.into()) } else { s.rpaths.push(v.name()) };
    "--enable-new-dtags" "Write the path as DT_RUNPATH (the default)" => s.old_dtags = false;
    "--disable-new-dtags" "Write it as DT_RPATH" => s.old_dtags = true;
    "-F, --filter=NAME" "Have the loader take the exports from that library" =>
        s.config.emit.libraries.push((LibraryTag::Filter, v.name()));
    "-f, --auxiliary=NAME" "The same, for those that it has" =>
        s.config.emit.libraries.push((LibraryTag::Auxiliary, v.name()));
    "--audit=NAME" "Name a library that audits this one" => s.add_auditor(LibraryTag::Audit, v.name());
    "-P, --depaudit=NAME" "Name one that audits its dependencies" => s.add_auditor(LibraryTag::DependencyAudit, v.name());
    "--version-script=FILE" "Choose the exports and their versions" => s.config.lift.version_scripts.push(v.path());
    "--no-undefined-version" "Fail if a version script names an undefined symbol" =>
        s.config.lift.no_undefined_version = true;
    "--undefined-version" "Allow that (the default)" => s.config.lift.no_undefined_version = false;
    "--default-symver" "Give the soname as a version to the exports that have none" => s.default_symver = true;
    "--exclude-libs=LIST" "Export nothing from these archives, or from ALL" =>
        s.config.lift.exclude_libs.extend(v.text()?.split([',', ':']).map(String::from));
    "--dynamic-list=FILE" "Let other modules replace only these symbols" => s.config.lift.dynamic_lists.push(v.path());
    "--dynamic-list-data" "The same, for all data" => s.config.lift.listed_kinds.push(ListedKind::Data);
    "--dynamic-list-cpp-new" "The same, for operators new and delete" =>
        s.config.lift.listed_kinds.push(ListedKind::NewAndDelete);
    "--dynamic-list-cpp-typeinfo" "The same, for C++'s type information" =>
        s.config.lift.listed_kinds.push(ListedKind::TypeInfo);
    "--retain-symbols-file=FILE" "Keep only these symbols: as GNU ld in .symtab, as lld among the exports" =>
        s.retain_symbols_file = Some(v.path());
    "--export-dynamic-symbol=GLOB" "Let them replace these in spite of -Bsymbolic" =>
        s.config.lift.export_dynamic_symbols.push(v.string()?);
    "--export-dynamic-symbol-list=FILE" "The same, from a file" =>
        s.config.lift.export_dynamic_symbol_lists.push(v.path());
    "-Bsymbolic" "Bind the library's references to its own definitions" => s.config.lift.symbolic = Symbolic::All;
    "-Bsymbolic-functions" "The same, for functions" => s.config.lift.symbolic = Symbolic::Functions;
    "-Bno-symbolic" "Let other modules replace any export (the default)" => s.config.lift.symbolic = Symbolic::None;
    "-u, --undefined=SYMBOL" "Load and keep the definition of SYMBOL" => s.config.lift.undefined.push(v.string()?);
    "--require-defined=SYMBOL" "The same, and fail without one" => s.config.lift.require_defined.push(v.string()?);
    "--defsym=DEFINITION" "Define a symbol, as NAME=EXPRESSION" => s.config.lift.defsyms.push((s.config.inputs.len(), v.string()?));
    "--wrap=SYMBOL" "Send references to __wrap_SYMBOL, and __real_SYMBOL to it" => s.config.lift.wrap.push(v.string()?);
    "--init=SYMBOL" "The function for DT_INIT" => s.config.lift.init = Some(v.string()?);
    "--fini=SYMBOL" "The function for DT_FINI" => s.config.lift.fini = Some(v.string()?);
    "--no-undefined" "Fail on a symbol that no input defines" => s.config.lift.no_undefined = true;
    "--unresolved-symbols=HOW" "report-all, ignore-in-shared-libs, ignore-in-object-files or ignore-all" =>
        (s.config.lift.no_undefined, s.config.lift.no_undefined_in_libraries) = v.choice(&[
            ("report-all", (true, true)), ("ignore-in-shared-libs", (true, false)),
            ("ignore-in-object-files", (false, true)), ("ignore-all", (false, false)),
        ])?;
    "--warn-unresolved-symbols" "Only warn of what --no-undefined finds" => s.config.lift.warn_undefined = true;
    "--error-unresolved-symbols" "Fail on it (the default)" => s.config.lift.warn_undefined = false;
    "--ignore-unresolved-symbol=SYMBOL" "Let this one stay undefined" => s.config.lift.allowed_undefined.push(v.string()?);
    "--no-allow-shlib-undefined" "Fail on a symbol that a needed library lacks" =>
        s.config.lift.no_undefined_in_libraries = true;
    "--allow-shlib-undefined" "Allow that (the default)" => s.config.lift.no_undefined_in_libraries = false;
    "--allow-multiple-definition" "Take the first of several definitions" =>
        s.config.lift.allow_multiple_definition = true;
    "--gc-sections" "Drop what nothing refers to" => s.config.lift.gc_sections = true;
    "--no-gc-sections" "Keep it" => s.config.lift.gc_sections = false;

    "-s, --strip-all" "Write no symbol table and no debug information" =>
        (s.config.emit.symbol_table, s.config.lift.debug_info) = (SymtabExtent::Stripped, DebugInfo::Never);
    "-S, --strip-debug" "Write no debug information" => s.config.lift.debug_info = DebugInfo::Never;
    "--compress-debug-sections=HOW" "none, zlib or zstd" => s.config.debug.compression = v.choice(&[
        ("none", None), ("zlib", Some(Zlib)), ("zlib-gabi", Some(Zlib)), ("zlib-gnu", Some(Zlib)), ("zstd", Some(Zstd)),
    ])?;
    "-x, --discard-all" "Write no local symbols" =>
        if s.config.emit.symbol_table == SymtabExtent::All { s.config.emit.symbol_table = SymtabExtent::Global };
    "--build-id[=STYLE]" "sha1 (the default), md5, uuid, fast, none or 0xHEX" => s.config.emit.build_id = v.build_id()?;
    "--hash-style=STYLE" "sysv, gnu or both" => s.config.emit.hash_style =
        v.choice(&[("sysv", HashStyle::Sysv), ("gnu", HashStyle::Gnu), ("both", HashStyle::Both)])?;
    "--eh-frame-hdr" "Write the index of the unwind tables (the default)" => s.config.emit.eh_frame_header = true;
    "--no-eh-frame-hdr" "Leave it out" => s.config.emit.eh_frame_header = false;
    "--fix-cortex-a53-835769" "Work around that erratum" => s.config.emit.fix_cortex_a53_835769 = true;
    "--fix-cortex-a53-843419[=HOW]" "Work around that erratum" => s.config.emit.fix_cortex_a53_843419 = true;
    "--fix-cortex-a8" "Avoid erratum 657417 of that processor" => s.config.emit.fix_cortex_a8 = true;
    "--no-fix-cortex-a8" "Ignore that erratum (the default)" => s.config.emit.fix_cortex_a8 = false;
    "--spare-dynamic-tags=N" "Leave room for N more entries in the dynamic section" => s.config.emit.spare_tags = v.number()?;
    "--no-apply-dynamic-relocs" "Leave the places of relocations empty (the default)" =>
        s.config.emit.apply_relocations = false;
    "--orphan-handling=HOW" "place or warn: every section is placed" => v.choice(&[("place", ()), ("warn", ())])?;
    "--package-metadata[=JSON]" "Record the package in a note" =>
        s.config.package_metadata = crate::link::package_note::unescape(v.text()?);
    "-z KEYWORD" "now, relro, defs, noexecstack, pack-relative-relocs, max-page-size=N and more" =>
        s.keyword(v.text()?)?;

    "-Map=FILE" "Write a link map. A % in FILE stands for the output, and FILE may be a folder" =>
        s.config.map = Some(v.path());
    "-M, --print-map" "Print the link map" => s.config.map = Some("/dev/stdout".into());
    "--dependency-file=FILE" "Write a Makefile rule that lists the inputs" => s.config.dependency_file = Some(v.path());
    "--fatal-warnings" "Fail on a warning" => s.config.fatal_warnings = true;
    "--no-fatal-warnings" "Do not (the default)" => s.config.fatal_warnings = false;
    "-w, --no-warnings" "Print no warnings" => s.config.no_warnings = true;
    "--no-warn-execstack" "Do not warn that an input makes the stack executable" => s.config.no_stack_warning = true;
    "--no-demangle" "Show C++ names in messages as the inputs spell them" => s.config.lift.raw_names = true;
    "--demangle[=STYLE]" "Demangle them (the default)" => s.config.lift.raw_names = false;
};

const LLD: &[Spec] = options! { |s, v|
    "--icf=LEVEL" "Fold identical code: none, safe (the default), or all, which lets functions share an address" =>
        s.config.pipeline.passes.icf = v.choice(&[("none", Icf::None), ("safe", Icf::Safe), ("all", Icf::All)])?;
    "-Bsymbolic-non-weak" "-Bsymbolic, except for weak symbols" => s.config.lift.symbolic = Symbolic::NonWeak;
    "-Bsymbolic-non-weak-functions" "The same, for functions" => s.config.lift.symbolic = Symbolic::NonWeakFunctions;
    "--no-allow-multiple-definition" "Fail on several definitions (the default)" =>
        s.config.lift.allow_multiple_definition = false;
    "--undefined-glob=GLOB" "Load and keep every definition that matches" => s.config.lift.undefined_globs.push(v.glob()?);
    "--keep-unique=SYMBOL" "Keep SYMBOL, and fold it with nothing" => s.config.lift.keep_unique.push(v.string()?);
    "--no-gnu-unique" "Make unique symbols plain global ones" => s.config.lift.no_unique_binding = true;
    "--gnu-unique" "Keep them unique (the default)" => s.config.lift.no_unique_binding = false;
    "--dependent-libraries" "Link the libraries of #pragma comment(lib), as lld does by default" =>
        s.dependent_libraries = Some(true);
    "--no-dependent-libraries" "Do not" => s.dependent_libraries = Some(false);
    "--symbol-ordering-file=FILE" "Put these functions and variables first, in this order" =>
        s.symbol_ordering_file = Some(v.path());
    "--apply-dynamic-relocs" "Store the value of each relative relocation in its place too" =>
        s.config.emit.apply_relocations = true;
    "--pack-dyn-relocs=FORMAT" "none, relr, android or android+relr" => {
        let (android, relr) = v.choice(&[
            ("none", (false, false)), ("relr", (false, true)), ("android", (true, false)), ("android+relr", (true, true)),
        ])?;
        s.pack_relocations(android, relr)
    };
    "--use-android-relr-tags" "Write RELR under the tags of Android 9 and 10" => s.android_relr_tags = true;
    "--no-use-android-relr-tags" "Use the standard tags (the default)" => s.android_relr_tags = false;
    "--no-rosegment" "Map read-only data along with the code" => s.no_rosegment = true;
    "--rosegment" "Map it apart (the default)" => s.no_rosegment = false;
    "--reproduce=FILE" "Pack the inputs and the options into a tar, for a bug report" => s.reproduce = Some(v.path());
    "--no-fix-cortex-a53-843419" "Ignore that erratum (the default)" => s.config.emit.fix_cortex_a53_843419 = false;
};

pub const OWN: &[Spec] = options! { |s, v|
    "--like=LINKER" "Follow ld or lld where the two differ. The default is the one that the compiler would have run" =>
        s.config.lift.flavour = v.choice(&[("ld", Flavour::Gnu), ("lld", Flavour::Lld)])?;
    "--stats=FILE" "Write sizes, opaque code and what each pass saved, as JSON" => s.config.stats = Some(v.path());
    "--trials=N" "How many links --effort=max tries. The default is 32" =>
        s.config.search.trials = NonZeroU32::new(v.number()?).ok_or("a search needs at least one trial")?;
    "--seed=N" "Where the random choices of --effort=max start. The default is 0" => s.config.search.seed = v.number()?;
    "--report=FILE" "Write where every byte went, as JSON, or as a page if FILE ends in .html. FILE is as for -Map" =>
        s.config.report = Some(v.path());
    "--debug-file=FILE" "Write the debug information to FILE, even with -s, and add a build id. FILE is as for -Map" =>
        s.config.debug.file = Some(v.path());
    "--unwind=WHERE" "Make unwind tables exact at every instruction (exact, the default), or only at calls (calls)" =>
        s.config.pipeline.passes.unwind = v.choice(&[("exact", Precision::Exact), ("calls", Precision::Calls)])?;
    "--fde-per-function" "Give each function its own unwind entry, for tools that read them as function bounds" =>
        s.config.emit.frames = FdeScope::PerFunction;
    "--snapshot=DIR" "Read the inputs from what --reproduce packed, unpacked in DIR" => s.config.lift.snapshot = Some(v.path());
    "--system-linker" "Leave every executable to the system's linker" => {};
    "--no-lift" "Keep all code opaque, as an ordinary linker does" => s.config.no_lift = true;
};

const GNU_IGNORED: &[Spec] = inert! {
    // What sotrim does in any case.
    "-EL, -X, --discard-locals, -g, -Qy, -qmagic, --no-omagic";
    "-d, -dc, -dp, --force-group-allocation, --target1-abs, --pic-veneer, --long-plt, --use-blx";
    "--gc-keep-exported, --strip-discarded, --no-accept-unknown-input-arch, --no-fix-arm1176";
    "-fuse-ld[=VALUE]";
    // The order and size of what no program can count on.
    "--relax, --no-relax, --merge-exidx-entries, --no-merge-exidx-entries, --discard-none, --traditional-format";
    "--ld-generated-unwind-info, --no-ld-generated-unwind-info";
    "-O LEVEL";
    "--sort-section, --hash-size, --stub-group-size=VALUE";
    "--sort-common[=VALUE]";
    // Diagnostics and the linker's own resources.
    "--warn-common, --warn-once, --warn-constructors, --warn-section-align, --warn-alternate-em, --warn-multiple-gp";
    "--warn-textrel, --warn-shared-textrel, --warn-execstack, --warn-rwx-segments, --error-rwx-segments";
    "--no-warn-rwx-segments, --no-error-rwx-segments, --no-error-execstack, --no-warn-mismatch";
    "--no-warn-search-mismatch, --no-enum-size-warning, --no-wchar-size-warning, --print-gc-sections";
    "--no-print-gc-sections, --print-memory-usage, --print-map-discarded, --no-print-map-discarded, --cref, --stats";
    "-t, --trace, --check-sections, --no-check-sections, --no-keep-memory, --reduce-memory-overheads";
    "--map-whole-files, --no-map-whole-files";
    "-y, --trace-symbol, --max-cache-size, --error-handling-script=VALUE";
    "--verbose[=LEVEL]";
};

const LLD_IGNORED: &[Spec] = inert! {
    // What sotrim does in any case, and what it need not do.
    "--no-execute-only, --no-nmagic, --no-xosegment, --ignore-data-address-equality, --ignore-function-address-equality";
    // The speed of the library, or of a debugger's start.
    "--branch-to-branch, --no-branch-to-branch, --optimize-bb-jumps, --no-optimize-bb-jumps";
    "--gdb-index, --no-gdb-index, --debug-names, --no-debug-names, --no-call-graph-profile-sort";
    "--call-graph-profile-sort[=VALUE]";
    "--call-graph-ordering-file, --bp-compression-sort, --bp-startup-sort, --irpgo-profile=VALUE";
    // Diagnostics and the linker's own resources.
    "--print-icf-sections, --no-print-icf-sections, --warn-backrefs, --no-warn-backrefs, --no-warn-common";
    "--warn-symbol-ordering, --no-warn-symbol-ordering, --warn-ifunc-textrel, --no-warn-ifunc-textrel";
    "--no-color-diagnostics, --vs-diagnostics, --no-threads, --mmap-output-file, --no-mmap-output-file";
    "--color-diagnostics[=VALUE]";
    "--warn-backrefs-exclude, --error-limit, --thread-count=VALUE";
};

/// Listed so that their values are not taken for inputs, and their names not for a letter with a
/// value.
const REFUSED: &[Spec] = inert! {
    "-dT, --default-script, -b, --format, --oformat, --just-symbols, --section-start, --image-base=VALUE";
    "-Ttext, -Tdata, -Tbss, -Ttext-segment, -Trodata-segment, -Tldata-segment, --target2, --exclude-symbols=VALUE";
    "-EB, --be8, -q, --emit-relocs, -N, --omagic, -n, --nmagic, -Bgroup, --noinhibit-exec, --execute-only";
    "--target1-rel, --fortran-common, --force-exe-suffix, --fix-v4bx, --fix-v4bx-interworking, --fix-arm1176";
    "--unique, --android-memtag-mode[=VALUE]";
};
