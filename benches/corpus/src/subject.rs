//! One library for one machine from one kind of input: built, linked twice and run.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde::Deserialize;

use crate::Result;
use crate::cache::{Cache, file_digest, find, run};
use crate::libraries::CorpusLibrary;
use crate::toolchain::{CorpusArch, InputForm, SIZE_FLAGS, name};

pub const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/drivers");
pub const LIBRARY: &str = "libsubject.so";
const INSTRUCTIONS: &str = "instructions";
/// The link to the source, beside a workload's program.
const ROOT: &str = "root";
const STATS: &str = "stats.json";

pub struct CorpusBuild {
    pub library: &'static CorpusLibrary,
    pub arch: CorpusArch,
    pub input: InputForm,
}

/// The sotrim-ld under test.
#[derive(Clone, Debug)]
pub struct LinkerUnderTest {
    pub linker: PathBuf,
    pub digest: String,
    pub flags: Vec<String>,
}

impl LinkerUnderTest {
    /// For the compiler driver.
    pub fn link_flags(&self) -> Vec<String> {
        let own = self
            .flags
            .iter()
            .flat_map(|flag| ["-Xlinker".into(), flag.clone()]);
        own.chain([format!("--ld-path={}", self.linker.display())])
            .collect()
    }
}

/// The part of `--stats` that the tables use.
#[derive(Deserialize)]
pub struct Stats {
    pub output_bytes: u64,
    pub code_bytes: u64,
    pub lifted_bytes: u64,
    pub passes: Vec<PassStats>,
}

impl Stats {
    /// Of the link in `folder`.
    pub fn read(folder: &Path) -> Result<Stats> {
        Ok(serde_json::from_slice(&fs::read(folder.join(STATS))?)?)
    }
}

#[derive(Deserialize)]
pub struct PassStats {
    pub name: String,
    pub rewrites: u64,
}

/// A link by sotrim that has the exports of lld's and printed what lld's printed.
pub struct Measurement {
    pub stats: Stats,
    pub lld_bytes: u64,
    /// Over lld's, both deflated: this link, and one with `--objective=compressed`.
    pub deflated: [f64; 2],
    pub path: PathBuf,
    /// The instructions that the workload ran over those with lld's link, if it is emulated.
    pub instructions: Option<f64>,
}

impl Measurement {
    pub fn ratio(&self) -> f64 {
        self.stats.output_bytes as f64 / self.lld_bytes as f64
    }
}

/// Compiled files, and whether any of them is C++.
#[derive(Debug)]
pub struct Objects {
    pub files: Vec<PathBuf>,
    pub cxx: bool,
}

/// All that does not depend on sotrim.
pub struct Prepared {
    pub root: PathBuf,
    pub objects: Objects,
    /// lld's best options.
    pub recipe: Vec<String>,
    /// The folder of the link to compare with, which is lld's unless it says otherwise.
    pub reference: PathBuf,
    /// The folder of the program, and of what it did with that link.
    pub workload: PathBuf,
    counter: Option<PathBuf>,
}

/// What a workload printed, and how many instructions that took if they were counted.
pub struct WorkloadRun {
    printed: Vec<u8>,
    instructions: String,
}

impl Prepared {
    /// Runs the workload with the library in `folder`.
    pub fn check(&self, subject: &CorpusBuild, folder: &Path) -> Result<WorkloadRun> {
        let run = subject.run(&self.workload, folder, self.counter.as_deref())?;
        if run.printed != fs::read(self.workload.join("expected"))? {
            return Err("the workload prints something else".into());
        }
        Ok(run)
    }

    pub fn check_exports(&self, folder: &Path) -> Result<()> {
        match exports(folder)?
            .symmetric_difference(&exports(&self.reference)?)
            .next()
        {
            Some(name) => Err(format!("only one of the two libraries exports {name}").into()),
            None => Ok(()),
        }
    }
}

impl CorpusBuild {
    pub fn label(&self) -> String {
        format!(
            "{}-{}-{}",
            self.library.name,
            name(self.arch),
            name(self.input)
        )
    }

    /// The root of the library's source.
    pub fn source(&self, cache: &Cache) -> Result<PathBuf> {
        self.library
            .source
            .fetch(self.library.name, self.library.configure, cache)
    }

    /// What both linkers are handed.
    pub fn objects(&self, root: &Path, cache: &Cache) -> Result<Objects> {
        let library = self.library;
        let flags: Vec<_> = self
            .input
            .flags()
            .split_whitespace()
            .chain(library.flags.split_whitespace())
            .collect();
        self.compile(
            &format!("objects-{}", self.label()),
            library.files,
            self.input,
            &flags,
            root,
            cache,
        )
    }

    /// What a link depends on, apart from the linker and its own options.
    pub fn link_key(&self, objects: &Objects) -> impl Debug {
        (objects, SIZE_FLAGS, self.library.exports)
    }

    pub fn prepare(&self, cache: &Cache) -> Result<Prepared> {
        let root = self.source(cache)?;
        let objects = self.objects(&root, cache)?;
        let recipe = if self.input == InputForm::Bitcode {
            self.library.recipe(self.arch)
        } else {
            Vec::new()
        };
        let lld = cache.folder(
            &format!("lld-{}", self.label()),
            (self.link_key(&objects), &recipe),
            |folder| run(&mut self.linker(&objects, &recipe, folder)?).map(drop),
        )?;

        self.with_workload(root, objects, recipe, lld, cache)
    }

    /// Builds the driver, and notes what it does with the library in the folder `reference`.
    pub fn with_workload(
        &self,
        root: PathBuf,
        objects: Objects,
        recipe: Vec<String>,
        reference: PathBuf,
        cache: &Cache,
    ) -> Result<Prepared> {
        let library = self.library;
        // The driver imports what the library exports.
        let exporting = |flag: &&str| flag.starts_with("-fvisibility") || flag.ends_with("_BUILD");
        let flags: Vec<_> = library
            .flags
            .split_whitespace()
            .filter(|flag| !exporting(flag))
            .chain(["-O1"])
            .collect();
        let driver_name = format!("driver-{}-{}", library.name, name(self.arch));
        let driver = self.compile(
            &driver_name,
            library.driver,
            InputForm::Objects,
            &flags,
            &root,
            cache,
        )?;
        let own_args = expand(library.args).filter(|arg| arg.starts_with(DRIVERS));
        let scripts = own_args
            .map(|script| file_digest(script.as_ref()))
            .collect::<Result<Vec<_>>>()?;
        let counter = self
            .arch
            .emulator()
            .first()
            .map(|qemu| instruction_counter(qemu, cache))
            .transpose()?;
        let key = (&driver, &reference, library.args, scripts, &counter);
        let workload = cache.folder(&format!("workload-{}", self.label()), key, |folder| {
            let mut clang = self.arch.compiler(InputForm::Objects, objects.cxx);
            clang
                .args(["-fuse-ld=lld", "-rdynamic"])
                .args(&driver.files)
                .arg(reference.join(LIBRARY));
            run(clang.args(["-lm", "-o"]).arg(folder.join("program")))?;
            std::os::unix::fs::symlink(&root, folder.join(ROOT))?;
            let run = self.run(folder, &reference, counter.as_deref())?;
            fs::write(folder.join(INSTRUCTIONS), run.instructions)?;
            Ok(fs::write(folder.join("expected"), run.printed)?)
        })?;
        Ok(Prepared {
            root,
            objects,
            recipe,
            reference,
            workload,
            counter,
        })
    }

    /// The folder of sotrim's link and its statistics.
    pub fn link(
        &self,
        objects: &Objects,
        candidate: &LinkerUnderTest,
        cache: &Cache,
    ) -> Result<PathBuf> {
        let key = (self.link_key(objects), &candidate.digest, &candidate.flags);
        cache.folder(&format!("sotrim-{}", self.label()), key, |folder| {
            run(self
                .linker(objects, &candidate.link_flags(), folder)?
                .arg(format!("-Wl,--stats={STATS}")))
            .map(drop)
        })
    }

    pub fn measure(&self, candidate: &LinkerUnderTest, cache: &Cache) -> Result<Measurement> {
        let prepared = self.prepare(cache)?;
        let Prepared {
            objects,
            reference: lld,
            workload,
            ..
        } = &prepared;
        let ours = self.link(objects, candidate, cache)?;
        let checked = cache.folder(
            &format!("checked-{}", self.label()),
            (workload, &ours),
            |folder| {
                prepared.check_exports(&ours)?;
                Ok(fs::write(
                    folder.join(INSTRUCTIONS),
                    prepared.check(self, &ours)?.instructions,
                )?)
            },
        )?;
        let count = |folder: &Path| {
            fs::read_to_string(folder.join(INSTRUCTIONS))
                .ok()?
                .parse::<f64>()
                .ok()
        };
        let for_compression = LinkerUnderTest {
            flags: [&candidate.flags[..], &["--objective=compressed".into()]].concat(),
            ..candidate.clone()
        };
        let compressed = self.link(objects, &for_compression, cache)?;
        let lld_deflated = deflated_bytes(lld)?;
        Ok(Measurement {
            deflated: [deflated_bytes(&ours)?, deflated_bytes(&compressed)?]
                .map(|it| it / lld_deflated),
            stats: Stats::read(&ours)?,
            lld_bytes: fs::metadata(lld.join(LIBRARY))?.len(),
            instructions: count(&checked)
                .zip(count(workload))
                .map(|(ours, lld)| ours / lld),
            path: ours.join(LIBRARY),
        })
    }

    pub fn sources(&self, patterns: &str, root: &Path) -> Result<Vec<PathBuf>> {
        let mut sources = expand(patterns)
            .map(|pattern| find(root, &pattern))
            .collect::<Result<Vec<_>>>()?
            .concat();
        for pattern in self.library.exclude.split_whitespace() {
            let pattern = glob::Pattern::new(pattern)?;
            sources.retain(|file| {
                !file
                    .file_name()
                    .is_some_and(|name| pattern.matches_path(name.as_ref()))
            });
        }
        Ok(sources)
    }

    /// Writes the library's version script into `folder`, if it has one, and returns the option for
    /// it.
    pub fn version_script(&self, folder: &Path) -> Result<Option<String>> {
        if self.library.exports.is_empty() {
            return Ok(None);
        }
        let path = folder.join("exports.map");
        fs::write(
            &path,
            format!(
                "{{ global: {}; local: *; }};\n",
                self.library.exports.replace(' ', "; ")
            ),
        )?;
        Ok(Some(format!("-Wl,--version-script={}", path.display())))
    }

    pub fn compile(
        &self,
        name: &str,
        patterns: &str,
        input: InputForm,
        flags: &[&str],
        root: &Path,
        cache: &Cache,
    ) -> Result<Objects> {
        let sources = self.sources(patterns, root)?;
        let is_cxx = |file: &PathBuf| {
            file.extension()
                .is_some_and(|kind| kind == "cc" || kind == "cpp")
        };
        let digests = sources
            .iter()
            .map(|file| file_digest(file))
            .collect::<Result<Vec<_>>>()?;
        let folder = cache.folder(
            name,
            (digests, self.arch.compiler(input, false), flags),
            |folder| {
                sources.iter().enumerate().try_for_each(|(number, file)| {
                    let mut compiler = self.arch.compiler(input, is_cxx(file));
                    let flags = flags
                        .iter()
                        .filter(|flag| is_cxx(file) || !flag.starts_with("-std=c++"));
                    // A relative path keeps the cache's place out of `__FILE__`.
                    compiler
                        .args(flags)
                        .args(["-w", "-fPIC", "-c"])
                        .arg(file.strip_prefix(root).unwrap_or(file));
                    run(compiler
                        .arg("-o")
                        .arg(folder.join(format!("{number:03}.o")))
                        .current_dir(root))
                    .map(drop)
                })
            },
        )?;
        Ok(Objects {
            files: find(&folder, "*.o")?,
            cxx: sources.iter().any(is_cxx),
        })
    }

    /// The command that links a library into `folder`, with lld unless the flags name another
    /// linker.
    pub fn linker(&self, objects: &Objects, flags: &[String], folder: &Path) -> Result<Command> {
        let mut clang = self.arch.compiler(InputForm::Objects, objects.cxx);
        clang
            .arg("-fuse-ld=lld")
            .args(SIZE_FLAGS.split_whitespace());
        if self.input == InputForm::Bitcode {
            clang.arg("-flto");
        }
        clang.args(flags);
        self.finish_link(clang, objects, folder)
    }

    pub fn finish_link(
        &self,
        mut driver: Command,
        objects: &Objects,
        folder: &Path,
    ) -> Result<Command> {
        driver.args(self.version_script(folder)?);
        driver.args(["-shared", &format!("-Wl,-soname,{LIBRARY}")]);
        driver
            .args(&objects.files)
            .args(["-lm", "-o", LIBRARY])
            .current_dir(folder);
        Ok(driver)
    }

    /// The command that runs the program in `workload` with the library in `folder`.
    pub fn workload(&self, workload: &Path, folder: &Path, counter: Option<&Path>) -> Command {
        let root = workload.join(ROOT).display().to_string();
        let mut command = Command::new("timeout");
        command
            .arg("600")
            .args(self.arch.emulator())
            .arg(workload.join("program"))
            .args(expand(self.library.args).map(|arg| arg.replace("{root}", &root)));
        command.env(
            "LD_LIBRARY_PATH",
            format!("{}:{}/lib", folder.display(), self.arch.root()),
        );
        command.envs(counter.map(|plugin| ("QEMU_PLUGIN", plugin)));
        command
    }

    pub fn run(
        &self,
        workload: &Path,
        folder: &Path,
        counter: Option<&Path>,
    ) -> Result<WorkloadRun> {
        let scratch = tempfile::tempdir()?;
        let printed = run(self
            .workload(workload, folder, counter)
            .current_dir(&scratch))?;
        let instructions = counter
            .map(|_| fs::read_to_string(scratch.path().join(INSTRUCTIONS)))
            .transpose()?;
        Ok(WorkloadRun {
            printed,
            instructions: instructions.unwrap_or_default(),
        })
    }
}

/// Builds the plug-in that counts instructions.
fn instruction_counter(qemu: &str, cache: &Cache) -> Result<PathBuf> {
    let banner = String::from_utf8(run(Command::new(qemu).arg("--version"))?)?;
    let major = banner
        .split([' ', '.'])
        .find_map(|word| word.parse::<u32>().ok())
        .ok_or("qemu names no version")?;
    let source = Path::new(DRIVERS).join("count.c");
    let folder = cache.folder("counter", (major, file_digest(&source)?), |folder| {
        let flags = [
            "-O2",
            "-shared",
            "-fPIC",
            "-o",
            "count.so",
            &format!("-DQEMU_MAJOR={major}"),
        ];
        run(Command::new("cc")
            .args(flags)
            .arg(&source)
            .current_dir(folder))
        .map(drop)
    })?;
    Ok(folder.join("count.so"))
}

/// Of the library in `folder`.
pub fn deflated_bytes(folder: &Path) -> Result<f64> {
    let bytes = fs::read(folder.join(LIBRARY))?;
    Ok(miniz_oxide::deflate::compress_to_vec(&bytes, 9).len() as f64)
}

fn expand(list: &str) -> impl Iterator<Item = String> {
    list.split_whitespace()
        .map(|word| word.replace("{drivers}", DRIVERS))
}

fn exports(folder: &Path) -> Result<BTreeSet<String>> {
    let bytes = fs::read(folder.join(LIBRARY))?;
    let file = object::File::parse(&*bytes)?;
    let defined = file
        .dynamic_symbols()
        .filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    defined
        .map(|symbol| Ok(symbol.name()?.to_owned()))
        .collect()
}
