//! Which lines of the keep list name an export.

use glob::Pattern;
use sotrim_globs::GlobSet;

use crate::module::Module;

/// Globs, each from a line of the list.
pub struct Lines {
    globs: GlobSet,
    lines: Vec<usize>,
}

impl Lines {
    fn new(entries: impl IntoIterator<Item = (Pattern, usize)>) -> Lines {
        let (globs, lines): (Vec<_>, _) = entries.into_iter().unzip();
        Lines { globs: globs.into_iter().collect(), lines }
    }

    pub fn lines(&self, name: &str) -> impl Iterator<Item = usize> {
        self.globs.matches(name).map(|number| self.lines[number])
    }
}

pub struct KeepList {
    /// The symbols of the lines that name no library.
    pub everywhere: Lines,
    libraries: Lines,
    /// For each line.
    symbols: Vec<Pattern>,
}

impl KeepList {
    pub fn new(list: &[Pattern]) -> KeepList {
        let (mut everywhere, mut libraries, mut symbols) = (Vec::new(), Vec::new(), Vec::new());
        for (line, text) in list.iter().map(Pattern::as_str).enumerate() {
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
        KeepList { everywhere: Lines::new(everywhere), libraries: Lines::new(libraries), symbols }
    }

    /// The symbols of the lines that name this library.
    pub fn for_library(&self, module: &Module) -> Lines {
        let mut lines = Vec::new();
        for name in module.names() {
            lines.extend(self.libraries.lines(&String::from_utf8_lossy(name)));
        }
        Lines::new(lines.into_iter().map(|line| (self.symbols[line].clone(), line)))
    }
}

/// Half of a valid glob need not be one, and is then plain text.
fn glob(text: &str) -> Pattern {
    Pattern::new(text).or_else(|_| Pattern::new(&Pattern::escape(text))).expect("escaped text is a valid glob")
}
