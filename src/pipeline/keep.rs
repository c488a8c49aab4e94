//! The functions that the user wants left as they are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use glob::Pattern;
use sotrim_cfg::{FunctionId, Name, Program};
use sotrim_elf::globs::GlobSet;
use sotrim_lift::recover::Alias;

use crate::{Error, files};

#[derive(Clone, Debug, Default)]
pub struct KeepList {
    pub patterns: Vec<Pattern>,
    pub files: Vec<PathBuf>,
}

/// A [`KeepList`] whose files have been read.
pub struct KeepPatterns<'a> {
    given: Vec<Pattern>,
    files: Vec<(&'a Path, Vec<Pattern>)>,
}

impl KeepList {
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty() && self.files.is_empty()
    }

    pub fn load(&self) -> Result<KeepPatterns<'_>, Error> {
        let files = self
            .files
            .iter()
            .map(|path| Ok((path.as_path(), read_patterns(path)?)));
        Ok(KeepPatterns {
            given: self.patterns.clone(),
            files: files.collect::<Result<_, Error>>()?,
        })
    }
}

impl KeepPatterns<'_> {
    /// These patterns, which now also match a function if they match an alias of it.
    pub fn through(&self, aliases: &[Alias]) -> Self {
        let files = self.files.iter();
        KeepPatterns {
            given: widened(&self.given, aliases),
            files: files
                .map(|(path, patterns)| (*path, widened(patterns, aliases)))
                .collect(),
        }
    }

    /// Refuses a file that names none of the program's functions. A `--keep-function` that names
    /// none only gets a warning, since it may be the setting of a whole build, and meant for
    /// another library.
    pub fn check(&self, program: &Program) -> Result<Vec<String>, Error> {
        const ADVICE: &str = "names are mangled, and link-time optimisation or --gc-sections may have removed a function";
        for (path, patterns) in &self.files {
            if !names_code(patterns, program) {
                return Err(Error::malformed(
                    path,
                    format!("the keep list matches no function; {ADVICE}"),
                ));
            }
        }
        if self.given.is_empty() || names_code(&self.given, program) {
            return Ok(Vec::new());
        }
        Ok(vec![format!(
            "--keep-function matches no function; {ADVICE}"
        )])
    }

    fn all(&self) -> Vec<Pattern> {
        let listed = self.files.iter().flat_map(|(_, patterns)| patterns);
        self.given.iter().chain(listed).cloned().collect()
    }

    /// Whether any pattern names code of the program.
    pub fn matches_code(&self, program: &Program) -> bool {
        let patterns = self.all();
        !patterns.is_empty() && names_code(&patterns, program)
    }

    pub fn select(&self, program: &Program) -> Vec<FunctionId> {
        select(&self.all(), program)
    }
}

fn widened(patterns: &[Pattern], aliases: &[Alias]) -> Vec<Pattern> {
    let globs: GlobSet = patterns.iter().cloned().collect();
    let literal = |name: &Name| {
        Pattern::new(&Pattern::escape(&String::from_utf8_lossy(name)))
            .expect("an escaped name is a valid glob")
    };
    let matched = aliases
        .iter()
        .filter(|alias| globs.is_match(&String::from_utf8_lossy(&alias.known_as)))
        .map(|alias| literal(&alias.in_model));
    patterns.iter().cloned().chain(matched).collect()
}

/// Code that was not lifted counts too, since it stays as it is.
fn names_code(patterns: &[Pattern], program: &Program) -> bool {
    let globs: GlobSet = patterns.iter().cloned().collect();
    let opaque = program
        .data_order
        .iter()
        .filter_map(|&id| program.data[id].opaque.as_ref());
    let labels = opaque
        .flat_map(|code| &code.labels)
        .map(|label| &label.name);
    let symbols = program
        .symbols
        .values()
        .iter()
        .filter(|symbol| symbol.definition.is_some());
    let functions = program
        .function_order
        .iter()
        .map(|&id| &program.functions[id].name);
    let mut names = functions
        .chain(labels)
        .chain(symbols.map(|symbol| &symbol.name));
    names.any(|name| globs.is_match(&String::from_utf8_lossy(name)))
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
    program
        .function_order
        .iter()
        .copied()
        .filter(chosen)
        .collect()
}
