//! Bytes that may be data or code keep their place, and the rest is lifted.

use super::{RUN, assert_stays, lifted_targets, rewrite, selected, with_literals};
use crate::support::Target;

/// Unknown code may run on into the first of these.
const SPARE: &str =
    "; export neighbour; ret; end neighbour; .balign 16; export spare; result 1; ret; end spare";

#[test]
fn code_that_is_read_as_data_stays() {
    let source = "export run; load read; ret; end run; function read; .long 42; ret; end read";
    for target in lifted_targets() {
        assert_stays(target, &format!("{source}{SPARE}"), "");
    }
}

#[test]
fn data_between_functions_stays() {
    for target in lifted_targets() {
        let source = format!("{RUN}; .long 0x06060606{SPARE}");
        assert_stays(target, &source, "may be data");
    }
}

#[test]
fn constants_that_may_also_be_code_stay() {
    for target in lifted_targets() {
        for rest in ["call pool", "address pool"] {
            assert_stays(target, &(with_literals(target, rest) + SPARE), "");
        }
    }
}

#[test]
fn a_constant_that_may_be_a_distance_from_the_code_stays_with_that() {
    for target in lifted_targets() {
        let source =
            with_literals(target, "result 1").replace("export run;", "export run; address run;");
        assert_stays(target, &(source + SPARE), "");
    }
}

#[test]
fn a_jump_into_an_instruction_stays() {
    if let Some(target) = selected(Target::X86_64) {
        let source = "export run; test rsp, rsp; jz wide + 1; wide: mov eax, 42; ret; end run";
        assert_stays(target, &format!("{source}{SPARE}"), "");
    }
}

#[test]
fn unknown_code_still_reaches_functions_imports_and_data() {
    for target in lifted_targets() {
        for body in ["call hidden", "call outside", "load cell"] {
            let source = format!(
                "export run; enter_frame; {body}; leave_frame; ret; .long 0x06060606; end run{SPARE}
                export reader; load run; ret; end reader; .balign 64; function hidden; result 42; ret; end hidden"
            );
            assert_stays(target, &source, "");
        }
    }
}

#[test]
fn functions_whose_fdes_overlap_stay() {
    let frame = r#".section .eh_frame, "a"; 1: .long 16, 0; .byte 1; .asciz "zR"; .byte 1, 0x78, RETURN_COLUMN, 1, 0x1b, 0, 0, 0
        .long 16; .long . - 1b; .long inner - .; .long 1; .byte 0, 0, 0, 0"#;
    let both = |target| ["inner", "run"].map(|start| (target, start));
    for (target, start) in lifted_targets().flat_map(both) {
        let column = if *target == Target::AARCH64 {
            "30"
        } else {
            "16"
        };
        let source = format!(
            "export run; result 1; inner: result 42; ret; end run{SPARE}; {}",
            frame
                .replace("RETURN_COLUMN", column)
                .replace("inner", start)
        );
        let recovered = rewrite(target, &source);
        let names: Vec<_> = recovered.opaque.iter().map(|it| &*it.name).collect();
        assert_eq!(names, ["run"], "{}", target.name);
    }
}

#[test]
fn the_jump_table_of_unknown_code_still_leads_to_its_cold_part() {
    if let Some(target) = selected(Target::X86_64) {
        let source = format!(
            "function cold; result 42; ret; end cold{SPARE}
            export run; lea rcx, [rip + table]; movsxd rax, dword ptr [rcx + 4]; add rax, rcx; jmp rax
            own: ret; .long 0x06060606; end run; .section .rodata; .balign 4; table: .long own - table, cold - table"
        );
        assert_stays(target, &source, "may have a table that leads to it");
    }
}

#[test]
fn unknown_code_may_complete_a_page_anywhere() {
    if let Some(target) = selected(Target::AARCH64) {
        let source = format!(
            "export run; adrp x1, far; ldr w2, 2f; cbnz w2, 1f; ret; 1: add x1, x1, :lo12:far; br x1; 2: .long 0x06060606; end run
            {SPARE}; function dead; .rept 3000; add x0, x0, 1; .endr; ret; end dead; function far; result 42; ret; end far"
        );
        assert_stays(target, &source, "may refer to it");
    }
}
