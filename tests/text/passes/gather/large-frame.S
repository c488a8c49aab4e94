// test: aarch64
// A save passes a load although its rule comes only after a register has allocated the frame.

export api
  stp x29, x30, [sp, #-32]!
  .cfi_def_cfa_offset 32
  .cfi_offset x29, -32
  .cfi_offset x30, -24
  mov x13, #0x1010
  ldr x3, [x0]
  stp x19, x20, [sp, #16]
  sub sp, sp, x13
  .cfi_def_cfa_offset 0x1030
  .cfi_offset x19, -16
  .cfi_offset x20, -8
  bl outside
  mov x13, #0x1010
  add sp, sp, x13
  .cfi_def_cfa_offset 32
  ldp x19, x20, [sp, #16]
  ldp x29, x30, [sp], #32
  .cfi_def_cfa_offset 0
  .cfi_restore x19
  .cfi_restore x20
  .cfi_restore x29
  .cfi_restore x30
  ret
end api
