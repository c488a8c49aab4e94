// test: aarch64
// A save passes a load while the frame pointer gives the CFA.
// unless NO_OP: whatever observes the no-op may change either pointer.

export api
  stp x29, x30, [sp, #-32]!
  .cfi_def_cfa_offset 32
  .cfi_offset x29, -32
  .cfi_offset x30, -24
  mov x29, sp
  .cfi_def_cfa_register x29
  mov x2, #1
#if NO_OP
  nop
#endif
  mov x4, #2
  ldr x3, [x0]
  stp x19, x20, [sp, #16]
  .cfi_offset x19, -16
  .cfi_offset x20, -8
  bl outside
  ldp x19, x20, [sp, #16]
  ldp x29, x30, [sp], #32
  .cfi_def_cfa sp, 0
  .cfi_restore x19
  .cfi_restore x20
  .cfi_restore x29
  .cfi_restore x30
  ret
end api
