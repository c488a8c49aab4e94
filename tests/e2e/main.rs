//! Links real programs with `sotrim-ld`, runs them through a real loader, and compares them with
//! lld's links.
//!
//! `SOTRIM_TEST_TARGETS=aarch64,x86_64` narrows the targets. A run tests a sample of the builds,
//! which `SOTRIM_TEST_SEED` picks. `SOTRIM_TEST_FULL=1` tests them all.

mod bad_input;
mod cases;
mod check;
mod crashes;
mod csmith;
mod debug;
mod driver;
mod hardening;
mod image;
mod interruption;
mod keep_lists;
mod layers;
mod libraries;
mod limits;
mod linking;
mod meaning;
mod mutation;
mod output;
mod overwriting;
mod packages;
mod profiles;
mod programs;
mod readers;
mod recovery;
mod reports;
mod sections;
mod sequences;
mod shrink;
#[path = "../support/mod.rs"]
pub mod support;
mod symbols;
mod unwind;
