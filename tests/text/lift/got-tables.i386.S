// test: i386 numbers=2
// Entries count from the GOT, and either term of the sum may come from memory.
#define IDENT GCC
    .att_syntax
// has: from-got
// has: from-got
// has: from-got
.macro GOT_IN_EDX
    .intel_syntax noprefix
    find_got edx
    .att_syntax
.endm

.macro CASES name
.L\name\()_one:
    inc %eax
.L\name\()_two:
    ret
end \name
    .section .rodata.\name, "a"
.L\name:
    .long .L\name\()_one@GOTOFF, .L\name\()_two@GOTOFF
    .text
.endm

export loads
    GOT_IN_EDX
    mov .Lloads@GOTOFF(%edx,%eax,4), %ecx
    add %edx, %ecx
    jmp *%ecx
CASES loads
export adds_entry
    GOT_IN_EDX
    add .Ladds_entry@GOTOFF(%edx,%eax,4), %edx
    jmp *%edx
CASES adds_entry
export adds_spilled
    GOT_IN_EDX
    mov %edx, 4(%esp)
    lea .Ladds_spilled@GOTOFF(%edx), %ecx
    mov (%ecx,%eax,4), %ecx
    add 4(%esp), %ecx
    jmp *%ecx
CASES adds_spilled
