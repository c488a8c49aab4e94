//! What only the link of a program has: an entry point, and exports on demand.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Marker, SymbolKind};

use super::Resolver;
use super::globals::{Definition, Global, GlobalId, Referenced};
use crate::link::error::printable;
use crate::link::read::shared::{SharedLibrary, SharedState};
use crate::link::{Error, InputFault};

impl Resolver<'_> {
    /// Runs before any file is loaded, so that an archive may supply the entry point.
    pub(super) fn declare_entry(&mut self) {
        if let Some(executable) = &self.options.executable {
            let id = self.intern_text(executable.entry());
            self.want(id);
            self.entry = Some(id);
            // A plug-in may look for these.
            if executable.exports_all && self.options.is_gnu_program() {
                for name in ["_edata", "__bss_start", "_end"] {
                    let id = self.intern_text(name);
                    self.globals[id].used = Referenced::Weak;
                }
            }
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

    /// The libraries that the loader will bring in, each with the name of a file that leads to it.
    fn process(&self) -> Result<Vec<(&SharedLibrary<'_>, &str)>, Error> {
        let supplier = |global: &Global<'_>| match global.definition {
            Definition::Shared { file, .. } if global.used == Referenced::Strong => Some(file),
            _ => None,
        };
        let used: FxHashSet<usize> = self.globals.all().iter().filter_map(supplier).collect();
        let needed =
            (self.libraries.iter()).filter(|it| it.always_needed || used.contains(&it.file));
        let mut process: Vec<_> = needed
            .map(|it| &self.files[it.file])
            .filter_map(|file| Some((file.shared()?, &*file.name)))
            .collect();
        let direct = self.files.iter().filter_map(|file| file.shared());
        let known: FxHashMap<&[u8], &SharedLibrary<'_>> = (self.indirect.iter().chain(direct))
            .map(|it| (it.soname, it))
            .collect();
        let mut seen: FxHashSet<&[u8]> = process.iter().map(|(it, _)| it.soname).collect();
        let mut next = 0;
        while let Some(&(library, file)) = process.get(next) {
            next += 1;
            for &name in library.needed.iter().filter(|name| seen.insert(name)) {
                let missing = || Error::NotFound {
                    name: printable(name),
                    named_in: Some(file.to_owned()),
                };
                process.push((known.get(name).ok_or_else(missing)?, file));
            }
        }
        Ok(process)
    }

    /// GNU ld exports a name that any library of the process has, under whatever version. lld looks
    /// at the libraries of the link, needed or not.
    pub(super) fn note_names_of_libraries(&mut self) -> Result<(), Error> {
        if !self.options.is_gnu_program() {
            return Ok(());
        }
        let process = self.process()?;
        let symbols = process.iter().flat_map(|(library, _)| &library.symbols);
        let named: FxHashSet<GlobalId> = symbols
            .filter_map(|it| self.globals.find(it.name))
            .collect();
        for id in self.globals.ids() {
            self.globals[id].in_shared_library = named.contains(&id);
        }
        Ok(())
    }

    /// GNU ld fails unless the process has all that its libraries need.
    pub(super) fn check_process(&mut self) {
        let process = match self.process() {
            Ok(process) => process,
            Err(error) => return self.errors.push(error),
        };
        let symbols = || {
            (process.iter())
                .flat_map(|&(it, file)| it.symbols.iter().map(move |symbol| (symbol, file)))
        };
        let is_defined = |state| matches!(state, SharedState::Defined | SharedState::OldVersion);
        let defined = symbols().filter(|(it, _)| is_defined(it.state));
        let defined: FxHashSet<&[u8]> = defined.map(|(it, _)| it.name).collect();
        let is_settled = |id: GlobalId| {
            let id = self.globals.canonical(id);
            self.globals[id].may_be_undefined
                || self.export_statuses[id.index()].scope.is_exported()
        };
        let missing = symbols().find(|(it, _)| {
            it.state == SharedState::Undefined
                && !defined.contains(it.name)
                && !self.globals.find(it.name).is_some_and(is_settled)
        });
        let error = missing.map(|(symbol, file)| {
            let cause = format!("undefined symbol: {}", printable(symbol.name));
            InputFault::Unsupported(cause).in_file(file)
        });
        self.errors.extend(error);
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
