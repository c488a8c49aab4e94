//! How LLVM is asked to optimise.

pub const PASSES: &str = "lto<Oz>";

/// What the user may override.
const DEFAULTS: &[&str] = &[];

/// LLVM's outliner spends its gains on unwind entries, and both it and IPRA have miscompiled real libraries.
const FORCED: &[&str] = &["-enable-machine-outliner=never", "-enable-ipra=false"];

pub fn options(user: &[String]) -> impl Iterator<Item = &str> {
    DEFAULTS.iter().copied().chain(user.iter().map(String::as_str)).chain(FORCED.iter().copied())
}
