//! Compiles portable bitcode for one device.

mod counts;
mod link;
mod lld;
mod schedule;
mod system;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use sotrim_cfg::Effort;
use sotrim_portable::InstallTarget;
use sotrim_portable::format::{self, PortableLibrary};
use sotrim_portable::lower::Device;
use sotrim_profile::Profile;

use crate::args::CommandLine;
use crate::debug_files::Destination;
use crate::error::Cause;
use crate::files::{FileMode, Staged};
use crate::link::Config;
use crate::pipeline::{self, Batch, Timer};
use crate::{Error, Report, overwrite};
use system::System;

/// Inside the folder of a run.
const DEBUG_FOLDER: &str = ".debug";

/// Portable libraries from `sotrim cc`, and the device to compile them for.
///
/// ```no_run
/// use std::ops::ControlFlow;
///
/// let install = sotrim::Install::new("aarch64-linux-gnu")?
///     .cpu("cortex-a76")
///     .library("libfoo.abc", "libfoo.so");
/// let reports = install.run(&|progress| {
///     eprintln!("{}: {}", progress.soname, progress.task);
///     ControlFlow::Continue(())
/// })?;
/// println!("{} bytes", reports[0].output_bytes);
/// # Ok::<(), sotrim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Install {
    target: InstallTarget,
    sysroot: Option<PathBuf>,
    library_paths: Vec<PathBuf>,
    cpu: Option<String>,
    features: String,
    effort: Effort,
    verify: bool,
    instrument: bool,
    profiles: Vec<PathBuf>,
    memory_limit: Option<u64>,
    threads: Option<NonZeroUsize>,
    /// Inputs and outputs.
    libraries: Vec<(PathBuf, PathBuf)>,
    later_output: Option<PathBuf>,
    debug_files: Option<Destination>,
    /// The options of a command that this is a part of, as words for each link.
    driver_words: Vec<OsString>,
    /// That command's timer and batch, which the links add to.
    timer: Timer,
    batch: Option<Arc<Batch>>,
}

/// A step that an [`Install`] is about to take.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    pub soname: &'a str,
    /// For people to read. The words may change.
    pub task: &'a str,
    /// How many of the libraries are compiled already.
    pub finished: usize,
    pub total: usize,
}

struct InstallJob<'a> {
    input: &'a Path,
    library: PortableLibrary,
}

/// What the jobs of one run share.
struct InstallRun<'a> {
    install: &'a Install,
    device: Device,
    system: System,
    profile: Option<Profile>,
    /// Holds each library under its soname until all are done.
    folder: &'a Path,
    cancelled: Arc<AtomicBool>,
}

fn open(path: &Path) -> Result<PortableLibrary, Error> {
    let bytes = sotrim_portable::read(path).map_err(Error::portable)?;
    PortableLibrary::parse(&bytes).map_err(|fault| Error::malformed(path, fault.to_string()))
}

impl Install {
    /// `target` is a triple such as `arm-linux-gnueabihf`, or one with an API level such as
    /// `aarch64-linux-android24`.
    ///
    /// For `mipsel-linux-gnu` lld must be on `PATH`, and a warning in each report says that the
    /// library is not compacted.
    pub fn new(target: &str) -> Result<Install, Error> {
        Ok(Install {
            target: target.parse().map_err(Error::portable)?,
            sysroot: None,
            library_paths: Vec::new(),
            cpu: None,
            features: String::new(),
            effort: Effort::Default,
            verify: false,
            instrument: false,
            profiles: Vec::new(),
            memory_limit: None,
            threads: None,
            libraries: Vec::new(),
            later_output: None,
            debug_files: None,
            driver_words: Vec::new(),
            timer: Timer::default(),
            batch: None,
        })
    }

    /// Whether a file that starts with these bytes is a portable library.
    pub fn recognises(bytes: &[u8]) -> bool {
        bytes.starts_with(format::MAGIC)
    }

    /// The name by which programs need the portable library at `path`. It is a plain file name.
    pub fn soname(path: impl AsRef<Path>) -> Result<String, Error> {
        Ok(open(path.as_ref())?.header.soname)
    }

    /// Adds a library. It may come before or after those that it needs.
    pub fn library(mut self, input: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Install {
        self.libraries.push((input.into(), output.into()));
        self
    }

    /// The root of the target's shared libraries. By default it is `/` for this machine, and else
    /// `/usr/TRIPLE`.
    ///
    /// Android needs none, but without one nothing checks that the device has what a library
    /// imports.
    pub fn sysroot(self, folder: impl Into<PathBuf>) -> Install {
        Install {
            sysroot: Some(folder.into()),
            ..self
        }
    }

    /// Adds a folder in which to look for needed libraries, before the sysroot.
    pub fn library_path(mut self, folder: impl Into<PathBuf>) -> Install {
        self.library_paths.push(folder.into());
        self
    }

    /// The device's CPU, by LLVM's name. By default the code runs on the target's oldest.
    pub fn cpu(self, name: impl Into<String>) -> Install {
        Install {
            cpu: Some(name.into()),
            ..self
        }
    }

    /// Features to add to the CPU's or take from them, such as `+neon,-d32`.
    pub fn features(self, list: impl Into<String>) -> Install {
        Install {
            features: list.into(),
            ..self
        }
    }

    /// Writes the debug information of the only library to this file. None is ever installed.
    pub fn debug_file(self, path: impl Into<PathBuf>) -> Install {
        Install {
            debug_files: Some(Destination::File(path.into())),
            ..self
        }
    }

    /// Writes each library's debug information to `.build-id/xx/yyyy.debug` in this folder.
    pub fn debug_folder(self, folder: impl Into<PathBuf>) -> Install {
        Install {
            debug_files: Some(Destination::Folder(folder.into())),
            ..self
        }
    }

    /// Takes less time, for a larger library.
    pub fn fast(self) -> Install {
        Install {
            effort: Effort::Fast,
            ..self
        }
    }

    /// Takes many times as long, to search for the options that give the smallest library.
    pub fn exhaustive(self) -> Install {
        Install {
            effort: Effort::Max,
            ..self
        }
    }

    /// Checks the model after each pass, and the written library against it.
    pub fn verify(self) -> Install {
        Install {
            verify: true,
            ..self
        }
    }

    /// Makes libraries that count how often their code runs. When a process ends, each appends its
    /// counts to the file that the variable `SOTRIM_PROFILE` names.
    pub fn instrument(self) -> Install {
        Install {
            instrument: true,
            ..self
        }
    }

    /// Adds such a file. What ran most is then compiled for speed, and the rest for size.
    pub fn profile(mut self, path: impl Into<PathBuf>) -> Install {
        self.profiles.push(path.into());
        self
    }

    /// Compiles only as many libraries at once as are estimated to fit, and refuses one that would
    /// not fit alone.
    pub fn memory_limit(self, bytes: u64) -> Install {
        Install {
            memory_limit: Some(bytes),
            ..self
        }
    }

    /// By default there is one for each core. The output does not depend on it.
    pub fn threads(self, most: NonZeroUsize) -> Install {
        Install {
            threads: Some(most),
            ..self
        }
    }

    /// Writes the libraries, and returns their reports in the order in which they were added.
    ///
    /// `progress` is called before each step, from any thread. If it breaks, the steps under way
    /// are the last, and the error [is cancelled](Error::is_cancelled). No output is touched until
    /// every library is compiled.
    pub fn run(
        &self,
        progress: &(dyn Fn(&Progress<'_>) -> ControlFlow<()> + Sync),
    ) -> Result<Vec<Report>, Error> {
        if matches!(self.debug_files, Some(Destination::File(_))) && self.libraries.len() > 1 {
            return Err(Error::usage(
                "several libraries need a folder for their debug files",
            ));
        }
        if self.instrument && !self.profiles.is_empty() {
            return Err(pipeline::profiles::both_ways());
        }
        if self.target.arch().is_none() {
            lld::refuse_options(self)?;
        }
        let device = Device::new(self.target, self.cpu.as_deref(), &self.features)
            .map_err(Error::portable)?;
        let jobs = self.libraries.iter().map(|(input, _)| {
            Ok(InstallJob {
                input,
                library: open(input)?,
            })
        });
        let jobs = jobs.collect::<Result<Vec<_>, Error>>()?;
        self.spare(jobs.iter().map(|job| job.input))?;
        self.spare(&self.profiles)?;
        let batches = schedule::batches(self, &jobs)?;
        let folder =
            tempfile::tempdir().map_err(|cause| Error::write(&std::env::temp_dir(), cause))?;
        let debug_folder = folder.path().join(DEBUG_FOLDER);
        std::fs::create_dir(&debug_folder).map_err(|cause| Error::write(&debug_folder, cause))?;
        let run = InstallRun {
            install: self,
            device,
            system: System::find(self)?,
            profile: pipeline::profiles::read(&self.profiles)?,
            folder: folder.path(),
            cancelled: Arc::default(),
        };

        let finished = AtomicUsize::new(0);
        let compile = |index: usize, threads| {
            let soname = &jobs[index].library.header.soname;
            let report = link::install(&run, &jobs[index], threads, &|task| {
                let step = Progress {
                    soname,
                    task,
                    finished: finished.load(Ordering::Relaxed),
                    total: jobs.len(),
                };
                run.cancelled
                    .fetch_or(progress(&step).is_break(), Ordering::Relaxed);
            })?;
            finished.fetch_add(1, Ordering::Relaxed);
            Ok::<_, Error>((index, report))
        };
        let mut reports = Vec::new();
        for batch in batches {
            let threads = NonZeroUsize::new(pipeline::thread_count(self.threads) / batch.len())
                .unwrap_or(NonZeroUsize::MIN);
            let outcomes: Vec<_> = std::thread::scope(|scope| {
                let started: Vec<_> = batch
                    .iter()
                    .map(|&index| scope.spawn(move || compile(index, threads)))
                    .collect();
                started
                    .into_iter()
                    .map(|job| {
                        job.join()
                            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                    })
                    .collect()
            });
            reports.extend(outcomes.into_iter().collect::<Result<Vec<_>, _>>()?);
        }
        run.check_cancelled()?;
        self.deliver(&jobs, run.folder)?;
        reports.sort_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    /// Adds a file that the caller will write, and that no input may be.
    pub(crate) fn before_writing(self, path: &Path) -> Install {
        Install {
            later_output: Some(path.into()),
            ..self
        }
    }

    /// Takes over the driver's options of a command. `words` spell them, apart from those about
    /// counts, and `--effort`: a library that was compiled with `-O0` overrules that.
    pub(crate) fn with_driver_options(
        self,
        options: &pipeline::Options,
        words: Vec<OsString>,
    ) -> Install {
        Install {
            effort: options.passes.effort,
            threads: options.threads,
            instrument: options.instrument,
            profiles: options.profiles.clone(),
            driver_words: words,
            timer: options.timer.clone(),
            batch: options.batch.clone(),
            ..self
        }
    }

    fn spare(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Error> {
        overwrite::refuse(
            self.libraries
                .iter()
                .map(|(_, output)| output)
                .chain(&self.later_output)
                .map(PathBuf::as_path)
                .chain(self.debug_files.iter().map(Destination::path)),
            inputs,
        )
    }

    /// Where the link writes a library's debug file, under the name that the library records.
    fn debug_path(&self, job: &InstallJob<'_>, folder: &Path) -> Option<PathBuf> {
        let name = self
            .debug_files
            .as_ref()?
            .link_name(job.library.header.soname.as_ref());
        Some(folder.join(DEBUG_FOLDER).join(name))
    }

    fn deliver(&self, jobs: &[InstallJob<'_>], folder: &Path) -> Result<(), Error> {
        let mut staged = Vec::new();
        for (job, (_, output)) in jobs.iter().zip(&self.libraries) {
            let compiled = folder.join(&job.library.header.soname);
            let bytes = std::fs::read(&compiled).map_err(|cause| Error::read(&compiled, cause))?;
            output
                .parent()
                .map_or(Ok(()), std::fs::create_dir_all)
                .map_err(|cause| Error::write(output, cause))?;
            if let Some((to, path)) = self.debug_files.as_ref().zip(self.debug_path(job, folder)) {
                let debug = std::fs::read(&path).map_err(|cause| Error::read(&path, cause))?;
                staged.push(to.stage(output, &debug)?);
            }
            staged.push(Staged::new(output, &bytes, FileMode::Executable)?);
        }
        staged.into_iter().try_for_each(Staged::commit)
    }
}

impl InstallRun<'_> {
    /// The link that `words` describe, as a part of this run.
    fn config(&self, words: Vec<OsString>, threads: NonZeroUsize) -> Result<Config, Error> {
        let mut config =
            CommandLine::read(words.into_iter().chain(self.install.driver_words.clone()))?
                .config()?;
        config.pipeline.threads = Some(threads);
        config.pipeline.cancelled = self.cancelled.clone();
        config.pipeline.timer = self.install.timer.clone();
        config.pipeline.batch = self.install.batch.clone();
        Ok(config)
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        if self.cancelled.load(Ordering::Relaxed) {
            Err(Error::new(Cause::Cancelled))
        } else {
            Ok(())
        }
    }
}
