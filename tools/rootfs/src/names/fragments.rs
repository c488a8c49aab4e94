//! Names that a module puts together before it looks them up, as libasound does:
//!
//! ```text
//! sprintf(name, "_snd_pcm_%s_open", type);
//! strcat(version, "_dlsym_pcm_001");
//! ```
//!
//! A format keeps every export that fits it, and a fragment every export that starts or ends with
//! it.

use sotrim_elf::LinkedFile;

use super::pieces::{Immediate, LOOSE_BYTES, Pieces};
use super::{Found, Names, is_name_byte};

/// The wrappers of `dlsym` that do not have it in their names.
const LOOKUPS: [&str; 10] = [
    "dlvsym",
    "g_module_symbol",
    "PR_FindSymbol",
    "PR_FindFunctionSymbol",
    "SDL_LoadFunction",
    "apr_dso_sym",
    "DSO_bind_func",
    "Tcl_FindSymbol",
    "8QLibrary7resolve",
    "GetProcAddress",
];

/// With fewer letters and digits of its own, nearly every export would fit.
const LEAST_IN_FORMAT: usize = 2;
const LEAST_IN_FRAGMENT: usize = 3;

pub fn looks_up_names(object: &LinkedFile) -> bool {
    let Ok(symbols) = object.symbols() else {
        return true;
    };
    let imports = symbols.global.iter().filter(|symbol| !symbol.is_defined);
    imports
        .map(|it| String::from_utf8_lossy(it.name))
        .any(|name| name.contains("dlsym") || LOOKUPS.iter().any(|lookup| name.contains(lookup)))
}

fn letters(text: &[u8]) -> usize {
    text.iter().filter(|it| it.is_ascii_alphanumeric()).count()
}

/// The literal parts of the longest end of `string` that could make a name. A conversion stands
/// between each two.
fn literal_parts(mut string: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    loop {
        let length = string.iter().take_while(|&&it| is_name_byte(it)).count();
        parts.push(&string[..length]);
        let Some((&next, rest)) = string[length..].split_first() else {
            return parts;
        };
        let modifiers = rest
            .iter()
            .take_while(|it| b"0123456789$.*-lhz".contains(it));
        string = match (next, &rest[modifiers.count()..]) {
            (b'%', [b's' | b'c' | b'd' | b'i' | b'u' | b'x' | b'X', after @ ..]) => after,
            // The formats of C++ and Python.
            (b'{', [b'}', after @ ..]) => after,
            _ => {
                parts.clear();
                rest
            }
        };
    }
}

fn fits(name: &[u8], parts: &[&[u8]]) -> bool {
    let [first, middle @ .., last] = parts else {
        return false;
    };
    let Some(mut rest) = name
        .strip_prefix(*first)
        .and_then(|it| it.strip_suffix(*last))
    else {
        return false;
    };
    for part in middle.iter().filter(|part| !part.is_empty()) {
        match rest.windows(part.len()).position(|window| window == *part) {
            Some(start) => rest = &rest[start + part.len()..],
            None => return false,
        }
    }
    true
}

impl Names<'_> {
    pub(super) fn find_completed<'a>(
        &self,
        pieces: &Pieces,
        segments: impl Iterator<Item = &'a [u8]>,
        found: Found,
    ) {
        for string in segments.flat_map(|bytes| bytes.split(|&byte| byte == 0)) {
            // Other data may run straight into a string.
            let start = string.iter().rposition(|it| !(b' '..=b'~').contains(it));
            let string = &string[start.map_or(0, |last| last + 1)..];
            if string.len() >= LEAST_IN_FRAGMENT {
                self.find_completed_by(string, found);
            }
        }
        // `strcpy` and `strcat` of a short literal leave only immediates.
        for (index, name) in self.sorted.iter().enumerate() {
            let windows = || name.array_windows::<{ size_of::<Immediate>() }>();
            let mut ends = windows()
                .take(1)
                .chain(windows().rev().take(LOOSE_BYTES + 1));
            if ends.any(|end| pieces.immediates.contains(end)) {
                found(index);
            }
        }
    }

    /// A linker may have merged a shorter string into the end of this one. Such an end is taken to
    /// start with an underscore or a conversion.
    fn find_completed_by(&self, string: &[u8], found: Found) {
        let parts = literal_parts(string);
        let (first, last) = (parts[0], parts[parts.len() - 1]);
        if parts.len() > 1 {
            self.find_fitting(&parts, found);
        } else if first.len() == string.len() && letters(first) >= LEAST_IN_FRAGMENT {
            self.starting_with(first).for_each(found);
            self.ending_with(first).iter().copied().for_each(found);
        }
        if std::env::var_os("NOTAIL").is_some() {
            return;
        }
        let underscore = last.iter().rposition(|&byte| byte == b'_');
        let end = &last[underscore.unwrap_or(last.len())..];
        if letters(end) >= LEAST_IN_FRAGMENT {
            self.ending_with(end).iter().copied().for_each(found);
        }
    }

    fn find_fitting(&self, parts: &[&[u8]], found: Found) {
        if parts.iter().map(|part| letters(part)).sum::<usize>() < LEAST_IN_FORMAT {
            return;
        }
        let keep_if_fitting = |index: usize| {
            if fits(self.sorted[index], parts) {
                found(index);
            }
        };
        match parts {
            [[], .., last] => self
                .ending_with(last)
                .iter()
                .copied()
                .for_each(keep_if_fitting),
            _ => self.starting_with(parts[0]).for_each(keep_if_fitting),
        }
    }

    fn ending_with(&self, end: &[u8]) -> &[usize] {
        let is_before = |&index: &usize| self.sorted[index].iter().rev().lt(end.iter().rev());
        let rest = &self.by_end[self.by_end.partition_point(is_before)..];
        &rest[..rest.partition_point(|&index| self.sorted[index].ends_with(end))]
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::found_by;
    use super::Pieces;

    #[test]
    fn a_format_or_a_fragment_keeps_what_it_could_complete() {
        let exports = "pcm_a_open pcm_b_close ctl_a_open codec7_init";
        for (string, expected) in [
            ("pcm_%s_open", "pcm_a_open"),
            ("no symbol pcm_%.*s_%s", "pcm_a_open pcm_b_close"),
            ("codec%02d_init", "codec7_init"),
            ("%s_b_%s", "pcm_b_close"),
            ("{}_close", "pcm_b_close"),
            ("ctl_", "ctl_a_open"),
            ("open", "ctl_a_open pcm_a_open"),
            ("lib_init", "codec7_init"),
            ("%s_%s", ""),
            ("cannot open", ""),
            ("pcm_%s failed", ""),
        ] {
            let found = found_by(exports, |names, found| {
                names.find_completed(&Pieces::default(), [string.as_bytes()].into_iter(), found);
            });
            assert_eq!(found, expected, "{string}");
        }
    }
}
