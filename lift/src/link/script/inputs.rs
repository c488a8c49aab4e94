//! Scripts among the inputs: those that stand in for a library, as `libc.so` does, or define
//! symbols.

use sotrim_elf::script::{ScriptError, ScriptLexer, ScriptToken, VersionScript, Words};

use super::expression::{Assignment, parse_assignment, starts_assignment};
use crate::link::Flavour;

pub(crate) enum Command {
    /// A path, or `-l` and a library's name.
    Input {
        name: String,
        as_needed: bool,
    },
    StartGroup,
    EndGroup,
    Assign(Assignment),
    SearchDir(String),
    Extern(String),
}

/// The nodes of `VERSION` commands are added to `versions`.
pub(crate) fn parse_inputs(
    file: &str,
    text: &str,
    flavour: Flavour,
    versions: &mut VersionScript,
) -> Result<Vec<Command>, ScriptError> {
    let mut lexer = ScriptLexer::new(file, text, Words::Paths)?;
    let mut commands = Vec::new();
    loop {
        if starts_assignment(&lexer) {
            commands.push(Command::Assign(parse_assignment(&mut lexer, flavour)?));
            lexer.expect(';')?;
            continue;
        }
        match lexer.next_token()? {
            ScriptToken::End => return Ok(commands),
            ScriptToken::Mark(';') => {}
            ScriptToken::Word("INPUT") => parse_files(&mut lexer, &mut commands)?,
            ScriptToken::Word("GROUP") => {
                commands.push(Command::StartGroup);
                parse_files(&mut lexer, &mut commands)?;
                commands.push(Command::EndGroup);
            }
            ScriptToken::Word("INCLUDE") => match lexer.next_token()? {
                ScriptToken::Word(name) | ScriptToken::Quoted(name) => {
                    commands.push(Command::Input {
                        name: name.to_owned(),
                        as_needed: false,
                    });
                }
                other => return Err(lexer.unexpected(other, "a file's name")),
            },
            ScriptToken::Word(word @ ("PROVIDE" | "PROVIDE_HIDDEN" | "HIDDEN")) => {
                lexer.expect('(')?;
                let (is_provided, is_hidden) =
                    (word.starts_with("PROVIDE"), word.ends_with("HIDDEN"));
                let assignment = parse_assignment(&mut lexer, flavour)?;
                commands.push(Command::Assign(Assignment {
                    is_provided,
                    is_hidden,
                    ..assignment
                }));
                lexer.expect(')')?;
            }
            ScriptToken::Word("SEARCH_DIR") => {
                parse_names(&mut lexer, &mut commands, Command::SearchDir)?
            }
            ScriptToken::Word("EXTERN") => parse_names(&mut lexer, &mut commands, Command::Extern)?,
            // The inputs themselves are checked against the link's machine.
            ScriptToken::Word("OUTPUT_FORMAT" | "OUTPUT_ARCH" | "TARGET") => {
                parse_list(&mut lexer, |_, _| Ok(()))?
            }
            ScriptToken::Word("VERSION") => {
                lexer.expect('{')?;
                lexer.words = Words::Symbols;
                versions.parse_until(&mut lexer, ScriptToken::Mark('}'))?;
                lexer.words = Words::Paths;
            }
            other => {
                let expected = "an object, an archive, or a linker script that only has assignments and INPUT, GROUP, \
                                INCLUDE, SEARCH_DIR, EXTERN, PROVIDE and VERSION commands";
                return Err(lexer.unexpected(other, expected));
            }
        }
    }
}

/// The format that a script starts by naming.
pub(crate) fn output_format(text: &str) -> Option<&str> {
    let mut lexer = ScriptLexer::new("", text, Words::Paths).ok()?;
    let is_named =
        lexer.accept(ScriptToken::Word("OUTPUT_FORMAT")) && lexer.accept(ScriptToken::Mark('('));
    match lexer.next_token() {
        Ok(ScriptToken::Word(format) | ScriptToken::Quoted(format)) if is_named => Some(format),
        _ => None,
    }
}

fn parse_files(
    lexer: &mut ScriptLexer<'_>,
    commands: &mut Vec<Command>,
) -> Result<(), ScriptError> {
    parse_list(lexer, |lexer, name| {
        if name == "AS_NEEDED" {
            return parse_names(lexer, commands, |name| Command::Input {
                name,
                as_needed: true,
            });
        }
        commands.push(Command::Input {
            name: name.to_owned(),
            as_needed: false,
        });
        Ok(())
    })
}

fn parse_names(
    lexer: &mut ScriptLexer<'_>,
    commands: &mut Vec<Command>,
    make: fn(String) -> Command,
) -> Result<(), ScriptError> {
    parse_list(lexer, |_, name| {
        commands.push(make(name.to_owned()));
        Ok(())
    })
}

fn parse_list<'a>(
    lexer: &mut ScriptLexer<'a>,
    mut item: impl FnMut(&mut ScriptLexer<'a>, &'a str) -> Result<(), ScriptError>,
) -> Result<(), ScriptError> {
    lexer.expect('(')?;
    loop {
        match lexer.next_token()? {
            ScriptToken::Mark(')') => return Ok(()),
            ScriptToken::Mark(',') => {}
            ScriptToken::Word(name) | ScriptToken::Quoted(name) => item(lexer, name)?,
            other => return Err(lexer.unexpected(other, "a name or ')'")),
        }
    }
}
