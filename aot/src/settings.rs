//! How LLVM is asked to optimise.
//!
//! The settings are chosen by the size of the final file. Each only turns an optional transformation off or changes
//! a cost, so none can make a correct compilation wrong.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;

pub const PASSES: &str = "lto<Oz>";

/// What the user may override.
const DEFAULTS: &[&str] = &[
    // LLVM prices a call at five instructions, and so inlines bodies that are larger than their calls.
    "-inline-call-penalty=5",
    // Scheduling spells one computation in many orders, which hides it from the passes that share code.
    "-enable-misched=false",
    "-enable-post-misched=false",
    // These trade copies and saved registers for speed.
    "-disable-machine-licm",
    "-enable-pre=false",
    "-enable-load-pre=false",
    "-split-spill-mode=size",
];

/// LLVM's outliner spends its gains on unwind entries, and both it and IPRA have miscompiled real libraries.
const FORCED: &[&str] = &["-enable-machine-outliner=never", "-enable-ipra=false"];

pub fn options(user: &[String]) -> impl Iterator<Item = &str> {
    DEFAULTS.iter().copied().chain(user.iter().map(String::as_str)).chain(FORCED.iter().copied())
}

/// LLVM goes by each function's attributes, not by the pipeline, so bitcode from `-O2` would stay large.
pub fn prefer_size(module: &Module<'_>) {
    let context = module.get_context();
    let kind = Attribute::get_named_enum_kind_id;
    for function in module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
        let has = |name| function.get_enum_attribute(AttributeLoc::Function, kind(name)).is_some();
        if !["optnone", "optdebug", "hot"].into_iter().any(has) {
            for name in ["optsize", "minsize"] {
                function.add_attribute(AttributeLoc::Function, context.create_enum_attribute(kind(name), 0));
            }
        }
    }
}
