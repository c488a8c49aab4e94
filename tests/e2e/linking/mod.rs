//! A link means what it means to the linker that the compiler driver would have run.

mod bare_libraries;
mod executables;
mod fat_objects;
mod gcc_lto;
mod like_gnu;
mod no_unwind_tables;
mod options;
mod properties;
mod scripts;
mod unloaded;

use goblin::elf::Elf;

use crate::support::{Compiler, Interface, Outcome, SOTRIM_LD, Sandbox, Target, execute, words};

fn sandbox() -> Sandbox {
    Sandbox::new(&Target::X86_64)
}

/// Links through gcc, with GNU ld into `gnu/` and with sotrim under its name into `sotrim/`.
fn gcc_link(sandbox: &Sandbox, folder: &str, args: &str) -> Outcome {
    std::fs::create_dir_all(sandbox.path(folder)).unwrap();
    let mut gcc = sandbox.driver(Compiler::Gcc, false);
    if folder == "sotrim" {
        if std::fs::create_dir(sandbox.path("tools")).is_ok() {
            std::os::unix::fs::symlink(SOTRIM_LD, sandbox.path("tools/ld")).unwrap();
        }
        gcc.args(["-B", "tools", "-Wl,--verify"]);
    }
    execute(gcc.args(words(&format!(
        "-shared -Wl,-soname,libsubject.so -o {folder}/libsubject.so {args}"
    ))))
}

/// Asserts that both links have one interface, and that `run` returns `expected` from each.
#[track_caller]
fn assert_like_gnu(sandbox: &Sandbox, args: &str, definitions: &str, expected: i32) -> Interface {
    for folder in ["gnu", "sotrim"] {
        gcc_link(sandbox, folder, args).success();
    }
    let interface = sandbox.interface("sotrim/libsubject.so");
    interface.assert_matches(&sandbox.interface("gnu/libsubject.so"));
    sandbox.link_caller(definitions, "gnu/libsubject.so");
    for folder in ["gnu", "sotrim"] {
        assert_eq!(
            sandbox.run("caller", folder).success(),
            expected.to_string(),
            "{folder}'s link of {args}"
        );
    }
    interface
}

/// The contents of the section with this name.
fn section(library: &[u8], name: &str) -> Option<Vec<u8>> {
    let elf = Elf::parse(library).unwrap();
    let header = elf
        .section_headers
        .iter()
        .find(|it| elf.shdr_strtab.get_at(it.sh_name) == Some(name))?;
    Some(library[header.file_range()?].to_vec())
}

/// The value of a symbol of `.symtab`.
fn address(library: &[u8], name: &str) -> Option<u64> {
    let elf = Elf::parse(library).unwrap();
    elf.syms
        .iter()
        .find(|symbol| elf.strtab.get_at(symbol.st_name) == Some(name))
        .map(|symbol| symbol.st_value)
}

fn count(bytes: &[u8], text: &str) -> usize {
    bytes
        .windows(text.len())
        .filter(|window| *window == text.as_bytes())
        .count()
}

#[track_caller]
fn assert_refused(outcome: Outcome, code: i32, message: &str) {
    assert!(
        outcome.code == Some(code) && outcome.stderr.contains(message),
        "expected {code}, {message:?}: {outcome:?}"
    );
}
