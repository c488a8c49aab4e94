//! Link-time compilation: its options, and reading the inputs with the compilers at hand.

#[cfg(feature = "llvm")]
mod llvm;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use sotrim_aot::gcc::Plugin;
use sotrim_lift::bitcode::{Compilers, LlvmOptions, LtoCompiler};
use sotrim_lift::{InputSource, Linked};

use crate::Error;
use crate::error::Cause;
use crate::link::Config;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub llvm: LlvmOptions,
    /// `--fat-lto-objects`
    pub prefers_bitcode: bool,
    pub gcc_plugin: Option<PathBuf>,
    pub gcc_options: Vec<OsString>,
    /// From `-pass-through`.
    pub gcc_libraries: Vec<InputSource>,
    /// Only the links of a search have these, and share them.
    pub findings: Option<Arc<SharedFindings>>,
}

/// What one link learns for those that follow it on the same inputs.
#[derive(Debug, Default)]
pub struct SharedFindings {
    /// Bitcode was optimised for speed, which other options of LLVM's would take away.
    pub has_code_for_speed: AtomicBool,
    gcc_objects: OnceLock<Vec<Vec<u8>>>,
}

#[cfg(feature = "llvm")]
pub use llvm::{files_to_read, read_inputs};

#[cfg(not(feature = "llvm"))]
pub fn read_inputs(config: &Config) -> Result<Linked, Error> {
    link(config, None)
}

#[cfg(not(feature = "llvm"))]
pub fn files_to_read(config: &Config) -> Vec<PathBuf> {
    list_files(config, None)
}

fn link(config: &Config, llvm: Option<&mut dyn LtoCompiler>) -> Result<Linked, Error> {
    let (linked, printed) = with_compilers(config, llvm, |compilers| {
        sotrim_lift::link(&config.inputs, &config.lift, Some(compilers))
    });
    // These are the compiler's warnings, on which the linker's options have no say.
    std::io::stderr()
        .write_all(printed.as_bytes())
        .map_err(|cause| Error::write("standard error".as_ref(), cause))?;
    linked.map_err(|cause| Error::new(Cause::Input(cause)))
}

fn list_files(config: &Config, llvm: Option<&mut dyn LtoCompiler>) -> Vec<PathBuf> {
    let list = |compilers: Compilers<'_>| {
        sotrim_lift::files_to_read(&config.inputs, &config.lift, compilers)
    };
    with_compilers(config, llvm, list).0
}

/// Gives what `work` does, and what gcc printed meanwhile.
fn with_compilers<T>(
    config: &Config,
    llvm: Option<&mut dyn LtoCompiler>,
    work: impl FnOnce(Compilers<'_>) -> T,
) -> (T, String) {
    let options = &config.lto;
    let findings = options.findings.clone().unwrap_or_default();
    let plugin = options.gcc_plugin.clone().map(|path| Plugin {
        path,
        options: options.gcc_options.clone(),
    });
    let mut gcc = plugin
        .as_ref()
        .map(|it| sotrim_aot::gcc::GccCompiler::new(it, &config.output, &findings.gcc_objects));
    let compilers = Compilers {
        llvm: llvm.map(|llvm| llvm as &mut dyn LtoCompiler),
        prefers_llvm_bitcode: options.prefers_bitcode,
        gcc: gcc.as_mut().map(|gcc| gcc as &mut dyn LtoCompiler),
        gcc_libraries: &options.gcc_libraries,
    };
    let outcome = work(compilers);
    (outcome, gcc.map(|gcc| gcc.printed).unwrap_or_default())
}
