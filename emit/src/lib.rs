//! Lays out a program and writes it as an ELF shared library.
