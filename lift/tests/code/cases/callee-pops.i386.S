// What a callee pops shows in its own return, in the caller's rows, or in an allocation that the rows leave out.
    CLANG
// opaque: unbalanced: a return or tail call that is not proved to go back to the caller
FUNCTION pops
    ret $8
END pops
FUNCTION calls_local
    push %eax
    .cfi_adjust_cfa_offset 4
    push %eax
    .cfi_adjust_cfa_offset 4
    call pops@PLT
    .cfi_adjust_cfa_offset -8
    ret
END calls_local
FUNCTION described
    push %eax
    .cfi_adjust_cfa_offset 4
    call *%eax
    .cfi_adjust_cfa_offset -4
    ret
END described
FUNCTION silent
    sub $12, %esp
    .cfi_adjust_cfa_offset 12
    call *%eax
    sub $4, %esp
    add $12, %esp
    .cfi_adjust_cfa_offset -12
    ret
END silent
FUNCTION framed
    push %ebp
    .cfi_adjust_cfa_offset 4
    .cfi_offset %ebp, -8
    mov %esp, %ebp
    .cfi_def_cfa_register %ebp
    push %eax
    call *%eax
    pop %ebp
    .cfi_def_cfa %esp, 4
    ret
END framed
FUNCTION unbalanced
    push %eax
    .cfi_adjust_cfa_offset 4
    call *%eax
    ret
END unbalanced
