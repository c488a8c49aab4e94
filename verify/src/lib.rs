//! Reads a written library back and checks it against the program model.
