//! The functions that the user wants left as they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use glob::Pattern;
use sotrim_cfg::{FunctionId, Name, Program};
use sotrim_globs::GlobSet;

use crate::{Error, files};

#[derive(Clone, Debug, Default)]
pub struct KeepList {
    pub patterns: Vec<Pattern>,
    pub files: Vec<PathBuf>,
}

impl KeepList {
    /// The patterns of the command line and of the files.
    pub fn load(&self) -> Result<Vec<Pattern>, Error> {
        let mut patterns = self.patterns.clone();
        for path in &self.files {
            patterns.extend(read_patterns(path)?);
        }
        Ok(patterns)
    }
}

pub fn read_patterns(path: &Path) -> Result<Vec<Pattern>, Error> {
    let pattern = |(line, entry): (usize, Vec<u8>)| {
        Pattern::new(&String::from_utf8_lossy(&entry))
            .map_err(|fault| Error::malformed(path, format!("line {line}: {}", fault.msg)))
    };
    files::read_list(path)?.into_iter().map(pattern).collect()
}

/// The functions that a pattern names, by their own name or by an alias.
pub fn select(patterns: &[Pattern], program: &Program) -> Vec<FunctionId> {
    if patterns.is_empty() {
        return Vec::new();
    }
    let globs: GlobSet = patterns.iter().cloned().collect();
    let matches = |name: &Name| globs.is_match(&String::from_utf8_lossy(name));
    let aliased: HashSet<_> = program
        .symbols
        .values()
        .iter()
        .filter(|symbol| matches(&symbol.name))
        .filter_map(|symbol| Some(program.blocks[symbol.definition?.block()?].function))
        .collect();
    let chosen = |id: &FunctionId| aliased.contains(id) || matches(&program.functions[*id].name);
    program.function_order.iter().copied().filter(chosen).collect()
}
