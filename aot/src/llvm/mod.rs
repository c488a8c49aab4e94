//! Compiles LLVM bitcode to relocatable objects in memory.
//!
//! Full and thin modules alike are merged into one, optimised and compiled, whole or in parts.

mod guard;
mod homes;
mod parts;
mod settings;
mod shim;
mod shim_steps;
mod steps;
mod text;

use std::sync::atomic::{AtomicUsize, Ordering};

use inkwell::passes::PassBuilderOptions;
use inkwell::targets::FileType;
use sotrim_cfg::Effort;
use sotrim_isa::Arch;
use sotrim_lift::bitcode::{
    self, BitcodeModule, BitcodeUnit, Format, Level, LlvmOptions, SymbolResolution,
};

use guard::{Guarded, Llvm};
use settings::Goal;

pub use text::{compile_text, guarded};

pub struct LlvmCompiler<'a> {
    effort: Effort,
    threads: usize,
    options: &'a LlvmOptions,
    /// The first triple seen for each machine.
    triples: Vec<(Arch, String)>,
    pub warnings: Vec<String>,
    /// Whether it has compiled a function for speed.
    pub has_code_for_speed: bool,
    /// `--stress`
    pub stress: bool,
}

impl<'a> LlvmCompiler<'a> {
    pub fn new(effort: Effort, threads: usize, options: &'a LlvmOptions) -> LlvmCompiler<'a> {
        LlvmCompiler {
            effort,
            threads,
            options,
            triples: Vec::new(),
            warnings: Vec::new(),
            has_code_for_speed: false,
            stress: false,
        }
    }

    /// `added` counts the units that were taken in without an error.
    fn objects(
        &self,
        units: &[BitcodeUnit<'_>],
        added: &AtomicUsize,
    ) -> Guarded<(Goal, Vec<Vec<u8>>)> {
        let options = self.options;
        let level = settings::code_generation_level(options);
        let generate_code = |llvm: &Llvm, module: &inkwell::module::Module<'_>| {
            let object = llvm
                .target_machine(module, level)?
                .write_to_memory_buffer(module, FileType::Object);
            Some(llvm.check(object)?.as_slice().to_vec())
        };
        // A wrapped symbol means one thing in the object that defines it, and another elsewhere.
        let has_wrapped = units
            .iter()
            .flat_map(|unit| &unit.resolutions)
            .any(|symbol| symbol.redefined);
        // The files for remarks and statistics are closed with the merged module, before its parts
        // are compiled.
        let may_split =
            !has_wrapped && options.remarks.file.is_none() && options.statistics.is_none();
        // It gives the object of a module that stays whole.
        let merge = |llvm: &Llvm, queue: &mut parts::PartQueue| {
            llvm.set_options(settings::options(Goal::Speed, options))?;
            let mut merger = llvm.merger(options);
            let has_thin = merger.note_thin(units);
            for unit in units {
                merger.add(unit)?;
                added.fetch_add(1, Ordering::Relaxed);
            }
            merger.finish(|module| {
                let goal = self.optimise(llvm, module, has_thin)?;
                let is_worth_splitting =
                    self.effort == Effort::Fast || settings::is_large(module, options);
                if may_split && is_worth_splitting && llvm.split(module, settings::PARTS, queue) {
                    return Some((goal, None));
                }
                Some((goal, Some(generate_code(llvm, module)?)))
            })
        };
        let (((goal, whole), mut objects), warnings) =
            parts::split_and_compile(self.threads, merge, generate_code)?;
        objects.extend(whole);
        Ok(((goal, objects), warnings))
    }

    fn optimise(
        &self,
        llvm: &Llvm,
        module: &inkwell::module::Module<'_>,
        has_thin: bool,
    ) -> Option<Goal> {
        let options = self.options;
        llvm.check(module.verify())?;
        let goal = settings::goal(module, options);
        llvm.set_options(settings::options(goal, options))?;
        settings::prefer_size(module, goal);
        let machine = llvm.target_machine(module, settings::code_generation_level(options))?;
        // LLVM's propagation of called values tells functions apart by name, and never ends if they
        // have none.
        llvm.check(module.run_passes("name-anon-globals", &machine, PassBuilderOptions::create()))?;
        llvm.optimise(
            module,
            &machine,
            &settings::passes(goal, has_thin, self.effort, options),
            options,
        )?;
        let arch = Arch::from_llvm_triple(&module.get_triple().as_str().to_string_lossy());
        let levels = [options.level, settings::code_generation_level(options)];
        let is_thorough = self.effort != Effort::Fast && !levels.contains(&Level::O0);
        match (goal, arch) {
            (Goal::Speed, _) => settings::mark_code_for_speed(module),
            (Goal::Size, Some(arch)) if is_thorough => {
                steps::inline(llvm, module, &machine, options, self.stress, self.threads);
                steps::run(llvm, module, arch, options, self.stress)
            }
            (Goal::Size, _) => {}
        }
        Some(goal)
    }

    /// A merged module no longer says where its parts came from, so look for a unit that fails
    /// alike on its own.
    fn culprit<'u>(&self, units: &[BitcodeUnit<'u>], error: &str) -> Option<&'u str> {
        let fails_alone = |unit: &&BitcodeUnit<'_>| {
            let keep = |old: &SymbolResolution| SymbolResolution {
                exported: old.prevailing,
                named_outside: false,
                ..*old
            };
            let alone = BitcodeUnit {
                resolutions: unit.resolutions.iter().map(keep).collect(),
                ..**unit
            };
            self.objects(&[alone], &AtomicUsize::new(0))
                .is_err_and(|own| own.lines().next() == error.lines().next())
        };
        match units {
            [only] => Some(only.name),
            _ => units.iter().find(fails_alone).map(|unit| unit.name),
        }
    }
}

impl bitcode::LtoCompiler for LlvmCompiler<'_> {
    fn read(&mut self, bytes: &[u8]) -> Result<BitcodeModule, String> {
        let (table, _) = guard::run(|llvm| llvm.read(bytes))?;
        let arch = Arch::from_llvm_triple(&table.triple)
            .ok_or_else(|| format!("bitcode for unsupported target {:?}", table.triple))?;
        if self.triples.iter().all(|(seen, _)| *seen != arch) {
            self.triples.push((arch, table.triple));
        }
        let shim::BitcodeSymbols {
            symbols,
            comdats,
            locals,
            dependent_libraries,
            ..
        } = table;
        Ok(BitcodeModule {
            format: Format::Llvm,
            arch,
            symbols,
            comdats,
            locals,
            dependent_libraries,
        })
    }

    fn runtime_calls(&mut self, arch: Arch) -> Vec<Vec<u8>> {
        let Some((_, triple)) = self.triples.iter().find(|(seen, _)| *seen == arch) else {
            return Vec::new();
        };
        guard::run(|llvm| Some(llvm.runtime_calls(triple)))
            .unwrap_or_default()
            .0
    }

    fn compile(&mut self, _: Arch, units: &[BitcodeUnit<'_>]) -> Result<Vec<Vec<u8>>, String> {
        // A bad option is no input's fault.
        guard::run(|llvm| llvm.set_options(settings::options(Goal::Speed, self.options)))?;
        let added = AtomicUsize::new(0);
        let ((goal, objects), warnings) = self.objects(units, &added).map_err(|error| {
            let refused = units.get(added.into_inner()).map(|unit| unit.name);
            match (refused.or_else(|| self.culprit(units, &error)), units) {
                (Some(name), _) => format!("{name}: {error}"),
                (None, [first, rest @ ..]) => {
                    format!("{} merged with {} more: {error}", first.name, rest.len())
                }
                (None, []) => error,
            }
        })?;
        self.warnings.extend(warnings);
        self.has_code_for_speed = goal == Goal::Speed;
        Ok(objects)
    }
}
