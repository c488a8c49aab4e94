//! Link-time compilation: its options, and reading the inputs with a compiler at hand.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use sotrim_lift::Linked;
use sotrim_lift::bitcode::LlvmOptions;

use crate::Error;
use crate::config::Config;
use crate::error::Cause;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub llvm: LlvmOptions,
    /// Shared by the trials of a search.
    pub findings: Arc<Findings>,
}

/// What one link learns for those that follow it on the same inputs.
#[derive(Debug, Default)]
pub struct Findings {
    /// Bitcode was optimised for speed, so `--lto-size` would change it.
    pub has_code_for_speed: AtomicBool,
}

#[cfg(feature = "llvm")]
pub fn read_inputs(config: &Config) -> Result<Linked, Error> {
    let effort = match config.passes.effort {
        sotrim_passes::Effort::Fast => sotrim_aot::Effort::Fast,
        sotrim_passes::Effort::Default => sotrim_aot::Effort::Default,
    };
    let mut compiler = sotrim_aot::Compiler::new(effort, rayon::current_num_threads(), &config.lto.llvm);
    let linked = sotrim_lift::link(&config.inputs, &config.lift, Some(&mut compiler));
    let mut linked = linked.map_err(|cause| Error::new(Cause::Input(cause)))?;
    linked.warnings.append(&mut compiler.warnings);
    config.lto.findings.has_code_for_speed.store(compiler.has_code_for_speed, std::sync::atomic::Ordering::Relaxed);
    Ok(linked)
}

#[cfg(not(feature = "llvm"))]
pub fn read_inputs(config: &Config) -> Result<Linked, Error> {
    sotrim_lift::link(&config.inputs, &config.lift, None).map_err(|cause| Error::new(Cause::Input(cause)))
}
