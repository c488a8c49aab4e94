//! Link-time compilation: its options, and reading the inputs with a compiler at hand.

use sotrim_lift::Linked;

use crate::Error;
use crate::config::Config;
use crate::error::Cause;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// In the syntax of `llc`.
    pub llvm_options: Vec<String>,
    /// A pipeline in the syntax of `opt`.
    pub passes: Option<String>,
}

#[cfg(feature = "llvm")]
pub fn read_inputs(config: &Config) -> Result<Linked, Error> {
    let effort = match config.passes.effort {
        sotrim_passes::Effort::Fast => sotrim_aot::Effort::Fast,
        sotrim_passes::Effort::Default => sotrim_aot::Effort::Default,
    };
    let mut compiler = sotrim_aot::Compiler::new(
        effort,
        rayon::current_num_threads(),
        &config.lto.llvm_options,
        config.lto.passes.as_deref(),
    );
    let linked = sotrim_lift::link(&config.inputs, &config.lift, Some(&mut compiler));
    let mut linked = linked.map_err(|cause| Error::new(Cause::Input(cause)))?;
    linked.warnings.append(&mut compiler.warnings);
    Ok(linked)
}

#[cfg(not(feature = "llvm"))]
pub fn read_inputs(config: &Config) -> Result<Linked, Error> {
    sotrim_lift::link(&config.inputs, &config.lift, None).map_err(|cause| Error::new(Cause::Input(cause)))
}
