//! A linker that makes ELF shared libraries smaller.
