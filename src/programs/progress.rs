//! Shows what a command is busy with.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::link::{self, Config};
use crate::{Error, Report};

/// Draws nothing unless standard error is a terminal.
pub fn link(config: &Config, shown: bool) -> Result<Report, Error> {
    let spinner = spinner(shown && config.pipeline.dump_after.is_empty());
    let outcome = link::run(config, &|task| spinner.set_message(task.to_owned()));
    spinner.finish_and_clear();
    let report = outcome?;
    config.pipeline.timer.print();
    Ok(report)
}

pub fn spinner(shown: bool) -> ProgressBar {
    if !shown {
        return ProgressBar::hidden();
    }
    let spinner = ProgressBar::new_spinner();
    spinner.set_style(
        ProgressStyle::with_template("{spinner} {elapsed:>3} {msg}")
            .expect("the template is valid"),
    );
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// A bar for the steps of a task. It vanishes when it is dropped.
pub fn bar(shown: bool) -> ProgressBar {
    let bar = if shown {
        ProgressBar::new(0)
    } else {
        ProgressBar::hidden()
    };
    let style = ProgressStyle::with_template("{elapsed:>3} {bar:30} {pos}/{len} {msg}")
        .expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
