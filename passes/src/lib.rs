//! Rewrites that make a program smaller.
