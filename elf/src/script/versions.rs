//! Version scripts and dynamic lists.

use rustc_hash::FxHashSet;

use super::ScriptError;
use super::lexer::{ScriptLexer, ScriptToken, Words};
use super::{Pattern, PatternMap, SymbolName};

/// Version numbers have 15 bits, and the versions that the library needs take some.
const MAX_VERSIONS: usize = 30_000;

/// The nodes of all the link's version scripts.
#[derive(Default)]
pub struct VersionScript {
    pub nodes: Vec<VersionNode>,
    names: FxHashSet<String>,
}

#[derive(Default)]
pub struct VersionNode {
    pub file: String,
    /// `None` for the node that only says what is exported.
    pub name: Option<String>,
    pub parents: Vec<String>,
    /// Each with its line.
    pub global: Vec<(Pattern, usize)>,
    pub local: Vec<(Pattern, usize)>,
}

impl VersionScript {
    pub fn parse(&mut self, file: &str, text: &str) -> Result<(), ScriptError> {
        let mut lexer = ScriptLexer::new(file, text, Words::Symbols)?;
        if lexer.accept(ScriptToken::End) {
            return Err(lexer.error("the version script is empty"));
        }
        self.parse_until(&mut lexer, ScriptToken::End)
    }

    pub fn parse_until(
        &mut self,
        lexer: &mut ScriptLexer<'_>,
        end: ScriptToken<'_>,
    ) -> Result<(), ScriptError> {
        loop {
            let name = match lexer.next_token()? {
                token if token == end => return Ok(()),
                ScriptToken::Mark('{') => None,
                ScriptToken::Word(name) | ScriptToken::Quoted(name) if !name.is_empty() => {
                    if !self.names.insert(name.to_owned()) {
                        return Err(lexer.error(format!("the version {name} is defined twice")));
                    }
                    lexer.expect('{')?;
                    Some(name.to_owned())
                }
                other => return Err(lexer.unexpected(other, "a version's name or '{'")),
            };
            if self
                .nodes
                .first()
                .is_some_and(|first| first.name.is_none() != name.is_none())
            {
                return Err(
                    lexer.error("a version without a name cannot be combined with named versions")
                );
            }
            if self.nodes.len() == MAX_VERSIONS {
                return Err(lexer.error(format!("there are more than {MAX_VERSIONS} versions")));
            }
            let mut node = VersionNode {
                name,
                ..parse_body(lexer)?
            };
            loop {
                match lexer.next_token()? {
                    ScriptToken::Mark(';') => break,
                    ScriptToken::Word(parent) if node.name.is_some() => {
                        node.parents.push(parent.to_owned())
                    }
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

pub fn parse_dynamic_list(file: &str, text: &str) -> Result<Vec<Pattern>, ScriptError> {
    let mut lexer = ScriptLexer::new(file, text, Words::Symbols)?;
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
        if lexer.accept(ScriptToken::End) {
            return Ok(patterns);
        }
    }
}

/// Reads up to and including the closing brace.
fn parse_body(lexer: &mut ScriptLexer<'_>) -> Result<VersionNode, ScriptError> {
    let mut node = VersionNode {
        file: lexer.file.to_owned(),
        ..VersionNode::default()
    };
    let mut list = &mut node.global;
    loop {
        match lexer.next_token()? {
            ScriptToken::Mark('}') => return Ok(node),
            ScriptToken::Word("global") if lexer.accept(ScriptToken::Mark(':')) => {
                list = &mut node.global
            }
            ScriptToken::Word("local") if lexer.accept(ScriptToken::Mark(':')) => {
                list = &mut node.local
            }
            ScriptToken::Word("extern") if !lexer.clone().accept(ScriptToken::Mark(';')) => {
                parse_extern(lexer, list)?;
                lexer.accept(ScriptToken::Mark(';'));
            }
            token => {
                list.push(parse_pattern(lexer, token, false)?);
                lexer.expect(';')?;
            }
        }
    }
}

fn parse_extern(
    lexer: &mut ScriptLexer<'_>,
    list: &mut Vec<(Pattern, usize)>,
) -> Result<(), ScriptError> {
    let is_cxx = match lexer.next_token()? {
        ScriptToken::Quoted("C") => false,
        ScriptToken::Quoted("C++") => true,
        other => return Err(lexer.unexpected(other, "\"C\" or \"C++\"")),
    };
    lexer.expect('{')?;
    while !lexer.accept(ScriptToken::Mark('}')) {
        let token = lexer.next_token()?;
        list.push(parse_pattern(lexer, token, is_cxx)?);
        // The last semicolon may be left out.
        if lexer.accept(ScriptToken::Mark('}')) {
            break;
        }
        lexer.expect(';')?;
    }
    Ok(())
}

fn parse_pattern(
    lexer: &ScriptLexer<'_>,
    token: ScriptToken<'_>,
    is_cxx: bool,
) -> Result<(Pattern, usize), ScriptError> {
    let pattern = match token {
        // A C++ name may hold `*` and `[`, which a C name cannot.
        ScriptToken::Quoted(text) if is_cxx => Pattern::exact(text, is_cxx),
        ScriptToken::Word(text) | ScriptToken::Quoted(text) => {
            Pattern::shell(text, is_cxx).map_err(|cause| lexer.error(cause))?
        }
        other => return Err(lexer.unexpected(other, "a symbol or '}'")),
    };
    Ok((pattern, lexer.line))
}

/// What a version script says of a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScriptScope {
    Local,
    /// In the node with this index.
    Global(usize),
}

/// Tells whether these version scripts, each a file's name and its text, leave a name global.
pub fn version_script_filter(
    scripts: &[(String, String)],
) -> Result<impl Fn(&str) -> bool + use<>, ScriptError> {
    let mut script = VersionScript::default();
    for (file, text) in scripts {
        script.parse(file, text)?;
    }
    let listed = scopes(script.nodes.iter().enumerate());
    Ok(move |name: &str| listed.get(&SymbolName::new(name.as_bytes())) != Some(ScriptScope::Local))
}

/// What these nodes, each with its index, say of each name.
///
/// The first node that lists a name has it. Among wildcards the last node wins, and within a node
/// `global:` does.
pub fn scopes<'n>(
    nodes: impl DoubleEndedIterator<Item = (usize, &'n VersionNode)> + Clone,
) -> PatternMap<ScriptScope> {
    let listed = |(index, node): (usize, &'n VersionNode)| {
        let global = node
            .global
            .iter()
            .map(move |(pattern, _)| (pattern, ScriptScope::Global(index)));
        global.chain(
            node.local
                .iter()
                .map(|(pattern, _)| (pattern, ScriptScope::Local)),
        )
    };
    let exact = nodes
        .clone()
        .flat_map(listed)
        .filter(|(pattern, _)| pattern.is_exact());
    let wildcards = nodes
        .rev()
        .flat_map(listed)
        .filter(|(pattern, _)| !pattern.is_exact());
    exact.chain(wildcards).collect()
}
