//! The text files that a link reads: version scripts, dynamic lists, and scripts that stand in for libraries.

mod expression;
mod inputs;
mod lexer;
mod pattern;
mod versions;

pub(crate) use expression::{Assignment, Expression, Operator, parse_defsym};
pub(crate) use inputs::{Command, output_format, parse_inputs};
pub(crate) use pattern::{Pattern, PatternMap, Subject};
pub(crate) use versions::{Node, VersionScript, parse_dynamic_list};
