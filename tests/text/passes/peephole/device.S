// test: aarch64 unchanged
// Without a frame record, x29 may point to a device, whose registers are read one by one.

export api
  str x29, [sp, #-16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  mov x29, x0
  dmb sy
  ldr w0, [x29]
  ldr w1, [x29, #4]
  ldr x29, [sp], #16
  .cfi_def_cfa_offset 0
  .cfi_restore x29
  ret
end api
