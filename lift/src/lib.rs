//! Reads inputs, resolves symbols and builds the program model.
pub mod code;
