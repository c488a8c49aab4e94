//! Which lines of the keep list name an export.

use glob::Pattern;
use sotrim_elf::globs::GlobSet;

use crate::Error;
use crate::module::ElfModule;

#[derive(Debug)]
pub struct ExportKeepList {
    /// The file or the option that gave it.
    pub source: String,
    /// Each is `SYMBOL`, `LIBRARY` or `LIBRARY:SYMBOL`.
    pub patterns: Vec<Pattern>,
}

/// Refuses a list that matched nothing, and warns of any other line that did not. `is_used` is by
/// line.
pub fn check_use(
    lists: &[ExportKeepList],
    mut is_used: &[bool],
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    for list in lists {
        let own;
        (own, is_used) = is_used.split_at(list.patterns.len());
        if !own.contains(&true) {
            let example = list
                .patterns
                .first()
                .map_or("it names nothing".into(), |it| {
                    format!("it starts with `{it}`")
                });
            return Err(Error::NothingKept {
                list: list.source.clone(),
                example,
            });
        }
        let unused = list
            .patterns
            .iter()
            .zip(own)
            .filter(|(_, is_used)| !**is_used);
        warnings.extend(
            unused.map(|(pattern, _)| format!("`{pattern}` in the keep list matches no export")),
        );
    }
    Ok(())
}

/// Globs, each from a line of the list.
pub struct LineGlobs {
    globs: GlobSet,
    lines: Vec<usize>,
}

impl LineGlobs {
    fn new(entries: impl IntoIterator<Item = (Pattern, usize)>) -> LineGlobs {
        let (globs, lines): (Vec<_>, _) = entries.into_iter().unzip();
        LineGlobs {
            globs: globs.into_iter().collect(),
            lines,
        }
    }

    pub fn lines(&self, name: &str) -> impl Iterator<Item = usize> {
        self.globs.matches(name).map(|number| self.lines[number])
    }
}

pub struct Matcher {
    /// The symbols of the lines that name no library.
    pub everywhere: LineGlobs,
    libraries: LineGlobs,
    /// For each line.
    symbols: Vec<Pattern>,
}

impl Matcher {
    /// Lines are numbered through all the lists.
    pub fn new(lists: &[ExportKeepList]) -> Matcher {
        let (mut everywhere, mut libraries, mut symbols) = (Vec::new(), Vec::new(), Vec::new());
        for (line, text) in lists
            .iter()
            .flat_map(|list| &list.patterns)
            .map(Pattern::as_str)
            .enumerate()
        {
            let (library, symbol) = match text.split_once(':') {
                Some((library, symbol)) => (Some(library.trim()), symbol.trim()),
                None if text.contains(".so") => (Some(text), "*"),
                None => (None, text),
            };
            match library {
                Some(library) => libraries.push((glob(library), line)),
                None => everywhere.push((glob(symbol), line)),
            }
            symbols.push(glob(symbol));
        }
        Matcher {
            everywhere: LineGlobs::new(everywhere),
            libraries: LineGlobs::new(libraries),
            symbols,
        }
    }

    /// The symbols of the lines that name this library.
    pub fn for_library(&self, module: &ElfModule) -> LineGlobs {
        let mut lines = Vec::new();
        for name in module.names() {
            lines.extend(self.libraries.lines(&String::from_utf8_lossy(name)));
        }
        LineGlobs::new(
            lines
                .into_iter()
                .map(|line| (self.symbols[line].clone(), line)),
        )
    }
}

/// Half of a valid glob need not be one, and is then plain text.
fn glob(text: &str) -> Pattern {
    Pattern::new(text)
        .or_else(|_| Pattern::new(&Pattern::escape(text)))
        .expect("escaped text is a valid glob")
}
