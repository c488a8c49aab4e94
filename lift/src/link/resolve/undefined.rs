//! What the command line says of symbols that nothing defines.

use sotrim_cfg::Visibility;

use super::Resolver;
use super::globals::{Definition, Referenced};
use crate::link::error::printable;
use crate::link::read::shared::{SharedState, SharedSymbol};
use crate::link::{Error, InputFault};

impl Resolver<'_> {
    /// Runs once everything is loaded.
    pub(super) fn settle_undefined(&mut self) -> Result<(), Error> {
        let options = self.options;
        for name in &options.require_defined {
            let id = self.intern_text(name);
            if self.globals[self.globals.canonical(id)].is_unsatisfied() {
                let cause = "no input defines the symbol".to_owned();
                return Err(Error::Option {
                    option: format!("--require-defined={name}"),
                    cause,
                });
            }
        }
        for &id in &self.roots {
            if self.globals[id].used == Referenced::Weak {
                self.globals[id].used = Referenced::Strong;
            }
        }
        for name in &options.allowed_undefined {
            let id = self.intern_text(name);
            self.globals[id].may_be_undefined = true;
        }
        for id in self.globals.ids() {
            let global = &mut self.globals[id];
            if options.no_dynamic_undefined_weak
                && global.definition == Definition::None
                && global.used == Referenced::Weak
            {
                global.restrict(Visibility::Hidden);
            }
        }
        Ok(())
    }

    /// `--no-allow-shlib-undefined`. A library that needs one which the link has not seen may find
    /// anything there.
    pub(super) fn check_libraries(&mut self) {
        if !self.options.no_undefined_in_libraries {
            return;
        }
        if self.options.is_gnu_program() {
            return self.check_process();
        }
        for file in self
            .libraries
            .iter()
            .map(|library| &self.files[library.file])
        {
            let Some(shared) = file.shared() else {
                continue;
            };
            if !shared
                .needed
                .iter()
                .all(|name| self.sonames.contains_key(name))
            {
                continue;
            }
            for symbol in shared
                .symbols
                .iter()
                .filter(|symbol| symbol.state == SharedState::Undefined)
            {
                if !self.is_supplied(symbol) {
                    let cause = format!(
                        "undefined symbol: {} (--no-allow-shlib-undefined)",
                        printable(symbol.name)
                    );
                    self.errors
                        .push(InputFault::Unsupported(cause).in_file(&file.name));
                }
            }
        }
    }

    fn is_supplied(&self, symbol: &SharedSymbol<'_>) -> bool {
        let ids = [symbol.version, None]
            .into_iter()
            .filter_map(|version| self.globals.find_parts(symbol.name, version));
        ids.map(|id| self.globals.canonical(id)).any(|id| {
            let global = &self.globals[id];
            global.may_be_undefined
                || global.shared_definition.is_some()
                || self.export_statuses[id.index()].scope.is_exported()
        })
    }
}
