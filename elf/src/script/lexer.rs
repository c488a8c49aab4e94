//! Splits a script into words and punctuation.

use super::ScriptError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptToken<'a> {
    Word(&'a str),
    Quoted(&'a str),
    Mark(char),
    End,
}

/// What a word is at this point of a script, which decides the characters that it may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Words {
    Paths,
    Symbols,
    /// The names and numbers of an expression.
    Operands,
}

#[derive(Clone)]
pub struct ScriptLexer<'a> {
    pub file: &'a str,
    pub words: Words,
    rest: &'a str,
    /// Of the last token.
    pub line: usize,
}

impl<'a> ScriptLexer<'a> {
    pub fn new(file: &'a str, text: &'a str, words: Words) -> Result<ScriptLexer<'a>, ScriptError> {
        let lexer = ScriptLexer {
            file,
            words,
            rest: text.trim_start_matches('\u{feff}'),
            line: 1,
        };
        if text.contains('\0') {
            return Err(
                lexer.error("the script holds NUL bytes; if it is UTF-16, save it as UTF-8")
            );
        }
        Ok(lexer)
    }

    pub fn error(&self, cause: impl Into<String>) -> ScriptError {
        ScriptError {
            file: self.file.to_owned(),
            line: self.line,
            cause: cause.into(),
        }
    }

    pub fn unexpected(&self, found: ScriptToken<'_>, expected: &str) -> ScriptError {
        let found = match found {
            ScriptToken::Word(text) | ScriptToken::Quoted(text) => {
                format!("'{:.80}'", text.replace(char::is_control, "?"))
            }
            ScriptToken::Mark(mark) if mark.is_ascii_graphic() => format!("'{mark}'"),
            ScriptToken::Mark(char::REPLACEMENT_CHARACTER) => "a byte that is not UTF-8".to_owned(),
            ScriptToken::Mark(mark) => format!("the character U+{:04X}", u32::from(mark)),
            ScriptToken::End => "the end of the file".to_owned(),
        };
        self.error(format!("expected {expected}, found {found}"))
    }

    pub fn next_token(&mut self) -> Result<ScriptToken<'a>, ScriptError> {
        let last_line = self.line;
        self.skip_blanks()?;
        let Some(first) = self.rest.chars().next() else {
            self.line = last_line;
            return Ok(ScriptToken::End);
        };
        if first == '"' {
            let len = self.rest[1..]
                .find('"')
                .ok_or_else(|| self.error("a quotation is not closed"))?;
            return Ok(ScriptToken::Quoted(&self.take(len + 2)[1..=len]));
        }
        match self.word_len() {
            0 => {
                self.take(first.len_utf8());
                Ok(ScriptToken::Mark(first))
            }
            len => Ok(ScriptToken::Word(self.take(len))),
        }
    }

    /// Takes the next token if it is `token`.
    pub fn accept(&mut self, token: ScriptToken<'_>) -> bool {
        let mut ahead = self.clone();
        let found = ahead.next_token().is_ok_and(|next| next == token);
        if found {
            *self = ahead;
        }
        found
    }

    /// Takes the first of `operators` that the text goes on with, and gives its index.
    pub fn accept_any(&mut self, operators: &[&str]) -> Result<Option<usize>, ScriptError> {
        self.skip_blanks()?;
        let found = operators
            .iter()
            .position(|operator| self.rest.starts_with(operator));
        if let Some(index) = found {
            self.take(operators[index].len());
        }
        Ok(found)
    }

    pub fn expect(&mut self, mark: char) -> Result<(), ScriptError> {
        match self.next_token()? {
            ScriptToken::Mark(found) if found == mark => Ok(()),
            other => Err(self.unexpected(other, &format!("'{mark}'"))),
        }
    }

    fn word_len(&self) -> usize {
        let mut chars = self.rest.char_indices();
        while let Some((at, char)) = chars.next() {
            let in_word = match self.words {
                _ if self.rest[at..].starts_with("/*") => false,
                Words::Paths => {
                    !char.is_whitespace() && !char.is_control() && !"(){},;\"".contains(char)
                }
                Words::Operands => char.is_alphanumeric() || "_.$@".contains(char),
                Words::Symbols if self.rest[at..].starts_with("::") => chars.next().is_some(),
                Words::Symbols => char.is_alphanumeric() || "_.$/\\~=+[]*?-!^".contains(char),
            };
            if !in_word {
                return at;
            }
        }
        self.rest.len()
    }

    fn skip_blanks(&mut self) -> Result<(), ScriptError> {
        loop {
            self.take(self.rest.len() - self.rest.trim_start().len());
            if let Some(comment) = self.rest.strip_prefix("/*") {
                let len = comment
                    .find("*/")
                    .ok_or_else(|| self.error("a comment is not closed"))?;
                self.take(len + 4);
            } else if self.rest.starts_with('#') {
                self.take(self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()));
            } else {
                return Ok(());
            }
        }
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }
}
