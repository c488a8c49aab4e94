//! Random programs from csmith must print the same checksums from sotrim's link as from lld's.
//!
//! Programs go into one library by the batch, which is cheap and gives the passes duplicates to
//! find. A batch's seeds, compiler and [options](options) follow from its number and its target. Its objects and lld's results are
//! cached, so a second run only links.
//!
//! A run takes a sample of small batches. `SOTRIM_CSMITH=1000` takes large ones, until that many
//! programs have run on each target. `SOTRIM_CSMITH=1000..3000` leaves out the first thousand.

mod options;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::support::{Compiler, Linker, Sandbox, Target, execute, sample, targets};

#[path = "../../../src/link/search/llvm_options.rs"]
mod llvm_options;

const GENERATOR: &str = "--no-argc --concise --max-funcs 6 --max-block-depth 3 --max-block-size 4 \
    --max-expr-complexity 7 --max-array-dim 2 --max-array-len-per-dim 5 --max-struct-fields 6";

/// Many seeds give a program that does next to nothing, and a few give one that takes seconds to
/// compile.
const SOURCE_BYTES: Range<usize> = 8_000..50_000;

/// How many batches a run takes for each target, how many it picks those from, and the programs in
/// each.
const SAMPLED_BATCHES: usize = 3;
const ALL_BATCHES: usize = 24;
const SMALL_BATCH: usize = 4;
const LARGE_BATCH: usize = 25;

/// More than any batch tries.
const SEEDS_PER_BATCH: usize = 1000;

const LIBRARY: &str = "libprograms.so";

fn fixture(name: &str) -> String {
    format!("{}/tests/csmith/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// How a batch becomes a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum LinkMethod<'a> {
    Lld,
    /// lld's link, through `sotrim shrink`.
    Shrunk,
    Sotrim(&'a [&'a str]),
}

struct Batch {
    target: &'static Target,
    number: usize,
    size: usize,
}

impl Batch {
    /// No two batches share it, even on different targets.
    fn seed(&self) -> usize {
        self.number * Target::ALL.len() + self.target.number()
    }

    fn build(&self) -> (Compiler, Vec<&'static str>) {
        let compiler = Compiler::ALL[self.number % Compiler::ALL.len()];
        let flags = options::choose(self.target, compiler, self.seed() as u64);
        (compiler, flags)
    }

    /// csmith points into packed structs, and on ARM it is up to the layout whether such a pointer
    /// faults.
    fn generator(&self) -> String {
        format!(
            "{GENERATOR}{}",
            if *self.target == Target::ARM {
                " --no-packed-struct"
            } else {
                ""
            }
        )
    }

    /// The folder with the sources, the objects, the program that runs them, and what it prints
    /// from lld's link.
    fn cached(&self) -> PathBuf {
        let mut key = DefaultHasher::new();
        let fixtures = ["prelude.h", "main.c"].map(|name| std::fs::read(fixture(name)).unwrap());
        (
            self.generator(),
            SOURCE_BYTES,
            format!("{:?} {:?}", self.build(), self.target),
            self.size,
            fixtures,
        )
            .hash(&mut key);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("csmith");
        let folder = cache.join(format!(
            "{}-{}-{:x}",
            self.target.name,
            self.number,
            key.finish()
        ));
        if !folder.exists() {
            let sandbox = Sandbox::new(self.target);
            self.prepare(&sandbox);
            std::fs::create_dir_all(cache).unwrap();
            std::fs::rename(sandbox.path(""), &folder).unwrap();
        }
        folder
    }

    fn prepare(&self, sandbox: &Sandbox) {
        let mut programs = Vec::new();
        let mut seed = self.seed() * SEEDS_PER_BATCH;
        while programs.len() < self.size {
            seed += 1;
            let mut csmith = sandbox.command("csmith");
            csmith
                .args(["--seed", &seed.to_string()])
                .args(self.generator().split_whitespace());
            let source = execute(&csmith).success();
            if SOURCE_BYTES.contains(&source.len()) {
                programs.push((seed.to_string(), source));
            }
        }
        let (compiler, flags) = self.build();
        let prelude = fixture("prelude.h");
        for (seed, source) in &programs {
            let (file, rename) = (format!("{seed}.c"), format!("-Dmain=program_{seed}"));
            sandbox.write(&file, source);
            let own = ["-I/usr/include/csmith", "-include", &prelude, &rename];
            sandbox.compile(compiler, &file, &[&flags[..], &own].concat());
        }
        let seeds: Vec<_> = programs.into_iter().map(|(seed, _)| seed).collect();
        let main = sandbox.compile(Compiler::Clang, fixture("main.c"), &["-O1"]);
        sandbox.link_program("program", false, &[&main]);
        sandbox.write(
            "expected",
            self.link_and_run(sandbox, &sandbox.path(""), &seeds, LinkMethod::Lld),
        );
        sandbox.write("seeds", seeds.join(" "));
    }

    fn link_and_run(
        &self,
        sandbox: &Sandbox,
        from: &Path,
        seeds: &[String],
        way: LinkMethod<'_>,
    ) -> String {
        let (linker, flags) = if let LinkMethod::Sotrim(flags) = way {
            (Linker::Sotrim, flags)
        } else {
            (Linker::Lld, &["-s"][..])
        };
        let mut args: Vec<_> = seeds
            .iter()
            .map(|seed| from.join(format!("{seed}.o")).display().to_string())
            .collect();
        args.extend(flags.iter().map(|flag| format!("-Wl,{flag}")));
        args.extend(self.build().0.link_flag());
        sandbox.link(linker, LIBRARY, false, &args).success();
        if way == LinkMethod::Shrunk {
            sandbox
                .sotrim(&format!(
                    "shrink {LIBRARY} -o {LIBRARY} --verify --loader=glibc-2.36"
                ))
                .success();
        }
        execute(
            sandbox
                .runner(from.join("program").to_str().unwrap(), "")
                .args(seeds),
        )
        .success()
    }

    /// For some batches of bitcode, two links that share out at random the options that
    /// `--effort=max` may pass to LLVM.
    fn searched_options(&self) -> Vec<Vec<String>> {
        if self.build().0 != Compiler::Bitcode || !self.number.is_multiple_of(4) {
            return Vec::new();
        }
        let mut random = fastrand::Rng::with_seed(self.number as u64);
        let mut links = vec![Vec::new(); 2];
        for alternatives in llvm_options::PROMISING.iter().chain(llvm_options::OTHERS) {
            links[random.usize(..2)].push(format!(
                "-mllvm={}",
                alternatives[random.usize(..alternatives.len())]
            ));
        }
        links
    }

    /// Returns how many programs ran to their end.
    fn check(&self) -> usize {
        let (folder, sandbox) = (self.cached(), Sandbox::new(self.target));
        let [expected, seeds] =
            ["expected", "seeds"].map(|name| std::fs::read_to_string(folder.join(name)).unwrap());
        let seeds: Vec<_> = seeds.split(' ').map(str::to_owned).collect();
        let searched = self.searched_options();
        let mut links = vec![
            vec!["--verify", "--icf=all", "--gc-sections"],
            vec!["--verify", "--icf=safe", "--stress"],
        ];
        for options in &searched {
            links.push(
                options
                    .iter()
                    .map(String::as_str)
                    .chain(["--verify"])
                    .collect(),
            );
        }
        for way in links
            .iter()
            .map(|flags| LinkMethod::Sotrim(flags))
            .chain([LinkMethod::Shrunk])
        {
            let actual = self.link_and_run(&sandbox, &folder, &seeds, way);
            let differing: Vec<_> = actual
                .lines()
                .zip(expected.lines())
                .filter(|(ours, theirs)| ours != theirs)
                .collect();
            assert!(
                actual == expected,
                "{:?} of {} with {way:?}: {differing:#?}",
                self.build(),
                folder.display()
            );
        }
        expected
            .lines()
            .filter(|line| line.contains("checksum"))
            .count()
    }
}

/// Returns how many programs ran to their end.
fn check_batches(target: &'static Target, numbers: Range<usize>, size: usize) -> usize {
    let programs = numbers.len() * size;
    let batches = numbers.clone().into_par_iter().map(|number| Batch {
        target,
        number,
        size,
    });
    let finished = batches.map(|batch| batch.check()).sum();
    eprintln!(
        "{}: the {programs} programs of batches {numbers:?} agree, and {finished} ran to their end",
        target.name
    );
    finished
}

#[test]
fn programs_print_the_same_checksums() {
    let wanted = sample::range("SOTRIM_CSMITH");
    for target in targets() {
        let (numbers, size) = match &wanted {
            Some(Range { start, end }) => {
                (start / LARGE_BATCH..end.div_ceil(LARGE_BATCH), LARGE_BATCH)
            }
            None => (
                sample::window(target.name, SAMPLED_BATCHES, ALL_BATCHES),
                SMALL_BATCH,
            ),
        };
        let programs = numbers.len() * size;
        let finished = check_batches(target, numbers, size);
        assert!(finished * 2 >= programs, "most programs do not finish");
    }
}

/// The first tests a high byte that it has just computed. The second keeps the address of the GOT
/// across a callee that starts with no-ops.
#[test]
fn batches_that_once_raised_false_alarms_pass() {
    for number in [124, 127] {
        let finished = check_batches(&Target::I686, number..number + 1, LARGE_BATCH);
        assert!(finished * 2 >= LARGE_BATCH, "most programs do not finish");
    }
}
