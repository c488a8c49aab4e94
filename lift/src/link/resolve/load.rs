//! Enters files' symbols in the table.

use sotrim_cfg::{Binding, SymbolKind, Visibility};

use super::globals::{Definition, GlobalId, Referenced, Strength, VersionSuffix};
use super::{LoadedBitcode, LoadedLibrary, LoadedObject, Resolver};
use crate::link::bitcode::{BitcodeKind, BitcodeModule, Format, SymbolState};
use crate::link::read::FileContents;
use crate::link::read::classify::{SectionClass, classify};
use crate::link::read::object::SymbolSection;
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

impl<'a> Resolver<'a> {
    /// The symbols that an object or a bitcode file could define, each with whether it is
    /// initialised data.
    pub(super) fn offers(&mut self, file: usize) -> Vec<(GlobalId, bool)> {
        let spellings: Vec<(&'a [u8], bool)> = match &self.files[file].contents {
            FileContents::Object(object) => (object.symbols.iter())
                .filter(|it| it.binding != Binding::Local && it.home != SymbolSection::Undefined)
                .map(|it| {
                    let is_data = matches!(
                        it.kind,
                        SymbolKind::Object | SymbolKind::Tls | SymbolKind::Untyped
                    );
                    (
                        it.name,
                        is_data
                            && it.binding != Binding::Weak
                            && !matches!(it.home, SymbolSection::Common(_)),
                    )
                })
                .collect(),
            &FileContents::Bitcode(module) => (module.symbols.iter())
                .filter(|it| it.state != SymbolState::Undefined)
                .map(|it| {
                    (
                        it.name.as_slice(),
                        it.kind != BitcodeKind::Function
                            && !it.weak
                            && it.state == SymbolState::Defined,
                    )
                })
                .collect(),
            FileContents::Shared(_) => Vec::new(),
        };
        let mut offers = Vec::new();
        for (spelling, is_data) in spellings {
            offers.push((self.globals.intern(spelling), is_data));
            if let (name, VersionSuffix::Default(version)) = VersionSuffix::split(spelling) {
                offers.push((self.globals.intern_parts(name, Some(version)), is_data));
            }
        }
        offers
    }

    /// Returns the symbols that the file refers to, and its common ones.
    pub(super) fn load(&mut self, file: usize) -> Result<Vec<GlobalId>, Error> {
        self.loaded[file] = true;
        if file < self.first_compiled
            && !matches!(self.files[file].contents, FileContents::Shared(_))
        {
            self.input_bytes += self.files[file].bytes.len() as u64;
        }
        match self.files[file].contents {
            FileContents::Object(_) => self.load_object(file),
            FileContents::Bitcode(module) => Ok(self.load_bitcode(file, module)),
            FileContents::Shared(_) => Ok(self.load_library(file)),
        }
    }

    fn load_object(&mut self, file: usize) -> Result<Vec<GlobalId>, Error> {
        let input = &self.files[file];
        let (object, compiler) = (
            input.object().expect("the caller matched on it"),
            input.source.compiler,
        );
        let roles = object
            .sections
            .iter()
            .map(|section| classify(section, input.source, self.options.executable.is_some()));
        let mut roles = roles
            .collect::<Result<Vec<_>, _>>()
            .map_err(|fault| fault.in_file(&input.name))?;
        for group in &object.groups {
            let Some(signature) = group.signature else {
                continue;
            };
            let first_file = *self.groups.entry(signature).or_insert(file);
            // LLVM was already told which groups to make.
            if first_file != file && compiler != Some(Format::Llvm) {
                for &member in &group.members {
                    roles[member as usize] = SectionClass::Discarded;
                }
            }
        }
        let index = self.objects.len();
        let mut globals = vec![None; object.symbols.len()];
        self.objects.push(LoadedObject {
            file,
            roles,
            globals: Vec::new(),
        });
        let mut needs = Vec::new();
        for (number, entry) in globals.iter_mut().enumerate() {
            let object = self.object(index);
            let symbol = object.symbols[number];
            if symbol.binding == Binding::Local {
                continue;
            }
            let is_discarded = symbol.section().is_some_and(|it| {
                self.objects[index].roles[it as usize] == SectionClass::Discarded
            });
            let mention = Mention {
                spelling: symbol.name,
                definition: (symbol.home != SymbolSection::Undefined && !is_discarded).then_some(
                    Definition::Object {
                        object: index,
                        symbol: number,
                    },
                ),
                common: match symbol.home {
                    SymbolSection::Common(section) => {
                        Some((symbol.size, object.sections[section as usize].align))
                    }
                    _ => None,
                },
                binding: symbol.binding,
                visibility: symbol.visibility,
                kind: symbol.kind,
            };
            // GNU ld wraps only what an object leaves undefined.
            let is_wrapped = mention.definition.is_none()
                || self.options.flavour == Flavour::Lld
                || compiler == Some(Format::Llvm);
            let (own, meant) = self.enter(&mention, is_wrapped, &mut needs);
            self.globals[own].outside_bitcode |= file < self.first_compiled;
            self.globals[own].variant_call |= symbol.variant_call;
            *entry = Some(meant);
        }
        self.objects[index].globals = globals;
        Ok(needs)
    }

    fn load_bitcode(&mut self, file: usize, module: &'a BitcodeModule) -> Vec<GlobalId> {
        let mut kept = Vec::with_capacity(module.comdats.len());
        for signature in &module.comdats {
            let first_file = *self.groups.entry(signature).or_insert(file);
            kept.push(first_file == file);
        }
        let mut needs = Vec::new();
        let mut globals = Vec::with_capacity(module.symbols.len());
        for (number, symbol) in module.symbols.iter().enumerate() {
            let is_defined = symbol.state != SymbolState::Undefined
                && symbol.comdat.is_none_or(|comdat| kept[comdat]);
            let mention = Mention {
                spelling: &symbol.name,
                definition: is_defined.then_some(Definition::Bitcode {
                    file,
                    symbol: number,
                }),
                common: match symbol.state {
                    SymbolState::Common { size, align } => Some((size, align.into())),
                    _ => None,
                },
                binding: if symbol.weak {
                    Binding::Weak
                } else {
                    Binding::Global
                },
                visibility: symbol.visibility,
                kind: match symbol.kind {
                    BitcodeKind::Function => SymbolKind::Function,
                    BitcodeKind::Data => SymbolKind::Object,
                    BitcodeKind::Tls => SymbolKind::Tls,
                },
            };
            let (own, meant) = self.enter(
                &mention,
                !is_defined || module.format == Format::Llvm,
                &mut needs,
            );
            if is_defined {
                self.globals[own].omittable &= symbol.omittable;
            } else {
                self.globals[meant].bitcode_user.get_or_insert(file);
            }
            globals.push(own);
        }
        self.bitcode.push(LoadedBitcode {
            file,
            place: self.objects.len(),
            globals,
        });
        needs
    }

    /// Returns the entry of the symbol's own name, and the entry that references to it mean.
    fn enter(
        &mut self,
        mention: &Mention<'a>,
        is_wrapped: bool,
        needs: &mut Vec<GlobalId>,
    ) -> (GlobalId, GlobalId) {
        let own = match VersionSuffix::split(mention.spelling) {
            // An import cannot ask for the base version.
            (name, VersionSuffix::Exact([])) if mention.definition.is_none() => {
                self.globals.intern(name)
            }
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
            global.used = global.used.max(if is_weak {
                Referenced::Weak
            } else {
                Referenced::Strong
            });
            global.wanted |= !is_weak;
            // Bitcode calls each reference a function or data, where an object leaves it untyped.
            // Those two types are ignored, so that an import is the same from both.
            let is_kept_type = !matches!(mention.kind, SymbolKind::Function | SymbolKind::Object);
            if global.definition == Definition::None
                && global.kind == SymbolKind::Untyped
                && is_kept_type
            {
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
        global.common_align = global
            .common_align
            .max(mention.common.map_or(1, |(_, align)| align));
        let mut versions_clash = false;
        if let (_, suffix @ VersionSuffix::Default(_)) = VersionSuffix::split(mention.spelling) {
            versions_clash = global.suffix != VersionSuffix::None && global.suffix != suffix;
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

    pub(super) fn report_duplicate(
        &mut self,
        id: GlobalId,
        first: Definition<'a>,
        second: Definition<'a>,
    ) {
        let absolute_value = |definition| match definition {
            Definition::Object { object, symbol } => {
                let symbol = &self.object(object).symbols[symbol];
                (symbol.home == SymbolSection::Absolute).then_some(symbol.value)
            }
            _ => None,
        };
        let agree =
            absolute_value(first).is_some() && absolute_value(first) == absolute_value(second);
        if !agree && !self.options.allow_multiple_definition {
            let [first, second] = [first, second].map(|definition| self.definer_name(definition));
            let symbol = self.globals[id].display(self.options.raw_names);
            self.errors.push(Error::Duplicate {
                symbol,
                first,
                second,
            });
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
        self.definer(definition)
            .map_or("the command line", |file| &self.files[file].name)
            .to_owned()
    }

    fn load_library(&mut self, file: usize) -> Vec<GlobalId> {
        let shared = |file: usize| {
            self.files[file]
                .shared()
                .expect("only shared libraries are listed as such")
        };
        let always_needed = !self.files[file].source.on_demand;
        let index = *self
            .sonames
            .entry(shared(file).soname)
            .or_insert(self.libraries.len());
        if let Some(first) = self.libraries.get_mut(index) {
            first.always_needed |= always_needed;
            return Vec::new();
        }
        self.libraries.push(LoadedLibrary {
            file,
            always_needed,
        });
        let mut needs = Vec::new();
        for (number, symbol) in shared(file).symbols.iter().enumerate() {
            let plain = symbol.state == SharedState::Defined || symbol.version.is_none();
            for version in plain
                .then_some(None)
                .into_iter()
                .chain(symbol.version.map(Some))
            {
                let id = self.globals.intern_parts(symbol.name, version);
                let global = &mut self.globals[id];
                global.in_shared_library = true;
                match symbol.state {
                    SharedState::Defined | SharedState::OldVersion => {
                        global.shared_definition.get_or_insert((file, number));
                        if global.definition == Definition::None {
                            global.variant_call |= symbol.variant_call;
                            (global.definition, global.kind) = (
                                Definition::Shared {
                                    file,
                                    symbol: number,
                                },
                                symbol.kind,
                            );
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
