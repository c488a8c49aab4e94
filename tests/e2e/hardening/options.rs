//! The options, by the subject that shows their effect.

use super::effects::Effect::{
    self, Begins, Followed, Header, Never, Preceded, Prefixed, Probe, Reaches, Shape,
};
use super::effects::Pattern;
use super::row::{HardeningRow, row};
use super::shapes;
use crate::support::{Compiler, Target};

type Targets = &'static [&'static Target];

const AARCH64: Targets = &[&Target::AARCH64];
const ARM: Targets = &[&Target::ARM];
const X86_64: Targets = &[&Target::X86_64];
const I686: Targets = &[&Target::I686];
const X86: Targets = &[&Target::X86_64, &Target::I686];
const NOT_ARM: Targets = &[&Target::X86_64, &Target::AARCH64, &Target::I686];
const EVERY: Targets = &[
    &Target::X86_64,
    &Target::AARCH64,
    &Target::ARM,
    &Target::I686,
];

const ANY: &[Compiler] = &Compiler::ALL;
const GCC: &[Compiler] = &[Compiler::Gcc];
const CLANG: &[Compiler] = &[Compiler::Clang, Compiler::Bitcode];
const OBJECTS: &[Compiler] = &[Compiler::Clang, Compiler::Gcc];
const LTO: &[Compiler] = &[Compiler::Bitcode];

const X86_RETURN: Pattern = "ret*|rep ret";
const X86_INDIRECT_JUMP: Pattern = "jmp r*|jmp e*|jmp *ptr*|notrack jmp *";
const X86_INDIRECT: Pattern = "jmp r*|jmp e*|jmp *ptr*|call r*|call e*|call *ptr*|notrack *";
const X86_LOAD: Pattern = "mov r*, *ptr [*|mov e*, *ptr [*|movzx *, *ptr [*";
const TRAP: Pattern = "ud2|brk *|udf *|trap";
const COMPARE: Pattern = "cmp *|subs *|test *";

const ABORTS: Effect = Probe("overflow-aborts");

#[rustfmt::skip]
pub const OVERFLOW: &[HardeningRow] = &[
    row("-fstack-protector", X86_64, ANY, &[ABORTS]),
    row("-fstack-protector-strong", EVERY, GCC, &[ABORTS, Probe("canary-is-wiped")]),
    row("-fstack-protector-all", EVERY, CLANG, &[ABORTS]),
    row("-fstack-protector-explicit", AARCH64, GCC, &[ABORTS]),
    row("-mstack-protector-guard=global -fstack-protector", X86, ANY, &[ABORTS]),
    row("-mstack-protector-guard=tls -mstack-protector-guard-offset=0 -fstack-protector", ARM, GCC, &[ABORTS]),
    row("-mstack-protector-guard=sysreg -mstack-protector-guard-reg=tpidr_el0 -mstack-protector-guard-offset=0 \
        -fstack-protector", AARCH64, GCC, &[ABORTS]),
    row("-D_FORTIFY_SOURCE=2", EVERY, ANY, &[Probe("long-copy-aborts")]),
    row("-fsanitize=safe-stack", EVERY, CLANG, &[Probe("buffer-is-apart")]),
];

const EACH_PAGE: Effect = Probe("pages-between-probes 1");
const X86_PROBES: Effect = Followed(
    "sub rsp, 0x1000|sub esp, 0x1000",
    &["or *sp*], 0x0|mov *sp], 0x0"],
);

#[rustfmt::skip]
pub const PROBES: &[HardeningRow] = &[
    // A function that never returns cannot count on its caller's probe, and begins with one of its
    // own.
    row("-fstack-clash-protection", X86_64, GCC, &[EACH_PAGE, X86_PROBES, Begins("give_up", &["push *", "pop *"])]),
    row("-fstack-clash-protection", I686, GCC, &[EACH_PAGE, X86_PROBES]),
    row("-fstack-clash-protection", X86, CLANG, &[EACH_PAGE]),
    row("-fstack-clash-protection", AARCH64, GCC, &[
        Probe("pages-between-probes 16"),
        Followed("sub sp, sp, #0x10, lsl #12", &["str xzr, [sp*"]),
    ]),
    row("-fstack-clash-protection", AARCH64, CLANG, &[Probe("pages-between-probes 2")]),
    row("-fstack-clash-protection", ARM, GCC, &[Probe("pages-between-probes 4")]),
    row("-fstack-check", EVERY, GCC, &[Probe("pages-between-probes 4")]),
];

#[rustfmt::skip]
pub const WIPES: &[HardeningRow] = &[
    row("-fzero-call-used-regs=all", NOT_ARM, ANY, &[Probe("all")]),
    row("-fzero-call-used-regs=all-gpr", EVERY, GCC, &[Probe("all-gpr")]),
    row("-fzero-call-used-regs=all-arg", X86_64, ANY, &[Probe("all-arg")]),
    row("-fzero-call-used-regs=used", NOT_ARM, CLANG, &[Probe("used")]),
    row("-fzero-call-used-regs=used-gpr", EVERY, GCC, &[Probe("used")]),
    row("-fzero-call-used-regs=used-gpr-arg", X86_64, GCC, &[Probe("used-arg")]),
    row("-ftrivial-auto-var-init=zero", EVERY, ANY, &[Probe("zero")]),
    row("-ftrivial-auto-var-init=pattern", EVERY, ANY, &[Probe("pattern")]),
];

#[rustfmt::skip]
pub const CHECKS: &[HardeningRow] = &[
    row("-ftrapv", EVERY, ANY, &[Probe("add")]),
    row("-fsanitize=signed-integer-overflow,shift,bounds -fsanitize-undefined-trap-on-error", EVERY, ANY,
        &[Probe("add"), Probe("shift"), Probe("index")]),
    row("-fharden-compares", EVERY, GCC, &[Reaches("compare", 1, TRAP), Reaches("compare", 2, COMPARE)]),
    row("-fharden-conditional-branches", EVERY, GCC, &[Reaches("decide", 1, TRAP), Reaches("decide", 3, COMPARE)]),
];

const SIGNED: Effect = Probe("changed-return-faults");
const NO_RECORDS: &str = "-fomit-frame-pointer";

#[rustfmt::skip]
pub const RETURNS: &[HardeningRow] = &[
    row("-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer", EVERY, CLANG, &[Probe("records 2")]).base(NO_RECORDS),
    row("-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer", AARCH64, GCC, &[Probe("records 2")]).base(NO_RECORDS),
    row("-mframe-chain=aapcs+leaf -fno-omit-frame-pointer", ARM, CLANG, &[Probe("records-in-r11 2")]).base(NO_RECORDS),
    row("-mbranch-protection=pac-ret", AARCH64, ANY, &[SIGNED, Header("PAC")]),
    row("-mbranch-protection=pac-ret+leaf -march=armv8.3-a", AARCH64, CLANG, &[SIGNED, Never("ret")]),
    // gcc does not sign on a path that leaves before the prologue.
    row("-mbranch-protection=pac-ret+leaf -march=armv8.3-a", AARCH64, GCC, &[SIGNED, Never("ret")])
        .base("-fno-shrink-wrap"),
    row("-mbranch-protection=pac-ret+b-key", AARCH64, ANY, &[SIGNED]).opaque("its unwind data names the B key"),
    row("-mbranch-protection=pac-ret+pc", AARCH64, CLANG, &[Shape(shapes::signers_are_named), SIGNED])
        .opaque("its signatures depend on the addresses of instructions"),
    // gcc 12 only warns that it no longer has this option.
    row("-msign-return-address=all", AARCH64, CLANG, &[SIGNED]),
    row("-mbranch-protection=gcs", AARCH64, CLANG, &[Header("GCS"), Never("ret x*|br x30")]),
    row("-fsanitize=shadow-call-stack -ffixed-x18", AARCH64, ANY, &[Probe("changed-return-is-ignored")])
        .opaque("it returns to an address from another stack").link("-Wl,-z,now"),
];

const WRONG_CALL: Effect = Probe("wrong-call-traps");
const CET: &[Effect] = &[
    Probe("landing-pads"),
    Header("IBT"),
    Begins("", &["endbr*"]),
];

#[rustfmt::skip]
pub const CALLS: &[HardeningRow] = &[
    row("-fsanitize=cfi-icall -fno-sanitize-ignorelist", EVERY, LTO, &[WRONG_CALL]),
    row("-fno-sanitize-cfi-canonical-jump-tables -fsanitize=cfi-icall -fno-sanitize-ignorelist \
        -mbranch-protection=standard", AARCH64, LTO, &[WRONG_CALL]),
    row("-fsanitize-cfi-cross-dso -fsanitize=cfi-icall -fno-sanitize-ignorelist", EVERY, LTO,
        &[WRONG_CALL, Probe("check-is-below")]).opaque("`__cfi_check` depends on where the code lies"),
    row("-fsanitize=kcfi", EVERY, CLANG, &[WRONG_CALL]).opaque("type tags lie before the functions"),
    row("-fsanitize=function -fsanitize-trap=function", EVERY, CLANG, &[WRONG_CALL])
        .opaque("type tags lie before the functions"),
    row("-fcf-protection=full", X86, GCC, CET),
    row("-fcf-protection=branch", X86, CLANG, CET),
    row("-fcf-protection=return", X86, ANY, &[Header("SHSTK"), Probe("shadow-stack")]),
    row("-mcet-switch -fcf-protection", X86, GCC, &[Probe("landing-pads"), Never("notrack *")]),
    row("-mbranch-protection=bti", AARCH64, GCC, &[Probe("needs-landing-pad"), Header("BTI")]),
    row("-mbranch-protection=standard", AARCH64, CLANG, &[Probe("needs-landing-pad"), Header("BTI")]),
];

const PLAIN_CLASSES: &str = "-fvisibility=hidden -fno-rtti -fno-exceptions";

#[rustfmt::skip]
pub const CLASSES: &[HardeningRow] = &[
    row("-fsanitize=cfi-vcall,cfi-nvcall,cfi-derived-cast -fno-sanitize-ignorelist", EVERY, LTO,
        &[Probe("vcall"), Probe("nvcall"), Probe("cast")]).base(PLAIN_CLASSES),
];

const HOOKS: &[Effect] = &[Probe("hook-calls")];
const PATCHED: &str = "its functions are listed for patching";

#[rustfmt::skip]
pub const TRACING: &[HardeningRow] = &[
    row("-pg", NOT_ARM, OBJECTS, HOOKS),
    row("-pg", ARM, &[Compiler::Clang], HOOKS),
    row("-pg", ARM, GCC, HOOKS).opaque("the hook pops what its caller pushed"),
    row("-mfentry -pg", X86_64, OBJECTS, HOOKS),
    row("-minstrument-return=call -mfentry -pg", X86_64, GCC, HOOKS),
    row("-finstrument-functions", EVERY, ANY, HOOKS),
    row("-fpatchable-function-entry=3,1", AARCH64, CLANG, &[Begins("", &["nop"; 2]), Prefixed("", &["nop"])]).opaque(PATCHED),
    row("-fpatchable-function-entry=3,1", EVERY, GCC, &[Begins("", &["nop"; 2]), Prefixed("", &["nop"])]).opaque(PATCHED),
    row("-fpatchable-function-entry=5", X86_64, CLANG, &[Begins("", &["nop dword ptr [rax + rax + 0x8]"])]).opaque(PATCHED),
    row("-fxray-instrument -fxray-instruction-threshold=1", X86_64, CLANG, &[Begins("", &["jmp *", "nop *"])])
        .opaque(PATCHED),
];

const X86_RETURN_BARRIER: Effect = Followed(X86_RETURN, &["int3"]);
const X86_JUMP_BARRIER: Effect = Followed(X86_INDIRECT_JUMP, &["int3"]);
const BARRIER: &[Pattern] = &["dsb sy", "isb*"];
const CAPTURE_LOOP: Effect = Followed("pause", &["lfence", "jmp 0x*"]);
const RETPOLINES: &[Effect] = &[Never(X86_INDIRECT), CAPTURE_LOOP];
const RETURN_THUNKS: &[Effect] = &[
    Preceded(X86_RETURN, &["lea *sp, [*sp + 0x*]|mov * ptr [*sp], *"]),
    CAPTURE_LOOP,
];
const CALL_THUNKS: &[Effect] = &[Never("blr *"), Preceded("dsb sy", &["br *"])];
const INLINE_ANCHORS: &str = "finding the GOT would add a plain return";
const FENCED_BRANCHES: Effect = Preceded(X86_INDIRECT, &["lfence"]);
const MASK_IN_SP: Effect = Reaches("lookup", 1, "mov sp, *");
const MASKED: &str = "it merges a mask into the stack pointer";
const BARRIERS: &str = "`shrink` does not take the barriers for padding";
const INLINE_THUNKS: &str = "its functions call into themselves";
const PREFIXED: &str = "a branch with that prefix is not decoded";
const POPS_RETURN: &str = "its functions pop their return addresses and jump";
const CRYPTO: &str = "-march=armv8-a+crypto -mfpu=crypto-neon-fp-armv8";
/// Functions are not aligned, so the members of a family meet the boundaries at different places.
const UNALIGNED: &str = "-Os";
const JCC: &[Effect] = &[Shape(shapes::jumps_within_32_bytes)];

#[rustfmt::skip]
pub const CODE: &[HardeningRow] = &[
    // Straight-line speculation
    row("-mharden-sls=all", X86, GCC, &[X86_RETURN_BARRIER, X86_JUMP_BARRIER]),
    row("-mharden-sls=all", X86_64, CLANG, &[X86_RETURN_BARRIER, X86_JUMP_BARRIER]),
    row("-mharden-sls=all", I686, CLANG, &[X86_RETURN_BARRIER, X86_JUMP_BARRIER]).opaque(INLINE_ANCHORS),
    row("-mharden-sls=return", X86_64, ANY, &[X86_RETURN_BARRIER]),
    row("-mharden-sls=indirect-jmp", X86_64, ANY, &[X86_JUMP_BARRIER]),
    row("-mharden-sls=all", AARCH64, ANY, &[Followed("ret*|br *", BARRIER), Never("blr *")])
        .opaque(BARRIERS),
    row("-mharden-sls=retbr -march=armv8.5-a", AARCH64, ANY, &[Followed("ret*|br *", &["sb|dsb sy"])]).opaque(BARRIERS),
    row("-mharden-sls=blr", AARCH64, CLANG, CALL_THUNKS),
    row("-mharden-sls=blr", AARCH64, GCC, CALL_THUNKS).opaque("gcc puts the thunks inside each function"),
    row("-mharden-sls=all", ARM, CLANG, &[Followed("bx *|pop*pc}|ldr* pc, *", BARRIER), Never("blx r*")])
        .opaque("clang's barriers on ARM are taken for data"),

    // Indirect branches and returns
    row("-mretpoline", X86, CLANG, RETPOLINES),
    row("-mretpoline-external-thunk", X86_64, CLANG, RETPOLINES).with("thunks.S"),
    row("-mindirect-branch=thunk", X86, GCC, RETPOLINES),
    row("-mindirect-branch=thunk-inline", X86_64, GCC, RETPOLINES).opaque(INLINE_THUNKS),
    row("-mindirect-branch=thunk-extern -mindirect-branch-register", X86, GCC, RETPOLINES).with("thunks.S"),
    row("-mindirect-branch-cs-prefix -mindirect-branch=thunk", X86_64, GCC, &[Shape(shapes::thunk_calls_have_prefixes)])
        .opaque(PREFIXED),
    row("-mindirect-branch-cs-prefix -mretpoline", X86_64, CLANG, &[Shape(shapes::thunk_calls_have_prefixes)])
        .opaque(PREFIXED),
    row("-mfunction-return=thunk", X86, GCC, RETURN_THUNKS),
    row("-mfunction-return=thunk-inline", X86_64, GCC, RETURN_THUNKS).opaque(INLINE_THUNKS),
    row("-mfunction-return=thunk-extern", X86_64, ANY, RETURN_THUNKS).with("thunks.S"),
    row("-mfunction-return=thunk-extern", I686, GCC, RETURN_THUNKS).with("thunks.S"),
    row("-mfunction-return=thunk-extern", I686, CLANG, RETURN_THUNKS).with("thunks.S").opaque(INLINE_ANCHORS),
    row("-faarch64-jump-table-hardening", AARCH64, CLANG, &[Reaches("choose", 1, "csel x16, x16, xzr, ls")]),

    // Loads
    row("-mspeculative-load-hardening", X86_64, CLANG,
        &[Reaches("lookup", 2, "cmov*"), Reaches("lookup", 1, "or rsp, *"), Reaches("lookup", 1, "sar *, 0x3f")])
        .opaque(MASKED),
    row("-mspeculative-load-hardening", AARCH64, CLANG,
        &[Reaches("lookup", 1, "csdb"), Reaches("lookup", 2, "csel x16, x16, xzr, *"), MASK_IN_SP]).opaque(MASKED),
    row("-mtrack-speculation", AARCH64, GCC,
        &[Reaches("lookup", 2, "csel x15, x15, xzr, *"), Reaches("lookup", 1, "csetm x15, *"), MASK_IN_SP])
        .opaque(MASKED),
    row("-DSAFE_VALUES", EVERY, GCC, &[Reaches("lookup", 1, "lfence|isb*|csdb")]),
    row("-mlvi-cfi", X86_64, CLANG, &[FENCED_BRANCHES]).opaque(POPS_RETURN),
    row("-mlvi-hardening", X86_64, CLANG, &[Never(X86_RETURN), FENCED_BRANCHES, Reaches("lookup", 2, "lfence")])
        .opaque(POPS_RETURN),
    row("-mseses", X86_64, CLANG, &[Preceded(X86_LOAD, &["lfence"]), FENCED_BRANCHES]).opaque(POPS_RETURN),
    row("-Wa,-mlfence-after-load=yes", X86_64, GCC, &[Followed(X86_LOAD, &["lfence"])]),
    row("-Wa,-mlfence-after-load=yes", I686, GCC, &[Followed(X86_LOAD, &["lfence"])])
        .opaque("its routines that find the GOT have a fence in them"),
    row("-Wa,-mlfence-before-indirect-branch=register -mindirect-branch-register", X86, GCC, &[FENCED_BRANCHES]),
    row("-Wa,-mlfence-before-ret=shl", X86, GCC, &[Preceded(X86_RETURN, &["shl * ptr [*sp], 0x0", "lfence"])])
        .opaque("it writes to its return address"),

    // Code that cannot be read
    row("-mexecute-only", AARCH64, CLANG, &[Header("   E 0x"), Never(".word *")])
        .opaque("shrink copies a library whose code cannot be read"),

    // Errata
    row("-mfix-cortex-a53-835769", AARCH64, GCC, &[Shape(shapes::accumulates_apart)]).base("-mno-fix-cortex-a53-835769"),
    row("-mfix-cortex-a53-835769", AARCH64, CLANG, &[Shape(shapes::accumulates_apart)]),
    row("-mfix-cortex-a53-843419", AARCH64, GCC, &[Shape(shapes::page_ends_are_safe)])
        .link("-Wl,--fix-cortex-a53-843419").with("page-end.S").opaque("most of it is a page of zeros"),
    row("-mfix-cortex-a57-aes-1742098", ARM, GCC, &[Reaches("encrypt", 2, "vorr q*|vmov q*")]).base(CRYPTO).with("aes.c"),
    row("-mfix-cortex-a72-aes-1655431", ARM, CLANG, &[Reaches("encrypt", 2, "vorr q*|vmov q*")]).base(CRYPTO).with("aes.c"),
    row("-mbranches-within-32B-boundaries", X86, CLANG, JCC).base(UNALIGNED)
        .link("-mbranches-within-32B-boundaries").opaque("its padding depends on every address"),
    row("-Wa,-mbranches-within-32B-boundaries", X86, GCC, JCC).base(UNALIGNED)
        .opaque("its padding depends on every address"),
];
