//! The parts of a page under `docs` that the corpus rewrites.

use std::fs;
use std::path::Path;

use crate::Result;

/// Each lies between its own markers, so that a run leaves the other as it is.
#[derive(Clone, Copy)]
pub enum Part {
    Comparison,
    Passes,
}

impl Part {
    fn marker(self, edge: &str) -> String {
        let command = match self {
            Part::Comparison => "scripts/corpus",
            Part::Passes => "scripts/corpus --passes",
        };
        format!("<!-- Written by {command}: {edge} -->")
    }

    pub fn write(self, page: &Path, tables: &str) -> Result<()> {
        let (start, end) = (self.marker("start"), self.marker("end"));
        let old = fs::read_to_string(page).map_err(|cause| format!("{}: {cause}", page.display()))?;
        let (before, after) = old
            .split_once(&start)
            .and_then(|(before, rest)| Some((before, rest.split_once(&end)?.1)))
            .ok_or_else(|| format!("{} lacks the lines `{start}` and `{end}`", page.display()))?;
        Ok(fs::write(page, format!("{before}{start}\n\n{tables}{end}{after}"))?)
    }
}
