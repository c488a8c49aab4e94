//! Reads inputs, resolves symbols and builds the program model.
