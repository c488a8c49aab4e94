// test: arm stress unchanged
// ARM's index cannot follow a return address into a spare register, even where the row is true only later on.
.syntax unified
.thumb

.irp number, 1, 2
.globl f\number
.type f\number, %function
f\number:
  .fnstart
  push {r7}
  .save {r7}
  add r7, sp, #0
  .setfp r7, sp, #0
  ldr r3, [r0]
  str r3, [r1]
  movs r0, #\number
  pop {r7}
  bx lr
  .fnend
.size f\number, . - f\number
.endr
