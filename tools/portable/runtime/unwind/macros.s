// Each function has a section of its own, so that a link keeps only those that are used.

.macro begin name
  .pushsection .text.\name, "ax", %progbits
  .p2align 2
  .globl \name
  .hidden \name
  .type \name, %function
\name:
.endm

.macro finish name
  .size \name, . - \name
  .popsection
.endm
