//! Writes a link's files, and none over a file that it read.

use std::path::PathBuf;

use sotrim_lift::InputSource;

use super::{FinishedLink, debug, side_files};
use crate::files::{self, FileMode, Staged};
use crate::link::Config;
use crate::pipeline::Phase;
use crate::{Error, Report, overwrite};

fn paths(config: &Config) -> Result<Vec<PathBuf>, Error> {
    let (map, report) = (
        side_files::map_path(config)?,
        side_files::report_path(config)?,
    );
    let beside = [
        map,
        report,
        debug::path(config)?,
        config.stats.clone(),
        config.dependency_file.clone(),
        config.reproduce.as_ref().map(|it| it.path.clone()),
    ];
    let of_llvm = [
        config.lto.llvm.remarks.file.clone(),
        config.lto.llvm.statistics.clone(),
    ];
    Ok(beside
        .into_iter()
        .chain(of_llvm)
        .flatten()
        .chain([config.output.clone()])
        .collect())
}

/// Refuses, before any work, to write over a file that the command line names.
pub fn spare_inputs(config: &Config) -> Result<(), Error> {
    let named = config
        .inputs
        .iter()
        .filter_map(|input| match &input.source {
            InputSource::Path(path) => Some(path),
            InputSource::Library(_) => None,
        });
    overwrite::refuse(
        paths(config)?,
        named
            .chain(config.pipeline.files())
            .chain(&config.response_files),
    )
}

pub(super) fn write(config: &Config, link: FinishedLink) -> Result<Report, Error> {
    config
        .pipeline
        .timer
        .time(Phase::Write, || write_files(config, link))
}

fn write_files(config: &Config, link: FinishedLink) -> Result<Report, Error> {
    let FinishedLink {
        image,
        report,
        files,
        subject,
        ..
    } = link;
    // Only the link knows where searches, scripts and thin archives led.
    overwrite::refuse(paths(config)?, &files)?;
    let library = Staged::new(&config.output, &image.bytes, FileMode::Executable)?;
    let mut staged = match subject {
        Some(subject) => side_files::stage(config, &subject, &image, &report)?,
        None => Vec::new(),
    };
    if let Some(path) = &config.stats {
        staged.push(Staged::new(path, &report.to_json(), FileMode::Text)?);
    }
    if let Some(path) = &config.dependency_file {
        staged.push(Staged::new(
            path,
            &files::dependency_rule(&config.output, &files),
            FileMode::Text,
        )?);
    }
    if let Some((path, bytes)) = debug::path(config)?.zip(image.debug_file.as_ref()) {
        staged.push(Staged::new(&path, bytes, FileMode::Text)?);
    }
    // The library goes last, so that it stays as it was if anything fails.
    staged
        .into_iter()
        .chain([library])
        .try_for_each(Staged::commit)?;
    Ok(report)
}
