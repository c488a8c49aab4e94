//! `@file` arguments, with the quoting of GNU tools.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::Error;
use crate::files::{MOST_TEXT_BYTES, read_text};

const MOST_DEPTH: usize = 64;
const MOST_FILES: usize = 10_000;

/// A command line in which each `@file` is replaced with the words in that file.
#[derive(Default)]
pub struct Expansion {
    pub words: Vec<OsString>,
    pub files: Vec<PathBuf>,
    bytes: usize,
}

impl Expansion {
    pub fn of(args: impl Iterator<Item = OsString>) -> Result<Expansion, Error> {
        let mut expansion = Expansion::default();
        expansion.add(args.collect(), 0)?;
        Ok(expansion)
    }

    fn add(&mut self, words: Vec<OsString>, depth: usize) -> Result<(), Error> {
        for word in words {
            let Some(name) = word.as_bytes().strip_prefix(b"@") else {
                self.words.push(word);
                continue;
            };
            let path = Path::new(OsStr::from_bytes(name));
            if depth == MOST_DEPTH {
                return Err(Error::malformed(
                    path,
                    format!("response files nest more than {MOST_DEPTH} deep"),
                ));
            }
            let text = read_text(path)?;
            self.files.push(path.into());
            self.bytes += text.len();
            if self.files.len() > MOST_FILES || self.bytes > MOST_TEXT_BYTES {
                let limit = format!(
                    "more than {MOST_FILES} response files, or {} MiB of them",
                    MOST_TEXT_BYTES >> 20
                );
                return Err(Error::malformed(path, limit));
            }
            self.add(
                split(&text).ok_or_else(|| Error::malformed(path, "a quote is never closed"))?,
                depth + 1,
            )?;
        }
        Ok(())
    }
}

/// `None` if a quote is never closed.
fn split(text: &[u8]) -> Option<Vec<OsString>> {
    let mut words = Vec::new();
    let mut word: Option<Vec<u8>> = None;
    let mut quote = None;
    let mut bytes = text.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            // A backslash at the end of a line continues it.
            (b'\\', None) if matches!(bytes.peek(), Some(b'\r' | b'\n')) => {}
            (b'\\', _) => word
                .get_or_insert_default()
                .push(bytes.next().unwrap_or(byte)),
            (_, Some(open)) if byte == open => quote = None,
            (b'"' | b'\'', None) => {
                quote = Some(byte);
                word.get_or_insert_default();
            }
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if quote.is_some() {
        return None;
    }
    words.extend(word);
    Some(words.into_iter().map(OsString::from_vec).collect())
}

/// The text of a response file that holds `words`.
pub fn join(words: &[&OsStr]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            if matches!(byte, b'"' | b'\\') {
                text.push(b'\\');
            }
            text.push(byte);
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_line_ends_split_as_in_gnu_tools() {
        let words = split(b"a 'b c'\r\n\r\n\"d\\\"e\" f\\ g '' -o\\\r\n h'i'j").unwrap();
        assert_eq!(words, ["a", "b c", "d\"e", "f g", "", "-o", "hij"]);
        assert_eq!(split(b"a 'b"), None);
    }

    #[test]
    fn joined_words_split_back() {
        let words = ["", "a b", "c\\", "\"'", "line\nbreak"].map(OsStr::new);
        assert_eq!(split(&join(&words)).unwrap(), words);
    }
}
