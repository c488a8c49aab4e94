// test: x86_64
// Only what aligns a label is padding. Bytes that control does not reach are there for something else.
#define IDENT GCC
    .att_syntax
// has: function loops
// has: observed ; nop
// has: loops.1:
// has: fenced ; ret
// lacks: int3
// lacks: nop dword
// opaque: hides: bytes that control does not reach
// opaque: resumes: bytes that control does not reach
    .p2align 4
export loops
    mov %edi, %eax
    nop
    add %esi, %eax
    .p2align 4
1:  shr %eax
    jnz 1b
    ret
    int3
end loops
    .section .text.hides, "ax"
export hides
    jmp 1f
    .ascii "PPPP"
1:  ret
end hides
    .section .text.resumes, "ax"
export resumes
    ud2
    mov $1, %eax
    ret
end resumes
