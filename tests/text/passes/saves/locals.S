// test: aarch64 stress
// The saved registers get their slots before the locals do, and give them up after.
// unless NO_LOCALS: the slots are the whole frame.
// unless HANDWRITTEN: assembly is not changed.
// has: stp x29, x30, [sp, #-0x20]!
// has: sub sp, sp, #0x30
// has: add sp, sp, #0x30
// has: ldp x29, x30, [sp], #0x20

#if NO_LOCALS
#define LOCALS 0
#else
#define LOCALS 48
#endif

export api
  sub sp, sp, LOCALS + 32
  .cfi_def_cfa_offset LOCALS + 32
  stp x29, x30, [sp, LOCALS]
  stp x20, x19, [sp, LOCALS + 16]
  .cfi_offset x29, -32
  .cfi_offset x30, -24
  .cfi_offset x20, -16
  .cfi_offset x19, -8
  mov x19, x0
#if !NO_LOCALS
  str x1, [sp, 8]
#endif
  CALL_IMPORT other
#if !NO_LOCALS
  ldr x1, [sp, 8]
#endif
  add x0, x19, x1
  ldp x20, x19, [sp, LOCALS + 16]
  ldp x29, x30, [sp, LOCALS]
  .cfi_restore x29
  .cfi_restore x30
  .cfi_restore x20
  .cfi_restore x19
  add sp, sp, LOCALS + 32
  .cfi_def_cfa_offset 0
  ret
end api
