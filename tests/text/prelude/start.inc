// Comes before every assembly input. One of AARCH64, X86_64, ARM and I386 is defined. x86 is in Intel's syntax, and
// ARM in Thumb state.
//
// `function` and `export` start a function, and `end` ends it.
//
// The macros in capitals exist for every target, so that one file can test a pass on all. Each is one instruction,
// unless it tests a condition, builds a frame or forms an address.
//
//   R0 R1 R2                     registers that a callee may change, and that may hold results
//   S0 S1                        registers that PROLOGUE saves
//   SP, SCRATCH                  the stack pointer; the linker's register, which i386 lacks
//   COPY r, s     ADDI r, n      ADD r, s      which leave the flags alone
//   SET r, n                     which does too, except on ARM for 1 to 255
//   LOAD r, base, word           STORE r, base, word         LOAD_BYTE r, base, byte
//   ADDRESS r, label             ADDRESS_FROM_GOT r, symbol
//   IF_EQUAL r, n, label         IF_DIFFERENT r, n, label    IF_ODD r, label    IF_EVEN r, label
//   JUMP label    JUMP_AT r      CALL label    CALL_AT r     CALL_IMPORT name
//   PROLOGUE      EPILOGUE       GROW_FRAME    RETURN        TRAP               BARRIER
//
// EPILOGUE returns. GROW_FRAME has no counterpart, so it suits a function that never returns.

// An input counts as clang's output, unless it defines IDENT as one of these, or as nothing.
#define CLANG .ident "clang version 22.1.0"
#define GCC .ident "GCC: (GNU) 14.1.0"
#define BY_HAND .ident "by hand"
#if HANDWRITTEN
#define IDENT BY_HAND
#endif

#if AARCH64
#include "aarch64.inc"
#elif ARM
#include "arm.inc"
#else
#define X86 1
#include "x86.inc"
#endif

.macro function name
  .type \name, %function
\name:
#if ARM
  .fnstart
#else
  .cfi_startproc
#endif
.endm

.macro export name
  .globl \name
  function \name
.endm

.macro end name
#if ARM
  .fnend
#else
  .cfi_endproc
#endif
  .size \name, . - \name
.endm
