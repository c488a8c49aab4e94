// test: x86_64
// A list of labels that its function never names is no computed goto, though the function has an indirect jump.
#define IDENT GCC
    .att_syntax
// opaque: peek: the address of a label is taken
export peek
    mov $-14, %eax
1:  mov (%rdi), %rax
2:  jmp *%rsi
end peek
    .data
    .globl faults
faults:
    .quad 1b, 2b
