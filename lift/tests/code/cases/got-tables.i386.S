// Entries count from the GOT, and either term of the sum may come from memory.
    GCC
// has: from-got
// has: from-got
// has: from-got
.macro CASES name
.L\name\()_one:
    inc %eax
.L\name\()_two:
    ret
END \name
    .section .rodata.\name, "a"
.L\name:
    .long .L\name\()_one@GOTOFF, .L\name\()_two@GOTOFF
    .text
.endm

FUNCTION loads
    mov .Lloads@GOTOFF(%edx,%eax,4), %ecx
    add %edx, %ecx
    jmp *%ecx
CASES loads
FUNCTION adds_entry
    add .Ladds_entry@GOTOFF(%edx,%eax,4), %edx
    jmp *%edx
CASES adds_entry
FUNCTION adds_spilled
    lea .Ladds_spilled@GOTOFF(%edx), %ecx
    mov (%ecx,%eax,4), %ecx
    add 4(%esp), %ecx
    jmp *%ecx
CASES adds_spilled
