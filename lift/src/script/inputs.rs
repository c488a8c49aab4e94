//! Scripts that stand in for a library, as `libc.so` does.

use super::VersionScript;
use super::lexer::{Lexer, Token, Words};
use crate::Error;

pub(crate) enum Command {
    /// A path, or `-l` and a library's name.
    Input {
        name: String,
        as_needed: bool,
    },
    SearchDir(String),
    Extern(String),
}

/// The nodes of `VERSION` commands are added to `versions`.
pub(crate) fn parse_inputs(file: &str, text: &str, versions: &mut VersionScript) -> Result<Vec<Command>, Error> {
    let mut lexer = Lexer::new(file, text, Words::Paths)?;
    let mut commands = Vec::new();
    loop {
        match lexer.next()? {
            Token::End => return Ok(commands),
            Token::Mark(';') => {}
            Token::Word("INPUT" | "GROUP") => parse_list(&mut lexer, |lexer, name| {
                if name != "AS_NEEDED" {
                    commands.push(Command::Input { name: name.to_owned(), as_needed: false });
                    return Ok(());
                }
                parse_names(lexer, &mut commands, |name| Command::Input { name, as_needed: true })
            })?,
            Token::Word("SEARCH_DIR") => parse_names(&mut lexer, &mut commands, Command::SearchDir)?,
            Token::Word("EXTERN") => parse_names(&mut lexer, &mut commands, Command::Extern)?,
            // The inputs themselves are checked against the link's machine.
            Token::Word("OUTPUT_FORMAT" | "OUTPUT_ARCH" | "TARGET") => parse_list(&mut lexer, |_, _| Ok(()))?,
            Token::Word("VERSION") => {
                lexer.expect('{')?;
                lexer.words = Words::Symbols;
                versions.parse_until(&mut lexer, Token::Mark('}'))?;
                lexer.words = Words::Paths;
            }
            other => {
                let expected = "an object, an archive, or a linker script that only has INPUT, GROUP, SEARCH_DIR, \
                                EXTERN and VERSION commands";
                return Err(lexer.unexpected(other, expected));
            }
        }
    }
}

fn parse_names(lexer: &mut Lexer<'_>, commands: &mut Vec<Command>, make: fn(String) -> Command) -> Result<(), Error> {
    parse_list(lexer, |_, name| {
        commands.push(make(name.to_owned()));
        Ok(())
    })
}

fn parse_list<'a>(
    lexer: &mut Lexer<'a>,
    mut item: impl FnMut(&mut Lexer<'a>, &'a str) -> Result<(), Error>,
) -> Result<(), Error> {
    lexer.expect('(')?;
    loop {
        match lexer.next()? {
            Token::Mark(')') => return Ok(()),
            Token::Mark(',') => {}
            Token::Word(name) | Token::Quoted(name) => item(lexer, name)?,
            other => return Err(lexer.unexpected(other, "a name or ')'")),
        }
    }
}
