//! Enters files' symbols in the table.

use sotrim_cfg::{Binding, SymbolKind, Visibility};

use super::globals::{Definition, GlobalId, Strength, Suffix, Use};
use super::{Library, LoadedBitcode, LoadedObject, Resolution};
use crate::link::bitcode::{Format, Kind, Module, State};
use crate::link::read::Contents;
use crate::link::read::object::Home;
use crate::link::read::role::{Role, classify};
use crate::link::read::shared::SharedState;
use crate::link::{Error, Flavour};

/// A global symbol of an object or a bitcode file.
struct Mention<'a> {
    spelling: &'a [u8],
    /// `None` for a reference.
    definition: Option<Definition<'a>>,
    /// The size and alignment of a common symbol.
    common: Option<(u64, u64)>,
    binding: Binding,
    visibility: Visibility,
    kind: SymbolKind,
}

impl<'a> Resolution<'a> {
    /// The symbols that an object or a bitcode file could define, each with whether it is initialised data.
    pub(super) fn offers(&mut self, file: usize) -> Vec<(GlobalId, bool)> {
        let spellings: Vec<(&'a [u8], bool)> = match &self.files[file].contents {
            Contents::Object(object) => (object.symbols.iter())
                .filter(|it| it.binding != Binding::Local && it.home != Home::Undefined)
                .map(|it| {
                    let is_data = matches!(it.kind, SymbolKind::Object | SymbolKind::Tls | SymbolKind::Untyped);
                    (it.name, is_data && it.binding != Binding::Weak && !matches!(it.home, Home::Common(_)))
                })
                .collect(),
            &Contents::Bitcode(module) => (module.symbols.iter())
                .filter(|it| it.state != State::Undefined)
                .map(|it| (it.name.as_slice(), it.kind != Kind::Function && !it.weak && it.state == State::Defined))
                .collect(),
            Contents::Shared(_) => Vec::new(),
        };
        let mut offers = Vec::new();
        for (spelling, is_data) in spellings {
            offers.push((self.globals.intern(spelling), is_data));
            if let (name, Suffix::Default(version)) = Suffix::split(spelling) {
                offers.push((self.globals.intern_parts(name, Some(version)), is_data));
            }
        }
        offers
    }

    /// Returns the symbols that the file refers to, and its common ones.
    pub(super) fn load(&mut self, file: usize) -> Result<Vec<GlobalId>, Error> {
        self.loaded[file] = true;
        if file < self.first_compiled && !matches!(self.files[file].contents, Contents::Shared(_)) {
            self.input_bytes += self.files[file].bytes.len() as u64;
        }
        match self.files[file].contents {
            Contents::Object(_) => self.load_object(file),
            Contents::Bitcode(module) => Ok(self.load_bitcode(file, module)),
            Contents::Shared(_) => Ok(self.load_library(file)),
        }
    }

    fn load_object(&mut self, file: usize) -> Result<Vec<GlobalId>, Error> {
        let input = &self.files[file];
        let (object, compiler) = (input.object().expect("the caller matched on it"), input.source.compiler);
        let roles = object.sections.iter().map(|section| classify(section, input.source));
        let mut roles = roles.collect::<Result<Vec<_>, _>>().map_err(|fault| fault.in_file(&input.name))?;
        for group in &object.groups {
            // LLVM was already told which groups to make.
            if group.signature.is_some_and(|name| *self.groups.entry(name).or_insert(file) != file)
                && compiler != Some(Format::Llvm)
            {
                group.members.iter().for_each(|&member| roles[member as usize] = Role::Discarded);
            }
        }
        let index = self.objects.len();
        let mut globals = vec![None; object.symbols.len()];
        self.objects.push(LoadedObject { file, roles, globals: Vec::new() });
        let mut needs = Vec::new();
        for (number, entry) in globals.iter_mut().enumerate() {
            let object = self.object(index);
            let symbol = object.symbols[number];
            if symbol.binding == Binding::Local {
                continue;
            }
            let is_discarded =
                symbol.section().is_some_and(|it| self.objects[index].roles[it as usize] == Role::Discarded);
            let mention = Mention {
                spelling: symbol.name,
                definition: (symbol.home != Home::Undefined && !is_discarded)
                    .then_some(Definition::Object { object: index, symbol: number }),
                common: match symbol.home {
                    Home::Common(section) => Some((symbol.size, object.sections[section as usize].align)),
                    _ => None,
                },
                binding: symbol.binding,
                visibility: symbol.visibility,
                kind: symbol.kind,
            };
            // GNU ld wraps only what an object leaves undefined.
            let is_wrapped =
                mention.definition.is_none() || self.options.flavour == Flavour::Lld || compiler == Some(Format::Llvm);
            let (own, meant) = self.enter(&mention, is_wrapped, &mut needs);
            self.globals[own].outside_bitcode |= file < self.first_compiled;
            self.globals[own].variant_call |= symbol.variant_call;
            *entry = Some(meant);
        }
        self.objects[index].globals = globals;
        Ok(needs)
    }

    fn load_bitcode(&mut self, file: usize, module: &'a Module) -> Vec<GlobalId> {
        let kept: Vec<bool> =
            module.comdats.iter().map(|name| *self.groups.entry(name).or_insert(file) == file).collect();
        let mut needs = Vec::new();
        let mut globals = Vec::with_capacity(module.symbols.len());
        for (number, symbol) in module.symbols.iter().enumerate() {
            let is_defined = symbol.state != State::Undefined && symbol.comdat.is_none_or(|comdat| kept[comdat]);
            let mention = Mention {
                spelling: &symbol.name,
                definition: is_defined.then_some(Definition::Bitcode { file, symbol: number }),
                common: match symbol.state {
                    State::Common { size, align } => Some((size, align.into())),
                    _ => None,
                },
                binding: if symbol.weak { Binding::Weak } else { Binding::Global },
                visibility: symbol.visibility,
                kind: match symbol.kind {
                    Kind::Function => SymbolKind::Function,
                    Kind::Data => SymbolKind::Object,
                    Kind::Tls => SymbolKind::Tls,
                },
            };
            let (own, meant) = self.enter(&mention, !is_defined || module.format == Format::Llvm, &mut needs);
            if is_defined {
                self.globals[own].omittable &= symbol.omittable;
            } else {
                self.globals[meant].bitcode_user.get_or_insert(file);
            }
            globals.push(own);
        }
        self.bitcode.push(LoadedBitcode { file, place: self.objects.len(), globals });
        needs
    }

    /// Returns the entry of the symbol's own name, and the entry that references to it mean.
    fn enter(&mut self, mention: &Mention<'a>, is_wrapped: bool, needs: &mut Vec<GlobalId>) -> (GlobalId, GlobalId) {
        let own = match Suffix::split(mention.spelling) {
            // An import cannot ask for the base version.
            (name, Suffix::Exact([])) if mention.definition.is_none() => self.globals.intern(name),
            _ => self.globals.intern(mention.spelling),
        };
        let meant = match self.globals[own].wrapped_as {
            Some(wrapper) if is_wrapped => wrapper,
            _ => own,
        };
        if mention.common.is_some() {
            needs.push(own);
        }
        self.globals[own].restrict(mention.visibility);
        if let Some(definition) = mention.definition {
            self.define(own, definition, mention);
        }
        if mention.definition.is_none() || meant != own {
            let global = &mut self.globals[meant];
            let is_weak = mention.binding == Binding::Weak;
            global.used = global.used.max(if is_weak { Use::Weak } else { Use::Strong });
            global.wanted |= !is_weak;
            // A compiler's declaration says "function" or "data" of symbols that its objects leave untyped.
            let says_enough = !matches!(mention.kind, SymbolKind::Function | SymbolKind::Object);
            if global.definition == Definition::None && global.kind == SymbolKind::Untyped && says_enough {
                global.kind = mention.kind;
            }
            needs.push(meant);
        }
        (own, meant)
    }

    fn define(&mut self, id: GlobalId, definition: Definition<'a>, mention: &Mention<'a>) {
        let strength = match (mention.common, mention.binding) {
            (Some((size, _)), _) => Strength::Common { size },
            (None, Binding::Global) => Strength::Strong,
            (None, _) => Strength::Weak,
        };
        let global = &mut self.globals[id];
        global.common_align = global.common_align.max(mention.common.map_or(1, |(_, align)| align));
        let mut versions_clash = false;
        if let (_, suffix @ Suffix::Default(_)) = Suffix::split(mention.spelling) {
            versions_clash = global.suffix != Suffix::None && global.suffix != suffix;
            global.suffix = suffix;
        }
        if !global.definition.is_here() || strength > global.strength {
            (global.definition, global.strength) = (definition, strength);
            (global.binding, global.kind) = (mention.binding, mention.kind);
            if global.binding == Binding::Unique && self.options.no_unique_binding {
                global.binding = Binding::Global;
            }
        } else if strength == Strength::Strong && global.strength == Strength::Strong {
            let first = global.definition;
            // `.symver f, f@@V` defines one symbol under both spellings.
            if versions_clash || self.definer(first) != self.definer(definition) {
                self.report_duplicate(id, first, definition);
            }
        }
    }

    pub(super) fn report_duplicate(&mut self, id: GlobalId, first: Definition<'a>, second: Definition<'a>) {
        let absolute_value = |definition| match definition {
            Definition::Object { object, symbol } => {
                Some(self.object(object).symbols[symbol]).filter(|it| it.home == Home::Absolute).map(|it| it.value)
            }
            _ => None,
        };
        let agree = absolute_value(first).is_some() && absolute_value(first) == absolute_value(second);
        if !agree && !self.options.allow_multiple_definition {
            let [first, second] = [first, second].map(|definition| self.definer_name(definition));
            let symbol = self.globals[id].display(self.options.raw_names);
            self.errors.push(Error::Duplicate { symbol, first, second });
        }
    }

    /// The file that a definition comes from.
    pub(super) fn definer(&self, definition: Definition<'a>) -> Option<usize> {
        match definition {
            Definition::Object { object, .. } => Some(self.objects[object].file),
            Definition::Bitcode { file, .. } | Definition::Shared { file, .. } => Some(file),
            _ => None,
        }
    }

    pub(super) fn definer_name(&self, definition: Definition<'a>) -> String {
        self.definer(definition).map_or("the command line", |file| &self.files[file].name).to_owned()
    }

    fn load_library(&mut self, file: usize) -> Vec<GlobalId> {
        let shared = |file: usize| self.files[file].shared().expect("only shared libraries are listed as such");
        let always_needed = !self.files[file].source.on_demand;
        let index = *self.sonames.entry(shared(file).soname).or_insert(self.libraries.len());
        if let Some(first) = self.libraries.get_mut(index) {
            first.always_needed |= always_needed;
            return Vec::new();
        }
        self.libraries.push(Library { file, always_needed });
        let mut needs = Vec::new();
        for (number, symbol) in shared(file).symbols.iter().enumerate() {
            let plain = symbol.state == SharedState::Defined || symbol.version.is_none();
            for version in plain.then_some(None).into_iter().chain(symbol.version.map(Some)) {
                let id = self.globals.intern_parts(symbol.name, version);
                let global = &mut self.globals[id];
                global.in_shared_library = true;
                match symbol.state {
                    SharedState::Defined | SharedState::OldVersion => {
                        global.shared_definition.get_or_insert((file, number));
                        if global.definition == Definition::None {
                            global.variant_call |= symbol.variant_call;
                            (global.definition, global.kind) =
                                (Definition::Shared { file, symbol: number }, symbol.kind);
                        }
                    }
                    SharedState::Undefined => {
                        let id = global.wrapped_as.unwrap_or(id);
                        let global = &mut self.globals[id];
                        (global.wanted, global.wanted_by_library) = (true, true);
                        needs.push(id);
                    }
                    SharedState::WeakUndefined => {}
                }
            }
        }
        needs
    }
}
