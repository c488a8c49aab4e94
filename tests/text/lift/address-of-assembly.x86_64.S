// test: x86_64
// Taking the address of assembly that stays opaque costs the compiled function nothing.
#define IDENT GCC
    .att_syntax
// opaque: .text.loop: the address of a label is taken
// has: function pick
export pick
    lea loop(%rip), %rax
    ret
end pick

    .section .text.loop, "ax"
loop:
    ret
