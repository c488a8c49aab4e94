//! What only the link of a program has: an entry point, and exports on demand.

use sotrim_cfg::{Marker, SymbolKind};

use super::Resolver;
use super::globals::Definition;
use crate::link::{Error, Flavour};

impl Resolver<'_> {
    /// Runs before any file is loaded, so that an archive may supply the entry point.
    pub(super) fn declare_entry(&mut self) {
        if let Some(executable) = &self.options.executable {
            let id = self.intern_text(executable.entry());
            self.want(id);
            self.entry = Some(id);
        }
    }

    pub(super) fn check_entry(&self) -> Result<(), Error> {
        let Some(entry) = self
            .entry
            .map(|id| &self.globals[self.globals.canonical(id)])
        else {
            return Ok(());
        };
        match entry.definition {
            Definition::Object { .. } if entry.kind != SymbolKind::Ifunc => Ok(()),
            _ => Err(Error::Option {
                option: format!("--entry={}", entry.display(true)),
                cause: "no object defines the entry point".to_owned(),
            }),
        }
    }

    /// GNU ld exports a name that any library of the process has, under whatever version. lld looks
    /// only at the libraries of the link.
    pub(super) fn note_names_of_libraries(&mut self) {
        if self.options.executable.is_none() || self.options.flavour != Flavour::Gnu {
            return;
        }
        let direct = self.files.iter().filter_map(|file| file.shared());
        for symbol in direct.chain(&self.indirect).flat_map(|it| &it.symbols) {
            if let Some(id) = self.globals.find(symbol.name) {
                self.globals[id].in_shared_library = true;
            }
        }
    }

    /// A garbage collector scans from these names to `_end`. The start file defines them by coming
    /// first, which no longer says where its data goes.
    pub(super) fn define_data_start(&mut self) {
        if self.options.executable.is_none() {
            return;
        }
        for name in ["__data_start", "data_start"] {
            if let Some(id) = self.globals.find(name.as_bytes())
                && let Definition::Object { object, .. } = self.globals[id].definition
                && self.is_start_file(object)
            {
                self.globals[id].definition = Definition::Marker(Marker::DataStart);
            }
        }
    }

    fn is_start_file(&self, object: usize) -> bool {
        let symbols = &self.object(object).symbols;
        (symbols.iter()).any(|it| it.name == b"_start" && it.section().is_some())
    }
}
