//! A link that shows what it is busy with.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::config::Config;
use crate::{Error, Report, pipeline};

/// Draws nothing unless standard error is a terminal.
pub fn link(config: &Config, shown: bool) -> Result<Report, Error> {
    if !shown || !config.dump_after.is_empty() {
        return pipeline::run(config, &|_| {});
    }
    let spinner = ProgressBar::new_spinner();
    spinner.set_style(ProgressStyle::with_template("{spinner} {elapsed:>3} {msg}").expect("the template is valid"));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let outcome = pipeline::run(config, &|task| spinner.set_message(task.to_owned()));
    spinner.finish_and_clear();
    outcome
}
