//! Common symbols that a shared library defines too.

use sotrim_cfg::{SymbolKind, Visibility};

use super::Resolver;
use super::globals::{Definition, Referenced};
use crate::link::read::FileContents;
use crate::link::read::object::SymbolSection;
use crate::link::{Flavour, InputFault};

impl Resolver<'_> {
    /// GNU ld imports the library's variable if that has a value. Otherwise the common symbol takes
    /// its place at run time, and so must be as large as the library believes.
    pub(super) fn settle_commons(&mut self) {
        for id in self.globals.ids() {
            let global = &mut self.globals[id];
            let (
                true,
                Definition::Object {
                    object,
                    symbol: own,
                },
                Some((file, symbol)),
            ) = (
                global.is_common(),
                global.definition,
                global.shared_definition,
            )
            else {
                continue;
            };
            let Some(theirs) = self.files[file]
                .shared()
                .map(|shared| shared.symbols[symbol])
            else {
                continue;
            };
            let may_import = global.visibility == Visibility::Default && !global.bound_for_compiler;
            let takes_value = self.options.flavour == Flavour::Gnu && theirs.is_initialised;
            if takes_value && global.bound_for_compiler && self.options.executable.is_some() {
                let name = global.display(self.options.raw_names);
                let cause = format!("it gives a value to {name}, a common symbol of bitcode");
                let fault = InputFault::Unsupported(cause);
                self.errors.push(fault.in_file(&self.files[file].name));
            } else if takes_value && may_import {
                (global.definition, global.used) =
                    (Definition::Shared { file, symbol }, Referenced::Strong);
            } else if theirs.kind != SymbolKind::Function
                && let FileContents::Object(object) =
                    &mut self.files[self.objects[object].file].contents
                && let SymbolSection::Common(section) = object.symbols[own].home
            {
                let size = object.symbols[own].size.max(theirs.size);
                (
                    object.symbols[own].size,
                    object.sections[section as usize].size,
                ) = (size, size);
            }
        }
    }
}
