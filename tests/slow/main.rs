//! Tests that need large tools, real projects or minutes. `scripts/test-slow` runs them.

#[path = "../support/mod.rs"]
pub mod support;
