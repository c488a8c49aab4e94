//! Each hardening or errata option of the compilers keeps its effect through a link and through
//! `shrink`.
//!
//! A folder of `tests/hardening` holds a library and a program that probes it. Each row of
//! `options.rs` builds that library with an option. Its effects must hold for lld's link and for
//! each of sotrim's outputs, and the first must not hold without the option, which shows that the
//! check can fail. `SOTRIM_TEST_OPTION=TEXT` picks the rows that contain TEXT.

mod cortex_a8;
mod effects;
mod options;
mod row;
mod shapes;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use effects::Built;
use row::HardeningRow;

use crate::support::{Compiler, LIBRARY, Linker, Output, Sandbox, Target, targets, words};

macro_rules! subjects {
    ($($name:ident: $rows:ident)*) => {
        const ALL_ROWS: &[&[HardeningRow]] = &[$(options::$rows),*];
        $(#[test]
        fn $name() {
            check(stringify!($name), options::$rows);
        })*
    };
}

subjects! {
    calls: CALLS checks: CHECKS classes: CLASSES code: CODE overflow: OVERFLOW probes: PROBES returns: RETURNS
    tracing: TRACING wipes: WIPES
}

#[test]
fn every_option_is_documented() {
    let page = include_str!("../../../docs/hardening.md");
    for row in ALL_ROWS.iter().copied().flatten() {
        let option = match words(row.options)[0] {
            "-DSAFE_VALUES" => "__builtin_speculation_safe_value",
            first => first.split('=').next().unwrap(),
        };
        assert!(
            page.contains(&format!("`{option}")),
            "{option} is not in the page"
        );
    }
}

/// sotrim cannot give these protections, so it must not accept the options that ask for them.
#[test]
fn other_linker_options_are_refused() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let object = sandbox.object(
        Compiler::Clang,
        "lib.c",
        "int answer(void) { return 42; }",
        "",
    );
    let keywords = ["retpolineplt", "pac-plt"];
    let keywords = keywords.map(|keyword| format!("-z {keyword}"));
    for option in keywords
        .iter()
        .map(String::as_str)
        .chain(["--execute-only"])
    {
        let outcome = sandbox.ld(&format!("{object} -o lib.so {option}"));
        let name = words(option).pop().unwrap();
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains(name),
            "{outcome:?}"
        );
    }
}

/// Goes on after a row fails, so that one run names every option that is lost.
fn check(name: &str, rows: &[HardeningRow]) {
    let wanted = std::env::var("SOTRIM_TEST_OPTION").unwrap_or_default();
    let mut failed = Vec::new();
    for target in targets() {
        let mut subject = ProbedLibrary::new(name, target);
        for (turn, row) in rows.iter().enumerate() {
            if !row.has_turn(target, turn) || !row.options.contains(&wanted) {
                continue;
            }
            for &compiler in Compiler::in_turn(row.compilers, turn + target.number()) {
                let build = format!("{} {} {}", target.name, compiler.name(), row.options);
                eprintln!("{build}");
                if catch_unwind(AssertUnwindSafe(|| subject.check(row, compiler))).is_err() {
                    failed.push(build);
                }
            }
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

/// A library and its program, for one target.
struct ProbedLibrary {
    folder: PathBuf,
    /// Holds the program, and the libraries that are built without a row's options.
    plain: Sandbox,
    plain_folders: BTreeSet<String>,
}

impl ProbedLibrary {
    fn new(name: &str, target: &'static Target) -> ProbedLibrary {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/hardening")
            .join(name);
        ProbedLibrary {
            folder,
            plain: Sandbox::new(target),
            plain_folders: BTreeSet::new(),
        }
    }

    /// Compiles the library, and returns the arguments that link it. The start files are left out,
    /// since they are built without the options.
    fn compile(
        &self,
        sandbox: &Sandbox,
        row: &HardeningRow,
        compiler: Compiler,
        options: &str,
    ) -> Vec<String> {
        let flags = [&["-O2"], &words(row.base)[..], &words(options)].concat();
        let library = if self.folder.join("lib.cpp").exists() {
            "lib.cpp"
        } else {
            "lib.c"
        };
        let mut args = vec![
            sandbox.compile(compiler, self.folder.join(library), &flags),
            "-nostartfiles".into(),
        ];
        args.extend(
            row.extra_source
                .map(|source| sandbox.compile(compiler, self.folder.join(source), &flags)),
        );
        args.extend(compiler.link_flag());
        args
    }

    /// Builds the library without the row's options, unless an earlier row did, and returns its
    /// folder.
    fn plain_folder(&mut self, row: &HardeningRow, compiler: Compiler) -> String {
        // What a check says of clang's objects, it says of its bitcode.
        let compiler = if compiler == Compiler::Bitcode {
            Compiler::Clang
        } else {
            compiler
        };
        let folder = [
            compiler.name(),
            row.base,
            row.extra_source.unwrap_or_default(),
        ]
        .concat()
        .replace(' ', "");
        if !self.plain_folders.contains(&folder) {
            let library = format!("{folder}/{LIBRARY}");
            self.plain
                .link(
                    Linker::Lld,
                    &library,
                    false,
                    &self.compile(&self.plain, row, compiler, ""),
                )
                .success();
            if self.plain_folders.is_empty() {
                let main =
                    self.plain
                        .compile(Compiler::Clang, self.folder.join("main.c"), &["-O1"]);
                self.plain
                    .link_program("program", false, &[&main, &library, "-Wl,-z,now"]);
            }
            self.plain_folders.insert(folder.clone());
        }
        folder
    }

    fn check(&mut self, row: &HardeningRow, compiler: Compiler) {
        let folder = self.plain_folder(row, compiler);
        let first = &row.effects[0];
        assert!(
            first
                .check(&Built::new(&self.plain, &folder, compiler))
                .is_err(),
            "{first:?} holds without the option"
        );

        let sandbox = Sandbox::new(self.plain.target);
        std::fs::hard_link(self.plain.path("program"), sandbox.path("program")).unwrap();
        let mut args = self.compile(&sandbox, row, compiler, row.options);
        args.extend(words(row.link_options).into_iter().map(str::to_owned));
        sandbox.link_reference(false, &args);
        let expected = observe(row, &Built::new(&sandbox, "lld", compiler))
            .unwrap_or_else(|fault| panic!("the test is at fault: {fault}"));

        let mut faults = Vec::new();
        for output in Output::COMPACTED {
            sandbox.produce(output, false, &args);
            match observe(row, &Built::new(&sandbox, output.folder(), compiler)) {
                Ok(seen) if seen == expected => {}
                Ok(seen) => faults.push(format!("{output:?} prints {seen:?} for {expected:?}")),
                Err(fault) => faults.push(format!("{output:?}: {fault}")),
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
        for output in Output::COMPACTED {
            if output != Output::Stress && row.opaque.is_none() {
                sandbox.assert_lifted(output);
            }
        }
    }
}

/// Runs the workload and checks the row's effects. Returns all that the program printed.
fn observe(row: &HardeningRow, built: &Built) -> Result<String, String> {
    let mut printed = built.run("")?;
    for effect in row.effects {
        printed += &effect
            .check(built)
            .map_err(|fault| format!("{effect:?}: {fault}"))?;
    }
    Ok(printed)
}
