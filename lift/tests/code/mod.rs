//! Each file in `cases` is assembled, linked and lifted. Its comments say what must come of that:
//!
//! - `// opaque: NAME: REASON`, for each opaque piece in order. Everything else must be lifted.
//! - `// has: TEXT`, which the dump must hold after the text of the `has` before. `...` skips within a line.
//! - `// lacks: TEXT`, which no line of the dump may hold.
//!
//! A file's name ends with its machine, and `macros.inc` is assembled ahead of it.

mod damage;

use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use sotrim_cfg::Program;
use sotrim_lift::{Input, Mode, Options, Source, Symbolic};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/code/cases")
}

fn cases() -> Vec<PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "S"));
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

/// The case as a program whose code is all opaque.
fn link(case: &Path) -> Program {
    let machine = case.with_extension("").extension().unwrap().to_str().unwrap().to_owned();
    let object = tempfile::NamedTempFile::new().unwrap();
    let mut clang = Command::new("clang-22");
    let triple = if machine == "arm" { "thumbv7a-linux-gnueabihf".to_owned() } else { format!("{machine}-linux-gnu") };
    clang.arg(format!("--target={triple}")).arg("-include").arg(folder().join("macros.inc"));
    let output = clang.arg("-c").arg(case).arg("-o").arg(object.path()).output().expect("clang-22 is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let input = Input { source: Source::Path(object.path().into()), mode: Mode::default() };
    let options = Options { symbolic: Symbolic::Functions, ..Options::default() };
    sotrim_lift::link(&[input], &options, None).unwrap().program
}

fn holds(line: &str, pattern: &str) -> bool {
    pattern.split("...").try_fold(line, |rest, part| Some(&rest[rest.find(part)? + part.len()..])).is_some()
}

fn check(case: &Path, program: &Program, dump: &str) -> Result<(), String> {
    sotrim_cfg::verify(program).map_err(|fault| fault.to_string())?;
    let source = std::fs::read_to_string(case).unwrap();
    let directives = |name: &'static str| source.lines().filter_map(move |line| line.trim().strip_prefix(name));

    let pieces = program.data_order.iter().map(|&id| &program.data[id]);
    let opaque: Vec<_> =
        pieces.filter_map(|data| Some(format!("{}: {}", data.name, data.opaque.as_ref()?.reason))).collect();
    if !opaque.iter().eq(directives("// opaque: ")) {
        return Err(format!("the opaque pieces are {opaque:#?}"));
    }
    let mut lines = dump.lines();
    if let Some(missing) = directives("// has: ").find(|pattern| !lines.any(|line| holds(line, pattern))) {
        return Err(format!("`{missing}` is missing or out of order"));
    }
    match directives("// lacks: ").find(|pattern| dump.lines().any(|line| holds(line, pattern))) {
        Some(unwanted) => Err(format!("`{unwanted}` is there")),
        None => Ok(()),
    }
}

#[test]
fn cases_lift_as_their_comments_say() {
    let failure = |case: &PathBuf| {
        let mut program = link(case);
        sotrim_lift::code::lift(&mut program);
        let dump = sotrim_cfg::text::print(&program);
        check(case, &program, &dump).err().map(|error| format!("{}: {error}\n{dump}", case.display()))
    };
    let failures: Vec<String> = cases().par_iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
