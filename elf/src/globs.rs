//! Matches a name against many globs at once.
//!
//! A version script may have a glob for each of a library's symbols, so trying them all for each
//! takes quadratic time. Each glob is filed under a piece of plain text that its matches must hold,
//! and one search finds a name's pieces.

use aho_corasick::AhoCorasick;
use glob::Pattern;
use rustc_hash::FxHashMap;

/// Globs go by their numbers, in the order that they were given.
#[derive(Default)]
pub struct GlobSet {
    globs: Vec<Pattern>,
    /// Those without a wildcard.
    by_name: FxHashMap<String, Vec<usize>>,
    pieces: Option<AhoCorasick>,
    by_piece: Vec<Vec<usize>>,
    /// Those that are tried for every name.
    unfiled: Vec<usize>,
}

impl FromIterator<Pattern> for GlobSet {
    fn from_iter<I: IntoIterator<Item = Pattern>>(globs: I) -> GlobSet {
        let globs: Vec<Pattern> = globs.into_iter().collect();
        let mut users: FxHashMap<&str, usize> = FxHashMap::default();
        for piece in globs.iter().flat_map(|glob| pieces(glob.as_str())) {
            *users.entry(piece).or_default() += 1;
        }
        let mut set = GlobSet::default();
        let mut by_piece: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (number, text) in globs.iter().map(Pattern::as_str).enumerate() {
            let rarest = pieces(text)
                .into_iter()
                .min_by_key(|piece| (users[piece], std::cmp::Reverse(piece.len())));
            match rarest {
                _ if !text.contains(WILDCARDS) => {
                    set.by_name.entry(text.into()).or_default().push(number)
                }
                Some(piece) => by_piece.entry(piece).or_default().push(number),
                None => set.unfiled.push(number),
            }
        }
        if !by_piece.is_empty() {
            match AhoCorasick::new(by_piece.keys()) {
                Ok(pieces) => {
                    (set.pieces, set.by_piece) = (Some(pieces), by_piece.into_values().collect())
                }
                // The automaton has a limit of gigabytes.
                Err(_) => set.unfiled.extend(by_piece.into_values().flatten()),
            }
        }
        GlobSet { globs, ..set }
    }
}

impl GlobSet {
    pub fn is_empty(&self) -> bool {
        self.globs.is_empty()
    }

    /// The globs that match, in ascending order.
    pub fn matches(&self, name: &str) -> impl Iterator<Item = usize> {
        self.candidates(name)
            .into_iter()
            .filter(move |&number| self.globs[number].matches(name))
    }

    pub fn is_match(&self, name: &str) -> bool {
        self.matches(name).next().is_some()
    }

    fn candidates(&self, name: &str) -> Vec<usize> {
        let mut numbers = self.unfiled.clone();
        numbers.extend(self.by_name.get(name).into_iter().flatten());
        for found in self
            .pieces
            .iter()
            .flat_map(|pieces| pieces.find_overlapping_iter(name))
        {
            numbers.extend(&self.by_piece[found.pattern().as_usize()]);
        }
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The runs of plain text in a valid glob. A slash ends one too, since `**/` may match nothing.
fn pieces(mut glob: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(at) = glob.find(|char| WILDCARDS.contains(&char) || char == '/') {
        pieces.push(&glob[..at]);
        let is_class = glob[at..].starts_with('[');
        glob = &glob[at + 1..];
        if is_class {
            // A class's first member may be a `]`.
            let mut members = glob.strip_prefix('!').unwrap_or(glob).chars();
            members.next();
            glob = members
                .as_str()
                .split_once(']')
                .map_or("", |(_, rest)| rest);
        }
    }
    pieces.push(glob);
    pieces.retain(|piece| !piece.is_empty());
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every string of up to `length` of these parts.
    fn strings(parts: &[&str], length: usize) -> Vec<String> {
        let mut all = vec![String::new()];
        for _ in 0..length {
            all = all
                .iter()
                .flat_map(|start| {
                    parts
                        .iter()
                        .chain([&""])
                        .map(move |part| format!("{start}{part}"))
                })
                .collect();
            all.sort_unstable();
            all.dedup();
        }
        all
    }

    #[test]
    fn a_set_matches_what_its_globs_match() {
        let texts = strings(&["a", "é", "*", "?", "[", "[!", "]", "**/"], 4);
        let globs: Vec<_> = texts
            .iter()
            .filter_map(|text| Pattern::new(text).ok())
            .collect();
        let set: GlobSet = globs.iter().cloned().collect();
        for name in strings(&["a", "é", "]", "!", "/"], 3) {
            let expected: Vec<_> = (0..globs.len())
                .filter(|&number| globs[number].matches(&name))
                .collect();
            assert_eq!(Vec::from_iter(set.matches(&name)), expected, "{name}");
        }
    }

    #[test]
    fn few_of_many_globs_are_tried() {
        for shape in [
            "library_#_*",
            "*_#_get",
            "library*_#_*",
            "?ibrar[xy]_#_get",
            "library_#_get",
        ] {
            let glob =
                |number: usize| Pattern::new(&shape.replace('#', &number.to_string())).unwrap();
            let set: GlobSet = (0..2000).map(glob).collect();
            assert_eq!(set.candidates("library_1234_get"), [1234], "{shape}");
        }
    }
}
