//! Has the loaded bitcode compiled, and puts the objects in its place.

use sotrim_cfg::{Scope, SymbolKind};

use super::globals::{Definition, GlobalId, Suffix};
use super::{LoadedBitcode, Resolution, Standing};
use crate::bitcode::{self, Compiler, MergedBitcode, Module, Unit};
use crate::read::{Contents, File, Provenance, parse_elf};
use crate::{Error, Fault};

fn definitions(unit: &Unit<'_>) -> Vec<Vec<u8>> {
    let prevailing = unit.module.symbols.iter().zip(&unit.resolutions).filter(|(_, resolution)| resolution.prevailing);
    prevailing.map(|(symbol, _)| &symbol.name).chain(&unit.module.locals).cloned().collect()
}

impl<'a> Resolution<'a> {
    pub(super) fn compile(&mut self, compiler: &mut dyn Compiler) -> Result<(), Error> {
        self.load_runtime_bitcode(compiler)?;
        Error::check(std::mem::take(&mut self.errors))?;

        let standings = self.standings()?;
        let units: Vec<Unit<'_>> = self.bitcode.iter().map(|loaded| self.unit(loaded, &standings)).collect();
        let objects = compiler.compile(self.arch, &units).map_err(Error::Compile)?;
        let name = match units.as_slice() {
            [only] => only.name.to_owned(),
            _ => format!("{} and other bitcode", units[0].name),
        };
        let files = units.iter().map(|unit| (unit.name.to_owned(), definitions(unit))).collect();
        let told: Vec<_> = units.into_iter().map(|unit| unit.resolutions).collect();
        self.merged = Some(MergedBitcode { name: name.clone(), files });
        self.withdraw_bitcode(&told, &standings);

        let mut needs = Vec::new();
        for bytes in objects {
            let bytes = self.store.keep(bytes);
            let contents = parse_elf(bytes).map_err(|fault| fault.in_file(&name))?;
            self.files.push(File { name: name.clone(), bytes, contents, source: Provenance::default() });
            self.loaded.push(false);
            needs.extend(self.load(self.files.len() - 1)?);
        }
        self.satisfy(needs)?;
        match self.bitcode.first() {
            None => Ok(()),
            Some(late) => {
                let cause =
                    "this bitcode is first needed by the compiled code of other bitcode; name its symbol with -u";
                Err(Fault::Unsupported(cause.to_owned()).in_file(&self.files[late.file].name))
            }
        }
    }

    /// Code generation may call functions such as `memcpy`. Where bitcode supplies one, it must be compiled now.
    fn load_runtime_bitcode(&mut self, compiler: &mut dyn Compiler) -> Result<(), Error> {
        let mut ids = Vec::new();
        for name in compiler.runtime_calls(self.arch) {
            let Some(id) = self.globals.find(&name) else { continue };
            let global = &mut self.globals[id];
            global.outside_bitcode = true;
            if global.offered_by.is_some_and(|file| matches!(self.files[file].contents, Contents::Bitcode(_))) {
                global.wanted = true;
                ids.push(id);
            }
        }
        self.satisfy(ids)
    }

    fn module(&self, loaded: &LoadedBitcode) -> &'a Module {
        match self.files[loaded.file].contents {
            Contents::Bitcode(module) => module,
            _ => unreachable!("only bitcode is listed as such"),
        }
    }

    fn unit(&self, loaded: &LoadedBitcode, standings: &[Standing]) -> Unit<'_> {
        let (file, module) = (&self.files[loaded.file], self.module(loaded));
        let resolution = |(number, (&id, symbol)): (usize, (&GlobalId, &bitcode::Symbol))| {
            let (global, scope) = (&self.globals[id], standings[id.index()].scope);
            let redefined =
                global.wrapped_as.is_some() || matches!(global.definition, Definition::Alias(_) | Definition::Absolute);
            let is_relocatable = match global.definition {
                Definition::Object { object, symbol } => self.object(object).symbols[symbol].section().is_some(),
                Definition::Bitcode { .. } => true,
                _ => false,
            };
            bitcode::Resolution {
                prevailing: global.definition == Definition::Bitcode { file: loaded.file, symbol: number },
                visible: scope.is_exported()
                    || global.outside_bitcode
                    || global.suffix != Suffix::None
                    || symbol.used
                    || self.has_bounds(&symbol.section),
                final_definition: is_relocatable
                    && !redefined
                    && scope != Scope::Preemptible
                    && global.kind != SymbolKind::Ifunc,
                redefined,
            }
        };
        let resolutions = loaded.globals.iter().zip(&module.symbols).enumerate().map(resolution).collect();
        Unit { name: &file.name, bytes: file.bytes, module, resolutions }
    }

    /// Whether something may walk the section from `__start_` to `__stop_`.
    fn has_bounds(&self, section: &[u8]) -> bool {
        let is_named = |prefix: &str| self.globals.find(&[prefix.as_bytes(), section].concat()).is_some();
        !section.is_empty() && (is_named("__start_") || is_named("__stop_"))
    }

    /// Forgets the bitcode's definitions and groups, and remembers what the compiler was promised.
    fn withdraw_bitcode(&mut self, told: &[Vec<bitcode::Resolution>], standings: &[Standing]) {
        for (loaded, resolutions) in std::mem::take(&mut self.bitcode).iter().zip(told) {
            for (&id, resolution) in loaded.globals.iter().zip(resolutions) {
                let global = &mut self.globals[id];
                global.bound_for_compiler |= resolution.final_definition;
                if resolution.prevailing {
                    global.definition = Definition::None;
                    global.withheld = !standings[id.index()].scope.is_exported();
                }
            }
        }
        self.groups.retain(|_, &mut file| !matches!(self.files[file].contents, Contents::Bitcode(_)));
    }
}
