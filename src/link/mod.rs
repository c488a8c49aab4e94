//! One link, from its inputs through the [driver](crate::pipeline) to the written files.

mod config;
mod debug;
pub mod lto;
mod order;
mod outputs;
pub mod package_note;
pub mod reproduce;
pub mod search;
mod side_files;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use sotrim_cfg::{Effort, Program};
use sotrim_dwarf::Recorder;
use sotrim_emit::Image;
use sotrim_lift::{Flavour, Linked};

use crate::error::Cause;
use crate::pipeline::{self, Driver, LIFT, LINK, Meter, PassSetup, Phase, Progress};
use crate::{Error, OpaqueUnit, Report};
pub use config::Config;

/// Is told what the link is busy with.
pub type ShowTask<'a> = &'a (dyn Fn(&str) + Sync);

pub fn run(config: &Config, progress: ShowTask<'_>) -> Result<Report, Error> {
    outputs::spare_inputs(config)?;
    pipeline::thread_pool(config.pipeline.threads)?.install(|| {
        if let Some(request) = &config.reproduce {
            reproduce::write(config, request)?;
        }
        match config.pipeline.passes.effort {
            Effort::Max => search::link(config, progress),
            Effort::Fast | Effort::Default => outputs::write(config, build(config, progress)?),
        }
    })
}

/// A library that is not yet written.
struct FinishedLink {
    image: Image,
    report: Report,
    has_bitcode: bool,
    /// Every file that was read.
    files: Vec<PathBuf>,
    /// Present if a link map or a report is to be written.
    subject: Option<side_files::Subject>,
}

/// Makes the library in memory.
fn build(config: &Config, progress: ShowTask<'_>) -> Result<FinishedLink, Error> {
    let (driver, timer) = (Driver::new(&config.pipeline)?, &config.pipeline.timer);
    let name = Path::new(config.output.file_name().unwrap_or_default());
    progress("reading and compiling the inputs");
    let mut linked = timer.time(Phase::Link, || lto::read_inputs(config))?;
    linked
        .files
        .extend(config.lists.iter().chain(config.pipeline.files()).cloned());
    let mut config = with_stack(config, &mut linked)?;
    // lld writes the index even if it lists nothing, and GNU ld does not.
    if linked.has_eh_frame && config.lift.flavour == Flavour::Lld {
        config.to_mut().emit.keeps_empty_header = true;
    }
    let config = &*config;
    let mut program = linked.program;
    if !config.describes_output() {
        linked.bitcode = None;
    }
    let mut report = Report {
        target: program.arch.name().into(),
        input_bytes: linked.input_bytes,
        ..Report::default()
    };
    warn(config, &mut report, linked.warnings)?;
    if !config.package_metadata.is_empty() {
        package_note::add(&mut program, &config.package_metadata);
    }
    driver.inspect(name, LINK, &program)?;

    progress("lifting the code");
    timer.time(Phase::Lift, || lift(config, &mut program, &mut report));
    order::apply(&config.symbol_order, &mut program);
    driver.inspect(name, LIFT, &program)?;
    let request = debug::request(config, !linked.debug_info.is_empty());
    let mut recorder = request
        .is_some()
        .then(|| Recorder::new(linked.debug_info, &program));
    let PassSetup { passes, warnings } = driver.prepare(&mut program, &[])?;
    warn(config, &mut report, warnings)?;

    progress("compacting");
    let new_meter = |program: &Program| {
        timer.time(Phase::Measure, || {
            Meter::new(&passes, &config.emit, program)
        })
    };
    let mut meter = config.measure.then(|| new_meter(&program));
    let mut observe = |event: Progress, program: &Program| {
        driver.record(&mut recorder, event, program);
        let Progress::After(step) = event else {
            meter = config.measure.then(|| new_meter(program));
            return;
        };
        progress(&format!("compacting: {}", step.pass.name()));
        if let Some(meter) = &mut meter {
            timer.time(Phase::Measure, || meter.observe(step, program));
        }
    };
    let checked = driver.compact(
        name,
        &mut program,
        &passes,
        report.lifted_bytes,
        &mut observe,
    )?;
    report.checked_bytes = checked.bytes;
    warn(config, &mut report, checked.warnings)?;

    progress("writing the library");
    let (image, warnings) = debug::emit(
        &driver,
        config,
        &program,
        recorder.as_ref().zip(request.as_ref()),
    )?;
    warn(config, &mut report, warnings)?;
    if config.pipeline.verify {
        progress("verifying the library");
    }
    driver.check_file(&program, &image.bytes, &image.layout, &config.emit)?;
    report.output_bytes = image.bytes.len() as u64;
    if let Some(meter) = meter {
        report.baseline_bytes = meter.baseline;
        report.passes = meter.finish(size_without_debug_info(
            config,
            &program,
            &image,
            request.is_some_and(|it| it.wants_sections),
        )?);
    }
    let subject = config.describes_output().then_some(side_files::Subject {
        program,
        bitcode: linked.bitcode,
    });
    Ok(FinishedLink {
        image,
        report,
        has_bitcode: linked.has_bitcode,
        files: linked.files,
        subject,
    })
}

fn size_without_debug_info(
    config: &Config,
    program: &Program,
    image: &Image,
    has_debug_info: bool,
) -> Result<u64, Error> {
    if !has_debug_info {
        return Ok(image.bytes.len() as u64);
    }
    let plain = config
        .pipeline
        .timer
        .time(Phase::Measure, || sotrim_emit::write(program, &config.emit));
    Ok(plain
        .map_err(|cause| Error::new(Cause::Emit(cause)))?
        .bytes
        .len() as u64)
}

/// An input may ask for an executable stack, as gcc's nested functions do. GNU ld obeys, and lld
/// wants to be told.
fn with_stack<'a>(config: &'a Config, linked: &mut Linked) -> Result<Cow<'a, Config>, Error> {
    let (Some(input), false) = (&linked.executable_stack, config.stack_stated) else {
        return Ok(Cow::Borrowed(config));
    };
    if config.lift.flavour == Flavour::Lld {
        let cause = "asks for an executable stack; pass -z execstack or -z noexecstack";
        return Err(Error::malformed(input.as_ref(), cause));
    }
    if !config.no_stack_warning {
        linked.warnings.push(format!(
            "{input}: asks for an executable stack, and gets one"
        ));
    }
    let mut config = config.clone();
    config.emit.executable_stack = true;
    Ok(Cow::Owned(config))
}

/// Adds warnings to the report, as far as `--no-warnings` and `--fatal-warnings` allow.
fn warn(config: &Config, report: &mut Report, warnings: Vec<String>) -> Result<(), Error> {
    if config.no_warnings || warnings.is_empty() {
        return Ok(());
    }
    if config.fatal_warnings {
        return Err(Error::new(Cause::FatalWarnings(warnings)));
    }
    report.warnings.extend(warnings);
    Ok(())
}

/// Lifts the code, and reports what stays opaque.
fn lift(config: &Config, program: &mut Program, report: &mut Report) {
    if !config.no_lift {
        report.lifted_bytes = sotrim_lift::code::lift(program).lifted_bytes;
    }
    for data in program.data_order.iter().map(|&id| &program.data[id]) {
        if let (Some(opaque), Some(input), bytes @ 1..) =
            (&data.opaque, data.input, data.contents.size())
        {
            report.opaque.push(OpaqueUnit {
                name: data.name.to_string(),
                input: Some(program.inputs[input].name.clone()),
                bytes,
                reason: if config.no_lift {
                    "--no-lift".into()
                } else {
                    opaque.reason.clone()
                },
            });
        }
    }
    report.code_bytes =
        report.lifted_bytes + report.opaque.iter().map(|unit| unit.bytes).sum::<u64>();
}
