// Taking the address of assembly that stays opaque costs the compiled function nothing.
    GCC
// opaque: .text.loop: the address of a label is taken
// has: function pick
FUNCTION pick
    lea loop(%rip), %rax
    ret
END pick

    .section .text.loop, "ax"
loop:
    ret
