//! The command line of a GNU linker.

mod keywords;
mod lto;
mod replay;
pub mod response;
pub mod shared;
pub mod spec;
mod state;
pub mod table;
mod value;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use sotrim_lift::{Executable, Flavour, InputSource};

use crate::Error;
use crate::link::{Config, reproduce};
use spec::{Arg, Dialect, Meaning, Support};
use state::{ParseState, UNSUPPORTED};
use value::OptionValue;

pub const GCC_PLUGIN: &str = "liblto_plugin.so";

/// What a command line asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Product {
    Library,
    /// A position-independent program with a dynamic loader.
    Program,
    /// What another linker makes.
    Other,
}

/// The words of a command line, with response files expanded.
pub struct CommandLine(response::Expansion);

impl CommandLine {
    pub fn read(args: impl Iterator<Item = OsString>) -> Result<CommandLine, Error> {
        response::Expansion::of(args).map(CommandLine)
    }

    /// The options that are known, each by the first of its names, with its value.
    fn options(&self) -> impl Iterator<Item = (&'static str, &OsStr)> {
        spec::scan(&self.0.words).filter_map(|arg| match arg.meaning {
            Meaning::Option(_, spec, value) => Some((spec.names().next()?, value)),
            _ => None,
        })
    }

    pub fn has(&self, first_name: &str) -> bool {
        self.options().any(|(name, _)| name == first_name)
    }

    /// Adds the linker that the compiler driver would have run, unless the words state one. A
    /// driver finds the program under that linker's name. Failing that, gcc shows by its plug-in.
    pub fn run_under(mut self, program: &Path) -> CommandLine {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let is_gnu = match name.rsplit('-').next() {
            Some("ld.lld") => false,
            Some("ld" | "ld.bfd" | "ld.gold") if name != "sotrim-ld" => true,
            _ => self.has_plugin(GCC_PLUGIN),
        };
        self.0
            .words
            .insert(0, if is_gnu { "--like=ld" } else { "--like=lld" }.into());
        self
    }

    pub fn has_plugin(&self, file_name: &str) -> bool {
        self.options()
            .any(|(name, value)| name == "plugin" && Path::new(value).ends_with(file_name))
    }

    pub fn has_lld_options(&self) -> bool {
        let of_lld = |arg: Arg<'_>| matches!(arg.meaning, Meaning::Option(group, ..) if group.dialect == Dialect::Lld);
        spec::scan(&self.0.words).any(of_lld)
    }

    pub fn flavour(&self) -> Flavour {
        match self.options().filter(|(name, _)| *name == "like").last() {
            Some((_, value)) if value == "ld" => Flavour::Gnu,
            _ => Flavour::Lld,
        }
    }

    /// The files that it names by their paths.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        spec::scan(&self.0.words)
            .filter(|arg| matches!(arg.meaning, Meaning::Input))
            .map(|arg| Path::new(&arg.words[0]))
    }

    pub fn has_inputs(&self) -> bool {
        self.has("l") || self.has("T") || self.paths().next().is_some()
    }

    fn last_of(&self, names: &[&str]) -> Option<&'static str> {
        let given = self.options().map(|(name, _)| name);
        given.filter(|name| names.contains(name)).last()
    }

    pub fn product(&self) -> Product {
        let is_dynamic_pie = || {
            self.last_of(&["pie", "no-pie"]) == Some("pie")
                && self.last_of(&["I", "no-dynamic-linker"]) == Some("I")
        };
        match self.last_of(&["shared", "pie"]) {
            _ if self.has("r") => Product::Other,
            Some("shared") => Product::Library,
            Some(_) if is_dynamic_pie() && !self.has("system-linker") => Product::Program,
            _ => Product::Other,
        }
    }

    /// The prefixes that cross tools for the machine after `-m` have.
    pub fn triples(&self) -> Vec<String> {
        let emulation = self.options().filter(|(name, _)| *name == "m").last();
        let Some(arch) = emulation.and_then(|(_, value)| OptionValue(value).arch().ok()) else {
            return Vec::new();
        };
        let names = arch.names();
        names
            .gnu_environments
            .iter()
            .map(|environment| names.toolchain_triple(environment))
            .collect()
    }

    /// The words for a linker that knows only `dialect` and those before it.
    pub fn words_for(&self, dialect: Dialect) -> Vec<&OsStr> {
        let known = |arg: &Arg<'_>| !matches!(arg.meaning, Meaning::Option(group, ..) if group.dialect > dialect);
        spec::scan(&self.0.words)
            .filter(known)
            .flat_map(|arg| arg.words)
            .map(OsString::as_os_str)
            .collect()
    }

    /// What the words ask of a link that sotrim makes itself.
    pub fn config(&self) -> Result<Config, Error> {
        let mut state = self.apply(|_| true)?;
        state.config.response_files.clone_from(&self.0.files);
        state.config.reproduce = state.reproduce.take().map(|path| reproduce::Request {
            path,
            words: replay::words(self),
        });
        state.finish()
    }

    /// Fails on a fault in an option that no other linker would see.
    pub fn check_own_options(&self) -> Result<(), Error> {
        let is_own = |arg: &Arg<'_>| matches!(arg.meaning, Meaning::Option(group, ..) if group.dialect == Dialect::Sotrim);
        self.apply(is_own).map(drop)
    }

    /// Lets each `wanted` word have its effect, in order.
    fn apply(&self, wanted: impl Fn(&Arg<'_>) -> bool) -> Result<ParseState, Error> {
        let mut state = ParseState::default();
        if self.product() == Product::Program {
            let lift = &mut state.config.lift;
            lift.executable = Some(Executable::default());
            (lift.no_undefined, lift.no_undefined_in_libraries) = (true, true);
        }
        for Arg { words, meaning } in spec::scan(&self.0.words).filter(wanted) {
            let outcome = match meaning {
                Meaning::Input => {
                    state.add(InputSource::Path(words[0].clone().into()));
                    Ok(())
                }
                Meaning::Option(group, ..) if group.support == Support::Refused => {
                    Err(UNSUPPORTED.into())
                }
                Meaning::Option(_, spec, value) => (spec.apply)(&mut state, OptionValue(value)),
                Meaning::MissingValue => Err("a value must follow".into()),
                Meaning::Unknown => Err("unknown option".into()),
            };
            outcome.map_err(|cause| {
                Error::usage(format!(
                    "{}: {cause}",
                    words.join(OsStr::new(" ")).display()
                ))
            })?;
        }
        Ok(state)
    }
}
