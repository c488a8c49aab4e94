//! The words of one line, which a parser takes until none is left.

use super::words::{FlagWords, Keyword, number, unescape};
use crate::Name;

#[derive(Clone)]
pub struct TextLine<'t> {
    pub keyword: &'t str,
    words: Vec<&'t str>,
}

impl<'t> TextLine<'t> {
    /// `None` for a blank line or a comment.
    pub fn new(text: &'t str) -> Option<TextLine<'t>> {
        let mut words = text.split(';').next()?.split_whitespace();
        Some(TextLine {
            keyword: words.next()?,
            words: words.collect(),
        })
    }

    pub fn next(&mut self, what: &str) -> Result<&'t str, String> {
        if self.words.is_empty() {
            return Err(format!("`{}` needs {what}", self.keyword));
        }
        Ok(self.words.remove(0))
    }

    pub fn next_name(&mut self) -> Result<Name, String> {
        name(self.next("a name")?)
    }

    pub fn rest(&mut self) -> Vec<&'t str> {
        std::mem::take(&mut self.words)
    }

    fn take<T>(&mut self, read: impl Fn(&'t str) -> Option<T>) -> Option<T> {
        let (index, value) = self
            .words
            .iter()
            .enumerate()
            .find_map(|(index, word)| Some((index, read(word)?)))?;
        self.words.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, flag: &str) -> bool {
        self.take(|word| (word == flag).then_some(())).is_some()
    }

    pub fn flags<F: FlagWords>(&mut self) -> F {
        if self.words.is_empty() {
            return F::empty();
        }
        F::words()
            .filter(|(_, word)| self.flag(word))
            .fold(F::empty(), |all, (flag, _)| all.union(flag))
    }

    pub fn word<W: Keyword>(&mut self) -> Option<W> {
        self.take(W::from_word)
    }

    /// What follows `key=`.
    pub fn value(&mut self, key: &str) -> Option<&'t str> {
        self.take(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn read<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&'t str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.value(key).map(read).transpose()
    }

    pub fn required(&mut self, key: &str) -> Result<&'t str, String> {
        self.value(key)
            .ok_or_else(|| format!("`{}` needs `{key}=`", self.keyword))
    }

    pub fn number<T: std::str::FromStr>(&mut self, key: &str, default: T) -> Result<T, String> {
        Ok(self.read(key, number)?.unwrap_or(default))
    }

    pub fn finish(self) -> Result<(), String> {
        self.words
            .first()
            .map_or(Ok(()), |word| Err(format!("unexpected `{word}`")))
    }
}

pub fn name(word: &str) -> Result<Name, String> {
    Ok(unescape(word)?.as_slice().into())
}

/// Splits `head(inside)tail`.
pub fn applied(word: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = word.split_once('(')?;
    let (inside, tail) = rest.rsplit_once(')')?;
    Some((head, inside, tail))
}

/// Splits `head+N` or `head-N`. The number is zero if there is none.
pub fn displaced(word: &str) -> Result<(&str, i64), String> {
    match word.find(['+', '-']) {
        Some(sign) => Ok((&word[..sign], number(&word[sign..])?)),
        None => Ok((word, 0)),
    }
}
