// The ways into and out of the unwinder for Android. cxx/frame.h has the layout of the registers.

.syntax unified
.thumb
.fpu vfpv3-d16

.macro with_registers name, target
  begin \name
  sub sp, #200
  vstm sp, {d8-d15}
  str lr, [sp, #64]
  add r1, sp, #68 + 4 * 4
  stm r1, {r4-r11}
  add r1, sp, #200
  str r1, [sp, #68 + 4 * 13]
  str lr, [sp, #68 + 4 * 14]
  mov r1, sp
  bl \target
  ldr lr, [sp, #64]
  add sp, #200
  bx lr
  finish \name
.endm

with_registers __sotrim_raise_from_here, __sotrim_raise
with_registers _Unwind_Resume, __sotrim_resume

begin __sotrim_load_registers
  vldm r0, {d8-d15}
  add r1, r0, #68 + 4 * 4
  ldm r1, {r4-r11}
  ldr r2, [r0, #64]
  ldr r3, [r0, #68 + 4 * 13]
  ldrd r0, r1, [r0, #68]
  mov sp, r3
  bx r2
finish __sotrim_load_registers
