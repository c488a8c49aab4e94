// A biased pointer lands inside a table. The entries after it must not be lost.
    GCC
// opaque: choose: data holds its distance from something else
// has: function biased
FUNCTION biased
    lea .Larray-4(%rip), %rax
    .rept 8
    inc %rax
    .endr
    ret
END biased
FUNCTION choose
    lea .Ltable(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rdx, %rax
    jmp *%rax
.Lone:
    inc %eax
.Ltwo:
    ret
END choose

    .section .rodata
.Ltable:
    .long .Lone - .Ltable, .Ltwo - .Ltable
.Larray:
    .long 1
