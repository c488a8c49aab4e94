//! `sotrim apk`, which fits an APK to one device.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, Command, value_parser};
use rayon::prelude::*;
use sotrim_apk::{Apk, ApkFile, entry_name};
use sotrim_elf::{LinkedFile, Loader};
use sotrim_isa::Arch;
use sotrim_portable::format::{MAGIC, PortableLibrary};

use super::arguments::{driver_options, file, option, output};
use super::{complain, install, print, shrink, warn_of};
use crate::files::{self, FileMode, Staged};
use crate::pipeline::{self, Driver, Phase};
use crate::shrink::Shrinker;
use crate::{Error, Install, overwrite};

pub fn command() -> Command {
    Command::new("apk")
        .about("Fit an APK to one device: compile its portable bitcode, shrink its libraries, and drop the other ABIs")
        .arg(file("APK", "It is only read"))
        .arg(output("FILE", "The APK to write"))
        .arg(
            option("abi", "ABI", "The device's ABI")
                .required(true)
                .value_parser(Arch::ALL.map(|arch| arch.names().android_abi)),
        )
        .arg(
            option("api", "LEVEL", "The device's API level")
                .required(true)
                .value_parser(value_parser!(u32).range(21..1000)),
        )
        .args(install::device_options())
        .args(shrink::common_arguments())
        .args(shrink::debug_arguments(shrink::DEBUG_FOLDER))
}

/// A library of the output.
struct Fitted {
    file: ApkFile,
    /// The entry that it was made from, and its size.
    source: (String, usize),
    warnings: Vec<String>,
    debug_file: Option<Staged>,
}

struct Fitting<'a> {
    matches: &'a ArgMatches,
    input: &'a Path,
    output: &'a Path,
    arch: Arch,
    level: u32,
    shrinker: Shrinker<'a>,
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let [input, output] =
        ["APK", "output"].map(|name| matches.get_one::<PathBuf>(name).expect("it is required"));
    let abi = matches.get_one::<String>("abi").expect("it is required");
    let arch = Arch::from_android_abi(abi).expect("clap knows no other");
    let level = *matches.get_one("api").expect("it is required");
    let pipeline = pipeline::Options {
        batch: Some(Default::default()),
        ..driver_options(matches)?
    };
    overwrite::refuse([output], pipeline.files().chain([input]))?;
    let options = shrink::options(matches, Some(Loader::Android(level)));
    let shrinker = Shrinker {
        driver: Driver::new(&pipeline)?,
        options: &options,
    };
    let fitting = Fitting {
        matches,
        input,
        output,
        arch,
        level,
        shrinker,
    };
    let bytes = files::read_binary(input)?;
    let blame = |cause: sotrim_apk::Error| Error::malformed(input, cause.to_string());
    let apk = pipeline
        .timer
        .time(Phase::Read, || Apk::read(&bytes, arch, MAGIC))
        .map_err(blame)?;
    if apk.bitcode.is_empty() && apk.libraries.is_empty() && !apk.foreign.is_empty() {
        return Err(Error::malformed(
            input,
            format!("it has no bitcode, and libraries only for other ABIs than {abi}"),
        ));
    }

    let mut fitted = fitting.compile(&apk)?;
    let pool = pipeline::thread_pool(pipeline.threads)?;
    // Under a memory limit, libraries take turns.
    let together = if matches.contains_id("memory-limit") {
        1
    } else {
        usize::MAX
    };
    for batch in apk.libraries.chunks(together) {
        let shrunk: Vec<_> = pool.install(|| {
            batch
                .par_iter()
                .map(|library| fitting.shrink(library))
                .collect()
        });
        for library in shrunk {
            fitted.push(library?);
        }
    }
    fitted.sort_by(|one, other| one.file.name.cmp(&other.file.name));

    let (mut libraries, mut table, mut warnings) = (Vec::new(), String::new(), Vec::new());
    let mut debug_files = Vec::new();
    for Fitted {
        file,
        source: (source, before),
        warnings: own,
        debug_file,
    } in fitted
    {
        let name = entry_name(arch, &file.name);
        let origin = if source == name {
            String::new()
        } else {
            format!(", from {}", source.escape_debug())
        };
        table += &format!(
            "{before:>11} -> {:>11} bytes  {}{origin}\n",
            file.bytes.len(),
            name.escape_debug()
        );
        warnings.extend(
            own.iter()
                .map(|warning| format!("{}: {warning}", source.escape_debug())),
        );
        libraries.push(file);
        debug_files.extend(debug_file);
    }
    let absent = apk
        .foreign
        .iter()
        .filter(|name| libraries.iter().all(|file| file.name != **name));
    warnings.extend(absent.map(|name| format!("only other ABIs have {}", name.escape_debug())));
    let written = pipeline.timer.time(Phase::Write, || {
        let written = apk.with_libraries(&libraries).map_err(blame)?;
        debug_files.into_iter().try_for_each(Staged::commit)?;
        Staged::new(output, &written, FileMode::Text)?.commit()?;
        Ok::<_, Error>(written)
    })?;

    for warning in warnings {
        complain(
            "sotrim",
            "warning",
            &format!("{}: {warning}", input.display()),
        );
    }
    warn_of("sotrim", &pipeline.batch_warnings());
    if !matches.get_flag("quiet") {
        print(&format!(
            "{table}{:>11} -> {:>11} bytes  {}\n",
            bytes.len(),
            written.len(),
            output.display()
        ));
    }
    complain(
        "sotrim",
        "note",
        &format!(
            "{} must be signed again, as with apksigner",
            output.display()
        ),
    );
    pipeline.timer.print();
    Ok(ExitCode::SUCCESS)
}

impl Fitting<'_> {
    /// Bitcode that has the name of one of the ABI's own libraries is there for other ABIs.
    fn compile(&self, apk: &Apk<'_>) -> Result<Vec<Fitted>, Error> {
        let mut chosen: Vec<(String, &ApkFile)> = Vec::new();
        for entry in &apk.bitcode {
            let blame = |cause| {
                Error::malformed(
                    self.input,
                    format!("{}: {cause}", entry.name.escape_debug()),
                )
            };
            let soname = PortableLibrary::parse(&entry.bytes)
                .map_err(|fault| blame(fault.to_string()))?
                .header
                .soname;
            match chosen.iter().find(|(name, _)| *name == soname) {
                Some((_, first)) if first.bytes != entry.bytes => {
                    return Err(blame(format!(
                        "{} also has the soname {soname}",
                        first.name.escape_debug()
                    )));
                }
                None if apk.libraries.iter().all(|library| library.name != soname) => {
                    chosen.push((soname, entry))
                }
                _ => {}
            }
        }
        if chosen.is_empty() {
            return Ok(Vec::new());
        }

        let scratch =
            tempfile::tempdir().map_err(|cause| Error::write(&std::env::temp_dir(), cause))?;
        let save = |name: &str, bytes: &[u8]| {
            let path = scratch.path().join(name);
            std::fs::write(&path, bytes)
                .map_err(|cause| Error::write(&path, cause))
                .map(|()| path)
        };
        for library in &apk.libraries {
            save(&library.name, &library.bytes)?;
        }
        let mut request = Install::new(&android_triple(self.arch, self.level))?
            .library_path(scratch.path())
            .before_writing(self.output);
        if let Some(folder) = &self.shrinker.options.debug.destination {
            request = request.debug_folder(folder.path());
        }
        for (soname, entry) in &chosen {
            request = request.library(
                save(&format!("{soname}.abc"), &entry.bytes)?,
                scratch.path().join(soname),
            );
        }
        // The temporary names would mean nothing to the reader.
        let blame = |error: Error| match error.is_usage() {
            true => error,
            false => Error::malformed(
                self.input,
                error
                    .to_string()
                    .replace(&format!("{}/", scratch.path().display()), ""),
            ),
        };
        let pipeline = self.shrinker.driver.options;
        let is_shown = !self.matches.get_flag("quiet") && pipeline.dump_after.is_empty();
        let reports = install::run_shown(
            install::for_device(request, self.matches, pipeline),
            is_shown,
        )
        .map_err(blame)?;
        let collect = |((name, entry), report): ((String, &ApkFile), crate::Report)| {
            let bytes = files::read_binary(&scratch.path().join(&name))?;
            let source = (entry.name.clone(), entry.bytes.len());
            Ok(Fitted {
                file: ApkFile { name, bytes },
                source,
                warnings: report.warnings,
                debug_file: None,
            })
        };
        chosen.into_iter().zip(reports).map(collect).collect()
    }

    /// Apps also store programs and data under the names of libraries, so what cannot be read is
    /// kept.
    fn shrink(&self, library: &ApkFile) -> Result<Fitted, Error> {
        let (name, bytes) = (Path::new(&library.name), &library.bytes);
        let entry = entry_name(self.arch, &library.name);
        let copied = |cause: &str| (bytes.clone(), vec![format!("copied unchanged: {cause}")]);
        let mut debug_file = None;
        let (new, warnings) = match LinkedFile::parse(bytes) {
            Ok(object) if object.arch != self.arch => copied("it is for another machine"),
            _ if self.shrinker.excludes(name, bytes) => (bytes.clone(), Vec::new()),
            _ => match self.shrinker.shrink(name, bytes, None) {
                Ok(shrunk) => {
                    let debug = self
                        .shrinker
                        .options
                        .debug
                        .destination
                        .as_ref()
                        .zip(shrunk.debug_file);
                    debug_file = debug
                        .map(|(to, bytes)| to.stage(name, &bytes))
                        .transpose()?;
                    (
                        shrunk.bytes,
                        [shrunk.report.notes, shrunk.warnings].concat(),
                    )
                }
                Err(cause) if cause.is_fault_of_input() => copied(&cause.to_string()),
                Err(cause) => {
                    let cause = format!(
                        "{}: {cause}\n--exclude copies a library unchanged",
                        entry.escape_debug()
                    );
                    return Err(Error::malformed(self.input, cause));
                }
            },
        };
        Ok(Fitted {
            file: ApkFile {
                name: library.name.clone(),
                bytes: new,
            },
            source: (entry, bytes.len()),
            warnings,
            debug_file,
        })
    }
}

fn android_triple(arch: Arch, api_level: u32) -> String {
    let names = arch.names();
    format!(
        "{}{api_level}",
        names.toolchain_triple(names.android_environment)
    )
}
