//! Has the loaded bitcode compiled, and puts the objects in its place.

use sotrim_cfg::{MergedBitcode, Scope, SymbolKind};

use super::globals::{Definition, GlobalId, Referenced, Strength, VersionSuffix};
use super::{ExportStatus, LoadedBitcode, Resolver};
use crate::link::bitcode::{
    self, BitcodeModule, BitcodeUnit, Compilers, Definer, Format, LtoCompiler, SymbolState,
};
use crate::link::read::{FileContents, FileProvenance, InputFile, parse_elf};
use crate::link::{Error, Flavour, InputFault};

fn definitions(unit: &BitcodeUnit<'_>) -> Vec<Vec<u8>> {
    let prevailing = unit
        .module
        .symbols
        .iter()
        .zip(&unit.resolutions)
        .filter(|(_, resolution)| resolution.prevailing);
    prevailing
        .map(|(symbol, _)| &symbol.name)
        .chain(&unit.module.locals)
        .cloned()
        .collect()
}

impl<'a> Resolver<'a> {
    pub(super) fn compile(&mut self, compilers: &mut Compilers<'_>) -> Result<(), Error> {
        for format in [Format::Gcc, Format::Llvm] {
            if let Some(compiler) = compilers.of(format)
                && self.first_of(format).is_some()
            {
                self.load_runtime_bitcode(compiler)?;
            }
        }
        self.refuse_replaced_in_gcc();
        Error::check(std::mem::take(&mut self.errors))?;
        self.expose_across_compilers();

        let export_statuses = self.export_statuses()?;
        let units: Vec<BitcodeUnit<'_>> = self
            .bitcode
            .iter()
            .map(|loaded| self.unit(loaded, &export_statuses))
            .collect();
        let mut compile = |format| {
            let own: Vec<BitcodeUnit<'_>> = units
                .iter()
                .filter(|unit| unit.module.format == format)
                .cloned()
                .collect();
            match compilers.of(format) {
                Some(compiler) if !own.is_empty() => {
                    compiler.compile(self.arch, &own).map_err(Error::Compile)
                }
                _ => Ok(Vec::new()),
            }
        };
        let (from_gcc, from_llvm) = (compile(Format::Gcc)?, compile(Format::Llvm)?);
        let name = match units.as_slice() {
            [only] => only.name.to_owned(),
            _ => format!("{} and other bitcode", units[0].name),
        };
        let files = units
            .iter()
            .map(|unit| (unit.name.to_owned(), definitions(unit)))
            .collect();
        let told: Vec<_> = units.into_iter().map(|unit| unit.resolutions).collect();
        self.merged = Some(MergedBitcode {
            name: name.clone(),
            files,
        });
        let gcc_place = self.first_of(Format::Gcc).map(|loaded| loaded.place);
        self.withdraw_bitcode(&told, &export_statuses);

        self.prefer_machine_code();
        if self.options.flavour == Flavour::Gnu {
            self.prefer_earlier_archives();
        }
        let mut needs = Vec::new();
        if let Some(place) = gcc_place {
            let first = self.objects.len();
            needs = self.load_compiled(from_gcc, Format::Gcc, &name)?;
            self.move_objects(first, place);
        }
        needs.extend(self.load_compiled(from_llvm, Format::Llvm, &name)?);
        self.satisfy(needs)?;
        match self.bitcode.first() {
            None => Ok(()),
            Some(late) => {
                let cause = "this bitcode is first needed by the compiled code of other bitcode; name its symbol with -u";
                Err(InputFault::Unsupported(cause.to_owned()).in_file(&self.files[late.file].name))
            }
        }
    }

    fn first_of(&self, format: Format) -> Option<&LoadedBitcode> {
        self.bitcode
            .iter()
            .find(|loaded| self.module(loaded).format == format)
    }

    /// Refuses a `--defsym` or script assignment to a symbol that gcc's LTO code defines. gcc binds
    /// calls to the body that it sees, whatever it is told, so those calls would miss the new
    /// value.
    fn refuse_replaced_in_gcc(&mut self) {
        for loaded in &self.bitcode {
            let module = self.module(loaded);
            for (&id, symbol) in loaded.globals.iter().zip(&module.symbols) {
                let global = &self.globals[id];
                let is_replaced = global.strength == Strength::CommandLine
                    && symbol.state != SymbolState::Undefined;
                if module.format == Format::Gcc && is_replaced {
                    let name = global.display(self.options.raw_names);
                    let cause = format!(
                        "an assignment cannot replace {name} in gcc's LTO code; compile it with -fno-lto"
                    );
                    self.errors.push(
                        InputFault::Unsupported(cause).in_file(&self.files[loaded.file].name),
                    );
                }
            }
        }
    }

    /// To one compiler, the other's units are objects like any other.
    fn expose_across_compilers(&mut self) {
        let mut formats = vec![None; self.globals.all().len()];
        for loaded in &self.bitcode {
            let format = self.module(loaded).format;
            for &id in &loaded.globals {
                let first_format = *formats[id.index()].get_or_insert(format);
                self.globals[id].outside_bitcode |= first_format != format;
            }
        }
    }

    /// Returns the symbols that the objects refer to.
    fn load_compiled(
        &mut self,
        objects: Vec<Vec<u8>>,
        format: Format,
        name: &str,
    ) -> Result<Vec<GlobalId>, Error> {
        let mut needs = Vec::new();
        for bytes in objects {
            let bytes = self.store.keep(bytes);
            let contents = parse_elf(bytes).map_err(|fault| fault.in_file(name))?;
            let source = FileProvenance {
                compiler: Some(format),
                ..FileProvenance::default()
            };
            self.files.push(InputFile {
                name: name.to_owned(),
                bytes,
                contents,
                source,
            });
            self.loaded.push(false);
            needs.extend(self.load(self.files.len() - 1)?);
        }
        Ok(needs)
    }

    /// Moves the objects from `first` on to `place`. GNU ld puts what gcc compiled where its first
    /// unit stood, which decides the order of constructors and of named sections.
    fn move_objects(&mut self, first: usize, place: usize) {
        let count = self.objects.len() - first;
        self.objects[place..].rotate_right(count);
        for id in self.globals.ids() {
            match &mut self.globals[id].definition {
                Definition::Object { object, .. } if *object >= first => *object -= first - place,
                Definition::Object { object, .. } if *object >= place => *object += count,
                _ => {}
            }
        }
    }

    /// gcc does not list its calls of built-in functions, so a member may be needed when it is too
    /// late to compile it. A fat one still has its machine code.
    fn prefer_machine_code(&mut self) {
        for (file, &is_loaded) in self.files.iter_mut().zip(&self.loaded) {
            if !is_loaded
                && file.format() == Some(Format::Gcc)
                && let Ok(object) = parse_elf(file.bytes)
            {
                file.contents = object;
            }
        }
    }

    /// GNU ld searches again for what only the compiled code names. So `libgcc.a` wins over a later
    /// `libgcc_s.so` that is not needed so far.
    fn prefer_earlier_archives(&mut self) {
        for id in self.globals.ids() {
            let global = &mut self.globals[id];
            if let (Referenced::None, Definition::Shared { file, .. }, Some(member)) =
                (global.used, global.definition, global.offered_by)
                && member < file
                && self.files[file].source.on_demand
                && self.files[member].object().is_some()
            {
                global.definition = Definition::None;
            }
        }
    }

    /// Code generation may call functions such as `memcpy`. Where bitcode supplies one, it must be
    /// compiled now.
    fn load_runtime_bitcode(&mut self, compiler: &mut dyn LtoCompiler) -> Result<(), Error> {
        let mut ids = Vec::new();
        for name in compiler.runtime_calls(self.arch) {
            let Some(id) = self.globals.find(&name) else {
                continue;
            };
            let global = &mut self.globals[id];
            global.outside_bitcode = true;
            if global
                .offered_by
                .is_some_and(|file| matches!(self.files[file].contents, FileContents::Bitcode(_)))
            {
                global.wanted = true;
                ids.push(id);
            }
        }
        self.satisfy(ids)
    }

    fn module(&self, loaded: &LoadedBitcode) -> &'a BitcodeModule {
        match self.files[loaded.file].contents {
            FileContents::Bitcode(module) => module,
            _ => unreachable!("only bitcode is listed as such"),
        }
    }

    fn unit(&self, loaded: &LoadedBitcode, export_statuses: &[ExportStatus]) -> BitcodeUnit<'_> {
        let (file, module) = (&self.files[loaded.file], self.module(loaded));
        let resolution =
            |(number, (&id, symbol)): (usize, (&GlobalId, &bitcode::BitcodeSymbol))| {
                let (global, scope) = (&self.globals[id], export_statuses[id.index()].scope);
                let redefined = global.wrapped_as.is_some()
                    || matches!(
                        global.definition,
                        Definition::Alias(_) | Definition::Absolute
                    );
                let is_relocatable = match global.definition {
                    Definition::Object { object, symbol } => {
                        self.object(object).symbols[symbol].section().is_some()
                    }
                    Definition::Bitcode { .. } => true,
                    _ => false,
                };
                let definer = match global.definition {
                    Definition::None => Definer::Nothing,
                    Definition::Shared { .. } => Definer::Library,
                    Definition::Bitcode { file, .. }
                        if self.files[file].format() == Some(module.format) =>
                    {
                        Definer::Unit
                    }
                    _ => Definer::Object,
                };
                bitcode::SymbolResolution {
                    prevailing: global.definition
                        == Definition::Bitcode {
                            file: loaded.file,
                            symbol: number,
                        },
                    definer,
                    exported: scope.is_exported(),
                    named_outside: global.outside_bitcode
                        || (global.in_shared_library && scope.is_exported())
                        || global.suffix != VersionSuffix::None
                        || symbol.used
                        || self.has_bounds(&symbol.section),
                    final_definition: is_relocatable
                        && !redefined
                        && scope != Scope::Preemptible
                        && global.kind != SymbolKind::Ifunc,
                    redefined,
                }
            };
        let resolutions = loaded
            .globals
            .iter()
            .zip(&module.symbols)
            .enumerate()
            .map(resolution)
            .collect();
        BitcodeUnit {
            name: &file.name,
            bytes: file.bytes,
            module,
            resolutions,
        }
    }

    /// Whether something may walk the section from `__start_` to `__stop_`.
    fn has_bounds(&self, section: &[u8]) -> bool {
        let is_named = |prefix: &str| {
            self.globals
                .find(&[prefix.as_bytes(), section].concat())
                .is_some()
        };
        !section.is_empty() && (is_named("__start_") || is_named("__stop_"))
    }

    /// Forgets the bitcode's definitions and groups, and remembers what the compiler was promised.
    fn withdraw_bitcode(
        &mut self,
        told: &[Vec<bitcode::SymbolResolution>],
        export_statuses: &[ExportStatus],
    ) {
        for (loaded, resolutions) in std::mem::take(&mut self.bitcode).iter().zip(told) {
            for (&id, resolution) in loaded.globals.iter().zip(resolutions) {
                let global = &mut self.globals[id];
                global.bound_for_compiler |= resolution.final_definition;
                if resolution.prevailing {
                    global.definition = Definition::None;
                    global.withheld = !export_statuses[id.index()].scope.is_exported();
                }
            }
        }
        self.groups
            .retain(|_, &mut file| !matches!(self.files[file].contents, FileContents::Bitcode(_)));
    }
}
