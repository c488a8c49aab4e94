//! How LLVM is asked to optimise.
//!
//! The settings are chosen by the size of the final file. Each only turns an optional transformation off or changes
//! a cost, so none can make a correct compilation wrong.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;

use crate::Effort;

/// How many parts a module is split into. It is fixed, since the output must not depend on the number of threads.
pub const PARTS: u32 = 4;

/// Parts cannot merge each other's variables, which costs up to 0.4% of the file. So only a slow module is split.
pub fn is_large(module: &Module<'_>) -> bool {
    const LARGE_BLOCKS: u32 = 20_000;
    module.get_functions().map(|function| function.count_basic_blocks()).sum::<u32>() >= LARGE_BLOCKS
}

pub fn passes(effort: Effort) -> &'static str {
    match effort {
        // The compiler has optimised each unit already. These settle what it leaves to the link, and drop dead code.
        Effort::Fast => "lto<O0>,globalopt,globaldce",
        Effort::Default => "lto<Oz>",
    }
}

/// What the user may override. The corpus gives lld the same, from its own copy of this list.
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
    const ASYNCHRONOUS_TABLES: u64 = 2;
    let context = module.get_context();
    let kind = Attribute::get_named_enum_kind_id;
    let is_aarch64 = module.get_triple().as_str().to_bytes().starts_with(b"aarch64");
    for function in module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
        let has = |name| function.get_enum_attribute(AttributeLoc::Function, kind(name)).is_some();
        if !["optnone", "optdebug", "hot"].into_iter().any(has) {
            // With `minsize`, AArch64's back end describes no epilogue, so backtraces from signals would get worse.
            let tables = function.get_enum_attribute(AttributeLoc::Function, kind("uwtable"));
            let loses_rows = is_aarch64 && tables.is_some_and(|tables| tables.get_enum_value() == ASYNCHRONOUS_TABLES);
            for name in ["optsize"].into_iter().chain((!loses_rows).then_some("minsize")) {
                function.add_attribute(AttributeLoc::Function, context.create_enum_attribute(kind(name), 0));
            }
        }
    }
}
