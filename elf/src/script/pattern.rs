//! Patterns of symbol names.

use std::cell::OnceCell;

use crate::globs::GlobSet;
use rustc_hash::FxHashMap;

use crate::demangle::{close_templates, demangle};

/// Matching recurses once for each `*`.
const MAX_GLOB_LEN: usize = 1024;

#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    /// It is matched against demangled names.
    pub is_cxx: bool,
    glob: Option<glob::Pattern>,
}

impl Pattern {
    pub fn exact(text: &str, is_cxx: bool) -> Pattern {
        Pattern {
            text: if is_cxx {
                close_templates(text)
            } else {
                text.to_owned()
            },
            is_cxx,
            glob: None,
        }
    }

    /// A pattern in the shell's syntax. The error says what is wrong with it.
    pub fn shell(text: &str, is_cxx: bool) -> Result<Pattern, String> {
        let mut pattern = Pattern::exact(text, is_cxx);
        if !text.contains(['*', '?', '[']) {
            return Ok(pattern);
        }
        if text.len() > MAX_GLOB_LEN {
            return Err(format!(
                "a pattern with wildcards may have at most {MAX_GLOB_LEN} bytes"
            ));
        }
        let mut spelled = String::new();
        let mut chars = pattern.text.chars();
        while let Some(char) = chars.next() {
            match char {
                '\\' => {
                    spelled += &glob::Pattern::escape(&chars.next().unwrap_or('\\').to_string())
                }
                '*' if spelled.ends_with('*') => {}
                '^' if spelled.ends_with('[') => spelled.push('!'),
                _ => spelled.push(char),
            }
        }
        pattern.glob = Some(
            glob::Pattern::new(&spelled).map_err(|error| format!("{} in '{text}'", error.msg))?,
        );
        Ok(pattern)
    }

    pub fn is_exact(&self) -> bool {
        self.glob.is_none()
    }
}

/// A name to match, which is demangled at most once.
pub struct SymbolName<'a> {
    name: &'a [u8],
    plain: std::borrow::Cow<'a, str>,
    demangled: OnceCell<Option<String>>,
}

impl<'a> SymbolName<'a> {
    pub fn new(name: &'a [u8]) -> SymbolName<'a> {
        SymbolName {
            name,
            plain: String::from_utf8_lossy(name),
            demangled: OnceCell::new(),
        }
    }

    pub fn spelling(&self, is_cxx: bool) -> &str {
        let demangled = if is_cxx {
            self.demangled
                .get_or_init(|| demangle(self.name))
                .as_deref()
        } else {
            None
        };
        demangled.unwrap_or(&self.plain)
    }
}

/// Patterns with a value each. An exact name beats a wildcard, which beats a lone `*`. Among
/// equals, the first wins.
pub struct PatternMap<T> {
    /// Plain names, then demangled ones.
    exact: [FxHashMap<String, T>; 2],
    /// Likewise for each language: its globs, and for each its rank among all patterns and its
    /// value.
    wildcards: [(GlobSet, Vec<(usize, T)>); 2],
    catch_all: Option<T>,
}

impl<'p, T> FromIterator<(&'p Pattern, T)> for PatternMap<T> {
    fn from_iter<I: IntoIterator<Item = (&'p Pattern, T)>>(entries: I) -> Self {
        let (mut exact, mut catch_all) = (<[FxHashMap<String, T>; 2]>::default(), None);
        let mut wildcards = [(Vec::new(), Vec::new()), (Vec::new(), Vec::new())];
        for (rank, (pattern, value)) in entries.into_iter().enumerate() {
            let language = usize::from(pattern.is_cxx);
            match &pattern.glob {
                None => {
                    exact[language].entry(pattern.text.clone()).or_insert(value);
                }
                Some(_) if pattern.text == "*" => {
                    catch_all.get_or_insert(value);
                }
                Some(glob) => wildcards[language].extend([(glob.clone(), (rank, value))]),
            }
        }
        let wildcards = wildcards.map(|(globs, values)| (GlobSet::from_iter(globs), values));
        PatternMap {
            exact,
            wildcards,
            catch_all,
        }
    }
}

impl<T: Copy> PatternMap<T> {
    pub fn get_exact(&self, subject: &SymbolName<'_>) -> Option<T> {
        [false, true].into_iter().find_map(|is_cxx| {
            let names = &self.exact[usize::from(is_cxx)];
            if names.is_empty() {
                None
            } else {
                names.get(subject.spelling(is_cxx)).copied()
            }
        })
    }

    pub fn get(&self, subject: &SymbolName<'_>) -> Option<T> {
        self.get_exact(subject)
            .or_else(|| self.get_wildcard(subject))
            .or(self.catch_all)
    }

    fn get_wildcard(&self, subject: &SymbolName<'_>) -> Option<T> {
        let first = |is_cxx: bool| {
            let (globs, values) = &self.wildcards[usize::from(is_cxx)];
            if globs.is_empty() {
                None
            } else {
                globs
                    .matches(subject.spelling(is_cxx))
                    .next()
                    .map(|at| values[at])
            }
        };
        [false, true]
            .into_iter()
            .filter_map(first)
            .min_by_key(|&(rank, _)| rank)
            .map(|(_, value)| value)
    }
}
