//! Programs, which are never portable. Build systems link and run them to learn what the compiler
//! can do.

use std::process::Stdio;

use super::args::Options;
use super::clang::Clang;
use super::inputs::LinkInputs;
use crate::format::PortableLibrary;
use crate::lower::{Counting, Device};
use crate::{Error, InstallTarget, read, write};

/// An executable for this machine, with the portable libraries that it needs inside it.
pub fn link(
    clang: &Clang,
    options: &Options,
    own: &PortableLibrary,
    inputs: &LinkInputs,
) -> Result<Vec<u8>, Error> {
    let host = InstallTarget::host().ok_or(Error::Usage(
        "only libraries can be made on this machine; pass -shared".into(),
    ))?;
    let device = Device::new(host, None, "")?;
    let mut command = clang.native();
    for (number, library) in [own].into_iter().chain(&inputs.portable).enumerate() {
        let path = clang.path(&format!("program-{number}.bc"));
        write(
            &path,
            device
                .lower(library, true, Counting::Nothing)
                .map_err(Error::Refused)?
                .bitcode,
        )?;
        command.arg(path);
    }
    // The first definition wins, as it would among shared libraries.
    command.args([
        "-O1",
        "-fPIC",
        "-Wno-override-module",
        "-Wl,--allow-multiple-definition",
    ]);
    command.args(
        options
            .library_paths
            .iter()
            .flat_map(|folder| ["-L".as_ref(), folder.as_os_str()]),
    );
    command.args(inputs.native.iter().map(|name| format!("-l:{name}")));
    command.args(["-lm", "-o"]).arg(clang.path("program"));
    if !clang
        .run(command.stderr(Stdio::inherit()))?
        .status
        .success()
    {
        return Err(Error::Refused("the program cannot be linked".into()));
    }
    read(&clang.path("program"))
}
