//! Linker scripts among the inputs: those that stand in for a library, and those that assign to
//! symbols.

mod expression;
mod inputs;

pub(crate) use expression::{Assignment, Operator, ScriptExpression, parse_defsym};
pub(crate) use inputs::{Command, output_format, parse_inputs};
