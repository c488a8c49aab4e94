//! Checks the lifter, which the checker of meaning trusts, by running real code from random states.
//!
//! Every function of a library is exported and called: in the input as it stands, and after lifting
//! and all passes. Real code handles addresses and unset stack, so much that it does depends on the
//! layout. Controls tell which parts: each is the input again, in another order and with other bytes
//! in unused stack. Whatever they all do as the input does, the output must do too.
//!
//! `SOTRIM_TEST_OBJECTS` may list folders, each with the objects of one library, in place of a part of
//! libstdc++.

mod compare;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libtest_mimic::Trial;
use sotrim_cfg::{
    Binding, Contents, Data, Identity, Placement, Program, Scope, SymbolKind, Target as Referent,
    Version, Visibility,
};
use sotrim_lift::{InputMode, InputSource, LinkInput, Symbolic};

use crate::Checked;
use crate::case::files_in;
use crate::execution::{Drivers, import_names, write};
use crate::support::{Compiler, Sandbox, Target, execute};
use crate::trace::{self, Event};
use compare::{Run, Tally};

const MEMBERS: &str = "cp-demangle.o istream.o tree.o";
/// The input gets this many milliseconds for a call. Pointers that lead in circles make many endless.
const PATIENCE: u32 = 8;
const ROUNDS: usize = 4;
const CONTROLS_AT_ONCE: u64 = 4;
const MOST_CONTROLS: u64 = 17;
/// These are parts of other functions.
const FRAGMENTS: [&str; 3] = [".cold", "OUTLINED_FUNCTION", "get_pc_thunk"];

pub fn trials(target: &'static Target, drivers: &Arc<Drivers>) -> Vec<Trial> {
    let trial = |name: &str, folder: Option<PathBuf>| {
        let drivers = Arc::clone(drivers);
        Trial::test(format!("lifter::{name}::{}", target.machine()), move || {
            check(target, folder.as_deref(), &drivers)
        })
    };
    let Some(list) = std::env::var_os("SOTRIM_TEST_OBJECTS") else {
        return vec![trial("libstdc++", None)];
    };
    std::env::split_paths(&list)
        .filter(|folder| is_for(target, folder))
        .map(|folder| {
            trial(
                &folder.file_name().unwrap().to_string_lossy(),
                Some(folder.clone()),
            )
        })
        .collect()
}

fn objects_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = files_in(folder).expect("the folder can be read");
    files.retain(|path| path.extension() == Some("o".as_ref()));
    files
}

fn is_for(target: &Target, folder: &Path) -> bool {
    let first = std::fs::read(&objects_in(folder)[0]).unwrap();
    let arch = sotrim_isa::Arch::from_elf(u16::from_le_bytes([first[18], first[19]]), first[4] * 4);
    arch.is_some_and(|arch| arch.name() == target.machine())
}

/// The library with all its code opaque, and the names under which its functions are exported.
fn link(sandbox: &Sandbox, folder: Option<&Path>) -> Checked<(Program, Vec<String>)> {
    let ask_gcc = |option: &str| execute(sandbox.driver(Compiler::Gcc, true).arg(option)).checked();
    if folder.is_none() {
        sandbox.tool(&format!(
            "ar x {} {MEMBERS}",
            ask_gcc("-print-file-name=libstdc++.a")?
        ));
    }
    let mut paths = objects_in(folder.unwrap_or(&sandbox.path("")));
    paths.push(ask_gcc("-print-libgcc-file-name")?.trim().into());
    for file in ["libc_nonshared.a", "crtbeginS.o", "crtendS.o"] {
        paths.push(ask_gcc(&format!("-print-file-name={file}"))?.trim().into());
    }
    let input = |path| LinkInput {
        source: InputSource::Path(path),
        mode: InputMode::default(),
    };
    let options = sotrim_lift::Options {
        symbolic: Symbolic::All,
        ..Default::default()
    };
    let inputs: Vec<LinkInput> = paths.into_iter().map(input).collect();
    let mut program = sotrim_lift::link(&inputs, &options, None)?.program;

    // The loader must not run any of it.
    for data in program.data.values_mut() {
        if matches!(data.placement, Placement::InitArray | Placement::FiniArray) {
            data.placement = Placement::Relro;
        }
    }
    let (mut names, mut seen) = (Vec::new(), BTreeSet::new());
    for symbol in program.symbols.values_mut() {
        let name = symbol.name.to_string();
        if symbol.kind == SymbolKind::Function
            && !FRAGMENTS.iter().any(|part| name.contains(part))
            && symbol.definition.is_some_and(|it| seen.insert(it))
        {
            names.push(format!("{}.{}", &name[..name.len().min(60)], names.len()));
            symbol.name = names[names.len() - 1].as_str().into();
            (symbol.scope, symbol.binding) = (Scope::Exported, Binding::Global);
            (symbol.visibility, symbol.version) = (Visibility::Default, Version::None);
        }
    }
    Ok((program, names))
}

/// The imports after some call of which there is no way on.
fn final_imports(program: &Program) -> BTreeSet<String> {
    let blocks = program.block_order().map(|id| &program.blocks[id]);
    let ends = blocks
        .filter(|block| block.next.is_none())
        .filter_map(|block| block.insts.last());
    let callee = |inst: &sotrim_cfg::Inst| match inst.operand()?.target {
        Referent::Symbol(symbol) if inst.op.flow.is_call() => {
            Some(program.symbols[symbol].name.to_string())
        }
        _ => None,
    };
    ends.filter_map(callee).collect()
}

fn check(target: &'static Target, folder: Option<&Path>, drivers: &Drivers) -> Checked {
    let sandbox = Sandbox::new(target);
    let (input, names) = link(&sandbox, folder)?;
    let mut output = input.clone();
    let report = sotrim_lift::code::lift(&mut output);
    let mut finals = final_imports(&output);
    sotrim_passes::run(
        &mut output,
        &Default::default(),
        &mut |_, _| Checked::Ok(()),
    )?;
    finals.append(&mut final_imports(&output));
    let experiment = Experiment {
        sandbox: &sandbox,
        driver: drivers.path(target),
        input: &input,
        output: &output,
        names: &names,
        finals: &finals,
    };

    let (tally, mut faults) = experiment.run(0..1)?;
    println!(
        "{} {folder:?}: {} functions, {report:?}, {tally:?}",
        target.name,
        names.len()
    );
    // One control may agree with the input by chance.
    for first in (1..MOST_CONTROLS).step_by(CONTROLS_AT_ONCE as usize) {
        if !faults.is_empty() {
            let (_, again) = experiment.run(first..first + CONTROLS_AT_ONCE)?;
            faults.retain(|call, _| again.contains_key(call));
        }
    }
    if !faults.is_empty() {
        let describe = |(call, fault)| {
            format!(
                "\n{}, round {}: {fault}",
                names[call / ROUNDS],
                call % ROUNDS
            )
        };
        let faults: String = faults.into_iter().map(describe).collect();
        return Err(format!(
            "the libraries in {} differ:{faults}",
            sandbox.keep().display()
        )
        .into());
    }
    if tally.whole_calls * 2 < tally.calls || report.lifted_bytes * 2 < report.code_bytes {
        return Err(format!("too little was compared: {tally:?} of {report:?}").into());
    }
    Ok(())
}

struct Experiment<'a> {
    sandbox: &'a Sandbox,
    driver: PathBuf,
    input: &'a Program,
    output: &'a Program,
    names: &'a [String],
    finals: &'a BTreeSet<String>,
}

impl Experiment<'_> {
    /// Runs the input, a control for each seed, and the output. Gives the faults by their calls.
    fn run(&self, seeds: Range<u64>) -> Checked<(Tally, BTreeMap<usize, String>)> {
        // qemu loads a library at the same address on every run.
        let mut driver = self.sandbox.emulated_runner(&self.driver, "");
        driver.arg(format!("rounds={ROUNDS:x}"));
        let imports = import_names(self.input);
        for (number, name) in imports.iter().enumerate() {
            if self.finals.contains(name) {
                driver.arg(format!("final={number:x}"));
            }
        }
        let controls: Vec<Program> = seeds.map(|seed| shuffled(self.input, seed)).collect();
        let mut subjects = vec![(self.input, 0xa5, PATIENCE)];
        subjects.extend(controls.iter().map(|control| (control, 0x38, PATIENCE)));
        subjects.push((self.output, 0xa5, 100 * PATIENCE));
        self.sandbox.write("functions", self.names.join("\n"));
        let mut libraries = Vec::new();
        for (number, (program, fill, patience)) in subjects.into_iter().enumerate() {
            let file = format!("./{number}.so");
            libraries.push(write(self.sandbox, &file, program, &imports)?);
            driver.args([format!("fill={fill:x}"), format!("isolate={patience:x}")]);
            driver.args([&format!("load={file}"), "calls=functions"]);
        }
        execute(&driver).checked()?;

        let records = trace::parse(&self.sandbox.read("trace"));
        let loads = records.chunk_by(|_, next| next.event != Event::Load);
        let run = |(records, library)| Run::new(self.sandbox.target, library, records);
        let runs: Vec<Run> = loads.zip(&libraries).map(run).collect();
        let (mut tally, mut faults) = (Tally::default(), BTreeMap::new());
        for call in 0..self.names.len() * ROUNDS {
            if let Err(fault) = tally.compare(&runs, call) {
                faults.insert(call, fault);
            }
        }
        Ok((tally, faults))
    }
}

/// Filler comes between the objects, so that what lies beside each changes too.
fn shuffled(program: &Program, seed: u64) -> Program {
    const FILLERS: usize = 8;
    let (mut program, mut rng) = (program.clone(), fastrand::Rng::with_seed(seed));
    for placement in [Placement::ReadOnly, Placement::Relro, Placement::Writable].repeat(FILLERS) {
        let bytes = std::iter::repeat_n(rng.u8(..), rng.usize(1..200));
        let filler = program.data.push(Data {
            name: "filler".into(),
            input: None,
            placement,
            contents: Contents::Bytes(bytes.collect()),
            align: 1 << rng.u32(..7),
            phase: 0,
            fixups: Vec::new(),
            identity: Identity::Significant,
            retained: true,
            opaque: None,
        });
        program.data_order.push(filler);
    }
    rng.shuffle(&mut program.data_order);
    program
}
