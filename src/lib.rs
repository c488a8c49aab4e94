//! A linker that makes ELF shared libraries smaller.
//!
//! A [`Link`] is described by the options of `sotrim-ld`, which are those of a GNU linker and a few
//! of its own.
//!
//! ```no_run
//! let link = sotrim::Link::from_args(["a.o", "b.bc", "--gc-sections", "-s", "-o", "libfoo.so"])?;
//! let report = link.run()?;
//! println!("{} bytes", report.output_bytes);
//! # Ok::<(), sotrim::Error>(())
//! ```

mod args;
mod debug_files;
mod error;
mod files;
mod install;
mod link;
mod overwrite;
mod pipeline;
#[doc(hidden)]
pub mod programs;
mod report;
#[doc(hidden)]
pub mod shrink;

use std::ffi::OsString;

pub use error::Error;
pub use install::{Install, Progress};
pub use report::{OpaqueUnit, PassReport, Report, SearchReport};

/// The inputs, options and output of one shared library.
#[derive(Debug)]
pub struct Link(link::Config);

impl Link {
    /// Reads a command line of `sotrim-ld`, without the program's name. `-shared` is implied.
    pub fn from_args(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Link, Error> {
        args::CommandLine::read(args.into_iter().map(Into::into))?
            .config()
            .map(Link)
    }

    /// Also finds [`Report::passes`] and [`Report::baseline_bytes`], which takes a little more
    /// time.
    #[must_use]
    pub fn measure_passes(mut self) -> Link {
        self.0.measure = true;
        self
    }

    /// Writes the library. After an error, an existing output is as it was.
    pub fn run(&self) -> Result<Report, Error> {
        let report = link::run(&self.0, &|_| {})?;
        self.0.pipeline.timer.print();
        Ok(report)
    }
}
