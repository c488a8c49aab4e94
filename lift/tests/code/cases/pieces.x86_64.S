// An opaque function leaves its section. Its long references become relocations, and a short one takes its target
// along. Its jump table, whose biased entries point into the next function, still leads to it.
    GCC
// opaque: odd: the address of a label is taken
// has: function far
// has: function caller
// has: to=odd ...; call
// has: to=call(far-4)
// has: label 31 near
// has: to=odd+30
// has: to=odd+34
// has: to=odd+38
LOCAL far
    ret
END far
LOCAL odd
    call far
    js near
    lea .Llast(%rip), %rsi
    lea .Ltable(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rdx, %rax
    jmp *%rax
.Llast:
    ret
END odd
LOCAL near
    ret
END near
FUNCTION caller
    call odd
    ret
END caller

    .section .rodata
.Ltable:
    .long .Llast - .Ltable, .Llast - .Ltable, .Llast - .Ltable
