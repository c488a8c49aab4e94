//! Writes a link's files, and none over a file that it read.

use sotrim_lift::Source;

use crate::config::Config;
use crate::files::{self, Mode, Staged};
use crate::pipeline::Compacted;
use crate::{Error, Report, debug, side_files};

pub fn spare_inputs(config: &Config) -> Result<(), Error> {
    let named = config.inputs.iter().filter_map(|input| match &input.source {
        Source::Path(path) => Some(path),
        Source::Library(_) => None,
    });
    let inputs = named.chain(&config.profiles).chain(&config.keep.files);
    let beside = [&config.stats, &config.report, &config.map, &config.dependency_file, &debug::path(config)?];
    let mut outputs = beside.into_iter().flatten().chain([&config.output]);
    outputs.try_for_each(|output| files::refuse_overwrite(output, inputs.clone()))
}

pub fn write(config: &Config, Compacted { image, report, files, model, .. }: Compacted) -> Result<Report, Error> {
    // The library goes last, so that it stays as it was if anything fails.
    let library = Staged::new(&config.output, &image.bytes, Mode::Executable)?;
    if let Some(model) = model {
        side_files::write(config, &model, &image, &report)?;
    }
    if let Some(path) = &config.stats {
        Staged::new(path, &report.to_json(), Mode::Text)?.commit()?;
    }
    if let Some(path) = &config.dependency_file {
        Staged::new(path, &files::dependency_rule(&config.output, &files), Mode::Text)?.commit()?;
    }
    if let Some((path, bytes)) = debug::path(config)?.zip(image.debug_file.as_ref()) {
        Staged::new(&path, bytes, Mode::Text)?.commit()?;
    }
    library.commit()?;
    Ok(report)
}
