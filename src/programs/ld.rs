//! `sotrim-ld`, which compilers run in place of a GNU linker.

use std::ffi::OsString;
use std::process::ExitCode;

use sotrim_cfg::Effort;
use sotrim_lift::Flavour;
use sotrim_passes::Pass;

use super::{print, progress, system_linker, warn, warn_of};
use crate::Error;
use crate::args::spec::{Spec, Support};
use crate::args::table::GROUPS;
use crate::args::{CommandLine, Product};
use crate::link::Config;

/// Build systems choose their options by this text, so it names the linker that sotrim stands in
/// for. Meson and libtool look for `GNU`, and libffi for `LLD` or a release of GNU ld. libtool
/// turns version scripts off if a space comes before `0.` or `1.`.
fn version(flavour: Flavour) -> &'static str {
    match flavour {
        Flavour::Gnu => concat!(
            "GNU ld (emulated by sotrim v",
            env!("CARGO_PKG_VERSION"),
            ") 2.40\n"
        ),
        Flavour::Lld => concat!(
            "sotrim v",
            env!("CARGO_PKG_VERSION"),
            " (compatible with GNU linkers and LLD 22)\n"
        ),
    }
}

pub const CONVENTIONS: &str = "\
    Options take one dash or two, and a value after = or as the next word. @FILE reads more of them.\n\
    Options of other linkers that do not change what a library means are ignored.";

pub fn run(args: impl Iterator<Item = OsString>) -> Result<ExitCode, Error> {
    let program = std::env::args_os().next().unwrap_or_default();
    let line = CommandLine::read(args)?.run_under(program.as_ref());
    if line.has("help") {
        print(&help());
        return Ok(ExitCode::SUCCESS);
    }
    if line.has("version") || line.has("v") {
        print(version(line.flavour()));
        if line.has("version") || !line.has_inputs() {
            return Ok(ExitCode::SUCCESS);
        }
    }
    match line.product() {
        Product::Other if line.has_inputs() => system_linker::run(&line),
        Product::Program => match line.config().map(|config| link(&config)) {
            Err(refusal) => line
                .check_own_options()
                .and_then(|()| hand_on(&line, refusal)),
            Ok(Err(refusal)) if refusal.is_about_inputs() => hand_on(&line, refusal),
            Ok(outcome) => outcome,
        },
        Product::Library | Product::Other => link(&line.config()?),
    }
}

fn link(config: &Config) -> Result<ExitCode, Error> {
    warn(
        "sotrim-ld",
        &progress::link(config, config.pipeline.passes.effort == Effort::Max)?,
    );
    Ok(ExitCode::SUCCESS)
}

/// A build may link programs that use what sotrim lacks, and configure checks count on the verdict
/// of the system's linker. So that linker gets whatever sotrim refuses, and reports any fault.
fn hand_on(line: &CommandLine, refusal: Error) -> Result<ExitCode, Error> {
    let cause = refusal.to_string();
    let status = system_linker::run(line).map_err(|_| refusal)?;
    if status == ExitCode::SUCCESS && !line.has("w") {
        let cause = cause.lines().next().unwrap_or_default();
        let warning = format!("the system's linker made this program, uncompacted: {cause}");
        warn_of("sotrim-ld", &[warning]);
    }
    Ok(status)
}

pub fn honoured() -> impl Iterator<Item = &'static Spec> {
    GROUPS
        .iter()
        .filter(|group| group.support == Support::Honoured)
        .flat_map(|group| group.specs)
}

fn help() -> String {
    let row = |name: &str, text: &str| format!("  {name:35}  {text}\n");
    let options: String = honoured()
        .map(|spec| row(spec.spelling, spec.help))
        .collect();
    let passes: String = Pass::ALL
        .iter()
        .map(|pass| row(pass.name(), pass.summary()))
        .collect();
    // libtool looks for the last line, and for `no-whole-archive`.
    format!(
        "Usage: sotrim-ld -shared|-pie [options] file...\n\n\
         {CONVENTIONS}\n\n\
         Options:\n{options}\nPasses:\n{passes}\n\
         sotrim-ld: supported targets: elf64-littleaarch64 elf64-x86-64 elf32-littlearm elf32-i386\n"
    )
}
