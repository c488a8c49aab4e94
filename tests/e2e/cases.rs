//! Each folder in `tests/cases` is a library, and a program that checks it. Its `about` says what
//! must hold.
//!
//! - `lib*.c`, `lib*.cpp` and `lib.TARGET.S` are the library, and `main.*` is the program.
//! - `*.map` are version scripts. `flags` and `link-flags` are for the library's compiler and
//!   linker.
//! - `targets` and `compilers` list those that the case is for, if not all.
//! - `always` names a target and a compiler that build it for speed on every run, since that build
//!   shows the fault best.
//! - Most of the code must be lifted, unless a line of `opaque` says why not. Before its colon
//!   stand the conditions under which it applies: any of `link` or `shrink`, a target, a compiler
//!   and an option of the compiler.
//! - `uncounted` says in the same way where the case cannot hold with `--instrument`.

use std::path::{Path, PathBuf};

use crate::support::{Compiler, Output, REFERENCE, Sandbox, Target, sample, targets};

/// Options that leave most code opaque, and why.
const OPAQUE_OPTIONS: &[&str] = &[
    // The code computes with its own addresses, or with the stack pointer.
    "-mcmodel=large",
    "-mtrack-speculation",
    // Data, or room for a patch, lies before each function.
    "-fpatchable-function-entry",
    "-fsanitize=kcfi",
    "-fsanitize=function",
    // `shrink` finds the address of a PLT entry taken.
    "-mfentry",
    // On AArch64, `shrink` does not take the barriers for padding.
    "-mharden-sls",
];

macro_rules! cases {
    ($($name:ident)*) => {
        const CASES: &[&str] = &[$(stringify!($name)),*];
        $(#[test]
        fn $name() {
            check(stringify!($name));
        })*
    };
}

cases! {
    arm_literals arm_states asm_fallthrough callee_pops data_in_text flags_live fnptr_identity got_pages interpose_weak jump_tables lsda_twins
    outside_pointers packed_pointers red_zone return_address scratch_registers stack_args symbol_versions
    throw_through tls_sequences constructor_order section_bounds ifuncs tls_models common_weak cxx_groups
    merged_constants gnu_extensions cxx_objects nonlocal_jumps calling_conventions odd_frames machine_state coroutines
    async_cancel cleanup_pads fault_tables file_scope_asm function_alignment label_addresses resumed_traps stack_wipes
    stale_got_slot store_order wide_results
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")
}

fn files_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn every_folder_is_listed() {
    for folder in files_in(&root()) {
        assert!(
            CASES.contains(&folder.replace('-', "_").as_str()),
            "{folder} is not among the cases"
        );
    }
}

struct Case {
    folder: PathBuf,
    files: Vec<String>,
    /// For the compiler, after all others.
    options: &'static str,
    link_options: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum OptimizeFor {
    Speed,
    Size,
}

/// Options that change what compiled code may be assumed to do.
#[test]
fn unusual_compiler_options() {
    use Compiler::{Clang, Gcc};
    let builds = [
        (
            "odd-frames",
            &Target::X86_64,
            Gcc,
            "-Os -mforce-indirect-call -fcf-protection",
        ),
        (
            "odd-frames",
            &Target::X86_64,
            Gcc,
            "-fstack-clash-protection -mindirect-branch=thunk",
        ),
        (
            "throw-through",
            &Target::X86_64,
            Gcc,
            "-O3 -mcmodel=large -ftrivial-auto-var-init=pattern",
        ),
        ("ifuncs", &Target::X86_64, Gcc, "-pg -mfentry"),
        (
            "cxx-objects",
            &Target::I686,
            Clang,
            "-fsanitize=kcfi -ffunction-sections",
        ),
        (
            "cxx-objects",
            &Target::X86_64,
            Clang,
            "-fsanitize=function -fsanitize-trap=function",
        ),
        (
            "calling-conventions",
            &Target::X86_64,
            Clang,
            "-mretpoline -fzero-call-used-regs=used-gpr",
        ),
        (
            "odd-frames",
            &Target::AARCH64,
            Gcc,
            "-mtrack-speculation -fpatchable-function-entry=3,1",
        ),
        (
            "machine-state",
            &Target::AARCH64,
            Clang,
            "-mno-outline-atomics -mcmodel=tiny -mharden-sls=all",
        ),
        ("ifuncs", &Target::ARM, Gcc, "-marm -mlong-calls"),
    ];
    for (name, target, compiler, options) in builds
        .into_iter()
        .filter(|build| targets().contains(&build.1))
    {
        eprintln!("{name} for {}: {compiler:?}, {options}", target.name);
        Case {
            options,
            ..Case::named(name)
        }
        .check(target, compiler, OptimizeFor::Speed);
    }
}

/// Where Debian has compiler-rt, its personality routine is linked in, as the NDK does.
#[test]
fn cleanups_with_compiler_rt() {
    for target in targets().into_iter().filter(|target| target.is_native()) {
        // compiler-rt's start files take the address of `.eh_frame`, and then `shrink` lifts
        // nothing.
        let link_options = "--rtlib=compiler-rt --unwindlib=libgcc -nostartfiles";
        let case = Case {
            options: "-DOWN_PERSONALITY",
            link_options,
            ..Case::named("cleanup-pads")
        };
        case.check(target, Compiler::Clang, OptimizeFor::Size);
    }
}

fn check(name: &str) {
    let case = Case::named(name);
    for target in targets()
        .into_iter()
        .filter(|target| case.allows("targets", target.name))
    {
        // The name spreads the cases over the builds, and the target moves each on by one.
        let turn = name.bytes().map(usize::from).sum::<usize>() + target.number();
        let builds = case.builds();
        let chosen = sample::in_turn(name, &builds, turn);
        for &(compiler, goal) in &builds {
            let is_always = goal == OptimizeFor::Speed
                && case.words("always") == [target.name, compiler.name()];
            if is_always || chosen.contains(&(compiler, goal)) {
                eprintln!("{name} for {}: {compiler:?}, {goal:?}", target.name);
                case.check(target, compiler, goal);
            }
        }
    }
}

impl Case {
    fn named(name: &str) -> Case {
        let folder = root().join(name.replace('_', "-"));
        Case {
            files: files_in(&folder),
            folder,
            options: "",
            link_options: "",
        }
    }

    fn text(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).unwrap_or_default()
    }

    fn words(&self, file: &str) -> Vec<String> {
        self.text(file)
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    /// Whether the list in `file` has `name`, or there is no list.
    fn allows(&self, file: &str, name: &str) -> bool {
        let listed = self.words(file);
        listed.is_empty() || listed.iter().any(|word| word == name)
    }

    fn builds(&self) -> Vec<(Compiler, OptimizeFor)> {
        let all = [OptimizeFor::Size, OptimizeFor::Speed]
            .into_iter()
            .flat_map(|goal| Compiler::ALL.map(|compiler| (compiler, goal)));
        all.filter(|(compiler, _)| self.allows("compilers", compiler.name()))
            .collect()
    }

    fn paths(&self, test: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        self.files
            .iter()
            .filter(|file| test(file))
            .map(|file| self.folder.join(file))
            .collect()
    }

    /// Compiles the library, and returns the arguments that link it.
    fn compile(&self, sandbox: &Sandbox, compiler: Compiler, goal: OptimizeFor) -> Vec<String> {
        let (level, packing) = match (goal, compiler) {
            (OptimizeFor::Speed, _) => ("-O2", None),
            (OptimizeFor::Size, Compiler::Gcc) => {
                ("-Os", Some("-Wl,-s,-z,pack-relative-relocs,-z,now"))
            }
            (OptimizeFor::Size, _) => ("-Oz", Some("-Wl,-s,-z,pack-relative-relocs,-z,now")),
        };
        let own = self.words("flags");
        let own = own
            .iter()
            .map(String::as_str)
            .chain(self.options.split_whitespace());
        let flags: Vec<&str> = [level].into_iter().chain(own).collect();
        let assembly = format!("lib.{}.S", sandbox.target.name);
        let sources = self.paths(|file| {
            file.starts_with("lib")
                && (file.ends_with(".c") || file.ends_with(".cpp") || file == assembly)
        });
        let mut args: Vec<String> = sources
            .iter()
            .map(|source| sandbox.compile(compiler, source, &flags))
            .collect();
        args.extend(
            ["-Wl,--gc-sections", "-lm"]
                .into_iter()
                .chain(packing)
                .map(str::to_owned),
        );
        args.extend(compiler.link_flag());
        args.extend(
            self.paths(|file| file.ends_with(".map"))
                .iter()
                .map(|map| format!("-Wl,--version-script={}", map.display())),
        );
        args.extend(self.words("link-flags"));
        args.extend(self.link_options.split_whitespace().map(str::to_owned));
        args
    }

    fn check(&self, target: &'static Target, compiler: Compiler, goal: OptimizeFor) {
        let sandbox = Sandbox::new(target);
        let is_cxx = self.files.iter().any(|file| file.ends_with(".cpp"));
        let args = self.compile(&sandbox, compiler, goal);
        sandbox.link_reference(is_cxx, &args);
        let main = sandbox.compile(
            Compiler::Clang,
            &self.paths(|file| file.starts_with("main."))[0],
            &["-O1"],
        );
        sandbox.link_program("program", is_cxx, &[&main, REFERENCE, "-lm"]);
        let expected = sandbox.run("program", "lld").success();

        let mut outputs = vec![Output::Default, Output::Stress, Output::Shrunk];
        // A run instruments each case on every other target.
        let turn = self.folder.file_name().unwrap().len() + target.number();
        let is_counted = sample::in_turn("counting", &[true, false], turn).contains(&true);
        if is_counted && !self.excuses("uncounted", ["link", target.name, compiler.name()]) {
            outputs.push(Output::Counting);
        }
        for output in outputs {
            sandbox.produce(output, is_cxx, &args);
            assert_eq!(
                sandbox.run("program", output.folder()).success(),
                expected,
                "{output:?} prints something else"
            );
        }
        for (output, step) in [(Output::Default, "link"), (Output::Shrunk, "shrink")] {
            let may_be_opaque = self.has_opaque_options()
                || self.excuses("opaque", [step, target.name, compiler.name()]);
            if !may_be_opaque {
                sandbox.assert_lifted(output);
            }
        }
    }

    fn has_opaque_options(&self) -> bool {
        self.options
            .split_whitespace()
            .any(|option| OPAQUE_OPTIONS.iter().any(|it| option.starts_with(it)))
    }

    fn excuses(&self, file: &str, build: [&str; 3]) -> bool {
        self.text(file).lines().any(|line| {
            let (conditions, _reason) = line.split_once(": ").expect("each line gives a reason");
            let holds = |condition| {
                build.contains(&condition) || self.options.split(' ').any(|it| it == condition)
            };
            conditions.split(' ').all(holds)
        })
    }
}
