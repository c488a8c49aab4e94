// test: i386
// What a callee pops shows in its own return, in the caller's rows, or in an allocation that the rows leave out.
// not run: described silent framed unbalanced: the driver's callees pop no arguments
    .att_syntax
// opaque: unbalanced: a return or tail call that is not proved to go back to the caller
export pops
    ret $8
end pops
export calls_local
    push %eax
    .cfi_adjust_cfa_offset 4
    push %eax
    .cfi_adjust_cfa_offset 4
    call pops@PLT
    .cfi_adjust_cfa_offset -8
    ret
end calls_local
export described
    push %eax
    .cfi_adjust_cfa_offset 4
    call *%eax
    .cfi_adjust_cfa_offset -4
    ret
end described
export silent
    sub $12, %esp
    .cfi_adjust_cfa_offset 12
    call *%eax
    sub $4, %esp
    add $12, %esp
    .cfi_adjust_cfa_offset -12
    ret
end silent
export framed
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
end framed
export unbalanced
    push %eax
    .cfi_adjust_cfa_offset 4
    call *%eax
    ret
end unbalanced
