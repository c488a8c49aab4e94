// test: x86_64 numbers=2 ignore=rax,rdx
// A cold part runs in its function's frame, and is reached by a table whose address is spilled.
// An entry and a branch lead to a label with no code, where another function starts.
#define IDENT GCC
    .att_syntax
// has: table table0 scaled choose.3 choose.cold choose.3
// has: function choose
// has: fix=tablewidth...; mov
// has: to=%base.table0 ; lea
// has: function choose.cold
// lacks: fixup
export choose
    push %rbx
    .cfi_def_cfa_offset 16
    sub $16, %rsp
    .cfi_def_cfa_offset 32
    lea .Ltable(%rip), %rax
    mov %rax, 8(%rsp)
.Lloop:
    call next@PLT
    cmp $2, %eax
    ja .Lend
    mov 8(%rsp), %rdx
    movslq (%rdx,%rax,4), %rax
    add %rdx, %rax
    jmp *%rax
.Ldone:
    add $16, %rsp
    .cfi_def_cfa_offset 16
    pop %rbx
    .cfi_def_cfa_offset 8
    ret
.Lend:
end choose
export other
    ret
end other

    .section .text.unlikely, "ax"
function choose.cold
    .cfi_def_cfa_offset 32
.Lcold:
    call complain@PLT
    jmp .Lloop
end choose.cold

    .section .rodata
.Ltable:
    .long .Ldone - .Ltable, .Lcold - .Ltable, .Lend - .Ltable
