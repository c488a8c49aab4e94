// test: x86_64 numbers=2
// A biased pointer lands inside a table. The entries after it must not be lost.
#define IDENT GCC
    .att_syntax
// opaque: choose: data holds its distance from something else
// has: function biased
export biased
    lea .Larray-4(%rip), %rax
    .rept 8
    inc %rax
    .endr
    ret
end biased
export choose
    lea .Ltable(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rdx, %rax
    jmp *%rax
.Lone:
    mov $1, %eax
.Ltwo:
    ret
end choose

    .section .rodata
.Ltable:
    .long .Lone - .Ltable, .Ltwo - .Ltable
.Larray:
    .long 1
