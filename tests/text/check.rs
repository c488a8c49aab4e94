//! Runs one text test.

use std::fs;
use std::path::Path;

use sotrim_cfg::{DataId, Origin, Program, Scope, text, verify};
use sotrim_passes::{Icf, Pass, PassRun, run_only};
use sotrim_verify::meaning::{self, Licence};

use crate::case::TextCase;
use crate::execution::Drivers;
use crate::{Checked, assemble};

pub fn check(case: &TextCase, drivers: &Drivers) -> Checked {
    let (before, after) = match case.subject {
        None => lift(case)?,
        Some(subject) => transform(case, subject)?,
    };
    let dump = text::print(&after);
    let with_dump =
        |fault: libtest_mimic::Failed| format!("{}\n\n{dump}", fault.message().unwrap_or_default());
    check_dump(case, &after, &dump).map_err(with_dump)?;
    // The code runs first, so that a wrong result is never blessed.
    drivers
        .compare(case.target, &before, &after, &case.run)
        .map_err(with_dump)?;
    match &case.expected {
        Some(path) => check_expected(path, &essence(&after)),
        None => Ok(()),
    }
}

/// The program before and after lifting.
fn lift(case: &TextCase) -> Checked<(Program, Program)> {
    let opaque = assemble::link(case.target, &case.path, None, false)?;
    let lifted = assemble::lifted(&opaque);
    verify(&lifted)?;
    Ok((opaque, lifted))
}

/// The program before and after the passes.
fn transform(case: &TextCase, subject: Pass) -> Checked<(Program, Program)> {
    let before = if case.path.extension() == Some("txt".as_ref()) {
        text::parse(&fs::read_to_string(&case.path)?)?
    } else {
        assemble::lifted(&assemble::link(
            case.target,
            &case.path,
            case.condition.as_deref(),
            true,
        )?)
    };
    verify(&before)?;

    let mut options = case.options.clone();
    for name in &case.keep {
        let found = before
            .functions
            .iter()
            .find(|(_, function)| *function.name == *name.as_bytes());
        options
            .keep
            .push(found.ok_or(format!("no function `{name}`"))?.0);
    }
    let mut after = before.clone();
    let mut fired: Vec<PassRun> = Vec::new();
    run_only(&mut after, &options, &case.passes, &mut |step, program| {
        if step.rewrites > 0 {
            fired.push(step);
        }
        verify(program).map_err(|fault| format!("after {}: {fault}", step.pass.name()))
    })?;

    let licence = Licence {
        merges_all_addresses: options.icf == Icf::All,
    };
    let findings = meaning::check(&before, &after, licence);
    if !findings.is_empty() {
        return Err(format!("the checker finds {findings:?} in\n{}", essence(&after)).into());
    }

    // `protect` reacts to what other passes did, so in its tests they may fire.
    let subject_fired = fired.iter().any(|step| step.pass == subject);
    let is_unchanged = if subject == Pass::Protect {
        !subject_fired
    } else {
        fired.is_empty()
    };
    if case.unchanged && !is_unchanged {
        return Err(format!(
            "nothing may change, but {fired:?} gave\n{}",
            essence(&after)
        )
        .into());
    }
    if !case.unchanged && !subject_fired {
        return Err(format!("`{}` does not fire on\n{}", subject.name(), essence(&after)).into());
    }
    Ok((before, after))
}

/// Whether `line` holds the parts of `pattern` between its `...`, in order.
fn holds(line: &str, pattern: &str) -> bool {
    let mut rest = line;
    for part in pattern.split("...") {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

fn check_dump(case: &TextCase, program: &Program, dump: &str) -> Checked {
    if text::print(&text::parse(dump)?) != dump {
        return Err("the result does not survive printing and parsing".into());
    }
    // Code that is left opaque by accident would pass any test. Routines that sotrim adds come from
    // no input.
    let pieces = program
        .data_order
        .iter()
        .map(|&id| &program.data[id])
        .filter(|data| data.input.is_some());
    let opaque: Vec<_> = pieces
        .filter_map(|data| Some(format!("{}: {}", data.name, data.opaque.as_ref()?.reason)))
        .collect();
    if opaque != case.opaque {
        return Err(format!("the opaque pieces are {opaque:#?}").into());
    }
    let mut lines = dump.lines();
    for pattern in &case.has {
        if !lines.any(|line| holds(line, pattern)) {
            return Err(format!("`{pattern}` is missing or out of order").into());
        }
    }
    for pattern in &case.lacks {
        if dump.lines().any(|line| holds(line, pattern)) {
            return Err(format!("`{pattern}` is there").into());
        }
    }
    Ok(())
}

fn check_expected(path: &Path, result: &str) -> Checked {
    if std::env::var_os("SOTRIM_BLESS").is_some() {
        fs::write(path, result)?;
    }
    if fs::read_to_string(path).ok().as_deref() != Some(result) {
        return Err(format!(
            "this is not {}, which SOTRIM_BLESS=1 rewrites:\n{result}",
            path.display()
        )
        .into());
    }
    Ok(())
}

/// The program's text, without what only says where things came from.
fn essence(program: &Program) -> String {
    let mut program = program.clone();
    program.inputs = Default::default();
    program.origins.clear();
    // The assembler's `.comment` is the only section that is not loaded, and the last.
    let loaded = |&data: &DataId| program.is_loaded(&program.data[data]);
    program.data_order = program.data_order.iter().copied().filter(loaded).collect();
    program.sections = program
        .sections
        .values()
        .iter()
        .filter(|section| *section.name != *b".comment")
        .cloned()
        .collect();
    for function in program.functions.values_mut() {
        function.input = None;
    }
    for data in program.data.values_mut() {
        data.input = None;
    }
    for inst in program
        .blocks
        .values_mut()
        .iter_mut()
        .flat_map(|block| &mut block.insts)
    {
        inst.origin = Origin::NONE;
    }
    for symbol in program.symbols.values_mut() {
        symbol.size = 0;
        if symbol.scope == Scope::Local {
            symbol.definition = None;
        }
    }
    text::print(&program)
}
