//! Builds each library once as portable bitcode, installs it for each machine, and compares it with
//! a native build.

mod cxx;
mod mips;
mod recompiled;
mod timing;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rayon::prelude::*;

use crate::Result;
use crate::cache::{Cache, file_digest, find, run};
use crate::libraries::CorpusLibrary;
use crate::subject::{CorpusBuild, LIBRARY, LinkerUnderTest};
use crate::toolchain::{CorpusArch, InputForm, SIZE_FLAGS, name};

const NAMES: [&str; 4] = ["lua", "doom", "zstd", "sqlite"];
/// Both builds get these, so that neither has assembly or intrinsics.
const PLAIN_C: &str = "-DZSTD_DISABLE_ASM -DZSTD_NO_INTRINSICS -DDYNAMIC_BMI2=0";
const MOST_RATIO: f64 = 1.05;
const MOST_RATIO_OF_CXX: f64 = 1.10;

/// The folders of two libraries that print the same, and of the program that drives them.
struct NativeAndInstalled {
    subject: CorpusBuild,
    native: PathBuf,
    installed: PathBuf,
    workload: PathBuf,
}

struct Matrix<'a> {
    sotrim: PathBuf,
    candidate: &'a LinkerUnderTest,
    cache: &'a Cache,
}

fn size(path: PathBuf) -> Result<f64> {
    Ok(fs::metadata(path)?.len() as f64)
}

impl<'a> Matrix<'a> {
    fn new(candidate: &'a LinkerUnderTest, cache: &'a Cache) -> Result<Matrix<'a>> {
        let sotrim = find(candidate.linker.parent().unwrap_or(Path::new("")), "sotrim")?.remove(0);
        Ok(Matrix {
            sotrim,
            candidate,
            cache,
        })
    }

    fn portable(&self, library: &'static CorpusLibrary) -> Result<PathBuf> {
        let root = library
            .source
            .fetch(library.name, library.configure, self.cache)?;
        let subject = CorpusBuild {
            library,
            arch: CorpusArch::X86_64,
            input: InputForm::Bitcode,
        };
        let sources = subject.sources(&without_assembly(library), &root)?;
        self.cache.folder(
            &format!("portable-{}", library.name),
            (file_digest(&self.sotrim)?, library),
            |folder| {
                let mut cc = Command::new(&self.sotrim);
                if cxx::is_cxx(library) {
                    cc.arg("c++").env(
                        cxx::RUNTIME_VARIABLE,
                        cxx::runtime(&self.sotrim, self.cache)?,
                    );
                } else {
                    cc.arg("cc");
                }
                cc.args(["-w", "-Oz", "-shared", &format!("-Wl,-soname,{LIBRARY}")])
                    .current_dir(&root);
                cc.args(
                    [library.flags, PLAIN_C, SIZE_FLAGS]
                        .iter()
                        .flat_map(|flags| flags.split_whitespace()),
                );
                cc.args(subject.version_script(folder)?);
                cc.args(
                    sources
                        .iter()
                        .map(|file| file.strip_prefix(&root).unwrap_or(file)),
                );
                run(cc.args(["-lm", "-o"]).arg(folder.join("libsubject.abc"))).map(drop)
            },
        )
    }

    fn pair(
        &self,
        library: &'static CorpusLibrary,
        arch: CorpusArch,
    ) -> Result<NativeAndInstalled> {
        let (subject, cache) = (
            CorpusBuild {
                library,
                arch,
                input: InputForm::Bitcode,
            },
            self.cache,
        );
        let (label, root) = (
            format!("{}-{}", library.name, name(arch)),
            library
                .source
                .fetch(library.name, library.configure, cache)?,
        );
        let portable = self.portable(library)?;
        let installed = cache.folder(&format!("installed-{label}"), &portable, |folder| {
            let mut install = Command::new(&self.sotrim);
            install
                .arg("install")
                .arg(portable.join("libsubject.abc"))
                .args(["--target", arch.triple()]);
            // The native build has it too.
            if arch == CorpusArch::I386 {
                install.arg("--features=+ssse3");
            }
            let start = Instant::now();
            run(install.arg("-o").arg(folder.join(LIBRARY)))?;
            Ok(fs::write(
                folder.join("seconds"),
                format!("{:.1}", start.elapsed().as_secs_f64()),
            )?)
        })?;

        let flags = [InputForm::Bitcode.flags(), library.flags, PLAIN_C].map(str::split_whitespace);
        let static_libcxx = match cxx::is_cxx(library) {
            true => cxx::StaticLibcxx::build(arch, &self.sotrim, cache)?,
            false => cxx::StaticLibcxx::default(),
        };
        let for_libcxx = static_libcxx.compile_flags.iter().map(String::as_str);
        let flags: Vec<_> = flags.into_iter().flatten().chain(for_libcxx).collect();
        let link_flags = [self.candidate.link_flags(), static_libcxx.link_flags].concat();
        let objects = subject.compile(
            &format!("plain-{label}"),
            &without_assembly(library),
            InputForm::Bitcode,
            &flags,
            &root,
            cache,
        )?;
        let native = cache.folder(
            &format!("native-{label}"),
            (&objects, &self.candidate.digest, &link_flags),
            |folder| run(&mut subject.linker(&objects, &link_flags, folder)?).map(drop),
        )?;
        let prepared = subject.with_workload(root, objects, Vec::new(), native.clone(), cache)?;
        prepared.check_exports(&installed)?;
        prepared.check(&subject, &installed)?;

        let (ours, theirs) = (size(installed.join(LIBRARY))?, size(native.join(LIBRARY))?);
        let (carried, seconds) = (
            size(portable.join("libsubject.abc"))?,
            fs::read_to_string(installed.join("seconds"))?,
        );
        println!(
            "{label:15} .abc {carried:>7}, installed {ours:>7} in {seconds:>5} s, native {theirs:>7}, ratio {:.3}, same output",
            ours / theirs
        );
        let most = if cxx::is_cxx(library) {
            MOST_RATIO_OF_CXX
        } else {
            MOST_RATIO
        };
        if ours / theirs > most {
            return Err("the installed library is too large".into());
        }
        Ok(NativeAndInstalled {
            subject,
            native,
            installed,
            workload: prepared.workload,
        })
    }
}

fn without_assembly(library: &CorpusLibrary) -> String {
    library
        .files
        .split_whitespace()
        .filter(|pattern| !pattern.ends_with(".S"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn time(pair: &NativeAndInstalled) -> Result<()> {
    let [installed, native] = timing::best_ticks(
        &pair.subject,
        &pair.workload,
        [&pair.installed, &pair.native],
    )?;
    println!(
        "{:15} CPU ticks installed {installed}, native {native}, ratio {:.3}",
        pair.subject.library.name,
        installed / native
    );
    Ok(())
}

fn of_c(libraries: &[&'static CorpusLibrary]) -> impl Iterator<Item = &'static CorpusLibrary> {
    let named = |name: &&str| {
        libraries
            .iter()
            .copied()
            .find(|library| library.name == *name)
    };
    NAMES.iter().filter_map(named)
}

pub fn compare_recompiled(
    libraries: &[&'static CorpusLibrary],
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Result<()> {
    let matrix = Matrix::new(candidate, cache)?;
    // One at a time, since they are timed.
    of_c(libraries).try_for_each(|library| recompiled::compare(&matrix, library))
}

pub fn compare(
    libraries: &[&'static CorpusLibrary],
    arches: &[CorpusArch],
    candidate: &LinkerUnderTest,
    cache: &Cache,
) -> Result<()> {
    let matrix = Matrix::new(candidate, cache)?;
    let mut failures = 0;
    for library in of_c(libraries).chain(cxx::libraries(libraries)) {
        let measure = |&arch: &CorpusArch| {
            matrix
                .pair(library, arch)
                .inspect_err(|error| println!("{}-{} FAILED: {error}", library.name, name(arch)))
                .ok()
        };
        let pairs: Vec<_> = arches.par_iter().with_max_len(1).map(measure).collect();
        failures += pairs.iter().filter(|pair| pair.is_none()).count();
        let mut built = pairs.iter().flatten();
        if let Some(pair) = built.find(|pair| pair.subject.arch == CorpusArch::X86_64)
            && mips::NAMES.contains(&library.name)
        {
            let portable = matrix.portable(library)?;
            if let Err(error) = mips::check(
                &matrix.sotrim,
                &portable,
                &pair.subject,
                &pair.workload,
                cache,
            ) {
                println!("{}-mipsel FAILED: {error}", library.name);
                failures += 1;
            }
        }
        pairs
            .iter()
            .flatten()
            .filter(|pair| pair.subject.arch.emulator().is_empty())
            .try_for_each(time)?;
    }
    if failures > 0 {
        Err(format!("{failures} libraries failed").into())
    } else {
        Ok(())
    }
}
