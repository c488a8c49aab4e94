// Comes before every assembly input. `function` and `export` start a function, and `end` ends it.
.macro function name
.type \name, %function
\name:
.cfi_startproc
.endm
.macro export name
.globl \name
function \name
.endm
.macro end name
.cfi_endproc
.size \name, . - \name
.endm
// x86-64's `push` and `pop` of a saved register, with their unwind rules.
.macro save register
push \register
.cfi_adjust_cfa_offset 8
.cfi_rel_offset \register, 0
.endm
.macro restore register
pop \register
.cfi_adjust_cfa_offset -8
.endm
// AArch64's frame record.
.macro open_frame
stp x29, x30, [sp, #-16]!
.cfi_def_cfa_offset 16
.cfi_offset x29, -16
.cfi_offset x30, -8
.endm
.macro close_frame
ldp x29, x30, [sp], #16
.cfi_def_cfa_offset 0
.cfi_restore x29
.cfi_restore x30
.endm
