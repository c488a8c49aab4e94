//! One library for one machine from one kind of input: built, linked twice and run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use serde::Deserialize;

use crate::Result;
use crate::cache::{Cache, file_digest, find, run};
use crate::libraries::Library;
use crate::toolchain::{Arch, Input, SIZE_FLAGS, name};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/drivers");
const LIBRARY: &str = "libsubject.so";

pub struct Subject {
    pub library: &'static Library,
    pub arch: Arch,
    pub input: Input,
}

/// The sotrim-ld under test.
#[derive(Debug)]
pub struct Candidate {
    pub linker: PathBuf,
    pub digest: String,
    pub flags: Vec<String>,
}

/// The part of `--stats` that the tables use.
#[derive(Deserialize)]
pub struct Stats {
    pub output_bytes: u64,
    pub code_bytes: u64,
    pub lifted_bytes: u64,
    pub passes: Vec<PassStats>,
}

#[derive(Deserialize)]
pub struct PassStats {
    pub name: String,
    pub bytes_saved: i64,
}

/// A link by sotrim that has the exports of lld's and printed what lld's printed.
pub struct Measurement {
    pub stats: Stats,
    pub lld_bytes: u64,
    pub path: PathBuf,
}

impl Measurement {
    pub fn ratio(&self) -> f64 {
        self.stats.output_bytes as f64 / self.lld_bytes as f64
    }
}

/// Compiled files, and whether any of them is C++.
#[derive(Debug)]
struct Objects {
    files: Vec<PathBuf>,
    cxx: bool,
}

impl Subject {
    pub fn label(&self) -> String {
        format!("{}-{}-{}", self.library.name, name(self.arch), name(self.input))
    }

    pub fn measure(&self, candidate: &Candidate, cache: &Cache) -> Result<Measurement> {
        let (library, label) = (self.library, self.label());
        let root = library.source.fetch(library.name, cache)?;
        let flags: Vec<_> = self.input.flags().split_whitespace().chain(library.flags.split_whitespace()).collect();
        let objects = self.compile(&format!("objects-{label}"), library.files, self.input, &flags, &root, cache)?;

        let recipe =
            if self.input == Input::Bitcode { library.recipes[self.arch as usize].flags() } else { Vec::new() };
        let link_key = (&objects, SIZE_FLAGS, library.exports);
        let lld = cache
            .folder(&format!("lld-{label}"), (link_key, &recipe), |folder| self.link(&objects, &recipe, folder))?;

        // The driver imports what the library exports.
        let exporting = |flag: &&str| flag.starts_with("-fvisibility") || flag.ends_with("_BUILD");
        let flags: Vec<_> = library.flags.split_whitespace().filter(|flag| !exporting(flag)).chain(["-O1"]).collect();
        let driver_name = format!("driver-{}-{}", library.name, name(self.arch));
        let driver = self.compile(&driver_name, library.driver, Input::Objects, &flags, &root, cache)?;
        let own_args = expand(library.args).filter(|arg| arg.starts_with(DRIVERS));
        let scripts = own_args.map(|script| file_digest(script.as_ref())).collect::<Result<Vec<_>>>()?;
        let workload =
            cache.folder(&format!("workload-{label}"), (&driver, &lld, library.args, scripts), |folder| {
                let mut clang = self.arch.compiler(Input::Objects, objects.cxx);
                clang.args(["-fuse-ld=lld", "-rdynamic"]).args(&driver.files).arg(lld.join(LIBRARY));
                run(clang.args(["-lm", "-o"]).arg(folder.join("program")))?;
                Ok(fs::write(folder.join("expected"), self.run(folder, &lld)?)?)
            })?;

        let ours =
            cache.folder(&format!("sotrim-{label}"), (&workload, &candidate.digest, &candidate.flags), |folder| {
                let mut flags =
                    vec![format!("--ld-path={}", candidate.linker.display()), "-Wl,--stats=stats.json".into()];
                flags.extend(candidate.flags.iter().flat_map(|flag| ["-Xlinker".into(), flag.clone()]));
                self.link(&objects, &flags, folder)?;
                if let Some(name) = exports(folder)?.symmetric_difference(&exports(&lld)?).next() {
                    return Err(format!("only one of the two libraries exports {name}").into());
                }
                if self.run(&workload, folder)? != fs::read(workload.join("expected"))? {
                    return Err("the workload prints something else".into());
                }
                Ok(())
            })?;
        Ok(Measurement {
            stats: serde_json::from_slice(&fs::read(ours.join("stats.json"))?)?,
            lld_bytes: fs::metadata(lld.join(LIBRARY))?.len(),
            path: ours.join(LIBRARY),
        })
    }

    fn compile(
        &self,
        name: &str,
        patterns: &str,
        input: Input,
        flags: &[&str],
        root: &Path,
        cache: &Cache,
    ) -> Result<Objects> {
        let mut sources = expand(patterns).map(|pattern| find(root, &pattern)).collect::<Result<Vec<_>>>()?.concat();
        for pattern in self.library.exclude.split_whitespace() {
            let pattern = glob::Pattern::new(pattern)?;
            sources.retain(|file| !file.file_name().is_some_and(|name| pattern.matches_path(name.as_ref())));
        }
        let is_cxx = |file: &PathBuf| file.extension().is_some_and(|kind| kind == "cc" || kind == "cpp");
        let digests = sources.iter().map(|file| file_digest(file)).collect::<Result<Vec<_>>>()?;
        let folder = cache.folder(name, (digests, self.arch.compiler(input, false), flags), |folder| {
            sources.iter().enumerate().try_for_each(|(number, file)| {
                let mut compiler = self.arch.compiler(input, is_cxx(file));
                // A relative path keeps the cache's place out of `__FILE__`.
                compiler.args(flags).args(["-w", "-fPIC", "-c"]).arg(file.strip_prefix(root).unwrap_or(file));
                run(compiler.arg("-o").arg(folder.join(format!("{number:03}.o"))).current_dir(root)).map(drop)
            })
        })?;
        Ok(Objects { files: find(&folder, "*.o")?, cxx: sources.iter().any(is_cxx) })
    }

    fn link(&self, objects: &Objects, flags: &[String], folder: &Path) -> Result<()> {
        let mut clang = self.arch.compiler(Input::Objects, objects.cxx);
        clang.args(["-fuse-ld=lld", "-shared", &format!("-Wl,-soname,{LIBRARY}")]).args(SIZE_FLAGS.split_whitespace());
        clang.args((self.input == Input::Bitcode).then_some("-flto")).args(flags);
        if !self.library.exports.is_empty() {
            let script = format!("{{ global: {}; local: *; }};\n", self.library.exports.replace(' ', "; "));
            fs::write(folder.join("exports.map"), script)?;
            clang.arg("-Wl,--version-script=exports.map");
        }
        run(clang.args(&objects.files).args(["-lm", "-o", LIBRARY]).current_dir(folder)).map(drop)
    }

    /// What the program in `workload` prints with the library in `folder`.
    fn run(&self, workload: &Path, folder: &Path) -> Result<Vec<u8>> {
        let scratch = tempfile::tempdir()?;
        let mut command = Command::new("timeout");
        command.arg("600").args(self.arch.emulator()).arg(workload.join("program")).args(expand(self.library.args));
        run(command
            .env("LD_LIBRARY_PATH", format!("{}:{}/lib", folder.display(), self.arch.root()))
            .current_dir(&scratch))
    }
}

fn expand(list: &str) -> impl Iterator<Item = String> {
    list.split_whitespace().map(|word| word.replace("{drivers}", DRIVERS))
}

fn exports(folder: &Path) -> Result<BTreeSet<String>> {
    let bytes = fs::read(folder.join(LIBRARY))?;
    let file = object::File::parse(&*bytes)?;
    let defined = file.dynamic_symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    defined.map(|symbol| Ok(symbol.name()?.to_owned())).collect()
}
