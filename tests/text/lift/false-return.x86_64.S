// test: x86_64 numbers=2 ignore=rcx
// A call that never returns is followed by code with another frame, and by code that needs a register it changes.
#define IDENT GCC
    .att_syntax
// has: switch table0
export guarded
    lea .Ltable(%rip), %rcx
    test %esi, %esi
    je .Lswitch
    js .Lleaf
    call fail@PLT
.Lswitch:
    movslq (%rcx,%rdi,4), %rax
    add %rcx, %rax
    jmp *%rax
.Lfail:
    push %rax
    .cfi_def_cfa_offset 16
    call fail@PLT
    .p2align 4
    .cfi_def_cfa_offset 8
.Lleaf:
    ret
end guarded

    .section .rodata
.Ltable:
    .long .Lfail - .Ltable, .Lleaf - .Ltable
