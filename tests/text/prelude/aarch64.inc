// AArch64's forms of the macros that start.inc lists.
#define R0 x0
#define R1 x1
#define R2 x2
#define S0 x19
#define S1 x20
#define SP sp
#define SCRATCH x16

.macro SET r, n
  mov \r, #\n
.endm
.macro COPY r, s
  mov \r, \s
.endm
.macro ADDI r, n
  add \r, \r, #\n
.endm
.macro ADD r, s
  add \r, \r, \s
.endm
.macro LOAD r, base, word
  ldr \r, [\base, #8 * \word]
.endm
.macro STORE r, base, word
  str \r, [\base, #8 * \word]
.endm
.macro LOAD_BYTE r, base, byte
  ldrsb \r, [\base, #\byte]
.endm
.macro ADDRESS r, label
  adrp \r, \label
  add \r, \r, :lo12:\label
.endm
.macro ADDRESS_FROM_GOT r, symbol
  adrp \r, :got:\symbol
  ldr \r, [\r, :got_lo12:\symbol]
.endm
.macro IF_EQUAL r, n, label
  cmp \r, #\n
  b.eq \label
.endm
.macro IF_DIFFERENT r, n, label
  cmp \r, #\n
  b.ne \label
.endm
.macro IF_ODD r, label
  tbnz \r, #0, \label
.endm
.macro IF_EVEN r, label
  tbz \r, #0, \label
.endm
.macro JUMP label
  b \label
.endm
.macro JUMP_AT r
  br \r
.endm
.macro CALL label
  bl \label
.endm
.macro CALL_AT r
  blr \r
.endm
.macro CALL_IMPORT name
  bl \name
.endm
.macro PROLOGUE
  open_frame
  stp x19, x20, [sp, #-16]!
  .cfi_def_cfa_offset 32
  .cfi_offset x19, -32
  .cfi_offset x20, -24
.endm
.macro EPILOGUE
  .cfi_remember_state
  ldp x19, x20, [sp], #16
  .cfi_def_cfa_offset 16
  .cfi_restore x19
  .cfi_restore x20
  close_frame
  ret
  .cfi_restore_state
.endm
.macro GROW_FRAME
  sub sp, sp, #16
  .cfi_adjust_cfa_offset 16
.endm
.macro RETURN
  ret
.endm
.macro TRAP
  brk #1
.endm
.macro BARRIER
  dsb sy
  isb
.endm

// A frame record alone.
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
