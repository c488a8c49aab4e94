//! `sotrim-ld`, which compilers run in place of a GNU linker.

use std::ffi::OsString;
use std::process::ExitCode;

use sotrim_cfg::Effort;
use sotrim_lift::Flavour;
use sotrim_passes::Pass;

use super::{print, progress, system_linker, warn};
use crate::Error;
use crate::args::CommandLine;
use crate::args::spec::{Spec, Support};
use crate::args::table::GROUPS;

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
    if line.has_inputs() && !line.makes_shared_library() {
        return system_linker::run(&line);
    }
    let config = line.config()?;
    warn(
        "sotrim-ld",
        &progress::link(&config, config.pipeline.passes.effort == Effort::Max)?,
    );
    Ok(ExitCode::SUCCESS)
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
        "Usage: sotrim-ld -shared [options] file...\n\n\
         {CONVENTIONS}\n\n\
         Options:\n{options}\nPasses:\n{passes}\n\
         sotrim-ld: supported targets: elf64-littleaarch64 elf64-x86-64 elf32-littlearm elf32-i386\n"
    )
}
