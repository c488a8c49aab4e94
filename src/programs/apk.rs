//! `sotrim apk`, which compacts the libraries of an Android app, and may fit it to one ABI.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, Command, value_parser};
use rayon::prelude::*;
use sotrim_apk::{App, AppEntry, AppLibrary};
use sotrim_elf::{LinkedFile, Loader};
use sotrim_isa::Arch;
use sotrim_portable::format::{MAGIC, PortableLibrary};

use super::arguments::{driver_options, file, option, output};
use super::savings::Sizes;
use super::{complain, install, print, shrink, warn_of};
use crate::files::{self, FileMode, Staged};
use crate::pipeline::{self, Driver, Phase};
use crate::shrink::Shrinker;
use crate::{Error, Install, overwrite};

pub fn command() -> Command {
    Command::new("apk")
        .about("Fit an Android app to a device: compile its portable bitcode, shrink its libraries, and drop the other ABIs")
        .arg(file("APK", "An APK or an app bundle. It is only read"))
        .arg(output("FILE", "The APK or the bundle to write"))
        .arg(
            option("abi", "ABI", "The device's ABI. Without it, every ABI stays")
                .value_parser(Arch::ALL.map(|arch| arch.names().android_abi)),
        )
        .arg(
            option("api", "LEVEL", "The device's API level, or the app's lowest")
                .required(true)
                .value_parser(value_parser!(u32).range(21..1000)),
        )
        .args(install::device_options())
        .args(shrink::common_arguments())
        .args(shrink::debug_arguments(shrink::DEBUG_FOLDER))
}

/// A library of the output.
struct Fitted<'a> {
    library: AppLibrary,
    source: &'a AppEntry,
    warnings: Vec<String>,
    debug_file: Option<Staged>,
}

struct Fitting<'a> {
    matches: &'a ArgMatches,
    input: &'a Path,
    output: &'a Path,
    level: u32,
    shrinker: Shrinker<'a>,
}

pub fn run(matches: &ArgMatches) -> Result<ExitCode, Error> {
    let [input, output] =
        ["APK", "output"].map(|name| matches.get_one::<PathBuf>(name).expect("it is required"));
    let abi = matches.get_one::<String>("abi");
    let only = abi.map(|abi| Arch::from_android_abi(abi).expect("clap knows no other"));
    let level = *matches.get_one("api").expect("it is required");
    let pipeline = pipeline::Options {
        batch: Some(Default::default()),
        ..driver_options(matches)?
    };
    overwrite::refuse([output], pipeline.files().chain([input]))?;
    let options = shrink::options(matches, Some(Loader::Android(level)), true)?;
    let fitting = Fitting {
        matches,
        input,
        output,
        level,
        shrinker: Shrinker {
            driver: Driver::new(&pipeline)?,
            options: &options,
        },
    };
    let bytes = files::read_binary(input)?;
    let blame = |cause: sotrim_apk::Error| Error::malformed(input, cause.to_string());
    let read = || App::read(&bytes, only, MAGIC);
    let (app, shell) = pipeline.timer.time(Phase::Read, read).map_err(blame)?;
    if let Some(abi) = abi
        && app.bitcode.is_empty()
        && app.libraries.is_empty()
        && !app.foreign.is_empty()
    {
        return Err(Error::malformed(
            input,
            format!("it has no bitcode, and libraries only for other ABIs than {abi}"),
        ));
    }

    let mut fitted = fitting.fit(&app, only)?;
    fitted.sort_by(|one, other| one.library.entry.name.cmp(&other.library.entry.name));
    let is_quiet = matches.get_flag("quiet");
    let mut table = if is_quiet {
        String::new()
    } else {
        table(&fitted)
    };
    let (mut libraries, mut warnings, mut debug_files) = (Vec::new(), Vec::new(), Vec::new());
    for fitted in fitted {
        let source = fitted.source.name.escape_debug();
        warnings.extend(fitted.warnings.iter().map(|it| format!("{source}: {it}")));
        libraries.push(fitted.library);
        debug_files.extend(fitted.debug_file);
    }
    let is_absent = |name: &&String| libraries.iter().all(|it| it.file_name != **name);
    let absent = app.foreign.iter().filter(is_absent);
    warnings.extend(absent.map(|name| format!("only other ABIs have {}", name.escape_debug())));
    let written = pipeline.timer.time(Phase::Write, || {
        let written = shell.with_libraries(&libraries).map_err(blame)?;
        debug_files.into_iter().try_for_each(Staged::commit)?;
        Staged::new(output, &written.bytes, FileMode::Text)?.commit()?;
        Ok::<_, Error>(written)
    })?;

    for warning in warnings {
        let warning = format!("{}: {warning}", input.display());
        complain("sotrim", "warning", &warning);
    }
    warn_of("sotrim", &pipeline.batch_warnings());
    if !is_quiet {
        let whole = Sizes::of(&bytes, &written.bytes);
        table += &whole.row(&output.display().to_string());
        print(&table);
    }
    for notice in written.notices {
        complain("sotrim", "note", &format!("{} {notice}", output.display()));
    }
    pipeline.timer.print();
    Ok(ExitCode::SUCCESS)
}

fn table(fitted: &[Fitted]) -> String {
    let mut table = Sizes::HEADINGS.to_owned();
    for Fitted {
        library, source, ..
    } in fitted
    {
        let mut name = library.entry.name.escape_debug().to_string();
        if source.name != library.entry.name {
            name += &format!(", from {}", source.name.escape_debug());
        }
        table += &Sizes::of(&source.bytes, &library.entry.bytes).row(&name);
    }
    table
}

impl Fitting<'_> {
    /// Without `only`, bitcode is compiled for the ABIs that the app has, or else for all.
    fn fit<'a>(&self, app: &'a App, only: Option<Arch>) -> Result<Vec<Fitted<'a>>, Error> {
        let has = |arch| app.libraries.is_empty() || app.libraries.iter().any(|it| it.arch == arch);
        let mut fitted = Vec::new();
        for arch in Arch::ALL {
            if only.map_or(has(arch), |only| only == arch) {
                fitted.extend(self.compile(app, arch)?);
            }
        }
        let pool = pipeline::thread_pool(self.shrinker.driver.options.threads)?;
        // Under a memory limit, libraries take turns.
        let together = if self.matches.contains_id("memory-limit") {
            1
        } else {
            usize::MAX
        };
        for batch in app.libraries.chunks(together) {
            let shrink_all = || batch.par_iter().map(|it| self.shrink(it)).collect();
            let shrunk: Vec<_> = pool.install(shrink_all);
            for library in shrunk {
                fitted.push(library?);
            }
        }
        Ok(fitted)
    }

    /// Bitcode that has the name of one of the ABI's own libraries is there for other ABIs.
    fn compile<'a>(&self, app: &'a App, arch: Arch) -> Result<Vec<Fitted<'a>>, Error> {
        let native = || app.libraries.iter().filter(|library| library.arch == arch);
        let mut chosen: Vec<(String, &AppEntry)> = Vec::new();
        for entry in &app.bitcode {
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
                None if native().all(|library| library.file_name != soname) => {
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
        for library in native() {
            save(&library.file_name, &library.entry.bytes)?;
        }
        let mut request = Install::new(&android_triple(arch, self.level))?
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
        let collect = |((name, source), report): ((String, &'a AppEntry), crate::Report)| {
            let bytes = files::read_binary(&scratch.path().join(&name))?;
            Ok(Fitted {
                library: AppLibrary::from(source, arch, &name, bytes),
                source,
                warnings: report.warnings,
                debug_file: None,
            })
        };
        chosen.into_iter().zip(reports).map(collect).collect()
    }

    /// Apps also store programs and data under the names of libraries, so what cannot be read is
    /// kept.
    fn shrink<'a>(&self, library: &'a AppLibrary) -> Result<Fitted<'a>, Error> {
        let source = &library.entry;
        let (name, bytes) = (Path::new(&source.name), &source.bytes);
        let copied = |cause: &str| (bytes.clone(), vec![format!("copied unchanged: {cause}")]);
        let mut debug_file = None;
        let (new, warnings) = match LinkedFile::parse(bytes) {
            Ok(object) if object.arch != library.arch => copied("it is for another machine"),
            _ if self.shrinker.excludes(name, bytes) => (bytes.clone(), Vec::new()),
            _ => match self.shrinker.shrink(name, bytes, None) {
                Ok(shrunk) => {
                    debug_file = self.shrinker.stage_debug_file(name, &shrunk)?;
                    let warnings = [shrunk.report.notes, shrunk.warnings].concat();
                    (shrunk.bytes, warnings)
                }
                Err(cause) if cause.is_fault_of_input() => copied(&cause.to_string()),
                Err(cause) => return Err(cause.in_entry(self.input, &source.name)),
            },
        };
        Ok(Fitted {
            library: AppLibrary::from(source, library.arch, &library.file_name, new),
            source,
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
