//! Checks the lifter, which the checker of meaning trusts, by running real code from random states.
//!
//! Every function of a library is exported and called: in the input as it stands, and after lifting
//! and all passes. Real code handles addresses and unset stack, so much that it does depends on the
//! layout. A third library tells which parts: it is the input again, laid out backwards and run on
//! another stack. Whatever that control does as the input does, the output must do too.
//!
//! `SOTRIM_TEST_OBJECTS` may list folders, each with the objects of one library, in place of a part of
//! libstdc++.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libtest_mimic::Trial;
use sotrim_cfg::{
    Binding, Placement, Program, Scope, SymbolKind, Target as Referent, Version, Visibility,
};
use sotrim_lift::{InputMode, InputSource, LinkInput, Symbolic};

use crate::Checked;
use crate::case::files_in;
use crate::execution::{Drivers, import_names, write};
use crate::support::{Compiler, Sandbox, Target, execute};
use crate::trace::{self, Event, IN_LIBRARY, REGISTERS, TraceRecord, Written};

const MEMBERS: &str = "cp-demangle.o istream.o tree.o";
/// The input gets this many milliseconds for a call. Pointers that lead in circles make many endless.
const PATIENCE: u32 = 8;
const ROUNDS: u32 = 4;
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

/// The imports after some call of which the compiler wrote no way on.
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
    let mut control = input.clone();
    control.data_order.reverse();
    let mut output = input.clone();
    let report = sotrim_lift::code::lift(&mut output);
    let finals = final_imports(&output);
    sotrim_passes::run(
        &mut output,
        &Default::default(),
        &mut |_, _| Checked::Ok(()),
    )?;

    // qemu loads a library at the same address on every run.
    let mut driver = sandbox.emulated_runner(&drivers.path(target), "");
    driver.arg(format!("rounds={ROUNDS:x}"));
    let imports = import_names(&input);
    for (number, _) in imports
        .iter()
        .enumerate()
        .filter(|(_, name)| finals.contains(*name))
    {
        driver.arg(format!("final={number:x}"));
    }
    let mut libraries = Vec::new();
    for (file, program, fill, patience) in [
        ("./input.so", &input, 0xa5, PATIENCE),
        ("./control.so", &control, 0x38, PATIENCE),
        ("./output.so", &output, 0xa5, 100 * PATIENCE),
    ] {
        libraries.push(write(&sandbox, file, program, &imports)?);
        driver.args([
            format!("fill={fill:x}"),
            format!("isolate={patience:x}"),
            format!("load={file}"),
        ]);
        driver.args(names.iter().map(|name| format!("call={name}")));
    }
    execute(&driver)
        .checked()
        .map_err(|text| text[text.len().saturating_sub(300)..].to_owned())?;

    let records = trace::parse(&sandbox.read("trace"));
    let loads = records.chunk_by(|_, next| next.event != Event::Load);
    let runs: Vec<Run> = loads
        .zip(&libraries)
        .map(|(records, library)| Run::new(target, library, records))
        .collect();
    let (mut tally, mut faults) = (Tally::default(), Vec::new());
    for call in 0..names.len() * ROUNDS as usize {
        let [input, control, output] = [0, 1, 2].map(|run| runs[run].observe(call));
        if let Err(fault) = tally.compare(&input, &control, &output) {
            faults.push(format!(
                "{}, round {}: {fault}",
                names[call / ROUNDS as usize],
                call as u32 % ROUNDS
            ));
        }
    }
    println!(
        "{} {folder:?}: {} functions, {report:?}, {tally:?}",
        target.name,
        names.len()
    );
    if !faults.is_empty() {
        return Err(format!(
            "{} calls differ, in {}:\n{}",
            faults.len(),
            sandbox.keep().display(),
            faults.join("\n")
        )
        .into());
    }
    if tally.whole_calls * 2 < tally.calls || report.lifted_bytes * 2 < report.code_bytes {
        return Err(format!("too little was compared: {tally:?} of {report:?}").into());
    }
    Ok(())
}

/// What one library did.
struct Run<'a> {
    target: &'static Target,
    library: &'a Written<'a>,
    base: u64,
    calls: Vec<&'a [TraceRecord]>,
    /// The numbers of the functions at each address.
    entries: BTreeMap<u64, Vec<u64>>,
}

/// A call out of the library or the end of a run, with the values that go with it, by their names.
struct Observation {
    event: (Event, u64),
    values: BTreeMap<String, Value>,
}

#[derive(Debug, PartialEq, Eq)]
enum Value {
    Described(String),
    /// The address of these functions. There are several if they were folded.
    Entry(Vec<u64>),
}

impl Value {
    fn became(&self, new: &Value) -> bool {
        match (self, new) {
            (Value::Entry(old), Value::Entry(new)) => old.iter().all(|it| new.contains(it)),
            _ => self == new,
        }
    }
}

impl<'a> Run<'a> {
    fn new(
        target: &'static Target,
        library: &'a Written<'a>,
        records: &'a [TraceRecord],
    ) -> Run<'a> {
        let calls: Vec<_> = records[1..]
            .chunk_by(|_, next| next.event != Event::Enter)
            .collect();
        let mut entries: BTreeMap<u64, Vec<u64>> = BTreeMap::new();
        for call in calls.iter().step_by(ROUNDS as usize) {
            entries
                .entry(call[0].values[REGISTERS])
                .or_default()
                .push(call[0].detail);
        }
        Run {
            target,
            library,
            base: records[0].detail,
            calls,
            entries,
        }
    }

    /// `None` for what a compiler makes only for its own use: a page, the GOT or a label.
    fn value(&self, value: u64) -> Option<Value> {
        if let Some(functions) = self.entries.get(&value) {
            return Some(Value::Entry(functions.clone()));
        }
        let description = self.library.describe(value, self.base);
        let is_page =
            self.library.contains(value.wrapping_sub(self.base)) && value.is_multiple_of(4096);
        (description != IN_LIBRARY && !is_page).then_some(Value::Described(description))
    }

    fn observe(&self, call: usize) -> Vec<Observation> {
        let (mut observations, mut values) = (Vec::new(), BTreeMap::new());
        for record in &self.calls[call][1..] {
            let mut note =
                |name: String, value| values.extend(self.value(value).map(|it| (name, it)));
            match record.event {
                Event::Store => note(
                    format!("the word at {:#x}", record.detail),
                    record.values[0],
                ),
                Event::Changed => {
                    if let Some((id, offset)) = self.library.object_at(record.detail - self.base) {
                        note(format!("the word at {id:?}+{offset}"), record.values[0]);
                    }
                }
                event => {
                    let is_call = matches!(event, Event::CallImport | Event::CallPointer);
                    let registers = trace::register_names(self.target)
                        .split(' ')
                        .zip(&record.values);
                    for (name, &value) in registers
                        .filter(|&(name, _)| name != "-" && (is_call || event == Event::Return))
                    {
                        note(name.into(), value);
                    }
                    if is_call && *self.target == Target::I686 {
                        note("the first argument".into(), record.values[REGISTERS]);
                    }
                    observations.push(Observation {
                        event: (event, record.detail),
                        values: std::mem::take(&mut values),
                    });
                }
            }
        }
        observations
    }
}

#[derive(Debug, Default)]
struct Tally {
    calls: usize,
    /// Those that could be compared to their end.
    whole_calls: usize,
    returns: usize,
    values: usize,
}

impl Tally {
    fn compare(
        &mut self,
        input: &[Observation],
        control: &[Observation],
        output: &[Observation],
    ) -> Result<(), String> {
        self.calls += 1;
        for (index, (old, again)) in input.iter().zip(control).enumerate() {
            if old.event != again.event || old.event.0 == Event::TimeOut {
                return Ok(());
            }
            let new = &output[index];
            if old.event != new.event {
                return Err(format!(
                    "event {index} was {:x?}, and is {:x?}",
                    old.event, new.event
                ));
            }
            for (name, value) in old
                .values
                .iter()
                .filter(|&(name, value)| again.values.get(name) == Some(value))
            {
                self.values += 1;
                if let Some(new) = new.values.get(name).filter(|new| !value.became(new)) {
                    return Err(format!(
                        "at event {index}, {:x?}, {name} was {value:?}, and is {new:?}",
                        old.event
                    ));
                }
            }
            self.returns += usize::from(old.event.0 == Event::Return);
        }
        self.whole_calls += 1;
        Ok(())
    }
}
