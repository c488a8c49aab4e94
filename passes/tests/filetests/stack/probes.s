# test: i386 passes=stack stress unchanged
# Allocations of a page stay apart, so that each is probed before the next.
.macro function name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm
.macro move bytes, instruction:vararg
    \instruction
    .cfi_adjust_cfa_offset \bytes
.endm

function probes
    move 4096, sub $4096, %esp
    move 4096, sub $4096, %esp
    move -8192, add $8192, %esp
    ret
end probes
