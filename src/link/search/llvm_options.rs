//! The options of LLVM that the search may pass, each with its alternatives.
//!
//! Each only turns an optional transformation off or moves a cost. The csmith test runs programs
//! under all of them. `-max-store-memcpy` is not here, since it can send LLVM 22 into endless
//! recursion on x86.

/// The first alternative makes most libraries smaller.
pub const PROMISING: &[&[&str]] = &[
    &["-disable-lsr"],
    &["-disable-machine-cse"],
    &["-apply-ext-tsp-for-size", "-disable-block-placement"],
    &["-disable-machine-sink"],
    &["-disable-postra-machine-sink"],
    &["-enable-shrink-wrap=false"],
    &["-tail-merge-size=2"],
    &["-min-jump-table-entries=6", "-min-jump-table-entries=12"],
];

pub const OTHERS: &[&[&str]] = &[
    &["-inline-call-penalty=0", "-inline-call-penalty=15"],
    &["-phi-node-folding-threshold=0"],
    &["-greedy-reverse-local-assignment"],
    &["-disable-constant-hoisting"],
    &["-disable-early-ifcvt"],
    &["-no-x86-call-frame-opt"],
    &["-enable-global-merge=false"],
];
