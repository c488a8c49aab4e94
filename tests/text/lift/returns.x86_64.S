// test: x86_64
// Only a return to the caller, with the stack as it was, is lifted.
// not run: replaced: it has lost its return address
#define IDENT GCC
    .att_syntax
// opaque: pushed: a return or tail call that is not proved to go back to the caller
export pushed
    push %rdi
    ret
end pushed

// opaque: replaced: a return or tail call that is not proved to go back to the caller
export replaced
    mov %rdi, (%rsp)
    ret
end replaced

// has: function fenced
export fenced
    lock orq $0, (%rsp)
    ret
end fenced

// has: function realigned
export realigned
    lea 8(%rsp), %r10
    and $-32, %rsp
    push -8(%r10)
    push %rbp
    mov %rsp, %rbp
    push %r10
    sub %rdi, %rsp
    call use@PLT
    mov -8(%rbp), %r10
    leave
    lea -8(%r10), %rsp
    ret
end realigned

// The unwind data says where a probing loop leaves the stack pointer.
// has: function probed
export probed
    lea -0x8000(%rsp), %r11
    .cfi_def_cfa %r11, 0x8008
1:  sub $0x1000, %rsp
    orq $0, (%rsp)
    cmp %r11, %rsp
    jne 1b
    .cfi_def_cfa_register %rsp
    call use@PLT
    add $0x8000, %rsp
    .cfi_def_cfa_offset 8
    ret
end probed

// has: function preserving
// has: private-convention ; ret
export preserving
    push %rsi
    .cfi_def_cfa_offset 16
    call use@PLT
    pop %rsi
    .cfi_def_cfa_offset 8
    ret
end preserving

// opaque: retpoline: a call into the middle of a function
    .section .text.retpoline, "ax"
export retpoline
    call 2f
1:  pause
    jmp 1b
2:  mov %rax, (%rsp)
    ret
end retpoline
