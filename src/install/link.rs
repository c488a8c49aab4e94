//! Lowers one portable library, and links it.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use sotrim_isa::Arch;
use sotrim_portable::format::Optimisation;
use sotrim_portable::lower::{Counting, INLINING_BY_COUNTS, Lowered};

use super::lld::LldLink;
use super::system::symbols;
use super::{Effort, InstallJob, InstallRun, counts};
use crate::link::{self, ShowTask};
use crate::{Error, Link, Report};

/// Writes the library into the run's folder, under its soname.
pub fn install(
    run: &InstallRun<'_>,
    job: &InstallJob<'_>,
    threads: NonZeroUsize,
    progress: ShowTask<'_>,
) -> Result<Report, Error> {
    let header = &job.library.header;
    let scratch =
        tempfile::tempdir().map_err(|cause| Error::write(&std::env::temp_dir(), cause))?;
    let needed = needed(run, job, scratch.path())?;
    let system_libraries = || run.system.libc.iter().chain(&run.system.runtimes);
    run.install.spare(needed.iter().chain(system_libraries()))?;

    progress("lowering for the target");
    run.check_cancelled()?;
    let lowered = lower(run, job, scratch.path())?;
    let follows_counts = run.profile.is_some() && !lowered.counted.is_empty();
    run.check_cancelled()?;
    let save = |name: &str, bytes: &[u8]| {
        let path = scratch.path().join(name);
        std::fs::write(&path, bytes)
            .map(|()| OsString::from(&path))
            .map_err(|cause| Error::write(&path, cause))
    };

    let output = run.folder.join(&header.soname);
    let bitcode = save("portable.bc", &lowered.bitcode)?;
    let mut words: Vec<OsString> = Vec::new();
    for (number, script) in header.version_scripts.iter().enumerate() {
        words.extend([
            "--version-script".into(),
            save(&format!("version-script-{number}"), script.as_bytes())?,
        ]);
    }
    words.push(save("runtime.o", &lowered.runtime)?);
    if let Some(arch) = run.device.target.arch().filter(|_| run.install.instrument) {
        let writer = run
            .device
            .compile(&counts::runtime(&job.library, &lowered.counted, arch));
        words.push(save(
            "counts.o",
            &writer.map_err(|cause| Error::malformed(job.input, cause))?,
        )?);
    }
    // A thread that ends frees its emulated thread-local variables with code of this library, so
    // that must stay loaded.
    if lowered.has_thread_locals && !run.system.loader.has_elf_tls() {
        words.push("-znodelete".into());
    }
    drop(lowered);
    words.extend(needed.iter().map(OsString::from));
    words.push("--as-needed".into());
    words.extend(system_libraries().map(OsString::from));

    // The temporary names would mean nothing to the reader.
    let blame = |error: Error| match error.is_cancelled() {
        true => error,
        false => Error::malformed(
            job.input,
            error
                .to_string()
                .replace(&format!("{}/", scratch.path().display()), ""),
        ),
    };
    let report = if let Some(arch) = run.device.target.arch() {
        let options = options(run, job, arch, follows_counts)
            .into_iter()
            .map(OsString::from);
        let mut words: Vec<_> = options.chain([bitcode]).chain(words).collect();
        if let Some(path) = run.install.debug_path(job, run.folder) {
            words.extend(["--debug-file".into(), path.into()]);
        }
        words.extend(["-o".into(), output.clone().into()]);
        let mut config = run.config(words, threads).map_err(blame)?;
        config.emit.suit_loader(run.system.loader, arch);
        // The counts may be of machine code. If not, the link says that none match.
        if !follows_counts {
            config.pipeline.profiles = run.install.profiles.clone();
        }
        config.lift.no_undefined &= !run.system.is_absent;
        link::run(&config, progress).map_err(blame)?
    } else {
        progress("linking with lld");
        let link = LldLink {
            run,
            job,
            threads,
            bitcode: bitcode.as_ref(),
            inputs: &words,
        };
        link.write(&output).map_err(blame)?
    };
    check_imports(run, job, &output, &needed)?;
    if let Some(batch) = &run.install.batch {
        batch.note_profiled(follows_counts);
    }
    Ok(report)
}

fn lower(run: &InstallRun<'_>, job: &InstallJob<'_>, scratch: &Path) -> Result<Lowered, Error> {
    let counts = run
        .profile
        .as_ref()
        .map(|profile| counts::of(&job.library, profile));
    let scratch = scratch.join("counts");
    let scratch = scratch.to_string_lossy();
    let counting = match &counts {
        Some(counts) if !counts.is_empty() => Counting::Follow {
            counts,
            scratch: &scratch,
        },
        _ if run.install.instrument => Counting::Instrument,
        _ => Counting::Nothing,
    };
    run.device
        .lower(&job.library, run.install.effort != Effort::Fast, counting)
        .map_err(|cause| Error::malformed(job.input, cause))
}

/// The libraries of the NDK that every device has.
const ANDROID_LIBRARIES: &str = "c m dl log android z EGL GLESv1_CM GLESv2 GLESv3 OpenMAXAL OpenSLES aaudio amidi \
    binder_ndk camera2ndk icu jnigraphics mediandk nativehelper nativewindow neuralnetworks stdc++ sync vulkan";

fn needed(
    run: &InstallRun<'_>,
    job: &InstallJob<'_>,
    scratch: &Path,
) -> Result<Vec<PathBuf>, Error> {
    let libc: &[&str] = if run.system.is_absent {
        &["libm.so", "libdl.so", "libc.so"]
    } else {
        &[]
    };
    let find = |name: &str| {
        let sibling = run.folder.join(name);
        if sibling.is_file() {
            return Ok(sibling);
        }
        let is_androids = ANDROID_LIBRARIES
            .split_whitespace()
            .any(|stem| name == format!("lib{stem}.so"));
        match run.system.library(name) {
            Some(path) => Ok(path),
            None if run.system.is_absent && is_androids => stand_in(run, name, scratch),
            None => {
                let cause = format!(
                    "needs {name}, which is not among the inputs, in a folder of -L, or in the sysroot"
                );
                Err(Error::malformed(job.input, cause))
            }
        }
    };
    job.library
        .header
        .needed
        .iter()
        .map(String::as_str)
        .chain(libc.iter().copied())
        .map(find)
        .collect()
}

/// A library that has only a name. bionic binds a symbol without a version to whichever needed
/// library defines it.
fn stand_in(run: &InstallRun<'_>, name: &str, scratch: &Path) -> Result<PathBuf, Error> {
    let (object, library) = (scratch.join("empty.o"), scratch.join(name));
    let bytes = run
        .device
        .compile("")
        .map_err(|cause| Error::malformed(&object, cause))?;
    std::fs::write(&object, bytes).map_err(|cause| Error::write(&object, cause))?;
    Link::from_args([
        object.as_os_str(),
        "-soname".as_ref(),
        name.as_ref(),
        "-o".as_ref(),
        library.as_os_str(),
    ])?
    .run()?;
    Ok(library)
}

fn options(
    run: &InstallRun<'_>,
    job: &InstallJob<'_>,
    arch: Arch,
    follows_counts: bool,
) -> Vec<String> {
    let (header, loader, device) = (&job.library.header, run.system.loader, &run.device);
    let may_be_a53 = arch
        .machine()
        .llvm
        .cortex_a53_cpus
        .contains(&device.cpu.as_str());
    let chosen = [
        ("--gc-sections -znoexecstack --build-id --strip-all", true),
        ("--effort=max", run.install.effort == Effort::Max),
        (
            "--effort=fast",
            run.install.effort == Effort::Fast
                || (header.optimisation == Optimisation::O0 && !follows_counts),
        ),
        ("--lto-O3", header.optimisation == Optimisation::O3),
        ("--verify", run.install.verify),
        ("--fix-cortex-a53-835769", may_be_a53),
        ("--fix-cortex-a53-843419", may_be_a53),
        ("-znow", device.target.android.is_some()),
        ("--no-rosegment", loader.needs_code_in_first_segment()),
        (
            if loader.has_elf_tls() {
                "-mllvm -emulated-tls=false"
            } else {
                "-mllvm -emulated-tls"
            },
            true,
        ),
    ];
    let chosen = chosen
        .into_iter()
        .filter(|(_, applies)| *applies)
        .flat_map(|(words, _)| words.split(' '));
    let mut words: Vec<String> = chosen.map(String::from).collect();
    words.extend([
        format!("--soname={}", header.soname),
        format!("--plugin-opt=mcpu={}", device.cpu),
    ]);
    if follows_counts {
        words.extend(["--lto-size", "-mllvm", INLINING_BY_COUNTS].map(String::from));
    }
    if !device.features.is_empty() {
        words.push(format!("--plugin-opt=-mattr={}", device.features));
    }
    words.extend(header.linker_options.iter().cloned());
    words
}

/// A library may leave its own imports to the program. Anything else that is missing would fail on
/// the device.
fn check_imports(
    run: &InstallRun<'_>,
    job: &InstallJob<'_>,
    output: &Path,
    needed: &[PathBuf],
) -> Result<(), Error> {
    let mut provided = std::collections::HashSet::new();
    for path in needed.iter().chain(&run.system.runtimes) {
        // A linker script in place of a library names no symbols itself.
        provided.extend(
            symbols(path)
                .map(|(defined, _)| defined)
                .unwrap_or_default(),
        );
    }
    let mut faults = Vec::new();
    for name in symbols(output)?
        .1
        .into_iter()
        .filter(|name| !provided.contains(name))
    {
        let is_own = job
            .library
            .header
            .imports
            .iter()
            .any(|import| import.as_bytes() == name);
        let name_text = String::from_utf8_lossy(&name);
        match (is_own, run.system.libc_exports.contains(&name)) {
            (false, false) if run.system.is_absent => {}
            (false, false) => faults.push(format!(
                "needs {name_text}, which the target's libc does not have"
            )),
            // Android's own functions are declared by its own headers, whose types were judged like
            // any others.
            (true, true) if run.device.target.android.is_none() => {
                faults.push(format!(
                    "{name_text} is a part of the target's libc that has no portable translation"
                ));
            }
            _ => {}
        }
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(Error::malformed(job.input, faults.join("; ")))
    }
}
