//! sotrim's own steps between LLVM's optimisation and its code generation, for bitcode that was
//! compiled for size.

use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::targets::TargetMachine;
use sotrim_isa::Arch;
use sotrim_lift::bitcode::{LlvmOptions, Step};

use super::guard::Llvm;
use super::{homes, settings};

/// The first step, since it changes which functions there are. It compiles on trial.
pub fn inline(
    llvm: &Llvm,
    module: &Module<'_>,
    machine: &TargetMachine,
    options: &LlvmOptions,
    stress: bool,
    threads: usize,
) {
    // A large module has no time to spare, and a few seconds of trials would cover little of it.
    let is_large = settings::blocks(module) >= settings::LARGE_BLOCKS;
    if !is_large && !options.disabled_steps.contains(&Step::Inline) {
        llvm.inline_by_size(module, machine, stress, threads);
    }
}

/// With `stress`, each step does all that it may, whether or not that pays.
pub fn run(llvm: &Llvm, module: &Module<'_>, arch: Arch, options: &LlvmOptions, stress: bool) {
    let target = &arch.machine().llvm;
    let is_on = |step: Step| !options.disabled_steps.contains(&step);
    if is_on(Step::Tables) {
        llvm.repack_tables(module, stress);
    }
    if is_on(Step::Merge) {
        llvm.merge_functions(module, stress, options.checks_branches);
    }
    if is_on(Step::Frames) && target.wants_frame_pointers {
        llvm.use_frame_pointers(module);
    }
    let registers = target.homes;
    // One convention compresses better than many.
    if is_on(Step::Homes)
        && !registers.is_empty()
        && !options.for_compression
        && !changes_calls(options)
    {
        let mut functions = llvm.describe_calls(module);
        homes::spare_cycles_of_tail_calls(&mut functions);
        let chosen = if stress {
            homes::fill(&functions, registers.len())
        } else {
            homes::choose(
                &functions,
                registers.len(),
                arch.machine().convention.link.is_some(),
            )
        };
        let attributes = chosen.iter().map(|it| homes::attribute(it, registers));
        llvm.give_homes(module, &attributes.collect::<Vec<_>>());
    }
    if is_on(Step::Recolour) {
        let aim = if options.for_compression {
            "regular"
        } else {
            "short"
        };
        let attribute = module
            .get_context()
            .create_string_attribute("sotrim-recolour", aim);
        for function in settings::definitions(module).filter(|&it| settings::is_for_size(it)) {
            function.add_attribute(AttributeLoc::Function, attribute);
        }
    }
}

/// Whether the user has asked code generation to make calls in some other way than the module says.
fn changes_calls(options: &LlvmOptions) -> bool {
    let names = ["merge-func", "code-model", "isel", "mattr", "regalloc"];
    let mut words = options.words.iter();
    words.any(|word| names.iter().any(|name| word.contains(name)))
}
