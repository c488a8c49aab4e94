//! DWARF, debug files and `sotrim symbolize`, on the library in `tests/debug`.

mod dwarf;
mod gdb;
mod injected;
mod shrunk;
mod symbolize;

use std::path::{Path, PathBuf};

use crate::support::{Compiler, Linker, Sandbox, Target, words};

const LIBRARY: &str = "libsubject.so";

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/debug")
        .join(name)
}

/// `FILE:LINE` of the line that ends in the comment `marker`.
fn place(marker: &str) -> String {
    let find = |file| {
        let text = std::fs::read_to_string(source(file)).unwrap();
        text.lines()
            .position(|line| line.ends_with(&format!("// {marker}")))
            .map(|line| format!("{file}:{}", line + 1))
    };
    find("subject.c")
        .or(find("other.c"))
        .expect("the marker is there")
}

fn native() -> &'static Target {
    Target::ALL
        .iter()
        .find(|target| target.is_native())
        .unwrap()
}

impl Sandbox {
    /// Compiles the subject, and links it into `folder`.
    #[track_caller]
    fn link_subject(
        &self,
        linker: Linker,
        compiler: Compiler,
        flags: &str,
        folder: &str,
        link_flags: &str,
    ) {
        let flags = format!("-fvisibility=hidden {flags}");
        let objects = ["subject.c", "other.c"]
            .map(|name| self.compile(compiler, source(name), &words(&flags)));
        let lto = if compiler == Compiler::Bitcode {
            "-flto"
        } else {
            ""
        };
        let args = format!(
            "{} {lto} -Wl,--gc-sections,--icf=all {link_flags}",
            objects.join(" ")
        );
        let outcome = self.link(linker, &format!("{folder}/{LIBRARY}"), false, &words(&args));
        assert_eq!(outcome.stderr, "", "{} is not silent", outcome.command);
        outcome.success();
    }
}

/// A folder with `sotrim/libsubject.so`, and `main`, which runs it.
#[track_caller]
fn built(target: &'static Target, compiler: Compiler, flags: &str, link_flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.link_subject(Linker::Sotrim, compiler, flags, "sotrim", link_flags);
    let main = sandbox.compile(Compiler::Clang, source("main.c"), &["-O1", "-g"]);
    sandbox.link_program("main", false, &[&main, "sotrim/libsubject.so"]);
    sandbox
}
