//! The command line of a GNU linker.

mod lto;
pub mod response;
pub mod spec;
mod state;
pub mod table;
mod value;

use std::ffi::{OsStr, OsString};

use sotrim_lift::Source;

use crate::Error;
use crate::config::Config;
use spec::{Arg, Dialect, Meaning, Support};
use state::{State, UNSUPPORTED};
use value::Value;

/// The words of a command line, with response files expanded.
pub struct CommandLine(Vec<OsString>);

impl CommandLine {
    pub fn read(args: impl Iterator<Item = OsString>) -> Result<CommandLine, Error> {
        response::expand(args).map(CommandLine)
    }

    /// The options that are known, each by the first of its names, with its value.
    fn options(&self) -> impl Iterator<Item = (&'static str, &OsStr)> {
        spec::scan(&self.0).filter_map(|arg| match arg.meaning {
            Meaning::Option(_, spec, value) => Some((spec.names().next()?, value)),
            _ => None,
        })
    }

    pub fn has(&self, first_name: &str) -> bool {
        self.options().any(|(name, _)| name == first_name)
    }

    pub fn has_inputs(&self) -> bool {
        self.has("l") || spec::scan(&self.0).any(|arg| matches!(arg.meaning, Meaning::Input))
    }

    pub fn makes_shared_library(&self) -> bool {
        let last = self.options().map(|(name, _)| name).filter(|name| ["shared", "pie"].contains(name)).last();
        last == Some("shared") && !self.has("r")
    }

    /// The prefixes that cross tools for the machine after `-m` have.
    pub fn triples(&self) -> &'static [&'static str] {
        let emulation = self.options().filter(|(name, _)| *name == "m").last();
        emulation.and_then(|(_, value)| Value(value).emulation()).map_or(&[], |emulation| emulation.triples)
    }

    /// The words for a linker that knows only `dialect` and those before it.
    pub fn words_for(&self, dialect: Dialect) -> Vec<&OsStr> {
        let known = |arg: &Arg<'_>| !matches!(arg.meaning, Meaning::Option(group, ..) if group.dialect > dialect);
        spec::scan(&self.0).filter(known).flat_map(|arg| arg.words).map(OsString::as_os_str).collect()
    }

    pub fn words(&self) -> &[OsString] {
        &self.0
    }

    /// What the words ask of the link of a shared library.
    pub fn config(&self) -> Result<Config, Error> {
        let mut state = State::default();
        for Arg { words, meaning } in spec::scan(&self.0) {
            let outcome = match meaning {
                Meaning::Input => {
                    state.add(Source::Path(words[0].clone().into()));
                    Ok(())
                }
                Meaning::Option(group, ..) if group.support == Support::Refused => Err(UNSUPPORTED.into()),
                Meaning::Option(_, spec, value) => (spec.apply)(&mut state, Value(value)),
                Meaning::MissingValue => Err("a value must follow".into()),
                Meaning::Unknown => Err("unknown option".into()),
            };
            outcome.map_err(|cause| Error::usage(format!("{}: {cause}", words.join(OsStr::new(" ")).display())))?;
        }
        state.finish()
    }
}
