//! Tests that need large tools, real projects or minutes. `scripts/test-slow` runs them.

mod android;
mod builds;
#[path = "../../benches/corpus/src/cache.rs"]
pub mod cache;
mod image;
mod package;
mod page;
#[path = "../../benches/corpus/src/source.rs"]
pub mod source;
#[path = "../support/mod.rs"]
pub mod support;

/// As the corpus runner's modules expect it.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
