// test: x86_64
// Padding that keeps a branch off a boundary holds only in place, and speaks for the rest of its object.
    .att_syntax
// opaque: padded: its branches are padded against an erratum
// opaque: lucky: its branches are padded against an erratum
    .p2align 5
export padded
    .rept 10
    add $1, %eax
    .endr
    xchg %ax, %ax
    jz 1f
    inc %eax
1:  ret
end padded
    .section .text.lucky, "ax"
    .p2align 5
export lucky
    jz 1f
    inc %eax
1:  ret
end lucky
