// test: x86_64
// Labels whose addresses are in data keep their alignment, and all jumps to them share one dispatcher.
#define IDENT GCC
    .att_syntax
// has: function run
// has: cases run.3
// has: align 16
// has: cases run.3
// has: align 32
// has: cases run.1 run.2
    .p2align 5
export run
    lea labels(%rip), %rdx
    jmp *(%rdx)
    .p2align 4
1:  jmp *8(%rdx)
    .p2align 5
2:  ret
end run
    .section .data.rel.ro, "aw"
labels:
    .quad 1b, 2b
