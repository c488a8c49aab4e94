//! One link, from inputs to the written file.

use std::borrow::Cow;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use sotrim_cfg::Program;
use sotrim_emit::Image;
use sotrim_lift::{Flavour, Linked};

use crate::config::Config;
use crate::error::Cause;
use crate::meter::Meter;
use crate::{Error, OpaqueUnit, Report, debug, lto, order, outputs, profiles, search, side_files};

const LINK: &str = "link";
const LIFT: &str = "lift";
/// The steps before the passes.
pub const STAGES: [&str; 2] = [LINK, LIFT];

/// Is told what the link is busy with.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

pub fn run(config: &Config, progress: Progress<'_>) -> Result<Report, Error> {
    outputs::spare_inputs(config)?;
    thread_pool(config.threads)?.install(|| match config.search.enabled {
        true => search::link(config, progress),
        false => outputs::write(config, compact(config, progress)?),
    })
}

/// A thread for each core, up to `most`.
pub fn thread_count(most: Option<NonZeroUsize>) -> usize {
    most.into_iter().chain(std::thread::available_parallelism().ok()).min().map_or(1, usize::from)
}

pub fn thread_pool(most: Option<NonZeroUsize>) -> Result<rayon::ThreadPool, Error> {
    // Analyses may recurse along a chain of blocks or calls.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(thread_count(most)).stack_size(64 << 20).build();
    pool.map_err(|cause| Error::new(Cause::Threads(cause)))
}

/// A library that is not yet written.
pub struct Compacted {
    pub image: Image,
    pub report: Report,
    pub has_bitcode: bool,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    pub model: Option<side_files::Model>,
}

pub fn compact(config: &Config, progress: Progress<'_>) -> Result<Compacted, Error> {
    let keep_patterns = config.keep.load()?;
    let profile = profiles::read(&config.profiles)?;
    progress("reading and compiling the inputs");
    let mut linked = lto::read_inputs(config)?;
    linked.files.extend_from_slice(&config.lists);
    let config = &*with_stack(config, &mut linked)?;
    let mut report = Report {
        target: linked.program.arch.name().into(),
        input_bytes: linked.input_bytes,
        warnings: judged(config, std::mem::take(&mut linked.warnings))?,
        ..Report::default()
    };
    let mut program = linked.program;
    if !config.package_metadata.is_empty() {
        crate::package_note::add(&mut program, &config.package_metadata);
    }
    inspect(config, LINK, &program)?;

    progress("lifting the code");
    lift(config, &mut program, &mut report);
    order::apply(&config.symbol_order, &mut program);
    inspect(config, LIFT, &program)?;
    let mut recorder = debug::recorder(config, linked.debug_info, &program);

    report.warnings.extend(judged(config, keep_patterns.check(&program)?)?);
    linked.files.extend_from_slice(&config.keep.files);
    let mut options = sotrim_passes::Options { keep: keep_patterns.select(&program), ..config.passes.clone() };
    if config.instrument {
        profiles::instrument(&mut program, &options.keep)?;
    }
    if let Some(profile) = profile {
        let (counts, warning) = profiles::counts(&profile, &config.profiles, &program);
        options.counts = counts;
        report.warnings.extend(judged(config, warning.into_iter().collect())?);
        linked.files.extend_from_slice(&config.profiles);
    }

    progress("compacting");
    let mut meter = config.measure.then(|| Meter::new(&options, &config.emit, &program));
    report.baseline_bytes = meter.as_ref().and_then(|meter| meter.baseline);
    sotrim_passes::run(&mut program, &options, &mut |step, program| {
        progress(&format!("compacting: {}", step.pass.name()));
        inspect(config, step.pass.name(), program)?;
        recorder.iter_mut().filter(|_| step.rewrites > 0).for_each(|recorder| recorder.observe(program));
        if let Some(meter) = &mut meter {
            report.credit(step.pass.name(), step.rewrites, meter.saved(step, program));
        }
        Ok::<_, Error>(())
    })?;

    progress("writing the library");
    let (image, warnings) = debug::emit(config, &program, recorder.as_ref())?;
    report.warnings.extend(judged(config, warnings)?);
    if config.verify {
        progress("verifying the library");
        sotrim_verify::check(&program, &image.bytes, &image.layout, &config.emit)
            .map_err(|fault| Error::new(Cause::Verify { stage: "emit", fault: fault.to_string() }))?;
    }
    report.output_bytes = image.bytes.len() as u64;
    let model = side_files::Model::if_needed(config, program, linked.bitcode);
    Ok(Compacted { image, report, has_bitcode: linked.has_bitcode, files: linked.files, model })
}

/// An input may ask for an executable stack, as gcc's nested functions do. GNU ld obeys, and lld wants to be told.
fn with_stack<'a>(config: &'a Config, linked: &mut Linked) -> Result<Cow<'a, Config>, Error> {
    let (Some(input), false) = (&linked.executable_stack, config.stack_stated) else {
        return Ok(Cow::Borrowed(config));
    };
    if config.lift.flavour == Flavour::Lld {
        let cause = "asks for an executable stack; pass -z execstack or -z noexecstack";
        return Err(Error::malformed(input.as_ref(), cause));
    }
    if !config.no_stack_warning {
        linked.warnings.push(format!("{input}: asks for an executable stack, and gets one"));
    }
    let mut config = config.clone();
    config.emit.executable_stack = true;
    Ok(Cow::Owned(config))
}

/// What `--no-warnings` and `--fatal-warnings` make of warnings.
fn judged(config: &Config, mut warnings: Vec<String>) -> Result<Vec<String>, Error> {
    if config.no_warnings {
        warnings.clear();
    }
    if config.fatal_warnings && !warnings.is_empty() {
        return Err(Error::new(Cause::FatalWarnings(warnings)));
    }
    Ok(warnings)
}

fn lift(config: &Config, program: &mut Program, report: &mut Report) {
    if !config.no_lift {
        report.lifted_bytes = sotrim_lift::code::lift(program).lifted_bytes;
    }
    let units = program.data_order.iter().filter_map(|&id| {
        let data = &program.data[id];
        let opaque = data.opaque.as_ref().filter(|_| data.contents.size() > 0 && data.input.is_some())?;
        Some(OpaqueUnit {
            name: data.name.to_string(),
            input: data.input.map(|input| program.inputs[input].name.clone()),
            bytes: data.contents.size(),
            reason: if config.no_lift { "--no-lift".into() } else { opaque.reason.clone() },
        })
    });
    report.opaque = units.collect();
    report.code_bytes = report.lifted_bytes + report.opaque.iter().map(|unit| unit.bytes).sum::<u64>();
}

/// What `--dump-after` and `--verify` ask for after a stage or a pass.
fn inspect(config: &Config, stage: &'static str, program: &Program) -> Result<(), Error> {
    if config.cancelled.load(std::sync::atomic::Ordering::Relaxed) {
        return Err(Error::new(Cause::Cancelled));
    }
    if config.dump_after.contains(&stage) {
        let dump = format!("; after {stage}\n{}\n", sotrim_cfg::text::print(program));
        std::io::stderr().write_all(dump.as_bytes()).map_err(|cause| Error::write("standard error".as_ref(), cause))?;
    }
    if config.verify {
        sotrim_cfg::verify(program).map_err(|fault| Error::new(Cause::Verify { stage, fault: fault.to_string() }))?;
    }
    Ok(())
}
