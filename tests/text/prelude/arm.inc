// 32-bit ARM's forms of the macros that start.inc lists.
#define R0 r0
#define R1 r1
#define R2 r2
#define S0 r4
#define S1 r5
#define SP sp
#define SCRATCH ip

.syntax unified
.thumb

.macro SET r, n
  .if \n > 0 && \n < 256
  movs \r, #\n
  .else
  movw \r, #\n
  .endif
.endm
.macro COPY r, s
  mov \r, \s
.endm
.macro ADDI r, n
  addw \r, \r, #\n
.endm
.macro ADD r, s
  add \r, \s
.endm
.macro LOAD r, base, word
  ldr \r, [\base, #4 * \word]
.endm
.macro STORE r, base, word
  str \r, [\base, #4 * \word]
.endm
.macro LOAD_BYTE r, base, byte
  ldrb \r, [\base, #\byte]
.endm
.macro ADDRESS r, label
  movw \r, :lower16:(\label - (.Lanchor\@ + 4))
  movt \r, :upper16:(\label - (.Lanchor\@ + 4))
.Lanchor\@:
  add \r, pc
.endm
.macro ADDRESS_FROM_GOT r, symbol
  ldr \r, .Lliteral\@
.Lanchor\@:
  add \r, pc
  ldr \r, [\r]
  b .Lonward\@
  .p2align 2
.Lliteral\@:
  .long \symbol(GOT_PREL) - ((.Lanchor\@ + 4) - .Lliteral\@)
.Lonward\@:
.endm
.macro IF_EQUAL r, n, label
  cmp \r, #\n
  beq \label
.endm
.macro IF_DIFFERENT r, n, label
  cmp \r, #\n
  bne \label
.endm
.macro IF_ODD r, label
  tst \r, #1
  bne \label
.endm
.macro IF_EVEN r, label
  tst \r, #1
  beq \label
.endm
.macro JUMP label
  b \label
.endm
.macro JUMP_AT r
  bx \r
.endm
.macro CALL label
  bl \label
.endm
.macro CALL_AT r
  blx \r
.endm
.macro CALL_IMPORT name
  bl \name
.endm
.macro PROLOGUE
  .save {r4, r5, r6, lr}
  push {r4, r5, r6, lr}
.endm
.macro EPILOGUE
  pop {r4, r5, r6, pc}
.endm
.macro GROW_FRAME
  .pad #16
  sub sp, #16
.endm
.macro RETURN
  bx lr
.endm
.macro TRAP
  udf #254
.endm
.macro BARRIER
  dsb sy
  isb
.endm
