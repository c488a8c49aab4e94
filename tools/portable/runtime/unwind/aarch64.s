// The ways into and out of the unwinder for Android. cxx/frame.h has the layout of the registers.

.macro with_registers name, target
  begin \name
  sub sp, sp, #336
  stp d8, d9, [sp]
  stp d10, d11, [sp, #16]
  stp d12, d13, [sp, #32]
  stp d14, d15, [sp, #48]
  str x30, [sp, #64]
  stp x19, x20, [sp, #72 + 8 * 19]
  stp x21, x22, [sp, #72 + 8 * 21]
  stp x23, x24, [sp, #72 + 8 * 23]
  stp x25, x26, [sp, #72 + 8 * 25]
  stp x27, x28, [sp, #72 + 8 * 27]
  stp x29, x30, [sp, #72 + 8 * 29]
  add x1, sp, #336
  str x1, [sp, #72 + 8 * 31]
  mov x1, sp
  bl \target
  ldr x30, [sp, #64]
  add sp, sp, #336
  ret
  finish \name
.endm

with_registers __sotrim_raise_from_here, __sotrim_raise
with_registers _Unwind_Resume, __sotrim_resume

begin __sotrim_load_registers
  ldp d8, d9, [x0]
  ldp d10, d11, [x0, #16]
  ldp d12, d13, [x0, #32]
  ldp d14, d15, [x0, #48]
  ldp x19, x20, [x0, #72 + 8 * 19]
  ldp x21, x22, [x0, #72 + 8 * 21]
  ldp x23, x24, [x0, #72 + 8 * 23]
  ldp x25, x26, [x0, #72 + 8 * 25]
  ldp x27, x28, [x0, #72 + 8 * 27]
  ldp x29, x30, [x0, #72 + 8 * 29]
  ldr x16, [x0, #64]
  ldr x17, [x0, #72 + 8 * 31]
  ldp x0, x1, [x0, #72]
  mov sp, x17
  br x16
finish __sotrim_load_registers

// The system's libraries may sign their return addresses. The hint is xpaclri, which older CPUs skip.
begin __sotrim_strip_signature
  mov x1, x30
  mov x30, x0
  hint #7
  mov x0, x30
  mov x30, x1
  ret
finish __sotrim_strip_signature
