//! Leaves the link to lld, for a machine whose code sotrim cannot compact.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use sotrim_dwarf::DebugIdentity;
use sotrim_portable::format::Optimisation;

use super::{Effort, Install, InstallJob, InstallRun};
use crate::error::Cause;
use crate::pipeline::Phase;
use crate::{Error, Report, files};

/// The first that is found is used. It must read the bitcode of sotrim's own LLVM.
const PROGRAMS: [&str; 2] = ["ld.lld-22", "ld.lld"];
/// The driver's options that do not concern compaction.
const HARMLESS_OPTIONS: [&str; 3] = ["--threads", "--time", "--no-verify"];

pub fn refuse_options(install: &Install) -> Result<(), Error> {
    let own = [
        (install.effort == Effort::Max, "--effort=max"),
        (install.verify, "--verify"),
        (install.instrument, "--instrument"),
        (!install.profiles.is_empty(), "--profile"),
    ];
    let own = own.into_iter().filter(|(is_given, _)| *is_given);
    let words = install.driver_words.iter().map(|word| {
        let name = word.to_str().and_then(|word| word.split('=').next());
        name.unwrap_or("an option of the compactor")
    });
    let mut given = own.map(|(_, name)| name).chain(words);
    match given.find(|name| !HARMLESS_OPTIONS.contains(name)) {
        Some(name) => Err(Error::usage(format!(
            "{name} does not apply to {}, whose libraries are not compacted",
            install.target.folder_name()
        ))),
        None => Ok(()),
    }
}

/// One library's link.
pub struct LldLink<'a> {
    pub run: &'a InstallRun<'a>,
    pub job: &'a InstallJob<'a>,
    pub threads: NonZeroUsize,
    pub bitcode: &'a Path,
    /// The other inputs, with the options that concern them.
    pub inputs: &'a [OsString],
}

impl LldLink<'_> {
    pub fn write(&self, output: &Path) -> Result<Report, Error> {
        let mut warnings = match self.run.install.debug_path(self.job, self.run.folder) {
            Some(debug_file) => self.link_with_debug_file(output, &debug_file)?,
            None => self.link(self.bitcode, output, &["--strip-all".into()])?,
        };
        let target = self.run.device.target.folder_name();
        warnings.push(format!(
            "{} is not compacted: lld links the libraries for {target}",
            self.job.library.header.soname
        ));
        let size = |path: &Path| match path.metadata() {
            Ok(file) => Ok(file.len()),
            Err(cause) => Err(Error::read(path, cause)),
        };
        Ok(Report {
            target: "mipsel".into(),
            input_bytes: size(self.bitcode)?,
            output_bytes: size(output)?,
            warnings,
            ..Report::default()
        })
    }

    /// The debug file is the same link of the same object, but not stripped.
    fn link_with_debug_file(&self, output: &Path, debug_file: &Path) -> Result<Vec<String>, Error> {
        let object = self.bitcode.with_extension("o");
        let keep = OsString::from_iter(["--lto-obj-path=".as_ref(), object.as_os_str()]);
        let warnings = self.link(self.bitcode, output, &[keep])?;
        self.link(&object, output, &["--strip-all".into()])?;
        let identity = DebugIdentity::of(&files::read_binary(output)?)
            .map_err(|cause| Error::malformed(output, cause.to_string()))?;
        let same_id = identity
            .build_id_in_hex()
            .map(|id| OsString::from(format!("--build-id=0x{id}")));
        self.link(&object, debug_file, same_id.as_slice())?;
        Ok(warnings)
    }

    fn options(&self) -> Vec<String> {
        const ALWAYS: &str = "-m elf32ltsmip -shared --gc-sections -znoexecstack --build-id=sha1 --eh-frame-hdr \
            --undefined-version -O2";
        let (header, device) = (&self.job.library.header, &self.run.device);
        let level = match (self.run.install.effort, header.optimisation) {
            (Effort::Fast, _) | (_, Optimisation::O0) => 1,
            (_, Optimisation::O3) => 3,
            _ => 2,
        };
        let mut words: Vec<String> = ALWAYS.split_whitespace().map(String::from).collect();
        words.extend([
            format!("--lto-O{level}"),
            format!("--threads={}", self.threads),
            format!("--soname={}", header.soname),
            format!("--plugin-opt=mcpu={}", device.cpu),
            format!("--plugin-opt=-mattr={}", device.features),
        ]);
        words.extend(header.linker_options.iter().cloned());
        words
    }

    /// Returns lld's warnings.
    fn link(&self, code: &Path, output: &Path, last: &[OsString]) -> Result<Vec<String>, Error> {
        self.run.check_cancelled()?;
        let mut words: Vec<OsString> = self.options().into_iter().map(OsString::from).collect();
        words.extend([code.into(), "-o".into(), output.into()]);
        words.extend(self.inputs.iter().chain(last).cloned());
        let timer = &self.run.install.timer;
        let (program, outcome) = timer.time(Phase::Link, || run_lld(&words))?;
        let messages = String::from_utf8_lossy(&outcome.stderr);
        if !outcome.status.success() {
            let cause = format!("{program} failed ({})\n{messages}", outcome.status);
            return Err(Error::new(Cause::Portable(
                sotrim_portable::Error::Refused(cause.trim_end().into()),
            )));
        }
        Ok(messages.lines().map(String::from).collect())
    }
}

fn run_lld(words: &[OsString]) -> Result<(&'static str, Output), Error> {
    for program in PROGRAMS {
        let mut command = Command::new(program);
        match command.args(words).stdin(Stdio::null()).output() {
            Ok(outcome) => return Ok((program, outcome)),
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            Err(cause) => return Err(Error::new(Cause::SystemLinker(program.into(), cause))),
        }
    }
    Err(Error::new(Cause::Portable(
        sotrim_portable::Error::Refused(format!(
            "this target needs lld, but neither {} is on PATH; install lld-22",
            PROGRAMS.join(" nor ")
        )),
    )))
}
