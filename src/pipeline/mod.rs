//! The one driver that compacts, checks and writes a [`Program`].
//!
//! Two front ends yield programs: [`link`](crate::link) from objects and bitcode, and
//! [`shrink`](crate::shrink) from a linked library. Each calls the steps here in order, so that
//! every option means the same to both:
//!
//! 1. [`Driver::inspect`] after each of its own stages,
//! 2. [`Driver::prepare`] on the lifted program,
//! 3. [`Driver::compact`], which runs the passes and checks their work,
//! 4. [`Driver::emit`], which lays the file out,
//! 5. [`Driver::check_file`], which reads it back.

mod checking;
pub mod keep;
mod meter;
mod options;
pub mod profiles;
mod size_model;
mod threads;
mod timer;

use std::io::Write;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::Instant;

use sotrim_cfg::Program;
use sotrim_cfg::{Homes, Name};
use sotrim_dwarf::{Recorder, Request};
use sotrim_emit::{Image, Layout};
use sotrim_lift::recover::Alias;
use sotrim_passes::{Pass, PassRun};
use sotrim_profile::Profile;

use crate::Error;
use crate::error::Cause;
use checking::{Checked, Checker};
use keep::KeepPatterns;
pub use meter::Meter;
pub use options::{Batch, Options};
pub use threads::{thread_count, thread_pool};
pub use timer::{Phase, Timer};

/// The stage of a front end after which all code is still opaque.
pub const LINK: &str = "link";
pub const LIFT: &str = "lift";
/// What `--dump-after` may name, apart from a pass.
pub const STAGES: [&str; 2] = [LINK, LIFT];

/// The [`Options`], with the files that they name read. It serves any number of programs, from any
/// thread.
pub struct Driver<'a> {
    pub options: &'a Options,
    keep: KeepPatterns<'a>,
    profile: Option<Profile>,
}

/// Sees the program as the passes go. Its time is not counted as theirs.
pub type Observer<'a> = &'a mut dyn FnMut(Progress, &Program);

#[derive(Clone, Copy)]
pub enum Progress {
    After(PassRun),
    /// A check has failed, so the program is as it was before the first pass again.
    Restart,
}

/// What the options mean for one program.
pub struct PassSetup {
    pub passes: sotrim_passes::Options,
    pub warnings: Vec<String>,
}

impl<'a> Driver<'a> {
    pub fn new(options: &'a Options) -> Result<Driver<'a>, Error> {
        Ok(Driver {
            options,
            keep: options.keep.load()?,
            profile: profiles::read(&options.profiles)?,
        })
    }

    /// Does what `--dump-after` and `--verify` ask for after a stage or a pass. `library` names the
    /// program.
    pub fn inspect(
        &self,
        library: &Path,
        stage: &'static str,
        program: &Program,
    ) -> Result<(), Error> {
        if self.options.cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(Cause::Cancelled));
        }
        if self.options.dump_after.contains(&stage) {
            self.dump(library, stage, program)?;
        }
        if self.options.verify {
            let verdict = self
                .options
                .timer
                .time(Phase::Verify, || sotrim_cfg::verify(program));
            verdict.map_err(|fault| {
                Error::new(Cause::Verify {
                    stage,
                    fault: fault.to_string(),
                })
            })?;
        }
        Ok(())
    }

    fn dump(&self, library: &Path, stage: &str, program: &Program) -> Result<(), Error> {
        let mut text = format!("; after {stage}");
        if self.options.batch.is_some() {
            text += &format!(", in {}", library.to_string_lossy().escape_debug());
        }
        text += &format!("\n{}\n", sotrim_cfg::text::print(program));
        // One write under the lock, so that the dumps of several libraries do not mix.
        let written = std::io::stderr().lock().write_all(text.as_bytes());
        written.map_err(|cause| Error::write("standard error".as_ref(), cause))
    }

    /// Finds the functions to keep and the profile's counts in a program that was just lifted, or
    /// instruments it.
    pub fn prepare(&self, program: &mut Program, aliases: &[Alias]) -> Result<PassSetup, Error> {
        let Options { batch, timer, .. } = self.options;
        let keep = self.keep.through(aliases);
        let mut warnings = Vec::new();
        match batch {
            Some(batch) => batch.note_kept(keep.matches_code(program)),
            None => warnings = keep.check(program)?,
        }
        let mut passes = sotrim_passes::Options {
            keep: keep.select(program),
            spoil: keep::select(&self.options.spoil, program),
            ..self.options.passes.clone()
        };
        if self.options.instrument {
            timer.time(Phase::Profile, || {
                profiles::instrument(program, &passes.keep)
            })?;
            // The library is not one to ship. It only loses its dead code, which may refer to what
            // is undefined.
            only_remove_dead_code(&mut passes);
        }
        if let Some(profile) = &self.profile {
            let matched = timer.time(Phase::Profile, || profile.match_with(program));
            match batch {
                Some(batch) => batch.note_profiled(matched.functions > 0),
                None => {
                    warnings.extend(profiles::coverage_warning(&matched, &self.options.profiles))
                }
            }
            passes.counts = matched.counts;
        }
        Ok(PassSetup { passes, warnings })
    }

    /// Runs the passes, and checks that they kept the program's meaning. `lifted_bytes` is the size
    /// of the code that they may change.
    pub fn compact(
        &self,
        library: &Path,
        program: &mut Program,
        passes: &sotrim_passes::Options,
        lifted_bytes: u64,
        observe: Observer,
    ) -> Result<Checked, Error> {
        let Options { timer, verify, .. } = self.options;
        if self.options.skips_check {
            self.run_passes(library, program, passes, observe)?;
            return Ok(Checked::default());
        }
        let mut checker = timer.time(Phase::Check, || Checker::new(program, passes));
        loop {
            self.run_passes(library, program, &checker.passes, observe)?;
            let findings = timer.time(Phase::Check, || checker.check(program));
            if checker.accepts(&findings) {
                break;
            }
            timer.time(Phase::Check, || checker.retreat(&findings, *verify))?;
            program.clone_from(checker.lifted());
            observe(Progress::Restart, program);
        }
        let mut checked = checker.finish(lifted_bytes);
        if let Some(batch) = &self.options.batch {
            batch.note_failed_checks(library, std::mem::take(&mut checked.warnings));
        }
        Ok(checked)
    }

    fn run_passes(
        &self,
        library: &Path,
        program: &mut Program,
        passes: &sotrim_passes::Options,
        observe: Observer,
    ) -> Result<(), Error> {
        let (mut started, homes) = (Instant::now(), Homes::new(program));
        let outcome = sotrim_passes::run(program, passes, &mut |step, program| {
            self.options.timer.add_pass(step.pass, started.elapsed());
            self.inspect(library, step.pass.name(), program)?;
            observe(Progress::After(step), program);
            started = Instant::now();
            Ok(())
        });
        program.lineage.shared_blocks = homes.shared_blocks(program);
        outcome
    }

    pub fn emit(
        &self,
        program: &Program,
        formats: &sotrim_emit::Options,
    ) -> Result<Image, sotrim_emit::Error> {
        self.options
            .timer
            .time(Phase::Emit, || sotrim_emit::write(program, formats))
    }

    /// The same, with the names and the debug information that `request` asks for. Also returns the
    /// warnings.
    pub fn emit_described(
        &self,
        program: &Program,
        formats: &sotrim_emit::Options,
        (recorder, request): (&Recorder, &Request),
        debug_file: Option<Name>,
    ) -> Result<(Image, Vec<String>), sotrim_emit::Error> {
        let warnings = OnceLock::new();
        let describe = |layout: &_| {
            let described = recorder.describe(program, layout, formats, request);
            warnings.get_or_init(|| described.warnings);
            described.description
        };
        let debug = sotrim_emit::Debug {
            describe: &describe,
            file: debug_file,
        };
        let write = || sotrim_emit::write_with_debug(program, formats, Some(&debug));
        let image = self.options.timer.time(Phase::Emit, write)?;
        Ok((image, warnings.into_inner().unwrap_or_default()))
    }

    /// Tells a recorder, if there is one, what the passes have done.
    pub fn record(&self, recorder: &mut Option<Recorder>, event: Progress, program: &Program) {
        let Some(recorder) = recorder else { return };
        match event {
            Progress::After(step) if step.rewrites == 0 => {}
            Progress::After(_) => self
                .options
                .timer
                .time(Phase::Debug, || recorder.observe(program)),
            _ => recorder.restart(program),
        }
    }

    /// Reads the file back and compares it with the program, if `--verify` asks for that.
    pub fn check_file(
        &self,
        program: &Program,
        bytes: &[u8],
        layout: &Layout,
        formats: &sotrim_emit::Options,
    ) -> Result<(), Error> {
        if !self.options.verify {
            return Ok(());
        }
        let check = || sotrim_verify::check(program, bytes, layout, formats);
        let verdict = self.options.timer.time(Phase::Verify, check);
        verdict.map_err(|fault| {
            Error::new(Cause::Verify {
                stage: "emit",
                fault: fault.to_string(),
            })
        })
    }
}

pub fn only_remove_dead_code(passes: &mut sotrim_passes::Options) {
    passes
        .disabled
        .extend(Pass::ALL.iter().filter(|&&pass| pass != Pass::Unreachable));
}
