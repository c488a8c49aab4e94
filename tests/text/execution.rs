//! Runs a program from before a change and from after it, and requires the same behaviour.
//!
//! Each is written as a library, and `driver/main.c` loads both through the target's own loader. It
//! calls every exported function many times, with pointers and small numbers in all general
//! registers, and plays the part of every import. What it saw is compared by
//! [`trace`](crate::trace).
//!
//! Agreement means little if the code never ran. So each export must finish at least once, and each
//! block of the second program must be reached, unless the test says why it cannot be.

use std::path::PathBuf;
use std::sync::OnceLock;

use sotrim_cfg::{BlockId, Program, Scope, SymbolKind};
use sotrim_emit::Layout;

use crate::support::{Sandbox, Target, execute};
use crate::trace::{self, Endings, Written};
use crate::{Checked, root};

/// The driver defines `import_000` and so on, up to this many.
const MOST_IMPORTS: usize = 512;
/// A call of an import whose name ends so is the end of the run.
const NEVER_RETURN: [&str; 3] = ["abort", "fail", "_Unwind_Resume"];
/// This import throws an exception if its first register is odd.
pub const THROWER: &str = "throw_if_odd";
/// This one is real, since the unwinder calls it.
pub const PERSONALITY: &str = "__gcc_personality_v0";

/// What a test's directives say about running it.
#[derive(Clone, Default)]
pub struct RunSettings {
    /// With zero, inputs are a mix of pointers and numbers.
    pub numbers_below: u32,
    pub stack_arguments: usize,
    pub ignored: Vec<String>,
    pub resumes_traps: bool,
    /// Functions and blocks that cannot be run.
    pub excused: Vec<String>,
    /// Nobody chose the code, so it need not all be reached, or come to an end.
    pub is_random: bool,
}

impl RunSettings {
    fn excuses(&self, name: &str) -> bool {
        self.excused.iter().any(|excused| excused == name)
    }
}

/// The driver for each target, built when a test first needs it.
#[derive(Default)]
pub struct Drivers([OnceLock<Sandbox>; Target::ALL.len()]);

impl Drivers {
    pub fn path(&self, target: &'static Target) -> PathBuf {
        let sandbox = self.0[target.number()].get_or_init(|| {
            let sandbox = Sandbox::new(target);
            let source = root().join("driver/main.c");
            sandbox.link_program(
                "driver",
                false,
                // qemu gives an x86-64 signal handler a misaligned stack.
                &[
                    "-O1",
                    "-mstackrealign",
                    "-fPIE",
                    "-pie",
                    source.to_str().unwrap(),
                ],
            );
            sandbox
        });
        sandbox.path("driver")
    }

    /// Gives how the calls ended.
    pub fn compare(
        &self,
        target: &'static Target,
        before: &Program,
        after: &Program,
        run: &RunSettings,
    ) -> Checked<Endings> {
        let imports = import_names(before);
        let mut exports = export_names(before);
        exports.retain(|name| !run.excuses(name));
        if exports.is_empty() && run.excused.is_empty() {
            return Err("it exports no function to call".into());
        }

        let sandbox = Sandbox::new(target);
        let before = write(&sandbox, "before.so", before, &imports)?;
        let after = write(&sandbox, "after.so", after, &imports)?;
        let mut driver = sandbox.runner(self.path(target).to_str().unwrap(), "");
        let mut watched = Vec::new();
        if run.is_random {
            driver.arg("rounds=10");
        } else {
            watched = blocks_to_reach(after.program, &after.layout, run);
        }
        driver.arg(format!("numbers={:x}", run.numbers_below));
        if run.resumes_traps {
            driver.arg("resume=1");
        }
        for (number, name) in imports.iter().enumerate() {
            if NEVER_RETURN.iter().any(|ending| name.ends_with(ending)) {
                driver.arg(format!("final={number:x}"));
            } else if name == THROWER {
                driver.arg(format!("throws={number:x}"));
            }
        }
        let calls: Vec<_> = exports.iter().map(|name| format!("call={name}")).collect();
        driver.arg("load=./before.so").args(&calls);
        driver.arg("load=./after.so");
        driver
            .args(
                watched
                    .iter()
                    .map(|(_, address)| format!("watch={address:x}")),
            )
            .args(&calls);
        execute(&driver).checked()?;

        let comparison = trace::Comparison {
            target,
            run,
            imports: &imports,
            exports: &exports,
            before,
            after,
        };
        let (endings, missed) = comparison.check(&sandbox.read("trace"))?;
        let missed = watched
            .iter()
            .filter(|(_, address)| missed.contains(address));
        let missed: Vec<_> = missed.map(|(label, _)| label).collect();
        if !missed.is_empty() {
            return Err(format!("these blocks never ran: {missed:?}").into());
        }
        Ok(endings)
    }
}

pub fn import_names(program: &Program) -> Vec<String> {
    let imports = program
        .symbols
        .values()
        .iter()
        .filter(|symbol| symbol.scope == Scope::Imported);
    imports.map(|symbol| symbol.name.to_string()).collect()
}

pub fn export_names(program: &Program) -> Vec<String> {
    let symbols = program.symbols.values().iter();
    let functions =
        symbols.filter(|symbol| symbol.scope.is_exported() && symbol.kind == SymbolKind::Function);
    functions.map(|symbol| symbol.name.to_string()).collect()
}

/// Writes the program with its imports renamed to those that the driver defines.
pub fn write<'a>(
    sandbox: &Sandbox,
    file: &str,
    program: &'a Program,
    imports: &[String],
) -> Checked<Written<'a>> {
    let mut renamed = program.clone();
    for symbol in
        renamed.symbols.values_mut().iter_mut().filter(|symbol| {
            symbol.scope == Scope::Imported && *symbol.name != *PERSONALITY.as_bytes()
        })
    {
        let number = imports
            .iter()
            .take(MOST_IMPORTS)
            .position(|name| *name.as_bytes() == *symbol.name);
        let number = number.ok_or(format!("the driver has no import for {}", symbol.name))?;
        symbol.name = format!("import_{number:03x}").as_str().into();
    }
    let image = sotrim_emit::write(&renamed, &sotrim_emit::Options::default())?;
    sandbox.write(file, image.bytes);
    Ok(Written::new(program, image.layout))
}

/// The label and the address of each block that must run. As in a pointer, the address of Thumb
/// code is odd.
fn blocks_to_reach(program: &Program, layout: &Layout, run: &RunSettings) -> Vec<(String, u64)> {
    let mut blocks = Vec::new();
    for &id in &program.function_order {
        let function = &program.functions[id];
        for (index, &block) in function.blocks.iter().enumerate() {
            let label = format!("{}.{index}", function.name);
            let is_excused = run.excuses(&function.name.to_string()) || run.excuses(&label);
            if let Some(first) = layout.insts_of(block).first()
                && !is_excused
                && !is_barrier(program, block)
            {
                blocks.push((label, first.address + u64::from(function.set.address_tag())));
            }
        }
    }
    blocks
}

/// A speculation barrier stands after a return, where it never runs.
fn is_barrier(program: &Program, block: BlockId) -> bool {
    let insts = &program.blocks[block].insts;
    insts
        .iter()
        .map(|inst| inst.op)
        .eq(insts[0].op.set.hardening().barrier())
}
