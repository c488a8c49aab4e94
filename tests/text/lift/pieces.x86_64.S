// test: x86_64
// An opaque function leaves its section. Its long references become relocations, and a short one takes its target
// along. Its jump table, whose biased entries point into the next function, still leads to it.
#define IDENT GCC
    .att_syntax
// opaque: odd: the address of a label is taken
// has: function far
// has: function caller
// has: to=odd ...; call
// has: to=call(far-4)
// has: label 31 near
// has: to=odd+30
// has: to=odd+34
// has: to=odd+38
function far
    ret
end far
function odd
    call far
    js near
    lea .Llast(%rip), %rsi
    lea .Ltable(%rip), %rdx
    movslq (%rdx,%rdi,4), %rax
    add %rdx, %rax
    jmp *%rax
.Llast:
    ret
end odd
function near
    ret
end near
export caller
    call odd
    ret
end caller

    .section .rodata
.Ltable:
    .long .Llast - .Ltable, .Llast - .Ltable, .Llast - .Ltable
