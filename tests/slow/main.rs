//! Tests that need large tools, real projects or minutes. `scripts/test-slow` runs them.

mod page;
#[path = "../support/mod.rs"]
pub mod support;
