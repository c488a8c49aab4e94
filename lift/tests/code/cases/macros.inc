#define GCC .ident "GCC: (GNU) 14.1.0"
#define CLANG .ident "clang version 22.1.0"

// Starts a function or a part of one that only this object can name.
.macro LOCAL name
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro FUNCTION name
    .globl \name
    LOCAL \name
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm
