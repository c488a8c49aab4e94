//! 32-bit ARM, whose functions are found by tracing control.

use sotrim_lift::recover::Stop;

use super::{assert_stays, lifted, recover, rewrite, selected};
use crate::support::{Compiler, Sandbox, Target, execute, words};

const THUMB: &str = ".syntax unified; .thumb; .eabi_attribute Tag_ABI_VFP_args, 1
    .macro thumb name; .balign 4; .thumb; .type \\name, %function; \\name:; .endm
    .macro arm name; .balign 4; .arm; .type \\name, %function; \\name:; .endm
    .globl run;";

fn on_arm(check: impl Fn(&'static Target, &str), sources: &[&str]) {
    if let Some(target) = selected(Target::ARM) {
        for source in sources {
            check(target, &format!("{THUMB}{source}"));
        }
    }
}

#[test]
fn literals_tables_and_both_instruction_sets_are_lifted() {
    on_arm(
        |target, source| _ = lifted(target, source),
        &[
            "thumb run; ldr r0, 2f; 1: add r0, pc; ldr r0, [r0]; bx lr; .balign 4; 2: .word cell - 1b - 4",
            "arm run; ldr r0, 2f; 1: ldr r0, [pc, r0]; bx lr; 2: .word cell - 1b - 8",
            "thumb run; movw r0, :lower16:cell - 1f - 4; movt r0, :upper16:cell - 1f - 4; 1: add r0, pc; ldr r0, [r0]; bx lr",
            "thumb run; push {r4, lr}; blx other; pop {r4, pc}; arm other; mov r0, 42; bx lr",
            // The low half of the instruction after the call is zero, as padding is.
            "arm run; push {r4, lr}; bl other; mov r0, 0; add r0, 42; pop {r4, pc}; arm other; bx lr",
            "thumb run; push {r4, lr}; bl outside; pop {r4, pc}",
            "thumb run; movs r0, 1; cmp r0, 1; bhi 2f; tbb [pc, r0]; 1: .byte (2f - 1b) / 2, (3f - 1b) / 2
                2: movs r0, 0; bx lr; 3: movs r0, 42; bx lr",
        ],
    );
}

#[test]
fn a_literal_after_a_call_that_does_not_return_is_no_instruction() {
    // The literal decodes as two returns.
    let source =
        "thumb run; push {r4, lr}; ldr r0, 2f; cbz r0, 1f; uxtb r0, r0; subs r0, 70; pop {r4, pc}
        1: bl stop; .balign 4; 2: .word 0x47704770; thumb stop; b stop";
    on_arm(|target, source| _ = lifted(target, source), &[source]);
}

#[test]
fn a_table_whose_address_is_taken_stays_with_its_reader() {
    let source = "thumb run; adr r0, 1f; movs r1, 4; ldr r0, [r0, r1]; bx lr; .balign 4; 1: .word 0xf000f800, 42, -1, -1
        .globl neighbour; thumb neighbour; bx lr; thumb dead; .rept 3000; adds r0, 1; .endr; bx lr
        .globl spare; thumb spare; movs r0, 1; bx lr";
    on_arm(|target, source| assert_stays(target, source, ""), &[source]);
}

/// Dead code, whose removal changes the distance between what is before and after it.
const GAP: &str =
    "; thumb dead; .rept 3000; adds r0, 1; .endr; bx lr; .globl spare; thumb spare; bx lr;";

#[test]
fn what_assembly_relies_on_stays_true() {
    let far = "thumb far; movs r0, 42; bx lr";
    on_arm(
        |target, source| _ = rewrite(target, source),
        &[
            // A table is read twice through one address.
            &format!("thumb run; adr r3, 1f; ldrd r0, r1, [r3]; ldrd r1, r2, [r3, #8]; add r0, r2; bx lr
                .balign 8; 1: .word 2, 20, 300, 40{GAP}"),
            // A call returns to a second entry.
            &format!("thumb run; push {{r4, lr}}; bl other; nop; .globl tail; .type tail, %function
                tail: adds r0, 1; pop {{r4, pc}}; thumb other; movs r0, 41; bx lr{GAP}"),
            // Code with a table adds a literal to the literal's address.
            &format!(".balign 4; 1: .word far - 1b; arm run; adr r3, 1b; ldr r2, 1b; add r2, r3; adr r1, 2f
                mov r0, 1; ldr r0, [r1, r0, lsl #2]; bx r2; 2: .word 1, 2, 3, 4{GAP}{far}"),
            // A pointer to data lies outside its array, at an odd address in the code.
            &format!("thumb run; ldr r0, 2f; 1: add r0, pc; ldr r0, [r0]; inside: ldr r1, 3f; ldr r0, [r0, r1]; bx lr
                .balign 4; 2: .word biased - 1b - 4; 3: .word cell - . + (3b - inside - 1){GAP}
                .data; biased: .word inside + 1"),
        ],
    );
}

#[test]
fn code_that_only_eh_frame_describes_stays_with_it() {
    let source = format!(
        ".cfi_sections .eh_frame; thumb run; .cfi_startproc; movs r0, 42; bx lr; .cfi_endproc{GAP}"
    );
    on_arm(
        |target, source| assert_stays(target, source, ".eh_frame"),
        &[&source],
    );
}

#[test]
fn a_call_into_the_plt_that_misses_its_entries_is_refused() {
    let Some(target) = selected(Target::ARM) else {
        return;
    };
    let sandbox = Sandbox::new(target);
    sandbox.write(
        "subject.c",
        "__thread int own = 42; int run(void) { return own; }",
    );
    sandbox.tool("mkdir before");
    let args = "-O2 -shared -fPIC -mtls-dialect=gnu2 -Wl,-z,now subject.c -o before/libsubject.so";
    execute(sandbox.driver(Compiler::Gcc, false).args(words(args))).success();
    let Err(Stop::Obstacle(reason)) = recover(&sandbox) else {
        panic!("it was not refused");
    };
    assert!(reason.contains("into the PLT"), "{reason}");
}
