//! Version scripts and dynamic lists.

use rustc_hash::FxHashSet;

use super::Pattern;
use super::lexer::{Lexer, Token, Words};
use crate::link::Error;

/// Version numbers have 15 bits, and the versions that the library needs take some.
const MAX_VERSIONS: usize = 30_000;

/// The nodes of all the link's version scripts.
#[derive(Default)]
pub(crate) struct VersionScript {
    pub nodes: Vec<Node>,
    names: FxHashSet<String>,
}

#[derive(Default)]
pub(crate) struct Node {
    pub file: String,
    /// `None` for the node that only says what is exported.
    pub name: Option<String>,
    pub parents: Vec<String>,
    /// Each with its line.
    pub global: Vec<(Pattern, usize)>,
    pub local: Vec<(Pattern, usize)>,
}

impl VersionScript {
    pub fn parse(&mut self, file: &str, text: &str) -> Result<(), Error> {
        let mut lexer = Lexer::new(file, text, Words::Symbols)?;
        if lexer.accept(Token::End) {
            return Err(lexer.error("the version script is empty"));
        }
        self.parse_until(&mut lexer, Token::End)
    }

    pub(super) fn parse_until(&mut self, lexer: &mut Lexer<'_>, end: Token<'_>) -> Result<(), Error> {
        loop {
            let name = match lexer.next()? {
                token if token == end => return Ok(()),
                Token::Mark('{') => None,
                Token::Word(name) | Token::Quoted(name) if !name.is_empty() => {
                    if !self.names.insert(name.to_owned()) {
                        return Err(lexer.error(format!("the version {name} is defined twice")));
                    }
                    lexer.expect('{')?;
                    Some(name.to_owned())
                }
                other => return Err(lexer.unexpected(other, "a version's name or '{'")),
            };
            if self.nodes.first().is_some_and(|first| first.name.is_none() != name.is_none()) {
                return Err(lexer.error("a version without a name cannot be combined with named versions"));
            }
            if self.nodes.len() == MAX_VERSIONS {
                return Err(lexer.error(format!("there are more than {MAX_VERSIONS} versions")));
            }
            let mut node = Node { name, ..parse_body(lexer)? };
            loop {
                match lexer.next()? {
                    Token::Mark(';') => break,
                    Token::Word(parent) if node.name.is_some() => node.parents.push(parent.to_owned()),
                    other => return Err(lexer.unexpected(other, "';'")),
                }
            }
            self.nodes.push(node);
        }
    }

    pub fn defines(&self, version: &str) -> bool {
        self.names.contains(version)
    }
}

pub(crate) fn parse_dynamic_list(file: &str, text: &str) -> Result<Vec<Pattern>, Error> {
    let mut lexer = Lexer::new(file, text, Words::Symbols)?;
    let mut patterns = Vec::new();
    loop {
        lexer.expect('{')?;
        let node = parse_body(&mut lexer)?;
        if let Some(&(_, line)) = node.local.first() {
            lexer.line = line;
            return Err(lexer.error("a dynamic list cannot have a 'local:' part"));
        }
        lexer.expect(';')?;
        patterns.extend(node.global.into_iter().map(|(pattern, _)| pattern));
        if lexer.accept(Token::End) {
            return Ok(patterns);
        }
    }
}

/// Reads up to and including the closing brace.
fn parse_body(lexer: &mut Lexer<'_>) -> Result<Node, Error> {
    let mut node = Node { file: lexer.file.to_owned(), ..Node::default() };
    let mut list = &mut node.global;
    loop {
        match lexer.next()? {
            Token::Mark('}') => return Ok(node),
            Token::Word("global") if lexer.accept(Token::Mark(':')) => list = &mut node.global,
            Token::Word("local") if lexer.accept(Token::Mark(':')) => list = &mut node.local,
            Token::Word("extern") if !lexer.clone().accept(Token::Mark(';')) => {
                parse_extern(lexer, list)?;
                lexer.accept(Token::Mark(';'));
            }
            token => {
                list.push(parse_pattern(lexer, token, false)?);
                lexer.expect(';')?;
            }
        }
    }
}

fn parse_extern(lexer: &mut Lexer<'_>, list: &mut Vec<(Pattern, usize)>) -> Result<(), Error> {
    let is_cxx = match lexer.next()? {
        Token::Quoted("C") => false,
        Token::Quoted("C++") => true,
        other => return Err(lexer.unexpected(other, "\"C\" or \"C++\"")),
    };
    lexer.expect('{')?;
    while !lexer.accept(Token::Mark('}')) {
        let token = lexer.next()?;
        list.push(parse_pattern(lexer, token, is_cxx)?);
        // The last semicolon may be left out.
        if lexer.accept(Token::Mark('}')) {
            break;
        }
        lexer.expect(';')?;
    }
    Ok(())
}

fn parse_pattern(lexer: &Lexer<'_>, token: Token<'_>, is_cxx: bool) -> Result<(Pattern, usize), Error> {
    let pattern = match token {
        // A C++ name may hold `*` and `[`, which a C name cannot.
        Token::Quoted(text) if is_cxx => Pattern::exact(text, is_cxx),
        Token::Word(text) | Token::Quoted(text) => Pattern::shell(text, is_cxx).map_err(|cause| lexer.error(cause))?,
        other => return Err(lexer.unexpected(other, "a symbol or '}'")),
    };
    Ok((pattern, lexer.line))
}
