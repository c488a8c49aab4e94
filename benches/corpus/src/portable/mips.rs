//! Installs a portable library for MIPS, which has no native build in the corpus, and compares what
//! it prints with the build for x86-64.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::Result;
use crate::cache::{Cache, run};
use crate::subject::{CorpusBuild, DRIVERS, LIBRARY};

pub const NAMES: [&str; 3] = ["lua", "zstd", "sqlite"];
const TRIPLE: &str = "mipsel-linux-gnu";

/// `portable` is the folder of the `.abc` file, and `workload` that of what `native` printed.
pub fn check(
    sotrim: &Path,
    portable: &Path,
    native: &CorpusBuild,
    workload: &Path,
    cache: &Cache,
) -> Result<()> {
    let (library, root) = (native.library, native.source(cache)?);
    let installed = cache.folder(
        &format!("installed-{}-mipsel", library.name),
        portable,
        |folder| {
            let mut install = Command::new(sotrim);
            install.arg("install").arg(portable.join("libsubject.abc"));
            run(install
                .args(["--target", TRIPLE, "-o"])
                .arg(folder.join(LIBRARY)))
            .map(drop)
        },
    )?;

    let scratch = tempfile::tempdir()?;
    let program = scratch.path().join("program");
    let mut compiler = Command::new(format!("{TRIPLE}-gcc"));
    compiler
        .args(library.flags.split_whitespace())
        .args(native.sources(library.driver, &root)?)
        .arg(installed.join(LIBRARY))
        .current_dir(&root);
    run(compiler.args(["-w", "-O1", "-lm", "-o"]).arg(&program))?;

    let system = format!("/usr/{TRIPLE}");
    let args = library.args.split_whitespace();
    let printed = run(Command::new("timeout")
        .args(["600", "qemu-mipsel", "-L", &system])
        .arg(&program)
        .args(args.map(|arg| arg.replace("{drivers}", DRIVERS)))
        .env(
            "LD_LIBRARY_PATH",
            format!("{}:{system}/lib", installed.display()),
        )
        .current_dir(&scratch))?;
    if printed != fs::read(workload.join("expected"))? {
        return Err("the workload prints something else than on x86-64".into());
    }
    println!(
        "{:15} installed {:>7}, not compacted, same output as on x86-64",
        format!("{}-mipsel", library.name),
        fs::metadata(installed.join(LIBRARY))?.len()
    );
    Ok(())
}
