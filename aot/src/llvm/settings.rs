//! How LLVM is asked to optimise.
//!
//! Code that was compiled for speed gets what lld gives it. The settings for code that was compiled
//! for size are chosen by the size of the final file. Each only turns an optional transformation
//! off or changes a cost, so none can make a correct compilation wrong.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use sotrim_isa::Arch;
use sotrim_lift::bitcode::{Level, LlvmOptions};

use sotrim_cfg::Effort;

/// How many parts a module is split into. It is fixed, since the output must not depend on the
/// number of threads.
pub const PARTS: u32 = 4;

/// A module with this many basic blocks takes several seconds to compile.
pub const LARGE_BLOCKS: u32 = 20_000;

pub fn blocks(module: &Module<'_>) -> u32 {
    let functions = module.get_functions();
    functions.map(|it| it.count_basic_blocks()).sum()
}

/// Parts cannot merge each other's variables or learn each other's registers, which costs up to 0.4%
/// of the file, and 2.5% of the compressed file. So only a slow module is split.
pub fn is_large(module: &Module<'_>, options: &LlvmOptions) -> bool {
    let factor = if options.for_compression { 10 } else { 1 };
    blocks(module) >= factor * LARGE_BLOCKS
}

/// LLVM's pipeline and options hold for a whole module. Within them, it goes by each function's
/// attributes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Size,
    /// Some function was compiled for speed.
    Speed,
}

pub fn goal(module: &Module<'_>, options: &LlvmOptions) -> Goal {
    if !options.for_size && definitions(module).any(is_for_speed) {
        Goal::Speed
    } else {
        Goal::Size
    }
}

fn is_for_speed(function: FunctionValue<'_>) -> bool {
    !has(function, "optsize") && !has(function, "optnone") && !is_helper(function)
}

/// Whether the compiler made the function itself. It then says nothing of the level that the user
/// chose.
fn is_helper(function: FunctionValue<'_>) -> bool {
    let name = function.get_name().to_string_lossy();
    ["__clang_", "__cfi_", "__llvm_"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || [".module_", ".resolver"]
            .iter()
            .any(|part| name.contains(part))
}

/// The level of the link's own optimisation.
fn level(options: &LlvmOptions) -> Level {
    if options.for_size {
        Level::O2
    } else {
        options.level
    }
}

pub fn code_generation_level(options: &LlvmOptions) -> Level {
    options
        .code_generation_level
        .unwrap_or(level(options).max(Level::O2))
}

/// What ThinLTO does across modules for CFI and virtual calls, before each module's own pipeline.
const BEFORE_THIN: &str =
    "cross-dso-cfi,globaldce<vfe-linkage-unit-visibility>,wholeprogramdevirt,lowertypetests";

pub fn passes(goal: Goal, has_thin: bool, effort: Effort, options: &LlvmOptions) -> String {
    if let Some(passes) = &options.passes {
        return passes.clone();
    }
    match (level(options), goal) {
        (Level::O0, _) => "lto<O0>,globaldce".into(),
        // For ThinLTO the compiler stops halfway, and leaves unrolling and vectorisation to the
        // link.
        (level, Goal::Speed) if has_thin => format!("{BEFORE_THIN},thinlto<{level:?}>"),
        // The compiler has optimised each unit already. These settle what it leaves to the link,
        // and drop dead code.
        _ if effort == Effort::Fast && !options.has_profile() => {
            "lto<O0>,globalopt,globaldce".into()
        }
        (Level::O2, Goal::Size) => "lto<Oz>".into(),
        (level, _) => format!("lto<{level:?}>"),
    }
}

/// The user may override these. The corpus gives lld the same, from its own copy of this list.
const FOR_SIZE: &[&str] = &[
    // LLVM prices a call at five instructions, and so inlines bodies that are larger than their
    // calls.
    "-inline-call-penalty=5",
    // Scheduling spells one computation in many orders, which hides it from the passes that share
    // code.
    "-enable-misched=false",
    "-enable-post-misched=false",
    // These trade copies and saved registers for speed.
    "-disable-machine-licm",
    "-enable-pre=false",
    "-enable-load-pre=false",
    "-split-spill-mode=size",
];

/// These leave the size about as it is, and make the code more regular.
const FOR_COMPRESSION: &[&str] = &[
    "-disable-lsr",
    "-apply-ext-tsp-for-size",
    "-enable-shrink-wrap=false",
    "-disable-postra-machine-sink",
];

/// LLVM's outliner spends its gains on unwind entries, and both it and IPRA have miscompiled real
/// libraries.
const FORCED: &[&str] = &["-enable-machine-outliner=never", "-enable-ipra=false"];

pub fn options(goal: Goal, options: &LlvmOptions) -> impl Iterator<Item = &str> {
    let defaults: &[&[&str]] = match (goal, options.for_compression) {
        (Goal::Speed, _) => &[],
        (Goal::Size, false) => &[FOR_SIZE],
        (Goal::Size, true) => &[FOR_SIZE, FOR_COMPRESSION],
    };
    defaults
        .iter()
        .copied()
        .flatten()
        .copied()
        .chain(options.words.iter().map(String::as_str))
        .chain(FORCED.iter().copied())
}

/// Asks for the least size in all functions or, among code for speed, in those that were compiled
/// with `-Os`.
pub fn prefer_size(module: &Module<'_>, goal: Goal) {
    const ASYNCHRONOUS_TABLES: u64 = 2;
    let context = module.get_context();
    let kind = Attribute::get_named_enum_kind_id;
    let arch = Arch::from_llvm_triple(&module.get_triple().as_str().to_string_lossy());
    let omits_epilogue_rules =
        arch.is_some_and(|arch| arch.machine().llvm.minsize_omits_epilogue_rules);
    for function in definitions(module) {
        // clang gives a cold function `optsize` at every level.
        let is_for_size =
            goal == Goal::Size || (has(function, "optsize") && !has(function, "cold"));
        if !is_for_size
            || ["optnone", "optdebug", "hot"]
                .into_iter()
                .any(|name| has(function, name))
        {
            continue;
        }
        // Without the rules of its epilogues, a function's backtraces from signal handlers would
        // get worse.
        let tables = function.get_enum_attribute(AttributeLoc::Function, kind("uwtable"));
        let loses_rows = omits_epilogue_rules
            && tables.is_some_and(|tables| tables.get_enum_value() == ASYNCHRONOUS_TABLES);
        let add = |name| {
            function.add_attribute(
                AttributeLoc::Function,
                context.create_enum_attribute(kind(name), 0),
            )
        };
        add("optsize");
        if !loses_rows {
            add("minsize");
        }
    }
}

/// Tells the passes, through the name of its section, that a function was compiled for speed.
pub fn mark_code_for_speed(module: &Module<'_>) {
    let context = module.get_context();
    let words = ["section_prefix", "speed"].map(|word| context.metadata_string(word).into());
    let (kind, prefix) = (
        context.get_kind_id("section_prefix"),
        context.metadata_node(&words),
    );
    for function in definitions(module).filter(|&function| is_for_speed(function)) {
        function.as_global_value().set_metadata(prefix, kind);
    }
}

pub fn is_for_size(function: FunctionValue<'_>) -> bool {
    has(function, "optsize") && !has(function, "optnone")
}

pub fn definitions<'c>(module: &Module<'c>) -> impl Iterator<Item = FunctionValue<'c>> {
    module
        .get_functions()
        .filter(|function| function.count_basic_blocks() > 0)
}

fn has(function: FunctionValue<'_>, attribute: &str) -> bool {
    function
        .get_enum_attribute(
            AttributeLoc::Function,
            Attribute::get_named_enum_kind_id(attribute),
        )
        .is_some()
}
