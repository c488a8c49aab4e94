#define GCC .ident "GCC: (GNU) 14.1.0"
#define CLANG .ident "clang version 22.1.0"

#ifdef __arm__
    .thumb
#define OPEN_FRAME .fnstart
#define CLOSE_FRAME .fnend
#else
#define OPEN_FRAME .cfi_startproc
#define CLOSE_FRAME .cfi_endproc
#endif

// Starts a function or a part of one that only this object can name.
.macro LOCAL name
    .type \name, %function
\name:
    OPEN_FRAME
.endm

.macro FUNCTION name
    .globl \name
    LOCAL \name
.endm

.macro END name
    CLOSE_FRAME
    .size \name, . - \name
.endm
