//! Right rewrites that the checker once refused, each with a wrong one that looks much like it.

use sotrim_cfg::{Inst, Program};
use sotrim_passes::Pass;
use sotrim_verify::meaning::{Licence, check};

use super::mutants::lifted;
use crate::support::{Compiler, Sandbox, Target};

/// Whether a register that holds a page may be overwritten before a call of `callee`.
fn may_lose_page(callee: &str) -> bool {
    let source = format!(
        ".ident \"clang version 22\"; .data; cell: .quad 0; .text
        .globl api; .type api, %function; api:
          stp x19, x30, [sp, -16]!; mov x19, x1; str x19, [x0]; adrp x19, cell; ldr x0, [x19, :lo12:cell]
          bl OUTLINED_FUNCTION_0; ldr x30, [sp, 8]; add sp, sp, 16; ret
        .size api, . - api
        .type OUTLINED_FUNCTION_0, %function; OUTLINED_FUNCTION_0: {callee}; ret
        .size OUTLINED_FUNCTION_0, . - OUTLINED_FUNCTION_0\n"
    );
    let sandbox = Sandbox::new(&Target::AARCH64);
    let object = sandbox.object(Compiler::Clang, "lib.s", &source, "");
    let before = lifted(&sandbox, &[&object]);
    let mut after = before.clone();
    let first = after.block_order().next().unwrap();
    let insts = &mut after.blocks[first].insts;
    assert!(insts[5].op.flow.is_call());
    insts.insert(5, insts[1]);
    check(&before, &after, Licence::default()).is_empty()
}

#[test]
fn an_outlined_epilogue_overwrites_a_page() {
    assert!(may_lose_page("ldr x19, [sp]"));
    assert!(!may_lose_page(
        "str x19, [sp, -16]!; mov x19, 1; str x19, [x2]; ldr x19, [sp], 16"
    ));
}

#[test]
fn a_loop_with_no_branch_may_have_effects() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    let source = ".ident \"clang version 22\"; .text; .globl api; .type api, %function
        api: mov x8, 93; 1: mov x0, 0; str x8, [x1]; b 1b
        .size api, . - api\n";
    let object = sandbox.object(Compiler::Clang, "lib.s", source, "");
    let before = lifted(&sandbox, &[&object]);
    let mut after = before.clone();
    let body = after.block_order().nth(1).unwrap();
    let insts = &mut after.blocks[body].insts;
    insts.insert(0, insts[0]);
    assert!(check(&before, &after, Licence::default()).is_empty());
    after.blocks[body].insts.remove(2);
    assert!(!check(&before, &after, Licence::default()).is_empty());
}

#[test]
fn a_counter_may_stand_before_a_marker_that_ends_its_block() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    let source = ".text; .globl api; .type api, %function
        api: .cfi_startproc; cbz x0, 2f; tbnz x0, 1, 1f; nop; 1: add x0, x0, 1; 2: ret; .cfi_endproc
        .size api, . - api\n";
    let object = sandbox.object(Compiler::Clang, "lib.s", source, "");
    sandbox
        .ld(&format!("{object} -o out.so --instrument --verify"))
        .success();
}

/// Without the hint the checker steps into both callees, and compares what they save.
#[test]
fn a_call_that_skips_a_jump_is_known_for_the_same_call() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    let source = ".ident \"clang version 22\"; .text; .globl api; .type api, %function
        api: str x30, [sp, -16]!; bl thunk; ldr x30, [sp], 16; ret; .size api, . - api
        .type thunk, %function; thunk: b callee; .size thunk, . - thunk
        .globl callee; .hidden callee; .type callee, %function
        callee: add x0, x0, 1; ret; .size callee, . - callee\n";
    let object = sandbox.object(Compiler::Clang, "lib.s", source, "");
    let before = lifted(&sandbox, &[&object]);
    let mut after = before.clone();
    let mut observe = |_, _: &_| Ok::<(), ()>(());
    sotrim_passes::run_only(
        &mut after,
        &Default::default(),
        &[Pass::Branches],
        &mut observe,
    )
    .unwrap();
    let callee = |program: &Program| {
        let mut insts = program.insts_of(program.function_order[0]);
        insts.find_map(Inst::callee).unwrap()
    };
    assert_ne!(callee(&before), callee(&after));
    let mut bodies = after.lineage.hints.bodies(callee(&before));
    assert!(bodies.any(|body| body == callee(&after)));
    assert!(check(&before, &after, Licence::default()).is_empty());
}
