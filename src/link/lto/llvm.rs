//! Reading the inputs with LLVM at hand.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use sotrim_lift::bitcode::Step;
use sotrim_lift::{Feature, Linked};
use sotrim_passes::{Objective, Stacks};
use tempfile::TempDir;

use crate::files::{FileMode, Staged};
use crate::link::Config;
use crate::{Error, overwrite};

pub fn read_inputs(config: &Config) -> Result<Linked, Error> {
    let effort = config.pipeline.passes.effort;
    let mut options = config.lto.llvm.clone();
    options.for_compression = config.pipeline.passes.objective == Objective::Compressed;
    let is_forced = |feature| {
        config
            .lift
            .features
            .get(feature)
            .is_some_and(|it| it.declared == Some(true))
    };
    options.checks_branches = [Feature::Bti, Feature::Ibt].iter().any(is_forced);
    // A merged function would stand for several in a backtrace.
    if config.pipeline.passes.stacks == Stacks::Exact {
        options.disabled_steps.push(Step::Merge);
    }
    let records = [&mut options.remarks.file, &mut options.statistics]
        .into_iter()
        .flatten();
    let records = records
        .map(DivertedFile::divert)
        .collect::<Result<Vec<_>, _>>()?;
    let mut compiler =
        sotrim_aot::llvm::LlvmCompiler::new(effort, rayon::current_num_threads(), &options);
    compiler.stress = config.pipeline.passes.stress;
    let mut linked = super::link(config, Some(&mut compiler))?;
    linked.warnings.append(&mut compiler.warnings);
    if let Some(findings) = &config.lto.findings {
        findings
            .has_code_for_speed
            .store(compiler.has_code_for_speed, Ordering::Relaxed);
    }
    if linked.has_bitcode {
        linked.files.extend(options.files_read().cloned());
    }
    overwrite::refuse(
        records
            .iter()
            .map(|record| &record.path)
            .chain([&config.output]),
        &linked.files,
    )?;
    records.into_iter().try_for_each(DivertedFile::deliver)?;
    Ok(linked)
}

pub fn files_to_read(config: &Config) -> Vec<PathBuf> {
    let (effort, options) = (config.pipeline.passes.effort, &config.lto.llvm);
    let mut compiler = sotrim_aot::llvm::LlvmCompiler::new(effort, 1, options);
    super::list_files(config, Some(&mut compiler))
}

/// A file that LLVM writes as it goes. It goes to a folder of its own first, so that it appears
/// whole or not at all.
struct DivertedFile {
    path: PathBuf,
    folder: TempDir,
}

impl DivertedFile {
    const NAME: &str = "record";

    fn divert(path: &mut PathBuf) -> Result<DivertedFile, Error> {
        let folder =
            tempfile::tempdir().map_err(|cause| Error::write(&std::env::temp_dir(), cause))?;
        Ok(DivertedFile {
            path: std::mem::replace(path, folder.path().join(DivertedFile::NAME)),
            folder,
        })
    }

    fn deliver(self) -> Result<(), Error> {
        match std::fs::read(self.folder.path().join(DivertedFile::NAME)) {
            Ok(bytes) => Staged::new(&self.path, &bytes, FileMode::Text)?.commit(),
            // No bitcode was compiled.
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            Err(cause) => Err(Error::write(&self.path, cause)),
        }
    }
}
