// test: x86_64
// Reloading an argument is not keeping it for the caller, and a framed function has no red zone.
#define IDENT GCC
    .att_syntax
// has: function spills
// lacks: private-convention
// lacks: red-zone
export spills
    sub $24, %rsp
    .cfi_def_cfa_offset 32
    test %esi, %esi
    je 1f
    mov %rdi, 8(%rsp)
    mov %rsp, %rsi
    call use@PLT
    mov 8(%rsp), %rdi
    call use@PLT
1:  add $24, %rsp
    .cfi_def_cfa_offset 8
    ret
end spills
