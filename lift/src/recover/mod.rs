//! Compacts a shared library that is already linked.
//!
//! The data stays as one rigid image. Where every reference into the code can be listed, the code becomes what an
//! object file would have been, and goes through the linker's own lifting, passes and writer. Otherwise the code is
//! part of the image, and only the loader's tables are made anew.

mod code;
mod error;
mod exports;
mod image;
mod lifted;
mod model;
mod output;
mod places;
mod read;
mod report;
mod self_check;
mod unloaded;

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use sotrim_elf::Loader;
use sotrim_elf::object::{self as loaded, Object};

pub use error::{Bug, Error};
pub use report::{OpaqueCode, Outcome, Report};
pub use self_check::checksum_file;

use error::{Attempt, Stop, obstacle, require};
use exports::Exports;
use model::{CodeIs, Model};
use read::Library;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The oldest loader that must read the output. Without one, the output has the input's formats.
    pub loader: Option<Loader>,
    /// The names of the exports that must stay. The library's own uses of the others are bound to its definitions.
    pub keep_only: Option<HashSet<Vec<u8>>>,
    pub depth: Depth,
    pub passes: sotrim_passes::Options,
    /// Checks the model after each pass, and the written library against it.
    pub verify: bool,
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
    pub report: Report,
    /// A copy has none.
    blueprint: Option<Blueprint>,
}

/// What a library was written from.
struct Blueprint {
    program: sotrim_cfg::Program,
    layout: sotrim_emit::Layout,
    options: sotrim_emit::Options,
}

impl Shrunk {
    /// Reads the bytes back, and compares them with the model that they were written from.
    pub fn verify(&self) -> Result<(), Bug> {
        let Some(Blueprint { program, layout, options }) = &self.blueprint else { return Ok(()) };
        sotrim_verify::check(program, &self.bytes, layout, options)
            .map_err(|fault| Bug::Verify { stage: "emit", fault: fault.to_string() })
    }
}

/// The result is never larger than `bytes`. Analyses recurse, so rayon's threads need stacks of 64 MiB.
pub fn shrink(bytes: &[u8], options: &Options) -> Result<Shrunk, Error> {
    // The panic's own message cannot say which of many libraries was at hand.
    catch_unwind(AssertUnwindSafe(|| shrink_or_copy(bytes, options))).unwrap_or(Err(Bug::Crash.into()))
}

fn shrink_or_copy(bytes: &[u8], options: &Options) -> Result<Shrunk, Error> {
    let object = parse(bytes)?;
    if let Some(loader) = options.loader
        && let Some(mismatch) = loader.mismatch(&object)?
    {
        return Err(mismatch.into());
    }
    let shrunk = match smallest(bytes, &object, options) {
        Ok(shrunk) => shrunk,
        Err(Stop::Obstacle(reason)) => unchanged(bytes, reason),
        Err(Stop::Failure(error)) => return Err(error),
    };
    if options.verify {
        shrunk.verify()?;
    }
    let is_rewritten = shrunk.blueprint.is_some();
    complete(shrunk, bytes, options.loader).map_err(|error| match error {
        Error::Unreadable(cause) if is_rewritten => Bug::Unreadable(cause).into(),
        other => other,
    })
}

/// The library as it is, with a report that gives this reason.
pub fn copy(bytes: &[u8], reason: String) -> Result<Shrunk, Error> {
    parse(bytes)?;
    complete(unchanged(bytes, reason), bytes, None)
}

fn parse(bytes: &[u8]) -> Result<Object<'_>, Error> {
    let object = Object::parse(bytes)?;
    if object.is_dynamic() && !object.is_only_program() { Ok(object) } else { Err(loaded::Error::NotShared.into()) }
}

fn unchanged(bytes: &[u8], reason: String) -> Shrunk {
    Shrunk { bytes: bytes.to_vec(), report: Report { reason: Some(reason), ..Report::default() }, blueprint: None }
}

fn smallest(bytes: &[u8], object: &Object, options: &Options) -> Attempt<Shrunk> {
    let lineage = object.lineage().map_err(|cause| Stop::Failure(cause.into()))?;
    let library = &Library::read(bytes, lineage.map(|lineage| lineage.family))?;
    require!(object.interpreter.is_none(), "it can also be run as a program");
    let is_loader = |name: &[u8]| matches!(name, b"_rtld_global" | b"_dlstart" | b"__loader_dlopen");
    require!(!library.symbols.iter().any(|it| it.is_defined() && is_loader(&it.symbol.name)), "it is a dynamic loader");
    self_check::sign(library).map_or(Ok(()), |sign| Err(obstacle(sign)))?;

    let kept = keep_code(library, options);
    let lifted = match (options.depth, &kept) {
        (_, Err(Stop::Failure(_))) => return kept,
        (Depth::Tables, _) => Err(obstacle("that was asked for")),
        _ => lifted::shrink(library, options),
    };
    // A stress test is there to exercise the passes, so any gain will do.
    let is_tested = |lifted: &Shrunk| options.passes.stress && lifted.bytes.len() < bytes.len();
    let mut best = match (lifted, kept) {
        (Ok(lifted), Ok(kept)) if kept.bytes.len() <= lifted.bytes.len() && !is_tested(&lifted) => {
            because(kept, "lifting it would not make the library smaller".into())
        }
        (Err(Stop::Obstacle(reason)), kept) => because(kept?, reason),
        (lifted, _) => lifted?,
    };
    if !output::is_gain(&best.bytes, bytes) {
        let why = best.report.reason.map(|reason| format!(", and its code stays since {reason}")).unwrap_or_default();
        best = unchanged(bytes, format!("new tables would not make it smaller{why}"));
    }
    best.report.code_bytes = library.sections.iter().filter(|it| it.is_code()).map(|it| it.size).sum();
    Ok(best)
}

fn because(mut shrunk: Shrunk, reason: String) -> Shrunk {
    shrunk.report.reason = Some(reason);
    shrunk
}

fn keep_code(library: &Library, options: &Options) -> Attempt<Shrunk> {
    let mut model = Model::new(library, CodeIs::Kept, 0..0)?;
    model.add_interface(&Exports::new(library, options.keep_only.as_ref(), false))?;
    model.sort_fixups();
    let report = Report { outcome: Outcome::TablesOnly, notes: std::mem::take(&mut model.notes), ..Report::default() };
    output::write(model, options.loader, report)
}

/// Fills in what the output itself says, and holds it to the loader's rules.
fn complete(mut shrunk: Shrunk, input: &[u8], loader: Option<Loader>) -> Result<Shrunk, Error> {
    const FORMAT_RULES: [&str; 4] = ["hash-table", "packed-relocations", "relr", "relr-version"];
    let (object, report) = (Object::parse(&shrunk.bytes)?, &mut shrunk.report);
    (report.input_bytes, report.output_bytes) = (input.len() as u64, shrunk.bytes.len() as u64);
    let arch = sotrim_isa::Arch::from_elf(object.machine.number(), if object.machine.is_64() { 8 } else { 4 });
    report.target = arch.map_or("", |arch| arch.name()).into();
    report.soname = object.soname()?.map(|name| String::from_utf8_lossy(name).into());
    report.imports = object.symbols()?.global.iter().filter(|it| !it.is_defined).map(|it| it.name.to_vec()).collect();
    let Some(loader) = loader else { return Ok(shrunk) };
    for violation in sotrim_elf::check(&shrunk.bytes, loader)? {
        if FORMAT_RULES.contains(&violation.rule.0) {
            return Err(Error::Loader(loader, violation.detail));
        }
        report.notes.push(format!("it breaks a rule of {loader}: {violation}"));
    }
    Ok(shrunk)
}
