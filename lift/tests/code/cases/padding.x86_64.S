// Only what aligns a label is padding. Bytes that control does not reach are there for something else.
    GCC
// has: function loops
// has: observed ; nop
// has: loops.1:
// has: fenced ; ret
// lacks: int3
// lacks: nop dword
// opaque: hides: bytes that control does not reach
// opaque: resumes: bytes that control does not reach
    .p2align 4
FUNCTION loops
    mov %edi, %eax
    nop
    add %esi, %eax
    .p2align 4
1:  dec %eax
    jnz 1b
    ret
    int3
END loops
    .section .text.hides, "ax"
FUNCTION hides
    jmp 1f
    .ascii "PPPP"
1:  ret
END hides
    .section .text.resumes, "ax"
FUNCTION resumes
    ud2
    mov $1, %eax
    ret
END resumes
