//! i386, whose code counts its addresses from a register that holds the GOT's.

use sotrim_lift::recover::OpaqueCode;

use super::{assert_stays, rewrite, selected};
use crate::support::Target;

#[test]
fn addresses_follow_the_got_through_registers_and_the_stack() {
    let Some(target) = selected(Target::I686) else {
        return;
    };
    let thunk = "function here; mov (%esp), %ebx; ret; end here";
    let by_thunk = "call here; add $_GLOBAL_OFFSET_TABLE_, %ebx";
    let by_pop = "call 1f; 1: .cfi_adjust_cfa_offset 4; pop %ebx; .cfi_adjust_cfa_offset -4
        2: add $_GLOBAL_OFFSET_TABLE_ + (2b - 1b), %ebx";
    for base in [by_thunk, by_pop] {
        for body in [
            "mov cell@GOTOFF(%ebx), %eax",
            "call outside@PLT",
            "lea hidden@GOTOFF(%ebx), %eax; call *%eax",
            "mov %ebx, 4(%esp); xor %ebx, %ebx; mov 4(%esp), %ecx; lea hidden@GOTOFF(%ecx), %eax; call *%eax",
            "mov $1, %eax; cmp $1, %eax; ja 3f; mov table@GOTOFF(%ebx, %eax, 4), %eax; add %ebx, %eax; jmp *%eax
                3: ud2; 4: mov $42, %eax
                .pushsection .rodata; .balign 4; table: .long 3b@GOTOFF, 4b@GOTOFF; .popsection",
        ] {
            let source = format!(
                "export run; push %ebx; .cfi_adjust_cfa_offset 4; .cfi_offset %ebx, -8; sub $8, %esp; .cfi_adjust_cfa_offset 8
                {base}; {body}
                add $8, %esp; .cfi_adjust_cfa_offset -8; pop %ebx; .cfi_adjust_cfa_offset -4; ret; end run
                .balign 64; function hidden; mov $42, %eax; ret; end hidden; {thunk}"
            );
            let opaque = rewrite(target, &source).opaque;
            let is_thunk = |it: &OpaqueCode| it.reason == "it gives its caller's address";
            assert!(opaque.iter().all(is_thunk), "{body}: {opaque:?}");
        }
    }
}

#[test]
fn what_unfollowed_code_reaches_stays() {
    let Some(target) = selected(Target::I686) else {
        return;
    };
    let rest = "; export spare; ret; end spare; .balign 64; function hidden; mov $42, %eax; ret; end hidden
        function here; mov (%esp), %edx; ret; end here; .section .rodata; .balign 4; table:";
    for source in [
        // Without an FDE, a case finds the GOT's address in the frame.
        format!(
            ".globl run; .type run, @function; run: push %ebp; mov %esp, %ebp; call here; add $_GLOBAL_OFFSET_TABLE_, %edx
            push %edx; mov table@GOTOFF(%edx), %eax; add %edx, %eax; jmp *%eax
            case: mov -4(%ebp), %ecx; lea hidden@GOTOFF(%ecx), %eax; call *%eax; leave; ret{rest} .long case@GOTOFF"
        ),
        // A table is found from the PC.
        format!(
            "export run; call here; 1: add $table - 1b, %edx; add (%edx), %edx; jmp *%edx; end run{rest} .long hidden - table"
        ),
    ] {
        assert_stays(target, &source, "");
    }
}
