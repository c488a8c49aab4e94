    GCC
// has: function direct
// has: red-zone ; ret
FUNCTION direct
    mov %edi, -4(%rsp)
    ret
END direct

// has: function by_frame
// has: red-zone ; ret
FUNCTION by_frame
    push %rbp
    mov %rsp, %rbp
    mov %edi, -4(%rbp)
    pop %rbp
    ret
END by_frame

// has: function by_arithmetic
// has: red-zone ; ret
FUNCTION by_arithmetic
    mov %rsp, %rax
    sub %rsi, %rax
    mov %edi, (%rax)
    ret
END by_arithmetic
