//! Installs a library by the counts of its own workload, and compares it with a build for speed.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use super::{Matrix, PLAIN_C, size, timing, without_assembly};
use crate::Result;
use crate::cache::run;
use crate::libraries::CorpusLibrary;
use crate::subject::{CorpusBuild, LIBRARY};
use crate::toolchain::{CorpusArch, InputForm};

const FOR_SPEED: &str = "-O2 -ffunction-sections -fdata-sections -fno-semantic-interposition";

pub fn compare(matrix: &Matrix<'_>, library: &'static CorpusLibrary) -> Result<()> {
    let (cache, name) = (matrix.cache, library.name);
    let subject = CorpusBuild {
        library,
        arch: CorpusArch::X86_64,
        input: InputForm::Objects,
    };
    let root = subject.source(cache)?;
    let flags = [FOR_SPEED, library.flags, PLAIN_C].map(str::split_whitespace);
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    let objects = subject.compile(
        &format!("fast-{name}"),
        &without_assembly(library),
        subject.input,
        &flags,
        &root,
        cache,
    )?;
    let native = cache.folder(&format!("lld-fast-{name}"), &objects, |folder| {
        run(&mut subject.linker(&objects, &[], folder)?).map(drop)
    })?;
    let prepared = subject.with_workload(root, objects, Vec::new(), native.clone(), cache)?;

    let portable = matrix.portable(library)?;
    let install = |options: &[&OsStr]| -> Result<PathBuf> {
        let folder = cache.folder(
            &format!("recompiled-{name}"),
            (&portable, options),
            |folder| {
                let mut sotrim = Command::new(&matrix.sotrim);
                sotrim
                    .arg("install")
                    .arg(portable.join("libsubject.abc"))
                    .args(options);
                run(sotrim.arg("-o").arg(folder.join(LIBRARY))).map(drop)
            },
        )?;
        prepared.check_exports(&folder)?;
        prepared.check(&subject, &folder)?;
        Ok(folder)
    };
    let (plain, counting) = (install(&[])?, install(&["--instrument".as_ref()])?);
    let counts = cache.folder(&format!("counts-{name}"), &counting, |folder| {
        let mut workload = subject.workload(&prepared.workload, &counting, None);
        run(workload
            .env("SOTRIM_PROFILE", folder.join("profile"))
            .current_dir(folder))
        .map(drop)
    })?;
    let recompiled = install(&["--profile".as_ref(), counts.join("profile").as_ref()])?;

    let folders = [&native, &plain, &counting, &recompiled];
    let [for_speed, plain_time, counting_time, time] =
        timing::best_ticks(&subject, &prepared.workload, folders)?;
    let (ours, theirs) = (size(recompiled.join(LIBRARY))?, size(native.join(LIBRARY))?);
    println!(
        "{name:7} counting takes {:.2} of the time without; over -O2 with lld: without counts {:.2} of the time \
         at {:.3} of the size, with them {:.2} at {:.3} ({ours} and {theirs} bytes)",
        counting_time / plain_time,
        plain_time / for_speed,
        size(plain.join(LIBRARY))? / theirs,
        time / for_speed,
        ours / theirs
    );
    Ok(())
}
