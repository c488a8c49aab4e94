//! Version scripts and dynamic lists, which say what a library exports, and the lexer of all linker
//! scripts.

mod lexer;
mod pattern;
mod versions;

pub use lexer::{ScriptLexer, ScriptToken, Words};
pub use pattern::{Pattern, PatternMap, SymbolName};
pub use versions::{
    ScriptScope, VersionNode, VersionScript, parse_dynamic_list, scopes, version_script_filter,
};

#[derive(Debug, thiserror::Error)]
#[error("{file}:{line}: {cause}")]
pub struct ScriptError {
    pub file: String,
    pub line: usize,
    pub cause: String,
}
