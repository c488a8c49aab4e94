// test: x86_64 numbers=64
#define IDENT GCC
    .att_syntax
// has: function direct
// has: red-zone ; ret
export direct
    mov %edi, -4(%rsp)
    ret
end direct

// has: function by_frame
// has: red-zone ; ret
export by_frame
    push %rbp
    mov %rsp, %rbp
    mov %edi, -4(%rbp)
    pop %rbp
    ret
end by_frame

// has: function by_arithmetic
// has: red-zone ; ret
export by_arithmetic
    mov %rsp, %rax
    or $16, %rsi
    sub %rsi, %rax
    mov %edi, (%rax)
    ret
end by_arithmetic
