//! Text-in, text-out tests of the passes, one for each input in `filetests/`.
//!
//! An input is assembly (`.s`) or the model's text form (`.txt`). One of its comments is a directive:
//!
//! ```text
//! test: x86_64 passes=unreachable,fold [stress] [icf=all] [unwind=calls] [speed-bias=N] [keep=FUNCTION] [unchanged]
//! ```
//!
//! The result must be the `.expected` file beside it, which `SOTRIM_BLESS=1` rewrites. With `unchanged` there is no
//! such file, and the passes must find nothing to do. Assembly counts as clang's output unless it has an `.ident`.
//! It may use the macros of `prelude.s`, and x86 is in Intel's syntax.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use sotrim_cfg::{DataId, Origin, Program, Scope, text, verify};
use sotrim_lift::{Input, Mode, Source, Symbolic};
use sotrim_passes::{Icf, Options, Pass, Precision, SpeedBias, run_only};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn assemble(source: &str, machine: &str) -> Outcome<Program> {
    let folder = tempfile::tempdir()?;
    let (assembly, object) = (folder.path().join("input.s"), folder.path().join("input.o"));
    let syntax = if machine.ends_with("86") || machine == "x86_64" { ".intel_syntax noprefix" } else { "" };
    let ident = if source.contains(".ident") { "" } else { ".ident \"clang version 22\"" };
    fs::write(&assembly, format!("{}\n{syntax}\n{source}\n{ident}\n", include_str!("prelude.s")))?;
    let triple = if machine == "arm" { "armv7-linux-gnueabihf".into() } else { format!("{machine}-linux-gnu") };
    let run = Command::new("clang-22").args(["-target", &triple, "-c", "-o"]).args([&object, &assembly]).output()?;
    if !run.status.success() {
        return Err(String::from_utf8_lossy(&run.stderr).into());
    }
    let options = sotrim_lift::Options { symbolic: Symbolic::Functions, gc_sections: true, ..Default::default() };
    let input = Input { source: Source::Path(object), mode: Mode::default() };
    let mut program = sotrim_lift::link(&[input], &options, None)?.program;
    let report = sotrim_lift::code::lift(&mut program);
    if report.lifted_bytes < report.code_bytes && !source.contains("opaque") {
        return Err(format!("some code is opaque, and no comment says so:\n{}", text::print(&program)).into());
    }
    Ok(program)
}

/// Leaves out what only says where things came from.
fn essence(program: &Program) -> String {
    let mut program = program.clone();
    program.inputs = Default::default();
    program.origins.clear();
    // The assembler's `.comment` is the only section that is not loaded, and the last.
    let loaded = |&data: &DataId| program.is_loaded(&program.data[data]);
    program.data_order = program.data_order.iter().copied().filter(loaded).collect();
    program.sections =
        program.sections.values().iter().filter(|section| *section.name != *b".comment").cloned().collect();
    program.functions.values_mut().iter_mut().for_each(|function| function.input = None);
    program.data.values_mut().iter_mut().for_each(|data| data.input = None);
    program
        .blocks
        .values_mut()
        .iter_mut()
        .flat_map(|block| &mut block.insts)
        .for_each(|inst| inst.origin = Origin::NONE);
    for symbol in program.symbols.values_mut() {
        symbol.size = 0;
        symbol.definition.take_if(|_| symbol.scope == Scope::Local);
    }
    text::print(&program)
}

fn check(path: &Path) -> Outcome<()> {
    let source = fs::read_to_string(path)?;
    let (_, directive) = source.lines().find_map(|line| line.split_once("test:")).ok_or("no `test:` directive")?;
    let mut words = directive.split_whitespace();
    let machine = words.next().ok_or("the directive names no machine")?;
    let mut program =
        if path.extension() == Some("s".as_ref()) { assemble(&source, machine)? } else { text::parse(&source)? };
    verify(&program)?;

    let (mut options, mut passes, mut unchanged) =
        (Options { speed_bias: SpeedBias(0), ..Options::default() }, Vec::new(), false);
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("passes", names) => {
                for name in names.split(',') {
                    passes.push(Pass::from_name(name).ok_or(format!("unknown pass `{name}`"))?);
                }
            }
            ("keep", name) => {
                let found = program.functions.iter().find(|(_, function)| *function.name == *name.as_bytes());
                options.keep.push(found.ok_or(format!("no function `{name}`"))?.0);
            }
            ("speed-bias", number) => options.speed_bias = SpeedBias(number.parse()?),
            ("stress", "") => options.stress = true,
            ("icf", "all") => options.icf = Icf::All,
            ("unwind", "calls") => options.unwind = Precision::Calls,
            ("unchanged", "") => unchanged = true,
            _ => return Err(format!("unknown directive `{word}`").into()),
        }
    }

    let mut rewrites = 0;
    run_only(&mut program, &options, &passes, &mut |step, program| {
        rewrites += step.rewrites;
        verify(program).map_err(|fault| format!("after {}: {fault}", step.pass.name()))
    })?;
    let dump = text::print(&program);
    if text::print(&text::parse(&dump)?) != dump {
        return Err("the result does not survive printing and parsing".into());
    }
    let result = essence(&program);
    if unchanged != (rewrites == 0) {
        return Err(format!("{rewrites} rewrites gave\n{result}").into());
    }
    if unchanged {
        return Ok(());
    }
    let expected = path.with_extension("expected");
    if std::env::var_os("SOTRIM_BLESS").is_some() {
        fs::write(&expected, &result)?;
    }
    if fs::read_to_string(&expected).ok().as_ref() != Some(&result) {
        return Err(format!("this is not {}, which SOTRIM_BLESS=1 rewrites:\n{result}", expected.display()).into());
    }
    Ok(())
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

#[test]
fn filetests() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/filetests");
    let mut inputs: Vec<_> = entries(&root).flat_map(|folder| entries(&folder)).collect();
    inputs.retain(|path| path.extension() != Some("expected".as_ref()));
    inputs.sort();
    assert!(!inputs.is_empty());
    let failures: Vec<_> =
        inputs.par_iter().filter_map(|path| Some(format!("{}: {}", path.display(), check(path).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
