// test: aarch64 stress unchanged
// The load is of a local, not a restore, and the store may reach that local.

export api
  stp x19, x30, [sp, #-32]!
  .cfi_def_cfa_offset 32
  .cfi_offset x19, -32
  .cfi_offset x30, -24
  add x0, sp, #16
  bl outside
  ldr x19, [sp, #16]
  str xzr, [x0]
  mov x0, x19
  ldp x19, x30, [sp], #32
  .cfi_def_cfa_offset 0
  .cfi_restore x19
  .cfi_restore x30
  ret
end api
