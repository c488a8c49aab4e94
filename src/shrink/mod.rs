//! Compacts a shared library or a program that is already linked. This is no part of the crate's
//! API.
//!
//! There are three ways, and the smallest result wins: the code is lifted and goes through the
//! [driver](crate::pipeline) like that of a link; or it is kept, and only the loader's tables are
//! made anew; or the file is copied.

mod debug;
mod error;
mod formats;
mod previous;
mod report;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use glob::Pattern;
use sotrim_cfg::Program;
use sotrim_dwarf::Recorder;
use sotrim_elf::Loader;
use sotrim_elf::{Error as FileError, LinkedFile};
use sotrim_emit::{Image, RelativePacking};
use sotrim_lift::recover::{self, CodeIs, ExportList, LinkedLibrary, OpaqueCode, WritableProgram};
use sotrim_passes::Pass;

use crate::files::Staged;
use crate::pipeline::{self, Driver, LIFT, LINK, PassSetup, Phase, Progress};
use debug::DebugInputs;
pub use debug::DebugOptions;
use error::Setback;
pub use error::{Bug, Error};
use previous::Guided;
pub use previous::Previous;
pub(crate) use report::FORMAT_VERSION;
pub use report::{Outcome, ShrinkReport};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The oldest loader that must read the output. Without one, the output has the input's
    /// formats.
    pub loader: Option<Loader>,
    pub depth: Depth,
    /// In place of the input's.
    pub page_size: Option<u64>,
    /// The file names and sonames of the libraries to copy.
    pub exclude: Vec<Pattern>,
    pub debug: DebugOptions,
    pub previous: Arc<Previous>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Depth {
    /// The code keeps its bytes and addresses.
    Tables,
    /// The code is lifted, and what nothing reaches is removed, but no other pass runs.
    Unused,
    #[default]
    Full,
}

pub struct Shrunk {
    pub bytes: Vec<u8>,
    /// If one was asked for.
    pub debug_file: Option<Vec<u8>>,
    pub report: ShrinkReport,
    /// About the options, such as a profile that matches little.
    pub warnings: Vec<String>,
    /// A copy has none.
    blueprint: Option<Blueprint>,
}

/// What a library was written from.
struct Blueprint {
    program: Program,
    layout: sotrim_emit::Layout,
    formats: sotrim_emit::Options,
}

impl Shrunk {
    fn unchanged(bytes: &[u8], reason: String) -> Shrunk {
        let report = ShrinkReport {
            reason: Some(reason),
            ..ShrinkReport::default()
        };
        Shrunk {
            bytes: bytes.to_vec(),
            debug_file: None,
            report,
            warnings: Vec::new(),
            blueprint: None,
        }
    }

    fn because(mut self, reason: String) -> Shrunk {
        self.report.reason = Some(reason);
        self
    }

    /// Reads the bytes back, and compares them with the program that they were written from.
    pub fn verify(&self) -> Result<(), crate::Error> {
        self.check(&Driver::new(&pipeline::Options {
            verify: true,
            ..Default::default()
        })?)
    }

    fn check(&self, driver: &Driver) -> Result<(), crate::Error> {
        match &self.blueprint {
            Some(Blueprint {
                program,
                layout,
                formats,
            }) => driver.check_file(program, &self.bytes, layout, formats),
            None => Ok(()),
        }
    }
}

/// Shrinks one library with the driver's default options. Analyses recurse, so rayon's threads need
/// stacks of 64 MiB.
pub fn library(bytes: &[u8], options: &Options) -> Result<Shrunk, Error> {
    let defaults = pipeline::Options::default();
    Shrinker {
        driver: Driver::new(&defaults)?,
        options,
    }
    .shrink(Path::new(""), bytes, None)
}

/// The options for any number of libraries.
pub(crate) struct Shrinker<'a> {
    pub driver: Driver<'a>,
    pub options: &'a Options,
}

/// One library to shrink.
#[derive(Clone, Copy)]
struct ShrinkJob<'a> {
    name: &'a Path,
    bytes: &'a [u8],
    keep_only: Option<&'a ExportList>,
    debug: &'a DebugInputs<'a>,
}

impl Shrinker<'_> {
    /// As [`Shrinker::shrink`], for a library on disk.
    pub fn shrink_file(
        &self,
        path: &Path,
        bytes: &[u8],
        keep_only: Option<&ExportList>,
    ) -> Result<Shrunk, Error> {
        self.shrink_unless_pinned(
            path,
            bytes,
            keep_only,
            recover::checksum_file(path).as_deref(),
        )
    }

    /// The library is copied if it is excluded, or if some file holds its `checksum`.
    pub fn shrink_unless_pinned(
        &self,
        path: &Path,
        bytes: &[u8],
        keep_only: Option<&ExportList>,
        checksum: Option<&Path>,
    ) -> Result<Shrunk, Error> {
        let is_excluded = self.excludes(path, bytes);
        let reason = if is_excluded {
            "it is excluded by name".into()
        } else if let Some(checksum) = checksum {
            format!(
                "{} holds its checksum",
                checksum.file_name().unwrap_or_default().display()
            )
        } else {
            return self.shrink(path, bytes, keep_only);
        };
        let object = parse(bytes)?;
        if let Some(page) = self.larger_page(&object).filter(|_| !is_excluded) {
            return Err(Error::PageSize(page, reason));
        }
        complete(Shrunk::unchanged(bytes, reason), &object, None)
    }

    /// Writes the debug file of the library at `path`, if one was asked for.
    pub fn stage_debug_file(
        &self,
        path: &Path,
        shrunk: &Shrunk,
    ) -> Result<Option<Staged>, crate::Error> {
        let wanted = self
            .options
            .debug
            .destination
            .as_ref()
            .zip(shrunk.debug_file.as_ref());
        wanted.map(|(to, bytes)| to.stage(path, bytes)).transpose()
    }

    /// The page size that is asked for, if the file cannot load with it as it is.
    fn larger_page(&self, object: &LinkedFile) -> Option<u64> {
        let page = self.options.page_size?;
        object.loads().any(|load| load.align < page).then_some(page)
    }

    /// Whether `--exclude` matches the library's file name or its soname.
    pub fn excludes(&self, path: &Path, bytes: &[u8]) -> bool {
        let soname = LinkedFile::parse(bytes)
            .ok()
            .and_then(|object| object.soname().ok().flatten());
        let names = [
            path.file_name().map(|name| name.to_string_lossy()),
            soname.map(String::from_utf8_lossy),
        ];
        self.options
            .exclude
            .iter()
            .any(|glob| names.iter().flatten().any(|name| glob.matches(name)))
    }

    /// The result is never larger than `bytes`, unless it is instrumented or gets larger pages.
    /// Without `keep_only`, every export stays.
    pub fn shrink(
        &self,
        name: &Path,
        bytes: &[u8],
        keep_only: Option<&ExportList>,
    ) -> Result<Shrunk, Error> {
        let debug = &DebugInputs::read(name, bytes, &self.options.debug)?;
        let job = ShrinkJob {
            name,
            bytes,
            keep_only,
            debug,
        };
        // The panic's own message cannot say which of many libraries was at hand.
        catch_unwind(AssertUnwindSafe(|| self.shrink_or_copy(job)))
            .unwrap_or(Err(Bug::Crash.into()))
    }

    fn shrink_or_copy(&self, job: ShrinkJob) -> Result<Shrunk, Error> {
        let object = parse(job.bytes)?;
        if let Some(loader) = self.options.loader
            && let Some(mismatch) = loader.mismatch(&object)?
        {
            return Err(mismatch.into());
        }
        let mut shrunk = match self.rewrite(job, &object) {
            Ok(shrunk) => shrunk,
            Err(Setback::Obstacle(reason)) => match self.larger_page(&object) {
                Some(page) => return Err(Error::PageSize(page, reason)),
                None => Shrunk::unchanged(job.bytes, reason),
            },
            Err(Setback::Failure(error)) => return Err(error),
        };
        shrunk.check(&self.driver)?;
        shrunk.warnings.extend_from_slice(&job.debug.warnings);
        if job.debug.link.is_some() && shrunk.debug_file.is_none() {
            shrunk.debug_file = Some(job.debug.fullest_bytes().to_vec());
        }
        let is_rewritten = shrunk.blueprint.is_some();
        complete(shrunk, &object, self.options.loader).map_err(|error| match error {
            Error::Unreadable(cause) if is_rewritten => Bug::Unreadable(cause).into(),
            other => other,
        })
    }

    fn rewrite(&self, job: ShrinkJob, object: &LinkedFile) -> Result<Shrunk, Setback> {
        let mut library = self
            .driver
            .options
            .timer
            .time(Phase::Read, || LinkedLibrary::read(job.bytes, object))?;
        if let Some(page) = self.options.page_size {
            library.set_page_size(page)?;
        }
        if self.options.debug.strip {
            library.strip();
        }
        let mut best = self.smaller_rewrite(job, &library)?;
        let is_instrumented =
            self.driver.options.instrument && best.report.outcome == Outcome::Lifted;
        let may_grow = is_instrumented || self.larger_page(object).is_some();
        if !may_grow && !is_gain(&best.bytes, job.bytes) {
            let why = best
                .report
                .reason
                .map(|reason| format!(", and its code stays since {reason}"));
            let reason = format!(
                "new tables would not make it smaller{}",
                why.unwrap_or_default()
            );
            best = Shrunk {
                warnings: best.warnings,
                ..Shrunk::unchanged(job.bytes, reason)
            };
        }
        best.report.code_bytes = library.code_bytes();
        Ok(best)
    }

    /// The library with its code lifted, or with its code kept if that is no larger.
    fn smaller_rewrite(&self, job: ShrinkJob, library: &LinkedLibrary) -> Result<Shrunk, Setback> {
        let lifted = match self.options.depth {
            Depth::Tables => Err(Setback::Obstacle("that was asked for".into())),
            Depth::Unused | Depth::Full => self.with_code_lifted(job, library),
        };
        let lifted = match lifted {
            Ok(lifted) => lifted,
            Err(Setback::Obstacle(reason)) => {
                return match self.with_code_kept(job, library) {
                    Err(Setback::Obstacle(other)) if other != reason => Err(Setback::Obstacle(
                        format!("{other}, and its code stays since {reason}"),
                    )),
                    kept => Ok(kept?.because(reason)),
                };
            }
            Err(failure) => return Err(failure),
        };
        let size = lifted.bytes.len();
        // A stress test is there to exercise the passes, so any gain will do.
        let is_stress_test = self.driver.options.passes.stress && size < job.bytes.len();
        if self.driver.options.instrument
            || is_stress_test
            || (size as u64) < library.least_size_with_code_kept()
        {
            return Ok(lifted);
        }
        match self.with_code_kept(job, library) {
            Ok(kept) if kept.bytes.len() <= size => {
                let reason = "lifting it would not make the library smaller".into();
                Ok(Shrunk {
                    warnings: lifted.warnings,
                    ..kept.because(reason)
                })
            }
            Ok(_) | Err(Setback::Obstacle(_)) => Ok(lifted),
            Err(failure) => Err(failure),
        }
    }

    fn with_code_kept(&self, job: ShrinkJob, library: &LinkedLibrary) -> Result<Shrunk, Setback> {
        let recover = || {
            let mut recovered = library.keeping_code(job.keep_only)?;
            recovered.add_names(&job.debug.symbols());
            recovered.finish()
        };
        let WritableProgram { program, notes, .. } =
            self.driver.options.timer.time(Phase::Recover, recover)?;
        let report = ShrinkReport {
            outcome: Outcome::TablesOnly,
            notes,
            ..ShrinkReport::default()
        };
        self.write(job, library, program, (CodeIs::Kept, None), report)
    }

    /// An address in opaque code may be out of range once all has moved. That code is then pinned.
    fn with_code_lifted(&self, job: ShrinkJob, library: &LinkedLibrary) -> Result<Shrunk, Setback> {
        let mut opaque = Vec::new();
        match self.lift_and_write(job, library, &mut opaque) {
            Err(Setback::Obstacle(_)) if opaque.iter().any(|code| !code.pinned) => {
                self.lift_and_write(job, library, &mut opaque)
            }
            result => result,
        }
    }

    /// `short_of_reach` gets the opaque code, if some of it may be why the file cannot be written.
    fn lift_and_write(
        &self,
        job: ShrinkJob,
        library: &LinkedLibrary,
        short_of_reach: &mut Vec<OpaqueCode>,
    ) -> Result<Shrunk, Setback> {
        let (driver, timer) = (&self.driver, &self.driver.options.timer);
        let mut recovered = timer.time(Phase::Recover, || {
            library.freeing_code(job.keep_only, short_of_reach)
        })?;
        driver.inspect(job.name, LINK, recovered.program())?;
        let opaque_bytes = timer.time(Phase::Lift, || recovered.lift())?;
        driver.inspect(job.name, LIFT, recovered.program())?;
        let mut recorder = None;
        if job.debug.is_wanted() {
            recovered.add_names(&job.debug.symbols());
            let mut objects = job.debug.dwarf(job.name)?;
            for object in &mut objects {
                object.linked = Some(recovered.debug_places());
            }
            recorder = Some(Recorder::new(objects, recovered.program()));
        }
        let program = recovered.program();

        let aliases = if driver.options.keep.is_empty() {
            Vec::new()
        } else {
            library.aliases()?
        };
        let PassSetup {
            mut passes,
            mut warnings,
        } = driver.prepare(program, &aliases)?;
        if program.arch.machine().linked_code.splits_addresses() {
            // This pass takes a page that no instruction names for dead, and most uses of a page
            // are not recovered.
            passes.disabled.push(Pass::Addresses);
        }
        if self.options.depth == Depth::Unused {
            pipeline::only_remove_dead_code(&mut passes);
        }
        let lifted_bytes = library.code_bytes() - opaque_bytes;
        let mut observe =
            |event: Progress, program: &Program| driver.record(&mut recorder, event, program);
        let checked = driver.compact(job.name, program, &passes, lifted_bytes, &mut observe)?;
        warnings.extend(checked.warnings);

        let WritableProgram {
            mut program,
            opaque,
            notes,
        } = recovered.finish()?;
        if program.arch.machine().linked_code.splits_addresses() {
            short_of_reach.clone_from(&opaque);
        }
        if driver.options.instrument {
            recover::extend_image(&mut program)?;
        }
        let report = ShrinkReport {
            outcome: Outcome::Lifted,
            lifted_bytes,
            checked_bytes: checked.bytes,
            opaque,
            notes,
            ..ShrinkReport::default()
        };
        let mut shrunk = self.write(job, library, program, (CodeIs::Lifted, recorder), report)?;
        shrunk.warnings.splice(..0, warnings);
        Ok(shrunk)
    }

    fn write(
        &self,
        job: ShrinkJob,
        library: &LinkedLibrary,
        mut program: Program,
        (code, recorder): (CodeIs, Option<Recorder>),
        mut report: ShrinkReport,
    ) -> Result<Shrunk, Setback> {
        let mut formats =
            formats::choose(&mut program, &library.formats()?, code, self.options.loader);
        let symbols = program.symbols.values().iter();
        let exports = symbols
            .filter(|it| it.scope.is_exported())
            .map(|it| it.name.clone());
        job.debug.choose_tables(exports, &mut formats);
        let request = recorder.is_some().then(|| job.debug.request(&mut formats));
        let emit = |formats: &sotrim_emit::Options| match recorder.as_ref().zip(request.as_ref()) {
            Some(described) => {
                self.driver
                    .emit_described(&program, formats, described, job.debug.link.clone())
            }
            None => self
                .driver
                .emit(&program, formats)
                .map(|image| (image, Vec::new())),
        };
        let mut image = emit(&formats);
        // RELR's tags may outgrow the dynamic section, which has no room or costs a page. Then the
        // library does without.
        let gains_nothing = match &image {
            Ok((image, _)) => !is_gain(&image.bytes, job.bytes),
            Err(cause) => cause.is_limit(),
        };
        if gains_nothing && formats.relative_packing != RelativePacking::None {
            formats.relative_packing = RelativePacking::None;
            image = emit(&formats);
        }
        let (mut image, mut warnings) = image?;
        if code == CodeIs::Lifted {
            let previous = &self.options.previous;
            match previous.guide((job.name, job.bytes), &image.bytes, &formats, emit)? {
                Guided::Needless => {}
                Guided::Anew(guided) => (image, warnings) = *guided,
                Guided::Not(why) => {
                    (report.notes).push(format!("it is laid out afresh, as --previous {why}"))
                }
            }
        }
        let Image {
            bytes,
            layout,
            debug_file,
        } = image;
        Ok(Shrunk {
            bytes,
            debug_file,
            report,
            warnings,
            blueprint: Some(Blueprint {
                program,
                layout,
                formats,
            }),
        })
    }
}

fn parse(bytes: &[u8]) -> Result<LinkedFile<'_>, Error> {
    let object = LinkedFile::parse(bytes)?;
    match (object.is_dynamic(), object.is_only_program()) {
        (true, _) => Ok(object),
        (false, true) => Err(FileError::Static.into()),
        (false, false) => Err(FileError::NotShared.into()),
    }
}

/// Where code cannot move down, smaller tables only leave zeros. That still counts, since packages
/// are compressed.
fn is_gain(output: &[u8], input: &[u8]) -> bool {
    let nonzero = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte != 0).count();
    output.len() < input.len() || (output.len() == input.len() && nonzero(output) < nonzero(input))
}

/// Fills in what the output itself says, and holds it to the loader's rules.
fn complete(
    mut shrunk: Shrunk,
    input: &LinkedFile,
    loader: Option<Loader>,
) -> Result<Shrunk, Error> {
    const FORMAT_RULES: [&str; 4] = ["hash-table", "packed-relocations", "relr", "relr-version"];
    let (object, report) = (LinkedFile::parse(&shrunk.bytes)?, &mut shrunk.report);
    report.input_bytes = input.bytes.len() as u64;
    report.stripped_bytes = input
        .unloaded_bytes()
        .saturating_sub(object.unloaded_bytes());
    report.output_bytes = shrunk.bytes.len() as u64;
    report.target = object.arch.name().into();
    report.soname = object
        .soname()?
        .map(|name| String::from_utf8_lossy(name).into());
    // A file whose symbols cannot be read is refused, even if it would only be copied.
    object.symbols()?;
    // The rules are those for position-independent files.
    let Some(loader) = loader.filter(|_| !object.is_fixed()) else {
        return Ok(shrunk);
    };
    for violation in sotrim_elf::check(&shrunk.bytes, loader)? {
        if FORMAT_RULES.contains(&violation.rule.0) {
            return Err(Error::Loader(loader, violation.detail));
        }
        report
            .notes
            .push(format!("it breaks a rule of {loader}: {violation}"));
    }
    Ok(shrunk)
}
