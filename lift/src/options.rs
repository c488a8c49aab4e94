//! What a link is asked to read, and how its symbols are to bind.

use std::ffi::OsString;
use std::path::PathBuf;

use sotrim_cfg::Name;
use sotrim_isa::Arch;

/// One input of the command line, with the positional flags in force at its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub source: Source,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// An object, bitcode file, archive, shared library or script.
    Path(PathBuf),
    /// What follows `-l`: `m` for `libm.so` or `libm.a`, or `:name` for exactly that file.
    Library(OsString),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub as_needed: bool,
    pub whole_archive: bool,
    /// `-Bstatic`: `-l` finds only archives.
    pub static_only: bool,
    /// Between `--start-lib` and `--end-lib`: an object is loaded only if it is needed.
    pub lazy: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// From `-m`. Otherwise the first input decides.
    pub arch: Option<Arch>,
    pub search_paths: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub version_scripts: Vec<PathBuf>,
    /// `--no-undefined-version`: a version script may not export a name that nothing defines.
    pub no_undefined_version: bool,
    /// `--default-symver`: the version of the exports that get no other.
    pub default_version: Option<Name>,
    /// Only the symbols that these files list stay preemptible.
    pub dynamic_lists: Vec<PathBuf>,
    /// Patterns of symbols that stay preemptible in spite of `symbolic`.
    pub export_dynamic_symbols: Vec<String>,
    /// Files of such patterns, in the syntax of a dynamic list.
    pub export_dynamic_symbol_lists: Vec<PathBuf>,
    /// File names of archives whose symbols are not exported, or `ALL`.
    pub exclude_libs: Vec<String>,
    pub wrap: Vec<String>,
    /// `-u`
    pub undefined: Vec<String>,
    /// `--require-defined`
    pub require_defined: Vec<String>,
    /// The arguments of `--defsym`, as `name=expression`.
    pub defsyms: Vec<String>,
    pub symbolic: Symbolic,
    /// `--no-undefined` or `-z defs`
    pub no_undefined: bool,
    pub allow_multiple_definition: bool,
    pub gc_sections: bool,
    pub debug_info: crate::debug::Wanted,
    /// `-init`, in place of `_init`.
    pub init: Option<String>,
    /// `-fini`, in place of `_fini`.
    pub fini: Option<String>,
    /// `--no-demangle`: messages show names as the inputs spell them.
    pub raw_names: bool,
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
