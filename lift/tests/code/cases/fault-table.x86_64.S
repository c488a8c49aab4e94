// A list of labels that its function never names is no computed goto, though the function has an indirect jump.
    GCC
// opaque: peek: the address of a label is taken
FUNCTION peek
    mov $-14, %eax
1:  mov (%rdi), %rax
2:  jmp *%rsi
END peek
    .data
    .globl faults
faults:
    .quad 1b, 2b
