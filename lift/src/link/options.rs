//! What a link is asked to read, and how its symbols are to bind.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use sotrim_cfg::{Name, Visibility};
use sotrim_isa::Arch;

/// One input of the command line, with the positional flags in force at its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkInput {
    pub source: InputSource,
    pub mode: InputMode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputSource {
    /// An object, bitcode file, archive, shared library or script.
    Path(PathBuf),
    /// What follows `-l`: `m` for `libm.so` or `libm.a`, or `:name` for exactly that file.
    Library(OsString),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InputMode {
    pub as_needed: bool,
    pub whole_archive: bool,
    /// `-Bstatic`: `-l` finds only archives.
    pub static_only: bool,
    /// Between `--start-lib` and `--end-lib`: an object is loaded only if it is needed.
    pub lazy: bool,
    /// Inputs with the same number are between one `--start-group` and its end.
    pub group: Option<usize>,
    /// `--copy-dt-needed-entries`: the libraries that a shared library needs are on offer too.
    pub copy_needed: bool,
}

/// The linker to follow where the two differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavour {
    Gnu,
    #[default]
    Lld,
}

/// A position-independent program.
#[derive(Clone, Debug, Default)]
pub struct Executable {
    /// The path of its dynamic loader.
    pub interpreter: Name,
    /// `-e`
    pub entry: Option<String>,
    /// `--export-dynamic`
    pub exports_all: bool,
    /// `-z nocopyreloc`
    pub refuses_copies: bool,
}

impl Executable {
    pub(crate) fn entry(&self) -> &str {
        self.entry.as_deref().unwrap_or("_start")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// From `-m`. Otherwise the first input decides.
    pub arch: Option<Arch>,
    /// Present if the output is a program.
    pub executable: Option<Executable>,
    pub flavour: Flavour,
    pub search_paths: Vec<PathBuf>,
    /// From `-rpath-link` and `-rpath`: where the libraries that other libraries need are looked
    /// for first.
    pub needed_search_paths: Vec<PathBuf>,
    /// `-nostdlib`: GNU ld's own folders are not searched.
    pub no_default_search_paths: bool,
    /// How to read the libraries that objects ask for, or `None` to pass them over.
    pub dependent_libraries: Option<InputMode>,
    pub sysroot: Option<PathBuf>,
    /// The folder from which all inputs are read, in place of where they are said to be.
    pub snapshot: Option<PathBuf>,
    pub version_scripts: Vec<PathBuf>,
    /// `--no-undefined-version`: a version script may not export a name that nothing defines.
    pub no_undefined_version: bool,
    /// `--default-symver`: the version of the exports that get no other.
    pub default_version: Option<Name>,
    /// Only the symbols that these files list stay preemptible.
    pub dynamic_lists: Vec<PathBuf>,
    /// So do these kinds.
    pub listed_kinds: Vec<ListedKind>,
    /// lld's `--retain-symbols-file`: only these names, and those of the version scripts, are
    /// exported.
    pub only_exports: Option<Vec<String>>,
    /// Patterns of symbols that stay preemptible in spite of `symbolic`.
    pub export_dynamic_symbols: Vec<String>,
    /// Files of such patterns, in the syntax of a dynamic list.
    pub export_dynamic_symbol_lists: Vec<PathBuf>,
    /// File names of archives whose symbols are not exported, or `ALL`.
    pub exclude_libs: Vec<String>,
    pub wrap: Vec<String>,
    /// `-u`
    pub undefined: Vec<String>,
    /// `--undefined-glob`
    pub undefined_globs: Vec<glob::Pattern>,
    /// `--keep-unique`
    pub keep_unique: Vec<String>,
    /// `--require-defined`
    pub require_defined: Vec<String>,
    /// The arguments of `--defsym`, as `name=expression`, each with the number of inputs before it.
    pub defsyms: Vec<(usize, String)>,
    pub symbolic: Symbolic,
    /// `--no-undefined` or `-z defs`
    pub no_undefined: bool,
    /// `--warn-unresolved-symbols`: what `no_undefined` finds is only a warning.
    pub warn_undefined: bool,
    /// `--ignore-unresolved-symbol`
    pub allowed_undefined: Vec<String>,
    /// `--no-allow-shlib-undefined`
    pub no_undefined_in_libraries: bool,
    /// `-z nodynamic-undefined-weak`: a weak symbol that no input defines is zero, and is not
    /// imported.
    pub no_dynamic_undefined_weak: bool,
    pub allow_multiple_definition: bool,
    /// `--no-gnu-unique`
    pub no_unique_binding: bool,
    pub gc_sections: bool,
    /// `-z start-stop-gc`: a reference to the bounds of a section does not keep its members.
    pub start_stop_gc: bool,
    /// Of `__start_` and `__stop_` symbols, in place of protected.
    pub start_stop_visibility: Option<Visibility>,
    /// `-z dead-reloc-in-nonalloc`: what these sections get, in place of zero, for the address of
    /// what was removed.
    pub dead_addresses: Vec<(glob::Pattern, i64)>,
    /// What the command line says of each protection.
    pub features: BTreeMap<Feature, FeatureRequest>,
    /// `-z x86-64-v2` and its like, as bits of the GNU property.
    pub x86_levels: u32,
    /// `-z indirect-extern-access`
    pub indirect_extern_access: bool,
    pub debug_info: DebugInfo,
    /// `-init`, in place of `_init`.
    pub init: Option<String>,
    /// `-fini`, in place of `_fini`.
    pub fini: Option<String>,
    /// `--no-demangle`: messages show names as the inputs spell them.
    pub raw_names: bool,
}

impl Options {
    /// GNU ld links a program with all the libraries of its process in view.
    pub(crate) fn is_gnu_program(&self) -> bool {
        self.executable.is_some() && self.flavour == Flavour::Gnu
    }

    /// The files that list preemptible symbols.
    pub(crate) fn symbol_lists(&self) -> impl Iterator<Item = &PathBuf> {
        self.dynamic_lists
            .iter()
            .chain(&self.export_dynamic_symbol_lists)
    }
}

/// Which exported definitions the library's own references bind to, whatever other modules define.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Symbolic {
    #[default]
    None,
    NonWeakFunctions,
    Functions,
    NonWeak,
    All,
}

/// `--dynamic-list-data` and its like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListedKind {
    Data,
    NewAndDelete,
    TypeInfo,
}

/// A protection that the output declares if every object does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Ibt,
    Shstk,
    LamU48,
    LamU57,
    Bti,
    Gcs,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FeatureRequest {
    /// Whether to declare it, whatever the objects do.
    pub declared: Option<bool>,
    /// What to make of an object that lacks it.
    pub report: Severity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    #[default]
    None,
    Warning,
    Error,
}

/// Whose debug information is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DebugInfo {
    Never,
    /// That of all inputs, if one that is not the toolchain's own has any.
    #[default]
    IfBuiltWithIt,
    Always,
}
